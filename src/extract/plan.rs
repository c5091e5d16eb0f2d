//! Finds a cheap way to have a class at some place, and builds it.
//!
//! A value is an *instance* of a class if it may replace the class wherever it is available.

use index_vec::IndexVec;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::cost::Price;
use crate::edit::Transaction;
use crate::egraph::{Graph, Id, Kind, Node, Premise, Reason};
use crate::ir::{Args, Block, Editor, Inst, Limit, Op, Position, Value};

/// New expressions are at most this deep.
const MAX_DEPTH: Limit = Limit::new("expression-depth", 6);
/// Planning for one value looks at this many classes.
const FUEL: Limit = Limit::new("planned-classes", 300);
/// Only this many of the values that a rewrite frees are counted.
const MAX_FREED: Limit = Limit::new("freed-values", 32);
/// Only so many instances of a class are looked at, half from each end.
const MAX_INSTANCES: Limit = Limit::new("instances", 32);
/// A new load comes at most so many instructions after the one whose version it has.
const LOAD_DELAY: usize = 32;

/// Which class each value was made for, and the reverse.
#[derive(Default)]
pub struct Instances {
    class_of: IndexVec<Value, Option<Id>>,
    of_class: FxHashMap<Id, SmallVec<[Value; 2]>>,
}

impl Instances {
    pub fn add(&mut self, value: Value, class: Id) {
        self.class_of.resize(self.class_of.len().max(value.index() + 1), None);
        self.class_of[value] = Some(class);
        self.of_class.entry(class).or_default().push(value);
    }

    /// A value of the input that has another class as its own.
    pub fn add_also(&mut self, value: Value, class: Id) {
        self.of_class.entry(class).or_default().insert(0, value);
    }

    /// Forgets the values that an undo has taken back.
    pub fn truncate(&mut self, values: usize) {
        while self.class_of.len() > values {
            let class = self.class_of.pop().flatten();
            class.and_then(|class| self.of_class.get_mut(&class)?.pop());
        }
    }

    pub fn class(&self, value: Value) -> Option<Id> {
        self.class_of.get(value).copied().flatten()
    }

    pub fn of(&self, class: Id) -> impl Iterator<Item = Value> + '_ {
        let all = self.of_class.get(&class).map_or(&[][..], |all| all);
        let end = if MAX_INSTANCES.allows(all.len()) { 0 } else { MAX_INSTANCES.most / 2 };
        all[..end].iter().chain(&all[if end == 0 { 0 } else { all.len() - end }..]).copied()
    }
}

#[derive(Clone, Copy)]
pub enum Supply<'g> {
    Existing(Value),
    Computed(&'g Node),
}

/// A way to have a class: an instance or a node of `class`, which may replace the one wanted.
#[derive(Clone, Copy)]
pub struct Way<'g> {
    pub estimate: Price,
    pub class: Id,
    pub supply: Supply<'g>,
}

/// The plans for one rewrite.
pub struct Planner<'g> {
    graph: &'g Graph,
    /// What the rewrite would delete, each with the price of keeping it after all.
    freed: SmallVec<[(Value, Price); 8]>,
    /// Values that the rewrite is meant to get rid of.
    banned: SmallVec<[Value; 2]>,
    /// `None` while a class is being planned, so that no plan is circular.
    best: FxHashMap<(Id, Position), Option<Way<'g>>>,
    planned: usize,
}

impl<'g> Planner<'g> {
    /// `uses` of `value` are about to go.
    pub fn new(
        graph: &'g Graph,
        transaction: &Transaction,
        value: Value,
        uses: usize,
        banned: Option<Value>,
    ) -> Self {
        let editor = &transaction.editor;
        let mut lost: SmallVec<[(Value, usize); 16]> = SmallVec::new();
        let mut freed: SmallVec<[(Value, Price); 8]> = SmallVec::new();
        let mut work: SmallVec<[(Value, usize); 16]> = smallvec::smallvec![(value, uses)];
        while let Some((value, count)) = work.pop().filter(|_| MAX_FREED.allows(freed.len() + 1)) {
            if !editor.is_live(value) || editor.has_side_effects(value) {
                continue;
            }
            let slot = lost.iter().position(|entry| entry.0 == value).unwrap_or_else(|| {
                lost.push((value, 0));
                lost.len() - 1
            });
            lost[slot].1 += count;
            if lost[slot].1 == editor.users(value).len() {
                freed.push((value, transaction.price(value)));
                work.extend(editor[value].args.iter().take(MAX_FREED.most).map(|&arg| (arg, 1)));
            }
        }
        // Operands come after their users, so each price is whole before it is added.
        for index in (0..freed.len()).rev() {
            let args = &editor[freed[index].0].args;
            freed[index].1 += freed[index + 1..]
                .iter()
                .filter(|entry| args.contains(&entry.0))
                .map(|entry| entry.1)
                .sum::<Price>()
                .min(Price::MAX >> 16);
        }
        Self {
            graph,
            freed,
            banned: banned.into_iter().chain([value]).collect(),
            best: FxHashMap::default(),
            planned: 0,
        }
    }

