//! Takes an empty block off a loop's back edge. Counting edges for a profile leaves such blocks, and the
//! back end then steps the counters there, after the test, and ends each trip with a jump.
//!
//! ```text
//! body:  br i1 %end, %done, %latch    ->  body: br i1 %end, %done, %loop
//! latch: br %loop
//! ```

use crate::edit::{Bar, Transaction};
use crate::ir::{Block, Op};
use crate::passes::{Context, Pass};
use crate::rules::RuleId;

const BYPASS_LATCH: RuleId = RuleId { name: "bypass-latch", family: "loops" };

pub struct EmptyLatches;

impl Pass for EmptyLatches {
    fn name_and_rules(&self) -> (&'static str, &'static [RuleId]) {
        ("empty-latches", &[BYPASS_LATCH])
    }

    fn run(&self, transaction: &mut Transaction, _: &Context) {
        transaction.mark();
        let (editor, pricer) = (&transaction.editor, transaction.pricer());
        let is_wanted = |&&latch: &&Block| {
            let (cfg, &[test]) = (editor.cfg(), &editor[latch].preds[..]) else { return false };
            let Some(header) =
                cfg.loop_of(latch).filter(|&it| editor.jump_target(latch) == Some(it))
            else {
                return false;
            };
            editor.size(latch) == 1
                && editor[editor.terminator(test)].op == Op::Branch
                && editor[header].preds.len() == 2
                && editor[test].succs.iter().any(|&succ| !cfg.loop_contains(header, succ))
                && (pricer.is_hot_block(latch) || transaction.judge.is_chaotic())
        };
        let latches: Vec<Block> = editor.cfg().order.iter().filter(is_wanted).copied().collect();
        if !latches.is_empty() {
            transaction.attempt_together(BYPASS_LATCH, Bar::Tidying, |transaction| {
                transaction.attempt_with(BYPASS_LATCH, Bar::Forced, |editor| {
                    latches.iter().try_for_each(|&latch| editor.bypass_latch(latch))
                });
            });
        }
    }
}
