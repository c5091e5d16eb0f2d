//! The report of a whole run.

use serde::Serialize;

use crate::measure::Counts;
use crate::pipeline::{FunctionReport, Validation};

const FORMAT_VERSION: u32 = 1;

#[derive(Debug, Default, Serialize)]
pub struct FileReport {
    pub input: String,
    pub output: Option<String>,
    pub costs: Option<String>,
    pub error: Option<String>,
    pub functions: Vec<FunctionReport>,
    #[serde(skip)]
    pub diff: String,
}

/// Sums over the run. Each pair is the prediction before and after.
#[derive(Debug, Default, Serialize)]
pub struct Totals {
    pub files: usize,
    pub failed_files: usize,
    pub functions: usize,
    pub changed: usize,
    /// Functions that hit a limit.
    pub limited: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub validations: Option<Validations>,
    pub instructions: [f64; 2],
    pub selects: [f64; 2],
    /// Both zero unless the costs are a GPU's.
    pub vgprs: [f64; 2],
    /// All zero outside measured mode.
    pub measured: [Counts; 2],
    pub seconds: f64,
}

/// The verdicts on new bodies.
#[derive(Debug, Default, Serialize)]
pub struct Validations {
    pub proved: usize,
    pub refuted: usize,
    pub unknown: usize,
}

impl Validations {
    /// `None` if no function was validated.
    fn count<'a>(functions: impl Iterator<Item = &'a FunctionReport>) -> Option<Self> {
        let mut counts: Option<Self> = None;
        for validation in functions.filter_map(|function| function.validation.as_ref()) {
            let counts = counts.get_or_insert_default();
            match validation {
                Validation::Proved => counts.proved += 1,
                Validation::Refuted(_) => counts.refuted += 1,
                Validation::Unknown(_) => counts.unknown += 1,
            }
        }
        counts
    }
}

#[derive(Debug, Serialize)]
pub struct Report {
    version: u32,
    pub totals: Totals,
    pub files: Vec<FileReport>,
}

impl Report {
    pub fn new(files: Vec<FileReport>, seconds: f64) -> Self {
        let functions = || files.iter().flat_map(|file| &file.functions);
        let sum = |part: fn(&crate::cost::Cost) -> f64| {
            let total = functions().fold([0.0; 2], |[before, after], function| {
                [before + part(&function.before), after + part(&function.after)]
            });
            total.map(|total: f64| (total * 100.0).round() / 100.0)
        };
        let mut measured = [Counts::default(); 2];
        for function in functions().filter_map(|function| function.measured) {
            measured[0] += function.before;
            measured[1] += function.after;
        }
        let totals = Totals {
            measured,
            files: files.len(),
            failed_files: files.iter().filter(|file| file.error.is_some()).count(),
            functions: functions().count(),
            changed: functions().filter(|function| function.changed).count(),
            limited: functions().filter(|function| !function.limits.is_empty()).count(),
            validations: Validations::count(functions()),
            instructions: sum(|cost| cost.instructions),
            selects: sum(|cost| cost.selects.into()),
            vgprs: sum(|cost| cost.vgprs.unwrap_or(0).into()),
            seconds,
        };
        Self { version: FORMAT_VERSION, totals, files }
    }
}
