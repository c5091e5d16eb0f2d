//! Optimizes one function, and one module.

mod fingerprint;
mod function;
mod gpu;
mod levers;
mod measured;
mod module;
mod options;
mod prediction;
mod report;
mod source;
mod trace;
mod verify;
#[cfg(test)]
mod yardstick;

pub use function::{Settings, optimize};
pub use module::{Error, Optimized, Optimizer};
pub use options::{Effort, Options, Restructure};
pub use prediction::{LiveValue, Prediction, predict};
pub use report::{FunctionReport, GraphSize, Measurement, Phases};
pub use source::Source;
pub use trace::{Action, Stage, Trace, trace};
pub use verify::{Validation, Verify};
