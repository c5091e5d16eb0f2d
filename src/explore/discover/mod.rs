//! Finds rules that the optimizer lacks, in the code that it has finished with.

mod appraise;
mod bank;
mod compares;
mod conditions;
mod constants;
mod findings;
mod generalize;
mod harvest;
mod lanes;
mod pair;
mod search;
mod sightings;
mod solve;

use std::time::{Duration, Instant};

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

pub use findings::{Finding, Findings};
pub use pair::rule_of_pair;

use self::appraise::{Appraiser, Form, cheaper};
use self::generalize::Generalizer;
use self::harvest::Pattern;
use self::search::{BANK_SIZES, Search};
use self::sightings::{Sighting, by_frequency, without_numbers};
use super::claim::{Claim, Expr, Proof, Spelled};
use super::{Error, Unit, Workbench, trial};
use crate::cost::{Price, Pricer};
use crate::egraph::RuleIndex;
use crate::pipeline;
use crate::prove::Solver;

/// A rule that takes the solver longer at some width is left less general.
const QUERY_LIMIT: Duration = Duration::from_secs(2);
/// At each depth, this many patterns are searched before the best of what they gave is pursued.
const BATCH_SIZES: [usize; BANK_SIZES.len()] = [1024, 48, 4];
/// The solver may refute this many forms of one pattern.
const MAX_REFUTATIONS: usize = 4;
/// The back end chooses among this many forms.
const MAX_COMPILED: usize = 6;
/// After this many rewrites of one shape have come to nothing, other constants are not tried.
const MAX_DISAPPOINTMENTS: u32 = 3;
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
    bench: &'a Workbench,
    solver: &'a Solver,
    units: &'a [Unit],
    /// Returns whether to go on.
    observer: &'a mut dyn FnMut(Event) -> bool,
    findings: Findings,
    /// The workbench's, and those that have been found.
    rules: RuleIndex,
    disappointments: FxHashMap<[Expr; 2], u32>,
    deadline: Instant,
}

pub fn discover(
    bench: &Workbench,
    solver: &Solver,
    units: &[Unit],
    budget: Duration,
    observer: &mut dyn FnMut(Event) -> bool,
) -> Result<Findings, Error> {
    let (start, rules) = (Instant::now(), RuleIndex::new(bench.rules.set.clone()));
    let (findings, disappointments) = Default::default();
    let mut discovery = Discovery {
        bench,
        solver,
        units,
        observer,
        findings,
        rules,
        disappointments,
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
        findings.rank(trial::try_rules(bench, &rules, units, Some(deadline), &|| {})?);
    }
    Ok(findings)
}

impl<'a> Discovery<'a> {
    fn tell(&mut self, phase: String) {
        (self.observer)(Event::Phase(phase));
    }

    fn is_late(&self) -> bool {
        Instant::now() >= self.deadline
    }

