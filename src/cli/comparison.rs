//! What `eggopt compare` has found, as a table, as CSV, side by side, or as a page.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::Serialize;

use crate::cost::Objective;
use crate::diff::LineDiff;
use crate::measure::mnemonic;
use crate::measure::{Counts, Delta, KEY_TITLES, count_titles, key_cells, measured_cells};
use crate::page::{self, Page, Plot, ROWS_SCRIPT, Scale, Series};
use crate::symbol::{Pattern, both_forms, demangled, shown};
use crate::text::{self, Table, columns, counted, csv, row};
use crate::tune::changes::{
    Change, MAX_ROWS, function_table, metrics_in, percent, spread_of_gains,
};
use crate::tune::listings::Listings;

#[derive(Serialize)]
pub struct Difference {
    pub module: String,
    pub name: String,
    pub objective: Objective,
    #[serde(flatten)]
    pub delta: Delta,
    /// Those of the run that has made the second version, if it has left a record.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rules: Option<BTreeMap<String, u32>>,
    /// What the worth of its delta is in.
    #[serde(skip)]
    pub totalled: Objective,
    #[serde(skip)]
    pub listings: Listings,
}

/// Every function. Those without counts are given by their module and their name.
#[derive(Default)]
pub struct Findings {
    pub counted: Vec<Difference>,
    pub uncounted: Vec<(String, String)>,
    pub without_code: Vec<(String, String)>,
}

impl Findings {
    pub fn joined(mut self, more: Self) -> Self {
        self.counted.extend(more.counted);
        self.uncounted.extend(more.uncounted);
        self.without_code.extend(more.without_code);
        self
    }
}

#[derive(Serialize)]
pub struct Comparison<'a> {
    pub functions: usize,
    pub better: usize,
    pub worse: usize,
    pub before: Counts,
    pub after: Counts,
    pub differences: Vec<&'a Difference>,
    /// The functions with an unknown count, as `MODULE:NAME`. No other field includes them.
    pub uncounted: Vec<String>,
    /// The modules that could not be compared.
    pub failed: Vec<String>,
}

impl<'a> Comparison<'a> {
    pub fn of(Findings { counted: all, uncounted, .. }: &'a Findings, failed: Vec<String>) -> Self {
        let differing = all.iter().filter(|it| it.delta.before != it.delta.after);
        let deltas = || all.iter().map(|function| &function.delta);
        Self {
            functions: all.len(),
            better: deltas().filter(|it| it.direction().is_lt()).count(),
            worse: deltas().filter(|it| it.direction().is_gt()).count(),
            before: deltas().map(|it| it.before).sum(),
            after: deltas().map(|it| it.after).sum(),
            differences: differing
                .sorted_by(|a, b| b.delta.severity().cmp(&a.delta.severity()))
                .collect(),
            uncounted: uncounted.iter().map(|(module, name)| format!("{module}:{name}")).collect(),
            failed,
        }
    }

    fn totals(&self) -> Table {
        let row = |metric| {
            let (before, after) = (self.before.get(metric), self.after.get(metric));
            row![metric, before, after, percent(before, after)]
        };
        let rows = metrics_in(&[self.before, self.after]).into_iter().map(row);
        text::table(row!["", "before", "after", "change"], rows)
    }

    /// From the worst to the best.
    fn with(&self, verdict: &str) -> impl DoubleEndedIterator<Item = &Difference> {
        self.differences.iter().copied().filter(move |it| it.delta.verdict() == verdict)
    }

    fn summary(&self) -> String {
        let Self { functions, better, worse, uncounted, failed, .. } = self;
        let mut summary =
            format!("{}: {better} better, {worse} worse", counted(*functions, "function"));
        if let Some(first) = uncounted.first() {
            summary += &format!("; {} more cannot be counted, such as {first}", uncounted.len());
        }
        if let Some(first) = failed.first() {
            let which = if failed.len() == 1 { ":" } else { ", such as" };
            summary += &format!("; {} left out{which} {first}", counted(failed.len(), "module"));
        }
        summary
    }
}

pub fn rows(Findings { counted, uncounted, without_code }: &Findings) -> String {
    let counted = counted.iter().map(|Difference { module, name, objective, delta, .. }| {
        let counts = measured_cells(Some([delta.before, delta.after]));
        row![..key_cells(module, name), objective, delta.verdict(), ..counts]
    });
    let others = uncounted.iter().chain(without_code);
    let others = others
        .map(|(module, name)| row![..key_cells(module, name), "", "", ..measured_cells(None)]);
    let head = row![..KEY_TITLES, "objective", "verdict", ..count_titles()];
    csv([head].into_iter().chain(counted.chain(others).sorted()))
}

