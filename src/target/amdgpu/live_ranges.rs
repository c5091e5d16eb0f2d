//! The blocks in which each register is live, on the CFG as the back end will structurize it.
//!
//! Exact sets have a size of registers times blocks. Once they have used up their fuel, a register
//! is taken to be live in one interval of the block order, as a linear scan allocator takes it.

use std::ops::Range;

use index_vec::{IndexVec, index_vec};
use smallvec::SmallVec;

use super::registers::{Register, Registers};
use crate::analysis::Divergence;
use crate::ir::{Block, Editor, Limit};

/// Arms with more blocks are taken to run side by side.
const MAX_ARM_BLOCKS: Limit = Limit::new("structurized-arm-blocks", 256);
/// Room for this many registers at the end of a block spares most lists from growing.
const USUAL_LIVE: usize = 64;
/// The edges that are followed for the exact sets: this many, and more for each value.
const BASE_FUEL: Limit = Limit::new("live-range-work", 50_000);
const FUEL_PER_VALUE: usize = 48;

type Preds = SmallVec<[Block; 4]>;

#[derive(Clone, Copy)]
pub struct Use {
    pub register: Register,
    pub block: Block,
    /// A phi reads it as the block is left.
    pub at_end: bool,
}

pub struct LiveRanges {
    /// By block, the registers that are live at its end, but for those that pass it.
    live_out: IndexVec<Block, Vec<Register>>,
    /// Only where the fuel has run out.
    intervals: Option<Intervals>,
}

/// A register *passes* the blocks within its interval: it is live throughout them.
struct Intervals {
    ranks: IndexVec<Block, usize>,
    /// By register, the ranks of the blocks that it passes.
    passed: IndexVec<Register, Range<usize>>,
    /// By rank, the vector and the scalar registers that pass the block.
    counts: Vec<[u32; 2]>,
}

impl LiveRanges {
    /// `home` gives the block that makes a register, unless the wave starts with it.
    pub fn new(
        editor: &Editor,
        divergence: &Divergence,
        registers: &Registers,
        mut uses: Vec<Use>,
        home: impl Fn(Register) -> Option<Block>,
    ) -> Self {
        uses.sort_unstable_by_key(|it| it.register);
        let mut ranges =
            Self { live_out: index_vec![Vec::new(); editor.blocks.len()], intervals: None };
        let fuel = BASE_FUEL.most + FUEL_PER_VALUE * editor.values.len();
        let rest = ranges.follow(&structurized_preds(editor, divergence), &uses, &home, fuel);
        if !rest.is_empty() {
            BASE_FUEL.reach();
            ranges.span(editor, registers, rest, &home);
        }
        ranges
    }

