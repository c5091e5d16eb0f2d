//! Validates what was written against what was read.

use std::path::PathBuf;
use std::time::Duration;

use itertools::izip;
use rayon::prelude::*;
use smart_default::SmartDefault;

use super::source::InputModule;
use super::{DriverError, Fallback, FunctionReport, Validation, optimize};
use crate::egraph::RuleIndex;
use crate::ir::Function;
use crate::llvm::Format;
use crate::optimize::{Settings, pipeline};
use crate::prove::{DEFAULT_TIMEOUT, Solver, SolverError, Validator, Verdict};

/// What a function that is not proved goes without, the hardest to prove first. Each try adds a row.
const HARD_RULES: [&[&str]; 4] = [
    &["unroll", "peel", "unswitch"],
    &[
        "loops",
        "implied-test",
        "synthesize",
        "memory",
        "thread-jump",
        "read-table",
        "add-freeze",
        "narrow-wide",
        "low-half",
        "anchor",
        "anchor-around",
        "step-address",
        "sink-load",
    ],
    &["control", "phi", "freeze", "into-phi", "out-of-phi", "split-lanes"],
    &[
        "gpu",
        "select",
        "conditions",
        "into-select",
        "out-of-select",
        "add-constant-in",
        "add-constant-out",
    ],
];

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
) -> Result<bool, DriverError> {
    let sources = input.read()?.lift_described();
    let targets = InputModule { bytes: output, ..input }.read()?.lift_described();
    let validate = |(index, report): (usize, &mut FunctionReport)| {
        let validation = Validation::of(validator.validate(&sources[index], &targets[index])?);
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

/// Optimizes the functions whose verdict is unknown again, so that they keep the gains that can be proved.
pub(super) struct Retry<'a> {
    pub validator: &'a Validator,
    pub source: InputModule<'a>,
    pub inputs: &'a [Function],
    pub settings: Settings<'a>,
}

impl Retry<'_> {
    /// Replaces the body and the report of each function for which another body is proved or refuted.
    pub fn run(
        &self,
        bodies: &mut [Option<Function>],
        reports: &mut [FunctionReport],
    ) -> Result<(), DriverError> {
        let is_open = |it: &FunctionReport| matches!(it.validation, Some(Validation::Unknown(_)));
        let written = |bodies: &[Option<Function>]| {
            let bodies: Vec<_> = bodies.iter().map(Option::as_ref).collect();
            let bytes = self.source.with_bodies(&bodies, Format::Bitcode)?;
            Ok::<_, DriverError>(
                InputModule { bytes: &bytes, ..self.source }.read()?.lift_described(),
            )
        };
        if !reports.iter().any(is_open) {
            return Ok(());
        }
        let timeout = self.validator.timeout / 2;
        let sources = self.source.read()?.lift_described();
        let mut tried: Vec<_> = written(bodies)?.iter().map(|it| vec![it.fingerprint]).collect();
        let (mut set, mut disabled) = (self.settings.rules.set.clone(), Vec::new());
        for names in HARD_RULES {
            // It fails only for a rule that the user has switched off already.
            let is_new = |name: &&&str| set.disable(name, &pipeline::rules()).is_ok();
            disabled.extend(names.iter().filter(is_new).map(|name| name.to_string()));
            let rules = &RuleIndex::new(set.clone());
            let again = |(input, report)| {
                is_open(report)
                    .then(|| optimize(input, Settings { rules, ..self.settings }))
                    .unzip()
            };
            let all = self.inputs.par_iter().zip(&*reports).with_max_len(1);
            let (new, accounts): (Vec<_>, Vec<_>) = all.map(again).unzip();
            let new: Vec<Option<Function>> = new.into_iter().map(Option::flatten).collect();
            if new.iter().all(Option::is_none) {
                break;
            }
            let targets = written(&new)?;
            let validate = |(index, tried): (usize, &mut Vec<_>)| {
                let target = &targets[index];
                let is_new = new[index].is_some() && !tried.contains(&target.fingerprint);
                tried.push(target.fingerprint);
                is_new
                    .then(|| self.validator.validate_within(&sources[index], target, timeout))
                    .transpose()
            };
            let verdicts = tried.par_iter_mut().enumerate().with_max_len(1).map(validate);
            let verdicts: Vec<Option<Verdict>> = verdicts.collect::<Result<_, _>>()?;
            for (body, report, new, account, verdict) in
                izip!(&mut *bodies, &mut *reports, new, accounts, verdicts)
            {
                match (verdict, account, report.validation.clone()) {
                    (Some(Verdict::Proved), Some(account), Some(Validation::Unknown(reason))) => {
                        let fallback = Some(Fallback { reason, disabled: disabled.clone() });
                        let validation = Some(Validation::Proved);
                        (*body, *report) =
                            (new, FunctionReport { validation, fallback, ..account });
                    }
                    (Some(Verdict::Refuted(example)), ..) => {
                        report.validation = Some(Validation::Refuted(example.to_string()));
                    }
                    _ => {}
                }
            }
        }
        Ok(())
    }
}
