//! A goal, and the cheapest forms that have been fitted to it.

use itertools::Itertools;

use super::bank::{Bank, OPAQUE, Term};
use super::form::{Cost, Form};
use super::lanes::{Lanes, Mask, mask_of, members, ones};

/// The values that an expression must have.
#[derive(Clone, Copy)]
pub struct Goal {
    pub values: Lanes,
    pub width: u32,
    pub sort: u32,
    /// The lanes that matter, and the bits that do in each.
    pub care: Mask,
    pub bits: u64,
    /// What the expression around it costs.
    pub spent: Cost,
}

impl Goal {
    pub fn new(values: Lanes, width: u32, is_opaque: bool) -> Self {
        let sort = if is_opaque { OPAQUE } else { width };
        Self { values, width, sort, care: Mask::MAX, bits: ones(width), spent: Cost::default() }
    }

    /// The lanes that matter in which these values are right.
    pub fn agreement(&self, values: &Lanes) -> Mask {
        self.care & mask_of(|lane| (values[lane] ^ self.values[lane]) & self.bits == 0)
    }

    pub fn truth(&self) -> Mask {
        self.care & mask_of(|lane| self.values[lane] == 1)
    }
}

pub struct Fit<'a> {
    pub bank: &'a Bank,
    /// Its values have no bit that does not matter.
    pub goal: Goal,
    /// Those that matter, in an order in which the wanted value changes often.
    pub lanes: Vec<usize>,
    /// The most that the whole expression may cost.
    pub limit: u32,
    /// The cheapest first.
    pub forms: Vec<Form>,
    most_forms: usize,
    /// Roughly how many ops it has evaluated.
    pub steps: usize,
}

impl<'a> Fit<'a> {
    pub fn new(bank: &'a Bank, mut goal: Goal, limit: u32, most_forms: usize) -> Self {
        goal.values = goal.values.map(|value| value & goal.bits);
        let sorted = members(goal.care).sorted_by_key(|&lane| goal.values[lane]).collect_vec();
        let (low, high) = sorted.split_at(sorted.len() / 2);
        let from_middle =
            |half: &[usize]| [&half[half.len() / 2..], &half[..half.len() / 2]].concat();
        let mut lanes = from_middle(high).into_iter().interleave(from_middle(low)).collect_vec();
        let first = lanes.first().map(|&lane| goal.values[lane]);
        if let Some(other) = lanes.iter().position(|&lane| Some(goal.values[lane]) != first) {
            lanes.swap(1, other);
        }
        Self { bank, goal, lanes, limit, forms: Vec::new(), most_forms, steps: 0 }
    }

    #[inline(always)]
    pub fn is_met(&self, value: impl Fn(usize) -> u64) -> bool {
        let (lanes, mut at) = (&self.lanes[..], 0);
        while at < lanes.len() && value(lanes[at]) & self.goal.bits == self.goal.values[lanes[at]] {
            at += 1;
        }
        at == lanes.len()
    }

    #[inline]
    pub fn affords(&self, cost: Cost, more: u32) -> bool {
        self.goal.spent.and(cost).total() + more <= self.limit
    }

    /// The terms that leave room for so much more, and are not the goal already.
    pub fn operands(&mut self, sort: u32, more: u32) -> Vec<&'a Term> {
        let is_goal = |term: &Term| sort == self.goal.sort && self.is_met(|lane| term.values[lane]);
        let all = self.bank.of_sort(sort).filter(|it| self.affords(it.cost, more) && !is_goal(it));
        let all = all.collect_vec();
        self.steps += self.bank.size() / 4;
        all
    }

    pub fn parts(&self, sort: u32, more: u32) -> Vec<&'a Term> {
        let parts = self.bank.of_sort(sort).take_while(|term| term.is_part);
        parts.filter(|term| self.affords(term.cost, more)).collect()
    }

    pub fn offer(&mut self, form: Form) {
        self.steps += 32;
        if !self.affords(form.cost, 0) || self.forms.contains(&form) {
            return;
        }
        let total = |it: &Form| self.goal.spent.and(it.cost).total();
        let at = self.forms.partition_point(|other| total(other) <= total(&form));
        self.forms.insert(at, form);
        if self.forms.len() >= self.most_forms {
            self.forms.truncate(self.most_forms);
            self.limit = total(&self.forms[self.most_forms - 1]).saturating_sub(1);
        }
    }

    /// For a form that is only likely to fit.
    pub fn check(&mut self, form: Form) {
        let values = self.bank.evaluate(&form);
        self.steps += 256;
        if self.is_met(|lane| values[lane]) {
            self.offer(form);
        }
    }

    /// The constant that fits these lanes, if one does.
    pub fn constant_on(&self, lanes: Mask) -> Option<Form> {
        let first = self.goal.values[lanes.trailing_zeros() as usize % self.goal.values.len()];
        let mut rest = lanes;
        while rest != 0 && self.goal.values[rest.trailing_zeros() as usize] == first {
            rest &= rest - 1;
        }
        (rest == 0 && self.goal.sort != OPAQUE).then(|| Form::number(first, self.goal.width))
    }

    /// Offers the terms that are the goal as they stand.
    pub fn look_up(&mut self) {
        let bank = self.bank;
        for term in bank.of_sort(self.goal.sort) {
            if self.is_met(|lane| term.values[lane]) && self.affords(term.cost, 0) {
                self.offer(bank.form(term));
            }
        }
        self.steps += bank.size() / 4;
    }
}
