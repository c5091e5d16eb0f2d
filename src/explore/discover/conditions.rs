//! Learns the weakest condition on a transform's constants that keeps out every choice known to be wrong.

use std::collections::BTreeSet;

use fixedbitset::FixedBitSet;
use itertools::{Itertools, iproduct};

use super::constants::{Scale, Symbolic};
use crate::explore::transform::{Expr, Head, Input, Rng, Tested};
use crate::ir::{Checked, Op, Pred, eval};

/// Choices of constants at each scale.
const EXAMPLES: usize = 320;
const DRAWS: usize = 120;
const MAX_TESTS: usize = 3;
/// A condition with more terms fits the examples by chance, and helps no reader.
const MAX_SIZE: usize = 20;
const BEAM: usize = 16;
/// Each term of a condition must let in this share of the right choices to be worth its place.
const TERM_PENALTY: f64 = 0.016;

/// What the logarithm of the wrong choices that it still lets in weighs against a partial condition.
const WRONG_PENALTY: f64 = 0.06;

const ORDERS: [Pred; 8] = {
    use Pred::*;
    [Ult, Ule, Ugt, Uge, Slt, Sle, Sgt, Sge]
};

/// A compare of two terms, and the examples in which it holds.
struct Test {
    pred: Pred,
    terms: [usize; 2],
    size: usize,
    holds: FixedBitSet,
}

pub struct Learner<'a> {
    scales: &'a [Scale],
    terms: Vec<Expr>,
    /// The terms at each scale.
    scaled: Vec<Vec<Expr>>,
    tests: Vec<Test>,
    right: FixedBitSet,
    wrong: FixedBitSet,
}

fn holds(pred: Pred, [a, b]: [Option<u128>; 2], width: u32) -> bool {
    a.zip(b).is_some_and(|(a, b)| eval::compare(pred, a, b, width))
}

impl<'a> Learner<'a> {
    pub fn new(symbolic: &Symbolic, scales: &'a [Scale]) -> Self {
        let (terms, tests) = vocabulary(symbolic);
        let at_scale =
            |scale: &Scale| terms.iter().map(|it| it.rescaled(&|width| scale.of(width))).collect();
        let (scaled, (right, wrong)) = (scales.iter().map(at_scale).collect(), Default::default());
        let mut learner = Self { scales, terms, scaled, tests, right, wrong };
        let mut rng = Rng::default();
        for (index, scale) in scales.iter().enumerate() {
            let (transform, mut bases, mut seen) =
                (scale.apply(&symbolic.transform), vec![symbolic.origin.clone()], BTreeSet::new());
            for _ in 0..EXAMPLES {
                // Right choices are rare, and more lie near them.
                let constants = symbolic.vary(&bases[rng.below(bases.len())], scale, &mut rng);
                let tested = seen
                    .insert(constants.clone())
                    .then(|| transform.bound(&constants).test(&mut rng, DRAWS));
                if let Some(tested @ (Tested::Holds | Tested::Fails)) = tested {
                    learner.add(index, &constants, tested == Tested::Holds);
                    bases.extend((tested == Tested::Holds).then_some(constants));
                }
            }
        }
        learner
    }

    pub fn add(&mut self, scale: usize, constants: &Input, is_right: bool) {
        let values: Vec<Option<u128>> =
            self.scaled[scale].iter().map(|term| term.eval(constants)).collect();
        let example = self.right.len();
        let note = |examples: &mut FixedBitSet, is_member| {
            examples.grow(example + 1);
            examples.set(example, is_member);
        };
        for test in &mut self.tests {
            let width = self.scales[scale].of(self.terms[test.terms[0]].width);
            note(&mut test.holds, holds(test.pred, test.terms.map(|term| values[term]), width));
        }
        note(&mut self.right, is_right);
        note(&mut self.wrong, !is_right);
    }

    /// Tests that together keep out every wrong example, and let in at least this share of the right ones.
    pub fn conditions(&self, least_share: f64) -> Option<Vec<Expr>> {
        if self.wrong.is_clear() {
            return Some(Vec::new());
        }
        let all = self.right.count_ones(..).max(1) as f64;
        let share =
            |test: &Test, right: &FixedBitSet| test.holds.intersection_count(right) as f64 / all;
        let useful = self.tests.iter().filter(|test| share(test, &self.right) >= least_share);
        let tests = useful.unique_by(|test| &test.holds).collect_vec();
        let mut beam = vec![(Vec::<&Test>::new(), self.right.clone(), self.wrong.clone())];
        let mut best: Option<(f64, Vec<&Test>)> = None;
        for _ in 0..MAX_TESTS {
            let mut next = Vec::new();
            for (index, (chosen, right, wrong)) in beam.iter().enumerate() {
                let size: usize = chosen.iter().map(|test| test.size).sum();
                let wrong_before = wrong.count_ones(..);
                for &test in &tests {
                    let (share, wrong) = (share(test, right), test.holds.intersection_count(wrong));
                    let merit = share - TERM_PENALTY * (size + test.size) as f64;
                    if share < least_share
                        || size + test.size > MAX_SIZE
                        || wrong == wrong_before
                        || best.as_ref().is_some_and(|best| best.0 >= merit)
                    {
                        continue;
                    }
                    if wrong == 0 {
                        best = Some((merit, [&chosen[..], &[test]].concat()));
                    } else {
                        next.push((merit - WRONG_PENALTY * (wrong as f64).ln(), index, test));
                    }
                }
            }
            next.sort_by(|a, b| b.0.total_cmp(&a.0));
            let extended = next.into_iter().map(|(_, index, test)| {
                let (chosen, right, wrong) = &beam[index];
                ([&chosen[..], &[test]].concat(), &test.holds & right, &test.holds & wrong)
            });
            beam = extended.unique_by(|it| (it.1.clone(), it.2.clone())).take(BEAM).collect();
        }
        let written = |test: &Test| match test.terms.map(|term| self.terms[term].clone()) {
            [overflows, _] if overflows.width == 1 => overflows.with(Op::Xor, 1),
            [a, b] => Expr::compare(test.pred, a, b),
        };
        Some(best?.1.into_iter().map(written).collect())
    }
}

