//! All that a run reads and writes, by file identity.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::RawFd;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;

use super::place::{Descriptor, Entry, Identity, Place};
use super::{FileError, Output, format_named, is_standard};
use crate::llvm::Format;

/// One of the files that a run reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Input(usize);

/// What only one output may have.
#[derive(PartialEq, Eq, Hash)]
enum Claim {
    Entry(Entry),
    Descriptor(RawFd),
    Pipe(Identity),
}

/// Every input must be named before the first output is asked for.
#[derive(Default)]
pub struct Files {
    inputs: Vec<PathBuf>,
    /// The first and the last input that is read by way of each entry.
    read_entries: FxHashMap<Entry, [Input; 2]>,
    read_files: FxHashMap<Identity, Input>,
    claims: FxHashMap<Claim, PathBuf>,
    /// The folders that are still to be made, each with an output in it.
    folders: FxHashMap<Entry, PathBuf>,
    /// The existing files that an output replaces, and those that a stream adds to.
    replaced: FxHashMap<Identity, PathBuf>,
    extended: FxHashMap<Identity, PathBuf>,
}

fn locate_input(path: &Path) -> io::Result<Place> {
    if is_standard(path) { Ok(Place::of_standard(io::stdin())) } else { Place::of(path) }
}

fn locate_output(path: &Path) -> io::Result<Place> {
    if is_standard(path) { Ok(Place::of_standard(io::stdout())) } else { Place::of(path) }
}

fn refused(path: &Path, why: impl Into<String>) -> FileError {
    let path = if is_standard(path) { "<stdout>".into() } else { path.into() };
    FileError::Refused { path, why: why.into() }
}

fn collision(path: &Path, other: &Path) -> FileError {
    match () {
        _ if is_standard(path) && is_standard(other) => {
            refused(path, "only one output can go to standard output")
        }
        _ if path == other => refused(path, "two outputs have this name"),
        _ if is_standard(other) => refused(path, "standard output goes here too"),
        _ => refused(path, format!("two outputs collide here; the other is {}", other.display())),
    }
}

impl Files {
    /// `-` is standard input, which may come from a file.
    pub fn read(&mut self, path: impl Into<PathBuf>) -> Input {
        let (input, path) = (Input(self.inputs.len()), path.into());
        // One that cannot be found is reported by whoever reads it.
        if let Ok(place) = locate_input(&path) {
            for entry in place.entries().into_iter().filter(|_| place.file().is_some()) {
                self.read_entries.entry(entry).or_insert([input; 2])[1] = input;
            }
            self.read_files.extend(place.file().zip(Some(input)));
        }
        self.inputs.push(path);
        input
    }

    pub fn read_all(&mut self, paths: impl IntoIterator<Item = impl Into<PathBuf>>) {
        paths.into_iter().for_each(|path| _ = self.read(path));
    }

    /// The run prints its result. Text for people may share its stream with an output; data may not.
    pub fn print(&mut self, is_data: bool) -> Result<(), FileError> {
        let (path, place) = (Path::new("-"), Place::of_standard(io::stdout()));
        self.spare_inputs(path, &place, None)?;
        self.claim_file(path, &place)?;
        if is_data { self.claim_name(path, &place) } else { Ok(()) }
    }

    /// A report, a page or anything else that is no module, and so must not replace one.
    pub fn document(&mut self, path: &Path) -> Result<Output, FileError> {
        self.new_document(path, None)
    }

    /// As [`Self::document`], and it may replace `original`, of which it is a better version.
    pub fn new_document(
        &mut self,
        path: &Path,
        original: Option<Input>,
    ) -> Result<Output, FileError> {
        let output = self.module(path, original)?;
        match output.file().filter(|file| file.is_file()) {
            Some(file) if format_named(path).is_some() || is_module(file) => {
                Err(refused(path, "this is an LLVM module, and would be lost"))
            }
            _ => Ok(output),
        }
    }

    /// It may replace `original`, of which it is the optimized version.
    pub fn module(&mut self, path: &Path, original: Option<Input>) -> Result<Output, FileError> {
        let output = self.module_of_batch(path, original)?;
        output.check()?;
        output.file().map(|_| output.scratch()).transpose()?;
        Ok(output)
    }

    /// As [`Self::module`], but one that cannot be written fails only when its turn comes.
    pub fn module_of_batch(
        &mut self,
        path: &Path,
        original: Option<Input>,
    ) -> Result<Output, FileError> {
        let mut place = match locate_output(path) {
            Ok(place) => place,
            Err(cause) => return Ok(Output::unusable(path, cause)),
        };
        let own =
            original.and_then(|input| Some((input, locate_input(&self.inputs[input.0]).ok()?)));
        let own = own.filter(|(_, read)| read.file().is_some() && read.file() == place.file());
        // A link that merely leads to the original, as `cp -rs` makes, gives way to the new file.
        if let Some((_, read)) = own.as_ref().filter(|_| !place.is_stream())
            && let Some(link) = place.links.first()
            && !Entry::at(link).is_ok_and(|link| read.entries().contains(&link))
        {
            place =
                Place { path: link.clone(), links: Vec::new(), descriptor: None, metadata: None };
        }
        self.spare_inputs(path, &place, own.map(|own| own.0))?;
        self.claim_file(path, &place)?;
        self.claim_name(path, &place)?;
        Ok(Output::at(path, &place))
    }

