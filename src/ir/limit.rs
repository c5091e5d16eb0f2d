//! Bounds on work. Each has a name, and a function's report says how often it was reached.

use std::cell::RefCell;
use std::collections::BTreeMap;

thread_local! {
    static REACHED: RefCell<Vec<(&'static str, u32)>> = const { RefCell::new(Vec::new()) };
}

fn count((name, times): (&'static str, u32)) {
    REACHED.with_borrow_mut(|reached| match reached.iter_mut().find(|entry| entry.0 == name) {
        Some(entry) => entry.1 = entry.1.saturating_add(times),
        None => reached.push((name, times)),
    });
}

/// A bound that changes what is tried or how it is priced, and never what is right.
#[derive(Clone, Copy, Debug)]
pub struct Limit {
    name: &'static str,
    pub most: usize,
}

impl Limit {
    pub const fn new(name: &'static str, most: usize) -> Self {
        Self { name, most }
    }

    /// How many steps fit into it if each takes this much.
    pub fn shared_by(self, each: usize) -> Self {
        Self { most: (self.most / each.max(1)).max(1), ..self }
    }

    /// Whether `amount` is within the limit. If not, the limit counts as reached.
    #[inline]
    pub fn allows(self, amount: usize) -> bool {
        if amount > self.most {
            self.reach();
        }
        amount <= self.most
    }

    /// The first items. If one more is asked for and exists, the limit counts as reached.
    pub fn take<I: IntoIterator>(self, items: I) -> impl Iterator<Item = I::Item> {
        (1..).zip(items).map_while(move |(number, item)| self.allows(number).then_some(item))
    }

    #[cold]
    pub fn reach(self) {
        count((self.name, 1));
    }

    /// For a task on another thread. The function that it returns gives the result, and adds the
    /// task's counts to those of the thread that calls it.
    pub fn count_apart<T>(work: impl FnOnce() -> T) -> impl FnOnce() -> T {
        let outer = REACHED.take();
        let (result, reached) = (work(), REACHED.replace(outer));
        || {
            reached.into_iter().for_each(count);
            result
        }
    }

    /// Does the work, and tells how often it reached each limit on this thread. Calls may nest, as
    /// they do when a waiting thread takes on another function.
    pub fn count_during<T>(work: impl FnOnce() -> T) -> (T, BTreeMap<String, u32>) {
        let outer = REACHED.take();
        let result = work();
        let reached = REACHED.replace(outer).into_iter();
        (result, reached.map(|(name, count)| (name.into(), count)).collect())
    }
}
