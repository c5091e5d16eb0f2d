//! Leaves out what computes only bits that nothing reads.

use egg::Id;

use crate::egraph::node::Ids;
use crate::egraph::{Graph, Node, Reason};
use crate::ir::eval::mask;
use crate::ir::{Flags, Op};

/// The node on simpler operands, if it ignores some of their bits.
pub fn simplify(graph: &mut Graph, node: &Node, depth: u32, reason: Reason) -> Option<Id> {
    Demand { graph, reason }.rebuild(node, mask(node.ty.int_width()?), depth)
}

struct Demand<'a> {
    graph: &'a mut Graph,
    reason: Reason,
}

impl Demand<'_> {
    /// A class with the same `wanted` bits, which is poison only if this one is.
    fn narrow(&mut self, class: Id, wanted: u128, depth: u32) -> Id {
        let graph = &mut *self.graph;
        let known = *graph.facts(class);
        if graph.literal(class).is_some() || wanted == mask(known.width) {
            return class;
        }
        if (known.zeros | known.ones) & wanted == wanted {
            return graph.constant(Op::int(known.ones & wanted), graph.ty(class));
        }
        let node = graph.oldest(class).clone();
        if depth == 0 {
            return class;
        }
        if let Some(operand) = self.passed_through(&node, wanted) {
            return self.narrow(operand, wanted, depth - 1);
        }
        self.rebuild(&node, wanted, depth - 1).unwrap_or(class)
    }

    /// The operand whose wanted bits the node leaves as they are.
    fn passed_through(&self, node: &Node, wanted: u128) -> Option<Id> {
        let (op, &[a, b]) = (node.op()?, &node.args[..]) else { return None };
        let passes = |kept: Id, other: Id| {
            let (of_kept, of_other) = (self.graph.facts(kept), self.graph.facts(other));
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
    fn rebuild(&mut self, node: &Node, wanted: u128, depth: u32) -> Option<Id> {
        let mut op = node.op()?;
        let source_width = self.graph.ty(*node.args.last()?).int_width()?;
        let constant = node.args.get(1).and_then(|&arg| self.graph.literal(arg)?.as_int());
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
        let args: Ids = node
            .args
            .iter()
            .zip(demands)
            .map(|(&arg, &demand)| self.narrow(arg, demand, depth))
            .collect();
        let unchanged = node.is(op)
            && args
                .iter()
                .zip(&node.args)
                .all(|(&new, &old)| self.graph.find(new) == self.graph.find(old));
        // The flags spoke of the bits that have changed.
        if unchanged {
            None
        } else {
            self.graph.add(Node::new(op, node.ty, Flags::NONE, &args, self.reason))
        }
    }
}
