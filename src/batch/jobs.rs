//! Works out which files are read, and where each result goes.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use super::{FileReport, write_atomically};
use crate::llvm::Format;
use crate::pipeline::Optimizer;

const STANDARD_STREAM: &str = "-";

#[derive(Debug, thiserror::Error)]
pub enum JobError {
    #[error("{}: error: cannot {action} it: {cause}", path.display())]
    File { path: PathBuf, action: &'static str, cause: io::Error },
    #[error("{}: error: this folder holds no .ll or .bc file", .0.display())]
    NoModules(PathBuf),
    #[error("{} and {} would both be written to {}", .0.display(), .1.display(), .2.display())]
    SameOutput(PathBuf, PathBuf, PathBuf),
    #[error("a folder or several inputs need an output folder: give one with -o")]
    NoOutputFolder,
    #[error("{}: error: this is a file, but the output of a folder or of several inputs is a folder", .0.display())]
    OutputIsFile(PathBuf),
    #[error("standard input has no name to give its output in a folder")]
    NamelessInput,
    #[error(transparent)]
    Optimizer(#[from] crate::pipeline::Error),
}

/// One module to optimize. `None` is standard input or output.
#[derive(Clone, Debug)]
pub struct Job {
    pub input: Option<PathBuf>,
    pub output: Option<PathBuf>,
    /// `None` keeps the input's.
    pub format: Option<Format>,
    /// Whether the report shows what changed.
    pub diff: bool,
}

pub struct Plan {
    pub jobs: Vec<Job>,
    /// A folder or several files were given, so one that fails does not stop the rest.
    pub is_batch: bool,
}

fn format_named(path: &Path) -> Option<Format> {
    match path.extension()?.to_ascii_lowercase().to_str()? {
        "ll" => Some(Format::Text),
        "bc" => Some(Format::Bitcode),
        _ => None,
    }
}

fn cannot(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> JobError {
    let path = path.into();
    move |cause| JobError::File { path, action, cause }
}

/// The modules below a folder, in order, less hidden files and those in the folder `skipped`.
pub fn modules_in(folder: &Path, skipped: Option<&Path>) -> Result<Vec<PathBuf>, JobError> {
    let skipped = skipped.and_then(|skipped| skipped.canonicalize().ok());
    let is_wanted = |entry: &walkdir::DirEntry| {
        let is_skipped = entry.file_type().is_dir()
            && skipped.is_some()
            && entry.path().canonicalize().ok() == skipped;
        entry.depth() == 0
            || !(is_skipped || entry.file_name().as_encoded_bytes().starts_with(b"."))
    };
    let mut modules = Vec::new();
    for entry in
        walkdir::WalkDir::new(folder).sort_by_file_name().into_iter().filter_entry(is_wanted)
    {
        let entry = entry.map_err(|error| {
            cannot("read", error.path().unwrap_or(folder))(io::Error::other(error.to_string()))
        })?;
        if format_named(entry.path()).is_some() && !entry.path().is_dir() {
            modules.push(entry.into_path());
        }
    }
    if modules.is_empty() { Err(JobError::NoModules(folder.into())) } else { Ok(modules) }
}

/// `as_text` is `-S`.
pub fn plan(inputs: &[PathBuf], output: Option<&Path>, as_text: bool) -> Result<Plan, JobError> {
    let is_stream = |path: &Path| path.as_os_str() == STANDARD_STREAM;
    let output = output.filter(|output| !is_stream(output));
    let forced = as_text.then_some(Format::Text);
    for input in inputs.iter().filter(|input| !is_stream(input)) {
        input.metadata().map_err(cannot("read", input))?;
    }
    let is_batch =
        inputs.len() > 1 || inputs.iter().any(|input| !is_stream(input) && input.is_dir());
    let names_folder = output.is_some_and(|output| {
        output.is_dir() || output.as_os_str().as_encoded_bytes().ends_with(b"/")
    });
    if !is_batch && !names_folder {
        let input = inputs.first().filter(|input| !is_stream(input)).cloned();
        let job = Job {
            input,
            output: output.map(PathBuf::from),
            format: forced.or(output.and_then(format_named)),
            diff: false,
        };
        return Ok(Plan { jobs: vec![job], is_batch });
    }
    let folder = output.ok_or(JobError::NoOutputFolder)?;
    if folder.is_file() {
        return Err(JobError::OutputIsFile(folder.into()));
    }
    let mut sources: BTreeMap<PathBuf, PathBuf> = BTreeMap::new();
    let mut jobs = Vec::new();
    for input in inputs {
        let (root, files) = match input {
            _ if is_stream(input) => return Err(JobError::NamelessInput),
            _ if input.is_dir() => (input.as_path(), modules_in(input, Some(folder))?),
            _ => (input.parent().unwrap_or(Path::new("")), vec![input.clone()]),
        };
        for file in files {
            let mut output = folder.join(file.strip_prefix(root).unwrap_or(&file));
            if as_text && format_named(&output) == Some(Format::Bitcode) {
                output.set_extension("ll");
            }
            if let Some(other) = sources.insert(output.clone(), file.clone()) {
                return Err(JobError::SameOutput(other, file, output));
            }
            jobs.push(Job {
                input: Some(file),
                format: forced.or(format_named(&output)),
                output: Some(output),
                diff: false,
            });
        }
    }
    Ok(Plan { jobs, is_batch })
}

impl Job {
    pub fn name(&self) -> String {
        self.input.as_ref().map_or("<stdin>".into(), |path| path.to_string_lossy().into_owned())
    }

    /// A job for a command that writes no module.
    pub fn reading(path: PathBuf) -> Self {
        let input = Some(path).filter(|path| path.as_os_str() != STANDARD_STREAM);
        Self { input, output: None, format: None, diff: false }
    }

    pub fn read(&self) -> Result<Vec<u8>, JobError> {
        let mut input = Vec::new();
        match &self.input {
            Some(path) => {
                std::fs::File::open(path).and_then(|mut file| file.read_to_end(&mut input))
            }
            None => io::stdin().read_to_end(&mut input),
        }
        .map_err(cannot("read", Path::new(&self.name())))?;
        Ok(input)
    }

    pub fn run(&self, optimizer: &Optimizer) -> Result<FileReport, JobError> {
        let (name, input) = (self.name(), self.read()?);
        let optimized =
            optimizer.optimize(&name, &input, self.format.unwrap_or(Format::of(&input)))?;
        match &self.output {
            Some(path) => {
                write_atomically(path, &optimized.bytes).map_err(cannot("write", path))?
            }
            None => {
                match io::stdout().write_all(&optimized.bytes).and_then(|()| io::stdout().flush()) {
                    // A reader such as `head` has seen all that it wants.
                    Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {}
                    result => result.map_err(cannot("write", Path::new("<stdout>")))?,
                }
            }
        }
        let output = self.output.as_ref().map(|path| path.to_string_lossy().into_owned());
        let mut diff = String::new();
        if self.diff && optimized.functions.iter().any(|function| function.changed) {
            let (before, after) =
                (optimizer.bodies(&name, &input)?, optimizer.bodies(&name, &optimized.bytes)?);
            let changes = similar::TextDiff::from_lines(&before, &after);
            diff = changes
                .unified_diff()
                .header(&name, output.as_deref().unwrap_or("<stdout>"))
                .to_string();
        }
        Ok(FileReport {
            diff,
            input: name,
            output,
            costs: Some(optimized.costs),
            error: None,
            functions: optimized.functions,
        })
    }
}
