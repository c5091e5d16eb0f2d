//! The options that decide what the optimizer does, and how commands load modules and write results.

use std::path::{Path, PathBuf};

use indicatif::ProgressBar;
use rayon::prelude::*;

use super::solver::ProvingArgs;
use super::undef::UndefArgs;
use super::{Common, Failure, Outcome, Status};
use crate::batch::{self, Job};
use crate::cost::Model;
use crate::driver::{Effort, Options, Unit, Workbench};
use crate::files::{Files, Output, is_standard};
use crate::llvm::{DEFAULT_VERSION, Llvm, LoadError, may_be_newer, version_for};
use crate::rules::RuleSet;

const FORMAT_VERSION: u32 = 1;

// The options that decide what the optimizer does.
#[derive(clap::Args)]
pub struct WorkbenchArgs {
    /// How much work to spend on each function
    #[arg(long, value_enum, default_value_t)]
    effort: Effort,
    /// Add a rule file, or a folder of them. Each rule is proved before its first use
    #[arg(long, value_name = "PATH")]
    pub rules: Vec<PathBuf>,
    #[command(flatten)]
    pub proving: ProvingArgs,
    /// Switch off rules or families of rules
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    pub disable: Vec<String>,
    /// A built-in cost model (aarch64, amdgpu, riscv64, x86-64, generic) or a cost file [default: by the triple]
    #[arg(long, value_name = "NAME|FILE")]
    costs: Option<PathBuf>,
    /// Change one value of the cost model, as in control.select=3
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Replace each module's target triple
    #[arg(long, value_name = "TRIPLE")]
    mtriple: Option<String>,
    /// The CPU whose limits count, as llc names it [default: each function's target-cpu]
    #[arg(long, value_name = "CPU")]
    mcpu: Option<String>,
    #[command(flatten)]
    undef: UndefArgs,
}

impl WorkbenchArgs {
    pub fn options(&self, common: &Common) -> Options {
        Options {
            effort: self.effort,
            rules: self.rules.clone(),
            disable: self.disable.clone(),
            costs: self.costs.clone(),
            set: self.set.clone(),
            triple: self.mtriple.clone(),
            cpu: self.mcpu.clone(),
            strict_undef: self.undef.is_strict(),
            llvm: common.llvm.clone(),
            ..self.proving.options()
        }
    }

    /// The rules, the costs and the solver that are read.
    pub fn files(&self) -> Vec<PathBuf> {
        let z3 = self.proving.solver.z3.iter().cloned().collect();
        [rule_files(&self.rules), self.cost_files(), z3].concat()
    }

    /// The cost file, then those that it extends.
    pub fn cost_files(&self) -> Vec<PathBuf> {
        self.costs.iter().flat_map(|path| Model::files(path)).collect()
    }

    /// All that a command reads, if its modules are those of `inputs`.
    pub fn reading(&self, inputs: &[PathBuf], common: &Common) -> Result<Files, Failure> {
        let mut files = common.files();
        files.read_all([self.files(), modules(inputs)?].concat());
        Ok(files)
    }

    pub fn open(&self, common: &Common, inputs: &[PathBuf]) -> Result<Workbench, Failure> {
        llvm_for(common, inputs)?;
        let bench = Workbench::new(self.options(common), std::env::current_exe()?)?;
        eprint!("{}", bench.warnings);
        Ok(bench)
    }
}

/// Loads the oldest LLVM that can read all of these modules and folders.
pub fn llvm_for(common: &Common, inputs: &[PathBuf]) -> Result<&'static Llvm, LoadError> {
    // A pipe can be read only once. Whatever is wrong with an input is said when it is loaded.
    let files = modules(inputs).unwrap_or_default().into_iter().filter(|path| path.is_file());
    let versions = files.filter_map(|path| std::fs::read(path).ok()).map(|module| {
        let version = version_for(&module);
        if may_be_newer(&module, version) { DEFAULT_VERSION } else { version }
    });
    Llvm::load_for(common.llvm.as_deref(), versions.max().unwrap_or(DEFAULT_VERSION))
}

/// A folder that cannot be read is reported when the rules are loaded.
pub fn rule_files(paths: &[PathBuf]) -> Vec<PathBuf> {
    paths.iter().flat_map(|path| RuleSet::files(path).unwrap_or_default()).collect()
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

/// An output of a command that prints its result as well, and so has no use for `-`.
pub fn named(path: &Path) -> Result<&Path, &'static str> {
    let refusal = "-: error: give a file's name; the result goes to standard output";
    if is_standard(path) { Err(refusal) } else { Ok(path) }
}

pub fn side_output(files: &mut Files, path: Option<&Path>) -> Result<Option<Output>, Failure> {
    path.map(|path| Ok(files.document(named(path)?)?)).transpose()
}
