//! Constraint elimination: decides the tests that follow from the conditions above them and from the
//! invariants of loops, such as bounds checks that cannot fail.
//!
//! ```text
//! loop: %i = phi i64 [0, %entry], [%next, %body]  ->  loop: %i = phi i64 [0, %entry], [%next, %body]
//!       %half = lshr i64 %i, 1                              br i1 true, %body, %trap
//!       %fits = icmp ult i64 %half, %n
//!       br i1 %fits, %body, %trap                     if %n is not zero, and the loop ends at %next == %n
//! ```

use rustc_hash::FxHashSet;

use super::simplify_cfg::SimplifyCfg;
use crate::analysis::constraints::{Claim, Prover, Relation, Sign, is_number};
use crate::analysis::facts::FactTable;
use crate::edit::{Bar, Transaction};
use crate::ir::{Block, Editor, Limit, Op, Pred, Type, Value};
use crate::passes::{Context, Pass};
use crate::rules::RuleId;

const IMPLIED_TEST: RuleId = RuleId { name: "implied-test", family: "conditions" };
const IMPLIED_OPERAND: RuleId = RuleId { name: "implied-operand", family: "conditions" };

/// The steps that the proofs of a function may take, and so many more for each of its values.
const STEPS: [usize; 2] = [5000, 10];
const THOROUGH_STEPS: [usize; 2] = [200_000, 200];
/// In a function with more values, a later run asks only near what has changed.
const FEW_VALUES: usize = 100;
/// How many ops with one use each are followed from a value.
const FOLLOWED_USES: usize = 4;

enum Finding {
    /// A branch always has this outcome.
    Branch(Value, bool),
    Constant(Value, u128),
    Same(Value, Value),
    /// It is this op of its own operands.
    Simpler(Value, Op),
    /// A remainder takes its divisor away at most once, and if `true` then leaves nothing.
    Reduced(Value, bool),
}

pub struct ConstraintElimination;

impl Pass for ConstraintElimination {
    fn name_and_rules(&self) -> (&'static str, &'static [RuleId]) {
        ("constraint-elimination", &[IMPLIED_TEST, IMPLIED_OPERAND])
    }

    fn run(&self, transaction: &mut Transaction, context: &Context) {
        let editor = &transaction.editor;
        let has_checks = || editor.live_blocks().any(|block| trap_side(editor, block).is_some());
        if !(context.is_thorough || context.proves_checks && has_checks()) {
            return;
        }
        let (facts, editor) = (transaction.facts(context.undef), &transaction.editor);
        let [base, each] = if context.is_thorough { THOROUGH_STEPS } else { STEPS };
        let budget = Limit::new("steps-of-all-proofs", base + each * editor.values.len());
        let mut search = Search {
            editor,
            facts: &facts,
            prover: Prover::new(editor, &facts, budget),
            replaced: FxHashSet::default(),
        };
        search.prover.is_thorough = context.is_thorough;
        let (mut findings, is_dirty) = (Vec::new(), context.dirty_set(editor));
        let is_new = |value: Value| editor.values.len() < FEW_VALUES || is_dirty(value);
        if transaction.allows(IMPLIED_TEST) {
            // The steps go to the checks in the deepest loops first.
            let mut blocks = editor.cfg().order.clone();
            blocks.retain(|&block| context.is_thorough || trap_side(editor, block).is_some());
            blocks.retain(|&block| is_new(editor.terminator(block)));
            blocks.sort_by_key(|&block| std::cmp::Reverse(editor.cfg().loop_depth(block)));
            findings.extend(blocks.into_iter().filter_map(|block| search.branch(block)));
        }
        // Users come first, so that what replaces one is replaced in turn.
        for value in context.is_thorough.then(|| editor.schedule()).into_iter().flatten().rev() {
            if is_new(value)
                && !transaction.pricer().is_ephemeral(value)
                && let Some(finding) = search.value(value)
            {
                search.replaced.insert(value);
                findings.push(finding);
            }
        }
        tracing::debug!(
            steps = search.prover.work,
            values = editor.values.len(),
            found = findings.len(),
            "proved"
        );
        let decides_branches = findings.iter().any(|it| matches!(it, Finding::Branch(..)));
        findings.into_iter().for_each(|finding| apply(transaction, finding));
        // A decided branch is free already, so a round that only folded it would be undone.
        if decides_branches {
            SimplifyCfg.run(transaction, context);
        }
    }
}

/// The edge of a branch that leads to an end such as a panic, if only one does.
fn trap_side(editor: &Editor, block: Block) -> Option<usize> {
    let traps = |side: usize| {
        let succ = editor[block].succs[side];
        let end = editor.jump_target(succ).unwrap_or(succ);
        let normal = editor[end].succs.first().filter(|_| editor.is_call(editor.terminator(end)));
        editor[editor.terminator(*normal.unwrap_or(&end))].op == Op::Unreachable
    };
    (editor[editor.terminator(block)].op == Op::Branch && traps(0) != traps(1))
        .then(|| traps(1).into())
}

