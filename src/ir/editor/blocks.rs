//! Edits of the CFG. After each, a block that is left runs as often as before, by the weights.
//!
//! Loop metadata is on the terminators of a loop's latches, and may promise that the loop ends. An
//! edit that would drop it, or put it on the back edge of another loop, is refused.

use super::change::{Change, Position};
use super::state::{Editor, SPACING};
use crate::ir::{Args, Block, BlockData, EffectKind, Op, Type, Value};

/// Tests that choose one of a terminator's edges.
pub enum Decision {
    /// An index into the block's successors.
    Edge(usize),
    /// A condition, and what follows if it holds and if it fails.
    Test(Value, Box<[Decision; 2]>),
}

impl Decision {
    fn edges(&self) -> Vec<usize> {
        match self {
            Self::Edge(side) => vec![*side],
            Self::Test(_, arms) => arms.iter().flat_map(Self::edges).collect(),
        }
    }
}

fn exit(succs: &[Block], weights: &[u32]) -> BlockData {
    BlockData { succs: succs.into(), weights: weights.into(), ..BlockData::default() }
}

/// Weights in the proportions of the shares. Those that fit stay as they are.
pub(super) fn weights(shares: &[f64]) -> Vec<u32> {
    let scale = (shares.iter().copied().fold(0.0, f64::max) / f64::from(u32::MAX)).max(1.0);
    shares.iter().map(|share| (share / scale).round() as u32).collect()
}

impl Editor {
    /// Runs edits that delete blocks but leave the dominators, loops and frequencies of the others
    /// as they are, without computing those again.
    pub fn preserving_cfg<T>(&mut self, edit: impl FnOnce(&mut Self) -> T) -> T {
        self.cfg();
        self.preserves_cfg = true;
        let result = edit(self);
        self.preserves_cfg = false;
        result
    }

    /// Whether an edge from a block with loop metadata may close a loop. Most edits make no cycle,
    /// so the input's dominators mostly tell.
    pub(super) fn may_go_back(&self, from: Block, to: Block) -> bool {
        if self.spares_unused {
            // Copies are being connected, and their loop metadata is put right afterwards.
            return true;
        }
        let is_known = self.first_cfg.knows(from) && !self.is_reshaped;
        let cfg = if is_known { &self.first_cfg } else { self.cfg() };
        cfg.knows(from) && cfg.knows(to) && (cfg.irreducible || cfg.dominates(to, from))
    }

    /// Where the block leads, if it ends in a jump.
    pub fn jump_target(&self, block: Block) -> Option<Block> {
        (self[self.terminator(block)].op == Op::Jump).then(|| self[block].succs[0])
    }

    /// Makes a branch or a switch a jump along one of its edges, and deletes the blocks that this
    /// leaves without a predecessor. Either its operand is a constant, or all edges do the same.
    pub fn fold_branch(&mut self, block: Block, side: usize) -> Option<()> {
        let (succs, has_hints) = (self[block].succs.clone(), self[block].has_loop_hints);
        let target = succs[side];
        // Two ways back to one header are two loops, and the metadata is for one of them.
        let is_own = |&arm: &Block| self[arm].preds.len() == 1;
        let leads_to_hints = |&succ: &Block| {
            let next = |&arm: &Block| self.jump_target(arm).filter(is_own);
            let arm = std::iter::successors(Some(succ).filter(is_own), next);
            has_hints || arm.take(self.blocks.len()).any(|arm| self[arm].has_loop_hints)
        };
        let is_decided = self[self[self.terminator(block)].args[0]].op.is_constant();
        let merges_ways = !is_decided && succs.iter().any(|&succ| succ != target);
        if self.traits.fixed_cfg || (merges_ways && succs.iter().any(leads_to_hints)) {
            return None;
        }
        let has_loop_hints = has_hints && self.may_go_back(block, target);
        self.spoil_cfg();
        self.set_terminator(
            block,
            Op::Jump,
            &[],
            BlockData { has_loop_hints, ..exit(&[target], &[]) },
        );
        self.drop_edges(block, succs);
        Some(())
    }

    /// Takes `block` from the predecessors of those that it no longer leads to.
    fn drop_edges(&mut self, block: Block, mut former: Vec<Block>) {
        former.retain(|succ| !self[block].succs.contains(succ));
        former.iter().for_each(|&succ| self.remove_pred(succ, block));
        while let Some(succ) = former.pop() {
            if self[succ].preds.is_empty() && self.size(succ) > 0 {
                former.extend(&self[succ].succs);
                self.delete_block(succ);
            }
        }
    }

