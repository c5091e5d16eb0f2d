//! Finds the phis of a loop's header that carry the same set of values, by optimistic value numbering.
//!
//! An invariant can say that two members are equal, but not that two sets are.

use rustc_hash::FxHashMap;

use super::carried::{Carried, Loops};
use super::cut::Cut;
use super::simulate::Simulation;
use super::walk::Place;
use crate::prove::semantics::Lane;
use crate::prove::smt::{Term, Terms};

/// Each carried lane that may be undef and is congruent to another, with the variables of its class's leader.
pub fn congruent_phis(t: &Terms, cut: &Cut, loops: &Loops) -> Vec<(Place, Lane)> {
    let mut simulation = Simulation::new(t);
    simulation.add_loops(loops);
    let sets = |lanes: &Vec<Carried>| {
        lanes
            .iter()
            .copied()
            .filter(|lane| lane.now.undef != Term::FALSE && cut.next_values.contains_key(&lane.phi))
            .collect()
    };
    let mut classes = split(loops.0.values().map(sets).collect(), |lane| {
        (simulation.digest(lane.now.bits), t.width(lane.now.object))
    });
    loop {
        let pairs: Vec<(Carried, Lane)> = (classes.iter())
            .flat_map(|class| class[1..].iter().map(|&lane| (lane, class[0].now)))
            .collect();
        let parts = pairs.iter().flat_map(|(lane, leader)| lane.now.zip(*leader));
        let merged: FxHashMap<Term, Term> = parts.filter(|pair| pair.0 != pair.1).collect();
        classes = split(classes, |lane| {
            [lane.first, lane.next].map(|given| given.substitute(t, &merged))
        });
        if classes.iter().map(|class| class.len() - 1).sum::<usize>() == pairs.len() {
            return pairs.into_iter().map(|(lane, leader)| (lane.at(), leader)).collect();
        }
    }
}

/// Splits each class by a key, and drops the lanes that are then alone.
fn split<K: Eq + std::hash::Hash>(
    classes: Vec<Vec<Carried>>,
    mut key: impl FnMut(&Carried) -> K,
) -> Vec<Vec<Carried>> {
    let mut parts: FxHashMap<(usize, K), Vec<Carried>> = FxHashMap::default();
    for (number, class) in classes.into_iter().enumerate().filter(|class| class.1.len() > 1) {
        for lane in class {
            parts.entry((number, key(&lane))).or_default().push(lane);
        }
    }
    parts.into_values().filter(|class| class.len() > 1).collect()
}
