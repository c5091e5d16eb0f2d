//! What each rule did in a run: its matches, its work, and its uses in the final code.

use std::collections::BTreeMap;

use rayon::prelude::*;
use serde::Serialize;

use super::provenance::{Provenance, rule_name};
use super::{CompileUnit, Driver};
use crate::edit::Fate;
use crate::egraph::Work;
use crate::extract::Cause;
use crate::ir::Function;
use crate::optimize::{Outcome, Settings, optimize, pipeline};
use crate::rules::RuleSet;

/// A rule is explosive if it adds this share of all nodes, and this many for each use.
const EXPLOSIVE: (f64, u64) = (0.01, 300);

#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub work: Work,
    /// The rewrites of the final code that rest on it.
    pub uses: u64,
}

/// By the name of each rule that was searched for or used.
pub fn usage(trace: &Outcome, rules: &RuleSet) -> BTreeMap<String, Usage> {
    let mut total = BTreeMap::<&str, Usage>::new();
    for stage in &trace.stages {
        for trial in &stage.trials {
            if let Cause::Builtin(rule) = trial.cause {
                total.entry(rule.name).or_default().work.matches += 1;
            }
        }
        let Some(saturated) = &stage.saturated else { continue };
        for (reason, work) in saturated.graph.log().into_iter().flat_map(|log| log.work()) {
            total.entry(rule_name(rules, reason)).or_default().work += work;
        }
        let mut provenance = None;
        for trial in &stage.trials {
            if trial.fate == Fate::Kept && stage.is_kept && trace.body.is_some() {
                let chain =
                    provenance.get_or_insert_with(|| Provenance::new(saturated)).chain(trial);
                chain.rules.into_iter().for_each(|reason| {
                    total.entry(rule_name(rules, reason)).or_default().uses += 1
                });
            }
        }
    }
    // Some built-in rules leave no other mark than this count.
    for (name, &count) in &trace.rules {
        let usage = total.entry(name).or_default();
        usage.uses = usage.uses.max(count.into());
        usage.work.matches = usage.work.matches.max(1);
    }
    total.into_iter().map(|(name, usage)| (name.into(), usage)).collect()
}

pub struct Observed {
    pub body: Option<Function>,
    pub rules: BTreeMap<String, Usage>,
}

pub fn observe(input: &Function, settings: Settings) -> Observed {
    let trace = optimize(input, Settings { is_traced: true, ..settings });
    Observed { rules: usage(&trace, &settings.rules.set), body: trace.body }
}

#[derive(Serialize)]
pub struct RuleStats {
    pub family: String,
    pub name: String,
    pub matches: u64,
    pub nodes: u64,
    pub uses: u64,
    pub seconds: f64,
    /// `dead`, `unused`, `explosive`, or nothing.
    pub remark: &'static str,
}

/// The family and the name of each rule that is switched on, built-in ones included.
pub fn switched_on(set: &RuleSet) -> impl Iterator<Item = (&str, &str)> {
    let builtins = pipeline::rules().into_iter().filter(|&rule| set.allows(rule));
    let patterns = set.rules().map(|rule| (&*rule.family, &*rule.name));
    patterns.chain(builtins.map(|rule| (rule.family, rule.name)))
}

/// For every rule that is switched on. `step` is called after each function.
pub fn stats(driver: &Driver, units: &[CompileUnit], step: &(dyn Fn() + Sync)) -> Vec<RuleStats> {
    let functions: Vec<_> = units
        .iter()
        .flat_map(|unit| unit.functions.iter().map(move |function| (unit, function)))
        .collect();
    let observed = functions
        .par_iter()
        .with_max_len(1)
        .map(|(unit, function)| observe(function, driver.settings(unit, &driver.rules)).rules);
    let total = observed.inspect(|_| step()).reduce(BTreeMap::new, |mut total, more| {
        for (name, Usage { work, uses }) in more {
            let sum = total.entry(name).or_default();
            sum.work += work;
            sum.uses += uses;
        }
        total
    });
    let all_nodes: u64 = total.values().map(|usage| usage.work.nodes).sum();
    let stats = |(family, name): (&str, &str)| {
        let Usage { work: Work { matches, nodes, time }, uses } =
            total.get(name).copied().unwrap_or_default();
        let remark = match () {
            _ if nodes as f64 > EXPLOSIVE.0 * all_nodes as f64
                && nodes > EXPLOSIVE.1 * uses.max(1) =>
            {
                "explosive"
            }
            _ if uses > 0 => "",
            _ if matches > 0 => "unused",
            _ => "dead",
        };
        RuleStats {
            family: family.into(),
            name: name.into(),
            matches,
            nodes,
            uses,
            seconds: time.as_secs_f64(),
            remark,
        }
    };
    switched_on(&driver.rules.set).map(stats).collect()
}
