//! A record of a saturation, for `explain` and for the statistics of rules. It never affects a result.

use std::collections::BTreeMap;
use std::ops::{AddAssign, Range};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use egg::Id;

use super::{Node, Reason};

/// Something in the graph that a rewrite relies on.
#[derive(Clone, Debug)]
pub enum Premise {
    Node(Node),
    /// The edges that lead from the first class to the second.
    Path(Id, Id),
    /// A class that was offered for one value alone.
    Offer(Reason, Id),
}

/// One use of a rule.
#[derive(Clone, Debug)]
pub struct Step {
    pub reason: Reason,
    /// The class that was rewritten, and the class that it may become.
    pub class: Id,
    pub result: Id,
    /// What was matched, the root first.
    pub premises: Vec<Premise>,
    /// The ids of the nodes and edges that it added.
    pub made: Range<usize>,
    /// The steps that a built-in rule took on the way.
    pub inner: Range<usize>,
    /// It holds only under the conditions of some select or block, so it left no edge.
    pub is_conditional: bool,
}

/// The graph at the start, or after an iteration.
#[derive(Clone, Copy, Debug, serde::Serialize)]
pub struct Growth {
    pub nodes: usize,
    pub classes: usize,
}

/// What one rule did, and what that took.
#[derive(Clone, Copy, Debug, Default)]
pub struct Work {
    pub matches: u64,
    pub nodes: u64,
    pub time: Duration,
}

impl AddAssign for Work {
    fn add_assign(&mut self, other: Self) {
        self.matches += other.matches;
        self.nodes += other.nodes;
        self.time += other.time;
    }
}

/// Why a left side was found and its right side not built. A later one has come further.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hindrance {
    /// No test that is known there matches a `given`.
    Given,
    /// The widths do not suit the rule's casts.
    Types,
    Denormals,
    /// The right side reads more often what may be undef.
    Undef,
    /// The index of the first condition that is not known to hold.
    Condition(usize),
    Unbuildable,
    /// The graph has all the nodes that it may have.
    Nodes,
}

#[derive(Default)]
pub struct Log {
    pub steps: Vec<Step>,
    pub growth: Vec<Growth>,
    /// Behind a lock, since the search runs on several threads.
    work: Mutex<BTreeMap<Reason, Work>>,
    misses: Mutex<BTreeMap<(Reason, Node), Hindrance>>,
    /// The node that the built-in rules are looking at.
    pub(super) subject: Option<Node>,
}

impl Log {
    pub fn work(&self) -> BTreeMap<Reason, Work> {
        self.work.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// By the rule and the root of what it found.
    pub fn misses(&self) -> BTreeMap<(Reason, Node), Hindrance> {
        self.misses.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub(super) fn miss(&self, reason: Reason, premises: &[Premise], hindrance: Hindrance) {
        let Some(Premise::Node(root)) = premises.first() else { return };
        let mut misses = self.misses.lock().unwrap_or_else(PoisonError::into_inner);
        let furthest = misses.entry((reason, root.clone())).or_insert(hindrance);
        *furthest = hindrance.max(*furthest);
    }

    /// Charges a rule with the time and the nodes since `mark`. The graph now has `size` nodes.
    pub(super) fn charge(&self, mark: Mark, size: usize, reason: Reason, matches: usize) {
        let (nodes, time) = ((size - mark.size) as u64, mark.time.elapsed());
        let mut work = self.work.lock().unwrap_or_else(PoisonError::into_inner);
        *work.entry(reason).or_default() += Work { matches: matches as u64, nodes, time };
    }
}

/// The state of a logged graph before a rule runs.
#[derive(Clone, Copy)]
pub(super) struct Mark {
    pub time: Instant,
    pub size: usize,
    pub steps: usize,
}
