//! Value tracking: the order of two classes, the flags that an op could have, and whether one
//! class's poison implies another's. Answers come from facts, forms and assumptions.

use egg::Id;
use smallvec::SmallVec;

use super::assumptions::{Assumptions, NODES_PER_CLASS, RELATIONS, Relation};
use super::{Graph, Node};
use crate::analysis::facts::{self, Facts};
use crate::ir::eval::sign_bit;
use crate::ir::{Checked, Flags, Op, Pred, Type};

/// How many ops or relations deep the search for an order goes. Each level multiplies its cost.
const ORDER_DEPTH: u32 = 2;
/// How many ops deep poison is traced.
const POISON_DEPTH: u32 = 4;

/// The graph, seen under assumptions. Each answer holds for every read of the classes asked about,
/// unless one is poison.
#[derive(Clone, Copy)]
pub struct Query<'a> {
    pub graph: &'a Graph,
    pub assumed: &'a Assumptions,
}

impl<'a> Query<'a> {
    pub fn facts(self, class: Id) -> &'a Facts {
        self.assumed.facts(self.graph, class)
    }

    fn is_assumed(self, pred: Pred, a: Id, b: Id) -> bool {
        self.assumed.relations(a).any(|entry| entry == (Relation::Int(pred), b))
    }

    /// The tests that are assumed, the latest first, each with its outcome. None is poison.
    pub fn tests(self) -> impl Iterator<Item = (Id, bool)> + 'a {
        let tests = self.assumed.defined().filter(move |&&it| self.graph.ty(it).is_bool());
        tests.filter_map(move |&test| Some((test, self.facts(test).constant()? == 1)))
    }

    pub fn decide_float(self, code: u8, a: Id, b: Id) -> Option<bool> {
        let (a, b) = (self.graph.find(a), self.graph.find(b));
        let possible = self.assumed.relations(a).fold(15, |possible, entry| match entry {
            (Relation::Float(outcomes), other) if other == b => possible & outcomes,
            _ => possible,
        });
        (possible & code == possible || possible & code == 0).then_some(possible & code != 0)
    }

    /// The outcome of a compare, by facts, by assumed relations or by how one side derives from the other.
    pub fn decide(self, pred: Pred, a: Id, b: Id) -> Option<bool> {
        let (a, b) = (self.graph.find(a), self.graph.find(b));
        let (of_a, of_b) = (self.facts(a), self.facts(b));
        let by_facts = facts::compare(pred, of_a, of_b);
        if by_facts.is_none()
            && pred.is_equality()
            && [(a, of_b), (b, of_a)].iter().any(|&(class, other)| self.excludes(class, other))
        {
            return Some(pred == Pred::Ne);
        }
        // Two reads of an undef may differ in any way.
        if by_facts.is_some()
            || (a == b && !of_a.not_undef)
            || of_a.constant().or(of_b.constant()).is_some()
        {
            return by_facts;
        }
        let same_sign = of_a.is_non_negative() && of_b.is_non_negative();
        let below = |signed: bool, x, y| {
            let order = self
                .order(signed, x, y, ORDER_DEPTH)
                .max(same_sign.then(|| self.order(!signed, x, y, ORDER_DEPTH)).flatten());
            order.map(|strict| strict || self.is_assumed(Pred::Ne, x, y))
        };
        match pred {
            _ if a == b || self.is_assumed(Pred::Eq, a, b) => Some(pred.holds_when_equal()),
            Pred::Eq | Pred::Ne => {
                let ordered = [false, true].into_iter().any(|signed| {
                    [(a, b), (b, a)]
                        .into_iter()
                        .any(|(x, y)| self.order(signed, x, y, 1) == Some(true))
                });
                (ordered || self.is_assumed(Pred::Ne, a, b)).then_some(pred == Pred::Ne)
            }
            _ => {
                let (low, high) = if pred.is_greater() { (b, a) } else { (a, b) };
                let suffices = |order: Option<bool>, or_equal: bool| {
                    order.is_some_and(|strict| strict || or_equal)
                };
                if suffices(below(pred.is_signed(), low, high), pred.holds_when_equal()) {
                    return Some(true);
                }
                suffices(below(pred.is_signed(), high, low), !pred.holds_when_equal())
                    .then_some(false)
            }
        }
    }

    /// Whether the class cannot be this constant, because a recent condition would then be false.
    fn excludes(self, class: Id, constant: &Facts) -> bool {
        let contradicts = |&user: &Id| {
            let node = self.graph.oldest(user);
            let is_class = |arg: Id| self.graph.find(arg) == class;
            let Some(op) = node.op().filter(|op| op.is_lanewise() && *op != Op::Select) else {
                return false;
            };
            node.args.iter().any(|&arg| is_class(arg)) && {
                let operand = |&arg: &Id| if is_class(arg) { *constant } else { *self.facts(arg) };
                let operands: SmallVec<[Facts; 3]> = node.args.iter().map(operand).collect();
                let result = facts::transfer(op, node.flags, node.ty, &operands);
                result.meet(*self.facts(user)).is_none()
            }
        };
        constant.constant().is_some()
            && self.graph.ty(class).is_int()
            && RELATIONS.take(self.assumed.defined()).any(contradicts)
    }

    /// `Some` if `a` is at most `b`, with whether it is less.
    fn order(self, signed: bool, a: Id, b: Id, depth: u32) -> Option<bool> {
        let (a, b) = (self.graph.find(a), self.graph.find(b));
        let (less, at_most) = if signed { (Pred::Slt, Pred::Sle) } else { (Pred::Ult, Pred::Ule) };
        let (of_a, of_b) = (self.facts(a), self.facts(b));
        if a == b && !of_a.not_undef {
            return None;
        }
        let holds =
            |pred| self.is_assumed(pred, a, b) || facts::compare(pred, of_a, of_b) == Some(true);
        if a == b || holds(less) {
            return Some(a != b);
        }
        let mut best = (holds(at_most) || self.is_assumed(Pred::Eq, a, b))
            .then(|| self.is_assumed(Pred::Ne, a, b));
        if depth == 0 || !self.graph.ty(a).is_int() {
            return best;
        }
        let mut consider =
            |order: Option<bool>, strict: bool| best = best.max(order.map(|order| order || strict));
        for (relation, above) in self.assumed.relations(a).filter(|entry| entry.1 != b) {
            if [less, at_most, Pred::Eq].map(Relation::Int).contains(&relation) {
                consider(self.order(signed, above, b, depth - 1), relation == Relation::Int(less));
            }
        }
        let (min, max) = if signed { (Op::SMin, Op::SMax) } else { (Op::UMin, Op::UMax) };
        // An upper bound of `a` is compared with `b`, and then `a` with a lower bound of `b`.
        for (class, upper, extreme) in [(a, true, max), (b, false, min)] {
            let with = |bound: Id| match upper {
                true => self.order(signed, bound, b, depth - 1),
                false => self.order(signed, a, bound, depth - 1),
            };
            for node in self.equal_forms(class) {
                for (bound, strict) in self.bounds(node, signed, upper) {
                    consider(with(bound), strict);
                }
                if node.is(extreme) || node.is(Op::Select) {
                    let arms = node.args.iter().rev().take(2);
                    consider(arms.map(|&arm| with(arm)).min().flatten(), false);
                }
                // If `x < b`, then `x + 1 <= b`.
                let is_increment =
                    upper && node.is(Op::Add) && self.graph.int(node.args[1]) == Some(1);
                if is_increment && with(node.args[0]) == Some(true) {
                    consider(Some(false), false);
                }
            }
        }
        best
    }

    /// The forms that equal the class. Edges count only if it is not undef, since the replacement
    /// of an undef may have fewer values.
    fn equal_forms(self, class: Id) -> impl Iterator<Item = &'a Node> {
        let graph = self.graph;
        let count = if graph.facts(class).not_undef { usize::MAX } else { 1 };
        let classes = graph.reach(class).into_iter().take(count);
        NODES_PER_CLASS.take(classes.flat_map(move |class| graph.nodes(class)))
    }

    /// The operands that are at least (`upper`) or at most the node's value, each with whether it differs.
    fn bounds(self, node: &Node, signed: bool, upper: bool) -> SmallVec<[(Id, bool); 2]> {
        use Op::*;
        let (Some(op), &[x, y]) = (node.pattern_op(), &node.args[..]) else {
            return SmallVec::new();
        };
        let both = || smallvec::smallvec![(x, false), (y, false)];
        match (op, signed, upper) {
            (UMin | And, false, true)
            | (UMax | Or | UAddSat, false, false)
            | (SMin, true, true)
            | (SMax, true, false) => both(),
            (URem, false, true) => smallvec::smallvec![(x, false), (y, true)],
            (LShr | UDiv | USubSat, false, true) => smallvec::smallvec![(x, false)],
            // A recurrence that does not wrap moves away from its start.
            (Phi, false, false) if node.flags.contains(Flags::NUW) => {
                smallvec::smallvec![(x, false)]
            }
            (Phi, true, _) if node.flags.contains(Flags::NSW) => {
                let step = self.facts(y);
                let is_bound = if upper { step.smax() <= 0 } else { step.smin() >= 0 };
                is_bound.then_some((x, false)).into_iter().collect()
            }
            (Add | Sub | SAddSat | SSubSat, ..) => {
                let adds = matches!(op, Add | SAddSat);
                let saturates = matches!(op, SAddSat | SSubSat);
                let step_from = |base: Id, step: Id| {
                    let (of_base, of_step) = (self.facts(base), self.facts(step));
                    let (flag, kind) = match (signed, adds) {
                        (true, true) => (Flags::NSW, Checked::SAdd),
                        (true, false) => (Flags::NSW, Checked::SSub),
                        (false, true) => (Flags::NUW, Checked::UAdd),
                        (false, false) => (Flags::NUW, Checked::USub),
                    };
                    let wraps = if node.flags.contains(flag) {
                        Some(false)
                    } else {
                        facts::overflows(kind, of_base, of_step)
                    };
                    let rises = match wraps {
                        _ if saturates && !signed => None,
                        _ if signed && (saturates || wraps == Some(false)) => (of_step.smin() >= 0)
                            .then_some(adds)
                            .or((of_step.smax() <= 0).then_some(!adds)),
                        // An unsigned add that always wraps is a subtraction.
                        Some(wraps) if !signed => Some(adds != wraps),
                        _ => None,
                    };
                    (rises == Some(!upper)).then_some((base, !saturates && !of_step.admits(0)))
                };
                step_from(x, y).into_iter().chain(adds.then(|| step_from(y, x)).flatten()).collect()
            }
            _ => SmallVec::new(),
        }
    }

    /// The flags that the node has, or could have without making more poison.
    pub fn implied_flags(self, node: &Node) -> Flags {
        let Some(op) = node.op() else { return node.flags };
        let args = self.assumed.facts_of_each(self.graph, &node.args);
        let mut flags = node.flags | facts::kept_promises(op, Facts::width_of(node.ty), &args);
        if op == Op::Sub
            && !flags.contains(Flags::NUW)
            && self.decide(Pred::Ule, node.args[1], node.args[0]) == Some(true)
        {
            flags |= Flags::NUW;
        }
        flags
    }

    /// Whether `effect` is poison whenever `cause` is, in each lane.
    pub fn poison_implies(self, cause: Id, effect: Id) -> bool {
        self.poison_implies_within(cause, effect, POISON_DEPTH)
    }

    fn poison_implies_within(self, cause: Id, effect: Id, depth: u32) -> bool {
        if self.graph.facts(cause).not_poison
            || self.feeds(self.graph.find(cause), effect, POISON_DEPTH)
        {
            return true;
        }
        let node = self.graph.oldest(cause);
        let is_transparent =
            |op: &Op| op.is_lanewise() || matches!(op, Op::Gep(_) | Op::ExtractValue(_));
        let Some(op) = node.op().filter(|op| depth > 0 && is_transparent(op)) else { return false };
        let args: SmallVec<[Facts; 3]> =
            node.args.iter().map(|&arg| *self.graph.facts(arg)).collect();
        !facts::may_create_poison(op, node.flags, Facts::width_of(node.ty), &args)
            && node.args.iter().all(|&arg| self.poison_implies_within(arg, effect, depth - 1))
    }

    /// Whether `class` is computed from `source` by ops that pass on poison.
    fn feeds(self, source: Id, class: Id, depth: u32) -> bool {
        let leaves = |class| self.graph.data(class).leaves;
        let (node, may_hold_source) =
            (self.graph.oldest(class), leaves(source) & leaves(class) != 0);
        let carriers = match node.op() {
            _ if self.graph.find(class) == source => return true,
            _ if depth == 0 || !may_hold_source => &[][..],
            Some(Op::Select) => &node.args[..1],
            Some(Op::ExtractValue(_))
                if matches!(self.graph.oldest(node.args[0]).op(), Some(Op::WithOverflow(_))) =>
            {
                &node.args
            }
            Some(op) if op.propagates_poison() => &node.args,
            _ => &[],
        };
        carriers.iter().any(|&arg| self.feeds(source, arg, depth - 1))
    }

    /// The facts of a node under the assumptions.
    pub fn evaluate(self, op: Op, flags: Flags, ty: Type, args: &[Id]) -> Facts {
        let decided = match op {
            Op::ICmp(pred) => self.decide(pred, args[0], args[1]),
            Op::FCmp(code) => self.decide_float(code, args[0], args[1]),
            _ => None,
        };
        let operands = self.assumed.facts_of_each(self.graph, args);
        let facts = decided.map_or_else(
            || facts::transfer(op, flags, ty, &operands),
            |holds| Facts::exactly(holds.into(), 1),
        );
        // A difference that does not wrap has the sign of its operands' order.
        if op == Op::Sub
            && flags.contains(Flags::NSW)
            && facts.width > 1
            && !facts.is_non_negative()
            && let Some(strict) = self.order(true, args[1], args[0], 0)
        {
            let most = sign_bit(facts.width) - 1;
            return facts.narrowed(Facts::in_range(strict.into(), most, facts.width));
        }
        facts
    }
}
