//! Simplifies the phis of loops, which the e-graph sees as leaves: a phi of one value is that value,
//! and two induction variables that start alike and step alike are one.
//!
//! ```text
//! %i = phi i32 [0, %entry], [%i1, %loop]  ->  %i = phi i32 [0, %entry], [%i1, %loop]
//! %j = phi i32 [0, %entry], [%j1, %loop]      %i1 = add i32 %i, 1
//! %i1 = add i32 %i, 1
//! %j1 = add i32 %j, 1
//! ```

use crate::edit::{FEW_USES, Transaction};
use crate::ir::{Args, Editor, Inst, Limit, Op, Value};
use crate::passes::motion::gvn::TWIN_PHI;
use crate::passes::{Context, Pass};
use crate::rules::{Builtin, RuleId};

const TRIVIAL_PHI: RuleId = Builtin::TrivialPhi.id();
const OUT_OF_PHI: RuleId = Builtin::OutOfPhi.id();

/// How many values a cycle may have and still be looked into.
const MAX_CYCLE: Limit = Limit::new("cycle-values", 64);
/// A phi is compared with this many others of its block.
const MAX_NEIGHBOURS: Limit = Limit::new("compared-phis", 32);

pub struct SimplifyCycles;

impl Pass for SimplifyCycles {
    fn name_and_rules(&self) -> (&'static str, &'static [RuleId]) {
        ("simplify-cycles", &[TRIVIAL_PHI, TWIN_PHI, OUT_OF_PHI])
    }

    fn run(&self, transaction: &mut Transaction, _: &Context) {
        for block in transaction.editor.cfg().order.clone() {
            let editor = &transaction.editor;
            if !editor.cfg().is_cycle_entry(block) {
                continue;
            }
            for phi in editor.phis_now(block).collect::<Vec<_>>() {
                let _ = !transaction.editor.is_live(phi)
                    || transaction.attempt(TRIVIAL_PHI, |editor| {
                        let (source, phis) = sole_source(editor, phi)?;
                        for phi in phis {
                            if editor.is_live(phi) {
                                editor.replace(phi, source);
                            }
                        }
                        Some(())
                    })
                    || transaction.attempt(TWIN_PHI, |editor| merge_with_twin(editor, phi))
                    || transaction.attempt(OUT_OF_PHI, |editor| factor(editor, phi));
            }
        }
    }
}

/// The one value that enters the phis around `phi`, and those phis.
fn sole_source(editor: &Editor, phi: Value) -> Option<(Value, Vec<Value>)> {
    let (mut phis, mut source, mut next) = (vec![phi], None, 0);
    let start = editor.position(phi);
    while let Some(&member) = phis.get(next).filter(|_| MAX_CYCLE.allows(phis.len())) {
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
    source.filter(|_| next == phis.len()).map(|source| (source, phis))
}

/// Replaces `phi`, and the cycle through it, with another of its block that goes in step with it.
pub(super) fn merge_with_twin(editor: &mut Editor, phi: Value) -> Option<()> {
    let block = editor[phi].block?;
    let others =
        editor.phis_now(block).filter(|&other| other != phi && editor[other].ty == editor[phi].ty);
    let mut pairs = MAX_NEIGHBOURS.take(others).find_map(|other| in_step(editor, other, phi))?;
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
            editor.is_live(value)
                && editor.is_speculatable(value)
                && editor[value].attributes.is_none()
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
                (!is_taken && MAX_CYCLE.allows(pairs.len() + 1)).then(|| pairs.push(pair))?;
            }
        }
        next += 1;
    }
    Some(pairs)
}

/// A phi of like ops that nothing else uses becomes that op of phis.
fn factor(editor: &mut Editor, phi: Value) -> Option<()> {
    let arms = editor[phi].args.clone();
    let model = editor[arms[0]].clone();
    let is_like = |&arm: &Value| {
        let inst = &editor[arm];
        let same_types =
            inst.args.iter().zip(&model.args).all(|(&a, &b)| editor[a].ty == editor[b].ty);
        inst.op == model.op
            && editor.is_live(arm)
            && editor.is_speculatable(arm)
            && same_types
            && editor.users(arm).iter().all(|&user| user == phi)
    };
    if matches!(model.op, Op::Phi | Op::Freeze | Op::ExtractElement | Op::InsertElement)
        || !arms.iter().all(is_like)
    {
        return None;
    }
    let (start, mut args) = (editor.position(phi), model.args.clone());
    for (slot, arg) in args.iter_mut().enumerate() {
        let column: Args = arms.iter().map(|&arm| editor[arm].args[slot]).collect();
        if !column.iter().all(|&other| editor.same(other, *arg))
            || !editor.is_available(*arg, start)
        {
            // A divisor stays a constant.
            (!model.op.is_division() || slot == 0).then_some(())?;
            *arg = editor.add(Op::Phi, editor[*arg].ty, &column, phi, start)?;
        }
    }
    let flags = arms.iter().fold(model.flags, |flags, &arm| flags & editor[arm].flags);
    let merged = Inst::new(model.op, model.ty, flags, &args);
    let merged = editor.insert(merged, phi, editor.place_of(phi))?;
    editor.replace(phi, merged);
    Some(())
}
