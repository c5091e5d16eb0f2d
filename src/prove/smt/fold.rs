//! What each kind of term computes on numbers.

use super::{FloatOp, Kind, ones, signed};
use crate::ir::eval::Outcome;
use crate::ir::{FloatKind, Op, PureId, Scalar, Type, float};

/// The result, of `width` bits, for operands of which the last has `operand_width`.
/// `None` for the kinds that only the solver can evaluate.
pub fn fold(kind: Kind, width: u32, operand_width: u32, args: &[u128]) -> Option<u128> {
    let arg = |index: usize| args.get(index).copied().unwrap_or(0);
    let (a, b) = (arg(0), arg(1));
    let (signed_a, signed_b) = (signed(a, operand_width), signed(b, operand_width));
    let oversized = b >= width.into();
    let result = match kind {
        Kind::Constant(value) => value,
        Kind::Variable(_) | Kind::Unknown(_) | Kind::Label(_) => return None,
        Kind::Float(op, format) => on_floats(op, format, width, operand_width, args)?,
        Kind::Not => !a,
        Kind::And => a & b,
        Kind::Or => a | b,
        Kind::Xor => a ^ b,
        Kind::Add => a.wrapping_add(b),
        Kind::Sub => a.wrapping_sub(b),
        Kind::Mul => a.wrapping_mul(b),
        Kind::UDiv => a.checked_div(b).unwrap_or(u128::MAX),
        Kind::URem => a.checked_rem(b).unwrap_or(a),
        Kind::SDiv if b == 0 && signed_a < 0 => 1,
        Kind::SDiv if b == 0 => u128::MAX,
        Kind::SDiv => signed_a.wrapping_div(signed_b) as u128,
        Kind::SRem if b == 0 => a,
        Kind::SRem => signed_a.wrapping_rem(signed_b) as u128,
        Kind::Shl | Kind::LShr if oversized => 0,
        Kind::Shl => a << b,
        Kind::LShr => a >> b,
        Kind::AShr => (signed_a >> b.min(127)) as u128,
        Kind::Eq => (a == b).into(),
        Kind::Ult => (a < b).into(),
        Kind::Slt => (signed_a < signed_b).into(),
        Kind::Ite => arg(if a == 1 { 1 } else { 2 }),
        Kind::Extract(low) => a >> low,
        Kind::Concat => a << operand_width | b,
        Kind::SignExtend => signed_a as u128,
        Kind::UMulOverflows => {
            a.checked_mul(b).is_none_or(|product| product > ones(operand_width)).into()
        }
        Kind::SMulOverflows => signed_a
            .checked_mul(signed_b)
            .is_none_or(|product| signed(product as u128, operand_width) != product)
            .into(),
        Kind::CountOnes => a.count_ones().into(),
        Kind::TrailingZeros => a.trailing_zeros().min(width).into(),
        Kind::Reverse(chunk) => (0..width / chunk)
            .fold(0, |result, index| result << chunk | a >> (index * chunk) & ones(chunk)),
    };
    Some(result & ones(width))
}

/// As the solver is told: the one NaN has all bits set. What does not fit an integer is taken as zero.
fn on_floats(
    op: FloatOp,
    format: FloatKind,
    width: u32,
    operand_width: u32,
    args: &[u128],
) -> Option<u128> {
    let own = Type::of(Scalar::Float(format));
    let to_int = |signed| if signed { Op::FpToSi } else { Op::FpToUi };
    let (plain, from, to) = match op {
        FloatOp::Add => (Op::FAdd, own, own),
        FloatOp::Sub => (Op::FSub, own, own),
        FloatOp::Mul => (Op::FMul, own, own),
        FloatOp::Div => (Op::FDiv, own, own),
        FloatOp::Sqrt => (Op::Pure(PureId::SQRT), own, own),
        FloatOp::Round(_) if format.value(args[0]).is_nan() => return Some(u128::MAX),
        FloatOp::Round(rounding) => return Some(format.round(args[0], rounding)),
        FloatOp::From(source) => (Op::FpExt, Type::of(Scalar::Float(source)), own),
        FloatOp::FromInt { signed } => {
            (if signed { Op::SiToFp } else { Op::UiToFp }, Type::int(operand_width), own)
        }
        FloatOp::ToInt { signed } => (to_int(signed), own, Type::int(width)),
        FloatOp::Fits { signed, bits } => (to_int(signed), own, Type::int(bits.into())),
    };
    Some(match (op, float::evaluate(plain, args, from, to)?) {
        (FloatOp::Fits { .. }, outcome) => (outcome != Outcome::Poison).into(),
        (_, Outcome::Poison) => 0,
        (_, Outcome::Value(bits)) if to == own && format.value(bits).is_nan() => u128::MAX,
        (_, Outcome::Value(bits)) => bits,
    })
}
