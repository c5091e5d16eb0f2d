//! Everything that touches LLVM, and all of the crate's `unsafe`.
//!
//! One invariant backs most of it: a handle belongs to a live [`Module`], whose context is used by
//! one thread at a time, and handles do not leave this layer.

mod alias_tags;
mod annotate;
mod api;
mod attributes;
mod build;
mod classify;
mod compile;
mod cpus;
mod crash;
mod describe;
mod ffi;
mod flags;
mod globals;
mod instrument;
mod interner;
mod launch;
mod library;
mod lift;
mod listing;
mod machine;
mod module;
mod names;
mod peer;
mod process;
mod producer;
mod profile;
mod source;
mod structurize;
mod supported;
mod versions;
mod write_back;

pub use compile::assemble;
pub use crash::{CRASHED, blame_shortage_on};
pub use instrument::choose_profile;
pub use library::{DEFAULT_VERSION, Llvm, LoadError, VERSIONS};
pub use lift::Binding;
pub use machine::{Codegen, or_host};
pub use module::{Format, Module, ReadError};
pub use names::Names;
pub use process::inherited_output;
pub use producer::{may_be_newer, version_for};
pub use source::SourceLine;
pub use structurize::Obstacle;
pub use write_back::{BLOCK_NAME, NEW_NAME};

/// The first function of a module in LLVM's assembly.
#[cfg(test)]
pub fn lift_text(text: &str) -> crate::ir::Function {
    let module = Module::read(Llvm::load(None).unwrap(), "test.ll", text.as_bytes(), None).unwrap();
    module.lift().swap_remove(0).0
}
