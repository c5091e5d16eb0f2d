//! How often an exit test lets a loop go on.

use super::builder::Builder;
use super::evolution::{Evolution, Recurrences};
use super::sum::Sum;
use crate::analysis::facts::{FactTable, Facts, Range};
use crate::ir::eval::{compare, mask, sign_bit, signed};
use crate::ir::{Block, Editor, Flags, Op, Pred, Type, Value};

/// What an exit test does on the trip that follows those that a [`TripCount`] counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum End {
    /// It may stay, and leave on any later trip.
    Unknown,
    /// It leaves, or else it never does.
    OrNever,
    /// It leaves, or else it stays until it branches on poison.
    OrPoison,
    /// It leaves, or branches on poison.
    Certain,
}

/// The number of times that an exit test stays in its loop for sure, unless it branches on poison.
/// With one exit that is the number of back edges taken, which is one less than the trips.
///
/// It is `guard ? (distance / divisor * factor & bits) + extra : 0`, in the width of `distance`.
#[derive(Clone, Debug)]
pub struct TripCount {
    /// The first outcome of the test. Whoever knows that it holds may take it away.
    pub guard: Option<(Pred, Sum, Sum)>,
    pub distance: Sum,
    pub divisor: u128,
    factor: u128,
    bits: u128,
    extra: u128,
    pub end: End,
}

impl TripCount {
    fn new(distance: Sum, end: End) -> Self {
        let bits = mask(distance.width);
        Self { guard: None, distance, divisor: 1, factor: 1, bits, extra: 0, end }
    }

    pub fn as_constant(&self) -> Option<u128> {
        if let Some((pred, a, b)) = &self.guard
            && !compare(*pred, a.as_constant()?, b.as_constant()?, a.width)
        {
            return Some(0);
        }
        let steps = (self.distance.as_constant()? / self.divisor).wrapping_mul(self.factor);
        Some((steps & self.bits).wrapping_add(self.extra) & mask(self.distance.width))
    }

    pub fn as_sum(&self) -> Option<Sum> {
        let is_plain = self.guard.is_none() && (self.divisor, self.factor, self.extra) == (1, 1, 0);
        is_plain.then(|| self.distance.clone())
    }

    /// Does without the guard. The test must be known to stay one step before its first trip.
    pub fn count_from_earlier(&mut self) {
        if self.guard.take().is_some() {
            self.distance =
                self.distance.clone().offset(self.divisor * std::mem::take(&mut self.extra));
        }
    }

    /// The values that it is computed from, all from outside the loop. They may be poison or undef
    /// where the test is not sure to run, and a guard reads them a second time.
    pub fn inputs(&self) -> impl Iterator<Item = Value> + '_ {
        let sums = self.guard.iter().flat_map(|guard| [&guard.1, &guard.2]);
        sums.chain([&self.distance]).flat_map(|sum| &sum.terms).map(|term| term.0)
    }

    /// One more, which is mostly the program's own bound. It may wrap to zero.
    pub fn build_trips(&self, builder: &mut Builder) -> Option<Value> {
        let is_plain = (self.divisor, self.factor, self.bits) == (1, 1, mask(self.distance.width));
        match is_plain && self.guard.is_none() {
            true => self.distance.clone().offset(self.extra + 1).build(builder),
            false => self.build(builder).and_then(|count| builder.with_constant(Op::Add, count, 1)),
        }
    }

    pub fn build(&self, builder: &mut Builder) -> Option<Value> {
        let mut count = self.distance.build(builder)?;
        let steps = [Op::UDiv, Op::Mul, Op::And, Op::Add];
        for (op, by) in steps.into_iter().zip([self.divisor, self.factor, self.bits, self.extra]) {
            count = builder.with_constant(op, count, by)?;
        }
        let Some((pred, a, b)) = &self.guard else { return Some(count) };
        let (ty, sides) = (Type::int(a.width), [a.build(builder)?, b.build(builder)?]);
        let (stays, zero) = (builder.add(Op::ICmp(*pred), Type::BOOL, &sides)?, builder.int(0, ty));
        builder.add(Op::Select, ty, &[stays, count, zero])
    }
}

/// The number whose product with an odd one is 1. Each step of Newton's method doubles the right bits.
fn inverse_of_odd(odd: u128) -> u128 {
    (0..6).fold(odd, |guess, _| guess.wrapping_mul(2u128.wrapping_sub(odd.wrapping_mul(guess))))
}

impl Recurrences {
    /// The condition of a branch that runs once on every whole trip and has one edge out of the loop,
    /// with the outcome on which it stays.
    pub fn exit_test(&self, editor: &Editor, exiting: Block) -> Option<(Value, bool)> {
        let (cfg, last) = (editor.cfg(), &editor[editor.terminator(exiting)]);
        let is_inside = |block: Block| cfg.loop_contains(self.header, block);
        let &[yes, no] = &editor[exiting].succs[..] else { return None };
        let mut latches = editor[self.header].preds.iter().filter(|&&pred| is_inside(pred));
        (last.op == Op::Branch
            && is_inside(yes) != is_inside(no)
            && !cfg.irreducible
            && cfg.loop_of(exiting) == Some(self.header)
            && latches.all(|&latch| cfg.dominates(exiting, latch)))
        .then(|| (last.args[0], is_inside(yes)))
    }

