//! Proves a translation of any size whose effects and loops line up with the source's.
//!
//! Each side is cut at its loop headers. Its *events* are its effects, its return, and entering or
//! repeating a loop. The proof pairs the events, and shows that partners happen on the same paths,
//! in the same order, with operands that refine; what an effect returns is a variable that both
//! sides share. The phis of a header are variables too, related by a guess that is checked on entry
//! and on each back edge. This method never refutes.

mod align;
mod check;
mod compare;
mod cut;
mod facts;
mod guess;
mod invariants;
mod partners;
mod readings;
mod sets;
mod simulate;
mod slice;
mod source;
mod target;
mod twins;
mod walk;

use super::{Session, Stop, Verdict};
use crate::ir::Described;
use align::{Alignment, Tiebreak};
use check::{Checker, Site};
use cut::{Cut, Event};
use facts::Facts;
use guess::Guesses;
use partners::check_partners;
use simulate::Simulation;
use slice::Prover;
use source::{Source, Unknowns};
use target::Target;
use twins::twins;

pub fn prove(session: Session, source: &Described, target: &Described) -> Result<Verdict, Stop> {
    let cut = |subject| Cut::new(subject, session.strict_undef);
    let (source, target) = (cut(source)?, cut(target)?);
    let align = |tiebreak| Alignment::new(session.t, &source, &target, tiebreak);
    let first = align(Tiebreak::Layout);
    let first_failure = match &first {
        Ok(alignment) => match prove_aligned(session, &source, &target, alignment) {
            Err(Stop::Unknown(why)) => why,
            outcome => return outcome,
        },
        Err(stop) => stop.to_string(),
    };
    match align(Tiebreak::Operands) {
        Ok(second) if first.ok().as_ref() != Some(&second) => {
            match prove_aligned(session, &source, &target, &second) {
                Err(Stop::Unknown(_)) => Err(Stop::Unknown(first_failure)),
                outcome => outcome,
            }
        }
        _ => Err(Stop::Unknown(first_failure)),
    }
}

fn prove_aligned(
    session: Session,
    source: &Cut,
    target: &Cut,
    alignment: &Alignment,
) -> Result<Verdict, Stop> {
    let t = session.t;
    check_partners(source, target, alignment)?;
    let (mut theirs, ours) = (Unknowns::new(session, source), Unknowns::new(session, target));
    let (no_guesses, times) = (Guesses::default(), &alignment.source_times);
    let loops = Source::new(t, source, &theirs, times, &no_guesses, &mut Facts::default()).loops;
    for ((phi, place), twin) in twins(t, &loops) {
        theirs.lanes.entry(phi).and_modify(|lanes| lanes[place] = twin);
    }
    let walk_source = |guesses: &Guesses, facts: &mut Facts| {
        Source::new(t, source, &theirs, times, guesses, facts)
    };
    let mut simulation = Simulation::new(t);
    let guesses = {
        let source = walk_source(&no_guesses, &mut Facts::default());
        let draft = Target::new(target, &ours, &source, alignment, None)?;
        simulation.add_loops(&source.loops);
        simulation.add_loops(&draft.loops);
        Guesses::new(&source, &draft, &mut simulation)
    };
    let mut facts = Facts::default();
    let source = walk_source(&guesses, &mut facts);
    let mut checker = Checker::new(&source, Prover::new(session, facts), simulation);
    let varying =
        match Target::new(target, &ours, &source, alignment, Some((&guesses, &mut checker)))
            .map(|target| target.walk.varying)
        {
            Err(Stop::Unknown(_)) if checker.has_adopted => {
                checker.adopts = false;
                Target::new(target, &ours, &source, alignment, Some((&guesses, &mut checker)))?
                    .walk
                    .varying
            }
            outcome => outcome?,
        };
    if varying
        .iter()
        .any(|(result, &count)| count > source.walk.varying.get(result).map_or(1, |&count| count))
    {
        return Err(Stop::Unknown("the target repeats a float op whose result may vary".into()));
    }
    check_dropped_events(&source, alignment, &mut checker)?;
    Ok(Verdict::Proved)
}

fn check_dropped_events(
    source: &Source,
    alignment: &Alignment,
    checker: &mut Checker,
) -> Result<(), Stop> {
    let cut = source.walk.cut;
    let mut is_kept = vec![false; cut.events.len()];
    alignment.partner.iter().flatten().for_each(|&event| is_kept[event] = true);
    // A block is reached only through its dominator.
    let mut is_dead = vec![false; cut.events_of.len()];
    for &block in &cut.cfg.order {
        is_dead[block.index()] = cut.cfg.idom(block).is_some_and(|above| is_dead[above.index()]);
        let dropped = cut.events_of[block.index()].clone().find(|&event| !is_kept[event]);
        if let Some(event) = dropped.filter(|_| !is_dead[block.index()]) {
            let value =
                if let Event::Effect(value) = cut.events[event].1 { Some(value) } else { None };
            let (reach, time) = (source.walk.reach[block.index()], source.times[event]);
            checker.never_reached(Site { cut, block, value, reach, time })?;
            is_dead[block.index()] = true;
        }
    }
    Ok(())
}
