//! Symbolic execution of one side, block by block: the terms of its values and its path conditions.
//!
//! Conditions are relative to a block's immediate dominator. That keeps them small, and makes the
//! phi of a diamond the same term as a select.

use index_vec::{IndexVec, index_vec};
use rustc_hash::{FxHashMap, FxHashSet};

use super::cut::Cut;
use super::undef_sets::{Shape, lift, sealed};
use crate::ir::{Block, Flags, Function, Inst, Op, Value, ValueAttributes};
use crate::prove::semantics::{Evaluation, Lane, Lanes, Semantics, blend};
use crate::prove::smt::{Term, Terms};

/// One lane of a value.
pub type Place = (Value, usize);

pub struct Walk<'a> {
    pub cut: &'a Cut,
    pub sem: Semantics<'a>,
    pub t: &'a Terms,
    pub function: &'a Function,
    values: IndexVec<Value, Option<Lanes>>,
    /// Whether each block is reached, given that its immediate dominator is.
    step: IndexVec<Block, Term>,
    pub reach: IndexVec<Block, Term>,
    /// Whether each edge is taken, given that its block is reached.
    pub exits: FxHashMap<(Block, Block), Term>,
    /// Whether each predecessor of a block is the one taken, given that some is.
    pub gates: IndexVec<Block, Vec<Term>>,
    /// How often each float result that may vary is computed.
    pub varying: FxHashMap<Term, u128>,
    /// The frozen form of each value of the source that the target freezes. Its users read that instead.
    pub frozen: FxHashMap<Value, Lanes>,
    /// The source's undef sets whose lanes cannot be chosen independently of each other.
    pub sealed: FxHashSet<Term>,
    /// The values of the source that some user reads whole.
    pub read_whole: FxHashSet<Value>,
}

/// The lanes that are undefined behaviour if they are poison or undef.
pub type Demands = Vec<Lane>;

fn undefined_if(condition: Term) -> Lane {
    Lane { poison: condition, ..Lane::of(Term::FALSE) }
}

fn members(lanes: &Lanes) -> Lanes {
    lanes.iter().map(|lane| lane.member()).collect()
}

impl<'a> Walk<'a> {
    pub fn new(t: &'a Terms, cut: &'a Cut) -> Self {
        let function = &cut.subject.function;
        let for_each_block = index_vec![Term::TRUE; function.blocks.len()];
        Self {
            cut,
            t,
            function,
            sem: Semantics { t, subject: &cut.subject },
            values: index_vec![None; function.values.len()],
            step: for_each_block.clone(),
            reach: for_each_block,
            exits: FxHashMap::default(),
            gates: index_vec![Vec::new(); function.blocks.len()],
            varying: FxHashMap::default(),
            frozen: FxHashMap::default(),
            sealed: FxHashSet::default(),
            read_whole: FxHashSet::default(),
        }
    }

    pub fn get(&self, value: Value) -> Lanes {
        let inst = &self.function[value];
        self.values[value].clone().unwrap_or_else(|| self.sem.constant(inst.op, inst.ty))
    }

    /// A value as its users see it.
    pub fn operand(&self, value: Value) -> Lanes {
        self.frozen.get(&value).cloned().unwrap_or_else(|| self.get(value))
    }

    pub fn lane(&self, (value, place): Place) -> Lane {
        self.get(value)[place]
    }

    /// Whether a value is a parameter, or an instruction with a result that the walk has passed.
    pub fn is_defined(&self, value: Value) -> bool {
        self.values[value].is_some()
    }

    pub fn set(&mut self, value: Value, lanes: Lanes) {
        self.values[value] = Some(lanes);
    }

    /// The lanes of each parameter and instruction so far.
    pub fn defined(&self) -> impl Iterator<Item = (Value, &Lanes)> {
        self.values.iter_enumerated().filter_map(|(value, lanes)| Some((value, lanes.as_ref()?)))
    }

    pub fn enter(&mut self, block: Block) {
        let (t, cfg) = (self.t, &self.cut.cfg);
        let Some(top) = cfg.idom(block) else { return };
        let mut paths = FxHashMap::from_iter([(top, Term::TRUE)]);
        let mut gate = |&pred: &Block| {
            let climb = std::iter::successors(Some(pred), |&below| cfg.idom(below));
            let unknown: Vec<Block> =
                climb.take_while(|above| !paths.contains_key(above)).collect();
            for &below in unknown.iter().rev() {
                let above = paths[&cfg.idom(below).unwrap_or(top)];
                paths.insert(below, t.and(above, self.step[below]));
            }
            t.and(paths[&pred], self.exits[&(pred, block)])
        };
        self.gates[block] = self.function[block].preds.iter().map(&mut gate).collect();
        let is_sure = self.always_leads_to(top, block);
        let step = if is_sure { Term::TRUE } else { t.any(self.gates[block].iter().copied()) };
        self.step[block] = step;
        self.reach[block] = t.and(self.reach[top], step);
    }

