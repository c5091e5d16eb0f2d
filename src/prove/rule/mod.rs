//! Proves rewrite rules: at every width at once where it can, and else at one width after another.

mod algebra;
mod claim;
mod float;
mod instance;
mod lanes;
mod masked;
mod memory;
mod methods;
mod pointer;
mod trip;
mod verdict;

pub use verdict::RuleVerdict;

use std::time::Duration;

use super::DEFAULT_TIMEOUT;
use super::smt::{Answer, Solver, SolverError};
use crate::ir::{FloatKind, Op};
use crate::rules::{Domain, FORMATS, LANE_COUNTS, Rule, TypeRule, Widths};
pub use claim::check_claim;
use instance::{Instance, only_width};
use methods::{Methods, QUICK_STEPS, STEPS_PER_SECOND};

/// Up to this width Z3 is asked first. That checks the other methods, and finds small counterexamples.
const NARROW: u32 = 4;
/// A rule is not called proved without these.
const COMMON: [u32; 4] = [8, 16, 32, 64];
/// The further widths, the most useful first, and the steps for each group as a whole. Only a
/// limit above the default gives more.
const FURTHER: [(&str, u64); 5] = [
    ("i5-i7", 4 * QUICK_STEPS),
    ("i24 i40 i48 i56", 8 * QUICK_STEPS),
    ("i128", 8 * QUICK_STEPS),
    ("i9-i33 i65", 2 * QUICK_STEPS),
    ("i34-i127", QUICK_STEPS),
];
const ANY_WIDTH_STEPS: u64 = QUICK_STEPS;
const MAX_WIDTH_CHOICES: usize = 20_000;

/// An embedded rule must be proved at the widths that it has, and any other is at as many as can be.
/// `limit` gives the steps for each choice of common widths.
pub fn check_rule(
    solver: &Solver,
    rule: &Rule,
    limit: Duration,
) -> Result<RuleVerdict, SolverError> {
    if let Some(verdict) = algebra::check(rule) {
        return Ok(verdict);
    }
    let steps = (limit.as_secs_f64() * STEPS_PER_SECOND as f64) as u64;
    let mut methods = Methods::new(solver);
    methods.needs_solver = rule.left.count(Op::LOAD) > 0 || rule.has_floats() || rule.moves_lanes;
    let mut proof = Proof { rule, methods, steps, proved: Widths::NONE, applies: false };
    match proof.run() {
        Ok(()) if proof.applies => Ok(RuleVerdict::Proved(proof.proved)),
        Ok(()) if proof.proved == Widths::ALL => Ok(RuleVerdict::NeverApplies),
        Ok(()) => {
            let why = "its conditions hold at no width that was checked";
            Ok(RuleVerdict::Unknown(proof.proved, why.into()))
        }
        Err(Stop::Undecided(why)) => Ok(RuleVerdict::Unknown(proof.proved, why)),
        Err(Stop::Verdict(verdict)) => Ok(verdict),
        Err(Stop::Solver(error)) => Err(error),
    }
}

enum Stop {
    Undecided(String),
    Verdict(RuleVerdict),
    Solver(SolverError),
}

impl From<SolverError> for Stop {
    fn from(error: SolverError) -> Self {
        Self::Solver(error)
    }
}

struct Proof<'a> {
    rule: &'a Rule,
    methods: Methods<'a>,
    /// For each choice of common widths.
    steps: u64,
    proved: Widths,
    /// Whether its conditions may hold at some width that was checked.
    applies: bool,
}

