//! Seeded numbers of the kinds at which wrong rewrites show.

use rand_xoshiro::SplitMix64;
use rand_xoshiro::rand_core::{Rng as _, SeedableRng};

use crate::ir::eval::{mask, sign_bit};

pub struct Rng(SplitMix64);

impl Default for Rng {
    fn default() -> Self {
        Self(SplitMix64::seed_from_u64(0))
    }
}

impl Rng {
    pub fn below(&mut self, bound: usize) -> usize {
        (self.0.next_u64() % bound as u64) as usize
    }

    /// An edge value, one that is made from the hints, or any.
    pub fn number(&mut self, width: u32, hints: &[u128]) -> u128 {
        let any = u128::from(self.0.next_u64()) << 64 | u128::from(self.0.next_u64());
        let shift = self.below(width as usize) as u32;
        let near = [0, 0, 1, u128::MAX][self.below(4)];
        let [a, b] =
            [(); 2].map(|()| hints.get(self.below(hints.len().max(1))).copied().unwrap_or(any));
        let number = match self.below(24) {
            0 | 1 => any % 4,
            2 => shift.into(),
            3 => !(any % 4),
            4 => (1u128 << shift).wrapping_add(near),
            5 => sign_bit(width).wrapping_add(near),
            6 => u128::MAX << shift,
            7..=10 => a.wrapping_add(near),
            11 => a.wrapping_neg().wrapping_add(near),
            12 => a.wrapping_sub(b).wrapping_add(near),
            13 => a.wrapping_add(b).wrapping_add(near),
            14 => [any & a, any & !a, any | a][self.below(3)],
            15 => [a << (b % 128), a >> (b % 128), any << (b % 128), 1 << (b % 128)][self.below(4)]
                .wrapping_add(near),
            16 | 17 => a.min(b).wrapping_add(any % a.abs_diff(b).max(1)),
            18 => a ^ 1 << shift,
            19 | 20 => (any & mask(width)) >> shift,
            _ => any,
        };
        number & mask(width)
    }
}
