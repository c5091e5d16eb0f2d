//! Questions about rules: why a function changed, what a rule gains, and which rules are missing.

mod claim;
pub mod discover;
pub mod explain;
pub mod export;
mod provenance;
pub mod standing;
pub mod triage;
pub mod trial;
pub mod usage;

pub use crate::driver::{Cause as Error, Unit, Workbench};
