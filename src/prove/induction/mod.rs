//! Proves, by induction on a simulation relation, a translation of any size whose effects and loops
//! line up with the source's.
//!
//! Each side is cut at its loop headers. Its *events* are its effects, its return, and entering or
//! repeating a loop. The proof pairs the events, and shows that matched events happen on the same paths,
//! in the same order, with operands that refine; what an effect returns is a variable that both
//! sides share. The phis of a header are variables too, related by a guess that is checked on entry
//! and on each back edge. This method never refutes.

mod align;
mod check;
mod compare;
mod compatible;
mod congruent_phis;
mod cut;
mod facts;
mod guess;
mod instances;
mod invariants;
mod relation;
mod simulate;
mod slice;
mod source;
mod target;
mod undef_sets;
mod walk;

use super::{Session, Stop, Verdict};
use crate::ir::Described;
use align::{Alignment, Tiebreak};
use check::{Checker, Site};
use compatible::check_matched_events;
use congruent_phis::congruent_phis;
use cut::Cut;

use relation::Relation;
use simulate::Simulation;
use slice::Prover;
use source::{SourceWalk, Unknowns};
use target::TargetWalk;

pub fn prove(session: Session, source: &Described, target: &Described) -> Result<Verdict, Stop> {
    let cut = |subject| Cut::new(subject, session.strict_undef);
    let (source, target) = (cut(source)?, cut(target)?);
    let (mut tried, mut first_failure) = (None, None);
    for tiebreak in [Tiebreak::Layout, Tiebreak::Operands] {
        let outcome = match Alignment::new(session.t, &source, &target, tiebreak) {
            Ok(alignment) if tried.as_ref() == Some(&alignment) => break,
            alignment => {
                alignment.and_then(|it| prove_aligned(session, &source, &target, tried.insert(it)))
            }
        };
        let Err(Stop::Unknown(why)) = outcome else { return outcome };
        first_failure.get_or_insert(why);
    }
    Err(Stop::Unknown(first_failure.unwrap_or_default()))
}

fn prove_aligned(
    session: Session,
    source: &Cut,
    target: &Cut,
    alignment: &Alignment,
) -> Result<Verdict, Stop> {
    let t = session.t;
    check_matched_events(source, target, alignment)?;
    let (mut src, tgt) = (Unknowns::new(session, source), Unknowns::new(session, target));
    let (no_relation, times) = (Relation::default(), &alignment.source_times);
    let loops = SourceWalk::new(t, source, &src, times, &no_relation).loops;
    for ((phi, place), leader) in congruent_phis(t, &loops) {
        src.lanes.entry(phi).and_modify(|lanes| lanes[place] = leader);
    }
    let walk_source = |relation: &Relation| SourceWalk::new(t, source, &src, times, relation);
    let mut simulation = Simulation::new(t);
    let relation = {
        let source = walk_source(&no_relation);
        let draft = TargetWalk::new(target, &tgt, &source, alignment, None)?;
        simulation.add_loops(&source.loops);
        simulation.add_loops(&draft.loops);
        Relation::new(&source, &draft, &mut simulation)
    };
    let mut source = walk_source(&relation);
    let prover = Prover::new(session, std::mem::take(&mut source.facts));
    let mut checker = Checker::new(&source, prover, simulation);
    let check = |checker: &mut _| {
        TargetWalk::new(target, &tgt, &source, alignment, Some((&relation, checker)))
            .map(|it| it.walk.varying)
    };
    let varying = match check(&mut checker) {
        Err(Stop::Unknown(_)) if checker.has_adopted => {
            checker.adopts = false;
            check(&mut checker)?
        }
        outcome => outcome?,
    };
    if varying.iter().any(|(it, count)| count > source.walk.varying.get(it).unwrap_or(&1)) {
        return Err(Stop::repeated_float_op());
    }
    check_dropped_events(&source, alignment, &mut checker)?;
    Ok(Verdict::Proved)
}

fn check_dropped_events(
    source: &SourceWalk,
    alignment: &Alignment,
    checker: &mut Checker,
) -> Result<(), Stop> {
    let cut = source.walk.cut;
    let mut is_kept = vec![false; cut.events.len()];
    alignment.matched.iter().flatten().for_each(|&event| is_kept[event] = true);
    // A block is reached only through its dominator.
    let mut is_dead = index_vec::index_vec![false; cut.events_of.len()];
    for &block in &cut.cfg.order {
        is_dead[block] = cut.cfg.idom(block).is_some_and(|above| is_dead[above]);
        let dropped = cut.events_of[block].clone().find(|&event| !is_kept[event]);
        if let Some(event) = dropped.filter(|_| !is_dead[block]) {
            let value = cut.events[event].1.value();
            let (reach, time) = (source.walk.reach[block], source.times[event]);
            checker.never_reached(Site { cut, block, value, reach, time })?;
            is_dead[block] = true;
        }
    }
    Ok(())
}
