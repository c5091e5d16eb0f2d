//! How likely each edge is: by branch weights where there are any, else by what its target is like,
//! else by the branch's condition. The figures are those of LLVM's `BranchProbabilityInfo`, so that
//! eggopt and the back end agree on what is hot.

use std::ops::Range;

use index_vec::{IndexVec, index_vec};

use super::heuristics::{chance_of_true, undoes_its_condition};
use super::rarity::{NEVER, RARE, Rarity, USUAL};
use crate::ir::{Block, Cfg, Function};

/// The least probability that LLVM tells from zero.
pub(super) const LEAST: f64 = 1.0 / (1_u64 << 31) as f64;
/// How often a loop goes round if nothing says otherwise.
pub(super) const LOOP_TRIPS: f64 = 32.0;

/// What a probability rests on, from the weakest to the strongest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Evidence {
    /// A static estimate.
    Guess,
    /// Weights that no profile stands behind, such as those of `llvm.expect`.
    Hint,
    /// The weights of a profile. A block with no choice of successor counts as this too.
    Measured,
}

#[derive(Clone, Debug)]
pub(super) struct Probabilities {
    /// Where in `edges` those of each block are.
    blocks: IndexVec<Block, (Range<usize>, Evidence)>,
    edges: Vec<f64>,
}

impl Probabilities {
    pub fn new(function: &Function, cfg: &Cfg) -> Self {
        let rarity = Rarity::new(function, cfg);
        let estimator = Estimator { function, cfg, rarity, tangles: tangles(function, cfg) };
        let mut blocks = index_vec![(0..0, Evidence::Measured); function.blocks.len()];
        let mut edges = Vec::with_capacity(2 * cfg.order.len());
        for &block in &cfg.order {
            let start = edges.len();
            edges.resize(start + function[block].succs.len(), 1.0);
            let evidence = estimator.weigh(block, &mut edges[start..]);
            normalize(&mut edges[start..]);
            blocks[block] = (start..edges.len(), evidence);
        }
        Self { blocks, edges }
    }

    pub fn of(&self, block: Block) -> &[f64] {
        &self.edges[self.blocks[block].0.clone()]
    }

    /// For one edge. The others share the rest as they did.
    pub fn set(&mut self, block: Block, side: usize, chance: f64) {
        let edges = &mut self.edges[self.blocks[block].0.clone()];
        edges[side] = 0.0;
        let others: f64 = edges.iter().sum();
        let each = (edges.len() as f64 - 1.0).recip();
        let share = |old: f64| if others > 0.0 { old / others } else { each };
        edges.iter_mut().for_each(|it| *it = (1.0 - chance) * share(*it));
        edges[side] = chance;
    }

    pub fn evidence(&self, block: Block) -> Evidence {
        self.blocks[block].1
    }

    pub fn edge_count(&self) -> usize {
        self.edges.len()
    }
}

fn normalize(weights: &mut [f64]) {
    let (total, even) = (weights.iter().sum::<f64>(), (weights.len() as f64).recip());
    weights.iter_mut().for_each(|it| *it = if total > 0.0 { *it / total } else { even });
}

struct Estimator<'a> {
    function: &'a Function,
    cfg: &'a Cfg,
    rarity: Rarity,
    tangles: IndexVec<Block, Option<Block>>,
}

impl Estimator<'_> {
    /// Weighs each of the block's edges against the others. They come in equal.
    fn weigh(&self, block: Block, weights: &mut [f64]) -> Evidence {
        let data = &self.function[block];
        if weights.len() < 2 {
            return Evidence::Measured;
        }
        if data.weights.len() == weights.len() {
            self.by_metadata(block, weights);
            let is_measured =
                self.function.traits.entry_count.is_some() && !data.has_expected_weights;
            return if is_measured { Evidence::Measured } else { Evidence::Hint };
        }
        if !self.by_targets(block, weights) {
            match chance_of_true(self.function, block) {
                Some(chance) => weights.copy_from_slice(&[chance, 1.0 - chance]),
                None => weights.fill(1.0),
            }
        }
        Evidence::Guess
    }

    /// An edge to a bare `unreachable` is not taken, whatever its weight says.
    fn by_metadata(&self, block: Block, weights: &mut [f64]) {
        let data = &self.function[block];
        let has_weight = data.weights.iter().any(|&weight| weight > 0);
        let is_possible = |&succ: &Block| self.rarity.of_edge(self.cfg, block, succ) != Some(NEVER);
        let given = || data.succs.iter().map(is_possible).zip(&data.weights);
        let has_possible_weight = has_weight && given().any(|(possible, &it)| possible && it > 0);
        for (weight, (is_possible, &given)) in weights.iter_mut().zip(given()) {
            let given = if has_possible_weight { given } else { 1 };
            *weight = if is_possible { given.into() } else { 0.0 };
        }
    }

    /// Whether any of the targets is rare, or is outside the block's loop.
    fn by_targets(&self, block: Block, weights: &mut [f64]) -> bool {
        let mut tells = false;
        for (slot, &succ) in self.function[block].succs.iter().enumerate() {
            let mut weight = self.rarity.of_edge(self.cfg, block, succ);
            let mut divide = |by: u32| {
                weight = Some(weight.unwrap_or(USUAL)).map(|it| (it / by).max(it.min(RARE)));
            };
            if self.leaves_cycle(block, succ) {
                divide(LOOP_TRIPS as u32 - 1);
            }
            if undoes_its_condition(self.function, self.cfg, block, slot) {
                divide(2);
            }
            tells |= weight.is_some();
            weights[slot] = weight.unwrap_or(USUAL).into();
        }
        tells && weights.iter().any(|&weight| weight > 0.0)
    }

    fn leaves_cycle(&self, from: Block, to: Block) -> bool {
        match self.cfg.loop_of(from) {
            Some(header) => !self.cfg.loop_contains(header, to),
            None => {
                self.tangles.get(from).is_some_and(|&it| it.is_some() && it != self.tangles[to])
            }
        }
    }
}

/// For each block on a cycle, the first of its strongly connected component, by Kosaraju's
/// algorithm. Empty if all cycles are loops.
fn tangles(function: &Function, cfg: &Cfg) -> IndexVec<Block, Option<Block>> {
    if !cfg.irreducible {
        return IndexVec::new();
    }
    let mut tangles = index_vec![None; function.blocks.len()];
    let mut work: Vec<Block> = Vec::new();
    for &first in cfg.order.iter().filter(|&&block| cfg.is_cycle_entry(block)) {
        if tangles[first].is_none() {
            work.extend(&function[first].preds);
        }
        while let Some(block) = work.pop() {
            let is_later = cfg.is_reachable(block) && cfg.rank(block) >= cfg.rank(first);
            if is_later && tangles[block].is_none() {
                tangles[block] = Some(first);
                work.extend(&function[block].preds);
            }
        }
    }
    tangles
}
