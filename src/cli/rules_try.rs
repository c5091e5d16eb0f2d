//! `eggopt rules try` and `eggopt rules list --stats`: what rules do on a corpus.

use std::cmp::Reverse;
use std::path::PathBuf;

use itertools::Itertools;
use serde_json::json;

use super::load;
use super::options::DriverArgs;
use super::solver::TimeoutArg;
use super::{Common, Outcome, Status, print_data};

use crate::cost::Metric;
use crate::egraph::RuleIndex;
use crate::explore::Driver;

use crate::explore::fates::Fate;
use crate::explore::trial::{self, Effect, RuleOutcome, Sight};
use crate::explore::usage::{self, RuleStats};
use crate::measure::{difference, headline_metrics};
use crate::prove::{RuleProver, RuleVerdict};
use crate::symbol::shown;
use crate::text::{columns, counted, row, table};

#[derive(clap::Args)]
pub struct Args {
    /// A rule file, or a folder of them
    #[arg(value_name = "RULES")]
    new_rules: PathBuf,
    /// `.ll` or `.bc` files, or folders of them
    #[arg(required = true)]
    corpus: Vec<PathBuf>,
    /// How many places to list for each rule, and for each reason that it was not used
    #[arg(long, value_name = "N", default_value_t = 5)]
    top: usize,
    /// Print JSON, with every place
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    driver: DriverArgs,
    #[command(flatten)]
    timeout: TimeoutArg,
}

pub fn run(args: Args, common: &Common) -> Outcome {
    let mut files = args.driver.reading(&args.corpus, common)?;
    files.read_all(load::rule_files(std::slice::from_ref(&args.new_rules)));
    files.print(true)?;
    let driver = args.driver.open(common, &args.corpus)?;
    let mut set = driver.rules.set.clone();
    set.add_path(&args.new_rules)?;
    let new: Vec<_> = set.added()[driver.rules.set.added().len()..].iter().collect();
    if new.is_empty() {
        return Err(format!("{}: error: it holds no rule", args.new_rules.display()).into());
    }
    let (units, loading) = load::units(&driver, &args.corpus)?;
    let (mut status, mut proofs) = (Status::Done, json!([]));
    if driver.options.trust_rules {
        driver.options.clone().admit(&mut set)?;
    } else {
        let prover = RuleProver::new(driver.options.z3.as_deref(), args.timeout.get());
        let (proved, report, verdicts) = super::solver::prove_all(&new, &prover)?;
        eprint!("{report}");
        let lines = |lines: &str| lines.lines().map(str::trim).collect();
        (status, proofs) = (proved, super::solver::proofs_as_json(&new, &verdicts, lines));
        set.allow(verdicts.iter().map(RuleVerdict::widths));
    }
    if status == Status::Failed {
        if args.json {
            super::print_json(json!({ "proofs": proofs }))?;
        }
        return Ok(status);
    }
    status = if loading == Status::Failed { loading } else { status };
    let progress = load::progress_over(&units);
    let outcome =
        trial::try_rules(&driver, &RuleIndex::new(set), &units, None, &|| progress.inc(1));
    progress.finish_and_clear();
    let outcome = outcome?;
    if args.json {
        let mut document = serde_json::to_value(&outcome)?;
        document["proofs"] = proofs;
        return super::print_json(document).map(|_| status);
    }
    let told: Vec<_> = outcome
        .rules
        .iter()
        .flat_map(|rule| headline_metrics(|it| rule.effect.change(it)))
        .collect();
    let is_shown = |it: &Metric| {
        told.contains(it) || units.iter().any(|unit| unit.model.objective.counts(*it))
    };
    let metrics: Vec<_> = Metric::ALL.into_iter().filter(is_shown).collect();
    let head = row!["rule", "matches", "uses", "better", "worse", ..&metrics, "time", "of all"];
    let row = |RuleOutcome { name, matches, uses, seconds, effect, .. }: &RuleOutcome| {
        let changes = metrics.iter().map(|&metric| format!("{:+}", effect.change(metric)));
        let share = format!("{:.1}%", 100.0 * seconds / outcome.seconds.max(f64::EPSILON));
        row![name, matches, uses, ..effect.tally(), ..changes, milliseconds(*seconds), share]
    };
    let mut text = columns(&table(head, outcome.rules.iter().map(row)), 1);
    for rule in outcome.rules.iter().filter(|_| args.top > 0) {
        let lines = places(&rule.effect, args.top) + &fates(&rule.fates, args.top);
        text.extend((!lines.is_empty()).then(|| format!("\n{}\n{lines}", rule.name)));
    }
    text +=
        &format!("\nTogether, on {}: {}\n", counted(outcome.functions, "function"), outcome.effect);
    print_data(&text).map(|_| status)
}

fn milliseconds(seconds: f64) -> String {
    format!("{:.1} ms", 1000.0 * seconds)
}

fn places(effect: &Effect, top: usize) -> String {
    let line = |trial::Place { file, function, delta }: &trial::Place| {
        let counts = difference(&delta.before, &delta.after);
        format!("  {:6}  {counts}  {file} {}\n", delta.verdict(), shown(function))
    };
    let more =
        effect.places.len().checked_sub(top + 1).map(|more| format!("  and {} more\n", more + 1));
    effect.places.iter().take(top).map(line).chain(more).collect()
}

/// The places at which the rule was not used, by what kept it out.
fn fates(sights: &[Sight], top: usize) -> String {
    let unused = sights.iter().filter(|it| it.sighting.fate != Fate::Used);
    let mut text = String::new();
    for (fate, group) in
        &unused.sorted_by_key(|it| Reverse(it.sighting.fate)).chunk_by(|it| it.sighting.fate)
    {
        let group: Vec<&Sight> = group.sorted_by_key(|it| it.sighting.value.is_none()).collect();
        text += &format!("  {fate} at {}\n", counted(group.len(), "place"));
        for Sight { file, function, sighting } in group.iter().take(top) {
            text += &format!("    {file} {}\n      {sighting}\n", shown(function));
        }
    }
    text
}

/// Lists the rules that `is_wanted` picks by their names and families.
pub fn stats(
    driver: &Driver,
    corpus: &[PathBuf],
    is_wanted: impl Fn(&RuleStats) -> bool,
    json: bool,
) -> Outcome {
    let (units, status) = load::units(driver, corpus)?;
    let progress = load::progress_over(&units);
    let mut stats = usage::stats(driver, &units, &|| progress.inc(1));
    progress.finish_and_clear();
    driver.check_solver()?;
    stats.retain(is_wanted);
    if stats.is_empty() {
        return Err("no rule that is switched on is among those asked for".into());
    }
    stats.sort_by_key(|rule| Reverse((rule.nodes, rule.matches)));
    if json {
        return super::print_json(json!({ "rules": stats })).map(|_| status);
    }
    let head = row!["family", "rule", "", "matches", "nodes", "uses", "time"];
    let row = |it: &RuleStats| {
        row![it.family, it.name, it.remark, it.matches, it.nodes, it.uses, milliseconds(it.seconds)]
    };
    let listed = columns(&table(head, stats.iter().map(row)), 3);
    let count = |remark: &str| {
        format!("{} {remark}", stats.iter().filter(|rule| rule.remark == remark).count())
    };
    let remarks = ["explosive", "unused", "dead"].map(count).join(", ");
    print_data(&format!("{listed}{} rules: {remarks}\n", stats.len())).map(|_| status)
}
