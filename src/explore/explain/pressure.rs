//! The vector registers in use along a function.

use crate::cost::{Model, OccupancyStep};
use crate::explore::notation::Notation;
use crate::ir::Editor;

/// A step is shown if it is at most this many times the peak.
const HEADROOM: f64 = 1.5;

pub struct Pressure {
    /// For each instruction that leaves code, the registers and its place.
    pub points: Vec<(u32, String)>,
    steps: Vec<OccupancyStep>,
}

/// `None` unless the model is a GPU's.
pub fn along(notation: Notation, model: &Model) -> Option<Pressure> {
    let editor = &Editor::new(notation.function.clone());
    let registers = crate::target::of(model).registers(model, editor)?;
    let point = |(value, block, vgprs)| {
        (vgprs, format!("{} in {}", notation.value(value), notation.block(block)))
    };
    Some(Pressure {
        points: registers.profile.into_iter().map(point).collect(),
        steps: registers.steps,
    })
}

/// The steps of occupancy that are near the peaks: the first that none exceeds, and a few below.
/// `measured` is the real count, or zero.
pub fn levels(sides: &[Pressure; 2], measured: u32) -> Vec<(f64, String)> {
    let peak = sides.iter().flat_map(|it| &it.points).map(|point| point.0).fold(measured, u32::max);
    let steps = &sides[0].steps;
    let end = steps.iter().position(|step| step.vgprs >= peak).map_or(steps.len(), |at| at + 1);
    let is_near =
        |step: &&OccupancyStep| end == 1 || f64::from(step.vgprs) <= HEADROOM * f64::from(peak);
    let level = |step: &OccupancyStep| {
        (step.vgprs.into(), format!("{} waves \u{2264} {}", step.waves, step.vgprs))
    };
    steps[end.saturating_sub(4)..end].iter().filter(is_near).map(level).collect()
}
