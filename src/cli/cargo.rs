//! `eggopt cargo ARGS...`: cargo, with eggopt in the build.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use super::exec::{become_program, end_as, run_to_end};
use super::pass::SUMMARY_VARIABLE;
use super::plugin::PluginArgs;
use super::progress::say;
use super::summary::summary;
use super::{Common, Failure, Outcome, print_data};
use crate::files::Output;
use crate::hosts::rustc::{RustcWrapper, Toolchain};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  eggopt cargo build --release
  eggopt cargo --effort high test --release
  eggopt cargo run --release -- input.txt")]
pub struct Args {
    /// cargo's command and its arguments
    #[arg(
        required = true,
        trailing_var_arg = true,
        allow_hyphen_values = true,
        value_name = "CARGO_ARGS"
    )]
    args: Vec<OsString>,
    #[command(flatten)]
    pass: PluginArgs,
}

pub fn run(Args { args, pass }: Args, common: &Common) -> Outcome {
    let toolchain = Toolchain::find(args[0].to_str().and_then(|word| word.strip_prefix('+')))?;
    let plugin = pass.plugin(common, args.len(), Some(toolchain.llvm), None)?;
    // rustc hides what a linker that succeeds has said.
    say(&pass.settings.options(common)?.prove_rules()?.1);
    let reports = TempDir::with_prefix("eggopt-")
        .map_err(|cause| format!("cannot make a temporary folder: {cause}"))?;
    let mut cargo = Command::new("cargo");
    cargo.args(args).env(SUMMARY_VARIABLE, std::path::absolute(reports.path())?);
    cargo.envs(toolchain.wrappers(&std::env::current_exe()?, &plugin)?);
    let status = run_to_end(cargo)?;
    if !pass.quiet {
        eprint!("{}", summarize(reports.path(), status.success())?);
    }
    drop(reports);
    end_as(status)
}

fn summarize(folder: &Path, has_succeeded: bool) -> Result<String, Failure> {
    let paths = folder.read_dir()?.flatten().map(|entry| entry.path());
    let reports: Vec<PathBuf> =
        paths.filter(|it| it.extension() == Some("json".as_ref())).collect();
    let totals = crate::batch::merge(&reports, Output::private(folder.join("all")))?.totals;
    Ok(match totals.files {
        0 if has_succeeded => {
            "eggopt: changed 0 functions, since no optimized code had to be linked\n".into()
        }
        0 => String::new(),
        _ => summary(&totals, 0) + "\n",
    })
}

#[derive(clap::Args)]
pub struct RustcArgs {
    #[arg(value_parser = |json: &str| serde_json::from_str::<RustcWrapper>(json))]
    wrapper: RustcWrapper,
    #[arg(required = true, last = true)]
    command: Vec<OsString>,
}

/// What cargo runs as rustc and as rustdoc.
pub fn rustc(RustcArgs { wrapper, command }: RustcArgs) -> Outcome {
    if let Some(version) = wrapper.version(&command)? {
        return print_data(&version);
    }
    let (command, warning) = wrapper.command(&command);
    warning.inspect(|warning| eprintln!("eggopt: warning: {warning}"));
    Err(become_program(command))
}
