//! Runs a function on symbolic inputs, along all paths that take few back edges.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::inputs::World;
use super::memory::Memory;
use crate::ir::{Block, Cfg, Metadata, Op, Support, Type, Value, ValueAttributes};
use crate::prove::Stop;
use crate::prove::flow::Escapes;
use crate::prove::meaning::{Evaluation, Lane, Lanes, Meaning, blend};
use crate::prove::smt::Term;

/// Each use of a value that derives from undef doubles its choices, so their number needs a limit.
const MAX_CHOICES: usize = 2000;
const MAX_TERMS: usize = 300_000;
pub const COUNT_BITS: u32 = 16;

/// A value, with the variables in it that stand for undef and are chosen anew at each use.
#[derive(Clone, Default, PartialEq)]
pub struct Held {
    pub lanes: Lanes,
    pub undefs: Vec<Term>,
}

/// Something that the world sees: a call or the like, or the return.
pub struct Observation {
    pub value: Value,
    pub signature: String,
    /// Its kind and types, without its attributes.
    pub outline: String,
    pub happens: Term,
    /// How many observations come before it.
    pub position: Term,
    /// Two readings of each lane, which differ only if it is undef.
    pub operands: Vec<[Lane; 2]>,
    pub memory: Memory,
    /// Whether the behaviour is undefined before it happens.
    pub undefined: Term,
}

/// A load or a store.
pub struct Access {
    pub is_store: bool,
    pub happens: Term,
    /// How many observations come before it.
    pub position: Term,
    pub pointer: Lane,
    pub space: u8,
    /// The address of each.
    pub bytes: Vec<Term>,
}

/// A store, as a counterexample shows it.
pub struct Store {
    pub value: Value,
    pub happens: Term,
    pub pointer: Lane,
    pub lanes: Vec<[Lane; 2]>,
    pub observations_before: usize,
}

/// All that a function may do.
pub struct Run<'a> {
    pub meaning: Meaning<'a>,
    /// The variables that stand for its free choices.
    pub choices: Vec<Term>,
    /// The first variable that each choice of a use is a copy of.
    pub origins: FxHashMap<Term, Term>,
    /// The result of each float op that is taken to be a function of its operands, though it may vary.
    pub varying: Vec<Term>,
    pub observations: Vec<Observation>,
    pub undefined: Term,
    /// It takes more back edges than the bound allows.
    pub unfinished: Term,
    /// It does something whose meaning is known only in part, so a difference may be none.
    pub inexact: Term,
    /// When it makes a promise that is not understood, and after how many observations.
    pub doubts: Vec<(Term, Term)>,
    /// [`Support::Footprint`] if an attribute limits the memory that it may access.
    pub footprint: Support,
    pub accesses: Vec<Access>,
    /// The parameters that are dereferenceable.
    pub readable: Vec<Lane>,
    /// Conditions that keep a counterexample clear of what the memory model allows and no machine does.
    pub realistic: Vec<Term>,
    pub stores: Vec<Store>,
    pub(super) memory: Memory,
    pub(super) escapes: Escapes<'a>,
    pub(super) count: Term,
    /// Whether control is in the block that is being run.
    pub(super) here: Term,
    pub(super) values: BTreeMap<Value, Held>,
}

/// The values at the end of an edge, and whether it is taken.
type Arrival = (Term, BTreeMap<Value, Held>);

impl<'a> Run<'a> {
    /// Whether it may run a float op again where the source has one result for all uses. Two copies
    /// may have operands that are equal but look different, so the totals count too.
    pub fn repeats_varying(&self, source: &Self) -> bool {
        let copies = |run: &Self, result| run.varying.iter().filter(|&it| it == result).count();
        self.varying.len() > source.varying.len().max(1)
            || self.varying.iter().any(|it| copies(self, it) > copies(source, it).max(1))
    }

