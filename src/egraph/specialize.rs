//! Rebuilds a class under assumed conditions: if `x == 0` is assumed, `y + x` is rebuilt as `y`.
//!
//! The result is an ordinary class that means the same everywhere. It may replace the original only
//! where the conditions hold, so the caller puts it into a select's arm or into an offer.

use egg::Id;
use rustc_hash::{FxHashMap, FxHashSet};

use super::assumptions::Assumptions;
use super::index::Scope;
use super::node::Ids;
use super::value_tracking::Query;
use super::{Graph, Kind, Node, RuleIndex, matcher};
use crate::ir::{Limit, Op};

/// A select's condition is rebuilt this deep even where the depth has run out.
const CONDITION_DEPTH: u32 = 2;
/// How often that extra depth is granted on one path. Each grant may lead to another select.
const EXTENSIONS: Limit = Limit::new("nested-conditions", 3);

pub struct Specializer<'a> {
    pub graph: &'a mut Graph,
    pub index: &'a RuleIndex,
    pub assumed: Assumptions,
    /// Whether an integer is replaced by an older one that it is known to equal.
    substitutes: bool,
    /// How many of the conditions that are being rebuilt got more depth.
    extensions: usize,
    done: FxHashMap<Id, Id>,
    /// The classes that have an operand with assumptions. A rule may newly match at their users.
    informed: FxHashSet<Id>,
}

impl<'a> Specializer<'a> {
    pub fn new(graph: &'a mut Graph, index: &'a RuleIndex) -> Self {
        let (assumed, done, informed) = Default::default();
        Self { graph, index, assumed, substitutes: false, extensions: 0, done, informed }
    }

    /// To be called whenever the assumptions change.
    pub fn forget_results(&mut self) {
        if !self.done.is_empty() {
            // Clearing takes as long as the table was ever large.
            if self.done.capacity() > 256 {
                (self.done, self.informed) = Default::default();
            }
            self.done.clear();
            self.informed.clear();
        }
    }

    /// The class, if `condition` has this value.
    pub fn given(&mut self, condition: Id, holds: bool, class: Id, depth: u32) -> Id {
        match self.may_inform(condition, class) && self.graph.facts(condition).not_undef {
            true => self.assuming(condition, holds, |this| this.specialize(class, depth)),
            false => self.graph.find(class),
        }
    }

    /// False if the two share no leaf, so that the condition can tell nothing of the class.
    pub fn may_inform(&self, condition: Id, class: Id) -> bool {
        self.graph.data(condition).leaves & self.graph.data(class).leaves != 0
    }

    /// The condition must not be undef.
    pub fn assuming<R>(
        &mut self,
        condition: Id,
        holds: bool,
        then: impl FnOnce(&mut Self) -> R,
    ) -> R {
        let before = self.assumed.depth();
        self.assumed.assume_bool(self.graph, condition, holds);
        self.forget_results();
        let result = then(self);
        self.assumed.retract_to(before);
        self.forget_results();
        result
    }

    /// Runs `then` with each integer standing for an older one that it is assumed to equal.
    pub fn substituting<R>(&mut self, then: impl FnOnce(&mut Self) -> R) -> R {
        self.substitutes = self.assumed.has_equalities();
        if self.substitutes {
            self.forget_results();
        }
        let result = then(self);
        if std::mem::take(&mut self.substitutes) {
            self.forget_results();
        }
        result
    }

    /// Whether the two are one value under the assumptions, unless either is poison.
    pub fn are_equal(&mut self, a: Id, b: Id, depth: u32) -> bool {
        let [a, b] = self.substituting(|this| [a, b].map(|class| this.specialize(class, depth)));
        self.graph.common(a, b).is_some()
    }

