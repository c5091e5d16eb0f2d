//! Copies blocks, and leads edges elsewhere. Jump threading, peeling and unrolling are made of these.
//!
//! A copy branches with the same weights as its original, so the two together run as often as the
//! original did. Whoever knows better says so with [`Editor::set_weights`].

use rustc_hash::{FxHashMap, FxHashSet};

use super::change::{Change, Position};
use super::state::{Editor, SPACING};
use crate::ir::{Args, Block, BlockData, Constant, EffectKind, Inst, Op, Support, Value};

/// What stands for each block and instruction in one copy.
#[derive(Default)]
pub struct BlockCopy {
    blocks: FxHashMap<Block, Block>,
    values: FxHashMap<Value, Value>,
}

impl BlockCopy {
    /// A block that was not copied stands for itself.
    pub fn block(&self, original: Block) -> Block {
        self.blocks.get(&original).copied().unwrap_or(original)
    }

    /// A value that was not copied stands for itself.
    pub fn value(&self, original: Value) -> Value {
        self.values.get(&original).copied().unwrap_or(original)
    }
}

/// A second one of these would mean something else, or be invalid.
const UNIQUE_INTRINSICS: [&str; 4] =
    ["llvm.experimental.noalias.scope.decl", "llvm.localescape", "llvm.gcroot", "llvm.coro."];

impl Editor {
    /// Whether an instruction may have a twin, which runs on some of the paths in its place.
    pub fn may_copy(&self, value: Value) -> bool {
        use EffectKind::*;
        let Some(effect) = self.effect(value) else { return true };
        let is_unique = |name: &str| UNIQUE_INTRINSICS.iter().any(|start| name.starts_with(start));
        // Inline assembly may define a label.
        let is_opaque = |&callee: &Value| match self[callee].op {
            Op::Constant(id) => self.tables.constants[id] == Constant::Opaque,
            _ => false,
        };
        let attributes = effect.attributes;
        match effect.kind {
            // A copy is built anew, and would lose that metadata.
            Load | Store => !self[value].has_attributes(|it| it.has_unknown_metadata),
            Atomic | Computation => true,
            Call | Assume | Marker => {
                !(attributes.convergent
                    || attributes.noduplicate
                    || attributes.support == Support::Unknown
                    || effect.intrinsic.as_deref().is_some_and(is_unique)
                    || self[value].args.last().is_some_and(is_opaque))
            }
            Other => !self.is_terminator(value),
            Invoke | Alloca | Pad => false,
        }
    }

    pub fn may_copy_block(&self, block: Block) -> bool {
        !self.traits.fixed_cfg
            && block != Block::ENTRY
            && self.members(block).into_iter().all(|value| self.may_copy(value))
    }

    /// Makes `count` copies of the blocks. Within a copy, edges between the blocks stay in that copy,
    /// and those that leave them go where the original's do. Nothing enters a copy until `connect`
    /// redirects edges.
    ///
    /// While `connect` runs, a value and its copies are one variable, and any of them may be named
    /// for the one that ran last; nothing is deleted for being unused. Afterwards the blocks that
    /// nothing reaches go, SSA is repaired, phis with one input go, and a block that is no longer a
    /// latch loses its loop metadata. So some of what the copies name may be deleted by then.
    pub fn copy_blocks(
        &mut self,
        blocks: &[Block],
        count: usize,
        connect: impl FnOnce(&mut Self, &[BlockCopy]) -> Option<()>,
    ) -> Option<Vec<BlockCopy>> {
        blocks.iter().all(|&block| self.may_copy_block(block)).then_some(())?;
        self.reshape();
        let originals: Vec<Value> = blocks.iter().flat_map(|&block| self.members(block)).collect();
        let copies = self.sparing_unused(|editor| {
            let copies: Vec<BlockCopy> = (0..count).map(|_| editor.copy_once(blocks)).collect();
            connect(editor, &copies)?;
            editor.remove_unreachable_blocks();
            for &value in &originals {
                let copies = copies.iter().map(|copy| copy.value(value));
                editor.repair_ssa(&[value].into_iter().chain(copies).collect::<Vec<_>>())?;
            }
            Some(copies)
        })?;
        let copied = copies.iter().flat_map(|copy| blocks.iter().map(|&block| copy.block(block)));
        for block in blocks.iter().copied().chain(copied) {
            self.remove_lone_phis(block);
            let goes_back = |&succ: &Block| self.may_go_back(block, succ);
            if self[block].has_loop_hints && !self[block].succs.iter().any(goes_back) {
                self.drop_loop_hints(block)?;
            }
        }
        self.remove_dead_code();
        Some(copies)
    }

