//! Puts the free phi inputs of one arm of a divergent branch on the edge to a flow block.
//!
//! The arms of such a branch run in turn, with a flow block between them. A phi input that is ready
//! before either arm can enter the flow block's phi in place of poison; it then shares its register
//! with the other arm's input, and what it was taken from need not outlive that arm. A short arm
//! without effects is computed above the branch as a whole, and then needs no turn.

use super::shelter::is_free;
use crate::edit::{Bar, Transaction};
use crate::ir::{Block, Cfg, Editor, Function, Limit, Op, Value};
use crate::passes::motion::gvn::Gvn;
use crate::passes::{Context, Pass};
use crate::rules::RuleId;
use crate::target::amdgpu::kernel::Kernel;

const FLOW_EDGE: RuleId = RuleId { name: "flow-edge", family: "gpu" };
const HOIST_ARM: RuleId = RuleId { name: "hoist-arm", family: "gpu" };
/// Each trial prices the whole function. This many instructions are priced at most.
const TRIAL_FUEL: Limit = Limit::new("flow-edge-work", 200_000);
/// Larger arms and longer chains are left alone.
const MAX_ARM_BLOCKS: Limit = Limit::new("flow-arm-blocks", 64);
const MAX_FORKS: Limit = Limit::new("forks-around-peak", 2);
const MAX_CHAIN: Limit = Limit::new("flow-chain", 8);
/// An arm of so many ops may be hoisted whole. Where lanes differ, the wave runs it anyway.
const SHORT_ARM: usize = 8;

pub struct FlowEdge;

impl Pass for FlowEdge {
    fn name_and_rules(&self) -> (&'static str, &'static [RuleId]) {
        ("flow-edge", &[FLOW_EDGE, HOIST_ARM])
    }

    fn run(&self, transaction: &mut Transaction, context: &Context) {
        if !context.may_restructure {
            return;
        }
        hoist_arms(transaction);
        let ((Kernel { divergence, .. }, _), editor) =
            (Kernel::of(transaction), &transaction.editor);
        // Inner branches come first, so that what they hoist can go on up through the outer ones.
        let heads = editor
            .cfg()
            .order
            .iter()
            .rev()
            .filter(|&&it| divergence.has_divergent_branch(editor, it));
        let arms: Vec<(Block, usize)> = heads.flat_map(|&head| [(head, 0), (head, 1)]).collect();
        let (fuel, mut trials) = (TRIAL_FUEL.shared_by(editor.values.len()), 0);
        for (head, side) in arms {
            let editor = &transaction.editor;
            let Some(fork) = Fork::at(editor, editor.cfg(), head, side) else { continue };
            let Some((chain, inputs)) = fork.early_inputs(editor) else { continue };
            if !transaction.judge.includes() {
                continue;
            }
            trials += 1;
            if !fuel.allows(trials) {
                return;
            }
            transaction.attempt_together(FLOW_EDGE, Bar::Rewrite, |transaction| {
                let edit = |editor: &mut Editor| fork.restructure(editor, &chain, &inputs);
                if transaction.attempt_with(FLOW_EDGE, Bar::Forced, edit) {
                    Gvn.run(transaction, context);
                }
            });
        }
    }
}

/// Tries the short arms beside those that hold the peak. Elsewhere there is next to nothing to gain.
fn hoist_arms(transaction: &mut Transaction) {
    let ((Kernel { divergence, .. }, peak), editor) =
        (Kernel::of(transaction), &transaction.editor);
    let cfg = editor.cfg();
    let above = std::iter::successors(peak.at.map(|at| at.1), |&block| cfg.idom(block));
    let fork = |arm: Block| {
        let &[head] = &editor[arm].preds[..] else { return None };
        divergence.has_divergent_branch(editor, head).then_some(())?;
        Fork::at(editor, cfg, head, usize::from(editor[head].succs[0] == arm))
    };
    for Fork { head, side, .. } in MAX_FORKS.take(above.filter_map(fork)).collect::<Vec<_>>() {
        transaction.attempt_whole(HOIST_ARM, |editor| hoist_arm(editor, head, side));
    }
}

fn hoist_arm(editor: &mut Editor, head: Block, side: usize) -> Option<()> {
    let arm = *editor[head].succs.get(side)?;
    let is_alone = editor[arm].preds == [head] && !editor.has_phis(arm);
    editor.jump_target(arm).filter(|_| is_alone && editor.size(arm) <= SHORT_ARM + 1)?;
    let mut ops = editor.members(arm);
    ops.pop();
    for op in ops {
        editor.is_speculatable(op).then_some(())?;
        editor.move_to(op, editor.end_of(head))?;
    }
    editor.bypass(arm)
}

