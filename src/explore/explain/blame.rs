//! Finds the edit and the rule that make machine code worse, by compiling each edit.

use std::collections::BTreeMap;

use itertools::Itertools;
use rayon::prelude::*;
use serde::Serialize;

use super::naming;
use crate::egraph::RuleIndex;
use crate::explore::{CompileUnit, Driver, Error};
use crate::ir::Function;
use crate::measure::{Counts, Delta, difference};
use crate::optimize::{Attempt, Settings, pipeline, replay};

/// Of more edits than this, so many are compiled at even intervals, and the worst interval is halved.
const MAX_SAMPLES: usize = 96;
/// This many of the culprit's rules are switched off in turn.
const MAX_REMEDIES: usize = 8;

/// What some edits, mostly one, do to the machine code.
#[derive(Clone, Serialize)]
pub struct Effect {
    /// From 1, as `--edit-limit` counts them.
    pub first: usize,
    pub last: usize,
    pub rules: Vec<String>,
    #[serde(flatten)]
    pub delta: Delta,
}

impl Effect {
    pub fn label(&self) -> String {
        match self.first == self.last {
            true => format!("edit {}", self.first),
            false => format!("edits {} to {}", self.first, self.last),
        }
    }

    pub fn counts(&self) -> String {
        difference(&self.delta.before, &self.delta.after)
    }
}

/// The whole function under `--disable`, against the input.
#[derive(Serialize)]
pub struct Remedy {
    pub rule: String,
    #[serde(flatten)]
    pub delta: Delta,
}

#[derive(Serialize)]
pub struct Culprit {
    #[serde(flatten)]
    pub effect: Effect,
    /// The function before that edit, and after.
    pub ir: [String; 2],
    /// The best first.
    pub without: Vec<Remedy>,
}

#[derive(Serialize)]
pub struct Blame {
    pub edits: usize,
    /// Of the edits that leave the machine code better or worse.
    pub effects: Vec<Effect>,
    /// The edit that does most harm, if any does.
    pub culprit: Option<Culprit>,
}

impl Blame {
    pub fn sentences(&self) -> Vec<String> {
        let Some(Culprit { effect, without, .. }) = &self.culprit else {
            return vec!["No edit makes the machine code worse.".into()];
        };
        let (edit, counts, rules) = (effect.first, effect.counts(), effect.rules.join(", "));
        let remedy = |Remedy { rule, delta }: &Remedy| {
            let counts = difference(&delta.before, &delta.after);
            format!("With --disable {rule} the function has {counts} ({}).", delta.verdict())
        };
        let verdict =
            format!("Edit {edit} of {} is to blame: {counts}. It is by {rules}.", self.edits);
        [verdict].into_iter().chain(without.iter().map(remedy)).collect()
    }
}

/// The function after its first few edits.
struct Version {
    body: Function,
    rules: BTreeMap<String, u32>,
    counts: Counts,
}

pub struct Inquiry<'a> {
    pub driver: &'a Driver,
    pub unit: &'a CompileUnit,
    pub index: usize,
    pub attempts: &'a [Attempt],
}

impl Inquiry<'_> {
    fn version(&self, rules: &RuleIndex, edits: usize) -> Result<Version, Error> {
        let Self { driver, unit, index, .. } = *self;
        let input = &unit.functions[index];
        let settings = Settings { edit_limit: Some(edits), ..driver.settings(unit, rules) };
        let outcome = replay(input, self.attempts, settings);
        let body = outcome.body.unwrap_or_else(|| input.clone());
        let counts = driver.compile_some(unit, &unit.only(index, Some(&body)))?.counts(&body.name);
        let counts = counts.ok_or_else(|| {
            unit.unfit(format!("the assembly of @{} cannot be counted", body.name))
        })?;
        Ok(Version { body, rules: outcome.rules, counts })
    }

    fn delta(&self, before: Counts, after: Counts) -> Delta {
        Delta::new(before, after, &self.unit.model.goal(&self.unit.functions[self.index].traits))
    }

    fn effects(&self, versions: &BTreeMap<usize, Version>) -> Vec<Effect> {
        let effect = |((&from, old), (&last, new)): ((&usize, &Version), (&usize, &Version))| {
            let rules =
                new.rules.iter().filter(|&(rule, count)| old.rules.get(rule) != Some(count));
            let rules = rules.map(|entry| entry.0.clone()).collect();
            Effect { first: from + 1, last, rules, delta: self.delta(old.counts, new.counts) }
        };
        versions
            .iter()
            .tuple_windows()
            .map(effect)
            .filter(|it| it.delta.direction().is_ne())
            .collect()
    }

    /// `edits` is how many the attempts make.
    pub fn blame(&self, edits: usize) -> Result<Blame, Error> {
        let version = |edits: usize| Ok((edits, self.version(&self.driver.rules, edits)?));
        let samples = (0..=MAX_SAMPLES).map(|at| at * edits / MAX_SAMPLES).dedup().collect_vec();
        let mut versions =
            samples.into_par_iter().map(version).collect::<Result<BTreeMap<_, _>, Error>>()?;
        loop {
            let effects = self.effects(&versions);
            let harmful = effects.iter().rev().filter(|it| it.delta.direction().is_gt());
            match harmful.max_by_key(|it| it.delta.severity()).cloned() {
                Some(worst) if worst.first < worst.last => {
                    versions.extend([version(worst.first.midpoint(worst.last))?])
                }
                worst => {
                    let culprit = worst.map(|worst| self.culprit(worst, &versions)).transpose()?;
                    return Ok(Blame { edits, effects, culprit });
                }
            }
        }
    }

    fn culprit(
        &self,
        effect: Effect,
        versions: &BTreeMap<usize, Version>,
    ) -> Result<Culprit, Error> {
        let remedy = |rule: &String| -> Option<Result<Remedy, Error>> {
            let mut set = self.driver.rules.set.clone();
            set.disable(rule, &pipeline::rules()).ok()?;
            let without = self.version(&RuleIndex::new(set), usize::MAX);
            Some(without.map(|it| Remedy {
                rule: rule.clone(),
                delta: self.delta(versions[&0].counts, it.counts),
            }))
        };
        let mut without: Vec<Remedy> = effect
            .rules
            .par_iter()
            .take(MAX_REMEDIES)
            .filter_map(remedy)
            .collect::<Result<_, _>>()?;
        without.sort_by(|a, b| a.delta.severity().cmp(&b.delta.severity()));
        let print =
            |edits| naming::print(self.driver, self.unit, self.index, Some(&versions[&edits].body));
        Ok(Culprit {
            ir: [print(effect.first - 1)?.text, print(effect.last)?.text],
            effect,
            without,
        })
    }
}
