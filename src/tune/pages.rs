//! The pages of `cost`, `tune` and `sweep`.

use super::accuracy::{self, Accuracy, Difference, Sample};
use super::changes::{Change, MAX_ROWS, function_table, spread_of_gains};
use super::evaluator::{Benchmark, Candidate};
use super::sweep::{Sweep, front, traded_metric};
use super::{Error, Evaluator, Score, Step, Tuned};
use crate::cost::{Metric, Objective};
use crate::page::{Page, Plot, Point, ROWS_SCRIPT, Scale, Series, paragraph, table};
use crate::symbol;

fn against(across: &str, up: &str, series: &[Series]) -> String {
    Plot { has_diagonal: true, ..Plot::new((across, Scale::Powers), (up, Scale::Powers)) }
        .draw(series)
}

/// Each change comes with its function's name.
fn predicted_changes(changes: impl Iterator<Item = (Difference, String)> + Clone) -> String {
    let series = |(name, sign): (&str, Option<bool>)| {
        let point = |(Difference { predicted: x, actual: y, .. }, name)| {
            (x, y, format!("{name}: {x:+.1} predicted, {y:+.0} actual"))
        };
        Series::cloud(name, changes.clone().filter(|it| it.0.right_sign == sign).map(point))
    };
    let kinds = [("wrong sign", Some(false)), ("right sign", Some(true)), ("no change", None)];
    against("predicted change", "Actual change", &kinds.map(series))
}

pub fn accuracy_page(
    evaluator: &Evaluator,
    accuracy: &Accuracy,
    corpus: &str,
) -> Result<String, Error> {
    let (candidates, subtitle) =
        (&accuracy.candidates, format!("{corpus}: {}", accuracy.summary()));
    let mut page = Page::new("Predicted against actual", &subtitle);
    let [totals, differences] = accuracy.tables().map(|rows| table(&rows));
    let name = |it: &Sample| format!("{} {}", it.module, symbol::shown(&it.name));
    let changes = predicted_changes(candidates.iter().map(|it| (it.difference, name(it))));
    let objective =
        evaluator.benchmarks.first().map_or(Objective::AUTO, |it| it.unit.model.totalled());
    let chosen = candidates.iter().filter(|it| it.extraction == 0).map(Sample::delta);
    let bars = spread_of_gains(objective, chosen);
    let note = paragraph("The bars are of the optimizer's own choices.");
    page.section("Differences", &(differences + &changes + &bars + &note));
    let plots = accuracy.totals.iter().map(|total| {
        let point = |([x, y], name): &([f64; 2], String)| {
            (*x, *y, format!("{name}: {x:.0} predicted, {y:.0} actual"))
        };
        let series = [Series::cloud("a function", total.points.iter().map(point))];
        let quantity = total.quantity;
        against(&format!("predicted {quantity}"), &format!("Actual {quantity}"), &series)
    });
    page.section("Totals", &(totals + &plots.collect::<String>()));
    let worst = accuracy.worst_of_each();
    let shown = &worst[..worst.len().min(MAX_ROWS)];
    let change = |(it, listings): (&&Sample, _)| Change {
        name: name(it),
        counts: [it.before, it.after],
        figures: vec![it.difference.predicted, it.difference.actual, it.difference.error()],
        rules: None,
        listings,
    };
    let changes: Vec<_> =
        shown.iter().zip(accuracy::listings(evaluator, shown)?).map(change).collect();
    let note = paragraph("Each function's worst predicted candidate, wrong signs first.");
    let rows = function_table(&["predicted", "actual", "error"], &changes, worst.len());
    page.section("Functions", &(note + &rows));
    Ok(page.finish("", ROWS_SCRIPT))
}

/// Instructions against what is traded for them, with a line through the points that none beats.
fn trade_off(scores: &[Score], labels: &[String]) -> String {
    let Some(traded) = scores.first().map(traded_metric) else { return String::new() };
    let change = |score: &Score, metric: Metric| {
        let [before, after] = [score.before, score.after].map(|counts| counts.get(metric));
        100.0 * (after - before) / before.max(1.0)
    };
    let point = |(score, label): (&Score, &String)| {
        (change(score, Metric::Instructions), change(score, traded), label.clone())
    };
    let all: Vec<Point> = scores.iter().zip(labels).map(point).collect();
    let mut best: Vec<Point> =
        all.iter().zip(front(scores)).filter(|it| it.1).map(|it| it.0.clone()).collect();
    best.sort_by(|a, b| a.0.total_cmp(&b.0));
    let up = format!("Change in {traded}, %");
    Plot::new(("change in instructions, %", Scale::Even), (&up, Scale::Even))
        .draw(&[Series::cloud("a model", all), Series::line("the front", best)])
}

