//! Shows two terms equal by multiplying both out, which takes a solver far longer.
//!
//! A truncation passes through sums and products. So does an extension, where they are known not to wrap.

use std::collections::BTreeMap;

use itertools::Itertools;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::counters::{Counter, Counters, TRIP_BITS};
use super::facts::Known;
use crate::ir::{Flags, Op};
use crate::prove::semantics::integer::compute;
use crate::prove::smt::{Kind, Node, Term, Terms, ones};

/// A term that lies deeper than this, or has more products, counts as a variable.
const MAX_DEPTH: u32 = 32;
const MAX_PRODUCTS: usize = 48;
const MAX_DEGREE: usize = 8;

/// The coefficient of each product of terms, modulo two to the width. None is zero.
#[derive(Clone, PartialEq, Eq)]
struct Polynomial {
    width: u32,
    products: BTreeMap<SmallVec<[Term; 2]>, u128>,
}

impl Polynomial {
    fn of(width: u32, parts: impl IntoIterator<Item = (SmallVec<[Term; 2]>, u128)>) -> Self {
        let mut products = BTreeMap::<_, u128>::new();
        for (factors, coefficient) in parts {
            let sum = products.entry(factors).or_default();
            *sum = sum.wrapping_add(coefficient) & ones(width);
        }
        products.retain(|_, coefficient| *coefficient != 0);
        Self { width, products }
    }

    fn atom(t: &Terms, term: Term) -> Self {
        let part = t.value(term).map_or(([term][..].into(), 1), |it| (SmallVec::new(), it));
        Self::of(t.width(term), [part])
    }

    fn scaled(self, factor: u128) -> Self {
        Self::of(self.width, self.products.into_iter().map(|it| (it.0, it.1.wrapping_mul(factor))))
    }

    fn combine(self, op: Op, other: Self) -> Self {
        let product = |(a, b): ((&SmallVec<_>, &u128), (&SmallVec<_>, &u128))| {
            (a.0.iter().merge(b.0).copied().collect(), a.1.wrapping_mul(*b.1))
        };
        match op {
            Op::Mul => Self::of(
                self.width,
                self.products.iter().cartesian_product(&other.products).map(product),
            ),
            Op::Sub => self.combine(Op::Add, other.scaled(u128::MAX)),
            _ => Self::of(self.width, self.products.into_iter().chain(other.products)),
        }
    }

    fn is_small(&self) -> bool {
        self.products.len() <= MAX_PRODUCTS && self.products.keys().all(|it| it.len() <= MAX_DEGREE)
    }

    /// Equal polynomials give the same term.
    fn term(&self, t: &Terms) -> Term {
        let product = |(factors, &coefficient): (&SmallVec<[Term; 2]>, &u128)| {
            let coefficient = t.constant(coefficient, self.width);
            factors.iter().fold(coefficient, |a, &b| t.binary(Kind::Mul, a, b))
        };
        self.products.iter().map(product).fold(t.constant(0, self.width), |a, b| t.add(a, b))
    }
}

/// Whether two terms have the same bits, given what is known.
pub fn are_equal(t: &Terms, known: &mut Known, counters: &Counters, [a, b]: [Term; 2]) -> bool {
    // A number that is not negative has both extensions, and either may be the one that passes.
    [true, false].into_iter().any(|prefers_signed| {
        let mut expander =
            Expander { t, known, counters, prefers_signed, depth: 0, done: FxHashMap::default() };
        expander.resized(a, false, t.width(a)) == expander.resized(b, false, t.width(a))
    })
}

struct Expander<'a, 'k> {
    t: &'a Terms,
    known: &'a mut Known<'k>,
    counters: &'a Counters,
    prefers_signed: bool,
    depth: u32,
    done: FxHashMap<(Term, bool, u32), Polynomial>,
}

impl Expander<'_, '_> {
    /// A term, truncated or extended to a width.
    fn resized(&mut self, term: Term, signed: bool, width: u32) -> Polynomial {
        let (t, is_extended) = (self.t, width > self.t.width(term));
        let signed =
            is_extended && if self.is_false(t.sign(term)) { self.prefers_signed } else { signed };
        if let Some(done) = self.done.get(&(term, signed, width)) {
            return done.clone();
        }
        self.depth += 1;
        let expanded = match is_extended {
            _ if self.depth > MAX_DEPTH => None,
            true => self.extended(term, signed, width),
            false => self.truncated(term, width),
        };
        self.depth -= 1;
        let result = expanded.filter(Polynomial::is_small);
        let result = result.unwrap_or_else(|| Polynomial::atom(t, t.resize(signed, term, width)));
        self.done.insert((term, signed, width), result.clone());
        result
    }

