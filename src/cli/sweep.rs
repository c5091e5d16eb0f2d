//! `eggopt sweep`: one or two values of the cost model over a range.

use std::path::PathBuf;

use super::lab::{self, LabArgs};
use super::options::DriverArgs;
use super::{Common, Outcome, print_data};
use crate::text::columns;
use crate::tune::pages;
use crate::tune::sweep::{self, Point, Range, Sweep};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  eggopt sweep corpus --vary control.select=1:4:0.5 --csv
  eggopt sweep kernels --vary gpu.weights.vgpr=0,2,20,200 --vary thresholds.function=0,0.03")]
pub struct Args {
    /// `.ll` or `.bc` files, or folders of them
    #[arg(required = true)]
    corpus: Vec<PathBuf>,
    /// A key and its values, as FROM:TO:STEP or as A,B,C; once or twice
    #[arg(long, required = true, value_name = "KEY=VALUES")]
    vary: Vec<Range>,
    /// Print the counts as CSV
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    /// Print them as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    lab: LabArgs,
    #[command(flatten)]
    driver: DriverArgs,
}

pub fn run(args: Args, common: &Common) -> Outcome {
    let outputs =
        args.lab.outputs(&mut args.driver.reading(&args.corpus, common)?, args.json || args.csv)?;
    let (grid, driver) = (sweep::grid(&args.vary)?, args.driver.open(common, &args.corpus)?);
    grid.iter()
        .try_for_each(|settings| driver.costs.check(settings))
        .map_err(|why| format!("--vary {why}"))?;
    let bar = lab::progress(grid.len());
    let (lab, status) = lab::open(&driver, &args.corpus, outputs.store()?, &bar)?;
    let sweep = sweep::sweep(&lab, grid, &|| bar.inc(1))?;
    bar.finish_and_clear();
    if let Some(page) = &outputs.html {
        page.write(pages::sweep_page(&sweep, &lab::title(&args.corpus)))?;
    }
    match (args.json, args.csv) {
        (true, _) => super::print_json(serde_json::to_value(&sweep)?),
        (_, true) => print_data(&lab::csv(rows(&sweep))?),
        _ => print_data(&columns(&sweep.table(), 0)),
    }?;
    Ok(status)
}

fn rows(sweep: &Sweep) -> impl Iterator<Item = Vec<String>> {
    let head = sweep
        .keys
        .iter()
        .cloned()
        .chain(lab::count_titles())
        .chain(["better", "worse", "on_front"].map(String::from));
    let row = |Point { values, score, on_front }: &Point| {
        let values =
            values.iter().map(|value| value.as_str().map_or(value.to_string(), String::from));
        let counts = lab::count_cells([score.before, score.after]);
        values
            .chain(counts)
            .chain([score.better.to_string(), score.worse.to_string(), on_front.to_string()])
            .collect()
    };
    [head.collect()].into_iter().chain(sweep.points.iter().map(row))
}
