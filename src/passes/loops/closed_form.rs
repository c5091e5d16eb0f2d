//! The values of a loop on its last trip, as arithmetic that can run before the loop.

use crate::analysis::constraints::{Claim, Prover, Relation, Sign, is_number};
use crate::analysis::facts::FactTable;
use crate::analysis::recurrences::{
    BitCount, BitStep, Builder, End, Evolution, Recurrences, Sum, TripCount,
};
use crate::ir::eval::mask;
use crate::ir::{Block, Editor, GepId, Limit, Op, Pred, Type, Value};

const GUARD_STEPS: Limit = Limit::new("steps-to-prove-a-guard", 20_000);

/// How many back edges a loop takes if it ever leaves by a test.
pub enum Count {
    Even(Box<TripCount>),
    Bits(BitCount),
}

impl Count {
    pub fn of(
        editor: &Editor,
        recurrences: &Recurrences,
        exiting: Block,
        facts: &FactTable,
    ) -> Option<Self> {
        let (test, stays) = recurrences.exit_test(editor, exiting)?;
        match recurrences.count_while(editor, test, stays, facts) {
            Some(trips) => (trips.end != End::Unknown).then(|| Self::Even(trips.into())),
            None => recurrences.count_bits_while(editor, test, stays).map(Self::Bits),
        }
    }

    /// Whether it is sure to leave after that many, if no other test has.
    pub fn is_certain(&self) -> bool {
        self.is_finite() && !matches!(self, Self::Even(trips) if trips.end != End::Certain)
    }

    fn build(&self, builder: &mut Builder) -> Option<Value> {
        match self {
            Self::Even(trips) => trips.build(builder),
            Self::Bits(bits) => bits.build(builder),
        }
    }

    pub fn is_finite(&self) -> bool {
        match self {
            Self::Even(trips) => trips.end >= End::OrPoison,
            Self::Bits(bits) => !bits.waits,
        }
    }

    /// A rotated loop tests the next value of a phi. Its count is simpler if the phi itself is proved
    /// to pass that test. The editor must be in sync.
    pub fn use_guard(
        &mut self,
        editor: &Editor,
        recurrences: &Recurrences,
        exiting: Block,
        facts: &FactTable,
    ) -> Option<()> {
        let (test, stays) = recurrences.exit_test(editor, exiting)?;
        let (Op::ICmp(pred), &[a, b]) = (editor[test].op, &editor[test].args[..]) else {
            return None;
        };
        let is_next = |value: Value| {
            move |&phi: &Value| recurrences.inputs(editor, phi).is_some_and(|it| it[1] == value)
        };
        let is_counted =
            |phi: &Value| matches!(self, Self::Bits(_)) || recurrences.get(*phi).is_some();
        let [of_a, of_b] =
            [a, b].map(|it| recurrences.phis(editor).filter(is_counted).find(is_next(it)));
        let [a, b] = match (of_a, of_b) {
            (Some(phi), None) if is_number(editor[a].ty) => [phi, b],
            (None, Some(phi)) if is_number(editor[a].ty) => [a, phi],
            _ => return None,
        };
        let pred = match (if stays { pred } else { pred.inverse() }, &*self) {
            (Pred::Ne, Self::Bits(_)) => Pred::Ugt,
            (Pred::Eq | Pred::Ne, _) => return None,
            (pred, _) => pred,
        };
        let [low, high] = if pred.is_greater() { [b, a] } else { [a, b] };
        let passes = Relation::ordered(
            low,
            (!pred.holds_when_equal()).into(),
            high,
            Sign::of(pred.is_signed()),
        );
        let mut prover = Prover::new(editor, facts, GUARD_STEPS);
        prover.proves(&Claim::holds(passes, test), editor.terminator(exiting)).then(|| match self {
            Self::Even(trips) => trips.count_from_earlier(),
            Self::Bits(bits) => bits.is_guarded = true,
        })
    }
}

/// How a value depends on the number of its trip.
pub enum Form {
    /// With the pointer that it is based on, and whether its step is read on the first trip already.
    Affine(Evolution, Option<Value>, bool),
    /// It starts at the value, and gains an affine value on each trip.
    Summed(Value, Evolution),
    /// With whether it is shifted on the first trip already.
    Shifted(Value, Op, u128, bool),
    /// It is in turn its start, and this op of the second value and the start.
    Alternating(Value, Op, Value),
    /// It is the first value at first, and afterwards what the second was one trip earlier.
    Delayed(Value, Box<Form>),
    Fixed(Value),
}