impl Proof<'_> {
    fn run(&mut self) -> Result<(), Stop> {
        let rule = self.rule;
        let free = rule.types.iter().filter(|&&domain| domain == Domain::Int).count();
        let narrow = if free > 3 { 1 } else { NARROW };
        self.extend((1..=narrow).collect(), None)?;
        let goal = if rule.shipped { rule.widths } else { Widths::ALL };
        if free == 0 || (goal == Widths::ALL && self.holds_at_any_width()?) {
            self.proved = Widths::ALL;
            return Ok(());
        }
        let mut undecided = None;
        for width in COMMON.into_iter().filter(|&width| goal.contains(width)) {
            // After one failure, a counterexample is more likely than a proof, and takes less to find.
            let shared = undecided.is_some().then_some(self.steps.min(4 * QUICK_STEPS));
            match self.extend([width].into_iter().collect(), shared) {
                Err(Stop::Undecided(why)) => undecided = undecided.or(Some(why)),
                other => other?,
            }
        }
        if rule.shipped && undecided.is_none() {
            return self.extend(goal, None);
        }
        for (group, steps) in FURTHER {
            let factor = self.steps.div_ceil(DEFAULT_TIMEOUT.as_secs() * STEPS_PER_SECOND).max(1);
            let steps =
                if undecided.is_some() { self.steps.min(QUICK_STEPS) } else { steps * factor };
            match self.extend(group.parse().expect("these are widths"), Some(steps)) {
                Err(Stop::Undecided(_)) => break,
                other => other?,
            }
        }
        undecided.map_or(Ok(()), |why| Err(Stop::Undecided(why)))
    }

    fn holds_at_any_width(&mut self) -> Result<bool, Stop> {
        if self.methods.needs_solver {
            return Ok(false);
        }
        let instance = Instance::new(self.rule, self.rule.types.iter().copied().map(only_width), 1);
        let mut steps = ANY_WIDTH_STEPS;
        let Some(claims) = &instance.claims else { return Ok(false) };
        for claim in claims {
            match Methods::by_diagrams(instance.question(claim.violated), &mut steps)? {
                Answer::Impossible => {}
                Answer::Possible(values) => {
                    self.check(instance.widths_in(&values), &mut steps)?;
                    return Ok(false);
                }
                Answer::Unknown => return Ok(false),
            }
            self.applies = self.applies
                || Methods::by_diagrams(instance.question(claim.premise), &mut steps)?
                    != Answer::Impossible;
        }
        Ok(true)
    }

    /// Adds all of `more` to the widths that are proved, or none. With `shared`, that is the steps for all.
    fn extend(&mut self, more: Widths, mut shared: Option<u64>) -> Result<(), Stop> {
        let all: Widths = self.proved.iter().chain(more.iter()).collect();
        let choices = width_choices(self.rule, all)
            .ok_or_else(|| Stop::Undecided("it has too many independent types".into()))?;
        for widths in choices {
            let is_proved = |(&domain, &width): (&Domain, &u32)| {
                domain != Domain::Int || self.proved.contains(width)
            };
            if self.proved == Widths::NONE || !self.rule.types.iter().zip(&widths).all(is_proved) {
                self.check(widths, shared.as_mut().unwrap_or(&mut { self.steps }))?;
            }
        }
        self.proved = all;
        Ok(())
    }

    fn check(&mut self, widths: Vec<u32>, steps: &mut u64) -> Result<(), Stop> {
        let counts = if self.rule.moves_lanes { &LANE_COUNTS[..] } else { &[1] };
        counts.iter().try_for_each(|&lanes| self.check_with_lanes(&widths, lanes.into(), steps))
    }

    fn check_with_lanes(
        &mut self,
        widths: &[u32],
        lanes: usize,
        steps: &mut u64,
    ) -> Result<(), Stop> {
        let computed = self.rule.types.iter().zip(widths);
        let computed = computed
            .filter(|pair| matches!(pair.0, Domain::Int | Domain::Width(_) | Domain::Float(_)));
        let widest = computed.map(|pair| *pair.1).max().unwrap_or(1);
        let undecided = || Stop::Undecided(format!("the solver ran out of steps at i{widest}"));
        let instance = Instance::new(self.rule, widths.iter().copied().map(Some), lanes);
        for claim in instance.claims.clone().ok_or_else(undecided)? {
            let question = instance.question(claim.violated);
            self.methods.was_late = false;
            let mut answer = Answer::Unknown;
            if widest <= NARROW {
                answer = self.methods.directly(question)?;
            }
            if answer == Answer::Unknown {
                answer = self.methods.decide(question, steps)?;
            }
            match answer {
                Answer::Impossible => {}
                Answer::Possible(values) => {
                    let lines = instance.counterexample(&claim, &values);
                    return Err(Stop::Verdict(RuleVerdict::Refuted(lines)));
                }
                Answer::Unknown if self.methods.was_late => {
                    return Err(Stop::Verdict(RuleVerdict::late()));
                }
                Answer::Unknown => return Err(undecided()),
            }
            self.applies = self.applies
                || self.methods.decide(instance.question(claim.premise), steps)?
                    != Answer::Impossible;
        }
        Ok(())
    }
}

/// Each way to give the rule's types widths, the narrowest first. `None` if there are too many.
fn width_choices(rule: &Rule, widths: Widths) -> Option<Vec<Vec<u32>>> {
    let mut choices = vec![Vec::new()];
    for &domain in &rule.types {
        let options: Vec<u32> = match only_width(domain) {
            Some(width) => vec![width],
            None if domain == Domain::Int => widths.iter().collect(),
            None => FORMATS.map(FloatKind::bits).into(),
        };
        let extend =
            |start: Vec<u32>| options.iter().map(move |&width| [&start[..], &[width]].concat());
        let is_possible =
            |chosen: &Vec<u32>| rule.type_rules.iter().all(|&it| may_hold(it, chosen));
        let extended = choices.into_iter().flat_map(extend).filter(is_possible);
        choices = extended.take(MAX_WIDTH_CHOICES + 1).collect();
        if choices.len() > MAX_WIDTH_CHOICES {
            return None;
        }
    }
    choices.sort_by_key(|chosen| chosen.iter().sum::<u32>());
    Some(choices)
}

/// `chosen` has the widths of the first few types.
fn may_hold(demand: TypeRule, chosen: &[u32]) -> bool {
    let last = match demand {
        TypeRule::Narrower(one, other) | TypeRule::SameWidth(one, other) => one.max(other),
        TypeRule::AtLeastTwoBits(ty) | TypeRule::MultipleOf(ty, _) => ty,
    };
    last.index() >= chosen.len() || demand.holds(|ty| chosen[ty.index()])
}