fn apply(transaction: &mut Transaction, finding: Finding) {
    match finding {
        // The saving shows only once the branch is folded, and is sure.
        Finding::Branch(branch, outcome) => {
            transaction.attempt_with(IMPLIED_TEST, Bar::Forced, |editor| {
                let outcome = editor.constant(Op::int(outcome.into()), Type::BOOL);
                editor.set_operand(branch, 0, outcome);
                Some(())
            })
        }
        Finding::Constant(value, bits) => transaction.attempt(IMPLIED_TEST, |editor| {
            let constant = editor.constant(Op::int(bits), editor[value].ty);
            editor.is_live(value).then(|| editor.replace(value, constant))
        }),
        Finding::Same(value, other) => transaction.attempt(IMPLIED_OPERAND, |editor| {
            let is_there =
                editor.is_live(value) && editor.is_available(other, editor.position(value));
            is_there.then(|| editor.replace(value, other))
        }),
        Finding::Simpler(value, op) => transaction.attempt(IMPLIED_OPERAND, |editor| {
            let inst = Some(editor[value].clone()).filter(|_| editor.is_live(value))?;
            let simpler = editor.add(op, inst.ty, &inst.args, value, editor.position(value))?;
            editor.replace(value, simpler);
            Some(())
        }),
        Finding::Reduced(value, is_at_most) => transaction.attempt(IMPLIED_OPERAND, |editor| {
            let (inst, at) = (
                Some(editor[value].clone()).filter(|_| editor.is_live(value))?,
                editor.position(value),
            );
            let (op, args) = if is_at_most {
                let is_full = editor.add(Op::ICmp(Pred::Eq), Type::BOOL, &inst.args, value, at)?;
                (Op::Select, vec![is_full, editor.constant(Op::int(0), inst.ty), inst.args[0]])
            } else {
                (Op::UMin, vec![inst.args[0], editor.add(Op::Sub, inst.ty, &inst.args, value, at)?])
            };
            let rest = editor.add(op, inst.ty, &args, value, at)?;
            editor.replace(value, rest);
            Some(())
        }),
    };
}

struct Search<'a> {
    editor: &'a Editor,
    facts: &'a FactTable,
    prover: Prover<'a>,
    /// The values with a finding. They will no longer use their operands as they do now.
    replaced: FxHashSet<Value>,
}

impl Search<'_> {
    fn branch(&mut self, block: Block) -> Option<Finding> {
        let (editor, branch) = (self.editor, self.editor.terminator(block));
        (editor[branch].op == Op::Branch).then_some(())?;
        let test = Some(editor[branch].args[0]).filter(|&it| !editor[it].op.is_constant())?;
        let mut outcomes =
            [true, false].into_iter().filter(|&it| trap_side(editor, block) != Some((!it).into()));
        let outcome = outcomes.find(|&it| self.prover.proves(&Claim::outcome(test, it), branch))?;
        Some(Finding::Branch(branch, outcome))
    }

    /// The last place that a value must reach to matter, and how the selects on the way must choose.
    /// More may be known there than where it is defined.
    fn sole_use(&self, mut value: Value) -> (Value, Vec<(Value, bool)>) {
        let (editor, mut choices) = (self.editor, Vec::new());
        for _ in 0..FOLLOWED_USES {
            let &[user] = editor.users(value) else { break };
            match (editor[user].op, &editor[user].args[..]) {
                (op, _) if op == Op::Phi || self.replaced.contains(&user) => break,
                (Op::Select, &[test, yes, _])
                    if test != value
                        && editor[test].ty == Type::BOOL
                        && self.facts[test].not_undef =>
                {
                    choices.push((test, yes == value))
                }
                _ => {}
            }
            value = user;
            if !editor.is_speculatable(user) || editor[user].attributes.is_some() {
                break;
            }
        }
        (value, choices)
    }

    fn value(&mut self, value: Value) -> Option<Finding> {
        let (editor, facts, inst) = (self.editor, self.facts, &self.editor[value]);
        (is_number(inst.ty) && inst.ty.is_int()).then_some(())?;
        // A loop's phi matters on later trips too.
        let (place, choices) =
            if inst.op == Op::Phi { (value, Vec::new()) } else { self.sole_use(value) };
        let mut proves = |claim: Claim| {
            let claim =
                choices.iter().fold(claim, |claim, &(test, outcome)| claim.given(test, outcome));
            self.prover.proves(&claim, place)
        };
        let is_test =
            matches!(inst.op, Op::ICmp(_) | Op::ExtractValue(_) | Op::Phi) && inst.ty.is_bool();
        if is_test && editor.users(value).iter().any(|&user| editor[user].op != Op::Branch) {
            let outcome =
                [true, false].into_iter().find(|&it| proves(Claim::outcome(value, it)))?;
            return Some(Finding::Constant(value, outcome.into()));
        }
        let same = |operand: Value| Finding::Same(value, operand);
        if inst.op == Op::Phi {
            // It may never leave the value that it starts with.
            let header = inst.block.filter(|&block| editor.cfg().loop_of(block) == Some(block))?;
            let entry = editor[header]
                .preds
                .iter()
                .position(|&pred| !editor.cfg().dominates(header, pred))?;
            let start = inst.args[entry];
            let is_fit = facts[start].is_well_defined()
                && editor.is_available(start, editor.position(value));
            return (is_fit && proves(Claim::holds(Relation::equal(value, start), value)))
                .then(|| same(start));
        }
        inst.args.iter().all(|&arg| facts[arg].not_undef).then_some(())?;
        match inst.ty.is_bool() {
            true => implied_half(editor, facts, value, proves).map(same),
            false => plainer(editor, facts, value, proves),
        }
    }
}

