//! The rules on floats that the solver cannot prove in reasonable time, or that need a constant's bits.
//!
//! ```text
//! x + (fneg y)         =>  x - y          `negated-operand`
//! (fneg x) * (fneg y)  =>  x * y
//! x / 4.0              =>  x * 0.25       `reciprocal`
//! ```

use egg::Id;

use crate::egraph::{Graph, Kind, Node};
use crate::ir::eval::mask;
use crate::ir::{Flags, Op, Scalar, fold};

/// IEEE 754 defines a difference as the sum with the negation, and a product's sign as that of its factors.
pub fn without_negations(graph: &mut Graph, op: Op, node: &Node) -> Option<Id> {
    let negated = |slot: usize| Some(graph.forms_of(node.args[slot], Op::FNeg).next()?.args[0]);
    let (op, args) = match (op, negated(0), negated(1)) {
        (Op::FAdd, _, Some(y)) => (Op::FSub, [node.args[0], y]),
        (Op::FAdd, Some(y), _) => (Op::FSub, [node.args[1], y]),
        (Op::FSub, _, Some(y)) => (Op::FAdd, [node.args[0], y]),
        (Op::FMul | Op::FDiv, Some(x), Some(y)) => (op, [x, y]),
        (Op::FMul | Op::FDiv, Some(x), _) => {
            let constant = graph.literal(node.args[1]).and(Some(node.args[1]))?;
            (op, [x, graph.add_op(Op::FNeg, node.ty, &[constant])?])
        }
        _ => return None,
    };
    graph.add(Node { kind: Kind::Op(op), ..node.with_args(args[..].into()) })
}

pub fn reciprocal(graph: &mut Graph, division: &Node) -> Option<Id> {
    let (Scalar::Float(format), ty) = (division.ty.scalar, division.ty) else { return None };
    let (divisor, one) = (graph.literal(division.args[1])?, Op::number(format.bits_of(1.0)?, ty));
    let inverse = fold::fold(Op::FDiv, Flags::NONE, &[one, divisor], ty, ty)?;
    let suits = |lane: &Op| {
        lane.bits().is_some_and(|bits| {
            let is_power_of_two = bits & mask(format.fraction_bits()) == 0;
            format.value(bits).is_normal()
                && (is_power_of_two || division.flags.contains(Flags::ARCP))
        })
    };
    divisor.lanes().iter().chain(inverse.lanes()).all(suits).then_some(())?;
    let inverse = graph.constant(inverse, ty);
    graph.add(Node::new(Op::FMul, ty, division.flags, &[division.args[0], inverse]))
}
