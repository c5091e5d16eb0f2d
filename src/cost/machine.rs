//! How a target's real machine code is read and ranked.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::{Add, Index, IndexMut, Mul};

use serde::{Deserialize, Serialize};

/// Something that is counted in a function's assembly.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Metric {
    Instructions,
    Weighted,
    Selects,
    Branches,
    Vgprs,
    Occupancy,
    Scratch,
    Bytes,
    Speed,
}

impl Metric {
    pub const ALL: [Self; 9] = {
        use Metric::*;
        [Instructions, Weighted, Selects, Branches, Vgprs, Occupancy, Scratch, Bytes, Speed]
    };
}

impl fmt::Display for Metric {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.pad(&format!("{self:?}").to_lowercase())
    }
}

/// A weighted sum of metrics.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Factors([f64; Metric::ALL.len()]);

impl Factors {
    pub const ZERO: Self = Self([0.0; _]);

    pub const fn of(metric: Metric) -> Self {
        let mut sum = Self::ZERO;
        sum.0[metric as usize] = 1.0;
        sum
    }
}

impl Index<Metric> for Factors {
    type Output = f64;

    fn index(&self, metric: Metric) -> &f64 {
        &self.0[metric as usize]
    }
}

impl IndexMut<Metric> for Factors {
    fn index_mut(&mut self, metric: Metric) -> &mut f64 {
        &mut self.0[metric as usize]
    }
}

impl Add for Factors {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(std::array::from_fn(|at| self.0[at] + other.0[at]))
    }
}

impl Mul<f64> for Factors {
    type Output = Self;

    fn mul(self, scale: f64) -> Self {
        Self(self.0.map(|factor| factor * scale))
    }
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Machine {
    /// Mnemonics; a final `*` stands for any ending.
    pub selects: Vec<String>,
    pub branches: Vec<String>,
    /// The objective `size`: sums of metrics, each with its factor. The first that differs decides.
    pub rank: Vec<BTreeMap<Metric, i32>>,
}

impl Machine {
    pub fn sums(&self) -> impl Iterator<Item = Factors> {
        let factor =
            |terms: &BTreeMap<_, i32>, metric| terms.get(&metric).map_or(0.0, |&it| it.into());
        self.rank.iter().map(move |terms| Factors(Metric::ALL.map(|metric| factor(terms, metric))))
    }

    /// The last sum of the rank. Those before it are of registers and spills.
    pub fn code_size(&self) -> Factors {
        self.sums().last().unwrap_or_default()
    }
}
