//! Child processes that optimize one module after another, so that a crash or a limit ends only one.

use std::collections::BTreeMap;
use std::io::{self, BufReader, Read, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::sync::mpsc::channel;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};

use rustix::process::{
    Pid, Resource, Rlimit, Signal, WaitId, WaitIdOptions, getrlimit, kill_process_group, setrlimit,
    waitid,
};
use signal_hook::low_level::signal_name;
use tempfile::TempDir;

use super::error::{FailureKind, JobError, cannot};
use super::limits::Breach;
use super::protocol::{Handshake, Reply, Request};
use super::task::TaskReport;
use super::{FileReport, Job, ResourceLimits};
use crate::address_space::AddressLimit;
use crate::driver::Options;
use crate::llvm::{DEFAULT_VERSION, Llvm, may_be_newer, version_for};
use crate::message::{receive, send};

/// The subcommand of `eggopt` that is a worker.
pub const WORKER_COMMAND: &str = "internal-worker";
/// A worker that dies before its first file is no file's fault, so another is tried.
const STARTS: usize = 3;
const MAX_REMARK_BYTES: usize = 4096;

/// The report on a module, and its output.
type Answer = Result<(TaskReport, Vec<u8>), JobError>;

/// What a run's workers have in common.
pub struct WorkerConfig {
    program: PathBuf,
    options: Options,
    pub(super) limits: ResourceLimits,
    /// Gets whatever LLVM prints.
    warn: fn(&str),
    /// By the version of LLVM that a worker was asked to load.
    fingerprints: Mutex<BTreeMap<u32, String>>,
    _copies: Vec<TempDir>,
}

impl WorkerConfig {
    pub fn new(
        mut options: Options,
        limits: ResourceLimits,
        warn: fn(&str),
    ) -> Result<Self, JobError> {
        if !limits.can_be_enforced() {
            return Err(JobError::Setup("--memory needs Linux's /proc".into()));
        }
        let program = std::env::current_exe().map_err(cannot_start)?;
        // Each worker takes three descriptors, and the usual allowance is too small for many cores.
        let allowed = getrlimit(Resource::Nofile);
        let _ = setrlimit(Resource::Nofile, Rlimit { current: allowed.maximum, ..allowed });
        let mut copies = Vec::new();
        for path in options.rules.iter_mut().chain(&mut options.costs) {
            copies.extend(copy_if_stream(path)?);
        }
        // The options carry the verdicts to the workers, so that none of them proves a rule.
        warn(&options.prove_rules().map_err(|error| JobError::Setup(error.to_string()))?.1);
        Ok(Self { program, options, limits, warn, fingerprints: Mutex::default(), _copies: copies })
    }

    fn has_chosen_llvm(&self) -> bool {
        Llvm::chosen(self.options.llvm.as_deref()).is_some()
    }

    fn version_for(&self, module: &[u8]) -> u32 {
        if self.has_chosen_llvm() { DEFAULT_VERSION } else { version_for(module) }
    }
}

/// Every worker reads the rules and the costs, and a pipe can be read only once.
fn copy_if_stream(path: &mut PathBuf) -> Result<Option<TempDir>, JobError> {
    /// More than a file of either kind may have.
    const MAX_BYTES: u64 = 64 << 20;
    let is_descriptor = path.starts_with("/dev/fd") || path.starts_with("/dev/stdin");
    if !is_descriptor && path.metadata().ok().is_none_or(|it| it.is_file() || it.is_dir()) {
        return Ok(None);
    }
    let copy = || {
        let folder = TempDir::with_prefix("eggopt-")?;
        let copy = folder.path().join(path.file_name().unwrap_or_default());
        let mut stream = std::fs::File::open(&path)?.take(MAX_BYTES);
        io::copy(&mut stream, &mut std::fs::File::create(&copy)?)?;
        Ok((folder, copy))
    };
    let (folder, copy) = copy().map_err(cannot("read", path))?;
    *path = copy;
    Ok(Some(folder))
}

fn cannot_start(cause: impl std::fmt::Display) -> JobError {
    JobError::Setup(format!("cannot start a worker: {cause}"))
}

