//! Where patterns occur, and the order in which they are searched.

use rustc_hash::FxHashMap;

use super::harvest::Pattern;
use crate::explore::claim::Expr;

/// Where a pattern occurs.
pub struct Sighting {
    pub pattern: Pattern,
    pub count: usize,
    /// The first unit and function that have it.
    pub unit: usize,
    pub function: usize,
    /// How many rules had been found then.
    pub rules: usize,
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
