#![allow(dead_code, unused_imports)]
mod cli;
mod ir;
mod llvm;
mod rules;
mod text;
pub use cli::run_command_line;
