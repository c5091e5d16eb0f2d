//! Turns a saturated e-graph into a cheaper function.
//!
//! Extraction starts from the input and edits it. Each edit is priced on the real program, with its
//! sharing and its folds, and is undone unless it pays; so running out of fuel is never a loss.

mod choose;
mod plan;
mod repeated_reads;
#[cfg(test)]
mod tests;

pub use choose::{Breadth, Cause, Extraction, Trial};
