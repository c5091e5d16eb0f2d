//! Tunes a model: a regression for a start, then a search on the real objective.

use rand_xoshiro::SplitMix64;
use rand_xoshiro::rand_core::{Rng, SeedableRng};
use rayon::prelude::*;

use super::knobs::{Knob, Role, knobs};
use super::lab::{Candidate, Subject};
use super::regression::{Regression, settings_at};
use super::{Error, Lab, Objective, Score, Step, Tuned};
use crate::cost::Setting;

/// The second has the candidates that the first one's model extracts, too.
const REGRESSIONS: usize = 2;
/// Each pass of the search over all knobs takes smaller steps.
const PASSES: i32 = 3;

pub struct Plan {
    pub objective: Option<Objective>,
    /// How many models may be tried on the training modules, beside the first.
    pub budget: usize,
    pub seed: u64,
    /// What a function loses counts this many times.
    pub loss_weight: f64,
    /// The share of the modules that is set aside.
    pub validation: f64,
    /// The keys and sections that may change; all if there are none.
    pub keys: Vec<String>,
    /// Changes to the model before tuning starts.
    pub start: Vec<Setting>,
}

/// `report` is told of each step as it ends.
pub fn tune(lab: &Lab, plan: &Plan, report: &dyn Fn(Objective, &Step)) -> Result<Tuned, Error> {
    let model = lab.sole_model()?.with(&plan.start).map_err(Error::Request)?;
    let objective = plan.objective.unwrap_or(Objective::usual_for(&model));
    let mut originals = lab.subjects.iter().flat_map(|subject| subject.originals.iter().flatten());
    if objective.needs_gpu() && originals.all(|counts| counts.occupancy == 0) {
        let name = objective.name();
        return Err(Error::Request(format!(
            "the objective `{name}` needs modules for a GPU; see --objective"
        )));
    }
    let knobs = knobs(&model, &plan.keys)?;
    let mut random = SplitMix64::seed_from_u64(plan.seed);
    let [training, validation] = split(lab, plan.validation, &mut random)?;
    let values = model.settings();
    let value_of = |knob: &Knob| {
        values.iter().find(|it| it.0 == knob.key).map_or(0.0, |it| Knob::number(&it.1))
    };
    let start: Vec<f64> = knobs.iter().map(value_of).collect();
    let mut run = Run {
        lab,
        plan,
        objective,
        knobs: &knobs,
        training,
        validation,
        steps: Vec::new(),
        best: 0,
        report,
    };
    run.attempt("start".into(), start.clone())?;
    let influence = run.regress()?;
    run.search(&influence, &mut random)?;

    let validation = |at: &usize| run.steps[*at].validation.map(|score| run.order(&score));
    let adopted = (0..run.steps.len()).rev().filter(|&at| run.steps[at].is_adopted);
    let chosen =
        adopted.reduce(|a, b| if validation(&b) < validation(&a) { b } else { a }).unwrap_or(0);
    let point = &run.steps[chosen].point;
    let changed = knobs.iter().zip(start.iter().zip(point)).filter(|(_, (old, new))| old != new);
    let changes = changed
        .map(|(knob, (&old, &new))| (knob.key.clone(), [old, new].map(|it| knob.setting(it).1)));
    let settings = run.settings(point);
    let names = |subjects: &[&Subject]| subjects.iter().map(|it| it.unit.name.clone()).collect();
    Ok(Tuned {
        objective,
        training_modules: names(&run.training),
        validation_modules: names(&run.validation),
        chosen,
        changes: changes.collect(),
        model: model.with(&settings).map_err(Error::Request)?,
        settings,
        steps: run.steps.clone(),
    })
}

/// The training and the validation modules. Copies of one module stay on one side.
fn split<'a>(
    lab: &'a Lab,
    share: f64,
    random: &mut SplitMix64,
) -> Result<[Vec<&'a Subject>; 2], Error> {
    let mut subjects: Vec<&Subject> =
        lab.subjects.iter().filter(|it| it.originals.iter().any(Option::is_some)).collect();
    subjects.sort_by_key(|subject| &subject.key);
    let mut groups: Vec<&[&Subject]> = subjects.chunk_by(|a, b| a.key == b.key).collect();
    if groups.len() < 2 {
        return Err(Error::Request(
            "tuning needs two different modules with code: one to fit and one to validate".into(),
        ));
    }
    // By name, so that the split is the same with any LLVM.
    groups.sort_by_key(|group| &group[0].unit.name);
    groups.sort_by_cached_key(|_| random.next_u64());
    let count = ((share * groups.len() as f64).round() as usize).clamp(1, groups.len() - 1);
    let (validation, training) = groups.split_at(count);
    Ok([training, validation].map(|groups| {
        let mut subjects = groups.concat();
        // The largest first, so that no thread ends long after the others.
        subjects.sort_by_key(|subject| std::cmp::Reverse(subject.size()));
        subjects
    }))
}

struct Run<'a> {
    lab: &'a Lab<'a>,
    plan: &'a Plan,
    objective: Objective,
    knobs: &'a [Knob],
    training: Vec<&'a Subject>,
    validation: Vec<&'a Subject>,
    steps: Vec<Step>,
    best: usize,
    report: &'a dyn Fn(Objective, &Step),
}