/// The operand of an `and` or an `or` of tests that decides it alone.
fn implied_half(
    editor: &Editor,
    facts: &FactTable,
    value: Value,
    mut proves: impl FnMut(Claim) -> bool,
) -> Option<Value> {
    let (a, b, neutral) = match (editor[value].op, &editor[value].args[..]) {
        (op @ (Op::And | Op::Or), &[a, b]) => (a, b, op == Op::And),
        (Op::Select, &[a, b, no]) if editor.int(no) == Some(0) => (a, b, true),
        (Op::Select, &[a, yes, b]) if editor.int(yes) == Some(1) => (a, b, false),
        _ => return None,
    };
    let mut decides =
        |one, other| proves(Claim::outcome(other, neutral).given(one, neutral)).then_some(one);
    // A select hides the poison of its second test.
    decides(a, b).or_else(|| {
        (editor[value].op != Op::Select || facts[b].not_poison).then(|| decides(b, a))?
    })
}

/// What integer arithmetic comes to if its operands are in some order. None of them is undef.
fn plainer(
    editor: &Editor,
    facts: &FactTable,
    value: Value,
    mut proves: impl FnMut(Claim) -> bool,
) -> Option<Finding> {
    use Op::*;
    let (inst, same) = (&editor[value], |operand: Value| Finding::Same(value, operand));
    if let (Select, &[test, yes, no]) = (inst.op, &inst.args[..]) {
        // An arm that is not chosen may be poison.
        let mut arms = [(yes, false), (no, true)].into_iter().filter(|arm| facts[arm.0].not_poison);
        let are_equal = |arm: &(Value, bool)| {
            proves(Claim::holds(Relation::equal(yes, no), value).given(test, arm.1))
        };
        return arms.find(are_equal).map(|arm| same(arm.0));
    }
    let mut holds = |relation: Relation| proves(Claim::holds(relation, value));
    let sign = Sign::of(matches!(inst.op, SMin | SMax | SDiv | SRem));
    let natural = |it: Value| Relation::default().with(it, Sign::Signed, -1);
    Some(match (inst.op, &inst.args[..]) {
        (op, &[a, b]) if op.is_min_max() => {
            let (low, high) = [(a, b), (b, a)]
                .into_iter()
                .find(|it| holds(Relation::ordered(it.0, 0, it.1, sign)))?;
            same(if matches!(op, UMin | SMin) { low } else { high })
        }
        (URem | SRem | And, &[a, _]) | (Abs, &[a]) if holds(Relation::equal(value, a)) => same(a),
        (ZExt | SExt, &[narrow]) if editor[narrow].op == Trunc => {
            let wide = editor[narrow].args[0];
            let is_fit = editor[wide].ty == inst.ty && facts[wide].not_undef;
            (is_fit && holds(Relation::equal(value, wide))).then(|| same(wide))?
        }
        (USubSat, &[a, b]) if holds(Relation::ordered(b, 0, a, sign)) => {
            Finding::Simpler(value, Sub)
        }
        (UAddSat, &[a, b]) if holds(Relation::ordered(a, 0, value, sign).with(b, sign, 1)) => {
            Finding::Simpler(value, Add)
        }
        (SDiv | SRem, &[a, _]) if !holds(natural(a)) => return None,
        (UDiv | SDiv, &[a, b]) if holds(Relation::ordered(a, 1, b, sign)) => {
            Finding::Constant(value, 0)
        }
        (URem | SRem, &[a, b]) if holds(Relation::ordered(a, 1, b, sign).with(b, sign, -1)) => {
            Finding::Reduced(value, holds(Relation::ordered(a, 0, b, sign)))
        }
        (SDiv | SRem, &[_, b]) if editor.int(b).is_some() && facts[b].smin() > 0 => {
            Finding::Simpler(value, if inst.op == SDiv { UDiv } else { URem })
        }
        _ => return None,
    })
}
