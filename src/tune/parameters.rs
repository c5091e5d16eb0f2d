//! The values of a model that tuning may change, and how it steps them.

use super::Error;
use crate::cost::{MAX_WEIGHT, Model, Objective, Setting};
use crate::ir::Traits;

/// What a value does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It adds to the predicted instructions, so that a regression can fit it.
    Weight,
    /// The same, but true or false.
    Fold,
    /// It is charged like a weight, but stands for registers, and so has no part in a regression.
    Pressure,
    /// It decides what is kept, so that only a search can tell its worth.
    Policy,
}

#[derive(Clone, Debug)]
pub struct Parameter {
    pub key: String,
    pub role: Role,
    /// Its value in the model. A fold is zero or one.
    pub start: f64,
    /// The search multiplies or divides by this at first.
    pub step: f64,
    /// A step up from zero leads here, and a step down from here to zero.
    least: f64,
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
            None if value.is_boolean() => (Role::Fold, 1.5, 0.1),
            None if weights.of_pressure.contains(&&*key) => (Role::Pressure, 1.5, 0.1),
            None => (Role::Weight, 1.5, 0.1),
        };
        let start = value.as_f64().unwrap_or(f64::from(value == true));
        Some(Parameter { is_whole: key.contains("limits."), key, role, start, step, least })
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
    Ok(params)
}

/// What makes every op, every move and every register cost one, with no folds.
pub fn flat_settings(model: &Model) -> Vec<Setting> {
    let flat = |param: Parameter| match param.role {
        Role::Fold => Some((param.key, false.into())),
        Role::Weight | Role::Pressure => Some((param.key, 1.0.into())),
        Role::Policy => (param.key == "gpu.weights.vgpr").then(|| (param.key, 1.0.into())),
    };
    parameters_of(model).into_iter().filter_map(flat).collect()
}

impl Parameter {
    pub fn is_fitted(&self) -> bool {
        matches!(self.role, Role::Weight | Role::Fold)
    }

    pub fn setting(&self, number: f64) -> Setting {
        let value = match self.role {
            Role::Fold => (number > 0.5).into(),
            _ if self.is_whole => (number as u64).into(),
            _ => number.into(),
        };
        (self.key.clone(), value)
    }

    /// The nearest value that a file may have, and that reads well in it.
    pub fn rounded(&self, number: f64) -> f64 {
        match self.role {
            Role::Fold => number.round().clamp(0.0, 1.0),
            _ if self.is_whole => number.round().clamp(self.least, 1024.0),
            _ => {
                let places = 10f64.powf(1.0 - self.least.log10().floor());
                (number.clamp(0.0, MAX_WEIGHT) * places).round() / places
            }
        }
    }

    pub fn stepped(&self, number: f64, factor: f64) -> f64 {
        self.rounded(match self.role {
            Role::Fold => f64::from(factor > 1.0),
            _ if factor > 1.0 => (number * factor).max(self.least),
            _ if number <= self.least => 0.0,
            _ => number * factor,
        })
    }
}
