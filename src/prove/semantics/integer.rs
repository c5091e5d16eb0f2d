//! What integer ops compute, and when they make poison or are undefined, as the LangRef says.

use crate::ir::{Checked, Flags, Op, Pred};
use crate::prove::smt::{Kind, Term, Terms, ones};

/// The bits of a result, and whether it is poison.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Computed {
    pub bits: Term,
    pub poison: Term,
}

/// An op with a result of `width` bits, on operands that are not poison. `None` if it is no integer op.
pub fn compute(t: &Terms, op: Op, flags: Flags, args: &[Term], width: u32) -> Option<Computed> {
    let (&a, &b) = (args.first()?, args.get(1).or(args.first())?);
    let zero = || t.like(a, 0);
    let unary = |kind, operand| t.make(kind, width, &[operand]);
    let bits = match op {
        Op::Add => t.add(a, b),
        Op::Sub => t.sub(a, b),
        Op::Mul => t.binary(Kind::Mul, a, b),
        Op::UDiv => t.binary(Kind::UDiv, a, b),
        Op::SDiv => t.binary(Kind::SDiv, a, b),
        Op::URem => t.binary(Kind::URem, a, b),
        Op::SRem => t.binary(Kind::SRem, a, b),
        Op::Shl => t.binary(Kind::Shl, a, b),
        Op::LShr => t.binary(Kind::LShr, a, b),
        Op::AShr => t.binary(Kind::AShr, a, b),
        Op::And => t.and(a, b),
        Op::Or => t.or(a, b),
        Op::Xor => t.xor(a, b),
        Op::UMin | Op::SMin => {
            t.ite(t.less(op == Op::SMin, a.min(b), a.max(b)), a.min(b), a.max(b))
        }
        Op::UMax | Op::SMax => {
            t.ite(t.less(op == Op::SMax, a.min(b), a.max(b)), a.max(b), a.min(b))
        }
        Op::UAddSat => t.ite(overflows(t, Checked::UAdd, a, b), t.not(zero()), t.add(a, b)),
        Op::USubSat => t.ite(overflows(t, Checked::USub, a, b), zero(), t.sub(a, b)),
        Op::SAddSat | Op::SSubSat => {
            let checked = if op == Op::SAddSat { Checked::SAdd } else { Checked::SSub };
            let largest = t.like(a, ones(width) >> 1);
            let limit = t.ite(t.sign(a), t.not(largest), largest);
            t.ite(overflows(t, checked, a, b), limit, wrapping(t, checked, a, b))
        }
        Op::Abs => t.ite(t.sign(a), t.sub(zero(), a), a),
        Op::Ctlz => unary(Kind::TrailingZeros, unary(Kind::Reverse(1), a)),
        Op::Cttz => unary(Kind::TrailingZeros, a),
        Op::Ctpop => unary(Kind::CountOnes, a),
        Op::Bswap => unary(Kind::Reverse(8), a),
        Op::BitReverse => unary(Kind::Reverse(1), a),
        Op::Fshl | Op::Fshr => funnel_shift(t, op == Op::Fshl, a, b, args[2]),
        Op::UCmp | Op::SCmp => {
            let greater = t.resize(false, t.less(op == Op::SCmp, b, a), width);
            t.ite(t.less(op == Op::SCmp, a, b), t.constant(u128::MAX, width), greater)
        }
        Op::ICmp(pred) => compare(t, pred, a, b),
        Op::Trunc | Op::ZExt | Op::SExt => t.resize(op == Op::SExt, a, width),
        _ => return None,
    };
    let broken = flags.iter().map(|flag| violates_flag(t, op, flag, a, b, bits));
    let oversized = matches!(op, Op::Shl | Op::LShr | Op::AShr)
        .then(|| t.at_most(false, t.like(b, width.into()), b));
    Some(Computed { bits, poison: t.any(broken.chain(oversized)) })
}

