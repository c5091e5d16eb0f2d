//! What tuning makes as small as it can.

use serde::Serialize;

use crate::cost::Model;
use crate::measure::Counts;

/// For the regression alone: when only selects count, each stands for this many instructions.
const SELECT_WORTH: f64 = 4.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Objective {
    /// Instructions, with selects and branches counted twice
    Size,
    /// Machine instructions
    Instructions,
    /// Conditional selects
    Selects,
    /// Instructions, four times over for each loop around them
    Weighted,
    /// Vector registers, and spilled words
    Vgprs,
    /// Waves that can run at once
    Occupancy,
}

/// A register that is spilled has not been saved.
pub fn registers(counts: &Counts) -> f64 {
    counts.vgprs as f64 + counts.scratch as f64 / 4.0
}

impl Objective {
    pub fn usual_for(model: &Model) -> Self {
        if model.gpu.is_some() { Self::Vgprs } else { Self::Size }
    }

    pub fn needs_gpu(self) -> bool {
        matches!(self, Self::Vgprs | Self::Occupancy)
    }

    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    pub fn of(self, counts: &Counts) -> f64 {
        match self {
            Self::Size => (counts.instructions + counts.selects + counts.branches) as f64,
            Self::Instructions => counts.instructions as f64,
            Self::Selects => counts.selects as f64,
            Self::Weighted => counts.weighted as f64,
            Self::Vgprs => registers(counts),
            Self::Occupancy => counts.occupancy as f64,
        }
    }

    /// Less is better. Ties go to fewer registers, then to less code.
    pub fn order(self, counts: &Counts) -> [f64; 3] {
        let sign = if self == Self::Occupancy { -1.0 } else { 1.0 };
        [sign * self.of(counts), registers(counts), Self::Size.of(counts)]
    }

    /// In percent; positive if `after` is better.
    pub fn gain(self, before: &Counts, after: &Counts) -> f64 {
        100.0 * (self.order(before)[0] - self.order(after)[0]) / self.of(before).max(1.0)
    }

    /// What the weights of a function's instructions should add up to.
    pub fn work(self, counts: &Counts) -> f64 {
        match self {
            Self::Size => self.of(counts),
            Self::Selects => counts.instructions as f64 + SELECT_WORTH * counts.selects as f64,
            _ => counts.instructions as f64,
        }
    }
}
