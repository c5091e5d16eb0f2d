//! Which events may come before and after a point of one side.

use index_vec::{IndexVec, index_vec};
use rustc_hash::FxHashSet;

use super::align::Time;
use super::cut::{Cut, Gap};
use crate::ir::Block;

pub struct Timeline<'a> {
    pub cut: &'a Cut,
    pub times: &'a [Time],
    /// The time of the last event that can come before each block, and of the first that can come after it.
    before: IndexVec<Block, Time>,
    after: IndexVec<Block, Time>,
}

impl<'a> Timeline<'a> {
    pub fn new(cut: &'a Cut, times: &'a [Time]) -> Self {
        let (function, count) = (&cut.subject.function, cut.events_of.len());
        let mut line =
            Self { cut, times, before: index_vec![0; count], after: index_vec![Time::MAX; count] };
        for &block in &cut.cfg.order {
            let ends = function[block].preds.iter().map(|&pred| line.since(cut.end_of(pred)));
            line.before[block] = ends.max().unwrap_or(0);
        }
        for &block in cut.cfg.order.iter().rev() {
            let starts = function[block].succs.iter().map(|&succ| line.until(cut.start_of(succ)));
            line.after[block] = starts.min().unwrap_or(Time::MAX);
        }
        line
    }

    /// The time of the last event that can come before a gap.
    pub fn since(&self, gap: Gap) -> Time {
        if gap == self.cut.start_of(gap.block) {
            self.before[gap.block]
        } else {
            self.times[gap.event - 1]
        }
    }

    /// The time of the first event that can come after a gap.
    pub fn until(&self, gap: Gap) -> Time {
        if gap == self.cut.end_of(gap.block) {
            self.after[gap.block]
        } else {
            self.times[gap.event]
        }
    }

    /// The events that can come before a gap, back to a time.
    pub fn earlier(&self, gap: Gap, first: Time) -> Vec<usize> {
        let wanted = |event: usize| self.times[event] >= first;
        if self.since(gap) < first {
            Vec::new()
        } else {
            self.cut.events_from(gap, false, wanted).0
        }
    }

    /// The events that can come after a gap, up to a time.
    pub fn later(&self, gap: Gap, last: Time) -> Vec<usize> {
        let wanted = |event: usize| self.times[event] <= last;
        if self.until(gap) > last { Vec::new() } else { self.cut.events_from(gap, true, wanted).0 }
    }

    /// The times of the events that can come after `from` here, and before `to` on the side of `other`.
    /// Events of two sides have one time only if they are partners.
    pub fn between(&self, from: Gap, other: &Self, to: Gap) -> FxHashSet<Time> {
        let earlier = other.earlier(to, self.until(from));
        let earlier: FxHashSet<Time> =
            earlier.into_iter().map(|event| other.times[event]).collect();
        let Some(&last) = earlier.iter().max() else { return earlier };
        let later = self.later(from, last).into_iter().map(|event| self.times[event]);
        later.filter(|time| earlier.contains(time)).collect()
    }
}
