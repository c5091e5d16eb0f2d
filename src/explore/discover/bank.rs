//! Small expressions over a pattern's parts, one for each distinct behaviour on the test inputs.

use std::collections::BTreeSet;
use std::hash::BuildHasher;
use std::ops::Range;

use itertools::{Itertools, iproduct};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::lanes::{self, LANES, Lanes, ones};
use super::pattern::{HALF, Pattern};
use crate::explore::transform::{Expr, Head, Input, casts};
use crate::ir::{Checked, Flags, Op, Pred};
use crate::rules::spelling::arity;

const ADDITIVE: [Op; 2] = [Op::Add, Op::Sub];
const BITWISE: [Op; 3] = [Op::And, Op::Or, Op::Xor];
const SHIFTS: [Op; 3] = [Op::Shl, Op::LShr, Op::AShr];
const COMPARES: [Op; 6] = {
    use Pred::*;
    [Op::ICmp(Eq), Op::ICmp(Ne), Op::ICmp(Ult), Op::ICmp(Ugt), Op::ICmp(Slt), Op::ICmp(Sgt)]
};
const OTHERS: [Op; 5] = [Op::UMin, Op::UMax, Op::SMin, Op::SMax, Op::Mul];
/// Tried on the pattern's own parts alone.
const UNCOMMON: [Op; 8] = {
    use Op::*;
    use Pred::*;
    [UAddSat, USubSat, SAddSat, SSubSat, ICmp(Ule), ICmp(Uge), ICmp(Sle), ICmp(Sge)]
};
const DIVISIONS: [Op; 4] = [Op::UDiv, Op::URem, Op::SDiv, Op::SRem];
const CHECKED: [Checked; 5] =
    [Checked::UAdd, Checked::SAdd, Checked::SSub, Checked::UMul, Checked::SMul];
const MAX_DERIVED_CONSTANTS: usize = 48;

enum Recipe {
    Part(Box<Expr>),
    /// An op of one operand names it twice.
    Apply(Head, [usize; 2]),
}

pub struct Term {
    recipe: Recipe,
    pub width: u32,
    new_ops: u8,
    /// The pattern's ops that it keeps alive, one bit each.
    reused: u32,
    cost: u8,
    pub values: Lanes,
}

impl Term {
    fn new(recipe: Recipe, width: u32, new_ops: u8, reused: u32, values: Lanes) -> Self {
        Self { recipe, width, new_ops, reused, cost: new_ops + reused.count_ones() as u8, values }
    }

    #[inline]
    pub fn cost(&self) -> usize {
        self.cost.into()
    }

    pub fn cost_with(&self, other: &Self) -> usize {
        usize::from(self.new_ops + other.new_ops)
            + (self.reused | other.reused).count_ones() as usize
    }
}

#[derive(Default)]
pub struct Bank {
    pub terms: Vec<Term>,
    /// The pattern's own constants come first, then those made from them, then its other parts.
    own_constants: Range<usize>,
    pub parts: Range<usize>,
    /// The terms with one new op.
    pub simple: Range<usize>,
    pub widths: Vec<u32>,
    /// The halves of the pattern's widest parts are parts too.
    pub has_halves: bool,
    /// Divisions are tried only in the place of one.
    pub divides: bool,
    by_values: FxHashMap<u64, usize>,
    by_width: FxHashMap<u32, Vec<usize>>,
    max_cost: usize,
    max_terms: usize,
}

fn key(width: u32, values: &Lanes) -> u64 {
    FxBuildHasher.hash_one((width, values))
}

