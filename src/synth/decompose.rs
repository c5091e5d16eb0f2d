//! Works back from a goal: guesses its last op, and makes a goal of what that op must be given.

use itertools::{Itertools, iproduct};

use super::bank::{Bank, OPAQUE};
use super::fit::{Fit, Goal};
use super::form::{Cost, Form, HALF, weight};
use super::lanes::{self, LANES, Mask, members, ones, signed};
use super::operations::{BOUNDING, hull};
use crate::ir::Op;

/// The forms that are kept for an operand.
const INNER_FORMS: usize = 2;
/// How many parts are tried as one operand of the last op, and how many other terms.
const PEELED_PARTS: usize = 8;
const PEELED_TERMS: usize = 3;
/// A value or a term must fit so many lanes to be taken for an arm.
const LEAST_LANES: u32 = 3;

pub struct Solver<'a> {
    pub bank: &'a Bank,
    /// How many it may still take.
    pub steps: usize,
    pub is_deep: bool,
}

impl<'a> Solver<'a> {
    /// `nesting` bounds the goals within goals. A last op that the goal's values suggest takes one of
    /// it, and one that is merely possible takes two.
    pub fn solve(&mut self, fit: &mut Fit<'a>, nesting: u32) {
        if self.steps == 0 || !fit.affords(Cost::default(), 0) {
            return;
        }
        if let Some(constant) = fit.constant_on(fit.goal.care) {
            return fit.offer(constant);
        }
        fit.look_up();
        match fit.goal.sort {
            OPAQUE => {}
            1 => fit.fit_conditions(self.is_deep && fit.goal.spent.total() == 0),
            _ => fit.fit_arithmetic(),
        }
        fit.fit_selects();
        self.steps = self.steps.saturating_sub(std::mem::take(&mut fit.steps) + 4 * LANES);
        self.decompose(fit, nesting);
    }

    pub fn decompose(&mut self, fit: &mut Fit<'a>, nesting: u32) {
        match fit.goal.sort {
            _ if nesting == 0 || !fit.affords(Cost::default(), 2) => return,
            OPAQUE => {}
            1 => self.logic(fit, nesting - 1),
            _ => {
                self.casts(fit, nesting - 1);
                self.fields(fit, nesting - 1);
                self.clamps(fit, nesting - 1);
                self.halves(fit, nesting - 1);
            }
        }
        if nesting >= 2 {
            self.selects(fit, nesting - 2);
            self.sums(fit, nesting - 2);
        }
    }

    /// The cheapest forms for an operand, if the op and its other operands cost `more`.
    pub fn operand(&mut self, fit: &Fit, goal: Goal, more: Cost, nesting: u32) -> Vec<Form> {
        if self.steps == 0 || !fit.affords(more, 0) {
            return Vec::new();
        }
        let goal = Goal { spent: goal.spent.and(more), ..goal };
        let mut inner = Fit::new(self.bank, goal, fit.limit, INNER_FORMS);
        self.solve(&mut inner, nesting);
        inner.forms
    }

    /// Offers `op` of what fits `goal` and of a known form.
    pub fn beside(&mut self, fit: &mut Fit<'a>, op: Op, known: Form, goal: Goal, nesting: u32) {
        let more = known.cost.plus(weight(op, known.op.is_constant()));
        for form in self.operand(fit, goal, more, nesting) {
            fit.check(Form::new(op, goal.width, [form, known.clone()]));
        }
    }

    fn casts(&mut self, fit: &mut Fit<'a>, nesting: u32) {
        let Goal { values, width, bits, .. } = fit.goal;
        for &from in self.bank.widths.iter().filter(|&&from| from != width) {
            let extends = |extend: &dyn Fn(u64) -> u64| {
                bits > ones(from) && fit.is_met(|lane| extend(values[lane] & ones(from)))
            };
            let (op, bits) = match () {
                _ if from > width => (Op::Trunc, bits),
                _ if extends(&|value| value) => (Op::ZExt, bits & ones(from)),
                _ if extends(&|value| signed(value, from) as u64) => (Op::SExt, ones(from)),
                _ => continue,
            };
            let goal = Goal { width: from, sort: from, bits, ..fit.goal };
            for form in self.operand(fit, goal, Cost::default().plus(weight(op, false)), nesting) {
                fit.check(Form::new(op, width, [form]));
            }
        }
    }

    /// Where each half is a register, it is a goal of its own.
    fn halves(&mut self, fit: &mut Fit<'a>, nesting: u32) {
        let (goal, wide) = (fit.goal, 2 * HALF);
        if !self.bank.has_halves || goal.width != wide || goal.bits != ones(wide) {
            return;
        }
        let mut half = |by: u32, more| {
            let half = Goal::new(goal.values.map(|value| value >> by & ones(HALF)), HALF, false);
            let forms = self.operand(
                fit,
                Goal { care: goal.care, spent: goal.spent, ..half },
                more,
                nesting,
            );
            forms.into_iter().find(|form| !form.op.is_constant())
        };
        let Some(low) = half(0, Cost::default()) else { return };
        let Some(high) = half(HALF, low.cost) else { return };
        let cost = low.cost.and(high.cost);
        let [low, high] = [low, high].map(|half| Form::new(Op::ZExt, wide, [half]));
        fit.check(Form { cost, ..Form::new(Op::Or, wide, [high.with(Op::Shl, HALF.into()), low]) });
    }

