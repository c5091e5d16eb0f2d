//! What is counted in machine code, and how two versions of a function compare.

use std::cmp::Ordering;

use std::ops::AddAssign;

use serde::Serialize;

use crate::cost::{Factors, Goal, Metric};

/// What the machine code of a function holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct Counts {
    /// Machine instructions.
    pub instructions: u64,
    /// The same, each counted four times for each loop around it, up to three loops.
    pub weighted: u64,
    /// Conditional selects.
    pub selects: u64,
    /// Conditional branches.
    pub branches: u64,
    /// Vector registers, on a GPU.
    pub vgprs: u64,
    /// Waves that can run at once, on a GPU.
    pub occupancy: u64,
    /// Bytes of stack and spills, on a GPU.
    pub scratch: u64,
    /// Bytes of code, constant pools and jump tables. Zero if the target's encodings are not known.
    #[serde(default)]
    pub bytes: u64,
    /// The instructions that run: in all the calls that a profile has counted, or else in one.
    #[serde(default)]
    pub speed: f64,
}

/// `speed` is never NaN.
impl Eq for Counts {}

/// Fractions are kept in whole thousandths, so that sums do not depend on their order.
const GRAIN: f64 = 1000.0;

pub fn rounded(number: f64) -> f64 {
    // Adding zero clears the sign of a zero.
    (number * GRAIN).round() / GRAIN + 0.0
}

impl Counts {
    /// `None` for the one count that has fractions.
    fn whole(&mut self, metric: Metric) -> Option<&mut u64> {
        Some(match metric {
            Metric::Instructions => &mut self.instructions,
            Metric::Weighted => &mut self.weighted,
            Metric::Selects => &mut self.selects,
            Metric::Branches => &mut self.branches,
            Metric::Vgprs => &mut self.vgprs,
            Metric::Occupancy => &mut self.occupancy,
            Metric::Scratch => &mut self.scratch,
            Metric::Bytes => &mut self.bytes,
            Metric::Speed => return None,
        })
    }

    pub(crate) fn get(mut self, metric: Metric) -> f64 {
        let speed = self.speed;
        self.whole(metric).map_or(speed, |&mut count| count as f64)
    }

    pub(super) fn set(&mut self, metric: Metric, number: f64) {
        match self.whole(metric) {
            Some(count) => *count = number as u64,
            None => self.speed = rounded(number),
        }
    }

    pub(crate) fn sum(&self, factors: Factors) -> f64 {
        Metric::ALL.into_iter().map(|metric| factors[metric] * self.get(metric)).sum()
    }

    /// In thousandths. Less is better, and the first element decides.
    pub(crate) fn rank(&self, goal: &Goal) -> Vec<i64> {
        goal.rank.iter().map(|&factors| (self.sum(factors) * GRAIN).round() as i64).collect()
    }

    /// What this adds to a total over functions, for a function that began as `original`.
    ///
    /// Without a profile, nothing says how the speeds of two functions compare, and the deepest loop
    /// would outweigh all else. So each function's then counts in proportion to its instructions.
    pub(crate) fn worth(&self, original: &Self, goal: &Goal) -> f64 {
        let mut factors = goal.total;
        if goal.entry_count.is_none() && original.speed > 0.0 {
            factors[Metric::Speed] *= original.instructions as f64 / original.speed;
        }
        self.sum(factors)
    }
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        Metric::ALL.into_iter().for_each(|it| self.set(it, self.get(it) + other.get(it)));
    }
}

impl std::iter::Sum for Counts {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        let mut sum = Self::default();
        all.for_each(|counts| sum += counts);
        sum
    }
}

/// The machine code of one function before and after a change.
#[derive(Clone, Debug, Serialize)]
pub struct Delta {
    pub before: Counts,
    pub after: Counts,
    /// The change of each element of the rank; the first that is not zero is positive if it is worse.
    #[serde(serialize_with = "in_units")]
    pub change: Vec<i64>,
    /// As [`Counts::worth`], before and after.
    #[serde(skip)]
    pub worth: [f64; 2],
}

fn in_units<S: serde::Serializer>(change: &[i64], out: S) -> Result<S::Ok, S::Error> {
    let number = |&thousandths: &i64| match thousandths as f64 / GRAIN {
        whole if whole.fract() == 0.0 => serde_json::Value::from(whole as i64),
        number => number.into(),
    };
    out.collect_seq(change.iter().map(number))
}

/// In percent; positive if the second is better.
pub fn gain([before, after]: [f64; 2]) -> f64 {
    100.0 * (before - after) / before.abs().max(1.0)
}

impl Delta {
    pub fn new(before: Counts, after: Counts, goal: &Goal) -> Self {
        let ranks = after.rank(goal).into_iter().zip(before.rank(goal));
        let change = ranks.map(|(new, old)| new.saturating_sub(old)).collect();
        Self { before, after, change, worth: [before, after].map(|it| it.worth(&before, goal)) }
    }

    /// What it adds to a total over functions; a gain is negative.
    pub fn loss(&self) -> f64 {
        self.worth[1] - self.worth[0]
    }

    /// `Less` if it got better.
    pub fn direction(&self) -> Ordering {
        self.change.iter().find(|&&change| change != 0).map_or(Ordering::Equal, |it| it.cmp(&0))
    }

    /// Orders the changes of different functions, whose objectives may differ, from the best to the worst.
    pub fn severity(&self) -> (Ordering, i64, &[i64]) {
        (self.direction(), (self.loss() * GRAIN).round() as i64, &self.change)
    }

    pub fn verdict(&self) -> &'static str {
        ["better", "same", "worse"][(self.direction() as i8 + 1) as usize]
    }

    pub fn of(&self, metric: Metric) -> f64 {
        rounded(self.after.get(metric) - self.before.get(metric))
    }
}

/// The counts that differ, as in `6 -> 3 instructions, 2 -> 1 selects`.
pub fn difference(before: &Counts, after: &Counts) -> String {
    let show = |metric| format!("{} -> {} {metric}", before.get(metric), after.get(metric));
    let metrics = headline_metrics(|metric| after.get(metric) - before.get(metric));
    metrics.into_iter().map(show).collect::<Vec<_>>().join(", ")
}

/// What a one-line summary tells: the instructions, and what changes in a way that they do not imply.
pub fn headline_metrics(change: impl Fn(Metric) -> f64) -> Vec<Metric> {
    let is_told = |&metric: &Metric| match metric {
        Metric::Instructions => true,
        Metric::Weighted => false,
        Metric::Bytes | Metric::Speed => {
            change(metric) != 0.0 && change(metric) * change(Metric::Instructions) <= 0.0
        }
        _ => change(metric) != 0.0,
    };
    Metric::ALL.into_iter().filter(is_told).collect()
}
