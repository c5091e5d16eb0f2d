//! Runs a function on symbolic inputs, along all paths that take few back edges.

use std::collections::BTreeMap;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::inputs::{StateValue, UndefModel};
use super::memory::Memory;
use crate::ir::{Block, Cfg, Metadata, Op, Support, Traits, Type, Value, ValueAttributes};
use crate::prove::Stop;
use crate::prove::flow::Escapes;
use crate::prove::semantics::{Evaluation, Lane, Lanes, Semantics, blend};
use crate::prove::smt::Term;

/// Each use of a value that derives from undef doubles its choices, so their number needs a limit.
const MAX_CHOICES: usize = 2000;
const MAX_TERMS: usize = 300_000;
pub const COUNT_BITS: u32 = 16;

/// An observable event: a call, a volatile access or another opaque effect, or the return.
pub struct Observation {
    pub value: Value,
    pub signature: String,
    /// Its kind and types, without its attributes.
    pub outline: String,
    pub happens: Term,
    /// How many observations come before it.
    pub position: Term,
    /// Two uses of each lane, which differ only if it is undef.
    pub operands: Vec<[Lane; 2]>,
    pub memory: Memory,
    /// Whether the behaviour is undefined before it happens.
    pub undefined: Term,
}

/// A load or a store.
pub struct Access {
    pub value: Value,
    pub happens: Term,
    /// How many observations come before it.
    pub position: Term,
    pub pointer: Lane,
    pub space: u8,
    /// The address of each.
    pub bytes: Vec<Term>,
    /// For a store, two uses of each lane that it writes, and whether it happens with defined behaviour.
    pub stored: Option<(Vec<[Lane; 2]>, Term)>,
    pub observations_before: usize,
}

/// All that a function may do.
pub struct Run<'a> {
    pub sem: Semantics<'a>,
    /// The variables of its nondeterministic choices.
    pub choices: Vec<Term>,
    /// For each undef variable that a use has made, the one that it was first copied from.
    pub origins: FxHashMap<Term, Term>,
    /// The result of each float op that is taken to be a function of its operands, though it may vary.
    pub varying: Vec<Term>,
    pub observations: Vec<Observation>,
    pub undefined: Term,
    /// It takes more back edges than the bound allows.
    pub unfinished: Term,
    /// It does something that is only approximated, so a counterexample may be spurious.
    pub inexact: Term,
    /// When it relies on an attribute or metadata that is not understood, and after how many observations.
    pub unsupported: Vec<(Term, Term)>,
    /// [`Support::Footprint`] if an attribute limits the memory that it may access.
    pub footprint: Support,
    pub accesses: Vec<Access>,
    /// The parameters that are dereferenceable.
    pub readable: Vec<Lane>,
    /// Conditions that keep a counterexample clear of what the memory model allows and no machine does.
    pub realistic: Vec<Term>,
    pub(super) memory: Memory,
    pub(super) escapes: Escapes<'a>,
    pub(super) count: Term,
    /// Whether control is in the block that is being run.
    pub(super) here: Term,
    pub(super) values: BTreeMap<Value, StateValue>,
}

/// The values at the end of an edge, and whether it is taken.
type Arrival = (Term, BTreeMap<Value, StateValue>);

impl<'a> Run<'a> {
    /// Whether it may run a float op again where the source has one result for all uses. Two copies
    /// may have operands that are equal but look different, so the totals count too.
    pub fn repeats_varying(&self, source: &Self) -> bool {
        let copies = |run: &Self, result| run.varying.iter().filter(|&it| it == result).count();
        self.varying.len() > source.varying.len().max(1)
            || self.varying.iter().any(|it| copies(self, it) > copies(source, it).max(1))
    }

