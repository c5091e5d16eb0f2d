//! Random choices, drawn from quickcheck's generator.

use quickcheck::{Arbitrary, Gen};

use super::model::{Type, mask};

const BYTES: [u8; 256] = {
    let (mut all, mut byte) = ([0; 256], 0);
    while byte < all.len() {
        all[byte] = byte as u8;
        byte += 1;
    }
    all
};

pub fn seeded(seed: u64) -> Gen {
    Gen::from_size_and_seed(100, seed)
}

pub trait Rng {
    /// Uniform, which quickcheck's own integers are not.
    fn byte(&mut self) -> u8;

    fn bits(&mut self) -> u128;

    fn below(&mut self, bound: usize) -> usize {
        usize::from(u16::from_le_bytes([self.byte(), self.byte()])) % bound
    }

    fn percent(&mut self, chance: usize) -> bool {
        self.below(100) < chance
    }

    fn pick<T: Clone>(&mut self, options: &[T]) -> T {
        options[self.below(options.len())].clone()
    }

    /// One of some words that spaces separate.
    fn word(&mut self, words: &'static str) -> &'static str {
        self.pick(&words.split(' ').collect::<Vec<_>>())
    }

    /// A scalar at which behaviour tends to change: an edge of the type, or akin to one of `known`.
    fn scalar(&mut self, ty: &Type, known: &[u128]) -> u128 {
        if *ty == Type::Float {
            let floats = [
                0.0,
                0.0,
                -0.0,
                1.0,
                -1.0,
                2.0,
                0.5,
                3e38,
                -7.25,
                255.0,
                4294967296.0,
                1e-40,
                f32::INFINITY,
                f32::NEG_INFINITY,
                f32::NAN,
            ];
            return self.pick(&floats).to_bits().into();
        }
        let width = ty.width();
        let (sign, power) = (1 << (width - 1), 1u128 << self.below(width as usize));
        let bits = match self.below(if known.is_empty() { 10 } else { 15 }) {
            0..3 => self.pick(&[0, 0, 1, 1, u128::MAX]),
            3..5 => self.below(9) as u128,
            5 => self.pick(&[sign, sign - 1, width.into(), (width - 1).into()]),
            6 => self.pick(&[power, power - 1, power.wrapping_neg()]),
            7 => self.pick(&[127, 128, 255, 256, 15, 8, 7, !127, !255, !7, !1]),
            8 => self.byte() as i8 as u128,
            9 => self.bits(),
            _ => {
                let it = self.pick(known);
                self.pick(&[it, it, !it, it.wrapping_neg(), it.wrapping_add(1), it.wrapping_sub(1)])
            }
        };
        bits & mask(width)
    }
}

impl Rng for Gen {
    fn byte(&mut self) -> u8 {
        *self.choose(&BYTES).expect("there are bytes")
    }

    fn bits(&mut self) -> u128 {
        u128::arbitrary(self)
    }
}
