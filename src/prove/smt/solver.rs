//! Z3, as child processes that are kept between queries.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use super::process::{NoReply, Process};
use super::{Precision, Query, Term, Terms};
use crate::address_space::AddressLimit;

/// The further time for the values of an answer.
const GRACE: Duration = Duration::from_secs(2);
const START_LIMIT: Duration = Duration::from_secs(30);
const MEMORY_MEGABYTES: u32 = 2048;
/// How Z3 ends when it has used that up.
const OUT_OF_MEMORY: i32 = 101;
/// Z3's own clock goes by the wall and only backs up eggopt's, so it allows for a busy machine.
const OWN_LIMIT_FACTOR: u32 = 10;
const SHOWN_CHARACTERS: usize = 200;

#[derive(Debug, thiserror::Error)]
pub enum SolverError {
    #[error(
        "cannot run the solver `{0}`: {1}\n  install Z3 (`pip install z3-solver`), or name it with --z3 or EGGOPT_Z3"
    )]
    Missing(PathBuf, String),
    #[error("the solver `{0}` died: {1}")]
    Died(PathBuf, String),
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
        let first = greeted(&program).map_err(|why| SolverError::Missing(program.clone(), why))?;
        Ok(Self { program, idle: Mutex::new(vec![first]) })
    }

    /// One with processes of its own, which are started when they are needed.
    pub(in crate::prove) fn another(&self) -> Self {
        Self { program: self.program.clone(), idle: Mutex::default() }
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
        let died = |cause| SolverError::Died(self.program.clone(), cause);
        let mut process = spare.map_or_else(|| greeted(&self.program), Ok).map_err(died)?;
        let tactic = match () {
            // It starts several times faster than the others, which is what counts for small queries.
            _ if query.for_all.is_empty() && query.precision != Precision::Exact => {
                "(then simplify propagate-values solve-eqs simplify smt)"
            }
            _ if script.only_bits => "qfbv",
            _ => "default",
        };
        let own_limit = limit.saturating_add(GRACE).saturating_mul(OWN_LIMIT_FACTOR).as_millis();
        let own_limit = own_limit.min(u32::MAX.into());
        let problem = &script.problem;
        let commands =
            format!("(push)\n{problem}(check-sat-using {tactic} :timeout {own_limit})\n");
        match converse(&mut process, &commands, &script.evaluations, query.show.len(), limit) {
            Ok(answer) => {
                process.tell("(pop)\n".into());
                idle().push(process);
                Ok(answer)
            }
            Err(why) => cause_of_death(why, process).map(died).map_or(Ok(Answer::Unknown), Err),
        }
    }
}

/// Asks for a verdict, and after `sat` for the `count` values of `evaluations`.
fn converse(
    process: &mut Process,
    commands: &str,
    evaluations: &str,
    count: usize,
    limit: Duration,
) -> Result<Answer, NoReply> {
    let is_verdict = |earlier: &[String], line: &str| {
        earlier.is_empty() && ["sat", "unsat", "unknown"].contains(&line)
    };
    match process.ask(commands, limit, is_verdict)?.concat().as_str() {
        "unsat" => return Ok(Answer::Impossible),
        "unknown" => return Ok(Answer::Unknown),
        "sat" if count == 0 => return Ok(Answer::Possible(Vec::new())),
        "sat" => {}
        nothing => return Err(NoReply::Unexpected(nothing.into())),
    }
    // A value may be a term of several lines, if the model cannot reduce it to a number.
    let is_value = |_: &[String], line: &str| {
        number(line).is_some() || (line.starts_with(['(', ' ', '#']) && !line.starts_with("(error"))
    };
    let lines = process.ask(evaluations, limit.saturating_add(GRACE), is_value)?;
    match lines.iter().map(|line| number(line)).collect::<Option<Vec<u128>>>() {
        Some(values) if values.len() == count => Ok(Answer::Possible(values)),
        Some(_) => Err(NoReply::Unexpected(lines.join(" "))),
        None => Ok(Answer::Unknown),
    }
}

/// `None` if it has only reached a limit that it was given.
fn cause_of_death(cause: NoReply, mut process: Process) -> Option<String> {
    const LIMITS: [&str; 3] = ["canceled", "timeout", "resource limit"];
    // Under a tighter limit than its own, the answer would depend on the machine.
    let out_of_memory = || {
        AddressLimit::current()
            .filter(|it| it.is_below(MEMORY_MEGABYTES))
            .map(AddressLimit::exhausted)
    };
    let names = |line: &str, causes: &[&str]| {
        line.starts_with("(error") && causes.iter().any(|cause| line.contains(cause))
    };
    match cause {
        NoReply::Late => None,
        NoReply::Unexpected(line) if names(&line, &LIMITS) => None,
        NoReply::Unexpected(line) if names(&line, &["out of memory", "max. memory"]) => {
            out_of_memory()
        }
        NoReply::Unexpected(line) => {
            let shown: String = line.chars().take(SHOWN_CHARACTERS).collect();
            Some(format!("it answered {shown:?}, which makes no sense"))
        }
        NoReply::Dead => match process.end() {
            Some(status) if status.code() == Some(OUT_OF_MEMORY) => out_of_memory(),
            Some(status) => Some(format!("it ended with {status}")),
            None => Some("it ended".into()),
        },
    }
}

/// One that is ready, so that its start takes nothing from the time for a query.
fn greeted(program: &Path) -> Result<Process, String> {
    let arguments = ["-in", "-smt2", &format!("-memory:{MEMORY_MEGABYTES}")];
    let mut process = Process::start(program, &arguments).map_err(|cause| cause.to_string())?;
    let is_short = |earlier: &[String], _: &str| earlier.len() < 100;
    match process.ask("(get-info :name)\n(push)\n(pop)\n", START_LIMIT, is_short) {
        Ok(reply) if reply.concat().contains("Z3") => Ok(process),
        _ => Err("it does not answer as Z3 does".into()),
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
