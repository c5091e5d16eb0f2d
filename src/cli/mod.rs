//! The command line: arguments, progress and printing.

mod about;
mod accuracy;
mod cargo;
mod cc;
mod common;
mod compare;
mod comparison;
mod cost;
mod exec;
mod experiment;
mod explain;
mod interrupt;
mod load;
mod merge;
mod optimize;
mod options;
mod pass;
mod plugin;
mod profile;
mod progress;
mod rules;
mod rules_discover;
mod rules_try;
mod settings;
mod solver;
mod summary;
mod sweep;
mod target;
mod triage;
mod tune;
mod verify;

use std::ffi::{OsStr, OsString};
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use self::common::*;
use crate::address_space::{AddressLimit, EXHAUSTED_STATUS, thread_pool};
use crate::batch::LOG_VARIABLE;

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
    /// List the passes in their order, with when each runs and the rules that it applies
    #[arg(long, help_heading = "Debugging")]
    print_passes: bool,
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    optimize: optimize::Args,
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
    /// Count how often each branch is taken in a training run, and put the counts into the modules
    #[command(subcommand, after_help = profile::EXAMPLES)]
    Profile(profile::Command),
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
    let words = command_first(std::env::args_os().collect());
    let mut cli = Cli::parse_from(&words);
    cli.common.words = words;
    let status = run(cli).inspect_err(|error| print_error(error)).unwrap_or(Status::BadInput);
    ExitCode::from(status as u8)
}

fn is_command(word: &OsStr) -> bool {
    Cli::command().find_subcommand(word).is_some()
}

/// Moves a command in front of the options that every command has, where the parser looks for it.
fn command_first(mut words: Vec<OsString>) -> Vec<OsString> {
    let mut at = 1;
    while let Some(word) = words.get(at).map(|word| word.to_string_lossy()) {
        at += match &*word {
            "-j" | "--jobs" | "--llvm" => 2,
            _ if ["-j", "--jobs=", "--llvm="].iter().any(|start| word.starts_with(start)) => 1,
            _ => break,
        };
    }
    if at > 1 && words.get(at).is_some_and(|word| is_command(word)) {
        words[1..=at].rotate_right(1);
    }
    words
}

fn run(Cli { command, version, print_passes, optimize, common }: Cli) -> Outcome {
    start_log()?;
    if let Some(limit) = AddressLimit::current() {
        limit.restart_with_small_arenas();
        let is_helper = matches!(command, Some(Command::Worker | Command::Compile(_)));
        let status = if is_helper { EXHAUSTED_STATUS } else { Status::BadInput as u8 };
        crate::llvm::blame_shortage_on(limit, status);
    }
    if let Some(Command::Worker) = command {
        return Ok(crate::batch::serve().map(|()| Status::Done)?);
    }
    let misplaced =
        optimize.inputs.iter().find(|it| !it.exists() && is_command(it.as_os_str())).cloned();
    thread_pool(common.threads())?.install(|| match command {
        None if version => about::version(&common),
        None if print_passes => about::passes(),
        None if let Some(word) = misplaced.as_ref().map(|word| word.display()) => {
            Err(format!("`{word}` is a command, and must come first: eggopt {word} ...").into())
        }
        None => optimize::run(optimize, &common),
        Some(Command::Cargo(args)) => cargo::run(args, &common),
        Some(Command::Rustc(args)) => cargo::rustc(args),
        Some(Command::Plugin(args)) => plugin::run(args, &common),
        Some(Command::Pass(args)) => pass::run(args, &common),
        Some(Command::Cc(args)) => cc::run(args, &common),
        Some(Command::Completions(args)) => about::completions(args, Cli::command()),
        Some(Command::MergeReports(args)) => merge::run(args, &common),
        Some(Command::Worker) => unreachable!("a worker has threads of its own"),
        Some(Command::Compare(args)) => compare::run(args, &common),
        Some(Command::Compile(target)) => compare::compile(target, &common),
        Some(Command::Cost(args)) => cost::run(args, &common),
        Some(Command::Explain(args)) => explain::run(args, &common),
        Some(Command::Profile(command)) => profile::run(command, &common),
        Some(Command::Rules(command)) => rules::run(command, &common),
        Some(Command::Sweep(args)) => sweep::run(args, &common),
        Some(Command::Tune(args)) => tune::run(args, &common),
        Some(Command::Triage(args)) => triage::run(args, &common),
        Some(Command::Verify(args)) => verify::run(args, &common),
    })
}

/// The variable has a level, such as `debug`, or levels by module: `info,eggopt::edit=trace`.
fn start_log() -> Result<(), String> {
    let Some(filter) = std::env::var_os(LOG_VARIABLE) else { return Ok(()) };
    let filter = filter.to_string_lossy().parse::<Targets>();
    let filter = filter.map_err(|error| format!("{LOG_VARIABLE}: {error}"))?;
    let layer = tracing_subscriber::fmt::layer().without_time().with_writer(std::io::stderr);
    tracing_subscriber::registry().with(layer).with(filter).init();
    Ok(())
}
