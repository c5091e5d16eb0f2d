//! Turns the numbers of a transform into `#constants`, and those of its right side into terms over them.

use std::collections::BTreeSet;

use itertools::{Itertools, iproduct};
use rustc_hash::FxHashSet;

use crate::explore::transform::{Expr, Head, Input, Rng, Tested, Transform, casts};
use crate::ir::eval::{compute, mask, sign_bit};
use crate::ir::{Flags, Op};

const MAX_SYMBOLS: usize = 4;
/// The terms that are tried for each number of the right side.
const MAX_CANDIDATES: usize = 120;
/// The choices of constants that tell the good terms from those that fit by chance.
const PROBES: usize = 50;
const MAX_COMBINATIONS: usize = 150;

/// A larger term must be right for this share more of the probes, for each of its parts.
const LETS_IN_PER_TERM: f64 = 0.12;

const UNARY: [Op; 3] = [Op::Cttz, Op::Ctlz, Op::Ctpop];
const BINARY: [Op; 14] = {
    use Op::*;
    [Add, Sub, And, Or, Xor, Shl, LShr, Mul, UDiv, AShr, UMin, UMax, SMin, SMax]
};

/// Other widths for a transform's own, in the same order.
#[derive(Clone)]
pub struct Scale(pub Vec<(u32, u32)>);

impl Scale {
    pub fn of(&self, width: u32) -> u32 {
        self.0.iter().find(|pair| pair.0 == width).map_or(width, |pair| pair.1)
    }

    pub fn apply(&self, transform: &Transform) -> Transform {
        transform.rescaled(&|width| self.of(width))
    }
}

/// A transform with constants, and the values that they have in the transform that it was made from.
pub struct Symbolic {
    pub transform: Transform,
    pub origin: Input,
}

/// How freely numbers become constants.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Freedom {
    /// All but 0 and -1.
    Most,
    /// 1 and the signed extremes stay too.
    Fewer,
    /// The same, and the right side may have numbers that suit these widths alone.
    OneWidth,
}

/// The literal that means the same at every width, if the number is one.
fn portable(bits: u128, width: u32) -> Option<Expr> {
    match bits {
        _ if bits <= 1 || bits == mask(width) => Some(Expr::number(bits, width)),
        _ if bits == sign_bit(width) => Some(Expr::leaf(Head::SignedMin, width)),
        _ if bits == sign_bit(width) - 1 => Some(Expr::leaf(Head::SignedMax, width)),
        _ => None,
    }
}

/// Its size, with more for the ops that rarely belong in a constant, and so mostly fit by chance.
fn oddness(term: &Expr) -> usize {
    let is_rare = |op: Op| op.is_min_max() || op.is_division() || matches!(op, Op::Mul | Op::AShr);
    let is_odd = term.plain_op().is_some_and(is_rare);
    let is_disguised_number = term.is_op() && !names_width(term) && !term.reads(&|_| true);
    1 + 2 * usize::from(is_odd || is_disguised_number)
        + term.args.iter().map(oddness).sum::<usize>()
}

fn names_width(term: &Expr) -> bool {
    matches!(term.head, Head::Width(_)) || term.args.iter().any(names_width)
}

fn resized(expr: &Expr, width: u32) -> Vec<Expr> {
    if expr.width == width {
        return vec![expr.clone()];
    }
    casts(expr.width, width).iter().map(|&op| Expr::cast(op, expr.clone(), width)).collect()
}

