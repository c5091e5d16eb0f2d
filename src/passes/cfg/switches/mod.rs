//! Makes switches smaller: arms that follow the operand become one, and few ways become a branch.
//!
//! ```text
//! switch i8 %x, %bad [1: %a, 2: %b, 3: %c]  ->  %in = icmp ult (add %x, -1), 3
//! a, b, c: br %join                             br i1 %in, %arm, %bad
//! join: %p = phi [10, %a], [20, %b], [30, %c]   arm:  %p = mul i8 %x, 10
//! ```

mod arms;
mod cases;

use itertools::Itertools;

use self::cases::Cases;
use super::regions::{MERGE_TAILS, merge_arms};
use crate::edit::{Bar, Transaction};
use crate::ir::{Block, Editor, Limit, Op};
use crate::passes::{Context, Pass};
use crate::rules::RuleId;

const SWITCH_TO_ARITHMETIC: RuleId = RuleId { name: "switch-to-arithmetic", family: "control" };
const NARROW_SWITCH: RuleId = RuleId { name: "narrow-switch", family: "control" };

/// Each trial prices the whole function, so a round makes few.
const MAX_TRIALS: Limit = Limit::new("switch-simplifications", 12);
/// A longer switch is left as it is.
const MAX_CASES: Limit = Limit::new("simplified-cases", 300);

pub struct SimplifySwitches;

impl Pass for SimplifySwitches {
    fn name_and_rules(&self) -> (&'static str, &'static [RuleId]) {
        ("simplify-switches", &[SWITCH_TO_ARITHMETIC, NARROW_SWITCH])
    }

    fn run(&self, transaction: &mut Transaction, context: &Context) {
        let editor = &transaction.editor;
        let switches: Vec<Block> = editor.live_blocks().filter(|&it| is_open(editor, it)).collect();
        if switches.is_empty() {
            return;
        }
        let is_dirty = context.dirty_set(editor);
        let is_changed = |block: Block| {
            let mut joins =
                editor[block].succs.iter().map(|&it| editor.jump_target(it).unwrap_or(it));
            is_dirty(editor.terminator(block))
                || joins.any(|join| editor.phis_now(join).take(4).any(&is_dirty))
        };
        let switches: Vec<Block> = switches.into_iter().filter(|&it| is_changed(it)).collect();
        let mut trials = 0;
        let mut may_try = || {
            trials += 1;
            MAX_TRIALS.allows(trials)
        };
        for block in switches {
            let editor = &transaction.editor;
            if is_open(editor, block) && arms::may_unite(editor, block) && may_try() {
                transaction.attempt_together(SWITCH_TO_ARITHMETIC, Bar::Rewrite, |it| {
                    if unite(it, block) {
                        narrow(it, block, context);
                    }
                });
            }
            let editor = &transaction.editor;
            let likes = is_open(editor, block).then(|| arms::like_arms(editor, block)).flatten();
            if let Some(likes) = likes.filter(|_| editor.traits.target.takes_any_cfg && may_try()) {
                transaction.attempt_together(SWITCH_TO_ARITHMETIC, Bar::Rewrite, |it| {
                    let targets = |editor: &Editor| editor[block].succs.iter().unique().count();
                    let (start, before) = (it.mark(), targets(&it.editor));
                    let merge = |editor: &mut Editor| merge_arms(editor, &likes);
                    if it.attempt_with(MERGE_TAILS, Bar::Forced, merge) {
                        unite(it, block);
                    }
                    // Else each arm only has one jump more.
                    if targets(&it.editor) < before {
                        narrow(it, block, context)
                    } else {
                        it.undo(start)
                    }
                });
            }
            let editor = &transaction.editor;
            if is_open(editor, block) && Cases::simpler(editor, block).is_some() && may_try() {
                transaction
                    .attempt_together(NARROW_SWITCH, Bar::Rewrite, |it| narrow(it, block, context));
            }
        }
    }
}

/// Whether the block ends in a switch that may be replaced.
fn is_open(editor: &Editor, block: Block) -> bool {
    let last = editor[block].insts.last().map(|&last| &editor[last]);
    last.is_some_and(|last| {
        last.op == Op::Switch
            && !editor[last.args[0]].op.is_constant()
            && editor[last.args[0]].ty.lane_bits() <= 64
    }) && editor.may_add_blocks(block)
        && MAX_CASES.allows(editor[block].cases.len())
}

fn unite(transaction: &mut Transaction, block: Block) -> bool {
    transaction.attempt_with(SWITCH_TO_ARITHMETIC, Bar::Forced, |editor| arms::unite(editor, block))
}

fn narrow(transaction: &mut Transaction, block: Block, context: &Context) {
    let editor = &transaction.editor;
    let Some(cases) = is_open(editor, block).then(|| Cases::simpler(editor, block)).flatten()
    else {
        return;
    };
    // A clamp may have hidden an undef bit of its source.
    let freezes = cases.operand != editor[editor.terminator(block)].args[0]
        && !transaction.facts(context.undef)[cases.operand].not_undef;
    transaction.attempt_with(NARROW_SWITCH, Bar::Forced, |editor| cases.apply(editor, freezes));
}
