//! Which of the GPU's levers a candidate pulls.

use super::function::Settings;
use crate::cost::{Cost, Model};
use crate::extract::Style;
use crate::rules::{Builtin, Disabled};

/// When a lever is pulled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Use {
    Never,
    /// Where the model says that it pays.
    Priced,
    /// Wherever it can be, for the back end to judge.
    Forced,
}

#[derive(Clone, Copy, Debug)]
pub struct Plan {
    lanes: Use,
    /// Regrouping, flow edges and anchors.
    placement: Use,
    /// The registers that anchoring must free at a join, if not as the costs say.
    pub anchor_gain: Option<u32>,
    order: Use,
    pub is_eager: bool,
    /// Whether ops sink, twin phis merge and diamonds become selects in a large function too.
    reshapes: bool,
}

impl Plan {
    /// The back end schedules each block anew, and spends registers on a larger one. The model cannot
    /// tell how many, so new orders and merged blocks are left to measured mode. So is sinking,
    /// which the back end mostly does by itself, and merging counters, which upsets its loop passes.
    pub const DEFAULT: Self = Self {
        lanes: Use::Priced,
        placement: Use::Priced,
        anchor_gain: None,
        order: Use::Never,
        is_eager: true,
        reshapes: false,
    };

    pub fn use_of(self, rule: Builtin) -> Use {
        match rule {
            Builtin::SplitLanes => self.lanes,
            Builtin::Regroup | Builtin::FlowEdge | Builtin::Anchor | Builtin::Recompute => {
                self.placement
            }
            Builtin::Reorder => self.order,
            _ => Use::Priced,
        }
    }
}

/// The built-in rules that the rounds may not use on a function of this cost.
pub fn disabled(settings: Settings, cost: &Cost) -> Disabled {
    let Settings { rules, model, levers, .. } = settings;
    let mut disabled = rules.set.disabled();
    let is_small = model.thresholds.is_small(cost.ir_instructions);
    if model.gpu.is_some() && !levers.reshapes && !is_small {
        disabled.insert(Builtin::Flatten);
        disabled.insert(Builtin::Sink);
        disabled.insert(Builtin::TwinPhi);
    }
    disabled
}

/// Whether the predicted pressure falls by enough to show in the back end's count.
pub fn saves_registers(model: &Model, before: &Cost, after: &Cost) -> bool {
    let (Some(gpu), Some(before), Some(after)) = (&model.gpu, before.vgprs, after.vgprs) else {
        return false;
    };
    after < before && (before - after) as f32 >= gpu.weights.least_share * before as f32
}

/// Measured mode's candidates after the first, the most promising first. Those without rounds take
/// little time, so there are twice as many as for a CPU.
pub fn variants(base: Settings) -> Vec<Settings> {
    use Use::*;
    let table = [
        // seed, rounds, noise, lanes, placement, anchor gain, order, eager
        (7, 0, 0.0, Forced, Forced, 1, Forced, true),
        (8, 2, 1.0, Never, Priced, 4, Never, true),
        (9, 1, 2.0, Forced, Forced, 2, Forced, false),
        (1, 2, 0.0, Forced, Priced, 4, Forced, true),
        (4, 0, 0.0, Forced, Priced, 2, Forced, false),
        (6, 0, 0.0, Never, Forced, 1, Forced, true),
        (10, 1, 1.5, Forced, Priced, 4, Forced, true),
        (2, 0, 0.0, Forced, Forced, 2, Never, true),
    ];
    let variant =
        |(seed, rounds, noise, lanes, placement, anchor_gain, order, is_eager)| Settings {
            style: Style::Noisy { seed, noise },
            limits: base.limits.for_variants(rounds),
            levers: Plan {
                lanes,
                placement,
                anchor_gain: Some(anchor_gain),
                order,
                is_eager,
                reshapes: true,
            },
            ..base
        };
    table.into_iter().take(2 * base.limits.variants).map(variant).collect()
}
