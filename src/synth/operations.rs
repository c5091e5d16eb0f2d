//! Fits one last op to a goal: its operands are terms, or a constant that a lane or two tell.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::bank::Term;
use super::fit::Fit;
use super::form::{Form, weight};
use super::lanes::{Mask, inverse, ones, scalar, signed};
use crate::ir::Op;

/// The ops whose result bounds both operands. Each is next to its dual.
pub const BOUNDING: [Op; 6] = [Op::And, Op::Or, Op::UMin, Op::UMax, Op::SMin, Op::SMax];
/// So many of the cheapest terms that bound the goal are tried in pairs.
const PAIRED: usize = 48;
/// So many terms are tried as the arms of a select, the cheapest first.
const ARMS: usize = 96;
/// The lanes by which a sum's operand is looked up.
const KEY_LANES: usize = 8;

/// The bits from the lowest that is set to the highest.
pub fn hull(bits: u64) -> u64 {
    u64::MAX.unbounded_shr(bits.leading_zeros()) & u64::MAX.unbounded_shl(bits.trailing_zeros())
}

pub fn gcd(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { gcd(b, a % b) }
}

impl<'a> Fit<'a> {
    /// For an integer of more than one bit that is no constant.
    pub fn fit_arithmetic(&mut self) {
        let terms = self.operands(self.goal.width, 1);
        self.with_constant(&terms);
        self.scaled(&terms);
        self.shifted_constant(&terms);
        self.with_part(&terms);
        self.sums(&terms);
        self.bounds(&terms);
    }

    /// The lowest or highest wanted value, or the bits that any or all have, for each of `BOUNDING`.
    pub fn extremes(&self) -> [u64; 6] {
        let (width, wanted) = (self.goal.width, self.lanes.iter().map(|&it| self.goal.values[it]));
        let fold = |op: &Op| wanted.clone().reduce(|a, b| scalar(op, width, width, a, b, 0));
        std::array::from_fn(|at| fold(&BOUNDING[at ^ 1]).unwrap_or(0))
    }

    fn lane_with_most(&self, key: impl Fn(u64) -> u64) -> usize {
        self.lanes.iter().copied().max_by_key(|&lane| key(self.goal.values[lane])).unwrap_or(0)
    }

    #[inline(always)]
    fn try_constant(&mut self, op: Op, term: &Term, constant: u64) -> bool {
        let (width, constant) = (self.goal.width, constant & ones(self.goal.width));
        let fits = self.is_met(|lane| scalar(&op, width, width, term.values[lane], constant, 0));
        if fits && self.affords(term.cost, weight(op, true)) {
            self.offer(self.bank.form(term).with(op, constant));
        }
        fits
    }

