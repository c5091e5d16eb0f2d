//! Computes above a branch the ops that end more live ranges than they start, and keeps them there.
//!
//! The back end sinks every op as far as its users allow, whatever that does to the pressure. A sum
//! over sixteen samples then waits in the last block, with all sixteen in registers. It cannot sink
//! an op past a phi that reads it, so each value that should cross a join goes through one.
//!
//! Those joins are the ones above the peak, and the ones at which paths from around the peak meet again.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::min_cut::{Network, SINK, SOURCE, UNLIMITED};
use super::shelter::{disguise, twin_type};
use crate::analysis::Divergence;
use crate::edit::Transaction;
use crate::ir::{Block, Editor, Limit, Op, Type, Value};
use crate::passes::{Context, Pass};
use crate::rules::RuleId;
use crate::target::amdgpu::kernel::Kernel;
use crate::target::amdgpu::motion::Motion;

const ANCHOR: RuleId = RuleId { name: "anchor", family: "gpu" };
const ANCHOR_AROUND: RuleId = RuleId { name: "anchor-around", family: "gpu" };
/// It starts again from the new peak this often.
const MAX_PEAKS: Limit = Limit::new("anchored-peaks", 4);
/// Each join takes a pass over the function; this many instructions are looked at in all.
const FUEL: Limit = Limit::new("anchor-work", 300_000);
/// Each predecessor of a join costs a phi operand.
const MAX_PREDS: Limit = Limit::new("anchored-edges", 4);

pub struct Anchor {
    /// The registers that it must free at a join, if not as the cost file says.
    pub least_gain: Option<u32>,
}

impl Pass for Anchor {
    fn name_and_rules(&self) -> (&'static str, &'static [RuleId]) {
        ("anchor", &[ANCHOR, ANCHOR_AROUND])
    }

    fn run(&self, transaction: &mut Transaction, _: &Context) {
        for rule in [ANCHOR, ANCHOR_AROUND] {
            for _ in MAX_PEAKS.take(0..) {
                let (Kernel { spec, divergence, .. }, peak) = Kernel::of(transaction);
                let Some((_, peak)) = peak.at else { return };
                let (mut joins, gain) = match rule == ANCHOR {
                    true => (joins_above(&transaction.editor, peak), spec.limits.anchor_gain),
                    false => (joins_around(&transaction.editor, peak), 1),
                };
                joins.retain(|_| transaction.judge.includes());
                let gain = self.least_gain.unwrap_or(gain);
                let edit = |editor: &mut Editor| anchor_at(editor, &divergence, &joins, peak, gain);
                if !transaction.attempt_whole(rule, edit) {
                    break;
                }
            }
        }
    }
}

fn is_join(editor: &Editor, block: Block) -> bool {
    let preds = &editor[block].preds;
    preds.len() > 1
        && MAX_PREDS.allows(preds.len())
        && !editor.cfg().is_cycle_entry(block)
        && !editor.cfg().irreducible
        && preds.iter().all(|&pred| editor.effect(editor.terminator(pred)).is_none())
}

fn dominators(editor: &Editor, block: Block) -> impl Iterator<Item = Block> {
    std::iter::successors(Some(block), |&block| editor.cfg().idom(block))
}

/// The joins that dominate the peak, the first one first.
fn joins_above(editor: &Editor, peak: Block) -> Vec<Block> {
    let cfg = editor.cfg();
    let is_plain = |&block: &Block| {
        is_join(editor, block)
            && editor[block].preds.iter().all(|&pred| cfg.loop_of(pred) == cfg.loop_of(block))
    };
    let joins = FUEL.shared_by(editor.values.len()).take(dominators(editor, peak).filter(is_plain));
    joins.collect_vec().into_iter().rev().collect()
}

