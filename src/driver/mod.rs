//! Optimizes one function, and one module.

mod error;
mod fingerprint;
mod function;
mod gpu;
mod graphs;
mod instance;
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
#[cfg(test)]
mod yardstick;

pub use error::{Error, ErrorKind};
pub use function::{Settings, optimize};
pub use graphs::Graphs;
pub use instance::{CompileUnit, Driver};
pub use measured::{unless_rejected, variants};
pub use module::{Optimized, Optimizer};
pub use names::check_cpu;
pub use options::{Effort, Options, Restructure};
pub use prediction::{LiveValue, Prediction, predict};
pub use report::{FunctionReport, GraphSize, Measurement, Phases};
pub use source::InputModule;
pub use trace::{Action, Stage, Trace, trace};
pub use verify::{Validation, Verify};
