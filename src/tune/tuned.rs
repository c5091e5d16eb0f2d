//! What a run of tuning has found.

use serde::Serialize;
use serde_json::Value as Json;

use super::Score;
use super::changes::score_table;
use crate::cost::{Model, Objective, Setting};
use crate::text::{Table, counted, row, table};

/// One model that was tried.
#[derive(Clone, Serialize)]
pub struct Step {
    pub action: String,
    pub training: Score,
    /// Only for a model that beats all that were adopted on the training modules.
    pub validation: Option<Score>,
    /// Whether the search went on from it.
    pub is_adopted: bool,
    /// The value of each parameter.
    #[serde(skip)]
    pub(super) point: Vec<f64>,
}

#[derive(Serialize)]
pub struct Tuned {
    pub objective: Objective,
    pub training_modules: Vec<String>,
    pub validation_modules: Vec<String>,
    pub steps: Vec<Step>,
    /// The index of the step whose model is returned.
    pub chosen: usize,
    /// Each key that differs from the start, with its old and its new value.
    pub changes: std::collections::BTreeMap<String, [Json; 2]>,
    /// What turns a module's own model into the result.
    #[serde(skip)]
    pub(super) settings: Vec<Setting>,
    #[serde(skip)]
    pub model: Model,
}

impl Tuned {
    pub fn summary(&self) -> String {
        let (training, validation) = (self.training_modules.len(), self.validation_modules.len());
        format!(
            "{} tried; {} for training, {validation} for validation",
            counted(self.steps.len(), "model"),
            counted(training, "module")
        )
    }

    pub fn verdict(&self) -> &'static str {
        match self.chosen {
            0 if self.steps[1..].iter().all(|step| step.validation.is_none()) => {
                "No model beat the first on the training modules, so it stays."
            }
            0 => "No model that trained better also validated better, so the first stays.",
            _ => "Of the models that trained better, this one validates best.",
        }
    }

    /// The scores, and the changes to the model.
    pub fn tables(&self) -> [Table; 2] {
        let (start, tuned) = (&self.steps[0], &self.steps[self.chosen]);
        let scores = [
            ("training, start", start.training),
            ("training, tuned", tuned.training),
            ("validation, start", start.validation.unwrap_or_default()),
            ("validation, tuned", tuned.validation.unwrap_or_default()),
        ];
        let gain = |it: Score| format!("{:.2}%", it.gain());
        let rows = scores.map(|(name, score)| (row![name, gain(score)], score));
        let head = row!["", format!("gain in {}", self.objective.label())];
        let changes = self.changes.iter().map(|(key, values)| row![key, ..values]);
        [score_table(&head, &rows), table(row!["key", "start", "tuned"], changes)]
    }
}
