//! Computes one counter of a loop from another that it follows. Their steps need not be constant.
//!
//! ```text
//! %done = phi i64 [0, %entry], [%more, %loop]  ->  %done = phi i64 [0, %entry], [%more, %loop]
//! %left = phi i64 [%n, %entry], [%less, %loop]     %more = add i64 %done, %got
//! %more = add i64 %done, %got                      %less = sub i64 %n, %more
//! %less = sub i64 %left, %got
//! ```

use crate::analysis::facts::FactTable;
use crate::analysis::recurrences::{Builder, Recurrences, Sum};
use crate::edit::Transaction;
use crate::ir::{Block, Editor, Flags, GepId, Op, Value};
use crate::passes::{Context, Pass};
use crate::rules::RuleId;

const FOLLOW_COUNTER: RuleId = RuleId { name: "follow-counter", family: "loops" };

pub struct Counters;

struct Counter {
    phi: Value,
    start: Value,
    next: Value,
    step: Sum,
}

impl Pass for Counters {
    fn name_and_rules(&self) -> (&'static str, &'static [RuleId]) {
        ("counters", &[FOLLOW_COUNTER])
    }

    fn run(&self, transaction: &mut Transaction, context: &Context) {
        if !context.is_thorough || !transaction.allows(FOLLOW_COUNTER) {
            return;
        }
        // No edit here changes what any value is, or makes it poison.
        let facts = transaction.facts(context.undef);
        for header in transaction.editor.cfg().order.clone() {
            if transaction.editor.cfg().loop_of(header) != Some(header) {
                continue;
            }
            let counters = counters(&transaction.editor, header);
            let mut pairs = counters.iter().flat_map(|a| counters.iter().map(move |b| (a, b)));
            pairs.any(|(leader, follower)| {
                ratio(&transaction.editor, leader, follower, &facts).is_some_and(|ratio| {
                    transaction
                        .attempt(FOLLOW_COUNTER, |editor| follow(editor, leader, follower, ratio))
                })
            });
        }
    }
}

fn counters(editor: &Editor, header: Block) -> Vec<Counter> {
    let recurrences = Recurrences { header, all: Vec::new() };
    let counter = |phi: Value| {
        let [start, next] = recurrences.inputs(editor, phi)?;
        let is_step = matches!(editor[next].op, Op::Add | Op::Sub | Op::Gep(_))
            && editor[next].args.contains(&phi);
        let sum = (is_step && !editor[phi].ty.is_vector())
            .then(|| Sum::of(editor, next, |it| it == next))?;
        let step = sum.minus(&Sum::of(editor, phi, |_| false));
        step.terms.iter().all(|term| ![phi, next].contains(&term.0)).then_some(Counter {
            phi,
            start,
            next,
            step,
        })
    };
    recurrences.phis(editor).filter_map(counter).collect()
}

/// How many times the leader's step the follower's is, if the leader can stand in for it.
fn ratio(editor: &Editor, leader: &Counter, follower: &Counter, facts: &FactTable) -> Option<u128> {
    let (own, other) = (&leader.step, &follower.step);
    let is_alike =
        leader.phi != follower.phi && own.width == other.width && editor[leader.phi].ty.is_int();
    let is_sure = |value: Value| {
        editor.int(value).is_some() || facts.get(value).is_some_and(|it| it.is_well_defined())
    };
    let ratios = [1, u128::MAX].into_iter().chain(other.terms.first().map(|term| term.1));
    // Twins are merged with the flags that both have.
    let is_twin = own == other && editor.same(leader.start, follower.start);
    let is_ratio =
        |&ratio: &u128| own.times(ratio) == *other && own.terms.len() == other.terms.len();
    ratios.filter(|_| is_alike && !is_twin && is_sure(leader.start)).find(is_ratio)
}

fn follow(editor: &mut Editor, leader: &Counter, follower: &Counter, ratio: u128) -> Option<()> {
    let (ty, header) = (editor[follower.phi].ty, editor[follower.phi].block?);
    let of = |editor: &Editor, value: Value| Sum::of(editor, value, |_| false);
    // The follower was not poison where the leader wrapped.
    editor.set_flags(leader.next, Flags::NONE);
    let at = editor.end_of(editor.cfg().idom(header)?);
    let mut offset = of(editor, leader.start).times(ratio.wrapping_neg());
    let mut builder = Builder { editor, origin: follower.phi, at };
    let base = match ty.is_ptr() {
        true => {
            (offset.as_constant() == Some(0)).then_some(())?;
            follower.start
        }
        false => {
            offset = offset.plus(&of(builder.editor, follower.start), 1);
            offset.build(&mut builder)?
        }
    };
    let replace = |builder: &mut Builder, old: Value, source: Value| {
        builder.at = builder.editor.place_of(old);
        let scaled = Sum::of(builder.editor, source, |_| false).times(ratio);
        let new = match ty.is_ptr() {
            true => {
                let bytes = scaled.build(builder)?;
                builder.add(Op::Gep(GepId::BYTES), ty, &[base, bytes])?
            }
            false => scaled.plus(&of(builder.editor, base), 1).build(builder)?,
        };
        builder.editor.replace(old, new);
        Some(())
    };
    replace(&mut builder, follower.phi, leader.phi)?;
    if builder.editor.is_live(follower.next)
        && builder.editor.is_available(leader.next, builder.editor.position(follower.next))
    {
        replace(&mut builder, follower.next, leader.next)?;
    }
    Some(())
}
