//! The pages of `cost`, `tune` and `sweep`.

use super::accuracy::{self, Accuracy, Judged};
use super::changes::{Change, MAX_ROWS, function_table, spread_of_gains};
use super::lab::{Candidate, Subject};
use super::sweep::{Sweep, front, traded_metric};
use super::{Error, Lab, Objective, Score, Step, Tuned};
use crate::cost::Metric;
use crate::page::{Page, Plot, Point, ROWS_SCRIPT, Scale, Series, paragraph, table};

fn against(across: &str, up: &str, series: &[Series]) -> String {
    Plot { has_diagonal: true, ..Plot::new((across, Scale::Powers), (up, Scale::Powers)) }
        .draw(series)
}

/// Each change is its predicted and its actual size, whether its sign is right, and its name.
fn predicted_changes(changes: &[([f64; 2], Option<bool>, String)]) -> String {
    let series = |(name, sign): (&str, Option<bool>)| {
        let point = |([x, y], _, name): &([f64; 2], _, String)| {
            (*x, *y, format!("{name}: {x:+.1} predicted, {y:+.0} actual"))
        };
        Series::cloud(name, changes.iter().filter(|change| change.1 == sign).map(point))
    };
    let kinds = [("wrong sign", Some(false)), ("right sign", Some(true)), ("no change", None)];
    against("predicted change", "Actual change", &kinds.map(series))
}

pub fn accuracy_page(lab: &Lab, accuracy: &Accuracy, corpus: &str) -> Result<String, Error> {
    let (candidates, subtitle) =
        (&accuracy.candidates, format!("{corpus}: {}", accuracy.summary()));
    let mut page = Page::new("Predicted against actual", &subtitle);
    let [totals, differences] = accuracy.tables().map(|rows| table(&rows));
    let name = |it: &Judged| format!("{} @{}", it.module, it.name);
    let changes: Vec<_> =
        candidates.iter().map(|it| ([it.predicted, it.actual], it.right_sign, name(it))).collect();
    let objective =
        lab.subjects.first().map_or(Objective::Size, |it| Objective::usual_for(&it.unit.model));
    let chosen = candidates.iter().filter(|it| it.extraction == 0).map(|it| [it.before, it.after]);
    let note = "The bars are of the optimizer's own choices.";
    page.section(
        "Differences",
        &(differences
            + &predicted_changes(&changes)
            + &spread_of_gains(objective, chosen)
            + &paragraph(note)),
    );
    let plots = accuracy.totals.iter().map(|total| {
        let point = |([x, y], name): &([f64; 2], String)| {
            (*x, *y, format!("{name}: {x:.0} predicted, {y:.0} actual"))
        };
        let series = [Series::cloud("a function", total.points.iter().map(point))];
        against(
            &format!("predicted {}", total.quantity),
            &format!("Actual {}", total.quantity),
            &series,
        )
    });
    page.section("Totals", &(totals + &plots.collect::<String>()));
    let worst = accuracy.worst_of_each();
    let shown = &worst[..worst.len().min(MAX_ROWS)];
    let change = |(it, listings): (&&Judged, _)| Change {
        name: name(it),
        counts: [it.before, it.after],
        figures: vec![it.predicted, it.actual, it.error()],
        listings,
    };
    let changes: Vec<_> = shown.iter().zip(accuracy::listings(lab, shown)?).map(change).collect();
    let note = paragraph("Each function's worst predicted candidate, wrong signs first.");
    page.section(
        "Functions",
        &(note + &function_table(&["predicted", "actual", "error"], &changes, worst.len())),
    );
    Ok(page.finish("", ROWS_SCRIPT))
}

/// Instructions against what is traded for them, with a line through the points that none beats.
fn trade_off(scores: &[Score], labels: &[String]) -> String {
    let Some(traded) = scores.first().map(traded_metric) else { return String::new() };
    let change = |score: &Score, metric: Metric| {
        let [before, after] = [score.before, score.after].map(|counts| counts.get(metric) as f64);
        100.0 * (after - before) / before.max(1.0)
    };
    let point = |(score, label): (&Score, &String)| {
        (change(score, Metric::Instructions), change(score, traded), label.clone())
    };
    let all: Vec<Point> = scores.iter().zip(labels).map(point).collect();
    let mut best: Vec<Point> =
        all.iter().zip(front(scores)).filter(|it| it.1).map(|it| it.0.clone()).collect();
    best.sort_by(|a, b| a.0.total_cmp(&b.0));
    let up = format!("Change in {}, %", format!("{traded:?}").to_lowercase());
    Plot::new(("change in instructions, %", Scale::Even), (&up, Scale::Even))
        .draw(&[Series::cloud("a model", all), Series::line("the front", best)])
}

