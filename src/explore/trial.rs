//! Runs a corpus with and without some rules, and compares the machine code.

use std::cmp::Ordering;
use std::fmt;
use std::sync::OnceLock;
use std::time::Instant;

use rayon::prelude::*;
use serde::Serialize;

use super::fates::{Sighting, sightings};
use super::usage::{Usage, usage};
use super::{CompileUnit, Driver, Error};
use crate::cost::Metric;
use crate::driver;
use crate::egraph::RuleIndex;
use crate::ir::Function;
use crate::llvm::Names;
use crate::measure::{Counts, Delta, headline_metrics, rounded};
use crate::optimize::{Settings, optimize};

/// A function without some rules, and with them.
#[derive(Clone, Serialize)]
pub struct Place {
    pub file: String,
    pub function: String,
    #[serde(flatten)]
    pub delta: Delta,
}

#[derive(Default, Serialize)]
#[serde(transparent)]
pub struct Effect {
    /// The worse first, then the better, each the largest change first; then those that rank the same.
    pub places: Vec<Place>,
}

impl Effect {
    fn sort(&mut self) {
        self.places.sort_by_cached_key(|Place { delta, .. }| {
            let sign = delta.direction() as i64;
            (sign == 0, -sign, delta.change.iter().map(|it| -sign * it).collect::<Vec<_>>())
        });
    }

    /// How many functions got better, and how many worse.
    pub fn tally(&self) -> [usize; 2] {
        let count = |way| self.places.iter().filter(|it| it.delta.direction() == way).count();
        [Ordering::Less, Ordering::Greater].map(count)
    }

    pub fn change(&self, metric: Metric) -> f64 {
        let sum = |side: fn(&Delta) -> Counts| {
            self.places.iter().map(|it| side(&it.delta)).sum::<Counts>()
        };
        rounded(sum(|it| it.after).get(metric) - sum(|it| it.before).get(metric))
    }

    /// Less is better, on any mix of targets.
    pub fn key(&self) -> [i64; 4] {
        use Metric::*;
        let loss = self.places.iter().map(|place| place.delta.loss()).sum();
        let code = [Instructions, Selects, Branches].map(|it| self.change(it)).iter().sum();
        [self.change(Scratch), self.change(Vgprs), loss, code]
            .map(|it: f64| (1000.0 * it).round() as i64)
    }
}

impl fmt::Display for Effect {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let metrics = headline_metrics(|metric| self.change(metric));
        let changes: Vec<_> =
            metrics.iter().map(|&it| format!("{:+} {it}", self.change(it))).collect();
        let [better, worse] = self.tally();
        write!(out, "{}; functions: {better} better, {worse} worse", changes.join(", "))
    }
}

/// A place at which a rule's left side was found.
#[derive(Serialize)]
pub struct Sight {
    pub file: String,
    pub function: String,
    #[serde(flatten)]
    pub sighting: Sighting,
}

#[derive(Default, Serialize)]
pub struct RuleOutcome {
    pub name: String,
    pub matches: u64,
    pub nodes: u64,
    pub uses: u64,
    /// Spent on finding and applying it.
    pub seconds: f64,
    /// Of adding it to all the others, in each function that uses it.
    #[serde(rename = "places")]
    pub effect: Effect,
    pub fates: Vec<Sight>,
}

#[derive(Default, Serialize)]
pub struct Outcome {
    /// Those that were run before the deadline.
    pub functions: usize,
    /// Spent on optimizing with the rules.
    pub seconds: f64,
    pub rules: Vec<RuleOutcome>,
    /// Of all the rules together.
    #[serde(rename = "places")]
    pub effect: Effect,
}

/// What became of one function.
#[derive(Default)]
struct Run {
    seconds: f64,
    /// For each new rule. Empty if time ran out.
    usages: Vec<Usage>,
    sightings: Vec<Vec<Sighting>>,
    /// Its distinct bodies, first the one with all the rules. Empty if the rules make no difference.
    bodies: Vec<Function>,
    /// The body without one rule, or without them all.
    without: Vec<(Option<usize>, usize)>,
}

struct Trial<'a> {
    driver: &'a Driver,
    all: &'a RuleIndex,
    names: Vec<&'a str>,
    all_but_one: Vec<OnceLock<RuleIndex>>,
}

