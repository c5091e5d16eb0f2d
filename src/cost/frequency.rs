//! How often each block runs, for one call of its function.

use crate::ir::{Block, Cfg, EffectKind, Function, Op};

/// Deeper loops count as this deep, or the innermost would outweigh everything.
const MAX_LOOP_DEPTH: u32 = 3;
/// The share of an edge that leaves a loop, beside one that stays in it.
const EXIT_SHARE: f32 = 0.25;
/// The same, for an edge that unwinds or leads to `unreachable`.
const COLD_SHARE: f32 = 0.001;

/// By block index. Branch weights count where there are any.
pub fn block_frequencies(function: &Function, cfg: &Cfg, loop_trips: f32) -> Vec<f32> {
    let mut frequency = vec![0.0_f32; function.blocks.len()];
    // What enters each loop; no more can leave it.
    let mut entering = frequency.clone();
    frequency[0] = 1.0;
    for &block in &cfg.order {
        if cfg.loop_of(block) == Some(block) {
            entering[block.index()] = frequency[block.index()];
            if cfg.loop_depth(block) <= MAX_LOOP_DEPTH {
                frequency[block.index()] *= loop_trips;
            }
        }
        let shares = edge_shares(function, cfg, block);
        let total: f32 = shares.iter().sum();
        for (&succ, share) in function[block].succs.iter().zip(shares) {
            if cfg.rank(succ) > cfg.rank(block) {
                let left = cfg
                    .loops_around(block)
                    .take_while(|&header| !cfg.loop_contains(header, succ))
                    .last();
                let flow = frequency[block.index()] * share / total;
                frequency[succ.index()] +=
                    left.map_or(flow, |header| flow.min(entering[header.index()]));
            }
        }
    }
    let most = loop_trips.max(1.0).powi(MAX_LOOP_DEPTH as i32);
    frequency.into_iter().map(|frequency| frequency.min(most)).collect()
}

fn edge_shares(function: &Function, cfg: &Cfg, block: Block) -> Vec<f32> {
    let data = &function[block];
    if data.weights.len() == data.succs.len() {
        return data.weights.iter().map(|&weight| weight.max(1) as f32).collect();
    }
    let unwinds = function.effect_kind(function.terminator(block)) == Some(EffectKind::Invoke);
    let share = |(index, &succ): (usize, &Block)| {
        if (unwinds && index > 0) || function[function.terminator(succ)].op == Op::Unreachable {
            COLD_SHARE
        } else if cfg.loop_depth(succ) < cfg.loop_depth(block) {
            EXIT_SHARE
        } else {
            1.0
        }
    };
    data.succs.iter().enumerate().map(share).collect()
}
