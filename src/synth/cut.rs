//! Cuts a value out of its function, with the conditions that hold where it is read and the values
//! that are computed beside it. A phi outside a loop's header becomes selects on the branches above it.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::exhaustive::{FEW_INPUTS, size};
use super::guards::{Guard, guards, place_of_reads, region};
use super::problem::{Nodes, Problem, each, has};
use crate::analysis::facts::{self, FactTable, Facts, Range};
use crate::ir::eval::{self, divides_safely};
use crate::ir::slice::{Domain, Node};
use crate::ir::{Args, Block, Editor, Flags, Limit, Op, Position, Pred, Value};

const DYING: Limit = Limit::new("synthesis-ops", 20);
const INPUTS: Limit = Limit::new("synthesis-inputs", 8);
const GUARDS: Limit = Limit::new("synthesis-guards", 4);
const NODES: Limit = Limit::new("synthesis-nodes", Nodes::BITS as usize);
/// So many users of each value are looked at, for what else is computed from it.
const USERS: usize = 12;
/// How many ops may lie between a guard and the value that it tells of.
const GUARD_DEPTH: u32 = 4;
/// An input with at most this many values counts as one of few.
const SMALL_DOMAIN: u128 = 257;
/// The bits that stand for a value that is no integer. One would tell two apart, and more spare guesses.
const OPAQUE_BITS: u32 = 2;
/// The search computes in machine words.
const MAX_ROOT_BITS: u32 = 64;

/// A function, as it is now.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub editor: &'a Editor,
    pub facts: &'a FactTable,
    pub assumes: &'a [Value],
    /// Whether only an assume needs a value, so that it leaves no code.
    pub is_ephemeral: &'a dyn Fn(Value) -> bool,
    pub may_freeze: bool,
    pub has_halves: bool,
}

#[derive(Clone, Copy)]
pub struct Site {
    pub root: Value,
    /// An operand whose other users are replaced at the same time, so that it goes.
    pub evicted: Option<Value>,
    /// With the index of a predecessor of its block, the root as it is when control comes from there.
    pub edge: Option<usize>,
}

impl Site {
    pub fn of(root: Value) -> Self {
        Self { root, evicted: None, edge: None }
    }

    /// Where a guess is built.
    pub(super) fn place(self, editor: &Editor) -> Position {
        match self.edge {
            Some(slot) => editor.end_of(editor[editor.position(self.root).block].preds[slot]),
            None => editor.place_of(self.root),
        }
    }

    /// Whether it is replaced by itself, and not as one of several in one edit.
    fn is_alone(self) -> bool {
        self.evicted.is_none() && self.edge.is_none()
    }
}

/// How much of a function a cut takes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Extent {
    /// As much as has so few inputs that each can be tried.
    Few,
    /// What only the root needs.
    Own,
    /// Also a few ops that have other users.
    Near,
    Far,
    /// As `Far`, and it looks through the freezes that only the root needs. There must be one.
    Thawed,
}

impl Extent {
    /// How many ops with other users it looks into, and how many it takes from beside the root.
    fn reach(self) -> [usize; 2] {
        match self {
            Self::Own => [0, 2],
            Self::Few | Self::Near => [4, 3],
            Self::Far | Self::Thawed => [14, 6],
        }
    }
}

pub struct Cut {
    pub problem: Problem,
    /// The value of the function that each node is, if any.
    pub(super) values: Vec<Option<Value>>,
    pub(super) site: Site,
    /// Whether some phi goes if the root goes.
    pub has_dying_phi: bool,
}

struct Cutter<'a> {
    scope: Scope<'a>,
    site: Site,
    extent: Extent,
    at: Position,
    guards: Vec<Guard>,
    dying: Vec<Value>,
    /// The values that become ops, and those that become inputs.
    inside: Vec<Value>,
    leaves: Vec<Value>,
    problem: Problem,
    values: Vec<Option<Value>>,
    nodes: FxHashMap<Value, usize>,
}