pub fn table(comparison: &Comparison, top: usize) -> String {
    let metrics = metrics_in(&[comparison.before, comparison.after]);
    let cells =
        |cells: Vec<String>| cells.iter().map(|it| format!(" {it:>12}")).collect::<String>();
    let line = |Difference { module, name, delta, .. }: &Difference| {
        let changes = cells(metrics.iter().map(|&it| format!("{:+}", delta.of(it))).collect());
        let name = demangled(name).unwrap_or(name.clone());
        format!("{:6}{changes}  {module}:{name}\n", delta.verdict())
    };
    let listed =
        comparison.with("worse").take(top).chain(comparison.with("better").rev().take(top));
    let lines: String = listed.map(line).collect();
    let head = format!("\n{:6}{}  function\n", "", cells(row![..&metrics]));
    let head = if lines.is_empty() { "" } else { &head };
    format!("{}{}\n{head}{lines}", columns(&comparison.totals(), 1), comparison.summary())
}

pub fn side_by_side(all: &[Difference], pattern: &Pattern) -> Result<String, String> {
    // A module may be called as a namespace is, so `grid::get` is first taken for a name.
    let is_named = all.iter().any(|it| pattern.matches(&it.name));
    let within =
        |it: &Difference| Some((it.module.clone(), pattern.after(&format!("{}:", it.module))?));
    let (module, pattern) = match all.iter().filter(|_| !is_named).find_map(within) {
        Some((module, rest)) => (Some(module), rest),
        None => (None, pattern.clone()),
    };
    let all = all
        .iter()
        .filter(|it| module.as_ref().is_none_or(|module| *module == it.module))
        .collect_vec();
    let names = all.iter().map(|it| it.name.as_str()).collect_vec();
    let found =
        pattern.pick_one(&names, |at| format!("{}:{}", all[at].module, both_forms(names[at])));
    let function = all[found.map_err(|what| format!("the modules define {what}"))?];
    let texts = function.listings.assembly.each_ref().map(String::as_str);
    let LineDiff { old, new, runs } = LineDiff::new(texts, mnemonic);
    let width = old.iter().map(|line| line.len()).max().unwrap_or(0).min(60);
    let mut text = String::new();
    for run in runs {
        let (left, right) = (&old[run.old], &new[run.new]);
        for row in 0..left.len().max(right.len()) {
            let mark = match (left.get(row), right.get(row)) {
                _ if run.is_equal => ' ',
                (Some(_), Some(_)) => '|',
                (Some(_), None) => '<',
                (None, _) => '>',
            };
            let [left, right] =
                [left, right].map(|lines| lines.get(row).copied().unwrap_or_default());
            text += format!("{left:width$} {mark} {right}").trim_end();
            text.push('\n');
        }
    }
    Ok(text)
}

pub fn page(comparison: &Comparison, title: &str) -> String {
    let Comparison { differences, .. } = comparison;
    let mut page = Page::new(title, &comparison.summary());
    page.section("Totals", &page::table(&comparison.totals()));
    let objective = differences.first().map_or(Objective::AUTO, |it| it.totalled);
    let name = |it: &Difference| format!("{} {}", it.module, shown(&it.name));
    let point = |it: &Difference| (it.delta.worth[0].abs(), it.delta.loss(), name(it));
    let series = |verdict| Series::cloud(verdict, comparison.with(verdict).map(point));
    let (across, up) =
        (format!("{} before", objective.label()), format!("Change in {}", objective.label()));
    let by_size = Plot::new((&across, Scale::Powers), (&up, Scale::Powers))
        .draw(&["worse", "better"].map(series));
    let spread = spread_of_gains(objective, differences.iter().map(|it| &it.delta));
    page.section("Gains", &(spread + &by_size));
    let size = |it: &&&Difference| {
        std::cmp::Reverse((
            it.delta.severity().1.abs(),
            it.delta.change.iter().map(|it| it.abs()).collect_vec(),
        ))
    };
    let largest = differences.iter().sorted_by_cached_key(size).take(MAX_ROWS).map(|it| Change {
        name: name(it),
        counts: [it.delta.before, it.delta.after],
        figures: Vec::new(),
        rules: it.rules.clone(),
        listings: it.listings.clone(),
    });
    let has_rules = differences.iter().any(|it| it.rules.is_some());
    let hint = "The rules are not known. Give the report of the run with --report.";
    let hint =
        if has_rules || differences.is_empty() { String::new() } else { page::paragraph(hint) };
    page.section(
        "Functions",
        &(hint + &function_table(&[], &largest.collect_vec(), differences.len())),
    );
    page.finish("", ROWS_SCRIPT)
}
