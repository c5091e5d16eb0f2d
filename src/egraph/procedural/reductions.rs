//! `reduce-lanes`: one op over all the lanes of a vector, in any order, is a reduction.
//!
//! ```text
//! extract (v + (shuffle v, <1, _>)), 0  =>  reduce.add v
//! (extract v, 0) | (extract v, 1)       =>  reduce.or v
//! reduce.or v == 0                      =>  (bitcast v to i64) == 0
//! umax (reduce.umax v), (reduce.umax w) =>  reduce.umax (umax v, w)
//! reduce.add (v + splat k)              =>  (reduce.add v) + k * lanes
//! reduce.add (v & <0, -1>)              =>  extract v, 1
//! ```

use egg::Id;
use itertools::Itertools;
use smallvec::SmallVec;

use super::lanes::{constant_lane, source};
use crate::egraph::index::OpSet;
use crate::egraph::{Graph, Kind, Node};
use crate::ir::eval::mask;
use crate::ir::{Limit, Op, Type};

/// Each lane is followed by itself.
const LANES: Limit = Limit::new("lanes-of-a-reduction", 32);

/// What some operand must be for a scalar op to be worth a look.
pub fn operands() -> OpSet {
    OpSet::of(Kind::Op(Op::ExtractElement))
        | Op::Or.reduction().map(|it| OpSet::of(Kind::Op(it))).unwrap_or_default()
}

pub fn simplify(graph: &mut Graph, op: Op, node: &Node) -> Option<Id> {
    match op {
        _ if node.ty.is_vector() => None,
        Op::ICmp(pred) if pred.is_equality() => test_of_all_bits(graph, node),
        Op::ExtractElement => {
            let op = graph.oldest(node.args[0]).op()?;
            let lane = constant_lane(graph, node.args[1], node.args[0])?;
            reduction(graph, op, [(node.args[0], Some(lane))].as_slice().into(), node.ty)
        }
        _ if let Some(reduced) = op.reduced() => {
            without_splat(graph, reduced, node).or_else(|| of_one_lane(graph, reduced, node))
        }
        _ => of_reductions(graph, op, node).or_else(|| {
            reduction(graph, op, node.args.iter().map(|&arg| (arg, None)).collect(), node.ty)
        }),
    }
}

/// The second reduction may also be an operand of the other operand, as in a running total.
fn of_reductions(graph: &mut Graph, op: Op, node: &Node) -> Option<Id> {
    let reduce = op.reduction()?;
    let vector = |class: Id| Some(graph.forms_of(class, reduce).next()?.args[0]);
    let either = |it: &Node| (0..2).find_map(|at| Some((vector(it.args[at])?, it.args[1 - at])));
    let (first, other) = either(node)?;
    let nested = || graph.forms_of(other, op).find_map(either).map(|it| (it.0, Some(it.1)));
    let (second, rest) = vector(other).map(|it| (it, None)).or_else(nested)?;
    let ty = Some(graph.ty(first)).filter(|&it| it == graph.ty(second))?;
    let combined = graph.add_op(op, ty, &[first, second])?;
    let total = graph.add_op(reduce, node.ty, &[combined])?;
    rest.map_or(Some(total), |rest| graph.add_op(op, node.ty, &[total, rest]))
}

fn without_splat(graph: &mut Graph, op: Op, node: &Node) -> Option<Id> {
    let (inner, ty) = (graph.forms_of(node.args[0], op).next()?.clone(), node.ty);
    let (rest, mut scalar) = [0, 1].into_iter().find_map(|at| {
        Some((inner.args[1 - at], graph.splatted(graph.oldest(inner.args[at])).next()?))
    })?;
    match op {
        Op::Mul => return None,
        Op::Add | Op::Xor => {
            let lanes = u128::from(inner.ty.lanes);
            let times = if op == Op::Add { lanes & mask(ty.lane_bits()) } else { lanes % 2 };
            let times = graph.integer(times, ty);
            scalar = graph.add_op(Op::Mul, ty, &[scalar, times])?;
        }
        _ => {}
    }
    let rest = graph.add_op(node.op()?, ty, &[rest])?;
    graph.add_op(op, ty, &[rest, scalar])
}

