//! What is counted in machine code, and how two versions of a function compare.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use std::ops::AddAssign;

use serde::Serialize;

use crate::cost::{Machine, Metric};

/// What the machine code of a function holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, serde::Deserialize)]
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
}

impl Counts {
    pub(crate) fn get(&self, metric: Metric) -> u64 {
        match metric {
            Metric::Instructions => self.instructions,
            Metric::Weighted => self.weighted,
            Metric::Selects => self.selects,
            Metric::Branches => self.branches,
            Metric::Vgprs => self.vgprs,
            Metric::Occupancy => self.occupancy,
            Metric::Scratch => self.scratch,
        }
    }

    /// Less is better, and the first element decides.
    pub(crate) fn rank(&self, machine: &Machine) -> Vec<i64> {
        let sum = |terms: &BTreeMap<Metric, i32>| {
            terms.iter().map(|(&metric, &factor)| self.get(metric) as i64 * i64::from(factor)).sum()
        };
        machine.rank.iter().map(sum).collect()
    }
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.instructions += other.instructions;
        self.weighted += other.weighted;
        self.selects += other.selects;
        self.branches += other.branches;
        self.vgprs += other.vgprs;
        self.occupancy += other.occupancy;
        self.scratch += other.scratch;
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
    pub change: Vec<i64>,
}

impl Delta {
    pub fn new(before: Counts, after: Counts, machine: &Machine) -> Self {
        let ranks = after.rank(machine).into_iter().zip(before.rank(machine));
        Self { before, after, change: ranks.map(|(new, old)| new - old).collect() }
    }

    /// `Less` if it got better.
    pub fn direction(&self) -> Ordering {
        self.change.iter().find(|&&change| change != 0).map_or(Ordering::Equal, |it| it.cmp(&0))
    }

    pub fn verdict(&self) -> &'static str {
        ["better", "same", "worse"][(self.direction() as i8 + 1) as usize]
    }

    pub fn of(&self, metric: Metric) -> i64 {
        self.after.get(metric) as i64 - self.before.get(metric) as i64
    }
}

/// The counts that differ, as in `6 -> 3 instructions, 2 -> 1 selects`.
pub fn difference(before: &Counts, after: &Counts) -> String {
    let show = |metric| format!("{} -> {} {metric}", before.get(metric), after.get(metric));
    let metrics = headline_metrics(|metric| before.get(metric) != after.get(metric));
    metrics.into_iter().map(show).collect::<Vec<_>>().join(", ")
}

/// What a one-line summary tells: the instructions, and the other plain counts if they changed.
pub fn headline_metrics(has_changed: impl Fn(Metric) -> bool) -> Vec<Metric> {
    let is_told =
        |&it: &Metric| it == Metric::Instructions || it != Metric::Weighted && has_changed(it);
    Metric::ALL.into_iter().filter(is_told).collect()
}
