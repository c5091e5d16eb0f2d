//! Works back from the values that are wanted: finds the last op, and its constant, over a bank.

use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::bank::{Bank, Term};
use super::lanes::{self, Lanes, Mask, mask_of, members, ones, scalar, signed};
use super::pattern::HALF;
use crate::explore::transform::{Expr, Head, casts};
use crate::ir::{Flags, Op};

/// Each way of solving gives at most this many forms.
pub const MAX_FORMS: usize = 12;
/// Only this many terms are tried in pairs.
const MAX_PAIRED: usize = 80;
/// And as the condition of a select with an arm that is a goal of its own.
const MAX_SPLITS: usize = 24;

/// The ops whose result bounds both operands. Each is followed or preceded by its dual.
const BOUNDING: [Op; 6] = [Op::And, Op::Or, Op::UMin, Op::UMax, Op::SMin, Op::SMax];

#[derive(Clone, Copy)]
pub struct Goal<'a> {
    pub bank: &'a Bank,
    pub values: Lanes,
    pub width: u32,
    /// The lanes that matter.
    pub care: Mask,
    pub max_cost: usize,
}

impl Goal<'_> {
    /// Expressions that have the wanted values. `nesting` is how often a part may be a goal of its own.
    pub fn forms(&self, nesting: u32) -> Vec<Expr> {
        if let Some(constant) = self.constant_on(self.care) {
            return vec![constant];
        }
        let is_it = |term: &(usize, &Term)| {
            term.1.cost() <= self.max_cost && self.is_met(|lane| term.1.values[lane])
        };
        let terms = self.bank.of_width(self.width).filter(is_it).take(MAX_FORMS);
        let mut forms = terms.map(|term| self.bank.expr(term.0)).collect_vec();
        if self.max_cost > 0 {
            let ways = if self.width == 1 {
                [Self::thresholds, Self::compares, Self::wide_compares]
            } else {
                [Self::with_constant, Self::casts, Self::sums]
            };
            ways.into_iter()
                .chain([Self::bounds as fn(&Self) -> _, Self::selects])
                .for_each(|way| forms.extend(way(self)));
        }
        if nesting > 0 && self.max_cost > 2 {
            forms.extend(self.nested(nesting - 1));
        }
        forms
    }

    #[inline]
    pub(super) fn is_met(&self, value: impl Fn(usize) -> u64) -> bool {
        members(self.care).all(|lane| value(lane) == self.values[lane])
    }

    fn number(&self, bits: u64) -> Expr {
        Expr::number(bits.into(), self.width)
    }

    fn constant_on(&self, lanes: Mask) -> Option<Expr> {
        let first = members(lanes).next().map_or(0, |lane| self.values[lane]);
        members(lanes).all(|lane| self.values[lane] == first).then(|| self.number(first))
    }

    /// The terms that leave room for one more op.
    pub(super) fn operands(&self, width: u32) -> impl Iterator<Item = (usize, &Term)> + Clone {
        self.bank.of_width(width).filter(|term| term.1.cost() < self.max_cost)
    }

    pub(super) fn pair(&self, op: Op, a: usize, b: usize) -> Option<Expr> {
        let terms = &self.bank.terms;
        (terms[a].cost_with(&terms[b]) < self.max_cost)
            .then(|| Expr::op(op, [a, b].map(|index| self.bank.expr(index))))
    }

    /// An op of a term and a constant, which a lane or two tell.
    fn with_constant(&self) -> Vec<Expr> {
        let (goal, width, lanes) = (&self.values, self.width, members(self.care));
        let wanted = lanes.clone().map(|lane| goal[lane]);
        let (low, high) =
            lanes.clone().minmax_by_key(|&lane| goal[lane]).into_option().unwrap_or_default();
        let bound = |dual| wanted.clone().reduce(|a, b| scalar(dual, width, a, b));
        let fixed =
            (0..6).filter_map(|at| Some((BOUNDING[at], bound(BOUNDING[at ^ 1])?))).collect_vec();
        let sign_bits =
            |value: u64| (signed(value, width) ^ signed(value, width) >> 63).leading_zeros();
        let widest = lanes.clone().min_by_key(|&lane| sign_bits(goal[lane])).unwrap_or(0);
        let mut forms = Vec::new();
        for (index, Term { values, .. }) in self.operands(width) {
            let (have, want) = (values[high], goal[high]);
            let odd = lanes.clone().take(4).find(|&lane| values[lane] % 2 == 1);
            let guesses = [
                (Op::Add, want.wrapping_sub(have)),
                (Op::Xor, want ^ have),
                (Op::Shl, want.trailing_zeros().saturating_sub(have.trailing_zeros()).into()),
                (Op::LShr, want.leading_zeros().saturating_sub(have.leading_zeros()).into()),
                (
                    Op::AShr,
                    sign_bits(goal[widest]).saturating_sub(sign_bits(values[widest])).into(),
                ),
                (Op::AShr, (width - 1).into()),
                (Op::USubSat, have.wrapping_sub(want)),
                (Op::UAddSat, goal[low].wrapping_sub(values[low])),
                (Op::UDiv, have.checked_div(want).filter(|_| self.bank.divides).unwrap_or(1)),
                (Op::Mul, odd.map_or(0, |lane| goal[lane].wrapping_mul(inverse(values[lane])))),
            ];
            if self.is_met(|lane| values[lane]) {
                continue;
            }
            for (op, constant) in guesses.into_iter().chain(fixed.iter().copied()) {
                if self.is_met(|lane| scalar(op, width, values[lane], constant & ones(width))) {
                    forms.push(self.bank.expr(index).with(op, constant.into()));
                }
            }
            let sum = want.wrapping_add(have);
            if self.is_met(|lane| scalar(Op::Sub, width, sum, values[lane])) {
                forms.push(Expr::op(Op::Sub, [self.number(sum), self.bank.expr(index)]));
            }
            if forms.len() >= MAX_FORMS {
                break;
            }
        }
        forms
    }

    fn casts(&self) -> Vec<Expr> {
        let mut forms = Vec::new();
        for &from in self.bank.widths.iter().filter(|&&from| from != self.width) {
            for &op in casts(from, self.width) {
                let extend =
                    |value| if op == Op::SExt { signed(value, from) as u64 } else { value };
                let fits =
                    |term: &Term| self.is_met(|lane| extend(term.values[lane]) & ones(self.width));
                let fitting = self.operands(from).filter(|term| fits(term.1)).take(MAX_FORMS / 2);
                forms
                    .extend(fitting.map(|term| Expr::cast(op, self.bank.expr(term.0), self.width)));
            }
        }
        forms
    }

    /// What `op` must be given beside `known`, which is its second operand.
    fn remainder(&self, op: Op, known: &Lanes) -> Lanes {
        let undo = match op {
            Op::Add => Op::Sub,
            Op::Sub => Op::Add,
            _ => op,
        };
        lanes::apply(Head::Op(undo, Flags::NONE), self.width, self.width, &self.values, known)
    }

    /// Ops that can be undone: one operand tells the other, which is looked up.
    fn sums(&self) -> Vec<Expr> {
        let terms = self
            .operands(self.width)
            .take_while(|term| term.0 < self.bank.simple.end && self.care == Mask::MAX);
        let tries = terms.flat_map(|term| [Op::Add, Op::Sub, Op::Xor].map(|op| (op, term)));
        let found = tries.filter_map(|(op, (b, term))| {
            self.pair(op, self.bank.find(self.width, &self.remainder(op, &term.values))?, b)
        });
        found.take(MAX_FORMS).collect()
    }

    fn bounds(&self) -> Vec<Expr> {
        let mut forms = Vec::new();
        for op in BOUNDING.into_iter().take(if self.width == 1 { 2 } else { BOUNDING.len() }) {
            let is_bounded = |term: &(usize, &Term)| {
                self.is_met(|lane| scalar(op, self.width, term.1.values[lane], self.values[lane]))
                    && !self.is_met(|lane| term.1.values[lane])
            };
            let mut terms: Vec<_> =
                self.operands(self.width).filter(is_bounded).take(4 * MAX_PAIRED).collect();
            terms.sort_by_key(|term| term.1.cost());
            let pairs = terms
                .iter()
                .enumerate()
                .flat_map(|(at, b)| terms[..at.min(MAX_PAIRED)].iter().map(move |a| (a, b)));
            let fitting = pairs.filter(|(a, b)| {
                self.is_met(|lane| scalar(op, self.width, a.1.values[lane], b.1.values[lane]))
            });
            forms.extend(fitting.filter_map(|(a, b)| self.pair(op, a.0, b.0)).take(MAX_FORMS));
        }
        forms
    }

    /// The cheapest term for each set of lanes on which some term has the wanted values.
    fn arms(&self) -> Vec<(Mask, usize)> {
        let agreement = |(index, term): (usize, &Term)| {
            (self.care & mask_of(|lane| term.values[lane] == self.values[lane]), index)
        };
        let arms =
            self.operands(self.width).map(agreement).filter(|arm| arm.0 != 0 && arm.0 != self.care);
        let (arms, mut seen) =
            (arms.sorted_by_key(|arm| self.bank.terms[arm.1].cost()), FxHashSet::default());
        arms.filter(|arm| seen.insert(arm.0)).take(8 * MAX_PAIRED).collect()
    }

    /// An arm for these lanes, and its cost. `None` in place of a term is a constant.
    fn arm(&self, arms: &[(Mask, usize)], lanes: Mask) -> Option<(Option<usize>, usize)> {
        let first = self.values[members(lanes).next()?];
        if members(lanes).all(|lane| self.values[lane] == first) {
            return Some((None, 0));
        }
        arms.iter()
            .find(|arm| arm.0 & lanes == lanes)
            .map(|arm| (Some(arm.1), self.bank.terms[arm.1].cost()))
    }

    fn arm_expr(&self, term: Option<usize>, lanes: Mask) -> Option<Expr> {
        term.map(|term| self.bank.expr(term)).or_else(|| self.constant_on(lanes))
    }

    /// Each condition, with the lanes on its two sides.
    fn splits(&self) -> impl Iterator<Item = (usize, [Mask; 2])> {
        let sides = |(index, term): (usize, &Term)| {
            let yes = mask_of(|lane| term.values[lane] == 1);
            (index, [self.care & yes, self.care & !yes])
        };
        self.operands(1).map(sides).filter(|split| !split.1.contains(&0))
    }

    fn selects(&self) -> Vec<Expr> {
        let arms = self.arms();
        let priced = |(test, sides): (usize, [Mask; 2])| {
            let (yes, no) = (self.arm(&arms, sides[0])?, self.arm(&arms, sides[1])?);
            let costs = [self.bank.terms[test].cost(), yes.1, no.1];
            // The three may share the pattern's ops.
            (costs.iter().max() < Some(&self.max_cost))
                .then(|| (costs.iter().sum::<usize>(), test, [yes.0, no.0], sides))
        };
        let mut found: Vec<_> = self.splits().take(100 * MAX_PAIRED).filter_map(priced).collect();
        found.sort_by_key(|select| select.0);
        let built = |(_, test, [yes, no], sides): (usize, usize, [Option<usize>; 2], [Mask; 2])| {
            let (yes, no) = (self.arm_expr(yes, sides[0])?, self.arm_expr(no, sides[1])?);
            Some(Expr::op(Op::Select, [self.bank.expr(test), yes, no]))
        };
        found.into_iter().take(MAX_FORMS).filter_map(built).collect()
    }

    /// One op on what is a goal of its own: an extension, two halves, a sum with a part, or a select.
    fn nested(&self, nesting: u32) -> Vec<Expr> {
        let solve = |goal: Self, spent: usize| {
            let forms =
                Goal { max_cost: self.max_cost.saturating_sub(spent), ..goal }.forms(nesting);
            forms.into_iter().sorted_by_key(|form| form.ops().count()).take(3)
        };
        let mut forms = Vec::new();
        for &width in self.bank.widths.iter().filter(|&&width| width < self.width) {
            let values = self.values.map(|value| value & ones(width));
            let extended =
                |op| lanes::apply(Head::Op(op, Flags::NONE), width, self.width, &values, &values);
            let extensions = [Op::ZExt, Op::SExt].map(|op| (op, extended(op)));
            if let Some(&(op, _)) = extensions.iter().find(|it| self.is_met(|lane| it.1[lane])) {
                let narrow = solve(Goal { values, width, ..*self }, 1);
                forms.extend(narrow.map(|form| Expr::cast(op, form, self.width)));
            }
        }
        if self.bank.has_halves && self.width == 2 * HALF {
            let [low, high] = [0, HALF].map(|by| {
                let values = self.values.map(|value| value >> by & ones(HALF));
                solve(Goal { values, width: HALF, ..*self }, 0).next()
            });
            forms.extend(high.zip(low).map(|(high, low)| Expr::joined(high, low)));
        }
        // A wider part is summed before it is cut.
        for (index, term) in self.bank.parts.clone().map(|index| (index, &self.bank.terms[index])) {
            if self.width == 1 || term.width < self.width || term.cost() > 0 {
                continue;
            }
            let mut known = self.bank.expr(index);
            if term.width > self.width {
                known = Expr::cast(Op::Trunc, known, self.width);
            }
            for op in [Op::Add, Op::Sub, Op::Xor] {
                let values = self.remainder(op, &term.values.map(|value| value & ones(self.width)));
                let rest = solve(Goal { values, ..*self }, 1);
                forms.extend(rest.map(|form| Expr::op(op, [form, known.clone()])));
            }
        }
        let (arms, mut tries) = (self.arms(), 0);
        for (test, sides) in self.splits().take_while(|split| split.0 < self.bank.simple.end) {
            for known in [0, 1] {
                let Some((arm, cost)) = self.arm(&arms, sides[known]) else { continue };
                let spent = 1 + self.bank.terms[test].cost().max(cost);
                // Any constant fits a side with a lane or two.
                let is_telling =
                    test < self.bank.parts.end || cost == 0 && sides[known].count_ones() > 5;
                if tries == MAX_SPLITS || spent >= self.max_cost || !is_telling {
                    continue;
                }
                tries += 1;
                for other in solve(Goal { care: sides[1 - known], ..*self }, spent) {
                    let Some(arm) = self.arm_expr(arm, sides[known]) else { continue };
                    let [yes, no] = if known == 0 { [arm, other] } else { [other, arm] };
                    forms.push(Expr::op(Op::Select, [self.bank.expr(test), yes, no]));
                }
            }
        }
        forms
    }
}

/// Of an odd number, modulo 2 to the 64, by Newton's method.
fn inverse(odd: u64) -> u64 {
    (0..5).fold(odd, |guess, _| guess.wrapping_mul(2u64.wrapping_sub(odd.wrapping_mul(guess))))
}
