//! Runs the optimizer on many files.

mod error;
mod jobs;
mod limits;
mod merge;
mod plan;
mod protocol;
mod report;
mod report_file;
mod rows;
mod runner;
mod state;
mod task;
mod worker;

pub use error::JobError;
pub use jobs::Job;
pub use limits::ResourceLimits;
pub use merge::{merge, read_report};
pub use plan::{Batch, Plan, Shard, modules_in};
pub use protocol::serve;
pub use report::{FileReport, Totals, Validations, module_name};
pub use report_file::{ReportFile, Spool};
pub use runner::{Finished, Runner};
pub use state::recorded_functions;
pub use worker::{LOG_VARIABLE, WORKER_COMMAND, Worker, WorkerConfig};
