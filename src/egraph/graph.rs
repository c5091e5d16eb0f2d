//! egg's e-graph, with one-way edges between its classes, and with nodes in a canonical form.

use std::time::Instant;

use egg::{EGraph, Id, Language};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::analysis::{ClassAnalysis, ClassData};
use super::divisions::Divisions;
use super::index::OpSet;
use super::log::{Log, Mark};
use super::reads::Reads;
use super::{Kind, Node, Premise, Reason, Step, Tree};
use crate::analysis::facts::Facts;
use crate::ir::{Block, Flags, Limit, Op, Pred, Scalar, Tables, Traits, Type, Value, eval, fold};

/// How many classes are found by following edges, the nearest first. Each pattern visits them all.
const REACH: Limit = Limit::new("classes-along-edges", 12);
const FAR_REACH: Limit = Limit::new("classes-along-edges", 4 * REACH.most);
/// How many nodes or edges of a class are seen. Each of its users goes through them all, and
/// a class that is one value computed in thousands of ways has thousands of users too.
const MEMBERS: Limit = Limit::new("class-members", 128);

type Reached = SmallVec<[Id; REACH.most]>;

pub struct Graph {
    pub(super) egraph: EGraph<Node, ClassAnalysis>,
    pub(super) traits: Traits,
    pub(super) reads: Reads,
    pub(super) divisions: Divisions,
    pub trees: FxHashMap<Value, Tree>,
    /// Whether the phis that step evenly have nodes.
    pub has_recurrences: bool,
    /// Nodes with a smaller id are the input's.
    pub(super) input_size: usize,
    /// A node with this many detours behind it takes part only in rewrites that simplify.
    pub(super) max_detours: u8,
    /// These three are stamped on each node that is added.
    reason: Reason,
    pub(super) iteration: u8,
    pub(super) detours: u8,
    pub(super) log: Option<Box<Log>>,
    /// Whether classes have been united since the last rebuild.
    has_unions: bool,
}

fn first_members<T>(all: &[T]) -> &[T] {
    if MEMBERS.allows(all.len()) { all } else { &all[..MEMBERS.most] }
}

/// The next integer above or below `bound` in the order of `pred`. `None` if there is none.
pub(super) fn neighbour(bound: u128, is_above: bool, pred: Pred, width: u32) -> Option<u128> {
    let moved = bound.wrapping_add(if is_above { 1 } else { u128::MAX }) & eval::mask(width);
    let (low, high) = if is_above { (bound, moved) } else { (moved, bound) };
    eval::compare(pred, low, high, width).then_some(moved)
}

impl Graph {
    pub(super) fn new(analysis: ClassAnalysis, traits: Traits) -> Self {
        let (egraph, reason) = (EGraph::new(analysis), Reason::Input);
        let (reads, input_size, max_detours, iteration, detours, log) = Default::default();
        let (divisions, trees, has_recurrences) = Default::default();
        Self {
            egraph,
            traits,
            reads,
            divisions,
            trees,
            has_recurrences,
            input_size,
            max_detours,
            reason,
            iteration,
            detours,
            log,
            has_unions: false,
        }
    }

    /// Whether the two lists name the same classes.
    pub(super) fn are_same(&self, these: &[Id], those: &[Id]) -> bool {
        these.iter().zip(those).all(|(&a, &b)| self.find(a) == self.find(b))
    }

    pub(super) fn is_input(&self, class: Id) -> bool {
        usize::from(self.data(class).oldest) < self.input_size
    }
    pub fn find(&self, class: Id) -> Id {
        self.egraph.find(class)
    }

