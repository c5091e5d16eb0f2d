//! A report as CSV, with a row for each function.

use itertools::Itertools;

use super::FileReport;
use crate::cost::Cost;
use crate::driver::{FunctionReport, Validation};
use crate::measure::{KEY_TITLES, count_titles, key_cells, measured_cells, rounded};
use crate::text::{csv, or_empty, row};

type Figure = fn(&Cost) -> Option<f64>;

const PREDICTED: [(&str, Figure); 6] = [
    ("predicted_cost", |cost| Some(cost.weighted)),
    ("predicted_instructions", |cost| Some(cost.instructions)),
    ("predicted_selects", |cost| Some(cost.selects.into())),
    ("predicted_vgprs", |cost| cost.vgprs.map(f64::from)),
    ("predicted_occupancy", |cost| cost.occupancy.map(f64::from)),
    ("ir_instructions", |cost| Some(cost.ir_instructions.into())),
];

pub fn head() -> String {
    let predicted = PREDICTED.iter().flat_map(|(name, _)| row![format!("{name}_before"), name]);
    let account = ["changed", "objective", "edits", "rules", "limits", "validation", "steered"];
    csv([row![..KEY_TITLES, ..account, ..predicted, ..count_titles()]])
}

pub fn of(file: &FileReport) -> String {
    let module = file.module();
    let row = |it: &FunctionReport| {
        let predicted = PREDICTED.iter().flat_map(|(_, figure)| {
            [&it.before, &it.after].map(|cost| or_empty(figure(cost).map(rounded)))
        });
        row![
            ..key_cells(&module, &it.name),
            it.changed,
            or_empty(it.objective),
            it.edits,
            it.rules.keys().join(" "),
            it.limits.keys().join(" "),
            or_empty(it.validation.as_ref().map(Validation::word)),
            or_empty(it.steered.as_ref().map(|it| format!("{}={}", it.attribute, it.value))),
            ..predicted,
            ..measured_cells(it.measured.map(|it| [it.before, it.after]))
        ]
    };
    csv(file.functions.iter().map(row))
}
