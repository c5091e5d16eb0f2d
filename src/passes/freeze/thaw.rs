//! Drops the freeze of a compare that a select makes of its own arms. If an arm is poison, so is the
//! compare, and the freeze could have chosen that arm. No arm may be undef, since each reader of the
//! select could then get another one.
//!
//! ```text
//! %c = icmp ult i32 %x, 9            ->  %c = icmp ult i32 %x, 9
//! %f = freeze i1 %c                      %s = select i1 %c, i32 %x, i32 %y
//! %s = select i1 %f, i32 %x, i32 %y
//! ```

use crate::edit::Transaction;
use crate::ir::{Op, Value};
use crate::passes::{Context, Pass};
use crate::rules::RuleId;

const THAW: RuleId = RuleId { name: "thaw-condition", family: "freeze" };

pub struct ThawConditions;

impl Pass for ThawConditions {
    fn name_and_rules(&self) -> (&'static str, &'static [RuleId]) {
        ("thaw-conditions", &[THAW])
    }

    fn run(&self, transaction: &mut Transaction, context: &Context) {
        let is_not_undef = |value: Value| context.facts.get(value).is_some_and(|it| it.not_undef);
        let editor = &transaction.editor;
        let freezes: Vec<Value> =
            editor.insts().filter(|&it| editor[it].op == Op::Freeze).collect();
        for freeze in freezes {
            transaction.attempt(THAW, |editor| {
                let &[select] = editor.users(freeze) else { return None };
                let (condition, choice) = (editor[freeze].args[0], &editor[select]);
                let compare = &editor[condition];
                let is_plain =
                    matches!(compare.op, Op::ICmp(_) | Op::FCmp(_)) && compare.flags.is_empty();
                // On the trips of a loop, the select would have to choose alike each time.
                let runs_once = choice.block == editor[freeze].block;
                (is_plain && runs_once && choice.op == Op::Select && choice.args[0] == freeze)
                    .then_some(())?;
                let poisons_an_arm = |&operand: &Value| {
                    matches!(editor[operand].op, Op::Int(_) | Op::Float(_) | Op::Null)
                        || (choice.args[1..].contains(&operand) && is_not_undef(operand))
                };
                compare.args.iter().all(poisons_an_arm).then(|| editor.replace(freeze, condition))
            });
        }
    }
}
