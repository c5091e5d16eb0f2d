//! Reachability in a graph of any kind: of terms, values or blocks.

use std::hash::Hash;

use rustc_hash::FxHashSet;

/// `roots`, and all that `next` leads to from them at any remove.
pub fn reachable<T: Copy + Eq + Hash, I: IntoIterator<Item = T>>(
    roots: impl IntoIterator<Item = T>,
    next: impl Fn(T) -> I,
) -> FxHashSet<T> {
    let (mut work, mut seen) = (Vec::from_iter(roots), FxHashSet::default());
    while let Some(node) = work.pop() {
        if seen.insert(node) {
            work.extend(next(node));
        }
    }
    seen
}
