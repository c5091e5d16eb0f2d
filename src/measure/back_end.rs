//! Compiles modules in child processes, since a back end that cannot select an instruction aborts.

use std::io::{self, Read};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::thread::JoinHandle;

use super::Listing;
use crate::cost::Machine;
use crate::message::{receive, send};

/// The subcommand of `eggopt` that answers each module on standard input with its assembly.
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
    /// As [`Compiler::compile`], in a process of its own.
    pub fn compile(
        &self,
        name: &str,
        module: &[u8],
        machine: &Machine,
    ) -> Result<Listing, BackEndError> {
        self.compiler().compile(name, module, machine)
    }

    pub fn compiler(&self) -> Compiler<'_> {
        Compiler { back_end: self, process: None }
    }

    fn start(&self) -> io::Result<Process> {
        let mut command = Command::new(&self.program);
        command.args([COMPILE_COMMAND, "--jobs=1"]).env("EGGOPT_LLVM", &self.llvm);
        command
            .args(self.triple.iter().map(|triple| format!("--mtriple={triple}")))
            .args(self.cpu.iter().map(|cpu| format!("--mcpu={cpu}")));
        let (mut messages, stderr) = io::pipe()?;
        // A full pipe would stop the child before its reply.
        let complaint = std::thread::Builder::new().spawn(move || {
            let mut bytes = Vec::new();
            let _ = messages.read_to_end(&mut bytes);
            String::from_utf8_lossy(&bytes).into_owned()
        })?;
        let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(stderr).spawn()?;
        Ok(Process { child, complaint })
    }
}

struct Process {
    child: Child,
    complaint: JoinHandle<String>,
}

impl Process {
    fn assembly(&mut self, module: &[u8]) -> Option<Vec<u8>> {
        send(self.child.stdin.as_mut()?, &(), module).ok()?;
        Some(receive::<()>(self.child.stdout.as_mut()?).ok()?.1)
    }

    /// Closes its pipes, and tells how it ended.
    fn end(mut self) -> String {
        self.child.stdout = None;
        let status = self.child.wait().map_or_else(|error| error.to_string(), |it| it.to_string());
        let complaint = self.complaint.join().unwrap_or_default();
        let Some(line) = complaint.lines().next() else { return status };
        line.rsplit_once("error: ").map_or(line, |split| split.1).to_owned()
    }
}

/// Keeps its process from one module to the next, since loading libLLVM takes longer than compiling
/// a small one.
pub struct Compiler<'a> {
    back_end: &'a BackEnd,
    process: Option<Process>,
}

impl Compiler<'_> {
    /// What `llc -O3` makes of these very bytes. `name` stands for them in messages.
    pub fn compile(
        &mut self,
        name: &str,
        module: &[u8],
        machine: &Machine,
    ) -> Result<Listing, BackEndError> {
        let back_end = self.back_end;
        let process = self.process.take().map_or_else(|| back_end.start(), Ok);
        let mut process = process
            .map_err(|cause| BackEndError::Start { program: back_end.program.clone(), cause })?;
        let Some(assembly) = process.assembly(module) else {
            return Err(BackEndError::Rejected { file: name.into(), cause: process.end() });
        };
        self.process = Some(process);
        Ok(Listing::parse(&assembly, machine))
    }
}

impl Drop for Compiler<'_> {
    fn drop(&mut self) {
        self.process.take().map(Process::end);
    }
}
