//! Optimizes one function, and one module.

mod function;
mod module;
mod options;
mod report;
mod verify;

pub use module::{Error, Optimized, Optimizer};
pub use options::{Effort, Options, Restructure};
pub use report::{FunctionReport, GraphSize};
pub use verify::{Validation, Verify};