    pub fn new(
        meaning: Meaning<'a>,
        world: World,
        inputs: &[Held],
        bound: u32,
    ) -> Result<Self, Stop> {
        let (t, function) = (meaning.t, meaning.function());
        let mut run = Self {
            meaning,
            choices: Vec::new(),
            origins: FxHashMap::default(),
            varying: Vec::new(),
            observations: Vec::new(),
            undefined: Term::FALSE,
            unfinished: Term::FALSE,
            inexact: Term::FALSE,
            doubts: Vec::new(),
            footprint: Support::Exact,
            accesses: Vec::new(),
            readable: Vec::new(),
            realistic: Vec::new(),
            stores: Vec::new(),
            memory: Memory { world, changes: Vec::new(), undefs: Vec::new() },
            escapes: Escapes::new(meaning.subject),
            count: t.constant(0, COUNT_BITS),
            here: Term::TRUE,
            values: function.params.iter().copied().zip(inputs.iter().cloned()).collect(),
        };
        let (conduct, result) =
            (meaning.subject.function.traits.attributes, &meaning.subject.function.traits.result);
        run.accept_attributes(conduct.support);
        run.accept_attributes(result.support);
        if conduct.noreturn || !result.other.is_empty() || result.dereferenceable > 0 {
            run.mark_inexact();
        }
        function.params.iter().for_each(|&param| run.accept_param(param));
        let cfg = Cfg::new(function);
        let entry = vec![(Term::TRUE, std::mem::take(&mut run.values))];
        let mut pending: BTreeMap<(u32, usize), Vec<Arrival>> = [((0, 0), entry)].into();
        while let Some(((trips, rank), arrivals)) = pending.pop_first() {
            let block = cfg.order[rank];
            run.join(&cfg, block, arrivals);
            for (succ, condition) in run.block(block)? {
                let taken = t.and(run.here, condition);
                let trips = trips + u32::from(cfg.rank(succ) <= rank);
                if trips > bound {
                    run.unfinished = t.or(run.unfinished, taken);
                } else if taken != Term::FALSE {
                    let values = run.values_on_edge(block, succ);
                    pending.entry((trips, cfg.rank(succ))).or_default().push((taken, values));
                }
            }
        }
        Ok(run)
    }

    fn accept_attributes(&mut self, support: Support) {
        self.doubt_unless(support != Support::Unknown);
        match support {
            Support::Exact => {}
            Support::Footprint => self.footprint = support,
            Support::Partial | Support::Unknown => self.mark_inexact(),
        }
    }

    fn accept_param(&mut self, param: Value) {
        let Meaning { t, subject } = self.meaning;
        let (promises, ty) =
            (&subject.function[param].attributes().result, subject.function[param].ty);
        self.accept_attributes(promises.support);
        // The worst support hides the others.
        if promises.support == Support::Footprint && promises.other.split_whitespace().count() > 1 {
            self.mark_inexact();
        }
        let [lanes, _] = self.read_promised(param, promises);
        if promises.dereferenceable > 0 {
            let covers = self.meaning.covers(lanes[0], ty, promises.dereferenceable);
            self.undefined_if(t.not(t.and(covers, self.memory.is_alive(t, lanes[0].object))));
            self.readable.push(lanes[0]);
        }
        self.keep_null_plain(&lanes);
        let held = self.held(param);
        self.values.insert(param, self.settled(promises, held));
    }

    /// A value with its promises kept. One that may not be undef is the same at each use.
    pub(super) fn settled(&self, promises: &ValueAttributes, mut held: Held) -> Held {
        let t = self.meaning.t;
        self.meaning.keep_promises(promises, &mut held.lanes);
        if promises.implies_noundef() {
            let any = held.undefs.drain(..).map(|undef| (undef, t.like(undef, 0))).collect();
            held.lanes
                .iter_mut()
                .for_each(|lane| *lane = lane.map(|part| t.substitute(part, &any)));
        }
        held
    }

