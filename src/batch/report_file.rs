//! Writes a report without holding it in memory.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::FileExt;

use serde::ser::{Error, SerializeSeq};
use serde::{Serialize, Serializer};

use super::{FileReport, Shard, Totals, rows};
use crate::files::{FileError, Output};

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
    pub fn new(file: File) -> Self {
        Self { file, length: 0, pieces: Vec::new() }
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

/// A report on its way to its output.
pub struct ReportFile<Key> {
    output: Output,
    shard: Option<Shard>,
    sink: Sink<Key>,
}

enum Sink<Key> {
    /// The report appears whole at the end, with its files in the order of their keys.
    Spooled(Spool<Key>),
    /// A line for each file as it ends.
    Live(File),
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
    pub fn create(output: Output, shard: Option<Shard>) -> Result<Self, FileError> {
        Ok(Self { sink: Sink::Spooled(Spool::new(output.scratch()?)), output, shard })
    }

    fn is_named(&self, extension: &str) -> bool {
        let own = self.output.path().and_then(|path| path.extension());
        own.is_some_and(|own| own.eq_ignore_ascii_case(extension))
    }

    fn first_line(&self) -> Document<'static, ()> {
        Document { version: FORMAT_VERSION, shard: self.shard, totals: None, files: None }
    }

    /// From now on, a report in lines can be followed as it grows.
    pub fn go_live(&mut self) -> Result<(), FileError> {
        if self.is_named("jsonl") {
            self.output.file().map(|_| self.output.write("")).transpose()?;
            let mut lines = self.output.append()?;
            self.output.outcome(write_line(&mut lines, &self.first_line()))?;
            self.sink = Sink::Live(lines);
        }
        Ok(())
    }

    pub fn add(&mut self, key: Key, file: &FileReport) -> Result<(), FileError> {
        let is_table = self.is_named("csv");
        let mut add = |key| match &mut self.sink {
            Sink::Spooled(spool) if is_table => spool.add(key, rows::of(file).as_bytes()),
            Sink::Spooled(spool) => spool.add(key, &serde_json::to_vec(file)?),
            Sink::Live(lines) => write_line(lines, file),
        };
        self.output.outcome(add(key))
    }

    pub fn finish(self, totals: &Totals) -> Result<(), FileError> {
        #[derive(Serialize)]
        struct LastLine<'a> {
            totals: &'a Totals,
        }
        let (is_in_lines, is_table) = (self.is_named("jsonl"), self.is_named("csv"));
        let first_line = self.first_line();
        let Self { output, shard, sink } = self;
        match sink {
            Sink::Live(mut lines) => output.outcome(write_line(&mut lines, &LastLine { totals })),
            Sink::Spooled(mut spool) if is_table => output.fill(|sink| {
                sink.write_all(rows::head().as_bytes())?;
                spool.in_order().try_for_each(|rows| sink.write_all(&rows?))
            }),
            Sink::Spooled(mut spool) if is_in_lines => output.fill(|sink| {
                write_line(sink, &first_line)?;
                spool
                    .in_order()
                    .try_for_each(|line| sink.write_all(&[line?, vec![b'\n']].concat()))?;
                write_line(sink, &LastLine { totals })
            }),
            Sink::Spooled(mut spool) => output.fill(|sink| {
                let files = Some(Spooled(spool.in_order()));
                let document =
                    Document { version: FORMAT_VERSION, shard, totals: Some(totals), files };
                let mut sink = BufWriter::new(sink);
                serde_json::to_writer_pretty(&mut sink, &document)?;
                sink.write_all(b"\n").and_then(|()| sink.flush())
            }),
        }
    }
}

fn write_line(sink: &mut dyn Write, value: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(value)?;
    line.push(b'\n');
    sink.write_all(&line)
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
