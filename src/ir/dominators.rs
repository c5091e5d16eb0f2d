//! Immediate dominators by the algorithm of Lengauer and Tarjan, in O(m log n) for any graph.

use index_vec::{IndexVec, index_vec};

use super::Block;

/// Vertices are numbered in depth-first order. The one with number zero leads to every root.
#[derive(Clone, Copy)]
struct Vertex {
    block: Block,
    semidominator: usize,
    dominator: usize,
    /// An ancestor in the search tree, and the vertex of least semidominator on the way to it.
    ancestor: usize,
    least: usize,
    /// The list of the vertices that this one semidominates, and the next on the list that it is on.
    bucket: usize,
    next: usize,
}

impl Vertex {
    fn new(block: Block, number: usize, parent: usize) -> Self {
        let (semidominator, least) = (number, number);
        Self { block, semidominator, dominator: 0, ancestor: parent, least, bucket: 0, next: 0 }
    }
}

/// `None` for a block that no root reaches, or that no other block dominates.
/// No edge may enter a root.
pub fn immediate_dominators<'a>(
    count: usize,
    roots: impl Iterator<Item = Block>,
    succs: impl Fn(Block) -> &'a [Block],
    preds: impl Fn(Block) -> &'a [Block],
) -> IndexVec<Block, Option<Block>> {
    let mut numbers: IndexVec<Block, usize> = index_vec![0; count];
    let mut vertices = Vec::with_capacity(count + 1);
    vertices.push(Vertex::new(Block::ENTRY, 0, 0));
    let mut stack: Vec<(Block, usize)> = roots.map(|root| (root, 0)).collect();
    while let Some((block, parent)) = stack.pop() {
        if numbers[block] == 0 {
            let number = vertices.len();
            numbers[block] = number;
            vertices.push(Vertex::new(block, number, parent));
            stack.extend(succs(block).iter().map(|&succ| (succ, number)));
        }
    }
    for current in (1..vertices.len()).rev() {
        let mut waiting = vertices[current].bucket;
        while waiting != 0 {
            let least = least_below(&mut vertices, waiting, current);
            let is_passed = vertices[least].semidominator < current;
            vertices[waiting].dominator = if is_passed { least } else { current };
            waiting = vertices[waiting].next;
        }
        let mut semidominator = vertices[current].ancestor;
        let preds = preds(vertices[current].block).iter().map(|&pred| numbers[pred]);
        for pred in preds.filter(|&pred| pred != 0) {
            let least = least_below(&mut vertices, pred, current);
            semidominator = semidominator.min(vertices[least].semidominator);
        }
        vertices[current].semidominator = semidominator;
        vertices[current].next = std::mem::replace(&mut vertices[semidominator].bucket, current);
    }
    let mut dominators = index_vec![None; count];
    for current in 1..vertices.len() {
        let Vertex { block, semidominator, mut dominator, .. } = vertices[current];
        if dominator != semidominator {
            dominator = vertices[dominator].dominator;
            vertices[current].dominator = dominator;
        }
        dominators[block] = (dominator != 0).then_some(vertices[dominator].block);
    }
    dominators
}

/// Of `start` and its ancestors with numbers above `limit`, the one of least semidominator.
/// It halves the path on its way.
fn least_below(vertices: &mut [Vertex], start: usize, limit: usize) -> usize {
    let lesser = |vertices: &[Vertex], a: usize, b: usize| {
        std::cmp::min_by_key(a, b, |&vertex| vertices[vertex].semidominator)
    };
    let (mut at, mut least) = (start, start);
    while at > limit {
        let ancestor = vertices[at].ancestor;
        if ancestor > limit {
            vertices[at].least = lesser(vertices, vertices[at].least, vertices[ancestor].least);
            vertices[at].ancestor = vertices[ancestor].ancestor;
        }
        least = lesser(vertices, least, vertices[at].least);
        at = vertices[at].ancestor;
    }
    least
}
