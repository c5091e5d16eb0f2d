//! Proves, by induction on a simulation relation, a translation of any size whose effects and loops
//! line up with the source's.
//!
//! Each side is cut at its loop headers. Its *events* are its effects but for plain loads, its return, and
//! entering or repeating a loop. The proof finds partners for the events, and shows that they happen on the
//! same paths, in the same order, with operands that refine; what an effect returns is a variable that both
//! sides share. `memory` deals with loads, and with stores that have no partners. The phis of a header are
//! variables too, related by a guess that is checked on entry and on each back edge. This method never refutes.

mod adopt;
mod align;
mod carried;
mod check;
mod compare;
mod compatible;
mod congruent_phis;
mod counters;
mod cut;
mod edges;
mod facts;
mod fingerprint;
mod guess;
mod instances;
mod invariants;
mod memory;
mod pairing;
mod polynomial;
mod relation;
mod reshape;
mod simulate;
mod slice;
mod source;
mod target;
mod termination;
mod timeline;
mod undef_sets;
mod unfold;
mod unknowns;
mod walk;

use itertools::Itertools;

use super::{Session, Stop, Verdict};
use crate::ir::{Described, Op};
use align::{Alignment, SOURCE};
use check::{Checker, Site};
use compatible::check_matched_events;
use congruent_phis::congruent_phis;
use counters::Counters;
use cut::Cut;
use fingerprint::fingerprints;
use memory::{Accesses, Assumptions};
use pairing::{Keys, Strategy, pair_events};
use relation::Relation;
use reshape::reshape;
use simulate::Simulation;
use slice::Prover;
use source::SourceWalk;
use target::TargetWalk;
use unknowns::Unknowns;

pub fn prove(session: Session, source: &Described, target: &Described) -> Result<Verdict, Stop> {
    let cuts = [&Cut::new(source, session.strict_undef)?, &Cut::new(target, session.strict_undef)?];
    let Some((reshaped, plan)) = reshape(session, source, cuts) else {
        return prove_with_or_without_freezes(session, cuts);
    };
    let mut reshaped = Cut::new(&reshaped, session.strict_undef)?;
    reshaped.plan = plan;
    match prove_cut(session, [&reshaped, cuts[1]], false) {
        Err(Stop::Unknown(why)) => prove_cut(session, cuts, false).map_err(|it| it.because(why)),
        outcome => outcome,
    }
}

/// To split vectors takes freezes that the source's own uses make needless. A freeze refines its
/// operand, so it is enough to prove the target without them.
fn prove_with_or_without_freezes(session: Session, cuts: [&Cut; 2]) -> Result<Verdict, Stop> {
    let count = |cut: &Cut, test: fn(Op) -> bool| {
        let function = &cut.subject.function;
        function.insts().filter(|&it| test(function[it].op)).count()
    };
    let [before, after] = cuts.map(|cut| count(cut, |op| op == Op::Freeze));
    if after <= before || count(cuts[0], |op| op == Op::InsertElement) == 0 {
        return prove_cut(session, cuts, false);
    }
    match prove_cut(session.with_half_the_time()?, cuts, false) {
        Err(Stop::Unknown(why)) => prove_cut(session, cuts, true).map_err(|it| it.because(why)),
        outcome => outcome,
    }
}

/// If it `thaws`, it skips the freezes that only the target has.
fn prove_cut(session: Session, cuts: [&Cut; 2], thaws: bool) -> Result<Verdict, Stop> {
    use Strategy::*;
    let mut keys = cuts.map(|cut| Keys::new(session.t, cut));
    // The copies of a loop do not lie in the text as the target's do.
    let is_plain = keys[0].has_events_of(&keys[1]) && cuts[SOURCE].plan.partners.is_empty();
    let (mut tried, mut first_failure) = (Vec::new(), None);
    for strategy in
        if is_plain { [Layout, Operands, LoneStores] } else { [Operands, LoneStores, Layout] }
    {
        if strategy != Layout && keys[SOURCE].fingerprints.is_empty() {
            keys.iter_mut()
                .zip(fingerprints(session, cuts))
                .for_each(|it| it.0.fingerprints = it.1);
        }
        if let (Some(why), Err(_)) = (&first_failure, session.time_left()) {
            return Err(Stop::Unknown(String::clone(why)));
        }
        let outcome = match Alignment::new(cuts, pair_events(&keys, strategy)) {
            Ok(alignment) if tried.contains(&alignment) => continue,
            Ok(alignment) => {
                let outcome = prove_aligned(session, cuts, &alignment, thaws);
                tried.push(alignment);
                outcome
            }
            Err(stop) => Err(stop),
        };
        let Err(Stop::Unknown(why)) = outcome else { return outcome };
        tracing::debug!("{}: with {strategy:?}, {why}", cuts[0].subject.function.name);
        first_failure.get_or_insert(why);
    }
    Err(Stop::Unknown(first_failure.unwrap_or_default()))
}

