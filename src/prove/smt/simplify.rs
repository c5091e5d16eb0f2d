//! Local identities, applied as terms are made, so that what is spelled differently is often one term.

use std::collections::BTreeMap;

use smallvec::SmallVec;

use super::{Kind, Node, Term, Terms, fold, ones};

/// How many parts of two sums are looked at to compare them.
const MAX_SUMMANDS: usize = 48;

impl Terms {
    pub fn make(&self, kind: Kind, width: u32, args: &[Term]) -> Term {
        use Kind::*;
        if let Label(_) = kind {
            return self.intern(kind, width, args);
        }
        let values: Option<SmallVec<[u128; 4]>> = args.iter().map(|&arg| self.value(arg)).collect();
        let operand_width = args.last().map_or(width, |&last| self.width(last));
        if let Some(value) = values.and_then(|values| fold(kind, width, operand_width, &values)) {
            return self.constant(value, width);
        }
        let mut args: SmallVec<[Term; 4]> = args.into();
        if matches!(kind, And | Or | Xor | Add | Mul | Eq | UMulOverflows | SMulOverflows) {
            args.sort_unstable_by_key(|&arg| (self.value(arg).is_some(), arg));
        }
        let simpler = match (kind, &args[..]) {
            (Not, &[a]) => self.negated(a),
            (Ite, &[condition, then, otherwise]) => self.simpler_ite(condition, then, otherwise),
            (Extract(low), &[a]) => self.simpler_extract(a, low, width),
            (Concat, &[high, low]) => self.simpler_concat(high, low),
            (_, &[a, b]) => self.simpler_binary(kind, a, b),
            _ => None,
        };
        simpler.unwrap_or_else(|| self.intern(kind, width, &args))
    }

    /// `x`, if `a` is `not x`.
    pub fn negated(&self, a: Term) -> Option<Term> {
        (self.kind(a) == Kind::Not).then(|| self.args(a)[0])
    }

    fn simpler_binary(&self, kind: Kind, a: Term, b: Term) -> Option<Term> {
        use Kind::*;
        let width = self.width(a);
        let opposite = self.negated(a) == Some(b) || self.negated(b) == Some(a);
        let full = self.value(b) == Some(ones(width));
        Some(match (kind, self.value(b)) {
            (Or | Xor | Add | Sub | Shl | LShr | AShr, Some(0)) | (Mul, Some(1)) => a,
            (And | Mul, Some(0)) => b,
            (UMulOverflows | SMulOverflows | Ult, Some(0)) => Term::FALSE,
            (UMulOverflows, Some(1)) => Term::FALSE,
            (SMulOverflows, Some(1)) if width > 1 => Term::FALSE,
            (And, _) if full || a == b => a,
            (Or, _) if full || a == b => b,
            (Xor, _) if full => self.not(a),
            (Xor | Sub, _) if a == b => self.like(a, 0),
            (And, _) if opposite => self.like(a, 0),
            (Or, _) if opposite => self.like(a, u128::MAX),
            (And | Or, _) if self.kind(b) == kind && self.args(b).contains(&a) => b,
            (Eq, _) if a == b => Term::TRUE,
            (Eq, _) if width == 1 => self.not(self.xor(a, b)),
            (Eq, None) if let Some(distance) = self.constant_distance(a, b) => {
                self.constant((distance == 0).into(), 1)
            }
            (Ult | Slt, _) if a == b => Term::FALSE,
            (Slt, Some(0)) => self.sign(a),
            (Sub, Some(value)) => self.add(a, self.like(a, value.wrapping_neg())),
            (Mul, Some(value)) if value.is_power_of_two() => {
                self.binary(Shl, a, self.like(a, value.ilog2().into()))
            }
            (Add | And | Or | Xor, Some(_)) if self.kind(a) == kind => {
                let inner = self.args(a);
                self.value(inner[1])?;
                self.binary(kind, inner[0], self.binary(kind, inner[1], b))
            }
            (Eq, Some(_)) if self.kind(a) == Ite => {
                let arms = self.args(a);
                self.value(arms[1]).and(self.value(arms[2]))?;
                self.ite(arms[0], self.eq(arms[1], b), self.eq(arms[2], b))
            }
            _ => return None,
        })
    }

