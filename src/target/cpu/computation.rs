//! Ops that compute a value: their immediates, extensions and addresses.

use smallvec::SmallVec;

use super::selector::{Selector, is_narrow, plain, registers};
use crate::cost::Charge;
use crate::ir::eval::{mask, signed};
use crate::ir::{Checked, EffectKind, GepId, Op, Value};

impl Selector<'_> {
    pub(super) fn computation(self, value: Value) -> Charge {
        use Op::*;
        let (inst, ops) = (&self.editor[value], &self.model.ops);
        let (here, selects) = plain(self.model, inst.op, inst.ty);
        let operands: f32 = inst.args.iter().map(|&arg| self.in_register(arg)).sum();
        let general = Charge { here, once: operands, selects };
        let only = |here: f32| Charge { here, ..Charge::default() };
        let first = inst.args[0];
        let (source, width) = (self.editor[first].ty, inst.ty.lane_bits());
        let (immediates, factors) = (self.model.immediates, &self.model.factors);
        let register_bits = self.model.limits.register_bits;
        match (inst.op, self.int_arg(value, 1)) {
            (Freeze, _) => Charge { once: self.in_given_register(first), ..only(0.0) },
            (ExtractValue(_) | InsertValue(_) | Copy, _) => only(0.0),
            (Bitcast, _)
                if source.is_int() && !source.is_vector()
                    || inst.ty.is_int() && !inst.ty.is_vector() =>
            {
                only(ops.lane)
            }
            (ExtractElement, Some(0)) if inst.ty.is_float() => only(0.0),
            (ExtractElement | InsertElement, _)
                if self.op(inst.args[inst.args.len() - 1]).is_constant() =>
            {
                only(here)
            }
            (ExtractElement | InsertElement, _) => only(factors.variable_lane * ops.memory),
            (Shuffle(_), _) => only(here),
            // Only sums, minima and maxima have an instruction across lanes. The others are halved.
            (op, _) if let Some(reduced) = op.reduced() => {
                let steps = if reduced == Add || reduced.is_min_max() {
                    1
                } else {
                    source.lane_count().ilog2() * 2
                };
                only(
                    ops.lane
                        + ops.arithmetic * (steps as f32 + registers(self.model, source) - 1.0),
                )
            }
            (ICmp(_) | FCmp(_), _) => {
                Charge { here: ops.compare * registers(self.model, source), ..general }
            }
            (op, Some(_)) if op.is_shift() && inst.ty.is_vector() => only(here),
            _ if inst.ty.is_vector() => general,
            (ZExt | SExt, _) => self.extension(value),
            // `x & (x - 1)` tells whether more than one bit is set.
            (Ctpop, _) if self.sole_user(value).is_some_and(|user| self.asks_for_one_bit(user)) => {
                only(ops.arithmetic + self.cleaning(first))
            }
            // The halves of a wide integer are registers of their own.
            (Shl | LShr, Some(by)) if width > register_bits && by == register_bits.into() => {
                only(0.0)
            }
            (Or, _)
                if width > register_bits
                    && [[Shl, ZExt], [ZExt, Shl]]
                        .contains(&[self.op(first), self.op(inst.args[1])]) =>
            {
                only(0.0)
            }
            (Gep(shape), _) if self.is_written_back(value, shape) => {
                only(self.address(value, shape) * factors.written_back)
            }
            (Gep(shape), _) => only(self.address(value, shape)),
            (
                Add
                | Sub
                | UAddSat
                | USubSat
                | WithOverflow(Checked::UAdd | Checked::SAdd | Checked::USub | Checked::SSub),
                Some(constant),
            ) if immediates.fits_arithmetic(constant, source.lane_bits()) => {
                let cleaning =
                    if matches!(inst.op, Add | Sub) { 0.0 } else { self.cleaning(first) };
                Charge { here: here + cleaning, once: 0.0, selects }
            }
            (And | Or | Xor | PtrMask, Some(constant))
                if immediates.fits_logic(constant, width) =>
            {
                only(here)
            }
            (Shl | LShr | AShr, Some(_)) => only(here),
            (Shl | LShr | AShr, None) if width > register_bits => only(factors.wide_shift * here),
            (LShr | AShr, None) => Charge { here: here + self.cleaning(first), ..general },
            (Mul, Some(factor)) => {
                let near_power = |odd: u128| {
                    (odd - 1).is_power_of_two() || odd.wrapping_add(1).is_power_of_two() || odd == 1
                };
                match factor.checked_shr(factor.trailing_zeros()) {
                    Some(odd) if self.model.folds.shifted_operand && near_power(odd) => only(
                        ops.arithmetic + if odd == factor || odd == 1 { 0.0 } else { ops.shift },
                    ),
                    // Only x86 multiplies by an immediate.
                    _ if self.model.folds.memory_operand
                        && immediates.fits_arithmetic(factor, width) =>
                    {
                        only(here)
                    }
                    _ => general,
                }
            }
            (UDiv | URem, Some(divisor)) if divisor.is_power_of_two() => only(ops.shift),
            (UDiv | SDiv, Some(_)) if inst.flags.contains(crate::ir::Flags::EXACT) => {
                only(ops.shift + ops.multiply + self.model.control.constant)
            }
            (UDiv | SDiv, Some(_)) => only(ops.divide_by_constant),
            (URem | SRem, Some(_)) => {
                only(ops.divide_by_constant + ops.multiply + self.model.control.constant)
            }
            (Fshl | Fshr, _) if self.int_arg(value, 2).is_some() && !is_narrow(inst.ty) => {
                only(here)
            }
            (Fshl | Fshr, _) if first != inst.args[1] || is_narrow(inst.ty) => {
                only(factors.funnel_shift * here)
            }
            // A mask of the sign bit does these.
            (op, Some(bound))
                if ((matches!(op, SMin | SMax) && bound == 0)
                    || (op == SMax && bound == mask(width)))
                    && self.model.folds.shifted_operand =>
            {
                only(ops.logic)
            }
            (op, Some(bound))
                if op.is_min_max()
                    && (bound == 1 || bound == mask(width))
                    && self.model.folds.select_step =>
            {
                Charge { once: 0.0, ..general }
            }
            (
                UMin | UMax | SMin | SMax | UAddSat | USubSat | SAddSat | SSubSat | UCmp | SCmp
                | Abs | Ctlz | Ctpop | UDiv | SDiv | URem | SRem,
                _,
            ) => Charge {
                here: here + inst.args.iter().map(|&arg| self.cleaning(arg)).sum::<f32>(),
                ..general
            },
            (WithOverflow(_), _) if is_narrow(source) => {
                Charge { here: here + ops.extend + ops.compare, ..general }
            }
            _ => general,
        }
    }

    pub(super) fn extension(self, value: Value) -> Charge {
        let (inst, source) = (&self.editor[value], self.arg(value, 0));
        let bits = self.editor[source].ty.lane_bits();
        if self.is_in_flags(source, 0) {
            return self.flag_to_register();
        }
        let loaded = self.editor.effect_kind(source) == Some(EffectKind::Load);
        let free = match inst.op {
            Op::SExt => loaded && self.sole_user(source).is_some(),
            _ if bits == 32 && self.model.folds.free_zero_extension => {
                let written_here = self.same_block(source, value)
                    && !matches!(self.op(source), Op::Trunc | Op::Phi | Op::Effect(_));
                loaded || written_here
            }
            _ => is_narrow(self.editor[source].ty) && self.cleaning(source) == 0.0,
        };
        Charge {
            here: if free || bits == self.model.limits.register_bits {
                0.0
            } else {
                self.model.ops.extend
            },
            ..Charge::default()
        }
    }

    /// A GEP's constant offset, and each variable index with its stride.
    pub(super) fn address_parts(
        self,
        gep: Value,
        shape: GepId,
    ) -> (i64, SmallVec<[(Value, u64); 2]>) {
        let shape = &self.editor.tables.geps[shape.index()];
        let (mut offset, mut indices) = (shape.field_offset() as i64, SmallVec::new());
        for (&index, stride) in self.editor[gep].args[1..].iter().zip(shape.strides()) {
            match self.editor.int(index) {
                Some(constant) => {
                    offset = offset.wrapping_add(
                        (signed(constant, self.editor[index].ty.lane_bits()) as i64)
                            .wrapping_mul(stride as i64),
                    )
                }
                None => indices.push((index, stride)),
            }
        }
        (offset, indices)
    }

    fn address(self, gep: Value, shape: GepId) -> f32 {
        let (ops, constant) = (&self.model.ops, self.model.control.constant);
        let (offset, indices) = self.address_parts(gep, shape);
        let scaled = |&(_, stride): &(Value, u64)| match stride {
            1 => ops.arithmetic,
            _ if stride.is_power_of_two() && self.model.folds.shifted_operand => ops.arithmetic,
            2 | 4 | 8 if self.model.folds.scaled_address => ops.arithmetic,
            _ => ops.arithmetic + constant,
        };
        let offset = match offset {
            0 => 0.0,
            _ if self.model.immediates.fits_arithmetic(offset as u64 as u128, 64) => ops.arithmetic,
            _ => ops.arithmetic + constant,
        };
        offset + indices.iter().map(scaled).sum::<f32>() + self.in_register(self.arg(gep, 0))
    }
}
