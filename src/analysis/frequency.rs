//! How often each block runs, for one call of its function.
//!
//! The branch probabilities make the CFG a Markov chain, and a block's frequency is the expected
//! number of visits to it. So a loop that is left with probability p is scaled by 1/p, as in LLVM's
//! `BlockFrequencyInfo`. The chain is solved by elimination, which is exact for irreducible cycles too.

mod capped;
mod heuristics;
mod probability;
mod rarity;
mod scanning;
#[cfg(test)]
mod tests;

use std::collections::BinaryHeap;
use std::ops::Range;

use index_vec::{IndexVec, index_vec};

pub use self::capped::{FrequencyGuesses, block_frequencies};
pub use self::probability::Evidence;
use self::probability::{LEAST, LOOP_TRIPS, Probabilities};
use self::scanning::{SKIPPED, skips_a_byte};
use super::facts::FactTable;
use super::recurrences::{End, Recurrences};
use crate::ir::{Block, Cfg, Editor, Function, Limit, Op};

/// How often a cycle that has no way out is taken to go round. The figure is LLVM's.
const ENDLESS_TRIPS: f64 = 4096.0;
/// No program runs this long. Stopping here keeps sums of frequencies finite, even in an `f32`.
const MAX_FREQUENCY: f64 = 1e30;
/// Elimination takes a step for each edge and each cycle around it, so it is quadratic in the depth
/// of a nest. This bounds the steps for each edge, of which a function counts as having at least
/// `FEW_EDGES`.
const STEPS_PER_EDGE: Limit = Limit::new("frequency-steps", 64);
const FEW_EDGES: usize = 1024;
/// Beyond that limit, deeper loops count as this deep.
const ROUGH_DEPTH: u32 = 8;

/// It is stale once an edge or its weight changes.
#[derive(Clone, Debug)]
pub struct Frequencies {
    blocks: IndexVec<Block, f64>,
    probabilities: Probabilities,
    evidence: Evidence,
}

impl Frequencies {
    pub fn new(function: &Function, cfg: &Cfg) -> Self {
        Self::of_chain(function, cfg, Probabilities::new(function, cfg))
    }

    /// The same, with two guesses that the back end does not make. A loop without weights that counts
    /// to a constant makes that many trips, and one that scans bytes skips most of them.
    pub fn refined(editor: &Editor) -> Self {
        let (cfg, mut probabilities) = (editor.cfg(), Probabilities::new(editor, editor.cfg()));
        for &header in cfg.order.iter().filter(|&&block| cfg.loop_of(block) == Some(block)) {
            let has_bound = |&&latch: &&Block| {
                let branch = &editor[editor.terminator(latch)];
                let is_test = branch.op == Op::Branch
                    && editor[latch].weights.is_empty()
                    && cfg.loop_of(latch) == Some(header);
                is_test
                    && editor[branch.args[0]]
                        .args
                        .get(1)
                        .is_some_and(|&it| editor.int(it).is_some())
            };
            if editor[header].preds.len() == 2
                && let Some(&latch) = editor[header].preds.iter().find(has_bound)
                && let Some(count) = Recurrences::of(editor, header).trip_count(
                    editor,
                    latch,
                    FactTable::from_slice(&[]),
                )
                && let Some(stays) = count.as_constant().filter(|_| count.end >= End::OrPoison)
            {
                let leaves = (stays as f64 + 1.0).recip();
                let side = usize::from(editor[latch].succs[0] == header);
                probabilities.set(latch, side, leaves);
            }
        }
        for &block in &cfg.order {
            if skips_a_byte(editor, &probabilities, block) {
                probabilities.set(block, 0, probabilities.of(block)[0].max(SKIPPED));
            }
        }
        Self::of_chain(editor, cfg, probabilities)
    }

    fn of_chain(function: &Function, cfg: &Cfg, probabilities: Probabilities) -> Self {
        let chain = Chain { function, cfg, probabilities: &probabilities };
        let mut blocks = chain.solve().unwrap_or_else(|| chain.approximate());
        blocks.iter_mut().for_each(|frequency| *frequency = frequency.min(MAX_FREQUENCY));
        Self { blocks, evidence: chain.evidence(), probabilities }
    }

    /// One for the entry, and zero for a block that is deleted or unreachable.
    pub fn of(&self, block: Block) -> f64 {
        self.blocks[block]
    }

    /// One for each of a reachable block's `succs`. They add up to one.
    pub fn probabilities(&self, block: Block) -> &[f64] {
        self.probabilities.of(block)
    }

    /// Whether the block's switch is guessed to pass over most bytes that its loop reads.
    pub fn skips_a_byte(&self, editor: &Editor, block: Block) -> bool {
        skips_a_byte(editor, &self.probabilities, block)
    }

    /// What the probabilities of a block's edges rest on.
    pub fn evidence_at(&self, block: Block) -> Evidence {
        self.probabilities.evidence(block)
    }

    /// The weakest evidence at any branch that is expected to run.
    pub fn evidence(&self) -> Evidence {
        self.evidence
    }
}

struct Chain<'a> {
    function: &'a Function,
    cfg: &'a Cfg,
    probabilities: &'a Probabilities,
}

/// Part of what leaves a block, and the rank of the block that it goes to. Nothing leads to the
/// entry, so its rank stands for leaving the function.
type Share = (usize, f64);
const OUT: usize = 0;

/// What is known of a block once all later ones, in reverse postorder, are eliminated.
#[derive(Clone, Default)]
struct Row {
    /// The visits to it for each arrival from an earlier block.
    trips: f64,
    /// Which earlier block control comes back to first, if any.
    back: Range<usize>,
    /// How often each later block is arrived at, for one visit to this one.
    onward: Range<usize>,
}

