//! Moves freezes toward what may be poison, so that the ops above them can be rewritten.

use crate::extract::Ledger;
use crate::facts::{self, Facts};
use crate::ir::{Editor, Flags, Inst, Op, Value};
use crate::rules::Builtin;

/// A freeze moves through at most this many ops in one round.
const MAX_STEPS: u32 = 8;

/// With `freely`, a freeze also goes through ops with several users or several doubtful operands.
pub fn push_freezes(ledger: &mut Ledger, facts: &[Facts], freely: bool) {
    if !ledger.disabled.allows(Builtin::PushFreeze) {
        return;
    }
    let editor = &ledger.editor;
    let mut work: Vec<(Value, u32)> = editor
        .schedule()
        .into_iter()
        .filter(|&value| editor[value].op == Op::Freeze)
        .map(|freeze| (freeze, 0))
        .collect();
    while let Some((freeze, steps)) = work.pop() {
        let mark = ledger.mark();
        match (steps < MAX_STEPS).then(|| push(&mut ledger.editor, facts, freeze, freely)).flatten()
        {
            Some(pushed) => {
                ledger.tally.count(Builtin::PushFreeze.name());
                work.extend(pushed.into_iter().map(|freeze| (freeze, steps + 1)));
            }
            None => ledger.undo(mark),
        }
    }
}

/// Makes the operand of a freeze well defined, and returns the freezes that this takes.
fn push(editor: &mut Editor, facts: &[Facts], freeze: Value, freely: bool) -> Option<Vec<Value>> {
    editor[freeze].block?;
    let value = editor[freeze].args[0];
    let inst = editor[value].clone();
    let known = |arg: Value| match (editor[arg].op, facts.get(arg.index())) {
        (op, _) if op.is_constant() => Facts::of_constant(op, editor[arg].ty, &editor.tables),
        // Once frozen, what may be poison may have any bits.
        (_, Some(known)) if known.is_well_defined() => *known,
        (op, _) => Facts {
            not_poison: op == Op::Freeze,
            not_undef: op == Op::Freeze,
            ..Facts::unknown(Facts::width_of(editor[arg].ty))
        },
    };
    let operands: Vec<Facts> = inst.args.iter().map(|&arg| known(arg)).collect();
    let is_cycle = inst.op == Op::Phi && editor.cfg.is_cycle_entry(inst.block?);
    if !editor.is_live(value)
        || editor.is_pinned(value)
        || inst.hints.is_some()
        || is_cycle
        || inst.op == Op::Freeze
    {
        return None;
    }
    if facts::may_create_poison(inst.op, Flags::NONE, Facts::width_of(inst.ty), &operands)
        || !(freely || editor.users(value).len() == 1)
    {
        return None;
    }
    let doubtful: Vec<usize> =
        (0..operands.len()).filter(|&slot| !operands[slot].is_well_defined()).collect();
    let is_single = doubtful
        .iter()
        .all(|&slot| inst.op != Op::Phi && inst.args[slot] == inst.args[doubtful[0]])
        || doubtful.len() == 1;
    if !(is_single || freely) {
        return None;
    }
    let mut pushed: Vec<Value> = Vec::new();
    for slot in doubtful {
        let (arg, at) = (inst.args[slot], editor.use_position(value, slot));
        let frozen = match pushed
            .iter()
            .find(|&&earlier| editor[earlier].args[0] == arg && editor.is_available(earlier, at))
        {
            Some(&earlier) => earlier,
            None => editor.insert(
                Inst {
                    origin: Some(editor.origin_of(freeze)),
                    ..Inst::new(Op::Freeze, editor[arg].ty, Flags::NONE, &[arg])
                },
                at,
            )?,
        };
        pushed.push(frozen);
        editor.set_operand(value, slot, frozen);
    }
    editor.set_flags(value, inst.flags & (Flags::FAST_MATH - Flags::NNAN - Flags::NINF));
    editor.replace(freeze, value);
    Some(pushed)
}

/// Lets the uses of a value that come after its freeze read the freeze, so that rules see one value.
pub fn share_freezes(ledger: &mut Ledger) {
    let editor = &mut ledger.editor;
    for freeze in
        editor.schedule().into_iter().filter(|_| ledger.disabled.allows(Builtin::ShareFreeze))
    {
        if !editor.is_live(freeze) || editor[freeze].op != Op::Freeze {
            continue;
        }
        let value = editor[freeze].args[0];
        for (user, slot) in editor.uses(value) {
            // Some of the skeleton needs an alloca itself, and no copy of it.
            let is_pure =
                editor.is_live(user) && !editor.is_pinned(user) && editor[user].args[slot] == value;
            if is_pure && editor.is_available(freeze, editor.use_position(user, slot)) {
                editor.set_operand(user, slot, freeze);
                ledger.tally.count(Builtin::ShareFreeze.name());
            }
        }
    }
}
