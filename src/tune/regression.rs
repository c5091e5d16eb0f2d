//! Fits weights by least squares, so that predicted instructions match the compiled ones.
//!
//! A prediction is nearly linear in the weights, and its slopes come from pricing each body again
//! with one weight changed. So this knows nothing of what the weights mean.

use nalgebra::{DMatrix, DVector};
use rayon::prelude::*;

use super::Error;
use super::accuracy::work;
use super::evaluator::{Benchmark, Candidate};
use super::parameters::{Parameter, Role};
use crate::cost::{Model, Pricer, Setting};
use crate::ir::{Editor, Function};

/// What a whole function's error counts beside that of a difference, where registers and spills,
/// which no weight explains, mostly cancel.
const WHOLE_SHARE: f64 = 0.3;
/// Pulls each weight toward its start, as this many observations would. A large one is held less.
const RIDGE: f64 = 8.0;
/// A weight keeps at least this share in one fit. The optimizer would pile up an op that was free.
const LEAST_SHARE: f64 = 0.2;
/// An error of more than this many times the usual counts less and less.
const OUTLIER: f64 = 1.5;
/// A weight stays at its start unless the fit takes it this many doublings away.
const NOISE: f64 = 0.15;
const REWEIGHINGS: usize = 4;
/// A weight is raised by this much for its slope.
const NUDGE: f64 = 0.5;

/// The slope of a prediction by each parameter, and how far it falls short.
struct Observation {
    slopes: DVector<f64>,
    shortfall: f64,
    /// How large an error is to be expected, squared.
    variance: f64,
    is_difference: bool,
}

pub struct Regression<'a> {
    pub params: &'a [Parameter],

    /// What is set beside the parameters.
    pub base: &'a [Setting],
    /// Each module, with the candidates that have been compiled for it.
    pub pool: Vec<(&'a Benchmark, Vec<Candidate>)>,
}

pub fn settings_at(params: &[Parameter], point: &[f64]) -> Vec<Setting> {
    params.iter().zip(point).map(|(param, &number)| param.setting(number)).collect()
}

impl Regression<'_> {
    /// A better point, and how much each parameter has to say in the differences between candidates.
    pub fn fit(&self, start: &[f64]) -> Result<(Vec<f64>, Vec<f64>), Error> {
        let (point, observations) = (start, self.observe(start)?);
        let differences = || observations.iter().filter(|it| it.is_difference);
        let influence =
            (0..point.len()).map(|at| differences().map(|it| it.slopes[at].abs()).sum());
        Ok((self.solve(point, &observations), influence.collect()))
    }

    fn observe(&self, point: &[f64]) -> Result<Vec<Observation>, Error> {
        let step = |(param, &number): (&Parameter, &f64)| {
            param.is_fitted().then_some(if number + NUDGE <= crate::cost::MAX_WEIGHT {
                NUDGE
            } else {
                -NUDGE
            })
        };
        let steps: Vec<Option<f64>> = self.params.iter().zip(point).map(step).collect();
        let plain = |(param, &number): (&Parameter, &f64)| {
            if param.role == Role::Pressure { 0.0 } else { number }
        };
        let point: &[f64] = &self.params.iter().zip(point).map(plain).collect::<Vec<_>>();
        let of_module = |(module, candidates): &(&Benchmark, Vec<Candidate>)| {
            let model = module.model(&[self.base, &settings_at(self.params, point)].concat())?;
            let nudged = |(at, step): (usize, &Option<f64>)| {
                let with = |step: f64| {
                    Ok((model.with(&[self.params[at].setting(point[at] + step)])?, step))
                };
                step.map(with).transpose().map_err(Error::Request)
            };
            let nudged: Vec<_> = steps.iter().enumerate().map(nudged).collect::<Result<_, _>>()?;
            let of_function = |function: usize| {
                let own = candidates.iter().filter(move |it| it.function == function);
                let predict = |body: &Function| predict(body, &model, &nudged);
                self.observe_function(module, function, own, &predict)
            };
            let functions = (0..module.originals.len()).into_par_iter();
            Ok(functions.flat_map_iter(of_function).collect())
        };
        let modules =
            self.pool.par_iter().map(of_module).collect::<Result<Vec<Vec<_>>, Error>>()?;
        Ok(modules.into_iter().flatten().collect())
    }

    fn observe_function<'c>(
        &self,
        module: &Benchmark,
        function: usize,
        candidates: impl Iterator<Item = &'c Candidate>,
        predict: &dyn Fn(&Function) -> (f64, DVector<f64>),
    ) -> Vec<Observation> {
        let Some(counts) = &module.originals[function] else { return Vec::new() };
        let (model, function) = (&module.unit.model, &module.unit.functions[function]);
        let (predicted, slopes) = predict(function);
        let size = work(model, function, counts);
        let shortfall = size - predicted;
        let difference = |candidate: &Candidate| {
            let (predicted, after) = predict(&candidate.body);
            let slopes = after - &slopes;
            Observation {
                shortfall: work(model, function, &candidate.delta.after) - predicted - shortfall,
                // Any change disturbs the register allocator, the more in a large function.
                variance: 1.0 + 0.1 * slopes.lp_norm(1) + 0.01 * size,
                slopes,
                is_difference: true,
            }
        };
        let mut all: Vec<Observation> = candidates.map(difference).collect();
        let variance = (1.0 + size + 0.005 * size * size) / WHOLE_SHARE;
        all.push(Observation { slopes, shortfall, variance, is_difference: false });
        all
    }

    /// Ridge regression with Huber's weights. A value that would leave its range is held at the edge.
    fn solve(&self, point: &[f64], observations: &[Observation]) -> Vec<f64> {
        let count = point.len();
        let mut change = DVector::zeros(count);
        for round in 0..REWEIGHINGS {
            let pull =
                DVector::from_fn(count, |at, _| RIDGE / self.params[at].start.max(1.0).powi(2));
            let mut normal = DMatrix::from_diagonal(&pull);
            let mut right =
                DVector::from_fn(count, |at, _| pull[at] * (self.params[at].start - point[at]));
            for Observation { slopes, shortfall, variance, .. } in observations {
                let error = (shortfall - slopes.dot(&change)).abs() / variance.sqrt();
                let weight = if round == 0 { 1.0 } else { (OUTLIER / error).min(1.0) } / variance;
                normal.ger(weight, slopes, slopes, 1.0);
                right.axpy(weight * shortfall, slopes, 1.0);
            }
            let range = |at: usize| match &self.params[at] {
                param if param.is_fitted() => {
                    (param.floor.max(LEAST_SHARE * point[at]) - point[at], f64::INFINITY)
                }
                _ => (0.0, 0.0),
            };
            change = solve_within(normal, right, &(0..count).map(range).collect::<Vec<_>>());
        }
        let moved = |(at, param): (usize, &Parameter)| match change[at] {
            0.0 => point[at],
            change if param.distance(point[at] + change) < NOISE => param.start,
            change => param.rounded(point[at] + change),
        };
        self.params.iter().enumerate().map(moved).collect()
    }
}