pub fn sweep_page(sweep: &Sweep, corpus: &str) -> String {
    let mut page = Page::new(&format!("Sweep of {}", sweep.keys.join(" and ")), corpus);
    let label = |values: &[serde_json::Value]| {
        sweep
            .keys
            .iter()
            .zip(values)
            .map(|(key, value)| format!("{key}={value}"))
            .collect::<Vec<_>>()
            .join(", ")
    };
    let (scores, labels): (Vec<_>, Vec<_>) =
        sweep.points.iter().map(|it| (it.score, label(&it.values))).unzip();
    page.section("Trade-off", &trade_off(&scores, &labels));
    page.section("Points", &table(&sweep.table()));
    page.finish("", "")
}

fn convergence(Tuned { objective, steps, .. }: &Tuned) -> String {
    let gains = |score: fn(&Step) -> Option<Score>| {
        (0..).zip(steps).filter_map(move |(at, step): (u32, _)| {
            let gain = score(step).map(|it| objective.gain(&it.before, &it.after))?;
            Some((f64::from(at), gain, format!("{}: {gain:.2}%", step.action)))
        })
    };
    let series = [
        Series::cloud("tried", gains(|step| Some(step.training))),
        Series::line("adopted", gains(|step| step.is_adopted.then_some(step.training))),
        Series::line("in validation", gains(|step| step.validation.filter(|_| step.is_adopted))),
    ];
    Plot::new(
        ("models tried", Scale::Count),
        (&format!("Gain in {}, %", objective.name()), Scale::Even),
    )
    .draw(&series)
}

pub fn tuning_page(lab: &Lab, tuned: &Tuned, corpus: &str) -> Result<String, Error> {
    let mut page = Page::new(
        &format!("Tuning for {}", tuned.objective.name()),
        &format!("{corpus}: {}", tuned.summary()),
    );
    let [scores, weights] = tuned.tables();
    page.section("Result", &(table(&scores) + &paragraph(tuned.verdict())));
    let (scores, labels): (Vec<_>, Vec<_>) =
        tuned.steps.iter().map(|it| (it.training, it.action.clone())).unzip();
    page.section("Search", &(convergence(tuned) + &trade_off(&scores, &labels)));

    let subjects: Vec<&Subject> = lab.subjects.iter().collect();
    let chosen = lab.chosen(&subjects, &tuned.settings)?;
    let mut all: Vec<(&Subject, &Candidate)> = subjects
        .iter()
        .zip(&chosen)
        .flat_map(|(&subject, own)| own.iter().map(move |it| (subject, it)))
        .collect();
    let gain = |it: &Candidate| {
        tuned.objective.order(&it.counts[0])[0] - tuned.objective.order(&it.counts[1])[0]
    };
    all.sort_by(|a, b| gain(b.1).abs().total_cmp(&gain(a.1).abs()));
    let name =
        |(subject, it): &(&Subject, &Candidate)| format!("{} @{}", subject.unit.name, it.body.name);
    let predicted = |it: &Candidate| accuracy::Difference::of(&tuned.model, it).change[0];
    let judge = |entry: &(&Subject, &Candidate)| {
        let difference = accuracy::Difference::of(&tuned.model, entry.1);
        (difference.change, difference.right_sign, name(entry))
    };
    let spread = spread_of_gains(tuned.objective, all.iter().map(|entry| entry.1.counts));
    page.section(
        "Gains",
        &(predicted_changes(&all.iter().map(judge).collect::<Vec<_>>()) + &spread),
    );
    let shown = &all[..all.len().min(MAX_ROWS)];
    let change = |(entry, listings): (&(&Subject, &Candidate), _)| {
        let is_aside = tuned.validation_modules.contains(&entry.0.unit.name);
        let name = name(entry) + if is_aside { " (validation)" } else { "" };
        Change { name, counts: entry.1.counts, figures: vec![predicted(entry.1)], listings }
    };
    let changes: Vec<_> = shown.iter().zip(lab.listings(shown)?).map(change).collect();
    page.section("Functions", &function_table(&["predicted"], &changes, all.len()));
    if weights.len() > 1 {
        page.section("Weights", &table(&weights));
    }
    Ok(page.finish("", ROWS_SCRIPT))
}
