//! Known bits, constant ranges, and whether a value may be poison or undef.
//!
//! Bits and ranges read "poison, or else this", and hold for every lane of a vector.

mod backward;
mod float;
mod flow;
mod must_execute;
mod range;
mod reconvergence;
#[cfg(test)]
mod tests;
mod transfer;

pub use backward::narrow_operand;
pub use float::varies;
pub use flow::{UndefPolicy, analyze};
pub use range::Range;
pub use reconvergence::reconvergent_choices;
pub use transfer::{compare, kept_promises, may_create_poison, of_recurrence, overflows, transfer};

use crate::ir::eval::{mask, sign_bit, signed};
use crate::ir::{InstAttributes, Op, Tables, Type};

/// Turns the bits of a float into the integer whose facts stand for it, and back.
fn float_key(bits: u128, width: u32) -> u128 {
    if bits & sign_bit(width) == 0 { bits } else { bits ^ (mask(width) >> 1) }
}

/// The facts of each value of a function.
pub type FactTable = index_vec::IndexSlice<crate::ir::Value, [Facts]>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Facts {
    pub zeros: u128,
    pub ones: u128,
    pub range: Range,
    /// Those of a single or a double are of its key. Any other type but integers and pointers
    /// counts as one unknown bit.
    pub width: u32,
    pub not_poison: bool,
    pub not_undef: bool,
}

impl Facts {
    pub fn unknown(width: u32) -> Self {
        let range = Range::full(width);
        Self { zeros: 0, ones: 0, range, width, not_poison: false, not_undef: false }
    }

    pub fn width_of(ty: Type) -> u32 {
        let is_tracked = ty.is_int() || ty.is_ptr() || (ty.is_float() && ty.lane_bits() >= 32);
        if is_tracked { ty.lane_bits() } else { 1 }
    }

    pub fn exactly(value: u128, width: u32) -> Self {
        let (zeros, range) = (!value & mask(width), Range { low: value, high: value });
        Self { zeros, ones: value, range, ..Self::unknown(width) }.well_defined()
    }

    /// Of an `i1` whose outcome may be known.
    pub fn of_test(outcome: Option<bool>) -> Self {
        outcome.map_or(Self::unknown(1), |holds| Self::exactly(holds.into(), 1))
    }

    pub fn well_defined(self) -> Self {
        Self { not_poison: true, not_undef: true, ..self }
    }

    pub fn in_range(low: u128, high: u128, width: u32) -> Self {
        let range = Range::wrapped(low, high, width);
        Self { range, ..Self::unknown(width) }.tightened().unwrap_or(Self::unknown(width))
    }

    pub fn with_bits(zeros: u128, ones: u128, width: u32) -> Self {
        let (zeros, ones) = (zeros & mask(width), ones & mask(width));
        Self { zeros, ones, ..Self::unknown(width) }.tightened().unwrap_or(Self::unknown(width))
    }

    /// Of an address that lies `offset` bytes after a multiple of `align`, where zero says nothing.
    fn aligned(align: u64, offset: i64, width: u32) -> Self {
        let (known, offset) = (u128::from(align.saturating_sub(1)), offset as u128);
        Self::with_bits(known & !offset, known & offset, width)
    }

    pub fn of_constant(op: Op, ty: Type, tables: &Tables) -> Self {
        let width = Self::width_of(ty);
        let bits = match op {
            Op::Int(value) => return Self::exactly(value.get(), width),
            Op::Float(bits) if width > 1 => Self::exactly(float_key(bits.into(), width), width),
            Op::Null if ty.is_ptr() => Self::exactly(0, width),
            Op::Constant(id) if let Some(address) = tables.variables.get(&id) => {
                Self::aligned(address.extent.align, address.offset, width)
            }
            Op::Vector(lanes) => {
                let lanes = lanes.iter().filter(|&&lane| lane != Op::Poison);
                let facts = lanes.map(|&lane| Self::of_constant(lane, ty.lane(), tables));
                facts.reduce(Self::join).unwrap_or(Self::unknown(width))
            }
            _ => Self::unknown(width),
        };
        Self {
            not_poison: !tables.may_contain(op, Op::Poison),
            not_undef: !tables.may_contain(op, Op::Undef),
            ..bits
        }
    }

