//! The values of a model that tuning may change, and how it steps them.

use super::Error;
use crate::cost::{MAX_WEIGHT, Model, Objective, Setting};
use crate::ir::Traits;

/// What a value does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It adds to the predicted instructions, so that a regression can fit it.
    Weight,
    /// The same, but what the instruction set decides. A regression may correct it; no search tries its luck with it.
    Measured,
    /// It is charged like a weight, but stands for registers, and so has no part in a regression.
    Pressure,
    /// It decides what is kept, so that only a search can tell its worth.
    Policy,
}

#[derive(Clone, Debug)]
pub struct Parameter {
    pub key: String,
    pub role: Role,
    /// Its value in the model.
    pub start: f64,
    /// The search multiplies or divides by this at first.
    pub step: f64,
    /// A step up from zero leads here, and a step down from here to zero.
    least: f64,
    /// It is never made lower than this.
    pub floor: f64,
    is_whole: bool,
}

/// With the first step and the least value above zero; those that matter most come first.
const POLICIES: [(&str, f64, f64); 6] = [
    ("gpu.weights.vgpr", 8.0, 1.0),
    ("thresholds.rewrite", 1.5, 0.1),
    ("thresholds.function", 3.0, 0.001),
    ("gpu.weights.least_share", 2.0, 0.01),
    ("gpu.limits.anchor_gain", 2.0, 1.0),
    ("frequency.speed", 2.0, 0.05),
];

/// An op that is not free takes an instruction at least half of the time.
const LEAST_OP: f64 = 0.5;

fn is_below(key: &str, prefix: &str) -> bool {
    key.strip_prefix(prefix).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

fn parameters_of(model: &Model) -> Vec<Parameter> {
    let weights = crate::target::of(model).weights();
    let is_for_size = model.goal(&Traits::default()).objective == Objective::SIZE;
    let policy = |key: &str| POLICIES.iter().position(|policy| policy.0 == key);
    let param = |(key, value): Setting| {
        let (role, step, least) = match policy(&key) {
            // Only `size` weighs blocks by it, and setting it would ask for that objective.
            Some(_) if key == "frequency.speed" && !is_for_size => return None,
            Some(at) => (Role::Policy, POLICIES[at].1, POLICIES[at].2),
            None if !weights.sections.iter().any(|section| is_below(&key, section)) => return None,
            None if value.is_boolean() => return None,
            None if weights.of_pressure.contains(&&*key) => (Role::Pressure, 1.5, 0.1),
            None if key.contains("ops.") || key.contains("factors.") => (Role::Measured, 1.5, 0.1),
            None => (Role::Weight, 1.5, 0.1),
        };
        let start = value.as_f64()?;
        let is_op = is_below(&key, "ops") || ["control.select", "control.branch"].contains(&&*key);
        let floor = if is_op { start.min(LEAST_OP) } else { 0.0 };
        Some(Parameter { is_whole: key.contains("limits."), key, role, start, step, least, floor })
    };
    let mut all: Vec<_> = model.settings().into_iter().filter_map(param).collect();
    all.sort_by_key(|it| policy(&it.key).unwrap_or(POLICIES.len()));
    all
}

/// Those that are, or are in, one of `wanted`; all if that is empty.
pub fn parameters(model: &Model, wanted: &[String]) -> Result<Vec<Parameter>, Error> {
    let mut params = parameters_of(model);
    if let Some(idle) =
        wanted.iter().find(|it| !params.iter().any(|param| is_below(&param.key, it)))
    {
        let is_key = model.settings().iter().any(|it| is_below(&it.0, idle));
        let fixed = format!("{idle}: tuning does not change this; `eggopt sweep` can");
        let why = if is_key { fixed } else { model.unknown(idle) };
        return Err(Error::Request(format!("--keys {why}")));
    }
    params.retain(|param| wanted.is_empty() || wanted.iter().any(|it| is_below(&param.key, it)));
    let is_named = |param: &&mut Parameter| param.role == Role::Measured && !wanted.is_empty();
    params.iter_mut().filter(is_named).for_each(|param| param.role = Role::Weight);
    Ok(params)
}

/// What makes every move, every register and every op that is not free cost one.
pub fn flat_settings(model: &Model) -> Vec<Setting> {
    let flat = |param: Parameter| match param.role {
        Role::Measured if param.start == 0.0 => None,
        Role::Weight | Role::Measured | Role::Pressure => Some((param.key, 1.0.into())),
        Role::Policy => (param.key == "gpu.weights.vgpr").then(|| (param.key, 1.0.into())),
    };
    parameters_of(model).into_iter().filter_map(flat).collect()
}

impl Parameter {
    pub fn is_fitted(&self) -> bool {
        matches!(self.role, Role::Weight | Role::Measured)
    }

    pub fn setting(&self, number: f64) -> Setting {
        (self.key.clone(), if self.is_whole { (number as u64).into() } else { number.into() })
    }

    /// The nearest value that a file may have, and that reads well in it.
    pub fn rounded(&self, number: f64) -> f64 {
        if self.is_whole {
            return number.round().clamp(self.least, 1024.0);
        }
        let places = 10f64.powf(1.0 - self.least.log10().floor());
        (number.clamp(self.floor, MAX_WEIGHT) * places).round() / places
    }

    pub fn stepped(&self, number: f64, factor: f64) -> f64 {
        self.rounded(match () {
            _ if factor > 1.0 => (number * factor).max(self.least),
            _ if number <= self.least => 0.0,
            _ => number * factor,
        })
    }

    /// How many doublings or halvings it is from the start.
    pub fn distance(&self, number: f64) -> f64 {
        ((number + self.least) / (self.start + self.least)).log2().abs()
    }
}
