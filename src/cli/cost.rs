//! `eggopt cost`: what the cost model predicts and the back end makes, without changing anything.

use std::fmt::Write;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use serde::Serialize;

use super::experiment::ExperimentArgs;
use super::load;
use super::options::DriverArgs;
use super::{Common, Failure, Outcome, Status, accuracy, print_data};
use crate::batch::Job;
use crate::driver::{Driver, LiveValue, Measured, PeakPlace, Prediction, Room, predict};
use crate::symbol::{Pattern, shown};
use crate::text::{columns, counted, or_empty, row, table};

const OTHER_JOBS: [&str; 5] = ["against_backend", "model", "html", "cache", "csv"];

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  eggopt cost kernel.bc                                 what the model predicts
  eggopt cost kernel.bc --function blur --measure       its real VGPRs, and the way to the next wave
  eggopt cost --against-backend corpus --html fit.html  how well, and where it is wrong
  eggopt cost --model --costs amdgpu                    every key and its value")]
pub struct Args {
    /// `.ll` or `.bc` files, folders of them, or `-` for standard input
    #[arg(required_unless_present = "model", value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// Only the function of this name, mangled or not, or else those that match it
    #[arg(long, value_name = "NAME|REGEX", conflicts_with_all = OTHER_JOBS)]
    function: Option<Pattern>,
    /// Compile the inputs, and give the real counts. For a kernel, also what limits its occupancy
    /// and what is live at its peak
    #[arg(long, conflicts_with_all = OTHER_JOBS)]
    measure: bool,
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
    let (mut files, status) = examine(&driver, &args)?;
    if let Some(pattern) = &args.function {
        files.retain(|file| !file.functions.is_empty());
        if files.is_empty() {
            return Err(format!("no function's name matches `{pattern}`").into());
        }
    }
    if args.print.json {
        return super::print_json(serde_json::json!({ "files": files })).map(|_| status);
    }
    let mut text = String::new();
    for File { input, costs, functions } in &files {
        writeln!(text, "{input} ({costs} costs)")?;
        functions.iter().try_for_each(|function| describe(&mut text, function))?;
    }
    print_data(&text).map(|_| status)
}

/// A thread holds one module at a time, and keeps only its predictions.
fn examine(driver: &Driver, args: &Args) -> Result<(Vec<File>, Status), Failure> {
    // If `--function` is a whole name in any module, it is a regular expression in none.
    let (pattern, is_a_name) = (args.function.as_ref(), AtomicBool::new(false));
    let (mut examined, status) = load::each(&args.inputs, |path| {
        let job = Job::reading(path);
        let (input, bytes) = (job.name(), job.read()?);
        let module = driver.source(&input, &bytes).read()?;
        let bound = driver.bind(&module, input.clone(), bytes)?;
        let is_named = |name: &str| pattern.is_some_and(|it| it.is_whole(name));
        let has_name = bound.unit.names().into_iter().any(is_named);
        let is_exact = is_a_name.fetch_or(has_name, Relaxed) || has_name;
        let is_wanted = |name: &str| match is_exact {
            true => is_named(name),
            false => pattern.is_none_or(|it| it.matches(name)),
        };
        let costs = bound.unit.model.name.clone();
        let functions = predict(driver, &bound, &is_wanted, args.measure);
        Ok((has_name, functions.map(|functions| File { input, costs, functions })))
    })?;
    // What was matched before the name turned up does not count, nor does its failure to compile.
    examined.retain(|&(has_name, _)| has_name == is_a_name.load(Relaxed));
    Ok((examined.into_iter().map(|it| it.1).collect::<Result<_, _>>()?, status))
}

