//! The one way to change a function. Every edit, of values or of blocks, can be undone.
//!
//! The editor keeps use lists, predecessors and phis in step. It also keeps branch weights, loop
//! metadata and source locations right, and refuses an edit for which it cannot.

mod blocks;
mod change;
mod copy;
mod edges;
mod merge;
mod ssa;
mod state;
#[cfg(test)]
pub mod tests;
mod undo;
mod uses;
mod values;

pub use blocks::Decision;
pub use change::{Change, Position};
pub use copy::BlockCopy;
pub use merge::{Dispatch, Edge, Members, Merger, Point, Step, Term, TermKind};
pub use ssa::SsaUpdater;
pub use state::Editor;
