//! The facts of an operand, from those of a result that is known not to be poison.

use super::{Facts, Range, float, transfer};
use crate::ir::eval::{mask, sign_bit, signed};
use crate::ir::{Flags, Op, Type};

/// What `result` tells of operand `index`, if anything. `op` must pass on its operands' poison.
pub fn narrow_operand(
    op: Op,
    flags: Flags,
    result: &Facts,
    args: &[Facts],
    index: usize,
) -> Option<Facts> {
    if op.is_on_floats() {
        return float::narrow_operand(op, flags, result, args, index);
    }
    let this = &args[index];
    let other = args.get(1 - index.min(1)).unwrap_or(this);
    let (width, top) = (this.width, mask(this.width));
    let forward = |op, flags, args: &[Facts]| transfer(op, flags, Type::int(width), args);
    let unsigned = |low, high| Facts::in_range(low, high, width);
    let bits = |zeros, ones| Facts::with_bits(zeros, ones, width);
    let amount = other.constant().filter(|&by| index == 0 && by < width.into()).map(|by| by as u32);
    // The result is this operand, since it cannot be the other.
    let chosen = || result.meet(*other).is_none().then_some(*result);
    Some(match op {
        Op::ICmp(pred) => {
            let pred = if result.constant()? == 1 { pred } else { pred.inverse() };
            let pred = if index == 0 { pred } else { pred.swapped() };
            let Range { low, high } = Range::satisfying(pred, other.range, width)?;
            let mut facts = if pred == crate::ir::Pred::Eq { *other } else { unsigned(low, high) };
            if flags.contains(Flags::SAMESIGN) {
                facts = facts
                    .narrowed(bits(other.zeros & sign_bit(width), other.ones & sign_bit(width)));
            }
            facts
        }
        Op::Add => forward(Op::Sub, flags, &[*result, *other]),
        Op::Sub if index == 0 => forward(Op::Add, flags, &[*result, *other]),
        Op::Sub => forward(Op::Sub, flags, &[*other, *result]),
        Op::Xor => forward(Op::Xor, flags, &[*result, *other]),
        Op::And => {
            bits(result.zeros & other.ones, result.ones).narrowed(unsigned(result.umin(), top))
        }
        Op::Or => {
            bits(result.zeros, result.ones & other.zeros).narrowed(unsigned(0, result.umax()))
        }
        Op::Shl => {
            let by = amount?;
            let low_bits = bits(result.zeros >> by, result.ones >> by);
            if flags.contains(Flags::NUW) {
                low_bits.narrowed(unsigned(result.umin() >> by, result.umax() >> by))
            } else {
                low_bits
            }
        }
        Op::LShr => {
            let by = amount?;
            let bound = |value: u128| value.min(top >> by) << by;
            bits(result.zeros << by, result.ones << by)
                .narrowed(unsigned(bound(result.umin()), bound(result.umax()) | mask(by)))
        }
        Op::ZExt | Op::SExt => forward(Op::Trunc, Flags::NONE, &[*result]),
        Op::Trunc if flags.contains(Flags::NUW) => forward(Op::ZExt, Flags::NONE, &[*result]),
        Op::Trunc if flags.contains(Flags::NSW) => forward(Op::SExt, Flags::NONE, &[*result]),
        Op::PtrToInt if result.width == width => *result,
        Op::Trunc => bits(result.zeros, result.ones),
        Op::UMin => chosen().unwrap_or(unsigned(result.umin(), top)),
        Op::UMax => chosen().unwrap_or(unsigned(0, result.umax())),
        Op::SMin => chosen().unwrap_or(unsigned(result.smin() as u128, top >> 1)),
        Op::SMax => chosen()
            .unwrap_or(unsigned(signed(sign_bit(width), width) as u128, result.smax() as u128)),
        Op::UAddSat => unsigned(0, result.umax()),
        Op::USubSat | Op::UDiv | Op::URem if index == 0 => unsigned(result.umin(), top),
        _ => return None,
    })
}
