//! What the tests share: running commands, and folders to run them in.

mod command;
mod workspace;

pub use command::{
    EGGOPT, ROOT, assert_says, command, eggopt, feed, fixture, functions_of, messages, optimize,
    succeed, text, z3,
};
pub use workspace::{Reply, Workspace};
