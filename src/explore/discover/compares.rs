//! The ways of reaching a boolean goal with a compare.

use std::cmp::Ordering;

use itertools::{Itertools, iproduct};

use super::lanes::{Mask, mask_of, members};
use super::solve::{Goal, MAX_FORMS};
use crate::explore::transform::Expr;
use crate::ir::{Op, Pred, eval};

const PREDICATES: [Pred; 10] = {
    use Pred::*;
    [Eq, Ne, Ult, Ugt, Slt, Sgt, Ule, Uge, Sle, Sge]
};

impl Goal<'_> {
    /// A term against one constant, or between two.
    pub(super) fn thresholds(&self) -> Vec<Expr> {
        let yes = self.care & mask_of(|lane| self.values[lane] == 1);
        let mut forms = Vec::new();
        let terms =
            self.bank.widths.iter().filter(|&&width| width > 1).flat_map(|&it| self.operands(it));
        let ways = [(true, false), (false, false), (true, true), (false, true)];
        for ((index, term), (inside, is_signed)) in terms.cartesian_product(ways) {
            let lanes = if inside { yes } else { self.care & !yes };
            let flip = u64::from(is_signed) << (term.width - 1);
            let values = |lanes| members(lanes).map(|lane| term.values[lane] ^ flip);
            let (low, high) = values(lanes).minmax().into_option().unwrap_or((u64::MAX, 0));
            let others = || values(self.care & !lanes);
            if forms.len() >= 2 * MAX_FORMS || others().any(|value| (low..=high).contains(&value)) {
                continue;
            }
            let expr = || self.bank.expr(index);
            let test = |expr: Expr, pred: Pred, bound: u64| {
                expr.with(Op::ICmp(if inside { pred } else { pred.inverse() }), bound.into())
            };
            if low == high && !is_signed {
                forms.push(test(expr(), Pred::Eq, low));
            }
            if others().all(|value| value > high) {
                let less = if is_signed { Pred::Slt } else { Pred::Ult };
                forms.push(test(expr(), less, (high + 1) ^ flip));
            } else if low < high && others().any(|value| value > high) {
                let shifted = expr().with(Op::Add, (low ^ flip).wrapping_neg().into());
                forms.push(test(shifted, Pred::Ult, high - low + 1));
            }
        }
        forms
    }

    /// One of the pattern's parts against any term.
    pub(super) fn compares(&self) -> Vec<Expr> {
        // The predicates that hold, by how two values compare unsigned and signed.
        let holding = [[0, 0], [0, 1], [0, 3], [3, 0], [1, 0]].map(|[a, b]| {
            let holds = |index: usize| {
                PREDICATES.get(index).is_some_and(|&pred| eval::compare(pred, a, b, 2))
            };
            mask_of(holds)
        });
        let mut forms = Vec::new();
        for a in self.bank.parts.clone().filter(|&a| self.bank.terms[a].width > 1) {
            let first = &self.bank.terms[a];
            for (b, second) in self.operands(first.width).filter(|term| term.0 > a) {
                let narrow = |open: Mask, lane: usize| {
                    let (x, y) = (first.values[lane], second.values[lane]);
                    let signs_differ = usize::from((x ^ y) >> (first.width - 1) == 1);
                    let holds = match x.cmp(&y) {
                        Ordering::Equal => holding[0],
                        Ordering::Less => holding[1 + signs_differ],
                        Ordering::Greater => holding[4 - signs_differ],
                    };
                    Some(open & if self.values[lane] == 1 { holds } else { !holds })
                        .filter(|&it| it != 0)
                };
                let open = members(self.care).try_fold((1 << PREDICATES.len()) - 1, narrow);
                for pred in members(open.unwrap_or(0)).take(MAX_FORMS.saturating_sub(forms.len())) {
                    forms.extend(self.pair(Op::ICmp(PREDICATES[pred]), a, b));
                }
            }
        }
        forms
    }

    /// A compare of two numbers of two words each, which a machine does with a borrow.
    pub(super) fn wide_compares(&self) -> Vec<Expr> {
        let terms = &self.bank.terms;
        let is_word = |&index: &usize| terms[index].cost() == 0 && terms[index].width >= 8;
        let words = self.bank.parts.clone().filter(|it| self.max_cost > 3 && is_word(it));
        let pairs = iproduct!(words.clone(), words).filter(|&(high, low)| high != low);
        let pairs =
            pairs.filter(|&(high, low)| terms[high].width == terms[low].width).collect_vec();
        let joined = |(high, low)| Expr::joined(self.bank.expr(high), self.bank.expr(low));
        let mut forms = Vec::new();
        for (&a, &b, pred) in
            iproduct!(&pairs, &pairs, [Pred::Ult, Pred::Ule, Pred::Slt, Pred::Sle])
        {
            let width = terms[a.0].width;
            let value = |(high, low): (usize, usize), lane: usize| {
                u128::from(terms[high].values[lane]) << width | u128::from(terms[low].values[lane])
            };
            let outcome = |lane| eval::compare(pred, value(a, lane), value(b, lane), 2 * width);
            if terms[b.0].width == width && self.is_met(|lane| outcome(lane).into()) {
                forms.push(Expr::compare(pred, joined(a), joined(b)));
            }
        }
        forms
    }
}
