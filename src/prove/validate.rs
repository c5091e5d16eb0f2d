//! Decides whether one function may replace another.

use std::time::Duration;

use super::semantics::Semantics;
use super::session::{Session, Stop, Verdict};
use super::smt::{Solver, SolverError, Stopwatch, Terms};
use super::{bounded, induction};
use crate::ir::{Described, Value, ValueAttributes};

pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Validator {
    pub solver: Solver,
    /// The time for each pair of functions.
    pub timeout: Duration,
    /// Arguments, incoming memory and the results of calls may be undef.
    pub strict_undef: bool,
}

impl Validator {
    /// Whether `target` refines `source`: everything that it can do, `source` can do too.
    pub fn validate(&self, source: &Described, target: &Described) -> Result<Verdict, SolverError> {
        self.validate_within(source, target, self.timeout)
    }

    pub fn validate_within(
        &self,
        source: &Described,
        target: &Described,
        timeout: Duration,
    ) -> Result<Verdict, SolverError> {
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
        type Method = fn(Session, &Described, &Described) -> Result<Verdict, Stop>;
        let Self { ref solver, strict_undef, .. } = *self;
        let attempt = |share: f64, method: Method| {
            let (t, limit) = (&Terms::new(), timeout.mul_f64(share));
            let session = Session { t, strict_undef, solver, watch, limit };
            match method(session, source, target) {
                Ok(verdict) => Ok(verdict),
                Err(Stop::Unknown(why)) => Ok(Verdict::Unknown(why)),
                Err(Stop::Solver(error)) => Err(error),
            }
        };
        let is_small = bounded::can_unroll(source) && bounded::can_unroll(target);
        let by_induction: Method = |session, source, target| {
            check_comparable(session.t, source, target)?;
            induction::prove(session, source, target)
        };
        match attempt(if is_small { 0.6 } else { 1.0 }, by_induction)? {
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

/// The attributes that are not modelled must be the same on both sides.
fn check_comparable(t: &Terms, source: &Described, target: &Described) -> Result<(), Stop> {
    let interface = |subject: &Described| {
        let (sem, function) = (Semantics { t, subject }, &subject.function);
        sem.check_sizes()?;
        let text = |it: &ValueAttributes| format!("{} {}", it.abi, it.other);
        let param = |&it: &Value| text(function[it].result()) + &sem.type_name(function[it].ty);
        let params: Vec<String> = function.params.iter().map(param).collect();
        Ok::<_, Stop>((params, text(&function.traits.result), subject.signature.clone()))
    };
    if interface(source)? != interface(target)?
        || target.function.traits.result.dereferenceable
            > source.function.traits.result.dereferenceable
    {
        return Err(Stop::Unknown("the two functions differ in type, attributes or target".into()));
    }
    Ok(())
}
