//! Optimizes one module: reads it, has its functions optimized, measures, validates and writes.

mod dumps;
mod error;
mod fingerprint;
mod instance;
mod library;
mod measured;
mod module;
mod names;
mod options;
mod prediction;
mod prover;
mod report;
mod source;
mod structurize;
mod tally;
mod translation;
mod values;
mod verify;
mod versions;

pub use error::{DriverError, Error, ErrorKind};
pub use instance::{CompileUnit, Driver};
pub use library::Comparison;
pub use measured::unless_rejected;
pub use module::{Optimized, Optimizer};
pub use names::check_cpu;
pub use options::{Options, Restructure};
pub use prediction::{LiveValue, Measured, PeakPlace, Prediction, Room, predict};
pub use prover::CachedSolver;
pub use report::{Fallback, FunctionReport, Measurement, Steered, Validation, optimize};
pub use source::InputModule;
pub use translation::validate_modules;
pub use values::{CostModel, Rules};
pub use verify::Verify;
pub use versions::Versions;
