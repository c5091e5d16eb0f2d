//! A slice is an integer computation apart from its function: what synthesis looks at, and a prover judges.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::{Flags, Op};

/// The values that an input may have, unless it is poison.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Domain {
    pub width: u32,
    pub zeros: u128,
    pub ones: u128,
    /// The values lie from `low` to `low + span`, which may wrap.
    pub low: u128,
    pub span: u128,
    pub may_be_poison: bool,
}

/// An integer op, `Select`, `Int` or `Poison`, or one of these:
///
/// - `Param` is the input with that index.
/// - `WithOverflow` is the overflow bit alone.
/// - `Freeze` has the bits of its operand, even if that is poison.
///
/// A division that would trap is poison, so it says nothing of what may replace it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Node {
    pub op: Op,
    pub flags: Flags,
    pub width: u32,
    /// Indices of earlier nodes.
    pub args: SmallVec<[usize; 3]>,
}

impl Node {
    pub fn new(op: Op, width: u32, args: &[usize]) -> Self {
        Self { op, flags: Flags::NONE, width, args: args.into() }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Slice {
    pub inputs: Vec<Domain>,
    pub nodes: Vec<Node>,
    /// The nodes that are true, and not poison, wherever the root is read.
    pub assumed: Vec<usize>,
    pub root: usize,
}

/// Says that the node `replacement` is the root's value, and not poison, unless the root is poison.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Claim {
    pub slice: Slice,
    pub replacement: usize,
}

/// The value of a node. Poison has bits too, which only a freeze shows, and which no domain bounds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Datum {
    pub bits: u128,
    pub is_poison: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Verdict {
    Proved,
    /// With a value for each input.
    Refuted(Vec<Datum>),
    Unknown,
}
