//! Unswitching: a test that has one outcome on all trips is made once, and chooses between two loops.
//!
//! ```text
//! loop: br i1 %signed, %a, %b    ->  entry: br i1 %signed, %loop.a, %loop.b
//! ```

use super::small_loop::{SmallLoop, decide};
use crate::edit::Transaction;
use crate::ir::{Block, Branchless, Editor, Op, Value};
use crate::passes::{Context, Pass};
use crate::rules::RuleId;

const UNSWITCH: RuleId = RuleId { name: "unswitch", family: "loops" };
/// The compare and the branch.
const TEST_SIZE: f64 = 2.0;

pub struct Unswitch;

impl Pass for Unswitch {
    fn name_and_rules(&self) -> (&'static str, &'static [RuleId]) {
        ("unswitch", &[UNSWITCH])
    }

    fn run(&self, transaction: &mut Transaction, context: &Context) {
        SmallLoop::for_each(transaction, |transaction, found| {
            let (editor, pricer) = (&transaction.editor, transaction.pricer());
            let is_fixed = |&&block: &&Block| {
                condition(editor, block)
                    .is_some_and(|it| editor.is_available(it, editor.end_of(found.above)))
            };
            let hottest = found
                .blocks
                .iter()
                .filter(is_fixed)
                .max_by(|&&a, &&b| pricer.weight(a).total_cmp(&pricer.weight(b)));
            let (Some(&block), Some(frequencies)) = (hottest, pricer.frequencies()) else {
                return false;
            };
            let saved = found.weight_of_runs(
                transaction,
                TEST_SIZE * (frequencies.of(block) / found.entries - 1.0),
            );
            let cost = found.cost_of_growth(transaction, found.size / 2);
            if saved < cost && !transaction.judge.is_chaotic() {
                return false;
            }
            let chances = frequencies.probabilities(block).to_vec();
            let facts = transaction.facts(context.undef);
            SmallLoop::attempt(transaction, UNSWITCH, cost, |editor| {
                let test = condition(editor, block)?;
                unswitch(editor, found, test, facts[test].is_well_defined(), block, &chances)
            });
            true
        });
    }
}

fn condition(editor: &Editor, block: Block) -> Option<Value> {
    let branch = &editor[editor.terminator(block)];
    let is_plain = branch.op == Op::Branch && branch.branchless == Branchless::No;
    is_plain.then(|| branch.args[0]).filter(|&it| !editor[it].op.is_constant())
}

fn unswitch(
    editor: &mut Editor,
    found: &SmallLoop,
    test: Value,
    is_defined: bool,
    hottest: Block,
    chances: &[f64],
) -> Option<()> {
    let tests: Vec<Block> =
        found.blocks.iter().copied().filter(|&it| condition(editor, it) == Some(test)).collect();
    // An exit is taken on the first trip that tests it or on none, which its weights do not tell.
    let stays = |&block: &Block| editor[block].succs.iter().all(|succ| found.blocks.contains(succ));
    tests.iter().all(stays).then_some(())?;
    let has_weights = !editor[hottest].weights.is_empty();
    let preheader = found.preheader(editor)?;
    // The loop may be left before it tests.
    let test = if is_defined { test } else { editor.freeze(test, editor.end_of(preheader))? };
    SmallLoop::fork(editor, preheader, test)?;
    editor.copy_blocks(&found.blocks, 1, |editor, copies| {
        found.enter(editor, preheader, 1, &copies[0])?;
        for (side, block) in
            tests.iter().flat_map(|&block| [(0, block), (1, copies[0].block(block))])
        {
            if editor.size(block) > 0 {
                decide(editor, block, side)?;
            }
        }
        Some(())
    })?;
    if has_weights {
        editor.set_chance(preheader, 0, chances[0])?;
    }
    Some(())
}
