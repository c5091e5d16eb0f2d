//! Makes use of what the input leaves open: undef, poison and undefined behaviour.
//!
//! ```text
//! and x, undef                 =>  and x, 0            `undef-operand`
//! or x, (freeze poison)        =>  or x, -1            `freeze-open`, for all users of the freeze
//! load (select c, p, null)     =>  load p              `undefined-arm`
//! ```

use egg::Id;
use smallvec::SmallVec;

use super::context::Context;
use super::node::Ids;
use super::{Graph, Node, Offer, Reason};
use crate::ir::eval::mask;
use crate::ir::{Editor, Limit, Op, Tables, Type, Value};
use crate::rules::Builtin;

/// So many users of a freeze have a say in its value.
const USERS: Limit = Limit::new("users-of-a-frozen-constant", 8);

/// What the open lanes of a constant may best become: like its other lanes, or else zeros or ones.
fn fillers(constant: Op, ty: Type) -> SmallVec<[Op; 2]> {
    match constant.lanes().iter().find(|lane| !lane.is_open()) {
        Some(&first) => smallvec::smallvec![first],
        None if ty.is_int() => smallvec::smallvec![Op::int(0), Op::int(mask(ty.lane_bits()))],
        None => smallvec::smallvec![Tables::zero(ty)],
    }
}

/// A lane-wise op, with constants in place of what is open in an operand.
pub fn fill_operands(graph: &mut Graph, node: &Node) -> SmallVec<[Id; 2]> {
    let is_open = |it: &Op| *it != Op::Poison && it.lanes().iter().any(|lane| lane.is_open());
    let open = |(slot, &arg): (usize, &Id)| Some((slot, graph.literal(arg).filter(is_open)?));
    let Some((slot, constant)) = node.args.iter().enumerate().find_map(open) else {
        return SmallVec::new();
    };
    let ty = graph.ty(node.args[slot]);
    let with = |filler: Op| {
        let mut args = Ids::from_slice(&node.args);
        args[slot] = graph.constant(constant.filled(filler), ty);
        graph.add(node.with_args(args))
    };
    fillers(constant, ty).into_iter().filter(|_| ty.lane_bits() > 0).filter_map(with).collect()
}

pub fn offers(graph: &mut Graph, cx: Context) -> Vec<Offer> {
    let Context { editor, classes, index, .. } = cx;
    let offer = |value: Value| {
        let (rule, operand, class) = match editor[value].op {
            Op::Freeze => {
                let constant = frozen(editor, value)?;
                (Builtin::FreezeConstant, None, graph.constant(constant, editor[value].ty))
            }
            _ => {
                let (slot, arm) = defined_arm(editor, value)?;
                (Builtin::UndefinedArm, Some(slot), classes[arm]?)
            }
        };
        index.allows(rule).then_some(Offer { value, operand, class, reason: Reason::Builtin(rule) })
    };
    cx.part.insts(editor).filter_map(offer).collect()
}

/// The constant for a freeze of an open one, that lets most of its users fold to constants.
fn frozen(editor: &Editor, freeze: Value) -> Option<Op> {
    let (constant, ty) = (editor[editor[freeze].args[0]].op, editor[freeze].ty);
    (constant.lanes().iter().any(|lane| lane.is_open()) && !ty.is_opaque()).then_some(())?;
    let folds = |filler: Op, user: Value| {
        let (inst, is_zero) = (&editor[user], filler == Op::int(0));
        match inst.op {
            Op::And | Op::Mul | Op::UMin => is_zero,
            Op::Or | Op::UMax => !is_zero,
            Op::Select => editor[inst.args[if is_zero { 2 } else { 1 }]].op.is_constant(),
            _ => false,
        }
    };
    let gain = |&filler: &Op| {
        USERS.take(editor.users(freeze)).filter(|&&user| folds(filler, user)).count()
    };
    Some(constant.filled(fillers(constant, ty).into_iter().rev().max_by_key(gain)?))
}

/// An address or a divisor that is a select, and the only arm with which its user is defined.
fn defined_arm(editor: &Editor, user: Value) -> Option<(usize, Value)> {
    let inst = &editor[user];
    let is_access = inst.op.as_access().is_some_and(|access| !access.volatile);
    (is_access || inst.op.is_division()).then_some(())?;
    let (slot, select) = (inst.args.len() - 1, &editor[*inst.args.last()?]);
    let (Op::Select, &[_, yes, no]) = (select.op, &select.args[..]) else { return None };
    let is_undefined = |arm: Value| match editor[arm].op {
        Op::Null => editor.traits.is_null_invalid(select.ty),
        op => op.is_open() || op == Op::int(0),
    };
    let arm = [(yes, no), (no, yes)].into_iter().find(|arms| is_undefined(arms.0))?.1;
    Some((slot, arm))
}
