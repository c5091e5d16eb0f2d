//! E-matching, by backtracking. A pattern also matches across edges and ignores flags, and such a
//! match is marked as inexact.

use egg::Id;
use smallvec::SmallVec;

use super::graph::neighbour;
use super::index::{OpSet, Rewrite, Scope};
use super::matches::{Binding, Match};
use super::value_tracking::Query;
use super::{Hindrance, Kind, Node, Premise, RuleIndex};
use crate::ir::{Flags, Limit, Op, Pred, Scalar, Type, eval};
use crate::rules::{Domain, FORMATS, LANE_COUNTS, Literal, Term, TermKind, TypeVar};

/// In how many ways one rule may match one node. Commutative ops and edges multiply the ways.
const MATCHES: Limit = Limit::new("matches-of-a-rule", 6);
/// How many steps one rule may spend on one node, since a pattern may backtrack over whole classes.
const STEPS: Limit = Limit::new("matching-steps", 400);
/// Among how many of the latest assumed tests a `given` is looked for. A deep block has thousands.
const TESTS: Limit = Limit::new("tests-for-given", 24);

/// Adds each way in which a rule in scope matches the node.
pub fn find<'r>(
    index: &'r RuleIndex,
    query: Query,
    node: &Node,
    scope: Scope,
    found: &mut Vec<Match<'r>>,
) {
    let (op, args) = match (node.pattern_op(), query.graph.reads.of_node(node)) {
        (Some(op), _) if !node.args.is_empty() => (op, &node.args[..]),
        (_, Some(read)) => (Op::LOAD, std::slice::from_ref(&read.address)),
        _ => return,
    };
    let mut has = [OpSet::default(); 3];
    has.iter_mut().zip(args).for_each(|(has, &arg)| *has = ops_of(query, arg));
    let commutes = op.is_commutative() || matches!(op, Op::FCmp(_));
    let may_match = |rewrite: &&Rewrite| {
        let [first, second, third] = rewrite.needs;
        (has[0].contains(first) && has[1].contains(second) && has[2].contains(third))
            || (commutes && has[0].contains(second) && has[1].contains(first))
    };
    let mut rewrites = index.rooted_at(op, scope).iter().filter(may_match).peekable();
    let Some(&rewrite) = rewrites.peek() else { return };
    let (vars, types, loads, header, loose, premises) = Default::default();
    let (rule, lanes) = (index.rule(rewrite), node.ty.lanes);
    let state = Match {
        rewrite,
        rule,
        vars,
        types,
        loads,
        header,
        loose,
        lanes,
        exact: true,
        detours: 0,
        premises,
    };
    let mut search =
        Matcher { query, state, goals: SmallVec::new(), first: 0, found, steps: 0, given: 0 };
    for rewrite in rewrites {
        let (rule, mark) = (index.rule(rewrite), query.graph.mark());
        // A search leaves every variable unbound again.
        (search.state.rewrite, search.state.rule) = (rewrite, rule);
        search.state.vars.resize(rule.vars.len(), None);
        search.state.types.resize(rule.types.len(), None);
        (search.first, search.steps) = (search.found.len(), 0);
        search.state.lanes = if rule.moves_lanes { 0 } else { lanes };
        search.with_type(&rewrite.search, node.ty, |search| search.node(&rewrite.search, node));
        query.graph.log_work(mark, search.state.reason(), search.found.len() - search.first);
    }
}

fn ops_of(query: Query, class: Id) -> OpSet {
    let data = query.graph.data(class);
    match query.facts(class).number(data.ty) {
        Some(Op::Float(_)) => data.ops | OpSet::NUMBER,
        number => data.ops.with_int(number.and_then(Op::as_int)),
    }
}

/// The compare that is true where this one is false.
fn inverse(node: &Node) -> Option<Node> {
    if let Op::FCmp(code) = node.op()? {
        return Some(Node { kind: Kind::Op(Op::FCmp(code ^ 15)), ..node.clone() });
    }
    let Op::ICmp(pred) = node.op()? else { return None };
    let (mut pred, mut args) = (pred.inverse(), node.args.clone());
    if pred.is_greater() {
        pred = pred.swapped();
        args.swap(0, 1);
    }
    Some(Node { kind: Kind::Op(Op::ICmp(pred)), args, ..*node })
}

