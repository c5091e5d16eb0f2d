//! Records the results of procedural rules.

use egg::Id;

use crate::egraph::{Graph, Reason, RuleIndex};
use crate::rules::Builtin;

/// The class that rules are being applied to.
pub struct Rewriter<'a> {
    pub graph: &'a mut Graph,
    pub index: &'a RuleIndex,
    pub class: Id,
}

impl Rewriter<'_> {
    /// Adds an edge to each class that `build` returns, unless the rule is switched off.
    pub fn apply<R: IntoIterator<Item = Id>>(
        &mut self,
        rule: Builtin,
        build: impl FnOnce(&mut Graph) -> R,
    ) {
        let (graph, class) = (&mut *self.graph, self.class);
        if self.index.allows(rule) {
            let (reason, mark, mut matches) = (Reason::Builtin(rule), graph.mark(), 0);
            for replacement in graph.on_behalf_of(reason, build) {
                graph.refine(class, replacement, reason);
                if mark.is_some() && graph.find(class) != graph.find(replacement) {
                    graph.log_step(mark, reason, [class, replacement], &[], false);
                    matches += 1;
                }
            }
            graph.log_work(mark, reason, matches);
        }
    }
}