fn violates_flag(t: &Terms, op: Op, flag: Flags, a: Term, b: Term, result: Term) -> Term {
    let signed = flag == Flags::NSW;
    let overflow = |unsigned_kind, signed_kind| {
        overflows(t, if signed { signed_kind } else { unsigned_kind }, a, b)
    };
    let not_zero = |term| t.not(t.is(term, 0));
    match op {
        Op::Add => overflow(Checked::UAdd, Checked::SAdd),
        Op::Sub => overflow(Checked::USub, Checked::SSub),
        Op::Mul => overflow(Checked::UMul, Checked::SMul),
        Op::Shl => t.ne(t.binary(if signed { Kind::AShr } else { Kind::LShr }, result, b), a),
        Op::Trunc => t.ne(t.resize(signed, result, t.width(a)), a),
        Op::UDiv => not_zero(t.binary(Kind::URem, a, b)),
        Op::SDiv => not_zero(t.binary(Kind::SRem, a, b)),
        Op::LShr | Op::AShr => t.ne(t.binary(Kind::Shl, result, b), a),
        Op::Or => not_zero(t.and(a, b)),
        Op::ZExt => t.sign(a),
        Op::ICmp(_) => t.xor(t.sign(a), t.sign(b)),
        Op::Abs => is_minimum(t, a),
        Op::Ctlz | Op::Cttz => t.is(a, 0),
        _ => Term::FALSE,
    }
}

fn is_minimum(t: &Terms, a: Term) -> Term {
    t.is(a, 1 << (t.width(a) - 1))
}

fn compare(t: &Terms, pred: Pred, a: Term, b: Term) -> Term {
    let signed = matches!(pred, Pred::Slt | Pred::Sle | Pred::Sgt | Pred::Sge);
    match pred {
        Pred::Eq => t.eq(a, b),
        Pred::Ne => t.ne(a, b),
        Pred::Ult | Pred::Slt => t.less(signed, a, b),
        Pred::Ule | Pred::Sle => t.at_most(signed, a, b),
        Pred::Ugt | Pred::Sgt => t.less(signed, b, a),
        Pred::Uge | Pred::Sge => t.at_most(signed, b, a),
    }
}

fn funnel_shift(t: &Terms, left: bool, high: Term, low: Term, amount: Term) -> Term {
    let width = t.width(high);
    let whole = t.like(amount, width.into());
    let amount = if width.is_power_of_two() {
        t.and(amount, t.like(amount, (width - 1).into()))
    } else {
        t.binary(Kind::URem, amount, whole)
    };
    let rest = t.sub(whole, amount);
    let (up, down) = if left { (amount, rest) } else { (rest, amount) };
    t.or(t.binary(Kind::Shl, high, up), t.binary(Kind::LShr, low, down))
}

/// The first field of a `*.with.overflow` intrinsic.
pub fn wrapping(t: &Terms, checked: Checked, a: Term, b: Term) -> Term {
    match checked {
        Checked::UAdd | Checked::SAdd => t.add(a, b),
        Checked::USub | Checked::SSub => t.sub(a, b),
        Checked::UMul | Checked::SMul => t.binary(Kind::Mul, a, b),
    }
}

/// Its second field.
pub fn overflows(t: &Terms, checked: Checked, a: Term, b: Term) -> Term {
    let flips = |operand| t.xor(t.sign(operand), t.sign(wrapping(t, checked, a, b)));
    match checked {
        Checked::UAdd => t.less(false, t.add(a, b), a.min(b)),
        Checked::USub => t.less(false, a, b),
        Checked::SAdd => t.and(flips(a), flips(b)),
        Checked::SSub => t.and(t.xor(t.sign(a), t.sign(b)), flips(a)),
        Checked::UMul => t.make(Kind::UMulOverflows, 1, &[a, b]),
        Checked::SMul => t.make(Kind::SMulOverflows, 1, &[a, b]),
    }
}

/// Whether a division or remainder has undefined behaviour. A poison dividend may be the minimum.
pub fn division_traps(t: &Terms, op: Op, dividend: Computed, divisor: Computed) -> Term {
    let overflows = matches!(op, Op::SDiv | Op::SRem).then(|| {
        t.and(t.is(divisor.bits, u128::MAX), t.or(dividend.poison, is_minimum(t, dividend.bits)))
    });
    t.any([divisor.poison, t.is(divisor.bits, 0)].into_iter().chain(overflows))
}

/// A number as people read it: signed, and in hexadecimal too where that says more.
pub fn show(value: u128, width: u32) -> String {
    match crate::prove::smt::signed(value, width) {
        _ if width == 1 => (value == 1).to_string(),
        number @ -16..=255 => number.to_string(),
        number => format!("{number} ({value:#x})"),
    }
}
