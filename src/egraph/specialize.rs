//! Rebuilds a class as what it is under some conditions.
//!
//! The result is an ordinary class that means the same everywhere. Only where the conditions hold
//! may it replace the class that it was made from.

use egg::Id;
use rustc_hash::{FxHashMap, FxHashSet};

use super::assumptions::Assumptions;
use super::index::Scope;
use super::knowledge::Knowledge;
use super::node::Ids;
use super::{Graph, Node, Reason, RuleIndex, matcher};
use crate::ir::Op;
use crate::rules::Builtin;

/// A select's condition is rebuilt this deep even where the depth has run out.
const CONDITION_DEPTH: u32 = 2;
/// That is granted this often on one path, or it would lead down a whole chain of selects.
const MAX_EXTENSIONS: u32 = 3;

pub struct Specializer<'a> {
    pub graph: &'a mut Graph,
    pub index: &'a RuleIndex,
    pub assumed: Assumptions,
    /// Whether an integer is replaced by an older one that it is known to equal.
    substitutes: bool,
    /// How many of the conditions that are being rebuilt got more depth.
    extensions: u32,
    reason: Reason,
    done: FxHashMap<Id, Id>,
    /// The classes with an operand of which something is assumed, so that a pattern above may match.
    informed: FxHashSet<Id>,
}

impl<'a> Specializer<'a> {
    pub fn new(graph: &'a mut Graph, index: &'a RuleIndex, rule: Builtin) -> Self {
        let (assumed, done) = (Assumptions::default(), FxHashMap::default());
        Self {
            graph,
            index,
            assumed,
            substitutes: false,
            extensions: 0,
            reason: Reason::Builtin(rule),
            done,
            informed: FxHashSet::default(),
        }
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

    /// Whether the two are one value under the assumptions, unless either is poison.
    pub fn are_equal(&mut self, a: Id, b: Id, depth: u32) -> bool {
        let substitutes = self.assumed.has_equalities();
        if substitutes {
            self.forget_results();
        }
        self.substitutes = substitutes;
        let [a, b] = [a, b].map(|class| self.specialize(class, depth));
        if std::mem::take(&mut self.substitutes) {
            self.forget_results();
        }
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
        // An undef class has values that what replaces it has not.
        if self.graph.facts(class).not_undef {
            let known = *self.knowledge().facts(result);
            self.assumed.note(self.graph, class, known);
        }
        self.done.insert(class, result);
        result
    }

    fn knowledge(&self) -> Knowledge<'_> {
        Knowledge { graph: self.graph, assumed: &self.assumed }
    }

    fn as_constant(&mut self, class: Id) -> Option<Id> {
        let ty = self.graph.ty(class);
        let value = self.knowledge().facts(class).constant().filter(|_| ty.is_int())?;
        Some(self.graph.constant(Op::int(value), ty))
    }

    fn rebuild(&mut self, class: Id, op: Op, node: &Node, depth: u32) -> Id {
        if op == Op::Select {
            let extends = depth < CONDITION_DEPTH && self.extensions < MAX_EXTENSIONS;
            self.extensions += u32::from(extends);
            let condition =
                self.specialize(node.args[0], if extends { CONDITION_DEPTH } else { depth });
            self.extensions -= u32::from(extends);
            if let Some(holds) = self.graph.int(condition) {
                return self.specialize(node.args[2 - holds as usize], depth);
            }
        }
        let args: Ids = node.args.iter().map(|&arg| self.specialize(arg, depth)).collect();
        let unchanged = args.iter().zip(&node.args).all(|(&new, &old)| new == self.graph.find(old));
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
        let facts = self.knowledge().evaluate(op, node.flags, node.ty, &args);
        if let Some(value) = facts.constant().filter(|_| node.ty.is_int()) {
            return self.graph.constant(Op::int(value), node.ty);
        }
        let node = node.with_args(args, self.reason);
        let mut matches = Vec::new();
        matcher::find(self.index, self.knowledge(), &node, Scope::Contextual, &mut matches);
        let simplest = matches.iter().min_by_key(|found| found.rewrite.result_terms);
        let outset = self.graph.outset();
        if let Some(found) = simplest
            && let Some(simpler) = found.build(self.graph)
        {
            self.graph.log_step(outset, found.reason(), [class, simpler], &found.premises, true);
            return simpler;
        }
        let Some(rebuilt) = (if unchanged { Some(class) } else { self.graph.add(node) }) else {
            return class;
        };
        self.assumed.note(self.graph, rebuilt, facts);
        rebuilt
    }
}
