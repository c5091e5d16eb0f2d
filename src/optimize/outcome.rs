//! What a function's run gives, and how it came about.

use std::collections::BTreeMap;

use serde::Serialize;

use super::stage::Stage;
use crate::cost::Cost;
use crate::ir::Function;
use crate::synth::Synthesized;

#[derive(Default)]
pub struct Outcome {
    /// `None` if the input stays.
    pub body: Option<Function>,
    pub before: Cost,
    pub after: Cost,
    pub rules: BTreeMap<String, u32>,
    pub edits: usize,
    pub egraph: GraphSize,
    pub rounds: u32,
    pub limits: BTreeMap<String, u32>,
    pub seconds: f64,
    pub phases: Phases,
    /// In the order in which they ran, if the settings ask for a trace.
    pub stages: Vec<Stage>,
    /// The best version saved too little to be worth a change.
    pub is_dropped: bool,
    pub dumps: Vec<Dump>,
    /// What synthesis has proved and put to use.
    pub synthesized: Vec<Synthesized>,
}

impl Outcome {
    /// Adds a run that began where this one ended.
    pub(super) fn append(&mut self, later: Self) {
        self.body = later.body.or(self.body.take());
        (self.after, self.edits, self.rounds) =
            (later.after, self.edits + later.edits, self.rounds + later.rounds);
        later
            .rules
            .into_iter()
            .for_each(|(rule, count)| *self.rules.entry(rule).or_default() += count);
        self.stages.extend(later.stages);
    }

    pub fn dumped_bodies(&self) -> impl Iterator<Item = &Function> {
        self.dumps.iter().filter_map(|dump| dump.body.as_ref())
    }
}

/// The function after a pass that `--print-after` names.
pub struct Dump {
    pub pass: &'static str,
    /// From 1; `None` outside the rounds.
    pub round: Option<u32>,
    /// `None` if it is as in the last dump, or in the input.
    pub body: Option<Function>,
}

/// The largest e-graph of a function's rounds.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, serde::Deserialize,
)]
#[non_exhaustive]
pub struct GraphSize {
    /// Nodes and one-way edges.
    pub nodes: usize,
    /// Classes of nodes that can replace each other.
    pub classes: usize,
    /// Times that the rules were applied.
    pub iterations: u32,
}

/// Seconds in each phase of a function's run.
#[derive(Clone, Copy, Debug, Default, Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct Phases {
    /// Pricing whole functions.
    pub price: f64,
    /// Facts, lowering and the rules.
    pub saturate: f64,
    /// Choosing among the forms in the e-graph.
    pub extract: f64,
    /// Placement, and the rules that work on the program itself.
    pub reshape: f64,
}