/// The joins after the peak whose branches come before it, the outermost first.
fn joins_around(editor: &Editor, peak: Block) -> Vec<Block> {
    let cfg = editor.cfg();
    let ends = |head: Block| {
        let is_end = |&join: &Block| {
            cfg.rank(join) > cfg.rank(peak)
                && cfg.loop_of(join) == cfg.loop_of(head)
                && is_join(editor, join)
        };
        cfg.children(head).iter().copied().filter(is_end).min_by_key(|&join| cfg.rank(join))
    };
    let joins = dominators(editor, peak).skip(1).filter_map(ends);
    FUEL.shared_by(editor.values.len()).take(joins).collect_vec().into_iter().rev().collect()
}

/// Anchors values at each of the joins where that frees `least_gain` registers or more.
fn anchor_at(
    editor: &mut Editor,
    divergence: &Divergence,
    joins: &[Block],
    peak: Block,
    least_gain: u32,
) -> Option<()> {
    (!joins.is_empty()).then_some(())?;
    let mut motion = Motion::new(editor);
    for &join in joins {
        let crossing = Crossing { editor, divergence, motion: &motion, join, peak };
        let (early, length) = (crossing.best_cut(least_gain), editor.journal().len());
        if early.is_empty() {
            continue;
        }
        match anchor(editor, join, &early) {
            Some(()) => motion = Motion::new(editor),
            None => editor.undo_to(length),
        }
    }
    Some(())
}

/// The values that are live into a join, and the ops after it that could come before.
struct Crossing<'a> {
    editor: &'a Editor,
    divergence: &'a Divergence,
    motion: &'a Motion,
    join: Block,
    peak: Block,
}

impl Crossing<'_> {
    fn is_after(&self, value: Value) -> bool {
        self.editor.is_live(value)
            && self.editor.cfg().dominates(self.join, self.motion.home(value))
    }

    /// Whether a value from above is live at the peak whatever is anchored.
    fn stays(&self, input: Value) -> bool {
        let (cfg, home) = (self.editor.cfg(), self.motion.home(input));
        // What comes from outside the loop is needed again on the next trip.
        let is_carried = cfg.loop_of(self.join).is_some_and(|it| !cfg.loop_contains(it, home));
        let first = cfg.rank(cfg.loop_left(self.peak, home).unwrap_or(self.peak));
        let is_between = |&user: &Value| {
            (first..cfg.rank(self.join)).contains(&cfg.rank(self.motion.home(user)))
                && (self.editor[user].op != Op::Phi || cfg.rank(self.motion.home(user)) > first)
        };
        is_carried
            || cfg.rank(self.peak) < cfg.rank(self.join)
                && self.editor.users(input).iter().any(is_between)
    }

    /// What it costs to carry an op's result across, if it is computed early.
    fn capacity(&self, value: Value) -> u32 {
        let inst = &self.editor[value];
        match self.divergence.vgprs(self.editor, value) {
            // A lane is no more than its vector's own register.
            _ if inst.op == Op::ExtractElement || twin_type(inst.ty).is_none() => UNLIMITED,
            0 => 1,
            vgprs => vgprs,
        }
    }

    /// The ops to compute early, operands first; none unless that gains enough.
    fn best_cut(&self, least_gain: u32) -> Vec<Value> {
        let (editor, cfg) = (self.editor, self.editor.cfg());
        let is_before = |value: Value| {
            !editor.is_live(value) || cfg.strictly_dominates(self.motion.home(value), self.join)
        };
        // Each value has two nodes, and the edge between them is cut if it is live into the join.
        let mut nodes: FxHashMap<Value, usize> = FxHashMap::default();
        let (mut inputs, mut ops) = (Vec::new(), Vec::new());
        let same_loop = |&&block: &&Block| {
            cfg.dominates(self.join, block) && cfg.loop_of(block) == cfg.loop_of(self.join)
        };
        for &value in cfg.order.iter().filter(same_loop).flat_map(|&b| &self.motion.members[b]) {
            let args = &editor[value].args;
            if !editor.is_speculatable(value)
                || editor[value].op == Op::Phi
                || !args.iter().all(|&arg| nodes.contains_key(&arg) || is_before(arg))
            {
                continue;
            }
            for &new in args.iter().filter(|&&arg| !editor[arg].op.is_constant()).chain([&value]) {
                let next = 2 + 2 * nodes.len();
                nodes.entry(new).or_insert_with(|| {
                    if new == value { &mut ops } else { &mut inputs }.push(new);
                    next
                });
            }
        }
        let mut network = Network::new(2 + 2 * nodes.len());
        let mut live = 0;
        for &input in &inputs {
            let vgprs =
                if self.stays(input) { 0 } else { self.divergence.vgprs(self.editor, input) };
            live += vgprs;
            network.connect(SOURCE, nodes[&input], UNLIMITED);
            network.connect(nodes[&input], nodes[&input] + 1, vgprs);
        }
        for &op in &ops {
            network.connect(nodes[&op], nodes[&op] + 1, self.capacity(op));
            for arg in editor[op].args.iter().filter_map(|arg| nodes.get(arg)) {
                network.connect(nodes[&op], *arg, UNLIMITED);
            }
        }
        for &value in inputs.iter().chain(&ops) {
            let is_later =
                |&&user: &&Value| cfg.rank(self.motion.home(user)) >= cfg.rank(self.join);
            for &user in editor.users(value).iter().filter(is_later) {
                let node = nodes.get(&user).copied().filter(|_| self.is_after(user));
                network.connect(nodes[&value] + 1, node.unwrap_or(SINK), UNLIMITED);
            }
        }
        let Some((crossing, is_early)) = network.cut() else { return Vec::new() };
        ops.retain(|op| is_early[nodes[op]] && crossing.saturating_add(least_gain) <= live);
        ops
    }
}

