//! Tunes a model by cross-validation: each part of the corpus is held out of one search, and judges it.

use itertools::Itertools;
use rand_xoshiro::SplitMix64;
use rand_xoshiro::rand_core::{Rng, SeedableRng};

use super::evaluator::Benchmark;
use super::parameters::{flat_settings, parameters};
use super::search::{Search, Space};
use super::statistics::median;
use super::tuned::{Changed, Fold};
use super::{Error, Evaluator, Score, Step, Tuned};
use crate::cost::Metric;

#[derive(clap::Args)]
pub struct TuneOptions {
    /// How many models to try in each fold, beside the first
    #[arg(long, value_name = "N", default_value_t = 60, value_parser = clap::value_parser!(u32).range(..=1_000_000))]
    budget: u32,
    /// Decides the split and the directions of the search
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
    /// Count what a function loses this many times, for a model that makes fewer functions worse
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..))]
    loss_weight: u16,
    /// Into how many parts the modules are split. Each is held out of one search
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u8).range(2..=20))]
    folds: u8,
    /// Search only once, and hold out this share of the modules
    #[arg(long, value_name = "SHARE", value_parser = share, conflicts_with = "folds")]
    validation: Option<f64>,
    /// Change only these keys, or those of these sections
    #[arg(long, value_name = "KEY,...", value_delimiter = ',')]
    keys: Vec<String>,
    /// Start with every op, move and register costing 1
    #[arg(long)]
    flat: bool,
}

impl TuneOptions {
    /// How many models are tried at most.
    pub fn steps(&self) -> usize {
        (self.budget as usize + 1) * if self.validation.is_some() { 1 } else { self.folds.into() }
    }
}

fn share(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|&it| it > 0.0 && it < 1.0).ok_or("expected a number between 0 and 1")
}

/// `report` is told of each step as it ends, and of its fold, from 1.
pub fn tune(
    evaluator: &Evaluator,
    options: &TuneOptions,
    report: &dyn Fn(usize, &Step),
) -> Result<Tuned, Error> {
    let model = evaluator.sole_model()?;
    let base = if options.flat { flat_settings(model) } else { Vec::new() };
    let model = model.with(&base).map_err(Error::Request)?;
    let objective = model.totalled();
    let mut originals = evaluator.benchmarks.iter().flat_map(Benchmark::compiled);
    let needs_gpu = objective.counts(Metric::Vgprs) || objective.counts(Metric::Occupancy);
    if needs_gpu && originals.all(|counts| counts.occupancy == 0) {
        let why = format!("the objective `{objective}` needs modules for a GPU");
        return Err(Error::Request(why + "; see --objective"));
    }
    let params = parameters(&model, &options.keys)?;
    let space = Space { evaluator, model: &model, base, params, loss_weight: options.loss_weight };
    let mut random = SplitMix64::seed_from_u64(options.seed);
    let splits = splits(evaluator, options, &mut random)?;
    let mut folds = Vec::new();
    for (number, [training, validation]) in (1..).zip(&splits) {
        let (budget, report) = (options.budget as usize, &|step: &Step| report(number, step));
        let mut search = Search {
            space: &space,
            training,
            validation,
            budget,
            report,
            steps: Vec::new(),
            best: 0,
        };
        search.run(&mut random)?;
        let [training_modules, validation_modules] = [training, validation]
            .map(|modules| modules.iter().map(|it| it.unit.name.clone()).collect());
        folds.push(Fold {
            training_modules,
            validation_modules,
            steps: search.steps,
            chosen: search.best,
        });
    }
    let (start, all) = (space.start(), splits[0].concat());
    let held_out: [Score; 2] =
        [0, 1].map(|side| folds.iter().map(|fold| fold.held_out()[side]).sum());
    let is_believed = space.order(&held_out[1], &start) < space.order(&held_out[0], &start)
        && held_out[1].objective[1] <= held_out[0].objective[1];
    let point = if is_believed { choose(&space, &folds, &all)? } else { start.clone() };
    let changed = |at: usize| {
        let (param, in_folds) = (&space.params[at], folds.iter().map(|fold| fold.point()[at]));
        let value = |number| param.setting(number).1;
        (
            param.key.clone(),
            Changed {
                start: value(param.start),
                tuned: value(point[at]),
                folds: in_folds.map(value).collect(),
            },
        )
    };
    let settings = space.settings(&point);
    Ok(Tuned {
        objective,
        held_out,
        whole: [space.score(&all, &start)?, space.score(&all, &point)?],
        changes: (0..point.len()).filter(|&at| point[at] != start[at]).map(changed).collect(),
        model: model.with(&settings).map_err(Error::Request)?,
        settings,
        folds,
    })
}

/// Of the folds' models, their median and the start, the one that does best on all modules.
fn choose(space: &Space, folds: &[Fold], all: &[&Benchmark]) -> Result<Vec<f64>, Error> {
    let middle = |at: usize| median(folds.iter().map(|fold| fold.point()[at]).collect());
    let middle = space.params.iter().enumerate().map(|(at, param)| match middle(at) {
        Some(number) if number != param.start => param.rounded(number),
        _ => param.start,
    });
    let mut best = space.start();
    for point in
        [middle.collect()].into_iter().chain(folds.iter().map(|fold| fold.point().to_vec()))
    {
        if space.order(&space.score(all, &point)?, &point)
            < space.order(&space.score(all, &best)?, &best)
        {
            best = point;
        }
    }
    Ok(best)
}

/// The training and the validation modules of each fold. Copies of one module stay on one side.
fn splits<'a>(
    evaluator: &'a Evaluator,
    options: &TuneOptions,
    random: &mut SplitMix64,
) -> Result<Vec<[Vec<&'a Benchmark>; 2]>, Error> {
    let mut modules: Vec<&Benchmark> =
        evaluator.benchmarks.iter().filter(|it| it.compiled().next().is_some()).collect();
    modules.sort_by_key(|module| &module.key);
    let mut groups: Vec<&[&Benchmark]> = modules.chunk_by(|a, b| a.key == b.key).collect();
    let count = groups.len();
    if count < 2 {
        let why = "tuning needs two different modules with code: one to fit and one to validate";
        return Err(Error::Request(why.into()));
    }
    // By name, so that the split is the same with any LLVM.
    groups.sort_by_key(|group| &group[0].unit.name);
    groups.sort_by_cached_key(|_| random.next_u64());
    let folds = count.min(options.folds.into());
    let edges = match options.validation {
        Some(share) => vec![0, ((share * count as f64).round() as usize).clamp(1, count - 1)],
        None => (0..=folds).map(|fold| fold * count / folds).collect(),
    };
    let split = |(from, to): (usize, usize)| {
        [[&groups[..from], &groups[to..]].concat(), groups[from..to].to_vec()].map(|groups| {
            let mut modules = groups.concat();
            // The largest first, so that no thread ends long after the others.
            modules.sort_by_key(|module| std::cmp::Reverse(module.size()));
            modules
        })
    };
    Ok(edges.into_iter().tuple_windows().map(split).collect())
}