    pub(super) fn rebuild(&mut self) {
        // egg times each rebuild for its log, with a clock that spins for up to 200 ms when first read.
        thread_local!(static STOPPED: quanta::Clock = quanta::Clock::mock().0);
        // It would go through every class, though new nodes alone leave the graph in order.
        if std::mem::take(&mut self.has_unions) {
            STOPPED.with(|clock| quanta::with_clock(clock, || self.egraph.rebuild()));
        }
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

    /// The only value, besides poison, that the facts allow an integer class.
    pub(super) fn int(&self, class: Id) -> Option<u128> {
        let data = self.data(class);
        data.facts.constant().filter(|_| data.ty.is_int())
    }

    /// The same for an integer or a float.
    pub(super) fn number(&self, class: Id) -> Option<Op> {
        let data = self.data(class);
        data.facts.number(data.ty)
    }

    pub(super) fn tables(&self) -> &Tables {
        &self.egraph.analysis.tables
    }

    /// Whether the class can be computed in a block that strictly dominates this one.
    pub(super) fn is_available_above(&self, class: Id, block: Block) -> bool {
        self.egraph.analysis.cfg.strictly_dominates(self.data(class).home, block)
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
            true => first_members(&self.egraph[class].nodes),
            false => std::slice::from_ref(self.egraph.id_to_node(data.oldest)),
        };
        nodes.iter().filter(|node| node.kind != Kind::Refine)
    }

    /// The first node that the class had, whose operands are all older than it.
    pub(super) fn oldest(&self, class: Id) -> &Node {
        self.egraph.id_to_node(self.data(class).oldest)
    }

    /// The classes that may directly replace this one.
    pub fn edges(&self, class: Id) -> impl Iterator<Item = (Id, Reason)> {
        first_members(&self.data(class).edges).iter().map(|&(to, reason)| (self.find(to), reason))
    }

    /// The class, then those that may replace it.
    pub fn reach(&self, class: Id) -> Reached {
        self.reach_up_to(class, REACH)
    }

    /// As [`Self::reach`] with a higher limit, for the few questions that must not miss a late result.
    pub fn far_reach(&self, class: Id) -> Reached {
        self.reach_up_to(class, FAR_REACH)
    }

    fn reach_up_to(&self, class: Id, limit: Limit) -> Reached {
        let (mut reached, mut next) = (Reached::new(), 0);
        reached.push(self.find(class));
        while let Some(&from) = reached.get(next) {
            for (to, _) in self.edges(from) {
                if !reached.contains(&to) {
                    reached.push(to);
                    if !limit.allows(reached.len() + 1) {
                        return reached;
                    }
                }
            }
            next += 1;
        }
        reached
    }

    /// The *forms* of a class: its own nodes, and those of the classes that may replace it.
    pub(super) fn forms(&self, class: Id) -> impl Iterator<Item = &Node> {
        self.reach(class).into_iter().flat_map(|class| self.nodes(class))
    }

    /// The forms with this op.
    pub(super) fn forms_of(&self, class: Id, op: Op) -> impl Iterator<Item = &Node> {
        let present = self.data(class).ops.contains(OpSet::of(Kind::Op(op)));
        present.then(|| self.forms(class)).into_iter().flatten().filter(move |node| node.is(op))
    }

    /// The scalars that a shuffle has in each lane that is not poison.
    pub(super) fn splatted(&self, node: &Node) -> impl Iterator<Item = Id> {
        let copies_first = |mask: &[Option<u32>]| mask.iter().flatten().all(|&it| it == 0);
        let is_splat = matches!(node.op(), Some(Op::Shuffle(mask)) if copies_first(mask));
        let inserts = is_splat.then(|| self.forms_of(node.args[0], Op::InsertElement));
        inserts
            .into_iter()
            .flatten()
            .filter(|it| self.int(it.args[2]) == Some(0))
            .map(|it| it.args[1])
    }

    /// Whether each lane of the node depends on that lane of its operands alone.
    pub(super) fn keeps_lanes(&self, node: &Node) -> bool {
        node.op().is_some_and(Op::is_lanewise)
            || (node.is(Op::Bitcast) && self.ty(node.args[0]).lanes == node.ty.lanes)
    }

