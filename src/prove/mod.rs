//! Proofs by an SMT solver: of rules, and of whole functions (translation validation).
//!
//! The semantics here are written from the LangRef, and share no logic with the rewriter.

mod admit;
mod bounded;
mod example;
mod flow;
mod graph;
mod induction;
mod record;
mod rule;
mod semantics;
mod session;
mod smt;
mod validate;

pub use admit::{Refusal, RuleProver, Verdicts, admit, verdict_in};
pub use example::RuleCounterexample;
pub use record::Record;
pub use rule::{RuleVerdict, check_claim, check_rule};
pub use session::Verdict;
use session::{Session, Stop};
pub use smt::{Solver, SolverError};
pub use validate::{DEFAULT_TIMEOUT, Validator};
