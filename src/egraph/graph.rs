//! egg's e-graph, with edges and with nodes in a normal form.

use egg::{EGraph, Id};
use smallvec::SmallVec;

use super::analysis::{ClassData, Classes};
use super::log::Log;
use super::node::Age;
use super::{Kind, Node, Reason};
use crate::analysis::facts::Facts;
use crate::ir::eval::{self, Outcome};
use crate::ir::{Cfg, Flags, Op, Pred, Scalar, Tables, Type};

/// Edges are followed to this many classes, the nearest first.
const MAX_REACH: usize = 12;
/// Only this many nodes or edges of a class are seen. Each of its users goes through them all, and
/// a class that is one value computed in thousands of ways has thousands of users too.
const MAX_MEMBERS: usize = 128;

pub struct Graph {
    pub(super) egraph: EGraph<Node, Classes>,
    /// A node with this many takes part only in rewrites that simplify.
    pub(super) max_detours: u8,
    /// The age of the nodes that are added.
    pub(super) now: Age,
    pub(super) log: Option<Box<Log>>,
}

impl Graph {
    pub fn find(&self, class: Id) -> Id {
        self.egraph.find(class)
    }

    pub(super) fn rebuild(&mut self) {
        // egg times each rebuild for its log, with a clock that spins for up to 200 ms when first read.
        thread_local!(static STOPPED: quanta::Clock = quanta::Clock::mock().0);
        STOPPED.with(|clock| quanta::with_clock(clock, || self.egraph.rebuild()));
    }

    pub(super) fn data(&self, class: Id) -> &ClassData {
        &self.egraph.analysis.data[usize::from(self.find(class))]
    }

    pub(super) fn facts(&self, class: Id) -> &Facts {
        &self.data(class).facts
    }

    pub fn ty(&self, class: Id) -> Type {
        self.data(class).ty
    }

    pub fn literal(&self, class: Id) -> Option<Op> {
        self.data(class).literal
    }

    /// The integer that may replace the class.
    pub(super) fn int(&self, class: Id) -> Option<u128> {
        let data = self.data(class);
        data.facts.constant().filter(|_| data.ty.is_int())
    }

    pub(super) fn tables(&self) -> &Tables {
        &self.egraph.analysis.tables
    }

    pub(super) fn cfg(&self) -> &Cfg {
        &self.egraph.analysis.cfg
    }

    /// How many nodes and edges have been added.
    pub fn size(&self) -> usize {
        self.egraph.nodes().len()
    }

    pub fn class_count(&self) -> usize {
        self.egraph.number_of_classes()
    }

    /// The class's own nodes.
    pub fn nodes(&self, class: Id) -> impl Iterator<Item = &Node> {
        let data = self.data(class);
        let nodes = match data.is_merged {
            true => &self.egraph[class].nodes[..],
            false => std::slice::from_ref(self.egraph.id_to_node(data.oldest)),
        };
        nodes.iter().take(MAX_MEMBERS).filter(|node| node.kind != Kind::Refine)
    }

    /// The first node that the class had, whose operands are all older than it.
    pub(super) fn oldest(&self, class: Id) -> &Node {
        self.egraph.id_to_node(self.data(class).oldest)
    }

    /// The classes that may directly replace this one.
    pub fn edges(&self, class: Id) -> impl Iterator<Item = (Id, Reason)> {
        self.data(class).edges.iter().take(MAX_MEMBERS).map(|&(to, reason)| (self.find(to), reason))
    }

    /// The class, then those that may replace it.
    pub fn reach(&self, class: Id) -> SmallVec<[Id; MAX_REACH]> {
        self.reach_up_to(class, MAX_REACH)
    }

    /// The same and more, for the few questions that must not miss a late result.
    pub fn far_reach(&self, class: Id) -> SmallVec<[Id; MAX_REACH]> {
        self.reach_up_to(class, 4 * MAX_REACH)
    }

    fn reach_up_to(&self, class: Id, count: usize) -> SmallVec<[Id; MAX_REACH]> {
        let (mut reached, mut next) = (SmallVec::new(), 0);
        reached.push(self.find(class));
        while let Some(&from) = reached.get(next).filter(|_| reached.len() < count) {
            for (to, _) in self.edges(from) {
                if reached.len() < count && !reached.contains(&to) {
                    reached.push(to);
                }
            }
            next += 1;
        }
        reached
    }

    /// Every node that may stand for the class.
    pub(super) fn forms(&self, class: Id) -> impl Iterator<Item = &Node> {
        self.reach(class).into_iter().flat_map(|class| self.nodes(class))
    }

    /// The forms with this op, as their operands.
    pub(super) fn forms_of(&self, class: Id, op: Op) -> impl Iterator<Item = &Node> {
        let present = self.data(class).ops.includes(super::index::OpSet::of(Kind::Op(op)));
        present.then(|| self.forms(class)).into_iter().flatten().filter(move |node| node.is(op))
    }

