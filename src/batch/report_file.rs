//! Writes a report without holding it in memory.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use serde::ser::{Error, SerializeSeq};
use serde::{Serialize, Serializer};

use super::error::{JobError, cannot};
use super::jobs::is_stream;
use super::output::{fill_atomically, folder_of};
use super::{FileReport, Shard, Totals};

pub(super) const FORMAT_VERSION: u32 = 1;

/// Takes pieces in any order and gives them back in the order of their keys. They wait in a file
/// without a name, which no kill can leave behind.
pub struct Spool<Key> {
    file: File,
    length: u64,
    /// Each piece's key, start and length.
    pieces: Vec<(Key, u64, usize)>,
}

impl<Key: Ord> Spool<Key> {
    pub fn new(folder: &Path) -> io::Result<Self> {
        Ok(Self { file: tempfile::tempfile_in(folder)?, length: 0, pieces: Vec::new() })
    }

    pub fn add(&mut self, key: Key, piece: &[u8]) -> io::Result<()> {
        self.file.write_all_at(piece, self.length)?;
        self.pieces.push((key, self.length, piece.len()));
        self.length += piece.len() as u64;
        Ok(())
    }

    pub fn in_order(&mut self) -> impl Iterator<Item = io::Result<Vec<u8>>> + Clone {
        self.pieces.sort_unstable();
        let file = &self.file;
        self.pieces.iter().map(move |&(_, start, length)| {
            let mut piece = vec![0; length];
            file.read_exact_at(&mut piece, start).map(|()| piece)
        })
    }
}

/// A report on its way to `path`, which may be `-`.
pub struct ReportFile<Key> {
    path: PathBuf,
    shard: Option<Shard>,
    sink: Sink<Key>,
}

enum Sink<Key> {
    /// One JSON document, which appears whole at the end, with its files in the order of their keys.
    Document(Spool<Key>),
    /// A line for each file as it ends.
    Lines(File),
}

/// The document, and in part the first and the last of the lines.
#[derive(Serialize)]
struct Document<'a, Files> {
    version: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    shard: Option<Shard>,
    #[serde(skip_serializing_if = "Option::is_none")]
    totals: Option<&'a Totals>,
    #[serde(skip_serializing_if = "Option::is_none")]
    files: Option<Files>,
}

impl<Key: Ord> ReportFile<Key> {
    /// Fails now, not after the work, if nothing can be written there.
    pub fn create(path: &Path, shard: Option<Shard>) -> Result<Self, JobError> {
        let open = || {
            let names_folder = path.as_os_str().as_encoded_bytes().ends_with(b"/");
            match path.metadata() {
                _ if is_stream(path) => Spool::new(&std::env::temp_dir()).map(Sink::Document),
                _ if names_folder || path.is_dir() => Err(io::ErrorKind::IsADirectory.into()),
                _ if path.extension().is_some_and(|extension| extension == "jsonl") => {
                    fs::create_dir_all(folder_of(path))?;
                    let mut file = File::create(path)?;
                    let header = Document::<()> {
                        version: FORMAT_VERSION,
                        shard,
                        totals: None,
                        files: None,
                    };
                    write_line(&mut file, &header).map(|()| Sink::Lines(file))
                }
                Ok(device) if !device.is_file() => {
                    Spool::new(&std::env::temp_dir()).map(Sink::Document)
                }
                Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
                _ => {
                    let path = fs::canonicalize(path).unwrap_or(path.into());
                    fs::create_dir_all(folder_of(&path))?;
                    Spool::new(folder_of(&path)).map(Sink::Document)
                }
            }
        };
        Ok(Self { path: path.into(), shard, sink: open().map_err(cannot("write", path))? })
    }

    pub fn add(&mut self, key: Key, file: &FileReport) -> Result<(), JobError> {
        let add = || match &mut self.sink {
            Sink::Document(spool) => spool.add(key, &serde_json::to_vec(file)?),
            Sink::Lines(lines) => write_line(lines, file),
        };
        add().map_err(cannot("write", &self.path))
    }

    pub fn finish(self, totals: &Totals) -> Result<(), JobError> {
        #[derive(Serialize)]
        struct LastLine<'a> {
            totals: &'a Totals,
        }
        let Self { path, shard, sink } = self;
        match sink {
            Sink::Lines(mut lines) => write_line(&mut lines, &LastLine { totals }),
            Sink::Document(mut spool) => {
                let files = Some(Spooled(spool.in_order()));
                let document =
                    Document { version: FORMAT_VERSION, shard, totals: Some(totals), files };
                let write = |sink: &mut dyn Write| {
                    let mut sink = BufWriter::new(sink);
                    serde_json::to_writer_pretty(&mut sink, &document)?;
                    sink.write_all(b"\n").and_then(|()| sink.flush())
                };
                match is_stream(&path) {
                    true => write(&mut io::stdout()),
                    false => fill_atomically(&path, |file| write(file)),
                }
            }
        }
        // A reader such as `head` has seen all that it wants.
        .or_else(
            |error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) },
        )
        .map_err(cannot("write", &path))
    }
}

fn write_line(file: &mut File, value: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(value)?;
    line.push(b'\n');
    file.write_all(&line)
}

/// The list of files, read back one at a time.
struct Spooled<Pieces>(Pieces);

impl<Pieces: Iterator<Item = io::Result<Vec<u8>>> + Clone> Serialize for Spooled<Pieces> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut list = serializer.serialize_seq(None)?;
        for piece in self.0.clone() {
            let file = serde_json::from_slice::<FileReport>(&piece.map_err(S::Error::custom)?);
            list.serialize_element(&file.map_err(S::Error::custom)?)?;
        }
        list.end()
    }
}
