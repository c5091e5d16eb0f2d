//! Which values may differ between the lanes of a wave, and which end up in vector registers.
//!
//! Only costs depend on this, never correctness. In doubt a value is divergent.

use super::joins::Joins;
use super::registers::word_count;
use super::spec::Gpu;
use crate::ir::{Block, Editor, EffectKind, Op, Scalar, Value};

/// Edges and uses that the search for joins may look at, for each block and value of the function.
const WORK_PER_BLOCK: usize = 400;
const WORK_PER_VALUE: usize = 32;
/// How far the operands of a new instruction are followed.
const MAX_DEPTH: u32 = 5;

const FLAT_SPACE: u8 = 0;
const GLOBAL_SPACE: u8 = 1;
const CONSTANT_SPACES: [u8; 2] = [4, 6];
const PRIVATE_SPACE: u8 = 5;

/// How the names of target intrinsics begin whose result is the same in every lane.
const ALWAYS_UNIFORM: [&str; 7] =
    ["readfirstlane", "readlane", "ballot", "icmp", "fcmp", "wave.reduce", "s."];
/// The same, for those that are uniform if their operands are.
const LIKE_OPERANDS: [&str; 36] = [
    "workgroup.id",
    "cluster.",
    "implicitarg.ptr",
    "dispatch.",
    "kernarg.segment.ptr",
    "queue.ptr",
    "wavefrontsize",
    "groupstaticsize",
    "is.",
    "make.buffer.rsrc",
    "image.sample",
    "image.load",
    "image.get",
    "image.gather",
    "fmed3",
    "fmul",
    "fma",
    "fract",
    "frexp",
    "rcp",
    "rsq",
    "sqrt",
    "sin",
    "cos",
    "exp2",
    "log",
    "class",
    "div.",
    "trig.",
    "cube",
    "cvt.",
    "alignbyte",
    "ubfe",
    "sbfe",
    "mul",
    "sad.",
];

/// Where a value is kept. The order is that of the analysis: a value only ever moves up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Spread {
    Scalar,
    /// The same in every lane, but made by the vector unit.
    Broadcast,
    Divergent,
}

pub struct Divergence {
    pub joins: Joins,
    spread: Vec<Spread>,
    is_join: Vec<bool>,
    foreign: bool,
    most_words: u32,
}

fn of_intrinsic(name: &str) -> Spread {
    match name.strip_prefix("llvm.amdgcn.") {
        Some(own) if !LIKE_OPERANDS.iter().any(|start| own.starts_with(start)) => Spread::Divergent,
        Some(own) if own.ends_with("ptr") || own.contains(".id") => Spread::Scalar,
        _ => Spread::Broadcast,
    }
}

fn is_always_uniform(editor: &Editor, value: Value) -> bool {
    let name = editor.effect(value).and_then(|effect| effect.intrinsic.as_deref());
    name.and_then(|name| name.strip_prefix("llvm.amdgcn."))
        .is_some_and(|own| ALWAYS_UNIFORM.iter().any(|start| own.starts_with(start)))
}

/// The spread of a value whose operands are all in scalar registers.
fn own_spread(editor: &Editor, value: Value) -> Spread {
    use Op::*;
    let inst = &editor[value];
    match (inst.op, editor.effect(value)) {
        (Param(_), _)
            if editor.traits.kernel || inst.has_hint(|hints| hints.result.has("inreg")) =>
        {
            Spread::Scalar
        }
        (Param(_), _) => Spread::Divergent,
        (Pure(id), _) => match editor.tables.pure_ops[id.index()].name.as_str() {
            "llvm.fabs" => Spread::Scalar,
            name => of_intrinsic(name),
        },
        // The scalar unit has no floating point.
        (op, None) if (FAdd..=SiToFp).contains(&op) => Spread::Broadcast,
        (_, None) => Spread::Scalar,
        _ if is_always_uniform(editor, value) => Spread::Scalar,
        (_, Some(effect)) => match (effect.kind, &effect.intrinsic) {
            (EffectKind::Load, _) => match editor[inst.args[0]].ty.scalar {
                Scalar::Ptr { space: FLAT_SPACE | PRIVATE_SPACE, .. } => Spread::Divergent,
                Scalar::Ptr { space, .. } if CONSTANT_SPACES.contains(&space) => Spread::Scalar,
                Scalar::Ptr { space: GLOBAL_SPACE, .. }
                    if editor.traits.kernel
                        && editor.transfers_execution(value)
                        && inst.ty.total_bits() >= 32 =>
                {
                    Spread::Scalar
                }
                _ => Spread::Broadcast,
            },
            (EffectKind::Call, Some(name)) => of_intrinsic(name),
            (EffectKind::Call | EffectKind::Invoke | EffectKind::Atomic, _) => Spread::Divergent,
            _ => Spread::Scalar,
        },
    }
}

