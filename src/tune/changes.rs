//! Machine code before and after a change, as tables and pages show it.

use similar::ChangeTag;

use super::{Objective, Score};
use crate::cost::Metric;
use crate::measure::Counts;
use crate::page::{Plot, Row, Scale, changed_lines, hunks, paragraph, sortable_table};

/// A page lists this many functions, those that change most.
pub const MAX_ROWS: usize = 500;
/// The edges of the bars in the spread of gains, in percent.
const EDGES: [f64; 5] = [1.0, 2.0, 5.0, 10.0, 20.0];

/// Each before and after.
#[derive(Clone, Default)]
pub struct Listings {
    pub ir: [String; 2],
    pub assembly: [String; 2],
}

/// A line less the numbers of its values, labels and metadata, which any change shifts.
fn without_numbering(line: &str) -> String {
    let code = line.split("  ; preds").next().unwrap_or(line).trim_end();
    let (mut key, mut is_name) = (String::new(), true);
    for c in code.chars() {
        if !(is_name && c.is_ascii_digit()) {
            key.push(c);
            is_name = matches!(c, '%' | '!' | '#');
        }
    }
    key
}

/// Registers and labels are numbered afresh, so lines of assembly are told by their mnemonics.
pub fn mnemonic(line: &str) -> String {
    line.strip_prefix("  ").and_then(|code| code.split(' ').next()).unwrap_or(":").into()
}

impl Listings {
    fn html(&self) -> String {
        let ir = hunks(self.ir.each_ref().map(String::as_str), without_numbering);
        let assembly = hunks(self.assembly.each_ref().map(String::as_str), mnemonic);
        format!(
            "<div class=\"pair\"><div class=\"ir\"><h3>IR</h3>{ir}</div>\
             <div class=\"assembly\"><h3>Assembly</h3>{assembly}</div></div>"
        )
    }

    /// The lines of IR that differ, and those around them.
    pub fn ir_diff(&self) -> Vec<String> {
        let lines = changed_lines(self.ir.each_ref().map(String::as_str), without_numbering);
        let show = |(tag, line): (ChangeTag, &str)| format!("{tag}{line}");
        lines.into_iter().map(|line| line.map_or(" ...".into(), show)).collect()
    }
}

pub struct Change {
    pub name: String,
    pub counts: [Counts; 2],
    /// For the caller's own columns.
    pub figures: Vec<f64>,
    pub listings: Listings,
}

/// The metrics that are not zero throughout.
pub fn metrics_in<'a>(
    counts: impl Iterator<Item = &'a Counts> + Clone,
) -> Vec<(&'static str, Metric)> {
    let is_used = |entry: &(&str, Metric)| counts.clone().any(|counts| counts.get(entry.1) > 0);
    Metric::NAMED.into_iter().filter(is_used).collect()
}

pub fn percent(before: u64, after: u64) -> String {
    match before {
        0 if after > 0 => "new".into(),
        _ => format!("{:+.2}%", 100.0 * (after as f64 - before as f64) / before.max(1) as f64),
    }
}

/// `all` is how many functions there were to choose these from.
pub fn function_table(columns: &[&str], changes: &[Change], all: usize) -> String {
    let metrics = metrics_in(changes.iter().flat_map(|change| &change.counts));
    let head = ["function", "size"].into_iter().chain(columns.iter().copied());
    let head: Vec<&str> = head.chain(metrics.iter().map(|metric| metric.0)).collect();
    let row = |Change { name, counts: [before, after], figures, listings }: &Change| {
        let size = before.instructions as f64;
        let figures = figures.iter().map(|&figure| (figure, format!("{figure:+.1}")));
        let differences = metrics.iter().map(|&(_, metric)| {
            let difference = after.get(metric) as f64 - before.get(metric) as f64;
            (difference, if difference == 0.0 { String::new() } else { format!("{difference:+}") })
        });
        let numbers = [(size, size.to_string())].into_iter().chain(figures).chain(differences);
        Row { name: name.clone(), numbers: numbers.collect(), details: listings.html() }
    };
    let note = format!(
        "{} of {all} functions that differ. Size is in instructions before, and the other columns \
         are changes. Click a heading to sort, or a row for its diffs, which do not mark a line for \
         the numbers of its values or for the operands of its assembly.",
        changes.len()
    );
    paragraph(&note) + &sortable_table(&head, &changes.iter().map(row).collect::<Vec<_>>())
}

/// How many functions gain or lose how much.
pub fn spread_of_gains(objective: Objective, counts: impl Iterator<Item = [Counts; 2]>) -> String {
    let mut heights = [[0; EDGES.len() + 1]; 2];
    for gain in
        counts.map(|[before, after]| objective.gain(&before, &after)).filter(|&it| it != 0.0)
    {
        heights[usize::from(gain > 0.0)][EDGES.partition_point(|&edge| edge < gain.abs())] += 1;
    }
    let label = |bar: usize| match EDGES.get(bar) {
        Some(edge) => format!("{}\u{2013}{edge}", if bar == 0 { 0.0 } else { EDGES[bar - 1] }),
        None => format!(">{}", EDGES[bar - 1]),
    };
    let bars =
        |kind: usize| (0..=EDGES.len()).map(move |bar| (label(bar), heights[kind][bar], kind));
    let across = format!("loss or gain in {}, % of the function", objective.name());
    Plot::new((&across, Scale::Even), ("Functions", Scale::Count))
        .bars(&["worse", "better"], &bars(0).rev().chain(bars(1)).collect::<Vec<_>>())
}

/// A head, then a row for each score: its labels, each metric's change, and its better and worse functions.
pub fn score_table(mut head: Vec<String>, rows: &[(Vec<String>, Score)]) -> Vec<Vec<String>> {
    let metrics = metrics_in(rows.iter().flat_map(|row| [&row.1.before, &row.1.after]));
    head.extend(metrics.iter().map(|metric| metric.0).chain(["better", "worse"]).map(String::from));
    let row = |(labels, Score { before, after, better, worse, .. }): &(Vec<String>, Score)| {
        let changes =
            metrics.iter().map(|metric| percent(before.get(metric.1), after.get(metric.1)));
        labels.iter().cloned().chain(changes).chain([better, worse].map(usize::to_string)).collect()
    };
    [head].into_iter().chain(rows.iter().map(row)).collect()
}
