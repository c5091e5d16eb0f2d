//! An equality-saturation optimizer for LLVM IR.
//!
//! ```
//! use eggopt::{Format, Optimizer, Options};
//!
//! let input = "
//!     define i32 @f(i1 %c, i32 %x, i32 %y) {
//!       %inner = select i1 %c, i32 %x, i32 %y
//!       %outer = select i1 %c, i32 %inner, i32 0
//!       ret i32 %outer
//!     }";
//! let optimizer = Optimizer::new(Options::default())?;
//! let optimized = optimizer.optimize("example.ll", input.as_bytes(), Format::Text)?;
//!
//! let text = String::from_utf8_lossy(&optimized.bytes);
//! assert!(text.contains("%outer = select i1 %c, i32 %x, i32 0"));
//! assert_eq!(optimized.functions[0].after.selects, 1);
//! # Ok::<(), eggopt::Error>(())
//! ```

#![deny(unsafe_code, missing_docs)]

mod address_space;
mod analysis;
mod batch;
mod cli;
mod cost;
mod diff;
mod driver;
mod edit;
mod egraph;
mod explore;
mod extract;
mod files;
mod hosts;
mod ir;
#[allow(unsafe_code)]
mod llvm;
mod measure;
mod message;
mod optimize;
mod page;
mod passes;
mod prove;
mod rules;
mod symbol;
mod synth;
mod target;
mod text;
mod tune;

pub use cli::run_command_line;
pub use cost::{Cost, Objective};
pub use driver::{
    Comparison, CostModel, Error, ErrorKind, Fallback, FunctionReport, Measurement, Optimized,
    Optimizer, Options, Restructure, Rules, Steered, Validation, Verify,
};
pub use llvm::Format;
pub use measure::Counts;
pub use optimize::{Effort, GraphSize, Phases};
