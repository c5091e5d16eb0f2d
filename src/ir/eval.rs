//! What each integer op computes on constants, which are held zero-extended.

use super::{Checked, Flags, Op, Pred};

/// All `width` low bits.
pub fn mask(width: u32) -> u128 {
    u128::MAX.checked_shr(128 - width.min(128)).unwrap_or(0)
}

pub fn sign_bit(width: u32) -> u128 {
    1 << (width - 1)
}

pub fn signed(value: u128, width: u32) -> i128 {
    (value << (128 - width)) as i128 >> (128 - width)
}

pub fn compare(pred: Pred, a: u128, b: u128, width: u32) -> bool {
    let order = if pred.is_signed() { signed(a, width).cmp(&signed(b, width)) } else { a.cmp(&b) };
    match pred {
        Pred::Eq => order.is_eq(),
        Pred::Ne => order.is_ne(),
        Pred::Ult | Pred::Slt => order.is_lt(),
        Pred::Ule | Pred::Sle => order.is_le(),
        Pred::Ugt | Pred::Sgt => order.is_gt(),
        Pred::Uge | Pred::Sge => order.is_ge(),
    }
}

/// Whether a division by this constant is defined for every dividend.
pub fn divides_safely(op: Op, divisor: u128, width: u32) -> bool {
    divisor != 0 && !(matches!(op, Op::SDiv | Op::SRem) && divisor == mask(width))
}

pub fn overflows(kind: Checked, a: u128, b: u128, width: u32) -> bool {
    let (sa, sb) = (signed(a, width), signed(b, width));
    let fits = |exact: Option<u128>| exact.is_some_and(|exact| exact <= mask(width));
    let fits_signed =
        |exact: Option<i128>| exact.is_some_and(|exact| signed(exact as u128, width) == exact);
    !match kind {
        Checked::UAdd => fits(a.checked_add(b)),
        Checked::USub => fits(a.checked_sub(b)),
        Checked::UMul => fits(a.checked_mul(b)),
        Checked::SAdd => fits_signed(sa.checked_add(sb)),
        Checked::SSub => fits_signed(sa.checked_sub(sb)),
        Checked::SMul => fits_signed(sa.checked_mul(sb)),
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Value(u128),
    Poison,
}

/// The value that [`evaluate`] gives. `None` is poison, or undefined behaviour.
pub fn compute(op: Op, flags: Flags, args: &[u128], from: u32, to: u32) -> Option<u128> {
    match evaluate(op, flags, args, from, to)? {
        Outcome::Value(value) => Some(value),
        Outcome::Poison => None,
    }
}

/// Evaluates `op` on operands of `width` bits, for a result of `result_width` bits.
/// `None` if it is no integer op, or its behaviour is undefined.
pub fn evaluate(
    op: Op,
    flags: Flags,
    args: &[u128],
    width: u32,
    result_width: u32,
) -> Option<Outcome> {
    let a = *args.first()?;
    let b = args.get(1).copied().unwrap_or(0);
    let (sa, sb) = (signed(a, width), signed(b, width));
    let (least, most) = (signed(sign_bit(width), width), (mask(width) >> 1) as i128);
    if op.is_division()
        && (b == 0 || (matches!(op, Op::SDiv | Op::SRem) && sa == least && sb == -1))
    {
        return None;
    }
    if op.is_shift() && b >= width.into() {
        return Some(Outcome::Poison);
    }
    let value = match op {
        Op::Add => a.wrapping_add(b),
        Op::Sub => a.wrapping_sub(b),
        Op::Mul => a.wrapping_mul(b),
        Op::UDiv => a / b,
        Op::URem => a % b,
        Op::SDiv => (sa / sb) as u128,
        Op::SRem => (sa % sb) as u128,
        Op::Shl => a << b,
        Op::LShr => a >> b,
        Op::AShr => (sa >> b) as u128,
        Op::And => a & b,
        Op::Or => a | b,
        Op::Xor => a ^ b,
        Op::UMin => a.min(b),
        Op::UMax => a.max(b),
        Op::SMin => sa.min(sb) as u128,
        Op::SMax => sa.max(sb) as u128,
        Op::UAddSat => a.saturating_add(b).min(mask(width)),
        Op::USubSat => a.saturating_sub(b),
        Op::SAddSat => sa.saturating_add(sb).clamp(least, most) as u128,
        Op::SSubSat => sa.saturating_sub(sb).clamp(least, most) as u128,
        Op::Abs => sa.unsigned_abs(),
        Op::Ctlz => (a.leading_zeros() - (128 - width)).into(),
        Op::Cttz => a.trailing_zeros().min(width).into(),
        Op::Ctpop => a.count_ones().into(),
        Op::Bswap if width.is_multiple_of(16) => a.swap_bytes() >> (128 - width),
        Op::BitReverse => a.reverse_bits() >> (128 - width),
        Op::Fshl | Op::Fshr => match (op, (args.get(2)? % u128::from(width)) as u32) {
            (Op::Fshl, 0) => a,
            (_, 0) => b,
            (Op::Fshl, by) => a << by | b >> (width - by),
            (_, by) => a << (width - by) | b >> by,
        },
        Op::UCmp => a.cmp(&b) as i128 as u128,
        Op::SCmp => sa.cmp(&sb) as i128 as u128,
        Op::ICmp(pred) => compare(pred, a, b, width).into(),
        Op::Trunc | Op::ZExt => a,
        Op::SExt => sa as u128,
        _ => return None,
    } & mask(result_width);
    let broken = |flag: Flags| breaks_promise(op, flag, [a, b], width, value, result_width);
    Some(if flags.iter().any(broken) { Outcome::Poison } else { Outcome::Value(value) })
}

fn breaks_promise(
    op: Op,
    flag: Flags,
    [a, b]: [u128; 2],
    width: u32,
    value: u128,
    result_width: u32,
) -> bool {
    let (sa, sb) = (signed(a, width), signed(b, width));
    match (op, flag) {
        (Op::Add, Flags::NUW) => overflows(Checked::UAdd, a, b, width),
        (Op::Add, Flags::NSW) => overflows(Checked::SAdd, a, b, width),
        (Op::Sub, Flags::NUW) => overflows(Checked::USub, a, b, width),
        (Op::Sub, Flags::NSW) => overflows(Checked::SSub, a, b, width),
        (Op::Mul, Flags::NUW) => overflows(Checked::UMul, a, b, width),
        (Op::Mul, Flags::NSW) => overflows(Checked::SMul, a, b, width),
        (Op::Shl, Flags::NUW) => value >> b != a,
        (Op::Shl, Flags::NSW) => signed(value, width) >> b != sa,
        (Op::LShr | Op::AShr, Flags::EXACT) => a & mask(b as u32) != 0,
        (Op::UDiv, Flags::EXACT) => a % b != 0,
        (Op::SDiv, Flags::EXACT) => sa % sb != 0,
        (Op::Or, Flags::DISJOINT) => a & b != 0,
        (Op::Trunc, Flags::NUW) => value != a,
        (Op::Trunc, Flags::NSW) => signed(value, result_width) != sa,
        (Op::ZExt, Flags::NNEG) => sa < 0,
        (Op::ICmp(_), Flags::SAMESIGN) => (sa < 0) != (sb < 0),
        (Op::Ctlz | Op::Cttz, Flags::EDGE_POISON) => a == 0,
        (Op::Abs, Flags::EDGE_POISON) => a == sign_bit(width),
        _ => false,
    }
}
