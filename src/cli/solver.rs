//! What the commands that prove have in common.

use std::path::PathBuf;
use std::time::Duration;

use super::Status;
use crate::prove::{DEFAULT_TIMEOUT, Solver, SolverError};

#[derive(clap::Args)]
pub struct SolverArgs {
    /// The Z3 to run [default: $EGGOPT_Z3, then `z3` on the path]
    #[arg(long, value_name = "PATH")]
    pub z3: Option<PathBuf>,
    /// The solver's time for each function, or for each rule at each width [default: 30]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    timeout: Option<Duration>,
}

impl SolverArgs {
    pub fn timeout(&self) -> Duration {
        self.timeout.unwrap_or(DEFAULT_TIMEOUT)
    }

    pub fn start(&self) -> Result<Solver, SolverError> {
        Solver::find(self.z3.as_deref())
    }
}

pub(super) fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| (0.001..=1e6).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("expected a number from 0.001 to 1000000")
}

impl Status {
    pub(super) fn of_proofs(wrong: usize, unknown: usize) -> Self {
        match (wrong, unknown) {
            (0, 0) => Self::Done,
            (0, _) => Self::Unknown,
            _ => Self::Failed,
        }
    }
}