    fn is_false(&mut self, term: Term) -> bool {
        self.known.value(term) == Some(false)
    }

    /// The ops that a term may have been made by, since making it has simplified it.
    fn spellings(&self, term: Term) -> Vec<(Op, [Term; 2])> {
        let (t, Node { kind, width, args }) = (self.t, self.t.node(term));
        let &[a, b] = &args[..] else { return Vec::new() };
        match (kind, t.value(b)) {
            (Kind::Add, Some(it)) => {
                vec![(Op::Add, [a, b]), (Op::Sub, [a, t.like(b, it.wrapping_neg())])]
            }
            (Kind::Shl, Some(it)) if it < width.into() => {
                vec![(Op::Shl, [a, b]), (Op::Mul, [a, t.like(b, 1 << it)])]
            }
            (Kind::Add, _) => vec![(Op::Add, [a, b])],
            (Kind::Sub, _) => vec![(Op::Sub, [a, b])],
            (Kind::Mul, _) => vec![(Op::Mul, [a, b])],
            (Kind::Or, _) => vec![(Op::Or, [a, b])],
            _ => Vec::new(),
        }
    }

    /// A sum, a product or a shift. `no_wrap` is the flag that it must live up to.
    fn arithmetic(&mut self, term: Term, no_wrap: Flags, width: u32) -> Option<Polynomial> {
        let (t, signed) = (self.t, no_wrap == Flags::NSW);
        let (op, [a, b]) = self.spellings(term).into_iter().find(|&(op, args)| {
            let flag = if op == Op::Or { Flags::DISJOINT } else { no_wrap };
            compute(t, op, flag, &args, t.width(term)).is_some_and(|it| self.is_false(it.poison))
        })?;
        let left = self.resized(a, signed, width);
        Some(match op {
            Op::Shl => left.scaled(1 << t.value(b)?),
            _ => left.combine(op, self.resized(b, signed, width)),
        })
    }

    fn counter(&mut self, counter: Counter, signed: bool, width: u32) -> Option<Polynomial> {
        (width <= TRIP_BITS).then_some(())?;
        let [first, step] = [counter.first, counter.step].map(|it| self.resized(it, signed, width));
        let trips = self.resized(counter.trips, false, width);
        Some(first.combine(Op::Add, step.combine(Op::Mul, trips)))
    }

    fn truncated(&mut self, term: Term, width: u32) -> Option<Polynomial> {
        let (t, Node { kind, width: whole, args }) = (self.t, self.t.node(term));
        let constant = args.get(1).and_then(|&it| t.value(it));
        Some(match (kind, constant) {
            (Kind::Variable(_), _) => self.counter(*self.counters.all.get(&term)?, false, width)?,
            (Kind::Extract(0), _) => self.resized(args[0], false, width),
            (Kind::SignExtend, _) => self.resized(args[0], true, width),
            (Kind::Concat, _) if t.value(args[0]) == Some(0) => self.resized(args[1], false, width),
            (Kind::Not, _) => Polynomial::atom(t, t.constant(u128::MAX, width))
                .combine(Op::Sub, self.resized(args[0], false, width)),
            (Kind::And, Some(mask)) if mask == ones(mask.count_ones().max(1)) => {
                self.resized(t.extract(args[0], 0, mask.count_ones()), false, width)
            }
            // A shift up and part of the way back extends the low bits.
            (Kind::AShr | Kind::LShr, Some(down)) if t.kind(args[0]) == Kind::Shl => {
                let inner = t.args(args[0]);
                let up = t.value(inner[1]).filter(|up| (down..whole.into()).contains(up))?;
                let low = t.extract(inner[0], 0, whole - up as u32);
                self.resized(low, kind == Kind::AShr, width).scaled(1 << (up - down))
            }
            (Kind::Ite, _) => {
                let [a, b] = [args[1], args[2]].map(|it| self.resized(it, false, width).term(t));
                Polynomial::atom(t, t.ite(args[0], a, b))
            }
            _ => self.arithmetic(term, Flags::NONE, width)?,
        })
    }

