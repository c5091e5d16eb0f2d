//! Tunes a model: a regression for a start, then a search on the real objective.

use rand_xoshiro::SplitMix64;
use rand_xoshiro::rand_core::{Rng, SeedableRng};
use rayon::prelude::*;

use super::accuracy::registers;
use super::evaluator::{Benchmark, Candidate};
use super::parameters::{Parameter, Role, flat_settings, parameters};
use super::regression::{Regression, settings_at};
use super::{Error, Evaluator, Score, Step, Tuned};
use crate::cost::{Metric, Model, Setting};
use crate::measure::rounded;

/// The second has the candidates that the first one's model extracts, too.
const REGRESSIONS: usize = 2;
/// Each pass of the search over all parameters takes smaller steps.
const PASSES: i32 = 3;

#[derive(clap::Args)]
pub struct TuneOptions {
    /// How many models to try, beside the first
    #[arg(long, value_name = "N", default_value_t = 60, value_parser = clap::value_parser!(u32).range(..=1_000_000))]
    pub budget: u32,
    /// Decides the split and the directions of the search
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
    /// Count what a function loses this many times, for a model that makes fewer functions worse
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..))]
    loss_weight: u16,
    /// The share of the modules that is set aside to validate on
    #[arg(long, value_name = "SHARE", default_value_t = 0.33, value_parser = share)]
    validation: f64,
    /// Change only these keys, or those of these sections
    #[arg(long, value_name = "KEY,...", value_delimiter = ',')]
    keys: Vec<String>,
    /// Start with every op, move and register costing 1, and no folds
    #[arg(long)]
    flat: bool,
}

fn share(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|&it| it > 0.0 && it < 1.0).ok_or("expected a number between 0 and 1")
}

/// `report` is told of each step as it ends.
pub fn tune(
    evaluator: &Evaluator,
    options: &TuneOptions,
    report: &dyn Fn(&Step),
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
    let mut random = SplitMix64::seed_from_u64(options.seed);
    let [training, validation] = split(evaluator, options.validation, &mut random)?;
    let start: Vec<f64> = params.iter().map(|param| param.start).collect();
    let mut search = Search {
        evaluator,
        options,
        model: &model,
        base,
        params: &params,
        training,
        validation,
        steps: Vec::new(),
        best: 0,
        report,
    };
    search.attempt("start".into(), start)?;
    let influence = search.regress()?;
    search.descend(&influence, &mut random)?;

    let validation = |at: &usize| search.steps[*at].validation.map(|score| search.order(&score));
    let adopted = (0..search.steps.len()).rev().filter(|&at| search.steps[at].is_adopted);
    let chosen =
        adopted.reduce(|a, b| if validation(&b) < validation(&a) { b } else { a }).unwrap_or(0);
    let point = &search.steps[chosen].point;
    let changed = params.iter().zip(point).filter(|&(param, &new)| param.start != new);
    let changes =
        changed.map(|(it, &new)| (it.key.clone(), [it.start, new].map(|to| it.setting(to).1)));
    let settings = search.settings(point);
    let names = |modules: &[&Benchmark]| modules.iter().map(|it| it.unit.name.clone()).collect();
    Ok(Tuned {
        objective,
        training_modules: names(&search.training),
        validation_modules: names(&search.validation),
        chosen,
        changes: changes.collect(),
        model: model.with(&settings).map_err(Error::Request)?,
        settings,
        steps: search.steps.clone(),
    })
}

/// The training and the validation modules. Copies of one module stay on one side.
fn split<'a>(
    evaluator: &'a Evaluator,
    share: f64,
    random: &mut SplitMix64,
) -> Result<[Vec<&'a Benchmark>; 2], Error> {
    let mut modules: Vec<&Benchmark> =
        evaluator.benchmarks.iter().filter(|it| it.compiled().next().is_some()).collect();
    modules.sort_by_key(|module| &module.key);
    let mut groups: Vec<&[&Benchmark]> = modules.chunk_by(|a, b| a.key == b.key).collect();
    if groups.len() < 2 {
        let why = "tuning needs two different modules with code: one to fit and one to validate";
        return Err(Error::Request(why.into()));
    }
    // By name, so that the split is the same with any LLVM.
    groups.sort_by_key(|group| &group[0].unit.name);
    groups.sort_by_cached_key(|_| random.next_u64());
    let count = ((share * groups.len() as f64).round() as usize).clamp(1, groups.len() - 1);
    let (validation, training) = groups.split_at(count);
    Ok([training, validation].map(|groups| {
        let mut modules = groups.concat();
        // The largest first, so that no thread ends long after the others.
        modules.sort_by_key(|module| std::cmp::Reverse(module.size()));
        modules
    }))
}

struct Search<'a> {
    evaluator: &'a Evaluator<'a>,
    options: &'a TuneOptions,
    model: &'a Model,
    /// What is set beside the parameters.
    base: Vec<Setting>,
    params: &'a [Parameter],
    training: Vec<&'a Benchmark>,
    validation: Vec<&'a Benchmark>,
    steps: Vec<Step>,
    best: usize,
    report: &'a dyn Fn(&Step),
}

