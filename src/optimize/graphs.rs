//! Keeps a function's saturated e-graphs, which do not depend on costs, for other extractions.

use std::sync::{Arc, Mutex, PoisonError};

use crate::egraph::{Fuel, Saturated};
use crate::ir::Function;

/// On a GPU the rounds start from the input, or from the input with its lanes split.
const MAX_GRAPHS: usize = 2;

/// For one function and one set of rules.
#[derive(Default)]
pub struct Graphs(Mutex<Vec<(Function, Fuel, Arc<Saturated>)>>);

impl Graphs {
    pub(super) fn get_or(
        &self,
        body: &Function,
        fuel: Fuel,
        saturate: impl FnOnce() -> Arc<Saturated>,
    ) -> Arc<Saturated> {
        let kept = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let fits = |(other, used, _): &&(Function, Fuel, _)| {
            *used == fuel && other.values == body.values && other.blocks == body.blocks
        };
        if let Some(entry) = kept().iter().find(fits) {
            return entry.2.clone();
        }
        let graph = saturate();
        let mut kept = kept();
        kept.insert(0, (body.clone(), fuel, graph.clone()));
        kept.truncate(MAX_GRAPHS);
        graph
    }
}
