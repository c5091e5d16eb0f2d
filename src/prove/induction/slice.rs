//! Proves a claim about a large function from the small part of it that is near the claim.
//!
//! Facts that are left out, and terms that are taken as variables, only make a proof harder to find.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::Duration;

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::align::Time;
use super::counters::Counters;
use super::facts::{Facts, Known, conjuncts};
use super::polynomial::are_equal;
use crate::prove::smt::{Answer, Kind, Node, Precision, Query, Term, Terms, Witnesses};
use crate::prove::{Session, Stop};

/// How far a slice reaches, and how many terms it may have.
#[derive(Clone, Copy)]
struct Extent {
    radius: u32,
    size: usize,
    /// It looks inside nothing but connectives, which is enough for most claims about paths and poison.
    only_logic: bool,
}

/// The slices to try, in turn.
const SLICES: [Extent; 7] = {
    const fn within(radius: u32, size: usize) -> Extent {
        Extent { radius, size, only_logic: false }
    }
    let logic = Extent { only_logic: true, ..within(40, 1500) };
    [
        within(0, 120),
        within(1, 200),
        logic,
        within(2, 400),
        within(4, 1000),
        within(10, 3000),
        within(1000, 20_000),
    ]
};
/// With sums this wide, a query on bit-vectors gets this long before one on integers is tried.
const HEAD_START: Duration = Duration::from_millis(40);
const WIDE_BITS: u32 = 32;
/// The local search gets so many steps for each term of a slice, up to so many terms.
const STEPS_PER_TERM: usize = 2;
const MAX_SEARCHED: usize = 1000;
/// Once exact products and floats have timed out so often, only the hardest tries get them.
const MAX_EXACT_MISSES: u32 = 4;
const LAST_CONDITIONS: usize = 3;
/// A fact is about the terms this far below its top, and about this many at most.
const FACT_DEPTH: u32 = 4;
const FACT_TERMS: usize = 32;

/// How hard to try.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Effort {
    slices: usize,
    limit: Duration,
}

impl Effort {
    /// For a claim that may follow without the solver.
    pub const NONE: Self = Self { slices: 0, limit: Duration::ZERO };
    /// For a claim that may need no more than its own terms.
    pub const LEAST: Self = Self { slices: 1, limit: Duration::from_millis(100) };
    /// For a claim that may well be false, and that the proof can do without.
    pub const LOW: Self = Self { slices: 4, limit: Duration::from_millis(300) };
    /// The same for one that may rest on facts that are further off.
    pub const WIDE: Self = Self { slices: 5, ..Self::LOW };
    pub const FAIR: Self = Self { slices: 5, limit: Duration::from_secs(1) };
    pub const FULL: Self = Self { slices: SLICES.len(), limit: Duration::from_secs(4) };
}

/// That `goal` is true wherever the assumptions and the facts before `time` are.
pub struct Claim {
    pub assumptions: Vec<Term>,
    pub goal: Term,
    pub time: Time,
}

pub struct Prover<'a> {
    pub session: Session<'a>,
    pub facts: Facts,
    pub counters: Counters,
    /// The terms that both sides compute. A proof seldom needs to look inside them.
    pub shared: FxHashSet<Term>,
    /// The terms of the last slice that failed.
    pub failed_terms: Vec<Term>,
    tops: FxHashMap<Term, Top>,
    witnesses: Witnesses,
    exact_misses: u32,
    /// The solver's answer to each query, by its formulas and opaque terms, with the time that it had.
    answers: FxHashMap<[Vec<Term>; 2], (Answer, Duration)>,
}

/// The top of a fact: the terms there, and those of them whose operands are there too.
#[derive(Default)]
struct Top {
    terms: Vec<Term>,
    inner: Vec<Term>,
}