/// For an op to which zero makes no difference, of a vector whose other lanes a mask clears.
fn of_one_lane(graph: &mut Graph, op: Op, node: &Node) -> Option<Id> {
    matches!(op, Op::Add | Op::Or | Op::Xor | Op::UMax).then_some(())?;
    let masked = graph.forms_of(node.args[0], Op::And).next()?.clone();
    let masks = graph.literal(masked.args[1])?;
    let is_kept = |&lane: &u32| masks.lane(lane as usize) != Op::int(0);
    let lane = (0..masked.ty.lane_count()).filter(is_kept).exactly_one().ok()?;
    let bits = graph.integer(masks.lane(lane as usize).as_int()?, node.ty);
    let index = graph.integer(lane.into(), Type::int(64));
    let value = graph.add_op(Op::ExtractElement, node.ty, &[masked.args[0], index])?;
    graph.add_op(Op::And, node.ty, &[value, bits])
}

/// `work` has the operands of `op`, each a scalar or a lane of a vector.
fn reduction(
    graph: &mut Graph,
    op: Op,
    mut work: SmallVec<[(Id, Option<u32>); 8]>,
    ty: Type,
) -> Option<Id> {
    let (reduce, mut lanes) = (op.reduction()?, SmallVec::<[(Id, u32); 8]>::new());
    while let Some((class, lane)) = work.pop() {
        (lanes.len() + work.len() < LANES.most).then_some(())?;
        let (class, lane) = match lane {
            Some(lane) => source(graph, Some((class, lane))).0.map(|it| (it.0, Some(it.1)))?,
            None => (class, None),
        };
        match (graph.oldest(class), lane) {
            // The vector that is reduced may itself be a result of the op, so it ends the search.
            (_, Some(lane)) if lanes.first().is_some_and(|first| first.0 == class) => {
                lanes.push((class, lane))
            }
            (node, _)
                if node.is(op)
                    && (lane.is_none()
                        || node
                            .args
                            .iter()
                            .any(|&it| matches!(graph.oldest(it).op(), Some(Op::Shuffle(_))))) =>
            {
                work.extend(node.args.iter().map(|&arg| (arg, lane)));
            }
            (_, Some(lane)) => lanes.push((class, lane)),
            (node, None) if node.is(Op::ExtractElement) => {
                work.push((node.args[0], Some(constant_lane(graph, node.args[1], node.args[0])?)));
            }
            _ => return None,
        }
    }
    lanes.sort_unstable();
    let vector = lanes.first()?.0;
    let all = (0..graph.ty(vector).lane_count()).map(|lane| (vector, lane));
    (lanes.len() > 1 && lanes.into_iter().eq(all)).then(|| graph.add_op(reduce, ty, &[vector]))?
}

fn test_of_all_bits(graph: &mut Graph, test: &Node) -> Option<Id> {
    let (reduction, bound) = (
        graph.forms(test.args[0]).find(|it| it.op().and_then(Op::reduced).is_some())?,
        graph.int(test.args[1])?,
    );
    let (vector, ones) = (reduction.args[0], mask(reduction.ty.lane_bits()));
    let is_of_all = match reduction.op()?.reduced()? {
        Op::Or | Op::UMax => bound == 0,
        Op::And | Op::UMin => bound == ones,
        _ => false,
    };
    let width =
        Some(graph.ty(vector).total_bits()).filter(|&it| is_of_all && it <= Type::MAX_INT_BITS)?;
    let bits = graph.add_op(Op::Bitcast, Type::int(width), &[vector])?;
    let bound = graph.integer(if bound == 0 { 0 } else { mask(width) }, Type::int(width));
    graph.add_op(test.op()?, test.ty, &[bits, bound])
}