/// The predicted instructions of a body, and their slope under each nudged model.
fn predict(body: &Function, model: &Model, nudged: &[Option<(Model, f64)>]) -> (f64, DVector<f64>) {
    let editor = Editor::new(body.clone());
    let pricer = crate::target::pricer(model, &editor);
    let predicted = pricer.total(&editor).instructions;
    let slope = |(model, step): &(Model, f64)| {
        (Pricer::new(crate::target::of(model), model, &editor, pricer.analyses.clone())
            .total(&editor)
            .instructions
            - predicted)
            / step
    };
    let slopes = nudged.iter().map(|it| it.as_ref().map_or(0.0, slope));
    (predicted, DVector::from_iterator(nudged.len(), slopes))
}

/// Solves positive definite equations. The unknown that is furthest out of its range is fixed at the
/// edge, until none is out.
fn solve_within(
    mut matrix: DMatrix<f64>,
    mut right: DVector<f64>,
    ranges: &[(f64, f64)],
) -> DVector<f64> {
    loop {
        let Some(factors) = matrix.clone().cholesky() else { return DVector::zeros(right.len()) };
        let solution = factors.solve(&right);
        let edge = |at: usize| solution[at].clamp(ranges[at].0, ranges[at].1);
        let excess = |at: usize| (solution[at] - edge(at)).abs();
        let outside = (0..ranges.len()).filter(|&at| excess(at) > 0.0);
        let Some(at) = outside.max_by(|&a, &b| excess(a).total_cmp(&excess(b))) else {
            return solution;
        };
        right -= matrix.column(at) * edge(at);
        matrix.fill_row(at, 0.0);
        matrix.fill_column(at, 0.0);
        (matrix[(at, at)], right[at]) = (1.0, edge(at));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unknown_that_is_held_at_its_edge_moves_the_others() {
        let solve = |low: f64| {
            let matrix = DMatrix::from_row_slice(2, 2, &[2.0, 1.0, 1.0, 2.0]);
            let right = DVector::from_row_slice(&[5.0, 1.0]);
            let solution = solve_within(matrix, right, &[(-9.0, 9.0), (low, 9.0)]);
            [solution[0], solution[1]].map(|number| (number * 1e6).round() / 1e6)
        };
        assert_eq!(solve(-9.0), [3.0, -1.0]);
        assert_eq!(solve(0.0), [2.5, 0.0]);
    }
}
