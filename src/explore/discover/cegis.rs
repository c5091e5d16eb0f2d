//! Counterexample-guided synthesis: proves the forms that a search has suggested for a pattern, gives
//! each counterexample back to the search, and makes a rule of the best form that is right.

use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use super::evaluate::{Form, Harness, cheaper};
use super::findings::Finding;
use super::generalize::Generalizer;
use super::harvest::is_small;
use super::occurrences::without_numbers;
use super::search::Search;
use crate::cost::Price;
use crate::egraph::RuleIndex;
use crate::explore::Error;
use crate::explore::transform::{Expr, Proof, Spelled, Transform, Typing};
use crate::ir::Function;
use crate::prove::Solver;

/// The solver may refute this many forms of one pattern.
const MAX_REFUTATIONS: usize = 4;
/// The back end chooses among this many forms, at the first depth and beyond.
const MAX_COMPILED: [usize; 2] = [6, 16];
/// After this many rewrites of one shape have come to nothing, other constants are not tried.
const MAX_FAILURES: u32 = 3;

/// A rewrite without its numbers, and with the tests that it is given.
pub type Shape = Vec<Expr>;

/// A pattern with forms that the cost model prefers, the cheapest first.
pub struct Candidate<'a> {
    pub harness: Harness<'a>,
    pub forms: Vec<Form>,
    pub depth: usize,
}

#[derive(Default)]
pub struct Attempt {
    pub finding: Option<Finding>,
    /// What the rules so far make of the pattern alone.
    pub reached: Price,
    /// The shapes that came to nothing, each with how much that counts.
    pub failures: Vec<(Shape, u32)>,
    /// A form that is better, but on which the solver ran out of time.
    pub unproved: Option<Form>,
}

pub struct Cegis<'a> {
    pub solver: &'a Solver,
    pub rules: &'a RuleIndex,
    /// How many of the rules have been found.
    pub found: usize,
    pub failures: &'a FxHashMap<Shape, u32>,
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

fn shape(transform: &Transform) -> Shape {
    transform.matched().chain([&transform.right]).map(without_numbers).collect()
}

impl Cegis<'_> {
    /// Makes a rule of the best form that is new, right, and better in machine code.
    pub fn run(&self, Candidate { harness, forms, depth }: &Candidate) -> Result<Attempt, Error> {
        let Harness { unit, input, ref occurrence, .. } = *harness;
        let (pattern, mut forms, alone) = (&occurrence.pattern, forms.clone(), harness.alone()?);
        let reached = harness.optimized(&alone, self.rules).1;
        let optimized_with = |rule: &Spelled, function: &Function| {
            let rules = with_rule(self.rules, rule, &self.rules.set.free_name("trial")).ok()?;
            Some(harness.optimized(function, &rules))
        };
        let mut attempt = Attempt { reached, ..Attempt::default() };
        let transform_of = |form: &Form| pattern.transform.to(form.expr.clone());
        // A rule for one small function is judged by what it does there.
        let is_in_place = occurrence.count == 1 && is_small(input);
        let is_open = |form: &Form| {
            let count = self.failures.get(&shape(&transform_of(form)));
            (is_in_place || form.price < reached) && count.is_none_or(|&count| count < MAX_FAILURES)
        };
        // A rule that has been found since may have removed its only occurrence.
        let may_be_gone = occurrence.count == 1 && occurrence.rules != self.found;
        if !forms.iter().any(is_open) || may_be_gone && !harness.survives(self.rules) {
            return Ok(attempt);
        }
        let place = is_in_place.then(|| harness.optimized(input, self.rules));
        let (mut search, mut before) = (None, None);
        for _ in 0..MAX_REFUTATIONS {
            forms.retain(is_open);
            forms.truncate(MAX_COMPILED[usize::from(*depth > 0)]);
            let with_effect = |form: Form| {
                let Some((_, price)) = place else { return Some((form, None)) };
                let effect = optimized_with(&transform_of(&form).spell(Typing::Pinned)?, input)?;
                (effect.1 < price).then_some((form, Some(effect)))
            };
            let open: Vec<_> = forms.into_iter().filter_map(with_effect).collect();
            if open.is_empty() {
                break;
            }
            let exprs: Vec<Expr> = open.iter().map(|form| form.0.expr.clone()).collect();
            let standings = harness.compile(&exprs)?;
            let mut ranked: Vec<_> = open.into_iter().zip(&standings[1..]).collect();
            ranked.sort_by_key(|form| form.1.key());
            let mut counterexamples = Vec::new();
            for ((form, effect), standing) in ranked {
                let transform = transform_of(&form);
                if standing.key() >= standings[0].key() {
                    attempt.failures.push((shape(&transform), 1));
                    continue;
                }
                if counterexamples.iter().any(|input| transform.fails_on(input)) {
                    continue;
                }
                match transform.prove(self.solver, self.proving)? {
                    Proof::Proved => {}
                    Proof::Refuted(input) => {
                        counterexamples.push(input);
                        continue;
                    }
                    // The other forms are seldom easier, and a worse one would hide this one.
                    Proof::Unknown => {
                        attempt.failures.push((shape(&transform), MAX_FAILURES));
                        return Ok(Attempt { unproved: Some(form), ..attempt });
                    }
                }
                if let Some(((old, _), (new, _))) = place.as_ref().zip(effect.as_ref()) {
                    if before.is_none() {
                        before = Some(harness.rank_in_place(old)?);
                    }
                    if Some(harness.rank_in_place(new)?) >= before {
                        attempt.failures.push((shape(&transform), 1));
                        continue;
                    }
                }
                let (subject, goal) = effect.map_or((&alone, reached - 1), |it| (input, it.1));
                let generalizer = Generalizer {
                    solver: self.solver,
                    deadline: self.deadline.min(Instant::now() + self.generalizing),
                    serves: &|rule| optimized_with(rule, subject).is_some_and(|it| it.1 <= goal),
                };
                let Some(rule) = generalizer.generalize(&transform, &pattern.kept)? else {
                    attempt.failures.push((shape(&transform), 1));
                    continue;
                };
                let standings = [&standings[0], standing, &harness.after_peer()?];
                let place = format!("{} @{}", unit.name, input.name);
                let finding = Finding::new(rule, &transform.left, place, standings);
                return Ok(Attempt { finding: Some(finding), ..attempt });
            }
            if counterexamples.is_empty() || Instant::now() >= self.deadline {
                break;
            }
            let search = search.get_or_insert_with(|| Search::new(pattern));
            counterexamples.into_iter().for_each(|input| search.learn(input));
            forms = cheaper(harness, search.run(*depth))?;
        }
        Ok(attempt)
    }
}