    /// Masks and shifts, which the bits that are never set suggest.
    fn fields(&mut self, fit: &mut Fit<'a>, nesting: u32) {
        let (goal, any) = (fit.goal, fit.extremes()[0]);
        let (width, number) = (goal.width, |bits| Form::number(bits, goal.width));
        let is_own = self.bank.constants.iter().any(|&own| own & goal.bits == any);
        let mask = if is_own { any } else { hull(any) & goal.bits };
        if mask != goal.bits {
            self.beside(fit, Op::And, number(mask), Goal { bits: mask, ..goal }, nesting);
        }
        let low = any.trailing_zeros();
        if low > 0 && goal.bits & 1 == 1 {
            let inner =
                Goal { values: goal.values.map(|it| it >> low), bits: goal.bits >> low, ..goal };
            self.beside(fit, Op::Shl, number(low.into()), inner, nesting);
        }
        let high = any.leading_zeros() - (u64::BITS - width);
        let size =
            |&lane: &usize| signed(goal.values[lane], width).max(!signed(goal.values[lane], width));
        let copies =
            fit.lanes.iter().map(size).max().unwrap_or(0).leading_zeros() - (u64::BITS - width) - 1;
        let amounts =
            self.bank.shifts.iter().copied().chain(
                [high, copies].map(u64::from).into_iter().filter(|_| goal.bits == ones(width)),
            );
        for by in amounts.filter(|by| (1..width.into()).contains(by)).unique().collect_vec() {
            let values = goal.values.map(|value| value << by & ones(width));
            let fits =
                |op: &Op| fit.is_met(|lane| lanes::scalar(op, width, width, values[lane], by, 0));
            if let Some(op) =
                [Op::LShr, Op::AShr].into_iter().find(fits).filter(|_| goal.bits & 1 == 1)
            {
                let inner = Goal { values, bits: goal.bits << by & ones(width), ..goal };
                self.beside(fit, op, number(by), inner, nesting);
            }
        }
    }

    /// A minimum or a maximum with a constant or a part that the goal often is, and never passes.
    fn clamps(&mut self, fit: &mut Fit<'a>, nesting: u32) {
        let (goal, extremes) = (fit.goal, fit.extremes());
        for (op, bound) in
            BOUNDING.into_iter().zip(extremes).skip(2).filter(|_| goal.bits == ones(goal.width))
        {
            let parts = fit.parts(goal.width, weight(op, false)).into_iter();
            let parts = parts.filter(|it| fit.is_bounded_by(&op, it)).take(PEELED_TERMS);
            let parts = parts.map(|part| (self.bank.form(part), part.values));
            let edge = [
                0,
                ones(goal.width),
                ones(goal.width) >> 1,
                !(ones(goal.width) >> 1) & ones(goal.width),
            ];
            let idle = edge[[Op::UMax, Op::UMin, Op::SMin, Op::SMax]
                .iter()
                .position(|it| *it == op)
                .unwrap_or(0)];
            let constant =
                (bound != idle).then(|| (Form::number(bound, goal.width), [bound; LANES]));
            for (form, values) in constant.into_iter().chain(parts).collect_vec() {
                let reached = goal.agreement(&values);
                if reached.count_ones() >= LEAST_LANES && reached != goal.care {
                    self.beside(
                        fit,
                        op,
                        form,
                        Goal { care: goal.care & !reached, ..goal },
                        nesting,
                    );
                }
            }
        }
    }

    /// An `and` with a test that the goal implies, or an `or` with one that implies it.
    fn logic(&mut self, fit: &mut Fit<'a>, nesting: u32) {
        let (goal, truth, tests) = (fit.goal, fit.goal.truth(), fit.operands(1, 4));
        for (op, flip) in [(Op::And, Mask::MAX), (Op::Or, 0)] {
            let decided = |truth: Mask| (truth ^ flip) & goal.care;
            let fitting = tests
                .iter()
                .filter(|it| decided(it.truth) != 0 && decided(it.truth) & !decided(truth) == 0);
            let fitting =
                fitting.sorted_by_key(|it| (decided(it.truth).count_zeros(), it.cost.total()));
            let (parts, others): (Vec<_>, Vec<_>) = fitting.copied().partition(|it| it.is_part);
            let others = others.into_iter().unique_by(|it| decided(it.truth)).take(PEELED_TERMS);
            for test in parts
                .into_iter()
                .take(PEELED_TERMS)
                .chain(others.filter(|_| self.is_deep))
                .collect_vec()
            {
                let rest = Goal { care: goal.care & !decided(test.truth), ..goal };
                self.beside(fit, op, self.bank.form(test), rest, nesting);
            }
        }
    }

