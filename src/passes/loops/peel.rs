//! Peeling: the first trip of a loop runs in a copy of its own, where the counters have their first
//! values. That pays where a profile shows that most entries make no second trip.
//!
//! ```text
//! loop: %i = phi [0, %entry], [%next, %loop]  ->  first: ... with 0 for %i
//!                                                 loop:  %i = phi [1, %first], [%next, %loop]
//! ```

use super::small_loop::SmallLoop;
use crate::edit::Transaction;
use crate::ir::BlockCopy;
use crate::passes::{Context, Pass};
use crate::rules::RuleId;

const PEEL: RuleId = RuleId { name: "peel", family: "loops" };
const MAX_TRIPS: f64 = 2.5;

pub struct Peel;

impl Pass for Peel {
    fn name_and_rules(&self) -> (&'static str, &'static [RuleId]) {
        ("peel", &[PEEL])
    }

    fn run(&self, transaction: &mut Transaction, _: &Context) {
        SmallLoop::for_each(transaction, |transaction, found| {
            let phis = transaction.editor.phis_now(found.header).count();
            let (saved, cost) = (
                found.weight_of_runs(transaction, phis as f64),
                found.cost_of_growth(transaction, found.size),
            );
            let is_short =
                transaction.pricer().guessed_frequencies().is_none() && found.trips < MAX_TRIPS;
            let is_tried = is_short && saved > cost || transaction.judge.is_chaotic();
            if is_tried && !found.is_to_stay_rolled(&transaction.editor) {
                SmallLoop::attempt(transaction, PEEL, cost, |editor| {
                    let copies = editor.copy_blocks(&found.blocks, 1, |editor, copies| {
                        editor.redirect_to_copy(
                            found.above,
                            found.header,
                            copies[0].block(found.header),
                        )?;
                        found.chain(editor, &copies[0], &BlockCopy::default())
                    });
                    copies.map(drop)
                });
            }
            is_tried
        });
    }
}
