//! eggopt inside other programs, and with each version of LLVM.

#[path = "../common/mod.rs"]
mod common;
mod other_llvms;
mod tools;
