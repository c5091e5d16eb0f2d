//! The rules that move lanes.
//!
//! ```text
//! shuffle (shuffle a, <1, 0>), <1, 0>       =>  a                        `one-shuffle`
//! extract (insert v, x, 1) + w, 0           =>  extract (v + w), 0       `demanded-lanes`
//! (shuffle a, m) + (shuffle b, m)           =>  shuffle (a + b), m       `out-of-shuffle`
//! extract (v + <1, 2>), 1                   =>  (extract v, 1) + 2       `lane-of-op`
//! ```

use egg::Id;
use smallvec::SmallVec;

use super::rewriter::Rewriter;
use crate::egraph::node::Ids;
use crate::egraph::{Graph, Node};
use crate::ir::{Limit, Op, Type};
use crate::rules::Builtin;

/// A set of lanes is one word, and each lane of a shuffle is followed by itself.
const LANES: Limit = Limit::new("lanes-of-a-vector", 64);
/// How many shuffles and inserts a lane is followed through.
const MOVES: usize = 16;

pub fn simplify(rewriter: &mut Rewriter, op: Op, node: &Node, depth: u32) {
    let graph = &*rewriter.graph;
    if !node
        .args
        .iter()
        .map(|&arg| graph.ty(arg))
        .chain([node.ty])
        .all(|ty| LANES.allows(ty.lanes.into()))
    {
        return;
    }
    let moves_lanes = matches!(op, Op::Shuffle(_) | Op::InsertElement | Op::ExtractElement);
    let has_poison =
        |&arg: &Id| graph.literal(arg).is_some_and(|it| it.lanes().contains(&Op::Poison));
    if node.detours == 0 && (moves_lanes || node.args.iter().any(has_poison)) {
        let all = u64::MAX >> (64 - node.ty.lane_count());
        rewriter.apply(Builtin::DemandedLanes, |graph| rebuild(graph, node, all, depth));
    }
    if moves_lanes && node.ty.is_vector() {
        rewriter.apply(Builtin::Shuffle, |graph| one_shuffle(graph, node));
    }
    if node.detours < rewriter.graph.max_detours {
        rewriter.graph.detours = node.detours + 1;
        match op {
            Op::ExtractElement => {
                rewriter.apply(Builtin::ExtractLane, |graph| lane_of_op(graph, node))
            }
            Op::Shuffle(_) => {
                rewriter.apply(Builtin::Shuffle, |graph| across_cast(graph, node));
                rewriter.apply(Builtin::OutOfShuffle, |graph| op_of_shuffles(graph, node))
            }
            _ => rewriter.apply(Builtin::OutOfShuffle, |graph| shuffle_of_op(graph, node)),
        }
        rewriter.graph.detours = node.detours;
    }
}

/// A vector and a lane of it. `None` is poison.
type Source = Option<(Id, u32)>;

pub fn constant_lane(graph: &Graph, index: Id, vector: Id) -> Option<u32> {
    Some(graph.int(index).filter(|&it| it < graph.ty(vector).lanes.into())? as u32)
}

/// Where a node that only moves lanes takes one from.
fn moved_from(graph: &Graph, node: &Node, lane: u32) -> Option<Source> {
    match node.op()? {
        Op::Shuffle(mask) => {
            let count = graph.ty(node.args[0]).lane_count();
            Some(mask[lane as usize].map(|it| (node.args[(it / count) as usize], it % count)))
        }
        Op::InsertElement if constant_lane(graph, node.args[2], node.args[0])? != lane => {
            Some(Some((node.args[0], lane)))
        }
        Op::InsertElement => {
            let read = graph.forms_of(node.args[1], Op::ExtractElement).next()?;
            Some(Some((read.args[0], constant_lane(graph, read.args[1], read.args[0])?)))
        }
        _ => None,
    }
}

/// The first vector that a lane comes from, and through how many moves.
pub fn source(graph: &Graph, mut from: Source) -> (Source, usize) {
    for moves in 0..MOVES {
        let Some((vector, lane)) = from else { return (None, moves) };
        if graph.literal(vector).is_some_and(|it| it.lane(lane as usize) == Op::Poison) {
            return (None, moves);
        }
        match moved_from(graph, graph.oldest(vector), lane) {
            Some(earlier) => from = earlier,
            None => return (Some((graph.find(vector), lane)), moves),
        }
    }
    (from.map(|(vector, lane)| (graph.find(vector), lane)), MOVES)
}