    fn with_constant(&mut self, terms: &[&Term]) {
        let (goal, width, extremes) = (self.goal.values, self.goal.width, self.extremes());
        let size = |value: u64| (signed(value, width) ^ signed(value, width) >> 63) as u64;
        let [high, low] = [0, u64::MAX].map(|flip| self.lane_with_most(|value| value ^ flip));
        let [widest, smallest] =
            [0, u64::MAX].map(|flip| self.lane_with_most(|value| size(value) ^ flip));
        let oddest = self.lane_with_most(|value| (64 - value.trailing_zeros()).into());
        let (want, ignored) = (goal[high], self.goal.bits.trailing_zeros());
        for &term in terms {
            let (values, have) = (&term.values, term.values[high]);
            let lost =
                |from: u64, to: u64| to.leading_zeros().saturating_sub(from.leading_zeros()).into();
            self.try_constant(Op::Add, term, want.wrapping_sub(have));
            self.try_constant(
                Op::Xor,
                term,
                want ^ have | if want ^ have == self.goal.bits { u64::MAX } else { 0 },
            );
            self.try_constant(Op::LShr, term, lost(have, want));
            self.try_constant(Op::AShr, term, lost(size(values[widest]), size(goal[widest])));
            self.try_constant(Op::AShr, term, (width - 1).into());
            let by = goal[oddest].trailing_zeros().saturating_sub(values[oddest].trailing_zeros());
            self.try_constant(Op::Shl, term, by.into());
            // A bit that no lane has set is more likely part of a plain mask than a gap in it.
            _ = self.try_constant(Op::And, term, hull(extremes[0]))
                || self.try_constant(Op::And, term, extremes[0]);
            self.try_constant(Op::Or, term, extremes[1]);
            if self.affords(term.cost, weight(Op::UMin, true)) {
                (2..6).for_each(|at| _ = self.try_constant(BOUNDING[at], term, extremes[at]));
                self.try_constant(Op::USubSat, term, have.wrapping_sub(want));
                self.try_constant(Op::UAddSat, term, goal[low].wrapping_sub(values[low]));
                self.try_constant(Op::SAddSat, term, goal[smallest].wrapping_sub(values[smallest]));
                let unary = [Op::Abs, Op::Ctlz, Op::Cttz, Op::Ctpop, Op::Bswap];
                for op in &unary[..if width.is_multiple_of(16) { 5 } else { 4 }] {
                    if self.is_met(|lane| scalar(op, width, width, values[lane], 0, 0)) {
                        self.offer(Form::new(*op, width, [self.bank.form(term)]));
                    }
                }
            }
            let sum = want.wrapping_add(have);
            if self.is_met(|lane| sum.wrapping_sub(values[lane])) {
                self.offer(Form::new(
                    Op::Sub,
                    width,
                    [Form::number(sum, width), self.bank.form(term)],
                ));
            }
            if ignored > 0 {
                self.rounded_sum(term, ignored);
            }
            if self.bank.divides && self.affords(term.cost, weight(Op::UDiv, true)) {
                self.quotient(term, high, widest);
            }
        }
        self.steps += 32 * terms.len();
    }

    /// A constant that a term shifts. Each lane tells some of its bits.
    fn shifted_constant(&mut self, terms: &[&Term]) {
        let (goal, width) = (self.goal.values, self.goal.width);
        for &term in terms {
            if self.lanes.iter().any(|&lane| term.values[lane] >= width.into()) {
                continue;
            }
            for (op, undo) in [(Op::Shl, Op::LShr), (Op::LShr, Op::Shl)] {
                let known =
                    |&lane: &usize| scalar(&undo, width, width, goal[lane], term.values[lane], 0);
                let bits = self.lanes.iter().map(known).fold(0, |all, bits| all | bits);
                if self.is_met(|lane| scalar(&op, width, width, bits, term.values[lane], 0)) {
                    self.offer(Form::new(
                        op,
                        width,
                        [Form::number(bits, width), self.bank.form(term)],
                    ));
                }
            }
            self.steps += 3 * self.lanes.len();
        }
        self.steps += terms.len();
    }

    /// Where low bits do not matter, each lane only bounds the constant that is added.
    fn rounded_sum(&mut self, term: &Term, ignored: u32) {
        let top = 64 - self.goal.bits.leading_zeros();
        let gap = |lane: usize| self.goal.values[lane].wrapping_sub(term.values[lane]);
        let (first, mut most) = (gap(self.lanes[0]), 0);
        for &lane in &self.lanes {
            let more = signed(gap(lane).wrapping_sub(first), top);
            if more.unsigned_abs() >> ignored != 0 {
                return;
            }
            most = most.max(more);
        }
        self.try_constant(Op::Add, term, signed(first.wrapping_add(most as u64), top) as u64);
    }

    fn quotient(&mut self, term: &Term, high: usize, widest: usize) {
        let (goal, values, width) = (self.goal.values, &term.values, self.goal.width);
        let size = |value: u64| signed(value, width).unsigned_abs();
        let period = |distance: &dyn Fn(usize) -> u64| {
            self.lanes.iter().take(6).fold(0, |all, &it| gcd(all, distance(it)))
        };
        let divisors = [
            (Op::UDiv, values[high] / goal[high].max(1)),
            (Op::SDiv, size(values[widest]) / size(goal[widest]).max(1)),
            (Op::URem, period(&|lane| values[lane].wrapping_sub(goal[lane]))),
            (Op::SRem, period(&|lane| size(values[lane].wrapping_sub(goal[lane])))),
        ];
        for (op, divisor) in divisors.into_iter().filter(|it| signed(it.1, width) > 1) {
            self.try_constant(op, term, divisor);
        }
        self.steps += 64;
    }

