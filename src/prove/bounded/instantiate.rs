//! Instantiates the source's undef variables, which are quantified, with those of the target.
//!
//! An undef input may have no other values than those that the target sees, so nothing is lost, and
//! the solver need not search all values.

use rustc_hash::FxHashMap;

use super::compare::Comparison;
use super::inputs::{StateValue, UNDEF_BITS};
use super::run::Run;
use crate::prove::smt::{Kind, Term, Terms};

pub struct Instantiation<'a> {
    t: &'a Terms,
    formula: Term,
    choices: &'a [Term],
    /// The source's variables and the target's: for each lane of an argument, and for all other inputs.
    groups: Vec<[Vec<Term>; 2]>,
}

impl<'a> Instantiation<'a> {
    pub fn new(formula: Term, arguments: &[StateValue], comparison: &'a Comparison) -> Self {
        let (Comparison { source, target, choices, .. }, t) = (comparison, comparison.source.sem.t);
        let lanes: Vec<Term> = arguments.iter().flat_map(|state| state.undefs.clone()).collect();
        let mut groups = vec![[Vec::new(), Vec::new()]; lanes.len() + 1];
        let is_undef =
            |&it: &Term| matches!(t.kind(it), Kind::Variable(_)) && t.width(it) == UNDEF_BITS;
        for undef in t.cone(&[formula], |_| false).into_iter().filter(is_undef) {
            let lane = |run: &Run| lanes.iter().position(|it| Some(it) == run.origins.get(&undef));
            let group = lane(source).or(lane(target)).unwrap_or(lanes.len());
            groups[group][usize::from(!choices.contains(&undef))].push(undef);
        }
        Self { t, formula, choices, groups }
    }

    /// Whether the source has no undef variables.
    pub fn is_empty(&self) -> bool {
        self.groups.iter().all(|[src, _]| src.is_empty())
    }

    /// The formula if the source follows the target's order, and the choices that are left in it.
    pub fn in_order(&self) -> (Term, Vec<Term>) {
        self.replaced(|tgt, place, count, _| tgt[place * tgt.len() / count])
    }

    /// The same if it may take any of the target's variables.
    pub fn in_any_order(&self) -> (Term, Vec<Term>) {
        let t = self.t;
        self.replaced(|tgt, _, _, choices| {
            let mut either = |rest, &undef: &Term| {
                choices.push(t.fresh(1));
                t.ite(choices[choices.len() - 1], undef, rest)
            };
            // A value that may not be undef is taken at the member zero.
            tgt.iter().fold(t.constant(0, UNDEF_BITS), &mut either)
        })
    }

    /// `instance` is given the target's variables, and the place of one among the number of the source's.
    fn replaced(
        &self,
        instance: impl Fn(&[Term], usize, usize, &mut Vec<Term>) -> Term,
    ) -> (Term, Vec<Term>) {
        let (mut map, mut choices) = (FxHashMap::default(), self.choices.to_vec());
        // Where the target reads an input less, one member more may show that the source is undefined.
        let spare = [0, 1].map(|member| self.t.constant(member, UNDEF_BITS));
        for [src, tgt] in &self.groups {
            let tgt = if tgt.is_empty() { &spare[..] } else { tgt };
            for (place, &own) in src.iter().enumerate() {
                map.insert(own, instance(tgt, place, src.len(), &mut choices));
            }
        }
        (self.t.substitute(self.formula, &map), choices)
    }
}
