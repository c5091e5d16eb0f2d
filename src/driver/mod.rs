//! Optimizes one function, and one module.

mod error;
mod fingerprint;
mod function;
mod gpu;
mod graphs;
mod levers;
mod limits;
mod measured;
mod module;
mod names;
mod options;
mod prediction;
mod report;
mod source;
mod trace;
mod verify;
mod workbench;
#[cfg(test)]
mod yardstick;

pub use error::{Cause, Error};
pub use function::{Settings, optimize};
pub use graphs::Graphs;
pub use measured::{unless_rejected, variants};
pub use module::{Optimized, Optimizer};
pub use names::check_cpu;
pub use options::{Effort, Options, Restructure};
pub use prediction::{LiveValue, Prediction, predict};
pub use report::{FunctionReport, GraphSize, Measurement, Phases};
pub use source::Source;
pub use trace::{Action, Stage, Trace, trace};
pub use verify::{Validation, Verify};
pub use workbench::{Unit, Workbench};