/// `all` has the driver's rules, then the new ones. `step` is called after each function.
pub fn try_rules(
    driver: &Driver,
    all: &RuleIndex,
    units: &[CompileUnit],
    deadline: Option<Instant>,
    step: &(dyn Fn() + Sync),
) -> Result<Outcome, Error> {
    let names: Vec<&str> =
        all.set.added()[driver.rules.set.added().len()..].iter().map(|rule| &*rule.name).collect();
    let trial =
        Trial { driver, all, all_but_one: names.iter().map(|_| OnceLock::new()).collect(), names };
    let examine = |unit: &CompileUnit| {
        let is_in_time = || deadline.is_none_or(|deadline| Instant::now() < deadline);
        // A run against the clock is after gains alone.
        let module = deadline
            .is_none()
            .then(|| driver.source(&unit.name, &unit.bytes).read())
            .transpose()?;
        let names: Vec<Names> =
            module.iter().flat_map(|it| it.lift()).map(|it| it.1.names()).collect();
        drop(module);
        let run = |(index, input)| {
            if is_in_time() { trial.run(unit, input, names.get(index)) } else { Run::default() }
        };
        let runs: Vec<Run> = unit
            .functions
            .par_iter()
            .with_max_len(1)
            .enumerate()
            .map(run)
            .inspect(|_| step())
            .collect();
        let layers =
            (0..runs.iter().map(|run| run.bodies.len()).max().unwrap_or(0)).into_par_iter();
        let compile = |layer: usize| {
            let bodies: Vec<_> = runs.iter().map(|run| run.bodies.get(layer)).collect();
            driver.compile_some(unit, &bodies)
        };
        let listings = layers.map(compile).collect::<Result<Vec<_>, _>>()?;
        Ok((runs, listings))
    };
    let examined =
        units.par_iter().with_max_len(1).map(examine).collect::<Result<Vec<_>, Error>>()?;
    driver.check_solver()?;
    let rules =
        trial.names.iter().map(|&name| RuleOutcome { name: name.into(), ..RuleOutcome::default() });
    let mut outcome = Outcome { rules: rules.collect(), ..Outcome::default() };
    for (unit, (runs, listings)) in units.iter().zip(examined) {
        for (function, run) in unit.functions.iter().zip(runs) {
            outcome.functions += usize::from(!run.usages.is_empty());
            outcome.seconds += run.seconds;
            for (rule, Usage { work, uses }) in outcome.rules.iter_mut().zip(run.usages) {
                (rule.matches, rule.nodes) = (rule.matches + work.matches, rule.nodes + work.nodes);
                (rule.uses, rule.seconds) =
                    (rule.uses + uses, rule.seconds + work.time.as_secs_f64());
            }
            for (rule, sightings) in outcome.rules.iter_mut().zip(run.sightings) {
                let sight = |sighting| Sight {
                    file: unit.name.clone(),
                    function: function.name.clone(),
                    sighting,
                };
                rule.fates.extend(sightings.into_iter().map(sight));
            }
            let counts = |body: usize| listings.get(body)?.counts(&function.name);
            for (rule, body) in run.without {
                let Some((before, after)) = counts(body).zip(counts(0)) else { continue };
                let delta = Delta::new(before, after, &unit.model.goal(&function.traits));
                let effect =
                    rule.map_or(&mut outcome.effect, |rule| &mut outcome.rules[rule].effect);
                let (file, function) = (unit.name.clone(), function.name.clone());
                effect.places.push(Place { file, function, delta });
            }
        }
    }
    outcome.rules.iter_mut().for_each(|rule| rule.effect.sort());
    outcome.effect.sort();
    Ok(outcome)
}

impl Trial<'_> {
    fn run(&self, unit: &CompileUnit, input: &Function, names: Option<&Names>) -> Run {
        let trace =
            optimize(input, Settings { is_traced: true, ..self.driver.settings(unit, self.all) });
        let rules = usage(&trace, &self.all.set);
        let seen = |names| {
            self.names.iter().map(|rule| sightings(&trace, names, &self.all.set, rule)).collect()
        };
        let sightings = names.map(seen).unwrap_or_default();
        let usages: Vec<Usage> =
            self.names.iter().map(|&name| rules.get(name).copied().unwrap_or_default()).collect();
        let matched = usages.iter().filter(|usage| usage.work.matches > 0).count();
        let mut run = Run { seconds: trace.seconds, sightings, ..Run::default() };
        if matched > 0 {
            run.bodies.push(trace.body.unwrap_or_else(|| input.clone()));
            let mut under = |rules: &RuleIndex| {
                let (body, _) = driver::optimize(input, self.driver.settings(unit, rules));
                let body = body.unwrap_or_else(|| input.clone());
                let known = run.bodies.iter().position(|known| known.has_same_body(&body));
                run.bodies.extend(known.is_none().then_some(body));
                known.unwrap_or(run.bodies.len() - 1)
            };
            let base = under(&self.driver.rules);
            run.without.extend((base != 0).then_some((None, base)));
            // A lone rule answers for whatever its matches disturb.
            for (rule, usage) in usages.iter().enumerate() {
                if matched == 1 && usage.work.matches > 0 {
                    run.without.extend((base != 0 || usage.uses > 0).then_some((Some(rule), base)));
                } else if usage.uses > 0 {
                    let others = self.all_but_one[rule]
                        .get_or_init(|| RuleIndex::new(self.all.set.without(self.names[rule])));
                    run.without.push((Some(rule), under(others)));
                }
            }
        }
        if run.without.is_empty() {
            run.bodies.clear();
        }
        Run { usages, ..run }
    }
}
