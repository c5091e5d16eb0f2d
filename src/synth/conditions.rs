//! Fits one last op to a goal that is a truth value: logic, a compare, or a test of a range or of bits.

use itertools::Itertools;

use super::bank::Term;
use super::fit::Fit;
use super::form::Form;
use super::lanes::{ones, signed};
use super::operations::{gcd, hull};
use crate::ir::{Op, Pred};

/// So many of the cheapest tests that imply the goal, or that it implies, are tried in pairs.
const PAIRED: usize = 128;
/// So many of the cheapest terms are compared with all others, in a thorough search.
const COMPARED: usize = 96;
/// The lanes that a term must pass before all are looked at.
const FIRST_LANES: usize = 8;

/// For each order of two numbers, the predicates of `Pred::ALL` that hold, one bit each.
const EQUAL: u16 = 0b10_1010_1001;
const UNEQUAL: u16 = 0b00_0000_0010;
const UNSIGNED: [u16; 2] = [0b00_0011_0000, 0b00_0000_1100];
const SIGNED: [u16; 2] = [0b11_0000_0000, 0b00_1100_0000];

impl Fit<'_> {
    /// For a goal that is true in some lanes and false in others.
    pub fn fit_conditions(&mut self, is_thorough: bool) {
        self.logic();
        for &width in self.bank.widths.iter().filter(|&&width| width > 1) {
            let terms = self.operands(width, 2);
            for &term in &terms {
                for holds in [1, 0] {
                    self.range(term, holds);
                    self.bit_test(term, holds);
                    if self.bank.divides && term.is_part {
                        self.multiple(term, holds);
                    }
                }
            }
            self.steps += 48 * terms.len();
            self.parts(width, 5).into_iter().for_each(|part| self.table(part));
            let firsts = match is_thorough {
                true => terms
                    .iter()
                    .copied()
                    .sorted_by_key(|it| it.cost.total())
                    .take(COMPARED)
                    .collect(),
                false => self.parts(width, 2),
            };
            firsts.into_iter().for_each(|first| self.compares(first, &terms));
        }
    }

    fn logic(&mut self) {
        let (care, truth) = (self.goal.care, self.goal.truth());
        let tests = self.operands(1, 2).into_iter().sorted_by_key(|test| test.cost.total());
        let tests = tests.unique_by(|test| test.truth & care).collect_vec();
        for test in tests.iter().filter(|test| !test.truth & care == truth) {
            self.offer(self.bank.form(test).with(Op::Xor, 1));
        }
        for op in [Op::And, Op::Or, Op::Xor] {
            let can_serve = |test: &&&Term| match op {
                Op::And => truth & !test.truth == 0,
                Op::Or => test.truth & care & !truth == 0,
                _ => true,
            };
            let fitting = tests.iter().filter(can_serve).collect_vec();
            let most = if op == Op::Xor { PAIRED / 8 } else { PAIRED };
            for (at, b) in fitting.iter().enumerate() {
                for a in &fitting[..at.min(most)] {
                    let result = match op {
                        Op::And => a.truth & b.truth,
                        Op::Or => a.truth | b.truth,
                        _ => a.truth ^ b.truth,
                    };
                    if result & care == truth && self.affords(a.cost.and(b.cost), 2) {
                        self.offer(self.pair(op, a, b));
                    }
                }
            }
            self.steps += fitting.len() * (4 + fitting.len().min(most) / 2);
        }
    }

    /// Of the term's values in the first lanes, the least and the greatest where the goal is `holds`, and
    /// the nearest others below and above. `None` if another lies between.
    #[inline]
    fn span(
        &self,
        term: &Term,
        holds: u64,
        count: usize,
        flip: u64,
    ) -> Option<([u64; 2], [Option<u64>; 2])> {
        let lanes = &self.lanes[..count.min(self.lanes.len())];
        let (mut low, mut high, mut below, mut above) = (u64::MAX, 0, None, None);
        for &lane in lanes {
            if self.goal.values[lane] == holds {
                (low, high) =
                    (low.min(term.values[lane] ^ flip), high.max(term.values[lane] ^ flip));
            }
        }
        for &lane in lanes {
            match term.values[lane] ^ flip {
                _ if self.goal.values[lane] == holds => {}
                value if value < low => below = below.max(Some(value)),
                value if value > high => above = Some(value.min(above.unwrap_or(value))),
                _ => return None,
            }
        }
        Some(([low, high], [below, above]))
    }

    fn range(&mut self, term: &Term, holds: u64) {
        if self.span(term, holds, FIRST_LANES, 0).is_none() || !self.affords(term.cost, 2) {
            return;
        }
        let (all, sign) = (self.lanes.len(), 1 << (term.width - 1));
        self.steps += 2 * all;
        let Some(([low, high], [below, above])) = self.span(term, holds, all, 0) else { return };
        let form = self.bank.form(term);
        // Either end of the gap between the lanes may be the true bound.
        let mut tests = Vec::new();
        for (flip, pred) in [(0, Pred::Ult), (sign, Pred::Slt)] {
            match self.span(term, holds, all, flip) {
                Some(([_, high], [None, Some(above)])) => {
                    let pred = if holds == 1 { pred } else { pred.swapped() };
                    tests.extend([high + 1, above].map(|end| (pred, (end - (1 - holds)) ^ flip)));
                }
                Some(([low, _], [Some(below), None])) if flip != 0 => {
                    let pred = if holds == 1 { pred.swapped() } else { pred };
                    tests.extend([below + 1, low].map(|start| (pred, (start - holds) ^ flip)));
                }
                _ => {}
            }
        }
        tests.extend((low == high).then_some((if holds == 1 { Pred::Eq } else { Pred::Ne }, low)));
        for &(pred, bound) in tests.iter().rev() {
            self.offer(form.clone().with(Op::ICmp(pred), bound));
        }
        if let Some((below, above)) = below.zip(above).filter(|_| tests.is_empty()) {
            for (start, end) in [(low, high + 1), (below + 1, above)] {
                let (start, end) = if holds == 1 { (start, end) } else { (end, start) };
                let shifted = form.clone().with(Op::Add, start.wrapping_neg());
                self.offer(shifted.with(Op::ICmp(Pred::Ult), end.wrapping_sub(start)));
            }
        }
    }

    /// Whether some bits of the term have fixed values just where the goal is `holds`.
    fn bit_test(&mut self, term: &Term, holds: u64) {
        let wanted = |lane: &&usize| self.goal.values[**lane] == holds;
        let Some(&first) = self.lanes.iter().find(wanted).filter(|_| self.affords(term.cost, 4))
        else {
            return;
        };
        let (pattern, mut fixed) = (term.values[first], ones(term.width));
        for &lane in self.lanes.iter().filter(wanted) {
            fixed &= !(term.values[lane] ^ pattern);
            if fixed == 0 {
                return;
            }
        }
        let tells = |mask: u64| {
            self.lanes
                .iter()
                .all(|lane| wanted(&lane) == ((term.values[*lane] ^ pattern) & mask == 0))
        };
        if !tells(fixed) || fixed == ones(term.width) {
            return;
        }
        let bits = (0..term.width).rev().map(|bit| 1 << bit);
        let least =
            bits.fold(fixed, |mask, bit| if tells(mask & !bit) { mask & !bit } else { mask });
        self.steps += 64 * term.width as usize;
        let pred = Op::ICmp(if holds == 1 { Pred::Eq } else { Pred::Ne });
        for mask in [hull(least) & fixed, fixed] {
            let masked = self.bank.form(term).with(Op::And, mask);
            self.offer(match pattern & mask {
                set if set == mask && mask.is_power_of_two() => {
                    masked.with(Op::ICmp(if holds == 1 { Pred::Ne } else { Pred::Eq }), 0)
                }
                set => masked.with(pred, set),
            });
        }
    }

    /// Whether the term is a multiple of some number just where the goal is `holds`.
    fn multiple(&mut self, term: &Term, holds: u64) {
        let lanes = self.lanes.iter().filter(|&&lane| self.goal.values[lane] == holds);
        let period = lanes.fold(0, |all, &lane| gcd(all, term.values[lane]));
        if signed(period, term.width) > 1 {
            let pred = Op::ICmp(if holds == 1 { Pred::Eq } else { Pred::Ne });
            self.check(self.bank.form(term).with(Op::URem, period).with(pred, 0));
        }
    }

    /// A term with few values may choose a bit of a constant.
    fn table(&mut self, term: &Term) {
        let highest = self.lanes.iter().map(|&lane| term.values[lane]).max().unwrap_or(0);
        let Some(width) = [term.width.max(32), 64].into_iter().find(|&it| highest < it.into())
        else {
            return;
        };
        let bit = |&lane: &usize| self.goal.values[lane] << term.values[lane];
        let table = Form::number(self.lanes.iter().map(bit).fold(0, |all, bit| all | bit), width);
        let mut index = self.bank.form(term);
        if width > term.width {
            index = Form::new(Op::ZExt, width, [index]);
        }
        // It takes an instruction to make the constant, and one to test the bit.
        let form = Form::new(Op::Trunc, 1, [Form::new(Op::LShr, width, [table, index])]);
        self.check(Form { cost: form.cost.plus(3), ..form });
    }

    fn compares(&mut self, first: &Term, terms: &[&Term]) {
        let width = first.width;
        for &second in terms {
            let (mut alive, mut at) = ((1 << Pred::ALL.len()) - 1, 0);
            while alive != 0 && at < self.lanes.len() {
                let lane = self.lanes[at];
                let (a, b) = (first.values[lane], second.values[lane]);
                let holding = match a == b {
                    true => EQUAL,
                    false => {
                        UNEQUAL
                            | UNSIGNED[(a < b) as usize]
                            | SIGNED[(signed(a, width) < signed(b, width)) as usize]
                    }
                };
                alive &= if self.goal.values[lane] == 1 { holding } else { !holding };
                at += 1;
            }
            self.steps += at;
            if alive != 0 && self.affords(first.cost.and(second.cost), 2) {
                for (_, &pred) in
                    Pred::ALL.iter().enumerate().filter(|entry| alive >> entry.0 & 1 == 1)
                {
                    self.offer(Form::new(
                        Op::ICmp(pred),
                        1,
                        [first, second].map(|it| self.bank.form(it)),
                    ));
                }
            }
        }
    }
}