    /// Whether writing `output` changes what `input` holds.
    pub fn is_in_place(&self, output: &Output, input: Input) -> bool {
        let readers = output.file().and_then(|file| self.read_entries.get(&Entry::at(file).ok()?));
        readers.is_some_and(|readers| readers.contains(&input))
    }

    /// Sets a folder aside for [`Output::private`] files.
    pub fn reserve(&mut self, folder: &Path) -> Result<(), FileError> {
        let Ok(mut place) = Place::of(folder) else { return Ok(()) };
        place.metadata = None;
        self.claim_name(folder, &place)
    }

    /// `own` is the input that is the same file as `place`, and may be replaced.
    fn spare_inputs(
        &self,
        path: &Path,
        place: &Place,
        own: Option<Input>,
    ) -> Result<(), FileError> {
        let own = own.filter(|_| !place.is_stream());
        let entry = Entry::at(&place.path).ok().filter(|_| !place.is_stream());
        let readers = entry.and_then(|entry| self.read_entries.get(&entry));
        let by_name = readers.into_iter().flatten().find(|&&reader| Some(reader) != own);
        // Another shard may have replaced that input, and its number may have gone to a new file.
        let is_still_there = |input: &&Input| {
            locate_input(&self.inputs[input.0]).is_ok_and(|read| read.file() == place.file())
        };
        let by_identity = place.file().filter(|_| own.is_none());
        let by_identity = by_identity.and_then(|file| self.read_files.get(&file));
        let Some(input) = by_name.or(by_identity.filter(is_still_there)) else { return Ok(()) };
        let harm = if place.is_stream() { "spoiled" } else { "lost" };
        let what = match &self.inputs[input.0] {
            input if is_standard(input) => "standard input".into(),
            input if input == path => "an input".into(),
            input => format!("an input, {}", input.display()),
        };
        Err(refused(path, format!("this is {what}, and would be {harm}")))
    }

    /// What a stream adds to a file is lost if another output replaces that file.
    fn claim_file(&mut self, path: &Path, place: &Place) -> Result<(), FileError> {
        let Some(file) = place.file() else { return Ok(()) };
        let (own, others) = match place.is_stream() {
            true => (&mut self.extended, &self.replaced),
            false => (&mut self.replaced, &self.extended),
        };
        own.insert(file, path.into());
        others.get(&file).map_or(Ok(()), |other| Err(collision(path, other)))
    }

    fn claim_name(&mut self, path: &Path, place: &Place) -> Result<(), FileError> {
        let claim = match (&place.descriptor, &place.metadata) {
            (&Some(Descriptor::Own(number)), _) => Claim::Descriptor(number),
            (_, Some(pipe)) if pipe.file_type().is_fifo() => Claim::Pipe(Identity::of(pipe)),
            // Any number may go to /dev/null or to a terminal.
            _ if place.is_stream() => return Ok(()),
            _ => {
                let Ok(entry) = Entry::at(&place.path) else { return Ok(()) };
                let as_file = |folder| self.claims.get(&Claim::Entry(folder));
                let rival = entry.missing_folders().find_map(as_file).or(self.folders.get(&entry));
                if let Some(other) = rival {
                    return Err(collision(path, other));
                }
                self.folders.extend(entry.missing_folders().map(|folder| (folder, path.into())));
                Claim::Entry(entry)
            }
        };
        self.claims.insert(claim, path.into()).map_or(Ok(()), |other| Err(collision(path, &other)))
    }
}

/// By its name, by bitcode's magic number, or by the first line that is no comment.
fn is_module(file: &Path) -> bool {
    const START_BYTES: u64 = 1 << 20;
    const OPENING: &str = r#"^(source_filename\s*=|target\s+(triple|datalayout)|module\s+asm|attributes\s+#|(define|declare)\b|[@%$!^]("[^"]*"|\S+)\s*=)"#;
    let mut start = Vec::new();
    let _ = File::open(file).and_then(|file| file.take(START_BYTES).read_to_end(&mut start));
    let text = crate::text::decode(&start);
    let mut lines = text.lines().map(str::trim);
    let is_remark = |line: &str| line.starts_with(';') && !line.starts_with("; ModuleID");
    let first = lines.find(|line| !line.is_empty() && !is_remark(line)).unwrap_or_default();
    format_named(file).is_some()
        || Format::of(&start) == Format::Bitcode
        || first.starts_with("; ModuleID")
        || regex_lite::Regex::new(OPENING).is_ok_and(|opening| opening.is_match(first))
}
