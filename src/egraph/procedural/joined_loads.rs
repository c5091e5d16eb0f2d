//! `join-loads`: adjacent loads that are put together, or compared, are one wider load. With `a` and
//! `b` the bytes at `p`, `c` and `d` those at `q`, and little-endian:
//!
//! ```text
//! zext a | zext b << 8                =>  load i16 p
//! a == 13 & b == 10                   =>  load i16 p == 0x0a0d
//! select (b == d), (a <u c), (b < d)  =>  load i16 p < load i16 q
//! ```
//!
//! The wider load is poison if any of its bytes is. So a byte that matters only on some outcome
//! of a test takes part only if it is known not to be poison.

use egg::Id;
use itertools::Itertools;
use smallvec::SmallVec;

use super::loaded_bytes::{Byte, Bytes, ZERO, are_of_several_loads, bytes_of, gather, overlay};
use super::logic::junction;
use super::rewriter::Rewriter;
use crate::egraph::context::Context;
use crate::egraph::{Graph, Node};
use crate::ir::eval::mask;
use crate::ir::{Limit, Op, Pred, Type};
use crate::rules::Builtin;

/// A tree of one op is taken apart into about so many operands.
const OPERANDS: Limit = Limit::new("operands-of-joined-loads", 16);
/// An order is by at most so many fields, each of a byte or more.
const FIELDS: u32 = 8;

pub fn simplify(rewriter: &mut Rewriter, cx: Context, op: Op, node: &Node) {
    if rewriter.graph.reads.all().len() < 2 || node.ty.is_vector() {
        return;
    }
    let (graph, is_test) = (&*rewriter.graph, node.ty.is_bool());
    let is_computed = |slot: usize| !graph.oldest(node.args[slot]).args.is_empty();
    // Most sums and tests are of one load or of a constant, and are passed over at once.
    let (is_concatenation, is_equality) = match op {
        Op::Or | Op::Add | Op::Xor if !is_test => (is_computed(0) && is_computed(1), false),
        Op::ICmp(Pred::Eq | Pred::Ne) => (false, is_computed(0) || is_computed(1)),
        _ => (false, is_test && matches!(op, Op::And | Op::Or | Op::Select)),
    };
    if is_concatenation {
        rewriter.apply(Builtin::JoinLoads, |graph| concatenation(graph, cx, node));
    }
    if is_equality {
        rewriter.apply(Builtin::JoinLoads, |graph| equality(graph, cx, node));
    }
    if op == Op::Select || op == Op::Or && is_test {
        rewriter.apply(Builtin::JoinLoads, |graph| order(graph, cx, node));
    }
}

/// The operands of a tree of one op, from left to right. `split` gives those of one of its nodes.
fn flatten<T: Copy>(root: [T; 2], split: impl Fn(T) -> Option<[T; 2]>) -> SmallVec<[T; 8]> {
    let (mut operands, mut next) = (SmallVec::<[T; 8]>::from_slice(&root), 0);
    while let Some(&operand) = operands.get(next) {
        match split(operand).filter(|_| OPERANDS.allows(operands.len() + 1)) {
            Some([first, second]) => {
                operands[next] = first;
                operands.insert(next + 1, second);
            }
            None => next += 1,
        }
    }
    operands
}

fn operands_of_tree(graph: &Graph, root: &Node) -> SmallVec<[Id; 8]> {
    let split = |node: &Node| (node.kind == root.kind).then(|| [node.args[0], node.args[1]]);
    flatten([root.args[0], root.args[1]], |class| split(graph.oldest(class)))
}

fn concatenation(graph: &mut Graph, cx: Context, node: &Node) -> Option<Id> {
    let (op, ty) = (node.op()?, node.ty);
    let origin_of = |bytes: &Bytes| Some(bytes.iter().find_map(|byte| byte.spot())?.origin);
    let part = |&arg: &Id| bytes_of(graph, arg).filter(|bytes| bytes.contains(&ZERO));
    let origin = node.args.iter().filter_map(part).find_map(|bytes| origin_of(&bytes))?;
    let mut others = operands_of_tree(graph, node);
    let mut bytes: Bytes = smallvec::smallvec![ZERO; ty.lane_bits() as usize / 8];
    others.retain(|operand| {
        let own = part(operand).filter(|own| origin_of(own) == Some(origin));
        own.and_then(|own| overlay(&bytes, &own)).map(|both| bytes = both).is_none()
    });
    are_of_several_loads(bytes.iter().copied()).then_some(())?;
    let start = bytes.iter().position(|&byte| byte != ZERO)?;
    let end = bytes.iter().rposition(|byte| byte.load().is_some())? + 1;
    let fills = |(filler, _): &(Byte, Op)| bytes[end..].iter().all(|byte| byte == filler);
    let (_, extension) = [(ZERO, Op::ZExt), (Byte::Sign, Op::SExt)].into_iter().find(fills)?;
    let mut joined = gather(graph, cx, &bytes[start..end])?;
    if end - start < bytes.len() {
        joined = graph.add_op(extension, ty, &[joined])?;
    }
    if start > 0 {
        let by = graph.integer(8 * start as u128, ty);
        joined = graph.add_op(Op::Shl, ty, &[joined, by])?;
    }
    others.into_iter().try_fold(joined, |joined, other| graph.add_op(op, ty, &[other, joined]))
}

