//! Optimizes one module: reads it, has its functions optimized, measures, validates and writes.

mod dumps;
mod error;
mod fingerprint;
mod instance;
mod measured;
mod module;
mod names;
mod options;
mod prediction;
mod prover;
mod report;
mod source;
mod structurize;
mod verify;

pub use error::{Error, ErrorKind};
pub use instance::{CompileUnit, Driver};
pub use measured::unless_rejected;
pub use module::{Optimized, Optimizer};
pub use names::check_cpu;
pub use options::{Options, Restructure};
pub use prediction::{LiveValue, Prediction, predict};
pub use prover::CachedSolver;
pub use report::{Fallback, FunctionReport, Measurement, Steered, Validation, optimize};
pub use source::InputModule;
pub use verify::Verify;
