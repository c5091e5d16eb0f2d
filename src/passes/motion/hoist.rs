//! Hoisting: like ops of sibling blocks are computed once, in the block above them.
//!
//! ```text
//! then: %a = mul i32 %x, %y  ->  entry: %a = mul i32 %x, %y
//! else: %b = mul i32 %x, %y
//! ```

use rustc_hash::FxHashMap;

use super::gvn::{Expression, absorb};
use crate::edit::Transaction;
use crate::ir::{Op, Value};
use crate::passes::{Context, Pass};
use crate::rules::RuleId;

const HOIST: RuleId = RuleId { name: "hoist", family: "placement" };

pub struct Hoist;

impl Pass for Hoist {
    fn name_and_rules(&self) -> (&'static str, &'static [RuleId]) {
        ("hoist", &[HOIST])
    }

    fn run(&self, transaction: &mut Transaction, context: &Context) {
        let is_dirty = context.dirty_set(&transaction.editor);
        let schedule = context.schedule(&transaction.editor);
        let mut latest: FxHashMap<u64, Value> =
            FxHashMap::with_capacity_and_hasher(schedule.len(), Default::default());
        for value in schedule {
            let Some(expression) = Expression::of(&transaction.editor, value)
                .filter(|_| is_movable(transaction, value))
            else {
                continue;
            };
            let kept = latest.entry(expression.digest()).or_insert(value);
            let twin = *kept;
            let merged = twin != value
                && (is_dirty(twin) || is_dirty(value))
                && Expression::of(&transaction.editor, twin).as_ref() == Some(&expression)
                && transaction.attempt(HOIST, |editor| {
                    let above =
                        editor.cfg().common_dominator(editor[twin].block?, editor[value].block?);
                    if Some(above) != editor[twin].block {
                        editor.move_to(twin, editor.end_of(above))?;
                    }
                    editor
                        .is_available(twin, editor.position(value))
                        .then(|| absorb(editor, twin, value))
                });
            if !merged {
                *kept = value;
            }
        }
    }
}

pub(super) fn is_movable(transaction: &Transaction, value: Value) -> bool {
    let editor = &transaction.editor;
    editor.is_live(value)
        && editor.is_speculatable(value)
        && editor[value].op != Op::Phi
        && !transaction.pricer().is_ephemeral(value)
}
