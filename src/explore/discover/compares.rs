//! The ways of reaching a boolean goal with a compare.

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
        for &width in self.bank.widths.iter().filter(|&&width| width > 1) {
            for (index, term) in self.operands(width) {
                for (inside, is_signed) in
                    [(true, false), (false, false), (true, true), (false, true)]
                {
                    let (lanes, flip) = (
                        if inside { yes } else { self.care & !yes },
                        u64::from(is_signed) << (width - 1),
                    );
                    let (low, high) = members(lanes)
                        .map(|lane| term.values[lane] ^ flip)
                        .fold((u64::MAX, 0), |(low, high), value| {
                            (low.min(value), high.max(value))
                        });
                    let others = members(self.care & !lanes).map(|lane| term.values[lane] ^ flip);
                    if forms.len() >= 2 * MAX_FORMS
                        || others.clone().any(|value| (low..=high).contains(&value))
                    {
                        continue;
                    }
                    let (expr, less) =
                        (|| self.bank.expr(index), if is_signed { Pred::Slt } else { Pred::Ult });
                    let test = |expr: Expr, pred: Pred, bound: u64| {
                        expr.with(
                            Op::ICmp(if inside { pred } else { pred.inverse() }),
                            bound.into(),
                        )
                    };
                    if low == high && !is_signed {
                        forms.push(test(expr(), Pred::Eq, low));
                    }
                    if others.clone().all(|value| value > high) {
                        forms.push(test(expr(), less, (high + 1) ^ flip));
                    } else if low < high && others.clone().any(|value| value > high) {
                        forms.push(test(
                            expr().with(Op::Add, (low ^ flip).wrapping_neg().into()),
                            Pred::Ult,
                            high - low + 1,
                        ));
                    }
                }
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
                let open =
                    members(self.care).try_fold((1 << PREDICATES.len()) - 1, |open: Mask, lane| {
                        let (x, y) = (first.values[lane], second.values[lane]);
                        let signs_differ = usize::from((x ^ y) >> (first.width - 1) == 1);
                        let holds = holding[if x == y {
                            0
                        } else if x < y {
                            1 + signs_differ
                        } else {
                            4 - signs_differ
                        }];
                        Some(open & if self.values[lane] == 1 { holds } else { !holds })
                            .filter(|&open| open != 0)
                    });
                let preds = members(open.unwrap_or(0)).take(MAX_FORMS.saturating_sub(forms.len()));
                forms.extend(
                    preds
                        .filter_map(|pred| self.pair(Op::ICmp(PREDICATES[pred]), a, b))
                        .collect::<Vec<_>>(),
                );
            }
        }
        forms
    }

    /// A compare of two numbers of two words each, which a machine does with a borrow.
    pub(super) fn wide_compares(&self) -> Vec<Expr> {
        let terms = &self.bank.terms;
        let words = || {
            self.bank
                .parts
                .clone()
                .filter(|&index| terms[index].cost() == 0 && terms[index].width >= 8)
        };
        let pairs = || {
            words()
                .flat_map(|high| words().map(move |low| [high, low]))
                .filter(|&[high, low]| high != low && terms[high].width == terms[low].width)
        };
        let joined =
            |[high, low]: [usize; 2]| Expr::joined(self.bank.expr(high), self.bank.expr(low));
        let mut forms = Vec::new();
        for (a, b) in
            pairs().flat_map(|a| pairs().map(move |b| (a, b))).filter(|_| self.max_cost > 3)
        {
            let width = terms[a[0]].width;
            let value = |[high, low]: [usize; 2], lane: usize| {
                u128::from(terms[high].values[lane]) << width | u128::from(terms[low].values[lane])
            };
            for pred in [Pred::Ult, Pred::Ule, Pred::Slt, Pred::Sle]
                .into_iter()
                .filter(|_| terms[b[0]].width == width)
            {
                if self.is_met(|lane| {
                    eval::compare(pred, value(a, lane), value(b, lane), 2 * width).into()
                }) {
                    forms.push(Expr::compare(pred, joined(a), joined(b)));
                }
            }
        }
        forms
    }
}
