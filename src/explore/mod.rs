//! Questions about rules: why a function changed, what a rule gains, and which rules are missing.

pub mod explain;
mod provenance;
mod workbench;

pub use workbench::{Error, Unit, Workbench};
