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
/// Where that includes register pressure, it takes several times as long. Switches then share their
/// trials, so that a round prices about this many instructions for each rule.
const PRESSURE_FUEL: usize = 3000;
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
        let groups = match transaction.prices_pressure() {
            true => (PRESSURE_FUEL / editor.values.len()).max(1),
            false => usize::MAX,
        };
        for group in switches.chunks(switches.len().div_ceil(groups).max(1)) {
            let editor = &transaction.editor;
            if group.iter().any(|&it| is_open(editor, it) && arms::may_unite(editor, it))
                && may_try()
            {
                transaction.attempt_together(SWITCH_TO_ARITHMETIC, Bar::Rewrite, |it| {
                    if unite(it, group) {
                        narrow(it, group, context);
                    }
                });
            }
            for &block in group {
                let editor = &transaction.editor;
                let may_merge = editor.traits.target.takes_any_cfg && is_open(editor, block);
                let likes = may_merge.then(|| arms::like_arms(editor, block)).flatten();
                if let Some(likes) = likes.filter(|_| may_try()) {
                    merge_like_arms(transaction, block, &likes, context);
                }
            }
            if group.iter().any(|&it| simpler(&transaction.editor, it).is_some()) && may_try() {
                transaction
                    .attempt_together(NARROW_SWITCH, Bar::Rewrite, |it| narrow(it, group, context));
            }
        }
    }
}

fn merge_like_arms(
    transaction: &mut Transaction,
    block: Block,
    likes: &[Block],
    context: &Context,
) {
    transaction.attempt_together(SWITCH_TO_ARITHMETIC, Bar::Rewrite, |it| {
        let targets = |editor: &Editor| editor[block].succs.iter().unique().count();
        let (start, before) = (it.mark(), targets(&it.editor));
        if it.attempt_with(MERGE_TAILS, Bar::Forced, |editor| merge_arms(editor, likes)) {
            unite(it, &[block]);
        }
        // Else each arm only has one jump more.
        if targets(&it.editor) < before { narrow(it, &[block], context) } else { it.undo(start) }
    });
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

fn simpler(editor: &Editor, block: Block) -> Option<Cases> {
    is_open(editor, block).then(|| Cases::simpler(editor, block))?
}

/// Makes one edit of those that succeed, so that the function is not priced between them.
fn edit_each(
    transaction: &mut Transaction,
    rule: RuleId,
    blocks: &[Block],
    edit: impl Fn(&mut Editor, Block) -> Option<()>,
) -> bool {
    transaction.attempt_with(rule, Bar::Forced, |editor| {
        let mut is_made = false;
        for &block in blocks {
            if is_made {
                editor.sync();
            }
            let length = editor.journal().len();
            if edit(editor, block).is_some() && editor.legalize(length) {
                is_made = true;
            } else {
                editor.undo_to(length);
            }
        }
        is_made.then_some(())
    })
}

fn unite(transaction: &mut Transaction, blocks: &[Block]) -> bool {
    // That spares the pricing between the two edits.
    let narrows_too = blocks.len() > 1 && transaction.allows(NARROW_SWITCH);
    edit_each(transaction, SWITCH_TO_ARITHMETIC, blocks, |editor, block| {
        is_open(editor, block).then(|| arms::unite(editor, block))??;
        if narrows_too {
            editor.sync();
            if let Some(cases) =
                simpler(editor, block).filter(|it| !is_unclamped(editor, block, it))
            {
                cases.apply(editor, false)?;
            }
        }
        Some(())
    })
}

fn is_unclamped(editor: &Editor, block: Block, cases: &Cases) -> bool {
    cases.operand != editor[editor.terminator(block)].args[0]
}

fn narrow(transaction: &mut Transaction, blocks: &[Block], context: &Context) {
    let editor = &transaction.editor;
    let unclamp = |&block: &Block| Some(is_unclamped(editor, block, &simpler(editor, block)?));
    let Some(needs_facts) = blocks.iter().filter_map(unclamp).max() else { return };
    let facts = if needs_facts { transaction.facts(context.undef) } else { Default::default() };
    edit_each(transaction, NARROW_SWITCH, blocks, |editor, block| {
        let cases = simpler(editor, block)?;
        // A clamp may have hidden an undef bit of its source.
        let freezes = is_unclamped(editor, block, &cases)
            && !facts.get(cases.operand).is_some_and(|it| it.not_undef);
        cases.apply(editor, freezes)
    });
}
