//! Runs a function on symbolic inputs, along all paths that take few back edges.

use std::collections::BTreeMap;
use std::rc::Rc;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::inputs::StateValue;
use super::memory::Memory;
use super::objects::Object;
use super::promises::implies_noundef;
use super::records::Access;
use super::records::Observation;
use super::records::{Holding, Local};
use super::world::World;
use crate::ir::{Block, Cfg, Constant, Metadata, Op, Type, Value, ValueAttributes};
use crate::prove::Stop;
use crate::prove::flow::Escapes;
use crate::prove::semantics::{Evaluation, Lane, Lanes, Semantics, blend};
use crate::prove::smt::Term;

/// Each use of a value that derives from undef doubles its choices, so their number needs a limit.
const MAX_CHOICES: usize = 2000;
const MAX_TERMS: usize = 300_000;
pub const COUNT_BITS: u32 = 16;

/// All that a function may do.
pub struct Run<'a> {
    pub sem: Semantics<'a>,
    pub world: Rc<World<'a>>,
    pub(super) is_source: bool,
    /// The variables of its nondeterministic choices.
    pub choices: Vec<Term>,
    /// For each undef variable that a use has made, the one that it was first copied from.
    pub origins: FxHashMap<Term, Term>,
    /// The result of each float op that is taken to be a function of its operands, though it may vary.
    pub varying: Vec<Term>,
    pub observations: Vec<Observation<'a>>,
    pub undefined: Term,
    /// It takes more back edges than the bound allows.
    pub unfinished: Term,
    /// It does something that is only approximated, so a counterexample may be spurious.
    pub inexact: Term,
    /// When it relies on an attribute or metadata that is not understood, and after how many observations.
    pub unsupported: Vec<(Term, Term)>,
    /// An attribute that is not modelled limits the memory that it may access.
    pub(super) has_fixed_footprint: bool,
    pub accesses: Vec<Access>,
    /// The pointers that are promised to be dereferenceable, or are compared with a local.
    pub readable: Vec<Lane>,
    /// Conditions that keep a counterexample clear of what the memory model allows and no machine does.
    pub realistic: Vec<Term>,
    /// What is true of its locals in any run.
    pub assumptions: Vec<Term>,
    pub locals: Vec<Local>,
    /// The source's locals that none of the target's has been paired with.
    pub(super) partners: Vec<Local>,
    pub(super) holdings: Vec<Holding>,
    /// For each allocation from the heap: its object, whether it fails, and whether that is for lack of room.
    pub allocations: Vec<(Term, Term, Term)>,
    /// The pointers among the parameters.
    pub(super) arguments: Vec<Lane>,
    pub(super) is_too_large: bool,
    pub(super) memory: Memory<'a>,
    pub(super) escapes: Escapes<'a>,
    pub(super) count: Term,
    /// The count just after the last observation that a store may not be moved past.
    pub(super) epoch: Term,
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

    /// The target is run after the source.
    pub fn new(
        sem: Semantics<'a>,
        world: &Rc<World<'a>>,
        source: Option<&Self>,
        inputs: &[StateValue],
        bound: u32,
    ) -> Result<Self, Stop> {
        let (t, function) = (sem.t, sem.function());
        let mut run = Self {
            sem,
            world: world.clone(),
            is_source: source.is_none(),
            choices: Vec::new(),
            origins: FxHashMap::default(),
            varying: Vec::new(),
            observations: Vec::new(),
            undefined: Term::FALSE,
            unfinished: Term::FALSE,
            inexact: Term::FALSE,
            unsupported: Vec::new(),
            has_fixed_footprint: false,
            accesses: Vec::new(),
            readable: Vec::new(),
            realistic: Vec::new(),
            assumptions: Vec::new(),
            locals: Vec::new(),
            partners: Vec::new(),
            holdings: Vec::new(),
            allocations: Vec::new(),
            arguments: Vec::new(),
            is_too_large: false,
            memory: Memory { world: world.clone(), changes: Vec::new(), undefs: Vec::new() },
            escapes: Escapes::new(sem.subject),
            count: t.constant(0, COUNT_BITS),
            epoch: t.constant(0, COUNT_BITS),
            here: Term::TRUE,
            values: BTreeMap::new(),
        };
        run.accept(sem.subject.interface.1);
        run.accept_others(&function.traits.result, sem.result_type(), &[]);
        for (index, (&param, state)) in function.params.iter().zip(inputs).enumerate() {
            run.bind_param(index, param, state.clone());
        }
        function.params.iter().enumerate().for_each(|(index, &it)| run.accept_param(index, it));
        if let Some(source) = source.filter(|_| !world.refutes()) {
            run.partners = source.locals[run.locals.len().min(source.locals.len())..].into();
        }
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

    /// Applies attributes to a value. Under `noundef` it is then the same at each use.
    pub(super) fn constrained(
        &self,
        attrs: &ValueAttributes,
        ty: Type,
        mut state: StateValue,
    ) -> StateValue {
        let t = self.sem.t;
        self.apply(attrs, ty, &mut state.lanes);
        if implies_noundef(attrs) {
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
                Op::Return => self.leave(value),
                Op::Effect(_) => {
                    selector = t.unknown("way out", &[self.count], 32);
                    self.effect(value);
                }
                _ => self.compute(value),
            }
            if self.is_too_large || self.choices.len() > MAX_CHOICES || t.count() > MAX_TERMS {
                return Err(Stop::too_large());
            }
        }
        Ok(self.sem.exits(block, selector))
    }

    pub(super) fn compute(&mut self, value: Value) {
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
            op => {
                let args: Vec<Lanes> = inst.args.iter().map(|&arg| self.read(arg)).collect();
                self.expose(op, subject.function[inst.args[0]].ty, &args);
                let mut lanes = evaluation.run(value, args);
                for lane in lanes.iter_mut().filter(|_| op == Op::IntToPtr) {
                    lane.object = self.no_reach().incoming(&self.world, lane.object);
                }
                lanes
            }
        };
        let mut undefs =
            if inst.op == Op::Freeze { Vec::new() } else { self.choices[first_choice..].to_vec() };
        // An op on an undef may be run anew for each use, so no counterexample may rest on its one choice.
        if self.is_source && self.world.refutes() && !undefs.is_empty() {
            undefs.extend(evaluation.choices.iter().flatten());
        }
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
        let mut lane = Lane::build(ty, |width| {
            self.choices.push(t.fresh(width));
            self.choices[self.choices.len() - 1]
        });
        if ty.is_ptr() && self.world.has_tags {
            lane.object = Object(t, lane.object).untagged();
        }
        lane
    }

    pub(super) fn state_of(&mut self, value: Value) -> StateValue {
        if let Some(state) = self.values.get(&value) {
            return state.clone();
        }
        let inst = &self.sem.function()[value];
        let mut state = StateValue { lanes: self.constant(inst.op, inst.ty), undefs: Vec::new() };
        for (lane, ty) in state.lanes.iter_mut().zip(self.sem.lane_types(inst.ty)) {
            if lane.is_undef_constant() {
                let first = self.choices.len();
                *lane = self.choose(ty);
                state.undefs.extend(&self.choices[first..]);
            }
        }
        state
    }

    fn constant(&mut self, op: Op, ty: Type) -> Lanes {
        let Semantics { t, subject } = self.sem;
        let Op::Constant(id) = op else { return self.sem.constant(op, ty) };
        let tables = &subject.function.tables;
        if let Constant::Elements(elements) = &tables.constants[id] {
            let element = |(index, &op)| self.constant(op, tables.field(ty, index));
            return elements.iter().enumerate().flat_map(element).collect();
        }
        if let Some(address) = subject.constants[id].address.as_ref().filter(|_| !ty.is_opaque()) {
            let pointer = self.world.locate(address).pointer();
            let number = || Lane::of(t.resize(false, pointer.bits, ty.lane_bits()));
            return [if ty.is_ptr() { pointer } else { number() }].into();
        }
        self.mark_inexact();
        let mut lanes = self.sem.constant(op, ty);
        for lane in &mut lanes {
            self.unsupported_unless(lane.undef == Term::FALSE);
            *lane = lane.member();
            if lane.object != Term::FALSE {
                lane.object = Object(t, lane.object).outside(Term::FALSE, Term::FALSE);
            }
        }
        lanes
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
        let (t, ty) = (self.sem.t, self.sem.function()[value].ty);
        let [first, second] = [self.read_state(value), self.read_state(value)];
        let mut uses = [first.lanes.clone(), second.lanes];
        for lanes in &mut uses {
            let broken = self.apply(attrs, ty, lanes);
            self.undefined_if(broken);
        }
        if !implies_noundef(attrs) {
            return uses;
        }
        let pairs = uses[0].iter().zip(&uses[1]);
        self.undefined_if(t.any(pairs.map(|(first, second)| t.not(first.admits(t, *second)))));
        let lanes = self.constrained(attrs, ty, first).lanes;
        self.require_bytes(attrs, ty, &lanes);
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

    pub(super) fn unsupported_if(&mut self, condition: Term) {
        let happens = self.sem.t.and(self.here, condition);
        self.unsupported.extend((happens != Term::FALSE).then_some((happens, self.count)));
    }

    pub(super) fn unsupported_unless(&mut self, is_understood: bool) {
        self.unsupported_if(if is_understood { Term::FALSE } else { Term::TRUE });
    }

    pub(super) fn inexact_if(&mut self, condition: Term) {
        let t = self.sem.t;
        self.inexact = t.or(self.inexact, t.and(self.here, condition));
    }

    pub(super) fn mark_inexact(&mut self) {
        self.inexact_if(Term::TRUE);
    }
}
