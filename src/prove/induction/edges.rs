//! Gives the edges of a rewritten switch the conditions of the source's.
//!
//! The paths below it then have the source's terms, though it may test another value.

use itertools::Itertools;

use super::check::{Checker, Site};
use super::slice::Effort;
use super::walk::Walk;
use crate::ir::{Block, Op};
use crate::prove::Stop;
use crate::prove::smt::Term;

/// How many edges of each side are compared.
const MAX_EDGES: usize = 24;

fn is_switch(walk: &Walk, block: Block) -> bool {
    walk.function[walk.function.terminator(block)].op == Op::Switch
}

/// For the block of `site`, which the target's walk has just left.
pub fn adopt_edges(
    checker: &mut Checker,
    source: &Walk,
    target: &mut Walk,
    site: Site,
) -> Result<(), Stop> {
    let (t, block) = (source.t, site.block);
    if target.condition(block).is_none() {
        return Ok(());
    }
    let is_peer = |&&it: &&Block| {
        source.reach[it] == site.reach
            && source.condition(it).is_some()
            && (is_switch(source, it) || is_switch(target, block))
    };
    let edges = |&from: &Block| source.function[from].succs.iter().map(move |&to| (from, to));
    let edges = source.cut.cfg.order.iter().filter(is_peer).flat_map(edges).unique();
    let mut open: Vec<Term> = edges.map(|edge| source.exits[&edge]).collect();
    let succs: Vec<Block> = target.function[block].succs.iter().copied().unique().collect();
    let new = succs.iter().filter(|&&to| !open.contains(&target.exits[&(block, to)]));
    let new: Vec<Block> = new.copied().take(MAX_EDGES).collect();
    open.retain(|&it| succs.iter().all(|&to| target.exits[&(block, to)] != it));
    for to in new {
        for index in 0..open.len().min(MAX_EDGES) {
            if checker.holds(site, t.eq(open[index], target.exits[&(block, to)]), Effort::LOW)? {
                target.exits.insert((block, to), open.remove(index));
                break;
            }
        }
    }
    Ok(())
}
