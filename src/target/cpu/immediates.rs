//! Which constants an instruction can hold, and what the others cost.

use crate::cost::Immediates;
use crate::ir::eval::{mask, signed};

impl Immediates {
    /// In an add, a subtract or a compare.
    pub fn fits_arithmetic(self, value: u128, width: u32) -> bool {
        let number = signed(value, width);
        match self {
            Self::Aarch64 => {
                let size = number.unsigned_abs();
                size < 1 << 12 || (size < 1 << 24 && size.trailing_zeros() >= 12)
            }
            Self::Signed12 => (-2048..2048).contains(&number),
            Self::Signed32 => i32::try_from(number).is_ok(),
        }
    }

    /// In an and, an or or an xor.
    pub fn fits_logic(self, value: u128, width: u32) -> bool {
        match self {
            // The bits above a narrow type are free to be whatever fits.
            Self::Aarch64 if width < 32 => {
                [value, value | !mask(width)].iter().any(|&wide| is_bit_pattern(wide as u64, 32))
            }
            Self::Aarch64 => is_bit_pattern(value as u64, width.next_power_of_two().min(64)),
            _ => self.fits_arithmetic(value, width),
        }
    }

    /// The instructions that put the constant in a register.
    pub fn moves(self, value: u128, width: u32) -> u32 {
        if width > 64 {
            return self.moves(value & mask(64), 64) + self.moves(value >> 64, width - 64);
        }
        let number = signed(value, width);
        match self {
            _ if value == 0 && self != Self::Signed32 => 0,
            Self::Aarch64 if width <= 16 || self.fits_logic(value, width) => 1,
            Self::Aarch64 => {
                let differing = |filler: u16| {
                    (0..width.div_ceil(16))
                        .filter(|part| (number >> (16 * part)) as u16 != filler)
                        .count()
                };
                differing(0).min(differing(u16::MAX)).max(1) as u32
            }
            Self::Signed12 if self.fits_arithmetic(value, width) => 1,
            Self::Signed12 if i32::try_from(number).is_ok() => 2,
            Self::Signed12 => 4,
            Self::Signed32 => 1,
        }
    }
}

/// AArch64's logical immediates: a rotated run of ones, repeated.
fn is_bit_pattern(value: u64, width: u32) -> bool {
    let value = if width == 32 { (value & 0xffff_ffff) * 0x1_0000_0001 } else { value };
    let period = [2, 4, 8, 16, 32, 64]
        .into_iter()
        .find(|&period| value.rotate_left(period) == value)
        .unwrap_or(64);
    (value ^ value.rotate_left(1)).count_ones() <= 2 * 64 / period
}
