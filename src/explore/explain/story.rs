//! The changes of a run, and the alternatives that it turned down.

use std::collections::{BTreeMap, BTreeSet};

use index_vec::IndexSlice;
use serde::Serialize;

use super::view::View;
use crate::cost::Model;
use crate::edit::Fate;
use crate::egraph::{Growth, Id, Premise, Reason};
use crate::explore::notation::{Notation, Terms, instructions};
use crate::explore::provenance::{Provenance, rule_name};
use crate::extract::{Cause, Trial};
use crate::ir::{Change, Function, Value};
use crate::llvm::{NEW_NAME, Names, SourceLine};
use crate::optimize::{Outcome, Stage};
use crate::passes::synthesize::SYNTHESIZE;
use crate::rules::{RuleId, RuleSet};

/// One use of a rule. Those that edit the function directly have no terms.
#[derive(Clone, Serialize)]
pub struct Link {
    pub rule: String,
    /// What it found, and what it made of that.
    pub terms: Option<[String; 2]>,
}

/// A rewrite that was kept, or turned down.
#[derive(Clone, Serialize)]
pub struct Rewrite {
    /// From 1; `None` for a change to the whole function.
    pub round: Option<usize>,
    /// What it is about: a value, or the rule.
    pub subject: String,
    /// The form that the value takes.
    pub form: Option<String>,
    /// In the model's weighted instructions; negative if it saves.
    pub cost: Option<f64>,
    /// Why it was turned down.
    pub objection: Option<&'static str>,
    pub edits: Vec<String>,
    pub chain: Vec<Link>,
    /// From debug information: the `FILE:LINE` of what it touches.
    pub source: Option<String>,
    #[serde(skip)]
    values: Vec<Value>,
    /// The classes that it is about, the most central first.
    #[serde(skip)]
    pub classes: Vec<Id>,
}

impl Rewrite {
    pub fn title(&self) -> String {
        let form = self.form.as_ref().map_or(String::new(), |form| format!(" becomes {form}"));
        format!("{}{form}", self.subject)
    }

    pub fn effect(&self) -> String {
        let cost = self.cost.map(|cost| match cost {
            ..=-0.005 => format!("saves {:.2}", -cost),
            0.005.. => format!("costs {cost:.2} more"),
            _ => "same predicted cost".into(),
        });
        let round = self.round.map(|round| format!("round {round}"));
        let parts = [cost, self.objection.map(String::from), round, self.source.clone()];
        parts.into_iter().flatten().collect::<Vec<_>>().join("; ")
    }
}

pub struct Round {
    pub growth: Vec<Growth>,
    pub view: View,
}

#[derive(Default)]
pub struct Story {
    pub changes: Vec<Rewrite>,
    /// The cheapest first.
    pub rejected: Vec<Rewrite>,
    pub rounds: Vec<Round>,
    pub is_dropped: bool,
}

impl Story {
    pub fn new(trace: &Outcome, names: &Names, rules: &RuleSet, model: &Model) -> Self {
        let mut story = Self { is_dropped: trace.is_dropped, ..Self::default() };
        for stage in &trace.stages {
            if let Some(saturated) = &stage.saturated {
                let provenance = Provenance::new(saturated);
                let terms = Terms::new(Notation { names, function: &stage.before }, &provenance);
                story.round(stage, &terms, rules);
                let growth =
                    saturated.graph.log().map(|log| log.growth.clone()).unwrap_or_default();
                story.rounds.push(Round {
                    growth,
                    view: View::new(stage, &stage.trials, &terms, rules, model),
                });
            }
            for trial in &stage.trials {
                let Cause::Builtin(rule) = trial.cause else { continue };
                let is_kept = stage.is_kept && trial.fate == Fate::Kept;
                let Some(vgprs) = trial.whole else {
                    if rule == SYNTHESIZE && is_kept {
                        story.add(of_pass(
                            trial,
                            rule,
                            Notation { names, function: &stage.before },
                        ));
                    }
                    continue;
                };
                let objection = (!is_kept).then_some("priced on the whole function");
                let cost = Some(instructions(trial.change));
                let vgprs = vgprs[0].zip(vgprs[1]).into_iter();
                let edits = vgprs
                    .map(|(before, after)| format!("  predicted VGPRs: {before} -> {after}"))
                    .collect();
                story.add(Rewrite { cost, objection, edits, ..bare(rule.name, None) });
            }
        }
        let mut seen: BTreeSet<String> = story.changes.iter().map(Rewrite::title).collect();
        story.rejected.sort_by(|a, b| a.cost.unwrap_or(0.0).total_cmp(&b.cost.unwrap_or(0.0)));
        story.rejected.retain(|rewrite| seen.insert(rewrite.title()));
        story
    }

