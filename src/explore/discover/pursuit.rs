//! Makes a rule of the forms that a search has suggested for a pattern.

use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use super::QUERY_LIMIT;
use super::appraise::{Appraiser, Form, cheaper};
use super::findings::Finding;
use super::generalize::Generalizer;
use super::harvest::is_small;
use super::search::Search;
use super::sightings::{Sighting, remaining, without_numbers};
use crate::cost::Price;
use crate::driver;
use crate::egraph::RuleIndex;
use crate::explore::claim::{Claim, Expr, Proof, Spelled, Typing};
use crate::explore::{Error, Unit, Workbench};
use crate::ir::Function;
use crate::prove::Solver;

/// The solver may refute this many forms of one pattern.
const MAX_REFUTATIONS: usize = 4;
/// The back end chooses among this many forms, at the first depth and beyond.
const MAX_COMPILED: [usize; 2] = [6, 16];
/// After this many rewrites of one shape have come to nothing, other constants are not tried.
const MAX_DISAPPOINTMENTS: u32 = 3;

/// A rewrite without its numbers, and with the tests that it is given.
pub type Shape = Vec<Expr>;

/// A pattern with forms that the cost model prefers, the cheapest first.
pub struct Lead {
    pub sighting: Sighting,
    pub forms: Vec<Form>,
    pub depth: usize,
}

#[derive(Default)]
pub struct Catch {
    pub finding: Option<Finding>,
    /// What the rules so far make of the pattern alone.
    pub reached: Price,
    /// The shapes that came to nothing, each with how much that counts.
    pub disappointments: Vec<(Shape, u32)>,
    /// A form that is better, but on which the solver ran out of time.
    pub unproved: Option<Form>,
}

pub struct Pursuit<'a> {
    pub bench: &'a Workbench,
    pub solver: &'a Solver,
    pub units: &'a [Unit],
    pub rules: &'a RuleIndex,
    /// How many of the rules have been found.
    pub found: usize,
    pub disappointments: &'a FxHashMap<Shape, u32>,
    /// The time for a form's proof, and for generalizing it.
    pub proving: Duration,
    pub generalizing: Duration,
    pub deadline: Instant,
}

pub fn with_rule(rules: &RuleIndex, rule: &Spelled, name: &str) -> Result<RuleIndex, Error> {
    let mut set = rules.set.clone();
    set.add_source("discovered", rule.text(name).as_bytes())?;
    set.allow([rule.rule.widths].into_iter());
    Ok(RuleIndex::new(set))
}

fn shape(claim: &Claim) -> Shape {
    claim.matched().chain([&claim.right]).map(without_numbers).collect()
}