impl Bank {
    /// At depth 0 terms have one new op; beyond, as many as `max_terms` has room for.
    pub fn new(
        pattern: &Pattern,
        inputs: &[Input],
        max_cost: usize,
        depth: u32,
        max_terms: usize,
    ) -> Self {
        let (expr, mut widths) = (&pattern.transform.left, pattern.transform.widths());
        let is_wide = widths.contains(&(2 * HALF));
        let has_halves = is_wide && pattern.has_halves;
        if (has_halves || is_wide && depth > 0) && !widths.contains(&HALF) {
            widths.push(HALF);
        }
        let divides = expr.ops().any(|part| part.plain_op().is_some_and(Op::is_division));
        widths.push(1);
        let mut bank = Self { widths, has_halves, divides, max_cost, max_terms, ..Self::default() };
        let number = |part: &Expr| Some(lanes::signed(part.as_number()? as u64, part.width) as u64);
        let own: BTreeSet<u64> = expr.parts().into_iter().filter_map(number).collect();
        bank.add_constants([0, 1, u64::MAX].into_iter().chain(own.iter().copied()));
        bank.add_constants(own.iter().filter(|_| has_halves).map(|number| number >> HALF));
        bank.own_constants = 0..bank.terms.len();
        bank.add_constants(derived(&own, depth).into_iter().take(MAX_DERIVED_CONSTANTS));
        let start = bank.terms.len();
        let dying: Vec<&Expr> = expr.ops().filter(|part| !pattern.is_kept(part)).collect();
        let parts = [expr].into_iter().chain(&pattern.kept).flat_map(Expr::parts);
        for part in parts.filter(|&part| part != expr && part.as_number().is_none()) {
            let inner = part.parts();
            let reused = dying.iter().positions(|op| inner.contains(op)).map(|bit| 1 << bit).sum();
            let mut views = vec![part.clone()];
            if has_halves && part.width == 2 * HALF {
                let halves = [part.clone(), part.clone().with(Op::LShr, HALF.into())];
                views.extend(halves.map(|half| Expr::cast(Op::Trunc, half, HALF)));
            }
            for view in views {
                let values = lanes::of(&view.plain(), inputs);
                let (width, recipe) = (view.width, Recipe::Part(Box::new(view)));
                bank.add(Term::new(recipe, width, 0, reused, values));
            }
        }
        bank.parts = start..bank.terms.len();
        bank.grow(bank.parts.clone(), 0..bank.parts.end, true);
        bank.simple = bank.parts.end..bank.terms.len();
        let mut last = bank.simple.clone();
        for _ in 0..depth {
            let end = bank.terms.len();
            bank.grow(last.clone(), bank.parts.clone(), false);
            bank.grow(last, bank.own_constants.clone(), false);
            last = end..bank.terms.len();
        }
        bank
    }

    pub fn find(&self, width: u32, values: &Lanes) -> Option<usize> {
        self.by_values.get(&key(width, values)).copied()
    }

    /// Those that are no constants and have this width, with their indices.
    pub fn of_width(&self, width: u32) -> impl Iterator<Item = (usize, &Term)> + Clone {
        let indices = self.by_width.get(&width).map_or(&[][..], Vec::as_slice);
        let first = indices.partition_point(|&index| index < self.parts.start);
        indices[first..].iter().map(|&index| (index, &self.terms[index]))
    }

    pub fn expr(&self, index: usize) -> Expr {
        let term = &self.terms[index];
        match term.recipe {
            Recipe::Part(ref expr) => (**expr).clone(),
            Recipe::Apply(head, args) => {
                let count = if let Head::Op(op, _) = head { arity(op) } else { 2 };
                let args = args[..count].iter().map(|&arg| self.expr(arg));
                Expr { args: args.collect(), ..Expr::leaf(head, term.width) }
            }
        }
    }

    fn add(&mut self, term: Term) {
        let known = self.by_values.entry(key(term.width, &term.values)).or_insert(self.terms.len());
        if self.terms.get(*known).is_none_or(|known| term.cost() < known.cost()) {
            *known = self.terms.len();
            self.by_width.entry(term.width).or_default().push(self.terms.len());
            self.terms.push(term);
        }
    }

    fn add_constants(&mut self, numbers: impl Iterator<Item = u64>) {
        for (number, width) in numbers.cartesian_product(self.widths.clone()) {
            let bits = number & ones(width);
            let recipe = Recipe::Part(Box::new(Expr::number(bits.into(), width)));
            self.add(Term::new(recipe, width, 0, 0, [bits; LANES]));
        }
    }

    fn apply(&mut self, head: Head, width: u32, [a, b]: [usize; 2]) {
        let (first, second) = (&self.terms[a], &self.terms[b]);
        let is_shift = matches!(head, Head::Op(op, _) if op.is_shift());
        if is_shift && b < self.parts.start && second.values[0] >= first.width.into() {
            return;
        }
        let values = lanes::apply(head, first.width, width, &first.values, &second.values);
        let new_ops = 1 + first.new_ops + if a == b { 0 } else { second.new_ops };
        if values.iter().any(|&value| value != values[0]) {
            let reused = first.reused | second.reused;
            self.add(Term::new(Recipe::Apply(head, [a, b]), width, new_ops, reused, values));
        }
    }

