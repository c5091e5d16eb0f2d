//! The rules that work on the program and not on classes: those that replace a freeze or a cycle of
//! phis for every user at once, and those that change the CFG.

mod anchors;
mod arms;
mod branches;
mod cycles;
mod diamonds;
mod flow;
mod freezes;
mod halves;
mod lanes;
mod min_cut;
mod narrow;
mod order;
mod phi_inputs;
mod recompute;
mod regroup;
mod switches;
mod webs;

pub use anchors::anchor_above;
pub use arms::resolve_arms;
pub use branches::{merge_blocks, tidy};
pub use cycles::{factor_floats, simplify_cycles};
pub use diamonds::{flatten, selects_to_branches};
pub use flow::Fork;
pub use freezes::{push_freezes, share_freezes, thaw_conditions};
pub use halves::use_high_halves;
pub use lanes::split_lanes;
pub use narrow::narrow_wide_ops;
pub use order::reorder;
pub use phi_inputs::shelter_phi_inputs;
pub use recompute::recompute_after;
pub use regroup::regroup_uniform;
pub use switches::switches_to_branches;
pub use webs::rewrite_webs;
