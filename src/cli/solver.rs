//! What the commands that prove have in common.

use std::path::PathBuf;
use std::time::Duration;

use super::Status;
use crate::driver::Options;
use crate::prove::{DEFAULT_TIMEOUT, Solver, SolverError};

#[derive(clap::Args)]
pub struct Z3Arg {
    /// The Z3 to run [default: $EGGOPT_Z3, then `z3` on the path]
    #[arg(long, value_name = "PATH")]
    pub z3: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct TimeoutArg {
    /// The solver's time for each function, or for each rule at each width [default: 30]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    timeout: Option<Duration>,
}

impl TimeoutArg {
    pub fn get(&self) -> Duration {
        self.timeout.unwrap_or(DEFAULT_TIMEOUT)
    }
}

#[derive(clap::Args)]
pub struct SolverArgs {
    #[command(flatten)]
    pub solver: Z3Arg,
    #[command(flatten)]
    timeout: TimeoutArg,
}

impl SolverArgs {
    pub fn timeout(&self) -> Duration {
        self.timeout.get()
    }

    pub fn start(&self) -> Result<Solver, SolverError> {
        Solver::find(self.solver.z3.as_deref())
    }
}

// What goes with `--rules`.
#[derive(clap::Args)]
pub struct ProvingArgs {
    /// Use the added rules at every width without proving them; a wrong one then miscompiles
    #[arg(long)]
    trust_rules: bool,
    #[command(flatten)]
    pub solver: Z3Arg,
}

impl ProvingArgs {
    pub fn options(&self) -> Options {
        Options { trust_rules: self.trust_rules, z3: self.solver.z3.clone(), ..Options::default() }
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