    /// A multiple of a term, with or without an offset.
    fn scaled(&mut self, terms: &[&Term]) {
        let (goal, width, first) = (self.goal.values, self.goal.width, self.lanes[0]);
        let rise = |lane: usize| goal[lane].wrapping_sub(goal[first]);
        let oddest = self.lanes.iter().copied().min_by_key(|&lane| rise(lane).trailing_zeros());
        let (other, top) = (oddest.unwrap_or(first), 64 - self.goal.bits.leading_zeros());
        for &term in terms {
            let run = term.values[other].wrapping_sub(term.values[first]);
            let zeros = run.trailing_zeros();
            if zeros >= top || zeros > rise(other).trailing_zeros() || !self.affords(term.cost, 3) {
                continue;
            }
            let factor = (rise(other) >> zeros).wrapping_mul(inverse(run >> zeros));
            let factor = signed(factor, top - zeros) as u64;
            let offset = goal[first].wrapping_sub(term.values[first].wrapping_mul(factor));
            let is_plain = factor.wrapping_add(1) <= 2;
            if !is_plain
                && self.is_met(|lane| term.values[lane].wrapping_mul(factor).wrapping_add(offset))
            {
                let product = match factor.is_power_of_two() {
                    true => self.bank.form(term).with(Op::Shl, factor.ilog2().into()),
                    false => self.bank.form(term).with(Op::Mul, factor),
                };
                let offset = signed(offset, top) as u64 & ones(width);
                self.offer(if offset == 0 { product } else { product.with(Op::Add, offset) });
            }
        }
        self.steps += 8 * terms.len();
    }

    /// The ops that cannot be undone, of a term and a part.
    fn with_part(&mut self, terms: &[&Term]) {
        let width = self.goal.width;
        let ops = [Op::Shl, Op::LShr, Op::AShr, Op::Mul, Op::USubSat, Op::UAddSat];
        for (part, op) in self.parts(width, 2).into_iter().cartesian_product(&ops) {
            let more = weight(*op, false);
            if !self.affords(part.cost, more) {
                continue;
            }
            for &term in terms {
                let (a, b) = (&term.values, &part.values);
                let fits = self.is_met(|lane| scalar(op, width, width, a[lane], b[lane], 0));
                if fits && self.affords(term.cost.and(part.cost), more) {
                    self.offer(self.pair(*op, term, part));
                }
                let fits = self.is_met(|lane| scalar(op, width, width, b[lane], a[lane], 0));
                if fits && self.affords(term.cost.and(part.cost), more) {
                    self.offer(self.pair(*op, part, term));
                }
            }
            self.steps += 2 * terms.len();
        }
    }

    pub fn pair(&self, op: Op, a: &Term, b: &Term) -> Form {
        Form::new(op, self.goal.width, [a, b].map(|term| self.bank.form(term)))
    }

    /// Ops that can be undone: one operand tells the other, which is looked up, but for a constant.
    fn sums(&mut self, terms: &[&Term]) {
        let (goal, bits, first) = (self.goal.values, self.goal.bits, self.lanes[0]);
        let lanes = self.lanes.iter().copied().skip(1).take(KEY_LANES).collect_vec();
        let cheap = terms.iter().copied().filter(|term| self.affords(term.cost, 2)).collect_vec();
        for op in [Op::Add, Op::Xor] {
            let is_xor = op == Op::Xor;
            let key = |value: &dyn Fn(usize) -> u64| {
                let base = value(first);
                lanes.iter().fold(0u64, |key, &lane| {
                    let step =
                        if is_xor { value(lane) ^ base } else { value(lane).wrapping_sub(base) };
                    (key.rotate_left(23) ^ step & bits).wrapping_mul(0x9e37_79b9_7f4a_7c15)
                })
            };
            let mut known: FxHashMap<u64, &Term> = FxHashMap::default();
            for &term in &cheap {
                let entry = known.entry(key(&|lane| term.values[lane])).or_insert(term);
                *entry = if term.cost.total() < entry.cost.total() { term } else { *entry };
            }
            for (&b, &op) in cheap.iter().cartesian_product(if is_xor {
                &[Op::Xor][..]
            } else {
                &[Op::Add, Op::Sub]
            }) {
                let rest = |lane: usize| match op {
                    Op::Add => goal[lane].wrapping_sub(b.values[lane]),
                    Op::Sub => goal[lane].wrapping_add(b.values[lane]),
                    _ => goal[lane] ^ b.values[lane],
                };
                let Some(&a) = known.get(&key(&rest)) else { continue };
                let (again, constant) = match is_xor {
                    true => (Op::Xor, (rest(first) ^ a.values[first]) & bits),
                    false => (Op::Add, rest(first).wrapping_sub(a.values[first]) & bits),
                };
                let value = |lane: usize| {
                    scalar(
                        &again,
                        64,
                        64,
                        scalar(&op, 64, 64, a.values[lane], b.values[lane], 0),
                        constant,
                        0,
                    )
                };
                if self.affords(a.cost.and(b.cost), if constant == 0 { 2 } else { 4 })
                    && self.is_met(value)
                {
                    let form = self.pair(op, a, b);
                    self.offer(if constant == 0 { form } else { form.with(again, constant) });
                }
            }
        }
        self.steps += 5 * KEY_LANES * cheap.len();
    }

