//! Validates what was written against what was read.

use std::path::PathBuf;
use std::time::Duration;

use rayon::prelude::*;
use smart_default::SmartDefault;

use super::source::InputModule;
use super::{ErrorKind, FunctionReport, Validation};
use crate::prove::{DEFAULT_TIMEOUT, Solver, SolverError, Validator, Verdict};

/// How changed functions are validated. Start from the default and set fields.
#[derive(Clone, Debug, SmartDefault, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct Verify {
    /// The Z3 to run. By default `$EGGOPT_Z3`, then `z3` on the path.
    pub z3: Option<PathBuf>,
    /// The time for each function.
    #[default(DEFAULT_TIMEOUT)]
    pub timeout: Duration,
}

impl Verify {
    pub(super) fn start(&self, strict_undef: bool) -> Result<Validator, SolverError> {
        let solver = Solver::find(self.z3.as_deref())?;
        Ok(Validator { solver, timeout: self.timeout, strict_undef })
    }
}

/// Validates each changed function of `output`. The report of one that is not proved then tells of the input's body.
pub(super) fn proves_all(
    validator: &Validator,
    input: InputModule,
    output: &[u8],
    reports: &mut [FunctionReport],
) -> Result<bool, ErrorKind> {
    let sources = input.read()?.lift_described();
    let targets = InputModule { bytes: output, ..input }.read()?.lift_described();
    let validate = |(index, report): (usize, &mut FunctionReport)| {
        let validation = match validator.validate(&sources[index], &targets[index])? {
            Verdict::Proved => Validation::Proved,
            Verdict::Refuted(counterexample) => Validation::Refuted(counterexample),
            Verdict::Unknown(why) => Validation::Unknown(why),
            Verdict::ProvedUpTo(bound) => Validation::Unknown(bound.to_string()),
        };
        if validation != Validation::Proved {
            *report = report.clone().unchanged();
        }
        report.validation = Some(validation);
        Ok(report.changed)
    };
    let changed =
        reports.par_iter_mut().enumerate().with_max_len(1).filter(|entry| entry.1.changed);
    changed.map(validate).try_reduce(|| true, |a, b| Ok(a && b))
}
