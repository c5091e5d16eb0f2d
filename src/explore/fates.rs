//! What became of each match of a rule.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use itertools::Itertools;
use serde::Serialize;

use super::notation::{Notation, Terms, instructions};
use super::provenance::{Provenance, rule_name};
use crate::edit;
use crate::egraph::{Hindrance, Id, Premise, Reason};
use crate::extract::{Cause, Trial};
use crate::ir::Value;
use crate::llvm::Names;
use crate::optimize::{Outcome, Stage};
use crate::rules::{Condition, RuleSet};

/// A later one has come further.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Fate {
    ConditionFailed,
    LimitHit,
    OtherFormWon,
    CostMore,
    Used,
}

impl fmt::Display for Fate {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::ConditionFailed => "a condition failed",
            Self::LimitHit => "a limit was hit",
            Self::OtherFormWon => "another form won",
            Self::CostMore => "it did not pay",
            Self::Used => "it was used",
        })
    }
}

/// A place at which a rule's left side was found.
#[derive(Clone, Serialize)]
pub struct Sighting {
    pub fate: Fate,
    /// `None` in a form that another rule has made.
    pub value: Option<String>,
    pub found: String,
    pub why: String,
}

impl fmt::Display for Sighting {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let value = self.value.as_ref().map_or(String::new(), |value| format!("{value} = "));
        write!(out, "{value}{}: {}", self.found, self.why)
    }
}

/// The furthest that the rule has come at each place, the furthest first.
pub fn sightings(trace: &Outcome, names: &Names, rules: &RuleSet, rule: &str) -> Vec<Sighting> {
    let mut all = Vec::new();
    for stage in &trace.stages {
        let review = Review { stage, trace, rules, rule };
        let notation = Notation { names, function: &stage.before };
        all.extend(review.of_passes(notation));
        if let Some(saturated) = &stage.saturated {
            all.extend(review.of_round(&Terms::new(notation, &Provenance::new(saturated))));
        }
    }
    all.sort_by_key(|it| (std::cmp::Reverse(it.fate), it.value.is_none()));
    all.into_iter().unique_by(|it| it.value.clone().unwrap_or_else(|| it.found.clone())).collect()
}

/// One rule in one stage.
struct Review<'a> {
    stage: &'a Stage,
    trace: &'a Outcome,
    rules: &'a RuleSet,
    rule: &'a str,
}

