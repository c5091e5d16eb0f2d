//! The terms of one side's values and paths, built block by block.
//!
//! Conditions are relative to a block's immediate dominator. That keeps them small, and makes the
//! phi of a diamond the same term as a select.

use rustc_hash::{FxHashMap, FxHashSet};

use super::cut::Cut;
use crate::ir::{Block, Op, Value};
use crate::prove::meaning::{Evaluation, Lane, Lanes, Meaning, blend};
use crate::prove::smt::{Term, Terms};

/// One lane of a value.
pub type Place = (Value, usize);

pub struct Walk<'a> {
    pub cut: &'a Cut,
    pub meaning: Meaning<'a>,
    values: Vec<Option<Lanes>>,
    /// Whether each block is reached, given that its immediate dominator is.
    step: Vec<Term>,
    pub reach: Vec<Term>,
    exits: FxHashMap<(Block, Block), Term>,
    /// Whether each predecessor of the current block is the one taken, given that some is.
    gates: Vec<Term>,
    /// How often each float result that may vary is computed.
    pub varying: FxHashMap<Term, u128>,
}

impl<'a> Walk<'a> {
    pub fn new(t: &'a Terms, cut: &'a Cut) -> Self {
        let function = &cut.subject.function;
        let for_each_block = vec![Term::TRUE; function.blocks.len()];
        Self {
            cut,
            meaning: Meaning { t, subject: &cut.subject },
            values: vec![None; function.values.len()],
            step: for_each_block.clone(),
            reach: for_each_block,
            exits: FxHashMap::default(),
            gates: Vec::new(),
            varying: FxHashMap::default(),
        }
    }

    pub fn get(&self, value: Value) -> Lanes {
        let inst = &self.meaning.function()[value];
        self.values[value.index()]
            .clone()
            .unwrap_or_else(|| self.meaning.constant(inst.op, inst.ty))
    }

    pub fn lane(&self, (value, place): Place) -> Lane {
        self.get(value)[place]
    }

    /// Whether a value is a parameter, or an instruction with a result that the walk has passed.
    pub fn is_defined(&self, value: Value) -> bool {
        self.values[value.index()].is_some()
    }

    pub fn set(&mut self, value: Value, lanes: Lanes) {
        self.values[value.index()] = Some(lanes);
    }

    /// The lanes of each parameter and instruction so far.
    pub fn defined(&self) -> impl Iterator<Item = (Value, &Lanes)> {
        self.values
            .iter()
            .enumerate()
            .filter_map(|(index, lanes)| Some((Value::new(index), lanes.as_ref()?)))
    }

    pub fn enter(&mut self, block: Block) {
        let (t, cfg) = (self.meaning.t, &self.cut.cfg);
        let Some(top) = cfg.idom(block) else { return };
        let mut paths = FxHashMap::from_iter([(top, Term::TRUE)]);
        let mut gate = |&pred: &Block| {
            let climb = std::iter::successors(Some(pred), |&below| cfg.idom(below));
            let unknown: Vec<Block> =
                climb.take_while(|above| !paths.contains_key(above)).collect();
            for &below in unknown.iter().rev() {
                let above = paths[&cfg.idom(below).unwrap_or(top)];
                paths.insert(below, t.and(above, self.step[below.index()]));
            }
            t.and(paths[&pred], self.exits[&(pred, block)])
        };
        self.gates = self.meaning.function()[block].preds.iter().map(&mut gate).collect();
        let step = if self.always_leads_to(top, block) {
            Term::TRUE
        } else {
            t.any(self.gates.iter().copied())
        };
        self.step[block.index()] = step;
        self.reach[block.index()] = t.and(self.reach[top.index()], step);
    }

    fn always_leads_to(&self, top: Block, block: Block) -> bool {
        let (function, cfg) = (self.meaning.function(), &self.cut.cfg);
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
        let exits = self.meaning.exits(block, selector);
        self.exits.extend(exits.into_iter().map(|(succ, condition)| ((block, succ), condition)));
    }

    /// What a phi of the current block is given.
    pub fn incoming(&self, phi: Value) -> Lanes {
        let args = self.meaning.function()[phi].args.iter().map(|&arg| self.get(arg));
        blend(self.meaning.t, self.gates.iter().copied().zip(args).collect())
    }

    /// Defines a phi from what it is given.
    pub fn set_phi(&mut self, phi: Value, lanes: Lanes) {
        let inst = &self.meaning.function()[phi];
        let mut evaluation = Evaluation::new(self.meaning, None);
        let lanes = lanes.into_iter().zip(self.meaning.lane_types(inst.ty));
        self.set(
            phi,
            lanes.map(|(lane, ty)| evaluation.with_fast_math(lane, inst.flags, ty)).collect(),
        );
    }

    /// Defines a freeze; `choose` is given the place of each lane of the operand, and the lane.
    pub fn set_freeze(&mut self, value: Value, mut choose: impl FnMut(usize, Lane) -> Lane) {
        let inst = &self.meaning.function()[value];
        let lanes =
            self.get(inst.args[0]).into_iter().zip(self.meaning.lane_types(inst.ty)).enumerate();
        self.set(
            value,
            lanes
                .map(|(place, (lane, ty))| self.meaning.freeze(lane, ty, choose(place, lane)))
                .collect(),
        );
    }

    /// Runs an instruction that is no event, phi or freeze. Returns whether that is undefined.
    pub fn run(&mut self, value: Value) -> Term {
        let (t, inst) = (self.meaning.t, &self.meaning.function()[value]);
        match inst.op {
            Op::Jump => Term::FALSE,
            Op::Unreachable => Term::TRUE,
            Op::Branch | Op::Switch => self.get(inst.args[0])[0].is_ill_defined(t),
            Op::Effect(_) => {
                let assumed = self.get(inst.args[0])[0];
                t.or(assumed.is_ill_defined(t), t.not(assumed.bits))
            }
            _ => {
                let mut evaluation = Evaluation::new(self.meaning, None);
                let lanes =
                    evaluation.run(value, inst.args.iter().map(|&arg| self.get(arg)).collect());
                self.set(value, lanes);
                // An op in a loop counts as more than any number of copies outside.
                let depth = inst.block.map_or(0, |block| self.cut.loops.loop_depth(block));
                let runs = 1 << (16 * depth.min(6));
                for result in evaluation.may_vary {
                    *self.varying.entry(result).or_default() += runs;
                }
                evaluation.undefined
            }
        }
    }

    /// The lanes that an event passes on, and whether passing them is undefined.
    pub fn operands(&self, value: Value) -> (Vec<Lane>, Term) {
        let Meaning { t, subject } = self.meaning;
        let inst = &subject.function[value];
        let promises = match inst.op {
            Op::Return => std::slice::from_ref(&subject.result),
            _ => &subject.about(value).operands,
        };
        let (mut all, mut undefined) = (Vec::new(), Vec::new());
        for (index, &arg) in inst.args.iter().enumerate() {
            let mut lanes = self.get(arg);
            undefined.extend(
                promises
                    .get(index)
                    .map(|promises| self.meaning.keep_promises(promises, &mut lanes)),
            );
            all.extend(lanes);
        }
        (all, t.any(undefined))
    }

    /// The bits that a block's terminator branches on, if it is a branch or a switch.
    pub fn condition(&self, block: Block) -> Option<Term> {
        let function = self.meaning.function();
        let inst = &function[function.terminator(block)];
        matches!(inst.op, Op::Branch | Op::Switch).then(|| self.get(inst.args[0])[0].bits)
    }
}
