//! Runs the optimizer on many files.

mod jobs;
mod output;
mod report;

pub use jobs::{Job, modules_in, plan};
pub use output::write_atomically;
pub use report::{FileReport, Report, Totals};
