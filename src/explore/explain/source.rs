//! The lines of the source that a change has touched.

use std::collections::BTreeSet;
use std::path::Path;

use index_vec::IndexSlice;
use itertools::Itertools;
use serde::Serialize;

use crate::ir::{Function, Value};
use crate::llvm::SourceLine;

/// A module can name any path, and a page is passed on to others. So nothing else is quoted.
const EXTENSIONS: [&str; 22] = [
    "c", "h", "cc", "cpp", "cxx", "hh", "hpp", "hxx", "inc", "inl", "def", "m", "mm", "cl", "cu",
    "cuh", "hip", "rs", "zig", "swift", "f90", "d",
];
const MAX_FILE_BYTES: u64 = 64 << 20;
/// Lines that are quoted on each side of one that has changed.
const CONTEXT: u32 = 2;

#[derive(Serialize)]
pub struct Quote {
    /// `FILE:LINE`.
    pub place: String,
    /// `None` if the file is not at hand.
    pub text: Option<String>,
    /// Whether one of its instructions is gone, or is no longer as it was.
    pub is_changed: bool,
}

fn read(path: &Path) -> Option<String> {
    let path = path.canonicalize().ok()?;
    EXTENSIONS.contains(&&*path.extension()?.to_str()?.to_lowercase()).then_some(())?;
    path.metadata().ok().filter(|it| it.is_file() && it.len() <= MAX_FILE_BYTES)?;
    Some(crate::text::decode(&std::fs::read(path).ok()?))
}

/// `lines` has one for each value of the input.
pub fn quotes(
    lines: &IndexSlice<Value, [Option<SourceLine>]>,
    input: &Function,
    body: &Function,
) -> Vec<Quote> {
    let is_changed = |&value: &Value| {
        (input[value].op, input[value].block) != (body[value].op, body[value].block)
    };
    let changed: BTreeSet<&SourceLine> =
        input.insts().filter(is_changed).filter_map(|it| lines[it].as_ref()).collect();
    let mut quotes = Vec::new();
    for (path, own) in &changed.iter().chunk_by(|line| line.folder.join(&line.file)) {
        let (own, text) = (own.collect_vec(), read(&path).unwrap_or_default());
        let text: Vec<&str> = text.lines().collect();
        let near = own.iter().flat_map(|it| {
            it.number.saturating_sub(CONTEXT).max(1)..=it.number.saturating_add(CONTEXT)
        });
        for number in near.sorted().dedup() {
            let line = SourceLine { number, ..SourceLine::clone(own[0]) };
            let text = text
                .get(number as usize - 1)
                .map(|it| it.replace('\t', "    ").replace(char::is_control, "?"));
            let is_changed = changed.contains(&line);
            quotes.extend((is_changed || text.is_some()).then(|| Quote {
                place: line.to_string(),
                text,
                is_changed,
            }));
        }
    }
    quotes
}