struct Matcher<'a, 'r> {
    query: Query<'a>,
    state: Match<'r>,
    /// What is still to be matched.
    goals: SmallVec<[(&'r Term, Binding, Type); 8]>,
    found: &'a mut Vec<Match<'r>>,
    /// Where the current rule's matches start in `found`.
    first: usize,
    steps: usize,
    /// How many of the rule's `given` tests have been begun.
    given: usize,
}

impl<'r> Matcher<'_, 'r> {
    /// Runs `then` with the term's type variable bound, if it may stand for this type.
    fn with_type(&mut self, term: &Term, ty: Type, then: impl FnOnce(&mut Self)) {
        let (rule, var, lanes) = (self.state.rule, term.ty, self.state.lanes);
        let has_shape = match rule.moves_lanes {
            false => ty.lanes == lanes,
            true if term.is_scalar => !ty.is_vector(),
            true => LANE_COUNTS.contains(&ty.lanes) && [0, ty.lanes].contains(&lanes),
        };
        // An overflow intrinsic is typed by its operands.
        let scalar = match ty.scalar {
            Scalar::Checked(bits) if rule.types[var] != Domain::Any => Scalar::Int(bits),
            scalar => scalar,
        };
        let allowed = match rule.types[var] {
            Domain::Any => true,
            Domain::IntOrPointer => ty.is_int() || ty.is_ptr(),
            Domain::Int => matches!(scalar, Scalar::Int(bits) if rule.widths.contains(bits.into())),
            Domain::Width(width) => scalar == Scalar::Int(width as u8),
            Domain::Float(width) => matches!(scalar, Scalar::Float(kind)
                if FORMATS.contains(&kind) && width.is_none_or(|it| it == kind.bits())),
            Domain::Pointer(_) => ty.is_ptr() && !ty.is_vector(),
        };
        let earlier = self.state.types[var.index()];
        if allowed && has_shape && earlier.is_none_or(|earlier| earlier == scalar) {
            (self.state.types[var.index()], self.state.lanes) = (Some(scalar), lanes.max(ty.lanes));
            match rule.types[var] {
                Domain::Pointer(address) => self.with_address(address, ty, then),
                _ => then(self),
            }
            (self.state.types[var.index()], self.state.lanes) = (earlier, lanes);
        }
    }

    /// Runs `then` with the type of a pointer's addresses bound, if the rule is proved at its width.
    fn with_address(&mut self, var: TypeVar, pointer: Type, then: impl FnOnce(&mut Self)) {
        let (rule, width) = (self.state.rule, pointer.lane_bits());
        let (scalar, earlier) = (Type::int(width).scalar, self.state.types[var.index()]);
        let allowed = match rule.types[var] {
            Domain::Width(wanted) => width == wanted,
            _ => rule.widths.contains(width),
        };
        if allowed && earlier.is_none_or(|earlier| earlier == scalar) {
            self.state.types[var.index()] = Some(scalar);
            then(self);
            self.state.types[var.index()] = earlier;
        }
    }

    /// Runs `then` with one more premise, if there is a log.
    fn relying_on(&mut self, premise: impl FnOnce() -> Premise, then: impl FnOnce(&mut Self)) {
        let is_logged = self.query.graph.log.is_some();
        if is_logged {
            self.state.premises.push(premise());
        }
        then(self);
        if is_logged {
            self.state.premises.pop();
        }
    }

    /// Matches the next goal, or records the match if none is left. `exact` is of the last step.
    fn proceed(&mut self, exact: bool) {
        let was_exact = self.state.exact;
        self.state.exact &= exact;
        self.steps += 1;
        match self.goals.pop() {
            Some(goal @ (pattern, bound, ty)) => {
                let is_pair = matches!(ty.scalar, Scalar::Checked(_));
                let wants_pair = matches!(pattern.op(), Some(Op::WithOverflow(_)))
                    || self.state.rule.types[pattern.ty] == Domain::Any;
                if STEPS.allows(self.steps + 1)
                    && MATCHES.allows(self.found.len() - self.first + 1)
                    && (!is_pair || wants_pair)
                {
                    self.with_type(pattern, ty, |search| search.term(pattern, bound, ty));
                }
                self.goals.push(goal);
            }
            None if self.given < self.state.rewrite.given.len() => self.next_given(),
            None => match self.state.hindrance(self.query) {
                Some(hindrance) => self.state.log_miss(self.query.graph, hindrance),
                None => self.found.push(self.state.clone()),
            },
        }
        self.state.exact = was_exact;
    }

    /// Matches the rule's next `given` against each test that is assumed.
    fn next_given(&mut self) {
        let (graph, pattern) = (self.query.graph, &self.state.rewrite.given[self.given]);
        let negated = match (pattern.op(), pattern.args()) {
            (Some(Op::Xor), [test, Term { kind: TermKind::Literal(Literal::Int(-1)), .. }]) => {
                Some(test)
            }
            _ => None,
        };
        self.state.log_miss(graph, Hindrance::Given);
        self.given += 1;
        for (test, holds) in TESTS.take(self.query.tests()) {
            let (test, ty) = (graph.find(test), graph.ty(test));
            self.with_type(pattern, ty, |search| match negated {
                _ if holds => search.term(pattern, Binding::Class(test), ty),
                Some(negated) => search.term(negated, Binding::Class(test), ty),
                None => {
                    graph.nodes(test).filter_map(inverse).for_each(|it| search.node(pattern, &it))
                }
            });
        }
        self.given -= 1;
    }

    /// The bits of the one number that the facts allow a binding, and whether it is a literal of them.
    fn number(&self, bound: Binding, ty: Type) -> Option<(u128, bool)> {
        match bound {
            Binding::Constant(op) => Some((op.bits()?, true)),
            Binding::Class(class) => match self.query.graph.literal(class).and_then(Op::bits) {
                Some(bits) => Some((bits, true)),
                None => Some((self.query.facts(class).number(ty)?.bits()?, false)),
            },
        }
    }

    fn term(&mut self, pattern: &'r Term, bound: Binding, ty: Type) {
        let graph = self.query.graph;
        match (&pattern.kind, bound) {
            (&TermKind::Var(var), _) => {
                let earlier = self.state.vars[var.index()];
                let is_constant = self.state.rule.vars[var].constant;
                let lanes = match bound {
                    Binding::Class(class) if is_constant => graph.literal(class),
                    _ => None,
                };
                let lanes = lanes.filter(|it| matches!(it, Op::Vector(_)) && it.is_numbers());
                let (binding, exact) = match (earlier, bound, self.number(bound, ty)) {
                    _ if let Some(lanes) = lanes.map(Binding::Constant) => {
                        if earlier.is_some_and(|earlier| earlier != lanes) {
                            return;
                        }
                        (lanes, true)
                    }
                    (None, _, Some((value, exact))) if is_constant => {
                        (Binding::Constant(Op::number(value, ty)), exact)
                    }
                    (None, ..) if is_constant => return,
                    (None, ..) => (bound, true),
                    (Some(earlier), ..) if earlier == bound => (bound, true),
                    (Some(earlier), _, Some((value, exact))) => match self.number(earlier, ty) {
                        Some((other, was_exact)) if other == value => {
                            (Binding::Constant(Op::number(value, ty)), exact && was_exact)
                        }
                        _ => return,
                    },
                    (Some(Binding::Class(earlier)), Binding::Class(class), _) => {
                        let Some(common) = graph.common(earlier, class) else { return };
                        let longer = if common == class { earlier } else { class };
                        self.state.vars[var.index()] = Some(Binding::Class(common));
                        self.relying_on(
                            || Premise::Path(longer, common),
                            |search| search.proceed(false),
                        );
                        self.state.vars[var.index()] = Some(Binding::Class(earlier));
                        return;
                    }
                    _ => return,
                };
                self.state.vars[var.index()] = Some(binding);
                self.proceed(exact);
                self.state.vars[var.index()] = earlier;
            }
            (TermKind::Literal(Literal::Poison), Binding::Class(class))
                if graph.literal(class) == Some(Op::Poison) =>
            {
                self.proceed(true)
            }
            (TermKind::Literal(Literal::Null), Binding::Class(class))
                if graph.literal(class) == Some(Op::Null) =>
            {
                self.proceed(true)
            }
            (TermKind::Literal(literal), _) => {
                if let Some((value, exact)) = self.number(bound, ty)
                    && self.state.literal(*literal, ty.lane_bits()) == Some(value)
                {
                    self.proceed(exact);
                }
            }
            (&TermKind::Apply { op, .. }, Binding::Class(class))
                if graph.data(class).ops.contains(OpSet::of(Kind::Op(op))) =>
            {
                let was_exact = self.state.exact;
                for reached in graph.reach(class) {
                    self.relying_on(
                        || Premise::Path(class, reached),
                        |search| graph.nodes(reached).for_each(|node| search.node(pattern, node)),
                    );
                    self.state.exact = false;
                }
                self.state.exact = was_exact;
            }
            _ => {}
        }
    }

    /// A load of the input may be poison more often than memory is, so the match is inexact.
    fn load(&mut self, address: &'r Term, node: &Node) {
        let graph = self.query.graph;
        let read = graph.reads.of_node(node);
        let Some(read) = read.filter(|_| self.state.rewrite.detours <= graph.max_detours) else {
            return;
        };
        self.goals.push((
            address,
            Binding::Class(graph.find(read.address)),
            graph.ty(read.address),
        ));
        self.state.loads.push(read.value);
        self.relying_on(|| Premise::Node(node.clone()), |search| search.proceed(false));
        self.state.loads.pop();
        self.goals.pop();
    }

    fn splat(&mut self, lane: &'r Term, node: &Node) {
        let graph = self.query.graph;
        for scalar in graph.splatted(node) {
            self.goals.push((lane, Binding::Class(graph.find(scalar)), node.ty.lane()));
            self.relying_on(|| Premise::Node(node.clone()), |search| search.proceed(false));
            self.goals.pop();
        }
    }

    fn node(&mut self, pattern: &'r Term, node: &Node) {
        let TermKind::Apply { op, flags, ref args } = pattern.kind else { return };
        let graph = self.query.graph;
        if op == Op::LOAD {
            return self.load(&args[0], node);
        }
        if op == Op::SPLAT {
            return self.splat(&args[0], node);
        }
        let widens = matches!(
            (op, node.op()),
            (Op::ICmp(Pred::Ule), Some(Op::ICmp(Pred::Ult)))
                | (Op::ICmp(Pred::Sle), Some(Op::ICmp(Pred::Slt)))
        );
        let header = if let Kind::Recurrence(header) = node.kind { Some(header) } else { None };
        // A division by a constant that may trap is left as it is.
        let traps = || {
            let divisor = self.query.facts(node.args[1]);
            divisor.constant().is_some_and(|it| !eval::divides_safely(op, it, divisor.width))
        };
        let is_same = node.pattern_op() == Some(op) || widens;
        let is_swapped = match op {
            Op::FCmp(code) => node.is(Op::FCmp(Op::swapped_fcmp(code))),
            _ => is_same && op.is_commutative(),
        };
        if !(is_same || is_swapped)
            || (op.is_division() && traps())
            || header.zip(self.state.header).is_some_and(|(own, other)| own != other)
            || self.state.rewrite.detours > graph.max_detours.saturating_sub(node.detours)
            || !(node.flags.contains(flags)
                || (!widens && self.query.implied_flags(node).contains(flags)))
        {
            return;
        }
        let operand = |slot: usize| {
            let arg = node.args[slot.min(node.args.len() - 1)];
            (Binding::Class(graph.find(arg)), graph.ty(arg))
        };
        let mut operands = [operand(0), operand(1), operand(2)];
        if widens {
            // `x < C` is `x <= C - 1`, and `C < x` is `C + 1 <= x`, unless the constant wraps.
            let constant = |side: usize| Some((side, graph.literal(node.args[side])?.as_int()?));
            let (Op::ICmp(pred), Some((side, bound))) = (op, (0..2).find_map(constant)) else {
                return;
            };
            let moved = neighbour(bound, side == 0, pred, operands[0].1.lane_bits());
            let Some(moved) = moved.filter(|_| flags.is_empty()) else { return };
            operands[side].0 = Binding::Constant(Op::int(moved));
        }
        let (pending, detours) = (self.goals.len(), self.state.detours);
        self.state.detours = detours.max(node.detours);
        let outer = self.state.header;
        self.state.header = header.or(outer);
        let outer_loose = self.state.loose;
        if op.may_vary(Flags::NONE) {
            self.state.loose = Some(outer_loose.unwrap_or(Flags::LOOSE) & node.flags);
        }
        if !is_same {
            operands.swap(0, 1);
        }
        for _ in 0..if is_same && is_swapped && operands[0] != operands[1] { 2 } else { 1 } {
            for (arg, &(bound, ty)) in args.iter().zip(&operands).rev() {
                self.goals.push((arg, bound, ty));
            }
            self.relying_on(
                || Premise::Node(node.clone()),
                |search| search.proceed(node.flags == flags),
            );
            self.goals.truncate(pending);
            operands.swap(0, 1);
        }
        (self.state.detours, self.state.header, self.state.loose) = (detours, outer, outer_loose);
    }
}
