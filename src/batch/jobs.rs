//! One module's way from its input to its output.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::FileReport;
use super::error::{JobError, cannot};
use super::report::path_text;
use super::task::{Task, TaskReport};
use crate::driver::Optimizer;
use crate::files::{Output, is_standard};
use crate::llvm::Format;

/// One module to optimize.
#[derive(Clone, Debug)]
pub struct Job {
    /// `None` is standard input.
    pub input: Option<PathBuf>,
    pub output: Output,
    /// `None` keeps the input's.
    pub format: Option<Format>,
    /// Whether the report shows what changed.
    pub diff: bool,
}

impl Job {
    pub fn name(&self) -> String {
        self.input.as_ref().map_or("<stdin>".into(), |path| path_text(path))
    }

    /// A job for a command that writes no module.
    pub fn reading(path: PathBuf) -> Self {
        let input = Some(path).filter(|path| !is_standard(path));
        Self { input, output: Output::standard(), format: None, diff: false }
    }

    pub fn read(&self) -> Result<Vec<u8>, JobError> {
        let mut piped = Vec::new();
        let input = match &self.input {
            Some(path) => std::fs::read(path),
            None => io::stdin().read_to_end(&mut piped).map(|_| piped),
        };
        input.map_err(cannot("read", Path::new(&self.name())))
    }

    /// Does the job in this process.
    pub fn run(&self, optimizer: &Optimizer, input: &[u8]) -> Result<FileReport, JobError> {
        let task = self.task(input);
        let (account, bytes) = task.perform(optimizer, input).map_err(|it| task.error(it))?;
        self.output.write(&bytes)?;
        Ok(self.report(account))
    }

    pub(super) fn task(&self, input: &[u8]) -> Task {
        let as_text = self.format.unwrap_or(Format::of(input)) == Format::Text;
        Task { name: self.name(), as_text, diff: self.diff }
    }

    pub(super) fn report(&self, TaskReport { costs, functions, hunks }: TaskReport) -> FileReport {
        let input = self.name();
        let output = self.output.path().map(path_text);
        let diff = hunks.filter(|hunks| self.diff && !hunks.is_empty()).map(|hunks| {
            format!("--- {input}\n+++ {}\n{hunks}", output.as_deref().unwrap_or("<stdout>"))
        });
        let (costs, diff) = (Some(costs), diff.unwrap_or_default());
        FileReport { input, output, costs, functions, diff, ..FileReport::default() }
    }

    pub(super) fn failure(&self, error: &JobError) -> FileReport {
        let (input, cause) = (self.name(), Some(error.cause()));
        FileReport { input, error: Some(error.to_string()), cause, ..FileReport::default() }
    }
}
