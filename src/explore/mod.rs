//! Questions about rules: why a function changed, what a rule gains, and which rules are missing.

pub mod discover;
pub mod explain;
pub mod export;
pub mod fates;
mod notation;
mod provenance;
pub mod standing;
mod transform;
pub mod triage;
pub mod trial;
pub mod usage;

pub use crate::driver::{CompileUnit, Driver, DriverError as Error};
