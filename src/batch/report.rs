//! What a report says of each file, and of the whole run.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::error::FailureKind;
use crate::driver::{FunctionReport, Validation};
use crate::measure::Counts;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct FileReport {
    pub input: String,
    /// In a batch, the [`module_name`] of its place in the output folder.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub module: Option<String>,
    pub output: Option<String>,
    pub costs: Option<String>,
    pub error: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<FailureKind>,
    pub functions: Vec<FunctionReport>,
    #[serde(skip)]
    pub diff: String,
}

/// What a module is known by in any folder and either format: its path there, without the extension.
pub fn module_name(relative: &Path) -> String {
    path_text(&relative.with_extension(""))
}

/// Names that are not UTF-8 stay distinct.
pub(super) fn path_text(path: &Path) -> String {
    let escaped = || crate::text::escaped(path.as_os_str().as_encoded_bytes());
    path.to_str().map_or_else(escaped, String::from)
}

impl FileReport {
    pub fn module(&self) -> String {
        let file = Path::new(&self.input).file_name().unwrap_or_default();
        self.module.clone().unwrap_or_else(|| module_name(Path::new(file)))
    }
}

/// Sums over the run. Each pair is the prediction before and after.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Totals {
    pub files: usize,
    pub failed_files: usize,
    pub functions: usize,
    pub changed: usize,
    /// Functions that hit a limit.
    pub limited: usize,
    /// Kernels that were given an attribute.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub steered: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub validations: Option<Validations>,
    #[serde(serialize_with = "to_two_places")]
    pub instructions: [f64; 2],
    pub selects: [f64; 2],
    /// Both zero unless the costs are a GPU's.
    pub vgprs: [f64; 2],
    /// All zero outside measured mode.
    pub measured: [Counts; 2],
    pub seconds: f64,
}

fn to_two_places<S: serde::Serializer>(pair: &[f64; 2], serializer: S) -> Result<S::Ok, S::Error> {
    pair.map(|total| (total * 100.0).round() / 100.0).serialize(serializer)
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}

/// The verdicts on new bodies.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Validations {
    pub proved: usize,
    pub refuted: usize,
    pub unknown: usize,
    /// Those of the proved bodies that were made with fewer rules, since the first was not proved.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub fallbacks: usize,
}

impl Totals {
    pub fn add(&mut self, file: &FileReport) {
        self.files += 1;
        self.failed_files += usize::from(file.error.is_some());
        file.functions.iter().for_each(|function| self.add_function(function));
    }

    /// No file failed, and no new body was refuted.
    pub fn is_success(&self) -> bool {
        self.failed_files == 0 && self.validations.as_ref().is_none_or(|counts| counts.refuted == 0)
    }

    fn add_function(&mut self, function: &FunctionReport) {
        /// Sums of multiples of this are exact, and so do not depend on the order in which files end.
        const GRAIN: f64 = 1.0 / (1 << 20) as f64;
        self.functions += 1;
        self.changed += usize::from(function.changed);
        self.steered += usize::from(function.steered.is_some());
        self.limited += usize::from(!function.limits.is_empty());
        for (side, cost) in [&function.before, &function.after].into_iter().enumerate() {
            self.instructions[side] += (cost.instructions / GRAIN).round() * GRAIN;
            self.selects[side] += f64::from(cost.selects);
            self.vgprs[side] += f64::from(cost.vgprs.unwrap_or(0));
        }
        if let Some(measured) = function.measured {
            self.measured[0] += measured.before;
            self.measured[1] += measured.after;
        }
        if let Some(validation) = &function.validation {
            let counts = self.validations.get_or_insert_default();
            counts.fallbacks += usize::from(function.fallback.is_some());
            match validation {
                Validation::Proved => counts.proved += 1,
                Validation::Refuted(_) => counts.refuted += 1,
                Validation::Unknown(_) => counts.unknown += 1,
            }
        }
    }
}
