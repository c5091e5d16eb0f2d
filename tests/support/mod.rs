//! What the tests share: running commands, and folders to run them in.

mod command;
mod workspace;

pub use command::{
    DEADLINE, EGGOPT, ROOT, assert_says, command, eggopt, feed, fixture, functions_of, messages,
    optimize, printed, succeed, text, wait_for, z3,
};
pub use workspace::{Reply, Workspace};

/// For `--disable`, so that a test of a search does not depend on what the shipped rules can do.
pub const INTEGER_RULES: &str =
    "algebra,bits,casts,compare,division,idioms,minmax,overflow,saturating,select,conditions";
