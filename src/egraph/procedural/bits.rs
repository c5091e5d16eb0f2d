//! `demanded-bits`: leaves out what computes only bits that its user ignores.
//!
//! ```text
//! (x | 0xf0) & 0x0f  =>  x & 0x0f
//! ```

use egg::Id;

use crate::egraph::node::Ids;
use crate::egraph::{Graph, Node};
use crate::ir::Op;
use crate::ir::eval::mask;

/// The node on simpler operands, if it ignores some of their bits.
pub fn simplify(graph: &mut Graph, node: &Node, depth: u32) -> Option<Id> {
    rebuild(graph, node, mask(node.ty.int_width()?), depth)
}

/// A class with the same `wanted` bits, which is poison only if this one is.
fn narrow(graph: &mut Graph, class: Id, wanted: u128, depth: u32) -> Id {
    let known = *graph.facts(class);
    if graph.literal(class).is_some() || wanted == mask(known.width) {
        return class;
    }
    if (known.zeros | known.ones) & wanted == wanted {
        return graph.integer(known.ones & wanted, graph.ty(class));
    }
    let node = graph.oldest(class).clone();
    if depth == 0 {
        return class;
    }
    if let Some(operand) = passed_through(graph, &node, wanted) {
        return narrow(graph, operand, wanted, depth - 1);
    }
    rebuild(graph, &node, wanted, depth - 1).unwrap_or(class)
}

/// The operand whose wanted bits the node leaves as they are.
fn passed_through(graph: &Graph, node: &Node, wanted: u128) -> Option<Id> {
    let (op, &[a, b]) = (node.op()?, &node.args[..]) else { return None };
    let passes = |kept: Id, other: Id| {
        let (of_kept, of_other) = (graph.facts(kept), graph.facts(other));
        let unchanged = match op {
            Op::And => of_other.ones | of_kept.zeros,
            Op::Or => of_other.zeros | of_kept.ones,
            Op::Xor => of_other.zeros,
            Op::Add | Op::Sub => mask(of_other.zeros.trailing_ones()),
            _ => 0,
        };
        (wanted & !unchanged == 0).then_some(kept)
    };
    passes(a, b).or_else(|| passes(b, a).filter(|_| op != Op::Sub))
}

/// `None` if no operand gets simpler.
fn rebuild(graph: &mut Graph, node: &Node, wanted: u128, depth: u32) -> Option<Id> {
    let mut op = node.op()?;
    let source_width = graph.ty(*node.args.last()?).int_width()?;
    let constant = node.args.get(1).and_then(|&arg| graph.literal(arg)?.as_int());
    let amount = constant.filter(|&amount| amount < source_width.into());
    let (all, up_to_highest) = (mask(source_width), mask(128 - wanted.leading_zeros()));
    if op == Op::SExt && wanted & !all == 0 {
        op = Op::ZExt;
    }
    let demands: &[u128] = match op {
        Op::And => &[wanted & constant.unwrap_or(all), wanted],
        Op::Or => &[wanted & !constant.unwrap_or(0), wanted],
        Op::Xor => &[wanted, wanted],
        Op::Add | Op::Sub | Op::Mul => &[up_to_highest, up_to_highest],
        Op::Shl => &[amount.map_or(up_to_highest, |amount| wanted >> amount), all],
        Op::LShr => &[wanted << amount? & all, all],
        Op::Trunc | Op::ZExt => &[wanted & all],
        Op::Select => &[1, wanted, wanted],
        _ => return None,
    };
    let operands = node.args.iter().zip(demands);
    let args: Ids = operands.map(|(&arg, &demand)| narrow(graph, arg, demand, depth)).collect();
    let has_changed = !node.is(op) || !graph.are_same(&args, &node.args);
    // The flags are dropped, since they may depend on the bits that have changed.
    has_changed.then(|| graph.add_op(op, node.ty, &args))?
}
