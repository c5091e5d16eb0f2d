//! Frequencies that a cost file's keys set and cap, for prices in which size is to count too.

use index_vec::{IndexVec, index_vec};

use crate::ir::{Block, Cfg, EffectKind, Function, Op};

/// However a model is set, a block runs at most this often, so that prices cannot overflow.
const MAX_RUNS: f32 = 1e6;

type Shares = smallvec::SmallVec<[f32; 2]>;

/// What stands in for missing branch weights, as a cost file's keys of these names say.
pub struct FrequencyGuesses {
    pub loop_trips: f32,
    pub exit_share: f32,
    pub cold_share: f32,
    pub loop_depth: u32,
}

/// Branch weights count where there are any.
pub fn block_frequencies(
    function: &Function,
    cfg: &Cfg,
    guesses: &FrequencyGuesses,
) -> IndexVec<Block, f32> {
    let (loop_trips, max_depth) = (guesses.loop_trips, guesses.loop_depth);
    let mut frequency: IndexVec<Block, f32> = index_vec![0.0; function.blocks.len()];
    // What enters each loop; no more can leave it.
    let mut entering = frequency.clone();
    frequency[0] = 1.0;
    for &block in &cfg.order {
        if cfg.loop_of(block) == Some(block) {
            entering[block] = frequency[block];
            if cfg.loop_depth(block) <= max_depth {
                frequency[block] *= loop_trips;
            }
        }
        let shares = edge_shares(function, cfg, block, guesses);
        let total = shares.iter().sum::<f32>().max(f32::MIN_POSITIVE);
        for (&succ, share) in function[block].succs.iter().zip(shares) {
            if cfg.rank(succ) > cfg.rank(block) {
                let left = cfg.loop_left(block, succ);
                let flow = frequency[block] * share / total;
                frequency[succ] += left.map_or(flow, |header| flow.min(entering[header]));
            }
        }
    }
    let most = loop_trips.max(1.0).powi(max_depth as i32).min(MAX_RUNS);
    frequency.into_iter().map(|frequency| frequency.min(most)).collect()
}

fn edge_shares(function: &Function, cfg: &Cfg, block: Block, guesses: &FrequencyGuesses) -> Shares {
    let data = &function[block];
    if data.weights.len() == data.succs.len() {
        return data.weights.iter().map(|&weight| weight.max(1) as f32).collect();
    }
    let unwinds = function.effect_kind(function.terminator(block)) == Some(EffectKind::Invoke);
    let share = |(index, &succ): (usize, &Block)| {
        if (unwinds && index > 0) || function[function.terminator(succ)].op == Op::Unreachable {
            guesses.cold_share
        } else if cfg.loop_depth(succ) < cfg.loop_depth(block) {
            guesses.exit_share
        } else {
            1.0
        }
    };
    data.succs.iter().enumerate().map(share).collect()
}
