//! Walks the source, and notes what holds unless its behaviour is undefined.

use rustc_hash::FxHashMap;

use super::align::Time;
use super::cut::{Cut, Event, is_event, may_not_go_on};
use super::facts::Facts;
use super::relation::Relation;
use super::walk::{Demands, Place, Walk};
use crate::ir::{Block, EffectKind, Op, Value};
use crate::prove::Session;
use crate::prove::semantics::{Lane, Lanes, Semantics};
use crate::prove::smt::{Term, Terms};

/// The variables of a proof: what one side is given, and what it cannot work out.
pub struct Unknowns {
    /// For each parameter, effect, loop-header phi and freeze.
    pub lanes: FxHashMap<Value, Lanes>,
    /// The way out of each block that ends in an effect.
    pub ways_out: FxHashMap<Block, Term>,
}

impl Unknowns {
    pub fn new(session: Session, cut: &Cut) -> Self {
        let (t, function) = (session.t, &cut.subject.function);
        let sem = Semantics { t, subject: &cut.subject };
        let is_unknown = |&value: &Value| match function[value].op {
            Op::Phi => function[value].block.is_some_and(|block| cut.latches.contains_key(&block)),
            op => matches!(op, Op::Param(_) | Op::Effect(_) | Op::Freeze),
        };
        let declare = |value: Value| {
            let mut lanes = sem.fresh(function[value].ty);
            for lane in &mut lanes {
                match function[value].op {
                    Op::Freeze => lane.poison = Term::FALSE,
                    _ if cut.maybe_undef.contains(&value) => *lane = lane.within(t, t.fresh(1)),
                    _ => {}
                }
            }
            (value, lanes)
        };
        let values = function.params.iter().copied().chain(function.insts());
        let lanes = values.filter(is_unknown).map(declare).collect();
        let blocks =
            function.live_blocks().filter(|&it| function.effect(function.terminator(it)).is_some());
        Self { lanes, ways_out: blocks.map(|block| (block, t.fresh(32))).collect() }
    }
}

/// One lane of a loop-header phi.
#[derive(Clone, Copy)]
pub struct Carried {
    pub phi: Value,
    pub place: usize,
    /// Its value on some trip, on the first, and on the next.
    pub now: Lane,
    pub first: Lane,
    pub next: Lane,
}

impl Carried {
    pub fn at(&self) -> Place {
        (self.phi, self.place)
    }

    /// Its value on the first trip, or else on the next.
    pub fn given(&self, is_first: bool) -> Lane {
        if is_first { self.first } else { self.next }
    }
}

/// The lanes that each loop carries, by its header.
#[derive(Default)]
pub struct Loops(pub FxHashMap<Block, Vec<Carried>>);

impl Loops {
    /// Notes the first value of a header's phi.
    pub fn enter(&mut self, walk: &Walk, header: Block, phi: Value, now: &[Lane]) {
        let lanes = now.iter().zip(walk.incoming(phi)).enumerate();
        let carried =
            lanes.map(|(place, (&now, first))| Carried { phi, place, now, first, next: first });
        self.0.entry(header).or_default().extend(carried);
    }

    /// Notes the next values of all its phis.
    pub fn repeat(&mut self, walk: &Walk, header: Block) {
        let next = walk.function.phis(walk.cut.latches[&header]).flat_map(|phi| walk.get(phi));
        let all = self.0.entry(header).or_default();
        all.iter_mut().zip(next).for_each(|(carried, next)| carried.next = next);
    }

    pub fn of(&self, header: Block) -> &[Carried] {
        self.0.get(&header).map_or(&[], Vec::as_slice)
    }
}

/// The substitution that takes a term about some trip to the first trip, or else to the next.
pub fn advance<'a>(
    t: &Terms,
    lanes: impl IntoIterator<Item = &'a Carried>,
    to_first: bool,
) -> FxHashMap<Term, Term> {
    let pairs = |lane: &Carried| lane.now.zip(lane.given(to_first));
    lanes.into_iter().flat_map(pairs).filter(|pair| t.value(pair.0).is_none()).collect()
}

pub struct SourceWalk<'a> {
    pub walk: Walk<'a>,
    pub unknowns: &'a Unknowns,
    pub loops: Loops,
    pub times: &'a [Time],
    /// The time of the last event that can come before each instruction.
    pub since: FxHashMap<Value, Time>,
    /// The lanes that may be undef but must not be, each with the guard and the time of that fact.
    pub demands: Vec<(Lane, Term, Time)>,
    pub facts: Facts,
}

/// The times of the last event so far, and of the last at which the program may stop.
#[derive(Clone, Copy, Default)]
struct Clock {
    event: Time,
    stop: Time,
}

