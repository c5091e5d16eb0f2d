//! `mask-select` finds a select that is written with masks, and `bitcast-twice` looks through casts.
//!
//! ```text
//! (x & sext c) | (y & ~(sext c))  =>  select c, x, y      also where the mask is cast to wider lanes
//! (x & <-1, 0>) | (y & <0, -1>)   =>  shufflevector x, y, <0, 3>
//! ```

use egg::Id;

use crate::egraph::index::OpSet;
use crate::egraph::{Graph, Kind, Node};
use crate::ir::eval::mask;
use crate::ir::{Flags, Op, Pred, Type, fold};

/// How many ops deep a mask is looked into.
const DEPTH: u32 = 4;

/// A class as another type. It is poison in no more lanes than any chain of casts between the two.
pub fn bitcast(graph: &mut Graph, mut class: Id, ty: Type) -> Option<Id> {
    while graph.ty(class) != ty && graph.oldest(class).is(Op::Bitcast) {
        class = graph.oldest(class).args[0];
    }
    if graph.ty(class) == ty { Some(class) } else { graph.add_op(Op::Bitcast, ty, &[class]) }
}

/// Each of its lanes is all ones where the test holds or the flip is set, but not both, and else zero.
#[derive(Clone, Copy)]
struct Mask {
    /// A class whose sign bits are the test.
    test: Option<Id>,
    /// A constant of booleans.
    flips: Op,
    ty: Type,
}

impl Mask {
    fn of_constant(constant: Op, ty: Type) -> Option<Self> {
        let (lanes, ones) = (constant.lanes(), Op::int(mask(ty.lane_bits())));
        lanes.iter().all(|&lane| lane == ones || lane == Op::int(0)).then_some(())?;
        let flips = fold::fold(Op::Trunc, Flags::NONE, &[constant], ty, ty.with_width(1))?;
        Some(Self { test: None, flips, ty })
    }

    fn of(graph: &Graph, class: Id, depth: u32) -> Option<Self> {
        let ty = graph.ty(class);
        if let Some(constant) = graph.literal(class) {
            return Self::of_constant(constant, ty);
        }
        let tests = |class: Id| Self { test: Some(graph.find(class)), flips: Op::int(0), ty };
        let by_form = |node: &Node| {
            let inner = || Self::of(graph, node.args[0], depth.checked_sub(1)?);
            match node.op()? {
                Op::SExt => {
                    inner().filter(|it| it.ty.lanes == ty.lanes).map(|it| Self { ty, ..it })
                }
                Op::AShr if graph.int(node.args[1])? == (ty.lane_bits() - 1).into() => {
                    Some(tests(node.args[0]))
                }
                // Narrower lanes would share their poison on the way back.
                Op::Bitcast => inner().filter(|it| {
                    it.ty.lane_bits() <= ty.lane_bits()
                        && ty.lane_bits().is_multiple_of(it.ty.lane_bits())
                }),
                Op::Xor => {
                    let (flips, inner) =
                        (Self::of_constant(graph.literal(node.args[1])?, ty)?.flips, inner()?);
                    (inner.ty.lanes == ty.lanes || flips.as_int().is_some()).then_some(())?;
                    let bools = inner.ty.with_width(1);
                    let flips =
                        fold::fold(Op::Xor, Flags::NONE, &[inner.flips, flips], bools, bools)?;
                    Some(Self { flips, ..inner })
                }
                _ => None,
            }
        };
        let own = graph.forms(class).filter(|_| ty.is_int()).find_map(by_form);
        own.or_else(|| ty.is_bool().then(|| tests(class)))
    }

    fn is_opposite_of(self, other: Self) -> bool {
        let differ = |at| self.flips.lane(at) != other.flips.lane(at);
        (self.test, self.ty) == (other.test, other.ty)
            && (0..self.ty.lane_count() as usize).all(differ)
    }
}

/// For an op that is `or` where its operands have no bit in common.
pub fn select(graph: &mut Graph, node: &Node) -> Option<Id> {
    let is_masked = |&arg: &Id| graph.data(arg).ops.contains(OpSet::of(Kind::Op(Op::And)));
    node.args.iter().all(is_masked).then_some(())?;
    let ways = |arg: Id| -> Vec<(Mask, Id)> {
        let orders = graph
            .forms_of(arg, Op::And)
            .flat_map(|it| [0, 1].map(|at| (it.args[at], it.args[1 - at])));
        orders.filter_map(|(mask, value)| Some((Mask::of(graph, mask, DEPTH)?, value))).collect()
    };
    let (left, right) = (Some(ways(node.args[0])).filter(|it| !it.is_empty())?, ways(node.args[1]));
    let (mut first, mut second) =
        itertools::iproduct!(left, right).find(|(a, b)| a.0.is_opposite_of(b.0))?;
    if first.0.flips == Op::int(1) {
        (first, second) = (second, first);
    }
    let Mask { test, flips, ty } = first.0;
    let (bools, [yes, no]) =
        (ty.with_width(1), [first.1, second.1].map(|it| bitcast(graph, it, ty)));
    let mut condition = graph.constant(flips, bools);
    if let Some(mut test) = test {
        if !graph.ty(test).is_bool() {
            let zero = graph.integer(0, graph.ty(test));
            test = graph.add_op(Op::ICmp(Pred::Slt), bools, &[test, zero])?;
        }
        condition = if flips == Op::int(0) {
            test
        } else {
            graph.add_op(Op::Xor, bools, &[test, condition])?
        };
    }
    let chosen = graph.add_select(condition, yes?, no?)?;
    bitcast(graph, chosen, node.ty)
}

/// For a select on the signs of a mask that is cast to narrower lanes, as both its arms are.
pub fn blend(graph: &mut Graph, select: &Node) -> Option<Id> {
    let uncast = |class: Id| Some(graph.forms_of(class, Op::Bitcast).next()?.args[0]);
    let is_sign = |test: &&Node| graph.int(test.args[1]) == Some(0);
    let signs = graph.forms_of(select.args[0], Op::ICmp(Pred::Slt)).find(is_sign)?.args[0];
    let (mask, yes, no) = (uncast(signs)?, uncast(select.args[1])?, uncast(select.args[2])?);
    let test = graph.forms_of(mask, Op::SExt).next()?.args[0];
    let (lanes, narrow) = (graph.ty(test).lanes, graph.ty(signs).lanes);
    let fits = graph.ty(test).is_bool()
        && (lanes > 1 && narrow > 1 && narrow.is_multiple_of(lanes))
        && (graph.ty(yes).lanes, graph.ty(yes)) == (lanes, graph.ty(no));
    let chosen = fits.then(|| graph.add_select(test, yes, no))??;
    graph.add_op(Op::Bitcast, select.ty, &[chosen])
}
