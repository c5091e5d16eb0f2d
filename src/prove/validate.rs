//! Decides whether one function may replace another.

use std::fmt;
use std::time::Duration;

use super::meaning::Meaning;
use super::smt::{Answer, Query, Solver, SolverError, Stopwatch, Terms};
use super::{bounded, induction};
use crate::ir::{Described, ValueAttributes};

pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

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
    /// With a counterexample, as lines of text.
    Refuted(String),
    Unknown(String),
}

impl fmt::Display for Verdict {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Proved => write!(out, "proved"),
            Self::ProvedUpTo(bound) => {
                write!(out, "unknown: {bound}")
            }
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

pub struct Validator {
    pub solver: Solver,
    /// The time for each pair of functions.
    pub timeout: Duration,
    /// Arguments, incoming memory and the results of calls may be undef.
    pub strict_undef: bool,
}

/// One attempt on a pair of functions.
#[derive(Clone, Copy)]
pub(super) struct Session<'a> {
    pub t: &'a Terms,
    pub strict_undef: bool,
    solver: &'a Solver,
    watch: Stopwatch,
    limit: Duration,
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
    pub fn too_large() -> Self {
        Self::Unknown("it is too large to search for a counterexample".into())
    }

    pub fn out_of_time() -> Self {
        Self::Unknown("the solver ran out of time".into())
    }
}

impl Validator {
    /// Whether everything that `target` can do, `source` can do too.
    pub fn validate(&self, source: &Described, target: &Described) -> Result<Verdict, SolverError> {
        let watch = Stopwatch::start();
        let differs =
            |(name, body)| target.named_types.get(name).is_some_and(|other| other != body);
        if let Some((name, _)) = source.named_types.iter().find(|&entry| differs(entry)) {
            return Ok(Verdict::Unknown(format!("the type {name} differs in the two modules")));
        }
        if (source.fingerprint, &source.signature) == (target.fingerprint, &target.signature) {
            return Ok(Verdict::Proved);
        }
        if let Some(what) = &target.unsupported {
            return Ok(Verdict::Unknown(format!("the target has {what}, which is not understood")));
        }
        let attempt =
            |share: f64, method: fn(Session, &Described, &Described) -> Result<Verdict, Stop>| {
                let t = &Terms::new();
                let limit = self.timeout.mul_f64(share);
                let session = Session {
                    t,
                    strict_undef: self.strict_undef,
                    solver: &self.solver,
                    watch,
                    limit,
                };
                let outcome = check_comparable(t, source, target)
                    .and_then(|()| method(session, source, target));
                match outcome {
                    Ok(verdict) => Ok(verdict),
                    Err(Stop::Unknown(why)) => Ok(Verdict::Unknown(why)),
                    Err(Stop::Solver(error)) => Err(error),
                }
            };
        let is_small = bounded::can_unroll(source) && bounded::can_unroll(target);
        let by_induction = attempt(if is_small { 0.6 } else { 1.0 }, induction::prove)?;
        match by_induction {
            Verdict::Unknown(first) if is_small => Ok(match attempt(1.0, bounded::decide)? {
                Verdict::Unknown(second) if second != first => {
                    Verdict::Unknown(format!("{first}; {second}"))
                }
                verdict => verdict,
            }),
            verdict => Ok(verdict),
        }
    }
}

/// ValueAttributes that have no meaning here must be the same on both sides.
fn check_comparable(t: &Terms, source: &Described, target: &Described) -> Result<(), Stop> {
    let interface = |subject: &Described| {
        let meaning = Meaning { t, subject };
        meaning.check_sizes()?;
        let text = |promises: &ValueAttributes| format!("{} {}", promises.abi, promises.other);
        let params = subject.function.params.iter().map(|&param| {
            text(&subject.function[param].attributes().result)
                + &meaning.type_name(subject.function[param].ty)
        });
        Ok::<_, Stop>(
            params
                .chain([text(&subject.function.traits.result), subject.signature.clone()])
                .collect::<Vec<_>>(),
        )
    };
    if interface(source)? != interface(target)?
        || target.function.traits.result.dereferenceable
            > source.function.traits.result.dereferenceable
    {
        return Err(Stop::Unknown("the two functions differ in type, attributes or target".into()));
    }
    Ok(())
}