impl Search<'_> {
    fn settings(&self, point: &[f64]) -> Vec<Setting> {
        [self.base.clone(), settings_at(self.params, point)].concat()
    }

    /// Less is better. Ties go to fewer registers, then to less code.
    fn order_with(&self, score: &Score, loss_weight: u16) -> [f64; 3] {
        let objective = score.objective[1] + f64::from(loss_weight - 1) * score.lost;
        [
            rounded(objective),
            registers(&score.after),
            score.after.sum(self.model.machine.code_size()),
        ]
    }

    fn order(&self, score: &Score) -> [f64; 3] {
        self.order_with(score, self.options.loss_weight)
    }

    /// With the weight on losses, and without.
    fn is_no_worse(&self, score: &Score, other: &Score) -> bool {
        self.order(score) <= self.order(other)
            && self.order_with(score, 1) <= self.order_with(other, 1)
    }

    /// Whether the point is adopted: it is the best so far in training, and validates no worse than the start.
    fn attempt(&mut self, action: String, point: Vec<f64>) -> Result<bool, Error> {
        let is_spent = self.steps.len() > self.options.budget as usize;
        if is_spent || self.steps.iter().any(|step| step.point == point) {
            return Ok(false);
        }
        let settings = self.settings(&point);
        let training = self.evaluator.score(&self.training, &settings)?;
        let best = self.steps.get(self.best);
        let trains_better = best.is_none_or(|it| self.order(&training) < self.order(&it.training));
        let validation =
            trains_better.then(|| self.evaluator.score(&self.validation, &settings)).transpose()?;
        let first = self.steps.first().and_then(|step| step.validation);
        let is_adopted = validation
            .is_some_and(|score| first.is_none_or(|first| self.is_no_worse(&score, &first)));
        if is_adopted {
            self.best = self.steps.len();
        }
        let step = Step { action, training, validation, is_adopted, point };
        (self.report)(&step);
        self.steps.push(step);
        Ok(is_adopted)
    }

    /// Returns each parameter's influence.
    fn regress(&mut self) -> Result<Vec<f64>, Error> {
        let mut influence = vec![0.0; self.params.len()];
        if !self.params.iter().any(Parameter::is_fitted) {
            return Ok(influence);
        }
        let pool = self.training.iter().map(|&module| (module, Vec::new())).collect();
        let base = self.base.clone();
        let mut regression = Regression { params: self.params, base: &base, pool };
        let mut point = self.steps[0].point.clone();
        for round in (1..=REGRESSIONS).take(self.options.budget as usize) {
            let (evaluator, settings) = (self.evaluator, self.settings(&point));
            let pools = regression.pool.par_iter_mut().with_max_len(1);
            pools.try_for_each(|(module, pool)| {
                add_candidates(evaluator, module, &settings, pool)
            })?;
            (point, influence) = regression.fit(&point)?;
            self.attempt(format!("regression {round}"), point.clone())?;
        }
        // Totals mislead about ops that mostly come together, so the truth may lie between.
        let between = |(at, param): (usize, &Parameter)| match param.role {
            Role::Weight => param.rounded((param.start + point[at]) / 2.0),
            _ => self.steps[self.best].point[at],
        };
        let between = self.params.iter().enumerate().map(between).collect();
        self.attempt("half of the regression".into(), between)?;
        Ok(influence)
    }

    /// Steps one parameter at a time, and goes on in a direction for as long as that pays.
    fn descend(&mut self, influence: &[f64], random: &mut SplitMix64) -> Result<(), Error> {
        let is_policy = |at: usize| !self.params[at].is_fitted();
        let mut order: Vec<usize> =
            (0..influence.len()).filter(|&at| is_policy(at) || influence[at] > 0.0).collect();
        order.sort_by(|&a, &b| {
            is_policy(b).cmp(&is_policy(a)).then(influence[b].total_cmp(&influence[a]))
        });
        for (pass, at) in (0..PASSES).flat_map(|pass| order.iter().map(move |&at| (pass, at))) {
            let param = &self.params[at];
            let step = param.step.powf(0.5_f64.powi(pass));
            let first = if random.next_u64().is_multiple_of(2) { step } else { 1.0 / step };
            for factor in [first, 1.0 / first] {
                let before = self.best;
                loop {
                    let mut point = self.steps[self.best].point.clone();
                    point[at] = param.stepped(point[at], factor);
                    let action = format!("{}={}", param.key, param.setting(point[at]).1);
                    if !self.attempt(action, point)? {
                        break;
                    }
                }
                if self.best != before {
                    break;
                }
            }
        }
        Ok(())
    }
}

/// The optimizer's choices and one other extraction, as far as they are new.
fn add_candidates(
    evaluator: &Evaluator,
    module: &Benchmark,
    settings: &[Setting],
    pool: &mut Vec<Candidate>,
) -> Result<(), Error> {
    let model = module.model(settings)?;
    for extraction in evaluator.extractions(module, &model).into_iter().take(2) {
        for new in evaluator.candidates(module, extraction)? {
            let is_same =
                |old: &Candidate| old.function == new.function && old.body.has_same_body(&new.body);
            if !pool.iter().any(is_same) {
                pool.push(new);
            }
        }
    }
    Ok(())
}
