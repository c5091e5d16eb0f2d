//! Block order, dominators and loops. Nothing here recurses, so any depth of CFG is safe.

use index_vec::{IndexSlice, IndexVec, index_vec};
use smallvec::SmallVec;

use super::tree::Tree;
use super::{Block, BlockData, Function, Limit, immediate_dominators};

type Blocks = IndexSlice<Block, [BlockData]>;

const UNSEEN: u32 = u32::MAX;
/// One op moves across the bounds of at most this many loops, however deep they are nested.
pub const MAX_LOOPS_CROSSED: Limit = Limit::new("loops-crossed", 64);

/// The shape of a function's control flow. It is stale once an edge changes.
#[derive(Clone, Debug)]
pub struct Cfg {
    /// The reachable blocks in reverse postorder.
    pub order: Vec<Block>,
    rank: IndexVec<Block, u32>,
    dominators: Tree,
    children: IndexVec<Block, SmallVec<[Block; 4]>>,
    /// Below each header are the blocks of its loop, and below the entry those of no loop.
    loops: Tree,
    innermost_loop: IndexVec<Block, Option<Block>>,
    cycle_entry: IndexVec<Block, bool>,
    /// Some cycle has more than one entry, and so is not counted as a loop.
    pub irreducible: bool,
}

impl Cfg {
    pub fn new(function: &Function) -> Self {
        Self::of_blocks(&function.blocks)
    }

    /// Only the edges of the blocks count, so this serves any graph in which none enters the first.
    pub fn of_blocks(blocks: &Blocks) -> Self {
        let (count, order) = (blocks.len(), reverse_postorder(blocks));
        let mut rank: IndexVec<Block, u32> = index_vec![UNSEEN; count];
        (0..).zip(&order).for_each(|(place, &block)| rank[block] = place);
        let idom = immediate_dominators(
            count,
            std::iter::once(Block::ENTRY),
            |block| &blocks[block].succs,
            |block| &blocks[block].preds,
        );
        let dominators = Tree::new(count, &order, |block| idom[block].unwrap_or(Block::ENTRY));
        let mut children: IndexVec<Block, _> = index_vec![SmallVec::new(); count];
        order[1..].iter().for_each(|&block| children[dominators.parent(block)].push(block));
        let Loops { innermost_loop, around, cycle_entry, irreducible } =
            Loops::find(blocks, &order, &rank, &dominators);
        let loops = Tree::new(count, &order, |block| around[block]);
        Self { order, rank, dominators, children, loops, innermost_loop, cycle_entry, irreducible }
    }

    /// Whether the function had the block when this was computed.
    pub fn knows(&self, block: Block) -> bool {
        block.index() < self.rank.len()
    }

    pub fn is_reachable(&self, block: Block) -> bool {
        self.rank[block] != UNSEEN
    }

    /// The block's place in [`Self::order`].
    pub fn rank(&self, block: Block) -> usize {
        self.rank[block] as usize
    }

    pub fn idom(&self, block: Block) -> Option<Block> {
        (block != Block::ENTRY).then(|| self.dominators.parent(block))
    }

    /// The blocks that `block` dominates immediately, in reverse postorder.
    pub fn children(&self, block: Block) -> &[Block] {
        &self.children[block]
    }

    pub fn dominates(&self, above: Block, below: Block) -> bool {
        self.dominators.contains(above, below)
    }

    pub fn strictly_dominates(&self, above: Block, below: Block) -> bool {
        above != below && self.dominates(above, below)
    }

    /// The block's place in an order in which those that it dominates follow it directly.
    pub fn preorder(&self, block: Block) -> u32 {
        self.dominators.number(block)
    }

    /// The nearest dominator of the block that passes the test, or else the entry. Whatever
    /// dominates one that passes must pass too.
    pub fn nearest_dominator(&self, block: Block, test: impl Fn(Block) -> bool) -> Block {
        let failing = self.dominators.highest(block, |above| !test(above));
        failing.map_or(block, |failing| self.dominators.parent(failing))
    }

    pub fn common_dominator(&self, a: Block, b: Block) -> Block {
        self.nearest_dominator(a, |above| self.dominates(above, b))
    }

    /// Whether an edge comes back to the block: it heads a loop, or enters an irreducible cycle.
    pub fn is_cycle_entry(&self, block: Block) -> bool {
        self.cycle_entry[block]
    }

    /// The header of the innermost loop around the block.
    pub fn loop_of(&self, block: Block) -> Option<Block> {
        self.innermost_loop[block]
    }

    /// The headers of the loops around the block, innermost first.
    pub fn loops_around(&self, block: Block) -> impl Iterator<Item = Block> + '_ {
        std::iter::successors(self.loop_of(block), |&header| {
            self.loop_of(self.loops.parent(header))
        })
    }

    pub fn loop_contains(&self, header: Block, block: Block) -> bool {
        self.loop_of(header) == Some(header) && self.loops.contains(header, block)
    }

    /// The blocks of a header's loop, with those of the loops within it.
    pub fn loop_blocks(&self, header: Block) -> &[Block] {
        self.loops.subtree(header)
    }

    /// The blocks of a header's loop, less those of the loops within it. Those are not visited.
    pub fn own_blocks(&self, header: Block) -> impl Iterator<Item = Block> + '_ {
        let blocks = std::iter::once(header).chain(self.loops.children(header));
        blocks.filter(move |&block| self.loop_of(block) == Some(header))
    }

    /// The header of the outermost loop around `from` that is not around `to`.
    pub fn loop_left(&self, from: Block, to: Block) -> Option<Block> {
        self.loops.highest(self.loop_of(from)?, |header| !self.loops.contains(header, to))
    }

    pub fn loop_depth(&self, block: Block) -> u32 {
        self.loop_of(block).map_or(0, |header| self.loops.depth(header))
    }
}

