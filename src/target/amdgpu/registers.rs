//! Takes values apart into 32-bit registers. An op that only regroups them makes none of its own.

use index_vec::IndexVec;
use smallvec::SmallVec;

use super::kernel::Kernel;
use super::motion::Motion;
use crate::analysis::Spread;
use crate::ir::{Editor, EffectKind, Function, Op, Scalar, Tables, Type, Value, index_type};

const MAX_NESTING: u32 = 4;

index_type!(
    /// A virtual register of 32 bits.
    Register
);

/// The registers of a value, low word first. A constant word needs none.
pub type Words = SmallVec<[Option<Register>; 4]>;

/// How many registers hold a value, up to `most`. Lanes of 16 bits or fewer go in pairs.
pub fn word_count(tables: &Tables, ty: Type, most: u32) -> u32 {
    fn count(tables: &Tables, ty: Type, most: u32, depth: u32) -> u32 {
        let words = match ty.scalar {
            Scalar::Void => 0,
            Scalar::Opaque(_) => 2,
            _ if ty.is_aggregate() && depth < MAX_NESTING => {
                let fields = 0..tables.field_count(ty).min(16) as usize;
                fields.map(|field| count(tables, tables.field(ty, field), most, depth + 1)).sum()
            }
            _ if (2..=16).contains(&ty.lane_bits()) => ty.lane_count().div_ceil(2),
            _ => ty.lane_bits().div_ceil(32) * ty.lane_count(),
        };
        words.min(most)
    }
    count(tables, ty, most, 0)
}

/// How many registers hold one lane, if each lane has its own.
fn lane_words(ty: Type, most: u32) -> Option<usize> {
    let words = ty.lane_bits().div_ceil(32);
    let apart = ty.is_bool() || ty.lane_bits() > 16;
    (apart && words * ty.lane_count() <= most).then_some(words as usize)
}

pub fn is_float_modifier(function: &Function, value: Value) -> bool {
    match function[value].op {
        Op::Pure(id) => function.tables.pure_ops[id.index()].name == "llvm.fabs",
        op => op == Op::FNeg,
    }
}

pub struct Slot {
    pub maker: Value,
    /// Its place among the maker's words.
    pub word: usize,
    /// The vector and the scalar registers that it takes. A boolean is a mask with a bit for each lane.
    pub size: [u32; 2],
    pub is_needed: bool,
}

pub struct Registers<'a> {
    editor: &'a Editor,
    pub slots: IndexVec<Register, Slot>,
    words: IndexVec<Value, Words>,
    most_words: u32,
}

impl<'a> Registers<'a> {
    pub fn new(editor: &'a Editor, gpu: &Kernel, motion: &Motion) -> Self {
        let (divergence, cpu, most_words) =
            (&gpu.divergence, gpu.cpu, gpu.spec.limits.value_registers);
        let constant =
            |ty| smallvec::smallvec![None; word_count(&editor.tables, ty, most_words) as usize];
        let words = editor.values.iter().map(|inst| constant(inst.ty)).collect();
        let mut all =
            Self { editor, slots: IndexVec::with_capacity(editor.values.len()), words, most_words };
        let insts = editor.cfg().order.iter().flat_map(|&block| &motion.members[block]);
        for &value in editor.params.iter().chain(insts.clone()) {
            let size = match divergence.spread(editor, value) {
                _ if editor[value].ty.is_bool() => {
                    [0, cpu.lanes(&editor.traits.launch).div_ceil(32)]
                }
                Spread::Scalar => [0, 1],
                _ => [1, 0],
            };
            let count = all.words[value].len();
            let leaves = |&user: &Value| motion.home(user) != motion.home(value);
            // Between blocks a vector travels whole, in adjacent registers.
            let is_tuple = matches!(editor[value].op, Op::InsertElement | Op::Shuffle(_))
                && editor.users(value).iter().any(leaves);
            let shared = all.regrouped(value).filter(|words| words.len() == count && !is_tuple);
            all.words[value] = shared.unwrap_or_else(|| {
                let first = all.slots.len();
                all.slots.extend((0..count).map(|word| Slot {
                    maker: value,
                    word,
                    size,
                    is_needed: false,
                }));
                (first..first + count).map(|index| Some(Register::new(index))).collect()
            });
        }
        let has_effect = |&&value: &&Value| {
            !editor.is_speculatable(value)
                && !matches!(
                    editor.effect_kind(value),
                    Some(EffectKind::Assume | EffectKind::Marker)
                )
        };
        let mut work: SmallVec<[Register; 8]> =
            insts.filter(has_effect).flat_map(|&value| all.operands(value)).collect();
        while let Some(register) = work.pop() {
            if !std::mem::replace(&mut all.slots[register].is_needed, true) {
                all.add_sources(register, &mut work);
            }
        }
        all
    }

    pub fn words(&self, value: Value) -> &[Option<Register>] {
        &self.words[value]
    }

    fn operands(&self, value: Value) -> SmallVec<[Register; 8]> {
        self.editor[value].args.iter().flat_map(|&arg| self.words(arg)).flatten().copied().collect()
    }

