//! What `eggopt compare` has found, as a table, side by side, or as a page.

use serde::Serialize;
use similar::{Algorithm, capture_diff_slices};

use crate::cost::Metric;
use crate::measure::Counts;
use crate::page::{self, Page, Plot, ROWS_SCRIPT, Scale, Series};
use crate::text::suggestion;
use crate::tune::Objective;
use crate::tune::changes::{
    Change, Listings, MAX_ROWS, function_table, metrics_in, mnemonic, percent, spread_of_gains,
};

#[derive(Serialize)]
pub struct Difference {
    pub module: String,
    pub name: String,
    pub before: Counts,
    pub after: Counts,
    /// The change of each element of the rank; the first that is not zero is positive if it is worse.
    pub change: Vec<i64>,
    #[serde(skip)]
    pub listings: Listings,
}

impl Difference {
    fn verdict(&self) -> i64 {
        self.change.iter().find(|&&change| change != 0).map_or(0, |change| change.signum())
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
}

impl<'a> Comparison<'a> {
    pub fn of(all: &'a [Difference], uncounted: Vec<String>) -> Self {
        let [mut before, mut after] = [Counts::default(); 2];
        for function in all {
            before += function.before;
            after += function.after;
        }
        Self {
            functions: all.len(),
            better: all.iter().filter(|function| function.verdict() < 0).count(),
            worse: all.iter().filter(|function| function.verdict() > 0).count(),
            before,
            after,
            differences: all.iter().filter(|function| function.before != function.after).collect(),
            uncounted,
        }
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
    let metrics = metrics_in([&comparison.before, &comparison.after].into_iter());
    let mut text = format!("{:14}{:>10}{:>10}{:>9}\n", "", "before", "after", "change");
    for &(name, metric) in &metrics {
        let (before, after) = (comparison.before.get(metric), comparison.after.get(metric));
        let change = percent(before, after);
        text += &format!("{name:14}{before:>10}{after:>10}{change:>9}\n");
    }
    text += &(comparison.summary() + "\n");
    let worse = comparison.differences.iter().filter(|function| function.verdict() > 0).take(top);
    let better =
        comparison.differences.iter().rev().filter(|function| function.verdict() < 0).take(top);
    for (index, function) in worse.chain(better).enumerate() {
        if index == 0 {
            text += &format!(
                "\n{:6}{}  function\n",
                "",
                metrics.iter().map(|(name, _)| format!("{name:>13}")).collect::<String>()
            );
        }
        let change = |&(_, metric): &(&str, Metric)| {
            format!(
                "{:>+13}",
                function.after.get(metric) as i64 - function.before.get(metric) as i64
            )
        };
        let verdict = if function.verdict() > 0 { "worse" } else { "better" };
        text += &format!(
            "{verdict:6}{}  {}:{}\n",
            metrics.iter().map(change).collect::<String>(),
            function.module,
            function.name
        );
    }
    text
}

pub fn side_by_side(all: &[Difference], wanted: &str) -> Result<String, String> {
    let wanted = wanted.strip_prefix('@').unwrap_or(wanted);
    let found: Vec<_> = all
        .iter()
        .filter(|function| {
            function.name == wanted || format!("{}:{}", function.module, function.name) == wanted
        })
        .collect();
    let [old, new] = match found[..] {
        [function] => {
            function.listings.assembly.each_ref().map(|text| text.lines().collect::<Vec<_>>())
        }
        [] => {
            return Err(format!(
                "there is no function `{wanted}`{}",
                suggestion(wanted, all.iter().map(|function| &*function.name))
            ));
        }
        [first, ..] => {
            return Err(format!(
                "{} modules define it; name one, as in `{}:{wanted}`",
                found.len(),
                first.module
            ));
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
    let Comparison { before, after, differences, .. } = comparison;
    let mut page = Page::new(title, &comparison.summary());
    let mut rows = vec![["", "before", "after", "change"].map(String::from).to_vec()];
    rows.extend(metrics_in([before, after].into_iter()).into_iter().map(|(name, metric)| {
        let (before, after) = (before.get(metric), after.get(metric));
        vec![name.into(), before.to_string(), after.to_string(), percent(before, after)]
    }));
    page.section("Totals", &page::table(&rows));
    let objective = if before.vgprs > 0 { Objective::Vgprs } else { Objective::Size };
    let name = |it: &Difference| format!("{} @{}", it.module, it.name);
    let change = |it: &Difference| objective.of(&it.after) - objective.of(&it.before);
    let series = |(kind, verdict): (&str, i64)| {
        let point = |it: &&Difference| (objective.of(&it.before), change(it), name(it));
        Series::cloud(kind, differences.iter().filter(|it| it.verdict() == verdict).map(point))
    };
    let (across, up) =
        (format!("{} before", objective.name()), format!("Change in {}", objective.name()));
    let by_size = Plot::new((&across, Scale::Powers), (&up, Scale::Powers))
        .draw(&[("worse", 1), ("better", -1)].map(series));
    let spread = spread_of_gains(objective, differences.iter().map(|it| [it.before, it.after]));
    page.section("Gains", &(spread + &by_size));
    // They are sorted from the worst to the best, so the middle ones change least.
    let is_shown = |at: usize| at < MAX_ROWS / 2 || at + MAX_ROWS / 2 >= differences.len();
    let shown =
        differences.iter().enumerate().filter(|entry| is_shown(entry.0)).map(|(_, it)| Change {
            name: name(it),
            counts: [it.before, it.after],
            figures: Vec::new(),
            listings: it.listings.clone(),
        });
    page.section("Functions", &function_table(&[], &shown.collect::<Vec<_>>(), differences.len()));
    page.finish("", ROWS_SCRIPT)
}
