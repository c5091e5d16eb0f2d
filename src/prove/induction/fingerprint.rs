//! Tells alike events apart by what their operands are in a simulation of one side alone.
//!
//! A result is taken to be a function of the operands, and memory a function of the address. That is
//! not true, but it is the same on both sides, however their arithmetic is spelled.

use itertools::Itertools;

use super::cut::{Cut, Event};
use super::memory::Assumptions;
use super::relation::Relation;
use super::simulate::Simulation;
use super::source::SourceWalk;
use super::unknowns::Unknowns;
use crate::ir::{Block, EffectKind, Value};
use crate::prove::Session;
use crate::prove::semantics::Lane;
use crate::prove::smt::{Kind, Term};

#[derive(Default)]
pub struct Fingerprint {
    pub operands: Vec<u64>,
    /// The last operand, which is the address of a store.
    pub address: u64,
    /// Whether that depends on a phi or a select.
    pub is_choice: bool,
    /// What the branch into its block compares.
    pub guard: Vec<u64>,
}

impl Fingerprint {
    pub fn likeness(&self, other: &Self) -> usize {
        let same =
            self.operands.iter().zip(&other.operands).filter(|pair| pair.0 == pair.1).count();
        4 * same
            + usize::from(self.guard == other.guard)
            + usize::from(self.guard.iter().any(|it| other.guard.contains(it)))
    }
}

fn operands(side: &SourceWalk, value: Value) -> Vec<Term> {
    let args = side.walk.function[value].args.iter();
    args.flat_map(|&arg| side.walk.operand(arg)).map(|lane| lane.bits).collect()
}

/// Walks and simulates one side alone.
pub fn with_simulation<T>(
    session: Session,
    cut: &Cut,
    then: impl FnOnce(&SourceWalk, &mut Simulation) -> T,
) -> T {
    let (t, function) = (session.t, &cut.subject.function);
    let (unknowns, times) = (Unknowns::new(session, cut), vec![0; cut.events.len()]);
    let side =
        SourceWalk::new(t, cut, &unknowns, &times, &Relation::default(), Assumptions::default());
    let mut simulation = Simulation::new(t);
    simulation.add_loops(&side.loops);
    let mut define = |lanes: &[Lane], name: &str, args: &[Term]| {
        for (place, lane) in lanes.iter().enumerate() {
            let stand_in = t.unknown(&format!("{place} of {name}"), args, t.width(lane.bits));
            simulation.define([(lane.bits, stand_in)]);
        }
    };
    for (number, param) in function.params.iter().enumerate() {
        define(&unknowns.lanes[param], &format!("parameter {number}"), &[]);
    }
    let effects = cut
        .events
        .iter()
        .filter_map(|it| it.1.value())
        .filter(|it| unknowns.lanes.contains_key(it));
    let mut slots = 0..;
    for value in effects {
        let slot = (function.effect_kind(value) == Some(EffectKind::Alloca)).then(|| slots.next());
        define(&unknowns.lanes[&value], &format!("result {slot:?}"), &operands(&side, value));
    }
    for cell in side.contents.cells.borrow().values() {
        define(&cell.lanes, "memory", &[cell.readers[0].1.address.bits(t)]);
    }
    then(&side, &mut simulation)
}

/// Those of each side's events. The source's oracles go as the target's branches do.
pub fn fingerprints(session: Session, [source, target]: [&Cut; 2]) -> [Vec<Fingerprint>; 2] {
    let (after, ways) = with_simulation(session, target, |side, simulation| {
        let conditions = source.plan.oracles.iter().map(|it| side.walk.condition(it.fork));
        let ways: Vec<_> = conditions.map(|it| Some(simulation.samples(it?))).collect();
        (of_events(side, simulation), ways)
    });
    let before = with_simulation(session, source, |side, simulation| {
        for (oracle, samples) in source.plan.oracles.iter().zip(ways) {
            samples
                .into_iter()
                .for_each(|it| simulation.pin(side.walk.get(oracle.value)[0].bits, it));
        }
        of_events(side, simulation)
    });
    [before, after]
}

fn of_events(side: &SourceWalk, simulation: &mut Simulation) -> Vec<Fingerprint> {
    let (t, cut) = (side.walk.t, side.walk.cut);
    let guard = |block: Block| {
        let mut above = std::iter::successors(cut.cfg.idom(block), |&it| cut.cfg.idom(it));
        let condition = above.find_map(|it| side.walk.condition(it));
        let condition = condition.map(|it| t.negated(it).unwrap_or(it));
        condition.map_or(Vec::new(), |it| {
            if t.width(it) == 1 && !t.args(it).is_empty() { t.args_of_all(&[it]) } else { vec![it] }
        })
    };
    let fingerprint = |&(block, event): &(Block, Event)| {
        let terms = event.value().map(|value| operands(side, value)).unwrap_or_default();
        let top = terms.last().map_or(Vec::new(), |&it| {
            t.cone(&[it], |it| !matches!(t.kind(it), Kind::Add | Kind::Shl | Kind::Mul))
        });
        let operands: Vec<u64> = terms.iter().map(|&it| simulation.digest(it)).collect();
        Fingerprint {
            address: operands.last().copied().unwrap_or(0),
            is_choice: top.iter().any(|&it| t.kind(it) == Kind::Ite),
            guard: guard(block).into_iter().map(|it| simulation.digest(it)).sorted().collect(),
            operands,
        }
    };
    cut.events.iter().map(fingerprint).collect()
}
