//! `eggopt cost --against-backend`: the model's predictions beside the machine code.

use std::collections::HashMap;
use std::path::PathBuf;

use super::experiment::ExperimentOutputs;
use super::{Outcome, experiment, load, print_data};
use crate::driver::Driver;
use crate::measure::{KEY_TITLES, count_titles, key_cells};
use crate::text::{Table, columns, csv, row, table};
use crate::tune::accuracy::{self, Accuracy, Difference, Sample};
use crate::tune::pages;

/// The text shows this many lines of each misprediction's diff; JSON has them all.
const MAX_DIFF_LINES: usize = 40;

#[derive(clap::Args)]
pub struct PrintArgs {
    /// How many of the worst predictions to show with their IR
    #[arg(long, value_name = "N", default_value_t = 5, requires = "against_backend")]
    top: usize,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// Print each candidate as a line of CSV
    #[arg(long, conflicts_with = "json", requires = "against_backend")]
    pub csv: bool,
}

pub fn run(
    inputs: &[PathBuf],
    args: &PrintArgs,
    outputs: &ExperimentOutputs,
    driver: &Driver,
) -> Outcome {
    let bar = experiment::progress(0);
    let (evaluator, status) = experiment::open(driver, inputs, outputs.cache()?, &bar)?;
    bar.set_length(evaluator.benchmarks.len() as u64);
    let accuracy = accuracy::against_back_end(&evaluator, &|| bar.inc(1))?;
    if let Some(page) = &outputs.html {
        bar.set_message("writing the page");
        page.write(pages::accuracy_page(&evaluator, &accuracy, &experiment::title(inputs))?)?;
    }
    let mut worst = accuracy.worst_of_each();
    worst.truncate(if args.csv { 0 } else { args.top });
    let diffs: Vec<_> =
        accuracy::listings(&evaluator, &worst)?.iter().map(|it| it.ir_diff()).collect();
    bar.finish_and_clear();
    if args.csv {
        print_data(&csv(rows(&accuracy, &load::module_names(inputs)?)))?;
    } else if args.json {
        let mut json = serde_json::to_value(&accuracy)?;
        json["worst"] = serde_json::to_value(&worst)?;
        for (at, diff) in diffs.iter().enumerate() {
            json["worst"][at]["diff"] = diff.join("\n").into();
        }
        super::print_json(json)?;
    } else {
        print_data(&text(&accuracy, &worst, &diffs))?;
    }
    Ok(status)
}

fn text(accuracy: &Accuracy, worst: &[&Sample], diffs: &[Vec<String>]) -> String {
    let [totals, differences] = accuracy.tables().map(|rows| columns(&rows, 1));
    let mut text = format!("{}\n\n{totals}\n{differences}", accuracy.summary());
    if !worst.is_empty() {
        text += "\nThe worst predictions, wrong signs first:\n";
    }
    for (Sample { module, name, difference, .. }, diff) in worst.iter().zip(diffs) {
        let Difference { predicted, actual, .. } = difference;
        let name = crate::symbol::shown(name);
        text += &format!("\n{module} {name}: predicted {predicted:+.1}, actual {actual:+.0}\n");
        text.extend(diff.iter().take(MAX_DIFF_LINES).map(|line| format!("  {line}\n")));
        if diff.len() > MAX_DIFF_LINES {
            text += &format!("   ({} more lines)\n", diff.len() - MAX_DIFF_LINES);
        }
    }
    text
}

fn rows(accuracy: &Accuracy, module_names: &HashMap<String, String>) -> Table {
    let head = ["extraction", "predicted", "actual", "right_sign"];
    let row = |it: &Sample| {
        let Difference { predicted, actual, right_sign } = it.difference;
        let sign = right_sign.map_or(String::new(), |is_right| is_right.to_string());
        let counts = experiment::count_cells([it.before, it.after]);
        let module = module_names.get(&it.module).unwrap_or(&it.module);
        row![..key_cells(module, &it.name), it.extraction, predicted, actual, sign, ..counts]
    };
    table(row![..KEY_TITLES, ..head, ..count_titles()], accuracy.candidates.iter().map(row))
}
