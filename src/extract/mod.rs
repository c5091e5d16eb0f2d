//! Turns a saturated e-graph into a cheaper function, and decides where its ops go.
//!
//! Extraction starts from the input and edits it. Each edit is priced on the real program, with its
//! sharing and its folds, and is undone unless it pays; so running out of fuel is never a loss.

mod choose;
#[cfg(test)]
pub mod exact;
mod judge;
mod ledger;
mod place;
mod plan;
mod repeated_reads;
mod reuse;
mod tally;
mod trial;

pub use choose::{Breadth, extract};
pub use judge::{Judge, Style};
pub use ledger::{FEW_USES, Ledger};
pub use place::{hoist, sink};
pub use reuse::reuse;
pub use tally::Tally;
pub use trial::{Cause, Fate, Trial};