    fn always_leads_to(&self, top: Block, block: Block) -> bool {
        let (function, cfg) = (self.function, &self.cut.cfg);
        let (mut work, mut seen) = (vec![top], FxHashSet::from_iter([block]));
        while let Some(next) = work.pop() {
            if cfg.rank(next) > cfg.rank(block) || function[next].succs.is_empty() {
                return false;
            }
            work.extend(function[next].succs.iter().filter(|&&succ| seen.insert(succ)));
        }
        true
    }

    /// `selector` is the operand of the terminator, or the number of the way out of its effect.
    pub fn leave(&mut self, block: Block, selector: Term) {
        let exits = self.sem.exits(block, selector);
        self.exits.extend(exits.into_iter().map(|(succ, condition)| ((block, succ), condition)));
    }

    /// What a phi is given.
    pub fn incoming(&self, phi: Value) -> Lanes {
        let inst = &self.function[phi];
        let gates = self.gates[inst.block.unwrap_or(Block::ENTRY)].iter().copied();
        self.choose(gates.zip(inst.args.iter().map(|&arg| self.operand(arg))).collect())
    }

    /// The first arm whose condition holds, or else the last.
    pub fn choose(&self, arms: Vec<(Term, Lanes)>) -> Lanes {
        let (t, (gates, arms)): (_, (Vec<Term>, Vec<Lanes>)) = (self.t, arms.into_iter().unzip());
        if let [first, others @ ..] = &arms[..]
            && others.iter().all(|other| other == first)
        {
            return first.clone();
        }
        let gates = gates.into_iter().map(Lane::of).collect();
        let operands: Vec<Lanes> = std::iter::once(gates).chain(arms).collect();
        self.on_sets(&operands, Shape::Choice(1), |operands| {
            let gates = operands[0].iter().map(|gate| gate.bits);
            blend(t, gates.zip(operands[1..].iter().cloned()).collect())
        })
    }

    pub fn on_sets(
        &self,
        operands: &[Lanes],
        shape: Shape,
        op: impl Fn(Vec<Lanes>) -> Lanes,
    ) -> Lanes {
        lift(self.t, operands, op(operands.iter().map(members).collect()), shape, op)
    }

    /// Defines a phi from what it is given.
    pub fn set_phi(&mut self, phi: Value, lanes: Lanes) {
        let inst = &self.function[phi];
        let lanes = self.on_sets(&[lanes], Shape::OTHER, |given| {
            let mut evaluation = Evaluation::new(self.sem, None);
            let lanes = given[0].iter().zip(self.sem.lane_types(inst.ty));
            lanes.map(|(&lane, ty)| evaluation.with_fast_math(lane, inst.flags, ty)).collect()
        });
        self.set(phi, lanes);
    }

    /// Applies attributes to a value, and adds what `noundef` requires of it to `demands`.
    pub fn with_attributes(
        &self,
        attrs: &ValueAttributes,
        lanes: Lanes,
        demands: &mut Demands,
    ) -> Lanes {
        let lanes = self.on_sets(&[lanes], Shape::INJECTIVE, |mut given| {
            self.sem.poison_violations(attrs, &mut given[0]);
            given.swap_remove(0)
        });
        if !attrs.implies_noundef() {
            return lanes;
        }
        demands.extend(&lanes);
        lanes.into_iter().map(Lane::well_defined).collect()
    }

    /// Defines a freeze; `choose` is given the place of each lane of the operand, and the lane.
    pub fn set_freeze(&mut self, value: Value, mut choose: impl FnMut(usize, Lane) -> Lane) {
        let inst = &self.function[value];
        let lanes = self.operand(inst.args[0]).into_iter().zip(self.sem.lane_types(inst.ty));
        let freeze = |(place, (lane, ty))| self.sem.freeze(lane, ty, choose(place, lane));
        self.set(value, lanes.enumerate().map(freeze).collect());
    }

    /// Runs an instruction that is no event, phi or freeze.
    pub fn run(&mut self, value: Value) -> Demands {
        let (t, inst) = (self.t, &self.function[value]);
        match inst.op {
            Op::Jump => Vec::new(),
            Op::Unreachable => vec![undefined_if(Term::TRUE)],
            Op::Branch | Op::Switch => vec![self.operand(inst.args[0])[0]],
            Op::Effect(_) => {
                let mut demands = Vec::new();
                let assumed = self.operands(value, &mut demands)[0][0];
                demands.extend([assumed, undefined_if(t.not(assumed.bits))]);
                demands
            }
            _ => self.compute(value),
        }
    }

