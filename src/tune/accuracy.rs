//! How well a model predicts the back end: for whole functions, and between candidates of one.

use std::cmp::Ordering;

use rayon::prelude::*;
use serde::Serialize;

use super::evaluator::{Benchmark, Candidate};
use super::listings::Listings;

use super::statistics::{median, rank_correlation};
use super::{Error, Evaluator};
use crate::cost::{Cost, Goal, Metric, Model};
use crate::ir::{Editor, Function};
use crate::measure::{Counts, Delta};
use crate::symbol::shown;
use crate::text::{Table, counted, row, table};

/// One quantity, over the inputs.
#[derive(Serialize)]
pub struct Total {
    pub quantity: &'static str,
    pub predicted: f64,
    pub actual: f64,
    pub rank_correlation: Option<f64>,
    /// Of a function, as a share of its actual value.
    pub median_error: Option<f64>,
    /// For each function: predicted and actual, and its name.
    #[serde(skip)]
    pub points: Vec<([f64; 2], String)>,
}

/// Over the pairs of bodies whose machine code ranks differently.
#[derive(Serialize)]
pub struct Agreement {
    pub between: &'static str,
    pub pairs: usize,
    pub right_sign: usize,
    /// Their share if each pair counts as much as its machine code differs.
    pub right_by_size: Option<f64>,
    pub rank_correlation: Option<f64>,
}

/// A candidate against its input.
#[derive(Serialize)]
pub struct Sample {
    pub module: String,
    pub name: String,
    /// Zero is the optimizer's own choice, and the others are those of measured mode.
    pub extraction: usize,
    #[serde(flatten)]
    pub difference: Difference,
    pub before: Counts,
    pub after: Counts,
    #[serde(skip)]
    benchmark: usize,
    #[serde(skip)]
    candidate: Candidate,
}

impl Sample {
    pub fn delta(&self) -> &Delta {
        &self.candidate.delta
    }
}

#[derive(Serialize)]
pub struct Accuracy {
    pub functions: usize,
    pub totals: Vec<Total>,
    pub differences: Vec<Agreement>,
    /// Wrong signs first, each group by the size of its error.
    pub candidates: Vec<Sample>,
}

/// What the weights of a function's instructions should add up to.
pub(super) fn work(model: &Model, function: &Function, counts: &Counts) -> f64 {
    match model.goal(&function.traits).is_as_fitted() {
        true => counts.sum(model.machine.code_size()),
        false => counts.instructions as f64,
    }
}

/// A register that is spilled has not been saved.
pub(super) fn registers(counts: &Counts) -> f64 {
    counts.vgprs as f64 + counts.scratch as f64 / 4.0
}

/// From one body to another of the same function, in the model's units. A gain is negative.
#[derive(Clone, Copy, Serialize)]
pub struct Difference {
    pub predicted: f64,
    pub actual: f64,
    /// `None` if their machine code ranks the same.
    pub right_sign: Option<bool>,
}

impl Difference {
    pub fn error(&self) -> f64 {
        self.actual - self.predicted
    }

    pub fn of(model: &Model, Candidate { costs, delta, goal, .. }: &Candidate) -> Self {
        Self::between(model, goal, (&costs[0], &delta.before), (&costs[1], &delta.after))
    }

    fn between(model: &Model, goal: &Goal, from: (&Cost, &Counts), to: (&Cost, &Counts)) -> Self {
        // A price is for one call, and has the model's own weight for a register.
        let mut factors = goal.factors;
        factors[Metric::Speed] /= goal.entry_count.unwrap_or(1).max(1) as f64;
        [Metric::Vgprs, Metric::Occupancy, Metric::Scratch]
            .into_iter()
            .for_each(|it| factors[it] = 0.0);
        let vgpr = f64::from(crate::target::of(model).register_weight(model));
        let actual = |counts: &Counts| counts.sum(factors) + vgpr * registers(counts);
        let predicted = crate::cost::in_instructions(to.0.price - from.0.price);
        let order = to.1.rank(goal).cmp(&from.1.rank(goal));
        let right_sign = (order != Ordering::Equal).then(|| to.0.price.cmp(&from.0.price) == order);
        Self { predicted, actual: actual(to.1) - actual(from.1), right_sign }
    }
}

