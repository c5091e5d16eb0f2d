//! Computes above a branch the ops that end more live ranges than they start, and keeps them there.
//!
//! The back end sinks every op as far as its users allow, whatever that does to the pressure. A sum
//! over sixteen samples then waits in the last block, with all sixteen in registers. It cannot sink
//! an op past a phi that reads it, so each value that should cross a join goes through one.

use rustc_hash::FxHashMap;

use super::min_cut::{Network, SINK, SOURCE, UNLIMITED};
use super::shelter::{disguise, twin_type};
use crate::analysis::Divergence;
use crate::edit::Transaction;
use crate::ir::{Block, Editor, Limit, Op, Value};
use crate::passes::{Context, Pass};
use crate::rules::RuleId;
use crate::target::amdgpu::kernel::Kernel;
use crate::target::amdgpu::motion::Motion;

const ANCHOR: RuleId = RuleId { name: "anchor", family: "gpu" };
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
        ("anchor", &[ANCHOR])
    }

    fn run(&self, transaction: &mut Transaction, _: &Context) {
        for _ in MAX_PEAKS.take(0..) {
            let (Kernel { spec, divergence, .. }, peak) = Kernel::of(transaction);
            let gain = self.least_gain.unwrap_or(spec.limits.anchor_gain);
            let edit = |editor: &mut Editor| {
                peak.at.map(|(_, block)| anchor_above(editor, &divergence, block, gain))
            };
            if !transaction.attempt_whole(ANCHOR, edit) {
                return;
            }
        }
    }
}

/// Anchors values at each join above `peak` where that frees `least_gain` registers or more.
fn anchor_above(editor: &mut Editor, divergence: &Divergence, peak: Block, least_gain: u32) {
    let is_join = |&block: &Block| {
        let data = &editor[block];
        data.preds.len() > 1
            && MAX_PREDS.allows(data.preds.len())
            && !editor.cfg().is_cycle_entry(block)
            && data.preds.iter().all(|&pred| {
                editor.cfg().loop_of(pred) == editor.cfg().loop_of(block)
                    && editor.effect(editor.terminator(pred)).is_none()
            })
    };
    let above = std::iter::successors(Some(peak), |&block| editor.cfg().idom(block));
    let joins: Vec<Block> =
        FUEL.shared_by(editor.values.len()).take(above.filter(is_join)).collect();
    let mut motion = Motion::new(editor);
    for join in joins.into_iter().rev().filter(|_| !editor.cfg().irreducible).collect::<Vec<_>>() {
        let early = Crossing { editor, divergence, motion: &motion, join }.best_cut(least_gain);
        let length = editor.journal().len();
        if early.is_empty() {
            continue;
        }
        match anchor(editor, join, &early) {
            Some(()) => motion = Motion::new(editor),
            None => editor.undo_to(length),
        }
    }
}

/// The values that are live into a join, and the ops after it that could come before.
struct Crossing<'a> {
    editor: &'a Editor,
    divergence: &'a Divergence,
    motion: &'a Motion,
    join: Block,
}

impl Crossing<'_> {
    fn is_after(&self, value: Value) -> bool {
        self.editor.is_live(value)
            && self.editor.cfg().dominates(self.join, self.motion.home(value))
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
            // What comes from outside the loop is needed again on the next trip.
            let home = self.motion.home(input);
            let stays =
                cfg.loop_of(self.join).is_some_and(|header| !cfg.loop_contains(header, home));
            let vgprs = if stays { 0 } else { self.divergence.vgprs(self.editor, input) };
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
        let slot = preds.iter().position(|&pred| pred != above).unwrap_or(0);
        let mut args = vec![value; preds.len()];
        args[slot] = disguise(editor, value, preds[slot])?;
        let phi = editor.add(Op::Phi, editor[value].ty, &args, value, editor.end_of(join))?;
        late.into_iter().for_each(|(user, slot)| editor.set_operand(user, slot, phi));
    }
    Some(())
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
