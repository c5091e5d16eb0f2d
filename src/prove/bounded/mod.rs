//! Bounded translation validation: unrolls the loops of two small functions, and compares all that they can do.
//!
//! It is exact where the induction is cautious: a source's free choices are quantified, and memory
//! is modelled. So this is the only method that refutes.

mod accesses;
mod attributes;
mod bytes;
mod calls;
mod compare;
mod counterexample;
mod effects;
mod inputs;
mod instantiate;
mod interface;
mod library;
mod locals;
mod memory;
mod objects;
mod promises;
mod records;
mod run;
mod world;

use std::rc::Rc;
use std::time::Duration;

use super::example::Counterexample;
use super::flow::maybe_undef;
use super::semantics::Semantics;
use super::session::Bound;
use super::smt::{Answer, Precision, Query, Term};
use super::{Session, Stop, Verdict};
use crate::ir::{Block, Callee, Cfg, Described, Op, Untouched, Value};
use compare::Comparison;
use counterexample::Transcript;
use inputs::{StateValue, Undef, UndefModel, input};
use instantiate::Instantiation;
use interface::Gains;
use run::Run;
use world::{Aim, Setting, World};

const MAX_INSTRUCTIONS: usize = 400;
/// The numbers of back edges to allow, in turn. Small bounds give simple counterexamples quickly.
const BOUNDS: [u32; 3] = [1, 3, 8];
/// The last resort, if no run at all ends within those.
const LONG_BOUND: u32 = 40;
/// The time for a query whose failure costs only a slower one.
const SHORTCUT: Duration = Duration::from_secs(1);

pub fn can_unroll(subject: &Described) -> bool {
    subject.function.insts().count() <= MAX_INSTRUCTIONS
}

pub fn decide(session: Session, source: &Described, target: &Described) -> Result<Verdict, Stop> {
    let t = session.t;
    let [source, target] = [source, target].map(|subject| Semantics { t, subject });
    let gains = interface::gains(source, target)?;
    let has_loop = |side: Semantics| {
        let cfg = Cfg::new(side.function());
        cfg.order.iter().any(|&block| cfg.is_cycle_entry(block))
    };
    let bounds = if has_loop(source) || has_loop(target) {
        [&BOUNDS[..], &[LONG_BOUND]].concat()
    } else {
        vec![0]
    };
    let mut best = Verdict::Unknown("no run ends within the bound on loops".into());
    for bound in bounds {
        if bound == LONG_BOUND && matches!(best, Verdict::ProvedUpTo(_)) {
            break;
        }
        match (Search { session, source, target, gains, bound }).decide() {
            Ok(Some(verdict @ Verdict::ProvedUpTo(_))) => best = verdict,
            Ok(Some(verdict)) => return Ok(verdict),
            Ok(None) => {}
            Err(Stop::Unknown(_)) if matches!(best, Verdict::ProvedUpTo(_)) => break,
            Err(stop) => return Err(stop),
        }
    }
    Ok(best)
}

/// Two functions, and a bound on their back edges.
#[derive(Clone, Copy)]
struct Search<'a> {
    session: Session<'a>,
    source: Semantics<'a>,
    target: Semantics<'a>,
    gains: Gains,
    bound: u32,
}

impl<'a> Search<'a> {
    /// `None` if no run ends within the bound.
    fn decide(self) -> Result<Option<Verdict>, Stop> {
        let strict_undef = self.session.strict_undef;
        let reads_undef = [self.source, self.target].iter().any(|side| {
            let function = side.function();
            let is_input = |it: Value| matches!(function[it].op, Op::Param(_) | Op::Effect(_));
            // Memory that is written on one side is read on the other, to compare.
            strict_undef && function.insts().any(|value| function.effect(value).is_some())
                || maybe_undef(side.subject, strict_undef).into_iter().any(is_input)
        });
        let (plain, whole) = (UndefModel::all(Undef::Never), UndefModel::all(Undef::Wholly));
        let general = match (reads_undef, strict_undef) {
            (false, _) => plain,
            (true, true) => UndefModel::all(Undef::Partly),
            (true, false) => UndefModel { clobbered: Undef::Partly, ..plain },
        };
        if let Some(counterexample) = self.refute(plain)? {
            return Ok(Some(Verdict::Refuted(counterexample)));
        }
        if !strict_undef || !reads_undef {
            return self.prove(general);
        }
        let outcome = Self { session: self.session.with_half_the_time()?, ..self }.prove(general);
        if let Ok(Some(Verdict::Unknown(_))) | Err(Stop::Unknown(_)) = outcome
            && let Some(counterexample) = self.refute(whole)?
        {
            return Ok(Some(Verdict::Refuted(Counterexample {
                needs_undef: true,
                ..counterexample
            })));
        }
        outcome
    }

