//! Block order, dominators and loops. Nothing here recurses, so any depth of CFG is safe.

use smallvec::SmallVec;

use super::{Block, BlockData, Function};

const UNSEEN: u32 = u32::MAX;

/// The shape of a function's control flow. It is stale once an edge changes.
#[derive(Clone, Debug)]
pub struct Cfg {
    /// The reachable blocks in reverse postorder.
    pub order: Vec<Block>,
    rank: Vec<u32>,
    idom: Vec<Block>,
    children: Vec<SmallVec<[Block; 4]>>,
    /// The preorder numbers in the dominator tree of each block and of its last descendant.
    span: Vec<(u32, u32)>,
    innermost_loop: Vec<Option<Block>>,
    outer_loop: Vec<Option<Block>>,
    loop_depth: Vec<u32>,
    cycle_entry: Vec<bool>,
    /// Some cycle has more than one entry, and so is not counted as a loop.
    pub irreducible: bool,
}

impl Cfg {
    pub fn new(function: &Function) -> Self {
        Self::of_blocks(&function.blocks)
    }

    /// Only the edges of the blocks count, so this serves any graph.
    pub fn of_blocks(blocks: &[BlockData]) -> Self {
        let count = blocks.len();
        let mut cfg = Self {
            order: reverse_postorder(blocks),
            rank: vec![UNSEEN; count],
            idom: vec![Block::ENTRY; count],
            children: vec![SmallVec::new(); count],
            span: vec![(UNSEEN, 0); count],
            innermost_loop: vec![None; count],
            outer_loop: vec![None; count],
            loop_depth: vec![0; count],
            cycle_entry: vec![false; count],
            irreducible: false,
        };
        for (rank, block) in cfg.order.iter().enumerate() {
            cfg.rank[block.index()] = rank as u32;
        }
        cfg.find_dominators(blocks);
        cfg.number_dominator_tree();
        cfg.find_loops(blocks);
        cfg
    }

    pub fn is_reachable(&self, block: Block) -> bool {
        self.rank[block.index()] != UNSEEN
    }

    /// The block's place in [`Self::order`].
    pub fn rank(&self, block: Block) -> usize {
        self.rank[block.index()] as usize
    }

    pub fn idom(&self, block: Block) -> Option<Block> {
        (block != Block::ENTRY).then(|| self.idom[block.index()])
    }

    /// The blocks that `block` dominates immediately, in reverse postorder.
    pub fn children(&self, block: Block) -> &[Block] {
        &self.children[block.index()]
    }

    pub fn dominates(&self, above: Block, below: Block) -> bool {
        let (first, last) = self.span[above.index()];
        (first..=last).contains(&self.span[below.index()].0)
    }

    pub fn strictly_dominates(&self, above: Block, below: Block) -> bool {
        above != below && self.dominates(above, below)
    }

    pub fn common_dominator(&self, mut a: Block, b: Block) -> Block {
        while a != Block::ENTRY && !self.dominates(a, b) {
            a = self.idom[a.index()];
        }
        a
    }

    /// Whether an edge comes back to the block: it heads a loop, or enters an irreducible cycle.
    pub fn is_cycle_entry(&self, block: Block) -> bool {
        self.cycle_entry[block.index()]
    }

    /// The header of the innermost loop around the block.
    pub fn loop_of(&self, block: Block) -> Option<Block> {
        self.innermost_loop[block.index()]
    }

