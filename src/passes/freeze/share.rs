//! Lets the uses of a value that come after its freeze read the freeze, so that rules see one value.
//!
//! ```text
//! %f = freeze i32 %x   ->  %f = freeze i32 %x
//! %a = sub i32 %f, %x      %a = sub i32 %f, %f
//! ```

use crate::edit::{Bar, Transaction};
use crate::ir::{Editor, Op, Position, Value};
use crate::passes::{Context, Freezes, Pass};
use crate::rules::RuleId;

const SHARE_FREEZE: RuleId = RuleId { name: "share-freeze", family: "freeze" };

pub struct ShareFreezes;

impl Pass for ShareFreezes {
    fn name_and_rules(&self) -> (&'static str, &'static [RuleId]) {
        ("share-freezes", &[SHARE_FREEZE])
    }

    fn run(&self, transaction: &mut Transaction, context: &Context) {
        if context.freezes != Freezes::PushFreely {
            return;
        }
        let editor = &transaction.editor;
        let place = |editor: &Editor, at: Position| (editor.cfg().preorder(at.block), at.order);
        let mut freezes = editor.schedule();
        freezes.retain(|&value| editor[value].op == Op::Freeze);
        freezes.sort_by_key(|&it| (editor[it].args[0], place(editor, editor.position(it))));
        // Of the freezes of one value only the topmost stay, so a use can be below just the last before it.
        freezes.dedup_by(|&mut later, &mut earlier| {
            editor[later].args == editor[earlier].args
                && editor.is_available(earlier, editor.position(later))
        });
        let groups = freezes.chunk_by(|&a, &b| editor[a].args == editor[b].args);
        let groups: Vec<(Value, &[Value])> =
            groups.map(|group| (editor[group[0]].args[0], group)).collect();
        for (value, group) in groups {
            // In the value's own block, a freeze can serve all its users.
            transaction.attempt_with(SHARE_FREEZE, Bar::Forced, |editor| {
                let (freeze, at) = (group[0], editor.before_uses(value, editor.home(value)));
                let is_later = editor.dominates(at, editor.position(freeze));
                (is_later && editor[freeze].block == Some(at.block))
                    .then(|| editor.move_to(freeze, at))?
            });
            let editor = &transaction.editor;
            let places: Vec<_> =
                group.iter().map(|&it| place(editor, editor.position(it))).collect();
            for (user, slot) in editor.uses(value) {
                let editor = &transaction.editor;
                // Some of the skeleton needs an alloca itself, and no copy of it.
                if !editor.is_live(user) || !editor.is_speculatable(user) {
                    continue;
                }
                let at = editor.use_position(user, slot);
                let before = places.partition_point(|&other| other < place(editor, at));
                if let Some(&freeze) =
                    group[..before].last().filter(|&&it| editor.is_available(it, at))
                {
                    transaction.attempt_with(SHARE_FREEZE, Bar::Forced, |editor| {
                        editor.set_operand(user, slot, freeze);
                        Some(())
                    });
                }
            }
        }
    }
}
