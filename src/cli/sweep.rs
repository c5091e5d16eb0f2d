//! `eggopt sweep`: one or two values of the cost model over a range.

use std::path::PathBuf;

use super::experiment::{self, ExperimentArgs};
use super::options::DriverArgs;
use super::{Common, Outcome, print_data};
use crate::measure::count_titles;
use crate::text::{Table, columns, csv, row, table};
use crate::tune::pages;
use crate::tune::sweep::{self, Axis, Point, Sweep};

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
    vary: Vec<Axis>,
    /// Print the counts as CSV
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    /// Print them as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    experiment: ExperimentArgs,
    #[command(flatten)]
    driver: DriverArgs,
}

pub fn run(args: Args, common: &Common) -> Outcome {
    let outputs = args
        .experiment
        .outputs(&mut args.driver.reading(&args.corpus, common)?, args.json || args.csv)?;
    let (grid, driver) = (sweep::grid(&args.vary)?, args.driver.open(common, &args.corpus)?);
    grid.iter()
        .try_for_each(|settings| driver.costs.check(settings))
        .map_err(|why| format!("--vary {why}"))?;
    let bar = experiment::progress(grid.len());
    let (evaluator, status) = experiment::open(&driver, &args.corpus, outputs.cache()?, &bar)?;
    let sweep = sweep::sweep(&evaluator, grid, &|| bar.inc(1))?;
    bar.finish_and_clear();
    if let Some(page) = &outputs.html {
        page.write(pages::sweep_page(&sweep, &experiment::title(&args.corpus)))?;
    }
    match (args.json, args.csv) {
        (true, _) => super::print_json(serde_json::to_value(&sweep)?),
        (_, true) => print_data(&csv(rows(&sweep))),
        _ => print_data(&columns(&sweep.table(), 0)),
    }?;
    Ok(status)
}

fn rows(sweep: &Sweep) -> Table {
    let head = row![..&sweep.keys, ..count_titles(), "better", "worse", "on_front"];
    let row = |Point { values, score, on_front }: &Point| {
        let values = values.iter().map(|it| it.as_str().map_or(it.to_string(), String::from));
        let counts = experiment::count_cells([score.before, score.after]);
        row![..values, ..counts, score.better, score.worse, on_front]
    };
    table(head, sweep.points.iter().map(row))
}