    /// One of the two that may replace both, if either may.
    pub(super) fn common(&self, a: Id, b: Id) -> Option<Id> {
        let (a, b) = (self.find(a), self.find(b));
        if a == b {
            return Some(a);
        }
        if self.data(a).edges.is_empty() && self.data(b).edges.is_empty() {
            return None;
        }
        let (from_a, from_b) = (self.reach(a), self.reach(b));
        from_a.into_iter().find(|class| from_b.contains(class))
    }

    pub(super) fn constant(&mut self, op: Op, ty: Type) -> Id {
        self.egraph.add(Node::new(op, ty, Flags::NONE, &[], Reason::Input))
    }

    pub(super) fn add_op(&mut self, op: Op, ty: Type, args: &[Id], reason: Reason) -> Option<Id> {
        self.add(Node::new(op, ty, Flags::NONE, args, reason))
    }

    /// The class of a node. `None` if it could trap, or has no type in this IR.
    pub(super) fn add(&mut self, mut node: Node) -> Option<Id> {
        node.args.iter_mut().for_each(|arg| *arg = self.find(*arg));
        node.age = self.now;
        let Kind::Op(op) = node.kind else { return Some(self.egraph.add(node)) };
        let literal = |slot: usize| self.literal(node.args[slot]);
        if op.is_division() && !op.divides_safely(literal(1)?.as_int()?, node.ty.lane_bits()) {
            return None;
        }
        if matches!(node.ty.scalar, Scalar::Checked(_)) && node.ty.is_vector() {
            return None;
        }
        if let Some(constant) = self.fold(op, &node) {
            return Some(self.constant(constant, node.ty));
        }
        if op.is_commutative()
            && (literal(0).is_some(), node.args[0]) > (literal(1).is_some(), node.args[1])
        {
            node.args.swap(0, 1);
        }
        if let Op::ICmp(pred) = op {
            self.normalize_compare(&mut node, pred);
        }
        Some(self.egraph.add(node))
    }

    fn fold(&self, op: Op, node: &Node) -> Option<Op> {
        let literals = || node.args.iter().map(|&arg| self.literal(arg));
        if op.propagates_poison() && literals().any(|literal| matches!(literal, Some(Op::Poison))) {
            return Some(Op::Poison);
        }
        self.literal(*node.args.first()?)?;
        let values = literals()
            .map(|literal| literal.and_then(Op::as_int))
            .collect::<Option<SmallVec<[u128; 3]>>>()?;
        let width = self.ty(*node.args.first()?).lane_bits();
        Some(match eval::evaluate(op, node.flags, &values, width, node.ty.int_width()?)? {
            Outcome::Value(value) => Op::int(value),
            Outcome::Poison => Op::Poison,
        })
    }

    /// Only "less" and "less or equal" are kept, and against a constant only "less".
    fn normalize_compare(&mut self, node: &mut Node, mut pred: Pred) {
        if pred.is_greater() {
            node.args.swap(0, 1);
            pred = pred.swapped();
        }
        let ty = self.ty(node.args[0]);
        if matches!(pred, Pred::Ule | Pred::Sle) && node.flags.is_empty() {
            let strict = pred.swapped().inverse();
            for (side, step) in [(1, 1), (0, u128::MAX)] {
                let Some(bound) = self.literal(node.args[side]).and_then(Op::as_int) else {
                    continue;
                };
                let moved = bound.wrapping_add(step) & eval::mask(ty.lane_bits());
                let (low, high) = if side == 1 { (bound, moved) } else { (moved, bound) };
                if eval::compare(strict, low, high, ty.lane_bits()) {
                    node.args[side] = self.constant(Op::int(moved), ty);
                    pred = strict;
                }
                break;
            }
        }
        node.kind = Kind::Op(Op::ICmp(pred));
    }

    /// Records that `replacement` may replace `class`. Classes keep their ids.
    pub(super) fn refine(&mut self, class: Id, replacement: Id, reason: Reason) {
        let (class, replacement) = (self.find(class), self.find(replacement));
        debug_assert_eq!(self.ty(class), self.ty(replacement), "{reason:?}");
        if class != replacement && self.literal(class).is_none() {
            let edge = Node::of_kind(Kind::Refine, self.ty(class), &[class, replacement], reason);
            let edge = self.egraph.add(edge);
            if edge != class {
                self.egraph.union(class, edge);
            }
        }
    }

    /// Records that the two may replace each other.
    pub(super) fn merge(&mut self, class: Id, equal: Id, reason: Reason) {
        // A constant is in scope everywhere, and what is known of the other class may not be.
        if self.literal(equal).is_some() || self.data(class).home != self.data(equal).home {
            self.refine(class, equal, reason);
        } else if self.find(class) != self.find(equal) {
            self.egraph.union(class, equal);
        }
    }
}
