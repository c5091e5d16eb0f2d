//! `--restructure always`: LLVM's structurizer, on what has been written back.

use super::FunctionReport;
use crate::llvm::{Module, Obstacle};
use crate::optimize::{Settings, safeguard};

/// Structurizes each wanted function that can be, and brings the reports up to date. False if the
/// passes have spoilt one: its report says so, and a fresh copy of the module must be done again.
pub(super) fn structurize(
    module: &Module,
    settings: Settings,
    reports: &mut [FunctionReport],
    is_wanted: impl Fn(&FunctionReport) -> bool,
) -> Result<bool, String> {
    let (mut before, mut is_whole) = (Vec::new(), true);
    for ((function, binding), report) in module.lift().into_iter().zip(&mut *reports) {
        if is_wanted(report)
            && report.unstructured.is_none()
            && let Some(obstacle) = binding.structurize(&function)?
        {
            is_whole &= obstacle != Obstacle::Invalid;
            report.unstructured = Some(obstacle.to_string());
        }
        before.push(function);
    }
    if !is_whole {
        return Ok(false);
    }
    for ((before, (after, binding)), report) in before.iter().zip(module.lift()).zip(reports) {
        if before.blocks != after.blocks || before.values != after.values {
            report.changed = true;
            let (safe, cost) = safeguard(&after, settings);
            if let Some(safe) = safe {
                binding.write_back(&after, &safe);
            }
            report.after = cost;
        }
    }
    module.verify().map(|()| true)
}