impl Scope<'_> {
    /// `None` if the value is no integer computation or choice, or if nothing could come of it.
    pub fn cut(self, site: Site, extent: Extent) -> Option<Cut> {
        let (editor, root) = (self.editor, site.root);
        let (block, ty) = (editor[root].block?, editor[root].ty);
        let fits = ty.int_width().map_or(!ty.is_vector(), |width| width <= MAX_ROOT_BITS);
        (fits && !(self.is_ephemeral)(root) && !editor.users(root).is_empty()).then_some(())?;
        let at = site.place(editor);
        let (guards, dying, inside, leaves, problem, values, nodes) = Default::default();
        let mut cutter = Cutter {
            scope: self,
            site,
            extent,
            at,
            guards,
            dying,
            inside,
            leaves,
            problem,
            values,
            nodes,
        };
        cutter.operands(root)?;
        cutter.dying = cutter.dying_through(|value| cutter.operands(value).is_some());
        let has_freeze = cutter.dying.iter().any(|&it| editor[it].op == Op::Freeze);
        (extent != Extent::Thawed || has_freeze).then_some(())?;

        if !ty.is_vector() {
            let place =
                site.edge.map_or_else(|| place_of_reads(editor, root), |_| (at, Some(block)));
            cutter.guards = self::guards(editor, self.assumes, place);
        }
        cutter.grow()?;
        // What an input is computed from may be needed for that input, which a guess may read.
        cutter.dying = cutter.dying_through(|value| cutter.inside.contains(&value));
        let is_kept_freeze =
            |it: &Value| editor[*it].op == Op::Freeze && !cutter.dying.contains(it);
        (!cutter.inside.iter().any(is_kept_freeze)).then_some(())?;
        cutter.keep_telling_guards();
        cutter.add_siblings();
        let is_lone = cutter.inside.len() == 1 && cutter.guards.is_empty() && site.is_alone();
        (!is_lone || extent == Extent::Far || editor[root].op == Op::Phi).then_some(())?;
        cutter.finish()
    }
}