    /// The back end has found the changes to be no gain.
    pub fn overrule(&mut self) {
        let objection = Some("together, the changes compile to no better code");
        let changes = self.changes.drain(..).map(|change| Rewrite { objection, ..change });
        self.rejected.splice(..0, changes);
        // No listing shows the values that those changes made.
        self.rejected.retain(|rewrite| !rewrite.subject.contains(&format!("%{NEW_NAME}")));
    }

    /// `lines` has one for each value of the input.
    pub fn locate(&mut self, lines: &IndexSlice<Value, [Option<SourceLine>]>) {
        for rewrite in self.changes.iter_mut().chain(&mut self.rejected) {
            rewrite.source =
                rewrite.values.iter().find_map(|&it| Some(lines.get(it)?.as_ref()?.to_string()));
        }
    }

    fn add(&mut self, rewrite: Rewrite) {
        if rewrite.objection.is_some() { &mut self.rejected } else { &mut self.changes }
            .push(rewrite);
    }

    fn round(&mut self, stage: &Stage, terms: &Terms, rules: &RuleSet) {
        let round = Some(self.rounds.len() + 1);
        let mut told = BTreeSet::new();
        // A way that was compared is told of by the trial that follows, if it won.
        let mut outcomes: BTreeMap<Value, &Trial> = BTreeMap::new();
        let mut rewrites = Vec::new();
        for trial in stage.trials.iter().rev() {
            if let (Cause::Builtin(rule), Some(_)) = (&trial.cause, trial.whole) {
                told.insert(rule.name.into());
                continue;
            }
            let value = if let Cause::Form(value, _) = trial.cause { Some(value) } else { None };
            let winner = value.and_then(|value| outcomes.get(&value));
            let objection = match trial.fate {
                Fate::Kept if stage.is_kept => None,
                Fate::Kept => Some("its round did not lead to the cheapest version"),
                Fate::Compared if winner.is_some_and(|winner| winner.fate == Fate::Kept) => {
                    Some("another form was chosen")
                }
                Fate::Unpriced => Some("by estimate"),
                Fate::LongerPath => Some("a likely path would get longer"),
                _ if instructions(trial.change) < 0.0 => {
                    Some("less than the cost file's least saving")
                }
                _ => Some("no gain"),
            };
            if matches!(trial.fate, Fate::Kept | Fate::NoGain | Fate::LongerPath) {
                outcomes.extend(value.map(|value| (value, trial)));
            }
            let rewrite = Rewrite { round, objection, ..describe(trial, terms, rules) };
            if objection.is_none() {
                told.extend(rewrite.chain.iter().map(|link| link.rule.clone()));
            }
            // Without a rule, a form is the value as it stands.
            let is_news = !rewrite.chain.is_empty() && !is_idle(trial, &stage.before);
            if objection.is_none() || is_news {
                rewrites.push(rewrite);
            }
        }
        rewrites.into_iter().rev().for_each(|rewrite| self.add(rewrite));
        // Some rules are not priced one edit at a time.
        let untold = stage.rules.keys().filter(|&rule| stage.is_kept && !told.contains(rule));
        untold.for_each(|rule| self.add(bare(rule, round)));
    }
}

/// Whether a trial only makes again what it removes, or goes back over what its own round made.
fn is_idle(trial: &Trial, before: &Function) -> bool {
    let shape = |value: Value| {
        let inst = &trial.insts[&value];
        let operand =
            |arg: &Value| Some(trial.insts[arg].op).filter(|op| op.is_constant()).ok_or(*arg);
        (
            inst.op,
            inst.block.or(before.values.get(value.index()).and_then(|old| old.block)),
            inst.args.iter().map(operand).collect::<BTreeSet<_>>(),
        )
    };
    let (mut added, mut removed) = (Vec::new(), Vec::new());
    for edit in &trial.edits {
        match *edit {
            Change::Added(value) if trial.insts[&value].block.is_some() => added.push(shape(value)),
            Change::Removed { value, .. } => removed.push(shape(value)),
            _ => {}
        }
    }
    matches!(trial.cause, Cause::Form(value, _) if value.index() >= before.values.len())
        || !added.is_empty() && added == removed
}