fn one_shuffle(graph: &mut Graph, node: &Node) -> Option<Id> {
    let (mut vectors, mut mask, mut is_shorter) =
        (Ids::new(), Vec::new(), node.is(Op::InsertElement));
    for lane in 0..node.ty.lane_count() {
        let (from, moves) = source(graph, moved_from(graph, node, lane)?);
        is_shorter |= moves > 0;
        mask.push(from.map(|(vector, lane)| {
            vectors.extend((!vectors.contains(&vector)).then_some(vector));
            lane + if vectors[0] == vector { 0 } else { graph.ty(vector).lane_count() }
        }));
    }
    let (first, second) = match vectors[..] {
        [] => return Some(graph.constant(Op::Poison, node.ty)),
        [only]
            if graph.ty(only) == node.ty
                && mask.iter().zip(0..).all(|(it, at)| it.is_none_or(|it| it == at)) =>
        {
            return Some(only);
        }
        [only] => (only, graph.constant(Op::Poison, graph.ty(only))),
        [first, second] if graph.ty(first) == graph.ty(second) => (first, second),
        _ => return None,
    };
    is_shorter.then(|| graph.add_op(Op::shuffle(&mask), node.ty, &[first, second]))?
}

/// Puts two shuffles with a bit cast between them side by side, in the narrower lanes.
fn across_cast(graph: &mut Graph, outer: &Node) -> Option<Id> {
    let between = graph.forms_of(outer.args[0], Op::Bitcast).next()?.args[0];
    let inner = graph.oldest(between).clone();
    let (Op::Shuffle(first), Op::Shuffle(second)) = (inner.op()?, outer.op()?) else { return None };
    let (from, to) = (inner.ty.lane_bits(), outer.ty.lane_bits());
    let parts = from.max(to) / from.min(to);
    let count = graph.ty(outer.args[0]).lane_count();
    let reads_one = second.iter().flatten().all(|&it| it < count);
    (reads_one && parts * from.min(to) == from.max(to) && from.min(to) >= 8).then_some(())?;
    let finer = |mask: &[Option<u32>]| {
        let split = |&lane: &Option<u32>| (0..parts).map(move |part| Some(lane? * parts + part));
        Op::shuffle(&mask.iter().flat_map(split).collect::<Vec<_>>())
    };
    let split = |lane: Type, ty: Type| {
        let lanes = ty.lane_count() * parts;
        LANES.allows(lanes as usize).then(|| lane.with_lanes(lanes as u16))
    };
    if from <= to {
        let poison = graph.constant(Op::Poison, inner.ty);
        let both = graph.add_op(finer(second), split(inner.ty, outer.ty)?, &[between, poison])?;
        return graph.add_op(Op::Bitcast, outer.ty, &[both]);
    }
    let ty = split(outer.ty, graph.ty(inner.args[0]))?;
    let [a, b] = [0, 1].map(|slot| graph.add_op(Op::Bitcast, ty, &[inner.args[slot]]));
    let moved = graph.add_op(finer(first), graph.ty(outer.args[0]), &[a?, b?])?;
    graph.add(outer.with_args([moved, outer.args[1]][..].into()))
}

/// A class with the same `wanted` lanes.
fn narrow(graph: &mut Graph, class: Id, wanted: u64, depth: u32) -> Id {
    let (ty, node) = (graph.ty(class), graph.oldest(class).clone());
    if !ty.is_vector() || graph.literal(class).is_some() || wanted.count_ones() == ty.lane_count() {
        return class;
    }
    if wanted == 0 {
        return graph.constant(Op::Poison, ty);
    }
    if node.is(Op::InsertElement)
        && constant_lane(graph, node.args[2], class).is_some_and(|lane| wanted >> lane & 1 == 0)
        && depth > 0
    {
        return narrow(graph, node.args[0], wanted, depth - 1);
    }
    depth.checked_sub(1).and_then(|depth| rebuild(graph, &node, wanted, depth)).unwrap_or(class)
}

/// `None` if no operand gets simpler.
fn rebuild(graph: &mut Graph, node: &Node, wanted: u64, depth: u32) -> Option<Id> {
    let (op, first) = (node.op()?, *node.args.first()?);
    let count = Some(graph.ty(first).lane_count()).filter(|&it| it as usize <= LANES.most)?;
    let demands: SmallVec<[u64; 3]> = match op {
        Op::ExtractElement => {
            [1 << constant_lane(graph, node.args[1], first)?, 1].as_slice().into()
        }
        Op::InsertElement => {
            [wanted & !(1 << constant_lane(graph, node.args[2], first)?), 1, 1].into()
        }
        Op::Shuffle(mask) => {
            let mut demands = [0; 2];
            let read = mask.iter().zip(0..).filter(|it| wanted >> it.1 & 1 == 1);
            read.filter_map(|it| *it.0)
                .for_each(|it| demands[(it / count) as usize] |= 1 << (it % count));
            demands.as_slice().into()
        }
        // A lane of a division may trap although nothing reads it.
        _ if !graph.keeps_lanes(node) || op.is_division() => return None,
        _ => {
            let constants = node.args.iter().filter_map(|&arg| graph.literal(arg));
            let is_poison =
                |lane: &u32| constants.clone().any(|it| it.lane(*lane as usize) == Op::Poison);
            let poison: u64 = (0..count).filter(is_poison).map(|lane| 1 << lane).sum();
            smallvec::smallvec![if op.propagates_poison() { wanted & !poison } else { wanted }; node.args.len()]
        }
    };
    let args: Ids = node
        .args
        .iter()
        .zip(demands)
        .map(|(&arg, demand)| narrow(graph, arg, demand, depth))
        .collect();
    (!graph.are_same(&args, &node.args)).then(|| graph.add(node.with_args(args)))?
}

