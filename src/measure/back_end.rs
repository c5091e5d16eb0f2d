//! Compiles modules in child processes, since a back end that cannot select an instruction aborts.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use super::Listing;
use crate::cost::Machine;

/// The subcommand of `eggopt` that turns a module on standard input into assembly.
pub const COMPILE_COMMAND: &str = "internal-compile";

#[derive(Debug, thiserror::Error)]
pub enum BackEndError {
    #[error("cannot run {} to compile with: {cause}", program.display())]
    Start { program: PathBuf, cause: io::Error },
    #[error("{file}: error: the back end cannot compile it: {cause}")]
    Rejected { file: String, cause: String },
}

#[derive(Clone, Debug)]
pub struct BackEnd {
    /// The `eggopt` executable.
    pub program: PathBuf,
    pub llvm: PathBuf,
    pub triple: Option<String>,
    pub cpu: Option<String>,
}

impl BackEnd {
    /// What `llc -O3` makes of these very bytes. `name` stands for them in messages.
    pub fn compile(
        &self,
        name: &str,
        module: &[u8],
        machine: &Machine,
    ) -> Result<Listing, BackEndError> {
        let cannot_run = |cause| BackEndError::Start { program: self.program.clone(), cause };
        let mut command = Command::new(&self.program);
        command.args([COMPILE_COMMAND, "--jobs=1"]).env("EGGOPT_LLVM", &self.llvm);
        command
            .args(self.triple.iter().map(|triple| format!("--mtriple={triple}")))
            .args(self.cpu.iter().map(|cpu| format!("--mcpu={cpu}")));
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .map_err(cannot_run)?;
        // The child reads all before it writes. If it dies first, its own message says more.
        let _ = child.stdin.take().map(|mut input| input.write_all(module));
        let output = child.wait_with_output().map_err(cannot_run)?;
        if output.status.success() {
            return Ok(Listing::parse(&output.stdout, machine));
        }
        let message = String::from_utf8_lossy(&output.stderr);
        let first_line = message
            .lines()
            .next()
            .map(|line| line.rsplit_once("error: ").map_or(line, |split| split.1).to_owned());
        Err(BackEndError::Rejected {
            file: name.into(),
            cause: first_line.unwrap_or(output.status.to_string()),
        })
    }
}
