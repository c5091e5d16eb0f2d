//! Finds rules that the optimizer lacks, in the code that it has finished with.

mod bank;
mod cegis;
mod compares;
mod conditions;
mod constants;
mod control;
mod evaluate;
mod findings;
mod generalize;
mod harvest;
mod lanes;
mod occurrences;
mod pair;
mod pattern;
mod search;
mod solve;

use std::time::{Duration, Instant};

use indexmap::IndexMap;
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

pub use findings::{Finding, Findings};
pub use pair::rule_of_pair;

use self::cegis::{Candidate, Cegis, Shape, with_rule};
use self::evaluate::{Harness, cheaper};
use self::generalize::QUERY_LIMIT;
use self::harvest::Harvested;
use self::occurrences::{Occurrence, by_frequency, remaining};
use self::search::{BANK_SIZES, Search};
use super::{CompileUnit, Driver, Error, standing, trial};
use crate::cost::{Price, price_of};
use crate::egraph::RuleIndex;
use crate::prove::Solver;

/// A form that was not proved within [`QUERY_LIMIT`] is tried once more, for up to this long.
const SECOND_QUERY_LIMIT: Duration = Duration::from_secs(20);
/// The depth of each pass over the patterns, and whether it takes only the whole ones.
const PASSES: [(usize, bool); 5] = [(0, false), (1, true), (1, false), (2, true), (2, false)];
/// At each depth, this many patterns are searched before the best of what they gave is confirmed.
const BATCH_SIZES: [usize; BANK_SIZES.len()] = [1024, 48, 4];
/// Generalizing a rule may take the time that is left, divided by this for each function that waits.
const SHARES_PER_FUNCTION: u32 = 3;
/// With many functions, it is divided by at least this.
const LEAST_SHARES: u32 = 40;
/// Measuring takes about this many times as long as the harvest, and gets at most this share of the time.
const MEASURING: (u32, f64) = (8, 0.4);

pub enum Event<'a> {
    Phase(String),
    /// There is a new rule.
    Found(&'a Findings),
    /// A pair of @src and @tgt gives no rule.
    Notice(String),
}

struct Discovery<'a> {
    driver: &'a Driver,
    solver: &'a Solver,
    units: &'a [CompileUnit],
    /// Returns whether to go on.
    observer: &'a mut dyn FnMut(Event) -> bool,
    findings: Findings,
    /// The driver's, and those that have been found.
    rules: RuleIndex,
    failures: FxHashMap<Shape, u32>,
    /// The candidates on which the solver has run out of time.
    unproved: Vec<Candidate<'a>>,
    /// How many functions are searched.
    functions: usize,
    deadline: Instant,
}

