//! `eggopt cc -- COMPILER ARGS...`: a compiler launcher for make and CMake.

use std::ffi::OsString;

use super::exec::{become_program, end_as, run_to_end};
use super::plugin::PluginArgs;
use super::{Common, Outcome};
use crate::hosts::clang::{Launch, forget_plugin};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  eggopt cc -- clang-22 -O2 -c code.c
  make CC='eggopt cc --effort high -- clang-22'
  cmake -B build -DCMAKE_C_COMPILER=clang-22 '-DCMAKE_C_COMPILER_LAUNCHER=eggopt;cc;--'")]
pub struct Args {
    /// clang 21, 22 or 23 and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMPILER")]
    command: Vec<OsString>,
    #[command(flatten)]
    pass: PluginArgs,
}

pub fn run(Args { command, pass }: Args, common: &Common) -> Outcome {
    let launch = Launch::plan(&command)?;
    if let Some(reason) = launch.warning.as_ref().filter(|_| !pass.quiet) {
        eprintln!("eggopt: warning: this is compiled without eggopt, since {reason}");
    }
    let plugin = launch.host.as_ref();
    let plugin = plugin
        .map(|(major, folder)| pass.plugin(common, command.len(), Some(*major), Some(folder)));
    let plugin = plugin.transpose()?;
    let command = launch.command(plugin.as_ref());
    let Some(database) = plugin.and(launch.database()) else { return Err(become_program(command)) };
    let status = run_to_end(command)?;
    forget_plugin(database)?;
    end_as(status)
}
