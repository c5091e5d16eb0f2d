//! Whether the back end makes straight-line code of an instruction.

use super::target::{Legality, Selects};
use crate::ir::{Checked, Function, Inst, Op, PureId, Type, Value, eval};

/// The worst that an instruction may become.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Lowering {
    Inline,
    /// A branch on its operands.
    Branch,
    /// A library call, or an error if an operand that is constant now no longer is.
    Call,
}

/// The float ops that every floating-point unit has.
const BASIC_FLOAT_OPS: [&str; 6] = ["fadd", "fsub", "fmul", "fdiv", "llvm.fabs", "llvm.fmuladd"];

/// Those that a rich one has too.
const RICH_FLOAT_OPS: [&str; 17] = [
    "llvm.canonicalize",
    "llvm.ceil",
    "llvm.copysign",
    "llvm.floor",
    "llvm.fma",
    "llvm.maximum",
    "llvm.maximumnum",
    "llvm.maxnum",
    "llvm.minimum",
    "llvm.minimumnum",
    "llvm.minnum",
    "llvm.nearbyint",
    "llvm.rint",
    "llvm.round",
    "llvm.roundeven",
    "llvm.sqrt",
    "llvm.trunc",
];

impl Legality {
    fn computes_with(&self, ty: Type) -> bool {
        let bits = ty.lane_bits();
        !ty.is_float() || (bits <= self.float_bits && (bits >= 32 || self.is_rich))
    }
}

impl Function {
    /// Whether it is a select that stands for `and` or `or`, which every back end makes of it.
    pub(super) fn is_logical_select(&self, value: Value) -> bool {
        let inst = &self[value];
        inst.ty.is_bool()
            && self[inst.args[0]].ty == inst.ty
            && inst.args[1..].iter().any(|&arm| self.int(arm).is_some())
    }

    /// Whether it is a select of zero or of all ones, of which back ends make a mask.
    pub fn is_masking_select(&self, value: Value) -> bool {
        let inst = &self[value];
        let masks = |&arm: &Value| {
            self[arm].op == Op::Null
                || self.int(arm).is_some_and(|it| it == 0 || it == eval::mask(inst.ty.lane_bits()))
        };
        inst.op == Op::Select && inst.args[1..].iter().any(masks)
    }

    pub(super) fn lowering(&self, value: Value) -> Lowering {
        use Lowering::{Branch, Call, Inline};
        use Op::*;
        let (inst, target) = (&self[value], &self.traits.target);
        let Some((&first, &last)) = inst.args.first().zip(inst.args.last()) else { return Inline };
        let operand = self[first].ty;
        let width = operand.lane_bits();
        let unless = |is_inline: bool, worse: Lowering| if is_inline { Inline } else { worse };
        let is_constant = self[last].op.is_constant();
        let is_power_of_two = self.int(last).is_some_and(u128::is_power_of_two);
        let has_floats = target.computes_with(operand) && target.computes_with(inst.ty);
        match inst.op {
            Add | Sub => unless(width <= target.add_bits, Branch),
            Mul => unless(width <= target.multiply_bits || is_power_of_two, Call),
            UDiv | SDiv | URem | SRem => unless(is_constant && width <= target.divide_bits, Call),
            Shl | LShr | AShr => unless(is_constant || width <= target.shift_bits, Call),
            // The amount is taken modulo the width.
            Fshl | Fshr => {
                let reduces = width.is_power_of_two() || width <= target.divide_bits;
                unless(is_constant || (width <= target.shift_bits && reduces), Call)
            }
            UMin | UMax | SMin | SMax => unless(width <= target.min_max_bits, Branch),
            UAddSat | USubSat | SAddSat | SSubSat | Abs | UCmp | SCmp => {
                unless(target.is_rich, Branch)
            }
            Ctlz | Cttz | Ctpop | BitReverse => unless(width <= target.count_bits, Call),
            WithOverflow(Checked::UMul | Checked::SMul) => {
                unless(2 * width <= target.multiply_bits || !target.has_library, Call)
            }
            ICmp(_) | WithOverflow(_) => unless(width <= target.compare_bits, Branch),
            SExt if operand.is_bool() => unless(target.compare_bits > 0, Branch),
            Select if self.is_logical_select(value) => Inline,
            Select => {
                let is_scalar = !inst.ty.is_vector() && (inst.ty.is_int() || inst.ty.is_ptr());
                let stays = match target.selects {
                    Selects::Stay => true,
                    Selects::StayIfMarked => target.is_rich || is_scalar,
                    Selects::MayBranch => false,
                };
                unless(stays, Branch)
            }
            Gep(id) => {
                let mut steps = self.tables.geps[id.index()].strides().zip(&inst.args[1..]);
                let only_shifts = steps
                    .all(|(stride, &index)| stride.is_power_of_two() || self.int(index).is_some());
                unless(only_shifts || width <= target.multiply_bits, Call)
            }
            ExtractElement | InsertElement => unless(is_constant, Call),
            FCmp(_) if has_floats => unless(target.compare_bits > 0, Branch),
            FAdd | FSub | FMul | FDiv | FpTrunc | FpExt | FCmp(_) => unless(has_floats, Call),
            FpToSi | SiToFp | FpToUi | UiToFp => {
                let is_signed = matches!(inst.op, FpToSi | SiToFp);
                let bits = if inst.ty.is_int() { inst.ty.lane_bits() } else { width };
                let converts = if target.is_rich { bits <= 64 } else { is_signed && bits <= 32 };
                unless(has_floats && converts, Call)
            }
            FRem => Call,
            Pure(_) if inst.op.reduced().is_some() => unless(target.is_rich, Call),
            Pure(PureId::FPTOUI_SAT | PureId::FPTOSI_SAT) => {
                unless(target.is_rich && has_floats && inst.ty.lane_bits() <= 64, Call)
            }
            Pure(id) => {
                let name = self.tables.pure_ops[id.index()].name.as_str();
                let is_listed = BASIC_FLOAT_OPS.contains(&name)
                    || (target.is_rich && RICH_FLOAT_OPS.contains(&name));
                unless(has_floats && is_listed, Call)
            }
            _ => Inline,
        }
    }

    /// Whether a select is of two ops on one value, which the back end would make into one op with a
    /// variable operand, and so into a call.
    pub(super) fn may_merge_into_call(&self, select: Value) -> bool {
        let (inst, target) = (&self[select], &self.traits.target);
        let scaled = |arm: Value| {
            let Inst { op, ref args, .. } = self[arm];
            let inline_bits = match op {
                Op::Shl | Op::LShr | Op::AShr => target.shift_bits,
                Op::Mul => target.shift_bits.min(target.multiply_bits),
                _ if op.is_division() => target.divide_bits,
                _ => return None,
            };
            (inst.ty.lane_bits() > inline_bits && self[args[1]].op.is_constant()).then(|| args[0])
        };
        target.has_library
            && scaled(inst.args[1]).is_some_and(|it| scaled(inst.args[2]) == Some(it))
    }

    /// Whether the op can be done one lane at a time without a new call or branch.
    pub fn can_scalarize(&self, value: Value) -> bool {
        let inst = &self[value];
        let is_straight =
            self.lowering(value) == Lowering::Inline || !self.traits.target.has_library;
        is_straight && self.can_select(inst.op, inst.ty.lane(), self[inst.args[0]].ty.lane())
    }
}
