//! The steps that edits of the CFG are made of. Each leaves the function whole only with others, so
//! none is public.

use super::change::{Change, Position};
use super::state::{Editor, SEARCHED_PREDS, SPACING};
use crate::ir::{Block, BlockData, Flags, Inst, Op, Type, Value};

impl Editor {
    pub(super) fn add_empty_block(&mut self) -> Block {
        self.arrivals.push(Vec::new());
        self.sizes.push([0, 0]);
        self.journal.push(Change::BlockAdded);
        self.function.blocks.push(BlockData::default())
    }

    /// A block with nothing but a jump. The caller makes it a predecessor of the target.
    pub(super) fn add_jump_block(&mut self, origin: Value, target: Block) -> Block {
        let block = self.add_block(origin);
        let exit = BlockData { succs: vec![target], ..BlockData::default() };
        self.set_terminator(block, Op::Jump, &[], exit);
        block
    }

    /// A block that ends in `unreachable`, at the source location of `origin`.
    pub(super) fn add_block(&mut self, origin: Value) -> Block {
        let block = self.add_empty_block();
        let end =
            self.new_terminator(Op::Unreachable, &[], origin, Position { block, order: SPACING });
        self.function[block].insts.push(end);
        block
    }

    pub(super) fn new_terminator(
        &mut self,
        op: Op,
        args: &[Value],
        origin: Value,
        at: Position,
    ) -> Value {
        let origin = Some(self.origin_of(origin));
        self.push(Inst { origin, ..Inst::new(op, Type::VOID, Flags::NONE, args) }, Some(at))
    }

    /// Gives the block a new terminator, with the successors, weights and loop metadata of `exit`.
    /// The caller brings the successors' predecessors up to date.
    pub(super) fn set_terminator(&mut self, block: Block, op: Op, args: &[Value], exit: BlockData) {
        let old = self.terminator(block);
        let new = self.new_terminator(op, args, old, self.position(old));
        self.end_with(block, new, exit);
    }

    /// Changes what a jump, a branch or a switch carries beside its operand. Only a new terminator is
    /// written with that, and it takes its loop metadata from `origin`, or else from the old one.
    pub(super) fn renew_terminator(
        &mut self,
        block: Block,
        origin: Option<Value>,
        change: impl FnOnce(&mut BlockData),
    ) -> Option<()> {
        let (old, mut exit) = (self.terminator(block), self[block].clone());
        matches!(self[old].op, Op::Jump | Op::Branch | Op::Switch).then_some(())?;
        change(&mut exit);
        let origin = Some(self.origin_of(origin.unwrap_or(old)));
        let inst = Inst { origin, moved: false, ..self[old].clone() };
        let new = self.push(inst, Some(self.position(old)));
        self.end_with(block, new, exit);
        Some(())
    }

    pub(super) fn end_with(&mut self, block: Block, terminator: Value, mut exit: BlockData) {
        let value = self.swap_exit(block, terminator, &mut exit);
        self.journal.push(Change::Terminator { block, value, old: exit.into() });
        self.remove(value);
        self[value].args.clone().into_iter().for_each(|arg| self.remove_if_unused(arg));
    }

    pub(super) fn swap_exit(&mut self, block: Block, last: Value, other: &mut BlockData) -> Value {
        let data = &mut self.function[block];
        std::mem::swap(&mut data.succs, &mut other.succs);
        std::mem::swap(&mut data.cases, &mut other.cases);
        std::mem::swap(&mut data.weights, &mut other.weights);
        std::mem::swap(&mut data.has_expected_weights, &mut other.has_expected_weights);
        std::mem::swap(&mut data.has_loop_hints, &mut other.has_loop_hints);
        std::mem::replace(data.insts.last_mut().expect("the block is live"), last)
    }

    /// Leads each edge from `block` to `old` to `new`. The caller brings their predecessors up to date.
    pub(super) fn retarget(&mut self, block: Block, old: Block, new: Block) {
        for side in 0..self[block].succs.len() {
            if self[block].succs[side] == old {
                self.set_succ(block, side, new);
            }
        }
    }

    pub(super) fn set_succ(&mut self, block: Block, side: usize, new: Block) {
        let old = std::mem::replace(&mut self.function[block].succs[side], new);
        self.journal.push(Change::Succ { block, side, old });
    }

    /// Makes `pred` a predecessor of `block`; `incoming` gives each phi's value on that edge.
    pub(super) fn add_pred(
        &mut self,
        block: Block,
        pred: Block,
        mut incoming: impl FnMut(&Self, Value) -> Value,
    ) {
        let slot = self[block].preds.len();
        for phi in self.phis_now(block).collect::<Vec<_>>() {
            self.push_operand(phi, incoming(self, phi));
            self.journal.push(Change::Incoming { phi, slot, old: None });
        }
        self.function[block].preds.push(pred);
        self.index_pred(block, slot);
        self.journal.push(Change::Pred { block, slot, old: None });
    }

    /// The last predecessor takes its slot, so that this takes no longer in a join of many edges.
    pub(super) fn remove_pred(&mut self, block: Block, pred: Block) {
        let Some(slot) = self.pred_index(block, pred) else { return };
        let mut unused = Vec::new();
        for phi in self.phis_now(block).collect::<Vec<_>>() {
            let last = self.pop_operand(phi);
            let is_last = slot == self[phi].args.len();
            let old = if is_last { last } else { self.swap_operand(phi, slot, last) };
            self.journal.push(Change::Incoming { phi, slot, old: Some(old) });
            unused.push(old);
        }
        self.function[block].preds.swap_remove(slot);
        self.index_pred(block, slot);
        self.journal.push(Change::Pred { block, slot, old: Some(pred) });
        unused.into_iter().for_each(|value| self.remove_if_unused(value));
    }

    /// The edges into `block` that came from `old` now come from `new`.
    pub(super) fn rename_pred(&mut self, block: Block, old: Block, new: Block) {
        if let Some(slot) = self.pred_index(block, old) {
            self.function[block].preds[slot] = new;
            self.index_pred(block, slot);
            self.journal.push(Change::PredRenamed { block, slot, old });
        }
    }

    pub(super) fn index_pred(&mut self, block: Block, slot: usize) {
        if let Some(&pred) = self.function[block].preds.get(slot).filter(|_| slot >= SEARCHED_PREDS)
        {
            self.slots.insert((block, pred), slot);
        }
    }

    pub(super) fn push_operand(&mut self, phi: Value, value: Value) {
        self.function[phi].args.push(value);
        self.uses.link(&self.function, phi, self.function[phi].args.len() - 1);
    }

    pub(super) fn pop_operand(&mut self, phi: Value) -> Value {
        self.uses.unlink(&self.function, phi, self.function[phi].args.len() - 1);
        self.function[phi].args.pop().expect("it has one for each predecessor")
    }

    /// Deletes a block that nothing reaches, with its instructions and the edges that leave it.
    pub(super) fn delete_block(&mut self, block: Block) {
        self[block].succs.clone().into_iter().for_each(|succ| self.remove_pred(succ, block));
        let members = self.members(block);
        members.iter().for_each(|&value| self.remove(value));
        let old = std::mem::take(&mut self.function[block]).into();
        self.journal.push(Change::BlockDeleted { block, old });
        for value in members {
            self[value].args.clone().into_iter().for_each(|arg| self.remove_if_unused(arg));
        }
    }
}
