//! What can go wrong between reading the options and writing a module.

use crate::cost::CostError;
use crate::llvm::{LoadError, ReadError};
use crate::measure::BackEndError;
use crate::prove::{Refusal, SolverError};
use crate::rules::RuleError;

/// Why a call has failed. The message says where and why, and [`Error::kind`] is for programs.
///
/// ```
/// use eggopt::{ErrorKind, Format, Optimizer, Options};
///
/// let optimizer = Optimizer::new(Options::default())?;
/// let error = optimizer.optimize("bad.ll", b"define i32 @f(", Format::Text).unwrap_err();
/// assert_eq!(error.kind(), ErrorKind::Input);
/// assert!(error.to_string().starts_with("bad.ll:1:"));
/// # Ok::<(), eggopt::Error>(())
/// ```
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct Error(pub(crate) DriverError);

/// What an [`Error`] is about.
///
/// ```
/// use eggopt::{ErrorKind, Rules};
///
/// let error = Rules::parse("mine.rules", "(rule unfinished (add ?x").unwrap_err();
/// assert!(matches!(error.kind(), ErrorKind::Rules));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A module is not valid IR, or does not suit the call.
    Input,
    /// Rules cannot be read, or one that is to be switched off does not exist.
    Rules,
    /// A rule is wrong, or could not be proved.
    Proof,
    /// A cost model cannot be read or changed.
    Costs,
    /// The pattern for functions, or the name of a CPU or an intrinsic, is wrong.
    Options,
    /// No libLLVM could be loaded.
    Llvm,
    /// Z3 is missing, or has died.
    Solver,
    /// The back end could not be run, or cannot compile a module.
    BackEnd,
    /// eggopt, or a rule that was trusted, has made invalid IR.
    Bug,
}

impl Error {
    /// See [`ErrorKind`].
    pub fn kind(&self) -> ErrorKind {
        match self.0 {
            DriverError::Input(_) | DriverError::Unfit { .. } => ErrorKind::Input,
            DriverError::Rules(_) => ErrorKind::Rules,
            DriverError::Proof(_) => ErrorKind::Proof,
            DriverError::Costs(_) => ErrorKind::Costs,
            DriverError::Name(_) | DriverError::Pattern(_) => ErrorKind::Options,
            DriverError::Llvm(_) => ErrorKind::Llvm,
            DriverError::Solver(_) => ErrorKind::Solver,
            DriverError::BackEnd(_) => ErrorKind::BackEnd,
            DriverError::Invalid { .. } => ErrorKind::Bug,
        }
    }
}

pub(super) fn failed(cause: impl Into<DriverError>) -> Error {
    Error(cause.into())
}

impl DriverError {
    /// Whether a process that eggopt started has failed, so that another try may go better.
    pub fn is_of_helper(&self) -> bool {
        use BackEndError::{Died, Start};
        matches!(self, Self::Solver(_) | Self::BackEnd(Start { .. } | Died { .. }))
    }
}

#[derive(Debug, thiserror::Error)]
pub enum DriverError {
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