    /// Returns whether the pair gave a rule.
    fn pair(&mut self, index: usize) -> Result<bool, Error> {
        let (bench, unit) = (self.bench, &self.units[index]);
        self.tell(format!("generalizing {}", unit.name));
        let found = if self.is_late() {
            Err("time ran out")
        } else {
            rule_of_pair(bench, self.solver, unit)?
        };
        match found {
            Ok((rule, _))
                if self.findings.rules.iter().any(|known| known.rule.body == rule.body) => {}
            Ok((rule, claim)) => {
                let standings = super::standing::of(
                    bench,
                    &unit.model,
                    &unit.name,
                    &unit.bytes,
                    &["src", "tgt"],
                )?;
                let peer = super::standing::after_peer(
                    bench,
                    &unit.model,
                    &unit.name,
                    &unit.bytes,
                    "src",
                )?;
                let mut finding = Finding::new(
                    rule,
                    &claim.left,
                    format!("{} @src", unit.name),
                    [&standings[0], &standings[1], &peer],
                );
                finding.is_of_pair = true;
                self.keep(finding)?;
            }
            Err(why) => {
                (self.observer)(Event::Notice(format!(
                    "{}: warning: @src and @tgt give no rule: {why}",
                    unit.name
                )));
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
        let mut sightings = self.harvest(sources, Some(self.deadline - budget / 2));
        let harvesting = started.elapsed();
        self.deadline -= (MEASURING.0 * harvesting).clamp(budget / 20, budget.mul_f64(MEASURING.1));
        self.findings.patterns = sightings.len();
        for depth in 0..BANK_SIZES.len() {
            let mut searched = FxHashSet::default();
            loop {
                let known = self.findings.rules.len();
                let new: Vec<&Sighting> = sightings
                    .iter()
                    .filter(|sighting| {
                        searched.insert((
                            &self.units[sighting.unit].model.name,
                            sighting.pattern.clone(),
                        ))
                    })
                    .collect();
                self.search_all(&new, depth)?;
                // What the new rules leave may have more to give.
                if self.findings.rules.len() == known
                    || 10 * harvesting > self.deadline.saturating_duration_since(Instant::now())
                {
                    break;
                }
                sightings = self.harvest(sources, None);
            }
        }
        self.findings.is_exhausted = !self.is_late();
        Ok(())
    }

    fn harvest(&self, sources: &[(usize, usize)], deadline: Option<Instant>) -> Vec<Sighting> {
        let Self { bench, units, rules, .. } = self;
        let patterns = |&(unit, function): &(usize, usize)| {
            if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                return Vec::new();
            }
            let (input, settings) =
                (&units[unit].functions[function], bench.settings(&units[unit], rules));
            let body = pipeline::optimize(input, settings).0;
            harvest::harvest(body.as_ref().unwrap_or(input), settings.model, settings.undef)
        };
        let found: Vec<Vec<Pattern>> = sources.par_iter().with_max_len(1).map(patterns).collect();
        let (mut sightings, mut places) = (Vec::<Sighting>::new(), FxHashMap::default());
        for (&(unit, function), patterns) in sources.iter().zip(found) {
            for pattern in patterns {
                let place = *places
                    .entry((&units[unit].model.name, pattern.clone()))
                    .or_insert(sightings.len());
                if place == sightings.len() {
                    sightings.push(Sighting {
                        pattern,
                        count: 0,
                        unit,
                        function,
                        rules: self.findings.rules.len(),
                    });
                }
                sightings[place].count += 1;
            }
        }
        by_frequency(sightings)
    }

    fn appraiser<'s>(&self, sighting: &'s Sighting) -> Appraiser<'s>
    where
        'a: 's,
    {
        let unit = &self.units[sighting.unit];
        let cpu = unit.functions[sighting.function].traits.cpu.as_deref();
        Appraiser { bench: self.bench, unit, cpu, pattern: &sighting.pattern }
    }

    fn search_all(&mut self, sightings: &[&Sighting], depth: usize) -> Result<(), Error> {
        for (number, batch) in sightings.chunks(BATCH_SIZES[depth]).enumerate() {
            let (done, all) = (number * BATCH_SIZES[depth], sightings.len());
            let mut hits = Vec::new();
            for (index, some) in batch
                .chunks(rayon::current_num_threads() * (BATCH_SIZES[depth] / 64).max(1))
                .enumerate()
            {
                if self.is_late() {
                    return Ok(());
                }
                self.tell(format!(
                    "searching at depth {}: {} of {all} expressions",
                    depth + 1,
                    done + index * some.len()
                ));
                let appraisers: Vec<Appraiser> =
                    some.iter().map(|sighting| self.appraiser(sighting)).collect();
                let look = |appraiser: &Appraiser| {
                    cheaper(appraiser, Search::new(appraiser.pattern).run(depth))
                };
                let found: Vec<_> = appraisers.par_iter().map(look).collect::<Result<_, _>>()?;
                self.findings.searches[depth] += some.len();
                hits.extend(some.iter().zip(found).filter(|hit| !hit.1.is_empty()));
            }
            // The largest gain first, which often leaves nothing of the lesser ones.
            hits.sort_by_cached_key(|(sighting, forms)| {
                let gain = forms[0].gain / Pricer::once(0.5) * sighting.count as Price;
                (std::cmp::Reverse(gain), sighting.pattern.claim.left.ops().count())
            });
            for (sighting, forms) in hits {
                self.tell(format!(
                    "proving and generalizing, after {} of {all} expressions",
                    done + batch.len()
                ));
                if !self.is_late() {
                    self.pursue(sighting, forms, depth)?;
                }
            }
        }
        Ok(())
    }