/// A branch whose arms are entered from it alone, and leave only for one join.
struct Fork {
    head: Block,
    join: Block,
    /// Which successor is the arm that gives up its inputs.
    side: usize,
    /// The blocks of that arm, and of the other, that lead to the join.
    exits: [Vec<Block>; 2],
}

/// The join that an arm leaves for, and the blocks that it leaves from.
fn arm_exits(function: &Function, cfg: &Cfg, entry: Block) -> Option<(Block, Vec<Block>)> {
    let (mut blocks, mut exits, mut join) = (vec![entry], Vec::new(), None);
    (function[entry].preds.len() == 1 && function.phis(entry).next().is_none()).then_some(())?;
    for index in MAX_ARM_BLOCKS.take(0..) {
        let Some(&block) = blocks.get(index) else { return join.zip(Some(exits)) };
        let data = &function[block];
        // Which lanes run a convergent operation together must not depend on us.
        if data
            .insts
            .iter()
            .any(|&v| function.effect(v).is_some_and(|effect| effect.attributes.convergent))
        {
            return None;
        }
        blocks.extend(cfg.children(block));
        for &succ in data.succs.iter().filter(|&&succ| !cfg.dominates(entry, succ)) {
            let is_plain = function.effect(function.terminator(block)).is_none();
            (is_plain && *join.get_or_insert(succ) == succ).then_some(())?;
            if exits.last() != Some(&block) {
                exits.push(block);
            }
        }
    }
    None
}

impl Fork {
    fn at(function: &Function, cfg: &Cfg, head: Block, side: usize) -> Option<Self> {
        (function[*function[head].insts.last()?].op == Op::Branch).then_some(())?;
        let succs = &function[head].succs;
        (succs[0] != succs[1]).then_some(())?;
        let (join, own) = arm_exits(function, cfg, succs[side])?;
        let (other_join, other) = arm_exits(function, cfg, succs[1 - side])?;
        (join == other_join && !cfg.is_cycle_entry(join)).then_some(Self {
            head,
            join,
            side,
            exits: [own, other],
        })
    }

    /// Adds to `chain` what must be hoisted for `value` to be ready at the branch, operands first.
    fn gather(
        &self,
        function: &Function,
        cfg: &Cfg,
        value: Value,
        depth: usize,
        chain: &mut Vec<Value>,
    ) -> bool {
        let inst = &function[value];
        if inst.block.is_none_or(|block| cfg.dominates(block, self.head)) || chain.contains(&value)
        {
            return true;
        }
        let is_ready = is_free(function, value)
            && MAX_CHAIN.allows(depth + 1)
            && inst.args.iter().all(|&arg| self.gather(function, cfg, arg, depth + 1, chain));
        chain.extend(is_ready.then_some(value));
        is_ready
    }

    /// What must be hoisted, and for each phi of the join the input that the arm can give early.
    /// `None` if there is no such input.
    fn early_inputs(&self, editor: &Editor) -> Option<(Vec<Value>, Vec<Option<Value>>)> {
        let mut chain = Vec::new();
        let early_input = |phi: Value| {
            let is_ready = |&input: &Value| {
                let length = chain.len();
                let is_ready = !editor[input].op.is_constant()
                    && self.gather(editor, editor.cfg(), input, 0, &mut chain);
                chain.truncate(if is_ready { chain.len() } else { length });
                is_ready
            };
            self.exits[0].iter().filter_map(|&exit| editor.incoming(phi, exit)).find(is_ready)
        };
        let inputs: Vec<Option<Value>> = editor.phis(self.join).map(early_input).collect();
        inputs.iter().any(Option::is_some).then_some((chain, inputs))
    }

    fn restructure(
        &self,
        editor: &mut Editor,
        chain: &[Value],
        inputs: &[Option<Value>],
    ) -> Option<()> {
        chain.iter().try_for_each(|&value| editor.move_to(value, editor.end_of(self.head)))?;
        let (arm, [own_exits, exits]) = (editor[self.head].succs[self.side], &self.exits);
        if editor.size(arm) == 1 && editor[arm].succs == [self.join] {
            // An arm that is left empty needs no turn, and so no flow block.
            return editor.bypass(arm);
        }
        let twins = editor.add_flow_block(self.head, self.side, exits, self.join)?;
        for ((phi, twin), &early) in twins.into_iter().zip(inputs) {
            let Some(early) = early else { continue };
            editor.set_operand(twin, exits.len(), early);
            for &exit in own_exits {
                let slot = editor.pred_index(self.join, exit)?;
                if editor[phi].args[slot] == early {
                    editor.set_operand(phi, slot, twin);
                }
            }
            if editor[phi].args.iter().all(|&arg| arg == twin) {
                editor.replace(phi, twin);
            }
        }
        Some(())
    }
}
