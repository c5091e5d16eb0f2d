//! Fits a model to some modules: a regression for a start, then a search on the real objective.

use rand_xoshiro::SplitMix64;
use rand_xoshiro::rand_core::Rng;
use rayon::prelude::*;

use super::accuracy::registers;
use super::evaluator::{Benchmark, Candidate};
use super::parameters::{Parameter, Role};
use super::regression::{Regression, settings_at};
use super::{Error, Evaluator, Score, Step};
use crate::cost::{Model, Setting};
use crate::measure::rounded;

/// The second has the candidates that the first one's model extracts, too.
const REGRESSIONS: usize = 2;
/// Each pass of the search over all parameters takes smaller steps.
const PASSES: i32 = 3;
/// What it must gain to double or halve a value, as a share of the objective. Less is luck.
const TOLL: f64 = 1e-4;

/// The models that may be tried, and how they are judged.
pub struct Space<'a> {
    pub evaluator: &'a Evaluator<'a>,
    pub model: &'a Model,
    /// What is set beside the parameters.
    pub base: Vec<Setting>,
    pub params: Vec<Parameter>,
    pub loss_weight: u16,
}

impl Space<'_> {
    pub fn start(&self) -> Vec<f64> {
        self.params.iter().map(|param| param.start).collect()
    }

    pub fn settings(&self, point: &[f64]) -> Vec<Setting> {
        [self.base.clone(), settings_at(&self.params, point)].concat()
    }

    pub fn score(&self, modules: &[&Benchmark], point: &[f64]) -> Result<Score, Error> {
        self.evaluator.score(modules, &self.settings(point))
    }

    /// Less is better. Ties go to fewer registers, then to less code.
    pub fn order(&self, score: &Score, point: &[f64]) -> [f64; 3] {
        let distance: f64 =
            self.params.iter().zip(point).map(|(param, &it)| param.distance(it)).sum();
        let toll = TOLL * distance * score.objective[0].abs();
        let objective = score.objective[1] + f64::from(self.loss_weight - 1) * score.lost + toll;
        [
            rounded(objective),
            registers(&score.after),
            score.after.sum(self.model.machine.code_size()),
        ]
    }
}

pub struct Search<'a> {
    pub space: &'a Space<'a>,
    pub training: &'a [&'a Benchmark],
    /// These are scored, and decide nothing.
    pub validation: &'a [&'a Benchmark],
    pub budget: usize,
    pub report: &'a dyn Fn(&Step),
    pub steps: Vec<Step>,
    /// The index of the last step that was adopted.
    pub best: usize,
}

impl Search<'_> {
    pub fn run(&mut self, random: &mut SplitMix64) -> Result<(), Error> {
        self.attempt("start".into(), self.space.start())?;
        let influence = self.regress()?;
        self.descend(&influence, random)
    }

    /// Whether the point is adopted: it is the best so far on the training modules.
    fn attempt(&mut self, action: String, point: Vec<f64>) -> Result<bool, Error> {
        if self.steps.len() > self.budget || self.steps.iter().any(|step| step.point == point) {
            return Ok(false);
        }
        let (space, best) = (self.space, self.steps.get(self.best));
        let training = space.score(self.training, &point)?;
        let is_adopted = best
            .is_none_or(|it| space.order(&training, &point) < space.order(&it.training, &it.point));
        let validation = is_adopted.then(|| space.score(self.validation, &point)).transpose()?;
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
        let mut influence = vec![0.0; self.space.params.len()];
        if !self.space.params.iter().any(Parameter::is_fitted) {
            return Ok(influence);
        }
        let pool = self.training.iter().map(|&module| (module, Vec::new())).collect();
        let mut regression =
            Regression { params: &self.space.params, base: &self.space.base, pool };
        let mut point = self.steps[0].point.clone();
        for round in (1..=REGRESSIONS).take(self.budget) {
            let (evaluator, settings) = (self.space.evaluator, self.space.settings(&point));
            let pools = regression.pool.par_iter_mut().with_max_len(1);
            pools.try_for_each(|(module, pool)| {
                add_candidates(evaluator, module, &settings, pool)
            })?;
            (point, influence) = regression.fit(&point)?;
            self.attempt(format!("regression {round}"), point.clone())?;
        }
        // Totals mislead about ops that mostly come together, so the truth may lie between.
        let between = |(at, param): (usize, &Parameter)| match param.role {
            _ if param.is_fitted() => param.rounded((param.start + point[at]) / 2.0),
            _ => self.steps[self.best].point[at],
        };
        let between = self.space.params.iter().enumerate().map(between).collect();
        self.attempt("half of the regression".into(), between)?;
        Ok(influence)
    }

    /// Steps one parameter at a time, and goes on in a direction for as long as that pays.
    fn descend(&mut self, influence: &[f64], random: &mut SplitMix64) -> Result<(), Error> {
        let is_policy = |at: usize| !self.space.params[at].is_fitted();
        let is_weight =
            |at: usize| self.space.params[at].role == Role::Weight && influence[at] > 0.0;
        let mut order: Vec<usize> =
            (0..influence.len()).filter(|&at| is_policy(at) || is_weight(at)).collect();
        order.sort_by(|&a, &b| {
            is_policy(b).cmp(&is_policy(a)).then(influence[b].total_cmp(&influence[a]))
        });
        for (pass, at) in (0..PASSES).flat_map(|pass| order.iter().map(move |&at| (pass, at))) {
            let param = &self.space.params[at];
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