fn agreement(between: &'static str, all: impl Iterator<Item = Difference>) -> Agreement {
    let (changes, signs): (Vec<_>, Vec<bool>) =
        all.filter_map(|it| Some(([it.predicted, it.actual], it.right_sign?))).unzip();
    let right_sign = signs.iter().filter(|&&is_right| is_right).count();
    let rank_correlation = rank_correlation(&changes);
    let sizes = || changes.iter().map(|change| change[1].abs());
    let right: f64 = sizes().zip(&signs).filter(|pair| *pair.1).map(|pair| pair.0).sum();
    let right_by_size = Some(right / sizes().sum::<f64>()).filter(|it| it.is_finite());
    Agreement { between, pairs: signs.len(), right_sign, right_by_size, rank_correlation }
}

/// `advance` is called once for each module.
pub fn against_back_end(
    evaluator: &Evaluator,
    advance: &(dyn Fn() + Sync),
) -> Result<Accuracy, Error> {
    let judge = |index: usize| sample_module(evaluator, index).inspect(|_| advance());
    let modules = (0..evaluator.benchmarks.len()).into_par_iter().with_max_len(1).map(judge);
    let mut candidates: Vec<Sample> =
        modules.collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect();
    let mut rivals = Vec::new();
    for group in candidates.chunk_by(|a, b| (a.benchmark, &a.name) == (b.benchmark, &b.name)) {
        let model = &evaluator.benchmarks[group[0].benchmark].unit.model;
        let side = |at: usize| (&group[at].candidate.costs[1], &group[at].after);
        let pairs = (0..group.len()).flat_map(|to| (0..to).map(move |from| (from, to)));
        rivals.extend(pairs.map(|(from, to)| {
            Difference::between(model, &group[0].candidate.goal, side(from), side(to))
        }));
    }
    let against_input = |is_wanted: fn(&&Sample) -> bool| {
        candidates.iter().filter(is_wanted).map(|it| it.difference)
    };
    let mut differences = vec![
        agreement("each candidate and the input", against_input(|_| true)),
        agreement("the optimizer's choice and the input", against_input(|it| it.extraction == 0)),
        agreement("two candidates", rivals.into_iter()),
    ];
    if candidates.iter().any(|it| it.before.vgprs > 0) {
        let changing = against_input(|it| it.before.vgprs != it.after.vgprs);
        differences.push(agreement("a candidate with other VGPRs and the input", changing));
    }
    let badness =
        |Sample { difference: it, .. }: &Sample| (it.right_sign == Some(false), it.error().abs());
    candidates.sort_by(|a, b| badness(b).partial_cmp(&badness(a)).unwrap_or(Ordering::Equal));
    let functions = evaluator.benchmarks.iter().flat_map(Benchmark::compiled).count();
    Ok(Accuracy { functions, totals: totals(&evaluator.benchmarks), differences, candidates })
}

/// Each distinct candidate, function by function.
fn sample_module(evaluator: &Evaluator, index: usize) -> Result<Vec<Sample>, Error> {
    let benchmark = &evaluator.benchmarks[index];
    let model = &benchmark.unit.model;
    let mut by_function: Vec<Vec<Sample>> =
        benchmark.originals.iter().map(|_| Vec::new()).collect();
    for (extraction, settings) in evaluator.extractions(benchmark, model).into_iter().enumerate() {
        for candidate in evaluator.candidates(benchmark, settings)? {
            let earlier = &mut by_function[candidate.function];
            if earlier.iter().any(|it| it.candidate.body.has_same_body(&candidate.body)) {
                continue;
            }
            earlier.push(Sample {
                module: benchmark.unit.name.clone(),
                name: candidate.body.name.clone(),
                extraction,
                difference: Difference::of(model, &candidate),
                before: candidate.delta.before,
                after: candidate.delta.after,
                benchmark: index,
                candidate,
            });
        }
    }
    Ok(by_function.into_iter().flatten().collect())
}

