//! What a run of tuning has found.

use serde::Serialize;
use serde_json::Value as Json;

use super::changes::score_table;
use super::{Objective, Score};
use crate::cost::{Model, Setting};
use crate::text::counted;

/// One model that was tried.
#[derive(Clone, Serialize)]
pub struct Step {
    pub action: String,
    pub training: Score,
    /// Only for a model that beats all that were adopted on the training modules.
    pub validation: Option<Score>,
    /// Whether the search went on from it.
    pub is_adopted: bool,
    /// The value of each knob.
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
    pub fn tables(&self) -> [Vec<Vec<String>>; 2] {
        let mut rows = Vec::new();
        for is_training in [true, false] {
            for (model, step) in [("start", &self.steps[0]), ("tuned", &self.steps[self.chosen])] {
                let (set, score) = match is_training {
                    true => ("training", step.training),
                    false => ("validation", step.validation.unwrap_or_default()),
                };
                let gain = self.objective.gain(&score.before, &score.after);
                rows.push((vec![format!("{set}, {model}"), format!("{gain:.2}%")], score));
            }
        }
        let head = vec![String::new(), format!("gain in {}", self.objective.name())];
        let changes = self
            .changes
            .iter()
            .map(|(key, [old, new])| vec![key.clone(), old.to_string(), new.to_string()]);
        let titles = ["key", "start", "tuned"].map(String::from).to_vec();
        [score_table(head, &rows), [titles].into_iter().chain(changes).collect()]
    }
}
