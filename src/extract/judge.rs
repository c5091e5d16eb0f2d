//! Decides which edits are kept.

use rand_xoshiro::SplitMix64;
use rand_xoshiro::rand_core::{Rng, SeedableRng};

use crate::cost::{Price, Pricer};

/// How an extraction departs from the model's best.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Style {
    #[default]
    Best,
    /// Each saving is misjudged by up to `noise` instructions, to give measured mode other programs.
    Noisy { seed: u64, noise: f32 },
    /// Any legal choice may be made, so that tests see an unsound one that cost would hide.
    Chaos { seed: u64 },
}

#[derive(Clone, Debug)]
pub struct Judge {
    style: Style,
    random: SplitMix64,
}

impl Judge {
    pub fn new(style: Style) -> Self {
        let seed = match style {
            Style::Best => 0,
            Style::Noisy { seed, .. } | Style::Chaos { seed } => seed,
        };
        Self { style, random: SplitMix64::seed_from_u64(seed) }
    }

    pub fn is_exact(&self) -> bool {
        self.style == Style::Best
    }

    pub fn is_chaotic(&self) -> bool {
        matches!(self.style, Style::Chaos { .. })
    }

    /// A change of price as this judge sees it.
    pub fn perceive(&mut self, change: Price) -> Price {
        let mut error =
            |size: Price| (self.random.next_u64() % (2 * size as u64 + 1)) as Price - size;
        match self.style {
            Style::Best => change,
            Style::Noisy { noise, .. } => change + error(Pricer::once(noise)),
            Style::Chaos { .. } => error(Pricer::once(1.0)),
        }
    }

    pub fn accepts(&mut self, change: Price) -> bool {
        self.perceive(change) < 0
    }
}
