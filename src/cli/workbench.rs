//! What the commands that explore rules have in common.

use std::path::{Path, PathBuf};

use super::Common;
use super::cost::MachineArgs;
use crate::batch::{self, Job};
use crate::explore::{Unit, Workbench};
use crate::pipeline::{Effort, Options};

pub type Failure = Box<dyn std::error::Error + Send + Sync>;

// The options that decide what the optimizer does.
#[derive(clap::Args)]
pub struct WorkbenchArgs {
    /// How much work to spend on each function
    #[arg(long, value_enum, default_value_t)]
    effort: Effort,
    /// Add a rule file, or a folder of them
    #[arg(long, value_name = "PATH")]
    rules: Vec<PathBuf>,
    /// Switch off rules or families of rules
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    disable: Vec<String>,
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

/// `-` is standard output.
pub fn write(path: &Path, text: &str) -> Result<(), Failure> {
    if path == Path::new("-") {
        return super::print_data(text).map(drop);
    }
    batch::write_atomically(path, text.as_bytes())
        .map_err(|cause| format!("{}: error: cannot write it: {cause}", path.display()).into())
}
