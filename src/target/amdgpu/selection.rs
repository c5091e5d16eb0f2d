//! Predicts instruction selection for AMD's GPUs.

use super::kernel::Kernel;
use super::registers::{is_float_modifier, word_count};
use crate::analysis::Spread;
use crate::cost::{Charge, Gpu, Model};
use crate::ir::eval::signed;
use crate::ir::{Editor, EffectKind, Flags, Op, Type, Value};

pub(super) fn is_expanded(spec: &Gpu, editor: &Editor, value: Value) -> bool {
    let Op::Pure(id) = editor[value].op else { return false };
    let name = &editor.tables.pure_ops[id.index()].name;
    let short = name.strip_prefix("llvm.").unwrap_or(name);
    spec.expanded_intrinsics.iter().any(|known| known == short || known == name)
        && !editor[value].flags.contains(Flags::AFN)
}

/// The instructions for one lane of an op that works on `bits` bits, with its operands in registers.
pub(super) fn plain(model: &Model, spec: &Gpu, op: Op, bits: u32) -> f32 {
    use Op::*;
    let (ops, factors, select) = (&model.ops, &spec.factors, model.control.select);
    let words = bits.div_ceil(32).max(1) as f32;
    let wide = |narrow: f32, wide: f32| if bits > 32 { wide * words / 2.0 } else { narrow };
    match op {
        Add | Sub => ops.arithmetic * words,
        Gep(_) => ops.arithmetic * 2.0,
        Mul => ops.multiply * words * words,
        UDiv | SDiv | URem | SRem => ops.divide * words * words,
        Shl | LShr | AShr => wide(ops.shift, factors.wide_shift * ops.shift),
        Fshl | Fshr => wide(ops.shift, factors.wide_funnel_shift * ops.shift),
        And | Or | Xor | PtrMask | Bswap | BitReverse => ops.logic * words,
        Select if bits == 1 => ops.logic,
        Select => select * words,
        UMin | UMax | SMin | SMax => wide(ops.arithmetic, ops.compare + 2.0 * select),
        UAddSat | USubSat | SAddSat | SSubSat | Abs => {
            wide(ops.arithmetic, 2.0 * (ops.arithmetic + select) + ops.compare)
                + if op == Abs { ops.arithmetic } else { 0.0 }
        }
        UCmp | SCmp => 2.0 * (ops.compare + select),
        Ctlz | Cttz => ops.count_bits * words,
        Ctpop => ops.population_count * words,
        WithOverflow(checked) => plain(model, spec, checked.plain().0, bits) + ops.compare,
        ICmp(_) | FCmp(_) => wide(ops.compare, factors.wide_compare * ops.compare),
        ZExt | SExt => ops.extend,
        FAdd | FSub | FMul | Pure(_) => ops.float,
        FDiv | FRem => ops.float_divide,
        FpTrunc | FpExt => ops.convert,
        FpToUi | FpToSi | UiToFp | SiToFp => wide(ops.convert, factors.wide_convert * ops.convert),
        ExtractElement | InsertElement => ops.lane,
        Shuffle(_) => ops.shuffle,
        Phi => model.control.phi_copy * words,
        _ => 0.0,
    }
}

#[derive(Clone, Copy)]
pub(super) struct Selector<'a> {
    pub gpu: &'a Kernel<'a>,
    pub model: &'a Model,
    /// The section of `model`.
    pub spec: &'a Gpu,
    pub editor: &'a Editor,
}

