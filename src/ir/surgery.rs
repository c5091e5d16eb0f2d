//! Edits to the CFG that keep predecessor lists and phis in step.

use super::{Block, BlockData, Cfg, Flags, Function, Inst, Op, Type, Value};

impl Function {
    /// A block with no instructions yet; it counts as deleted until it has a terminator.
    pub fn add_block(&mut self) -> Block {
        self.blocks.push(BlockData::default());
        Block::new(self.blocks.len() - 1)
    }

    /// Puts a new instruction at `index` in the block.
    pub fn insert(&mut self, block: Block, index: usize, inst: Inst) -> Value {
        let value = self.push(Inst { block: Some(block), ..inst });
        self[block].insts.insert(index, value);
        value
    }

    /// Moves a pure instruction to just before a block's terminator.
    pub fn move_to_end(&mut self, value: Value, block: Block) {
        let inst = &mut self[value];
        // Where it did not run before, `noundef` could make the behaviour undefined.
        inst.hints.take_if(|hints| hints.imply_ub());
        inst.moved = true;
        if let Some(old) = inst.block.replace(block) {
            self[old].insts.retain(|&other| other != value);
        }
        let insts = &mut self[block].insts;
        insts.insert(insts.len() - 1, value);
    }

    /// Gives each value's uses to its heir, which may have an heir in turn, and deletes dead code.
    pub fn replace_all(&mut self, replacements: &[(Value, Value)]) {
        let mut heirs: Vec<Option<Value>> = vec![None; self.values.len()];
        replacements.iter().for_each(|&(old, new)| heirs[old.index()] = Some(new));
        for &(old, _) in replacements {
            let chain: Vec<Value> =
                std::iter::successors(Some(old), |value| heirs[value.index()]).collect();
            let (&last, links) = chain.split_last().expect("the chain starts with the old value");
            links.iter().for_each(|link| heirs[link.index()] = Some(last));
            self.replacements.push((old, last));
        }
        for arg in self.values.iter_mut().flat_map(|inst| &mut inst.args) {
            *arg = heirs[arg.index()].unwrap_or(*arg);
        }
        self.delete_dead_code();
    }

    /// Gives the block a new terminator. The caller brings the successors' `preds` up to date.
    pub fn set_terminator(&mut self, block: Block, op: Op, args: &[Value], succs: &[Block]) {
        let mut inst = Inst::new(op, Type::VOID, Flags::NONE, args);
        if let Some(old) = self[block].insts.pop() {
            inst.origin = Some(self.origin_of(old));
            self[old].block = None;
        }
        self.insert(block, self[block].insts.len(), inst);
        let data = &mut self[block];
        data.succs = succs.to_vec();
        data.cases.clear();
        data.weights.clear();
    }

    /// Makes `pred` a predecessor of `block`; `incoming` gives each phi's value on that edge.
    pub fn add_pred(
        &mut self,
        block: Block,
        pred: Block,
        mut incoming: impl FnMut(&mut Self, Value) -> Value,
    ) {
        for phi in self.phis(block).collect::<Vec<_>>() {
            let value = incoming(self, phi);
            self[phi].args.push(value);
        }
        self[block].preds.push(pred);
    }

    pub fn remove_pred(&mut self, block: Block, pred: Block) {
        if let Some(index) = self.pred_index(block, pred) {
            self[block].preds.remove(index);
            for phi in self.phis(block).collect::<Vec<_>>() {
                self[phi].args.remove(index);
            }
        }
    }

    /// The edges into `block` that came from `old` now come from `new`.
    pub fn rename_pred(&mut self, block: Block, old: Block, new: Block) {
        if let Some(index) = self.pred_index(block, old) {
            self[block].preds[index] = new;
        }
    }

    /// Ends the block with a jump to one of its successors, and drops its other edges.
    pub fn keep_only_edge(&mut self, block: Block, target: Block) {
        for succ in self[block].succs.clone() {
            if succ != target {
                self.remove_pred(succ, block);
            }
        }
        self.set_terminator(block, Op::Jump, &[], &[target]);
    }

    /// Deletes a block that no live block leads to.
    pub fn delete_block(&mut self, block: Block) {
        for succ in self[block].succs.clone() {
            self.remove_pred(succ, block);
        }
        for value in std::mem::take(&mut self[block]).insts {
            self[value].block = None;
        }
    }

    pub fn delete_unreachable_blocks(&mut self) {
        let cfg = Cfg::new(self);
        for block in self.live_blocks().collect::<Vec<_>>() {
            if !cfg.is_reachable(block) {
                self.delete_block(block);
            }
        }
    }

    /// Deletes what the skeleton does not need, dead cycles of phis included.
    pub fn delete_dead_code(&mut self) {
        let mut live = vec![false; self.values.len()];
        let mut work: Vec<Value> =
            self.insts().filter(|&value| !self.is_removable(value)).collect();
        while let Some(value) = work.pop() {
            if !std::mem::replace(&mut live[value.index()], true) {
                work.extend(&self[value].args);
            }
        }
        for block in &mut self.blocks {
            block.insts.retain(|value| live[value.index()]);
        }
        for (inst, live) in self.values.iter_mut().zip(live) {
            inst.block = inst.block.filter(|_| live);
        }
    }
}
