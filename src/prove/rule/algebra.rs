//! Proves a rule on floats that asks for `reassoc`. That flag allows whatever is the same on real
//! numbers, so both sides are multiplied out as quotients of polynomials.

use std::collections::BTreeMap;

use super::RuleVerdict;
use crate::ir::{Flags, Op};
use crate::rules::{Literal, Rule, Term, TermKind, Var, Widths};

/// A literal must be a whole multiple of the inverse of this.
const SCALE: f64 = 65536.0;
/// Each product multiplies the number of terms.
const MAX_TERMS: usize = 4096;

/// Each coefficient, by its variables in order. None is zero.
type Polynomial = BTreeMap<Vec<Var>, i128>;

/// Adds `sign` times a product. `None` if the result is too large.
fn plus_product(
    mut sum: Polynomial,
    sign: i128,
    a: &Polynomial,
    b: &Polynomial,
) -> Option<Polynomial> {
    (a.len() * b.len() <= MAX_TERMS).then_some(())?;
    for (one, other) in itertools::iproduct!(a, b) {
        let mut vars = [&one.0[..], other.0].concat();
        vars.sort_unstable();
        let total = sum.entry(vars).or_default();
        *total = total.checked_add(one.1.checked_mul(*other.1)?.checked_mul(sign)?)?;
    }
    sum.retain(|_, coefficient| *coefficient != 0);
    Some(sum)
}

/// The numerator and the denominator.
fn quotient(term: &Term) -> Option<[Polynomial; 2]> {
    let constant =
        |number: i128| Polynomial::from_iter((number != 0).then_some((Vec::new(), number)));
    let times = |a: &Polynomial, b: &Polynomial| plus_product(Polynomial::new(), 1, a, b);
    let op = match term.kind {
        TermKind::Var(var) => return Some([[(vec![var], 1)].into(), constant(1)]),
        TermKind::Literal(Literal::Float(bits)) => {
            let scaled = Some(f64::from_bits(bits) * SCALE)
                .filter(|it| it.fract() == 0.0 && it.abs() < 1e18)?;
            return Some([constant(scaled as i128), constant(SCALE as i128)]);
        }
        TermKind::Literal(_) => return None,
        TermKind::Apply { op, .. } => op,
    };
    let ([a, b], [c, d]) = match term.args() {
        [only] if op == Op::FNeg => ([constant(0), constant(1)], quotient(only)?),
        [first, second] => (quotient(first)?, quotient(second)?),
        _ => return None,
    };
    match op {
        Op::FAdd | Op::FSub | Op::FNeg => Some([
            plus_product(times(&a, &d)?, if op == Op::FAdd { 1 } else { -1 }, &c, &b)?,
            times(&b, &d)?,
        ]),
        Op::FMul => Some([times(&a, &c)?, times(&b, &d)?]),
        Op::FDiv if !c.is_empty() => Some([times(&a, &d)?, times(&b, &c)?]),
        _ => None,
    }
}

/// `None` if the rule has no flag that loosens its arithmetic.
pub fn check(rule: &Rule) -> Option<RuleVerdict> {
    let flags = |side: &Term| -> Vec<Flags> {
        let of = |term: &Term| match term.kind {
            TermKind::Apply { op, flags, .. } if op != Op::FNeg => Some(flags),
            _ => None,
        };
        side.subterms().into_iter().filter_map(of).collect()
    };
    let (left, right) = (flags(&rule.left), flags(&rule.right));
    left.iter().chain(&right).any(|it| it.intersects(Flags::LOOSE)).then_some(())?;
    let unknown = |why: &str| Some(RuleVerdict::Unknown(Widths::NONE, why.into()));
    let divides = rule.left.count(Op::FDiv) + rule.right.count(Op::FDiv) > 0;
    let needed = Flags::REASSOC | Flags::NSZ | if divides { Flags::ARCP } else { Flags::NONE };
    if left.first().is_none_or(|it| divides && !it.contains(Flags::NNAN))
        || !left.iter().all(|it| it.contains(needed))
    {
        return unknown(
            "each op on the left needs `reassoc` and `nsz`; with a division also `arcp`, and the outermost `nnan`",
        );
    }
    if !right.iter().all(|&it| needed.contains(it)) {
        return unknown("the right side has a flag that the left side need not have");
    }
    let sides = quotient(&rule.left).zip(quotient(&rule.right));
    let difference = sides.and_then(|([a, b], [c, d])| {
        plus_product(plus_product(Polynomial::new(), 1, &a, &d)?, -1, &c, &b)
    });
    match difference {
        None => unknown(
            "with `reassoc` a rule may have only the four basic ops, `fneg` and short literals",
        ),
        Some(it) if it.is_empty() => Some(RuleVerdict::Proved(Widths::ALL)),
        Some(_) => Some(RuleVerdict::Refuted("  the two sides differ on real numbers".into())),
    }
}