/// It is promising only if some operand's lane is at hand.
fn lane_of_op(graph: &mut Graph, node: &Node) -> Option<Id> {
    let (vector, index) = (graph.oldest(node.args[0]).clone(), node.args[1]);
    let is_at_hand =
        |&arg: &Id| graph.literal(arg).is_some() || graph.oldest(arg).is(Op::InsertElement);
    let is_promising = vector.args.len() == 1 || vector.args.iter().any(is_at_hand);
    constant_lane(graph, index, node.args[0])
        .filter(|_| graph.keeps_lanes(&vector) && is_promising)?;
    let lane = |&arg: &Id| match graph.ty(arg) {
        ty if ty.is_vector() => graph.add_op(Op::ExtractElement, ty.lane(), &[arg, index]),
        _ => Some(arg),
    };
    let args = vector.args.iter().map(lane).collect::<Option<Ids>>()?;
    graph.add(Node { ty: node.ty, ..vector.with_args(args) })
}

/// For a shuffle of two ops of one kind, or of one op and of what is left open.
fn op_of_shuffles(graph: &mut Graph, shuffle: &Node) -> Option<Id> {
    let [model, other] = [0, 1].map(|slot| graph.oldest(shuffle.args[slot]).clone());
    let (Op::Shuffle(mask), op) = (shuffle.op()?, model.op()?) else { return None };
    let is_read = mask.iter().flatten().any(|&it| it >= model.ty.lane_count());
    let types = |node: &Node| node.args.iter().map(|&arg| graph.ty(arg)).collect::<Vec<_>>();
    // Each copy of a lane would be computed by itself, and a poison lane would be a divisor.
    let may_move = graph.keeps_lanes(&model) && !op.may_vary(model.flags) && !op.is_division();
    let is_like = !is_read || (other.kind == model.kind && types(&other) == types(&model));
    // Two shuffles in place of one gain only if one of them then goes.
    let melts = |&arg: &Id| {
        graph.literal(arg).is_some() || graph.oldest(arg).op().is_some_and(Op::moves_lanes)
    };
    let is_promising = model.args.len() == 1 || model.args.iter().any(melts);
    (may_move && is_like && is_promising && types(&model).iter().all(|it| it.is_vector()))
        .then_some(())?;
    let shuffled = |(slot, &first): (usize, &Id)| {
        let ty = graph.ty(first);
        let second = if is_read { other.args[slot] } else { graph.constant(Op::Poison, ty) };
        graph.add_op(Op::Shuffle(mask), ty.with_lanes(shuffle.ty.lanes), &[first, second])
    };
    let args = model.args.iter().enumerate().map(shuffled).collect::<Option<Ids>>()?;
    let flags = if is_read { model.flags & other.flags } else { model.flags };
    graph.add(Node { ty: shuffle.ty, flags, ..model.with_args(args) })
}

/// For an op of splat constants, and of shuffles of one vector each by one mask.
fn shuffle_of_op(graph: &mut Graph, node: &Node) -> Option<Id> {
    let op = node.op().filter(|op| graph.keeps_lanes(node) && !op.is_division())?;
    let is_splat = |arg: Id| graph.literal(arg).is_some_and(|it| it.bits().is_some());
    let model = graph.oldest(*node.args.iter().find(|&&arg| !is_splat(arg))?).clone();
    let (Op::Shuffle(mask), lanes) = (model.op()?, graph.ty(*model.args.first()?).lanes) else {
        return None;
    };
    let is_like = |&arg: &Id| {
        let shuffle = graph.oldest(arg);
        is_splat(arg) || (shuffle.kind == model.kind && graph.ty(shuffle.args[0]).lanes == lanes)
    };
    let is_of_first = mask.iter().flatten().all(|&it| it < lanes.into());
    (is_of_first
        && node.args.len() > 1
        && (op.propagates_poison() || !mask.contains(&None))
        && node.args.iter().all(is_like))
    .then_some(())?;
    let unshuffled = |&arg: &Id| match graph.literal(arg) {
        Some(splat) => graph.constant(splat, graph.ty(arg).with_lanes(lanes)),
        None => graph.oldest(arg).args[0],
    };
    let (args, ty): (Ids, Type) =
        (node.args.iter().map(unshuffled).collect(), node.ty.with_lanes(lanes));
    let (inner, poison) =
        (graph.add(Node { ty, ..node.with_args(args) })?, graph.constant(Op::Poison, ty));
    graph.add_op(Op::Shuffle(mask), node.ty, &[inner, poison])
}
