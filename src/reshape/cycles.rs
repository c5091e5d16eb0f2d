//! The phis of loops, and choices between float ops, which the e-graph sees as leaves.

use crate::extract::{FEW_USES, Ledger};
use crate::ir::{Args, Editor, Flags, Inst, Op, Value};
use crate::rules::Builtin;

/// How many values a cycle may have and still be looked into.
const MAX_CYCLE: usize = 64;
/// A phi is compared with this many others of its block.
const MAX_NEIGHBOURS: usize = 32;

pub fn simplify_cycles(ledger: &mut Ledger) {
    for block in ledger.editor.cfg().order.clone() {
        let editor = &ledger.editor;
        if !editor.cfg().is_cycle_entry(block) {
            continue;
        }
        for phi in editor.phis_now(block).collect::<Vec<_>>() {
            let _ = !ledger.editor.is_live(phi)
                || ledger.attempt(Builtin::TrivialPhi, |editor| {
                    sole_source(editor, phi).map(|source| editor.replace(phi, source))
                })
                || ledger.attempt(Builtin::TwinPhi, |editor| merge_with_twin(editor, phi))
                || ledger.attempt(Builtin::OutOfPhi, |editor| factor(editor, phi));
        }
    }
}

/// The one value that enters the phis around `phi`.
fn sole_source(editor: &Editor, phi: Value) -> Option<Value> {
    let (mut phis, mut source, mut next) = (vec![phi], None, 0);
    let start = editor.position(phi);
    while let Some(&member) = phis.get(next).filter(|_| phis.len() <= MAX_CYCLE) {
        for &arg in &editor[member].args {
            if editor.is_available(arg, start) {
                editor.same(*source.get_or_insert(arg), arg).then_some(())?;
            } else if !phis.contains(&arg) {
                (editor[arg].op == Op::Phi
                    && editor[arg].block.is_some_and(|block| block != start.block))
                .then(|| phis.push(arg))?;
            }
        }
        next += 1;
    }
    source.filter(|_| next == phis.len())
}

/// Replaces `phi`, and the cycle through it, with another of its block that goes in step with it.
pub(super) fn merge_with_twin(editor: &mut Editor, phi: Value) -> Option<()> {
    let block = editor[phi].block?;
    let others =
        editor.phis_now(block).filter(|&other| other != phi && editor[other].ty == editor[phi].ty);
    let mut pairs = others.take(MAX_NEIGHBOURS).find_map(|other| in_step(editor, other, phi))?;
    // The side with the most uses stays, or a row of twins would hand them on from each to the next.
    let uses = |side: fn(&(Value, Value)) -> Value| {
        pairs.iter().map(|pair| editor.users(side(pair)).len()).sum::<usize>()
    };
    if uses(|pair| pair.1) > uses(|pair| pair.0) + FEW_USES {
        pairs.iter_mut().for_each(|pair| *pair = (pair.1, pair.0));
    }
    for &(kept, twin) in &pairs {
        editor.set_flags(kept, editor[kept].flags & editor[twin].flags);
    }
    // With the phis replaced, the other twins are plain duplicates, whose promises are kept.
    for (kept, twin) in pairs {
        let replaces = editor.is_live(kept)
            && editor.is_live(twin)
            && (editor[twin].op == Op::Phi || editor.is_available(kept, editor.position(twin)));
        if replaces {
            editor.replace(twin, kept);
        }
    }
    Some(())
}

/// The pairs of values that are equal if each pair's operands are, starting from two phis.
fn in_step(editor: &Editor, first: Value, second: Value) -> Option<Vec<(Value, Value)>> {
    let (mut pairs, mut next) = (vec![(first, second)], 0);
    while let Some(&(a, b)) = pairs.get(next) {
        let (one, other) = (&editor[a], &editor[b]);
        let is_plain = |value: Value| {
            editor.is_live(value) && !editor.is_pinned(value) && editor[value].hints.is_none()
        };
        let repeats = one.op != Op::Freeze && !one.op.may_vary(one.flags | other.flags);
        if (one.op, one.ty, one.block) != (other.op, other.ty, other.block)
            || !is_plain(a)
            || !is_plain(b)
            || !repeats
        {
            return None;
        }
        for pair in one
            .args
            .iter()
            .copied()
            .zip(other.args.iter().copied())
            .filter(|&(x, y)| !editor.same(x, y))
        {
            if !pairs.contains(&pair) {
                // Each value takes part once, so that replacing one pair cannot undo another.
                let is_taken = pairs.iter().any(|taken| {
                    [taken.0, taken.1].iter().any(|value| [pair.0, pair.1].contains(value))
                });
                (!is_taken && pairs.len() < MAX_CYCLE).then(|| pairs.push(pair))?;
            }
        }
        next += 1;
    }
    Some(pairs)
}

/// Moves float arithmetic out of selects and phis, where that computes nothing twice.
pub fn factor_floats(ledger: &mut Ledger) {
    for choice in ledger.editor.schedule() {
        let (editor, inst) = (&ledger.editor, &ledger.editor[choice]);
        let rule = match inst.op {
            Op::Phi => Builtin::OutOfPhi,
            Op::Select if !editor[inst.args[0]].ty.is_vector() => Builtin::OutOfSelect,
            _ => continue,
        };
        let arm = &editor[inst.args[inst.args.len() - 1]];
        if editor.is_live(choice) && arm.op.may_vary(arm.flags) {
            ledger.attempt(rule, |editor| factor(editor, choice));
        }
    }
}

/// A phi or a select of like ops that nothing else uses becomes that op of a phi or a select.
fn factor(editor: &mut Editor, choice: Value) -> Option<()> {
    let (chooser, operands) = (editor[choice].op, editor[choice].args.clone());
    let (condition, arms) = operands.split_at(usize::from(chooser == Op::Select));
    let model = editor[arms[0]].clone();
    let is_like = |&arm: &Value| {
        let inst = &editor[arm];
        let same_types =
            inst.args.iter().zip(&model.args).all(|(&a, &b)| editor[a].ty == editor[b].ty);
        inst.op == model.op
            && editor.is_live(arm)
            && !editor.is_pinned(arm)
            && same_types
            && editor.users(arm).iter().all(|&user| user == choice)
    };
    if matches!(model.op, Op::Phi | Op::Freeze | Op::ExtractElement | Op::InsertElement)
        || !arms.iter().all(is_like)
    {
        return None;
    }
    let (start, origin) = (editor.position(choice), Some(editor.origin_of(choice)));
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
            let inst =
                Inst::new(chooser, editor[*arg].ty, Flags::NONE, &[condition, &column].concat());
            *arg = editor.insert(Inst { origin, ..inst }, start)?;
        }
    }
    let flags = arms.iter().fold(model.flags, |flags, &arm| flags & editor[arm].flags);
    let merged = editor.insert(
        Inst { origin, ..Inst::new(model.op, model.ty, flags, &args) },
        editor.place_of(choice),
    )?;
    editor.replace(choice, merged);
    Some(())
}
