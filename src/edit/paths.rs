//! Whether an edit makes some likely path longer.
//!
//! A guessed frequency is often wrong by a large factor, so a saving on one path cannot be trusted
//! to pay for a loss on another.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::analysis::Frequencies;
use crate::ir::{Block, Editor, Limit};

/// Paths are followed through this many blocks. Beyond that, any block that grows counts.
const PATH_BLOCKS: Limit = Limit::new("path-blocks", 200);
/// Each loop around a block makes it count this many times as much, which few loops fall short of.
const LEAST_TRIPS: f32 = 4.0;

/// The most that a path grows by, if each block grows by so many instructions. Paths start above all
/// those blocks, and take no edge that is less likely than `likely`, unless it leaves a loop.
pub fn greatest_growth(
    editor: &Editor,
    frequencies: &Frequencies,
    growth: &FxHashMap<Block, f32>,
    likely: f32,
) -> f32 {
    let cfg = editor.cfg();
    let blocks = || growth.keys().copied().filter(|&block| editor.size(block) > 0);
    let Some(start) = blocks().reduce(|a, b| cfg.common_dominator(a, b)) else { return 0.0 };
    let last = blocks().map(|block| cfg.rank(block)).max().unwrap_or(0);
    let outermost = blocks().map(|block| cfg.loop_depth(block)).min().unwrap_or(0);
    let own = |block: Block| {
        let trips =
            |growth| growth * LEAST_TRIPS.powi((cfg.loop_depth(block) - outermost).min(4) as i32);
        growth.get(&block).map_or(0.0, trips)
    };
    let (mut open, mut greatest, mut steps) =
        (BTreeMap::from([(cfg.rank(start), 0.0_f32)]), f32::MIN, 0);
    while let Some((rank, before)) = open.pop_first() {
        steps += 1;
        if !PATH_BLOCKS.allows(steps) {
            return blocks().map(own).fold(0.0, f32::max);
        }
        let block = cfg.order[rank];
        let (succs, sum) = (&editor[block].succs, before + own(block));
        let (chances, mut goes_on) = (frequencies.probabilities(block), false);
        let least = f64::from(likely).min(0.5 / succs.len() as f64);
        for (side, &succ) in succs.iter().enumerate() {
            let is_exit = cfg.loop_left(block, succ).is_some();
            // An if-conversion leaves a jump where the probabilities are still those of a branch.
            let is_likely =
                succs.len() == 1 || is_exit || chances.get(side).is_none_or(|&it| it >= least);
            if is_likely && (rank + 1..=last).contains(&cfg.rank(succ)) {
                open.entry(cfg.rank(succ))
                    .and_modify(|known| *known = known.max(sum))
                    .or_insert(sum);
                goes_on = true;
            } else if is_likely {
                greatest = greatest.max(sum);
            }
        }
        greatest = if goes_on { greatest } else { greatest.max(sum) };
    }
    greatest
}
