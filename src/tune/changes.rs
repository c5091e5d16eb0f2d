//! Machine code before and after a change, as tables and pages show it.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use itertools::Itertools;

use super::Score;
use super::listings::Listings;
use crate::cost::{Metric, Objective};
use crate::measure::{Counts, Delta, gain, rounded};
use crate::page::{Plot, Row, Scale, paragraph, sortable_table};
use crate::text::{Table, row, table};

/// A page lists this many functions, those that change most.
pub const MAX_ROWS: usize = 500;
/// A row names this many rules, those that were used most.
const MAX_RULES: usize = 4;
/// The edges of the bars in the spread of gains, in percent.
const EDGES: [f64; 5] = [1.0, 2.0, 5.0, 10.0, 20.0];

pub struct Change {
    pub name: String,
    pub counts: [Counts; 2],
    /// For the caller's own columns.
    pub figures: Vec<f64>,
    /// How many edits each rule took part in, if that is known.
    pub rules: Option<BTreeMap<String, u32>>,
    pub listings: Listings,
}

/// The metrics that are not zero throughout.
pub fn metrics_in(all: &[Counts]) -> Vec<Metric> {
    Metric::ALL.into_iter().filter(|&metric| all.iter().any(|it| it.get(metric) > 0.0)).collect()
}

pub fn percent(before: f64, after: f64) -> String {
    match before {
        0.0 if after > 0.0 => "new".into(),
        0.0 => "+0.00%".into(),
        _ => format!("{:+.2}%", 100.0 * (after - before) / before),
    }
}

/// `all` is how many functions there were to choose these from.
pub fn function_table(columns: &[&str], changes: &[Change], all: usize) -> String {
    let metrics = metrics_in(&changes.iter().flat_map(|it| it.counts).collect::<Vec<_>>());
    let has_rules = changes.iter().any(|it| it.rules.is_some());
    let head = row!["function", "size", ..columns, ..&metrics, ..has_rules.then_some("rules")];
    let row = |Change { name, counts: [before, after], figures, rules, listings }: &Change| {
        let size = before.instructions as f64;
        let figures = figures.iter().map(|&figure| (figure, format!("{figure:+.1}")));
        let differences = metrics.iter().map(|&metric| {
            let difference = rounded(after.get(metric) - before.get(metric));
            (difference, if difference == 0.0 { String::new() } else { format!("{difference:+}") })
        });
        let numbers = [(size, size.to_string())].into_iter().chain(figures).chain(differences);
        let used = rules.iter().flatten().sorted_by_key(|it| Reverse(it.1)).collect_vec();
        let word = |&(rule, &count): &(&String, &u32)| match count {
            1 => rule.to_string(),
            _ => format!("{rule} \u{d7}{count}"),
        };
        let more = used.len().checked_sub(MAX_RULES + 1).map(|more| format!("{} more", more + 1));
        let all = more
            .as_ref()
            .map(|_| paragraph(&format!("Rules: {}", used.iter().map(word).join(", "))));
        let words = has_rules.then(|| used.iter().take(MAX_RULES).map(word).chain(more).join(", "));
        let details = all.unwrap_or_default() + &listings.html();
        Row { name: name.clone(), numbers: numbers.collect(), words, details }
    };
    let note = format!(
        "{} of {all} functions that differ, the largest change first. Size is in instructions before, and the other columns \
         are changes. Click a heading to sort, or a row for its diffs, which do not mark a line for \
         the numbers of its values or for the operands of its assembly.",
        changes.len()
    );
    paragraph(&note) + &sortable_table(&head, &changes.iter().map(row).collect::<Vec<_>>())
}

/// How many functions gain or lose how much.
pub fn spread_of_gains<'a>(
    objective: Objective,
    deltas: impl Iterator<Item = &'a Delta>,
) -> String {
    let mut heights = [[0; EDGES.len() + 1]; 2];
    let gains = deltas.map(|delta| gain(delta.worth));
    for gain in gains.filter(|&it| it != 0.0) {
        heights[usize::from(gain > 0.0)][EDGES.partition_point(|&edge| edge < gain.abs())] += 1;
    }
    let label = |bar: usize| match EDGES.get(bar) {
        Some(edge) => format!("{}\u{2013}{edge}", if bar == 0 { 0.0 } else { EDGES[bar - 1] }),
        None => format!(">{}", EDGES[bar - 1]),
    };
    let bars =
        |kind: usize| (0..=EDGES.len()).map(move |bar| (label(bar), heights[kind][bar], kind));
    let across = format!("loss or gain in {}, % of the function", objective.label());
    Plot::new((&across, Scale::Even), ("Functions", Scale::Count))
        .bars(&["worse", "better"], &bars(0).rev().chain(bars(1)).collect::<Vec<_>>())
}

/// A head, then a row for each score: its labels, each metric's change, and its better and worse functions.
pub fn score_table(labels: &[String], rows: &[(Vec<String>, Score)]) -> Table {
    let counts: Vec<_> = rows.iter().flat_map(|row| [row.1.before, row.1.after]).collect();
    let metrics = metrics_in(&counts);
    let row = |(labels, Score { before, after, better, worse, .. }): &(Vec<String>, Score)| {
        let changes = metrics.iter().map(|&it| percent(before.get(it), after.get(it)));
        row![..labels, ..changes, better, worse]
    };
    table(row![..labels, ..&metrics, "better", "worse"], rows.iter().map(row))
}