/// Terms over the constants, and the compares of them that hold in the origin, the smallest first.
fn vocabulary(symbolic: &Symbolic) -> (Vec<Expr>, Vec<Test>) {
    let transform = &symbolic.transform;
    let reads_constant = |term: &Expr| transform.is_constant(term) && term.reads(&|_| true);
    let (mut terms, mut tests) = (vec![Expr::number(0, 1)], Vec::new());
    for width in transform.widths() {
        let atoms = symbolic.atoms(width);
        let computed = transform.exprs().flat_map(Expr::ops).filter(|part| part.width == width);
        let known =
            atoms.iter().chain(computed).filter(|it| reads_constant(it)).cloned().collect_vec();
        if known.iter().all(Expr::is_cast) {
            continue;
        }
        let mut simple = known.clone();
        for a in &known {
            let steps = [(Op::Add, 1), (Op::Xor, u128::MAX), (Op::Sub, 1)];
            simple.extend(steps.map(|(op, bits)| a.clone().with(op, bits)));
            let shifts = [(Op::Shl, 1), (Op::Shl, u128::MAX), (Op::LShr, u128::MAX)];
            simple.extend(
                shifts.map(|(op, bits)| Expr::op(op, [Expr::number(bits, width), a.clone()])),
            );
            let negated = Expr::op(Op::Sub, [Expr::number(0, width), a.clone()]);
            simple.extend([Expr::op(Op::And, [a.clone(), negated.clone()]), negated]);
            simple.extend([Op::Cttz, Op::Ctlz].map(|op| Expr::op(op, [a.clone()])));
            for b in known.iter().filter(|&b| b != a) {
                let ops = [Op::Add, Op::Sub, Op::And, Op::Or, Op::Xor, Op::Shl, Op::LShr, Op::URem];
                simple.extend(ops.map(|op| Expr::op(op, [a.clone(), b.clone()])));
                for kind in [Checked::UAdd, Checked::SAdd, Checked::SSub, Checked::UMul] {
                    tests.push((Pred::Eq, [terms.len(), 0]));
                    terms.push(Expr::new(Head::Field(kind, 1), [a.clone(), b.clone()]));
                }
            }
        }
        let mut bounds = known.clone();
        bounds.extend(atoms.iter().filter(|atom| !reads_constant(atom)).cloned());
        let widths = atoms.into_iter().filter(|atom| matches!(atom.head, Head::Width(_)));
        bounds.extend(widths.map(|bits| bits.with(Op::Sub, 1)));
        let simple = symbolic.distinct(simple, usize::MAX);
        let masked =
            iproduct!(&simple, &known).map(|(a, b)| Expr::op(Op::And, [a.clone(), b.clone()]));
        let counted = simple.iter().map(|a| Expr::op(Op::Ctpop, [a.clone()]));
        let complex = symbolic.distinct(masked.chain(counted).collect(), 400);
        let bounds_at = terms.len()..terms.len() + bounds.len();
        terms.extend(bounds);
        for (group, orders) in [(simple, &ORDERS[..]), (complex, &[])] {
            for term in group {
                let preds = [Pred::Eq, Pred::Ne].into_iter().chain(orders.iter().copied());
                let compares = preds.cartesian_product(bounds_at.clone());
                tests.extend(compares.map(|(pred, bound)| (pred, [terms.len(), bound])));
                terms.push(term);
            }
        }
    }
    let values: Vec<Option<u128>> = terms.iter().map(|term| term.eval(&symbolic.origin)).collect();
    tests.retain(|&(pred, pair)| holds(pred, pair.map(|term| values[term]), terms[pair[0]].width));
    let test = |(pred, pair): (Pred, [usize; 2])| Test {
        pred,
        terms: pair,
        size: 1 + terms[pair[0]].size() + terms[pair[1]].size(),
        holds: FixedBitSet::default(),
    };
    let tests = tests.into_iter().map(test).sorted_by_key(|test| test.size).collect();
    (terms, tests)
}
