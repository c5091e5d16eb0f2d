//! Ops on all test inputs at once. They know no poison: what they suggest is tested and proved later.

use crate::explore::transform::{Expr, Head, Input};
use crate::ir::{Op, Pred, eval};

pub const LANES: usize = 32;
/// An expression's value on each test input.
pub type Lanes = [u64; LANES];
/// A set of lanes.
pub type Mask = u32;

#[inline]
pub fn ones(width: u32) -> u64 {
    u64::MAX >> (64 - width)
}

#[inline]
pub fn signed(value: u64, width: u32) -> i64 {
    (value << (64 - width)) as i64 >> (64 - width)
}

#[inline]
pub fn members(mut mask: Mask) -> impl Iterator<Item = usize> + Clone {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize)?;
        mask &= mask - 1;
        Some(lane)
    })
}

#[inline]
pub fn mask_of(test: impl Fn(usize) -> bool) -> Mask {
    (0..LANES).fold(0, |mask, lane| mask | Mask::from(test(lane)) << lane)
}

/// The values of an expression on the first inputs, with 0 for poison.
pub fn of(expr: &Expr, inputs: &[Input]) -> Lanes {
    std::array::from_fn(|lane| expr.eval(&inputs[lane]).unwrap_or(0) as u64)
}

/// `width` is the operands'. An op of one operand ignores `b`.
#[inline(always)]
pub fn scalar(op: Op, width: u32, a: u64, b: u64) -> u64 {
    let (sa, sb) = (signed(a, width), signed(b, width));
    // As a machine would shift, where the width is a power of two.
    let by = b & u64::from(width.next_power_of_two() - 1);
    let value = match op {
        Op::Add => a.wrapping_add(b),
        Op::Sub => a.wrapping_sub(b),
        Op::Mul => a.wrapping_mul(b),
        Op::And => a & b,
        Op::Or => a | b,
        Op::Xor => a ^ b,
        Op::Shl => a << by,
        Op::LShr => a >> by,
        Op::AShr => (sa >> by) as u64,
        Op::UDiv => a.checked_div(b).unwrap_or(0),
        Op::URem => a.checked_rem(b).unwrap_or(0),
        Op::UMin => a.min(b),
        Op::UMax => a.max(b),
        Op::SMin => sa.min(sb) as u64,
        Op::SMax => sa.max(sb) as u64,
        Op::UAddSat => a.saturating_add(b).min(ones(width)),
        Op::USubSat => a.saturating_sub(b),
        Op::ICmp(Pred::Eq) => (a == b).into(),
        Op::ICmp(Pred::Ne) => (a != b).into(),
        Op::ICmp(Pred::Ult) => (a < b).into(),
        Op::ICmp(Pred::Ugt) => (a > b).into(),
        Op::ICmp(Pred::Slt) => (sa < sb).into(),
        Op::ICmp(Pred::Sgt) => (sa > sb).into(),
        Op::ICmp(Pred::Ule) => (a <= b).into(),
        Op::ICmp(Pred::Uge) => (a >= b).into(),
        Op::ICmp(Pred::Sle) => (sa <= sb).into(),
        Op::ICmp(Pred::Sge) => (sa >= sb).into(),
        _ => rare(op, width, [a, b], width),
    };
    value & ones(width)
}

fn rare(op: Op, from: u32, args: [u64; 2], to: u32) -> u64 {
    eval::compute(op, Default::default(), &args.map(u128::from), from, to).unwrap_or(0) as u64
}

/// An op of one or two operands of `from` bits, with a result of `to` bits.
pub fn apply(head: Head, from: u32, to: u32, a: &Lanes, b: &Lanes) -> Lanes {
    // Each common op gets a loop of its own.
    macro_rules! by_op {
        ($($op:ident $(($pred:ident))?)*) => {
            match head {
                $(Head::Op(Op::$op $((Pred::$pred))?, _) => {
                    std::array::from_fn(|lane| scalar(Op::$op $((Pred::$pred))?, from, a[lane], b[lane]))
                })*
                Head::Op(Op::ZExt | Op::Trunc, _) => a.map(|a| a & ones(to)),
                Head::Op(Op::SExt, _) => a.map(|a| signed(a, from) as u64 & ones(to)),
                Head::Op(op, _) => std::array::from_fn(|lane| rare(op, from, [a[lane], b[lane]], to)),
                Head::Field(kind, _) => {
                    std::array::from_fn(|lane| eval::overflows(kind, a[lane].into(), b[lane].into(), from).into())
                }
                _ => *a,
            }
        };
    }
    by_op!(Add Sub Mul UDiv URem And Or Xor Shl LShr AShr UMin UMax SMin SMax UAddSat USubSat ICmp(Eq) ICmp(Ne) ICmp(Ult) ICmp(Ugt) ICmp(Slt) ICmp(Sgt) ICmp(Ule) ICmp(Uge) ICmp(Sle) ICmp(Sge))
}