    fn compute(&mut self, value: Value) -> Demands {
        let (t, inst, mut demands) = (self.t, &self.function[value], Vec::new());
        let mut operands = self.operands(value, &mut demands);
        if inst.op.is_commutative() || matches!(inst.op, Op::FAdd | Op::FMul) {
            operands.sort_by_key(|lanes| (lanes[0].bits, lanes[0].set));
        }
        let evaluate = |operands| {
            let mut evaluation = Evaluation::new(self.sem, None);
            let mut lanes = evaluation.op_with_attributes(value, operands);
            lanes.push(undefined_if(evaluation.undefined));
            (lanes, evaluation.may_vary)
        };
        let (lanes, may_vary) = evaluate(operands.iter().map(members).collect());
        let mut lanes = lift(t, &operands, lanes, self.shape(inst), |it| evaluate(it).0);
        demands.extend(lanes.pop());
        let is_tied = self.ties_lanes(inst);
        for lane in lanes.iter_mut().filter(|lane| is_tied && lane.undef != Term::FALSE) {
            self.sealed.extend(self.read_whole.contains(&value).then_some(lane.set));
            if self.sealed.contains(&lane.set) {
                *lane = sealed(t, *lane);
            }
        }
        let lanes = self.with_attributes(inst.result(), lanes, &mut demands);
        self.set(value, lanes);
        // An op in a loop counts as more than any number of copies outside.
        let depth = inst.block.map_or(0, |block| self.cut.loops.loop_depth(block));
        let runs = 1 << (16 * depth.min(6));
        for result in may_vary {
            *self.varying.entry(result).or_default() += runs;
        }
        demands
    }

    fn shape(&self, inst: &Inst) -> Shape {
        let function = self.function;
        let ty = |index: usize| function[inst.args[index]].ty;
        let constant = || inst.args.iter().find_map(|&arg| function.int(arg));
        let is_exact = inst.flags.intersects(Flags::NUW | Flags::NSW | Flags::EXACT);
        let is_injective = match inst.op {
            Op::Select if inst.flags.is_empty() => return Shape::Choice(1),
            Op::Add | Op::Sub | Op::Xor | Op::ZExt | Op::SExt | Op::Bswap | Op::BitReverse => true,
            Op::Bitcast | Op::PtrToInt | Op::IntToPtr => {
                inst.ty.lane_bits().is_multiple_of(ty(0).lane_bits()) && !ty(0).is_ptr()
            }
            Op::Or => inst.flags.contains(Flags::DISJOINT),
            Op::Trunc => is_exact,
            Op::Shl | Op::LShr | Op::AShr => return Shape::Injective(is_exact.into()),
            Op::Mul => constant().is_some_and(|factor| factor % 2 == 1 || is_exact && factor != 0),
            Op::Gep(id) => {
                let shows = |&(at, stride): &(usize, u64)| {
                    let bits = ty(at).lane_bits() + stride.trailing_zeros();
                    at < 64
                        && stride != 0
                        && (!inst.flags.is_empty() || bits <= inst.ty.lane_bits())
                };
                let indices = (1..).zip(function.tables.geps[id].strides()).filter(shows);
                return Shape::Injective(indices.fold(1, |mask, (at, _)| mask | 1 << at));
            }
            _ => false,
        };
        if is_injective { Shape::INJECTIVE } else { Shape::OTHER }
    }

    /// Whether several lanes of the result come of one use of an operand's lane.
    fn ties_lanes(&self, inst: &Inst) -> bool {
        let function = self.function;
        let first = function[inst.args[0]].ty;
        let may_be_undef = |at: usize| self.operand(inst.args[at])[0].undef != Term::FALSE;
        let is_tied = match inst.op {
            Op::Select => !first.is_vector() && may_be_undef(0),
            Op::Bitcast => !inst.ty.lane_bits().is_multiple_of(first.lane_bits()),
            Op::InsertElement => may_be_undef(2),
            Op::Pure(id) => !function.tables.pure_ops[id].lanewise,
            op => matches!(op, Op::WithOverflow(_)),
        };
        is_tied && self.sem.lane_types(inst.ty).len() > 1
    }

    /// An instruction's operands, with their attributes applied.
    pub fn operands(&self, value: Value, demands: &mut Demands) -> Vec<Lanes> {
        let attrs = self.function.operand_attributes(value);
        let operand = |(index, &arg): (usize, &Value)| match attrs.get(index) {
            Some(attrs) => self.with_attributes(attrs, self.operand(arg), demands),
            None => self.operand(arg),
        };
        self.function[value].args.iter().enumerate().map(operand).collect()
    }

    /// The bits that a block's terminator branches on, if it is a branch or a switch.
    pub fn condition(&self, block: Block) -> Option<Term> {
        let function = self.function;
        let inst = &function[function.terminator(block)];
        matches!(inst.op, Op::Branch | Op::Switch).then(|| self.operand(inst.args[0])[0].bits)
    }
}
