//! Finds where two terms differ, so that a claim about them can be taken apart.

use rustc_hash::{FxHashMap, FxHashSet};

use super::simulate::Simulation;
use crate::prove::smt::{Kind, Node, Term, Terms};

/// How many differences between two terms are tried one by one.
const MAX_DIFFERENCES: usize = 16;
/// How far below the top of a term a choice is looked for.
const CHOICE_DEPTH: u32 = 3;

/// The condition of the topmost choice in two terms that are not the same.
pub fn topmost_choice(t: &Terms, a: Term, b: Term) -> Option<Term> {
    let mut level = if a == b { Vec::new() } else { vec![a, b] };
    for _ in 0..CHOICE_DEPTH {
        if let Some(&choice) = level.iter().find(|&&term| t.kind(term) == Kind::Ite) {
            return Some(t.args(choice)[0]);
        }
        let below = t.args_of_all(&level);
        // What occurs twice is most likely on both sides.
        let is_unique = |term: &Term| below.iter().filter(|other| *other == term).count() == 1;
        level = below.iter().copied().filter(is_unique).collect();
    }
    None
}

/// Whether two terms are one in each case of their topmost choices.
pub fn are_same_by_cases(t: &Terms, a: Term, b: Term, splits: u32) -> bool {
    let holds_on = |condition| {
        [Term::TRUE, Term::FALSE].into_iter().all(|value| {
            let case = FxHashMap::from_iter([(condition, value)]);
            are_same_by_cases(t, t.substitute(a, &case), t.substitute(b, &case), splits - 1)
        })
    };
    a == b || splits > 0 && topmost_choice(t, a, b).is_some_and(holds_on)
}

/// The pairs of parts in which two terms differ below the top that they have in common.
pub fn differences(t: &Terms, a: Term, b: Term, simulation: &mut Simulation) -> Vec<(Term, Term)> {
    let (mut work, mut seen, mut found) = (vec![(a, b)], FxHashSet::default(), Vec::new());
    while let Some((a, b)) = work.pop().filter(|_| found.len() < MAX_DIFFERENCES) {
        if a == b || !seen.insert((a, b)) {
            continue;
        }
        let (one, mut other) = (t.node(a), t.node(b));
        let widths = |node: &Node| node.args.iter().map(|&arg| t.width(arg)).collect::<Vec<_>>();
        let is_alike = one.kind == other.kind && !t.is_label(a) && widths(&one) == widths(&other);
        if let (&[p, q], &[r, s]) = (&one.args[..], &other.args[..])
            && is_alike
            && t.width(p) == t.width(q)
        {
            let mut apart = |a, b| usize::from(a != b) + simulation.differences(a, b);
            if apart(p, s) + apart(q, r) < apart(p, r) + apart(q, s) {
                other.args.reverse();
            }
        }
        let pairs: Vec<(Term, Term)> =
            one.args.into_iter().zip(other.args).filter(|pair| pair.0 != pair.1).collect();
        let mut are_near = || pairs.iter().all(|&(a, b)| simulation.differences(a, b) == 0);
        if is_alike && (pairs.len() == 1 || are_near()) {
            work.extend(pairs);
        } else {
            found.push((a, b));
        }
    }
    found
}