    fn runs(
        self,
        aim: Aim,
        model: UndefModel,
        looks_into_reads: bool,
    ) -> Result<(Vec<StateValue>, Run<'a>, Run<'a>), Stop> {
        let Self { source, target, bound, .. } = self;
        let argument = |(index, &param): (usize, &Value)| {
            let is_defined = source.subject.function[param].result().implies_noundef();
            let undef = if is_defined { Undef::Never } else { model.inputs };
            input(source, undef, &format!("argument {index}"), &[], source.function()[param].ty)
        };
        let inputs: Vec<StateValue> =
            source.function().params.iter().enumerate().map(argument).collect();
        let setting =
            Setting { aim, model, looks_into_reads, has_new_promises: self.gains.modelled };
        let world = Rc::new(World::new([source, target], setting)?);
        let source = Run::new(source, &world, None, &inputs, bound)?;
        let target = Run::new(target, &world, Some(&source), &inputs, bound)?;
        Ok((inputs, source, target))
    }

    fn refute(self, model: UndefModel) -> Result<Option<Counterexample>, Stop> {
        let (inputs, source, target) = self.runs(Aim::Refute, model, true)?;
        let mut comparison = Comparison::new(&source, &target)?;
        let fails = comparison.fails();
        let counterexample = Transcript::new(&inputs, &source, &target);
        let values = self.ask(fails, &comparison.choices, counterexample.terms())?;
        Ok(values.map(|values| counterexample.explain(&values)))
    }

    fn prove(self, model: UndefModel) -> Result<Option<Verdict>, Stop> {
        // Which threads make such a call together depends on where in the code it stands.
        let may_diverge = |side: Semantics| {
            let function = side.function();
            let mut calls = function.insts().filter(|&it| function.call_attributes(it).convergent);
            calls.any(|it| function[it].block != Some(Block::ENTRY))
        };
        if may_diverge(self.source) || may_diverge(self.target) {
            return Err(Stop::Unknown("a convergent call may be made by other threads".into()));
        }
        if self.gains.unmodelled {
            return Err(Stop::Unknown("the target has an attribute that the source lacks".into()));
        }
        let only_reads = |side: Semantics| {
            let function = side.function();
            function.insts().filter(|&it| function.is_call(it)).any(|it| {
                let callee = side.subject.values[it].call.as_ref().map(|call| &call.callee);
                function.call_attributes(it).untouched.contains(Untouched::WRITES)
                    || matches!(callee, Some(Callee::Library(_)))
            })
        };
        if only_reads(self.source) && only_reads(self.target) {
            // An argument may be refined only if the call stays in its place.
            let first = Self { session: self.session.with_half_the_time()?, ..self };
            if let outcome @ Ok(Some(Verdict::Proved)) = first.prove_with(model, false) {
                return outcome;
            }
        }
        self.prove_with(model, true)
    }

    fn prove_with(
        self,
        model: UndefModel,
        looks_into_reads: bool,
    ) -> Result<Option<Verdict>, Stop> {
        let (t, (inputs, source, target)) =
            (self.session.t, self.runs(Aim::Prove, model, looks_into_reads)?);
        if target.repeats_varying(&source) {
            return Err(Stop::repeated_float_op());
        }
        let mut comparison = Comparison::new(&source, &target)?;
        let (fails, finished) = (comparison.fails(), comparison.finished());
        let instantiation = Instantiation::new(fails, &inputs, &comparison);
        let may_fail =
            |(formula, choices): (Term, Vec<Term>)| self.ask(formula, &choices, Vec::new());
        if may_fail(instantiation.in_order())?.is_some()
            && (instantiation.is_empty() || may_fail(instantiation.in_any_order())?.is_some())
        {
            let why = "a counterexample would rest on something that is modelled only in part";
            return Ok(Some(Verdict::Unknown(why.into())));
        }
        let is_possible = |formula| {
            let query = Query::of(t.and(comparison.assumptions(), formula), Precision::Exact);
            Ok::<_, Stop>(self.session.check(&query, SHORTCUT)? != Answer::Impossible)
        };
        Ok(match is_possible(t.not(finished))? {
            false if comparison.assumptions() != Term::TRUE && !is_possible(Term::TRUE)? => {
                Some(Verdict::Unknown("the objects do not fit in their address space".into()))
            }
            false => Some(Verdict::Proved),
            true => is_possible(finished)?.then_some(Verdict::ProvedUpTo(Bound(self.bound))),
        })
    }

    /// The values of `show` for which `formula` holds whatever the source chooses, if there are any.
    fn ask(
        self,
        formula: Term,
        choices: &[Term],
        show: Vec<Term>,
    ) -> Result<Option<Vec<u128>>, Stop> {
        let Self { session, .. } = self;
        let cone = session.t.cone(&[formula], |_| false);
        let for_all = choices.iter().copied().filter(|choice| cone.binary_search(choice).is_ok());
        let mut query = Query::of(formula, Precision::Uninterpreted);
        query.for_all = for_all.collect();
        if cone.iter().any(|&term| session.t.is_hard(term))
            && session.check(&query, SHORTCUT)? == Answer::Impossible
        {
            return Ok(None);
        }
        (query.precision, query.show) = (Precision::Exact, show);
        match session.check(&query, Duration::MAX)? {
            Answer::Impossible => Ok(None),
            Answer::Possible(values) => Ok(Some(values)),
            Answer::Unknown => Err(Stop::out_of_time()),
        }
    }
}
