//! Ops that the back end expands into more, or other, instructions than their kind suggests. Most
//! are canonical forms in LLVM's IR, and a rewrite must not take them for cheap.

use super::selector::{Selector, is_narrow, registers};
use crate::cost::Charge;
use crate::ir::{Checked, Flags, Op, Value};

impl Selector<'_> {
    /// `None` if the op is selected in the usual way.
    pub(super) fn expansion(self, value: Value) -> Option<Charge> {
        use Op::*;
        let (inst, model) = (&self.editor[value], self.model);
        let (ops, select, constant) = (&model.ops, model.control.select, model.control.constant);
        let ty = self.editor[inst.args[0]].ty;
        if ty.is_vector() || !ty.is_int() || registers(model, ty) > 1.0 {
            return None;
        }
        let (second, has_flags) = (self.int_arg(value, 1), !model.folds.compare_and_branch);
        let cleaning = || inst.args.iter().map(|&arg| self.cleaning(arg)).sum::<f32>();
        let (here, selects) = match inst.op {
            // For the least size, a constant divisor is one like any other.
            UDiv | SDiv | URem | SRem if self.really_divides(value) => {
                let multiplies = matches!(inst.op, URem | SRem) && model.folds.multiply_add;
                let here = ops.divide + cleaning() + if multiplies { ops.multiply } else { 0.0 };
                return Some(Charge { here, once: self.in_register(inst.args[1]), selects: 0 });
            }
            // This becomes `x - (x != 0)`, in which the subtraction does not give the flag.
            USubSat if second == Some(1) && model.folds.select_step => {
                (ops.compare + select + ops.arithmetic + cleaning(), 1)
            }
            USubSat if second == Some(1) && !has_flags => {
                (ops.compare + ops.arithmetic + cleaning(), 0)
            }
            // A narrow sum is made in a whole register, and then clamped.
            UAddSat if is_narrow(ty) => {
                (ops.arithmetic + constant + ops.compare + select + cleaning(), 1)
            }
            SAddSat | SSubSat if is_narrow(ty) => {
                (ops.arithmetic + 2.0 * (constant + ops.compare + select) + cleaning(), 2)
            }
            _ if has_flags => return None,
            // Without flags, an overflow is found by comparing the result with the operands.
            WithOverflow(Checked::UAdd | Checked::USub) => {
                (ops.arithmetic + ops.compare + cleaning(), 0)
            }
            WithOverflow(Checked::SAdd | Checked::SSub) if !is_narrow(ty) => {
                let by_sign = if second.is_some() { 0.0 } else { ops.compare + ops.logic };
                let is_partial = ty.lane_bits() < model.limits.register_bits;
                let widening = if is_partial { ops.extend } else { 0.0 };
                (ops.arithmetic + ops.compare + by_sign + widening, 0)
            }
            WithOverflow(Checked::SAdd | Checked::SSub | Checked::SMul) => {
                let exact = if inst.op == WithOverflow(Checked::SMul) {
                    2.0 * ops.multiply
                } else {
                    ops.arithmetic + ops.extend
                };
                (exact + ops.shift + ops.logic + ops.compare + cleaning(), 0)
            }
            UAddSat | USubSat => (2.0 * ops.arithmetic + ops.compare + ops.logic + cleaning(), 0),
            SAddSat | SSubSat if second.is_none() => {
                (ops.arithmetic + 2.0 * (ops.compare + ops.shift) + ops.logic + select, 1)
            }
            _ => return None,
        };
        let operand = match second {
            Some(it) if !model.immediates.fits_arithmetic(it, ty.lane_bits()) => {
                self.in_register(inst.args[1])
            }
            _ => 0.0,
        };
        Some(Charge { here, once: operand + self.in_register(inst.args[0]), selects })
    }

    fn really_divides(self, division: Value) -> bool {
        let inst = &self.editor[division];
        let is_shift =
            |divisor: u128| divisor.is_power_of_two() && matches!(inst.op, Op::UDiv | Op::URem);
        self.editor.traits.minsize
            && !inst.flags.contains(Flags::EXACT)
            && self.int_arg(division, 1).is_some_and(|divisor| !is_shift(divisor))
    }
}
