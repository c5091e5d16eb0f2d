//! Lets each use of an input in the source pick a member that a use in the target has picked.
//!
//! The set might have no others, so nothing is lost; and the solver need not search all values.

use rustc_hash::FxHashMap;

use super::compare::Comparison;
use super::inputs::PICK_BITS;
use super::run::{Held, Run};
use crate::prove::smt::{Kind, Term, Terms};

pub struct Picks<'a> {
    t: &'a Terms,
    formula: Term,
    choices: &'a [Term],
    /// The source's picks and the target's: for each lane of an argument, and for all other inputs.
    groups: Vec<[Vec<Term>; 2]>,
}

impl<'a> Picks<'a> {
    pub fn new(formula: Term, arguments: &[Held], comparison: &'a Comparison) -> Self {
        let (Comparison { source, target, choices }, t) = (comparison, comparison.source.meaning.t);
        let lanes: Vec<Term> = arguments.iter().flat_map(|held| held.undefs.clone()).collect();
        let mut groups = vec![[Vec::new(), Vec::new()]; lanes.len() + 1];
        let is_pick =
            |&it: &Term| matches!(t.kind(it), Kind::Variable(_)) && t.width(it) == PICK_BITS;
        for pick in t.cone(&[formula], |_| false).into_iter().filter(is_pick) {
            let lane = |run: &Run| lanes.iter().position(|it| Some(it) == run.origins.get(&pick));
            let group = lane(source).or(lane(target)).unwrap_or(lanes.len());
            groups[group][usize::from(!choices.contains(&pick))].push(pick);
        }
        Self { t, formula, choices, groups }
    }

    /// Whether the source picks nothing.
    pub fn is_empty(&self) -> bool {
        self.groups.iter().all(|[theirs, _]| theirs.is_empty())
    }

    /// The formula if the source follows the target's order, and the choices that are left in it.
    pub fn in_order(&self) -> (Term, Vec<Term>) {
        self.replaced(|ours, place, count, _| ours[place * ours.len() / count])
    }

    /// The same if it may take any of the target's picks.
    pub fn in_any_order(&self) -> (Term, Vec<Term>) {
        let t = self.t;
        self.replaced(|ours, _, _, choices| {
            let mut either = |rest, &pick: &Term| {
                choices.push(t.fresh(1));
                t.ite(choices[choices.len() - 1], pick, rest)
            };
            // A value that may not be undef is taken at the member zero.
            ours.iter().fold(t.constant(0, PICK_BITS), &mut either)
        })
    }

    /// `pick` is given the target's picks, and the place of one among the number of the source's.
    fn replaced(
        &self,
        pick: impl Fn(&[Term], usize, usize, &mut Vec<Term>) -> Term,
    ) -> (Term, Vec<Term>) {
        let (mut map, mut choices) = (FxHashMap::default(), self.choices.to_vec());
        // Where the target reads an input less, one member more may show that the source is undefined.
        let spare = [0, 1].map(|member| self.t.constant(member, PICK_BITS));
        for [theirs, ours] in &self.groups {
            let ours = if ours.is_empty() { &spare[..] } else { ours };
            for (place, &own) in theirs.iter().enumerate() {
                map.insert(own, pick(ours, place, theirs.len(), &mut choices));
            }
        }
        (self.t.substitute(self.formula, &map), choices)
    }
}