    /// Roughly what the rewrite saves, before what it adds.
    pub fn saving(&self) -> Price {
        self.freed.first().map_or(0, |entry| entry.1)
    }

    /// Every way to have `class` at `at`.
    pub fn ways(
        &mut self,
        transaction: &mut Transaction,
        instances: &Instances,
        class: Id,
        at: Position,
    ) -> Vec<Way<'g>> {
        let mut ways = Vec::new();
        self.best.entry((class, at)).or_insert(None);
        self.visit(transaction, instances, class, at, 0, &mut |way| ways.push(way));
        ways
    }

    fn visit(
        &mut self,
        transaction: &mut Transaction,
        instances: &Instances,
        wanted: Id,
        at: Position,
        depth: u32,
        found: &mut dyn FnMut(Way<'g>),
    ) {
        let graph = self.graph;
        let reached = if depth == 0 { graph.far_reach(wanted) } else { graph.reach(wanted) };
        let mut has_free_way = false;
        // The last is the furthest simplified, and wins a tie.
        for &class in reached.iter().rev() {
            if graph.literal(class).is_some() {
                let constant = graph.nodes(class).find(|node| node.args.is_empty());
                constant.into_iter().for_each(|node| {
                    found(Way { estimate: -1, class, supply: Supply::Computed(node) })
                });
                has_free_way = true;
            }
            for value in instances.of(class).filter(|&value| {
                !self.banned.contains(&value) && transaction.editor.is_available(value, at)
            }) {
                let estimate =
                    self.freed.iter().find(|entry| entry.0 == value).map_or(0, |entry| entry.1);
                has_free_way |= estimate == 0;
                found(Way { estimate, class, supply: Supply::Existing(value) });
            }
        }
        if (has_free_way && depth > 0 && !transaction.judge.is_chaotic())
            || !MAX_DEPTH.allows(depth as usize + 1)
        {
            return;
        }
        for &class in reached.iter().filter(|&&class| graph.literal(class).is_none()) {
            // A new instance makes the ones below it needless.
            let is_below = |value: Value| {
                !self.banned.contains(&value)
                    && transaction.editor.is_live(value)
                    && transaction.editor.dominates(at, transaction.editor.position(value))
            };
            let supersedes = instances.of(class).any(is_below);
            // `x - 1` beside `x + -1` would only take the place of another way to be priced.
            let is_twin = |node: &Node| {
                let adds = |it: &Node| it.op() == Some(Op::Add) && it.args.contains(&node.args[0]);
                node.op() == Some(Op::Sub)
                    && node.flags.is_empty()
                    && node.reason != Reason::Input
                    && graph.literal(node.args[1]).is_some()
                    && graph.nodes(class).any(adds)
            };
            for node in graph.nodes(class).filter(|node| !is_twin(node)) {
                if let Some(estimate) = self.estimate(transaction, instances, node, at, depth) {
                    let refund = if supersedes {
                        transaction.pricer().estimate(op_to_build(node), node.ty, at.block)
                    } else {
                        0
                    };
                    found(Way {
                        estimate: estimate - refund,
                        class,
                        supply: Supply::Computed(node),
                    });
                }
            }
        }
    }

    fn estimate(
        &mut self,
        transaction: &mut Transaction,
        instances: &Instances,
        node: &Node,
        at: Position,
        depth: u32,
    ) -> Option<Price> {
        let op = op_to_build(node);
        if let Some(&first) = node.args.first().filter(|_| node.kind != Kind::Refine) {
            transaction.editor.can_select(op, node.ty, self.graph.ty(first)).then_some(())?;
        }
        let mut total = match node.kind {
            Kind::Op(_)
                if self.graph.may_trap(node)
                    && !self.graph.divides_safely(&transaction.editor, node, at) =>
            {
                return None;
            }
            Kind::Op(op) => transaction.pricer().estimate(op, node.ty, at.block),
            Kind::Recurrence(header) if transaction.editor.cfg().dominates(header, at.block) => {
                let price = |op| transaction.pricer().estimate(op, node.ty, header);
                price(Op::Phi) + price(Op::Add)
            }
            Kind::Phi(block) if transaction.editor.cfg().dominates(block, at.block) => {
                transaction.pricer().estimate(Op::Phi, node.ty, block)
            }
            Kind::Load { .. } => {
                let place = load_place(&transaction.editor, node, at)?;
                transaction.pricer().estimate(op, node.ty, place.block)
            }
            _ => return None,
        };
        for (slot, &arg) in node.args.iter().enumerate() {
            let place = operand_place(&transaction.editor, node, slot, at);
            total += self
                .plan(transaction, instances, self.graph.find(arg), place, depth + 1)?
                .estimate
                .max(0);
        }
        Some(total)
    }

    fn plan(
        &mut self,
        transaction: &mut Transaction,
        instances: &Instances,
        class: Id,
        at: Position,
        depth: u32,
    ) -> Option<Way<'g>> {
        if let Some(&known) = self.best.get(&(class, at)) {
            return known;
        }
        self.planned += 1;
        FUEL.allows(self.planned).then_some(())?;
        self.best.insert((class, at), None);
        let mut ways: SmallVec<[Way<'g>; 4]> = SmallVec::new();
        self.visit(transaction, instances, class, at, depth, &mut |way| ways.push(way));
        // A constant stays one: a divisor, above all, must.
        let is_random = transaction.judge.is_chaotic() && self.graph.literal(class).is_none();
        let best = ways.into_iter().min_by_key(|way| {
            if is_random { transaction.judge.perceive(way.estimate, 1.0) } else { way.estimate }
        });
        self.best.insert((class, at), best);
        best
    }

    /// The way that was planned for one operand of a node.
    pub fn operand(
        &self,
        editor: &Editor,
        node: &Node,
        slot: usize,
        at: Position,
    ) -> Option<Way<'g>> {
        *self
            .best
            .get(&(self.graph.find(node.args[slot]), operand_place(editor, node, slot, at)))?
    }

    /// Adds the edges and nodes that a way for `wanted` is made of, from its root down.
    pub fn premises(
        &self,
        editor: &Editor,
        (wanted, way): (Id, Way<'g>),
        at: Position,
        premises: &mut Vec<Premise>,
    ) {
        premises.push(Premise::Path(wanted, way.class));
        let Supply::Computed(node) = way.supply else { return };
        if premises.iter().any(|known| matches!(known, Premise::Node(known) if known == node)) {
            return;
        }
        premises.push(Premise::Node(node.clone()));
        for (slot, &arg) in node.args.iter().enumerate() {
            if let Some(inner) = self.operand(editor, node, slot, at) {
                self.premises(
                    editor,
                    (arg, inner),
                    operand_place(editor, node, slot, at),
                    premises,
                );
            }
        }
    }

    /// Adds the instructions of a way that [`Self::ways`] gave.
    pub fn build(&self, way: Way<'g>, at: Position, builder: &mut Builder) -> Option<Value> {
        let node = match way.supply {
            Supply::Existing(value) => return Some(value),
            Supply::Computed(node) => node,
        };
        let mut op = op_to_build(node);
        if op.is_constant() {
            return Some(builder.editor.constant(op, node.ty));
        }
        let is_usable =
            |entry: &&(Id, Value)| entry.0 == way.class && builder.editor.is_available(entry.1, at);
        if let Some(&(_, value)) = builder.built.iter().find(is_usable) {
            return Some(value);
        }
        let mut args = Args::new();
        for (slot, &arg) in node.args.iter().enumerate() {
            let (wanted, place) =
                (self.graph.find(arg), operand_place(builder.editor, node, slot, at));
            let inner = self.operand(builder.editor, node, slot, at)?;
            builder.reasons.extend(reasons_between(self.graph, wanted, inner.class));
            args.push(self.build(inner, place, builder)?);
        }
        if let Kind::Recurrence(header) = node.kind {
            let phi = build_recurrence(builder, node, header, [args[0], args[1]])?;
            builder.reasons.push(node.reason);
            builder.built.push((way.class, phi));
            return Some(phi);
        }
        // LLVM's habit is to have constants on the right.
        if args.len() == 2
            && builder.editor[args[0]].op.is_constant()
            && (op.is_commutative() || matches!(op, Op::ICmp(_)))
        {
            args.swap(0, 1);
            op = if let Op::ICmp(pred) = op { Op::ICmp(pred.swapped()) } else { op };
        }
        let editor = &*builder.editor;
        let is_same = |&other: &Value| {
            let inst = &editor[other];
            let same_operands = inst.args.len() == args.len()
                && inst.args.iter().zip(&args).all(|(&a, &b)| editor.same(a, b));
            (inst.op, inst.ty, inst.flags) == (op, node.ty, node.flags)
                && same_operands
                && inst.attributes.is_none()
        };
        let is_usable =
            |other: &Value| !self.banned.contains(other) && editor.is_available(*other, at);
        // A value may later become anything that its own class allows. So it can stand only for a
        // class that its own may replace, however alike the two look now.
        let stays_right = |other: &Value| {
            let own = builder.instances.class(*other);
            own.is_some_and(|own| self.graph.reach(way.class).contains(&own))
        };
        // What would be deleted only to be built again is kept, with its name and its place.
        if let Some(kept) = self
            .freed
            .iter()
            .map(|entry| entry.0)
            .filter(|_| !matches!(op, Op::Phi | Op::Freeze | Op::Effect(_)))
            .find(|other| is_same(other) && is_usable(other) && stays_right(other))
        {
            return Some(kept);
        }
        let place = match node.kind {
            Kind::Phi(block) => Position { block, order: 0 },
            Kind::Load { .. } => load_place(builder.editor, node, at)?,
            _ if self.graph.may_trap(node) => at,
            _ => builder.editor.outside_loops(&args, at),
        };
        let value = builder.editor.insert(
            Inst::new(op, node.ty, node.flags, &args),
            builder.origin,
            place,
        )?;
        builder.reasons.push(node.reason);
        builder.built.push((way.class, value));
        Some(value)
    }
}

