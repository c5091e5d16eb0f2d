//! Puts the free phi inputs of one arm of a divergent branch on the edge to a flow block.
//!
//! The arms of such a branch run in turn, with a flow block between them. A phi input that is ready
//! before either arm can enter the flow block's phi in place of poison; it then shares its register
//! with the other arm's input, and what it was taken from need not outlive that arm.

use super::phi_inputs::is_free;
use crate::ir::{Block, Cfg, Flags, Function, Inst, Op, Type, Value};

/// Larger arms and longer chains are left alone.
const MAX_ARM_BLOCKS: usize = 64;
const MAX_CHAIN: u32 = 8;

/// A branch whose arms are entered from it alone, and leave only for one join.
pub struct Fork {
    head: Block,
    join: Block,
    /// Which successor is the arm that gives up its inputs.
    side: usize,
    /// The blocks of that arm, and of the other, that lead to the join.
    exits: [Vec<Block>; 2],
}

/// The join that an arm leaves for, and the blocks that it leaves from.
fn arm_exits(function: &Function, cfg: &Cfg, entry: Block) -> Option<(Block, Vec<Block>)> {
    let (mut blocks, mut exits, mut join) = (vec![entry], Vec::new(), None);
    (function[entry].preds.len() == 1 && function.phis(entry).next().is_none()).then_some(())?;
    for index in 0..=MAX_ARM_BLOCKS {
        let Some(&block) = blocks.get(index) else { return join.zip(Some(exits)) };
        let data = &function[block];
        // Which lanes run a convergent operation together must not depend on us.
        if data
            .insts
            .iter()
            .any(|&v| function.effect(v).is_some_and(|effect| effect.attributes.convergent))
        {
            return None;
        }
        blocks.extend(cfg.children(block));
        for &succ in data.succs.iter().filter(|&&succ| !cfg.dominates(entry, succ)) {
            let is_plain = function.effect(function.terminator(block)).is_none();
            (is_plain && *join.get_or_insert(succ) == succ).then_some(())?;
            if exits.last() != Some(&block) {
                exits.push(block);
            }
        }
    }
    None
}

impl Fork {
    pub fn at(function: &Function, cfg: &Cfg, head: Block, side: usize) -> Option<Self> {
        (!function.traits.fixed_cfg && function[function.terminator(head)].op == Op::Branch)
            .then_some(())?;
        let succs = &function[head].succs;
        (succs[0] != succs[1]).then_some(())?;
        let (join, own) = arm_exits(function, cfg, succs[side])?;
        let (other_join, other) = arm_exits(function, cfg, succs[1 - side])?;
        (join == other_join && !cfg.is_cycle_entry(join)).then_some(Self {
            head,
            join,
            side,
            exits: [own, other],
        })
    }

    fn input(&self, function: &Function, phi: Value, from: Block) -> Value {
        function[phi].args[function.pred_index(self.join, from).expect("an exit leads to the join")]
    }

    /// Adds to `chain` what must be hoisted for `value` to be ready at the branch, operands first.
    fn gather(
        &self,
        function: &Function,
        cfg: &Cfg,
        value: Value,
        depth: u32,
        chain: &mut Vec<Value>,
    ) -> bool {
        let inst = &function[value];
        if inst.block.is_none_or(|block| cfg.dominates(block, self.head)) || chain.contains(&value)
        {
            return true;
        }
        let is_ready = depth < MAX_CHAIN
            && is_free(function, value)
            && inst.args.iter().all(|&arg| self.gather(function, cfg, arg, depth + 1, chain));
        chain.extend(is_ready.then_some(value));
        is_ready
    }

    /// The function with the flow block, unless the arm has no input to give.
    pub fn restructure(&self, function: &Function, cfg: &Cfg) -> Option<Function> {
        let mut chain = Vec::new();
        let early_input = |phi: Value| {
            let mut inputs = self.exits[0].iter().map(|&exit| self.input(function, phi, exit));
            let is_ready = |&input: &Value| {
                let length = chain.len();
                let is_ready = !function[input].op.is_constant()
                    && self.gather(function, cfg, input, 0, &mut chain);
                chain.truncate(if is_ready { chain.len() } else { length });
                is_ready
            };
            (phi, inputs.find(is_ready))
        };
        let phis: Vec<(Value, Option<Value>)> = function.phis(self.join).map(early_input).collect();
        phis.iter().find_map(|entry| entry.1)?;
        let mut function = function.clone();
        chain.into_iter().for_each(|value| function.move_to_end(value, self.head));
        let arm = function[self.head].succs[self.side];
        if function[arm].insts.len() == 1 && function[arm].succs == [self.join] {
            // An arm that is left empty needs no turn, and so no flow block.
            function.rename_pred(self.join, arm, self.head);
            function[self.head].succs[self.side] = self.join;
            function.delete_block(arm);
        } else {
            self.add_flow_block(&mut function, arm, &phis);
        }
        Some(function)
    }

    fn add_flow_block(&self, function: &mut Function, arm: Block, phis: &[(Value, Option<Value>)]) {
        let (flow, [own_exits, exits]) = (function.add_block(), &self.exits);
        function[flow].preds = exits.iter().copied().chain([self.head]).collect();
        function.set_terminator(flow, Op::Unreachable, &[], &[]);
        let add_phi = |function: &mut Function, ty: Type, args: &[Value]| {
            let end = function[flow].insts.len() - 1;
            function.insert(flow, end, Inst::new(Op::Phi, ty, Flags::NONE, args))
        };
        let mut merged = Vec::new();
        for &(phi, early) in phis {
            let ty = function[phi].ty;
            let mut args: Vec<Value> =
                exits.iter().map(|&exit| self.input(function, phi, exit)).collect();
            args.push(early.unwrap_or_else(|| function.constant(Op::Poison, ty)));
            let through = add_phi(function, ty, &args);
            function[through].origin = Some(function.origin_of(phi));
            for slot in own_exits
                .iter()
                .filter_map(|&exit| function.pred_index(self.join, exit))
                .collect::<Vec<_>>()
            {
                if Some(function[phi].args[slot]) == early {
                    function[phi].args[slot] = through;
                }
            }
            merged.push((phi, through));
        }
        let [done, pending] = [0, 1].map(|bit| function.constant(Op::int(bit), Type::BOOL));
        let turns: Vec<Value> = exits.iter().map(|_| done).chain([pending]).collect();
        let is_pending = add_phi(function, Type::BOOL, &turns);
        function.set_terminator(flow, Op::Branch, &[is_pending], &[arm, self.join]);
        function[self.head].succs[self.side] = flow;
        function.rename_pred(arm, self.head, flow);
        for &exit in exits {
            function.remove_pred(self.join, exit);
            function[exit]
                .succs
                .iter_mut()
                .filter(|succ| **succ == self.join)
                .for_each(|succ| *succ = flow);
        }
        let mut inputs = merged.iter().map(|entry| entry.1);
        function.add_pred(self.join, flow, |_, phi| inputs.next().unwrap_or(phi));
        merged.retain(|&(phi, through)| function[phi].args.iter().all(|&arg| arg == through));
        function.replace_all(&merged);
    }
}