    /// The ops that can be undone, with a part or a constant of the slice.
    fn sums(&mut self, fit: &mut Fit<'a>, nesting: u32) {
        let goal = fit.goal;
        let (width, carries) = (goal.width, goal.width > 1 && goal.bits & 1 == 1);
        let parts = fit.parts(goal.sort, 3).into_iter().sorted_by_key(|part| part.cost.total());
        let parts = parts.take(PEELED_PARTS).map(|part| (self.bank.form(part), part.values));
        let numbers = self.bank.constants.iter().take(if width > 1 { PEELED_TERMS } else { 0 });
        let numbers = numbers.map(|&bits| (Form::number(bits, width), [bits & ones(width); LANES]));
        let known = parts.chain(numbers).filter(|_| goal.sort != OPAQUE).collect_vec();
        let ops = [(Op::Add, Op::Sub), (Op::Sub, Op::Add), (Op::Xor, Op::Xor)];
        for ((op, undo), (form, values)) in
            iproduct!(ops, &known).filter(|it| carries || it.0.0 == Op::Xor)
        {
            let rest =
                Goal { values: lanes::apply(undo, width, width, &[&goal.values, values]), ..goal };
            match form.op.as_int().filter(|_| op == Op::Sub) {
                Some(bits) => self.beside(
                    fit,
                    Op::Add,
                    Form::number((bits as u64).wrapping_neg(), width),
                    rest,
                    nesting,
                ),
                None => self.beside(fit, op, form.clone(), rest, nesting),
            }
        }
        let zero = (Form::number(0, width), [0; LANES]);
        for (form, values) in known.iter().chain([&zero]).filter(|_| carries && goal.sort != OPAQUE)
        {
            let rest = Goal {
                values: lanes::apply(Op::Sub, width, width, &[values, &goal.values]),
                ..goal
            };
            for taken in self.operand(fit, rest, form.cost.plus(2), nesting) {
                fit.check(Form::new(Op::Sub, width, [form.clone(), taken]));
            }
        }
    }

    fn selects(&mut self, fit: &mut Fit<'a>, nesting: u32) {
        let (goal, own) = (fit.goal, weight(Op::Select, false));
        let select =
            |test: Form, yes: Form, no: Form| Form::new(Op::Select, goal.width, [test, yes, no]);
        // The condition is a part, and each arm a goal.
        for test in fit.parts(1, own).into_iter().take(PEELED_PARTS) {
            let mut sides =
                [goal.care & test.truth, goal.care & !test.truth].map(|care| Goal { care, ..goal });
            if sides.iter().any(|side| side.care == 0) {
                continue;
            }
            let is_swapped = sides[0].care.count_ones() < sides[1].care.count_ones();
            sides.rotate_left(is_swapped.into());
            let more = test.cost.plus(own);
            let Some(first) = self.operand(fit, sides[0], more, nesting).into_iter().next() else {
                continue;
            };
            for second in self.operand(fit, sides[1], more.and(first.cost), nesting) {
                let [yes, no] =
                    if is_swapped { [second, first.clone()] } else { [first.clone(), second] };
                fit.check(select(self.bank.form(test), yes, no));
            }
        }
        // One arm is what the goal often is, the other arm is a goal, and then so is the condition.
        let values =
            members(goal.care).map(|lane| goal.values[lane]).filter(|_| goal.sort > 1).sorted();
        let constants = values
            .dedup()
            .map(|bits| (goal.agreement(&[bits; LANES]), Form::number(bits, goal.width)));
        let terms = fit
            .arms()
            .into_iter()
            .filter(|_| goal.sort != 1)
            .map(|(lanes, term)| (lanes, self.bank.form(term)));
        let arms = constants.chain(terms).filter(|arm| arm.0.count_ones() >= LEAST_LANES);
        let merit =
            |(lanes, form): &(Mask, Form)| (1 + form.cost.total()) * 64 / lanes.count_ones();
        for (right, arm) in arms.sorted_by_key(merit).take(PEELED_TERMS) {
            let rest = Goal { care: goal.care & !right, ..goal };
            for other in self.operand(fit, rest, arm.cost.plus(own), nesting) {
                let only_this = right & !goal.agreement(&self.bank.evaluate(&other));
                let values = std::array::from_fn(|lane| only_this >> lane & 1);
                let test = Goal {
                    care: only_this | rest.care,
                    spent: goal.spent,
                    ..Goal::new(values, 1, false)
                };
                let more = arm.cost.and(other.cost).plus(own);
                for test in self.operand(fit, test, more, nesting + 1) {
                    fit.check(select(test, arm.clone(), other.clone()));
                }
                let inverse = Goal { values: values.map(|it| it ^ 1), ..test };
                for test in self.operand(fit, inverse, more, 0) {
                    fit.check(select(test, other.clone(), arm.clone()));
                }
            }
        }
    }
}
