//! Phis that are not needed, and the trade between phis and selects.

use egg::Id;

use super::Procedures;
use super::choice::sole_value;
use crate::egraph::node::Ids;
use crate::egraph::{Graph, Kind, Node, Offer, Reason, RuleIndex};
use crate::ir::{Block, Branchless, Editor, Op, Value};
use crate::rules::Builtin;

/// How many joins above a select are asked whether their edges decide it.
const JOINS_ABOVE: usize = 4;
/// A join of more edges is not asked, since each select below it would go through them all.
const MAX_EDGES: usize = 128;

/// The condition of the branch above a join, and its value on each edge into the join.
fn deciding_branch(editor: &Editor, join: Block) -> Option<(Value, Vec<bool>)> {
    let head = editor
        .cfg()
        .idom(join)
        .filter(|_| !editor.cfg().is_cycle_entry(join) && editor[join].preds.len() <= MAX_EDGES)?;
    let branch = &editor[editor.terminator(head)];
    let &[yes, no] = &editor[head].succs[..] else { return None };
    let only_after = |succ: Block, pred: Block| match succ == join {
        true => pred == head,
        false => editor[succ].preds.len() == 1 && editor.cfg().dominates(succ, pred),
    };
    let side = |&pred: &Block| {
        only_after(yes, pred).then_some(true).or(only_after(no, pred).then_some(false))
    };
    let sides = editor[join].preds.iter().map(side).collect::<Option<_>>()?;
    // No node carries `!unpredictable`, so such a branch is left to flattening, which keeps the mark.
    (branch.op == Op::Branch && branch.branchless == Branchless::No && yes != no)
        .then(|| (branch.args[0], sides))
}

impl Procedures<'_> {
    pub(super) fn simplify_phi(&mut self, graph: &mut Graph, class: Id, block: Block, phi: &Node) {
        let is_above = |graph: &Graph, class: &Id| {
            graph.cfg().strictly_dominates(graph.data(*class).home, block)
        };
        self.offer(graph, class, Builtin::TrivialPhi, |graph, _| {
            sole_value(graph, &phi.args).filter(|sole| is_above(graph, sole))
        });
        self.offer(graph, class, Builtin::PhiToSelect, |graph, reason| {
            let (condition, sides) = deciding_branch(self.editor, block)?;
            // The branch has run, so its condition is not undef.
            let condition = self.classes[condition.index()]?;
            let arm = |side: bool| {
                let values: Ids = phi
                    .args
                    .iter()
                    .zip(&sides)
                    .filter(|entry| *entry.1 == side)
                    .map(|entry| *entry.0)
                    .collect();
                sole_value(graph, &values).filter(|sole| is_above(graph, sole))
            };
            graph.add_op(Op::Select, phi.ty, &[condition, arm(true)?, arm(false)?], reason)
        });
    }
}

/// A select below a join whose edges decide its condition is a phi. That holds only below the
/// join, so it is an offer and no edge.
pub fn selects_as_phis(
    editor: &Editor,
    classes: &[Option<Id>],
    graph: &mut Graph,
    index: &RuleIndex,
) -> Vec<Offer> {
    let reason = Reason::Builtin(Builtin::SelectToPhi);
    let as_phi = |value: Value| {
        let inst = &editor[value];
        let [condition, yes, no] = [0, 1, 2].map(|slot| classes[inst.args[slot].index()]);
        let (condition, yes, no) = (graph.find(condition?), yes?, no?);
        let above = std::iter::successors(inst.block, |&block| editor.cfg().idom(block));
        let (join, sides) = above
            .take(2 * JOINS_ABOVE)
            .filter(|&block| editor[block].preds.len() > 1)
            .find_map(|join| {
                let (tested, sides) = deciding_branch(editor, join)?;
                (graph.find(classes[tested.index()]?) == condition).then_some((join, sides))
            })?;
        let on_edge = |(edge, side): (usize, bool)| {
            let arm = if side { yes } else { no };
            let incoming = graph
                .nodes(arm)
                .find(|node| node.kind == Kind::Phi(join))
                .map(|phi| phi.args[edge]);
            incoming.or(graph.cfg().strictly_dominates(graph.data(arm).home, join).then_some(arm))
        };
        let args = sides.into_iter().enumerate().map(on_edge).collect::<Option<Ids>>()?;
        let class = graph.add(Node::of_kind(Kind::Phi(join), inst.ty, &args, reason))?;
        Some(Offer { value, operand: None, class, reason })
    };
    let is_select = |&value: &Value| {
        editor[value].op == Op::Select && !editor[value].op.may_vary(editor[value].flags)
    };
    editor
        .insts()
        .filter(|_| index.allows(Builtin::SelectToPhi))
        .filter(is_select)
        .filter_map(as_phi)
        .collect()
}
