//! What a run of tuning has found.

use itertools::Itertools;
use itertools::MinMaxResult::MinMax;
use serde::Serialize;
use serde_json::Value as Json;

use super::Score;
use super::changes::{percent, score_table};
use crate::cost::{Metric, Model, Objective, Setting};
use crate::measure::rounded;
use crate::text::{Table, counted, row, table};

/// One model that was tried.
#[derive(Clone, Serialize)]
pub struct Step {
    pub action: String,
    pub training: Score,
    /// Only for a model that was adopted.
    pub validation: Option<Score>,
    /// Whether the search went on from it.
    pub is_adopted: bool,
    /// The value of each parameter.
    #[serde(skip)]
    pub(super) point: Vec<f64>,
}

/// One search, and the modules that it has not seen.
#[derive(Serialize)]
pub struct Fold {
    pub training_modules: Vec<String>,
    pub validation_modules: Vec<String>,
    pub steps: Vec<Step>,
    /// The index of the step with its best model.
    pub chosen: usize,
}

impl Fold {
    pub(super) fn point(&self) -> &[f64] {
        &self.steps[self.chosen].point
    }

    /// Under the first model, and under its best.
    pub(super) fn held_out(&self) -> [Score; 2] {
        [0, self.chosen].map(|at| self.steps[at].validation.unwrap_or_default())
    }
}

/// The values of one key.
#[derive(Serialize)]
pub struct Changed {
    pub start: Json,
    pub tuned: Json,
    pub folds: Vec<Json>,
}

#[derive(Serialize)]
pub struct Tuned {
    pub objective: Objective,
    pub folds: Vec<Fold>,
    /// Of the modules that were held out: under the first model, and each under its own fold's best.
    pub held_out: [Score; 2],
    /// Of all modules: under the first model, and under the result.
    pub whole: [Score; 2],
    /// Each key that differs from the start.
    pub changes: std::collections::BTreeMap<String, Changed>,
    /// What turns a module's own model into the result.
    #[serde(skip)]
    pub(super) settings: Vec<Setting>,
    #[serde(skip)]
    pub model: Model,
}

impl Tuned {
    pub fn summary(&self) -> String {
        let (first, models) =
            (&self.folds[0], self.folds.iter().map(|fold| fold.steps.len()).sum());
        let modules =
            counted(first.training_modules.len() + first.validation_modules.len(), "module");
        format!(
            "{} tried on {modules}, in {}",
            counted(models, "model"),
            counted(self.folds.len(), "fold")
        )
    }

    /// Whether the fit is to be believed, and at what price.
    pub fn verdict(&self) -> Vec<String> {
        if self.folds.iter().all(|fold| fold.chosen == 0) {
            return vec!["No model beat the first on the training modules, so it stays.".into()];
        }
        if self.changes.is_empty() {
            return vec![
                "What trained better did not hold on the other modules, so the first model stays."
                    .into(),
            ];
        }
        let lead = |[start, tuned]: [Score; 2]| tuned.gain() - start.gain();
        let mut line = format!(
            "On modules held out, tuning gains {:+.2} points over the start",
            lead(self.held_out)
        );
        if let MinMax(least, most) = self.folds.iter().map(|fold| lead(fold.held_out())).minmax() {
            line += &format!("; from {least:+.2} to {most:+.2} in the folds");
        }
        let losses = [("modules held out", self.held_out), ("all modules", self.whole)].map(
            |(set, scores)| match losses(scores) {
                losses if losses.is_empty() => {
                    format!("On {set}, no count is worse than under the first model.")
                }
                losses => format!(
                    "On {set}, these are worse than under the first model: {}.",
                    losses.join(", ")
                ),
            },
        );
        [line + "."].into_iter().chain(losses).collect()
    }

    /// The scores, the folds, and the changes to the model.
    pub fn tables(&self) -> [Table; 3] {
        let scores = [
            ("held out, start", self.held_out[0]),
            ("held out, tuned", self.held_out[1]),
            ("all, start", self.whole[0]),
            ("all, result", self.whole[1]),
        ];
        let gain = |it: Score| format!("{:.2}%", it.gain());
        let rows = scores.map(|(name, score)| (row![name, gain(score)], score));
        let head = row!["", format!("gain in {}", self.objective.label())];
        let folds = (1..).zip(&self.folds).map(|(number, fold): (u32, _)| {
            row![number, fold.validation_modules.len(), ..fold.held_out().map(gain)]
        });
        let changes = self
            .changes
            .iter()
            .map(|(key, it)| row![key, it.start, it.tuned, it.folds.iter().join(", ")]);
        [
            score_table(&head, &rows),
            table(row!["fold", "modules held out", "gain at the start", "gain tuned"], folds),
            table(row!["key", "start", "tuned", "in the folds"], changes),
        ]
    }
}

/// Each count that the second model leaves worse than the first does.
fn losses([start, tuned]: [Score; 2]) -> Vec<String> {
    let loss = |metric: Metric| {
        let [from, to] = [start, tuned].map(|it| rounded(it.after.get(metric)));
        let is_worse = if metric == Metric::Occupancy { to < from } else { to > from };
        is_worse.then(|| format!("{metric} {}", percent(from, to)))
    };
    let functions = (tuned.worse > start.worse)
        .then(|| format!("{} functions lose, not {}", tuned.worse, start.worse));
    Metric::ALL.into_iter().filter_map(loss).chain(functions).collect()
}
