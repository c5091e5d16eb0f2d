//! What `--resume` goes by: a record of each output, in a hidden folder beside the outputs.
//!
//! A record holds nothing of the run that made it, so shards need no lock, and every way of making
//! an output folder gives the same bytes. It is trusted only as far as its digests match the files,
//! so one that is cut short or out of date costs work, never a wrong result.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Job;
use super::error::{JobError, cannot};
use super::task::{Task, TaskReport};
use crate::driver::FunctionReport;
use crate::files::{FileError, Output};
use crate::text::digest;

pub(super) const FOLDER: &str = ".eggopt";
const FORMAT_VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Record {
    version: u32,
    /// The digests of the settings, of the input and of the output.
    settings: String,
    input: String,
    output: String,
    account: TaskReport,
}

/// The place of one job's record, and what that must match.
pub(super) struct Entry {
    file: Output,
    settings: String,
    input: String,
}

/// Where the record of an output is, if some run has written that output.
pub(super) fn record_path(outputs: &Path, output_name: &Path) -> PathBuf {
    outputs.join(FOLDER).join(&digest(output_name.as_os_str().as_encoded_bytes())[..32])
}

/// What the batch that has written these bytes to a place in its output folder did to their functions.
pub fn recorded_functions(
    outputs: &Path,
    name: &Path,
    bytes: &[u8],
) -> Option<Vec<FunctionReport>> {
    let record = Record::read(&record_path(outputs, name))?;
    (record.output == digest(bytes)).then_some(record.account.functions)
}

impl Record {
    fn read(path: &Path) -> Option<Self> {
        let record: Self = serde_json::from_slice(&fs::read(path).ok()?).ok()?;
        (record.version == FORMAT_VERSION).then_some(record)
    }
}

/// Makes the folder of the records. Fails if nothing can be written there.
pub(super) fn prepare(outputs: &Path) -> Result<(), JobError> {
    let folder = outputs.join(FOLDER);
    let probe = fs::create_dir_all(&folder).and_then(|()| tempfile::tempfile_in(&folder));
    probe.map(drop).map_err(cannot("write", outputs))
}

impl Entry {
    pub fn new(outputs: &Path, name: &Path, fingerprint: &str, task: &Task, input: &[u8]) -> Self {
        let file = Output::private(record_path(outputs, name));
        file.sweep();
        let settings = digest(format!("{:?}", (fingerprint, &task.name, task.as_text)));
        Self { file, settings, input: digest(input) }
    }

    /// The account of the earlier work, if the job would only write what is there.
    pub fn recall(&self, job: &Job) -> Option<TaskReport> {
        let record = Record::read(self.file.file()?)?;
        let (input, output) = job.input.as_ref().zip(job.output.file())?;
        let is_in_place = || fs::canonicalize(input).ok() == fs::canonicalize(output).ok();
        let holds = record.settings == self.settings
            && (record.account.hunks.is_some() || !job.diff)
            && (record.input == self.input || is_in_place())
            && output.is_file()
            && record.output == digest(fs::read(output).ok()?);
        holds.then_some(record.account)
    }

    /// Comes before the output is written, which may replace the input.
    pub fn record(self, mut account: TaskReport, output: &[u8]) -> Result<(), FileError> {
        for function in &mut account.functions {
            (function.seconds, function.phases) = Default::default();
        }
        let Self { file, settings, input } = self;
        let record =
            Record { version: FORMAT_VERSION, settings, input, output: digest(output), account };
        file.write(serde_json::to_vec(&record).expect("a record is plain data"))
    }
}