/// The test that the bits of `mask` are the same in two bytes, of which the first is loaded.
#[derive(Clone, Copy)]
struct Equation {
    sides: [Byte; 2],
    mask: u8,
}

impl Equation {
    /// Those that one wider test can do are alike in this, and so lie together when they are sorted.
    fn key(&self) -> Option<(u32, Option<(u32, i64)>)> {
        let (left, right) = (self.sides[0].spot()?, self.sides[1].spot());
        Some((left.origin, right.map(|it| (it.origin, it.offset.wrapping_sub(left.offset)))))
    }

    fn precedes(&self, next: &Self) -> bool {
        self.key() == next.key()
            && self.sides[0].spot().map(|it| it.plus(1)) == next.sides[0].spot()
    }
}

/// Adds what must hold for two integers to be equal. `None` unless all their bytes are loaded or known.
fn equate(graph: &Graph, [a, b]: [Id; 2], found: &mut Vec<Equation>) -> Option<()> {
    let (node, all) = (graph.oldest(a), mask(graph.ty(a).int_width()?));
    let literal = |class: Id| graph.literal(class)?.as_int();
    let (a, b, bits) = match (node.op(), literal(b)) {
        (Some(Op::And), Some(number)) if let Some(bits) = literal(node.args[1]) => {
            (node.args[0], b, (number & !bits == 0).then_some(bits)?)
        }
        (Some(op @ (Op::And | Op::Or)), Some(number))
            if number == if op == Op::Or { 0 } else { all } =>
        {
            let operands = operands_of_tree(graph, node);
            let is_whole =
                |&operand: &Id| !matches!(graph.oldest(operand).op(), Some(Op::And | Op::Or));
            operands.iter().all(is_whole).then_some(())?;
            return operands.into_iter().try_for_each(|it| equate(graph, [it, b], found));
        }
        (Some(Op::Xor | Op::Sub), Some(0)) => (node.args[0], node.args[1], all),
        _ => (a, b, all),
    };
    let (left, right) = (bytes_of(graph, a)?, bytes_of(graph, b)?);
    for ((left, right), mask) in left.into_iter().zip(right).zip(bits.to_le_bytes()) {
        match [left.min(right), left.max(right)] {
            [_, Byte::Sign] => return None,
            [Byte::Known(a), Byte::Known(b)] => ((a ^ b) & mask == 0).then_some(())?,
            sides => found.push(Equation { sides, mask }),
        }
    }
    Some(())
}

/// One compare for as many of the first equations as a load can cover, and how many that is.
fn widest_test(
    graph: &mut Graph,
    cx: Context,
    pred: Pred,
    run: &[Equation],
) -> Option<(Id, usize)> {
    [8, 4, 2, 1].into_iter().filter(|&size| size <= run.len()).find_map(|size| {
        let mut equations = SmallVec::<[Equation; 8]>::from_slice(&run[..size]);
        if graph.traits.big_endian {
            equations.reverse();
        }
        let mut integer = |byte: fn(&Equation) -> Byte| {
            gather(graph, cx, &equations.iter().map(byte).collect::<Bytes>())
        };
        let (mut left, right) = (integer(|it| it.sides[0])?, integer(|it| it.sides[1])?);
        if equations.iter().any(|it| it.mask != u8::MAX) {
            let bits = integer(|it| Byte::Known(it.mask))?;
            left = graph.add_op(Op::And, graph.ty(left), &[left, bits])?;
        }
        Some((graph.add_op(Op::ICmp(pred), Type::BOOL, &[left, right])?, size))
    })
}

