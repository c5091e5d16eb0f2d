//! Finds the blocks that seldom run: those that unwind, call a cold function or never return, and
//! those from which every path leads to such a block.

use index_vec::{IndexVec, index_vec};

use crate::ir::{Block, Cfg, EffectKind, Function, MAX_LOOPS_CROSSED, Op};

/// The weight of a block that only `unreachable` ends. Weights compare the targets of one branch.
pub(super) const NEVER: u32 = 0;
/// Of one that handles an exception, or calls a function that does not return.
pub(super) const RARE: u32 = 1;
/// Of one that calls a cold function.
const COLD: u32 = 0xffff;
pub(super) const USUAL: u32 = 0xf_ffff;

/// A block or a loop weighs as much as the heaviest way on from it, once all of those are known.
#[derive(Clone, Copy, Default)]
struct Node {
    weight: Option<u32>,
    unknown_ways: u32,
    heaviest_way: u32,
}

impl Node {
    /// Whether this settles the node's own weight.
    fn learn_way(&mut self, weight: u32) -> bool {
        self.unknown_ways -= 1;
        self.heaviest_way = self.heaviest_way.max(weight);
        let settles = self.unknown_ways == 0 && self.weight.is_none();
        self.weight = self.weight.or(settles.then_some(self.heaviest_way));
        settles
    }
}

/// Both lists are empty if no block is rare.
#[derive(Default)]
pub(super) struct Rarity {
    blocks: IndexVec<Block, Node>,
    /// By header. The ways on from a loop are its exits.
    loops: IndexVec<Block, Node>,
}

impl Rarity {
    pub fn new(function: &Function, cfg: &Cfg) -> Self {
        let seeds = cfg.order.iter().filter_map(|&it| Some((it, own_weight(function, it)?)));
        let seeds: Vec<(Block, u32)> = seeds.collect();
        if seeds.is_empty() {
            return Self::default();
        }
        let mut blocks = index_vec![Node::default(); function.blocks.len()];
        let mut loops = blocks.clone();
        let preds =
            |to: Block| function[to].preds.iter().copied().filter(|&it| cfg.is_reachable(it));
        let loops_left = |from: Block, to: Block| {
            let around = cfg.loops_around(from).take(MAX_LOOPS_CROSSED.most);
            around.take_while(move |&header| !cfg.loop_contains(header, to))
        };
        for &to in &cfg.order {
            for from in preds(to) {
                blocks[from].unknown_ways += 1;
                loops_left(from, to).for_each(|header| loops[header].unknown_ways += 1);
            }
        }
        seeds.iter().for_each(|&(block, weight)| blocks[block].weight = Some(weight));
        // Each with whether it stands for the loop that it heads.
        let mut work: Vec<(Block, bool)> = seeds.iter().map(|seed| (seed.0, false)).collect();
        while let Some((to, is_loop)) = work.pop() {
            // A loop that cannot be left may still be entered.
            loops[to].weight = loops[to].weight.map(|weight| weight.max(RARE));
            let weight = if is_loop { loops[to] } else { blocks[to] }.weight.unwrap_or(USUAL);
            for from in preds(to).filter(|&from| enters_loop(cfg, from, to) == is_loop) {
                work.extend(blocks[from].learn_way(weight).then_some((from, false)));
                for header in loops_left(from, to) {
                    work.extend(loops[header].learn_way(weight).then_some((header, true)));
                }
            }
        }
        Self { blocks, loops }
    }

    /// `None` if nothing makes the edge rare.
    pub fn of_edge(&self, cfg: &Cfg, from: Block, to: Block) -> Option<u32> {
        let nodes = if enters_loop(cfg, from, to) { &self.loops } else { &self.blocks };
        nodes.get(to)?.weight
    }
}

fn enters_loop(cfg: &Cfg, from: Block, to: Block) -> bool {
    cfg.loop_of(to) == Some(to) && !cfg.loop_contains(to, from)
}

fn own_weight(function: &Function, block: Block) -> Option<u32> {
    let data = &function[block];
    let (mut is_pad, mut is_cold, mut never_returns) = (data.phis_only, false, false);
    let mut is_dead_end = function[function.terminator(block)].op == Op::Unreachable;
    for effect in data.insts.iter().filter_map(|&value| function.effect(value)) {
        is_pad |= effect.kind == EffectKind::Pad && effect.intrinsic.is_none();
        if effect.kind == EffectKind::Call {
            is_cold |= effect.attributes.cold;
            never_returns |= effect.attributes.noreturn;
            is_dead_end |= effect.intrinsic.as_deref() == Some("llvm.experimental.deoptimize");
        }
    }
    match is_dead_end {
        true => Some(if never_returns { RARE } else { NEVER }),
        false if is_pad => Some(RARE),
        false => is_cold.then_some(COLD),
    }
}
