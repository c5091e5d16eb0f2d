//! Walks the source, and notes what holds unless its behaviour is undefined.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::align::Time;
use super::carried::{Carried, Loops, advance};
use super::cut::{Cut, Event, Gap, is_event, is_plain_load, may_not_go_on};
use super::facts::Facts;
use super::memory::{Assumptions, Contents, entry_of_table};
use super::relation::Relation;
use super::unknowns::Unknowns;
use super::walk::{Demands, Place, Walk};
use crate::ir::{Block, EffectKind, Op, Pred, Value};
use crate::prove::semantics::{Lane, Lanes};
use crate::prove::smt::{Term, Terms};

pub struct SourceWalk<'a> {
    pub walk: Walk<'a>,
    pub unknowns: &'a Unknowns,
    pub loops: Loops,
    pub contents: Contents<'a>,
    pub times: &'a [Time],
    /// The time of the last event that can come before each instruction.
    pub since: FxHashMap<Value, Time>,
    /// The lanes that may be undef but must not be, each with the guard and the time of that fact.
    pub demands: Vec<(Lane, Term, Time)>,
    pub facts: Facts,
}

/// A comparison in a loop of a function of its phis with something that is fixed there.
pub struct Test {
    pub moving: Term,
    pub limit: Lane,
    pub predicate: Pred,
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
        mut assumptions: Assumptions,
    ) -> Self {
        loop {
            let contents = Contents::new(t, cut, unknowns, assumptions);
            let mut source = Self::attempt(t, cut, unknowns, times, relation, contents);
            if source.contents.finish(&source.walk, &mut source.loops) {
                return source;
            }
            assumptions = source.contents.assumptions;
        }
    }

    fn attempt(
        t: &'a Terms,
        cut: &'a Cut,
        unknowns: &'a Unknowns,
        times: &'a [Time],
        relation: &Relation,
        contents: Contents<'a>,
    ) -> Self {
        let (walk, (loops, since, demands, facts)) = (Walk::new(t, cut), Default::default());
        let mut source = Self { walk, unknowns, loops, contents, times, since, demands, facts };
        let function = &cut.subject.function;
        let reads_whole =
            |&user: &Value| !matches!(function[user].op, Op::ExtractValue(_) | Op::ExtractElement);
        let whole = function.insts().filter(reads_whole).flat_map(|user| &function[user].args);
        source.walk.read_whole = whole.copied().collect();
        for &param in &function.params {
            let demands = source.receive(param, None);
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

    /// A lane of a value, or one that a loop keeps in memory.
    pub fn lane(&self, place: Place) -> Option<Lane> {
        let carried = || self.loops.0.values().flatten().find(|lane| lane.at() == place);
        self.walk.get(place.0).get(place.1).copied().or_else(|| Some(carried()?.now))
    }

    /// Defines a parameter or an effect's result, which is a variable unless it is `loaded`.
    fn receive(&mut self, value: Value, loaded: Option<Lanes>) -> Demands {
        let (sem, mut demands) = (self.walk.sem, Vec::new());
        let mut lanes =
            loaded.or_else(|| self.unknowns.lanes.get(&value).cloned()).unwrap_or_default();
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
            let gap =
                Gap { block, event: events.peek().copied().unwrap_or(cut.events_of[block].end) };
            let demands = match function[value].op {
                Op::Phi => {
                    let lanes = self.unknowns.lanes.get(&value).cloned();
                    lanes.iter().for_each(|now| self.loops.enter(&self.walk, block, value, now));
                    self.walk.set_phi(value, lanes.unwrap_or_else(|| self.walk.incoming(value)));
                    Vec::new()
                }
                Op::Freeze if cut.is_oracle(value) => self.receive(value, None),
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
                    let demands = self.receive(value, None);
                    self.contents.add(&self.walk, value, gap);
                    demands
                }
                _ if is_plain_load(function, value) => {
                    self.note(self.demands_of(value), reach, now.stop);
                    let loaded = self.contents.add(&self.walk, value, gap);
                    let access = self.contents.accesses.last().filter(|it| it.value == value);
                    if let Some(fact) = access.and_then(|it| entry_of_table(&self.walk, it)) {
                        self.facts.add(t, reach, fact, now.stop);
                    }
                    self.receive(value, loaded)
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

    /// The tests of a lane, those nearest to the back edge first.
    pub fn tests_of(&self, header: Block, lane: &Carried) -> Vec<Test> {
        let Walk { t, cut, function, .. } = self.walk;
        let first = advance(t, self.loops.of(header), true);
        let varies = |terms: &[Term]| self.contents.variance.varies(terms, header);
        let test = |(value, side): (Value, usize)| {
            let (Op::ICmp(predicate), false) = (function[value].op, function[value].ty.is_vector())
            else {
                return None;
            };
            let [moving, limit] =
                [side, 1 - side].map(|at| self.walk.operand(function[value].args[at])[0]);
            (!varies(&limit.parts())
                && t.cone(&[moving.bits], |it| it < lane.now.bits).contains(&lane.now.bits)
                && !varies(&[t.substitute(moving.bits, &first)]))
            .then_some(Test { moving: moving.bits, limit, predicate })
        };
        let blocks = cut.loops.loop_blocks(header).iter().sorted_by_key(|&&it| cut.cfg.rank(it));
        let insts = blocks.flat_map(|&it| function[it].insts.iter().copied()).rev();
        insts.cartesian_product(0..2).filter_map(test).collect()
    }

    /// The time of a loop's entry, or else of its repeat, and the block where that is.
    pub fn loop_event(&self, header: Block, entry: bool) -> (Time, Block) {
        let block = if entry { header } else { self.walk.cut.latches[&header] };
        (self.times[self.walk.cut.events_of[block].start], block)
    }
}
