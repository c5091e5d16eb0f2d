//! Sizes in bytes. Selection is predicted as for instructions, with the sizes of the ops for
//! weights; this adds what depends on the operands, and the data that the code needs.

use super::selector::{Selector, registers};
use crate::cost::Immediates;
use crate::ir::eval::signed;
use crate::ir::{Block, Constant, EffectKind, FloatKind, Op, Scalar, Type, Value};

impl Selector<'_> {
    /// The selector's model must be in bytes.
    pub fn bytes(self, value: Value) -> f32 {
        let (inst, encoding) = (&self.editor[value], &self.model.bytes.encoding);
        let charge = self.charge(value);
        let home = self.editor.position(value).block;
        let operands = match self.editor.effect_kind(value) {
            Some(EffectKind::Load) => self.access_bytes(inst.args[0], value, inst.ty),
            Some(EffectKind::Store) => {
                self.access_bytes(inst.args[1], value, self.editor[inst.args[0]].ty)
            }
            Some(EffectKind::Call | EffectKind::Invoke) => {
                let is_moved = |&(slot, &arg): &(u32, &Value)| {
                    !self.op(arg).is_constant() && self.op(arg) != Op::Param(slot)
                };
                encoding.argument * (0..).zip(&inst.args).filter(is_moved).count() as f32
            }
            None if inst.op == Op::Return && self.calls.is_tail(home) => {
                -self.model.control.r#return
            }
            None if charge.here > 0.0 && inst.op != Op::Switch => self.operand_bytes(value),
            None if inst.op == Op::And => self.tested_bytes(value),
            _ => 0.0,
        };
        let has_frame =
            home == Block::ENTRY && self.editor.is_terminator(value) && self.calls.need_frame;
        charge.here + charge.once + operands + if has_frame { encoding.frame } else { 0.0 }
    }

    fn is_short(self, number: i128) -> bool {
        let bound = i128::from(self.model.bytes.limits.short_immediate);
        (-bound..bound).contains(&number)
    }

    pub(super) fn immediate_bytes(self, number: i128) -> f32 {
        let encoding = &self.model.bytes.encoding;
        match number {
            0 => 0.0,
            _ if self.is_short(number) => encoding.short_immediate,
            _ if self.model.immediates.fits_arithmetic(number as u128, 128) => {
                encoding.long_immediate
            }
            _ => 0.0,
        }
    }

    fn width_bytes(self, ty: Type) -> f32 {
        let is_wide = !ty.is_vector() && !ty.is_float() && ty.lane_bits() > 32;
        if is_wide {
            self.model.bytes.encoding.wide_operand * registers(self.model, ty)
        } else {
            0.0
        }
    }

    fn operand_bytes(self, value: Value) -> f32 {
        use Op::*;
        let inst = &self.editor[value];
        let ty = if matches!(inst.op, ICmp(_)) { self.editor[inst.args[0]].ty } else { inst.ty };
        let immediate = match inst.op {
            Gep(shape) => Some(self.address_parts(value, shape).0.into()),
            Add | Sub | Mul | And | Or | Xor | Shl | LShr | AShr | ICmp(_) if !ty.is_vector() => {
                self.int_arg(value, 1).map(|constant| signed(constant, ty.lane_bits()))
            }
            _ => None,
        };
        self.width_bytes(ty) + immediate.map_or(0.0, |number| self.immediate_bytes(number))
    }

    /// The mask of an `and` that a compare does for it. It is short only if it fits in the low byte.
    fn tested_bytes(self, and: Value) -> f32 {
        let encoding = &self.model.bytes.encoding;
        let is_tested =
            self.sole_user(and).is_some_and(|user| matches!(self.op(user), Op::ICmp(_)));
        match self.int_arg(and, 1).filter(|_| is_tested) {
            Some(..=0xff) => encoding.short_immediate,
            Some(_) => encoding.long_immediate,
            None => 0.0,
        }
    }

    fn access_bytes(self, address: Value, access: Value, ty: Type) -> f32 {
        let (encoding, limits) = (&self.model.bytes.encoding, &self.model.bytes.limits);
        let place = match self.op(address) {
            Op::Gep(shape) if self.folds_into(address, access) => {
                let (offset, indices) = self.address_parts(address, shape);
                let offset = match offset.unsigned_abs() {
                    0 => 0.0,
                    size if size < limits.short_offset.into() => encoding.short_offset,
                    _ => encoding.long_offset,
                };
                offset + encoding.index * indices.len() as f32
            }
            // The access does the last step of computing the address.
            Op::Constant(_) => (encoding.symbol - self.model.ops.arithmetic).max(0.0),
            _ if self.editor.effect_kind(address) == Some(EffectKind::Alloca) => {
                encoding.short_offset
            }
            _ => 0.0,
        };
        let is_narrow = (1..32).contains(&ty.total_bits());
        place + self.width_bytes(ty) + if is_narrow { encoding.narrow_access } else { 0.0 }
    }

    /// What a store needs for the value that it writes.
    pub(super) fn stored_bytes(self, operand: Value) -> f32 {
        let (held, ty) = (self.model.bytes.encoding.stored_immediate, self.editor[operand].ty);
        let fits = |it| self.model.immediates.fits_arithmetic(it, ty.lane_bits());
        let is_immediate =
            self.op(operand) == Op::Null || self.editor.int(operand).is_some_and(fits);
        match held > 0.0 && is_immediate && !ty.is_vector() {
            true => held * (ty.lane_bits().min(32) as f32 / 32.0),
            false => self.constant_bytes(operand),
        }
    }

    /// The code and the data that put a constant in a register.
    pub(super) fn constant_bytes(self, operand: Value) -> f32 {
        let (ty, immediates) = (self.editor[operand].ty, self.model.immediates);
        let (encoding, one_move) = (&self.model.bytes.encoding, self.model.control.constant);
        let pooled = encoding.pool_load + ty.total_bits().div_ceil(8) as f32;
        let int = |bits: u128| {
            let (number, moves) =
                (signed(bits, ty.lane_bits()), immediates.moves(bits, ty.lane_bits()));
            let is_wide = i32::try_from(number).is_err() && u32::try_from(number).is_err();
            let long = if self.is_short(number) { 0.0 } else { encoding.long_constant };
            moves as f32 * (one_move + long) + if is_wide { encoding.wide_constant } else { 0.0 }
        };
        // Without moves of a float or a splat, a machine loads every such constant but zero.
        let by_general_register = |bits: u128| match immediates {
            Immediates::Signed32 => pooled,
            _ if immediates.moves(bits, ty.lane_bits()) > 2 => pooled,
            _ => int(bits) + self.model.ops.convert,
        };
        match self.op(operand) {
            Op::Float(0) => self.model.ops.float,
            Op::Float(bits) if immediates == Immediates::Aarch64 && is_short_float(bits, ty) => {
                one_move
            }
            Op::Float(bits) => by_general_register(bits.into()),
            Op::Int(bits) if ty.is_vector() => match signed(bits.get(), ty.lane_bits()) {
                -1 | 0 => self.model.ops.float,
                -256..256 if immediates == Immediates::Aarch64 => one_move,
                _ => by_general_register(bits.get()),
            },
            Op::Int(bits) => int(bits.get()),
            Op::Vector(_) => pooled,
            Op::Constant(id) => match self.editor.tables.constants[id.index()] {
                Constant::Elements(_) if ty.is_vector() => pooled,
                _ => encoding.symbol,
            },
            _ => 0.0,
        }
    }
}

/// Whether AArch64's `fmov` holds it: four bits of fraction, and three of exponent.
fn is_short_float(bits: u64, ty: Type) -> bool {
    let size = match ty.scalar {
        Scalar::Float(FloatKind::Single) => f32::from_bits(bits as u32).abs().into(),
        Scalar::Float(FloatKind::Double) => f64::from_bits(bits).abs(),
        _ => return false,
    };
    (0.125..32.0).contains(&size) && size.to_bits().trailing_zeros() >= 48
}
