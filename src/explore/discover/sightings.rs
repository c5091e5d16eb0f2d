//! Where patterns occur, and the order in which they are searched.

use rustc_hash::FxHashMap;

use super::harvest::{Harvested, harvest, is_small};
use super::pattern::Pattern;
use crate::driver::{self, Settings};
use crate::explore::claim::Expr;
use crate::ir::Function;

/// Where a pattern occurs.
#[derive(Clone)]
pub struct Sighting {
    pub pattern: Pattern,
    pub count: usize,
    /// In some place it is not a piece of a larger pattern.
    pub is_whole: bool,
    /// The first unit and function that have it.
    pub unit: usize,
    pub function: usize,
    /// How many rules had been found then.
    pub rules: usize,
}

/// The patterns that optimizing leaves of a function.
pub fn remaining(input: &Function, settings: Settings) -> Vec<Harvested> {
    let body = driver::optimize(input, settings).0;
    let of = |function| harvest(function, settings.model, settings.undef);
    let mut found = of(body.as_ref().unwrap_or(input));
    // The optimizer may have taken a small gain that hides a larger one.
    let is_open = found.iter().any(|it| it.pattern.claim.left.ops().count() > 1);
    if body.is_some() && is_small(input) && is_open {
        let mut original = of(input);
        original.retain(|it| it.is_whole && found.iter().all(|other| other.pattern != it.pattern));
        found.extend(original);
    }
    found
}

/// The most frequent first. Patterns that differ in their numbers alone mostly have one answer,
/// so the first of a shape stands for them all, and each further one counts for less.
pub fn by_frequency(mut sightings: Vec<Sighting>) -> Vec<Sighting> {
    sightings.sort_by_key(|sighting| std::cmp::Reverse(sighting.count));
    let mut shapes = FxHashMap::<Expr, [usize; 2]>::default();
    for sighting in &sightings {
        shapes.entry(without_numbers(&sighting.pattern.claim.left)).or_default()[0] +=
            sighting.count;
    }
    let mut weighed: Vec<_> = sightings
        .into_iter()
        .map(|sighting| {
            let [count, seen] =
                shapes.entry(without_numbers(&sighting.pattern.claim.left)).or_default();
            *seen += 1;
            let weight = (*count as f64).sqrt() * (sighting.count as f64).sqrt() / *seen as f64;
            (weight / sighting.pattern.claim.left.ops().count() as f64, sighting)
        })
        .collect();
    weighed.sort_by(|a, b| b.0.total_cmp(&a.0));
    weighed.into_iter().map(|entry| entry.1).collect()
}

pub fn without_numbers(expr: &Expr) -> Expr {
    expr.mapped(&mut |part| part.as_number().map(|_| Expr::number(0, part.width)))
}