impl Top {
    fn of(t: &Terms, fact: Term) -> Self {
        let (mut top, mut level) = (Self { terms: vec![fact], inner: Vec::new() }, vec![fact]);
        for _ in 0..FACT_DEPTH {
            for mut term in std::mem::take(&mut level) {
                if let Some(inner) = t.negated(term) {
                    top.inner.push(std::mem::replace(&mut term, inner));
                    top.terms.push(term);
                }
                if top.terms.len() < FACT_TERMS && !t.is_label(term) {
                    top.inner.push(term);
                    let is_new = |arg: &Term| t.value(*arg).is_none() && !top.terms.contains(arg);
                    let new: Vec<Term> = t.args(term).into_iter().filter(is_new).collect();
                    top.terms.extend(&new);
                    level.extend(new);
                }
            }
        }
        top
    }
}

/// A product fits if its factors together have fewer bits than it. That holds of an uninterpreted product too.
fn has_small_factors(t: &Terms, product: Term) -> Term {
    let factors = t.args(product);
    let width = t.width(factors[0]);
    let has_at_most = |factor, bits: u32| t.less(false, factor, t.like(factor, 1 << bits));
    let splits = (0..width).step_by(width.div_ceil(16) as usize);
    t.any(splits.map(|bits| {
        t.and(has_at_most(factors[0], bits), has_at_most(factors[1], width - 1 - bits))
    }))
}

/// The facts that a slice may draw on: each as a formula, with the claim in it and its distance.
struct Premises<'a> {
    known: Known<'a>,
    facts: Vec<(Term, Term, u32)>,
    about: FxHashMap<Term, Vec<usize>>,
}

impl<'a> Prover<'a> {
    pub fn new(session: Session<'a>, facts: Facts, counters: Counters) -> Self {
        let (shared, failed_terms, tops, witnesses, answers) = Default::default();
        let exact_misses = 0;
        Self {
            session,
            facts,
            counters,
            shared,
            failed_terms,
            tops,
            witnesses,
            exact_misses,
            answers,
        }
    }

