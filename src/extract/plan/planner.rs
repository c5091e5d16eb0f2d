//! Finds the ways to have a class at some place, and estimates their prices.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::instances::Instances;
use crate::cost::Price;
use crate::edit::Transaction;
use crate::egraph::{Graph, Id, Kind, Node, Premise, Reason};
use crate::ir::{Editor, Limit, Op, Position, Value};

/// New expressions are at most this deep.
const MAX_DEPTH: Limit = Limit::new("expression-depth", 6);
/// Planning for one value looks at this many classes.
const FUEL: Limit = Limit::new("planned-classes", 300);
/// Only this many of the values that a rewrite frees are counted.
const MAX_FREED: Limit = Limit::new("freed-values", 32);
/// Room for so many plans spares most tables from growing.
const USUAL_PLANS: usize = 28;
/// A new load comes at most so many instructions after the one whose version it has.
const LOAD_DELAY: usize = 32;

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
    pub(super) graph: &'g Graph,
    /// What the rewrite would delete, each with the price of keeping it after all.
    pub(super) freed: SmallVec<[(Value, Price); 8]>,
    /// Values that the rewrite is meant to get rid of.
    pub(super) banned: SmallVec<[Value; 2]>,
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
            best: FxHashMap::with_capacity_and_hasher(USUAL_PLANS, Default::default()),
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
}

pub(super) fn op_to_build(node: &Node) -> Op {
    match node.kind {
        Kind::Op(op) => op,
        Kind::Load { align, .. } => Op::load(align),
        _ => Op::Phi,
    }
}

/// The last place up to `at` where memory is still that of a load's version. The input has read all its
/// bytes by then, so it cannot trap. `None` if the version comes later, or the node is no load.
pub(super) fn load_place(editor: &Editor, node: &Node, at: Position) -> Option<Position> {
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

pub(super) fn operand_place(editor: &Editor, node: &Node, slot: usize, at: Position) -> Position {
    match node.kind {
        Kind::Phi(block) => editor.end_of(editor[block].preds[slot]),
        Kind::Recurrence(header) => editor.cfg().idom(header).map_or(at, |it| editor.end_of(it)),
        _ => load_place(editor, node, at).unwrap_or(at),
    }
}
