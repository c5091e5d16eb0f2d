//! Proposes a value for one operand that would give a term a wanted value. It may well be wrong.

use rand_xoshiro::SplitMix64;
use rand_xoshiro::rand_core::{Rng, SeedableRng};

use super::{Kind, ones, signed};

pub struct Proposer(SplitMix64);

/// An operand that is to change.
#[derive(Clone, Copy)]
pub struct Operand {
    pub place: usize,
    pub width: u32,
    pub value: u128,
    /// The value and the width of the other operand, if there are two.
    pub other: (u128, u32),
}

impl Default for Proposer {
    fn default() -> Self {
        Self(SplitMix64::seed_from_u64(0))
    }
}

impl Proposer {
    pub fn below(&mut self, count: usize) -> usize {
        (((self.0.next_u64() >> 32) * count as u64) >> 32) as usize
    }

    /// Mostly a small or a round number, since those break the fewest bounds and alignments.
    fn amount(&mut self, width: u32) -> u128 {
        let number = match self.below(8) {
            0 | 1 => 0,
            2 => 1,
            3 => self.below(16) as u128,
            4 => 16 * self.below(64) as u128,
            5 | 6 => 1 << self.below(width as usize),
            _ => u128::from(self.0.next_u64()) >> self.below(64),
        };
        number & ones(width)
    }

    /// Any value but this one.
    fn other_than(&mut self, value: u128, width: u32) -> u128 {
        let amount = self.amount(width).max(1);
        match self.below(4) {
            0 => value.wrapping_sub(amount),
            1 if amount != value => amount,
            _ => value.wrapping_add(amount),
        }
    }

    /// An operand for which `a < b` is as `wanted`.
    fn ordered(&mut self, is_signed: bool, wanted: bool, operand: Operand) -> u128 {
        let Operand { place, width, other: (other, _), .. } = operand;
        let bias = if is_signed { 1 << (width - 1) } else { 0 };
        let (bound, gap, amount) = (other ^ bias, u128::from(wanted), self.amount(width));
        let (low, high, near) = if (place == 0) == wanted {
            let high = bound.saturating_sub(gap);
            (0, high, high.checked_sub(amount).unwrap_or(high))
        } else {
            let low = bound.saturating_add(gap).min(ones(width));
            (low, ones(width), low.saturating_add(amount).min(ones(width)))
        };
        let is_small_enough = (low..=high).contains(&(amount ^ bias)) && self.below(3) == 0;
        if is_small_enough { amount } else { near ^ bias }
    }

    /// For a term of `width` bits that is no `ite`.
    pub fn propose(&mut self, kind: Kind, width: u32, wanted: u128, operand: Operand) -> u128 {
        use Kind::*;
        let Operand { place, value, other: (other, other_width), width: own } = operand;
        let shift = other.min(u128::from(own) - 1) as u32;
        // Half of the time, the bits that do not count are cleared.
        let spare = if self.below(2) == 0 { value } else { 0 };
        let proposal = match (kind, place) {
            (Not, _) => !wanted,
            (Xor, _) => wanted ^ other,
            (And | Or, _) if own == 1 => wanted,
            (And, _) => spare & !other | wanted,
            (Or, _) => spare & other & wanted | wanted & !other,
            (Add, _) => wanted.wrapping_sub(other),
            (Sub, 0) => wanted.wrapping_add(other),
            (Sub, _) => other.wrapping_sub(wanted),
            (Eq, _) if wanted == 1 => other,
            (Ult | Slt, _) => self.ordered(kind == Slt, wanted == 1, operand),
            (Extract(low), _) if low + 1 == own && spare == 0 => {
                self.amount(low.max(1)) ^ wanted.wrapping_neg()
            }
            (Extract(low), _) => spare & !(ones(width) << low) | wanted << low,
            (Concat, 0) => wanted >> other_width,
            (Concat | SignExtend, _) | (URem | SRem, 0) => wanted,
            (Shl, 0) if spare == 0 => (signed(wanted, own) >> shift) as u128,
            (Shl, 0) => wanted >> shift,
            (LShr | AShr, 0) => wanted << shift | spare & ((1 << shift) - 1),
            (Shl | LShr | AShr, _) => self.below(own as usize) as u128,
            (Mul, _) => {
                signed(wanted, own).checked_div(signed(other, own)).map_or(1, |it| it as u128)
            }
            (UDiv | SDiv, 0) => wanted.wrapping_mul(other),
            (UMulOverflows | SMulOverflows, _) if wanted == 0 => self.amount(own.div_ceil(4)),
            (UMulOverflows | SMulOverflows, _) => ones(own) >> self.below(3),
            (Reverse(_), _) => super::fold(kind, width, own, &[wanted]).unwrap_or(0),
            (TrailingZeros, _) => (spare | 1).checked_shl(wanted.min(128) as u32).unwrap_or(0),
            (CountOnes, _) => (1 << wanted.min(127)) - 1,
            _ => self.other_than(value, own),
        };
        proposal & ones(own)
    }
}
