//! Works out which files are read, and where each result goes.

use std::borrow::Cow;
use std::io;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::error::{JobError, cannot};
use super::jobs::Job;
use super::state;
use crate::files::{Files, Output, ends_in_slash, format_named, is_same_folder, is_standard};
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

/// Files that go into one folder. Jobs are made on demand, so that a file costs little but its names.
pub struct Batch {
    pub folder: PathBuf,
    as_text: bool,
    roots: Vec<PathBuf>,
    /// Each file's root, and its path below that.
    files: Vec<(usize, Box<Path>)>,
    outputs: Vec<Output>,
}

impl Plan {
    /// `as_text` is `-S`. `is_part` says that even one file is part of a batch, if it goes to a folder.
    pub fn new(
        inputs: &[PathBuf],
        output: Option<&Path>,
        as_text: bool,
        shard: Option<Shard>,
        is_part: bool,
        files: &mut Files,
    ) -> Result<Self, JobError> {
        let output = output.filter(|output| !is_standard(output));
        for input in inputs.iter().filter(|input| !is_standard(input)) {
            input.metadata().map_err(cannot("read", input))?;
        }
        let names_folder = output.is_some_and(|output| output.is_dir() || ends_in_slash(output));
        let only = match inputs {
            [only] if shard.is_none() && (is_standard(only) || !only.is_dir()) => Some(only),
            _ => None,
        };
        if let Some(only) = only.filter(|_| !names_folder) {
            let format = if as_text { Some(Format::Text) } else { output.and_then(format_named) };
            let input = files.read(only);
            let output = files.module(output.unwrap_or(Path::new("-")), Some(input))?;
            return Ok(Self::Single(Job { output, format, ..Job::reading(only.clone()) }));
        }
        let folder = output.ok_or(JobError::NoOutputFolder)?;
        if shard.is_some() && !names_folder && format_named(folder).is_some() {
            return Err(JobError::ShardOfOne);
        }
        if folder.is_file() {
            return Err(JobError::OutputIsFile(folder.into()));
        }
        let batch = Batch::gather(inputs, folder, as_text)?;
        batch.spare_unsearched(inputs)?;
        let batch = batch.share(shard, files)?;
        if only.is_none() || is_part {
            return Ok(Self::Batch(batch));
        }
        batch.outputs[0].check()?;
        Ok(Self::Single(batch.job(0)))
    }
}

impl Batch {
    fn gather(inputs: &[PathBuf], folder: &Path, as_text: bool) -> Result<Self, JobError> {
        let (mut roots, mut files) = (Vec::new(), Vec::new());
        for input in inputs {
            let root = match input {
                _ if is_standard(input) => return Err(JobError::NamelessInput),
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
        Ok(Self { folder: folder.into(), as_text, roots, files, outputs: Vec::new() })
    }

    /// An output folder inside an input folder is not searched, but it may hold the user's own modules.
    fn spare_unsearched(&self, inputs: &[PathBuf]) -> Result<(), JobError> {
        let Ok(folder) = self.folder.canonicalize() else { return Ok(()) };
        let holds_folder = |input: PathBuf| input != folder && folder.starts_with(input);
        if !inputs.iter().any(|input| input.canonicalize().is_ok_and(holds_folder)) {
            return Ok(());
        }
        let mut names = (0..self.len()).map(|index| self.output_name(index));
        let own = names.find(|name| {
            folder.join(name).is_file() && !state::record_path(&folder, name).exists()
        });
        own.map_or(Ok(()), |name| Err(JobError::AmongInputs(self.folder.join(name))))
    }

    /// Deals the files out in the order of their outputs' names, which is the same everywhere.
    /// Every shard sees every clash of names.
    fn share(mut self, shard: Option<Shard>, files: &mut Files) -> Result<Self, JobError> {
        let order = (0..self.len()).sorted_by_key(|&file| self.output_name(file)).collect_vec();
        for pair in order.windows(2) {
            // One name may also be needed as a folder.
            let name = self.output_name(pair[0]);
            if self.output_name(pair[1]).starts_with(&name) {
                let (first, second) = (self.input(pair[0]), self.input(pair[1]));
                return Err(JobError::SameOutput(first, second, self.folder.join(name)));
            }
        }
        self.outputs = self.claim_outputs(files)?;
        if let Some(shard) = shard {
            let mut is_taken = vec![false; self.len()];
            order.iter().enumerate().for_each(|(rank, &file)| is_taken[file] = shard.takes(rank));
            let [mut inputs, mut outputs] = [is_taken.iter(), is_taken.iter()];
            self.files.retain(|_| inputs.next() == Some(&true));
            self.outputs.retain(|_| outputs.next() == Some(&true));
        }
        Ok(self)
    }

    /// A file replaces itself only if the output folder is the one that it was looked for in.
    fn claim_outputs(&self, files: &mut Files) -> Result<Vec<Output>, JobError> {
        let inputs: Vec<_> = (0..self.len()).map(|index| files.read(self.input(index))).collect();
        files.reserve(&self.folder.join(state::FOLDER))?;
        let claim = |(index, input)| {
            let path = self.folder.join(self.output_name(index));
            let output = files.module_of_batch(&path, Some(input))?;
            let root = &self.roots[self.files[index].0];
            match files.is_in_place(&output, input) && !is_same_folder(root, &self.folder) {
                true => Err(JobError::LinkedToInput(path, self.input(index))),
                false => Ok(output),
            }
        };
        inputs.into_iter().enumerate().map(claim).collect()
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
        let output = self.outputs[index].clone();
        let format =
            if self.as_text { Some(Format::Text) } else { format_named(&self.files[index].1) };
        Job { input: Some(self.input(index)), output, format, diff: false }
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
