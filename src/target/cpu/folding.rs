//! Which operands an instruction computes for free.

use super::selector::{Selector, is_narrow};

use crate::cost::{Charge, Immediates};
use crate::ir::eval::mask;
use crate::ir::{EffectKind, Op, Value};

/// A call or a phi may have more. Nothing folds into those, and each operand would ask all the others.
const MANY_OPERANDS: usize = 16;

impl Selector<'_> {
    /// Whether `user` needs no separate instruction for `value`.
    pub(super) fn folds_into(self, value: Value, user: Value) -> bool {
        let inst = &self.editor[value];
        if let Op::Gep(_) = inst.op {
            return self.folds_as_address(value, user, 0);
        }
        if !self.may_fold(inst.op)
            || inst.ty.is_vector()
            || inst.ty.lane_bits() > self.model.limits.register_bits
            || !self.editor.is_live(value)
            || !self.same_block(value, user)
            || self.editor[user].args.len() > MANY_OPERANDS
        {
            return false;
        }
        // An instruction has room for one such operand.
        self.editor[user].args.iter().rev().find(|&&arg| self.could_fold(arg, user)) == Some(&value)
    }

    fn may_fold(self, op: Op) -> bool {
        use Op::*;
        matches!(op, Shl | LShr | AShr | ZExt | SExt | Mul | And | Xor | Add | Sub)
            || (self.model.folds.memory_operand && matches!(op, Effect(_)))
    }

    /// What is left to pay for a value that all its users compute.
    pub(super) fn folded_charge(self, value: Value) -> Charge {
        let once = match self.op(value) {
            Op::Mul => self.in_register(self.arg(value, 1)),
            Op::Gep(_) => self.in_register(self.arg(value, 0)),
            Op::And => self
                .int_arg(value, 1)
                .filter(|&bits| {
                    !self.model.immediates.fits_logic(bits, self.editor[value].ty.lane_bits())
                })
                .map_or(0.0, |_| self.in_register(self.arg(value, 1))),
            _ => 0.0,
        };
        // Adding a flag is a select of its own.
        let conditional =
            matches!(self.op(value), Op::ZExt) && self.is_in_flags(self.arg(value, 0), 0);
        let here = if conditional {
            (self.model.control.select - self.model.ops.arithmetic).max(0.0)
        } else {
            0.0
        };
        Charge { here, once, selects: conditional.into() }
    }

    fn folds_as_address(self, gep: Value, user: Value, depth: u32) -> bool {
        let Op::Gep(shape) = self.op(gep) else { return false };
        let (offset, indices) = self.address_parts(gep, shape);
        let accessed = match self.editor.effect_kind(user) {
            Some(EffectKind::Load) => user,
            Some(EffectKind::Store) if self.arg(user, 0) != gep => self.arg(user, 0),
            _ => {
                // Two constant offsets add up.
                let Op::Gep(outer) = self.op(user) else { return false };
                return depth == 0
                    && indices.is_empty()
                    && self.address_parts(user, outer).1.is_empty();
            }
        };
        let size = u64::from(self.editor[accessed].ty.total_bits().div_ceil(8).max(1));
        let (folds, limits) = (&self.model.folds, &self.model.limits);
        let reach = -i64::from(limits.offset_below)..=i64::from(limits.offset_above);
        match indices[..] {
            [(_, 1 | 2 | 4 | 8)] if folds.scaled_address => reach.contains(&offset),
            [] => {
                reach.contains(&offset)
                    || (offset > 0
                        && self.model.immediates == Immediates::Aarch64
                        && (offset as u64).is_multiple_of(size)
                        && reach.contains(&(offset / size as i64)))
            }
            [(index, stride)] => {
                folds.indexed_address
                    && offset == 0
                    && (stride == 1 || stride == size)
                    && !self.is_scaled_otherwise(index, size)
            }
            _ => false,
        }
    }

    /// Whether an index counts on its users to shift or multiply it, as an add can, in a way that an
    /// access of this size cannot.
    fn is_scaled_otherwise(self, index: Value, size: u64) -> bool {
        let by_size = self.op(index) == Op::Shl
            && self.int_arg(index, 1) == Some(size.trailing_zeros().into());
        (self.op(index).is_shift() || self.op(index) == Op::Mul)
            && !by_size
            && self.users(index).is_some_and(|all| all.iter().all(|&it| self.folds_into(index, it)))
    }

    /// Whether an access in another block computes the address again. It takes the index as it is
    /// after any extension, which must then be in a register.
    fn is_sunk(self, gep: Value) -> bool {
        let computes = |&user: &Value| {
            !self.same_block(gep, user)
                && self.editor.effect(user).is_some()
                && self.folds_as_address(gep, user, 0)
        };
        self.users(gep).is_some_and(|users| users.iter().any(computes))
    }

    /// Whether an access just before or after a small step may update the pointer as it goes.
    pub(super) fn is_written_back(self, gep: Value, shape: crate::ir::GepId) -> bool {
        let (offset, indices) = self.address_parts(gep, shape);
        let accesses = |pointer: Value| {
            let is_access = |&user: &Value| {
                matches!(self.editor.effect_kind(user), Some(EffectKind::Load | EffectKind::Store))
                    && self.editor[user].args.last() == Some(&pointer)
            };
            self.users(pointer).is_some_and(|users| {
                users.iter().any(|user| is_access(user) && self.same_block(*user, gep))
            })
        };
        self.model.folds.indexed_address
            && indices.is_empty()
            && offset.unsigned_abs() < self.model.limits.write_back.into()
            && (accesses(gep) || accesses(self.arg(gep, 0)))
    }

    /// The one user of a value, looking through an extension that needs no instruction.
    fn user_past_extension(self, value: Value) -> Option<Value> {
        self.sole_user(value)
            .filter(|&user| self.op(user) == Op::ZExt)
            .and_then(|extension| self.sole_user(extension))
    }

    fn could_fold(self, value: Value, user: Value) -> bool {
        use Op::*;
        let (folds, inst, outer) = (&self.model.folds, &self.editor[value], &self.editor[user]);
        if !self.editor.is_live(value) || !self.same_block(value, user) || inst.ty.is_bool() {
            return false;
        }
        let constant = self.int_arg(value, 1);
        let last = outer.args.last() == Some(&value);
        let on_registers = outer.args.iter().all(|&arg| !self.op(arg).is_constant())
            || (outer.op == Sub && self.int_arg(user, 0) == Some(0));
        let adds = on_registers && (outer.op == Add || (outer.op == Sub && last));
        let compares = on_registers && matches!(outer.op, ICmp(_)) && !is_narrow(inst.ty);
        let logic = on_registers && matches!(outer.op, And | Or | Xor);
        let indexes = matches!(outer.op, Gep(_)) && outer.args[0] != value;
        let all_ones = Some(mask(inst.ty.lane_bits()));
        let is_low_mask = |bits: u128| bits.wrapping_add(1).is_power_of_two();
        let alone = || self.sole_user(value).is_some();
        match inst.op {
            Shl | LShr | AShr if constant.is_some() => {
                let field = match outer.op {
                    And if inst.op == Shl => self
                        .int_arg(user, 1)
                        .zip(constant)
                        .is_some_and(|(bits, by)| is_low_mask(bits | mask(by as u32))),
                    And => inst.op == LShr && self.int_arg(user, 1).is_some_and(is_low_mask),
                    LShr | AShr => inst.op == Shl && self.int_arg(user, 1).is_some(),
                    _ => false,
                };
                let exact = inst.op == Shl || !is_narrow(inst.ty);
                let scales = indexes && outer.op == Op::BYTE_GEP;
                let is_scale = inst.op == Shl && constant <= Some(3);
                (folds.bit_field && field)
                    || (folds.scaled_address && is_scale && (outer.op == Add || scales))
                    || (folds.shifted_operand && exact && (adds || compares || logic || scales))
            }
            ZExt if self.is_in_flags(self.arg(value, 0), 0) => {
                folds.select_step && adds && outer.op == Add
            }
            // Extending what a load or a mask has cleaned is no instruction that could be saved.
            ZExt if self.extension(value).here == 0.0 => false,
            ZExt | SExt => {
                let standard =
                    matches!(self.editor[self.arg(value, 0)].ty.lane_bits(), 8 | 16 | 32);
                let shifted = outer.op == Shl && self.int_arg(user, 1).is_some();
                standard
                    && ((folds.extended_operand
                        && (adds || compares || (indexes && !self.is_sunk(user))))
                        || (folds.bit_field && shifted))
            }
            Mul => folds.multiply_add && (adds || (indexes && outer.op == Op::BYTE_GEP)) && alone(),
            And if matches!(outer.op, ICmp(pred) if pred.is_equality())
                && self.int_arg(user, 1) == Some(0) =>
            {
                folds.flags_from_arithmetic && alone()
            }
            And if outer.op.is_shift() && last => {
                constant == Some(u128::from(inst.ty.lane_bits()) - 1) && !is_narrow(inst.ty)
            }
            And => {
                let reader = self.user_past_extension(value).unwrap_or(user);
                let field = match self.op(reader) {
                    Shl => self.int_arg(reader, 1).is_some() && constant.is_some_and(is_low_mask),
                    LShr => self
                        .int_arg(reader, 1)
                        .zip(constant)
                        .is_some_and(|(by, bits)| is_low_mask(bits | mask(by as u32))),
                    _ => false,
                };
                let extends = matches!(constant, Some(0xff | 0xffff | 0xffff_ffff))
                    && (adds || compares || indexes);
                (folds.bit_field && field) || (folds.extended_operand && extends)
            }
            Effect(_) => {
                folds.memory_operand
                    && self.editor.effect_kind(value) == Some(EffectKind::Load)
                    && (adds || logic || matches!(outer.op, ICmp(_) | Mul | FAdd | FMul))
                    && alone()
            }
            Xor if constant == all_ones && logic => folds.inverted_operand,
            Add | Xor | Sub if outer.op == Select && outer.args[0] != value => {
                let step = match inst.op {
                    Add => constant == Some(1),
                    Xor => constant == all_ones,
                    _ => self.int_arg(value, 0) == Some(0),
                };
                folds.select_step && step
            }
            _ => false,
        }
    }
}
