//! A select that is read only on one side of selects on its own condition is that side's arm.
//!
//! ```text
//! %s = select i1 %c, float %x, float %y  ->  %t = fmul float %x, %z
//! %t = fmul float %s, %z                     %u = select i1 %c, float %t, float %w
//! %u = select i1 %c, float %t, float %w
//! ```
//!
//! The ops in between are changed in place and nothing is computed twice, so unlike specializing,
//! this needs no freeze and goes through chains of any length.

use crate::edit::Transaction;
use crate::ir::{Editor, Limit, Op, Value};
use crate::passes::{Context, Pass};
use crate::rules::RuleId;

const ONE_SIDE: RuleId = RuleId { name: "read-on-one-side", family: "select" };

/// How many uses are followed from one select.
const FUEL: Limit = Limit::new("followed-uses", 64);

pub struct ResolveArms;

impl Pass for ResolveArms {
    fn name_and_rules(&self) -> (&'static str, &'static [RuleId]) {
        ("resolve-arms", &[ONE_SIDE])
    }

    fn run(&self, transaction: &mut Transaction, _: &Context) {
        for select in transaction.editor.schedule() {
            let editor = &transaction.editor;
            if !editor.is_live(select)
                || editor[select].op != Op::Select
                || !FUEL.allows(editor.users(select).len())
            {
                continue;
            }
            let mut search = Search { editor, condition: editor[select].args[0], followed: 0 };
            let with_side =
                |(user, slot): (Value, usize)| Some((user, slot, search.side(user, slot)?));
            let Some(uses) =
                editor.uses(select).into_iter().map(with_side).collect::<Option<Vec<_>>>()
            else {
                continue;
            };
            transaction.attempt(ONE_SIDE, |editor| {
                for &(user, slot, holds) in &uses {
                    editor.set_operand(user, slot, editor[select].args[if holds { 1 } else { 2 }]);
                }
                (!uses.is_empty()).then_some(())
            });
        }
    }
}

struct Search<'a> {
    editor: &'a Editor,
    condition: Value,
    followed: usize,
}

impl Search<'_> {
    /// The value that the condition has wherever this operand matters.
    fn side(&mut self, user: Value, slot: usize) -> Option<bool> {
        let (editor, inst) = (self.editor, &self.editor[user]);
        self.followed += 1;
        FUEL.allows(self.followed).then_some(())?;
        if inst.op == Op::Select
            && slot > 0
            && let Some(agrees) = self.agreement(inst.args[0])
        {
            return Some(agrees == (slot == 1));
        }
        let is_lanewise = inst.op.is_lanewise()
            || matches!(inst.op, Op::Pure(id) if editor.tables.pure_ops[id.index()].lanewise);
        // With another operand the op may be poison where nothing reads it, which `noundef` forbids.
        let is_inert = editor.is_speculatable(user)
            && inst.op != Op::Phi
            && !inst.has_attributes(|it| it.imply_ub());
        if !is_inert
            || (editor[self.condition].ty.is_vector() && !is_lanewise)
            || !FUEL.allows(editor.users(user).len())
        {
            return None;
        }
        let mut sides = editor.uses(user).into_iter().map(|(user, slot)| self.side(user, slot));
        let first = sides.next()??;
        sides.all(|side| side == Some(first)).then_some(first)
    }

    /// Whether `other` is the condition (true) or its inverse (false).
    fn agreement(&self, other: Value) -> Option<bool> {
        let editor = self.editor;
        let (ours, theirs) = (&editor[self.condition], &editor[other]);
        if other == self.condition || editor.are_opposites(other, self.condition) {
            return Some(other == self.condition);
        }
        let (inverse, swapped, swapped_inverse) = match ours.op {
            Op::ICmp(pred) => (
                Op::ICmp(pred.inverse()),
                Op::ICmp(pred.swapped()),
                Op::ICmp(pred.swapped().inverse()),
            ),
            Op::FCmp(code) => (
                Op::FCmp(code ^ 15),
                Op::FCmp(Op::swapped_fcmp(code)),
                Op::FCmp(Op::swapped_fcmp(code) ^ 15),
            ),
            _ => return None,
        };
        let reads = |first: usize| {
            theirs.args.len() == 2
                && editor.same(theirs.args[0], ours.args[first])
                && editor.same(theirs.args[1], ours.args[1 - first])
        };
        let forms = [
            (ours.op, 0, true),
            (inverse, 0, false),
            (swapped, 1, true),
            (swapped_inverse, 1, false),
        ];
        forms.into_iter().find(|form| theirs.op == form.0 && reads(form.1)).map(|form| form.2)
    }
}