/// A worker has a process for each version of LLVM that its files have needed, and
/// replaces any that dies.
pub struct Worker<'a> {
    config: &'a WorkerConfig,
    processes: BTreeMap<u32, Process>,
}

impl<'a> Worker<'a> {
    /// Does not wait for the process to load LLVM.
    pub fn start(config: &'a WorkerConfig) -> Result<Self, JobError> {
        let wanted = config.options.llvm_version.filter(|_| !config.has_chosen_llvm());
        let version = wanted.unwrap_or(DEFAULT_VERSION);
        let process = Process::start(config, version).map_err(cannot_start)?;
        Ok(Self { config, processes: [(version, process)].into() })
    }

    /// Stands for all that decides the output for this input, other than the input itself.
    pub fn fingerprint(&mut self, input: &[u8]) -> Result<String, JobError> {
        let version = self.config.version_for(input);
        let process = self.take_ready(version)?;
        self.processes.insert(version, process);
        Ok(self.config.fingerprints.lock().unwrap_or_else(PoisonError::into_inner)[&version]
            .clone())
    }

    pub fn run(&mut self, job: &Job, input: &[u8], threads: usize) -> Result<FileReport, JobError> {
        let (account, bytes) = self.ask(&Request { task: job.task(input), threads }, input)?;
        job.output.write(&bytes)?;
        Ok(job.report(account))
    }

    pub(super) fn ask(&mut self, request: &Request, input: &[u8]) -> Answer {
        let version = self.config.version_for(input);
        match self.ask_version(version, request, input) {
            Err(JobError::Rejected(_)) if may_be_newer(input, version) => {
                self.ask_version(DEFAULT_VERSION, request, input)
            }
            answer => answer,
        }
    }

    fn ask_version(&mut self, version: u32, request: &Request, input: &[u8]) -> Answer {
        let mut process = self.take_ready(version)?;
        let (cause, message) = match process.exchange(request, input, self.config.limits) {
            Ok(Ok((reply, output))) => {
                (self.config.warn)(&process.take_remarks());
                process.is_used = true;
                self.processes.insert(version, process);
                return reply.map(|report| (report, output)).map_err(|it| request.task.error(it));
            }
            // The memory may be what earlier files left behind.
            Err((FailureKind::Memory, _)) if process.is_used => {
                drop(process);
                return self.ask_version(version, request, input);
            }
            Err(breach) => breach,
            Ok(Err(_)) => process.cause_of_death(),
        };
        Err(request.task.error((Some(cause), message)))
    }

    fn take_ready(&mut self, version: u32) -> Result<Process, JobError> {
        let mut last_words = String::new();
        for _ in 0..STARTS {
            let mut process = match self.processes.remove(&version) {
                Some(idle) if !(idle.is_ready && idle.has_ended()) => idle,
                _ => Process::start(self.config, version).map_err(cannot_start)?,
            };
            if process.is_ready {
                return Ok(process);
            }
            let Ok((handshake, _)) = receive::<Handshake>(&mut process.output) else {
                last_words = process.cause_of_death().1;
                continue;
            };
            let fingerprint = handshake.map_err(JobError::Setup)?;
            let mut known = self.config.fingerprints.lock().unwrap_or_else(PoisonError::into_inner);
            let first = known.entry(version).or_insert_with(|| fingerprint.clone());
            if *first != fingerprint {
                let message = "the rules, the costs, eggopt or LLVM changed during the run";
                return Err(JobError::Setup(message.into()));
            }
            process.is_ready = true;
            return Ok(process);
        }
        Err(cannot_start(last_words))
    }
}

/// Turns on the log. With it, or with `--print-after`, what a worker prints is passed on.
pub const LOG_VARIABLE: &str = "EGGOPT_LOG";

struct Process {
    child: Child,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    /// The start of what it has printed since it was last asked.
    remarks: Arc<Mutex<Vec<u8>>>,
    listener: Option<JoinHandle<()>>,
    is_ready: bool,
    is_used: bool,
}

