//! Runs another program in eggopt's place, so that its status and its signals are the command's.

use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};

use rustix::process::{Pid, Signal, kill_process};
use signal_hook::consts::{SIGCHLD, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use super::Failure;
use crate::hosts::HostError;

fn cannot_start(command: &Command, cause: std::io::Error) -> Failure {
    HostError::Start { program: command.get_program().into(), cause }.into()
}

/// Returns only if the program cannot be started.
pub fn become_program(mut command: Command) -> Failure {
    let cause = command.exec();
    cannot_start(&command, cause)
}

/// For when there is more to do afterwards. Ctrl-C reaches the program by itself, and it decides.
pub fn run_to_end(mut command: Command) -> Result<ExitStatus, Failure> {
    let mut signals = Signals::new([SIGCHLD, SIGINT, SIGTERM])?;
    let mut child = command.spawn().map_err(|cause| cannot_start(&command, cause))?;
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        if signals.wait().any(|signal| signal == SIGTERM) {
            kill_process(Pid::from_child(&child), Signal::TERM)?;
        }
    }
}

pub fn end_as(status: ExitStatus) -> ! {
    let _ = status.signal().map(signal_hook::low_level::emulate_default_handler);
    std::process::exit(status.code().unwrap_or(128 + status.signal().unwrap_or(0)))
}