    /// The registers that an instruction makes, less its dead lanes.
    pub fn made_by(&self, value: Value) -> impl Iterator<Item = Register> + '_ {
        self.words(value).iter().flatten().copied().filter(move |&register| {
            let slot = &self.slots[register];
            slot.maker == value && slot.is_needed
        })
    }

    /// The registers that an instruction other than a phi reads, perhaps with repeats.
    pub fn read_by(&self, value: Value) -> SmallVec<[Register; 8]> {
        if !self.editor.is_speculatable(value) {
            let mut operands = self.operands(value);
            operands.retain(|&mut register| self.slots[register].is_needed);
            return operands;
        }
        let mut read = SmallVec::new();
        self.made_by(value).for_each(|register| self.add_sources(register, &mut read));
        read
    }

    /// What one register is computed from.
    fn add_sources(&self, register: Register, sources: &mut SmallVec<[Register; 8]>) {
        let Slot { maker, word, .. } = self.slots[register];
        let inst = &self.editor[maker];
        if let Some(words) = self.regrouped(maker).filter(|words| word < words.len()) {
            return sources.extend(words[word]);
        }
        let lanewise = match inst.op {
            Op::Pure(id) => self.editor.tables.pure_ops[id.index()].lanewise,
            op => op.is_lanewise(),
        };
        let by_word = matches!(inst.op, Op::Phi | Op::And | Op::Or | Op::Xor | Op::Select);
        let carries_upward =
            matches!(inst.op, Op::Add | Op::Sub | Op::Mul | Op::Shl) && !inst.ty.is_vector();
        let count = self.words(maker).len();
        let skips_low_word = carries_upward
            && inst.op == Op::Shl
            && self.editor.int(inst.args[1]).is_some_and(|amount| amount >= 32);
        let part = |&arg: &Value| {
            let words = self.words(arg);
            let alike = words.len() == count
                && (by_word || lanewise && lane_words(inst.ty, self.most_words) == Some(1));
            match alike {
                _ if skips_low_word => words.get(..word).unwrap_or(words),
                true => &words[word..=word],
                false if carries_upward && words.len() == count => &words[..=word],
                false => words,
            }
        };
        inst.args.iter().flat_map(part).flatten().for_each(|&source| sources.push(source));
    }

    /// The words of a value that are its operands' own.
    fn regrouped(&self, value: Value) -> Option<Words> {
        let (editor, inst) = (self.editor, &self.editor[value]);
        let source = *inst.args.first()?;
        let (first, count) = (self.words(source), self.words(value).len());
        let int_arg = |index: usize| usize::try_from(editor.int(inst.args[index])?).ok();
        let lane = |index: usize| {
            let size = lane_words(editor[source].ty, self.most_words)?;
            let start = index.checked_mul(size)?;
            Some(start..start.checked_add(size)?)
        };
        let is_pair = count == 2 && inst.ty.lane_bits() == 64;
        Some(match inst.op {
            _ if is_float_modifier(editor, value) => Words::from_slice(first),
            Op::Freeze | Op::Copy => Words::from_slice(first),
            Op::Bitcast | Op::PtrToInt | Op::IntToPtr | Op::Trunc
                if !inst.ty.is_bool()
                    && !editor[source].ty.is_bool()
                    && (first.len() == count || !inst.ty.is_vector()) =>
            {
                first.get(..count)?.into()
            }
            // Accesses hold a constant offset themselves.
            Op::Gep(_) if inst.args[1..].iter().all(|&index| editor.int(index).is_some()) => {
                Words::from_slice(first)
            }
            Op::LShr if is_pair && int_arg(1) == Some(32) => [first[1], None][..].into(),
            Op::Shl if is_pair && int_arg(1) == Some(32) => [None, first[0]][..].into(),
            Op::And if is_pair && int_arg(1) == Some(0xffff_ffff) => [first[0], None][..].into(),
            Op::ExtractElement => first.get(lane(int_arg(1)?)?)?.into(),
            Op::InsertElement => {
                let mut words = Words::from_slice(first);
                words.get_mut(lane(int_arg(2)?)?)?.copy_from_slice(self.words(inst.args[1]));
                words
            }
            Op::Shuffle(mask) => {
                let both: Words = first.iter().chain(self.words(inst.args[1])).copied().collect();
                let mut words = Words::new();
                for index in mask {
                    let range = lane(index.unwrap_or(0) as usize)?;
                    words.extend(both.get(range)?.iter().map(|&word| index.and(word)));
                }
                words
            }
            Op::ExtractValue(path) => first
                .get(self.field_start(editor[source].ty, path.indices())..)?
                .get(..count)?
                .into(),
            Op::InsertValue(path) => {
                let (mut words, field) = (Words::from_slice(first), self.words(inst.args[1]));
                let start = self.field_start(inst.ty, path.indices());
                words.get_mut(start..start + field.len())?.copy_from_slice(field);
                words
            }
            _ => return None,
        })
    }

    fn field_start(&self, mut ty: Type, path: &[u16]) -> usize {
        let (tables, mut start) = (&self.editor.tables, 0);
        for &index in path {
            let before = (0..usize::from(index).min(self.most_words as usize))
                .map(|field| word_count(tables, tables.field(ty, field), self.most_words));
            start += before.sum::<u32>() as usize;
            ty = tables.field(ty, index.into());
        }
        start
    }
}
