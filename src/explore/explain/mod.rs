//! What became of one function and why, from a trace of its run.

mod blame;
mod drawing;
mod formats;
mod html;
mod naming;
mod pressure;
mod source;
mod story;
mod text;
mod view;

use rayon::prelude::*;

pub use formats::{dot, json};
pub use html::html;
pub use text::text;

use self::blame::{Blame, Inquiry};
use self::pressure::Pressure;
use self::source::Quote;
use self::story::Story;
use super::fates::{Fate, Sighting, sightings};
use super::notation::Notation;
use super::usage::usage;
use super::{CompileUnit, Driver, Error};
use crate::cost::Metric;
use crate::driver::FunctionReport;
use crate::egraph::Work;
use crate::ir::Function;
use crate::measure::{Delta, Listing, difference};
use crate::optimize::{Attempt, Effort, Outcome, Settings, replay};
use crate::text::counted;

/// What is asked beside the usual.
#[derive(Default)]
pub struct Question<'a> {
    /// Compile each edit even if the function is no worse.
    pub blames: bool,
    /// Follow this rule's matches.
    pub rule: Option<&'a str>,
}

pub struct Explanation {
    file: String,
    costs: String,
    effort: Effort,
    report: FunctionReport,
    /// Before and after, as LLVM prints it, but with the input's numbers.
    ir: [String; 2],
    /// `None` if the back end cannot compile the module, or its assembly cannot be counted.
    machine: Option<Machine>,
    story: Story,
    /// The rules that added most to the e-graphs come first.
    work: Vec<(String, Work)>,
    /// On a GPU, before and after.
    pressure: Option<[Pressure; 2]>,
    source: Vec<Quote>,
    blame: Option<Blame>,
    /// The rule that was asked about, and what became of its matches.
    rule: Option<(String, Vec<Sighting>)>,
}

struct Machine {
    delta: Delta,
    assembly: [String; 2],
}

fn trace(input: &Function, attempts: &[Attempt], settings: Settings) -> Outcome {
    replay(input, attempts, Settings { is_traced: true, ..settings })
}

fn machine(
    driver: &Driver,
    unit: &CompileUnit,
    index: usize,
    body: Option<&Function>,
) -> Result<Option<Machine>, Error> {
    let input = &unit.functions[index];
    let compile = |body| match driver.compile(unit, &unit.only(index, body)) {
        Err(cause) if cause.is_of_helper() => Err(cause),
        listing => Ok(listing
            .ok()
            .and_then(|it: Listing| Some((it.counts(&input.name)?, it.text(&input.name))))),
    };
    let old = compile(None)?;
    let new = if old.is_some() && body.is_some() { compile(body)? } else { old.clone() };
    let goal = unit.model.goal(&input.traits);
    Ok(old.zip(new).map(|(old, new)| Machine {
        delta: Delta::new(old.0, new.0, &goal),
        assembly: [old.1, new.1],
    }))
}

/// The smallest of the functions in which the rule comes furthest.
pub fn find_rule(driver: &Driver, unit: &CompileUnit, rule: &str) -> Option<usize> {
    let furthest = |(index, input): (usize, &Function)| {
        let trace = trace(input, &[Attempt::First], driver.settings(unit, &driver.rules));
        let fate = sightings(&trace, &Default::default(), &driver.rules.set, rule).first()?.fate;
        Some((std::cmp::Reverse(fate), input.values.len(), index))
    };
    unit.functions.par_iter().enumerate().filter_map(furthest).min().map(|found| found.2)
}

pub fn explain(
    driver: &Driver,
    unit: &CompileUnit,
    index: usize,
    question: &Question,
) -> Result<Explanation, Error> {
    let (input, rules) = (&unit.functions[index], &driver.rules.set);
    let measured =
        driver.options.measure.as_ref().map(|_| driver.measure(unit, index)).transpose()?;
    let attempts = measured.as_ref().map(|it| it.1.attempts.clone()).unwrap_or_default();
    let is_overruled = measured.is_some() && attempts.is_empty();
    let attempts = if attempts.is_empty() { vec![Attempt::First] } else { attempts };
    let trace = trace(input, &attempts, driver.settings(unit, &driver.rules));
    driver.check_solver()?;
    let body = measured.as_ref().map_or(&trace.body, |it| &it.0).as_ref();
    let (before, after) =
        (naming::print(driver, unit, index, None)?, naming::print(driver, unit, index, body)?);
    // The names of a body that was turned down are not in the final one.
    let names = if is_overruled { &before.names } else { &after.names };
    let along = |names, function| pressure::along(Notation { names, function }, &unit.model);
    let pressure = along(&before.names, input).zip(along(&after.names, body.unwrap_or(input)));
    let machine = machine(driver, unit, index, body)?;
    let is_blamed =
        machine.as_ref().is_some_and(|it| question.blames || it.delta.direction().is_gt());
    let blame = (is_blamed && trace.body.is_some())
        .then(|| Inquiry { driver, unit, index, attempts: &attempts }.blame(trace.edits));
    let mut work: Vec<_> =
        usage(&trace, rules).into_iter().map(|(name, usage)| (name, usage.work)).collect();
    work.retain(|entry| entry.1.matches > 0);
    work.sort_by_key(|entry| std::cmp::Reverse((entry.1.nodes, entry.1.matches)));
    let mut story = Story::new(&trace, names, rules, &unit.model);
    if is_overruled {
        story.overrule();
    }
    story.locate(&before.lines);
    question.rule.inspect(|rule| {
        story.rejected.retain(|it| it.chain.iter().any(|link| link.rule == **rule))
    });
    let follow = |rule| {
        let mut found = sightings(&trace, names, rules, rule);
        for used in found.iter_mut().filter(|it| is_overruled && it.fate == Fate::Used) {
            used.fate = Fate::CostMore;
            used.why += ", but together the changes compile to no better code";
        }
        found
    };
    Ok(Explanation {
        file: unit.name.clone(),
        costs: unit.model.name.clone(),
        effort: driver.options.effort,
        source: body.map(|body| source::quotes(&before.lines, input, body)).unwrap_or_default(),
        rule: question.rule.map(|rule| (rule.into(), follow(rule))),
        report: measured
            .map_or_else(|| FunctionReport::split(input, &unit.model, trace).1, |it| it.1),
        ir: [before.text, after.text],
        pressure: pressure.map(<[_; 2]>::from),
        blame: blame.transpose()?,
        story,
        machine,
        work,
    })
}

