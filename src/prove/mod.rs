//! Proofs by an SMT solver: of rules, and of whole translations.
//!
//! The semantics here are written from the LangRef, and share no logic with the rewriter.

mod bounded;
mod flow;
mod induction;
mod meaning;
mod record;
mod rule;
mod smt;
mod validate;

pub use record::{record_proof, unproved};
pub use rule::{NARROW_WIDTH, RuleVerdict, check_rule, has_narrow_proof};
pub use smt::{Solver, SolverError};
pub use validate::{DEFAULT_TIMEOUT, Validator, Verdict};
use validate::{Session, Stop};
