//! Turns an objective into what an instruction counts for in each block of a function.

use index_vec::IndexVec;

use super::machine::{Factors, Metric};
use super::model::Model;
use super::objective::Goal;
use crate::analysis::{Evidence, Frequencies, FrequencyGuesses, block_frequencies};
use crate::ir::{Block, Editor, EffectKind};

/// The metric `weighted` counts an instruction this often for each loop around it, up to a depth.
const WEIGHTED_TRIPS: f32 = 4.0;
const WEIGHTED_DEPTH: u32 = 3;
/// With a profile, a block that is only just hot counts as running this often.
pub const RUNS_IF_HOT: f64 = 4.0;
/// Frequencies have no cap. Beyond this all are scaled down together, so that sums cannot overflow.
const MOST_RUNS: f64 = 1e7;

#[derive(Clone, Copy)]
pub struct BlockWeight {
    /// Of an instruction in the block.
    pub here: f32,
    /// Of one that the back end moves out of loops where it can, such as a constant.
    pub once: f32,
    /// How many times the back end writes the block out.
    pub copies: f32,
    /// The part of `here` that is for running, and not for being there.
    pub runs: f32,
}

/// It is stale once the CFG changes.
pub struct Weights {
    pub blocks: IndexVec<Block, BlockWeight>,
    /// What the objective charges beyond the weights of the blocks. `None` if the model's own weights
    /// and its `frequency` section stand for it, as they do for `size`.
    pub factors: Option<Factors>,
    /// `None` unless the objective counts speed.
    pub frequencies: Option<Frequencies>,
    /// How many calls count. It stays the same for all versions of a function, so that they compare.
    calls: Option<f64>,
}

impl Weights {
    pub fn new(model: &Model, goal: &Goal, editor: &Editor, earlier: Option<&Self>) -> Self {
        if goal.is_as_fitted() {
            return Self {
                blocks: fitted(model, editor),
                factors: None,
                frequencies: None,
                calls: None,
            };
        }
        let (factors, cfg) = (goal.factors, editor.cfg());
        let frequencies = (factors[Metric::Speed] > 0.0).then(|| Frequencies::refined(editor));
        let calls =
            earlier.map_or_else(|| frequencies.as_ref().map(|it| calls(editor, it)), |it| it.calls);
        let scale = factors[Metric::Speed] * calls.unwrap_or(0.0);
        let runs = |block| frequencies.as_ref().map_or(0.0, |it| (scale * it.of(block)) as f32);
        let weight = |block: Block| {
            let fixed = factors[Metric::Instructions] as f32 * copies(editor, block);
            let trips = WEIGHTED_TRIPS.powi(cfg.loop_depth(block).min(WEIGHTED_DEPTH) as i32);
            let above = cfg.loop_left(block, Block::ENTRY).and_then(|header| cfg.idom(header));
            let outside = above.map_or(runs(block), |above| runs(above).min(runs(block)));
            let left_inside = model.speed.constant_in_loop * (runs(block) - outside);
            let weighted = factors[Metric::Weighted] as f32;
            BlockWeight {
                here: fixed + weighted * trips + runs(block),
                once: factors[Metric::Instructions] as f32 + weighted + outside + left_inside,
                copies: copies(editor, block),
                runs: runs(block),
            }
        };
        let blocks = editor.blocks.indices().map(weight).collect();
        Self { blocks, factors: Some(factors), frequencies, calls }
    }

    /// Whether the profile finds some block hot. `None` without one, or if speed does not count.
    pub fn is_hot(&self, editor: &Editor) -> Option<bool> {
        let (frequencies, calls) = (self.frequencies.as_ref()?, editor.traits.entry_count?);
        let hot = editor.traits.count_thresholds?.hot as f64;
        Some(editor.live_blocks().any(|block| frequencies.of(block) * calls as f64 >= hot))
    }

    /// The frequencies, unless a profile stands behind them or they do not count.
    pub fn guesses(&self) -> Option<&Frequencies> {
        self.frequencies.as_ref().filter(|it| it.evidence() < Evidence::Measured)
    }
}

fn calls(editor: &Editor, frequencies: &Frequencies) -> f64 {
    let counted = editor.traits.entry_count.zip(editor.traits.count_thresholds);
    let calls = counted.map_or(1.0, |(calls, counts)| {
        RUNS_IF_HOT * calls.max(1) as f64 / counts.hot.max(1) as f64
    });
    let most = editor.cfg().order.iter().map(|&block| frequencies.of(block)).fold(1.0, f64::max);
    calls.min(MOST_RUNS / most)
}

fn fitted(model: &Model, editor: &Editor) -> IndexVec<Block, BlockWeight> {
    let keys = &model.frequency;
    let guesses = FrequencyGuesses {
        loop_trips: keys.loop_trips,
        exit_share: keys.exit_share,
        cold_share: keys.cold_share,
        loop_depth: model.limits.loop_depth,
    };
    let weight = |(block, runs): (Block, f32)| BlockWeight {
        here: keys.size * copies(editor, block) + keys.speed * runs,
        once: 1.0,
        copies: 1.0,
        runs: 0.0,
    };
    block_frequencies(editor, editor.cfg(), &guesses).into_iter_enumerated().map(weight).collect()
}

/// The back end copies a computed goto's block to the end of each of its targets.
fn copies(editor: &Editor, block: Block) -> f32 {
    let data = &editor[block];
    let is_computed =
        data.insts.last().is_some_and(|&last| editor.effect_kind(last) == Some(EffectKind::Other));
    if is_computed && !data.phis_only { data.succs.len().max(1) as f32 } else { 1.0 }
}
