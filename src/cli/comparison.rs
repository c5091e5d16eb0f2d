//! What `eggopt compare` has found, as a table, side by side, or as a page.

use serde::Serialize;
use similar::{Algorithm, capture_diff_slices};

use crate::cost::Objective;
use crate::measure::{Counts, Delta};
use crate::page::{self, Page, Plot, ROWS_SCRIPT, Scale, Series};
use crate::text::{self, Table, columns, row, suggestion};

use crate::tune::changes::{
    Change, MAX_ROWS, function_table, metrics_in, percent, spread_of_gains,
};
use crate::tune::listings::{Listings, mnemonic};

#[derive(Serialize)]
pub struct Difference {
    pub module: String,
    pub name: String,
    pub objective: Objective,
    #[serde(flatten)]
    pub delta: Delta,
    /// What the worth of its delta is in.
    #[serde(skip)]
    pub totalled: Objective,
    #[serde(skip)]
    pub listings: Listings,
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
}

impl<'a> Comparison<'a> {
    pub fn of(all: &'a [Difference], uncounted: Vec<String>) -> Self {
        let deltas = || all.iter().map(|function| &function.delta);
        Self {
            functions: all.len(),
            better: deltas().filter(|it| it.direction().is_lt()).count(),
            worse: deltas().filter(|it| it.direction().is_gt()).count(),
            before: deltas().map(|it| it.before).sum(),
            after: deltas().map(|it| it.after).sum(),
            differences: all.iter().filter(|it| it.delta.before != it.delta.after).collect(),
            uncounted,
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
        let Self { functions, better, worse, uncounted, .. } = self;
        let summary = format!("{functions} functions: {better} better, {worse} worse");
        match &uncounted[..] {
            [] => summary,
            [first, ..] => {
                format!("{summary}; {} more cannot be counted, such as {first}", uncounted.len())
            }
        }
    }
}

pub fn table(comparison: &Comparison, top: usize) -> String {
    let metrics = metrics_in(&[comparison.before, comparison.after]);
    let cells =
        |cells: Vec<String>| cells.iter().map(|it| format!(" {it:>12}")).collect::<String>();
    let line = |Difference { module, name, delta, .. }: &Difference| {
        let changes = cells(metrics.iter().map(|&it| format!("{:+}", delta.of(it))).collect());
        format!("{:6}{changes}  {module}:{name}\n", delta.verdict())
    };
    let listed =
        comparison.with("worse").take(top).chain(comparison.with("better").rev().take(top));
    let lines: String = listed.map(line).collect();
    let head = format!("\n{:6}{}  function\n", "", cells(row![..&metrics]));
    let head = if lines.is_empty() { "" } else { &head };
    format!("{}{}\n{head}{lines}", columns(&comparison.totals(), 1), comparison.summary())
}

pub fn side_by_side(all: &[Difference], wanted: &str) -> Result<String, String> {
    let wanted = wanted.strip_prefix('@').unwrap_or(wanted);
    let is_wanted =
        |it: &&Difference| it.name == wanted || format!("{}:{}", it.module, it.name) == wanted;
    let [old, new] = match all.iter().filter(is_wanted).collect::<Vec<_>>()[..] {
        [function] => {
            function.listings.assembly.each_ref().map(|text| text.lines().collect::<Vec<_>>())
        }
        [] => {
            let hint = suggestion(wanted, all.iter().map(|function| &*function.name));
            return Err(format!("there is no function `{wanted}`{hint}"));
        }
        ref found => {
            let (count, first) = (found.len(), &found[0].module);
            return Err(format!("{count} modules define it; name one, as in `{first}:{wanted}`"));
        }
    };
    let mnemonics = |lines: &[&str]| lines.iter().map(|line| mnemonic(line)).collect::<Vec<_>>();
    let width = old.iter().map(|line| line.len()).max().unwrap_or(0).min(60);
    let mut text = String::new();
    for step in capture_diff_slices(Algorithm::Myers, &mnemonics(&old), &mnemonics(&new)) {
        let (left, right) = (&old[step.old_range()], &new[step.new_range()]);
        for row in 0..left.len().max(right.len()) {
            let mark = match (left.get(row), right.get(row)) {
                _ if step.tag() == similar::DiffTag::Equal => ' ',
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
    let name = |it: &Difference| format!("{} @{}", it.module, it.name);
    let point = |it: &Difference| (it.delta.worth[0].abs(), it.delta.loss(), name(it));
    let series = |verdict| Series::cloud(verdict, comparison.with(verdict).map(point));
    let (across, up) =
        (format!("{} before", objective.label()), format!("Change in {}", objective.label()));
    let by_size = Plot::new((&across, Scale::Powers), (&up, Scale::Powers))
        .draw(&["worse", "better"].map(series));
    let spread = spread_of_gains(objective, differences.iter().map(|it| &it.delta));
    page.section("Gains", &(spread + &by_size));
    // They are sorted from the worst to the best, so the middle ones change least.
    let is_shown = |at: usize| at < MAX_ROWS / 2 || at + MAX_ROWS / 2 >= differences.len();
    let shown =
        differences.iter().enumerate().filter(|entry| is_shown(entry.0)).map(|(_, it)| Change {
            name: name(it),
            counts: [it.delta.before, it.delta.after],
            figures: Vec::new(),
            listings: it.listings.clone(),
        });
    page.section("Functions", &function_table(&[], &shown.collect::<Vec<_>>(), differences.len()));
    page.finish("", ROWS_SCRIPT)
}
