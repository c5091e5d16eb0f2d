//! The rules that work on the program and not on classes: those that replace a freeze or a cycle of
//! phis for every user at once, and those that change the CFG.

mod branches;
mod cycles;
mod diamonds;
mod freezes;
mod webs;

pub use branches::{merge_blocks, tidy};
pub use cycles::simplify_cycles;
pub use diamonds::{flatten, selects_to_branches};
pub use freezes::{push_freezes, share_freezes};
pub use webs::rewrite_webs;