impl Process {
    fn start(config: &WorkerConfig, version: u32) -> io::Result<Self> {
        // It leads a group, so that its own children can be ended with it.
        let mut child = Command::new(&config.program)
            .arg(WORKER_COMMAND)
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()?;
        let pipes = child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take());
        let ((input, output), mut errors) = pipes.expect("all three were piped");
        let mut process = Self {
            child,
            input,
            output: BufReader::new(output),
            remarks: Arc::default(),
            listener: None,
            is_ready: false,
            is_used: false,
        };
        let remarks = Arc::clone(&process.remarks);
        let is_shown =
            !config.options.print_after.is_empty() || std::env::var_os(LOG_VARIABLE).is_some();
        process.listener = Some(thread::Builder::new().spawn(move || {
            let mut chunk = [0; MAX_REMARK_BYTES];
            while let Ok(length @ 1..) = errors.read(&mut chunk) {
                if is_shown {
                    _ = io::stderr().write_all(&chunk[..length]);
                    continue;
                }
                let mut remarks = remarks.lock().unwrap_or_else(PoisonError::into_inner);
                remarks.extend(&chunk[..length]);
                remarks.truncate(MAX_REMARK_BYTES);
            }
        })?);
        let options = Options { llvm_version: Some(version), ..config.options.clone() };
        match send(&mut process.input, &options, &[]) {
            // A death shows when the handshake is awaited.
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error),
            _ => Ok(process),
        }
    }

    fn exchange(
        &mut self,
        request: &Request,
        module: &[u8],
        limits: ResourceLimits,
    ) -> Result<io::Result<(Reply, Vec<u8>)>, Breach> {
        let Self { child, input, output, .. } = self;
        let mut talk = || send(&mut *input, request, module).and_then(|()| receive(&mut *output));
        if !limits.are_set() {
            return Ok(talk());
        }
        let (running, done) = channel();
        thread::scope(|scope| {
            let watchdog = scope.spawn(|| limits.watch(child.id(), done).inspect(|_| kill(child)));
            let reply = talk();
            drop(running);
            watchdog.join().ok().flatten().map_or(Ok(reply), Err)
        })
    }

    /// Leaves it unreaped, so that its number still names its group and no other.
    fn has_ended(&self) -> bool {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        !matches!(waitid(WaitId::Pid(Pid::from_child(&self.child)), options), Ok(None))
    }

    fn take_remarks(&self) -> String {
        let mut remarks = self.remarks.lock().unwrap_or_else(PoisonError::into_inner);
        String::from_utf8_lossy(&std::mem::take(&mut *remarks)).into_owned()
    }

    /// Ends it and its children, if that is still to do.
    fn end(&mut self) -> io::Result<std::process::ExitStatus> {
        if let Some(listener) = self.listener.take() {
            kill(&self.child);
            let _ = listener.join();
        }
        self.child.wait()
    }

    fn cause_of_death(mut self) -> Breach {
        let status = self.end().ok();
        if let Some(limit) = status.and_then(AddressLimit::that_ended) {
            return (FailureKind::Memory, limit.exhausted());
        }
        let signal = status.and_then(|status| status.signal());
        let name = |signal| signal_name(signal).map_or(format!("signal {signal}"), Into::into);
        let name = signal.map(|signal| format!(" ({})", name(signal))).unwrap_or_default();
        let why = match signal {
            Some(libc::SIGKILL) => ", perhaps because the machine ran out of memory",
            Some(libc::SIGTERM | libc::SIGINT | libc::SIGHUP | libc::SIGXCPU) => "",
            _ => {
                let remarks = self.take_remarks();
                let lines = remarks.lines().filter(|it| !it.is_empty() && !it.starts_with("note:"));
                let lines: String = lines.take(4).map(|line| format!("\n  {line}")).collect();
                return (FailureKind::Crash, format!("{}{name}{lines}", crate::llvm::CRASHED));
            }
        };
        (FailureKind::Killed, format!("its worker was killed{name}{why}"))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.end();
    }
}

/// Fails only if the whole group has ended already.
fn kill(leader: &Child) {
    let _ = kill_process_group(Pid::from_child(leader), Signal::KILL);
}
