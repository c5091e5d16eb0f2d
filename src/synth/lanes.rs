//! The search computes on all its sample inputs at once, each in a lane of one word.

use crate::ir::{Flags, Op, Pred, eval};

pub const LANES: usize = 64;
pub const MAX_WIDTH: u32 = u64::BITS;
/// With `LANES` for the length, rustc 1.95 fails on closures that copy a struct with such a field.
pub type Lanes = [u64; 64];
/// Some lanes, one bit each.
pub type Mask = u64;

/// What stands for poison, since it is unlikely to be wanted.
const JUNK: u64 = 0x9e37_79b9_7f4a_7c15;

#[inline(always)]
pub fn ones(width: u32) -> u64 {
    u64::MAX >> (MAX_WIDTH - width)
}

#[inline(always)]
pub fn signed(value: u64, width: u32) -> i64 {
    (value << (MAX_WIDTH - width)) as i64 >> (MAX_WIDTH - width)
}

#[inline(always)]
pub fn mask_of(test: impl Fn(usize) -> bool) -> Mask {
    let (mut mask, mut lane) = (0, 0);
    while lane < LANES {
        mask |= Mask::from(test(lane)) << lane;
        lane += 1;
    }
    mask
}

pub fn members(mask: Mask) -> impl Iterator<Item = usize> + Clone {
    (0..LANES).filter(move |lane| mask >> lane & 1 == 1)
}

/// Of an odd number, by Newton's method.
pub fn inverse(odd: u64) -> u64 {
    (0..5).fold(odd, |guess, _| guess.wrapping_mul(2u64.wrapping_sub(odd.wrapping_mul(guess))))
}

/// An op without flags, on operands of `from` bits, for a result of `to` bits.
#[inline(always)]
pub fn scalar(op: &Op, from: u32, to: u32, a: u64, b: u64, c: u64) -> u64 {
    let value = match *op {
        Op::Add => a.wrapping_add(b),
        Op::Sub => a.wrapping_sub(b),
        Op::Mul => a.wrapping_mul(b),
        Op::Shl | Op::LShr | Op::AShr if b >= from as u64 => JUNK,
        Op::Shl => a << b,
        Op::LShr => a >> b,
        Op::AShr => (signed(a, from) >> b) as u64,
        Op::And => a & b,
        Op::Or => a | b,
        Op::Xor => a ^ b,
        Op::UMin => a.min(b),
        Op::UMax => a.max(b),
        Op::SMin => signed(a, from).min(signed(b, from)) as u64,
        Op::SMax => signed(a, from).max(signed(b, from)) as u64,
        Op::UAddSat => a.saturating_add(b).min(ones(from)),
        Op::USubSat => a.saturating_sub(b),
        Op::Trunc | Op::ZExt => a,
        Op::SExt => signed(a, from) as u64,
        Op::Select if a == 1 => b,
        Op::Select => c,
        Op::ICmp(Pred::Eq) => (a == b) as u64,
        Op::ICmp(Pred::Ne) => (a != b) as u64,
        Op::ICmp(Pred::Ult) => (a < b) as u64,
        Op::ICmp(Pred::Ugt) => (a > b) as u64,
        Op::ICmp(Pred::Slt) => (signed(a, from) < signed(b, from)) as u64,
        Op::ICmp(Pred::Sgt) => (signed(a, from) > signed(b, from)) as u64,
        _ => uncommon(op, from, to, [a, b, c]),
    };
    value & ones(to)
}

fn uncommon(op: &Op, from: u32, to: u32, args: [u64; 3]) -> u64 {
    let args = [args[0] as u128, args[1] as u128, args[2] as u128];
    match *op {
        Op::WithOverflow(kind) => eval::overflows(kind, args[0], args[1], from).into(),
        op => eval::compute(op, Flags::NONE, &args, from, to).map_or(JUNK, |bits| bits as u64),
    }
}

pub fn apply(op: Op, from: u32, to: u32, args: &[&Lanes]) -> Lanes {
    let [a, b, c] = [0, 1, 2].map(|slot| args[slot.min(args.len() - 1)]);
    let (mut values, mut lane) = ([0; LANES], 0);
    while lane < LANES {
        values[lane] = scalar(&op, from, to, a[lane], b[lane], c[lane]);
        lane += 1;
    }
    values
}
