//! The columns that every CSV file with a row for each function has, so that such files join.

use super::Counts;
use crate::cost::Metric;
use crate::symbol::{demangled, unmarked};
use crate::text::{or_empty, row};

pub const KEY_TITLES: [&str; 3] = ["module", "function", "demangled"];

pub fn key_cells(module: &str, function: &str) -> Vec<String> {
    let name = unmarked(function);
    row![module, name, demangled(name).unwrap_or(name.into())]
}

pub fn count_titles() -> impl Iterator<Item = String> {
    Metric::ALL.into_iter().flat_map(|metric| row![format!("{metric}_before"), metric])
}

/// Before and after. What the back end does not tell of this function is empty.
pub fn measured_cells(counts: Option<[Counts; 2]>) -> impl Iterator<Item = String> {
    let is_told = |pair: &[Counts; 2], metric| match metric {
        Metric::Vgprs | Metric::Scratch => {
            pair.iter().any(|it| it.vgprs + it.occupancy + it.scratch > 0)
        }
        Metric::Occupancy | Metric::Bytes => pair.iter().any(|it| it.get(metric) > 0.0),
        _ => true,
    };
    Metric::ALL.into_iter().flat_map(move |metric| {
        let pair = counts.filter(|pair| is_told(pair, metric));
        [0, 1].map(|side| or_empty(pair.map(|pair| pair[side].get(metric))))
    })
}
