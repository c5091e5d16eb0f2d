//! `specialize-arms`: simplifies an operand under the only condition in which its value matters.
//!
//! ```text
//! select (x == 0), (y + x), z  =>  select (x == 0), y, z
//! (x < 4) & (x < 9)            =>  select (x < 4), true, false
//! ```

use egg::Id;

use crate::egraph::context::Context;
use crate::egraph::specialize::Specializer;
use crate::egraph::{Graph, Node};
use crate::ir::Op;

/// The select's condition must not be undef.
pub fn of_select(
    graph: &mut Graph,
    Context { index, fuel, .. }: Context,
    select: &Node,
) -> Vec<Id> {
    let [condition, yes, no] = [select.args[0], select.args[1], select.args[2]];
    let mut specializer = Specializer::new(graph, index);
    let (mut results, mut arms) = (Vec::new(), [yes, no]);
    for (side, chosen, other) in [(0, yes, no), (1, no, yes)] {
        let query = specializer.query();
        let informs = |arm| specializer.may_inform(condition, arm);
        // The other arm alone replaces the select if it equals the chosen one and is no more poisonous.
        let may_suffice = (informs(other)
            || informs(chosen) && query.graph.number(other).is_some())
            && query.facts(other).not_undef
            && (query.poison_implies(other, condition) || query.poison_implies(other, chosen));
        if informs(chosen) || may_suffice {
            specializer.assuming(condition, side == 0, |specializer| {
                arms[side] = specializer.specialize(chosen, fuel.depth);
                // One value in place of its equal gains nothing, unless it lets some op fold.
                if specializer.assumed.has_equalities() {
                    let start = specializer.graph.size();
                    let other = specializer.substituting(|it| it.specialize(chosen, fuel.depth));
                    let graph = &*specializer.graph;
                    let is_folded = usize::from(graph.data(other).oldest) < start
                        && !graph.oldest(chosen).args.is_empty();
                    if graph.literal(other).is_some() || (is_folded && other != graph.find(chosen))
                    {
                        arms[side] = other;
                    }
                }
                if may_suffice && specializer.are_equal(chosen, other, fuel.depth) {
                    results.push(other);
                }
            });
        }
    }
    for [first, second] in [arms, [arms[0], no], [yes, arms[1]]] {
        if !graph.are_same(&[first, second], &[yes, no]) {
            results.extend(graph.add(select.with_args([condition, first, second][..].into())));
        }
    }
    results
}

/// One side of a boolean `and` matters only where the other is true; of an `or`, false.
pub fn of_logic(graph: &mut Graph, cx: Context, node: &Node) -> Vec<Id> {
    let (mut specializer, is_and) = (Specializer::new(graph, cx.index), node.is(Op::And));
    let mut results = Vec::new();
    for (kept, other) in [(node.args[0], node.args[1]), (node.args[1], node.args[0])] {
        let simpler = specializer.given(kept, is_and, other, cx.fuel.depth);
        if simpler != specializer.graph.find(other) {
            // The new side may be poison where it does not matter, so it must be shielded.
            results.extend(specializer.graph.add_logical(is_and, kept, simpler));
        }
    }
    results
}