/// For a test of equality, for an `and` of such tests, and for their negations.
fn equality(graph: &mut Graph, cx: Context, node: &Node) -> Option<Id> {
    let mut equations = Vec::new();
    let mut others = SmallVec::new();
    let is_and = junction(graph, node).map_or(node.is(Op::ICmp(Pred::Eq)), |found| found.0);
    let pred = if is_and { Pred::Eq } else { Pred::Ne };
    let mut take = |test: &Node, is_shielded: bool| {
        let start = equations.len();
        let is_taken = test.is(Op::ICmp(pred))
            && equate(graph, [test.args[0], test.args[1]], &mut equations).is_some()
            && !(is_shielded
                && equations[start..]
                    .iter()
                    .flat_map(|it| it.sides)
                    .any(|it| it.may_be_poison(graph)));
        equations.truncate(if is_taken { equations.len() } else { start });
        is_taken
    };
    // The second operand of a select matters only on one outcome of the first.
    let halves = |node: &Node, is_shielded: bool| {
        let (_, first, second) = junction(graph, node).filter(|found| found.0 == is_and)?;
        Some([(first, is_shielded), (second, is_shielded || node.is(Op::Select))])
    };
    match halves(node, false) {
        Some(root) => {
            others = flatten(root, |(class, is_shielded)| halves(graph.oldest(class), is_shielded));
            others.retain(|&mut (test, is_shielded)| !take(graph.oldest(test), is_shielded));
        }
        None => take(node, false).then_some(())?,
    }
    equations.sort_by_key(|it| (it.key(), it.sides[0]));
    let runs = || equations.chunk_by(Equation::precedes);
    runs().any(|run| are_of_several_loads(run.iter().map(|it| it.sides[0]))).then_some(())?;
    let mut tests = SmallVec::<[Id; 4]>::new();
    for mut run in runs() {
        while !run.is_empty() {
            let (test, size) = widest_test(graph, cx, pred, run)?;
            tests.push(test);
            run = &run[size..];
        }
    }
    (tests.len() < equations.iter().map(|it| it.sides[0].load()).unique().count()).then_some(())?;
    let both = |all, &test: &Id| {
        graph.add_op(if is_and { Op::And } else { Op::Or }, Type::BOOL, &[all, test])
    };
    let joined = tests[1..].iter().try_fold(tests[0], both)?;
    others.into_iter().try_fold(joined, |all, (test, _)| graph.add_logical(is_and, all, test))
}

/// A compare of two integers, by their bytes.
type Order = (Op, [Bytes; 2]);

/// For a compare that some other decides where its operands are equal: that test of equality, the
/// compare, and the other.
fn tie_break<'g>(graph: &'g Graph, node: &Node) -> Option<(&'g Node, &'g Node, Id)> {
    let is_equality = |class: Id| graph.oldest(class).is(Op::ICmp(Pred::Eq));
    let (tie, first, rest) = match junction(graph, node) {
        Some((false, a, b)) => [(a, b), (b, a)].into_iter().find_map(|(less, both)| {
            let (true, c, d) = junction(graph, graph.oldest(both))? else { return None };
            let is_strict = matches!(graph.oldest(less).op()?, Op::ICmp(Pred::Ult | Pred::Slt));
            let (tie, rest) = [(c, d), (d, c)].into_iter().find(|it| is_equality(it.0))?;
            is_strict.then_some((tie, less, rest))
        })?,
        None if node.is(Op::Select) => match graph.oldest(node.args[0]).op()? {
            Op::ICmp(Pred::Eq) => (node.args[0], node.args[2], node.args[1]),
            Op::ICmp(Pred::Ne) => (node.args[0], node.args[1], node.args[2]),
            _ => return None,
        },
        _ => return None,
    };
    Some((graph.oldest(tie), graph.oldest(first), rest))
}

fn compared(graph: &Graph, node: &Node) -> Option<Order> {
    let is_order = |op: &Op| match op {
        Op::ICmp(pred) => !pred.is_equality(),
        _ => matches!(op, Op::UCmp | Op::SCmp),
    };
    let op = node.op().filter(is_order)?;
    Some((op, [bytes_of(graph, node.args[0])?, bytes_of(graph, node.args[1])?]))
}

/// The one compare that an order by up to so many fields is.
fn lexicographic(graph: &Graph, node: &Node, fields: u32) -> Option<Order> {
    let (tie, first, rest) = tie_break(graph, node).filter(|_| fields > 1)?;
    let (first_op, high) = compared(graph, first)?;
    let swapped = [first.args[1], first.args[0]];
    (graph.are_same(&tie.args, &first.args) || graph.are_same(&tie.args, &swapped)).then_some(())?;
    let rest = graph.oldest(rest);
    let (last_op, mut sides) =
        compared(graph, rest).or_else(|| lexicographic(graph, rest, fields - 1))?;
    (!sides.iter().flatten().any(|byte| byte.may_be_poison(graph))).then_some(())?;
    // The first field has the sign, and the last decides a tie.
    let op = match (first_op, last_op) {
        (Op::UCmp | Op::SCmp, Op::UCmp) => first_op,
        (Op::ICmp(first), Op::ICmp(Pred::Ult)) if first.is_signed() => Op::ICmp(Pred::Slt),
        (Op::ICmp(first), Op::ICmp(Pred::Ule)) if first.is_signed() => Op::ICmp(Pred::Sle),
        (Op::ICmp(_), Op::ICmp(Pred::Ult | Pred::Ule)) => last_op,
        _ => return None,
    };
    sides.iter_mut().zip(high).for_each(|(low, high)| low.extend(high));
    Some((op, sides))
}

fn order(graph: &mut Graph, cx: Context, node: &Node) -> Option<Id> {
    let (op, [left, right]) = lexicographic(graph, node, FIELDS)?;
    let args = [gather(graph, cx, &left)?, gather(graph, cx, &right)?];
    graph.add_op(op, node.ty, &args)
}