impl Review<'_> {
    fn is_final(&self) -> bool {
        self.stage.is_kept && self.trace.body.is_some()
    }

    fn verdict(&self, trial: &Trial, has_other_won: bool) -> (Fate, String) {
        let change = instructions(trial.change);
        let effect = match change {
            ..=-0.005 => format!("saves {:.2}", -change),
            0.005.. => format!("costs {change:.2} more"),
            _ => "costs the same".into(),
        };
        let (fate, why) = match trial.fate {
            edit::Fate::Kept if self.is_final() => (Fate::Used, ""),
            edit::Fate::Kept => (Fate::CostMore, ", but the whole function did not gain enough"),
            _ if has_other_won => (Fate::OtherFormWon, ", and another form saves at least as much"),
            edit::Fate::LongerPath => (Fate::CostMore, ", but makes a likely path longer"),
            edit::Fate::Unpriced => (Fate::CostMore, " by estimate"),
            _ if change < 0.0 => (Fate::CostMore, ", which is below `thresholds.rewrite`"),
            _ => (Fate::CostMore, ""),
        };
        (fate, format!("it {effect}{why}"))
    }

    fn of_passes(&self, notation: Notation) -> Vec<Sighting> {
        let sighting = |trial: &Trial| {
            matches!(trial.cause, Cause::Builtin(rule) if rule.name == self.rule).then_some(())?;
            let (fate, why) = self.verdict(trial, false);
            let touched = trial.edits.iter().flat_map(|edit| edit.touched());
            let old = touched.into_iter().find(|it| it.index() < self.stage.before.values.len());
            let found = old.map_or("the function".into(), |it| notation.value_in(trial, it));
            Some(Sighting { fate, value: None, found, why })
        };
        self.stage.trials.iter().filter_map(sighting).collect()
    }

    fn of_round(&self, terms: &Terms) -> Vec<Sighting> {
        let Provenance { graph, steps, .. } = terms.provenance;
        let is_own = |reason| rule_name(self.rules, reason) == self.rule;
        let values =
            |class: Id| terms.values.get(&graph.find(class)).map_or(&[][..], Vec::as_slice);
        let sighting = |class: Id, found, (fate, why)| {
            let value = values(class).first().map(|&value| terms.notation.value(value));
            Sighting { fate, value, found, why }
        };
        let mut all = Vec::new();
        for ((reason, node), hindrance) in graph.log().into_iter().flat_map(|log| log.misses()) {
            if let Some(id) = is_own(reason).then(|| terms.provenance.id_of(&node)).flatten() {
                let found = terms.of_premises(&[Premise::Node(node)]).unwrap_or_default();
                all.push(sighting(
                    terms.provenance.class_of(id),
                    found,
                    self.hindered(reason, hindrance),
                ));
            }
        }
        if !steps.iter().any(|step| is_own(step.reason)) {
            return all;
        }
        let subject = |trial: &Trial| {
            if let Cause::Form(value, _) = trial.cause { Some(value) } else { None }
        };
        let kept =
            self.stage.trials.iter().filter(|it| it.fate == edit::Fate::Kept && self.is_final());
        let rewritten: BTreeSet<Value> = kept.filter_map(subject).collect();
        let part = self.stage.saturated.as_ref().and_then(|it| it.own.as_ref());
        let part = part.map(BTreeSet::from_iter);
        let mut priced = BTreeMap::<usize, (Fate, String)>::new();
        for trial in &self.stage.trials {
            let verdict =
                self.verdict(trial, subject(trial).is_some_and(|it| rewritten.contains(&it)));
            for index in terms.provenance.chain(trial).steps {
                if priced.get(&index).is_none_or(|known| known.0 < verdict.0) {
                    priced.insert(index, verdict.clone());
                }
            }
        }
        for (index, step) in steps.iter().enumerate().filter(|entry| is_own(entry.1.reason)) {
            let own = values(step.class);
            // The part that a value belongs to tells what became of it.
            let is_foreign = |it| part.as_ref().is_some_and(|part| !part.contains(it));
            if !own.is_empty() && own.iter().all(is_foreign) && !priced.contains_key(&index) {
                continue;
            }
            let is_gone =
                |it: &Value| rewritten.contains(it) || self.stage.after[*it].block.is_none();
            let unpriced = || match () {
                _ if step.made.is_empty() => {
                    (Fate::OtherFormWon, "the e-graph had its result already")
                }
                _ if own.is_empty() => (
                    Fate::OtherFormWon,
                    "that is a form which another rule made, and which was not chosen",
                ),
                _ if self.is_final() && own.iter().all(is_gone) => {
                    (Fate::OtherFormWon, "another change has replaced the value")
                }
                _ if self.trace.limits.contains_key("ways") => {
                    (Fate::LimitHit, "it was not among the forms that were priced")
                }
                _ => (Fate::CostMore, "by estimate, its result is dearer than another form"),
            };
            let verdict =
                priced.remove(&index).unwrap_or_else(|| (unpriced().0, unpriced().1.into()));
            let [from, to] = terms.of_step(step);
            all.push(sighting(step.class, format!("{from} => {to}"), verdict));
        }
        all
    }

    fn hindered(&self, reason: Reason, hindrance: Hindrance) -> (Fate, String) {
        let Reason::Rule(index) = reason else { unreachable!("only patterns are matched") };
        let rule = self.rules.rule(index as usize);
        let unknown = |it: &Condition| format!("{} is not known to hold", rule.spell_condition(it));
        let why = match hindrance {
            Hindrance::Nodes => return (Fate::LimitHit, "the e-graph was full".into()),
            Hindrance::Given => {
                rule.conditions.iter().filter(|it| it.given().is_some()).map(unknown).join(", or ")
            }
            Hindrance::Condition(index) => unknown(&rule.conditions[index]),
            Hindrance::Types => "its widths do not suit the rule's casts".into(),
            Hindrance::Denormals => "the function may flush denormals".into(),
            Hindrance::Undef => {
                "the right side reads a value more often, and that may be undef".into()
            }
            Hindrance::Unbuildable => {
                "the right side cannot be built with these constants, loads or operands".into()
            }
        };
        (Fate::ConditionFailed, why)
    }
}
