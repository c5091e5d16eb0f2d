//! Finds rules that the optimizer lacks: runs synthesis, and generalizes what it finds most often.

mod conditions;
mod constants;
mod findings;
mod generalize;
mod harness;
mod pair;
mod rewrite;

use std::cmp::Reverse;
use std::time::{Duration, Instant};

use itertools::Itertools;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

pub use findings::{Finding, Findings};
pub use pair::rule_of_pair;

use self::generalize::{Generalizer, QUERY_LIMIT};
use self::harness::Harness;
use self::rewrite::Rewrite;
use super::transform::{Proof, Spelled};
use super::{CompileUnit, Driver, Error, standing, trial};
use crate::cost::Price;
use crate::driver::CachedSolver;
use crate::egraph::RuleIndex;
use crate::optimize::{Settings, optimize};

/// The shares of the budget by which searching and generalizing end. The rest is for measuring.
const SEARCHING: f64 = 0.45;
const GENERALIZING: f64 = 0.75;
/// One rule may take the time that is left, divided by the rewrites that wait, but by no more than this.
const MOST_SHARES: usize = 20;
/// After this many rewrites of one shape have come to nothing, the others are not tried.
const MAX_FAILURES: u32 = 2;

pub enum Event<'a> {
    Phase(String),
    /// There is a new rule.
    Found(&'a Findings),
    /// A pair of @src and @tgt gives no rule.
    Notice(String),
}

struct Discovery<'a> {
    driver: &'a Driver,
    prover: &'a CachedSolver,
    units: &'a [CompileUnit],
    /// Returns whether to go on.
    observer: &'a mut dyn FnMut(Event) -> bool,
    findings: Findings,
    /// The driver's, and those that have been found.
    rules: RuleIndex,
    deadline: Instant,
}

/// A rewrite, and the unit and the function in which it was made.
type Occurrence = (Rewrite, (usize, usize));

enum Attempt<'a> {
    /// With the price that the left side reaches by the rule.
    Found(Box<Finding>, Harness<'a>, Price),
    /// The rules so far do as well.
    Known,
    Failed,
}

pub fn discover(
    driver: &Driver,
    prover: &CachedSolver,
    units: &[CompileUnit],
    budget: Duration,
    observer: &mut dyn FnMut(Event) -> bool,
) -> Result<Findings, Error> {
    let (start, rules) = (Instant::now(), RuleIndex::new(driver.rules.set.clone()));
    let (findings, deadline) = (Findings::default(), start + budget.mul_f64(GENERALIZING));
    let mut discovery = Discovery { driver, prover, units, observer, findings, rules, deadline };
    let mut sources = Vec::new();
    for (index, unit) in units.iter().enumerate() {
        match unit.find_pair() {
            Ok([source, _]) if !discovery.pair(index)? => sources.push((index, source)),
            Ok(_) => {}
            Err(_) => sources.extend((0..unit.functions.len()).map(|function| (index, function))),
        }
    }
    let occurrences = discovery.search(&sources, start + budget.mul_f64(SEARCHING))?;
    discovery.generalize_all(occurrences)?;
    discovery.tell("measuring".into());
    let Discovery { mut findings, rules, .. } = discovery;
    if !findings.rules.is_empty() {
        // The last step of the search may have overrun, and what has been begun is still compiled.
        let deadline = (start + budget.mul_f64(0.95)).max(Instant::now() + budget / 10);
        findings.rank(trial::try_rules(driver, &rules, units, Some(deadline), &|| {})?);
    }
    Ok(findings)
}

impl<'a> Discovery<'a> {
    fn tell(&mut self, phase: String) {
        (self.observer)(Event::Phase(phase));
    }

    fn time_left(&self) -> Duration {
        self.deadline.saturating_duration_since(Instant::now())
    }

    fn is_late(&self) -> bool {
        self.time_left().is_zero()
    }