    /// `a - b`, if all terms of the two sums cancel. The newest is opened first, so shared ones never are.
    fn constant_distance(&self, a: Term, b: Term) -> Option<u128> {
        let is_sum = |term| matches!(self.kind(term), Kind::Add | Kind::Sub);
        (is_sum(a) || is_sum(b)).then_some(())?;
        let (mut parts, mut distance) = (BTreeMap::from([(a, 1), (b, u128::MAX)]), 0_u128);
        for _ in 0..MAX_SUMMANDS {
            let Some((term, factor)) = parts.pop_last() else {
                return Some(distance & ones(self.width(a)));
            };
            let Node { kind, args, .. } = self.node(term);
            let signs = match kind {
                _ if factor == 0 => continue,
                Kind::Constant(value) => {
                    distance = distance.wrapping_add(value.wrapping_mul(factor));
                    continue;
                }
                Kind::Add => [factor, factor],
                Kind::Sub => [factor, factor.wrapping_neg()],
                _ => return None,
            };
            for (arg, factor) in args.into_iter().zip(signs) {
                let sum = parts.entry(arg).or_default();
                *sum = sum.wrapping_add(factor);
            }
        }
        None
    }

    fn simpler_ite(&self, condition: Term, then: Term, otherwise: Term) -> Option<Term> {
        if let Some(inverse) = self.negated(condition) {
            return Some(self.ite(inverse, otherwise, then));
        }
        let arm = |term: Term, side: usize| match self.node(term) {
            Node { kind: Kind::Ite, args, .. } if args[0] == condition => args[side],
            _ => term,
        };
        Some(match (condition, arm(then, 1), arm(otherwise, 2)) {
            (Term::TRUE, ..) => then,
            (Term::FALSE, ..) => otherwise,
            (_, a, b) if a == b => a,
            (_, Term::TRUE, b) => self.or(condition, b),
            (_, Term::FALSE, b) => self.and(self.not(condition), b),
            (_, a, Term::TRUE) => self.implies(condition, a),
            (_, a, Term::FALSE) => self.and(condition, a),
            (_, a, b) => self.intern(Kind::Ite, self.width(a), &[condition, a, b]),
        })
    }

    fn simpler_extract(&self, a: Term, low: u32, width: u32) -> Option<Term> {
        let Node { kind, width: whole, args } = self.node(a);
        let below = args.last().map_or(0, |&last| self.width(last));
        Some(match kind {
            _ if width == whole => a,
            Kind::Extract(start) => self.extract(args[0], start + low, width),
            Kind::Concat | Kind::SignExtend if low + width <= below => {
                self.extract(*args.last()?, low, width)
            }
            Kind::Concat if low >= below => self.extract(args[0], low - below, width),
            _ => return None,
        })
    }

