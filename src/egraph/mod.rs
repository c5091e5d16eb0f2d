//! The e-graph: lowering a function into it, and saturating it with rules.
//!
//! The nodes of a class can replace each other both ways. A rewrite that holds one way only is an
//! *edge* from the class that may be replaced to the class that may replace it.

mod analysis;
mod assumptions;
mod contexts;
mod found;
mod graph;
mod index;
mod joins;
mod knowledge;
mod log;
mod lower;
mod matcher;
mod news;
mod node;
mod procedural;
mod saturate;
mod specialize;

pub use egg::Id;
pub use graph::Graph;
pub use index::RuleIndex;
pub use log::{Growth, Premise, Step, Work};
pub use node::{Kind, Node, Reason};
pub use saturate::{Fuel, Offer, Saturated, saturate};