pub fn discover(
    driver: &Driver,
    solver: &Solver,
    units: &[CompileUnit],
    budget: Duration,
    observer: &mut dyn FnMut(Event) -> bool,
) -> Result<Findings, Error> {
    let (start, rules) = (Instant::now(), RuleIndex::new(driver.rules.set.clone()));
    let (findings, failures) = Default::default();
    let mut discovery = Discovery {
        driver,
        solver,
        units,
        observer,
        findings,
        rules,
        failures,
        unproved: Vec::new(),
        functions: 0,
        deadline: start + budget,
    };
    let mut sources = Vec::new();
    for (index, unit) in units.iter().enumerate() {
        match unit.find_pair() {
            Ok([source, _]) if !discovery.pair(index)? => sources.push((index, source)),
            Ok(_) => {}
            Err(_) => sources.extend((0..unit.functions.len()).map(|function| (index, function))),
        }
    }
    discovery.explore(&sources, budget)?;
    discovery.tell("measuring".into());
    let Discovery { mut findings, rules, .. } = discovery;
    if !findings.rules.is_empty() {
        // The last step of the search may have overrun, and what has been begun is still compiled.
        let deadline =
            (start + budget.mul_f64(0.95)).max(Instant::now() + budget.mul_f64(MEASURING.1 / 4.0));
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
            rule_of_pair(driver, self.solver, unit)?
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

    /// Searches all patterns a little, then all of them further, for as long as there is time.
    fn explore(&mut self, sources: &[(usize, usize)], budget: Duration) -> Result<(), Error> {
        self.tell("optimizing".into());
        let started = Instant::now();
        let mut occurrences = self.harvest(sources, Some(self.deadline - budget / 2));
        let harvesting = started.elapsed();
        self.deadline -= (MEASURING.0 * harvesting).clamp(budget / 20, budget.mul_f64(MEASURING.1));
        self.findings.patterns = occurrences.len();
        self.functions = sources.len();
        let (mut searched, mut known) = (FxHashSet::default(), self.findings.rules.len());
        for (depth, only_whole) in PASSES {
            loop {
                let is_new = |it: &&Occurrence| {
                    let model = &self.units[it.unit].model.name;
                    (it.is_whole || !only_whole)
                        && searched.insert((depth, model, it.pattern.clone()))
                };
                let new: Vec<&Occurrence> = occurrences.iter().filter(is_new).collect();
                self.search_all(&new, depth)?;
                if depth > 0 {
                    self.prove_again()?;
                }
                // What the new rules leave may have more to give.
                if self.findings.rules.len() == known || 10 * harvesting > self.time_left() {
                    break;
                }
                (occurrences, known) = (self.harvest(sources, None), self.findings.rules.len());
            }
        }
        self.findings.is_exhausted = !self.is_late();
        Ok(())
    }

    fn harvest(&self, sources: &[(usize, usize)], deadline: Option<Instant>) -> Vec<Occurrence> {
        let Self { driver, units, rules, .. } = self;
        let patterns = |&(unit, function): &(usize, usize)| {
            if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                return Vec::new();
            }
            remaining(&units[unit].functions[function], driver.settings(&units[unit], rules))
        };
        let found: Vec<Vec<Harvested>> = sources.par_iter().with_max_len(1).map(patterns).collect();
        let (mut occurrences, rules) = (IndexMap::new(), self.findings.rules.len());
        for (&(unit, function), patterns) in sources.iter().zip(found) {
            for Harvested { pattern, is_whole } in patterns {
                let key = (&units[unit].model.name, pattern.clone());
                let first = Occurrence { pattern, count: 0, is_whole, unit, function, rules };
                let occurrence = occurrences.entry(key).or_insert(first);
                occurrence.count += 1;
                occurrence.is_whole |= is_whole;
            }
        }
        by_frequency(occurrences.into_values().collect())
    }

    fn search_all(&mut self, occurrences: &[&Occurrence], depth: usize) -> Result<(), Error> {
        let (driver, units, mut done) = (self.driver, self.units, 0);
        let step = rayon::current_num_threads() * (BATCH_SIZES[depth] / 64).max(1);
        for batch in occurrences.chunks(BATCH_SIZES[depth].max(step)) {
            let mut candidates = Vec::new();
            for some in batch.chunks(step) {
                if self.is_late() {
                    return Ok(());
                }
                let all = occurrences.len();
                self.tell(format!("searching at depth {}: {done} of {all} expressions", depth + 1));
                let look = |&occurrence: &&Occurrence| {
                    let suggested = Search::new(&occurrence.pattern).run(depth);
                    let harness = Harness::new(driver, units, occurrence.clone());
                    let forms = cheaper(&harness, suggested)?;
                    Ok((!forms.is_empty()).then_some(Candidate { harness, forms, depth }))
                };
                let found: Vec<_> = some.par_iter().map(look).collect::<Result<_, Error>>()?;
                candidates.extend(found.into_iter().flatten());
                self.findings.searches[depth] += some.len();
                done += some.len();
            }
            self.confirm_all(candidates, QUERY_LIMIT)?;
        }
        Ok(())
    }

    /// Gives the solver more time for what it has left open, and for half of the time that is left.
    fn prove_again(&mut self) -> Result<(), Error> {
        let candidates = std::mem::take(&mut self.unproved);
        let limit = SECOND_QUERY_LIMIT.min(self.time_left() / (2 * candidates.len().max(1)) as u32);
        if limit > QUERY_LIMIT { self.confirm_all(candidates, limit) } else { Ok(()) }
    }

    /// Each thread takes a candidate of another function, since one rule often settles the rest of its own.
    fn confirm_all(
        &mut self,
        mut candidates: Vec<Candidate<'a>>,
        proving: Duration,
    ) -> Result<(), Error> {
        // The largest gain first, which often leaves nothing of the lesser ones.
        candidates.sort_by_cached_key(|Candidate { harness, forms, .. }| {
            let Occurrence { count, pattern, .. } = &harness.occurrence;
            let gain = forms[0].gain / price_of(0.5) * *count as Price;
            (std::cmp::Reverse(gain), pattern.transform.matched().flat_map(|it| it.ops()).count())
        });
        let place = |it: &Candidate| (it.harness.occurrence.unit, it.harness.occurrence.function);
        let is_retry = proving > QUERY_LIMIT;
        while !candidates.is_empty() && !self.is_late() {
            self.tell(format!("proving and generalizing: {} to go", candidates.len()));
            let waiting = candidates.iter().map(place).collect::<FxHashSet<_>>().len();
            let [least, shares] =
                [self.functions, waiting].map(|count| SHARES_PER_FUNCTION * count as u32);
            let mut places = FxHashSet::default();
            let is_due = |candidate: &mut Candidate| {
                places.len() < rayon::current_num_threads() && places.insert(place(candidate))
            };
            let due: Vec<Candidate> = candidates.extract_if(.., is_due).collect();
            let (found, none) = (self.findings.rules.len(), FxHashMap::default());
            let cegis = Cegis {
                solver: self.solver,
                rules: &self.rules,
                found,
                failures: if is_retry { &none } else { &self.failures },
                proving,
                generalizing: self.time_left() / shares.max(least.min(LEAST_SHARES)),
                deadline: self.deadline,
            };
            let attempts = due.par_iter().with_max_len(1).map(|candidate| cegis.run(candidate));
            let attempts: Vec<_> = attempts.collect::<Result<_, _>>()?;
            for (candidate, attempt) in due.into_iter().zip(attempts) {
                for (shape, count) in attempt.failures {
                    *self.failures.entry(shape).or_default() += count;
                }
                if let Some(finding) = attempt.finding {
                    // Another thread's rule may do the same.
                    let harness = &candidate.harness;
                    if found == self.findings.rules.len()
                        || harness.optimized(&harness.alone()?, &self.rules).1 >= attempt.reached
                    {
                        self.keep(finding)?;
                    }
                } else if let Some(form) = attempt.unproved.filter(|_| !is_retry) {
                    self.unproved.push(Candidate { forms: vec![form], ..candidate });
                }
            }
        }
        Ok(())
    }
}
