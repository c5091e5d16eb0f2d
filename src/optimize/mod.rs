//! Optimizes one function: rounds, fuel and the list of passes. Nothing here knows LLVM or a file,
//! and no clock decides anything.

mod ahead;
mod effort;
mod focus;
mod graphs;
mod outcome;
pub mod pipeline;
mod run;
mod settings;
mod stage;

pub use effort::Effort;
pub use graphs::Graphs;
pub use outcome::{GraphSize, Outcome, Phases};
pub use run::{optimize, replay, safeguard};
pub use settings::{Attempt, Settings};
pub use stage::Stage;

#[cfg(test)]
#[path = "../../tests/yardstick/mod.rs"]
mod yardstick;
