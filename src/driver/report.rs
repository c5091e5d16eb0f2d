//! What happened to each function.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::cost::Cost;
use crate::measure::Counts;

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

/// What the back end made of a function in measured mode.
#[derive(Clone, Copy, Debug, Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct Measurement {
    /// Of the input.
    pub before: Counts,
    /// Of the body that was chosen.
    pub after: Counts,
    /// How many different bodies were compiled beside the input's.
    pub candidates: usize,
}

/// What happened to one function.
#[derive(Clone, Debug, Default, Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct FunctionReport {
    /// Its name, with bytes outside printable ASCII escaped as in LLVM's assembly.
    pub name: String,
    /// Whether its body is no longer the input's.
    pub changed: bool,
    /// The predicted cost of the input.
    pub before: Cost,
    /// The predicted cost of the output.
    pub after: Cost,
    /// How many of the rewrites that were kept each rule took part in.
    pub rules: BTreeMap<String, u32>,
    /// How large its e-graph grew.
    pub egraph: GraphSize,
    /// Rounds of saturation and extraction.
    pub rounds: u32,
    /// How often each limit was hit.
    pub limits: BTreeMap<String, u32>,
    /// The verdict on its new body, if that was validated.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub validation: Option<super::Validation>,
    /// Why `--restructure always` has left its CFG as it was, if it has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unstructured: Option<String>,
    /// In measured mode, its real machine code.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub measured: Option<Measurement>,
    /// Time spent on it, outside LLVM.
    pub seconds: f64,
    /// Where that time went.
    #[serde(default)]
    pub phases: Phases,
}

impl FunctionReport {
    /// The same work, with the input's body kept.
    pub(super) fn unchanged(self) -> Self {
        Self { changed: false, after: self.before.clone(), rules: BTreeMap::new(), ..self }
    }
}