    fn apply_each(&mut self, ops: &[Op], width: u32, args: [usize; 2]) {
        ops.iter().for_each(|&op| self.apply(Head::Op(op, Flags::NONE), width, args));
    }

    /// Adds each op of a term of `firsts` and one of `seconds`, the cheapest first.
    fn grow(&mut self, firsts: Range<usize>, seconds: Range<usize>, is_thorough: bool) {
        let cost = |&a: &usize| self.terms[a].cost();
        let firsts = firsts.filter(|a| cost(a) < self.max_cost).sorted_by_key(cost);
        // What comes after this still gets a share.
        let room = self.terms.len() + self.max_terms.saturating_sub(self.terms.len()) * 2 / 3;
        let widths = self.widths.clone();
        for a in firsts {
            let from = self.terms[a].width;
            if !is_thorough && self.terms.len() >= room {
                return;
            }
            for &to in widths.iter().filter(|&&to| to != from) {
                self.apply_each(casts(from, to), to, [a, a]);
            }
            if is_thorough && from > 1 {
                let ops = [Op::Abs, Op::Ctlz, Op::Cttz, Op::Ctpop, Op::Bswap];
                self.apply_each(&ops[..if from.is_multiple_of(16) { 5 } else { 4 }], from, [a, a]);
            }
            for b in seconds.clone() {
                if self.terms[b].width != from
                    || self.terms[a].cost_with(&self.terms[b]) >= self.max_cost
                {
                    continue;
                }
                let is_part = is_thorough && from > 1 && self.parts.contains(&b);
                let uncommon = &UNCOMMON[..if is_part { 8 } else { 2 * usize::from(is_thorough) }];
                let all: [&[Op]; 6] = [&ADDITIVE, &BITWISE, &SHIFTS, &COMPARES, &OTHERS, uncommon];
                for &op in all[if from == 1 { 1..2 } else { 0..6 }].iter().copied().flatten() {
                    self.apply_each(
                        &[op],
                        if matches!(op, Op::ICmp(_)) { 1 } else { from },
                        [a, b],
                    );
                    if op == Op::Sub || op.is_shift() {
                        self.apply_each(&[op], from, [b, a]);
                    }
                }
                let is_divisor =
                    b < self.parts.start && lanes::signed(self.terms[b].values[0], from) > 1;
                if self.divides && is_divisor && (is_thorough || self.own_constants.contains(&b)) {
                    self.apply_each(&DIVISIONS[..if is_thorough { 4 } else { 2 }], from, [a, b]);
                }
                if is_part {
                    for kind in CHECKED {
                        self.apply(Head::Field(kind, 1), 1, [a, b]);
                    }
                    for &to in widths.iter().filter(|&&to| to > 1) {
                        self.apply_each(&[Op::UCmp, Op::SCmp], to, [a, b]);
                    }
                }
            }
        }
    }
}

/// Constants that a rewrite of an expression with these is likely to need, the likeliest first.
fn derived(own: &BTreeSet<u64>, depth: u32) -> Vec<u64> {
    let shifted = |a: u64, by: u64| if by < 64 { [a << by, a >> by] } else { [0; 2] };
    let mut numbers = Vec::new();
    for &a in own {
        numbers.extend([a.wrapping_neg(), !a, a.wrapping_sub(1), a.wrapping_add(1)]);
    }
    for (&a, &b) in iproduct!(own, own).filter(|(a, b)| a != b) {
        numbers.extend([a.wrapping_add(b), a.wrapping_sub(b)].into_iter().chain(shifted(a, b)));
    }
    for &a in own.iter().filter(|_| depth > 0) {
        let power = shifted(1, a)[0];
        numbers.extend([power, power.wrapping_sub(1), power.wrapping_add(1)]);
        numbers.extend([a.trailing_zeros(), a.count_ones()].map(u64::from));
        for &b in own {
            numbers.extend([a & b, a | b, a ^ b, a & !b, a.wrapping_mul(b), a / b.max(1)]);
        }
    }
    numbers.into_iter().filter(|number| !own.contains(number)).unique().collect()
}
