//! What every command has: the global options, an exit status, and the ways to print a result.

use std::path::{Path, PathBuf};

use crate::files::{Files, Output, is_standard};
use crate::llvm::Llvm;

const FORMAT_VERSION: u32 = 1;

/// How a command ended. Scripts rely on the numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Done = 0,
    /// A counterexample, or some file of a batch failed.
    Failed = 1,
    BadInput = 2,
    /// Neither proved nor refuted.
    Unknown = 3,
    /// Only to the pass plugin: its host is to keep the module that it has.
    Unchanged = 10,
}

/// An error ends the command with [`Status::BadInput`], so that no failure passes for a verdict.
pub type Outcome = Result<Status, Failure>;
pub type Failure = Box<dyn std::error::Error + Send + Sync>;

/// The options of every command.
#[derive(clap::Args)]
pub struct Common {
    /// The libLLVM to load: 21, 22 or 23 [default: $EGGOPT_LLVM, or the version that wrote the input]
    #[arg(long, global = true, value_name = "PATH")]
    pub llvm: Option<PathBuf>,
    /// Threads to use [default: one for each core]
    #[arg(short, long, global = true, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub jobs: Option<u16>,
    /// The whole command line, with the command first.
    #[arg(skip)]
    pub words: Vec<std::ffi::OsString>,
}

impl Common {
    pub fn llvm(&self) -> Result<&'static Llvm, crate::llvm::LoadError> {
        Llvm::load(self.llvm.as_deref())
    }

    pub fn threads(&self) -> usize {
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        self.jobs.map_or_else(cores, usize::from)
    }

    /// What every run reads: eggopt itself, and the library and the solver if they are named.
    pub fn files(&self) -> Files {
        let mut files = Files::default();
        files.read_all(std::env::current_exe().ok().iter().chain(&self.llvm));
        files.read_all(["EGGOPT_LLVM", "EGGOPT_Z3"].into_iter().filter_map(std::env::var_os));
        files
    }
}

/// A message that names its own file and place is printed as it is.
pub fn print_error(error: &dyn std::fmt::Display) {
    let message = error.to_string();
    let prefix = if message.contains(": error: ") { "" } else { "eggopt: error: " };
    eprintln!("{prefix}{message}");
}

/// Prints a command's result.
pub fn print_data(text: &str) -> Outcome {
    Output::standard().write(text)?;
    Ok(Status::Done)
}

/// Prints an object, with the version of its format.
pub fn print_json(mut object: serde_json::Value) -> Outcome {
    object["version"] = FORMAT_VERSION.into();
    print_data(&format!("{object:#}\n"))
}

/// An output of a command that prints its result as well, and so has no use for `-`.
pub fn named(path: &Path) -> Result<&Path, &'static str> {
    let refusal = "-: error: give a file's name; the result goes to standard output";
    if is_standard(path) { Err(refusal) } else { Ok(path) }
}

pub fn side_output(files: &mut Files, path: Option<&Path>) -> Result<Option<Output>, Failure> {
    path.map(|path| Ok(files.document(named(path)?)?)).transpose()
}
