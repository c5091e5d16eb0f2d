//! Compares all that two small functions can do, up to a bound on their loops.
//!
//! It is exact where the induction is cautious: a source's free choices are quantified, and memory
//! is modelled. So this is the only method that refutes.

mod counterexample;
mod effects;
mod memory;
mod run;

use std::time::Duration;

use super::meaning::{Lane, Meaning};
use super::smt::{Answer, Precision, Query, Term, Terms};
use super::validate::Bound;
use super::{Session, Stop, Verdict};
use crate::ir::{Cfg, Described, Op};
use counterexample::Counterexample;
use run::{Held, Observation, Run};

const MAX_INSTRUCTIONS: usize = 400;
/// Comparing two memories takes the square of their changes, at each call that may see them.
const MAX_MEMORY_WORK: usize = 100_000;
/// The numbers of back edges to allow, in turn. Small bounds give simple counterexamples quickly.
const BOUNDS: [u32; 3] = [1, 3, 8];
/// The time for a query whose failure costs only a slower one.
const SHORTCUT: Duration = Duration::from_secs(1);

pub fn can_unroll(subject: &Described) -> bool {
    subject.function.insts().count() <= MAX_INSTRUCTIONS
}

pub fn decide(session: Session, source: &Described, target: &Described) -> Result<Verdict, Stop> {
    let t = session.t;
    let [source, target] = [source, target].map(|subject| Meaning { t, subject });
    let inputs = inputs(source, session.strict_undef);
    let has_loop = |side: Meaning| {
        let cfg = Cfg::new(side.function());
        cfg.order.iter().any(|&block| cfg.is_cycle_entry(block))
    };
    let bounds = if has_loop(source) || has_loop(target) { &BOUNDS[..] } else { &[0] };
    let mut best = Verdict::Unknown("no run ends within the bound on loops".into());
    for &bound in bounds {
        let runs = Run::new(source, &inputs, bound)
            .and_then(|source| Ok((source, Run::new(target, &inputs, bound)?)));
        match runs.and_then(|(source, target)| compare(session, &inputs, &source, &target, bound)) {
            Ok(Some(verdict @ Verdict::ProvedUpTo(_))) => best = verdict,
            Ok(Some(verdict)) => return Ok(verdict),
            Ok(None) => {}
            Err(Stop::Unknown(_)) if matches!(best, Verdict::ProvedUpTo(_)) => break,
            Err(stop) => return Err(stop),
        }
    }
    Ok(best)
}

fn inputs(source: Meaning, may_be_undef: bool) -> Vec<Held> {
    let (t, function) = (source.t, source.function());
    let input = |&param: &crate::ir::Value| {
        let mut held = Held { lanes: source.fresh(function[param].ty), undefs: Vec::new() };
        for lane in held.lanes.iter_mut().filter(|_| may_be_undef) {
            let undef = t.fresh(t.width(lane.bits));
            lane.bits = t.ite(t.fresh(1), undef, lane.bits);
            held.undefs.push(undef);
        }
        held
    };
    function.params.iter().map(input).collect()
}

/// `None` if no run ends within the bound.
fn compare(
    session: Session,
    inputs: &[Held],
    source: &Run,
    target: &Run,
    bound: u32,
) -> Result<Option<Verdict>, Stop> {
    let t = session.t;
    let pairs = source
        .observations
        .iter()
        .flat_map(|seen| target.observations.iter().map(move |other| (seen, other)));
    let alike = pairs.filter(|(seen, other)| seen.signature == other.signature);
    if alike
        .map(|(seen, other)| (1 + seen.memory.0.len() + other.memory.0.len()).pow(2))
        .sum::<usize>()
        > MAX_MEMORY_WORK
    {
        return Err(Stop::too_large());
    }
    let finished = t.not(t.or(source.unfinished, target.unfinished));
    let wrong = t.and(finished, t.not(refines(t, source, target)));
    let unchecked = t.all([finished, target.unchecked, t.not(source.undefined)]);
    let ask = |formulas: Vec<Term>, show: Vec<Term>| {
        let cone = t.cone(&formulas, |_| false);
        let for_all =
            source.choices.iter().copied().filter(|choice| cone.binary_search(choice).is_ok());
        let mut query = Query {
            formulas,
            for_all: for_all.collect(),
            precision: Precision::Blurred,
            ..Query::default()
        };
        if cone.iter().any(|&term| t.is_hard(term))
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
    };
    let mut real = vec![wrong, t.not(source.inexact), t.not(target.inexact)];
    real.extend(source.realistic.iter().chain(&target.realistic));
    let real = t.all(real);
    let counterexample = Counterexample::new(inputs, source, target);
    if let Some(values) = ask(vec![real], counterexample.terms())? {
        return Ok(Some(Verdict::Refuted(counterexample.explain(&values))));
    }
    let doubtful = t.or(wrong, unchecked);
    if doubtful != real && ask(vec![doubtful], Vec::new())?.is_some() {
        let why = "a counterexample would rest on an instruction or attribute that is modelled only in part";
        return Ok(Some(Verdict::Unknown(why.into())));
    }
    let is_possible = |formula| {
        let answer =
            session.check(&Query { formulas: vec![formula], ..Query::default() }, SHORTCUT)?;
        Ok::<_, Stop>(answer != Answer::Impossible)
    };
    Ok(match is_possible(t.not(finished))? {
        false => Some(Verdict::Proved),
        true => is_possible(finished)?.then_some(Verdict::ProvedUpTo(Bound(bound))),
    })
}

/// Whether the target does what the source does, until the source's behaviour is undefined.
fn refines(t: &Terms, source: &Run, target: &Run) -> Term {
    let is_matched = |seen: &Observation| {
        let about = source.meaning.subject.about(seen.value);
        let comes_back =
            about.conduct.always_returns || source.meaning.function()[seen.value].op == Op::Return;
        let excused = if comes_back { source.undefined } else { seen.undefined };
        let alike = target.observations.iter().filter(|other| other.signature == seen.signature);
        let matched = t.any(alike.map(|other| {
            let pairs = seen.operands.as_flattened().iter().zip(other.operands.as_flattened());
            let operands =
                t.all(pairs.map(|(ours, theirs): (&Lane, &Lane)| ours.is_refined_by(t, *theirs)));
            let memory = seen.memory.is_refined_by(t, &other.memory);
            t.all([
                other.happens,
                t.not(other.undefined),
                t.eq(seen.position, other.position),
                operands,
                memory,
            ])
        }));
        t.implies(seen.happens, t.or(excused, matched))
    };
    let ends_well =
        t.or(source.undefined, t.and(t.not(target.undefined), t.eq(source.count, target.count)));
    t.and(ends_well, t.all(source.observations.iter().map(is_matched)))
}