struct Loops {
    innermost_loop: IndexVec<Block, Option<Block>>,
    /// The header of the innermost loop around each block that is not the block's own, or the entry.
    around: IndexVec<Block, Block>,
    cycle_entry: IndexVec<Block, bool>,
    irreducible: bool,
}

impl Loops {
    fn find(
        blocks: &Blocks,
        order: &[Block],
        rank: &IndexVec<Block, u32>,
        dominators: &Tree,
    ) -> Self {
        let mut loops = Self {
            innermost_loop: index_vec![None; blocks.len()],
            around: index_vec![Block::ENTRY; blocks.len()],
            cycle_entry: index_vec![false; blocks.len()],
            irreducible: false,
        };
        // Inner loops come first, and each is then stepped over as a whole.
        let mut outermost: IndexVec<Block, Block> = blocks.indices().collect();
        let mut work = Vec::new();
        for &header in order.iter().rev() {
            for &pred in &blocks[header].preds {
                if (rank[header]..UNSEEN).contains(&rank[pred]) {
                    loops.cycle_entry[header] = true;
                    if dominators.contains(header, pred) {
                        work.push(pred);
                    } else {
                        loops.irreducible = true;
                    }
                }
            }
            if !work.is_empty() {
                loops.innermost_loop[header] = Some(header);
            }
            while let Some(mut block) = work.pop() {
                while outermost[block] != block {
                    outermost[block] = outermost[outermost[block]];
                    block = outermost[block];
                }
                if block == header || rank[block] == UNSEEN {
                    continue;
                }
                (outermost[block], loops.around[block]) = (header, header);
                loops.innermost_loop[block].get_or_insert(header);
                work.extend(&blocks[block].preds);
            }
        }
        loops
    }
}

fn reverse_postorder(blocks: &Blocks) -> Vec<Block> {
    let mut seen: IndexVec<Block, bool> = index_vec![false; blocks.len()];
    let mut order = Vec::new();
    let mut stack = vec![(Block::ENTRY, blocks[0].succs.iter().rev())];
    seen[0] = true;
    while let Some((block, succs)) = stack.last_mut() {
        match succs.find(|succ| !seen[**succ]) {
            Some(&succ) => {
                seen[succ] = true;
                stack.push((succ, blocks[succ].succs.iter().rev()));
            }
            None => {
                order.push(*block);
                stack.pop();
            }
        }
    }
    order.reverse();
    order
}

#[cfg(test)]
mod tests {
    use rand_xoshiro::SplitMix64;
    use rand_xoshiro::rand_core::{Rng, SeedableRng};

    use super::*;

    /// Most edges are short, which makes deep trees and nested loops.
    fn random_graph(seed: u64) -> Vec<BlockData> {
        let mut random = SplitMix64::seed_from_u64(seed);
        let mut below = |bound: usize| random.next_u64() as usize % bound;
        let count = 2 + below(30);
        let mut blocks = vec![BlockData::default(); count];
        for from in 0..count {
            let targets = [(from + 1, 8), (from + below(4), 3), (below(count), 2)];
            for (to, tenths) in targets {
                if (1..count).contains(&to) && below(9) <= tenths {
                    blocks[from].succs.push(Block::new(to));
                    blocks[to].preds.push(Block::new(from));
                }
            }
        }
        blocks
    }

    fn reaches(blocks: &[BlockData], from: Block, to: Block, avoided: Block) -> bool {
        let (mut work, mut seen) = (vec![from], vec![avoided]);
        while let Some(block) = work.pop() {
            if !seen.contains(&block) {
                seen.push(block);
                work.extend(&blocks[block.index()].succs);
            }
        }
        seen[1..].contains(&to)
    }

    #[test]
    fn dominators_and_loops_are_as_their_definitions_say() {
        for seed in 0..300 {
            let blocks = random_graph(seed);
            let cfg = Cfg::of_blocks(IndexSlice::new(&blocks));
            let pairs = || cfg.order.iter().flat_map(|&a| cfg.order.iter().map(move |&b| (a, b)));
            for (a, b) in pairs() {
                assert_eq!(cfg.dominates(a, b), !reaches(&blocks, Block::ENTRY, b, a), "{seed}");
                let mut above = std::iter::successors(Some(a), |&block| cfg.idom(block));
                let common = above.find(|&block| cfg.dominates(block, b));
                assert_eq!(Some(cfg.common_dominator(a, b)), common, "{seed}");

                let mut latches =
                    blocks[a.index()].preds.iter().filter(|&&it| cfg.dominates(a, it));
                let is_inside = latches.any(|&latch| a == b || reaches(&blocks, b, latch, a));
                assert_eq!(cfg.loop_contains(a, b), is_inside, "{seed}");
                let times_own = cfg.own_blocks(a).filter(|&block| block == b).count();
                assert_eq!(times_own, usize::from(cfg.loop_of(b) == Some(a)), "{seed}");
                let left = cfg.loops_around(a).filter(|&header| !cfg.loop_contains(header, b));
                assert_eq!(cfg.loop_left(a, b), left.last(), "{seed}");
                assert_eq!(cfg.loop_depth(a) as usize, cfg.loops_around(a).count(), "{seed}");
            }
        }
    }
}
