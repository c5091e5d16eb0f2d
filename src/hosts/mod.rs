//! Puts eggopt into other programs: builds the pass plugin, and adds it to clang's and rustc's commands.

pub mod clang;
mod installation;
mod plugin;
mod profdata;
pub mod rustc;
mod tools;

use std::io;
use std::path::PathBuf;

pub use installation::Installation;
pub use plugin::{PASS_COMMAND, Plugin};
pub use profdata::merge_profiles;

/// Tells the pass which file its host is making, or in which folder it makes objects, for the report.
pub const OUTPUT_VARIABLE: &str = "EGGOPT_OUTPUT";

#[derive(Debug, thiserror::Error)]
pub enum HostError {
    #[error("cannot run `{}`: {cause}", program.display())]
    Start { program: PathBuf, cause: io::Error },
    #[error("`{}` failed:\n{said}", program.display())]
    Failed { program: PathBuf, said: String },
    #[error(
        "the plugin for LLVM {0} is built with that LLVM's llvm-config and headers, which were not \
         found. Install them (Debian: llvm-{0}-dev, conda-forge: llvmdev={0}), or give the path \
         of llvm-config with --llvm-config"
    )]
    NoHeaders(u32),
    #[error("{} is of LLVM {found}, and the plugin is needed for LLVM {wanted}", program.display())]
    OtherVersion { program: PathBuf, found: String, wanted: String },
    #[error(
        "the plugin is built with a C++ compiler, and neither c++ nor clang++ was found. Install \
         one (Debian: g++, conda-forge: cxx-compiler)"
    )]
    NoCompiler,
    #[error(
        "counts are merged with llvm-profdata of LLVM {0}, which was not found (Debian: llvm-{0})"
    )]
    NoProfdata(u32),
    #[error("cannot build the plugin, which needs the C++ library's headers (Debian: g++): {0}")]
    Build(Box<HostError>),
    #[error("the plugin is kept in the user's cache, and neither XDG_CACHE_HOME nor HOME is set")]
    NoCache,
    #[error("cannot keep the plugin in {}: {cause}; XDG_CACHE_HOME moves it", folder.display())]
    Cache { folder: PathBuf, cause: io::Error },
    #[error("{0}")]
    Rust(String),
}
