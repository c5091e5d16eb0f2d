//! The one way in which eggopt writes.
//!
//! A command names all that it reads to a [`Files`], and asks it for an [`Output`] for each thing that
//! it will write. So whatever would lose a file is refused before the work begins.

mod atomic;
mod output;
mod place;
mod registry;
mod store;

use std::io;
use std::path::{Path, PathBuf};

pub use atomic::stop_writing;
pub use output::Output;
pub use place::is_same_folder;
pub use registry::Files;
pub use store::Store;

use crate::llvm::Format;

#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error("{}: error: cannot write it: {cause}", path.display())]
    Unwritable { path: PathBuf, cause: io::Error },
    #[error("{}: error: {why}", path.display())]
    Refused { path: PathBuf, why: String },
}

/// eggopt's part of the user's cache. There is none if neither `XDG_CACHE_HOME` nor `HOME` is set.
pub fn cache_folder() -> Option<PathBuf> {
    let named = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|it| it.is_absolute());
    Some(named.or_else(|| Some(std::env::home_dir()?.join(".cache")))?.join("eggopt"))
}

/// `-` stands for standard input or standard output.
pub fn is_standard(path: &Path) -> bool {
    path.as_os_str() == "-"
}

pub fn ends_in_slash(path: &Path) -> bool {
    path.as_os_str().as_encoded_bytes().ends_with(b"/")
}

pub fn format_named(path: &Path) -> Option<Format> {
    match path.extension()?.to_ascii_lowercase().to_str()? {
        "ll" => Some(Format::Text),
        "bc" => Some(Format::Bitcode),
        _ => None,
    }
}
