//! What the tests share: running commands, and folders to run them in.

mod command;
mod workspace;

pub use command::{
    DEADLINE, EGGOPT, ROOT, assert_says, command, eggopt, feed, fixture, functions_of, messages,
    optimize, succeed, text, wait_for, z3,
};
pub use workspace::{Reply, Workspace};