impl Form {
    /// Of any value that is affine.
    fn affine(editor: &Editor, recurrences: &Recurrences, value: Value) -> Option<Self> {
        let mut evolution = recurrences.evolution(editor, value)?;
        let mut base = None;
        if editor[value].ty.is_ptr() {
            let mut pointer = value;
            while recurrences.varies(editor, pointer) {
                pointer = match editor[pointer].op {
                    Op::Gep(_) => editor[pointer].args[0],
                    _ => {
                        recurrences
                            .get(pointer)
                            .filter(|it| steps_by_gep(editor, it.phi, it.next))?
                            .start
                    }
                };
            }
            evolution.start = evolution.start.minus(&Sum::of(editor, pointer, |_| false));
            base = Some(pointer);
        }
        Some(Self::Affine(evolution, base, recurrences.all.iter().any(|it| it.next == value)))
    }

    /// Of a value that is simpler to compute at once than from the phis of its trip.
    pub fn of_result(editor: &Editor, recurrences: &Recurrences, value: Value) -> Option<Self> {
        Self::affine(editor, recurrences, value).or_else(|| {
            let phi = editor[value].args.first().filter(|&&it| {
                editor[it].op == Op::Phi && editor[it].block == Some(recurrences.header)
            })?;
            let [start, next] = recurrences.inputs(editor, *phi).filter(|it| it[1] == value)?;
            let BitStep::Shift(op, by) = BitStep::of(editor, *phi, next)? else { return None };
            Some(Self::Shifted(start, op, by, true))
        })
    }

    pub fn of_phi(editor: &Editor, recurrences: &Recurrences, phi: Value) -> Option<Self> {
        let [start, next] = recurrences.inputs(editor, phi)?;
        let (inst, is_fixed) = (&editor[next], |it: Value| !recurrences.varies(editor, it));
        if let Some(form) = Self::affine(editor, recurrences, phi) {
            return Some(form);
        }
        if let Some(form) = if is_fixed(next) {
            Some(Self::Fixed(next))
        } else {
            Self::affine(editor, recurrences, next)
        } {
            return Some(Self::Delayed(start, form.into()));
        }
        if let Some(BitStep::Shift(op, by)) = BitStep::of(editor, phi, next) {
            return Some(Self::Shifted(start, op, by, false));
        }
        let &[a, b] = &inst.args[..] else { return None };
        let other = Some(if a == phi { b } else { a })
            .filter(|_| inst.args.contains(&phi) && inst.ty.is_int() && !inst.ty.is_vector())?;
        match inst.op {
            Op::Add => Some(Self::Summed(start, recurrences.evolution(editor, other)?)),
            Op::Xor if is_fixed(other) => Some(Self::Alternating(start, Op::Xor, other)),
            Op::Sub if is_fixed(a) => Some(Self::Alternating(start, Op::Sub, a)),
            // Doing such a step once is as good as doing it on every trip.
            op if (op.is_min_max() || matches!(op, Op::And | Op::Or)) && is_fixed(other) => {
                (editor.users(phi) == [next]).then_some(Self::Fixed(start))
            }
            _ => None,
        }
    }
}

/// Only then does a pointer keep its provenance from trip to trip.
fn steps_by_gep(editor: &Editor, phi: Value, mut next: Value) -> bool {
    while matches!(editor[next].op, Op::Gep(_)) {
        next = editor[next].args[0];
    }
    next == phi
}

/// Builds values as they are on one trip.
pub struct Trip<'a> {
    pub builder: Builder<'a>,
    facts: &'a FactTable,
    number: Value,
    /// The same number, if it is a sum.
    sum: Option<Sum>,
}

impl<'a> Trip<'a> {
    /// The one on which the first of some tests leaves, which come in the order in which they run.
    /// The tests have read their inputs, so it is the same whichever way an undef among those is read.
    pub fn last(counts: &[Count], mut builder: Builder<'a>, facts: &'a FactTable) -> Option<Self> {
        let mut number = counts.first()?.build(&mut builder)?;
        for count in &counts[1..] {
            // This test may never have run.
            let other = count.build(&mut builder)?;
            let other = builder.editor.freeze(other, builder.at)?;
            let ty = [number, other].map(|it| builder.editor[it].ty).into_iter().max()?;
            let [a, b] = [number, other].map(|it| builder.resize(it, ty, Op::ZExt));
            number = builder.op(Op::UMin, a?, b?)?;
        }
        let sum = if let [Count::Even(trips)] = counts { trips.as_sum() } else { None };
        Some(Self { builder, facts, number, sum })
    }

