//! The e-graph: lowering a function into it, and saturating it with rules.
//!
//! Most rewrites of LLVM IR hold in one direction only, so a result is recorded in one of three ways:
//!
//! - A *merge* joins two classes whose nodes may replace each other both ways.
//! - An *edge* leads from a class to one that may replace it. `x - x` has an edge to `0`. They are
//!   not merged, since `x - x` is poison if `x` is.
//! - An *offer* names a class that may replace one instruction or operand, because of the
//!   conditions that hold at that place.

mod accessed;
mod analysis;
mod assumptions;
mod context;
mod correlated;
mod dirty_set;
mod divisions;
mod fuel;
mod graph;
mod index;
mod joins;
mod leaves;
mod linear;
mod loads;
mod log;
mod lower;
mod matcher;
mod matches;
mod node;
mod part;
mod procedural;
mod reads;
mod region;
mod saturate;
mod specialize;
#[cfg(test)]
mod tests;
mod traps;
mod undefined;
mod value_tracking;

pub use context::{Offer, Tree};
pub use egg::Id;
pub use fuel::{Cuts, Fuel};
pub use graph::Graph;
pub use index::RuleIndex;
pub use log::{Growth, Hindrance, Premise, Step, Work};
pub use node::{Kind, Node, Reason};
pub use part::Part;
pub use saturate::{Saturated, saturate};