impl Symbolic {
    /// `None` if some number of the right side cannot be told from those of the left.
    pub fn new(concrete: &Transform, freedom: Freedom, scales: &[Scale]) -> Option<Self> {
        let (mut transform, mut origin) = (concrete.clone(), vec![None; concrete.vars.len()]);
        let mut symbols = Vec::new();
        for part in concrete.matched_parts() {
            let Some(bits) = part.as_number() else { continue };
            let stays = freedom != Freedom::Most || bits == 0 || bits == mask(part.width);
            let symbol = portable(bits, part.width).filter(|_| stays).unwrap_or_else(|| {
                origin.push(Some(bits));
                transform.fresh(part.width, true)
            });
            symbols.push((part, symbol));
        }
        let symbolized = |expr: &Expr| {
            expr.mapped(&mut |part| Some(symbols.iter().find(|symbol| symbol.0 == part)?.1.clone()))
        };
        transform.left = symbolized(&concrete.left);
        let mut this = Self { transform, origin };
        if this.symbols().count() > MAX_SYMBOLS {
            return None;
        }
        // What the right side has of the left stays alike. Its other numbers are holes.
        let shared: Vec<&Expr> = concrete.matched().flat_map(Expr::ops).collect();
        let filled = |fill: &mut dyn FnMut(&Expr) -> Expr| {
            let mut change = |part: &Expr| match part.as_number() {
                _ if shared.contains(&part) => Some(symbolized(part)),
                Some(_) if part.width > 1 => Some(fill(part)),
                _ => None,
            };
            Transform {
                vars: this.transform.vars.clone(),
                ..concrete.with_each(|expr| expr.mapped(&mut change))
            }
        };
        let mut holes = BTreeSet::new();
        filled(&mut |number| holes.replace(number.clone()).unwrap_or(number.clone()));
        let candidates: Vec<Vec<Expr>> =
            holes.iter().map(|hole| this.terms_equal_to(hole, freedom)).collect();
        if candidates.iter().any(Vec::is_empty) {
            return None;
        }
        let with = |choice: &[usize]| {
            let hole = |number: &Expr| holes.iter().position(|hole| hole == number).unwrap_or(0);
            filled(&mut |number| candidates[hole(number)][choice[hole(number)]].clone())
        };
        let probes: Vec<Vec<Input>> = scales.iter().map(|scale| this.probes(scale)).collect();
        let score = |choice: &[usize]| {
            let (transform, mut rng) = (with(choice), Rng::default());
            let valid = scales.iter().zip(&probes).map(|(scale, probes)| {
                let transform = scale.apply(&transform);
                let holds =
                    |probe: &&Input| transform.bound(probe).test(&mut rng, 24) == Tested::Holds;
                probes.iter().filter(holds).count()
            });
            let oddness = transform.exprs().map(oddness).sum::<usize>();
            (LETS_IN_PER_TERM.recip() * (valid.sum::<usize>() as f64 + 1.0).ln() * 100.0) as i64
                - 100 * oddness as i64
        };
        this.transform =
            with(&best_choice(&candidates.iter().map(Vec::len).collect::<Vec<_>>(), score));
        Some(this)
    }

    pub fn symbols(&self) -> impl Iterator<Item = Expr> {
        self.transform.vars.iter().positions(|var| var.is_constant).map(|it| self.transform.var(it))
    }

    /// Constants for the scale that are like `base` in some places.
    pub fn vary(&self, base: &Input, scale: &Scale, rng: &mut Rng) -> Input {
        let (mut constants, rate) = (base.clone(), 1 + rng.below(3));
        for (index, var) in self.transform.vars.iter().enumerate().filter(|var| var.1.is_constant) {
            let width = scale.of(var.width);
            let hints: Vec<u128> =
                constants.iter().flatten().copied().chain([width.into()]).collect();
            let new = (rng.below(rate) == 0).then(|| rng.number(width, &hints));
            constants[index] = new.or(constants[index]).map(|bits| bits & mask(width));
        }
        constants
    }

    fn probes(&self, scale: &Scale) -> Vec<Input> {
        let mut rng = Rng::default();
        (0..PROBES).map(|_| self.vary(&self.origin, scale, &mut rng)).sorted().dedup().collect()
    }

    /// The constants, and the literals that suit every width, as terms of this width.
    pub fn atoms(&self, width: u32) -> Vec<Expr> {
        let mut atoms: Vec<Expr> =
            self.symbols().flat_map(|symbol| resized(&symbol, width)).collect();
        let special = [0, 1, mask(width), sign_bit(width), sign_bit(width) - 1];
        atoms.extend(special.into_iter().filter_map(|bits| portable(bits, width)));
        let widths = self.transform.vars.iter().map(|var| var.width).filter(|&width| width > 1);
        atoms.extend(widths.sorted().dedup().map(|of| Expr::leaf(Head::Width(of), width)));
        atoms
    }

