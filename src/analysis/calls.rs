//! Tells whether a call lies between two places, since a value that outlives one needs a saved register.

use index_vec::{IndexVec, index_vec};

use crate::ir::{Block, Editor, Op, Position, Value};

pub struct Calls {
    /// The most calls on a path to the start of each block.
    before_block: IndexVec<Block, u32>,
    /// The order of each call in each block.
    orders: IndexVec<Block, Vec<u64>>,
    tails: IndexVec<Block, bool>,
    /// Some call is no tail call.
    pub need_frame: bool,
}

impl Calls {
    pub fn new(editor: &Editor) -> Self {
        let is_call = |&&value: &&Value| editor.is_call(value);
        let orders_in = |insts: &[Value]| {
            insts.iter().filter(is_call).map(|&call| editor.position(call).order).collect()
        };
        let orders: IndexVec<Block, Vec<u64>> =
            editor.blocks.iter().map(|block| orders_in(&block.insts)).collect();
        let mut before_block: IndexVec<Block, u32> = index_vec![0; orders.len()];
        for &block in editor.cfg().order.iter().filter(|&&block| !orders[block].is_empty()) {
            // A later trip comes after the calls of an earlier one.
            for header in editor.cfg().loops_around(block) {
                if std::mem::replace(&mut before_block[header], 1) == 1 {
                    break;
                }
            }
        }
        for &block in &editor.cfg().order {
            let forward = editor[block]
                .preds
                .iter()
                .filter(|&&pred| editor.cfg().rank(pred) < editor.cfg().rank(block));
            let most = forward.map(|&pred| before_block[pred] + orders[pred].len() as u32).max();
            before_block[block] += most.unwrap_or(0);
        }
        let ends_in_call = |insts: &[Value]| {
            matches!(*insts, [.., call, last] if editor.is_call(call)
                && editor[last].op == Op::Return
                && editor[last].args.iter().all(|&result| result == call))
        };
        let tails: IndexVec<Block, bool> =
            editor.blocks.iter().map(|block| ends_in_call(&block.insts)).collect();
        let need_frame = orders.iter().zip(&tails).any(|(calls, &tail)| calls.len() > tail.into());
        Self { before_block, orders, tails, need_frame }
    }

    /// Whether the block returns what a call has just returned, which makes the call a jump.
    pub fn is_tail(&self, block: Block) -> bool {
        self.tails[block]
    }

    fn before(&self, at: Position) -> u32 {
        self.before_block[at.block]
            + self.orders[at.block].partition_point(|&order| order < at.order) as u32
    }

    pub fn separate(&self, editor: &Editor, value: Value, user: Value) -> bool {
        let defined = editor.position(value);
        let defined = self.before(Position { order: defined.order + 1, ..defined });
        if editor[user].op != Op::Phi {
            return self.before(editor.position(user)) > defined;
        }
        let slot = editor.slot_of(user, value);
        slot.is_some_and(|slot| self.before(editor.use_position(user, slot)) > defined)
    }
}
