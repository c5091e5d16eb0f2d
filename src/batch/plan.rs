//! Works out which files are read, and where each result goes.

use std::borrow::Cow;
use std::io;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::error::{JobError, cannot};
use super::jobs::{Job, is_stream};
use crate::llvm::Format;

/// Part `index` of `count`, from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shard {
    pub index: usize,
    pub count: usize,
}

impl Shard {
    fn takes(self, rank: usize) -> bool {
        rank % self.count + 1 == self.index
    }
}

impl FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = || {
            let (index, count) = text.split_once('/')?;
            Some(Self { index: index.trim().parse().ok()?, count: count.trim().parse().ok()? })
        };
        let shard = parse().filter(|shard| (1..=shard.count).contains(&shard.index));
        shard.ok_or("expected K/N with K from 1 to N, such as 1/4")
    }
}

pub enum Plan {
    /// One file or stream, to one file or stream.
    Single(Job),
    /// A file that fails does not stop the rest.
    Batch(Batch),
}

/// Files that go into one folder. Jobs are made on demand, so that a file costs little but its name.
pub struct Batch {
    pub folder: PathBuf,
    as_text: bool,
    roots: Vec<PathBuf>,
    /// Each file's root, and its path below that.
    files: Vec<(usize, Box<Path>)>,
}

impl Plan {
    /// `as_text` is `-S`. `is_part` says that even one file is part of a batch, if it goes to a folder.
    pub fn new(
        inputs: &[PathBuf],
        output: Option<&Path>,
        as_text: bool,
        shard: Option<Shard>,
        is_part: bool,
    ) -> Result<Self, JobError> {
        let output = output.filter(|output| !is_stream(output));
        for input in inputs.iter().filter(|input| !is_stream(input)) {
            input.metadata().map_err(cannot("read", input))?;
        }
        let names_folder = output.is_some_and(|output| {
            output.is_dir() || output.as_os_str().as_encoded_bytes().ends_with(b"/")
        });
        let only = match inputs {
            [only] if shard.is_none() && (is_stream(only) || !only.is_dir()) => Some(only),
            _ => None,
        };
        if let Some(only) = only.filter(|_| !names_folder) {
            let format = if as_text { Some(Format::Text) } else { output.and_then(format_named) };
            let output = output.map(PathBuf::from);
            return Ok(Self::Single(Job { output, format, ..Job::reading(only.clone()) }));
        }
        let folder = output.ok_or(JobError::NoOutputFolder)?;
        if shard.is_some() && !names_folder && format_named(folder).is_some() {
            return Err(JobError::ShardOfOne);
        }
        if folder.is_file() {
            return Err(JobError::OutputIsFile(folder.into()));
        }
        let batch = Batch::gather(inputs, folder, as_text)?.share(shard)?;
        Ok(if only.is_some() && !is_part { Self::Single(batch.job(0)) } else { Self::Batch(batch) })
    }
}

impl Batch {
    fn gather(inputs: &[PathBuf], folder: &Path, as_text: bool) -> Result<Self, JobError> {
        let (mut roots, mut files) = (Vec::new(), Vec::new());
        for input in inputs {
            let root = match input {
                _ if is_stream(input) => return Err(JobError::NamelessInput),
                _ if input.is_dir() => input,
                _ => input.parent().unwrap_or(Path::new("")),
            };
            let mut add = |file: &Path| {
                files.push((roots.len(), file.strip_prefix(root).unwrap_or(file).into()))
            };
            match input.is_dir() {
                true => visit_modules(input, Some(folder), add)?,
                false => add(input),
            }
            roots.push(root.to_owned());
        }
        Ok(Self { folder: folder.into(), as_text, roots, files })
    }

