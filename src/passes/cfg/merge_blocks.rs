//! Joins the blocks that rewriting has left in a straight line. No machine code depends on it.
//!
//! ```text
//! entry: br %join  ->  entry: ret %x
//! join:  ret %x
//! ```

use crate::edit::Transaction;
use crate::passes::{Context, Pass};
use crate::rules::RuleId;

pub struct MergeBlocks;

impl Pass for MergeBlocks {
    fn name_and_rules(&self) -> (&'static str, &'static [RuleId]) {
        ("merge-blocks", &[])
    }

    fn run(&self, transaction: &mut Transaction, context: &Context) {
        let (editor, input) = (&mut transaction.editor, context.input);
        for block in editor.cfg().order.clone() {
            let was_in_line = |&pred: &_| {
                input
                    .blocks
                    .get(block)
                    .is_some_and(|old| old.preds == [pred] && input[pred].succs == [block])
            };
            if !editor[block].preds.iter().any(was_in_line) {
                editor.merge_into_pred(block);
            }
        }
    }
}
