//! What is known to hold in the source, and what follows from it without the solver.

use rustc_hash::{FxHashMap, FxHashSet};

use super::align::Time;
use crate::prove::smt::{Kind, Node, Term, Terms};

/// If `guard` is true, so is `claim`.
#[derive(Clone, Copy)]
pub struct Fact {
    pub guard: Term,
    pub claim: Term,
    /// It may be assumed only for events after this time: an earlier one might never come back.
    pub time: Time,
}

#[derive(Default)]
pub struct Facts {
    pub all: Vec<Fact>,
    /// Those that are assumed while it is checked that they are inductive.
    pub trials: Vec<Fact>,
    by_guard: FxHashMap<Term, Vec<usize>>,
    earliest: FxHashMap<(Term, Term), Time>,
}

/// The terms that are all true exactly if `term` is.
pub fn conjuncts(t: &Terms, term: Term) -> Vec<Term> {
    let (mut work, mut seen, mut found) = (vec![term], FxHashSet::default(), Vec::new());
    while let Some(term) = work.pop() {
        match (t.kind(term), t.negated(term)) {
            _ if term == Term::TRUE || !seen.insert(term) => {}
            (Kind::And, _) => work.extend(t.args(term)),
            (_, Some(inner)) if t.kind(inner) == Kind::Or => {
                work.extend(t.args(inner).iter().map(|&arg| t.not(arg)));
            }
            _ => found.push(term),
        }
    }
    found
}

impl Facts {
    pub fn add(&mut self, t: &Terms, guard: Term, claim: Term, time: Time) {
        // A block that is never reached tells which way the branch above it goes.
        if let (Term::FALSE, Node { kind: Kind::And, args, .. }) = (claim, t.node(guard)) {
            self.add(t, args[0], t.not(args[1]), time);
            self.add(t, args[1], t.not(args[0]), time);
        }
        if claim != Term::TRUE && !self.states(guard, claim, time + 1) {
            self.earliest.insert((guard, claim), time);
            self.by_guard.entry(guard).or_default().push(self.all.len());
            self.all.push(Fact { guard, claim, time });
        }
    }

    /// Whether exactly this is a fact before `time`.
    pub fn states(&self, guard: Term, claim: Term, time: Time) -> bool {
        self.earliest.get(&(guard, claim)).is_some_and(|&since| since < time)
    }
}

/// The truth values that follow by unit propagation from some assumptions and the facts before some time.
pub struct Known<'a> {
    t: &'a Terms,
    values: FxHashMap<Term, Option<bool>>,
    /// The true terms that cannot be taken apart, in the order in which they were found.
    pub literals: Vec<Term>,
    pub is_contradictory: bool,
}

impl<'a> Known<'a> {
    pub fn new(t: &'a Terms, facts: &Facts, assumptions: &[Term], time: Time) -> Self {
        let mut known =
            Self { t, values: FxHashMap::default(), literals: Vec::new(), is_contradictory: false };
        known.values.insert(Term::FALSE, Some(false));
        let mut work: Vec<(Term, bool)> =
            assumptions.iter().chain([&Term::TRUE]).map(|&term| (term, true)).collect();
        while let Some((term, value)) = work.pop() {
            if let Some(old) = known.values.insert(term, Some(value)) {
                known.is_contradictory |= old != Some(value);
                continue;
            }
            let Node { kind, args, .. } = t.node(term);
            match (kind, value) {
                (Kind::Constant(_), _) => known.is_contradictory |= !value,
                (Kind::Not, _) => work.push((args[0], !value)),
                (Kind::And, true) | (Kind::Or, false) => {
                    work.extend(args.iter().map(|&arg| (arg, value)))
                }
                _ => known.literals.push(if value { term } else { t.not(term) }),
            }
            if value {
                let guarded =
                    facts.by_guard.get(&term).into_iter().flatten().map(|&index| &facts.all[index]);
                let guarded = guarded.chain(facts.trials.iter().filter(|fact| fact.guard == term));
                work.extend(guarded.filter(|fact| fact.time < time).map(|fact| (fact.claim, true)));
            }
        }
        known
    }

    /// The value of a term of one bit, if the connectives at its top tell it.
    pub fn value(&mut self, term: Term) -> Option<bool> {
        let is_connective = |term| matches!(self.t.kind(term), Kind::Not | Kind::And | Kind::Or);
        if let Some(&value) = self.values.get(&term) {
            return value;
        }
        for part in
            self.t.cone(&[term], |part| self.values.contains_key(&part) || !is_connective(part))
        {
            let Node { kind, args, .. } = self.t.node(part);
            let arg = |index: usize| self.values[&args[index]];
            let value = match kind {
                _ if self.values.contains_key(&part) => continue,
                Kind::Not => arg(0).map(|value| !value),
                Kind::And | Kind::Or => {
                    let decisive = Some(kind == Kind::Or);
                    if arg(0) == decisive || arg(1) == decisive {
                        decisive
                    } else {
                        arg(0).and(arg(1))
                    }
                }
                _ => None,
            };
            self.values.insert(part, value);
        }
        self.values[&term]
    }
}