impl Cutter<'_> {
    /// On an edge, a phi of the root's block is what that edge brings.
    fn resolved(&self, value: Value) -> Value {
        let (editor, inst) = (self.scope.editor, &self.scope.editor[value]);
        match self.site.edge {
            Some(slot) if inst.op == Op::Phi && inst.block == editor[self.site.root].block => {
                inst.args[slot]
            }
            _ => value,
        }
    }

    fn is_constant(&self, value: Value) -> bool {
        let inst = &self.scope.editor[value];
        inst.ty.is_int() && matches!(inst.op, Op::Int(_) | Op::Poison)
    }

    /// Whether its attributes make it neither poison nor undefined, whatever its operands are.
    fn is_plain(&self, value: Value) -> bool {
        let (editor, inst) = (self.scope.editor, &self.scope.editor[value]);
        let is_idle = |attributes| {
            let any = |&arg: &Value| Facts::unknown(Facts::width_of(editor[arg].ty));
            let args: Vec<Facts> = inst.args.iter().map(any).collect();
            let facts = facts::transfer(inst.op, Flags::NONE, inst.ty, &args);
            inst.ty.is_int() && facts.with_attributes(attributes).same_values(&facts)
        };
        inst.attributes
            .as_deref()
            .is_none_or(|it| !it.imply_ub() && (!it.make_poison() || is_idle(it)))
    }

    /// All but constants that the value is computed from, if it can be an op of a slice.
    fn operands(&self, value: Value) -> Option<Args> {
        let (editor, inst) = (self.scope.editor, &self.scope.editor[value]);
        let lanes = editor[self.site.root].ty.lanes;
        let is_int = |&it: &Value| editor[it].ty.is_int() && editor[it].ty.lanes == lanes;
        let args = match inst.op {
            Op::ExtractValue(_) if lanes == 0 => {
                let pair = &editor[inst.args[0]];
                (matches!(pair.op, Op::WithOverflow(_)) && pair.attributes.is_none())
                    .then(|| pair.args.clone())
                    .filter(|args| args.iter().all(is_int))?
            }
            Op::Phi if !inst.ty.is_vector() && lanes == 0 && inst.flags.is_empty() => {
                let lasts =
                    region(editor, inst.block?)?.into_iter().map(|it| editor.terminator(it));
                let tested = lasts.filter_map(|last| editor[last].args.first().copied());
                inst.args.iter().copied().chain(tested).collect()
            }
            Op::Select if inst.flags.is_empty() && inst.ty.lanes == lanes => {
                is_int(&inst.args[0]).then(|| inst.args.clone())?
            }
            _ if inst.args.is_empty() || !is_int(&value) || !inst.args.iter().all(is_int) => {
                return None;
            }
            Op::Freeze if self.extent == Extent::Thawed && self.dying.contains(&value) => {
                inst.args.clone()
            }
            op => {
                let from = editor[inst.args[0]].ty.lane_bits();
                eval::evaluate(op, Flags::NONE, &[0, 1, 0], from, inst.ty.lane_bits())?;
                inst.args.clone()
            }
        };
        let resolved = args.into_iter().map(|arg| self.resolved(arg));
        self.is_plain(value)
            .then(|| resolved.filter(|&arg| !self.is_constant(arg)).unique().collect())
    }

    /// The root, and the values whose every use leads to it through ops that are `open`.
    fn dying_through(&self, is_open: impl Fn(Value) -> bool) -> Vec<Value> {
        let (editor, Site { root, evicted, .. }) = (self.scope.editor, self.site);
        let (mut dying, mut passed) =
            (Vec::from_iter([root].into_iter().chain(evicted)), Vec::new());
        let mut next = 0;
        while let Some(&value) = dying.get(next) {
            next += 1;
            let args = match self.resolved(value) {
                incoming if incoming != value => Args::from_slice(&[incoming]),
                _ if matches!(editor[value].op, Op::WithOverflow(_)) || is_open(value) => {
                    editor[value].args.clone()
                }
                _ => continue,
            };
            passed.push(value);
            for arg in args {
                let users = editor.users(arg);
                let dies = editor.is_live(arg)
                    && !editor.has_side_effects(arg)
                    && !dying.contains(&arg)
                    && users.len() <= DYING.most
                    && users.iter().all(|user| passed.contains(user));
                if dies && DYING.allows(dying.len() + 1) {
                    dying.push(arg);
                }
            }
        }
        dying
    }

    /// With what the guards say of the value itself.
    fn facts(&self, value: Value) -> Facts {
        let editor = self.scope.editor;
        let mut facts = self.scope.facts[value];
        for guard in &self.guards {
            let (test, width) = (&editor[guard.value], facts.width);
            let implied = match (test.op, guard.outcome(editor)) {
                _ if guard.value == value && guard.is_among => {
                    guard.numbers.iter().map(|&it| Facts::exactly(it, width)).reduce(Facts::join)
                }
                (Op::ICmp(pred), Some(holds)) if test.args[0] == value => {
                    let pred = if holds { pred } else { pred.inverse() };
                    let bound = editor.int(test.args[1]).map(|it| Range { low: it, high: it });
                    let range = bound.and_then(|bound| Range::satisfying(pred, bound, width));
                    range.map(|range| Facts::in_range(range.low, range.high, width))
                }
                _ => None,
            };
            if let Some(implied) = implied {
                facts = Facts { not_poison: true, ..facts.narrowed(implied) };
            }
        }
        facts
    }

    fn domain(&self, value: Value) -> Domain {
        let (editor, known) = (self.scope.editor, self.facts(value));
        let Facts { width, zeros, ones, range, .. } =
            if editor[value].ty.is_int() { known } else { Facts::unknown(OPAQUE_BITS) };
        // What is known of a value that has not been computed may admit nothing else.
        let may_be_poison = !known.not_poison || !editor.is_available(value, self.at);
        Domain { width, zeros, ones, low: range.low, span: range.span(width), may_be_poison }
    }

    fn has_few_values(&self, value: Value, depth: u32) -> bool {
        size(&self.domain(value)) <= SMALL_DOMAIN
            || depth > 0
                && self.operands(value).is_some_and(|operands| {
                    operands.iter().all(|&it| self.has_few_values(it, depth - 1))
                })
    }

    fn contains(&self, value: Value) -> bool {
        self.inside.contains(&value) || self.leaves.contains(&value)
    }

    /// Makes an op of the value, unless that takes too many inputs.
    fn open(&mut self, value: Value) -> Option<()> {
        let mut new = self.operands(value)?;
        let is_few = |&it: &Value| self.has_few_values(it, GUARD_DEPTH);
        (self.extent != Extent::Few || new.iter().all(is_few)).then_some(())?;
        let mut leaves: Vec<Value> =
            self.leaves.iter().copied().filter(|&it| it != value).collect();
        new.retain(|it| !self.inside.contains(it));
        for operand in new {
            leaves.extend((!leaves.contains(&operand)).then_some(operand));
        }
        INPUTS.allows(leaves.len()).then_some(())?;
        self.inside.push(value);
        self.leaves = leaves;
        Some(())
    }

    fn grow(&mut self) -> Option<()> {
        self.open(self.site.root)?;
        let ([mut shared, _], mut closed, mut last_few) = (self.extent.reach(), Vec::new(), None);
        loop {
            if self.extent == Extent::Few {
                let sizes = self.leaves.iter().map(|&leaf| size(&self.domain(leaf)));
                if sizes.fold(1, u128::saturating_mul) <= FEW_INPUTS {
                    last_few = Some((self.inside.len(), self.leaves.clone()));
                }
            }
            let open = || self.leaves.iter().copied().filter(|it| !closed.contains(it));
            let own = open().find(|it| self.dying.contains(it));
            let Some(next) = own.or_else(|| open().next().filter(|_| shared > 0)) else { break };
            match self.open(next) {
                Some(()) => shared -= usize::from(own.is_none()),
                None => closed.push(next),
            }
        }
        if self.extent == Extent::Few {
            let (count, leaves) = last_few?;
            self.inside.truncate(count);
            self.leaves = leaves;
        }
        Some(())
    }

    /// Whether the value is in the cut, or is computed in a few ops from one that is.
    fn touches(&self, value: Value, depth: u32) -> bool {
        self.contains(value)
            || depth > 0
                && self.scope.editor[value].op != Op::Phi
                && self
                    .operands(value)
                    .is_some_and(|operands| operands.iter().any(|&it| self.touches(it, depth - 1)))
    }

    /// Adds the ops that lead from the cut to the value.
    fn connect(&mut self, value: Value, depth: u32) {
        if self.contains(value) {
            return;
        }
        match self.touches(value, depth).then(|| self.operands(value)).flatten() {
            Some(operands) => {
                operands.into_iter().for_each(|it| self.connect(it, depth - 1));
                self.inside.push(value);
            }
            None => self.leaves.push(value),
        }
    }

    fn keep_telling_guards(&mut self) {
        let (mut rest, mut kept) = (std::mem::take(&mut self.guards), Vec::new());
        // One guard may bring in a value of which another tells.
        for _ in 0..if self.extent.reach()[0] > Extent::Near.reach()[0] { 2 } else { 1 } {
            rest.retain(|guard| {
                if !self.touches(guard.value, GUARD_DEPTH) || !GUARDS.allows(kept.len() + 1) {
                    return true;
                }
                let (ops, inputs) = (self.inside.len(), self.leaves.len());
                self.connect(guard.value, GUARD_DEPTH);
                let most = if self.extent == Extent::Few { inputs } else { INPUTS.most };
                if self.leaves.len() <= most {
                    kept.push(guard.clone());
                    return false;
                }
                self.inside.truncate(ops);
                self.leaves.truncate(inputs);
                true
            });
        }
        self.guards = kept;
    }

    /// Adds values that the program has at hand, and that are computed from the cut alone.
    fn add_siblings(&mut self) {
        let (editor, most) = (self.scope.editor, self.inside.len() + self.extent.reach()[1]);
        let mut work: Vec<Value> = self.inside.iter().chain(&self.leaves).copied().collect();
        while let Some(value) = work.pop() {
            for &user in editor.users(value).iter().take(USERS) {
                let is_at_hand = self.inside.len() < most
                    && !self.contains(user)
                    && !self.dying.contains(&user)
                    && editor.is_available(user, self.at)
                    && !(self.scope.is_ephemeral)(user);
                if is_at_hand && matches!(editor[user].op, Op::WithOverflow(_)) {
                    work.push(user);
                } else if is_at_hand
                    && editor[user].op != Op::Phi
                    && self
                        .operands(user)
                        .is_some_and(|all| all.iter().all(|&it| self.contains(it)))
                {
                    self.inside.push(user);
                    work.push(user);
                }
            }
        }
    }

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
        let value = self.resolved(value);
        let (editor, inst) = (self.scope.editor, &self.scope.editor[value]);
        let width = inst.ty.int_width().unwrap_or(OPAQUE_BITS);
        if self.is_constant(value) {
            return self.derived(inst.op, width, &[]);
        }
        if let Some(&known) = self.nodes.get(&value) {
            return known;
        }
        let node = match inst.op {
            _ if !self.inside.contains(&value) => {
                self.problem.slice.inputs.push(self.domain(value));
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
        if let Some(holds) = guard.outcome(self.scope.editor) {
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
        let editor = self.scope.editor;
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
        let editor = self.scope.editor;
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
        let Scope { editor, is_ephemeral, .. } = self.scope;
        let root = self.node(self.site.root);
        self.problem.slice.root = root;
        for guard in self.guards.clone() {
            let test = self.test(&guard);
            self.problem.slice.assumed.push(test);
        }
        for value in self.inside.clone() {
            let index = self.node(value);
            let has_run = editor.is_available(value, self.at)
                || value == self.site.root && self.site.edge.is_none();
            if editor.may_trap(value) && has_run {
                let Node { width, ref args, .. } = self.problem.slice.nodes[index];
                let operands = [args[1], self.number(0, width)];
                let test = self.derived(Op::ICmp(Pred::Ne), 1, &operands);
                self.problem.slice.assumed.push(test);
            }
        }
        NODES.allows(self.values.len()).then_some(())?;
        let Self { mut problem, values, dying, at, site, scope, .. } = self;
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