    /// A cycle keeps its predecessors when the last edge into it goes, so this must follow a fold.
    pub fn remove_unreachable_blocks(&mut self) {
        let lost: Vec<Block> =
            self.live_blocks().filter(|&it| !self.cfg().is_reachable(it)).collect();
        lost.into_iter().for_each(|block| self.delete_block(block));
    }

    /// Leads the one predecessor of a block with nothing but a jump straight to where that goes.
    pub fn bypass(&mut self, block: Block) -> Option<()> {
        let &[pred] = &self[block].preds[..] else { return None };
        let join =
            self.jump_target(block).filter(|&join| join != block && self.size(block) == 1)?;
        let is_plain = matches!(self[self.terminator(pred)].op, Op::Jump | Op::Branch | Op::Switch);
        let moves_hints = self[block].has_loop_hints
            || (self[pred].has_loop_hints && self.may_go_back(pred, join));
        (is_plain && !moves_hints && !self.traits.fixed_cfg).then_some(())?;
        if self.pred_index(join, pred).is_some() && !self.has_same_incoming(join, pred, block) {
            return None;
        }
        self.spoil_cfg();
        if self.pred_index(join, pred).is_none() {
            self.rename_pred(join, block, pred);
        }
        self.retarget(pred, block, join);
        self.delete_block(block);
        Some(())
    }

    /// Whether each phi of the join takes the same value from both predecessors.
    pub fn has_same_incoming(&self, join: Block, first: Block, second: Block) -> bool {
        let slots = self.pred_index(join, first).zip(self.pred_index(join, second));
        slots.is_some_and(|(first, second)| {
            self.phis_now(join).all(|phi| self.same(self[phi].args[first], self[phi].args[second]))
        })
    }

    /// Appends a block to its one predecessor, if that leads nowhere else.
    pub fn merge_into_pred(&mut self, block: Block) -> Option<()> {
        let &[pred] = &self[block].preds[..] else { return None };
        let is_tied = self.traits.fixed_cfg || self[block].has_records || self[pred].has_loop_hints;
        (self.jump_target(pred).is_some() && !is_tied && !self.has_phis(block)).then_some(())?;
        self.spoil_cfg();
        let (data, start) = (self[block].clone(), self.end_of(pred).order);
        for (index, value) in (0..).zip(self.members(block)) {
            self.relocate(value, Position { block: pred, order: start + index * SPACING });
        }
        data.succs.iter().for_each(|&succ| self.rename_pred(succ, block, pred));
        self.end_with(pred, self.terminator(block), data);
        self.delete_block(block);
        Some(())
    }

    /// Whether new blocks may come between a block and its successors.
    pub fn may_add_blocks(&self, block: Block) -> bool {
        !self.traits.fixed_cfg && !self[block].has_loop_hints
    }

    /// Puts a new block with a jump on one edge of a branch or a switch.
    pub fn split_edge(&mut self, block: Block, side: usize) -> Option<Block> {
        let (old, join) = (self.terminator(block), *self[block].succs.get(side)?);
        let is_plain = matches!(self[old].op, Op::Branch | Op::Switch);
        let moves_hints = self[block].has_loop_hints && self.may_go_back(block, join);
        (is_plain && !moves_hints && !self.traits.fixed_cfg).then_some(())?;
        self.spoil_cfg();
        let between = self.add_jump_block(old, join);
        self.set_succ(block, side, between);
        self.add_pred(between, block, |_, phi| phi);
        self.copy_edge(join, block, between);
        self.drop_edges(block, vec![join]);
        Some(between)
    }

    /// Makes `new` a predecessor of the join, with the values that its phis take from `old`.
    fn copy_edge(&mut self, join: Block, old: Block, new: Block) {
        if let (Some(slot), None) = (self.pred_index(join, old), self.pred_index(join, new)) {
            self.add_pred(join, new, |editor, phi| editor[phi].args[slot]);
        }
    }

