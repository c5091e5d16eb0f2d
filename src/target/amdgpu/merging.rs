//! Which ops become one instruction together, such as `v_add3_u32`, `v_fma_f32` or `v_bfi_b32`.

use super::selection::Selector;
use crate::analysis::Spread;
use crate::ir::{Flags, Function, Op, Value};

/// A longer sum counts as this long, which keeps pricing it quick.
const MAX_SUM: usize = 16;

/// Whether it is `((a ^ b) & mask) ^ b`, which can be one `v_bfi_b32`.
fn is_bit_select(function: &Function, value: Value) -> bool {
    let sides = |value: Value, op: Op| {
        let args = &function[value].args;
        (function[value].op == op)
            .then(|| [(args[0], args[1]), (args[1], args[0])])
            .into_iter()
            .flatten()
    };
    sides(value, Op::Xor).any(|(masked, b)| {
        sides(masked, Op::And).any(|(both, _)| sides(both, Op::Xor).any(|side| side.0 == b))
    })
}

impl Selector<'_> {
    /// Whether the op and its only user are one instruction.
    pub(super) fn merges_into_user(self, value: Value) -> bool {
        let &[user] = self.editor.users(value) else { return false };
        if self.editor[user].args.len() > 2
            || self.editor[value].args.len() > 2
            || !self.could_merge(value, user)
        {
            return false;
        }
        // Of a chain of three, only two merge.
        let takes_one_in = || {
            self.editor[value].args.iter().any(|&arg| {
                self.could_merge(arg, value)
                    && !self.editor[arg].args.iter().any(|&inner| self.could_merge(inner, arg))
            })
        };
        self.merged(user) == Some(value) && !takes_one_in()
    }

    fn could_merge(self, value: Value, user: Value) -> bool {
        use Op::*;
        let (inner, outer) = (&self.editor[value], &self.editor[user]);
        let pair = match (inner.op, outer.op) {
            (FMul, FAdd | FSub) => (inner.flags & outer.flags).contains(Flags::CONTRACT),
            (Add | Shl | Xor, Add) | (Shl | And | Or, Or) => true,
            (Add, Shl) => outer.args[0] == value,
            (LShr, And) => {
                self.int_arg(user, 1).is_some_and(|mask| mask.wrapping_add(1).is_power_of_two())
            }
            (a, b) => a == b && a.is_min_max(),
        };
        pair && inner.ty.lane_bits() == 32
            && inner.block == outer.block
            && self.editor.users(value).len() == 1
            && self.spread(value) != Spread::Scalar
            && self.scalar_operands(value) + self.scalar_operands(user) < 2
            && !is_bit_select(self.editor, value)
    }

    /// Whether it is the first add of `(d + u) + v`, which the back end makes the scalar `u + v`.
    pub(super) fn joins_scalars(self, value: Value) -> bool {
        let Some(user) = self.sole_user_in_block(value) else { return false };
        self.scalar_operands(value) == 1 && self.scalar_operands(user) == 1
    }

    /// Of an add; zero for any other op.
    fn scalar_operands(self, value: Value) -> usize {
        let is_scalar = |&&arg: &&Value| self.spread(arg) == Spread::Scalar;
        let inst = &self.editor[value];
        if inst.op == Op::Add { inst.args.iter().filter(is_scalar).count() } else { 0 }
    }

    fn sole_user_in_block(self, value: Value) -> Option<Value> {
        let &[user] = self.editor.users(value) else { return None };
        (self.editor[user].block == self.editor[value].block).then_some(user)
    }

    fn is_vector_bit_select(self, value: Value) -> bool {
        self.editor[value].ty.lane_bits() == 32
            && is_bit_select(self.editor, value)
            && self.spread(value) != Spread::Scalar
    }

    /// Whether it is the `and` of a bit select or its `a ^ b`, and has no other user.
    pub(super) fn is_part_of_bit_select(self, value: Value) -> bool {
        let whole = |and: Value| {
            let user = self.sole_user_in_block(and).filter(|_| self.op(and) == Op::And)?;
            self.is_vector_bit_select(user).then_some(user)
        };
        match self.op(value) {
            Op::And => whole(value).is_some(),
            Op::Xor => self.sole_user_in_block(value).and_then(whole).is_some_and(|whole| {
                self.editor[value].args.iter().any(|arg| self.editor[whole].args.contains(arg))
            }),
            _ => false,
        }
    }

    /// Whether an add takes the last `xor` of a bit select for a `v_xad_u32`, and so leaves its other
    /// two ops. Selection pairs the adds of a sum from the last, and prefers an add's first operand.
    pub(super) fn loses_bit_select(self, value: Value) -> bool {
        let sum_of =
            |&term: &Value| self.sole_user_in_block(term).filter(|&user| self.op(user) == Op::Add);
        let Some(add) = sum_of(&value).filter(|_| self.is_vector_bit_select(value)) else {
            return false;
        };
        let absorber =
            |inner: &Value| sum_of(inner).filter(|&outer| self.merged(outer) == Some(*inner));
        !self.could_merge(self.editor[add].args[0], add)
            && std::iter::successors(Some(add), absorber).take(MAX_SUM).count() % 2 == 1
    }

    /// The operand that an op takes in, if it takes one.
    fn merged(self, user: Value) -> Option<Value> {
        self.editor[user].args.iter().copied().find(|&arg| self.could_merge(arg, user))
    }
}