/// What building a way has made so far.
pub struct Builder<'e, 'i> {
    pub editor: &'e mut Editor,
    pub instances: &'i Instances,
    pub origin: Value,
    pub built: SmallVec<[(Id, Value); 8]>,
    pub reasons: Vec<Reason>,
}

/// Adds a phi and its step, which is taken where all the loop's back edges have passed.
fn build_recurrence(
    Builder { editor, origin, .. }: &mut Builder,
    node: &Node,
    header: Block,
    [start, step]: [Value; 2],
) -> Option<Value> {
    let (cfg, preds) = (editor.cfg(), editor[header].preds.clone());
    let slots: Vec<usize> =
        (0..preds.len()).filter(|&slot| cfg.loop_contains(header, preds[slot])).collect();
    let last = slots.iter().map(|&it| preds[it]).reduce(|a, b| cfg.common_dominator(a, b))?;
    let starts = vec![start; preds.len()];
    let phi =
        editor.add(Op::Phi, node.ty, &starts, *origin, Position { block: header, order: 0 })?;
    let next = Inst::new(Op::Add, node.ty, node.flags, &[phi, step]);
    let next = editor.insert(next, *origin, editor.end_of(last))?;
    slots.into_iter().for_each(|slot| editor.set_operand(phi, slot, next));
    Some(phi)
}

