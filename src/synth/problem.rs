//! What a search is given.

use crate::ir::Op;
use crate::ir::slice::Slice;

/// Some nodes of a slice, one bit each.
pub type Nodes = u128;

pub fn has(nodes: Nodes, index: usize) -> bool {
    nodes >> index & 1 == 1
}

pub fn each(nodes: Nodes) -> impl DoubleEndedIterator<Item = usize> + Clone {
    (0..(Nodes::BITS - nodes.leading_zeros()) as usize).filter(move |&index| has(nodes, index))
}

/// How far a search goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Depth {
    /// To forms of up to three new ops that are plainly cheaper.
    Quick,
    /// To larger ones, and to those that only a target's prices can tell from the original.
    Deep,
}

/// A slice, and what each of its nodes is to the program. It is all that a search depends on.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Problem {
    pub slice: Slice,
    /// What goes if the root goes, the root included.
    pub dying: Nodes,
    /// What the program has at the root's place anyway.
    pub free: Nodes,
    /// What a guess may read, since it is there or can be computed there.
    pub usable: Nodes,
    /// Pointers, floats and aggregates, which are only chosen among. A few bits stand for each.
    pub opaque: Nodes,
    /// The inputs that may be undef.
    pub undef: Nodes,
    /// Whether a guess may change the slice's ops, since no other is built in the same edit.
    pub is_alone: bool,
    /// Whether it may freeze an input.
    pub may_freeze: bool,
    /// On its target, a 64-bit integer is two registers.
    pub has_halves: bool,
}

impl Problem {
    pub fn nodes_where(&self, test: impl Fn(usize) -> bool) -> Nodes {
        (0..self.slice.nodes.len()).filter(|&index| test(index)).map(|index| 1 << index).sum()
    }

    /// The nodes that are computed from this one.
    pub fn above(&self, node: usize) -> Nodes {
        let mut found: Nodes = 1 << node;
        for (index, user) in self.slice.nodes.iter().enumerate().skip(node) {
            found |= Nodes::from(user.args.iter().any(|&arg| has(found, arg))) << index;
        }
        found & !(1 << node)
    }

    pub fn has_op(&self, test: impl Fn(Op) -> bool) -> bool {
        self.slice.nodes.iter().any(|node| test(node.op))
    }
}
