//! Where patterns occur, and the order in which they are searched.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::harvest::{Harvested, harvest, is_small};
use super::pattern::Pattern;
use crate::driver;
use crate::explore::transform::Expr;
use crate::ir::Function;
use crate::optimize::Settings;

/// Where a pattern occurs.
#[derive(Clone)]
pub struct Occurrence {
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
    let is_open = found.iter().any(|it| it.pattern.transform.left.ops().count() > 1);
    if body.is_some() && is_small(input) && is_open {
        let mut original = of(input);
        original.retain(|it| it.is_whole && found.iter().all(|other| other.pattern != it.pattern));
        found.extend(original);
    }
    found
}

/// The most frequent first. Patterns that differ in their numbers alone mostly have one answer,
/// so the first of a shape stands for them all, and each further one counts for less.
pub fn by_frequency(mut occurrences: Vec<Occurrence>) -> Vec<Occurrence> {
    occurrences.sort_by_key(|occurrence| std::cmp::Reverse(occurrence.count));
    let shape = |it: &Occurrence| without_numbers(&it.pattern.transform.left);
    let mut shapes = FxHashMap::<Expr, [usize; 2]>::default();
    occurrences.iter().for_each(|it| shapes.entry(shape(it)).or_default()[0] += it.count);
    let weighed = occurrences.into_iter().map(|occurrence| {
        let [count, seen] = shapes.entry(shape(&occurrence)).or_default();
        *seen += 1;
        let weight = (*count as f64).sqrt() * (occurrence.count as f64).sqrt() / *seen as f64;
        (weight / occurrence.pattern.transform.left.ops().count() as f64, occurrence)
    });
    weighed.sorted_by(|a, b| b.0.total_cmp(&a.0)).map(|entry| entry.1).collect()
}

pub fn without_numbers(expr: &Expr) -> Expr {
    expr.mapped(&mut |part| part.as_number().map(|_| Expr::number(0, part.width)))
}
