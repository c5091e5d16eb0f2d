//! Remembers results in the user's cache, for all processes at once.
//!
//! There are too many for a file each. An entry is a line, in the file that the start of its key names.
//! A line is appended in one write, so writers need no lock. The cache only saves time, so nothing that
//! goes wrong with it is an error.

use std::fs;
use std::io::Write;
use std::path::PathBuf;

/// A file that would grow beyond its share of this starts anew.
const ROOM: u64 = 256 << 20;

pub struct Store {
    folder: Option<PathBuf>,
    /// So many hexadecimal digits of a key name its file.
    digits: usize,
}

impl Store {
    /// With more `digits` there are more files, and each is smaller and quicker to search.
    pub fn of_user(name: &str, digits: usize) -> Self {
        Self { folder: super::cache_folder().map(|cache| cache.join(name)), digits }
    }

    /// A key is a digest in hexadecimal.
    pub fn get(&self, key: &str) -> Option<String> {
        let (name, rest) = key.split_at(self.digits);
        let text = fs::read_to_string(self.folder.as_ref()?.join(name)).ok()?;
        text.lines().rev().find_map(|line| line.strip_prefix(rest)).map(String::from)
    }

    /// The entry has no line break. One that is cut short must not be mistaken for another.
    pub fn put(&self, key: &str, entry: &str) {
        let (share, length) = (ROOM >> (4 * self.digits), (key.len() + entry.len()) as u64);
        let Some(folder) = self.folder.as_ref().filter(|_| length <= share) else { return };
        let (name, rest) = key.split_at(self.digits);
        let open = || fs::File::options().append(true).create(true).open(folder.join(name));
        let _ = open().or_else(|_| fs::create_dir_all(folder).and_then(|()| open())).and_then(
            |mut file| {
                if file.metadata()?.len() + length > share {
                    file.set_len(0)?;
                }
                file.write_all(format!("\n{rest}{entry}").as_bytes())
            },
        );
    }
}
