//! What ops refer to by index. Lifting fills the tables, and nothing changes them afterwards.

use std::sync::LazyLock;

use index_vec::IndexVec;
use rustc_hash::FxHashMap;

use super::{
    ConstantId, EffectId, EffectOp, Extent, FunctionAttributes, GepId, Op, Path, PureId, Scalar,
    Type, VariableAddress,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Aggregate {
    Struct(Vec<Type>),
    Array(Type, u64),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Constant {
    /// An aggregate, or a vector with addresses in it, as the constant op of each element.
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
    /// For a call, its own and its callee's.
    pub attributes: FunctionAttributes,
    /// A call whose result a `ret` must return at once and as it is, whatever is known of it.
    pub must_return: bool,
    /// For a call without operand bundles. Calls with the same number have one function type and one
    /// calling convention, and say the same of their behaviour.
    pub convention: Option<u32>,
    /// For an `alloca` of constant size.
    pub extent: Option<Extent>,
}

#[derive(Clone, Debug, Default)]
pub struct Tables {
    pub aggregates: Vec<Aggregate>,
    /// The printed form of each.
    pub opaque_types: Vec<String>,
    pub constants: IndexVec<ConstantId, Constant>,
    pub variables: FxHashMap<ConstantId, VariableAddress>,
    /// The bytes of the small constant arrays of integers that the function reads from. `None` is poison.
    pub contents: FxHashMap<ConstantId, Vec<Option<u8>>>,
    pub geps: IndexVec<GepId, GepShape>,
    pub pure_ops: IndexVec<PureId, PureOp>,
    pub effects: IndexVec<EffectId, Effect>,
}

impl Tables {
    pub fn effect(&self, op: EffectOp) -> &Effect {
        static ACCESSES: LazyLock<[Effect; 2]> = LazyLock::new(|| {
            [EffectKind::Load, EffectKind::Store].map(|kind| Effect { kind, ..Effect::default() })
        });
        match op {
            EffectOp::Load(_) => &ACCESSES[0],
            EffectOp::Store(_) => &ACCESSES[1],
            EffectOp::Other(id) => &self.effects[id],
        }
    }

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
            Op::Constant(id) => match &self.constants[id] {
                Constant::Elements(elements) => elements.get(index).copied(),
                _ => None,
            },
            Op::Vector(lanes) => lanes.get(index).copied(),
            Op::Null => Some(self.field(ty, index)).filter(|it| !it.is_opaque()).map(Self::zero),
            _ => constant.is_constant().then_some(constant),
        }
    }

    /// The constant of this type that has no bit set.
    pub fn zero(ty: Type) -> Op {
        match ty.scalar {
            Scalar::Int(_) => Op::int(0),
            Scalar::Float(_) => Op::Float(0),
            _ => Op::Null,
        }
    }

    /// Whether some part of a constant is `part`, or cannot be seen.
    pub fn may_contain(&self, constant: Op, part: Op) -> bool {
        match constant {
            Op::Constant(id) => match &self.constants[id] {
                Constant::Elements(all) => {
                    all.iter().any(|&element| self.may_contain(element, part))
                }
                Constant::Global(_) => false,
                Constant::Opaque => true,
            },
            _ => constant.lanes().contains(&part),
        }
    }
}
