//! Cuts a value out of its function, with the conditions that hold where it is read and the values
//! that are computed beside it. A phi outside a loop's header becomes selects on the branches above it.

use rustc_hash::FxHashMap;

use super::cutter::{Cutter, Extent, OPAQUE_BITS, Scope, Site};
use super::guards::{Guard, region};
use super::problem::{Nodes, Problem, each, has};
use crate::ir::eval::divides_safely;
use crate::ir::slice::Node;
use crate::ir::{Block, Limit, Op, Pred, Value};

const NODES: Limit = Limit::new("synthesis-nodes", Nodes::BITS as usize);

pub struct Cut {
    pub problem: Problem,
    /// The value of the function that each node is, if any.
    pub(super) values: Vec<Option<Value>>,
    pub(super) site: Site,
    /// Whether some phi goes if the root goes.
    pub has_dying_phi: bool,
}

/// Turns the values that a cutter has chosen into the nodes of a slice.
struct Slicer<'a> {
    cutter: Cutter<'a>,
    problem: Problem,
    values: Vec<Option<Value>>,
    nodes: FxHashMap<Value, usize>,
}

impl Scope<'_> {
    /// `None` if the value is no integer computation or choice, or if nothing could come of it.
    pub fn cut(self, site: Site, extent: Extent) -> Option<Cut> {
        let cutter = Cutter::choose(self, site, extent)?;
        let (problem, values, nodes) = Default::default();
        Slicer { cutter, problem, values, nodes }.finish()
    }
}

