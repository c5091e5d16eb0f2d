//! What ops refer to by index. Lifting fills the tables, and nothing changes them afterwards.

use super::{Op, Path, Scalar, Type, index_type};

index_type!(
    /// An index into `Tables::constants`.
    ConstantId
);
index_type!(
    /// An index into `Tables::geps`.
    GepId
);
index_type!(
    /// An index into `Tables::masks`.
    MaskId
);
index_type!(
    /// An index into `Tables::pure_ops`.
    PureId
);
index_type!(
    /// An index into `Tables::effects`; each instruction has its own.
    EffectId
);

impl GepId {
    /// `getelementptr i8` with one index, which every function's table starts with.
    pub const BYTES: Self = Self(0);
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Aggregate {
    Struct(Vec<Type>),
    Array(Type, u64),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Constant {
    /// A vector or aggregate, as the constant op of each element.
    Elements(Vec<Op>),
    /// The address of a global, by its escaped name.
    Global(String),
    /// A constant expression, metadata, inline assembly or a constant of an opaque type.
    Opaque,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum GepStep {
    /// Takes the next operand, and multiplies it by the stride in bytes.
    Index {
        stride: u64,
    },
    Field {
        index: u32,
        offset: u64,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct GepShape {
    pub steps: Vec<GepStep>,
}

impl GepShape {
    /// The stride of each operand after the base.
    pub fn strides(&self) -> impl Iterator<Item = u64> + '_ {
        self.steps.iter().filter_map(|step| match step {
            GepStep::Index { stride } => Some(*stride),
            GepStep::Field { .. } => None,
        })
    }

    pub fn field_offset(&self) -> u64 {
        self.steps.iter().fold(0, |sum, step| match step {
            GepStep::Index { .. } => sum,
            GepStep::Field { offset, .. } => sum.wrapping_add(*offset),
        })
    }
}

/// A speculatable intrinsic, or a float instruction with `!fpmath`.
#[derive(Clone, Debug, PartialEq)]
pub struct PureOp {
    /// Without type suffixes: `llvm.fmuladd`, `fdiv`.
    pub name: String,
    /// Operands and result have one type, and it exists for any number of lanes.
    pub lanewise: bool,
    /// The error that `!fpmath` allows, in units of the last place.
    pub accuracy: Option<f32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum EffectKind {
    /// Operands: the address.
    Load,
    /// Operands: the value, the address.
    Store,
    /// Operands: the arguments, those of bundles, the callee.
    Call,
    /// A call that ends its block; its result exists only on the edge to the first successor.
    Invoke,
    /// `llvm.assume`.
    Assume,
    /// An intrinsic that leaves no code, such as `llvm.lifetime.start`.
    Marker,
    Alloca,
    /// `atomicrmw` or `cmpxchg`. The first operand is the address.
    Atomic,
    /// An exception pad, which must follow the phis of its block directly.
    Pad,
    /// An instruction without effects on a type that is not understood, or `addrspacecast`.
    Computation,
    #[default]
    Other,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Effect {
    pub kind: EffectKind,
    /// For a call of an intrinsic, its name without type suffixes.
    pub intrinsic: Option<String>,
    pub convergent: bool,
    /// Volatile or atomic.
    pub ordered: bool,
    /// The next instruction is sure to run: this one neither unwinds, nor exits, nor spins.
    pub returns: bool,
    /// One bit for each of the first operands, set if undef or poison there is undefined behaviour.
    pub defined_operands: u32,
}

#[derive(Clone, Debug, Default)]
pub struct Tables {
    pub aggregates: Vec<Aggregate>,
    /// The printed form of each.
    pub opaque_types: Vec<String>,
    pub constants: Vec<Constant>,
    pub geps: Vec<GepShape>,
    /// `None` is a poison lane.
    pub masks: Vec<Vec<Option<u32>>>,
    pub pure_ops: Vec<PureOp>,
    pub effects: Vec<Effect>,
}

impl Tables {
    /// Zero for anything but an aggregate.
    pub fn field_count(&self, ty: Type) -> u64 {
        match ty.scalar {
            Scalar::Checked(_) => 2,
            Scalar::Aggregate(index) => match &self.aggregates[index as usize] {
                Aggregate::Struct(fields) => fields.len() as u64,
                Aggregate::Array(_, count) => *count,
            },
            _ => 0,
        }
    }

    /// The type of an aggregate's field, or of a vector's lane.
    pub fn field(&self, ty: Type, field: usize) -> Type {
        match ty.scalar {
            Scalar::Checked(bits) if field == 0 => Type::int(bits.into()),
            Scalar::Checked(_) => Type::BOOL,
            Scalar::Aggregate(index) => match &self.aggregates[index as usize] {
                Aggregate::Struct(fields) => fields[field],
                Aggregate::Array(element, _) => *element,
            },
            _ => ty.lane(),
        }
    }

    pub fn type_at(&self, ty: Type, path: Path) -> Type {
        path.indices().iter().fold(ty, |ty, &index| self.field(ty, index.into()))
    }

    /// One field or lane of a constant of type `ty`, if it can be told.
    pub fn element(&self, constant: Op, ty: Type, index: usize) -> Option<Op> {
        match constant {
            Op::Constant(id) => match &self.constants[id.index()] {
                Constant::Elements(elements) => elements.get(index).copied(),
                _ => None,
            },
            Op::Null => match self.field(ty, index).scalar {
                Scalar::Int(_) => Some(Op::int(0)),
                Scalar::Float(_) => Some(Op::Float(0)),
                Scalar::Opaque(_) => None,
                _ => Some(Op::Null),
            },
            _ => constant.is_constant().then_some(constant),
        }
    }

    /// Whether some part of a constant is `part`, or cannot be seen.
    pub fn may_contain(&self, constant: Op, part: Op) -> bool {
        match constant {
            Op::Constant(id) => match &self.constants[id.index()] {
                Constant::Elements(all) => {
                    all.iter().any(|&element| self.may_contain(element, part))
                }
                Constant::Global(_) => false,
                Constant::Opaque => true,
            },
            _ => constant == part,
        }
    }
}
