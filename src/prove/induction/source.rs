//! Walks the source, and notes what holds unless its behaviour is undefined.

use rustc_hash::{FxHashMap, FxHashSet};

use super::align::Time;
use super::cut::{Cut, Event, is_event};
use super::facts::Facts;
use super::guess::Guesses;
use super::walk::{Place, Walk};
use crate::ir::{Block, EffectKind, Op, Value};
use crate::prove::Session;
use crate::prove::meaning::{Lane, Lanes, Meaning, UNDEF_BITS};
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
        let meaning = Meaning { t, subject: &cut.subject };
        let from_undef = derived_from_undef(cut, session.strict_undef);
        let is_unknown = |&value: &Value| match function[value].op {
            Op::Phi => function[value].block.is_some_and(|block| cut.latches.contains_key(&block)),
            op => matches!(op, Op::Param(_) | Op::Effect(_) | Op::Freeze),
        };
        let declare = |value: Value| {
            let mut lanes = meaning.fresh(function[value].ty);
            for lane in &mut lanes {
                match function[value].op {
                    Op::Freeze => lane.poison = Term::FALSE,
                    _ if from_undef.contains(&value) => lane.undef = t.fresh(UNDEF_BITS),
                    _ => {}
                }
            }
            (value, lanes)
        };
        let ends_in_effect = |&block: &Block| function.effect(function.terminator(block)).is_some();
        Self {
            lanes: function
                .params
                .iter()
                .copied()
                .chain(function.insts())
                .filter(is_unknown)
                .map(declare)
                .collect(),
            ways_out: function
                .live_blocks()
                .filter(ends_in_effect)
                .map(|block| (block, t.fresh(32)))
                .collect(),
        }
    }
}

fn derived_from_undef(cut: &Cut, params_too: bool) -> FxHashSet<Value> {
    let function = &cut.subject.function;
    let mut users: Vec<Vec<Value>> = vec![Vec::new(); function.values.len()];
    for value in
        function.insts().filter(|&value| !matches!(function[value].op, Op::Effect(_) | Op::Freeze))
    {
        function[value].args.iter().for_each(|arg| users[arg.index()].push(value));
    }
    for (&header, &latch) in &cut.latches {
        function
            .phis(latch)
            .zip(function.phis(header))
            .for_each(|(next, phi)| users[next.index()].push(phi));
    }
    let meaning = Meaning { t: &Terms::new(), subject: &cut.subject };
    let is_origin = |&value: &Value| match function[value].op {
        Op::Param(_) => params_too,
        op @ (Op::Undef | Op::Constant(_)) => meaning
            .constant(op, function[value].ty)
            .iter()
            .any(|lane| meaning.t.value(lane.undef) != Some(0)),
        _ => false,
    };
    let mut work: Vec<Value> =
        (0..function.values.len()).map(Value::new).filter(is_origin).collect();
    let mut derived: FxHashSet<Value> = work.iter().copied().collect();
    while let Some(value) = work.pop() {
        work.extend(users[value.index()].iter().filter(|&&user| derived.insert(user)));
    }
    derived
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
        let next =
            walk.meaning.function().phis(walk.cut.latches[&header]).flat_map(|phi| walk.get(phi));
        self.0
            .entry(header)
            .or_default()
            .iter_mut()
            .zip(next)
            .for_each(|(carried, next)| carried.next = next);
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
    let pairs = |lane: &Carried| {
        lane.now.parts().into_iter().zip(if to_first { lane.first } else { lane.next }.parts())
    };
    lanes.into_iter().flat_map(pairs).filter(|pair| t.value(pair.0).is_none()).collect()
}

pub struct Source<'a> {
    pub walk: Walk<'a>,
    pub unknowns: &'a Unknowns,
    pub loops: Loops,
    pub times: &'a [Time],
    /// The time of the last event that can come before each instruction.
    pub since: FxHashMap<Value, Time>,
}

