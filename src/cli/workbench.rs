//! What the commands that explore rules have in common.

use std::path::{Path, PathBuf};

use indicatif::ProgressBar;
use rayon::prelude::*;

use super::cost::MachineArgs;
use super::{Common, Failure, Outcome, Status};
use crate::batch::{self, Job};
use crate::explore::{Unit, Workbench};
use crate::pipeline::{Effort, Options};

const FORMAT_VERSION: u32 = 1;

// The options that decide what the optimizer does.
#[derive(clap::Args)]
pub struct WorkbenchArgs {
    /// How much work to spend on each function
    #[arg(long, value_enum, default_value_t)]
    effort: Effort,
    /// Add a rule file, or a folder of them
    #[arg(long, value_name = "PATH")]
    pub rules: Vec<PathBuf>,
    /// Switch off rules or families of rules
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    pub disable: Vec<String>,
    #[command(flatten)]
    machine: MachineArgs,
    /// Treat every value without `noundef` as one that may be undef
    #[arg(long)]
    strict_undef: bool,
}

impl WorkbenchArgs {
    pub fn open(self, common: &Common) -> Result<Workbench, Failure> {
        let Self { effort, rules, disable, machine, strict_undef } = self;
        let MachineArgs { costs, mtriple: triple, mcpu: cpu } = machine;
        let llvm = common.llvm.clone();
        let options = Options {
            effort,
            rules,
            disable,
            costs,
            triple,
            cpu,
            strict_undef,
            llvm,
            ..Options::default()
        };
        Ok(Workbench::new(options, std::env::current_exe()?)?)
    }
}

pub fn load(bench: &Workbench, path: PathBuf) -> Result<Unit, Failure> {
    let job = Job::reading(path);
    Ok(bench.load(job.name(), job.read()?)?)
}

/// The files themselves, and the modules in the folders.
pub fn modules(inputs: &[PathBuf]) -> Result<Vec<PathBuf>, Failure> {
    let expanded = inputs.iter().map(|input| {
        if input.is_dir() { batch::modules_in(input, None) } else { Ok(vec![input.clone()]) }
    });
    Ok(expanded.collect::<Result<Vec<_>, _>>()?.concat())
}

/// A module that cannot be read is named and left out, and the status says so.
pub fn load_all(bench: &Workbench, inputs: &[PathBuf]) -> Result<(Vec<Unit>, Status), Failure> {
    let units: Vec<_> = modules(inputs)?.into_par_iter().map(|path| load(bench, path)).collect();
    if units.iter().all(Result::is_err) {
        return units.into_iter().collect::<Result<_, _>>().map(|none| (none, Status::Done));
    }
    let status = if units.iter().all(Result::is_ok) { Status::Done } else { Status::Failed };
    let report = |unit: Result<Unit, Failure>| unit.inspect_err(|error| eprintln!("{error}")).ok();
    Ok((units.into_iter().filter_map(report).collect(), status))
}

/// A bar with a step for each function.
pub fn progress_over(units: &[Unit]) -> ProgressBar {
    ProgressBar::new(units.iter().map(|unit| unit.functions.len() as u64).sum())
}

/// Prints an object, with the version of its format.
pub fn print_json(mut object: serde_json::Value) -> Outcome {
    object["version"] = FORMAT_VERSION.into();
    super::print_data(&format!("{object:#}\n"))
}

pub fn is_stream(path: &Path) -> bool {
    path == Path::new("-")
}

/// `-` is standard output.
pub fn write(path: &Path, text: &str) -> Result<(), Failure> {
    if is_stream(path) {
        return super::print_data(text).map(drop);
    }
    batch::write_atomically(path, text.as_bytes())
        .map_err(|cause| format!("{}: error: cannot write it: {cause}", path.display()).into())
}