    /// Of the branch that ends a block of the loop. The facts may be missing.
    pub fn trip_count(
        &self,
        editor: &Editor,
        exiting: Block,
        facts: &FactTable,
    ) -> Option<TripCount> {
        let (test, stays) = self.exit_test(editor, exiting)?;
        self.count_while(editor, test, stays, facts)
    }

    /// For how many trips in a row a compare that is branched on in each has this outcome.
    pub fn count_while(
        &self,
        editor: &Editor,
        test: Value,
        outcome: bool,
        facts: &FactTable,
    ) -> Option<TripCount> {
        let (Op::ICmp(pred), &[mut a, mut b]) = (editor[test].op, &editor[test].args[..]) else {
            return None;
        };
        let mut pred = if outcome { pred } else { pred.inverse() };
        let (mut counter, mut limit) = (self.evolution(editor, a)?, self.evolution(editor, b)?);
        if counter.step.as_constant() == Some(0) {
            (a, b, counter, limit, pred) = (b, a, limit, counter, pred.swapped());
        }
        let is_fixed = limit.step.as_constant() == Some(0);
        let own = self.all.iter().find(|it| is_fixed && [it.phi, it.next].contains(&a));
        let no_wrap = own.map_or(Flags::NONE, |it| it.no_wrap);
        match pred {
            Pred::Ne => until_equal(editor, counter, limit, no_wrap),
            _ if pred == Pred::Eq || !is_fixed => None,
            _ => {
                let width = limit.start.width;
                let known = limit.start.as_constant().map(|it| Facts::exactly(it, width));
                let range =
                    known.or(facts.get(b).copied()).map_or(Range::full(width), |it| it.range);
                while_ordered(editor, pred, counter, (limit.start, range), no_wrap)
            }
        }
    }
}

/// Whether a constant step goes up, and by how much it moves.
fn direction(step: &Sum) -> Option<(bool, u128)> {
    let step = signed(step.as_constant().filter(|&it| it != 0)?, step.width);
    Some((step > 0, step.unsigned_abs()))
}

fn until_equal(editor: &Editor, a: Evolution, b: Evolution, no_wrap: Flags) -> Option<TripCount> {
    let (rises, size) = direction(&a.step.minus(&b.step))?;
    let distance = if rises { b.start.minus(&a.start) } else { a.start.minus(&b.start) };
    let (distance, zeros) = (distance.cancelled(editor), size.trailing_zeros());
    let end = match distance.trailing_zeros() >= zeros {
        true => End::Certain,
        false if no_wrap.is_empty() => End::OrNever,
        false => End::OrPoison,
    };
    let (bits, width) = (mask(distance.width - zeros), distance.width);
    let factor = inverse_of_odd(size >> zeros) & bits;
    let bits = if factor == 1 { mask(width) } else { bits };
    Some(TripCount { divisor: 1 << zeros, factor, bits, ..TripCount::new(distance, end) })
}

/// The values on which the test stays are an interval. The counter walks to its last one, and then
/// leaves, unless it jumps over all the others.
fn while_ordered(
    editor: &Editor,
    pred: Pred,
    counter: Evolution,
    (limit, range): (Sum, Range),
    no_wrap: Flags,
) -> Option<TripCount> {
    let ((rises, size), width) = (direction(&counter.step)?, limit.width);
    let (least, is_strict) =
        (if pred.is_signed() { sign_bit(width) } else { 0 }, !pred.holds_when_equal());
    let nears_limit = rises != pred.is_greater();
    let last = match (nears_limit, rises) {
        (true, true) => limit.clone().offset(u128::from(is_strict).wrapping_neg()),
        (true, false) => limit.clone().offset(is_strict.into()),
        (false, _) => Sum::constant(least.wrapping_sub(rises.into()), width),
    };
    let distance =
        if rises { last.minus(&counter.start) } else { counter.start.clone().minus(&last) };
    let leaving = Range::satisfying(pred, range, width).and_then(|it| it.complement(width));
    let cannot_wrap = no_wrap.contains(if pred.is_signed() { Flags::NSW } else { Flags::NUW });
    let end = match size {
        _ if leaving.is_some_and(|it| it.span(width) >= size - 1) => End::Certain,
        1 if is_strict => End::Certain,
        1 if cannot_wrap => End::OrPoison,
        1 => End::OrNever,
        _ if cannot_wrap => End::Certain,
        _ => End::Unknown,
    };
    let (distance, guard) = (distance.cancelled(editor), Some((pred, counter.start, limit)));
    Some(match size {
        1 => TripCount { guard, ..TripCount::new(distance.offset(1), end) },
        _ => TripCount { guard, divisor: size, extra: 1, ..TripCount::new(distance, end) },
    })
}
