//! Sync dependence: where the lanes that part at a branch meet again.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use index_vec::{IndexVec, index_vec};
use rustc_hash::FxHashMap;

use crate::ir::{Block, Cfg, Function, immediate_dominators};

pub struct SyncDependence {
    post_dominator: IndexVec<Block, Option<Block>>,
    /// By header, the blocks that edges out of the loop lead to, once they have been asked for.
    exits: FxHashMap<Block, Vec<Block>>,
    /// For each block, the last branch whose paths came to it.
    seen_from: IndexVec<Block, Option<Block>>,
    /// The same for labelling, with the label.
    labels: IndexVec<Block, Option<(Block, Block)>>,
}

/// What follows from one divergent branch.
#[derive(Default)]
pub struct DivergentBranch {
    /// Blocks that lanes reach over different edges.
    pub joins: Vec<Block>,
    /// The headers of loops that lanes leave on different trips.
    pub loops: Vec<Block>,
    /// How many blocks and edges were looked at.
    pub work: usize,
}

impl SyncDependence {
    pub fn new(function: &Function, cfg: &Cfg) -> Self {
        let exits = FxHashMap::default();
        let (seen_from, labels) =
            (index_vec![None; function.blocks.len()], index_vec![None; function.blocks.len()]);
        Self { post_dominator: post_dominators(function, cfg), exits, seen_from, labels }
    }

    /// The first block that every path from `block` to an exit passes.
    pub fn post_dominator(&self, block: Block) -> Option<Block> {
        self.post_dominator[block]
    }

    /// Labels each path by the edge that it starts with; where two labels meet, a new one starts.
    /// It may be asked once for each branch. The answer is partial if its work reaches the fuel.
    pub fn diverge_at(
        &mut self,
        function: &Function,
        cfg: &Cfg,
        branch: Block,
        fuel: usize,
    ) -> DivergentBranch {
        let mut found = DivergentBranch::default();
        let meeting = self.post_dominator(branch);
        let successors = |from: Block| function[from].succs.iter().map(move |&to| (from, to));
        let is_back = |from: Block, to: Block| cfg.rank(to) <= cfg.rank(from);

        let mut edges: Vec<(Block, Block)> = successors(branch).collect();
        while let Some((from, to)) = edges.pop() {
            let repeats = is_back(from, to);
            found.work += 1;
            if found.work >= fuel {
                return found;
            }
            if Some(to) == meeting
                || (repeats && !cfg.loop_contains(to, branch))
                || self.seen_from[to].replace(branch) == Some(branch)
            {
                continue;
            }
            if repeats {
                found.loops.push(to);
                let exits = self.exits.entry(to).or_insert_with(|| {
                    let succs = cfg.loop_blocks(to).iter().flat_map(|&it| &function[it].succs);
                    let succs = succs.copied().inspect(|_| found.work += 1);
                    succs.filter(|&succ| !cfg.loop_contains(to, succ)).collect()
                });
                found.work += exits.len();
                let exits = exits.iter();
                found.joins.extend(exits.clone());
                edges.extend(exits.map(|&exit| (to, exit)));
            } else {
                edges.extend(successors(to));
            }
        }

        let mut waiting = BinaryHeap::new();
        let mut arrivals: Vec<(Block, Block, Block)> =
            successors(branch).map(|(from, to)| (from, to, to)).collect();
        arrivals.extend(found.joins.iter().map(|&exit| (Block::ENTRY, exit, exit)));
        loop {
            found.work += arrivals.len();
            for (from, to, label) in arrivals.drain(..) {
                if is_back(from, to) && !cfg.loop_contains(to, branch) {
                    continue;
                }
                let known = self.labels[to].filter(|entry| entry.0 == branch);
                let meet = known.is_some_and(|entry| entry.1 != label);
                self.labels[to] = Some((branch, if meet { to } else { label }));
                found.joins.extend(meet.then_some(to));
                if !is_back(from, to) && Some(to) != meeting {
                    waiting.push(Reverse(cfg.rank(to)));
                }
            }
            let Some(Reverse(rank)) = waiting.pop() else { return found };
            while waiting.peek() == Some(&Reverse(rank)) {
                waiting.pop();
            }
            let block = cfg.order[rank];
            let label = self.labels[block].map_or(block, |entry| entry.1);
            arrivals.extend(successors(block).map(|(from, to)| (from, to, label)));
        }
    }
}

/// `None` for a block whose paths end in different exits, or in none.
fn post_dominators(function: &Function, cfg: &Cfg) -> IndexVec<Block, Option<Block>> {
    let exits = cfg.order.iter().copied().filter(|&block| function[block].succs.is_empty());
    let (preds, succs) = (|it: Block| &function[it].preds[..], |it: Block| &function[it].succs[..]);
    immediate_dominators(function.blocks.len(), exits, preds, succs)
}