fn describe(text: &mut String, prediction: &Prediction) -> std::fmt::Result {
    let Prediction { name, objective, cost, gpu, measured } = prediction;
    let size = format!("{:.1} instructions, weighted cost {:.1}", cost.instructions, cost.weighted);
    let predicted = match (gpu, cost.vgprs.zip(cost.occupancy)) {
        (Some(gpu), Some((vgprs, waves))) => {
            format!("{vgprs} VGPRs, occupancy {waves} on {}, {} SGPRs, {size}", gpu.cpu, gpu.sgprs)
        }
        _ => format!("{size}, {} selects, for {objective}", cost.selects),
    };
    writeln!(text, "  {}: predicted {predicted}", shown(name))?;
    match (measured, gpu.as_ref().and_then(|gpu| gpu.peak.as_ref())) {
        (Some(measured), _) => describe_measured(text, measured),
        (None, Some(peak)) => {
            let show = |LiveValue { name, vgprs, divergent, .. }: &LiveValue| {
                let count = if *vgprs > 1 { format!(" x{vgprs}") } else { String::new() };
                format!("{name}{count}{}", if *divergent { "" } else { " (uniform)" })
            };
            writeln!(text, "    predicted peak: {}", place(peak))?;
            writeln!(
                text,
                "    live: {}",
                peak.live.iter().map(show).collect::<Vec<_>>().join(", ")
            )
        }
        _ => Ok(()),
    }
}

fn place(PeakPlace { instruction, block, source, .. }: &PeakPlace) -> String {
    let source = source.as_ref().map(|line| format!(", {line}"));
    format!("at {instruction} in block {block}{}", or_empty(source))
}

fn describe_measured(
    text: &mut String,
    Measured { counts, cpu, room, peak }: &Measured,
) -> std::fmt::Result {
    let (instructions, vgprs) = (counts.instructions, counts.vgprs);
    if vgprs + counts.occupancy == 0 {
        let (selects, bytes) = (counts.selects, counts.bytes);
        return writeln!(
            text,
            "    measured: {instructions} instructions, {selects} selects, {bytes} bytes"
        );
    }
    let waves = or_empty(room.as_ref().map(|_| format!(", occupancy {}", counts.occupancy)));
    let (scratch, cpu) = (counts.scratch, or_empty(cpu.as_ref().map(|cpu| format!(" on {cpu}"))));
    writeln!(
        text,
        "    measured: {vgprs} VGPRs{waves}{cpu}, {scratch} bytes of scratch, {instructions} instructions"
    )?;
    match room {
        Some(Room { limited_by, next_step: Some(step) }) => writeln!(
            text,
            "    limited by {limited_by}: occupancy {} needs at most {}, which is {} fewer",
            step.waves,
            step.vgprs,
            vgprs.saturating_sub(step.vgprs.into())
        ),
        Some(Room { limited_by, .. }) => {
            writeln!(text, "    limited by {limited_by}: fewer VGPRs would gain no wave")
        }
        None => Ok(()),
    }?;
    let Some(peak) = peak else { return Ok(()) };
    writeln!(text, "    measured peak: {}", place(peak))?;
    let row = |it: &LiveValue| {
        let name = format!("{}{}", it.name, if it.divergent { "" } else { " (uniform)" });
        row![name, or_empty(it.variable.as_ref()), or_empty(it.source.as_ref()), it.vgprs]
    };
    let mut rows = table(row!["live", "variable", "source", "VGPRs"], peak.live.iter().map(row));
    let has_source = peak.live.iter().any(|it| it.variable.is_some() || it.source.is_some());
    rows.iter_mut().filter(|_| !has_source).for_each(|row| drop(row.drain(1..3)));
    let lines = columns(&rows, rows[0].len() - 1);
    lines.lines().try_for_each(|line| writeln!(text, "      {line}"))?;
    match vgprs.saturating_sub(peak.vgprs().into()) {
        0 if vgprs < peak.vgprs().into() => {
            writeln!(text, "      not all at once: the scheduler computes some of these later")
        }
        0 => Ok(()),
        rest => writeln!(
            text,
            "      and {} for temporaries, constants and what the scheduler moves",
            counted(rest as usize, "VGPR")
        ),
    }
}
