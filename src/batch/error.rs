//! What can go wrong with a file, or with a whole run.

use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::files::FileError;

/// Why a file failed, as the report names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FailureKind {
    Rejected,
    Crash,
    Killed,
    Timeout,
    Memory,
    Io,
    Helper,
}

#[derive(Debug, thiserror::Error)]
pub enum JobError {
    #[error("{}: error: cannot {action} it: {cause}", path.display())]
    File { path: PathBuf, action: &'static str, cause: io::Error },
    #[error("{}: error: this folder holds no .ll or .bc file", .0.display())]
    NoModules(PathBuf),
    #[error(transparent)]
    Output(#[from] FileError),
    #[error("{}: error: by way of a link this is the input {}, which would be lost", .0.display(), .1.display())]
    LinkedToInput(PathBuf, PathBuf),
    #[error("{}: error: this module lies in an input folder and is no earlier output, so it would be lost", .0.display())]
    AmongInputs(PathBuf),
    #[error("{} and {} would both be written to {}", .0.display(), .1.display(), .2.display())]
    SameOutput(PathBuf, PathBuf, PathBuf),
    #[error("a folder or several inputs need an output folder: give one with -o")]
    NoOutputFolder,
    #[error("{}: error: this is a file, but the output of a folder or of several inputs is a folder", .0.display())]
    OutputIsFile(PathBuf),
    #[error("standard input has no name to give its output in a folder")]
    NamelessInput,
    #[error("--shard shares out files, so the output must be a folder")]
    ShardOfOne,
    /// The optimizer's own message on a module.
    #[error("{0}")]
    Rejected(String),
    #[error("{file}: error: {message}")]
    Fault { file: String, cause: FailureKind, message: String },
    /// No worker can be had, so no file can be done.
    #[error("{0}")]
    Setup(String),
    #[error("{}: error: {}", .0.display(), .1)]
    Report(PathBuf, String),
}

pub(super) fn cannot(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> JobError {
    move |cause| JobError::File { path: path.into(), action, cause }
}

impl JobError {
    pub fn cause(&self) -> FailureKind {
        match self {
            Self::Fault { cause, .. } => *cause,
            Self::File { .. } | Self::Output(_) => FailureKind::Io,
            _ => FailureKind::Rejected,
        }
    }

    pub fn is_full_disk(&self) -> bool {
        use io::ErrorKind::{QuotaExceeded, StorageFull};
        matches!(self, Self::Output(FileError::Unwritable { cause, .. }) if matches!(cause.kind(), StorageFull | QuotaExceeded))
    }
}