    /// Whether `op` of the term and the goal is the goal.
    pub fn is_bounded_by(&self, op: &Op, term: &Term) -> bool {
        let width = self.goal.width;
        self.is_met(|lane| scalar(op, width, width, term.values[lane], self.goal.values[lane], 0))
    }

    fn bounds(&mut self, terms: &[&Term]) {
        let width = self.goal.width;
        for op in &BOUNDING {
            let more = weight(*op, false);
            let fitting =
                terms.iter().filter(|it| self.is_bounded_by(op, it) && self.affords(it.cost, more));
            let fitting = fitting.sorted_by_key(|term| term.cost.total()).collect_vec();
            for (at, b) in fitting.iter().enumerate() {
                for a in &fitting[..at.min(PAIRED)] {
                    if self
                        .is_met(|lane| scalar(op, width, width, a.values[lane], b.values[lane], 0))
                        && self.affords(a.cost.and(b.cost), more)
                    {
                        self.offer(self.pair(*op, a, b));
                    }
                }
            }
            self.steps += 3 * terms.len() + (64 + 4 * PAIRED.min(fitting.len())) * fitting.len();
        }
    }

    /// The cheapest term for each set of lanes in which some term is right.
    pub fn arms(&mut self) -> Vec<(Mask, &'a Term)> {
        let terms = self.operands(self.goal.sort, weight(Op::Select, false));
        self.steps += 24 * terms.len();
        let mut arms: Vec<(Mask, &Term)> = Vec::new();
        let agreeing = terms.into_iter().map(|term| (self.goal.agreement(&term.values), term));
        let order = |(lanes, term): &(Mask, &Term)| (term.cost.total(), lanes.count_zeros());
        for (lanes, term) in agreeing.filter(|arm| arm.0 != 0).sorted_by_key(order) {
            if arms.len() < ARMS && arms.iter().all(|known| lanes & !known.0 != 0) {
                arms.push((lanes, term));
            }
        }
        arms
    }

    pub fn arm(&self, arms: &[(Mask, &Term)], lanes: Mask) -> Option<Form> {
        let term = || arms.iter().find(|arm| lanes & !arm.0 == 0).map(|arm| self.bank.form(arm.1));
        self.constant_on(lanes).or_else(term)
    }

    pub fn fit_selects(&mut self) {
        let tests = self.operands(1, weight(Op::Select, false));
        if tests.is_empty() {
            return;
        }
        let (arms, care) = (self.arms(), self.goal.care);
        for test in tests {
            let sides = [care & test.truth, care & !test.truth];
            let larger = sides[usize::from(sides[1].count_ones() > sides[0].count_ones())];
            self.steps += 4 + arms.len() / 2;
            if sides.contains(&0)
                || !self.affords(test.cost, 2)
                || self.arm(&arms, larger).is_none()
            {
                continue;
            }
            if let Some((yes, no)) = self.arm(&arms, sides[0]).zip(self.arm(&arms, sides[1])) {
                self.offer(Form::new(Op::Select, self.goal.width, [self.bank.form(test), yes, no]));
            }
        }
    }
}
