//! Counts by name.

use std::collections::BTreeMap;

/// How often each rule was used, or each limit hit.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tally(pub BTreeMap<String, u32>);

impl Tally {
    pub fn count(&mut self, name: &str) {
        *self.0.entry(name.into()).or_default() += 1;
    }

    pub fn absorb(&mut self, other: Self) {
        other.0.into_iter().for_each(|(name, count)| *self.0.entry(name).or_default() += count);
    }
}
