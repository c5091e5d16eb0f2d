//! A tree over blocks in which no question takes time in proportion to its depth.

use index_vec::{IndexVec, index_vec};

use super::Block;

#[derive(Clone, Copy, Debug)]
struct Node {
    parent: Block,
    /// An ancestor, so chosen that any other is a logarithmic number of jumps and steps away.
    jump: Block,
    depth: u32,
    /// Its place in preorder, and how many blocks its subtree has.
    first: u32,
    size: u32,
}

/// Its root is the entry block.
#[derive(Clone, Debug)]
pub struct Tree {
    nodes: IndexVec<Block, Node>,
    preorder: Vec<Block>,
}

impl Tree {
    /// `order` has the root first, and every parent before its children. Other blocks are left out.
    pub fn new(count: usize, order: &[Block], parent_of: impl Fn(Block) -> Block) -> Self {
        let root = Block::ENTRY;
        let mut nodes: IndexVec<Block, _> = index_vec![Node { parent: root, jump: root, depth: 0, first: u32::MAX, size: 0 }; count];
        for &block in order[1..].iter().rev() {
            let (node, parent) = (&mut nodes[block], parent_of(block));
            (node.parent, node.size) = (parent, node.size + 1);
            nodes[parent].size += nodes[block].size;
        }
        (nodes[0].first, nodes[0].size) = (0, order.len() as u32);
        let (mut preorder, mut placed) =
            (vec![root; order.len()], IndexVec::<Block, _>::from(vec![1; count]));
        for &block in &order[1..] {
            let Node { parent, size, .. } = nodes[block];
            let above = nodes[parent];
            let far = nodes[above.jump];
            // Two jumps of one length make one, as in a skew binary number.
            let doubles = above.depth - far.depth == far.depth - nodes[far.jump].depth;
            let jump = if doubles { far.jump } else { parent };
            let first = above.first + placed[parent];
            placed[parent] += size;
            nodes[block] = Node { parent, jump, depth: above.depth + 1, first, size };
            preorder[first as usize] = block;
        }
        Self { nodes, preorder }
    }

    /// The root is its own.
    pub fn parent(&self, block: Block) -> Block {
        self.nodes[block].parent
    }

    pub fn depth(&self, block: Block) -> u32 {
        self.nodes[block].depth
    }

    /// The block's place in preorder.
    pub fn number(&self, block: Block) -> u32 {
        self.nodes[block].first
    }

    /// Whether `below` is `above` or one of its descendants.
    pub fn contains(&self, above: Block, below: Block) -> bool {
        let above = &self.nodes[above];
        self.number(below).wrapping_sub(above.first) < above.size
    }

    /// A block of the tree, then its descendants.
    pub fn subtree(&self, block: Block) -> &[Block] {
        let node = &self.nodes[block];
        &self.preorder[node.first as usize..][..node.size as usize]
    }

    /// In preorder.
    pub fn children(&self, block: Block) -> impl Iterator<Item = Block> + '_ {
        let mut rest = &self.subtree(block)[1..];
        std::iter::from_fn(move || {
            let child = *rest.first()?;
            rest = &rest[self.nodes[child].size as usize..];
            Some(child)
        })
    }

    /// The highest of the block and its ancestors, short of the root, that passes the test.
    /// Whatever lies between the block and one that passes must pass too.
    pub fn highest(&self, block: Block, test: impl Fn(Block) -> bool) -> Option<Block> {
        let passes = |&block: &Block| block != Block::ENTRY && test(block);
        let climb = |&block: &Block| {
            let node = &self.nodes[block];
            [node.jump, node.parent].into_iter().find(passes)
        };
        std::iter::successors(Some(block).filter(passes), climb).last()
    }
}