    fn extended(&mut self, term: Term, signed: bool, width: u32) -> Option<Polynomial> {
        let (t, Node { kind, width: own, args }) = (self.t, self.t.node(term));
        let passed = match (kind, self.counters.all.get(&term)) {
            (_, Some(&it)) if it.never_wraps[usize::from(signed)] && self.is_false(it.poison) => {
                self.counter(it, signed, width)
            }
            (Kind::SignExtend, _) if signed => Some(self.resized(args[0], true, width)),
            (Kind::Concat, _) if t.value(args[0]) == Some(0) => {
                Some(self.resized(args[1], false, width))
            }
            _ => self.arithmetic(term, if signed { Flags::NSW } else { Flags::NUW }, width),
        };
        passed.or_else(|| {
            let canonical = self.resized(term, false, own).term(t);
            Some(Polynomial::atom(t, t.resize(signed, canonical, width)))
        })
    }
}

#[cfg(test)]
mod tests {
    use rand_xoshiro::SplitMix64;
    use rand_xoshiro::rand_core::{Rng, SeedableRng};

    use super::super::facts::Facts;
    use super::*;

    /// A term over variables of 2 and 3 bits. Adds to `poison` what its flags forbid.
    fn random(
        t: &Terms,
        rng: &mut SplitMix64,
        variables: &[Term],
        poison: &mut Vec<Term>,
        [width, depth]: [u32; 2],
    ) -> Term {
        let [choice, number, side] = [12, 64, 2].map(|below| rng.next_u32() % below);
        if depth == 0 {
            let variable = variables[number as usize % variables.len()];
            let leaves = [t.constant(number.into(), width), t.resize(side == 0, variable, width)];
            return leaves[usize::from(choice > 3)];
        }
        let mut operand = |width| random(t, rng, variables, poison, [width, depth - 1]);
        let amount = t.constant((number % width).into(), width);
        let (op, a, b) = match choice {
            0..=2 => return t.resize(side == 0, operand(2 + number % 4), width),
            3 => return t.not(operand(width)),
            4 => return t.ite(t.sign(variables[0]), operand(width), operand(width)),
            5 => (Op::Shl, operand(width), amount),
            6 => ([Op::AShr, Op::LShr][side as usize], operand(width), amount),
            _ => {
                let op = [Op::Add, Op::Sub, Op::Mul, Op::And, Op::Or][choice as usize - 7];
                (op, operand(width), operand(width))
            }
        };
        let flags = match op {
            Op::Or => Flags::DISJOINT,
            Op::And | Op::AShr | Op::LShr => Flags::NONE,
            _ => [Flags::NONE, Flags::NSW, Flags::NUW][number as usize % 3],
        };
        let result = compute(t, op, flags, &[a, b], width).unwrap();
        poison.push(result.poison);
        result.bits
    }

    #[test]
    fn a_term_equals_its_polynomial_on_every_input() {
        let mut changed = 0;
        for seed in 0..3000 {
            let (t, rng, mut poison) =
                (&Terms::new(), &mut SplitMix64::seed_from_u64(seed), vec![]);
            let variables = [t.fresh(2), t.fresh(3)];
            let term = random(t, rng, &variables, &mut poison, [5, 3]);
            poison.extend((seed % 4 == 0).then(|| t.sign(variables[1])));
            let defined = t.not(t.any(poison));
            let known = &mut Known::new(t, &Facts::default(), &[defined], 0);
            let (counters, prefers_signed) = (&Counters::default(), seed % 8 < 4);
            let mut expander =
                Expander { t, known, counters, prefers_signed, depth: 0, done: Default::default() };
            let expanded = expander.resized(term, false, 5).term(t);
            changed += usize::from(expanded != term);
            let claim = t.implies(defined, t.eq(term, expanded));
            for input in 0..32 {
                let holds = t.evaluate(claim, &variables, &[input & 3, input >> 2]);
                assert_eq!(holds, Some(1), "seed {seed}, input {input}");
            }
        }
        assert!(changed > 1000, "{changed}");
    }
}