    /// Follows each register from its uses back to where it is made. Returns the uses that are left.
    fn follow<'u>(
        &mut self,
        preds: &IndexVec<Block, Preds>,
        uses: &'u [Use],
        home: impl Fn(Register) -> Option<Block>,
        mut fuel: usize,
    ) -> &'u [Use] {
        // For each block, the last register that was found live at its end, and at its start.
        let mut latest: IndexVec<Block, _> = index_vec![[None; 2]; preds.len()];
        let mut work = Vec::new();
        for (index, &Use { register, block, at_end }) in uses.iter().enumerate() {
            if fuel == 0 && uses[index - 1].register != register {
                return &uses[index..];
            }
            let home = home(register);
            let mut reach = |block: Block, at_end: bool, work: &mut Vec<Block>| {
                let [left, entered] = &mut latest[block];
                if at_end && left.replace(register) != Some(register) {
                    let live_out = &mut self.live_out[block];
                    if live_out.is_empty() {
                        live_out.reserve(USUAL_LIVE);
                    }
                    live_out.push(register);
                }
                if Some(block) != home && entered.replace(register) != Some(register) {
                    work.push(block);
                }
            };
            reach(block, at_end, &mut work);
            while let Some(block) = work.pop() {
                fuel = fuel.saturating_sub(preds[block].len());
                preds[block].iter().for_each(|&pred| reach(pred, true, &mut work));
            }
        }
        &[]
    }

    /// Gives each register the interval from where it is made to its last use. A use in a loop that
    /// the register enters from outside lasts to the end of that loop.
    fn span(
        &mut self,
        editor: &Editor,
        registers: &Registers,
        uses: &[Use],
        home: impl Fn(Register) -> Option<Block>,
    ) {
        let (cfg, loop_ends) = (editor.cfg(), loop_ends(editor));
        let mut passed: IndexVec<Register, _> = index_vec![0..0; registers.slots.len()];
        let mut steps = vec![[0_u32; 2]; cfg.order.len() + 1];
        for uses in uses.chunk_by(|a, b| a.register == b.register) {
            let (register, home) = (uses[0].register, home(uses[0].register));
            // The rank of the first block at whose end the register is dead.
            let end = |it: &Use| match cfg.loop_left(it.block, home.unwrap_or(Block::ENTRY)) {
                Some(header) => loop_ends[header] + 1,
                None => cfg.rank(it.block) + usize::from(it.at_end),
            };
            home.inspect(|&home| self.live_out[home].push(register));
            let start = home.map_or(0, |home| cfg.rank(home) + 1);
            let end = uses.iter().map(end).fold(start, usize::max);
            passed[register] = start..end;
            for (kind, size) in registers.slots[register].size.into_iter().enumerate() {
                steps[start][kind] = steps[start][kind].wrapping_add(size);
                steps[end][kind] = steps[end][kind].wrapping_sub(size);
            }
        }
        let mut sum = [0_u32; 2];
        let counts = steps.into_iter().map(|step| {
            sum = [0, 1].map(|kind| sum[kind].wrapping_add(step[kind]));
            sum
        });
        let ranks = editor.blocks.indices().map(|block| cfg.rank(block)).collect();
        self.intervals = Some(Intervals { ranks, passed, counts: counts.collect() });
    }

    pub fn live_out(&self, block: Block) -> &[Register] {
        &self.live_out[block]
    }

    pub fn passes(&self, register: Register, block: Block) -> bool {
        self.intervals.as_ref().is_some_and(|it| it.passed[register].contains(&it.ranks[block]))
    }

    pub fn passing(&self, block: Block) -> impl Iterator<Item = Register> + '_ {
        let count = self.intervals.as_ref().map_or(0, |it| it.passed.len());
        (0..count).map(Register::new).filter(move |&register| self.passes(register, block))
    }

    pub fn passing_counts(&self, block: Block) -> [u32; 2] {
        self.intervals.as_ref().map_or([0, 0], |it| it.counts[it.ranks[block]])
    }
}

/// By header, the rank of its loop's last block.
fn loop_ends(editor: &Editor) -> IndexVec<Block, usize> {
    let (cfg, mut ends) = (editor.cfg(), IndexVec::from(vec![0; editor.blocks.len()]));
    for (rank, &block) in cfg.order.iter().enumerate().rev() {
        for header in cfg.loops_around(block) {
            if ends[header] != 0 {
                break;
            }
            ends[header] = rank;
        }
    }
    ends
}

/// The arms of a divergent branch run in turn, the false one first; so its ends lead to the other.
fn structurized_preds(editor: &Editor, divergence: &Divergence) -> IndexVec<Block, Preds> {
    let cfg = editor.cfg();
    let mut preds: IndexVec<Block, Preds> =
        editor.blocks.iter().map(|data| data.preds[..].into()).collect();
    for &head in cfg.order.iter().filter(|&&head| divergence.has_divergent_branch(editor, head)) {
        let is_arm = |succ: &&Block| {
            editor[**succ].preds.len() == 1
                && Some(**succ) != divergence.joins.post_dominator(head)
                && cfg.loop_of(head).is_none_or(|header| cfg.loop_contains(header, **succ))
        };
        let mut arms: Vec<Block> = editor[head].succs.iter().filter(is_arm).copied().collect();
        arms.dedup();
        for pair in arms.windows(2) {
            let (mut blocks, mut next) = (vec![pair[1]], 0);
            while next < blocks.len() && MAX_ARM_BLOCKS.allows(next + 1) {
                let block = blocks[next];
                blocks.extend(cfg.children(block));
                if editor[block].succs.iter().any(|&succ| !cfg.dominates(pair[1], succ)) {
                    preds[pair[0]].push(block);
                }
                next += 1;
            }
        }
    }
    preds
}
