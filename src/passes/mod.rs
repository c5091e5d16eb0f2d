//! What is no rule of the e-graph: edits that replace a freeze or a cycle of phis for every user at
//! once, that move code, or that change the CFG. Each pass is one file.

pub mod cfg {
    pub mod constant_tables;
    pub mod constraint_elimination;
    mod formula;
    pub mod gambles;
    pub mod if_conversion;
    pub mod jump_threading;
    pub mod lower_switch;
    pub mod merge_blocks;
    mod paths;
    pub mod regions;
    pub mod select_to_branch;
    pub mod simplify_cfg;
    pub mod switches;
}
pub mod freeze {
    pub mod push;
    pub mod share;
    pub mod thaw;
    pub mod unguard;
}
pub mod loops {
    mod closed_form;
    pub mod counters;
    pub mod empty_latch;
    mod evaluate;
    pub mod exit_values;
    pub mod peel;
    pub mod sink_to_exit;
    mod small_loop;
    mod stride;
    pub mod unroll;
    pub mod unswitch;
}
pub mod memory {
    pub mod dead_stores;
    mod edges;
    pub mod load_elimination;
    pub mod promotion;
}
pub mod motion {
    pub mod gvn;
    pub mod hoist;
    pub mod sink;
}
pub mod phi {
    pub mod carry;
    pub mod resolve_arms;
    pub mod simplify_cycles;
    pub mod webs;
    pub mod widen;
}
mod pass;
pub mod synthesize;
#[cfg(test)]
mod tests;

pub use pass::{Context, Freezes, Pass};
