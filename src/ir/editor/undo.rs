//! Takes edits back.

use super::change::{Change, OldSchedule};
use super::state::Editor;
use crate::ir::Block;

impl Editor {
    /// Goes back to when the journal had `length` entries.
    pub fn undo_to(&mut self, length: usize) {
        while self.journal.len() > length {
            self.journal.pop().into_iter().for_each(|change| self.undo(change));
        }
    }

    fn undo(&mut self, change: Change) {
        match change {
            Change::Added(value) => {
                match self[value].block {
                    Some(block) => drop(self.arrivals[block].pop()),
                    None => drop(self.constants.remove(&(self[value].op, self[value].ty))),
                }
                self.set_block(value, None);
                self.function.values.pop();
                self.uses.resize(self.function.values.len());
                self.order.pop();
            }
            Change::Operand { user, index, old, .. } => drop(self.swap_operand(user, index, old)),
            Change::Removed { value, block } => self.set_block(value, Some(block)),
            Change::Moved { value, from, moved, located, weights, attributes } => {
                let block = self.position(value).block;
                self.arrivals[block].pop();
                self.set_block(value, Some(from.block));
                let inst = &mut self.function[value];
                (inst.moved, inst.located, inst.weights, inst.attributes) =
                    (moved, located, weights, attributes);
                self.order[value] = from.order;
            }
            Change::Flags { value, old } => self.function[value].flags = old,
            Change::Replaced => drop(self.function.replacements.pop()),
            Change::Incoming { phi, old: None, .. } => drop(self.pop_operand(phi)),
            Change::Incoming { phi, slot, old: Some(old) } => {
                let was_last = slot == self[phi].args.len();
                let last = if was_last { old } else { self.swap_operand(phi, slot, old) };
                self.push_operand(phi, last);
            }
            Change::Pred { block, old: None, .. } => drop(self.function[block].preds.pop()),
            Change::Pred { block, slot, old: Some(old) } => self.restore_pred(block, slot, old),
            Change::PredRenamed { block, slot, old } => {
                self.function[block].preds[slot] = old;
                self.index_pred(block, slot);
            }
            Change::Succ { block, side, old } => self.function[block].succs[side] = old,
            Change::Twinned => drop(self.function.twins.pop()),
            Change::Copied(_) => {}
            Change::Reshaped => self.is_reshaped = false,
            Change::BlockAdded => {
                self.function.blocks.pop();
                self.arrivals.pop();
                self.sizes.pop();
            }
            Change::BlockDeleted { block, old } => self.function[block] = *old,
            Change::Terminator { block, value, mut old } => {
                _ = self.swap_exit(block, value, &mut old)
            }
            Change::Cfg(old) => self.cfg = *old,
            Change::Synced { previous, blocks } => {
                self.synced = previous;
                for OldSchedule { block, insts, arrivals, orders } in blocks {
                    let members = std::mem::replace(&mut self.function[block].insts, insts);
                    members
                        .into_iter()
                        .zip(orders)
                        .for_each(|(value, old)| self.order[value] = old);
                    self.arrivals[block] = arrivals;
                }
            }
        }
    }

    fn restore_pred(&mut self, block: Block, slot: usize, pred: Block) {
        let preds = &mut self.function[block].preds;
        let last = preds.len();
        preds.push(pred);
        preds.swap(slot, last);
        [slot, last].into_iter().for_each(|slot| self.index_pred(block, slot));
    }
}
