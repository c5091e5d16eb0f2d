//! Validates what was written against what was read.

use std::path::PathBuf;
use std::time::Duration;

use rayon::prelude::*;
use serde::Serialize;

use super::FunctionReport;
use crate::llvm::Module;
use crate::prove::{DEFAULT_TIMEOUT, Solver, SolverError, Validator, Verdict};

/// How changed functions are validated. Start from the default and set fields.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct Verify {
    /// The Z3 to run. By default `$EGGOPT_Z3`, then `z3` on the path.
    pub z3: Option<PathBuf>,
    /// The time for each function.
    pub timeout: Duration,
}

impl Default for Verify {
    fn default() -> Self {
        Self { z3: None, timeout: DEFAULT_TIMEOUT }
    }
}

impl Verify {
    pub(super) fn start(&self, strict_undef: bool) -> Result<Validator, SolverError> {
        Ok(Validator {
            solver: Solver::find(self.z3.as_deref())?,
            timeout: self.timeout,
            strict_undef,
        })
    }
}

/// What the validator made of a new body. Only one that is proved is kept.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, serde::Deserialize)]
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

impl FunctionReport {
    /// A body that is not proved is dropped, and the report then tells of the input's.
    pub(super) fn note_validation(&mut self, validation: Option<Validation>) {
        if validation.as_ref().is_some_and(|validation| *validation != Validation::Proved) {
            (self.changed, self.after) = (false, self.before.clone());
            self.rules.clear();
        }
        self.validation = validation;
    }
}

/// The verdict on each function that `changed`, in the modules' order.
pub(super) fn validate(
    validator: &Validator,
    input: &Module,
    output: &Module,
    changed: &[bool],
) -> Result<Vec<Option<Validation>>, SolverError> {
    let (sources, targets) = (input.lift_described(), output.lift_described());
    let validate = |index: usize| {
        Ok(match validator.validate(&sources[index], &targets[index])? {
            Verdict::Proved => Validation::Proved,
            Verdict::Refuted(counterexample) => Validation::Refuted(counterexample),
            Verdict::Unknown(why) => Validation::Unknown(why),
            Verdict::ProvedUpTo(bound) => Validation::Unknown(bound.to_string()),
        })
    };
    let each = changed.par_iter().enumerate().with_max_len(1);
    each.map(|(index, changed)| changed.then(|| validate(index)).transpose()).collect()
}
