//! Compiles modules in child processes, since a back end that cannot select an instruction aborts.

use std::io::{self, Read};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::channel;
use std::thread::JoinHandle;

use super::assembly::{Annotations, Listing};
use super::dialect::can_count;
use super::encoding;
use crate::address_space::AddressLimit;
use crate::cost::Machine;

use crate::llvm::{Codegen, Llvm, Module, or_host};
use crate::message::{receive, send};

/// The subcommand of `eggopt` that answers each module on standard input with its assembly.
pub const COMPILE_COMMAND: &str = "internal-compile";

#[derive(Debug, thiserror::Error)]
pub enum BackEndError {
    #[error("cannot run {} to compile with: {cause}", program.display())]
    Start { program: PathBuf, cause: io::Error },
    #[error("{file}: error: the back end cannot compile it: {cause}")]
    Rejected { file: String, cause: String },
    #[error("{file}: error: eggopt cannot count the assembly of {triple}")]
    Uncounted { file: String, triple: String },
    #[error("the back end died on {file}: {cause}")]
    Died { file: String, cause: String },
}

/// The child's side. It answers each module with annotations, and with assembly if that can be counted.
pub fn serve(
    llvm: &'static Llvm,
    triple: Option<&str>,
    cpu: Option<&str>,
) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
    let (sender, modules) = channel();
    std::thread::Builder::new().spawn(move || {
        while receive::<Codegen>(io::stdin()).is_ok_and(|request| sender.send(request).is_ok()) {}
        // The input closes however the parent ends, and a compilation may take very long.
        signal_hook::low_level::exit(0)
    })?;
    for (mut codegen, input) in modules {
        codegen.cpu = cpu.map_or(codegen.cpu, String::from);
        let module = Module::read(llvm, "<stdin>", &input, triple)?;
        let triple = or_host(&module.triple());
        let counted = |(name, count): (String, u64)| (crate::symbol::unmarked(&name).into(), count);
        let entry_counts = module.entry_counts().into_iter().map(counted).collect();
        let assembly = can_count(&triple).then(|| module.compile(&codegen));
        let assembly = assembly.transpose()?.unwrap_or_default();
        let sizes = encoding::sizes(llvm, &triple, &assembly);
        send(io::stdout(), &Annotations { triple, sizes, entry_counts }, &assembly)?;
    }
    Ok(())
}

#[derive(Clone, Debug)]
pub struct BackEnd {
    /// The `eggopt` executable.
    pub program: PathBuf,
    pub llvm: PathBuf,
    pub triple: Option<String>,
    pub cpu: Option<String>,
    /// How the build that eggopt is part of generates code. `cpu` overrules its CPU.
    pub codegen: Codegen,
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
    fn assembly(&mut self, module: &[u8], codegen: &Codegen) -> Option<(Annotations, Vec<u8>)> {
        send(self.child.stdin.as_mut()?, codegen, module).ok()?;
        receive(self.child.stdout.as_mut()?).ok()
    }

    /// Closes its pipes. Returns how it ended, and what it has printed.
    fn end(mut self) -> (io::Result<ExitStatus>, String) {
        self.child.stdout = None;
        (self.child.wait(), self.complaint.join().unwrap_or_default())
    }

    /// Why it gave no answer on `file`. Only its own verdict, or a crash, says something of the module.
    fn failure(self, file: String) -> BackEndError {
        use libc::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGTRAP};
        let (status, complaint) = match self.end() {
            (Ok(status), complaint) => (status, complaint),
            (Err(cause), _) => return BackEndError::Died { file, cause: cause.to_string() },
        };
        if let Some(limit) = AddressLimit::that_ended(status) {
            return BackEndError::Died { file, cause: limit.exhausted() };
        }
        let said =
            complaint.lines().next().map(|it| it.rsplit_once("error: ").map_or(it, |it| it.1));
        let is_verdict = match status.signal() {
            Some(signal) => [SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGTRAP].contains(&signal),
            None => !status.success() && said.is_some(),
        };
        match is_verdict {
            true => {
                BackEndError::Rejected { file, cause: said.map_or(status.to_string(), Into::into) }
            }
            false => BackEndError::Died { file, cause: format!("it ended with {status}") },
        }
    }
}

/// Keeps its process from one module to the next, since loading libLLVM takes longer than compiling
/// a small one.
pub struct Compiler<'a> {
    back_end: &'a BackEnd,
    process: Option<Process>,
}

impl Compiler<'_> {
    /// What the back end makes of these very bytes. `name` stands for them in messages.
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
        let Some((notes, assembly)) = process.assembly(module, &back_end.codegen) else {
            return Err(process.failure(name.into()));
        };
        self.process = Some(process);
        match can_count(&notes.triple) {
            true => Ok(Listing::parse(&assembly, &notes, machine)),
            false => Err(BackEndError::Uncounted { file: name.into(), triple: notes.triple }),
        }
    }
}

impl Drop for Compiler<'_> {
    fn drop(&mut self) {
        self.process.take().map(Process::end);
    }
}