impl Explanation {
    pub fn rounds(&self) -> usize {
        self.story.rounds.len()
    }

    /// A table of the costs before and after, with its head.
    fn figures(&self) -> Vec<Vec<String>> {
        let costs = [&self.report.before, &self.report.after];
        let mut figures = vec![
            ("predicted cost".to_owned(), costs.map(|cost| format!("{:.2}", cost.weighted))),
            ("IR instructions".into(), costs.map(|cost| cost.ir_instructions.to_string())),
        ];
        if let [Some(before), Some(after)] = costs.map(|cost| cost.vgprs) {
            figures
                .push(("predicted VGPRs".into(), [before, after].map(|count| count.to_string())));
        }
        for metric in Metric::ALL.into_iter().filter(|&metric| metric != Metric::Weighted) {
            let counts = self
                .machine
                .as_ref()
                .map(|it| [it.delta.before, it.delta.after].map(|counts| counts.get(metric)));
            if let Some(counts) = counts.filter(|counts| *counts != [0.0; 2]) {
                figures.push((
                    format!("machine code: {metric}"),
                    counts.map(|count| count.to_string()),
                ));
            }
        }
        let objective = self.report.objective.unwrap_or_default();
        let head = (format!("for {objective}"), ["before", "after"].map(String::from));
        [head]
            .into_iter()
            .chain(figures)
            .map(|(name, [before, after])| vec![name, before, after])
            .collect()
    }

    fn title(&self) -> String {
        crate::symbol::shown(&self.report.name)
    }

    fn regression(&self) -> Option<String> {
        let delta = &self.machine.as_ref().filter(|it| it.delta.direction().is_gt())?.delta;
        let counts = difference(&delta.before, &delta.after);
        Some(format!(
            "Regression: the machine code is worse, with {counts}. --measure rules that out."
        ))
    }

    /// How measured mode has come by its result.
    fn measurement(&self) -> Option<String> {
        let compiled = counted(self.report.measured?.candidates, "candidate");
        let steps =
            self.report.attempts.iter().filter(|it| matches!(it, Attempt::Step { .. })).count();
        let winner = match self.report.attempts.first() {
            Some(Attempt::First) => "the model's own choice",
            Some(Attempt::Variant(_)) => "another extraction than the model's own choice",
            _ => "the input",
        };
        let steps = (steps > 0).then(|| format!(", after {} of search", counted(steps, "step")));
        let steered = self
            .report
            .steered
            .as_ref()
            .map(|it| format!(", with \"{}\"=\"{}\"", it.attribute, it.value));
        let (steps, steered) = (steps.unwrap_or_default(), steered.unwrap_or_default());
        Some(format!("The back end compiled {compiled}. The best is {winner}{steps}{steered}."))
    }

    /// Why the function is as it was, if it is.
    fn why_unchanged(&self) -> Option<&'static str> {
        match () {
            _ if self.report.changed => None,
            _ if self.report.rounds == 0 => Some(
                "It is left alone: it is optnone, naked, or a coroutine that is not yet split.",
            ),
            _ if self.report.measured.is_some_and(|it| it.candidates > 0) => {
                Some("It stays as it was: no candidate compiles to better code.")
            }
            _ if self.story.is_dropped => Some(
                "It stays as it was: together, the changes save less than the cost file's `thresholds.function`.",
            ),
            _ => Some("It stays as it was: no rewrite made it cheaper."),
        }
    }

    fn limits(&self) -> Vec<String> {
        let advice = |(limit, count): (&String, &u32)| {
            let what = match limit.as_str() {
                "rounds" => "The last round still changed the function".into(),
                "cold-blocks" => "The blocks that run least were left out of the search".into(),
                "ways" => {
                    format!("{} had more forms than were priced", counted(*count as usize, "value"))
                }
                "nodes" | "iterations" => {
                    format!("Saturation ran out of {limit} in {count} of {} rounds", self.rounds())
                }
                _ => {
                    return format!(
                        "The fixed limit `{limit}` was reached {}.",
                        counted(*count as usize, "time")
                    );
                }
            };
            match self.effort {
                Effort::High => format!("{what}."),
                _ => format!("{what}; a higher --effort allows more."),
            }
        };
        let limits: Vec<String> = self.report.limits.iter().map(advice).collect();
        if limits.is_empty() { vec!["No limit was hit.".into()] } else { limits }
    }
}