    /// Deals the files out in the order of their outputs' names, which is the same everywhere.
    /// Every shard sees every clash of names.
    fn share(mut self, shard: Option<Shard>) -> Result<Self, JobError> {
        let mut order: Vec<usize> = (0..self.len()).collect();
        order.sort_by(|&a, &b| self.output_name(a).cmp(&self.output_name(b)));
        for pair in order.windows(2) {
            // One name may also be needed as a folder.
            let name = self.output_name(pair[0]);
            if self.output_name(pair[1]).starts_with(&name) {
                let (first, second) = (self.input(pair[0]), self.input(pair[1]));
                return Err(JobError::SameOutput(first, second, self.folder.join(name)));
            }
        }
        self.refuse_to_overwrite_inputs()?;
        if let Some(shard) = shard {
            let mut is_taken = vec![false; self.len()];
            order.iter().enumerate().for_each(|(rank, &file)| is_taken[file] = shard.takes(rank));
            let mut is_taken = is_taken.into_iter();
            self.files.retain(|_| is_taken.next() == Some(true));
        }
        Ok(self)
    }

    /// A file may replace itself, but not another that may still have to be read.
    fn refuse_to_overwrite_inputs(&self) -> Result<(), JobError> {
        let Ok(folder) = self.folder.canonicalize() else { return Ok(()) };
        let roots: Vec<PathBuf> = self
            .roots
            .iter()
            .map(|root| root.join(".").canonicalize().unwrap_or(root.clone()))
            .collect();
        let real_input = |index: usize| roots[self.files[index].0].join(&self.files[index].1);
        let inside: FxHashMap<PathBuf, usize> = (0..self.len())
            .map(|index| (real_input(index), index))
            .filter(|entry| entry.0.starts_with(&folder))
            .collect();
        for index in 0..self.len() {
            let replaced = inside.get(&folder.join(self.output_name(index)));
            if let Some(&other) = replaced.filter(|&&other| other != index) {
                return Err(JobError::OutputIsInput(self.input(index), self.input(other)));
            }
        }
        Ok(())
    }

    pub fn len(&self) -> usize {
        self.files.len()
    }

    pub fn input(&self, index: usize) -> PathBuf {
        let (root, name) = &self.files[index];
        self.roots[*root].join(name)
    }

    /// Its path below the output folder.
    pub fn output_name(&self, index: usize) -> Cow<'_, Path> {
        let name = &*self.files[index].1;
        match self.as_text && format_named(name) == Some(Format::Bitcode) {
            true => name.with_extension("ll").into(),
            false => name.into(),
        }
    }

    pub fn job(&self, index: usize) -> Job {
        let output = self.folder.join(self.output_name(index));
        let format = if self.as_text { Some(Format::Text) } else { format_named(&output) };
        Job { input: Some(self.input(index)), output: Some(output), format, diff: false }
    }
}

pub fn format_named(path: &Path) -> Option<Format> {
    match path.extension()?.to_ascii_lowercase().to_str()? {
        "ll" => Some(Format::Text),
        "bc" => Some(Format::Bitcode),
        _ => None,
    }
}

/// The modules below a folder, in order, less hidden files and those in the folder `skipped`.
pub fn modules_in(folder: &Path, skipped: Option<&Path>) -> Result<Vec<PathBuf>, JobError> {
    let mut modules = Vec::new();
    visit_modules(folder, skipped, |path| modules.push(path.into()))?;
    Ok(modules)
}

fn visit_modules(
    folder: &Path,
    skipped: Option<&Path>,
    mut visit: impl FnMut(&Path),
) -> Result<(), JobError> {
    let skipped = skipped.and_then(|skipped| skipped.canonicalize().ok());
    let is_wanted = |entry: &walkdir::DirEntry| {
        let is_skipped = entry.file_type().is_dir()
            && skipped.is_some()
            && entry.path().canonicalize().ok() == skipped;
        entry.depth() == 0
            || !(is_skipped || entry.file_name().as_encoded_bytes().starts_with(b"."))
    };
    let mut is_empty = true;
    for entry in
        walkdir::WalkDir::new(folder).sort_by_file_name().into_iter().filter_entry(is_wanted)
    {
        let entry = entry.map_err(|error| {
            cannot("read", error.path().unwrap_or(folder))(io::Error::other(error.to_string()))
        })?;
        if format_named(entry.path()).is_some() && !entry.path().is_dir() {
            visit(entry.path());
            is_empty = false;
        }
    }
    if is_empty { Err(JobError::NoModules(folder.into())) } else { Ok(()) }
}