    pub fn specialize(&mut self, class: Id, depth: u32) -> Id {
        let class = self.graph.find(class);
        if !self.assumed.may_reach(self.graph, class) {
            return class;
        }
        if let Some(&result) = self.done.get(&class) {
            return result;
        }
        let ty = self.graph.ty(class);
        if let Some(constant) = self.as_constant(class) {
            return constant;
        }
        if let Some(equal) =
            self.assumed.older_equal(class).filter(|_| self.substitutes && ty.is_int())
        {
            return equal;
        }
        let is_recurrence = |node: &&Node| matches!(node.kind, Kind::Recurrence(_));
        let recurrence = || self.graph.nodes(class).find(is_recurrence).cloned();
        if let Some(node) = self.graph.has_recurrences.then(recurrence).flatten()
            && let Some(simpler) = self.by_rule(class, &node)
        {
            return simpler;
        }
        let node = self.graph.oldest(class).clone();
        // A condition on lanes says nothing about what comes from other lanes.
        let stays_in_lane = |op: Op| {
            op.is_lanewise()
                || !(ty.is_vector() || node.args.iter().any(|&arg| self.graph.ty(arg).is_vector()))
        };
        let Some(op) = node.op().filter(|&op| depth > 0 && !op.is_constant() && stays_in_lane(op))
        else {
            return class;
        };
        let result = self.rebuild(class, op, &node, depth - 1);
        // The result's facts hold for the class too, unless that is undef and so may have more values.
        if self.graph.facts(class).not_undef {
            let known = *self.query().facts(result);
            self.assumed.note(self.graph, class, known);
        }
        self.done.insert(class, result);
        result
    }

    pub fn query(&self) -> Query<'_> {
        Query { graph: self.graph, assumed: &self.assumed }
    }

    fn as_constant(&mut self, class: Id) -> Option<Id> {
        let ty = self.graph.ty(class);
        let value = self.query().facts(class).number(ty)?;
        Some(self.graph.constant(value, ty))
    }

    /// The simplest form that a rule gives the node under the assumptions.
    fn by_rule(&mut self, class: Id, node: &Node) -> Option<Id> {
        let mut matches = Vec::new();
        matcher::find(self.index, self.query(), node, Scope::Contextual, &mut matches);
        let found = matches.iter().min_by_key(|found| found.rewrite.result_terms)?;
        let mark = self.graph.mark();
        let simpler = found.build(self.graph)?;
        self.graph.log_step(mark, found.reason(), [class, simpler], &found.premises, true);
        Some(simpler)
    }

    fn rebuild(&mut self, class: Id, op: Op, node: &Node, depth: u32) -> Id {
        if op == Op::Select {
            let extends = depth < CONDITION_DEPTH && EXTENSIONS.allows(self.extensions + 1);
            self.extensions += usize::from(extends);
            let condition =
                self.specialize(node.args[0], if extends { CONDITION_DEPTH } else { depth });
            self.extensions -= usize::from(extends);
            if let Some(holds) = self.graph.int(condition) {
                return self.specialize(node.args[2 - holds as usize], depth);
            }
        }
        let args: Ids = node.args.iter().map(|&arg| self.specialize(arg, depth)).collect();
        let unchanged = self.graph.are_same(&args, &node.args);
        let is_near = args.iter().any(|&arg| self.assumed.concern(arg));
        if is_near || matches!(op, Op::ExtractValue(_)) && self.informed.contains(&args[0]) {
            self.informed.insert(class);
        }
        if unchanged
            && !is_near
            && !args.iter().any(|arg| self.informed.contains(arg))
            && !self.index.has_given(op)
        {
            return class;
        }
        if op.is_division() && self.graph.int(args[1]) == Some(0) {
            return self.graph.constant(Op::Poison, node.ty);
        }
        if args.iter().all(|&arg| self.graph.literal(arg).is_some())
            && let Some(folded) = self.graph.add(node.with_args(args.clone()))
            && self.graph.literal(folded).is_some()
        {
            return folded;
        }
        let facts = self.query().evaluate(op, node.flags, node.ty, &args);
        if let Some(value) = facts.number(node.ty) {
            return self.graph.constant(value, node.ty);
        }
        let node = node.with_args(args);
        if let Some(simpler) = self.by_rule(class, &node) {
            return simpler;
        }
        let Some(rebuilt) = (if unchanged { Some(class) } else { self.graph.add(node) }) else {
            return class;
        };
        self.assumed.note(self.graph, rebuilt, facts);
        rebuilt
    }
}