    fn copy_once(&mut self, blocks: &[Block]) -> BlockCopy {
        let mut copy = BlockCopy::default();
        blocks.iter().for_each(|&block| _ = copy.blocks.insert(block, self.add_empty_block()));
        let first = self.values.len();
        for &block in blocks {
            self.copy_block(block, &mut copy);
        }
        // Only now does each operand have its copy.
        for user in (first..self.values.len()).map(Value::new) {
            for slot in 0..self[user].args.len() {
                if let Some(&new) = copy.values.get(&self[user].args[slot]) {
                    self.set_operand(user, slot, new);
                }
            }
        }
        self.journal.push(Change::Copied(first..self.values.len()));
        for &block in blocks {
            let mut seen = FxHashSet::default();
            for succ in self[block].succs.clone() {
                if !copy.blocks.contains_key(&succ) && seen.insert(succ) {
                    let slot = self.pred_index(succ, block).expect("a successor lists the block");
                    let input = |editor: &Self, phi: Value| copy.value(editor[phi].args[slot]);
                    self.add_pred(succ, copy.block(block), input);
                }
            }
        }
        copy
    }

    fn copy_block(&mut self, block: Block, copy: &mut BlockCopy) {
        let (new, old) = (copy.block(block), self[block].clone());
        let is_inside = |&slot: &usize| copy.blocks.contains_key(&old.preds[slot]);
        let slots: Vec<usize> = (0..old.preds.len()).filter(is_inside).collect();
        slots.iter().for_each(|&slot| self.add_pred(new, copy.block(old.preds[slot]), |_, it| it));
        let mut insts = Vec::new();
        let others = self.members(block).into_iter().filter(|&value| self[value].op != Op::Phi);
        for value in self.phis_now(block).chain(others).collect::<Vec<_>>() {
            let origin = Some(self.origin_of(value));
            let mut inst = Inst { origin, moved: false, ..self[value].clone() };
            let mut at = Position::start(new);
            match inst.op {
                Op::Phi => inst.args = slots.iter().map(|&slot| inst.args[slot]).collect(),
                _ => at.order = (insts.len() as u64 + 1) * SPACING,
            }
            inst.args.iter_mut().for_each(|arg| *arg = copy.value(*arg));
            let twin = self.push(inst, Some(at));
            insts.extend((at.order > 0).then_some(twin));
            copy.values.insert(value, twin);
        }
        let succs = old.succs.iter().map(|&succ| copy.block(succ)).collect();
        let preds = std::mem::take(&mut self.function[new].preds);
        self.function[new] = BlockData { insts, preds, succs, has_records: false, ..old };
    }

    /// What the block's phis take from a predecessor, in the order of [`Self::phis_now`]. A copy has
    /// its phis in the same order.
    pub fn phi_inputs(&self, block: Block, pred: Block) -> Option<Args> {
        let slot = self.pred_index(block, pred)?;
        Some(self.phis_now(block).map(|phi| self[phi].args[slot]).collect())
    }

    /// Leads one edge of a jump, a branch or a switch to `to`, whose phis take `inputs` from it. If
    /// `from` leads there already with other inputs, a new block goes between.
    ///
    /// Outside [`Self::copy_blocks`] the caller answers for dominance and for blocks that are no longer
    /// reached, and an edge that may be a back edge with loop metadata is refused.
    pub fn redirect_edge(
        &mut self,
        from: Block,
        side: usize,
        to: Block,
        inputs: &[Value],
    ) -> Option<()> {
        let (last, old) = (self.terminator(from), *self[from].succs.get(side)?);
        let is_plain = matches!(self[last].op, Op::Jump | Op::Branch | Op::Switch);
        let moves_hints = self[from].has_loop_hints
            && !self.spares_unused
            && (self.may_go_back(from, old) || self.may_go_back(from, to));
        (is_plain && !moves_hints && !self.traits.fixed_cfg && to != Block::ENTRY).then_some(())?;
        (inputs.len() == self.phis_now(to).count()).then_some(())?;
        self.reshape();
        let differ = |known: Args| !known.iter().zip(inputs).all(|(&a, &b)| self.same(a, b));
        let (mut source, mut target) = (from, to);
        if self.phi_inputs(to, from).is_some_and(differ) {
            (!self[from].has_loop_hints).then_some(())?;
            source = self.add_jump_block(last, to);
            self.add_pred(source, from, |_, phi| phi);
            target = source;
        }
        if self.pred_index(to, source).is_none() {
            let mut inputs = inputs.iter().copied();
            self.add_pred(to, source, |_, phi| inputs.next().unwrap_or(phi));
        }
        self.set_succ(from, side, target);
        if !self[from].succs.contains(&old) {
            self.remove_pred(old, from);
        }
        Some(())
    }