fn op_to_build(node: &Node) -> Op {
    match node.kind {
        Kind::Op(op) => op,
        Kind::Load { align, .. } => Op::load(align),
        _ => Op::Phi,
    }
}

/// The last place up to `at` where memory is still that of a load's version. The input has read all its
/// bytes by then, so it cannot trap. `None` if the version comes later, or the node is no load.
fn load_place(editor: &Editor, node: &Node, at: Position) -> Option<Position> {
    let Kind::Load { version, block, .. } = node.kind else { return None };
    // What extraction has deleted is still in the block's list, and keeps its order.
    let place = |value: Value| Position { block, ..editor.position(value) };
    let (insts, start) = (&editor[block].insts, place(version));
    let index = insts.partition_point(|&value| place(value).order < start.order);
    (insts.get(index) == Some(&version) && (start == at || editor.dominates(start, at)))
        .then_some(())?;
    let later = &insts[index + 1..insts.len().min(index + 1 + LOAD_DELAY)];
    let end = place(*later.iter().find(|&&value| editor.has_side_effects(value)).or(later.last())?);
    Some(if at.block == block && at.order < end.order { at } else { end })
}

fn operand_place(editor: &Editor, node: &Node, slot: usize, at: Position) -> Position {
    match node.kind {
        Kind::Phi(block) => editor.end_of(editor[block].preds[slot]),
        Kind::Recurrence(header) => editor.cfg().idom(header).map_or(at, |it| editor.end_of(it)),
        _ => load_place(editor, node, at).unwrap_or(at),
    }
}

/// The reasons of the edges that lead from one class to another.
pub fn reasons_between(graph: &Graph, from: Id, mut to: Id) -> SmallVec<[Reason; 4]> {
    let mut reasons = SmallVec::new();
    if from != to {
        // Each class was reached from an earlier one.
        let reached = graph.far_reach(from);
        while to != reached[0] {
            let step = reached.iter().find_map(|&source| {
                Some((source, graph.edges(source).find(|edge| edge.0 == to)?.1))
            });
            let Some((source, reason)) = step else { break };
            reasons.push(reason);
            to = source;
        }
    }
    reasons
}
