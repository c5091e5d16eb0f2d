//! One running solver, which cannot outlive eggopt.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel, sync_channel};
use std::thread::Builder;
use std::time::Duration;

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};

use super::clock::{Stopwatch, Waits};

const END_OF_REPLY: &str = "end-of-reply";
const MAX_LINE_BYTES: u64 = 1 << 20;
const MAX_WAITING_LINES: usize = 256;
/// A silent solver is checked for life this often.
const PULSE: Duration = Duration::from_millis(250);
/// Its input closes when eggopt ends, however that happens.
const GUARD: &str = "read line; kill -s KILL 0";

/// Why there is no whole reply.
pub(super) enum NoReply {
    Late,
    Dead,
    /// It said this line, which does not belong in the reply.
    Unexpected(String),
}

/// A thread serves each pipe, so that a solver that stalls cannot block its caller.
pub(super) struct Process {
    /// It leads a group, which holds all that a wrapper script starts.
    child: Child,
    /// A shell in that group. A signal on the parent's death would reach only the wrapper.
    guard: Option<Child>,
    input: Sender<String>,
    output: Receiver<String>,
}

impl Process {
    pub fn start(program: &Path, arguments: &[&str]) -> io::Result<Self> {
        let in_group = |command: &mut Command, leader: u32| {
            command.process_group(leader as i32).stdin(Stdio::piped()).stderr(Stdio::null()).spawn()
        };
        let mut child = in_group(Command::new(program).args(arguments).stdout(Stdio::piped()), 0)?;
        let (mut stdin, stdout) =
            child.stdin.take().zip(child.stdout.take()).expect("both were piped");
        let (input, commands) = channel::<String>();
        let (lines, output) = sync_channel(MAX_WAITING_LINES);
        let mut process = Self { child, guard: None, input, output };
        let mut shell = Command::new("/bin/sh");
        let guard = in_group(shell.args(["-c", GUARD]).stdout(Stdio::null()), process.child.id());
        process.guard = Some(guard.map_err(|cause| io::Error::other(format!("/bin/sh: {cause}")))?);
        Builder::new()
            .spawn(move || commands.iter().try_for_each(|text| stdin.write_all(text.as_bytes())))?;
        Builder::new().spawn(move || {
            let (mut stdout, mut line) = (BufReader::new(stdout), Vec::new());
            while let Ok(1..) = (&mut stdout).take(MAX_LINE_BYTES).read_until(b'\n', &mut line)
                && lines.send(String::from_utf8_lossy(&line).trim_end().into()).is_ok()
            {
                line.clear();
            }
        })?;
        Ok(process)
    }

    /// A death shows when the next reply is awaited.
    pub fn tell(&self, commands: String) {
        let _ = self.input.send(commands);
    }

    /// The lines of the reply. `fits` says whether a line may follow those so far.
    pub fn ask(
        &mut self,
        commands: &str,
        limit: Duration,
        fits: impl Fn(&[String], &str) -> bool,
    ) -> Result<Vec<String>, NoReply> {
        let (watch, mut waits) = (Stopwatch::start(), Waits::from_now(self.child.id()));
        self.tell(format!("{commands}(echo \"{END_OF_REPLY}\")\n"));
        let (mut reply, mut has_ended) = (Vec::new(), false);
        loop {
            let Some(left) = limit.checked_sub(watch.elapsed()) else {
                return Err(if self.has_ended() { NoReply::Dead } else { NoReply::Late });
            };
            let line = self.output.recv_timeout(left.min(PULSE));
            waits.count();
            match line {
                Ok(line) if line == END_OF_REPLY => return Ok(reply),
                Ok(line) if line.is_empty() => {}
                Ok(line) if fits(&reply, &line) => reply.push(line),
                Ok(line) => return Err(NoReply::Unexpected(line)),
                // Its last lines have had a pulse to arrive.
                Err(RecvTimeoutError::Timeout) if has_ended => return Err(NoReply::Dead),
                Err(RecvTimeoutError::Timeout) => {
                    has_ended = self.has_ended();
                    // A filter in front of a dead solver ends only when it has something to pass on.
                    self.tell("\n".into());
                }
                Err(RecvTimeoutError::Disconnected) => return Err(NoReply::Dead),
            }
        }
    }

    /// Leaves it unreaped, so that its number still names its group and no other.
    fn has_ended(&self) -> bool {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        !matches!(waitid(WaitId::Pid(Pid::from_child(&self.child)), options), Ok(None))
    }

    /// How it ended, or `None` if that is not known.
    pub fn end(&mut self) -> Option<ExitStatus> {
        // While the guard is unreaped, the group's number can go to no other.
        if let Some(mut guard) = self.guard.take() {
            let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
            let _ = guard.wait();
        }
        let _ = self.child.kill();
        self.child.wait().ok()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.end();
    }
}
