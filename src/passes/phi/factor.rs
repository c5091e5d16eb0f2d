//! Moves float arithmetic, which the e-graph sees as leaves, out of selects and phis.
//!
//! ```text
//! %a = fadd float %x, %z                 ->  %t = select i1 %c, float %x, float %y
//! %b = fadd float %y, %z                     %s = fadd float %t, %z
//! %s = select i1 %c, float %a, float %b
//! ```

use crate::edit::Transaction;
use crate::ir::{Args, Editor, Inst, Op, Value};
use crate::passes::{Context, Pass};
use crate::rules::{Builtin, RuleId};

pub const OUT_OF_PHI: RuleId = Builtin::OutOfPhi.id();
const OUT_OF_SELECT: RuleId = Builtin::OutOfSelect.id();

pub struct FactorFloats;

impl Pass for FactorFloats {
    fn name_and_rules(&self) -> (&'static str, &'static [RuleId]) {
        ("factor-floats", &[OUT_OF_PHI, OUT_OF_SELECT])
    }

    fn run(&self, transaction: &mut Transaction, _: &Context) {
        for choice in transaction.editor.schedule() {
            let (editor, inst) = (&transaction.editor, &transaction.editor[choice]);
            let rule = match inst.op {
                Op::Phi => OUT_OF_PHI,
                Op::Select if !editor[inst.args[0]].ty.is_vector() => OUT_OF_SELECT,
                _ => continue,
            };
            let arm = &editor[inst.args[inst.args.len() - 1]];
            if editor.is_live(choice) && arm.op.may_vary(arm.flags) {
                transaction.attempt(rule, |editor| factor(editor, choice));
            }
        }
    }
}

/// A phi or a select of like ops that nothing else uses becomes that op of a phi or a select.
pub(super) fn factor(editor: &mut Editor, choice: Value) -> Option<()> {
    let (chooser, operands) = (editor[choice].op, editor[choice].args.clone());
    let (condition, arms) = operands.split_at(usize::from(chooser == Op::Select));
    let model = editor[arms[0]].clone();
    let is_like = |&arm: &Value| {
        let inst = &editor[arm];
        let same_types =
            inst.args.iter().zip(&model.args).all(|(&a, &b)| editor[a].ty == editor[b].ty);
        inst.op == model.op
            && editor.is_live(arm)
            && editor.is_speculatable(arm)
            && same_types
            && editor.users(arm).iter().all(|&user| user == choice)
    };
    if matches!(model.op, Op::Phi | Op::Freeze | Op::ExtractElement | Op::InsertElement)
        || !arms.iter().all(is_like)
    {
        return None;
    }
    let start = editor.position(choice);
    let (mut args, mut choices) = (model.args.clone(), 0);
    for (slot, arg) in args.iter_mut().enumerate() {
        let column: Args = arms.iter().map(|&arm| editor[arm].args[slot]).collect();
        if !column.iter().all(|&other| editor.same(other, *arg))
            || !editor.is_available(*arg, start)
        {
            choices += 1;
            // A divisor stays a constant, and a condition that may be undef is read once.
            ((!model.op.is_division() || slot == 0) && (condition.is_empty() || choices == 1))
                .then_some(())?;
            *arg = editor.add(
                chooser,
                editor[*arg].ty,
                &[condition, &column].concat(),
                choice,
                start,
            )?;
        }
    }
    let flags = arms.iter().fold(model.flags, |flags, &arm| flags & editor[arm].flags);
    let merged = editor.insert(
        Inst::new(model.op, model.ty, flags, &args),
        choice,
        editor.place_of(choice),
    )?;
    editor.replace(choice, merged);
    Some(())
}
