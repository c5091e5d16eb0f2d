//! Sinking: an op moves to the one block that uses it, or is computed again in each that does.
//!
//! ```text
//! entry: %a = mul i32 %x, %y     ->  entry: br i1 %c, %then, %exit
//!        br i1 %c, %then, %exit      then:  %a = mul i32 %x, %y
//! then:  ret i32 %a                         ret i32 %a
//! ```

use super::hoist::is_movable;
use crate::edit::Transaction;
use crate::ir::{Block, Editor, Inst, Limit, Op, Value};
use crate::passes::{Context, Pass};
use crate::rules::RuleId;

pub const SINK: RuleId = RuleId { name: "sink", family: "placement" };

/// An op with users in more blocks stays where it is.
const MAX_COPIES: Limit = Limit::new("sunk-copies", 4);
const MAX_USERS: Limit = Limit::new("sunk-users", 16);

pub struct Sink;

impl Pass for Sink {
    fn name_and_rules(&self) -> (&'static str, &'static [RuleId]) {
        ("sink", &[SINK])
    }

    fn run(&self, transaction: &mut Transaction, context: &Context) {
        if !transaction.allows(SINK) {
            return;
        }
        let is_dirty = context.dirty_set(&transaction.editor);
        for value in context.schedule(&transaction.editor).into_iter().rev() {
            let editor = &transaction.editor;
            // A freeze stays: a copy of it, or one that runs on each trip of a loop, could pick another value.
            if !is_dirty(value)
                || !is_movable(transaction, value)
                || editor[value].op == Op::Freeze
                || !MAX_USERS.allows(editor.users(value).len())
                || editor.users(value).iter().all(|&user| {
                    editor[user].block == editor[value].block && editor[user].op != Op::Phi
                })
            {
                continue;
            }
            let block_of = |&(user, slot): &(Value, usize)| editor.use_position(user, slot).block;
            let mut blocks: Vec<Block> = editor.uses(value).iter().map(block_of).collect();
            blocks.sort_unstable();
            blocks.dedup();
            let home = editor.position(value).block;
            let (inst, cfg) = (&editor[value], editor.cfg());
            // A float op may give another NaN each time, so it is neither copied nor sunk into a loop.
            let is_repeatable = !inst.op.may_vary(inst.flags);
            let runs_no_more_often = |block: Block| {
                !cfg.irreducible
                    && cfg.loop_of(block).is_none_or(|header| cfg.loop_contains(header, home))
            };
            let Some(common) = blocks.iter().copied().reduce(|a, b| cfg.common_dominator(a, b))
            else {
                continue;
            };
            if blocks == [home] || !(is_repeatable || runs_no_more_often(common)) {
                continue;
            }
            let moved = common != home
                && transaction.attempt(SINK, |editor| {
                    editor.move_to(value, editor.before_uses(value, common))
                });
            if !moved && is_repeatable && blocks.len() > 1 && MAX_COPIES.allows(blocks.len()) {
                transaction.attempt(SINK, |editor| {
                    blocks
                        .iter()
                        .filter(|&&block| block != home)
                        .try_for_each(|&block| copy_into(editor, value, block))
                });
            }
        }
    }
}

fn copy_into(editor: &mut Editor, value: Value, block: Block) -> Option<()> {
    let at = editor.before_uses(value, block);
    let Inst { op, ty, flags, ref args, .. } = editor[value];
    let copy = editor.insert(Inst::new(op, ty, flags, args), value, at)?;
    for (user, slot) in editor.uses(value) {
        if editor.use_position(user, slot).block == block {
            editor.set_operand(user, slot, copy);
        }
    }
    Some(())
}
