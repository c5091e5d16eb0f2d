//! What happened to each function.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::cost::{Cost, Model, Objective};
use crate::ir::Function;
use crate::measure::Counts;
use crate::optimize::{self, Attempt, GraphSize, Outcome, Phases, Settings};
use crate::prove::Verdict;

/// What the back end made of a function in measured mode.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Measurement {
    /// Of the input.
    pub before: Counts,
    /// Of the body that was chosen.
    pub after: Counts,
    /// How many different bodies were compiled beside the input's.
    pub candidates: usize,
}

/// An attribute that measured mode has given a kernel, since the back end then makes room for more waves.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Steered {
    /// Its name.
    pub attribute: String,
    /// Its value.
    pub value: String,
    /// The occupancy of the best body without it.
    pub occupancy_without: u64,
}

/// What the validator made of a new body. Only one that is proved is kept.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "verdict", content = "detail", rename_all = "lowercase")]
#[non_exhaustive]
pub enum Validation {
    /// It may replace the input's.
    Proved,
    /// It may not; with a counterexample.
    Refuted(String),
    /// Neither could be shown; with the reason.
    Unknown(String),
}

impl Validation {
    pub(crate) fn word(&self) -> &'static str {
        match self {
            Self::Proved => "proved",
            Self::Refuted(_) => "refuted",
            Self::Unknown(_) => "unknown",
        }
    }

    pub(super) fn of(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Proved => Self::Proved,
            Verdict::Refuted(counterexample) => Self::Refuted(counterexample.to_string()),
            Verdict::Unknown(why) => Self::Unknown(why),
            Verdict::ProvedUpTo(bound) => Self::Unknown(bound.to_string()),
        }
    }
}

/// A second try, since the validator could not prove the first body.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Fallback {
    /// Why the first body was not proved.
    pub reason: String,
    /// The rules and families without which the body that was written was made.
    pub disabled: Vec<String>,
}

/// What happened to one function.
///
/// ```
/// use eggopt::{Format, Optimizer, Options};
///
/// let mut options = Options::default();
/// options.triple = Some("aarch64-unknown-linux-gnu".into());
/// options.measure = Some("eggopt".into());
/// # options.measure = Some(concat!(env!("OUT_DIR"), "/../../../eggopt").into());
///
/// let input = b"define i8 @f(i8 %x, i8 %y) { %s = add i8 %x, %y  %r = sub i8 %s, %y  ret i8 %r }";
/// let report = &Optimizer::new(options)?.optimize("in.ll", input, Format::Text)?.functions[0];
/// assert!(report.changed && report.after.ir_instructions < report.before.ir_instructions);
/// assert!(report.egraph.nodes > 0 && report.phases.saturate <= report.seconds);
/// let measured = report.measured.unwrap();
/// assert!(measured.after.instructions <= measured.before.instructions && report.steered.is_none());
/// # Ok::<(), eggopt::Error>(())
/// ```
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FunctionReport {
    /// Its name, with bytes outside printable ASCII escaped as in LLVM's assembly.
    pub name: String,
    /// Whether its body is no longer the input's.
    pub changed: bool,
    /// The objective that was in force for it. Reports of older releases have none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub objective: Option<Objective>,
    /// The predicted cost of the input.
    pub before: Cost,
    /// The predicted cost of the output.
    pub after: Cost,
    /// How many of the rewrites that were kept each rule took part in.
    pub rules: BTreeMap<String, u32>,
    /// How many edits were kept. `Options::edit_limit` counts these.
    #[serde(default)]
    pub edits: usize,
    /// How large its e-graph grew.
    pub egraph: GraphSize,
    /// Rounds of saturation and extraction.
    pub rounds: u32,
    /// How often each limit was hit.
    pub limits: BTreeMap<String, u32>,
    /// The verdict on its new body, if that was validated.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub validation: Option<Validation>,
    /// Set if the body that was proved is not the first that was made.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fallback: Option<Fallback>,
    /// Why `--restructure always` has left its CFG as it was, if it has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unstructured: Option<String>,
    /// In measured mode, its real machine code.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub measured: Option<Measurement>,
    /// In measured mode, the attribute that it was given, if any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub steered: Option<Steered>,
    /// Time spent on it, outside LLVM.
    pub seconds: f64,
    /// Where that time went.
    #[serde(default)]
    pub phases: Phases,
    /// In measured mode, the runs of the optimizer that have led from the input to its body.
    #[serde(skip)]
    pub(crate) attempts: Vec<Attempt>,
}

/// The new body, if it is better, and the report.
pub fn optimize(input: &Function, settings: Settings) -> (Option<Function>, FunctionReport) {
    FunctionReport::split(input, settings.model, optimize::optimize(input, settings))
}

impl FunctionReport {
    pub(crate) fn split(
        input: &Function,
        model: &Model,
        outcome: Outcome,
    ) -> (Option<Function>, Self) {
        let Outcome {
            body,
            before,
            after,
            rules,
            edits,
            egraph,
            rounds,
            limits,
            seconds,
            phases,
            ..
        } = outcome;
        let (name, changed) = (input.name.clone(), body.is_some());
        (
            body,
            Self {
                name,
                changed,
                objective: Some(model.goal(&input.traits).objective),
                before,
                after,
                rules,
                edits,
                egraph,
                rounds,
                limits,
                seconds,
                phases,
                ..Self::default()
            },
        )
    }

    /// The same work, with the input's body kept.
    pub(super) fn unchanged(self) -> Self {
        Self {
            changed: false,
            after: self.before.clone(),
            rules: BTreeMap::new(),
            edits: 0,
            steered: None,
            attempts: Vec::new(),
            ..self
        }
    }
}