impl<'a> Source<'a> {
    pub fn new(
        t: &'a Terms,
        cut: &'a Cut,
        unknowns: &'a Unknowns,
        times: &'a [Time],
        guesses: &Guesses,
        facts: &mut Facts,
    ) -> Self {
        let mut source = Self {
            walk: Walk::new(t, cut),
            unknowns,
            loops: Loops::default(),
            times,
            since: FxHashMap::default(),
        };
        let function = &cut.subject.function;
        for &param in &function.params {
            facts.add(t, Term::TRUE, t.not(source.receive(param)), 0);
        }
        let mut ends = vec![0; function.blocks.len()];
        for &block in &cut.cfg.order {
            let start = function[block].preds.iter().map(|pred| ends[pred.index()]).max();
            ends[block.index()] = source.block(block, start.unwrap_or(0), guesses, facts);
        }
        source
    }

    /// Defines a parameter or an effect's result. Returns whether a broken promise is undefined.
    fn receive(&mut self, value: Value) -> Term {
        let (meaning, mut lanes) =
            (self.walk.meaning, self.unknowns.lanes.get(&value).cloned().unwrap_or_default());
        let undefined = meaning.keep_promises(&meaning.subject.about(value).result, &mut lanes);
        if meaning.function().effect_kind(value) == Some(EffectKind::Alloca) {
            lanes.iter_mut().for_each(|lane| lane.poison = Term::FALSE);
        }
        self.walk.set(value, lanes);
        undefined
    }

    /// Returns the time of the last event up to the block's end.
    fn block(&mut self, block: Block, mut now: Time, guesses: &Guesses, facts: &mut Facts) -> Time {
        let (cut, t) = (self.walk.cut, self.walk.meaning.t);
        let function = &cut.subject.function;
        self.walk.enter(block);
        let reach = self.walk.reach[block.index()];
        let mut events = cut.events_of[block.index()].clone().peekable();
        let marker = events.next_if(|&event| !matches!(cut.events[event].1, Event::Effect(_)));
        now = marker.map_or(now, |event| self.times[event]);
        for &value in &function[block].insts {
            self.since.insert(value, now);
            let undefined = match function[value].op {
                Op::Phi => {
                    let lanes = self.unknowns.lanes.get(&value).cloned();
                    lanes.iter().for_each(|now| self.loops.enter(&self.walk, block, value, now));
                    self.walk.set_phi(value, lanes.unwrap_or_else(|| self.walk.incoming(value)));
                    Term::FALSE
                }
                Op::Freeze => {
                    let thawed = guesses.frozen_operands(&self.walk, value);
                    self.walk.set_freeze(value, |_, lane| {
                        let [bits, object] =
                            [lane.bits, lane.object].map(|part| t.substitute(part, &thawed));
                        Lane { object, ..Lane::of(t, bits) }
                    });
                    Term::FALSE
                }
                _ if is_event(&cut.subject, value) => {
                    facts.add(t, reach, t.not(self.undefined_before(value)), now);
                    now = events.next().map_or(now, |event| self.times[event]);
                    self.receive(value)
                }
                _ => self.walk.run(value),
            };
            facts.add(t, reach, t.not(undefined), now);
        }
        if let Some(Event::Repeat(header)) = marker.map(|event| cut.events[event].1) {
            self.loops.repeat(&self.walk, header);
        }
        let selector = self.walk.condition(block).or(self.unknowns.ways_out.get(&block).copied());
        self.walk.leave(block, selector.unwrap_or(Term::FALSE));
        now
    }

    fn undefined_before(&self, event: Value) -> Term {
        let (t, function) = (self.walk.meaning.t, self.walk.meaning.function());
        let (lanes, undefined) = self.walk.operands(event);
        let is_access =
            matches!(function.effect_kind(event), Some(EffectKind::Load | EffectKind::Store));
        lanes
            .last()
            .filter(|_| is_access)
            .map_or(undefined, |pointer| t.or(undefined, pointer.is_ill_defined(t)))
    }

    /// The time of a loop's entry, or else of its repeat, and the block where that is.
    pub fn loop_event(&self, header: Block, entry: bool) -> (Time, Block) {
        let block = if entry { header } else { self.walk.cut.latches[&header] };
        (self.times[self.walk.cut.events_of[block.index()].start], block)
    }
}
