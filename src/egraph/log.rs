//! A record of a saturation, kept only if it is asked for. Nothing reads it while the rules run.

use std::collections::BTreeMap;
use std::ops::{AddAssign, Range};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use egg::{Id, Language};

use super::{Graph, Node, Reason};
use crate::analysis::facts::Facts;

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

#[derive(Default)]
pub struct Log {
    pub steps: Vec<Step>,
    pub growth: Vec<Growth>,
    /// Searches share the graph.
    work: Mutex<BTreeMap<Reason, Work>>,
    /// The node that the built-in rules are looking at.
    subject: Option<Node>,
}

impl Log {
    pub fn work(&self) -> BTreeMap<Reason, Work> {
        self.work.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

/// The state of a logged graph before a rule runs.
#[derive(Clone, Copy)]
pub(super) struct Outset {
    time: Instant,
    size: usize,
    steps: usize,
}

impl Graph {
    pub fn log(&self) -> Option<&Log> {
        self.log.as_deref()
    }

    /// Each class, with what is known of it.
    pub fn all_classes(&self) -> impl Iterator<Item = (Id, &Facts)> {
        self.egraph.classes().map(|class| (class.id, self.facts(class.id)))
    }

    /// Every node and edge in the order of its id, on the classes as they are now.
    pub fn history(&self) -> impl Iterator<Item = Node> {
        self.egraph.nodes().iter().map(|node| node.clone().map_children(|class| self.find(class)))
    }

    /// `None` unless there is a log.
    pub(super) fn outset(&self) -> Option<Outset> {
        let steps = self.log()?.steps.len();
        Some(Outset { time: Instant::now(), size: self.size(), steps })
    }

    pub(super) fn log_growth(&mut self) {
        let growth = Growth { nodes: self.size(), classes: self.class_count() };
        self.log.iter_mut().for_each(|log| log.growth.push(growth));
    }

    pub(super) fn log_subject(&mut self, node: Option<&Node>) {
        self.log.iter_mut().for_each(|log| log.subject = node.cloned());
    }

    /// Charges a rule with all that has happened since the outset.
    pub(super) fn log_work(&self, outset: Option<Outset>, reason: Reason, matches: usize) {
        if let (Some(outset), Some(log)) = (outset, self.log()) {
            let (nodes, time) = ((self.size() - outset.size) as u64, outset.time.elapsed());
            let mut work = log.work.lock().unwrap_or_else(PoisonError::into_inner);
            *work.entry(reason).or_default() += Work { matches: matches as u64, nodes, time };
        }
    }

    /// Records that `class` may become `result`. Without premises, the subject is the one premise.
    pub(super) fn log_step(
        &mut self,
        outset: Option<Outset>,
        reason: Reason,
        [class, result]: [Id; 2],
        premises: &[Premise],
        is_conditional: bool,
    ) {
        let size = self.size();
        let (Some(outset), Some(log)) = (outset, &mut self.log) else { return };

        let premises = match premises {
            [] => log.subject.iter().cloned().map(Premise::Node).collect(),
            _ => premises.to_vec(),
        };
        let (made, inner) = (outset.size..size, outset.steps..log.steps.len());
        log.steps.push(Step { reason, class, result, premises, made, inner, is_conditional });
    }
}