impl<'a> SourceWalk<'a> {
    pub fn new(
        t: &'a Terms,
        cut: &'a Cut,
        unknowns: &'a Unknowns,
        times: &'a [Time],
        relation: &Relation,
    ) -> Self {
        let (walk, (loops, since, demands, facts)) = (Walk::new(t, cut), Default::default());
        let mut source = Self { walk, unknowns, loops, times, since, demands, facts };
        let function = &cut.subject.function;
        let reads_whole =
            |&user: &Value| !matches!(function[user].op, Op::ExtractValue(_) | Op::ExtractElement);
        let whole = function.insts().filter(reads_whole).flat_map(|user| &function[user].args);
        source.walk.read_whole = whole.copied().collect();
        for &param in &function.params {
            let demands = source.receive(param);
            source.note(demands, Term::TRUE, 0);
            relation.follow_freeze(&mut source.walk, param);
        }
        let mut ends = index_vec::index_vec![Clock::default(); function.blocks.len()];
        for &block in &cut.cfg.order {
            let later = |a: Clock, b: Clock| Clock {
                event: a.event.max(b.event),
                stop: a.stop.max(b.stop),
            };
            let start = function[block].preds.iter().map(|&pred| ends[pred]).reduce(later);
            ends[block] = source.block(block, start.unwrap_or_default(), relation);
        }
        source
    }

    /// Defines a parameter or an effect's result.
    fn receive(&mut self, value: Value) -> Demands {
        let (sem, mut demands) = (self.walk.sem, Vec::new());
        let mut lanes = self.unknowns.lanes.get(&value).cloned().unwrap_or_default();
        if sem.function().effect_kind(value) == Some(EffectKind::Alloca) {
            lanes.iter_mut().for_each(|lane| lane.poison = Term::FALSE);
        }
        let lanes = self.walk.with_attributes(sem.function()[value].result(), lanes, &mut demands);
        self.walk.set(value, lanes);
        demands
    }

    fn note(&mut self, demands: Demands, reach: Term, time: Time) {
        let t = self.walk.t;
        for lane in demands {
            self.facts.add(t, reach, t.not(lane.is_ill_defined(t)), time);
            self.demands.extend((lane.undef != Term::FALSE).then_some((lane, reach, time)));
        }
    }

    /// Returns the clock at the block's end.
    fn block(&mut self, block: Block, mut now: Clock, relation: &Relation) -> Clock {
        let (cut, t) = (self.walk.cut, self.walk.t);
        let function = &cut.subject.function;
        self.walk.enter(block);
        let reach = self.walk.reach[block];
        let mut events = cut.events_of[block].clone().peekable();
        let marker = events.next_if(|&event| cut.events[event].1.value().is_none());
        if let Some(event) = marker {
            now = Clock { event: self.times[event], stop: self.times[event] };
        }
        for &value in &function[block].insts {
            self.since.insert(value, now.event);
            let demands = match function[value].op {
                Op::Phi => {
                    let lanes = self.unknowns.lanes.get(&value).cloned();
                    lanes.iter().for_each(|now| self.loops.enter(&self.walk, block, value, now));
                    self.walk.set_phi(value, lanes.unwrap_or_else(|| self.walk.incoming(value)));
                    Vec::new()
                }
                Op::Freeze => {
                    let resolved = relation.frozen_operands(&self.walk, value);
                    self.walk
                        .set_freeze(value, |_, lane| lane.well_defined().substitute(t, &resolved));
                    Vec::new()
                }
                _ if is_event(function, value) => {
                    self.note(self.demands_of(value), reach, now.stop);
                    now.event = events.next().map_or(now.event, |event| self.times[event]);
                    if may_not_go_on(&cut.subject, value) {
                        now.stop = now.event;
                    }
                    self.receive(value)
                }
                _ => self.walk.run(value),
            };
            self.note(demands, reach, now.stop);
            relation.follow_freeze(&mut self.walk, value);
        }
        if let Some(Event::Repeat(header)) = marker.map(|event| cut.events[event].1) {
            self.loops.repeat(&self.walk, header);
        }
        let selector = self.walk.condition(block).or(self.unknowns.ways_out.get(&block).copied());
        self.walk.leave(block, selector.unwrap_or(Term::FALSE));
        now
    }

    fn demands_of(&self, event: Value) -> Demands {
        use EffectKind::*;
        let (function, mut demands) = (self.walk.function, Vec::new());
        let lanes = self.walk.operands(event, &mut demands).concat();
        // The address, or the callee.
        demands.extend(match function.effect_kind(event) {
            Some(Load | Store | Call | Invoke) => lanes.last(),
            Some(Atomic) => lanes.first(),
            _ => None,
        });
        demands
    }

    /// The time of a loop's entry, or else of its repeat, and the block where that is.
    pub fn loop_event(&self, header: Block, entry: bool) -> (Time, Block) {
        let block = if entry { header } else { self.walk.cut.latches[&header] };
        (self.times[self.walk.cut.events_of[block].start], block)
    }
}
