//! Moves freezes toward what may be poison, so that the ops above them can be rewritten.

use crate::analysis::facts::FactTable;
use crate::analysis::facts::{self, Facts};
use crate::extract::Ledger;
use crate::ir::{Editor, Flags, Inst, Op, Position, Value};
use crate::rules::Builtin;

/// A freeze moves through at most this many ops in one round.
const MAX_STEPS: u32 = 8;

/// With `freely`, a freeze also goes through ops with several users or several doubtful operands.
pub fn push_freezes(ledger: &mut Ledger, facts: &FactTable, freely: bool) {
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
        let pushed = (steps < MAX_STEPS).then(|| push(&mut ledger.editor, facts, freeze, freely));
        match pushed.flatten().filter(|_| ledger.legalize(mark)) {
            Some(pushed) => {
                ledger.tally.count(Builtin::PushFreeze.name());
                work.extend(pushed.into_iter().map(|freeze| (freeze, steps + 1)));
            }
            None => ledger.undo(mark),
        }
    }
}

/// Makes the operand of a freeze well defined, and returns the freezes that this takes.
fn push(editor: &mut Editor, facts: &FactTable, freeze: Value, freely: bool) -> Option<Vec<Value>> {
    editor[freeze].block?;
    let value = editor[freeze].args[0];
    let inst = editor[value].clone();
    let known = |arg: Value| {
        let Inst { op, ty, .. } = editor[arg];
        let known = if op.is_constant() {
            Some(Facts::of_constant(op, ty, &editor.tables))
        } else {
            facts.get(arg.index()).copied()
        };
        // Once frozen, what may be poison may have any bits.
        let is_frozen = op == Op::Freeze;
        known.filter(Facts::is_well_defined).unwrap_or(Facts {
            not_poison: is_frozen,
            not_undef: is_frozen,
            ..Facts::unknown(Facts::width_of(ty))
        })
    };
    let operands: Vec<Facts> = inst.args.iter().map(|&arg| known(arg)).collect();
    let is_cycle = inst.op == Op::Phi && editor.cfg().is_cycle_entry(inst.block?);
    if !editor.is_live(value)
        || editor.is_pinned(value)
        || inst.hints.is_some()
        || is_cycle
        || inst.op == Op::Freeze
    {
        return None;
    }
    if makes_poison(editor, &inst, &operands) || !(freely || editor.users(value).len() == 1) {
        return None;
    }
    let doubtful: Vec<usize> = (0..operands.len())
        .filter(|&slot| !operands[slot].is_well_defined() && is_read(editor, &inst, slot))
        .collect();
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
    if !ledger.disabled.allows(Builtin::ShareFreeze) {
        return;
    }
    let editor = &mut ledger.editor;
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
        let places: Vec<_> = group.iter().map(|&it| place(editor, editor.position(it))).collect();
        for (user, slot) in editor.uses(value) {
            // Some of the skeleton needs an alloca itself, and no copy of it.
            if !editor.is_live(user) || editor.is_pinned(user) {
                continue;
            }
            let at = editor.use_position(user, slot);
            let before = places.partition_point(|&other| other < place(editor, at));
            if let Some(&freeze) = group[..before].last().filter(|&&it| editor.is_available(it, at))
            {
                editor.set_operand(user, slot, freeze);
                ledger.tally.count(Builtin::ShareFreeze.name());
            }
        }
    }
}

/// Drops the freeze of a select's compare where a poison operand makes an arm poison, which the
/// freeze could then have chosen. On an undef operand, each reader of the select could get another arm.
pub fn thaw_conditions(ledger: &mut Ledger, is_not_undef: impl Fn(Value) -> bool) {
    let freezes: Vec<Value> =
        ledger.editor.insts().filter(|&it| ledger.editor[it].op == Op::Freeze).collect();
    for freeze in freezes {
        ledger.attempt(Builtin::Thaw, |editor| {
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

/// Whether the op can be poison although its flags are gone and its operands are not.
fn makes_poison(editor: &Editor, inst: &Inst, operands: &[Facts]) -> bool {
    match inst.op {
        Op::ExtractElement | Op::InsertElement => {
            operands[operands.len() - 1].umax() >= editor[inst.args[0]].ty.lanes.into()
        }
        Op::Shuffle(mask) => editor.tables.masks[mask.index()].contains(&None),
        Op::Pure(id) => !editor.tables.pure_ops[id.index()].lanewise,
        op => facts::may_create_poison(op, Flags::NONE, Facts::width_of(inst.ty), operands),
    }
}

/// A shuffle may take no lane from one of its operands.
fn is_read(editor: &Editor, inst: &Inst, slot: usize) -> bool {
    let Op::Shuffle(mask) = inst.op else { return true };
    let lanes = editor[inst.args[0]].ty.lane_count();
    editor.tables.masks[mask.index()].iter().flatten().any(|lane| (lane / lanes) as usize == slot)
}
