//! Constant ranges: intervals of the integers of one width, which may wrap around.

use crate::ir::Pred;
use crate::ir::eval::{mask, sign_bit, signed};

/// The values from `low` up to and including `high`, wrapping if `high` is less. Never empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Range {
    pub low: u128,
    pub high: u128,
}

impl Range {
    pub fn wrapped(low: u128, high: u128, width: u32) -> Self {
        Self { low: low & mask(width), high: high & mask(width) }
    }

    pub fn full(width: u32) -> Self {
        Self { low: 0, high: mask(width) }
    }

    /// The values `x` for which `x pred y` holds with some `y` of `other`; `None` if there are none.
    pub fn satisfying(pred: Pred, other: Self, width: u32) -> Option<Self> {
        // Adding the sign bit to both sides turns signed order into unsigned order.
        let turn = if pred.is_signed() { sign_bit(width) } else { 0 };
        let (least, most) = other.shifted(turn, width).unsigned_bounds(width);
        let top = mask(width);
        let (low, high) = match pred {
            Pred::Eq => return Some(other),
            Pred::Ne if least == most => return other.complement(width),
            Pred::Ne => (0, top),
            Pred::Ult | Pred::Slt => (0, most.checked_sub(1)?),
            Pred::Ule | Pred::Sle => (0, most),
            Pred::Ugt | Pred::Sgt => ((least < top).then(|| least + 1)?, top),
            Pred::Uge | Pred::Sge => (least, top),
        };
        Some(Self { low, high }.shifted(turn, width))
    }

    /// One less than the number of values.
    pub fn span(self, width: u32) -> u128 {
        self.high.wrapping_sub(self.low) & mask(width)
    }

    pub fn is_full(self, width: u32) -> bool {
        self.span(width) == mask(width)
    }

    pub fn contains(self, value: u128, width: u32) -> bool {
        value.wrapping_sub(self.low) & mask(width) <= self.span(width)
    }

    pub fn includes(self, other: Self, width: u32) -> bool {
        let start = other.low.wrapping_sub(self.low) & mask(width);
        self.is_full(width)
            || start.checked_add(other.span(width)).is_some_and(|end| end <= self.span(width))
    }

    pub fn complement(self, width: u32) -> Option<Self> {
        let rest = Self::wrapped(self.high.wrapping_add(1), self.low.wrapping_sub(1), width);
        (!self.is_full(width)).then_some(rest)
    }

    pub fn shifted(self, by: u128, width: u32) -> Self {
        Self::wrapped(self.low.wrapping_add(by), self.high.wrapping_add(by), width)
    }

    pub fn negated(self, width: u32) -> Self {
        Self::wrapped(self.high.wrapping_neg(), self.low.wrapping_neg(), width)
    }

    pub fn plus(self, other: Self, width: u32) -> Self {
        match self.span(width).checked_add(other.span(width)) {
            Some(span) if span < mask(width) => {
                Self { low: 0, high: span }.shifted(self.low.wrapping_add(other.low), width)
            }
            _ => Self::full(width),
        }
    }

    pub fn unsigned_bounds(self, width: u32) -> (u128, u128) {
        if self.low <= self.high { (self.low, self.high) } else { (0, mask(width)) }
    }

    pub fn signed_bounds(self, width: u32) -> (i128, i128) {
        let (low, high) = self.shifted(sign_bit(width), width).unsigned_bounds(width);
        (signed(low ^ sign_bit(width), width), signed(high ^ sign_bit(width), width))
    }

    /// The smallest range around the common values, which may lie in two pieces.
    pub fn intersect(self, other: Self, width: u32) -> Option<Self> {
        if other.is_full(width) {
            return Some(self);
        }
        if self.is_full(width) {
            return Some(other);
        }
        let span = self.span(width);
        let Self { low, high } = other.shifted(self.low.wrapping_neg(), width);
        let piece = match (low <= high, low <= span) {
            (true, false) => return None,
            (true, true) => Self { low, high: high.min(span) },
            (false, false) => Self { low: 0, high: high.min(span) },
            (false, true) => return Some(if other.span(width) < span { other } else { self }),
        };
        Some(piece.shifted(self.low, width))
    }

    /// The common values, if they are exactly one range.
    pub fn exact_intersection(self, other: Self, width: u32) -> Option<Self> {
        self.intersect(other, width)
            .filter(|&both| self.includes(both, width) && other.includes(both, width))
    }

    /// The smallest range around both.
    pub fn union(self, other: Self, width: u32) -> Self {
        let span = |from: Self, to: Self| Self { low: from.low, high: to.high };
        let candidates = [self, other, span(self, other), span(other, self)];
        let encloses = |range: &Self| {
            !range.is_full(width) && range.includes(self, width) && range.includes(other, width)
        };
        let smallest = candidates
            .into_iter()
            .filter(encloses)
            .min_by_key(|range| (range.span(width), range.low));
        smallest.unwrap_or(Self::full(width))
    }
}
