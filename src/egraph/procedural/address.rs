//! `byte-offset` gives a typed GEP the form that rules speak of. `address-offsets` adds up like terms.
//!
//! ```text
//! gep [8 x i32], p, i, 2            =>  gep p, (i * 32 + 8)
//! gep (gep p, 4), 8                 =>  gep p, 12
//! gep (gep p, i * 60), i * 4        =>  gep p, i * 64
//! ptrtoint (gep p, a) - ptrtoint p  =>  a
//! ```

use egg::Id;

use super::rewriter::Rewriter;
use crate::egraph::context::Context;
use crate::egraph::index::{OpSet, POINTER_DETOUR};
use crate::egraph::linear::Sum;
use crate::egraph::{Graph, Kind, Node};
use crate::ir::eval::{mask, signed};
use crate::ir::{EffectKind, Flags, GepStep, Limit, Op, Pred, Type, Value};
use crate::rules::Builtin;

/// So many users of a stack slot are searched for the markers of its lifetime, and so many slots
/// at the start of the function are known to outlive any `stackrestore`.
const SLOT_USERS: Limit = Limit::new("users-of-a-compared-slot", 32);

pub fn simplify(rewriter: &mut Rewriter, op: Op, node: &Node) {
    let graph = &*rewriter.graph;
    let has_address = |&arg: &Id| graph.data(arg).ops.contains(OpSet::of(Kind::Op(Op::PtrToInt)));
    match op {
        Op::Gep(_) => {
            // Most addresses are only accessed, and no shipped rule gains enough from a form for each.
            if graph.max_detours > POINTER_DETOUR || rewriter.index.has_added_gep {
                rewriter.apply(Builtin::ByteOffset, |graph| in_bytes(graph, node));
            }
            rewriter.apply(Builtin::Address, |graph| {
                add_constants(graph, node).or_else(|| gather_address(graph, node))
            });
        }
        _ if node.ty.is_vector() => {}
        Op::ICmp(_) | Op::PtrToInt | Op::PtrMask if graph.ty(node.args[0]).is_ptr() => {
            for &pointer in &node.args {
                let gep = rewriter.graph.oldest(pointer).clone();
                let operand = &mut Rewriter { graph: rewriter.graph, class: pointer, ..*rewriter };
                operand.apply(Builtin::ByteOffset, |graph| in_bytes(graph, &gep));
            }
            rewriter.apply(Builtin::Address, |graph| gather_difference(graph, node));
        }
        Op::Sub if node.args.iter().any(has_address) => {
            rewriter.apply(Builtin::Address, |graph| gather_difference(graph, node));
        }
        _ => {}
    }
}

/// A GEP as one step, whose offset keeps the promises that the steps made.
fn in_bytes(graph: &mut Graph, node: &Node) -> Option<Id> {
    let (Op::Gep(id), ty) = (node.op()?, Type::int(node.ty.lane_bits())) else { return None };
    if node.is(Op::BYTE_GEP) && graph.ty(node.args[1]) == ty {
        return None;
    }
    let (flags, width) = (node.flags - Flags::INBOUNDS, ty.lane_bits());
    let apply = |graph: &mut Graph, op, args: [Id; 2]| graph.add(Node::new(op, ty, flags, &args));
    let (mut indices, mut total) = (node.args[1..].iter(), None);
    for step in graph.tables().geps[id].steps.clone() {
        let offset = match step {
            GepStep::Field { offset, .. } => graph.integer(u128::from(offset) & mask(width), ty),
            GepStep::Index { stride } => {
                let index = *indices.next()?;
                let index = match graph.ty(index).lane_bits().cmp(&width) {
                    std::cmp::Ordering::Less => graph.add_op(Op::SExt, ty, &[index])?,
                    std::cmp::Ordering::Equal => index,
                    std::cmp::Ordering::Greater => graph.add_op(Op::Trunc, ty, &[index])?,
                };
                let (stride, shift) = (u128::from(stride) & mask(width), stride.trailing_zeros());
                let [factor, by] =
                    [stride, shift.into()].map(|it| graph.integer(it & mask(width), ty));
                let scaled =
                    if stride == 1 { index } else { apply(graph, Op::Mul, [index, factor])? };
                // A pattern may have either spelling, and ask for the flags of either.
                if stride > 1 && stride.is_power_of_two() && shift + 1 < width {
                    let shifted = apply(graph, Op::Shl, [index, by])?;
                    graph.refine(
                        scaled,
                        shifted,
                        crate::egraph::Reason::Builtin(Builtin::ByteOffset),
                    );
                }
                scaled
            }
        };
        total = match total {
            _ if graph.literal(offset) == Some(Op::int(0)) => total,
            Some(total) => Some(apply(graph, Op::Add, [total, offset])?),
            None => Some(offset),
        };
    }
    graph.add(Node::new(Op::BYTE_GEP, node.ty, node.flags, &[node.args[0], total?]))
}