    /// Returns whether the pair gave a rule.
    fn pair(&mut self, index: usize) -> Result<bool, Error> {
        let (driver, unit) = (self.driver, &self.units[index]);
        self.tell(format!("generalizing {}", unit.name));
        let found = if self.is_late() {
            Err("time ran out")
        } else {
            rule_of_pair(driver, self.prover.solver(), unit)?
        };
        match found {
            Ok((rule, _))
                if self.findings.rules.iter().any(|known| known.rule.body == rule.body) => {}
            Ok((rule, transform)) => {
                let CompileUnit { model, name, bytes, .. } = unit;
                let own = standing::of(driver, model, name, bytes, &["src", "tgt"])?;
                let peer = standing::after_peer(driver, model, name, bytes, "src")?;
                let standings = [&own[0], &own[1], &peer];
                let mut finding =
                    Finding::new(rule, &transform.left, format!("{name} @src"), standings);
                finding.is_of_pair = true;
                self.keep(finding)?;
            }
            Err(why) => {
                let notice = format!("{}: warning: @src and @tgt give no rule: {why}", unit.name);
                (self.observer)(Event::Notice(notice));
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn keep(&mut self, mut finding: Finding) -> Result<(), Error> {
        finding.name = self.rules.set.free_name(&finding.name);
        self.rules = with_rule(&self.rules, &finding.rule, &finding.name)?;
        self.findings.rules.push(finding);
        if !(self.observer)(Event::Found(&self.findings)) {
            self.deadline = Instant::now();
        }
        Ok(())
    }

    /// What synthesis does to the functions that it reaches in time, the most frequent shapes first.
    fn search(
        &mut self,
        sources: &[(usize, usize)],
        deadline: Instant,
    ) -> Result<Vec<Occurrence>, Error> {
        let Self { driver, prover, units, .. } = *self;
        let (mut all, mut searched) = (Vec::new(), 0);
        for some in sources.chunks(16 * rayon::current_num_threads()) {
            self.tell(format!("searching: {searched} of {} functions", sources.len()));
            let rules = &self.rules;
            let synthesize = |&(unit, function): &(usize, usize)| {
                (Instant::now() < deadline).then_some(())?;
                let settings =
                    Settings { prover: Some(prover), ..driver.settings(&units[unit], rules) };
                let used = optimize(&units[unit].functions[function], settings).synthesized;
                Some(
                    used.iter()
                        .filter_map(Rewrite::of)
                        .map(|it| (it, (unit, function)))
                        .collect_vec(),
                )
            };
            let found: Vec<Vec<Occurrence>> =
                some.par_iter().with_max_len(1).filter_map(synthesize).collect();
            searched += found.len();
            all.extend(found.into_iter().flatten());
            prover.check()?;
        }
        (self.findings.searched, self.findings.rewrites) = ([searched, sources.len()], all.len());
        let counts = all.iter().map(|it| it.0.shape()).counts();
        // The smallest of a shape has the least that its rule does not need.
        all.sort_by_cached_key(|(it, _)| (Reverse(counts[&it.shape()]), it.transform.left.size()));
        Ok(all.into_iter().unique_by(|it| it.0.clone()).collect())
    }

    /// Each thread takes a rewrite of another shape, since one rule often settles the rest of its own.
    fn generalize_all(&mut self, mut waiting: Vec<Occurrence>) -> Result<(), Error> {
        let mut failures = FxHashMap::<_, u32>::default();
        while !waiting.is_empty() && !self.is_late() {
            self.tell(format!("generalizing: {} to go", waiting.len()));
            let time = self.time_left() / waiting.len().min(MOST_SHARES) as u32;
            let mut shapes = Vec::new();
            let is_due = |(rewrite, _): &mut Occurrence| {
                let is_due = shapes.len() < rayon::current_num_threads()
                    && !shapes.contains(&rewrite.shape());
                shapes.extend(is_due.then(|| rewrite.shape()));
                is_due
            };
            let due: Vec<Occurrence> = waiting.extract_if(.., is_due).collect();
            let (Self { driver, prover, units, .. }, rules) = (&*self, &self.rules);
            let (driver, prover, units) = (*driver, *prover, *units);
            let attempts = due
                .par_iter()
                .with_max_len(1)
                .map(|it| attempt(driver, prover, units, rules, it, time));
            for (shape, attempt) in shapes.into_iter().zip(attempts.collect::<Result<Vec<_>, _>>()?)
            {
                match attempt {
                    // Another thread's rule may do the same.
                    Attempt::Found(finding, harness, goal)
                        if harness.price(0, &self.rules) > goal =>
                    {
                        self.keep(*finding)?
                    }
                    Attempt::Failed => *failures.entry(shape).or_default() += 1,
                    _ => {}
                }
            }
            waiting
                .retain(|it| failures.get(&it.0.shape()).is_none_or(|&count| count < MAX_FAILURES));
        }
        let [searched, all] = self.findings.searched;
        self.findings.is_exhausted = searched == all && waiting.is_empty();
        Ok(())
    }
}

fn with_rule(rules: &RuleIndex, rule: &Spelled, name: &str) -> Result<RuleIndex, Error> {
    let mut set = rules.set.clone();
    set.add_source("discovered", rule.text(name).as_bytes())?;
    set.allow([rule.rule.widths].into_iter());
    Ok(RuleIndex::new(set))
}

/// Makes a rule of a rewrite, if that is new and better in machine code. `time` is for generalizing it.
fn attempt<'a>(
    driver: &'a Driver,
    prover: &CachedSolver,
    units: &'a [CompileUnit],
    rules: &RuleIndex,
    (rewrite, (unit, function)): &Occurrence,
    time: Duration,
) -> Result<Attempt<'a>, Error> {
    let (unit, Rewrite { transform, kept }, solver) = (&units[*unit], rewrite, prover.solver());
    let input = &unit.functions[*function];
    let harness = Harness::new(driver, unit, input, rewrite)?;
    let [reached, wanted] = [0, 1].map(|side| harness.price(side, rules));
    if reached <= wanted {
        return Ok(Attempt::Known);
    }
    let standings = harness.compile()?;
    // As a rule it is a claim of its own, since it has lost what no rule can state.
    if standings[1].key() >= standings[0].key()
        || !matches!(transform.prove(solver, QUERY_LIMIT)?, Proof::Proved)
    {
        return Ok(Attempt::Failed);
    }
    let serves = |rule: &Spelled| {
        with_rule(rules, rule, &rules.set.free_name("trial"))
            .is_ok_and(|it| harness.price(0, &it) < reached)
    };
    let generalizer = Generalizer { solver, deadline: Instant::now() + time, serves: &serves };
    let Some(rule) = generalizer.generalize(transform, kept)? else { return Ok(Attempt::Failed) };
    let place = format!("{} {}", unit.name, crate::symbol::shown(&input.name));
    let finding = Finding::new(
        rule,
        &transform.left,
        place,
        [&standings[0], &standings[1], &harness.after_peer()?],
    );
    Ok(Attempt::Found(finding.into(), harness, reached - 1))
}