fn totals(benchmarks: &[Benchmark]) -> Vec<Total> {
    let price = |benchmark: &Benchmark| -> Vec<_> {
        let model = &benchmark.unit.model;
        let compiled = benchmark.unit.functions.iter().zip(&benchmark.originals);
        let figures = |(function, counts): (&Function, &Option<Counts>)| {
            let (counts, editor) = (counts.as_ref()?, Editor::new(function.clone()));
            let cost = crate::target::pricer(model, &editor).total(&editor);
            let figures = [
                Some([cost.instructions, work(model, function, counts)]),
                cost.vgprs.is_none().then(|| [cost.selects.into(), counts.selects as f64]),
                cost.vgprs.map(|vgprs| [vgprs.into(), counts.vgprs as f64]),
            ];
            Some((figures, format!("{} {}", benchmark.unit.name, shown(&function.name))))
        };
        compiled.filter_map(figures).collect()
    };
    let functions: Vec<_> = benchmarks.par_iter().flat_map_iter(price).collect();
    let total = |(index, quantity): (usize, &'static str)| {
        let points: Vec<_> =
            functions.iter().filter_map(|it| Some((it.0[index]?, it.1.clone()))).collect();
        let pairs: Vec<[f64; 2]> = points.iter().map(|point| point.0).collect();
        let errors = pairs.iter().filter(|it| it[1] > 0.0).map(|it| (it[0] - it[1]).abs() / it[1]);
        let [predicted, actual] = [0, 1].map(|side| pairs.iter().map(|pair| pair[side]).sum());
        let (rank_correlation, median_error) = (rank_correlation(&pairs), median(errors.collect()));
        let total = Total { quantity, predicted, actual, rank_correlation, median_error, points };
        (actual > 0.0).then_some(total)
    };
    ["cost", "selects", "vgprs"].into_iter().enumerate().filter_map(total).collect()
}

impl Accuracy {
    pub fn summary(&self) -> String {
        let candidates = counted(self.candidates.len(), "candidate");
        format!("{}, {candidates}", counted(self.functions, "function"))
    }

    /// The worst candidate of each function, the worst first.
    pub fn worst_of_each(&self) -> Vec<&Sample> {
        let mut seen = rustc_hash::FxHashSet::default();
        let is_first = |it: &&Sample| seen.insert((it.benchmark, it.candidate.function));
        self.candidates.iter().filter(is_first).collect()
    }

    /// For [`crate::text::columns`] and for a page.
    pub fn tables(&self) -> [Table; 2] {
        let or_dash =
            |number: Option<f64>, show: fn(f64) -> String| number.map_or("-".into(), show);
        let correlation = |number| or_dash(number, |it| format!("{it:.3}"));
        let share = |number| or_dash(number, |it| format!("{:.1}%", 100.0 * it));
        let totals = self.totals.iter().map(|it| {
            let sums = [it.predicted, it.actual].map(|sum| format!("{sum:.0}"));
            row![it.quantity, ..sums, share(it.median_error), correlation(it.rank_correlation)]
        });
        let differences = self.differences.iter().map(|it| {
            let right = (it.pairs > 0).then(|| it.right_sign as f64 / it.pairs as f64);
            row![
                it.between,
                it.pairs,
                share(right),
                share(it.right_by_size),
                correlation(it.rank_correlation)
            ]
        });
        [
            table(
                row!["totals", "predicted", "actual", "median error", "rank correlation"],
                totals,
            ),
            table(
                row!["differences between", "pairs", "right sign", "by size", "rank correlation"],
                differences,
            ),
        ]
    }
}

/// For candidates of different functions, in their order.
pub fn listings(evaluator: &Evaluator, samples: &[&Sample]) -> Result<Vec<Listings>, Error> {
    let wanted = samples.iter().map(|it| (&evaluator.benchmarks[it.benchmark], &it.candidate));
    evaluator.listings(&wanted.collect::<Vec<_>>())
}
