//! What can go wrong between reading the options and writing a module.

use crate::cost::CostError;
use crate::llvm::{LoadError, ReadError};
use crate::measure::BackEndError;
use crate::prove::{Refusal, SolverError};
use crate::rules::RuleError;

/// Why an optimizer cannot be made, or a module cannot be optimized. The message says where and why.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct Error(pub(crate) ErrorKind);

impl ErrorKind {
    /// Whether a process that eggopt started has failed, so that another try may go better.
    pub fn is_of_helper(&self) -> bool {
        use BackEndError::{Died, Start};
        matches!(self, Self::Solver(_) | Self::BackEnd(Start { .. } | Died { .. }))
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ErrorKind {
    #[error(transparent)]
    BackEnd(#[from] BackEndError),
    #[error(transparent)]
    Llvm(#[from] LoadError),
    #[error(transparent)]
    Rules(#[from] RuleError),
    #[error(transparent)]
    Proof(#[from] Refusal),
    #[error(transparent)]
    Costs(#[from] CostError),
    #[error(transparent)]
    Solver(#[from] SolverError),
    #[error(transparent)]
    Input(#[from] ReadError),
    #[error("{0}")]
    Name(String),
    #[error("the pattern for functions is no regular expression: {0}")]
    Pattern(#[from] regex_lite::Error),
    #[error("{file}: error: eggopt made invalid IR, which is a bug in it or in a rule, {fault}")]
    Invalid { file: String, fault: String },
    #[error("{file}: error: {cause}")]
    Unfit { file: String, cause: String },
}
