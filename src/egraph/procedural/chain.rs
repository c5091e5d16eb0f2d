//! `like-operands`: a chain of one bitwise op, or of minima or maxima, is a set of operands.
//!
//! ```text
//! ((x & y) & 12) & (x & 6)  =>  (x & y) & 4
//! (x ^ y) ^ (z ^ x)         =>  y ^ z
//! (x | y) | (z | ~x)        =>  -1
//! ```

use egg::Id;
use smallvec::SmallVec;

use crate::egraph::{Graph, Node};
use crate::ir::eval::mask;
use crate::ir::{Limit, Op};

/// Each link of a longer chain would walk all of it.
const OPERANDS: Limit = Limit::new("operands-of-a-chain", 8);

type Operands = SmallVec<[Id; OPERANDS.most]>;

/// `None` unless some operands cancel or combine.
pub fn simplify(graph: &mut Graph, op: Op, node: &Node) -> Option<Id> {
    node.args.iter().any(|&arg| graph.oldest(arg).is(op)).then_some(())?;
    let (mut work, mut all): (Operands, Operands) = (node.args[..].into(), Operands::new());
    while let Some(class) = work.pop() {
        match graph.oldest(class) {
            link if link.is(op) && work.len() + all.len() + 2 <= OPERANDS.most => {
                work.extend_from_slice(&link.args)
            }
            _ => all.push(graph.data(class).oldest),
        }
    }
    let count = all.len();
    all.sort_unstable();
    let is_kept = |like: &&[Id]| op != Op::Xor || like.len() % 2 == 1;
    let distinct = all.chunk_by(|a, b| a == b).filter(is_kept).map(|like| like[0]);
    let (constants, others): (Operands, Operands) =
        distinct.partition(|&class| graph.literal(class).is_some());
    let ones = mask(node.ty.lane_bits());
    let negates_another = |&class: &Id| {
        let not = graph.oldest(class);
        not.is(Op::Xor)
            && graph.literal(not.args[1]) == Some(Op::int(ones))
            && others.contains(&graph.data(not.args[0]).oldest)
    };
    if matches!(op, Op::And | Op::Or) && others.iter().any(negates_another) {
        return Some(graph.integer(if op == Op::Or { ones } else { 0 }, node.ty));
    }
    (others.len() + constants.len().min(1) < count).then_some(())?;
    let mut combine = |operands: &[Id]| {
        let (&first, rest) = operands.split_first()?;
        rest.iter().try_fold(first, |sum, &next| graph.add_op(op, node.ty, &[sum, next]))
    };
    let groups = [&others, &constants].into_iter().filter(|group| !group.is_empty());
    match groups.map(|group| combine(group)).collect::<Option<Operands>>()? {
        parts if parts.is_empty() => Some(graph.integer(0, node.ty)),
        parts => combine(&parts),
    }
}
