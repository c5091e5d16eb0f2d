//! Which passes run around the rounds, by default and for measured mode's other candidates.

use std::sync::LazyLock;

use super::passes::anchor::Anchor;
use super::passes::flow_edge::FlowEdge;
use super::passes::high_half::HighHalf;
use super::passes::low_half::LowHalf;
use super::passes::narrow::Narrow;
use super::passes::pack_lanes::PackLanes;
use super::passes::reassociate::ReassociateUniform;
use super::passes::rematerialize::Rematerialize;
use super::passes::scalarize::Scalarize;
use super::passes::schedule::Schedule;
use super::passes::sink_loads::SinkLoads;
use super::passes::step_addresses::StepAddresses;
use crate::edit::Style;
use crate::passes::Pass;
use crate::passes::cfg::if_conversion::FLATTEN;
use crate::passes::memory::{
    dead_stores::SINK_STORE, load_elimination::FORWARD, promotion::PROMOTE,
};
use crate::passes::motion::gvn::TWIN_PHI;
use crate::passes::motion::sink::SINK;
use crate::passes::phi::widen::WIDEN_PHI;
use crate::target::interface::{Recipe, Step, Use};

pub static RECIPES: LazyLock<Vec<Recipe>> = LazyLock::new(|| {
    use Use::*;
    // The back end spends registers on a larger block. The model cannot tell how many, so merged
    // blocks are left to measured mode. So is sinking, which the back end mostly does by itself,
    // and merging counters, which upsets its loop passes, and keeping in a register what memory holds.
    let only_if_small = &[FLATTEN, SINK, TWIN_PHI, WIDEN_PHI, FORWARD, SINK_STORE, PROMOTE];
    let default = Recipe { only_if_small, ..recipe(Priced, Priced, None, Priced, true) };
    let table = [
        // seed, rounds, noise, scalarize, placement, anchor gain, schedule, eager
        (7, 0, 0.0, Forced, Forced, 1, Forced, true),
        (8, 2, 1.0, Never, Priced, 4, Never, true),
        (9, 1, 2.0, Forced, Forced, 2, Forced, false),
        (1, 2, 0.0, Forced, Priced, 4, Forced, true),
        (4, 0, 0.0, Forced, Priced, 2, Forced, false),
        (6, 0, 0.0, Never, Forced, 1, Forced, true),
        (10, 1, 1.5, Forced, Priced, 4, Forced, true),
        (2, 0, 0.0, Forced, Forced, 2, Never, true),
    ];
    let variant = |(seed, rounds, noise, scalarize, placement, gain, schedule, is_eager)| Recipe {
        style: Style::Noisy { seed, noise },
        rounds: Some(rounds),
        ..recipe(scalarize, placement, Some(gain), schedule, is_eager)
    };
    [default].into_iter().chain(table.map(variant)).collect()
});

/// Each forces a pass or two on the best body so far, mostly at the peak that the back end has shown.
pub static MOVES: LazyLock<Vec<Recipe>> = LazyLock::new(|| {
    fn forced(pass: impl Pass + 'static) -> Step {
        step(pass, Use::Forced)
    }
    let anchor = || forced(Anchor { least_gain: Some(1) });
    let moves = [
        vec![forced(StepAddresses)],
        vec![forced(LowHalf), anchor()],
        vec![forced(Scalarize)],
        vec![forced(SinkLoads)],
        vec![forced(Rematerialize)],
        vec![forced(LowHalf), forced(ReassociateUniform)],
        vec![forced(Schedule { is_eager: true })],
        vec![forced(StepAddresses), anchor()],
        vec![forced(FlowEdge)],
        vec![forced(Schedule { is_eager: false })],
    ];
    moves.map(|after| Recipe { rounds: Some(0), after, ..Recipe::default() }).into()
});

fn recipe(
    scalarize: Use,
    placement: Use,
    least_gain: Option<u32>,
    schedule: Use,
    is_eager: bool,
) -> Recipe {
    let before = [
        step(Scalarize, scalarize),
        step(PackLanes, Use::Priced),
        step(LowHalf, placement),
        step(Narrow, Use::Priced),
        step(HighHalf, Use::Priced),
    ];
    let after = [
        step(ReassociateUniform, placement),
        step(StepAddresses, Use::Priced),
        step(FlowEdge, placement),
        step(SinkLoads, placement),
        step(Anchor { least_gain }, placement),
        step(Rematerialize, placement),
        step(Schedule { is_eager }, schedule),
    ];
    Recipe { before: before.into(), after: after.into(), ..Recipe::default() }
}

fn step(pass: impl Pass + 'static, usage: Use) -> Step {
    Step { pass: Box::new(pass), usage }
}
