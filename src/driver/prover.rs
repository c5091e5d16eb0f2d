//! The prover that synthesis is handed: Z3, with the user's cache.

use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use crate::files::Store;
use crate::ir::slice::{Claim, Verdict};
use crate::prove::{Solver, SolverError, check_claim};
use crate::synth::Prover;

pub struct CachedSolver {
    shared: Arc<(Solver, Store)>,
    /// The optimizer cannot fail, so a solver's death waits here until it has finished.
    failure: Mutex<Option<SolverError>>,
}

impl CachedSolver {
    pub fn new(z3: Option<&Path>) -> Result<Self, SolverError> {
        let shared = Arc::new((Solver::find(z3)?, Store::of_user("synthesis", 3)));
        Ok(Self { shared, failure: Mutex::default() })
    }

    /// The same, with failures of its own.
    pub fn another(&self) -> Self {
        Self { shared: self.shared.clone(), failure: Mutex::default() }
    }

    pub fn solver(&self) -> &Solver {
        &self.shared.0
    }

    /// Fails if the solver has died since the last call.
    pub fn check(&self) -> Result<(), SolverError> {
        self.failure.lock().unwrap_or_else(PoisonError::into_inner).take().map_or(Ok(()), Err)
    }
}

impl Prover for CachedSolver {
    fn prove(&self, claim: &Claim, steps: u64) -> Option<Verdict> {
        check_claim(self.solver(), claim, steps).unwrap_or_else(|error| {
            self.failure.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(error);
            None
        })
    }

    fn recall(&self, key: &str) -> Option<String> {
        self.shared.1.get(key)
    }

    fn record(&self, key: &str, entry: &str) {
        self.shared.1.put(key, entry);
    }
}