    /// Leads every edge from `from` to `old` to `new`, which is another copy of the same block, with
    /// the same inputs for its phis.
    pub fn redirect_to_copy(&mut self, from: Block, old: Block, new: Block) -> Option<()> {
        let inputs = self.phi_inputs(old, from)?;
        let is_plain = matches!(self[self.terminator(from)].op, Op::Jump | Op::Branch | Op::Switch);
        (is_plain && self.spares_unused && self.pred_index(new, from).is_none()).then_some(())?;
        self.reshape();
        let mut inputs = inputs.into_iter();
        self.add_pred(new, from, |_, phi| inputs.next().unwrap_or(phi));
        self.retarget(from, old, new);
        self.remove_pred(old, from);
        Some(())
    }

    /// For a latch of a loop that an edit turns into another.
    pub fn drop_loop_hints(&mut self, block: Block) -> Option<()> {
        match self[block].has_loop_hints {
            true => self.renew_terminator(block, None, |exit| exit.has_loop_hints = false),
            false => Some(()),
        }
    }

    /// For a loop whose latch is now `to`, as after a rotation.
    pub fn move_loop_hints(&mut self, from: Block, to: Block) -> Option<()> {
        if from != to && self[from].has_loop_hints {
            (!self[to].has_loop_hints).then_some(())?;
            let owner = Some(self.terminator(from));
            self.renew_terminator(to, owner, |exit| exit.has_loop_hints = true)?;
            self.drop_loop_hints(from)?;
        }
        Some(())
    }

    /// As [`Self::bypass`], for the source of a back edge. Its predecessor becomes the latch, unless it is one.
    pub fn bypass_latch(&mut self, latch: Block) -> Option<()> {
        let (&[pred], header) = (&self[latch].preds[..], self.jump_target(latch)?) else {
            return None;
        };
        let is_latch = self[pred].succs.iter().any(|&succ| self.may_go_back(pred, succ));
        (self.size(latch) == 1 && !is_latch && !self.traits.fixed_cfg).then_some(())?;
        let (owner, has_hints) = (self.terminator(latch), self[latch].has_loop_hints);
        self.renew_terminator(pred, has_hints.then_some(owner), |exit| {
            exit.has_loop_hints = has_hints
        })?;
        self.preserving_cfg(|editor| {
            editor.spoil_cfg();
            editor.rename_pred(header, latch, pred);
            editor.retarget(pred, latch, header);
            editor.delete_block(latch);
        });
        Some(())
    }

    /// Says how often each edge of a branch or a switch is taken, relative to the others.
    pub fn set_weights(&mut self, block: Block, shares: &[f64]) -> Option<()> {
        (shares.len() == self[block].succs.len() && shares.len() > 1).then_some(())?;
        self.spoil_cfg();
        self.renew_terminator(block, None, |exit| exit.weights = super::blocks::weights(shares))
    }

    /// The same for a branch, by the chance of one edge.
    pub fn set_chance(&mut self, block: Block, side: usize, chance: f64) -> Option<()> {
        let shares = if side == 0 { [chance, 1.0 - chance] } else { [1.0 - chance, chance] };
        self.set_weights(block, &shares.map(|share| share * f64::from(1 << 30)))
    }

    /// Replaces the phis of a block that has one predecessor.
    pub fn remove_lone_phis(&mut self, block: Block) {
        if self[block].preds.len() == 1 {
            let phis: Vec<Value> = self.phis_now(block).collect();
            phis.into_iter().for_each(|phi| self.replace(phi, self[phi].args[0]));
        }
    }
}