    /// The headers of the loops around the block, innermost first.
    pub fn loops_around(&self, block: Block) -> impl Iterator<Item = Block> + '_ {
        std::iter::successors(self.loop_of(block), |header| self.outer_loop[header.index()])
    }

    pub fn loop_contains(&self, header: Block, block: Block) -> bool {
        self.loops_around(block).any(|around| around == header)
    }

    pub fn loop_depth(&self, block: Block) -> u32 {
        self.loop_depth[block.index()]
    }

    /// The iterative algorithm of Cooper, Harvey and Kennedy.
    fn find_dominators(&mut self, blocks: &[BlockData]) {
        let mut known = vec![false; self.rank.len()];
        known[0] = true;
        let mut changed = true;
        while changed {
            changed = false;
            for &block in &self.order[1..] {
                let mut preds = SmallVec::<[Block; 4]>::from_slice(&blocks[block.index()].preds);
                preds.retain(|pred| known[pred.index()]);
                // Deepest first, so that a ladder of predecessors is climbed once.
                preds.sort_unstable_by_key(|pred| std::cmp::Reverse(self.rank[pred.index()]));
                let meet = preds.into_iter().reduce(|mut a, mut b| {
                    while a != b {
                        if self.rank[a.index()] < self.rank[b.index()] {
                            std::mem::swap(&mut a, &mut b);
                        }
                        a = self.idom[a.index()];
                    }
                    a
                });
                let meet = meet.expect("a predecessor comes earlier in reverse postorder");
                changed |= !known[block.index()] || self.idom[block.index()] != meet;
                known[block.index()] = true;
                self.idom[block.index()] = meet;
            }
        }
    }

    fn number_dominator_tree(&mut self) {
        let mut size = vec![1; self.rank.len()];
        for &block in self.order[1..].iter().rev() {
            size[self.idom[block.index()].index()] += size[block.index()];
        }
        let mut next = vec![1; self.rank.len()];
        self.span[0] = (0, size[0] - 1);
        for &block in &self.order[1..] {
            let parent = self.idom[block.index()].index();
            let first = next[parent];
            next[parent] += size[block.index()];
            next[block.index()] = first + 1;
            self.span[block.index()] = (first, first + size[block.index()] - 1);
            self.children[parent].push(block);
        }
    }

    fn find_loops(&mut self, blocks: &[BlockData]) {
        // Inner loops come first, and each is then stepped over as a whole.
        let mut outermost: Vec<Block> = (0..self.rank.len()).map(Block::new).collect();
        for header in self.order.clone().into_iter().rev() {
            let mut work = Vec::new();
            for &pred in &blocks[header.index()].preds {
                if self.is_reachable(pred) && self.rank(pred) >= self.rank(header) {
                    self.cycle_entry[header.index()] = true;
                    if self.dominates(header, pred) {
                        work.push(pred);
                    } else {
                        self.irreducible = true;
                    }
                }
            }
            if !work.is_empty() {
                self.innermost_loop[header.index()] = Some(header);
            }
            while let Some(mut block) = work.pop() {
                while outermost[block.index()] != block {
                    outermost[block.index()] = outermost[outermost[block.index()].index()];
                    block = outermost[block.index()];
                }
                if block == header || !self.is_reachable(block) {
                    continue;
                }
                outermost[block.index()] = header;
                match self.innermost_loop[block.index()] {
                    Some(_) => self.outer_loop[block.index()] = Some(header),
                    None => self.innermost_loop[block.index()] = Some(header),
                }
                work.extend(&blocks[block.index()].preds);
            }
        }
        for &block in &self.order {
            self.loop_depth[block.index()] = match self.innermost_loop[block.index()] {
                Some(header) if header != block => self.loop_depth[header.index()],
                Some(_) => {
                    1 + self.outer_loop[block.index()].map_or(0, |up| self.loop_depth[up.index()])
                }
                None => 0,
            };
        }
    }
}

fn reverse_postorder(blocks: &[BlockData]) -> Vec<Block> {
    let mut seen = vec![false; blocks.len()];
    let mut order = Vec::new();
    let mut stack = vec![(Block::ENTRY, blocks[0].succs.iter().rev())];
    seen[0] = true;
    while let Some((block, succs)) = stack.last_mut() {
        match succs.find(|succ| !seen[succ.index()]) {
            Some(&succ) => {
                seen[succ.index()] = true;
                stack.push((succ, blocks[succ.index()].succs.iter().rev()));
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