    fn join(&mut self, cfg: &Cfg, block: Block, arrivals: Vec<Arrival>) {
        let (t, function) = (self.meaning.t, self.meaning.function());
        self.here = t.any(arrivals.iter().map(|arrival| arrival.0));
        let in_scope =
            |value: &&Value| function[**value].block.is_none_or(|home| cfg.dominates(home, block));
        let merge = |&value: &Value| {
            let all = || {
                arrivals.iter().filter_map(|(taken, values)| Some((*taken, values.get(&value)?)))
            };
            let mut undefs: Vec<Term> = all().flat_map(|(_, held)| held.undefs.clone()).collect();
            undefs.sort_unstable();
            undefs.dedup();
            let lanes = blend(t, all().map(|(taken, held)| (taken, held.lanes.clone())).collect());
            (value, Held { lanes, undefs })
        };
        self.values = arrivals[0].1.keys().filter(in_scope).map(merge).collect();
    }

    fn values_on_edge(&mut self, block: Block, succ: Block) -> BTreeMap<Value, Held> {
        let function = self.meaning.function();
        let slot = function.pred_index(succ, block).unwrap_or_default();
        let mut values = self.values.clone();
        values.extend(function.phis(succ).map(|phi| (phi, self.held(function[phi].args[slot]))));
        values
    }

    /// Returns the condition of each way out.
    fn block(&mut self, block: Block) -> Result<Vec<(Block, Term)>, Stop> {
        let (t, function) = (self.meaning.t, self.meaning.function());
        let mut selector = Term::FALSE;
        for &value in &function[block].insts {
            let (inst, about) = (&function[value], &self.meaning.subject.values[value]);
            // Only runs that end are compared, so the promise that a loop does is idle.
            if !about.loop_properties.iter().all(Metadata::is_must_progress) {
                self.doubt_unless(false);
                self.mark_inexact();
            }
            match inst.op {
                Op::Jump => {}
                Op::Branch | Op::Switch => selector = self.read_defined(inst.args[0])[0].bits,
                Op::Unreachable => self.undefined_if(Term::TRUE),
                Op::Return => self.observe(value, "return".into()),
                Op::Effect(_) => {
                    selector = t.unknown("way out", &[self.count], 32);
                    self.effect(value);
                }
                _ => self.compute(value),
            }
            if self.choices.len() > MAX_CHOICES || t.count() > MAX_TERMS {
                return Err(Stop::too_large());
            }
        }
        Ok(self.meaning.exits(block, selector))
    }

    fn compute(&mut self, value: Value) {
        let subject = self.meaning.subject;
        let inst = &subject.function[value];
        let types = self.meaning.lane_types(inst.ty);
        let mut evaluation = Evaluation::new(self.meaning, Some(Vec::new()));
        let first_choice = self.choices.len();
        let lanes = match inst.op {
            Op::Phi => {
                let lanes = self.read(value).into_iter().zip(types);
                lanes.map(|(lane, ty)| evaluation.with_fast_math(lane, inst.flags, ty)).collect()
            }
            // Each lane of the result is a use of its own.
            Op::Shuffle(_) if inst.args.iter().any(|&arg| !self.held(arg).undefs.is_empty()) => {
                let mut lane = |place| {
                    evaluation.run(value, inst.args.iter().map(|&arg| self.read(arg)).collect())
                        [place]
                };
                (0..types.len()).map(&mut lane).collect()
            }
            Op::Freeze => {
                let lanes = self.read(inst.args[0]).into_iter().zip(types);
                lanes.map(|(lane, ty)| self.meaning.freeze(lane, ty, self.choose(ty))).collect()
            }
            _ => evaluation.run(value, inst.args.iter().map(|&arg| self.read(arg)).collect()),
        };
        let undefs =
            if inst.op == Op::Freeze { Vec::new() } else { self.choices[first_choice..].to_vec() };
        self.choices.extend(evaluation.choices.into_iter().flatten());
        self.varying.extend(evaluation.may_vary);
        self.undefined_if(evaluation.undefined);
        if evaluation.inexact || self.meaning.lane_types(inst.ty).iter().any(|ty| ty.is_opaque()) {
            self.mark_inexact();
        }
        self.values.insert(value, Held { lanes, undefs });
        let about = inst.attributes();
        let operands = inst.args.iter().copied().zip(&about.operands);
        for (value, _) in operands.chain([(value, &about.result)]).filter(|it| it.1.noundef) {
            self.read_defined(value);
        }
    }

