//! The command line: arguments, progress and printing.

mod about;
mod accuracy;
mod cargo;
mod cc;
mod compare;
mod comparison;
mod cost;
mod explain;
mod hand_over;
mod interrupt;
mod lab;
mod merge;
mod optimize;
mod pass;
mod plugin;
mod progress;
mod rules;
mod rules_discover;
mod rules_try;
mod settings;
mod solver;
mod summary;
mod sweep;
mod triage;
mod tune;
mod undef;
mod verify;
mod workbench;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::address_space::{EXHAUSTED_STATUS, Limit, thread_pool};
use crate::files::{Files, Output};
use crate::llvm::Llvm;

/// How a command ended. Scripts rely on the numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Status {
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
type Outcome = Result<Status, Failure>;
type Failure = Box<dyn std::error::Error + Send + Sync>;

/// An equality-saturation optimizer for LLVM IR
#[derive(Parser)]
#[command(
    name = "eggopt",
    after_help = about::EXAMPLES,
    args_conflicts_with_subcommands = true,
    subcommand_negates_reqs = true
)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    /// Print the versions of eggopt and of the libLLVM that it loads
    #[arg(short = 'V', long)]
    version: bool,
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    optimize: optimize::Args,
}

/// The options of every command.
#[derive(clap::Args)]
struct Common {
    /// The libLLVM to load: 21, 22 or 23 [default: $EGGOPT_LLVM, or the version that wrote the input]
    #[arg(long, global = true, value_name = "PATH")]
    llvm: Option<PathBuf>,
    /// Threads to use [default: one for each core]
    #[arg(short, long, global = true, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    jobs: Option<u16>,
}

impl Common {
    fn llvm(&self) -> Result<&'static Llvm, crate::llvm::LoadError> {
        Llvm::load(self.llvm.as_deref())
    }

    fn threads(&self) -> usize {
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        self.jobs.map_or_else(cores, usize::from)
    }

    /// What every run reads: eggopt itself, and the library and the solver if they are named.
    fn files(&self) -> Files {
        let mut files = Files::default();
        files.read_all(std::env::current_exe().ok().iter().chain(&self.llvm));
        files.read_all(["EGGOPT_LLVM", "EGGOPT_Z3"].into_iter().filter_map(std::env::var_os));
        files
    }
}

#[derive(Subcommand)]
enum Command {
    /// Run cargo with eggopt in the build
    Cargo(cargo::Args),
    /// Run a compiler with eggopt between its optimizer and its back end
    Cc(cc::Args),
    /// Compare two versions of some modules by their machine code
    Compare(compare::Args),
    #[command(name = crate::measure::COMPILE_COMMAND, hide = true)]
    Compile(compare::Target),
    /// Print a script that completes eggopt's arguments in a shell
    Completions(about::CompletionArgs),
    /// Show what the cost model predicts for each function, and how well
    Cost(cost::Args),
    /// Show what becomes of one function, by which rules, and what was turned down
    Explain(explain::Args),
    /// Join the reports of several shards or runs into one
    MergeReports(merge::Args),
    #[command(name = crate::hosts::PASS_COMMAND, hide = true)]
    Pass(pass::Args),
    /// Print the path of the pass plugin for opt, clang and lld, which is built on first use
    #[command(after_help = plugin::EXAMPLES)]
    Plugin(plugin::PluginArgs),
    /// List, prove, try, discover and export rewrite rules
    #[command(subcommand)]
    Rules(rules::Command),
    #[command(name = crate::hosts::rustc::RUSTC_COMMAND, hide = true)]
    Rustc(cargo::RustcArgs),
    /// Vary one or two values of the cost model, and show what they trade
    Sweep(sweep::Args),
    /// Sort pairs of @src and @tgt: wrong, no gain, done by LLVM, done by eggopt, or missed
    Triage(triage::Args),
    /// Fit a cost model to the back end, on a corpus
    Tune(tune::Args),
    /// Prove with Z3 that one function or module may replace another
    Verify(verify::Args),
    #[command(name = crate::batch::WORKER_COMMAND, hide = true)]
    Worker,
}

/// Runs the `eggopt` command on this process's arguments.
pub fn run_command_line() -> ExitCode {
    let status = run(Cli::parse_from(about::command_first(std::env::args_os().collect())))
        .unwrap_or_else(|error| {
            print_error(&error);
            Status::BadInput
        });
    ExitCode::from(status as u8)
}

fn run(Cli { command, version, optimize, common }: Cli) -> Outcome {
    if let Some(limit) = Limit::current() {
        limit.restart_with_small_arenas();
        let is_helper = matches!(command, Some(Command::Worker | Command::Compile(_)));
        let status = if is_helper { EXHAUSTED_STATUS } else { Status::BadInput as u8 };
        crate::llvm::blame_shortage_on(limit, status);
    }
    if let Some(Command::Worker) = command {
        return Ok(crate::batch::serve().map(|()| Status::Done)?);
    }
    thread_pool(common.threads())?.install(|| match command {
        None if version => about::version(&common),
        None => optimize::run(optimize, &common),
        Some(Command::Cargo(args)) => cargo::run(args, &common),
        Some(Command::Rustc(args)) => cargo::rustc(args),
        Some(Command::Plugin(args)) => plugin::run(args, &common),
        Some(Command::Pass(args)) => pass::run(args, &common),
        Some(Command::Cc(args)) => cc::run(args, &common),
        Some(Command::Completions(args)) => about::completions(args),
        Some(Command::MergeReports(args)) => merge::run(args, &common),
        Some(Command::Worker) => unreachable!("a worker has threads of its own"),
        Some(Command::Compare(args)) => compare::run(args, &common),
        Some(Command::Compile(target)) => compare::compile(target, &common),
        Some(Command::Cost(args)) => cost::run(args, &common),
        Some(Command::Explain(args)) => explain::run(args, &common),
        Some(Command::Rules(command)) => rules::run(command, &common),
        Some(Command::Sweep(args)) => sweep::run(args, &common),
        Some(Command::Tune(args)) => tune::run(args, &common),
        Some(Command::Triage(args)) => triage::run(args, &common),
        Some(Command::Verify(args)) => verify::run(args, &common),
    })
}

/// A message that names its own file and place is printed as it is.
fn print_error(error: &dyn std::fmt::Display) {
    let message = error.to_string();
    let prefix = if message.contains(": error: ") { "" } else { "eggopt: error: " };
    eprintln!("{prefix}{message}");
}

/// Prints a command's result.
fn print_data(text: &str) -> Outcome {
    Output::standard().write(text)?;
    Ok(Status::Done)
}