impl Pursuit<'_> {
    fn optimized(&self, unit: &Unit, input: &Function, rules: &RuleIndex) -> (Function, Price) {
        let (body, report) = driver::optimize(input, self.bench.settings(unit, rules));
        (body.unwrap_or_else(|| input.clone()), report.after.price)
    }

    fn with(&self, unit: &Unit, input: &Function, rule: &Spelled) -> Option<(Function, Price)> {
        let rules = with_rule(self.rules, rule, &self.rules.set.free_name("claim")).ok()?;
        Some(self.optimized(unit, input, &rules))
    }

    /// Whether the rules that have been found leave the pattern's only place as it is.
    fn is_still_there(&self, sighting: &Sighting) -> bool {
        let unit = &self.units[sighting.unit];
        sighting.count > 1
            || sighting.rules == self.found
            || remaining(&unit.functions[sighting.function], self.bench.settings(unit, self.rules))
                .iter()
                .any(|other| other.pattern == sighting.pattern)
    }

    /// Of a sighting's function with this body. Less is better.
    fn standing(
        &self,
        sighting: &Sighting,
        body: &Function,
    ) -> Result<(Option<Vec<i64>>, usize), Error> {
        let unit = &self.units[sighting.unit];
        let listing = self.bench.compile_some(unit, &unit.only(sighting.function, Some(body)))?;
        let rank = listing.counts(&body.name).map(|counts| counts.rank(&unit.model.machine));
        Ok((rank, body.insts().count()))
    }

    /// Makes a rule of the best form that is new, right, and better in machine code.
    pub fn run(&self, Lead { sighting, forms, depth }: &Lead) -> Result<Catch, Error> {
        let appraiser = Appraiser::new(self.bench, self.units, sighting);
        let (unit, pattern, mut forms) = (appraiser.unit, &sighting.pattern, forms.clone());
        let (alone, input) = (appraiser.alone()?, &unit.functions[sighting.function]);
        let reached = appraiser.optimized_price(&alone, self.rules);
        let mut catch = Catch { reached, ..Catch::default() };
        let claim_of = |form: &Form| Claim { right: form.expr.clone(), ..pattern.claim.clone() };
        // A rule for one small function is judged by what it does there.
        let is_in_place = sighting.count == 1 && is_small(input);
        let is_open = |form: &Form| {
            let count = self.disappointments.get(&shape(&claim_of(form)));
            (is_in_place || form.price < reached)
                && count.is_none_or(|&count| count < MAX_DISAPPOINTMENTS)
        };
        if !forms.iter().any(is_open) || !self.is_still_there(sighting) {
            return Ok(catch);
        }
        let place = is_in_place.then(|| self.optimized(unit, input, self.rules));
        let (mut search, mut before) = (None, None);
        for _ in 0..MAX_REFUTATIONS {
            forms.retain(is_open);
            forms.truncate(MAX_COMPILED[usize::from(*depth > 0)]);
            let with_effect = |form: Form| {
                let Some((_, price)) = place else { return Some((form, None)) };
                let effect = self.with(unit, input, &claim_of(&form).spell(Typing::Pinned)?)?;
                (effect.1 < price).then_some((form, Some(effect)))
            };
            let open: Vec<_> = forms.into_iter().filter_map(with_effect).collect();
            if open.is_empty() {
                break;
            }
            let exprs: Vec<Expr> = open.iter().map(|form| form.0.expr.clone()).collect();
            let standings = appraiser.compile(&exprs)?;
            let mut ranked: Vec<_> = open.into_iter().zip(&standings[1..]).collect();
            ranked.sort_by_key(|form| form.1.key());
            let mut counterexamples = Vec::new();
            for ((form, effect), standing) in ranked {
                let claim = claim_of(&form);
                if standing.key() >= standings[0].key() {
                    catch.disappointments.push((shape(&claim), 1));
                    continue;
                }
                if counterexamples.iter().any(|input| claim.fails_on(input)) {
                    continue;
                }
                match claim.prove(self.solver, self.proving)? {
                    Proof::Proved => {}
                    Proof::Refuted(input) => {
                        counterexamples.push(input);
                        continue;
                    }
                    // The other forms are seldom easier, and a worse one would hide this one.
                    Proof::Unknown => {
                        catch.disappointments.push((shape(&claim), MAX_DISAPPOINTMENTS));
                        return Ok(Catch { unproved: Some(form), ..catch });
                    }
                }
                if let Some(((old, _), (new, _))) = place.as_ref().zip(effect.as_ref()) {
                    if before.is_none() {
                        before = Some(self.standing(sighting, old)?);
                    }
                    if Some(self.standing(sighting, new)?) >= before {
                        catch.disappointments.push((shape(&claim), 1));
                        continue;
                    }
                }
                let (subject, goal) = effect.map_or((&alone, reached - 1), |it| (input, it.1));
                let generalizer = Generalizer {
                    solver: self.solver,
                    limit: QUERY_LIMIT,
                    deadline: self.deadline.min(Instant::now() + self.generalizing),
                    serves: &|rule| self.with(unit, subject, rule).is_some_and(|it| it.1 <= goal),
                };
                let Some(rule) = generalizer.generalize(&claim, &pattern.kept)? else {
                    catch.disappointments.push((shape(&claim), 1));
                    continue;
                };
                let standings = [&standings[0], standing, &appraiser.after_peer()?];
                let finding = Finding::new(
                    rule,
                    &claim.left,
                    format!("{} @{}", unit.name, input.name),
                    standings,
                );
                return Ok(Catch { finding: Some(finding), ..catch });
            }
            if counterexamples.is_empty() || Instant::now() >= self.deadline {
                break;
            }
            let search = search.get_or_insert_with(|| Search::new(pattern));
            counterexamples.into_iter().for_each(|input| search.learn(input));
            forms = cheaper(&appraiser, search.run(*depth))?;
        }
        Ok(catch)
    }
}