    /// Whether the rules that have been found leave the pattern's only place as it is.
    fn is_still_there(&self, sighting: &Sighting) -> bool {
        let is_known = sighting.count > 1 || sighting.rules == self.findings.rules.len();
        is_known
            || self
                .harvest(&[(sighting.unit, sighting.function)], None)
                .iter()
                .any(|other| other.pattern == sighting.pattern)
    }

    /// Makes a rule of the best form that is new, right, and better in machine code.
    fn pursue(
        &mut self,
        sighting: &Sighting,
        mut forms: Vec<Form>,
        depth: usize,
    ) -> Result<(), Error> {
        let (appraiser, pattern) = (self.appraiser(sighting), &sighting.pattern);
        let function = appraiser.lift(&[])?.swap_remove(0);
        let reached = appraiser.optimized_price(&function, &self.rules);
        let mut search = None;
        for _ in 0..MAX_REFUTATIONS {
            let is_open = |form: &Expr| {
                self.disappointments
                    .get(&shape(pattern, form))
                    .is_none_or(|&count| count < MAX_DISAPPOINTMENTS)
            };
            let open: Vec<Expr> = forms
                .into_iter()
                .filter(|form| form.price < reached && is_open(&form.expr))
                .map(|form| form.expr)
                .take(MAX_COMPILED)
                .collect();
            if open.is_empty() || !self.is_still_there(sighting) {
                break;
            }
            let standings = appraiser.compile(&open)?;
            let mut ranked: Vec<_> = open.iter().zip(&standings[1..]).collect();
            ranked.sort_by_key(|form| form.1.key());
            let mut counterexamples = Vec::new();
            for (form, standing) in ranked {
                let claim = Claim { right: form.clone(), ..pattern.claim.clone() };
                let proof = if standing.key() < standings[0].key() {
                    claim.prove(self.solver, QUERY_LIMIT)?
                } else {
                    Proof::Unknown
                };
                let serves = |rule: &Spelled| {
                    let rules = with_rule(&self.rules, rule, &self.rules.set.free_name("claim"));
                    rules.is_ok_and(|rules| appraiser.optimized_price(&function, &rules) < reached)
                };
                let generalizer =
                    Generalizer { solver: self.solver, limit: QUERY_LIMIT, serves: &serves };
                match proof {
                    Proof::Refuted(input) => counterexamples.push(input),
                    Proof::Proved
                        if let Some(rule) = generalizer.generalize(&claim, &pattern.kept)? =>
                    {
                        let unit = appraiser.unit;
                        let place =
                            format!("{} @{}", unit.name, unit.functions[sighting.function].name);
                        return self.keep(Finding::new(
                            rule,
                            &claim.left,
                            place,
                            [&standings[0], standing, &appraiser.after_peer()?],
                        ));
                    }
                    _ => *self.disappointments.entry(shape(pattern, form)).or_default() += 1,
                }
            }
            if counterexamples.is_empty() || self.is_late() {
                break;
            }
            let search = search.get_or_insert_with(|| Search::new(pattern));
            counterexamples.into_iter().for_each(|input| search.learn(input));
            forms = cheaper(&appraiser, search.run(depth))?;
        }
        Ok(())
    }
}

fn with_rule(rules: &RuleIndex, rule: &Spelled, name: &str) -> Result<RuleIndex, Error> {
    let mut set = rules.set.clone();
    set.add_source("discovered", rule.text(name).as_bytes())?;
    Ok(RuleIndex::new(set))
}

/// A rewrite without its numbers.
fn shape(pattern: &Pattern, form: &Expr) -> [Expr; 2] {
    [&pattern.claim.left, form].map(without_numbers)
}