    fn simpler_concat(&self, high: Term, low: Term) -> Option<Term> {
        let (high, low) = (self.node(high), self.node(low));
        match (high.kind, low.kind) {
            (Kind::Extract(upper), Kind::Extract(start))
                if high.args == low.args && upper == start + low.width =>
            {
                Some(self.extract(low.args[0], start, high.width + low.width))
            }
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::super::{Answer, Cases, Precision, Query, Solver, blast};
    use super::Kind::*;
    use super::*;

    const BINARY: [Kind; 13] =
        [And, Or, Xor, Add, Sub, Mul, UDiv, SDiv, URem, SRem, Shl, LShr, AShr];
    const TESTS: [Kind; 5] = [Eq, Ult, Slt, UMulOverflows, SMulOverflows];

    /// Makes random terms twice: as they are drawn, and simplified.
    struct TermPairs {
        t: Terms,
        seed: u64,
        variables: Vec<Term>,
    }

    impl TermPairs {
        fn new(seed: u64) -> Self {
            let t = Terms::new();
            Self { variables: (1..=4).map(|width| t.fresh(width)).collect(), t, seed }
        }

        fn draw(&mut self, below: usize) -> usize {
            self.seed =
                self.seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            (self.seed >> 33) as usize % below
        }

        fn term(&mut self, width: u32, depth: u32) -> [Term; 2] {
            let other = 1 + self.draw(4) as u32;
            let (kind, widths) = match self.draw(12) {
                choice if depth == 0 && choice < 6 => {
                    return [self.variables[width as usize - 1]; 2];
                }
                _ if depth == 0 => (Constant(self.draw(1 << width) as u128), vec![]),
                0 => ([Not, CountOnes, TrailingZeros, Reverse(1)][self.draw(4)], vec![width]),
                1 | 2 => (Ite, vec![1, width, width]),
                3 if other > width => {
                    (Extract(self.draw((other - width + 1) as usize) as u32), vec![other])
                }
                4 if other < width => (Concat, vec![width - other, other]),
                5 if other < width => (SignExtend, vec![other]),
                6..=8 if width == 1 => (TESTS[self.draw(TESTS.len())], vec![other; 2]),
                _ => (BINARY[self.draw(BINARY.len())], vec![width; 2]),
            };
            let operand = |width| {
                let depth = self.draw(depth as usize) as u32;
                self.term(width, depth).into()
            };
            let (plain, simple): (Vec<Term>, Vec<Term>) = widths.into_iter().map(operand).unzip();
            [self.t.intern(kind, width, &plain), self.t.make(kind, width, &simple)]
        }
    }

    #[test]
    fn the_solver_agrees_with_folding_and_simplifying() {
        let solver = Solver::find(None).unwrap();
        for seed in 0..60 {
            let mut random = TermPairs::new(seed);
            let pairs: Vec<[Term; 2]> =
                (0..200).map(|index| random.term(1 + index % 4, 4)).collect();
            let t = &random.t;
            let same = pairs
                .iter()
                .fold(Term::TRUE, |all, pair| t.intern(And, 1, &[all, t.intern(Eq, 1, pair)]));
            let query = Query { formulas: vec![t.intern(Not, 1, &[same])], ..Query::default() };
            assert_eq!(
                solver.check(t, &query, Duration::from_secs(60)).unwrap(),
                Answer::Impossible,
                "seed {seed}"
            );
        }
    }

    #[test]
    fn diagrams_and_cases_agree_with_trying_every_input() {
        let (mut possible, mut impossible) = (0, 0);
        for seed in 0..1500 {
            let mut random = TermPairs::new(seed);
            let width = 1 + seed as u32 % 4;
            let ([term, _], number) = (random.term(width, 5), random.draw(16) as u128);
            let (terms, variables) = (&random.t, &random.variables[..]);
            let formula = terms.is(term, number);
            let cone = terms.cone(&[formula], |_| false);
            let holds_for = |input: u128| {
                let mut values = rustc_hash::FxHashMap::default();
                values.extend(variables.iter().copied().zip([0, 1, 3, 6].map(|low| input >> low)));
                for &part in &cone {
                    let Node { kind, width, args } = terms.node(part);
                    let below = args.last().map_or(width, |&last| terms.width(last));
                    let args: SmallVec<[u128; 3]> = args.iter().map(|arg| values[arg]).collect();
                    let value = fold(kind, width, below, &args).unwrap_or_else(|| values[&part]);
                    values.insert(part, value & ones(width));
                }
                values[&formula] == 1
            };
            let (fuel, fallback) = (&mut { u64::MAX }, &mut |_, _: &mut u64| Ok(Answer::Unknown));
            match (Cases { terms, variables, fuel, fallback }).decide(formula).unwrap() {
                Answer::Impossible => {
                    impossible += 1;
                    assert!(!(0..1 << 10).any(holds_for), "seed {seed}");
                }
                Answer::Possible(values) => {
                    possible += 1;
                    assert!(holds_for(
                        values[0] | values[1] << 1 | values[2] << 3 | values[3] << 6
                    ));
                }
                Answer::Unknown => {
                    assert!(cone.iter().any(|&part| blast::is_opaque(terms, part)), "seed {seed}");
                }
            }
        }
        assert!(possible > 200 && impossible > 200, "{possible}, {impossible}");
    }

    #[test]
    fn linear_arithmetic_agrees_with_folding() {
        let solver = Solver::find(None).unwrap();
        for seed in 0..60 {
            let mut random = TermPairs::new(seed);
            let terms: Vec<Term> = (0..100).map(|index| random.term(1 + index % 4, 3)[0]).collect();
            let numbers = [0; 4].map(|_| random.draw(16) as u128);
            let t = &random.t;
            let inputs = random
                .variables
                .iter()
                .zip(numbers)
                .map(|(&variable, number)| (variable, t.like(variable, number)))
                .collect();
            let is_folded = |&term: &Term| t.intern(Eq, 1, &[term, t.substitute(term, &inputs)]);
            let formulas = random.variables.iter().chain(&terms).map(is_folded).collect();
            let exact = [false, true].map(|signed| Precision::Arithmetic { signed });
            let precision = [Precision::Linear, exact[0], exact[1]][seed as usize % 3];
            let query = Query { formulas, precision, ..Query::default() };
            let answer = solver.check(t, &query, Duration::from_secs(60)).unwrap();
            assert_eq!(answer, Answer::Possible(Vec::new()), "seed {seed}");
        }
    }
}
