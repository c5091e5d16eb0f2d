//! The part of a job that needs LLVM: from bytes to bytes, with no file in sight.

use serde::{Deserialize, Serialize};

use super::error::{FailureKind, JobError};
use crate::diff::{CONTEXT, unified};
use crate::driver::{Error, FunctionReport, Optimizer};
use crate::llvm::Format;

#[derive(Serialize, Deserialize)]
pub(super) struct Task {
    /// LLVM writes it into the output, as the module's identifier.
    pub name: String,
    pub as_text: bool,
    pub diff: bool,
}

/// What became of a module.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct TaskReport {
    pub costs: String,
    pub functions: Vec<FunctionReport>,
    /// The diff without its header, if one was asked for.
    pub hunks: Option<String>,
}

/// A message that names no file, with its kind; or a whole message on a module that is rejected.
pub(super) type TaskFailure = (Option<FailureKind>, String);

impl Task {
    pub fn error(&self, failure: TaskFailure) -> JobError {
        match failure {
            (Some(cause), message) => JobError::Fault { file: self.name.clone(), cause, message },
            (None, message) => JobError::Rejected(message),
        }
    }

    pub fn perform(
        &self,
        optimizer: &Optimizer,
        input: &[u8],
    ) -> Result<(TaskReport, Vec<u8>), TaskFailure> {
        let name = &self.name;
        let rejected = |error: Error| match error.to_string() {
            message if error.0.is_of_helper() => (Some(FailureKind::Helper), message),
            message if message.contains(": error: ") => (None, message),
            message => (None, format!("{name}: error: {message}")),
        };
        let format = if self.as_text { Format::Text } else { Format::Bitcode };
        let optimized = optimizer.optimize(name, input, format).map_err(rejected)?;
        let mut hunks = self.diff.then(String::new);
        if self.diff && optimized.functions.iter().any(|function| function.changed) {
            let bodies = |module| optimizer.bodies(name, module).map_err(rejected);
            let (before, after) = (bodies(input)?, bodies(&optimized.bytes)?);
            hunks = Some(unified([&before, &after], CONTEXT));
        }
        let account = TaskReport { costs: optimized.costs, functions: optimized.functions, hunks };
        Ok((account, optimized.bytes))
    }
}