    /// Terms of up to two ops that are this number in the transform's origin, the smallest first.
    fn terms_equal_to(&self, number: &Expr, freedom: Freedom) -> Vec<Expr> {
        let (width, wanted) = (number.width, number.as_number());
        let valued = |terms: Vec<Expr>| -> Vec<(u128, Expr)> {
            terms.into_iter().filter_map(|term| Some((term.eval(&self.origin)?, term))).collect()
        };
        let one_op = |width: u32| {
            let atoms = self.atoms(width);
            let binary = iproduct!(&atoms, &atoms, BINARY)
                .map(|(a, b, op)| Expr::op(op, [a.clone(), b.clone()]));
            let unary = iproduct!(&atoms, UNARY).map(|(a, op)| Expr::op(op, [a.clone()]));
            binary.chain(unary).collect_vec()
        };
        let (atoms, simple) = (valued(self.atoms(width)), self.distinct(one_op(width), usize::MAX));
        let simple = valued(simple);
        let equal = atoms.iter().chain(&simple).filter(|term| Some(term.0) == wanted);
        let mut found = equal.map(|term| term.1.clone()).collect_vec();
        found.extend((freedom == Freedom::OneWidth).then(|| number.clone()));
        for other in self.transform.widths().into_iter().filter(|&other| other != width) {
            let terms = one_op(other).into_iter().flat_map(|term| resized(&term, width));
            found.extend(terms.filter(|term| term.eval(&self.origin) == wanted));
        }
        let mut try_each = |ops: &[Op], args: &[&(u128, Expr)]| {
            let values = args.iter().map(|arg| arg.0).collect_vec();
            let gives = |&&op: &&Op| compute(op, Flags::NONE, &values, width, width) == wanted;
            let terms = || args.iter().map(|arg| arg.1.clone()).collect_vec();
            found.extend(ops.iter().filter(gives).map(|&op| Expr::op(op, terms())));
        };
        for a in &simple {
            try_each(&UNARY, &[a]);
            // A term that is the number already would only gain an idle op.
            for b in atoms.iter().filter(|_| Some(a.0) != wanted) {
                try_each(&BINARY, &[a, b]);
                try_each(&BINARY, &[b, a]);
            }
        }
        if freedom == Freedom::OneWidth {
            found.retain(|term| term == number || !names_width(term) && term.reads(&|_| true));
        }
        self.distinct(found, MAX_CANDIDATES)
    }

    /// The smallest term of each kind, as a few other constants tell them apart.
    pub fn distinct(&self, mut terms: Vec<Expr>, most: usize) -> Vec<Expr> {
        let (mut rng, mut seen) = (Rng::default(), FxHashSet::default());
        let mut probes: Vec<Input> =
            (0..20).map(|_| self.vary(&self.origin, &Scale(Vec::new()), &mut rng)).collect();
        probes.push(self.origin.clone());
        let behaviour = |term: &Expr| {
            let values = probes.iter().map(|probe| term.eval(probe)).collect_vec();
            (term.width, names_width(term), values)
        };
        terms.sort_by_cached_key(oddness);
        terms.into_iter().filter(|term| seen.insert(behaviour(term))).take(most).collect()
    }
}

/// An index below each of `counts`: the best of the first few combinations, improved one index at a time.
fn best_choice(counts: &[usize], score: impl Fn(&[usize]) -> i64) -> Vec<usize> {
    let open = counts.iter().filter(|&&count| count > 1).count();
    if open == 0 {
        return vec![0; counts.len()];
    }
    let side = (MAX_COMBINATIONS as f64).powf(1.0 / open as f64) as usize;
    let choices = counts.iter().map(|&count| 0..count.min(side)).multi_cartesian_product();
    // The last of equals wins, so the simplest come last.
    let best = |choices: Vec<Vec<usize>>| {
        choices.into_iter().rev().max_by_key(|choice| score(choice)).unwrap_or_default()
    };
    let mut choice = best(choices.collect());
    for (hole, &count) in counts.iter().enumerate().filter(|_| open > 1) {
        let with = |index| [&choice[..hole], &[index], &choice[hole + 1..]].concat();
        choice = best((0..count).map(with).collect());
    }
    choice
}
