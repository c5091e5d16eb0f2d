//! `eggopt cost --against-backend`: the model's predictions beside the machine code.

use super::cost::Args;
use super::lab::LabOutputs;
use super::{Outcome, lab, print_data};
use crate::driver::Driver;
use crate::text::columns;
use crate::tune::accuracy::{self, Accuracy, Judged};
use crate::tune::pages;

/// The text shows this many lines of each misprediction's diff; JSON has them all.
const MAX_DIFF_LINES: usize = 40;

pub fn run(args: &Args, outputs: &LabOutputs, driver: &Driver) -> Outcome {
    let bar = lab::progress(0);
    let (lab, status) = lab::open(driver, &args.inputs, outputs.store()?, &bar)?;
    bar.set_length(lab.subjects.len() as u64);
    let accuracy = accuracy::against_back_end(&lab, &|| bar.inc(1))?;
    if let Some(page) = &outputs.html {
        bar.set_message("writing the page");
        page.write(pages::accuracy_page(&lab, &accuracy, &lab::title(&args.inputs))?)?;
    }
    let mut worst = accuracy.worst_of_each();
    worst.truncate(if args.csv { 0 } else { args.top });
    let diffs: Vec<_> = accuracy::listings(&lab, &worst)?.iter().map(|it| it.ir_diff()).collect();
    bar.finish_and_clear();
    if args.csv {
        print_data(&lab::csv(rows(&accuracy))?)?;
    } else if args.json {
        let mut json = serde_json::to_value(&accuracy)?;
        json["worst"] = serde_json::to_value(&worst)?;
        diffs
            .iter()
            .enumerate()
            .for_each(|(at, diff)| json["worst"][at]["diff"] = diff.join("\n").into());
        super::print_json(json)?;
    } else {
        print_data(&text(&accuracy, &worst, &diffs))?;
    }
    Ok(status)
}

fn text(accuracy: &Accuracy, worst: &[&Judged], diffs: &[Vec<String>]) -> String {
    let [totals, differences] = accuracy.tables().map(|rows| columns(&rows, 1));
    let mut text = format!("{}\n\n{totals}\n{differences}", accuracy.summary());
    if !worst.is_empty() {
        text += "\nThe worst predictions, wrong signs first:\n";
    }
    for (Judged { module, name, predicted, actual, .. }, diff) in worst.iter().zip(diffs) {
        text += &format!("\n{module} @{name}: predicted {predicted:+.1}, actual {actual:+.0}\n");
        text.extend(diff.iter().take(MAX_DIFF_LINES).map(|line| format!("  {line}\n")));
        if diff.len() > MAX_DIFF_LINES {
            text += &format!("   ({} more lines)\n", diff.len() - MAX_DIFF_LINES);
        }
    }
    text
}

fn rows(accuracy: &Accuracy) -> impl Iterator<Item = Vec<String>> {
    let head =
        ["module", "function", "extraction", "predicted", "actual", "right_sign"].map(String::from);
    let row = |it: &Judged| {
        let sign = it.right_sign.map_or(String::new(), |is_right| is_right.to_string());
        let counts = lab::count_cells([it.before, it.after]);
        let figures =
            [it.extraction as f64, it.predicted, it.actual].map(|figure| figure.to_string());
        [it.module.clone(), it.name.clone()]
            .into_iter()
            .chain(figures)
            .chain([sign])
            .chain(counts)
            .collect()
    };
    [head.into_iter().chain(lab::count_titles()).collect()]
        .into_iter()
        .chain(accuracy.candidates.iter().map(row))
}