    /// A factor that may be multiplied by zero must not be poison.
    fn factor(&mut self, sum: &Sum) -> Option<Value> {
        let value = sum.build(&mut self.builder)?;
        match sum.terms.iter().all(|term| self.facts.get(term.0).is_some_and(|it| it.not_poison)) {
            true => Some(value),
            false => self.builder.editor.freeze(value, self.builder.at),
        }
    }

    fn test_number(&mut self, pred: Pred, bits: u128) -> Option<Value> {
        let limit = self.builder.int(bits, self.builder.editor[self.number].ty);
        self.builder.add(Op::ICmp(pred), Type::BOOL, &[self.number, limit])
    }

    fn affine(
        &mut self,
        Evolution { start, step }: &Evolution,
        is_step_read: bool,
    ) -> Option<Value> {
        let ty = Type::int(start.width);
        if let Some((count, step)) =
            self.sum.as_ref().filter(|it| it.width >= start.width).zip(step.as_constant())
        {
            return start
                .clone()
                .plus(count, step)
                .cancelled(self.builder.editor)
                .build(&mut self.builder);
        }
        let (mut start, mut count) =
            (start.clone(), self.builder.resize(self.number, ty, Op::ZExt)?);
        if is_step_read && step.as_constant().is_none() {
            (start, count) = (start.minus(step), self.builder.with_constant(Op::Add, count, 1)?);
        }
        let step = if is_step_read { step.build(&mut self.builder)? } else { self.factor(step)? };
        let (start, gain) =
            (start.build(&mut self.builder)?, self.builder.op(Op::Mul, count, step)?);
        self.builder.op(Op::Add, gain, start)
    }

    pub fn value(&mut self, form: &Form, ty: Type) -> Option<Value> {
        let (width, count_width) =
            (ty.lane_bits(), self.builder.editor[self.number].ty.lane_bits());
        match *form {
            Form::Fixed(value) => Some(value),
            Form::Affine(ref evolution, base, is_step_read) => {
                let offset = self.affine(evolution, is_step_read)?;
                base.map_or(Some(offset), |base| {
                    self.builder.add(Op::Gep(GepId::BYTES), ty, &[base, offset])
                })
            }
            Form::Summed(start, ref addend) => {
                // Of `n` and `n - 1`, the even one is halved before the product can wrap.
                (count_width > 1).then_some(())?;
                let half = self.builder.with_constant(Op::LShr, self.number, 1)?;
                let [count, half] =
                    [self.number, half].map(|it| self.builder.resize(it, ty, Op::ZExt));
                let less = self.builder.with_constant(Op::Sub, count?, 1)?;
                let odd = self.builder.with_constant(Op::Or, less, 1)?;
                let pairs = self.builder.op(Op::Mul, half?, odd)?;
                [(count?, &addend.start), (pairs, &addend.step)].into_iter().try_fold(
                    start,
                    |total, (times, sum)| {
                        let factor = self.factor(sum)?;
                        let part = self.builder.op(Op::Mul, times, factor)?;
                        self.builder.op(Op::Add, total, part)
                    },
                )
            }
            Form::Shifted(start, op, by, is_ahead) => {
                let trips = u128::from(width).div_ceil(by);
                (trips <= mask(count_width)).then_some(())?;
                let count = self.builder.with_constant(Op::Add, self.number, is_ahead.into())?;
                let count = self.builder.resize(count, ty, Op::ZExt)?;
                let is_within = self.test_number(Pred::Ult, trips - u128::from(is_ahead))?;
                let amount = self.builder.with_constant(Op::Mul, count, by)?;
                let shifted = self.builder.op(op, start, amount)?;
                let drained = match op {
                    Op::AShr => self.builder.with_constant(op, start, (width - 1).into())?,
                    _ => self.builder.int(0, ty),
                };
                self.builder.add(Op::Select, ty, &[is_within, shifted, drained])
            }
            Form::Alternating(start, op, other) => {
                let second = self.builder.op(op, other, start)?;
                let is_odd = self.builder.resize(self.number, Type::BOOL, Op::ZExt)?;
                self.builder.add(Op::Select, ty, &[is_odd, second, start])
            }
            Form::Delayed(start, ref form) => {
                let later = match **form {
                    Form::Affine(Evolution { ref start, ref step }, base, _) => {
                        let earlier =
                            Evolution { start: start.clone().minus(step), step: step.clone() };
                        // With a step that is not constant, this would read it where the loop does not.
                        step.as_constant()?;
                        self.value(&Form::Affine(earlier, base, false), ty)?
                    }
                    ref other => self.value(other, ty)?,
                };
                let is_first = self.test_number(Pred::Eq, 0)?;
                self.builder.add(Op::Select, ty, &[is_first, start, later])
            }
        }
    }
}