fn anchor(editor: &mut Editor, join: Block, early: &[Value]) -> Option<()> {
    let above = editor.cfg().idom(join)?;
    for &value in early {
        bring_above(editor, value, above)?;
    }
    for &value in early {
        let is_late = |&(user, slot): &(Value, usize)| {
            editor.cfg().dominates(join, editor.use_position(user, slot).block)
        };
        let late: Vec<(Value, usize)> = editor.uses(value).into_iter().filter(is_late).collect();
        if late.is_empty() || twin_type(editor[value].ty).is_none() {
            continue;
        }
        // A phi of one value would be folded away, so one edge brings it in disguise. In the
        // value's own block, instruction selection would see through that.
        let preds = editor[join].preds.clone();
        let rank = |&slot: &usize| (preds[slot] == above, editor.cfg().loop_depth(preds[slot]));
        let slot = (0..preds.len()).min_by_key(rank)?;
        let mut args = vec![value; preds.len()];
        args[slot] = hide(editor, value, preds[slot])?;
        let phi = editor.add(Op::Phi, editor[value].ty, &args, value, editor.end_of(join))?;
        late.into_iter().for_each(|(user, slot)| editor.set_operand(user, slot, phi));
    }
    Some(())
}

/// The back end's machine passes see through a disguise, but not through a copy of a word.
fn hide(editor: &mut Editor, value: Value, block: Block) -> Option<Value> {
    let (ty, word, end) = (editor[value].ty, Type::int(32), editor.end_of(block));
    if ty.is_vector() || ty.lane_bits() != 32 || !editor.can_select(Op::Copy, word, word) {
        return disguise(editor, value, block);
    }
    let cast = |editor: &mut Editor, from: Value, to: Type| match editor[from].ty == to {
        true => Some(from),
        false => editor.add(Op::Bitcast, to, &[from], value, end),
    };
    let bits = cast(editor, value, word)?;
    let copy = editor.add(Op::Copy, word, &[bits], value, end)?;
    match ty == word {
        true => disguise(editor, copy, block),
        false => cast(editor, copy, ty),
    }
}

/// Fails if an operand is one that only the back end would have hoisted that far.
fn bring_above(editor: &mut Editor, value: Value, block: Block) -> Option<()> {
    let end = editor.end_of(block);
    if editor.is_available(value, end) {
        return Some(());
    }
    editor.cfg().dominates(block, editor.position(value).block).then_some(())?;
    editor.move_to(value, end)
}