fn prove_aligned(
    session: Session,
    [source, target]: [&Cut; 2],
    alignment: &Alignment,
    thaws: bool,
) -> Result<Verdict, Stop> {
    let t = session.t;
    session.time_left()?;
    let renaming = check_matched_events(source, target, alignment)?;
    let (mut src, tgt) = (Unknowns::new(session, source), Unknowns::new(session, target));
    alignment.groups.all.iter().for_each(|group| src.share(source, &group[SOURCE]));
    let (no_relation, times) = (Relation::default(), &alignment.source_times);
    let (loops, assumptions) = {
        let first = SourceWalk::new(t, source, &src, times, &no_relation, Assumptions::default());
        (first.loops, first.contents.assumptions)
    };
    for ((phi, place), leader) in congruent_phis(t, source, &loops) {
        src.lanes.entry(phi).and_modify(|lanes| lanes[place] = leader);
    }
    let walk_source = |relation: &Relation| {
        SourceWalk::new(t, source, &src, times, relation, assumptions.clone())
    };
    let mut simulation = Simulation::new(t);
    let relation = {
        let source = walk_source(&no_relation);
        let draft = TargetWalk::new(target, &tgt, &source, alignment, renaming.clone(), None)?;
        simulation.add_loops(&source.loops);
        simulation.add_loops(&draft.loops);
        simulation.define(draft.oracles.iter().copied());
        Relation::new(&source, &draft, &mut simulation, thaws)
    };
    let mut source = walk_source(&relation);
    let mut facts = std::mem::take(&mut source.facts);
    let counters = Counters::of(&source, &mut facts);
    let prover = Prover::new(session, facts, counters);
    let mut checker = Checker::new(&source, prover, simulation);
    for &header in
        source.walk.cut.plan.deleted.iter().sorted_by_key(|&&it| source.loop_event(it, false).0)
    {
        termination::pass_over(&source, header, &mut checker)?;
    }
    let check = |checker: &mut _| {
        TargetWalk::new(
            target,
            &tgt,
            &source,
            alignment,
            renaming.clone(),
            Some((&relation, checker)),
        )
        .map(|it| (it.walk.varying, it.accesses))
    };
    let (varying, accesses) = match check(&mut checker) {
        Err(Stop::Unknown(why)) if checker.has_adopted => {
            checker.adopts = false;
            check(&mut checker).map_err(|it| it.because(why))?
        }
        outcome => outcome?,
    };
    if varying.iter().any(|(it, count)| count > source.walk.varying.get(it).unwrap_or(&1)) {
        return Err(Stop::repeated_float_op());
    }
    accesses.check_lone_stores(&mut checker)?;
    check_dropped_events(&source, alignment, &accesses, &mut checker)?;
    Ok(Verdict::Proved)
}

fn check_dropped_events<'a>(
    source: &SourceWalk,
    alignment: &Alignment,
    accesses: &Accesses<'a>,
    checker: &mut Checker<'a>,
) -> Result<(), Stop> {
    let cut = source.walk.cut;
    // A block is reached only through its dominator.
    let mut is_dead = index_vec::index_vec![false; cut.events_of.len()];
    for &block in &cut.cfg.order {
        is_dead[block] = cut.cfg.idom(block).is_some_and(|above| is_dead[above]);
        for event in cut.events_of[block].clone().filter(|&it| {
            alignment.partners_in_target(it).is_empty() && !cut.is_of_deleted_loop(it)
        }) {
            let value = cut.events[event].1.value();
            if !is_dead[block]
                && !value.map_or(Ok(false), |value| accesses.may_lack(checker, value))?
            {
                let (reach, time) = (source.walk.reach[block], source.times[event]);
                checker.never_reached(Site { cut, block, value, reach, time })?;
                is_dead[block] = true;
            }
        }
    }
    Ok(())
}
