//! A value is an *instance* of a class if it may replace the class wherever it is available.

use index_vec::IndexVec;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::egraph::Id;
use crate::ir::{Limit, Value};

/// Only so many instances of a class are looked at, half from each end.
const MAX_INSTANCES: Limit = Limit::new("instances", 32);

/// Which class each value was made for, and the reverse.
#[derive(Default)]
pub struct Instances {
    class_of: IndexVec<Value, Option<Id>>,
    of_class: FxHashMap<Id, SmallVec<[Value; 2]>>,
}

impl Instances {
    pub fn add(&mut self, value: Value, class: Id) {
        self.class_of.resize(self.class_of.len().max(value.index() + 1), None);
        self.class_of[value] = Some(class);
        self.of_class.entry(class).or_default().push(value);
    }

    /// A value of the input that has another class as its own.
    pub fn add_also(&mut self, value: Value, class: Id) {
        self.of_class.entry(class).or_default().insert(0, value);
    }

    /// Forgets the values that an undo has taken back.
    pub fn truncate(&mut self, values: usize) {
        while self.class_of.len() > values {
            let class = self.class_of.pop().flatten();
            class.and_then(|class| self.of_class.get_mut(&class)?.pop());
        }
    }

    pub fn class(&self, value: Value) -> Option<Id> {
        self.class_of.get(value).copied().flatten()
    }

    pub fn of(&self, class: Id) -> impl Iterator<Item = Value> + '_ {
        let all = self.of_class.get(&class).map_or(&[][..], |all| all);
        let end = if MAX_INSTANCES.allows(all.len()) { 0 } else { MAX_INSTANCES.most / 2 };
        all[..end].iter().chain(&all[if end == 0 { 0 } else { all.len() - end }..]).copied()
    }
}