impl Selector<'_> {
    pub fn op(self, value: Value) -> Op {
        self.editor[value].op
    }

    pub fn spread(self, value: Value) -> Spread {
        self.gpu.divergence.spread(self.editor, value)
    }

    fn words(self, value: Value) -> f32 {
        word_count(&self.editor.tables, self.editor[value].ty, self.spec.limits.value_registers)
            as f32
    }

    pub fn int_arg(self, value: Value, index: usize) -> Option<u128> {
        self.editor.int(*self.editor[value].args.get(index)?)
    }

    pub fn charge(self, value: Value) -> Charge {
        let inst = &self.editor[value];
        let mut charge = match inst.op {
            Op::Param(_) => Charge::default(),
            Op::Phi => self.phi(value),
            _ if self.editor.has_side_effects(value) || self.editor.is_plain_load(value) => {
                Charge { here: self.skeleton(value), ..Charge::default() }
            }
            _ if self.is_part_of_bit_select(value) => Charge::default(),
            _ if self.merges_into_user(value) => {
                Charge { once: self.merged_literals(value), ..Charge::default() }
            }
            _ => self.computation(value),
        };
        let leaves = |&user: &Value| self.editor[user].block != inst.block;
        if inst.ty.is_vector()
            && inst.ty.lane_bits() >= 32
            && self.editor.is_speculatable(value)
            && inst.block.is_some()
            && (inst.op == Op::Phi || self.editor.users(value).iter().any(leaves))
        {
            charge.once += self.spec.weights.tuple * self.words(value);
        }
        if inst.block.is_some() {
            let is_far = |user: &Value| leaves(user) && self.op(*user) != Op::Phi;
            if self.editor.users(value).iter().any(is_far) {
                let vgprs = self.gpu.divergence.vgprs(self.editor, value);
                charge.once += self.model.control.across_blocks * vgprs as f32;
            }
        }
        charge
    }

    /// The moves that put a constant in registers, unless it fits in an operand's field.
    fn literal(self, operand: Value) -> f32 {
        let inst = &self.editor[operand];
        let is_inline = match inst.op {
            Op::Int(value) => {
                let limits = &self.spec.limits;
                let inline = -i128::from(limits.inline_below)..=limits.inline_above.into();
                inline.contains(&signed(value.get(), inst.ty.lane_bits()))
            }
            Op::Float(bits) => {
                self.spec.inline_floats.iter().any(|inline| match inst.ty.lane_bits() {
                    32 => inline.abs() as f32 == f32::from_bits(bits as u32).abs(),
                    _ => inline.abs() == f64::from_bits(bits).abs(),
                })
            }
            op => !matches!(op, Op::Constant(_) | Op::Vector(_)),
        };
        if is_inline { 0.0 } else { self.model.control.constant * self.words(operand) }
    }

    /// The moves that bring a constant or a scalar into vector registers.
    fn in_vgprs(self, operand: Value) -> f32 {
        let is_there = matches!(self.op(operand), Op::Poison | Op::Undef)
            || self.spread(operand) != Spread::Scalar;
        if is_there { 0.0 } else { self.words(operand) }
    }

    fn skeleton(self, value: Value) -> f32 {
        let (editor, inst) = (self.editor, &self.editor[value]);
        let (ops, control) = (&self.model.ops, &self.model.control);
        let block = editor.position(value).block;
        match (inst.op, editor.effect(value)) {
            (Op::Branch | Op::Switch, _) if self.op(inst.args[0]).is_constant() => 0.0,
            (Op::Branch | Op::Switch, _) => {
                let (data, divergence) = (&editor[block], &self.gpu.divergence);
                let tests = data.cases.len() as f32 * (ops.compare + control.branch);
                if !divergence.has_divergent_branch(editor, block) {
                    return tests.max(control.branch);
                }
                let meeting = divergence.joins.post_dominator(block);
                let arms = data.succs.iter().filter(|&&succ| Some(succ) != meeting).count();
                tests + arms as f32 * (control.branch + self.spec.weights.masking)
            }
            (Op::Jump, _) => control.jump,
            (Op::Return, _) => {
                control.r#return + inst.args.iter().map(|&arg| self.in_vgprs(arg)).sum::<f32>()
            }
            (_, Some(effect)) => match (effect.kind, &effect.intrinsic) {
                (EffectKind::Store, _) => {
                    ops.memory + self.in_vgprs(inst.args[0]) * self.spec.factors.stored_scalar
                }
                (EffectKind::Call | EffectKind::Invoke, None) => ops.call + inst.args.len() as f32,
                (EffectKind::Alloca | EffectKind::Pad, _) => 0.0,
                (EffectKind::Call, Some(_)) if inst.args.len() == 1 => 0.0,
                _ => ops.memory,
            },
            _ => 0.0,
        }
    }

    fn phi(self, phi: Value) -> Charge {
        let (inst, control) = (&self.editor[phi], &self.model.control);
        let is_flag = inst.ty == Type::BOOL;
        let copy = |&arg: &Value| match self.op(arg) {
            Op::Poison | Op::Undef => 0.0,
            // The structurizer would have made this very mask.
            Op::Int(_) if is_flag => 0.0,
            _ if arg == phi => 0.0,
            // The bits of the lanes that take the edge are merged into the mask.
            _ if is_flag && self.spread(phi) == Spread::Divergent => {
                self.spec.factors.mask_phi * self.model.ops.logic
            }
            op if op.is_constant() => self.spec.factors.constant_phi * control.phi_copy,
            _ if self.editor.users(arg).len() > 1 || self.spread(arg) < self.spread(phi) => {
                control.phi_copy
            }
            _ => control.phi_operand,
        };
        Charge {
            here: inst.args.iter().map(copy).sum::<f32>() * self.words(phi),
            ..Charge::default()
        }
    }

    /// The move of a constant that a two-operand instruction would have held itself.
    fn merged_literals(self, value: Value) -> f32 {
        let literals = self.editor[value].args.iter().map(|&arg| self.literal(arg));
        if self.gpu.cpu.literals_everywhere { 0.0 } else { literals.sum() }
    }

    /// Which of a 64-bit value's words are known to be zero, the low one first.
    fn zero_words(self, value: Value) -> [bool; 2] {
        let inst = &self.editor[value];
        let of = |bits: u128| [bits as u32 == 0, bits >> 32 == 0];
        match (inst.op, self.int_arg(value, 1)) {
            (Op::Int(bits), _) => of(bits.get()),
            (Op::And, Some(mask)) => of(mask),
            (Op::ZExt, _) => [false, self.editor[inst.args[0]].ty.lane_bits() <= 32],
            (Op::Shl, Some(amount)) => [amount >= 32, false],
            (Op::LShr, Some(amount)) => [false, amount >= 32],
            _ => [false; 2],
        }
    }

    /// A 64-bit op that is cheaper than in general, because a word of it is known.
    fn on_pair(self, value: Value) -> Option<f32> {
        use Op::*;
        let (inst, ops) = (&self.editor[value], &self.model.ops);
        let zeros = |index: usize| self.zero_words(inst.args[index]);
        let words =
            |needed: &dyn Fn(usize) -> bool| (0..2).filter(|&word| needed(word)).count() as f32;
        Some(match (inst.op, self.int_arg(value, 1)) {
            (Shl | LShr, Some(32)) => 0.0,
            (Shl | LShr, Some(33..)) => ops.shift,
            (And, Some(mask)) => {
                ops.logic * words(&|word| !matches!((mask >> (32 * word)) as u32, 0 | u32::MAX))
            }
            (And | Or | Xor, _) => ops.logic * words(&|word| !zeros(0)[word] && !zeros(1)[word]),
            (Mul, _) if zeros(0)[1] && zeros(1)[1] => ops.multiply,
            (Mul, _) if zeros(0)[1] || zeros(1)[1] => {
                self.spec.factors.half_wide_multiply * ops.multiply
            }
            _ => return None,
        })
    }

    fn computation(self, value: Value) -> Charge {
        use Op::*;
        let (editor, inst, ops) = (self.editor, &self.editor[value], &self.model.ops);
        let source = editor[inst.args[0]].ty;
        let bits = match inst.op {
            Select | FpToUi | FpToSi => inst.ty.lane_bits(),
            _ => source.lane_bits(),
        };
        let (general, factors) = (plain(self.model, self.spec, inst.op, bits), &self.spec.factors);
        let is_last_constant = inst.args.last().is_some_and(|&arg| self.op(arg).is_constant());
        let pair = (bits == 64 && inst.ty.is_int()).then(|| self.on_pair(value)).flatten();
        let each = match (inst.op, self.int_arg(value, 1)) {
            _ if is_float_modifier(editor, value) => 0.0,
            (Xor, _) if self.loses_bit_select(value) => general + ops.logic,
            _ if pair.is_some() => pair.unwrap_or(general),
            (Pure(_), _) if is_expanded(self.spec, editor, value) => {
                factors.expanded * ops.float_divide
            }
            (FDiv, _) if inst.flags.intersects(Flags::AFN | Flags::ARCP) => {
                factors.fast_divide * ops.float
            }
            (UDiv | URem | Mul, Some(factor)) if factor.is_power_of_two() => ops.shift,
            (op, Some(_)) if op.is_division() => {
                general * ops.divide_by_constant / ops.divide.max(1.0)
            }
            (Fshl, _) if !is_last_constant => factors.variable_funnel_shift * general,
            (Gep(shape), _) => self.address(value, shape),
            (ExtractElement | InsertElement, _) if !is_last_constant => {
                return Charge {
                    here: factors.variable_lane * self.words(inst.args[0]),
                    ..Charge::default()
                };
            }
            (Trunc, _) if inst.ty.is_bool() => ops.logic + ops.compare,
            (ZExt | SExt, _) => self.extension(value),
            (Select, _)
                if inst.ty.is_bool()
                    && !inst.args.iter().any(|&arg| self.op(arg).is_constant()) =>
            {
                factors.mask_select * ops.logic
            }
            _ => general,
        };
        let is_packed = bits == 16
            || (self.gpu.cpu.packed_floats
                && bits == 32
                && matches!(inst.op, FAdd | FMul | Pure(_)));
        let count = inst.ty.lane_count().div_ceil(if is_packed { 2 } else { 1 });
        let is_scalar = self.spread(value) == Spread::Scalar || self.joins_scalars(value);
        // A 32-bit instruction with two operands has room for one constant of any value.
        let holds_literal = self.gpu.cpu.literals_everywhere
            || is_scalar
            || (inst.args.len() == 2
                && !matches!(inst.op, Mul | ICmp(_) | FCmp(_))
                && !(is_last_constant && self.merges_into_user(inst.args[0])));
        let is_split = matches!(inst.op, And | Or | Xor | Add | Sub | Gep(_));
        let needs_moves = each > 0.0 && !(holds_literal && (bits <= 32 || is_split));
        let literals = inst.args.iter().filter(|_| needs_moves).map(|&arg| self.literal(arg));
        Charge {
            here: each * count as f32 * if is_scalar { self.spec.weights.scalar } else { 1.0 },
            once: literals.sum(),
            selects: 0,
        }
    }

    fn extension(self, value: Value) -> f32 {
        let (inst, extend) = (&self.editor[value], self.model.ops.extend);
        let source = &self.editor[inst.args[0]];
        let is_clean = source.ty.lane_bits() >= 32
            || source.has_attributes(|it| it.result.is_extended())
            || (!source.ty.is_bool()
                && self.editor.effect_kind(inst.args[0]) == Some(EffectKind::Load));
        let drops_high_word = |&user: &Value| match self.op(user) {
            Op::Shl => self.int_arg(user, 1) >= Some(32),
            op => inst.op == Op::ZExt && matches!(op, Op::Or | Op::Xor | Op::Mul),
        };
        let high = match inst.op {
            _ if inst.ty.lane_bits() <= 32 => 0.0,
            _ if self.editor.users(value).iter().all(drops_high_word) => 0.0,
            // One register of zeros serves many.
            Op::ZExt => extend * self.spec.factors.zero_word,
            _ => extend,
        };
        high + if is_clean { 0.0 } else { extend }
    }

    fn address(self, gep: Value, shape: crate::ir::GepId) -> f32 {
        let (inst, ops) = (&self.editor[gep], &self.model.ops);
        let strides = self.editor.tables.geps[shape.index()].strides();
        let variable =
            inst.args[1..].iter().zip(strides).filter(|step| self.editor.int(*step.0).is_none());
        let scaled = |(_, stride): (&Value, u64)| match stride {
            1 => 0.0,
            _ if stride.is_power_of_two() => ops.shift,
            _ => ops.multiply,
        };
        variable.map(|step| scaled(step) + ops.arithmetic * self.words(gep)).sum()
    }
}
