//! `eggopt cost`: what the cost model predicts, without changing anything.

use std::fmt::Write;
use std::path::PathBuf;

use rayon::prelude::*;
use serde::Serialize;

use super::experiment::ExperimentArgs;
use super::load;
use super::options::DriverArgs;
use super::{Common, Failure, Outcome, accuracy, print_data};
use crate::batch::Job;
use crate::driver::{LiveValue, Prediction, predict};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  eggopt cost kernel.bc                                 what the model predicts
  eggopt cost --against-backend corpus --html fit.html  how well, and where it is wrong
  eggopt cost --model --costs amdgpu                    every key and its value")]
pub struct Args {
    /// `.ll` or `.bc` files, folders of them, or `-` for standard input
    #[arg(required_unless_present = "model", value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// Compile the inputs and several candidates of each function, and compare with the predictions
    #[arg(long)]
    against_backend: bool,
    /// Print the model in use as a whole cost file: that of the first input, if there is one
    #[arg(long, conflicts_with_all = ["against_backend", "html", "csv", "cache"])]
    model: bool,
    #[command(flatten)]
    print: accuracy::PrintArgs,
    #[command(flatten)]
    experiment: ExperimentArgs,
    #[command(flatten)]
    driver: DriverArgs,
}

#[derive(Serialize)]
struct File {
    input: String,
    costs: String,
    functions: Vec<Prediction>,
}

pub fn run(args: Args, common: &Common) -> Outcome {
    let outputs = args.experiment.outputs(
        &mut args.driver.reading(&args.inputs, common)?,
        args.print.json || args.print.csv,
    )?;
    let driver = args.driver.open(common, &args.inputs)?;
    if args.against_backend || outputs.html.is_some() || outputs.cache.is_some() {
        return accuracy::run(&args.inputs, &args.print, &outputs, &driver);
    }
    let (paths, options) = (load::modules(&args.inputs)?, &driver.options);
    if args.model {
        let model = match paths.into_iter().next() {
            Some(path) => load::unit(&driver, path)?.model,
            None if let Some(triple) = &options.triple => driver.model(triple)?,
            None => driver.costs.for_module("", options.cpu.as_deref())?,
        };
        return print_data(&model.to_text());
    }
    let examine = |path: PathBuf| -> Result<File, Failure> {
        let job = Job::reading(path);
        let module = driver.source(&job.name(), &job.read()?).read()?;
        let model = driver.model(&module.triple())?;
        Ok(File { input: job.name(), functions: predict(&module, &model), costs: model.name })
    };
    let files: Vec<_> = paths.into_par_iter().map(examine).collect();
    let files = files.into_iter().collect::<Result<Vec<File>, _>>()?;
    if args.print.json {
        return super::print_json(serde_json::json!({ "files": files }));
    }
    let mut text = String::new();
    for File { input, costs, functions } in &files {
        writeln!(text, "{input} ({costs} costs)")?;
        functions.iter().try_for_each(|function| describe(&mut text, function))?;
    }
    print_data(&text)
}

fn describe(
    text: &mut String,
    Prediction { name, objective, cost, gpu }: &Prediction,
) -> std::fmt::Result {
    let size = format!("{:.1} instructions, weighted cost {:.1}", cost.instructions, cost.weighted);
    let (Some(gpu), Some(vgprs), Some(occupancy)) = (gpu, cost.vgprs, cost.occupancy) else {
        return writeln!(text, "  @{name}: {size}, {} selects, for {objective}", cost.selects);
    };
    let (cpu, sgprs) = (&gpu.cpu, gpu.sgprs);
    writeln!(
        text,
        "  @{name}: {vgprs} VGPRs, occupancy {occupancy} on {cpu}, {sgprs} SGPRs, {size}"
    )?;
    let Some(peak) = &gpu.peak else { return Ok(()) };
    let show = |LiveValue { name, vgprs, divergent }: &LiveValue| {
        let count = if *vgprs > 1 { format!(" x{vgprs}") } else { String::new() };
        format!("{name}{count}{}", if *divergent { "" } else { " (uniform)" })
    };
    writeln!(text, "    peak: at {} in block {}", peak.instruction, peak.block)?;
    writeln!(text, "    live: {}", peak.live.iter().map(show).collect::<Vec<_>>().join(", "))
}
