//! What is known of a function without running it. A target hands in what these need as data.

mod address;
mod alias;
mod available;
mod cache;
mod calls;
pub mod constraints;
mod divergence;
pub mod facts;
mod frequency;
mod memory;
mod objects;
pub mod recurrences;
mod sync_dependence;

pub use address::{Address, Base};
pub use alias::{Location, Touch, size_in_memory};
pub use available::{Availability, Source};
pub use cache::Analyses;
pub use calls::Calls;
pub use divergence::{Divergence, DivergenceSources, Spread};
pub use frequency::{Evidence, Frequencies, FrequencyGuesses, block_frequencies};
pub use memory::{Memory, declares_scope};
