//! Which ops on which types every instruction selector of a target is known to take.

use crate::ir::{Checked, FloatKind, Op, Pred, PureId, Scalar, Type};

/// Targets whose selectors take the same. GlobalISel, where there is one, takes less than SelectionDAG.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Selector {
    /// The module has no triple.
    Any,
    Aarch64,
    Amdgcn,
    Riscv {
        word: u32,
    },
    X86 {
        word: u32,
    },
    /// GlobalISel takes the plain ops on up to 32 bits, and no freeze.
    Narrow,
    /// GlobalISel takes a few ops in functions of one block without calls. Any other function counts as for `Dag`.
    Nascent,
    /// There is only SelectionDAG.
    Dag,
    Spirv,
    Unknown,
}

/// An op with the types of its result and of its first operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Shape {
    pub op: Op,
    pub ty: Type,
    pub operand: Type,
}

impl Shape {
    pub fn new(op: Op, ty: Type, operand: Type) -> Self {
        // A selector that has one predicate has all.
        Self { op: if let Op::ICmp(_) = op { Op::ICmp(Pred::Eq) } else { op }, ty, operand }
    }

    fn has_types(self, is_listed: impl Fn(Type) -> bool) -> bool {
        is_listed(self.ty) && is_listed(self.operand)
    }

    /// Whether it only passes values on.
    pub fn is_transfer(self) -> bool {
        matches!(self.op, Op::Phi | Op::Select | Op::Freeze)
    }

    /// Whether it is one of the integer instructions that any machine has.
    fn is_plain(self) -> bool {
        use Op::*;
        let is_logic = matches!(self.op, And | Or | Xor | Trunc | ZExt | SExt | Select | Phi);
        let is_arithmetic =
            matches!(self.op, Add | Sub | Mul | Shl | LShr | AShr | ICmp(_) | Gep(_));
        is_logic || (is_arithmetic && !self.operand.is_bool())
    }
}

/// A scalar that is a pointer, a boolean, or a power of two of bytes up to `bits`.
fn is_word(ty: Type, bits: u32) -> bool {
    let fits = |width: u32| width == 1 || (width.is_power_of_two() && (8..=bits).contains(&width));
    !ty.is_vector() && (ty.is_ptr() || ty.int_width().is_some_and(fits))
}

fn is_single_or_double(ty: Type) -> bool {
    matches!(ty.scalar, Scalar::Float(FloatKind::Single | FloatKind::Double))
}

impl Selector {
    pub fn lists(self, shape: Shape) -> bool {
        use Op::*;
        let Shape { op, ty, operand } = shape;
        let on_words = |bits| shape.has_types(|ty| is_word(ty, bits));
        let is_field = matches!(op, ExtractValue(_) | InsertValue(_));
        let is_checked =
            |bits| matches!(op, WithOverflow(_)) && is_word(operand, bits) && !operand.is_bool();
        let is_float = |ty: Type| is_single_or_double(ty) && !ty.is_vector();
        let on_scalars = |bits| shape.has_types(|ty| is_word(ty, bits) || is_float(ty));
        // Arithmetic on booleans is rare, and several back ends fail on it.
        let is_whole = shape.is_plain() || shape.is_transfer() || !operand.is_bool();
        match self {
            _ if op == Copy => self == Self::Amdgcn,
            Self::Any => true,
            _ if op.reduced().is_some() => {
                self == Self::Aarch64
                    && is_word(ty, 64)
                    && !ty.is_bool()
                    && operand.lanes > 1
                    && [64, 128].contains(&operand.total_bits())
            }
            _ if matches!(op, Pure(PureId::FPTOUI_SAT | PureId::FPTOSI_SAT)) => {
                self == Self::Aarch64 && is_float(operand) && [32, 64].contains(&ty.lane_bits())
            }
            Self::Aarch64 | Self::Amdgcn => self.lists_as_full_selector(shape),
            Self::Riscv { word } => {
                is_field || is_checked(word) || (is_whole && on_scalars(2 * word))
            }
            Self::X86 { word } => {
                let is_listed = shape.is_plain()
                    || matches!(op, Freeze | Bswap | Effect(_))
                    || ((op.is_min_max() || op.is_division()) && !ty.is_bool());
                let is_carry = matches!(op, WithOverflow(Checked::UAdd | Checked::USub));
                is_field
                    || (is_listed && on_words(word))
                    || (is_carry && is_checked(word))
                    || (word == 64 && shape.is_transfer() && on_scalars(word))
            }
            Self::Narrow => shape.is_plain() && on_words(32),
            Self::Nascent => false,
            Self::Dag => is_field || is_checked(64) || (is_whole && on_scalars(64)),
            // Other widths need a capability, and pointers may be logical.
            Self::Spirv | Self::Unknown => {
                let is_listed = shape.is_plain() || (op == Freeze && self == Self::Spirv);
                is_listed && shape.has_types(|ty| [Type::BOOL, Type::int(32)].contains(&ty))
            }
        }
    }

    /// The GlobalISel of these two lacks little.
    fn lists_as_full_selector(self, shape: Shape) -> bool {
        use Op::*;
        let Shape { op, operand, .. } = shape;
        let is_amdgcn = self == Self::Amdgcn;
        let width = operand.lane_bits();
        let is_listed = |ty: Type| match ty.scalar {
            Scalar::Float(FloatKind::BFloat) => shape.is_transfer() && !ty.is_vector(),
            _ if !ty.is_vector() => ty.lane_bits() <= 64 || ty.lane_bits() == 128,
            _ if is_amdgcn => ty.is_float() || is_word(ty.lane(), 64),
            _ if !ty.lanes.is_power_of_two() => false,
            Scalar::Int(1) => shape.is_plain(),
            _ => {
                (ty.is_float() || is_word(ty.lane(), 64)) && (op != Freeze || ty.total_bits() >= 64)
            }
        };
        let is_lacking = match op {
            UCmp | SCmp => is_amdgcn,
            WithOverflow(Checked::SMul) if is_amdgcn => width > 32,
            WithOverflow(Checked::UMul | Checked::SMul) => {
                width > 64 || (width > 32 && width < 64 && is_amdgcn)
            }
            UDiv | SDiv | URem | SRem => width > 32 && width != 64,
            InsertElement if !is_amdgcn => shape.ty.is_ptr() && shape.ty.total_bits() > 128,
            Bitcast | Shuffle(_) if !is_amdgcn => [shape.ty, operand].iter().any(|it| {
                it.is_vector() && (it.total_bits() < 32 || (it.is_ptr() && it.lanes == 1))
            }),
            _ => false,
        };
        !is_lacking && shape.has_types(is_listed)
    }
}
