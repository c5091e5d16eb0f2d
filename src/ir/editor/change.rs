//! The entries of the editor's journal.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use crate::ir::{Block, BlockData, Cfg, Flags, InstAttributes, Value};

/// A place in a block: just before the instructions with this order. Phis have order zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Position {
    pub block: Block,
    pub order: u64,
}

impl Position {
    /// Among the phis.
    pub fn start(block: Block) -> Self {
        Self { block, order: 0 }
    }
}

/// One step of an edit, with what it takes to undo it.
#[derive(Clone, Debug)]
pub enum Change {
    Added(Value),
    Operand {
        user: Value,
        index: usize,
        old: Value,
        new: Value,
    },
    Removed {
        value: Value,
        block: Block,
    },
    Moved {
        value: Value,
        from: Position,
        moved: bool,
        located: bool,
        weights: Option<[u32; 2]>,
        attributes: Option<Arc<InstAttributes>>,
    },
    Flags {
        value: Value,
        old: Flags,
    },
    /// An entry was added to `Function::replacements`.
    Replaced,
    /// The same for `Function::twins`.
    Twinned,
    /// A phi has lost the operand `old`, and its last has taken that slot; or it has gained one.
    Incoming {
        phi: Value,
        slot: usize,
        old: Option<Value>,
    },
    /// The same for a block and a predecessor.
    Pred {
        block: Block,
        slot: usize,
        old: Option<Block>,
    },
    /// An edge into the block now comes from another one.
    PredRenamed {
        block: Block,
        slot: usize,
        old: Block,
    },
    Succ {
        block: Block,
        side: usize,
        old: Block,
    },
    /// The values with these indices are copies, which run only in place of their originals.
    Copied(Range<usize>),
    /// The first edit that may make or break a cycle.
    Reshaped,
    BlockAdded,
    BlockDeleted {
        block: Block,
        old: Box<BlockData>,
    },
    /// The block had this terminator, and the successors, cases, weights and loop metadata of `old`.
    Terminator {
        block: Block,
        value: Value,
        old: Box<BlockData>,
    },
    Cfg(Box<CachedCfg>),
    /// The lists of these blocks were brought up to date, as they last were at this journal length.
    Synced {
        previous: usize,
        blocks: Vec<OldSchedule>,
    },
}

impl Change {
    /// The values that it changes, or takes a use from.
    pub fn touched(&self) -> impl Iterator<Item = Value> + use<> {
        let touched = match *self {
            Self::Operand { user, old, .. } => [Some(user), Some(old)],
            Self::Incoming { phi, old, .. } => [Some(phi), old],
            Self::Added(value)
            | Self::Removed { value, .. }
            | Self::Moved { value, .. }
            | Self::Flags { value, .. } => [Some(value), None],
            _ => [None; 2],
        };
        touched.into_iter().flatten()
    }
}

#[derive(Clone, Debug, Default)]
pub struct CachedCfg {
    pub(super) cfg: OnceLock<Arc<Cfg>>,
    /// It still lists blocks that have been deleted, and is right about all others.
    pub(super) lists_deleted: bool,
    /// Differs between two states of one journal if the earlier one's `cfg` is wrong for the later.
    pub(super) version: usize,
}

#[derive(Clone, Debug)]
pub struct OldSchedule {
    pub(super) block: Block,
    pub(super) insts: Vec<Value>,
    pub(super) arrivals: Vec<Value>,
    /// The former order of each instruction in the block's new list.
    pub(super) orders: Vec<u64>,
}
