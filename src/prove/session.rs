//! One attempt to validate a pair of functions: its solver, its time, and how it may end.

use std::fmt;
use std::time::Duration;

use super::example::Counterexample;
use super::smt::{Answer, Query, Solver, SolverError, Stopwatch, Terms};

/// A proof covers only the runs that take at most this many back edges.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bound(pub u32);

impl fmt::Display for Bound {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "proved only for runs that go round loops up to {} times", self.0)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Proved,
    ProvedUpTo(Bound),
    Refuted(Counterexample),
    Unknown(String),
}

impl fmt::Display for Verdict {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Proved => write!(out, "proved"),
            Self::ProvedUpTo(bound) => write!(out, "unknown: {bound}"),
            Self::Refuted(counterexample) => write!(out, "refuted: {counterexample}"),
            Self::Unknown(why) => write!(out, "unknown: {why}"),
        }
    }
}

/// Why a proof ends early.
#[derive(Debug, thiserror::Error)]
pub(super) enum Stop {
    #[error("{0}")]
    Unknown(String),
    #[error(transparent)]
    Solver(#[from] SolverError),
}

#[derive(Clone, Copy)]
pub(super) struct Session<'a> {
    pub t: &'a Terms,
    pub strict_undef: bool,
    pub solver: &'a Solver,
    pub watch: Stopwatch,
    pub limit: Duration,
}

impl Session<'_> {
    /// Gives the query `limit`, or the time that is left if that is less.
    pub fn check(self, query: &Query, limit: Duration) -> Result<Answer, Stop> {
        Ok(self.solver.check(self.t, query, limit.min(self.time_left()?))?)
    }

    pub fn with_half_the_time(self) -> Result<Self, Stop> {
        Ok(Self { limit: self.limit - self.time_left()? / 2, ..self })
    }

    pub fn time_left(self) -> Result<Duration, Stop> {
        self.limit.checked_sub(self.watch.elapsed()).ok_or_else(Stop::out_of_time)
    }
}

impl Stop {
    /// Gives the reason of an earlier try, which tells more.
    pub fn because(self, why: String) -> Self {
        if matches!(self, Self::Unknown(_)) { Self::Unknown(why) } else { self }
    }

    pub fn too_large() -> Self {
        Self::Unknown("it is too large to search for a counterexample".into())
    }

    pub fn repeated_float_op() -> Self {
        Self::Unknown("the target repeats a float op whose result may vary".into())
    }

    pub fn out_of_time() -> Self {
        Self::Unknown("the solver ran out of time".into())
    }
}