impl Run<'_> {
    fn settings(&self, point: &[f64]) -> Vec<Setting> {
        [self.plan.start.clone(), settings_at(self.knobs, point)].concat()
    }

    fn is_spent(&self) -> bool {
        self.steps.len() > self.plan.budget
    }

    /// Less is better.
    fn order(&self, score: &Score) -> [f64; 3] {
        let [before, after] = score.losers.map(|counts| self.objective.order(&counts)[0]);
        let mut order = self.objective.order(&score.after);
        order[0] += (self.plan.loss_weight - 1.0) * (after - before).max(0.0);
        order
    }

    /// With the weight on losses, and without.
    fn is_no_worse(&self, score: &Score, other: &Score) -> bool {
        self.order(score) <= self.order(other)
            && self.objective.order(&score.after) <= self.objective.order(&other.after)
    }

    /// Whether the point is adopted: it is the best so far in training, and validates no worse than the start.
    fn attempt(&mut self, action: String, point: Vec<f64>) -> Result<bool, Error> {
        if self.is_spent() || self.steps.iter().any(|step| step.point == point) {
            return Ok(false);
        }
        let settings = self.settings(&point);
        let training = self.lab.score(&self.training, &settings)?;
        let trains_better = self
            .steps
            .get(self.best)
            .is_none_or(|best| self.order(&training) < self.order(&best.training));
        let validation =
            trains_better.then(|| self.lab.score(&self.validation, &settings)).transpose()?;
        let first = self.steps.first().and_then(|step| step.validation);
        let is_adopted = validation
            .is_some_and(|score| first.is_none_or(|first| self.is_no_worse(&score, &first)));
        if is_adopted {
            self.best = self.steps.len();
        }
        let step = Step { action, training, validation, is_adopted, point };
        (self.report)(self.objective, &step);
        self.steps.push(step);
        Ok(is_adopted)
    }

    /// Returns each knob's influence.
    fn regress(&mut self) -> Result<Vec<f64>, Error> {
        let mut influence = vec![0.0; self.knobs.len()];
        if !self.knobs.iter().any(Knob::is_fitted) {
            return Ok(influence);
        }
        let pool = self.training.iter().map(|&subject| (subject, Vec::new())).collect();
        let mut regression = Regression {
            knobs: self.knobs,
            objective: self.objective,
            base: &self.plan.start,
            pool,
        };
        let start = self.steps[0].point.clone();
        let mut point = start.clone();
        for round in (1..=REGRESSIONS).take(self.plan.budget) {
            let (lab, settings) = (self.lab, self.settings(&point));
            regression
                .pool
                .par_iter_mut()
                .with_max_len(1)
                .try_for_each(|(subject, pool)| add_candidates(lab, subject, &settings, pool))?;
            (point, influence) = regression.fit(&point)?;
            self.attempt(format!("regression {round}"), point.clone())?;
        }
        // Totals mislead about ops that mostly come together, so the truth may lie between.
        let between = |(at, knob): (usize, &Knob)| match knob.role {
            Role::Weight => knob.rounded((start[at] + point[at]) / 2.0),
            _ => self.steps[self.best].point[at],
        };
        let between = self.knobs.iter().enumerate().map(between).collect();
        self.attempt("half of the regression".into(), between)?;
        Ok(influence)
    }

    /// Steps one knob at a time, and goes on in a direction for as long as that pays.
    fn search(&mut self, influence: &[f64], random: &mut SplitMix64) -> Result<(), Error> {
        let is_policy = |at: usize| !self.knobs[at].is_fitted();
        let mut order: Vec<usize> =
            (0..influence.len()).filter(|&at| is_policy(at) || influence[at] > 0.0).collect();
        order.sort_by(|&a, &b| {
            is_policy(b).cmp(&is_policy(a)).then(influence[b].total_cmp(&influence[a]))
        });
        for (pass, at) in (0..PASSES).flat_map(|pass| order.iter().map(move |&at| (pass, at))) {
            let knob = &self.knobs[at];
            let step = knob.step.powf(0.5_f64.powi(pass));
            let first = if random.next_u64().is_multiple_of(2) { step } else { 1.0 / step };
            for factor in [first, 1.0 / first] {
                let before = self.best;
                loop {
                    let mut point = self.steps[self.best].point.clone();
                    point[at] = knob.stepped(point[at], factor);
                    if !self
                        .attempt(format!("{}={}", knob.key, knob.setting(point[at]).1), point)?
                    {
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
    lab: &Lab,
    subject: &Subject,
    settings: &[Setting],
    pool: &mut Vec<Candidate>,
) -> Result<(), Error> {
    let model = subject.model(settings)?;
    for extraction in lab.extractions(subject, &model).into_iter().take(2) {
        for new in lab.candidates(subject, extraction)? {
            if !pool
                .iter()
                .any(|old| old.function == new.function && old.body.has_same_body(&new.body))
            {
                pool.push(new);
            }
        }
    }
    Ok(())
}