    /// Replaces a jump or a switch by branches. Each test must be available at the block's end, and
    /// be neither poison nor undef where it runs.
    pub fn branch_by(&mut self, block: Block, decision: &Decision) -> Option<()> {
        let (&Decision::Test(condition, ref arms), old) = (decision, self[block].clone()) else {
            return None;
        };
        let is_plain = matches!(self[self.terminator(block)].op, Op::Jump | Op::Switch);
        (is_plain && self.may_add_blocks(block)).then_some(())?;
        self.spoil_cfg();
        // An edge that several outcomes take is taken equally often by each, for all that is known.
        let edges = decision.edges();
        let outcomes = |side: usize| edges.iter().filter(|&&it| it == side).count() as f64;
        let share = |(side, &weight): (usize, &u32)| f64::from(weight) / outcomes(side).max(1.0);
        let mut shares: Vec<f64> = old.weights.iter().enumerate().map(share).collect();
        // One edge may stand for all that have its target.
        for side in (0..shares.len()).filter(|side| !edges.contains(side)) {
            if let Some(&twin) = edges.iter().find(|&&it| old.succs[it] == old.succs[side]) {
                shares[twin] += shares[side] / outcomes(twin);
            }
        }
        self.lower_test([block, block], condition, arms, &shares);
        self.drop_edges(block, old.succs);
        self.remove_unreachable_blocks();
        Some(())
    }

    /// Ends `block` with the test. `head` keeps its old terminator until it has its own turn, last.
    fn lower_test(
        &mut self,
        [head, block]: [Block; 2],
        condition: Value,
        arms: &[Decision; 2],
        shares: &[f64],
    ) {
        let succs = arms.each_ref().map(|arm| match arm {
            &Decision::Edge(side) => {
                let succ = self[head].succs[side];
                self.copy_edge(succ, head, block);
                succ
            }
            Decision::Test(condition, arms) => {
                let next = self.add_block(self.terminator(head));
                self.add_pred(next, block, |_, phi| phi);
                self.lower_test([head, next], *condition, arms, shares);
                next
            }
        });
        let weights = match shares {
            [] => self.weights_on(condition, head).map_or(Vec::new(), Vec::from),
            _ => {
                weights(&arms.each_ref().map(|arm| arm.edges().iter().map(|&it| shares[it]).sum()))
            }
        };
        self.set_terminator(block, Op::Branch, &[condition], exit(&succs, &weights));
    }

    /// Ends the block in a jump to the one of `ways`, or in a branch to the two. Each comes with what its
    /// phis take. The block must have led to each before, through blocks without effects.
    pub fn replace_branch(
        &mut self,
        block: Block,
        condition: Value,
        ways: &[(Block, Args)],
        shares: &[f64],
    ) -> Option<()> {
        self.may_add_blocks(block).then_some(())?;
        self.spoil_cfg();
        let former = self[block].succs.clone();
        // Until the last edge is led, a value that has lost one use may be about to get another.
        let replaced = self.sparing_unused(|editor| {
            let mut replaced = Args::new();
            for (target, inputs) in ways {
                replaced.extend(editor.phi_inputs(*target, block).unwrap_or_default());
                editor.remove_pred(*target, block);
                let mut inputs = inputs.iter().copied();
                editor.add_pred(*target, block, |_, phi| inputs.next().unwrap_or(phi));
            }
            replaced
        });
        match ways[..] {
            [(only, _)] => self.set_terminator(block, Op::Jump, &[], exit(&[only], &[])),
            [(yes, _), (no, _)] => self.set_terminator(
                block,
                Op::Branch,
                &[condition],
                exit(&[yes, no], &weights(shares)),
            ),
            _ => return None,
        }
        self.drop_edges(block, former);
        replaced.into_iter().for_each(|value| self.remove_if_unused(value));
        Some(())
    }

    /// Replaces a branch or a switch by a switch on `operand`, which must be neither poison nor undef.
    /// The default and each case take one of the old edges, and share its weight if they take the
    /// same. The weight of an edge that none takes goes to the default.
    pub fn switch_by(
        &mut self,
        block: Block,
        operand: Value,
        default: usize,
        cases: &[(u128, usize)],
    ) -> Option<()> {
        let (last, old) = (self.terminator(block), self[block].clone());
        let is_plain = matches!(self[last].op, Op::Branch | Op::Switch);
        (is_plain && self.may_add_blocks(block)).then_some(())?;
        self.spoil_cfg();
        let sides: Vec<usize> = [default].into_iter().chain(cases.iter().map(|it| it.1)).collect();
        let mut takers = vec![0.0; old.succs.len()];
        sides.iter().for_each(|&side| takers[side] += 1.0);
        let share = |&side: &usize| Some(f64::from(*old.weights.get(side)?) / takers[side]);
        let mut shares: Vec<f64> = sides.iter().filter_map(share).collect();
        for (&weight, _) in old.weights.iter().zip(&takers).filter(|entry| *entry.1 == 0.0) {
            shares[0] += f64::from(weight);
        }
        let exit = BlockData {
            succs: sides.iter().map(|&side| old.succs[side]).collect(),
            cases: cases.iter().map(|case| case.0).collect(),
            weights: weights(&shares),
            has_expected_weights: old.has_expected_weights,
            ..BlockData::default()
        };
        self.set_terminator(block, Op::Switch, &[operand], exit);
        self.set_branchless(self.terminator(block), self[last].branchless);
        self.drop_edges(block, old.succs);
        self.remove_unreachable_blocks();
        Some(())
    }