/// The bytes that a GEP with constant indices adds to its base.
fn constant_offset(graph: &Graph, node: &Node) -> Option<u128> {
    let Op::Gep(id) = node.op()? else { return None };
    let shape = &graph.tables().geps[id.index()];
    let mut steps = node.args[1..].iter().zip(shape.strides());
    let total = steps.try_fold(u128::from(shape.field_offset()), |sum, (&index, stride)| {
        let steps = signed(graph.int(index)?, graph.ty(index).lane_bits()) as u128;
        Some(sum.wrapping_add(steps.wrapping_mul(stride.into())))
    })?;
    Some(total & mask(node.ty.lane_bits()))
}

fn add_constants(graph: &mut Graph, node: &Node) -> Option<Id> {
    let (base, offset, width) = (node.args[0], constant_offset(graph, node)?, node.ty.lane_bits());
    if offset == 0 {
        return Some(base);
    }
    let inner = graph.oldest(base);
    let (sum, root) =
        (offset.wrapping_add(constant_offset(graph, inner)?) & mask(width), inner.args[0]);
    // Two steps that stay inside an object end inside it.
    let in_bounds = (inner.flags & node.flags).contains(Flags::INBOUNDS);
    let flags = if in_bounds { Flags::INBOUNDS | Flags::NSW } else { Flags::NONE };
    let index = graph.integer(sum, Type::int(width));
    graph.add(Node::new(Op::BYTE_GEP, node.ty, flags, &[root, index]))
}

/// False if no two operands share a leaf, so that they have no like terms.
fn may_share_terms(graph: &Graph, node: &Node) -> bool {
    let mut seen = 0;
    node.args.iter().map(|&arg| graph.data(arg).leaves).any(|leaves| {
        let earlier = seen;
        seen |= leaves;
        earlier & leaves != 0
    })
}

fn gather_address(graph: &mut Graph, node: &Node) -> Option<Id> {
    may_share_terms(graph, node).then_some(())?;
    let mut sum = Sum::zero(node.ty);
    let base = sum.add_steps(graph, node, 1)?;
    sum.has_like_terms.then_some(())?;
    // The constant is a step of its own, which an access takes for free.
    let constant = Sum { terms: Default::default(), ..sum };
    let parts = [Sum { constant: 0, ..sum }, constant];
    parts.iter().filter(|part| !part.is_zero()).try_fold(base, |pointer, part| {
        let offset = part.build(graph)?;
        graph.add_op(Op::BYTE_GEP, node.ty, &[pointer, offset])
    })
}

/// For an address as an integer, for a difference of two, and for a test of their equality.
fn gather_difference(graph: &mut Graph, node: &Node) -> Option<Id> {
    let (op, ty) = (node.op()?, graph.ty(node.args[0]));
    let may_gain = match op {
        Op::ICmp(pred) => pred.is_equality() && may_share_terms(graph, node),
        Op::Sub => may_share_terms(graph, node),
        Op::PtrToInt => may_share_terms(graph, graph.oldest(node.args[0])),
        _ => false,
    };
    let is_whole = matches!(op, Op::ICmp(_)) || ty.lane_bits() == node.ty.lane_bits();
    (may_gain && is_whole && ty.lane_bits() <= u64::BITS).then_some(())?;
    let mut sum = Sum::zero(ty);
    node.args.iter().zip([1, -1]).for_each(|(&arg, sign)| sum.add(graph, arg, sign));
    sum.has_like_terms.then_some(())?;
    if !matches!(op, Op::ICmp(_)) {
        return sum.build(graph);
    }
    let [left, right] = sum.sides().map(|side| side.build(graph));
    graph.add_op(op, node.ty, &[left?, right?])
}

/// Two stack slots that live throughout the function, and are not empty, have different addresses.
pub fn compare_slots(
    graph: &Graph,
    Context { editor, .. }: Context,
    pred: Pred,
    test: &Node,
) -> Option<bool> {
    let slot = |class: Id| {
        let Kind::Leaf(value) = graph.oldest(class).kind else { return None };
        let is_marker = |&user: &Value| editor.effect_kind(user) == Some(EffectKind::Marker);
        let users = editor.users(value);
        (editor.effect(value)?.extent?.size > 0
            && SLOT_USERS.allows(users.len())
            && !users.iter().any(is_marker)
            && SLOT_USERS
                .take(editor.insts())
                .take_while(|&it| editor.effect_kind(it) == Some(EffectKind::Alloca))
                .any(|it| it == value))
        .then_some(value)
    };
    (pred.is_equality() && slot(test.args[0])? != slot(test.args[1])?).then_some(pred == Pred::Ne)
}