impl Divergence {
    /// For another machine's module, every branch and all that is not a constant is divergent.
    pub fn new(editor: &Editor, spec: &Gpu) -> Self {
        let foreign = spec.foreign;
        let mut analysis = Self {
            joins: Joins::new(editor, editor.cfg()),
            spread: vec![Spread::Scalar; editor.values.len()],
            is_join: vec![false; editor.blocks.len()],
            foreign,
            most_words: spec.limits.value_registers,
        };
        let start = |value| if foreign { Spread::Divergent } else { own_spread(editor, value) };
        let values = editor.params.iter().copied().chain(editor.insts());
        let mut work = Vec::with_capacity(editor.values.len());
        work.extend(values.map(|value| (value, start(value))).filter(|it| it.1 > Spread::Scalar));
        // The divergent go first, so that no value has to rise twice.
        work.sort_by_key(|it| it.1);
        analysis.propagate(editor, work);
        analysis
    }

    fn propagate(&mut self, editor: &Editor, mut work: Vec<(Value, Spread)>) {
        let cfg = editor.cfg();
        let mut fuel = WORK_PER_BLOCK * cfg.order.len() + WORK_PER_VALUE * editor.values.len();
        let mut is_ragged = vec![false; editor.blocks.len()];
        let mut gave_up = self.foreign;
        while let Some((value, spread)) = work.pop() {
            if spread <= self.spread[value.index()] {
                continue;
            }
            self.spread[value.index()] = spread;
            let rises = |&&user: &&Value| {
                self.spread[user.index()] < spread && !is_always_uniform(editor, user)
            };
            work.extend(editor.users(value).iter().filter(rises).map(|&user| (user, spread)));
            let block = editor.position(value).block;
            let parts = value == editor.terminator(block) && editor[block].succs.len() > 1;
            if !parts || spread != Spread::Divergent || gave_up {
                continue;
            }
            let mut parting = self.joins.part_at(editor, cfg, block, fuel);
            fuel = fuel.saturating_sub(parting.work);
            for header in parting.loops {
                if fuel > 0 && !std::mem::replace(&mut is_ragged[header.index()], true) {
                    fuel = fuel.saturating_sub(cfg.loop_blocks(header).len());
                    let is_outside = |_, reader| {
                        fuel = fuel.saturating_sub(1);
                        !cfg.loop_contains(header, reader)
                    };
                    add_late_readers(editor, cfg.loop_blocks(header), is_outside, &mut work);
                }
            }
            if fuel == 0 || cfg.irreducible {
                gave_up = true;
                parting.joins.clone_from(&cfg.order);
                let is_outside = |home, reader| cfg.loop_left(home, reader).is_some();
                add_late_readers(editor, &cfg.order, is_outside, &mut work);
            }
            for join in parting.joins {
                if !std::mem::replace(&mut self.is_join[join.index()], true) {
                    let chooses = editor.phis(join).filter(|&phi| has_choice(editor, phi));
                    work.extend(chooses.map(|phi| (phi, Spread::Divergent)));
                }
            }
        }
    }

    /// Also for an instruction that was added after the analysis.
    pub fn spread(&self, editor: &Editor, value: Value) -> Spread {
        self.spread_within(editor, value, MAX_DEPTH)
    }

    fn spread_within(&self, editor: &Editor, value: Value, depth: u32) -> Spread {
        let inst = &editor[value];
        if let Some(&known) = self.spread.get(value.index()) {
            return known;
        }
        let Some(block) = inst.block else { return Spread::Scalar };
        if self.foreign || depth == 0 || (inst.op == Op::Phi && self.is_join[block.index()]) {
            return Spread::Divergent;
        }
        let mut spread = own_spread(editor, value);
        for &arg in &inst.args {
            if spread < Spread::Divergent {
                spread = spread.max(self.spread_within(editor, arg, depth - 1));
            }
        }
        spread
    }

    /// How many vector registers hold a value. A boolean is a mask in scalar ones.
    pub fn vgprs(&self, editor: &Editor, value: Value) -> u32 {
        let ty = editor[value].ty;
        let is_scalar = ty.is_bool() || self.spread(editor, value) == Spread::Scalar;
        if is_scalar { 0 } else { word_count(&editor.tables, ty, self.most_words) }
    }

    pub fn is_divergent(&self, editor: &Editor, value: Value) -> bool {
        self.spread(editor, value) == Spread::Divergent
    }

    /// Whether lanes may take different edges out of the block.
    pub fn parts_at(&self, editor: &Editor, block: Block) -> bool {
        editor[block].succs.len() > 1 && self.is_divergent(editor, editor.terminator(block))
    }
}

fn has_choice(editor: &Editor, phi: Value) -> bool {
    let is_real = |&&arg: &&Value| arg != phi && !matches!(editor[arg].op, Op::Undef | Op::Poison);
    let mut real = editor[phi].args.iter().filter(is_real);
    real.next().is_some_and(|&first| real.any(|&arg| !editor.same(first, arg)))
}

/// Marks the instructions outside a loop that read its values, each lane that of its own last trip.
/// `is_outside` is given the blocks of a value and of its reader.
fn add_late_readers(
    editor: &Editor,
    blocks: &[Block],
    mut is_outside: impl FnMut(Block, Block) -> bool,
    work: &mut Vec<(Value, Spread)>,
) {
    for &block in blocks {
        for &user in editor[block].insts.iter().flat_map(|&value| editor.users(value)) {
            if is_outside(block, editor.position(user).block) && !is_always_uniform(editor, user) {
                work.push((user, Spread::Divergent));
            }
        }
    }
}
