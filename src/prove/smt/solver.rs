//! Z3, as child processes that are kept between queries.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use super::clock::{Stopwatch, Waits};
use super::{Precision, Query, Term, Terms};

/// The further time for the values of an answer.
const GRACE: Duration = Duration::from_secs(2);
const START_LIMIT: Duration = Duration::from_secs(30);
const MEMORY_MEGABYTES: u32 = 2048;
const END_OF_REPLY: &str = "end-of-reply";

#[derive(Debug, thiserror::Error)]
pub enum SolverError {
    #[error(
        "cannot run the solver `{0}`: {1}\n  install Z3 (`pip install z3-solver`), or name it with --z3 or EGGOPT_Z3"
    )]
    Missing(PathBuf, String),
    #[error("the solver `{0}` answered `{1}`")]
    Confused(PathBuf, String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    Impossible,
    /// With the value of each term of `Query::show`.
    Possible(Vec<u128>),
    /// It ran out of time or memory.
    Unknown,
}

/// Any number of threads may ask at once; each gets a process of its own.
pub struct Solver {
    program: PathBuf,
    idle: Mutex<Vec<Process>>,
}

impl Solver {
    /// Starts `program`, or else `$EGGOPT_Z3`, or else the `z3` on the path.
    pub fn find(program: Option<&Path>) -> Result<Self, SolverError> {
        let named = std::env::var_os("EGGOPT_Z3").filter(|name| !name.is_empty());
        let program = program.map(PathBuf::from).or(named.map(PathBuf::from));
        let program = program.unwrap_or_else(|| "z3".into());
        let idle = Mutex::new(vec![Process::greeted(&program)?]);
        Ok(Self { program, idle })
    }

    pub(in crate::prove) fn check(
        &self,
        terms: &Terms,
        query: &Query,
        limit: Duration,
    ) -> Result<Answer, SolverError> {
        if query.formulas.contains(&Term::FALSE) {
            return Ok(Answer::Impossible);
        }
        if limit.is_zero() {
            return Ok(Answer::Unknown);
        }
        let script = query.script(terms);
        let idle = || self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        let spare = idle().pop();
        let mut process = spare.map_or_else(|| Process::greeted(&self.program), Ok)?;
        let tactic = match () {
            // It starts several times faster than the others, which is what counts for small queries.
            _ if query.for_all.is_empty() && query.precision != Precision::Exact => {
                "(then simplify propagate-values solve-eqs simplify smt)"
            }
            _ if script.only_bits => "qfbv",
            _ => "default",
        };
        // Z3's own time-out goes by the wall, and is not heeded in every phase. So a late one is ended.
        let commands = format!("(push)\n{}(check-sat-using {tactic})\n", script.problem);
        let Some(reply) = process.ask(commands, limit) else { return Ok(Answer::Unknown) };
        let confused =
            |reply: &[String]| SolverError::Confused(self.program.clone(), reply.join(" "));
        let gave_up = |line: &String| {
            ["canceled", "memory", "timeout"].iter().any(|word| line.contains(word))
        };
        let answer = match reply.concat().as_str() {
            "unsat" => Answer::Impossible,
            "unknown" => Answer::Unknown,
            "sat" if query.show.is_empty() => Answer::Possible(Vec::new()),
            "sat" => {
                let Some(lines) = process.ask(script.evaluations, limit.saturating_add(GRACE))
                else {
                    return Ok(Answer::Unknown);
                };
                let values: Option<Vec<u128>> = lines.iter().map(|line| number(line)).collect();
                values
                    .filter(|values| values.len() == query.show.len())
                    .map_or(Answer::Unknown, Answer::Possible)
            }
            _ if reply.iter().any(gave_up) => return Ok(Answer::Unknown),
            _ => return Err(confused(&reply)),
        };
        if process.input.send("(pop)\n".into()).is_ok() {
            idle().push(process);
        }
        Ok(answer)
    }
}

fn number(text: &str) -> Option<u128> {
    match (text, text.split_at_checked(2)) {
        ("true" | "false", _) => Some((text == "true").into()),
        (_, Some(("#x", digits))) => u128::from_str_radix(digits, 16).ok(),
        (_, Some(("#b", digits))) => u128::from_str_radix(digits, 2).ok(),
        _ => None,
    }
}

/// A thread serves each pipe, so that a solver that stalls cannot block its caller.
struct Process {
    child: Child,
    input: Sender<String>,
    output: Receiver<String>,
}

impl Process {
    /// One that is ready, so that its start takes nothing from the time for a query.
    fn greeted(program: &Path) -> Result<Self, SolverError> {
        let mut process = Self::start(program)?;
        match process.ask("(get-info :name)\n(push)\n(pop)\n".into(), START_LIMIT) {
            Some(reply) if reply.concat().contains("Z3") => Ok(process),
            _ => Err(SolverError::Missing(program.into(), "it does not answer as Z3 does".into())),
        }
    }

    fn start(program: &Path) -> Result<Self, SolverError> {
        let mut child = Command::new(program)
            .args(["-in", "-smt2", &format!("-memory:{MEMORY_MEGABYTES}")])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .map_err(|error| SolverError::Missing(program.into(), error.to_string()))?;
        let (mut stdin, stdout) =
            child.stdin.take().zip(child.stdout.take()).expect("both were piped");
        let ((input, commands), (lines, output)) = (channel::<String>(), channel());
        std::thread::spawn(move || {
            commands.iter().try_for_each(|text| stdin.write_all(text.as_bytes()))
        });
        std::thread::spawn(move || {
            BufReader::new(stdout)
                .lines()
                .map_while(Result::ok)
                .try_for_each(|line| lines.send(line))
        });
        Ok(Self { child, input, output })
    }

    /// The lines of the reply; `None` if the process has died, or is late.
    fn ask(&mut self, commands: String, limit: Duration) -> Option<Vec<String>> {
        let (watch, mut waits) = (Stopwatch::start(), Waits::from_now(self.child.id()));
        self.input.send(format!("{commands}(echo \"{END_OF_REPLY}\")\n")).ok()?;
        let mut reply = Vec::new();
        loop {
            let line = self.output.recv_timeout(limit.checked_sub(watch.elapsed())?);
            waits.count();
            match line {
                Ok(line) if line == END_OF_REPLY => return Some(reply),
                Ok(line) => reply.push(line),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return None,
            }
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Either fails only if the process has ended already.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