pub fn sweep_page(sweep: &Sweep, corpus: &str) -> String {
    let mut page = Page::new(&format!("Sweep of {}", sweep.keys.join(" and ")), corpus);
    let label = |values: &[serde_json::Value]| {
        let settings = sweep.keys.iter().zip(values).map(|(key, value)| format!("{key}={value}"));
        settings.collect::<Vec<_>>().join(", ")
    };
    let (scores, labels): (Vec<_>, Vec<_>) =
        sweep.points.iter().map(|it| (it.score, label(&it.values))).unzip();
    page.section("Trade-off", &trade_off(&scores, &labels));
    page.section("Points", &table(&sweep.table()));
    page.finish("", "")
}

fn convergence(objective: Objective, number: usize, steps: &[Step]) -> String {
    let gains = |score: fn(&Step) -> Option<Score>| {
        (0..).zip(steps).filter_map(move |(at, step): (u32, _)| {
            let gain = score(step).map(|it| it.gain())?;
            Some((f64::from(at), gain, format!("{}: {gain:.2}%", step.action)))
        })
    };
    let series = [
        Series::cloud("tried", gains(|step| Some(step.training))),
        Series::line("adopted", gains(|step| step.is_adopted.then_some(step.training))),
        Series::line("held out", gains(|step| step.validation)),
    ];
    let up = format!("Fold {number}, gain in {}, %", objective.label());
    Plot::new(("models tried", Scale::Count), (&up, Scale::Even)).draw(&series)
}

pub fn tuning_page(evaluator: &Evaluator, tuned: &Tuned, corpus: &str) -> Result<String, Error> {
    let title = format!("Tuning for {}", tuned.objective.label());
    let mut page = Page::new(&title, &format!("{corpus}: {}", tuned.summary()));
    let [scores, folds, weights] = tuned.tables();
    let verdict: String = tuned.verdict().iter().map(|line| paragraph(line)).collect();
    page.section("Result", &(table(&scores) + &verdict + &table(&folds)));
    let plots = (1..).zip(&tuned.folds).map(|(number, fold)| {
        let (scores, labels): (Vec<_>, Vec<_>) =
            fold.steps.iter().map(|it| (it.training, it.action.clone())).unzip();
        convergence(tuned.objective, number, &fold.steps) + &trade_off(&scores, &labels)
    });
    page.section("Search", &plots.collect::<String>());

    let modules: Vec<&Benchmark> = evaluator.benchmarks.iter().collect();
    let chosen = evaluator.chosen(&modules, &tuned.settings)?;
    let mut all: Vec<(&Benchmark, &Candidate)> = modules
        .iter()
        .zip(&chosen)
        .flat_map(|(&module, own)| own.iter().map(move |it| (module, it)))
        .collect();
    all.sort_by(|a, b| b.1.delta.loss().abs().total_cmp(&a.1.delta.loss().abs()));
    let name = |(module, it): &(&Benchmark, &Candidate)| {
        format!("{} {}", module.unit.name, symbol::shown(&it.body.name))
    };
    let difference = |it: &Candidate| Difference::of(&tuned.model, it);
    let changes = predicted_changes(all.iter().map(|entry| (difference(entry.1), name(entry))));
    let spread = spread_of_gains(tuned.objective, all.iter().map(|entry| &entry.1.delta));
    page.section("Gains", &(changes + &spread));
    let shown = &all[..all.len().min(MAX_ROWS)];
    let change = |(entry, listings): (&(&Benchmark, &Candidate), _)| Change {
        name: name(entry),
        counts: [entry.1.delta.before, entry.1.delta.after],
        figures: vec![difference(entry.1).predicted],
        rules: Some(entry.1.rules.clone()),
        listings,
    };
    let changes: Vec<_> = shown.iter().zip(evaluator.listings(shown)?).map(change).collect();
    page.section("Functions", &function_table(&["predicted"], &changes, all.len()));
    if weights.len() > 1 {
        page.section("Weights", &table(&weights));
    }
    Ok(page.finish("", ROWS_SCRIPT))
}