impl Slicer<'_> {
    fn push(&mut self, node: Node, value: Option<Value>) -> usize {
        self.problem.slice.nodes.push(node);
        self.values.push(value);
        self.values.len() - 1
    }

    /// A node that is no value of the function.
    fn derived(&mut self, op: Op, width: u32, args: &[usize]) -> usize {
        let node = Node::new(op, width, args);
        let mut all = self.problem.slice.nodes.iter().zip(&self.values);
        let known = all.position(|(known, value)| *known == node && value.is_none());
        known.unwrap_or_else(|| self.push(node, None))
    }

    fn number(&mut self, bits: u128, width: u32) -> usize {
        self.derived(Op::int(bits), width, &[])
    }

    fn node(&mut self, value: Value) -> usize {
        let value = self.cutter.resolved(value);
        let (editor, inst) = (self.cutter.scope.editor, &self.cutter.scope.editor[value]);
        let width = inst.ty.int_width().unwrap_or(OPAQUE_BITS);
        if self.cutter.is_constant(value) {
            return self.derived(inst.op, width, &[]);
        }
        if let Some(&known) = self.nodes.get(&value) {
            return known;
        }
        let node = match inst.op {
            _ if !self.cutter.inside.contains(&value) => {
                self.problem.slice.inputs.push(self.cutter.domain(value));
                Node::new(Op::Param(self.problem.slice.inputs.len() as u32 - 1), width, &[])
            }
            Op::Phi => self.choice(value, width),
            Op::ExtractValue(path) => {
                let pair = &editor[inst.args[0]];
                let op = match pair.op {
                    Op::WithOverflow(kind) if path.indices() == [0] => kind.plain().0,
                    op => op,
                };
                Node::new(op, width, &[0, 1].map(|slot| self.node(pair.args[slot])))
            }
            op => {
                let args = inst.args.iter().map(|&arg| self.node(arg)).collect();
                Node { op, flags: inst.flags, width, args }
            }
        };
        let index = self.push(node, Some(value));
        self.nodes.insert(value, index);
        index
    }

    fn test(&mut self, guard: &Guard) -> usize {
        let value = self.node(guard.value);
        let width = self.problem.slice.nodes[value].width;
        if let Some(holds) = guard.outcome(self.cutter.scope.editor) {
            let flipped = (!holds).then(|| self.number(1, 1));
            return flipped.map_or(value, |one| self.derived(Op::Xor, 1, &[value, one]));
        }
        let (pred, op) = if guard.is_among { (Pred::Eq, Op::Or) } else { (Pred::Ne, Op::And) };
        let mut all = None;
        for &number in &guard.numbers {
            let number = self.number(number, width);
            let test = self.derived(Op::ICmp(pred), 1, &[value, number]);
            all = Some(all.map_or(test, |all| self.derived(op, 1, &[all, test])));
        }
        all.unwrap_or(value)
    }

    /// Whether control, once it has left `head`, goes along this edge. `None` if it always does.
    /// A later branch's condition may be poison where it is not reached, so the logic is of selects.
    fn takes(
        &mut self,
        [head, from, to]: [Block; 3],
        reached: &mut FxHashMap<Block, Option<usize>>,
    ) -> Option<usize> {
        let editor = self.cutter.scope.editor;
        if from != head && !reached.contains_key(&from) {
            let preds = editor[from].preds.iter();
            let ways: Option<Vec<usize>> =
                preds.map(|&pred| self.takes([head, pred, from], reached)).collect();
            let either = |a, b| {
                let yes = self.number(1, 1);
                self.derived(Op::Select, 1, &[a, yes, b])
            };
            let any = ways.and_then(|ways| ways.into_iter().reduce(either));
            reached.insert(from, any);
        }
        let own = Guard::of_edge(editor, from, to).map(|guard| self.test(&guard));
        match (reached.get(&from).copied().flatten(), own) {
            (Some(above), Some(own)) => {
                let no = self.number(0, 1);
                Some(self.derived(Op::Select, 1, &[above, own, no]))
            }
            (above, own) => above.or(own),
        }
    }

    fn choice(&mut self, phi: Value, width: u32) -> Node {
        let editor = self.cutter.scope.editor;
        let join = editor.position(phi).block;
        let blocks = region(editor, join).unwrap_or_default();
        let head = editor.cfg().idom(join).unwrap_or(join);
        let stays = |succ: &Block| *succ == join || *succ != head && blocks.contains(succ);
        let is_closed = blocks.iter().all(|&block| editor[block].succs.iter().all(stays));
        let mut edges: Vec<(Block, Value)> =
            editor[join].preds.iter().copied().zip(editor[phi].args.iter().copied()).collect();
        // The edge that needs no test had better be the one with the longest.
        let is_plain = |&pred: &Block| {
            let (from, to) =
                if pred == head { (head, join) } else { (editor[pred].preds[0], pred) };
            let guard = Guard::of_edge(editor, from, to).filter(|_| from == head);
            guard.is_some_and(|guard| guard.is_among)
        };
        edges.sort_by_key(|edge| is_plain(&edge.0));
        let (mut reached, mut edges) = (FxHashMap::default(), edges.into_iter());
        // Where control goes elsewhere, the phi may be anything.
        let mut rest = match is_closed.then(|| edges.next()).flatten() {
            Some((_, incoming)) => self.node(incoming),
            None => self.derived(Op::Poison, width, &[]),
        };
        let mut last: Option<Node> = None;
        for (pred, incoming) in edges {
            rest = last.take().map_or(rest, |inner| self.push(inner, None));
            let test = self.takes([head, pred, join], &mut reached);
            let test = test.unwrap_or_else(|| self.number(1, 1));
            last = Some(Node::new(Op::Select, width, &[test, self.node(incoming), rest]));
        }
        last.expect("a phi that is looked into has several edges")
    }

    fn finish(mut self) -> Option<Cut> {
        let Scope { editor, is_ephemeral, .. } = self.cutter.scope;
        let root = self.node(self.cutter.site.root);
        self.problem.slice.root = root;
        for guard in self.cutter.guards.clone() {
            let test = self.test(&guard);
            self.problem.slice.assumed.push(test);
        }
        for value in self.cutter.inside.clone() {
            let index = self.node(value);
            let has_run = editor.is_available(value, self.cutter.at)
                || value == self.cutter.site.root && self.cutter.site.edge.is_none();
            if editor.may_trap(value) && has_run {
                let Node { width, ref args, .. } = self.problem.slice.nodes[index];
                let operands = [args[1], self.number(0, width)];
                let test = self.derived(Op::ICmp(Pred::Ne), 1, &operands);
                self.problem.slice.assumed.push(test);
            }
        }
        NODES.allows(self.values.len()).then_some(())?;
        let Self { mut problem, values, cutter, .. } = self;
        let Cutter { dying, at, site, scope, .. } = cutter;
        let those = |test: &dyn Fn(Value) -> bool| -> Nodes {
            let indices = (0..values.len()).filter(|&index| values[index].is_some_and(test));
            indices.map(|index| 1 << index).sum()
        };
        let (at_hand, real) = (those(&|it| editor.is_available(it, at)), those(&|_| true));
        problem.dying = those(&|it| dying.contains(&it));
        problem.free = at_hand & !problem.dying & !those(is_ephemeral);
        problem.has_halves = scope.has_halves;
        problem.opaque = those(&|it| !editor[it].ty.is_int());
        (problem.is_alone, problem.may_freeze) =
            (site.is_alone(), scope.may_freeze && site.is_alone());
        let (nodes, mut banned) = (&problem.slice.nodes, those(&|it| Some(it) == site.evicted));
        for index in (0..nodes.len()).rev().filter(|&it| nodes[it].op != Op::Poison) {
            // What stands for a phi goes with it.
            let made = nodes[index].args.iter().filter(|&&arg| !has(real, arg));
            let made = made.fold(0, |all: Nodes, arg| all | 1 << arg);
            problem.dying |= if has(problem.dying, index) { made } else { 0 };
        }
        for (index, node) in nodes.iter().enumerate() {
            let any = |set: Nodes| node.args.iter().any(|&arg| has(set, arg));
            // The slice takes a freeze to choose as it likes, which holds only if that freeze goes.
            banned |= Nodes::from(node.op == Op::Freeze || any(banned)) << index;
            let is_opaque = node.op == Op::Select && any(problem.opaque);
            problem.opaque |= Nodes::from(is_opaque) << index;
            let can_be_made = match node.op {
                Op::Param(_) | Op::Poison => false,
                op if op.is_division() => {
                    let divisor = nodes[node.args[1]].op.as_int();
                    divisor.is_some_and(|it| divides_safely(op, it, node.width))
                }
                _ => true,
            };
            let is_usable = (has(at_hand, index) || can_be_made && !any(!problem.usable))
                && !has(banned, index);
            problem.usable |= Nodes::from(is_usable) << index;
        }
        let inputs = problem.nodes_where(|index| matches!(nodes[index].op, Op::Param(_)));
        problem.undef = inputs & those(&|it| !scope.facts[it].not_undef);
        let is_phi = |index: usize| values[index].is_some_and(|it| editor[it].op == Op::Phi);
        let has_dying_phi = each(problem.dying & !inputs).any(is_phi);
        let fits = |it: Value| editor[it].ty.is_int() || editor[it].ty == editor[site.root].ty;
        values.iter().flatten().all(|&it| fits(it)).then_some(())?;
        Some(Cut { problem, values, site, has_dying_phi })
    }
}
