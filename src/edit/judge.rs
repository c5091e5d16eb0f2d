//! What an edit must save, and how truly that is seen.

use rand_xoshiro::SplitMix64;
use rand_xoshiro::rand_core::{Rng, SeedableRng};

use crate::cost::{Price, price_of};

/// About this many instructions of a function are looked at in a sparse extraction.
const SPARSE_EDITS: f64 = 10.0;
const SPARSE_PARTS: f32 = 0.7;

/// What an edit must save to be kept.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Bar {
    /// `thresholds.rewrite`, since any change disturbs the register allocator. An edit that leaves
    /// fewer instructions need only not lose, if it places none or the function is small.
    Rewrite,
    /// As `Rewrite`, for an edit that the back end cannot tell from what it replaces, wherever it is.
    Tidying,
    /// As `Rewrite`, once this much of the saving is left out as unsure.
    Doubted(Price),
    /// Anything: for a round against the cheapest version so far, or for an edit whose pass has a margin of its own.
    Round,
    /// `thresholds.function`, for all edits of a function together.
    Function,
    Forced,
}

/// How an extraction departs from the model's best.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Style {
    #[default]
    Best,
    /// Each saving is misjudged by up to `noise` instructions, to give measured mode other programs.
    Noisy { seed: u64, noise: f32 },
    /// Only a few edits are made, mostly where the function's cost lies, and they may lose a little.
    /// Measured mode takes such steps from its best body.
    Sparse { seed: u64 },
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
            Style::Noisy { seed, .. } | Style::Sparse { seed } | Style::Chaos { seed } => seed,
        };
        Self { style, random: SplitMix64::seed_from_u64(seed) }
    }

    pub fn is_exact(&self) -> bool {
        self.style == Style::Best
    }

    pub fn is_chaotic(&self) -> bool {
        matches!(self.style, Style::Chaos { .. })
    }

    pub fn is_sparse(&self) -> bool {
        matches!(self.style, Style::Sparse { .. })
    }

    /// A random number from zero to one, for a pass that varies its own guesses.
    pub fn fraction(&mut self) -> f32 {
        (self.random.next_u64() >> 40) as f32 / (1 << 24) as f32
    }

    /// Whether a pass includes one of the parts that an edit could have. A step takes only some.
    pub fn includes(&mut self) -> bool {
        !self.is_sparse() || self.fraction() < SPARSE_PARTS
    }

    /// Whether an edit is considered at all, if one instruction there is this share of the function's cost.
    pub fn looks_at(&mut self, share: f64) -> bool {
        !matches!(self.style, Style::Sparse { .. })
            || (self.random.next_u64() as f64) < SPARSE_EDITS * share * u64::MAX as f64
    }

    /// A change of price as this judge sees it, where an instruction counts for `unit`.
    pub fn perceive(&mut self, change: Price, unit: f32) -> Price {
        let mut error =
            |size: Price| (self.random.next_u64() % (2 * size as u64 + 1)) as Price - size;
        match self.style {
            Style::Best => change,
            Style::Noisy { noise, .. } => change + error(price_of(noise * unit)),
            Style::Sparse { .. } => change - price_of(unit) + error(price_of(unit)),
            Style::Chaos { .. } => error(price_of(1.0)),
        }
    }
}