    /// Any lane but poison.
    fn choose(&mut self, ty: Type) -> Lane {
        let t = self.meaning.t;
        Lane::build(ty, |width| {
            self.choices.push(t.fresh(width));
            self.choices[self.choices.len() - 1]
        })
    }

    fn held(&mut self, value: Value) -> Held {
        if let Some(held) = self.values.get(&value) {
            return held.clone();
        }
        let (t, inst) = (self.meaning.t, &self.meaning.function()[value]);
        let mut held = Held { lanes: self.meaning.constant(inst.op, inst.ty), undefs: Vec::new() };
        for (lane, ty) in held.lanes.iter_mut().zip(self.meaning.lane_types(inst.ty)) {
            if lane.is_undef_constant() {
                let first = self.choices.len();
                *lane = self.choose(ty);
                held.undefs.extend(&self.choices[first..]);
            } else if t.value(lane.bits).is_none() {
                self.doubt_unless(lane.undef == Term::FALSE);
                *lane = lane.member();
                self.place_global(inst.op, *lane);
            }
        }
        held
    }

    pub(super) fn read(&mut self, value: Value) -> Lanes {
        self.read_held(value).lanes
    }

    /// A use of a value, with the choices that it makes.
    pub(super) fn read_held(&mut self, value: Value) -> Held {
        let t = self.meaning.t;
        let Held { lanes, undefs } = self.held(value);
        let anew: Vec<(Term, Term)> =
            undefs.into_iter().map(|old| (old, t.fresh(t.width(old)))).collect();
        let undefs: Vec<Term> = anew.iter().map(|pair| pair.1).collect();
        self.choices.extend(&undefs);
        for &(old, new) in &anew {
            self.origins.insert(new, self.origins.get(&old).copied().unwrap_or(old));
        }
        let anew: FxHashMap<Term, Term> = anew.into_iter().collect();
        let lanes = lanes.into_iter().map(|lane| lane.map(|part| t.substitute(part, &anew)));
        Held { lanes: lanes.collect(), undefs }
    }

    /// Two readings of a value of which promises are made.
    pub(super) fn read_promised(&mut self, value: Value, promises: &ValueAttributes) -> [Lanes; 2] {
        let t = self.meaning.t;
        let [first, second] = [self.read_held(value), self.read_held(value)];
        let mut readings = [first.lanes.clone(), second.lanes];
        for lanes in &mut readings {
            let broken = self.meaning.keep_promises(promises, lanes);
            self.undefined_if(broken);
        }
        if !promises.implies_noundef() {
            return readings;
        }
        let pairs = readings[0].iter().zip(&readings[1]);
        self.undefined_if(t.any(pairs.map(|(first, second)| t.not(first.admits(t, *second)))));
        let lanes = self.settled(promises, first).lanes;
        [lanes.clone(), lanes]
    }

    /// A value that must be neither poison nor undef.
    pub(super) fn read_defined(&mut self, value: Value) -> Lanes {
        let [lanes, _] = self
            .read_promised(value, &ValueAttributes { noundef: true, ..ValueAttributes::default() });
        lanes
    }

    pub(super) fn undefined_if(&mut self, condition: Term) {
        let t = self.meaning.t;
        self.undefined = t.or(self.undefined, t.and(self.here, condition));
    }

    pub(super) fn doubt_unless(&mut self, is_understood: bool) {
        self.doubts.extend((!is_understood).then_some((self.here, self.count)));
    }

    pub(super) fn mark_inexact(&mut self) {
        self.inexact = self.meaning.t.or(self.inexact, self.here);
    }
}
