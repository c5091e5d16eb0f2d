//! eggopt inside other programs, and with each version of LLVM.

mod cargo;
mod launcher;
mod other_llvms;
mod plugin;
mod project;
mod tools;
mod transparency;
