//! `trivial-phi`, `phi-to-select` and `select-to-phi`. Below a diamond that branches on `c`:
//!
//! ```text
//! phi [x, then], [x, else]   =>  x
//! phi [x, then], [y, else]  <=>  select c, x, y
//! ```

use egg::Id;

use super::choice::sole_value;
use super::rewriter::Rewriter;
use crate::egraph::context::Context;
use crate::egraph::node::Ids;
use crate::egraph::{Graph, Kind, Node, Offer, Reason};
use crate::ir::{Block, Branchless, Editor, Limit, Op, Value};
use crate::rules::Builtin;

/// How many dominators of a select are searched for a join whose edges decide it.
const DOMINATORS: Limit = Limit::new("dominators-of-a-select", 8);
/// A join of more edges is passed over, since each select below it would go through them all.
const JOIN_EDGES: Limit = Limit::new("edges-of-a-join", 128);

/// The condition of the branch above a join, and its value on each edge into the join.
fn deciding_branch(editor: &Editor, join: Block) -> Option<(Value, Vec<bool>)> {
    let (cfg, preds) = (editor.cfg(), &editor[join].preds);
    let head =
        cfg.idom(join).filter(|_| !cfg.is_cycle_entry(join) && JOIN_EDGES.allows(preds.len()))?;
    let branch = &editor[editor.terminator(head)];
    let &[yes, no] = &editor[head].succs[..] else { return None };
    let only_after = |succ: Block, pred: Block| match succ == join {
        true => pred == head,
        false => editor[succ].preds.len() == 1 && cfg.dominates(succ, pred),
    };
    let side = |&pred: &Block| {
        only_after(yes, pred).then_some(true).or(only_after(no, pred).then_some(false))
    };
    let sides = preds.iter().map(side).collect::<Option<_>>()?;
    // No node carries `!unpredictable`, so such a branch is left to flattening, which keeps the mark.
    (branch.op == Op::Branch && branch.branchless == Branchless::No && yes != no)
        .then(|| (branch.args[0], sides))
}

pub fn simplify(rewriter: &mut Rewriter, cx: Context, block: Block, phi: &Node) {
    let sole_above = |graph: &Graph, values: &[Id]| {
        sole_value(graph, values).filter(|&sole| graph.is_available_above(sole, block))
    };
    rewriter.apply(Builtin::TrivialPhi, |graph| sole_above(graph, &phi.args));
    rewriter.apply(Builtin::PhiToSelect, |graph| {
        let (condition, sides) = deciding_branch(cx.editor, block)?;
        let arm = |side: bool| {
            let edges = phi.args.iter().zip(&sides).filter(|edge| *edge.1 == side);
            sole_above(graph, &edges.map(|edge| *edge.0).collect::<Ids>())
        };
        // The branch has run, so its condition is not undef and may be read again.
        graph.add_select(cx.classes[condition]?, arm(true)?, arm(false)?)
    });
}

/// A select below a join whose edges decide its condition is a phi. The phi is in scope only below
/// the join, so it is an offer and no edge.
pub fn selects_as_phis(
    graph: &mut Graph,
    Context { editor, part, classes, index, .. }: Context,
) -> Vec<Offer> {
    let reason = Reason::Builtin(Builtin::SelectToPhi);
    let as_phi = |value: Value| {
        let inst = &editor[value];
        let [condition, yes, no] = [0, 1, 2].map(|slot| classes[inst.args[slot]]);
        let (condition, yes, no) = (graph.find(condition?), yes?, no?);
        let above = std::iter::successors(inst.block, |&block| editor.cfg().idom(block));
        let mut joins = DOMINATORS.take(above).filter(|&block| editor[block].preds.len() > 1);
        let (join, sides) = joins.find_map(|join| {
            let (tested, sides) = deciding_branch(editor, join)?;
            (graph.find(classes[tested]?) == condition).then_some((join, sides))
        })?;
        let on_edge = |(edge, side): (usize, bool)| {
            let arm = if side { yes } else { no };
            let phi = graph.nodes(arm).find(|node| node.kind == Kind::Phi(join));
            phi.map(|phi| phi.args[edge]).or(graph.is_available_above(arm, join).then_some(arm))
        };
        let args = sides.into_iter().enumerate().map(on_edge).collect::<Option<Ids>>()?;
        let phi = Node::of_kind(Kind::Phi(join), inst.ty, &args);
        let class = graph.on_behalf_of(reason, |graph| graph.add(phi))?;
        Some(Offer { value, operand: None, class, reason })
    };
    let is_select = |&value: &Value| {
        editor[value].op == Op::Select && !editor[value].op.may_vary(editor[value].flags)
    };
    let is_allowed = index.allows(Builtin::SelectToPhi);
    part.insts(editor).filter(|it| is_allowed && is_select(it)).filter_map(as_phi).collect()
}