    /// Adds the range, `nonnull` and `align` of a value's attributes, which may make it poison.
    pub fn with_attributes(self, attributes: &InstAttributes) -> Self {
        let mask = crate::ir::eval::mask(self.width);
        let range =
            attributes.result.range().map(|(low, end)| (low & mask, end.wrapping_sub(1) & mask));
        let range = range.or(attributes.result.nonnull.then_some((1, u128::MAX)));
        let narrowed =
            range.map_or(self, |(low, high)| self.narrowed(Self::in_range(low, high, self.width)));
        let narrowed = match attributes.result.align {
            0 | 1 => narrowed,
            align => narrowed.narrowed(Self::aligned(align, 0, self.width)),
        };
        Self { not_poison: self.not_poison && !attributes.make_poison(), ..narrowed }
    }

    /// The one value that it can have besides poison.
    pub fn constant(&self) -> Option<u128> {
        (self.range.low == self.range.high).then_some(self.range.low)
    }

    /// The same as an integer or a float of this type.
    pub fn number(&self, ty: Type) -> Option<Op> {
        match self.constant()? {
            value if ty.is_int() => Some(Op::int(value)),
            key if ty.is_float() && self.width > 1 => {
                Some(Op::number(float_key(key, self.width), ty))
            }
            _ => None,
        }
    }

    pub fn is_well_defined(&self) -> bool {
        self.not_poison && self.not_undef
    }

    pub fn umin(&self) -> u128 {
        self.range.unsigned_bounds(self.width).0.max(self.ones)
    }

    pub fn umax(&self) -> u128 {
        self.range.unsigned_bounds(self.width).1.min(self.possible_ones())
    }

    pub fn smin(&self) -> i128 {
        let by_bits = self.ones | (sign_bit(self.width) & !self.zeros);
        self.range.signed_bounds(self.width).0.max(signed(by_bits, self.width))
    }

    pub fn smax(&self) -> i128 {
        let by_bits = self.possible_ones() & !(sign_bit(self.width) & !self.ones);
        self.range.signed_bounds(self.width).1.min(signed(by_bits, self.width))
    }

    pub fn possible_ones(&self) -> u128 {
        !self.zeros & mask(self.width)
    }

    pub fn is_non_negative(&self) -> bool {
        self.zeros & sign_bit(self.width) != 0
    }

    pub fn is_negative(&self) -> bool {
        self.ones & sign_bit(self.width) != 0
    }

    pub fn admits(&self, value: u128) -> bool {
        value & self.zeros == 0
            && value & self.ones == self.ones
            && self.range.contains(value, self.width)
    }

    pub fn same_values(&self, other: &Self) -> bool {
        (self.zeros, self.ones, self.range) == (other.zeros, other.ones, other.range)
    }

    /// Adds the bits and range of `other`. `None` if nothing but poison has both.
    pub fn meet(self, other: Self) -> Option<Self> {
        let range = self.range.intersect(other.range, self.width)?;
        let met =
            Self { zeros: self.zeros | other.zeros, ones: self.ones | other.ones, range, ..self };
        if met.same_values(&self) { Some(self) } else { met.tightened() }
    }

    /// As [`Self::meet`], but facts that contradict these are ignored.
    pub fn narrowed(self, other: Self) -> Self {
        self.meet(other).unwrap_or(self)
    }

    /// What holds of a value that is one of the two.
    pub fn join(self, other: Self) -> Self {
        let joined = Self {
            zeros: self.zeros & other.zeros,
            ones: self.ones & other.ones,
            range: self.range.union(other.range, self.width),
            width: self.width,
            not_poison: self.not_poison && other.not_poison,
            not_undef: self.not_undef && other.not_undef,
        };
        joined.tightened().unwrap_or(joined)
    }

    /// Narrows the range by the known bits, and the bits by the range. `None` if they contradict.
    fn tightened(mut self) -> Option<Self> {
        if self.zeros & self.ones != 0 {
            return None;
        }
        if self.zeros | self.ones != 0 {
            self.range = self
                .range
                .intersect(Range { low: self.ones, high: self.possible_ones() }, self.width)?;
        }
        let (low, high) = self.range.unsigned_bounds(self.width);
        let shared = mask(self.width) & !mask(128 - (low ^ high).leading_zeros());
        self.zeros |= shared & !low;
        self.ones |= shared & low;
        (self.zeros & self.ones == 0).then_some(self)
    }
}
