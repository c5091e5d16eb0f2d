//! What a rewrite may build, move or turn into a branch, so that a function which compiled still
//! does, with no new library call and no new branch on its data.
//!
//! All of it follows the module's triple and the function's attributes, and none of it a cost model.
//! The lists hold what is known to be safe, for SelectionDAG and GlobalISel alike;
//! `scripts/campaign backends` tests them against `llc`.

mod edits;
mod lowering;
mod selectable;
mod selection;
mod target;

pub use target::{Attributes, Legality};
