//! What is known of a function without running it. A target hands in what these need as data.

mod cache;
mod calls;
mod divergence;
pub mod facts;
mod frequency;
pub mod recurrences;
mod sync_dependence;

pub use cache::Analyses;
pub use calls::Calls;
pub use divergence::{Divergence, DivergenceSources, Spread};
pub use frequency::{Evidence, Frequencies, FrequencyGuesses, block_frequencies};