    /// A class that may replace both.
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
        self.egraph.add(Node::new(op, ty, Flags::NONE, &[]))
    }

    pub(super) fn integer(&mut self, value: u128, ty: Type) -> Id {
        self.constant(Op::int(value), ty)
    }

    pub(super) fn add_op(&mut self, op: Op, ty: Type, args: &[Id]) -> Option<Id> {
        self.add(Node::new(op, ty, Flags::NONE, args))
    }

    pub(super) fn add_select(&mut self, condition: Id, yes: Id, no: Id) -> Option<Id> {
        self.add_op(Op::Select, self.ty(yes), &[condition, yes, no])
    }

    /// `first && second` or `first || second` as a select, so that `first` shields the other's poison.
    pub(super) fn add_logical(&mut self, is_and: bool, first: Id, second: Id) -> Option<Id> {
        let decided = self.integer((!is_and).into(), self.ty(second));
        let [yes, no] = if is_and { [second, decided] } else { [decided, second] };
        self.add_select(first, yes, no)
    }

    /// Credits the nodes that `build` adds to this rule.
    pub(super) fn on_behalf_of<T>(
        &mut self,
        reason: Reason,
        build: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let outer = std::mem::replace(&mut self.reason, reason);
        let result = build(self);
        self.reason = outer;
        result
    }

    /// Folds or canonicalizes a node, and adds it. `None` if its constant divisor can trap, if a
    /// recurrence's operands may differ between trips, or if it has no type in this IR.
    pub(super) fn add(&mut self, mut node: Node) -> Option<Id> {
        node.args.iter_mut().for_each(|arg| *arg = self.find(*arg));
        (node.reason, node.iteration, node.detours) = (self.reason, self.iteration, self.detours);
        if let Kind::Recurrence(header) = node.kind {
            let is_fixed =
                |&arg: &Id| self.is_available_above(arg, header) && self.facts(arg).not_undef;
            node.args.iter().all(is_fixed).then_some(())?;
        }
        let Kind::Op(op) = node.kind else { return Some(self.egraph.add(node)) };
        let literal = |slot: usize| self.literal(node.args[slot]);
        if op.is_division()
            && let Some(divisor) = literal(1)
        {
            let is_safe = |it: u128| eval::divides_safely(op, it, node.ty.lane_bits());
            divisor.lanes().iter().all(|lane| lane.as_int().is_some_and(is_safe)).then_some(())?;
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
        match op {
            Op::ICmp(pred) => self.normalize_compare(&mut node, pred),
            Op::FCmp(code) => self.normalize_float_compare(&mut node, code),
            Op::ExtractElement | Op::InsertElement => {
                let slot = node.args.len() - 1;
                if let Some(lane @ ..0x10000) = self.literal(node.args[slot]).and_then(Op::as_int) {
                    node.args[slot] = self.integer(lane, Type::int(64));
                }
            }
            _ => {}
        }
        Some(self.egraph.add(node))
    }

    fn fold(&self, op: Op, node: &Node) -> Option<Op> {
        let literals = || node.args.iter().map(|&arg| self.literal(arg));
        if op.propagates_poison() && literals().any(|literal| matches!(literal, Some(Op::Poison))) {
            return Some(Op::Poison);
        }
        let (first, from) = (self.literal(*node.args.first()?)?, self.ty(node.args[0]));
        match op {
            Op::Bitcast => fold::bitcast(first, from, node.ty, self.traits.big_endian),
            _ => {
                let constants = literals().collect::<Option<SmallVec<[Op; 3]>>>()?;
                fold::fold(op, node.flags, &constants, from, node.ty)
            }
        }
    }

    /// Turns `a > b` into `b < a`, `a >= b` into `b <= a`, and `x <= C` into `x < C + 1`.
    fn normalize_compare(&mut self, node: &mut Node, mut pred: Pred) {
        if pred.is_greater() {
            node.args.swap(0, 1);
            pred = pred.swapped();
        }
        let ty = self.ty(node.args[0]);
        let constant = |side: usize| Some((side, self.literal(node.args[side])?.as_int()?));
        if matches!(pred, Pred::Ule | Pred::Sle)
            && node.flags.is_empty()
            && let Some((side, bound)) = constant(1).or_else(|| constant(0))
            && let Some(moved) = neighbour(bound, side == 1, pred, ty.lane_bits())
        {
            node.args[side] = self.integer(moved, ty);
            pred = pred.swapped().inverse();
        }
        node.kind = Kind::Op(Op::ICmp(pred));
    }

    /// Puts a constant on the right, and gives a zero there no sign.
    fn normalize_float_compare(&mut self, node: &mut Node, code: u8) {
        if self.literal(node.args[0]).is_some() {
            node.args.swap(0, 1);
            node.kind = Kind::Op(Op::FCmp(Op::swapped_fcmp(code)));
        }
        let ty = self.ty(node.args[1]);
        if self.literal(node.args[1]) == Some(Op::Float(1 << (ty.lane_bits() - 1))) {
            node.args[1] = self.constant(Op::Float(0), ty);
        }
    }

    /// Adds the edge "`replacement` may replace `class`". No class changes its id.
    pub(super) fn refine(&mut self, class: Id, replacement: Id, reason: Reason) {
        let (class, replacement) = (self.find(class), self.find(replacement));
        debug_assert_eq!(self.ty(class), self.ty(replacement), "{reason:?}");
        if class != replacement && self.literal(class).is_none() {
            let edge = Node::of_kind(Kind::Refine, self.ty(class), &[class, replacement]);
            let edge = self.egraph.add(Node { reason, ..edge });
            if edge != class {
                self.has_unions |= self.egraph.union(class, edge);
            }
        }
    }

    /// Records that the two may replace each other.
    pub(super) fn merge(&mut self, class: Id, equal: Id, reason: Reason) {
        // Merged with a class that is in scope in more places, such as a constant, this one would
        // carry its facts to where they do not hold. It gets an edge instead.
        if self.literal(equal).is_some() || self.data(class).home != self.data(equal).home {
            self.refine(class, equal, reason);
        } else if self.find(class) != self.find(equal) {
            self.has_unions |= self.egraph.union(class, equal);
        }
    }

    pub fn log(&self) -> Option<&Log> {
        self.log.as_deref()
    }

    /// Each class, with what is known of it.
    pub fn all_classes(&self) -> impl Iterator<Item = (Id, &Facts)> {
        self.egraph.classes().map(|class| (class.id, self.facts(class.id)))
    }

    /// Every node and edge in the order of its id, with canonical operands.
    pub fn history(&self) -> impl Iterator<Item = Node> {
        self.egraph.nodes().iter().map(|node| node.clone().map_children(|class| self.find(class)))
    }

    /// `None` unless there is a log.
    pub(super) fn mark(&self) -> Option<Mark> {
        self.log().map(|log| Mark {
            time: Instant::now(),
            size: self.size(),
            steps: log.steps.len(),
        })
    }

    pub(super) fn log_subject(&mut self, node: Option<&Node>) {
        self.log.iter_mut().for_each(|log| log.subject = node.cloned());
    }

    pub(super) fn log_work(&self, mark: Option<Mark>, reason: Reason, matches: usize) {
        if let Some((mark, log)) = mark.zip(self.log()) {
            log.charge(mark, self.size(), reason, matches);
        }
    }

    /// Records that `class` may become `result`. Without premises, the log's subject is the premise.
    pub(super) fn log_step(
        &mut self,
        mark: Option<Mark>,
        reason: Reason,
        [class, result]: [Id; 2],
        premises: &[Premise],
        is_conditional: bool,
    ) {
        let size = self.size();
        let (Some(mark), Some(log)) = (mark, &mut self.log) else { return };
        let premises = match premises {
            [] => log.subject.iter().cloned().map(Premise::Node).collect(),
            _ => premises.to_vec(),
        };
        let (made, inner) = (mark.size..size, mark.steps..log.steps.len());
        log.steps.push(Step { reason, class, result, premises, made, inner, is_conditional });
    }
}
