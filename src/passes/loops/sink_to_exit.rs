//! Moves what a loop computes only for a phi beyond it onto the edge that leaves it.
//!
//! ```text
//! loop: %a = mul i32 %x, %k                 ->  loop: br i1 %c, %edge, %loop
//!       br i1 %c, %exit, %loop                  edge: %a = mul i32 %x, %k
//! exit: %r = phi [0, %entry], [%a, %loop]             br %exit
//! ```

use crate::edit::Transaction;
use crate::ir::{Block, Editor, Limit, Op, Value};
use crate::passes::{Context, Pass};
use crate::rules::RuleId;

const SINK_TO_EXIT: RuleId = RuleId { name: "sink-to-exit", family: "loops" };

/// Each is priced on the whole function.
const ATTEMPTS: Limit = Limit::new("exits-sunk-to", 4);
const PHIS: Limit = Limit::new("phis-of-an-exit", 16);
const OPS: Limit = Limit::new("ops-sunk-to-an-exit", 16);

pub struct SinkToExit;

impl Pass for SinkToExit {
    fn name_and_rules(&self) -> (&'static str, &'static [RuleId]) {
        ("sink-to-exit", &[SINK_TO_EXIT])
    }

    fn run(&self, transaction: &mut Transaction, context: &Context) {
        let (editor, cfg) = (&transaction.editor, transaction.editor.cfg());
        let may_split = |&&block: &&Block| {
            context.is_thorough && editor[block].succs.len() == 2 && editor.may_add_blocks(block)
        };
        let edges = cfg.order.iter().filter(may_split).flat_map(|&block| [(block, 0), (block, 1)]);
        let with_ops = edges.filter(|&(block, side)| !ops_for_exit(editor, block, side).is_empty());
        for (block, side) in ATTEMPTS.take(with_ops).collect::<Vec<_>>() {
            transaction.attempt_whole(SINK_TO_EXIT, |editor| {
                let (ops, edge) =
                    (ops_for_exit(editor, block, side), editor.split_edge(block, side)?);
                ops.into_iter().rev().try_for_each(|op| editor.move_to(op, editor.end_of(edge)))
            });
        }
    }
}

/// The ops of a loop that serve nothing but the phis at the end of an edge out of it, users first.
fn ops_for_exit(editor: &Editor, block: Block, side: usize) -> Vec<Value> {
    let (exit, cfg, mut ops) = (editor[block].succs[side], editor.cfg(), Vec::new());
    let Some(header) = cfg.loop_left(block, exit) else { return ops };
    let is_movable = |&value: &Value| {
        editor[value].block.is_some_and(|home| cfg.loop_contains(header, home))
            && editor.users(value).len() == 1
            && editor.is_speculatable(value)
            && !matches!(editor[value].op, Op::Phi | Op::Freeze)
    };
    let inputs = PHIS.take(editor.phis_now(exit)).filter_map(|phi| editor.incoming(phi, block));
    ops.extend(inputs.filter(is_movable));
    let mut next = 0;
    while let Some(&op) = ops.get(next).filter(|_| OPS.allows(ops.len())) {
        ops.extend(editor[op].args.iter().copied().filter(is_movable));
        next += 1;
    }
    ops
}