    /// What follows without the solver where `reach` holds.
    pub fn known(&self, reach: Term, time: Time) -> Known<'a> {
        Known::new(self.session.t, &self.facts, &[reach], time)
    }

    pub fn prove(&mut self, claim: &Claim, effort: Effort) -> Result<bool, Stop> {
        let t = self.session.t;
        let is_stated = |&guard: &Term| {
            guard == Term::FALSE || self.facts.states(guard, claim.goal, claim.time)
        };
        if claim.goal == Term::TRUE
            || claim.assumptions.contains(&claim.goal)
            || claim.assumptions.iter().any(is_stated)
        {
            return Ok(true);
        }
        self.session.time_left()?;
        let mut known = Known::new(t, &self.facts, &claim.assumptions, claim.time);
        let mut open = conjuncts(t, claim.goal);
        open.retain(|&part| known.value(part) != Some(true));
        open.retain(|&part| match t.node(part) {
            Node { kind: Kind::Eq, args, .. } => {
                !are_equal(t, &mut known, &self.counters, [args[0], args[1]])
            }
            _ => true,
        });
        if known.is_contradictory || open.is_empty() {
            return Ok(true);
        }
        if effort.slices == 0 {
            return Ok(false);
        }
        // Where the claim is that a path is impossible, its last conditions are what is in question.
        let assumptions = claim.assumptions.iter().filter(|_| open.contains(&Term::FALSE));
        let conditions = assumptions.flat_map(|&term| conjuncts(t, term));
        let roots: Vec<Term> = conditions.k_largest(LAST_CONDITIONS).collect();
        let mut premises = self.premises(known, claim.time);
        let mut attempt =
            |goal| self.widen(&[&roots[..], &[t.not(goal)]].concat(), &mut premises, effort);
        match attempt(t.all(open.iter().copied()))? {
            Answer::Unknown if open.len() > 1 && effort.limit >= Effort::FAIR.limit => open
                .into_iter()
                .try_fold(true, |all, part| Ok(all && attempt(part)? == Answer::Impossible)),
            answer => Ok(answer == Answer::Impossible),
        }
    }

    /// Asks whether the roots can all be true, in ever larger slices.
    fn widen(
        &mut self,
        roots: &[Term],
        premises: &mut Premises,
        effort: Effort,
    ) -> Result<Answer, Stop> {
        let mut last = (0, 0);
        for (rank, &extent) in SLICES[..effort.slices].iter().enumerate() {
            let (query, terms) = self.slice(roots, premises, extent);
            if std::mem::replace(&mut last, (terms.len(), query.opaque.len())) == last {
                continue;
            }
            let answer = self.decide(query, &terms, effort.limit, rank)?;
            tracing::trace!("slice {rank}, of {} terms: {answer:?}", terms.len());
            if rank < Effort::LOW.slices && !extent.only_logic {
                self.failed_terms = terms;
            }
            if !matches!(answer, Answer::Possible(_)) {
                return Ok(answer);
            }
        }
        Ok(Answer::Possible(Vec::new()))
    }

    /// Asks the solver only what neither the local search nor an earlier answer settles.
    fn decide(
        &mut self,
        query: Query,
        terms: &[Term],
        limit: Duration,
        rank: usize,
    ) -> Result<Answer, Stop> {
        let (t, opaque) = (self.session.t, query.opaque.iter().copied().sorted_unstable());
        let key = [query.formulas.clone(), opaque.collect()];
        if let Some((answer, time)) = self.answers.get(&key)
            && (*answer == Answer::Impossible || *time >= limit)
        {
            return Ok(answer.clone());
        }
        // The search knows nothing of floats, which only a small slice can decide anyway.
        let is_float =
            |it: &Term| matches!(t.kind(*it), Kind::Float(..)) && !query.opaque.contains(it);
        let needs_floats = rank == 0 && terms.iter().any(is_float);
        let steps = STEPS_PER_TERM * terms.len().min(MAX_SEARCHED);
        let is_found = self.witnesses.find(t, &query, steps);
        if is_found && !needs_floats {
            return Ok(Answer::Possible(Vec::new()));
        }
        let is_patient = self.exact_misses < MAX_EXACT_MISSES || limit >= Effort::FULL.limit;
        let answer = self.ask(query, terms, limit, rank < Effort::FAIR.slices && is_patient)?;
        self.answers.insert(key, (answer.clone(), limit));
        Ok(answer)
    }

    /// Tries the precisions that suit a slice, the most promising first.
    fn ask(
        &mut self,
        mut query: Query,
        terms: &[Term],
        limit: Duration,
        may_be_exact: bool,
    ) -> Result<Answer, Stop> {
        let t = self.session.t;
        let inner: Vec<Term> =
            terms.iter().copied().filter(|term| !query.opaque.contains(term)).collect();
        let count = |kinds: &[Kind]| {
            let is_wide =
                |term: Term| t.args(term).first().is_some_and(|&arg| t.width(arg) >= WIDE_BITS);
            inner.iter().filter(|&&term| kinds.contains(&t.kind(term)) && is_wide(term)).count()
        };
        let has_sums = count(&[Kind::Add, Kind::Sub]) >= 2 && count(&[Kind::Ult, Kind::Slt]) >= 2;
        let session = self.session;
        let mut ask = |precision, limit| {
            query.precision = precision;
            session.check(&query, limit)
        };
        let mut answer =
            ask(Precision::Uninterpreted, if has_sums { limit.min(HEAD_START) } else { limit })?;
        if answer == Answer::Unknown && has_sums {
            answer = match ask(Precision::Linear, limit)? {
                Answer::Impossible => Answer::Impossible,
                // The integer model may be spurious, since bitwise ops are uninterpreted there.
                linear => Some(ask(Precision::Uninterpreted, limit / 2)?)
                    .filter(|answer| *answer != Answer::Unknown)
                    .unwrap_or(linear),
            };
        }
        let is_worth_it = may_be_exact
            && matches!(answer, Answer::Possible(_))
            && inner.iter().any(|&term| t.is_hard(term));
        if !is_worth_it {
            return Ok(answer);
        }
        let exact = ask(Precision::Exact, limit / 4)?;
        self.exact_misses += u32::from(exact == Answer::Unknown);
        Ok(if exact == Answer::Impossible { exact } else { answer })
    }

    fn premises(&mut self, mut known: Known<'a>, time: Time) -> Premises<'a> {
        let t = self.session.t;
        let mut facts: Vec<(Term, Term, u32)> =
            known.literals.iter().map(|&literal| (Term::TRUE, literal, 1)).collect();
        for fact in self.facts.all.iter().chain(&self.facts.trials).filter(|fact| fact.time < time)
        {
            if known.value(fact.guard) != Some(false) && known.value(fact.claim) != Some(true) {
                facts.push((fact.guard, fact.claim, 2));
            }
        }
        let mut about: FxHashMap<Term, Vec<usize>> = FxHashMap::default();
        for (index, &(guard, claim, _)) in facts.iter().enumerate() {
            let subject = if claim == Term::FALSE { guard } else { claim };
            for &term in &self.tops.entry(subject).or_insert_with(|| Top::of(t, subject)).terms {
                about.entry(term).or_default().push(index);
            }
        }
        Premises { known, facts, about }
    }

    /// The query whose terms lie within `radius` of the roots, and those terms.
    fn slice(
        &self,
        roots: &[Term],
        Premises { known, facts, about }: &mut Premises,
        Extent { radius, size, only_logic }: Extent,
    ) -> (Query, Vec<Term>) {
        #[derive(PartialEq, Eq, PartialOrd, Ord)]
        enum Step {
            Reach(Term),
            Open(Term),
            Assume(usize),
        }
        let t = self.session.t;
        let mut query = Query { formulas: roots.to_vec(), ..Query::default() };
        let (mut reached, mut opened, mut assumed) =
            (FxHashSet::default(), FxHashSet::default(), FxHashSet::default());
        const CONNECTIVES: [Kind; 5] = [Kind::Not, Kind::And, Kind::Or, Kind::Xor, Kind::Ite];
        let may_open =
            |term| !only_logic || t.width(term) == 1 && CONNECTIVES.contains(&t.kind(term));
        let mut steps: BinaryHeap<_> =
            roots.iter().map(|&root| Reverse((0, 0, Step::Open(root)))).collect();
        while let Some(Reverse((distance, hops, step))) = steps.pop() {
            if distance > radius || reached.len() > size {
                break;
            }
            let mut push = |cost: u32, step| steps.push(Reverse((distance + cost, hops + 1, step)));
            match step {
                Step::Reach(term) if reached.insert(term) => {
                    let Node { kind, width, .. } = t.node(term);
                    let is_settled = width == 1 && known.value(term).is_some();
                    // The parts of a settled connective are facts of their own.
                    if !(t.is_label(term) || is_settled && matches!(kind, Kind::And | Kind::Or)) {
                        let is_free =
                            kind == Kind::Not || !(is_settled || self.shared.contains(&term));
                        push((!is_free).into(), Step::Open(term));
                    }
                    for &index in about.get(&term).into_iter().flatten() {
                        push(facts[index].2, Step::Assume(index));
                    }
                }
                Step::Open(term) if t.is_label(term) => push(0, Step::Reach(term)),
                Step::Open(term) if may_open(term) && opened.insert(term) => {
                    push(0, Step::Reach(term));
                    t.args(term).into_iter().for_each(|arg| push(0, Step::Reach(arg)));
                }
                Step::Assume(index) if assumed.insert(index) => {
                    let (guard, claim, _) = facts[index];
                    let formula = t.implies(guard, claim);
                    query.formulas.push(formula);
                    let top = &self.tops[&if claim == Term::FALSE { guard } else { claim }];
                    // The fact goes in whole, however full the slice is.
                    for &term in top.inner.iter().chain([&formula]) {
                        steps.push(Reverse((distance, 0, Step::Open(term))));
                    }
                }
                _ => {}
            }
        }
        let is_opaque = |term: Term| !opened.contains(&term) && !t.args(term).is_empty();
        let terms = t.cone(&query.formulas, is_opaque);
        for &term in &terms {
            if is_opaque(term) {
                query.opaque.insert(term);
            } else if matches!(t.kind(term), Kind::UMulOverflows | Kind::SMulOverflows)
                && t.is_hard(term)
            {
                query.formulas.push(t.not(t.and(term, has_small_factors(t, term))));
            }
            if let Some(value) = (t.width(term) == 1).then(|| known.value(term)).flatten() {
                query.formulas.push(if value { term } else { t.not(term) });
            }
        }
        (query, terms)
    }
}
