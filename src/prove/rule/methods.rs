//! The ways to decide one formula, the cheapest first.
//!
//! All work is counted in steps, never in seconds, so what is proved is the same on every machine.

use std::time::Duration;

use rustc_hash::FxHashMap;

use crate::prove::smt::{
    Answer, Cases, Kind, Precision, Query, Solver, SolverError, Stopwatch, Term, Terms,
};

/// About how many steps Z3 or a decision diagram takes in a second.
pub const STEPS_PER_SECOND: u64 = 2_000_000;
/// The steps for an attempt that either succeeds soon or not at all.
pub const QUICK_STEPS: u64 = 1_500_000;
/// What a query is taken to cost if it is answered.
const QUERY_STEPS: u64 = 50_000;
/// Z3 does not count all that it does. So it is ended after this long, and twice what its steps should take.
const LEAST_PATIENCE: Duration = Duration::from_secs(10);

/// Asks whether some values of `variables` make `formula` true.
#[derive(Clone, Copy)]
pub struct Question<'a> {
    pub terms: &'a Terms,
    pub variables: &'a [Term],
    pub formula: Term,
}

impl Question<'_> {
    fn ask(self, solver: &Solver, precision: Precision, steps: u64) -> Result<Answer, SolverError> {
        let show = if precision == Precision::Exact { self.variables.into() } else { Vec::new() };
        let query = Query { show, steps: Some(steps), ..Query::of(self.formula, precision) };
        solver.check(self.terms, &query, patience(steps))
    }
}

fn patience(steps: u64) -> Duration {
    LEAST_PATIENCE + Duration::from_secs(2 * steps / STEPS_PER_SECOND)
}

pub struct Methods<'a> {
    shared: &'a Solver,
    /// The steps that Z3 takes depend on what its process was asked before.
    own: Solver,
    /// The last to succeed is the first, since one rule's formulas are alike.
    precisions: [Precision; 4],
    splits_first: bool,
    /// Diagrams are of no use for floats, or where it depends on the addresses which bytes a formula reads.
    pub needs_solver: bool,
    /// Whether the clock has ended a query, and not its steps.
    pub was_late: bool,
}

impl<'a> Methods<'a> {
    pub fn new(shared: &'a Solver) -> Self {
        let precisions = [
            Precision::Uninterpreted,
            Precision::Arithmetic { signed: false },
            Precision::Arithmetic { signed: true },
            Precision::Exact,
        ];
        let (splits_first, needs_solver, was_late) = Default::default();
        Self { shared, own: shared.another(), precisions, splits_first, needs_solver, was_late }
    }

    /// For a formula so small that Z3 is sure to decide it as it stands.
    pub fn directly(&mut self, question: Question) -> Result<Answer, SolverError> {
        question.ask(self.shared, Precision::Exact, QUICK_STEPS)
    }

    pub fn by_diagrams(question: Question, steps: &mut u64) -> Result<Answer, SolverError> {
        let Question { terms, variables, formula } = question;
        let fallback = &mut |_, _: &mut u64| Ok(Answer::Unknown);
        Cases { terms, variables, fuel: steps, fallback }.decide(formula)
    }

    pub fn decide(&mut self, question: Question, steps: &mut u64) -> Result<Answer, SolverError> {
        let Question { terms, variables, formula } = question;
        let formula = with_shifts_outside_products(terms, formula);
        let question = Question { formula, ..question };
        if self.needs_solver {
            return self.ask(question, Precision::Exact, *steps, steps);
        }
        // Half is kept for the solver.
        let mut half = *steps / 2;
        *steps -= half;
        let mut answer = Self::by_diagrams(question, &mut half)?;
        *steps += half;
        for splits in [self.splits_first, !self.splits_first] {
            if answer != Answer::Unknown {
                return Ok(answer);
            }
            self.splits_first = splits;
            let fallback = &mut |formula, steps: &mut u64| {
                self.try_quickly(Question { formula, ..question }, steps)
            };
            answer = match splits {
                true => Cases { terms, variables, fuel: steps, fallback }.decide(formula)?,
                false => fallback(formula, steps)?,
            };
        }
        match answer {
            Answer::Unknown => self.ask(question, Precision::Exact, *steps, steps),
            answer => Ok(answer),
        }
    }

    fn try_quickly(&mut self, question: Question, steps: &mut u64) -> Result<Answer, SolverError> {
        for index in 0..self.precisions.len() {
            let precision = self.precisions[index];
            match self.ask(question, precision, QUICK_STEPS.min(*steps / 2), steps)? {
                Answer::Unknown => {}
                Answer::Possible(_) if precision != Precision::Exact => {}
                answer => {
                    self.precisions[..=index].rotate_right(1);
                    return Ok(answer);
                }
            }
        }
        Ok(Answer::Unknown)
    }

    fn ask(
        &mut self,
        question: Question,
        precision: Precision,
        granted: u64,
        steps: &mut u64,
    ) -> Result<Answer, SolverError> {
        if granted < QUERY_STEPS {
            return Ok(Answer::Unknown);
        }
        let watch = Stopwatch::start();
        let answer = question.ask(&self.own, precision, granted)?;
        self.was_late |= answer == Answer::Unknown && watch.elapsed() >= patience(granted);
        *steps -= if answer == Answer::Unknown { granted } else { QUERY_STEPS };
        Ok(answer)
    }
}

/// The same formula, with `a * b` as `(u * b) << n` where its own test finds `a` to be `u << n`.
/// No method sees through a product whose shift has moved from one factor to the other.
fn with_shifts_outside_products(t: &Terms, formula: Term) -> Term {
    let cone = t.cone(&[formula], |_| false);
    let both_ways = |kind| {
        let terms = cone.iter().filter(move |&&term| t.kind(term) == kind);
        terms.flat_map(|&term| [0, 1].map(|at| (term, t.args(term)[at], t.args(term)[1 - at])))
    };
    let mut products = FxHashMap::default();
    for (test, factor, shift) in both_ways(Kind::Eq).filter(|it| t.kind(it.2) == Kind::Shl) {
        let args = t.args(shift);
        for (product, _, other) in both_ways(Kind::Mul).filter(|it| it.1 == factor) {
            let shifted = t.binary(Kind::Shl, t.binary(Kind::Mul, args[0], other), args[1]);
            products.insert(product, t.ite(test, shifted, product));
        }
    }
    t.substitute(formula, &products)
}