    /// Moves an instruction and all that follow it to a new block, which its old one jumps to.
    pub fn split_block(&mut self, first: Value) -> Option<Block> {
        let (block, last) = (self[first].block?, self.terminator(self[first].block?));
        let members = self.members(block);
        let (head, tail) = members.split_at(members.iter().position(|&it| it == first)?);
        let is_tied = self[first].op == Op::Phi
            || self[block].phis_only
            || head.iter().any(|&it| self.effect(it).is_some_and(|effect| effect.must_return))
            || tail.iter().any(|&it| {
                matches!(self.effect_kind(it), Some(EffectKind::Pad | EffectKind::Alloca))
            });
        (!is_tied && !self.traits.fixed_blocks).then_some(())?;
        self.spoil_cfg();
        let (new, end) = (self.add_empty_block(), self.position(last));
        let old = self[block].clone();
        for (index, &value) in (1..).zip(tail) {
            self.relocate(value, Position { block: new, order: index * SPACING });
        }
        old.succs.iter().for_each(|&succ| self.rename_pred(succ, block, new));
        self.function[new] = BlockData {
            insts: tail.into(),
            preds: Vec::new(),
            has_records: false,
            is_address_taken: false,
            ..old
        };
        self.add_pred(new, block, |_, phi| phi);
        let (jump, mut exit) = (self.new_terminator(Op::Jump, &[], first, end), exit(&[new], &[]));
        let value = self.swap_exit(block, jump, &mut exit);
        self.journal.push(Change::Terminator { block, value, old: exit.into() });
        Some(new)
    }

    /// Lets the arms of a branch run in turn, as a structurizer does. The edge `side` of `head`,
    /// and the edges from `exits` of the other arm to `join`, go to a new block, which goes on to
    /// the first arm if it was entered from `head`. Each phi of the join gets a twin in that block,
    /// whose last operand, from `head`, is poison. Returns the pairs.
    pub fn add_flow_block(
        &mut self,
        head: Block,
        side: usize,
        exits: &[Block],
        join: Block,
    ) -> Option<Vec<(Value, Value)>> {
        let has_hints =
            exits.iter().any(|&exit| self[exit].has_loop_hints && self.may_go_back(exit, join));
        (!self.traits.fixed_cfg && !has_hints).then_some(())?;
        self.spoil_cfg();
        let (branch, arm) = (self.terminator(head), self[head].succs[side]);
        let flow = self.add_block(branch);
        let start = self.end_of(flow);
        exits.iter().chain([&head]).for_each(|&pred| self.add_pred(flow, pred, |_, phi| phi));
        let mut twins = Vec::new();
        for phi in self.phis_now(join).collect::<Vec<_>>() {
            let inputs = exits.iter().map(|&exit| self.incoming(phi, exit));
            let mut args = inputs.collect::<Option<Vec<Value>>>()?;
            args.push(self.constant(Op::Poison, self[phi].ty));
            twins.push((phi, self.add(Op::Phi, self[phi].ty, &args, phi, start)?));
        }
        let [done, pending] = [0, 1].map(|bit| self.constant(Op::int(bit), Type::BOOL));
        let turns: Vec<Value> = exits.iter().map(|_| done).chain([pending]).collect();
        let is_pending = self.add(Op::Phi, Type::BOOL, &turns, branch, start)?;
        let mut weights = self[head].weights.clone();
        weights.rotate_left(side.min(self[head].weights.len()));
        self.set_terminator(flow, Op::Branch, &[is_pending], exit(&[arm, join], &weights));
        self.set_succ(head, side, flow);
        self.rename_pred(arm, head, flow);
        let mut inputs = twins.iter().map(|pair| pair.1);
        self.add_pred(join, flow, |_, phi| inputs.next().unwrap_or(phi));
        for &exit in exits {
            self.retarget(exit, join, flow);
            self.remove_pred(join, exit);
        }
        Some(twins)
    }
}