    pub fn new(
        sem: Semantics<'a>,
        model: UndefModel,
        inputs: &[StateValue],
        bound: u32,
    ) -> Result<Self, Stop> {
        let (t, function) = (sem.t, sem.function());
        let mut run = Self {
            sem,
            choices: Vec::new(),
            origins: FxHashMap::default(),
            varying: Vec::new(),
            observations: Vec::new(),
            undefined: Term::FALSE,
            unfinished: Term::FALSE,
            inexact: Term::FALSE,
            unsupported: Vec::new(),
            footprint: Support::Exact,
            accesses: Vec::new(),
            readable: Vec::new(),
            realistic: Vec::new(),
            memory: Memory { model, changes: Vec::new(), undefs: Vec::new() },
            escapes: Escapes::new(sem.subject),
            count: t.constant(0, COUNT_BITS),
            here: Term::TRUE,
            values: function.params.iter().copied().zip(inputs.iter().cloned()).collect(),
        };
        let Traits { attributes, result, .. } = &function.traits;
        run.accept_attributes(attributes.support);
        run.accept_attributes(result.support);
        if attributes.noreturn || !result.other.is_empty() || result.dereferenceable > 0 {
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
        self.unsupported_unless(support != Support::Unknown);
        match support {
            Support::Exact => {}
            Support::Footprint => self.footprint = support,
            Support::Partial | Support::Unknown => self.mark_inexact(),
        }
    }

    fn accept_param(&mut self, param: Value) {
        let (t, inst) = (self.sem.t, &self.sem.function()[param]);
        let (attrs, ty) = (inst.result(), inst.ty);
        self.accept_attributes(attrs.support);
        // `support` is only the worst, so there may be a partly understood attribute beside it.
        if attrs.support == Support::Footprint && attrs.other.split_whitespace().count() > 1 {
            self.mark_inexact();
        }
        let [lanes, _] = self.read_with(param, attrs);
        if attrs.dereferenceable > 0 {
            let covers = self.sem.covers(lanes[0], ty, attrs.dereferenceable);
            self.undefined_if(t.not(t.and(covers, self.memory.is_alive(t, lanes[0].object))));
            self.readable.push(lanes[0]);
        }
        self.keep_null_plain(&lanes);
        let state = self.state_of(param);
        self.values.insert(param, self.constrained(attrs, state));
    }

    /// Applies attributes to a value. Under `noundef` it is then the same at each use.
    pub(super) fn constrained(&self, attrs: &ValueAttributes, mut state: StateValue) -> StateValue {
        let t = self.sem.t;
        self.sem.apply_attributes(attrs, &mut state.lanes);
        if attrs.implies_noundef() {
            let any = state.undefs.drain(..).map(|undef| (undef, t.like(undef, 0))).collect();
            state.lanes.iter_mut().for_each(|lane| *lane = lane.substitute(t, &any));
        }
        state
    }

    fn join(&mut self, cfg: &Cfg, block: Block, arrivals: Vec<Arrival>) {
        let (t, function) = (self.sem.t, self.sem.function());
        self.here = t.any(arrivals.iter().map(|arrival| arrival.0));
        let in_scope =
            |value: &&Value| function[**value].block.is_none_or(|home| cfg.dominates(home, block));
        let merge = |&value: &Value| {
            let all = || {
                arrivals.iter().filter_map(|(taken, values)| Some((*taken, values.get(&value)?)))
            };
            let undefs =
                all().flat_map(|it| it.1.undefs.clone()).sorted_unstable().dedup().collect();
            let lanes =
                blend(t, all().map(|(taken, state)| (taken, state.lanes.clone())).collect());
            (value, StateValue { lanes, undefs })
        };
        self.values = arrivals[0].1.keys().filter(in_scope).map(merge).collect();
    }

    fn values_on_edge(&mut self, block: Block, succ: Block) -> BTreeMap<Value, StateValue> {
        let function = self.sem.function();
        let slot = function.pred_index(succ, block).unwrap_or_default();
        let mut values = self.values.clone();
        values
            .extend(function.phis(succ).map(|phi| (phi, self.state_of(function[phi].args[slot]))));
        values
    }

    /// Returns the condition of each way out.
    fn block(&mut self, block: Block) -> Result<Vec<(Block, Term)>, Stop> {
        let (t, function) = (self.sem.t, self.sem.function());
        let mut selector = Term::FALSE;
        for &value in &function[block].insts {
            let (inst, about) = (&function[value], &self.sem.subject.values[value]);
            // Only runs that end are compared, so `llvm.loop.mustprogress` changes nothing.
            if !about.loop_properties.iter().all(Metadata::is_must_progress) {
                self.unsupported_unless(false);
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
        Ok(self.sem.exits(block, selector))
    }

    fn compute(&mut self, value: Value) {
        let subject = self.sem.subject;
        let inst = &subject.function[value];
        let types = self.sem.lane_types(inst.ty);
        let mut evaluation = Evaluation::new(self.sem, Some(Vec::new()));
        let first_choice = self.choices.len();
        let lanes = match inst.op {
            Op::Phi => {
                let lanes = self.read(value).into_iter().zip(types);
                lanes.map(|(lane, ty)| evaluation.with_fast_math(lane, inst.flags, ty)).collect()
            }
            // Each lane of the result is a use of its own.
            Op::Shuffle(_)
                if inst.args.iter().any(|&arg| !self.state_of(arg).undefs.is_empty()) =>
            {
                let mut lane = |place| {
                    evaluation.run(value, inst.args.iter().map(|&arg| self.read(arg)).collect())
                        [place]
                };
                (0..types.len()).map(&mut lane).collect()
            }
            Op::Freeze => {
                let lanes = self.read(inst.args[0]).into_iter().zip(types);
                lanes.map(|(lane, ty)| self.sem.freeze(lane, ty, self.choose(ty))).collect()
            }
            _ => evaluation.run(value, inst.args.iter().map(|&arg| self.read(arg)).collect()),
        };
        let undefs =
            if inst.op == Op::Freeze { Vec::new() } else { self.choices[first_choice..].to_vec() };
        self.choices.extend(evaluation.choices.into_iter().flatten());
        self.varying.extend(evaluation.may_vary);
        self.undefined_if(evaluation.undefined);
        if evaluation.inexact || self.sem.lane_types(inst.ty).iter().any(|ty| ty.is_opaque()) {
            self.mark_inexact();
        }
        self.values.insert(value, StateValue { lanes, undefs });
        let about = inst.attributes();
        let operands = inst.args.iter().copied().zip(&about.operands);
        for (value, _) in operands.chain([(value, &about.result)]).filter(|it| it.1.noundef) {
            self.read_defined(value);
        }
    }

    /// A nondeterministic choice of any lane but poison.
    fn choose(&mut self, ty: Type) -> Lane {
        let t = self.sem.t;
        Lane::build(ty, |width| {
            self.choices.push(t.fresh(width));
            self.choices[self.choices.len() - 1]
        })
    }

    fn state_of(&mut self, value: Value) -> StateValue {
        if let Some(state) = self.values.get(&value) {
            return state.clone();
        }
        let (t, inst) = (self.sem.t, &self.sem.function()[value]);
        let mut state =
            StateValue { lanes: self.sem.constant(inst.op, inst.ty), undefs: Vec::new() };
        for (lane, ty) in state.lanes.iter_mut().zip(self.sem.lane_types(inst.ty)) {
            if lane.is_undef_constant() {
                let first = self.choices.len();
                *lane = self.choose(ty);
                state.undefs.extend(&self.choices[first..]);
            } else if t.value(lane.bits).is_none() {
                self.unsupported_unless(lane.undef == Term::FALSE);
                *lane = lane.member();
                self.place_global(inst.op, *lane);
            }
        }
        state
    }

    pub(super) fn read(&mut self, value: Value) -> Lanes {
        self.read_state(value).lanes
    }

    /// A use of a value, with the choices that it makes.
    pub(super) fn read_state(&mut self, value: Value) -> StateValue {
        let t = self.sem.t;
        let StateValue { lanes, undefs } = self.state_of(value);
        let anew = t.renew(&undefs);
        let undefs: Vec<Term> = anew.iter().map(|pair| pair.1).collect();
        self.choices.extend(&undefs);
        for &(old, new) in &anew {
            self.origins.insert(new, self.origins.get(&old).copied().unwrap_or(old));
        }
        let anew = anew.into_iter().collect();
        let lanes = lanes.into_iter().map(|lane| lane.substitute(t, &anew)).collect();
        StateValue { lanes, undefs }
    }

    /// Two uses of a value that has attributes. Under `noundef` the behaviour is undefined if they differ.
    pub(super) fn read_with(&mut self, value: Value, attrs: &ValueAttributes) -> [Lanes; 2] {
        let t = self.sem.t;
        let [first, second] = [self.read_state(value), self.read_state(value)];
        let mut uses = [first.lanes.clone(), second.lanes];
        for lanes in &mut uses {
            let broken = self.sem.apply_attributes(attrs, lanes);
            self.undefined_if(broken);
        }
        if !attrs.implies_noundef() {
            return uses;
        }
        let pairs = uses[0].iter().zip(&uses[1]);
        self.undefined_if(t.any(pairs.map(|(first, second)| t.not(first.admits(t, *second)))));
        let lanes = self.constrained(attrs, first).lanes;
        [lanes.clone(), lanes]
    }

    /// A value that must be neither poison nor undef.
    pub(super) fn read_defined(&mut self, value: Value) -> Lanes {
        let [lanes, _] =
            self.read_with(value, &ValueAttributes { noundef: true, ..ValueAttributes::default() });
        lanes
    }

    pub(super) fn undefined_if(&mut self, condition: Term) {
        let t = self.sem.t;
        self.undefined = t.or(self.undefined, t.and(self.here, condition));
    }

    pub(super) fn unsupported_unless(&mut self, is_understood: bool) {
        self.unsupported.extend((!is_understood).then_some((self.here, self.count)));
    }

    pub(super) fn mark_inexact(&mut self) {
        self.inexact = self.sem.t.or(self.inexact, self.here);
    }
}