fn bare(rule: &str, round: Option<usize>) -> Rewrite {
    let chain = vec![Link { rule: rule.into(), terms: None }];
    let (edits, classes, source, values) = Default::default();
    Rewrite {
        round,
        subject: rule.into(),
        form: None,
        cost: None,
        objection: None,
        edits,
        chain,
        source,
        values,
        classes,
    }
}

/// For an edit that no e-graph stands behind.
fn of_pass(trial: &Trial, rule: RuleId, notation: Notation) -> Rewrite {
    let touched = trial.edits.iter().find_map(|edit| match *edit {
        Change::Removed { value, .. } | Change::Moved { value, .. } => Some(value),
        _ => None,
    });
    let read = trial.edits.iter().find_map(|edit| match *edit {
        Change::Operand { old, .. } => Some(old),
        _ => None,
    });
    let of =
        touched.or(read).map_or(String::new(), |it| format!(" {}", notation.value_in(trial, it)));
    let (cost, edits) = (Some(instructions(trial.change)), notation.edits(trial));
    Rewrite {
        subject: format!("{}{of}", rule.name),
        cost,
        edits,
        values: touched.or(read).into_iter().collect(),
        ..bare(rule.name, None)
    }
}

fn describe(trial: &Trial, terms: &Terms, rules: &RuleSet) -> Rewrite {
    let provenance = terms.provenance;
    let chain = provenance.chain(trial);
    let steps = || chain.steps.iter().map(|&index| &provenance.steps[index]);
    let link = |reason: Reason, terms| Link { rule: rule_name(rules, reason).into(), terms };
    let mut links: Vec<Link> =
        steps().map(|step| link(step.reason, Some(terms.of_step(step)))).collect();
    links.dedup_by(|a, b| (&a.rule, &a.terms) == (&b.rule, &b.terms));
    let stepless = chain.rules.iter().filter(|&&reason| steps().all(|step| step.reason != reason));
    links.extend(stepless.map(|&reason| link(reason, None)));

    let touched = trial.edits.iter().filter_map(|edit| match *edit {
        Change::Removed { value, .. } | Change::Moved { value, .. } => Some(value),
        _ => None,
    });
    let own = if let Cause::Form(value, _) = trial.cause { Some(value) } else { None };
    let values = own.into_iter().chain(touched.clone()).collect();
    let name = |value: Value| terms.notation.value_in(trial, value);
    let class_of =
        |value: Value| provenance.saturated.classes.get(value.index()).copied().flatten();
    let (subject, form, mut classes) = match trial.cause {
        Cause::Builtin(rule) => return of_pass(trial, rule, terms.notation),
        Cause::Form(value, ref premises) => {
            let operand = trial.edits.iter().find_map(|edit| match *edit {
                Change::Operand { user, old, .. } => Some((user == value).then_some(old)),
                _ => None,
            });
            let old = operand.flatten().filter(|&old| old != value);
            let subject =
                old.map_or(name(value), |old| format!("{} in {}", name(old), name(value)));
            let ends = premises.iter().flat_map(|premise| match *premise {
                Premise::Path(from, to) => vec![from, to],
                _ => Vec::new(),
            });
            let classes = class_of(old.unwrap_or(value)).into_iter().chain(ends);
            (subject, terms.of_premises(premises), classes.collect::<Vec<_>>())
        }
    };
    if !classes.is_empty() {
        classes.extend(
            steps().flat_map(|step| [step.class, step.result]).chain(touched.filter_map(class_of)),
        );
    }
    classes.iter_mut().for_each(|class| *class = provenance.graph.find(*class));
    let (cost, edits) = (Some(instructions(trial.change)), terms.notation.edits(trial));
    Rewrite {
        round: None,
        subject,
        form,
        cost,
        objection: None,
        edits,
        chain: links,
        source: None,
        values,
        classes,
    }
}