/// Adds up shares by rank, and hands them out from the highest rank down.
struct Accumulator {
    amounts: Vec<Option<f64>>,
    ranks: BinaryHeap<usize>,
}

impl Accumulator {
    fn add(&mut self, (rank, amount): Share) {
        let sum = self.amounts[rank].get_or_insert_with(|| {
            self.ranks.push(rank);
            0.0
        });
        *sum += amount;
    }

    fn pop_from(&mut self, least: usize) -> Option<Share> {
        let rank = *self.ranks.peek().filter(|&&rank| rank >= least)?;
        self.ranks.pop();
        Some((rank, self.amounts[rank].take()?))
    }
}

impl Chain<'_> {
    /// A profile may never have seen a loop end, so no edge counts as impossible.
    fn edges(&self, block: Block) -> impl Iterator<Item = (Block, f64)> {
        let probabilities = self.probabilities.of(block).iter().map(|it| it.max(LEAST));
        self.function[block].succs.iter().copied().zip(probabilities)
    }

    /// `None` if that takes too long, or a frequency overflows.
    fn solve(&self) -> Option<IndexVec<Block, f64>> {
        let (rows, shares) = self.eliminate()?;
        let mut arrivals = vec![0.0; rows.len()];
        let mut frequencies = index_vec![0.0; self.function.blocks.len()];
        arrivals[0] = 1.0;
        for (rank, (row, &block)) in rows.into_iter().zip(&self.cfg.order).enumerate() {
            let frequency = Some(arrivals[rank] * row.trips).filter(|it| it.is_finite())?;
            frequencies[block] = frequency;
            shares[row.onward].iter().for_each(|&(to, share)| arrivals[to] += frequency * share);
        }
        Some(frequencies)
    }

    /// A row for each rank, and the shares that their ranges refer to.
    fn eliminate(&self) -> Option<(Vec<Row>, Vec<Share>)> {
        let (order, edges) = (&self.cfg.order, self.probabilities.edge_count());
        let mut rows = vec![Row { trips: 1.0, ..Row::default() }; order.len()];
        let mut shares: Vec<Share> = Vec::with_capacity(4 * edges);
        let mut sum = Accumulator { amounts: vec![None; order.len()], ranks: BinaryHeap::new() };
        let mut steps = 0;
        for (rank, &block) in order.iter().enumerate().rev() {
            self.edges(block).for_each(|(succ, share)| sum.add((self.cfg.rank(succ), share)));
            let start = shares.len();
            while let Some((later, amount)) = sum.pop_from(rank + 1) {
                shares.push((later, amount));
                let back = &shares[rows[later].back.clone()];
                back.iter().for_each(|&(to, share)| sum.add((to, amount * share)));
                if back.is_empty() {
                    sum.add((OUT, amount));
                }
                steps += back.len();
            }
            let is_in_cycle = sum.pop_from(rank).is_some() && rank != OUT;
            let middle = shares.len();
            shares.extend(std::iter::from_fn(|| sum.pop_from(OUT)));
            let row = &mut rows[rank];
            (row.onward, row.back) = (start..middle, middle..shares.len());
            if is_in_cycle {
                // What leaves is added up. One minus what returns would lose a rare exit to rounding.
                let leaving: f64 = shares[middle..].iter().map(|share| share.1).sum();
                if leaving.is_normal() {
                    row.trips = leaving.recip();
                    shares[middle..].iter_mut().for_each(|share| share.1 /= leaving);
                } else {
                    (row.trips, row.back) = (ENDLESS_TRIPS, 0..0);
                }
            }
            if !STEPS_PER_EDGE.allows(steps / edges.max(FEW_EDGES)) {
                return None;
            }
        }
        Some((rows, shares))
    }

    /// Guesses the trips of each loop, and follows forward edges only.
    fn approximate(&self) -> IndexVec<Block, f64> {
        let cfg = self.cfg;
        let mut reached: IndexVec<Block, f64> = index_vec![0.0; self.function.blocks.len()];
        let mut frequencies = reached.clone();
        for &block in &cfg.order {
            // Loops aside, no block runs more often than one that dominates it.
            let chance = cfg.idom(block).map_or(1.0, |above| reached[block].min(reached[above]));
            let depth = cfg.loop_depth(block).min(ROUGH_DEPTH);
            reached[block] = chance;
            frequencies[block] = chance * LOOP_TRIPS.powi(depth as i32);
            let forward = || self.edges(block).filter(|edge| cfg.rank(edge.0) > cfg.rank(block));
            let total: f64 = forward().map(|edge| edge.1).sum();
            for (succ, share) in forward() {
                let tries = cfg.loop_left(block, succ).map_or(1.0, |_| LOOP_TRIPS);
                reached[succ] += chance * tries * share / total;
            }
        }
        frequencies
    }

    fn evidence(&self) -> Evidence {
        let mut weakest = match self.function.traits.entry_count {
            Some(_) => Evidence::Measured,
            None => Evidence::Hint,
        };
        let mut runs: IndexVec<Block, bool> = index_vec![false; self.function.blocks.len()];
        runs[Block::ENTRY] = true;
        for &block in &self.cfg.order {
            if runs[block] {
                weakest = weakest.min(self.probabilities.evidence(block));
                let edges = self.edges(block).filter(|edge| edge.1 > LEAST);
                edges.for_each(|(succ, _)| runs[succ] = true);
            }
        }
        weakest
    }
}
