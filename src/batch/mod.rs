//! Runs the optimizer on many files.

mod error;
mod jobs;
mod limits;
mod merge;
mod plan;
mod protocol;
mod report;
mod report_file;
mod runner;
mod state;
mod task;
mod worker;

pub use error::JobError;
pub use jobs::Job;
pub use limits::ResourceLimits;
pub use merge::merge;
pub use plan::{Batch, Plan, Shard, modules_in};
pub use protocol::serve;
pub use report::{FileReport, Totals, Validations};
pub use report_file::{ReportFile, Spool};
pub use runner::{Finished, Runner};
pub use worker::{LOG_VARIABLE, WORKER_COMMAND, Worker, WorkerConfig};
