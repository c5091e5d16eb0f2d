//! Operations.

use internment::Intern;

use super::{Flags, Pred, PureId, Type, index_type};

index_type!(ConstantId);
index_type!(GepId);
index_type!(EffectId);

impl GepId {
    /// `getelementptr i8` with one index, which every function's table starts with.
    pub const BYTES: Self = Self(0);
}

/// A 128-bit constant with the alignment of a word, which keeps e-nodes small.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Wide([u64; 2]);

impl Wide {
    pub fn get(self) -> u128 {
        u128::from(self.0[0]) << 64 | u128::from(self.0[1])
    }
}

/// The indices of an `extractvalue` or `insertvalue`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Path {
    len: u16,
    indices: [u16; 7],
}

impl Path {
    pub fn single(index: u16) -> Self {
        Self { len: 1, indices: [index, 0, 0, 0, 0, 0, 0] }
    }

    /// `None` if there are no indices, or too many.
    pub fn new(indices: &[u16]) -> Option<Self> {
        let mut path = Self { len: indices.len() as u16, indices: [0; 7] };
        path.indices.get_mut(..indices.len())?.copy_from_slice(indices);
        (!indices.is_empty()).then_some(path)
    }

    pub fn indices(&self) -> &[u16] {
        &self.indices[..self.len.into()]
    }
}

/// The arithmetic of a `*.with.overflow` intrinsic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Checked {
    UAdd,
    SAdd,
    USub,
    SSub,
    UMul,
    SMul,
}

impl Checked {
    /// The plain op, and the flag that makes it poison exactly when this one overflows.
    pub fn plain(self) -> (Op, Flags) {
        match self {
            Self::UAdd => (Op::Add, Flags::NUW),
            Self::SAdd => (Op::Add, Flags::NSW),
            Self::USub => (Op::Sub, Flags::NUW),
            Self::SSub => (Op::Sub, Flags::NSW),
            Self::UMul => (Op::Mul, Flags::NUW),
            Self::SMul => (Op::Mul, Flags::NSW),
        }
    }
}

/// The ordering of an atomic access.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Ordering {
    Unordered,
    Monotonic,
    Acquire,
    Release,
    SeqCst,
}

/// How a load or a store accesses memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Access {
    /// In bytes; zero says nothing.
    pub align: u32,
    pub volatile: bool,
    /// With the number that the module gives its synchronization scope.
    pub atomic: Option<(Ordering, u8)>,
}

impl Access {
    /// Whether it is neither volatile nor atomic.
    pub fn is_simple(self) -> bool {
        !self.volatile && self.atomic.is_none()
    }
}

/// A pass can make a load or a store. Any other effect is one of the input's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum EffectOp {
    Load(Access),
    Store(Access),
    /// Each instruction has its own entry in `Tables::effects`.
    Other(EffectId),
}

/// What an instruction does. Immediates are part of the op, so no rewrite can make them variable.
#[derive(Clone, Copy, Debug, Eq, PartialOrd, Ord, Hash)]
#[expect(clippy::derived_hash_with_manual_eq, reason = "equality is the derived order's")]
pub enum Op {
    /// An integer, or a splat of it, zero-extended.
    Int(Wide),
    /// The bits of a float, or a splat of it.
    Float(u64),
    /// A vector of integers or floats that is no splat. A lane may be poison or undef.
    Vector(&'static [Op]),
    /// A null pointer, or a zeroed aggregate or vector of pointers.
    Null,
    Poison,
    Undef,
    Constant(ConstantId),
    Param(u32),

    Add,
    Sub,
    Mul,
    UDiv,
    SDiv,
    URem,
    SRem,
    Shl,
    LShr,
    AShr,
    And,
    Or,
    Xor,
    UMin,
    UMax,
    SMin,
    SMax,
    UAddSat,
    USubSat,
    SAddSat,
    SSubSat,
    Abs,
    Ctlz,
    Cttz,
    Ctpop,
    Bswap,
    BitReverse,
    Fshl,
    Fshr,
    UCmp,
    SCmp,
    WithOverflow(Checked),
    ICmp(Pred),
    Trunc,
    ZExt,
    SExt,

    FNeg,
    /// `llvm.amdgcn.softwqm`: its operand, through a copy that the back end removes only after it
    /// has merged like ops.
    Copy,
    FAdd,
    FSub,
    FMul,
    FDiv,
    FRem,
    /// LLVM's encoding: bits for equal (1), greater (2), less (4) and unordered (8).
    FCmp(u8),
    FpTrunc,
    FpExt,
    FpToUi,
    FpToSi,
    UiToFp,
    SiToFp,

    Bitcast,
    PtrToInt,
    IntToPtr,
    /// `llvm.ptrmask`: a pointer into the same object, at the `and` of the address and a mask.
    PtrMask,
    /// The base, then each index that is not a struct field.
    Gep(GepId),
    Select,
    Freeze,
    /// One operand for each of `BlockData::preds`, in that order.
    Phi,
    ExtractValue(Path),
    InsertValue(Path),
    ExtractElement,
    InsertElement,
    /// Each lane's place among those of both operands. `None` is poison.
    Shuffle(&'static [Option<u32>]),
    /// Any other op without effects. Its arithmetic is modelled only if it is among `PureId::KNOWN`.
    Pure(PureId),

    /// Anything else, terminators included. The operands are LLVM's, less the blocks.
    Effect(EffectOp),
    Jump,
    /// Goes to the first successor if its operand is true.
    Branch,
    /// The first successor is the default; `BlockData::cases` has the values of the others.
    Switch,
    Return,
    Unreachable,
}

/// The derived one is too large to be inlined, and most tests fail on the kind alone.
impl PartialEq for Op {
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        std::mem::discriminant(self) == std::mem::discriminant(other) && self.cmp(other).is_eq()
    }
}

/// Each op that its name alone identifies, by that name in rules and cost files.
const NAMED: [(&str, Op); 64] = [
    ("add", Op::Add),
    ("sub", Op::Sub),
    ("mul", Op::Mul),
    ("udiv", Op::UDiv),
    ("sdiv", Op::SDiv),
    ("urem", Op::URem),
    ("srem", Op::SRem),
    ("shl", Op::Shl),
    ("lshr", Op::LShr),
    ("ashr", Op::AShr),
    ("and", Op::And),
    ("or", Op::Or),
    ("xor", Op::Xor),
    ("umin", Op::UMin),
    ("umax", Op::UMax),
    ("smin", Op::SMin),
    ("smax", Op::SMax),
    ("uadd.sat", Op::UAddSat),
    ("usub.sat", Op::USubSat),
    ("sadd.sat", Op::SAddSat),
    ("ssub.sat", Op::SSubSat),
    ("abs", Op::Abs),
    ("ctlz", Op::Ctlz),
    ("cttz", Op::Cttz),
    ("ctpop", Op::Ctpop),
    ("bswap", Op::Bswap),
    ("bitreverse", Op::BitReverse),
    ("fshl", Op::Fshl),
    ("fshr", Op::Fshr),
    ("ucmp", Op::UCmp),
    ("scmp", Op::SCmp),
    ("uadd.with.overflow", Op::WithOverflow(Checked::UAdd)),
    ("sadd.with.overflow", Op::WithOverflow(Checked::SAdd)),
    ("usub.with.overflow", Op::WithOverflow(Checked::USub)),
    ("ssub.with.overflow", Op::WithOverflow(Checked::SSub)),
    ("umul.with.overflow", Op::WithOverflow(Checked::UMul)),
    ("smul.with.overflow", Op::WithOverflow(Checked::SMul)),
    ("trunc", Op::Trunc),
    ("zext", Op::ZExt),
    ("sext", Op::SExt),
    ("fneg", Op::FNeg),
    ("amdgcn.softwqm", Op::Copy),
    ("fadd", Op::FAdd),
    ("fsub", Op::FSub),
    ("fmul", Op::FMul),
    ("fdiv", Op::FDiv),
    ("frem", Op::FRem),
    ("fptrunc", Op::FpTrunc),
    ("fpext", Op::FpExt),
    ("fptoui", Op::FpToUi),
    ("fptosi", Op::FpToSi),
    ("uitofp", Op::UiToFp),
    ("sitofp", Op::SiToFp),
    ("bitcast", Op::Bitcast),
    ("ptrtoint", Op::PtrToInt),
    ("inttoptr", Op::IntToPtr),
    ("ptrmask", Op::PtrMask),
    ("select", Op::Select),
    ("freeze", Op::Freeze),
    ("phi", Op::Phi),
    ("extractelement", Op::ExtractElement),
    ("insertelement", Op::InsertElement),
    ("switch", Op::Switch),
    ("ret", Op::Return),
];

impl Op {
    /// What rules call `gep`: a step by a number of bytes.
    pub const BYTE_GEP: Self = Self::Gep(GepId::BYTES);
    /// What rules call `load`: a plain one, of any alignment.
    pub const LOAD: Self = Self::load(0);

    /// What rules call `rec`: a phi of a loop's header, by its start and its step.
    pub const RECURRENCE: Self = Self::Phi;

    /// What rules call `splat`: a shuffle that copies one inserted lane to all.
    pub const SPLAT: Self = Self::Shuffle(&[]);

    /// Whether some lane of the result depends on other lanes of an operand, or on a scalar.
    pub fn moves_lanes(self) -> bool {
        matches!(self, Self::ExtractElement | Self::InsertElement | Self::Shuffle(_))
            || self.reduced().is_some()
    }

    /// In the order of the reductions in [`PureId::KNOWN`].
    const REDUCED: [Self; 9] = {
        use Op::*;
        [Add, Mul, And, Or, Xor, UMin, UMax, SMin, SMax]
    };

    /// The intrinsic that combines all lanes of a vector with this op.
    pub fn reduction(self) -> Option<Self> {
        let index = Self::REDUCED.iter().position(|&op| op == self)?;
        Some(Self::Pure(PureId::new(PureId::FIRST_REDUCTION + index)))
    }

    /// The reverse of [`Self::reduction`].
    pub fn reduced(self) -> Option<Self> {
        let Self::Pure(id) = self else { return None };
        Self::REDUCED.get(id.index().checked_sub(PureId::FIRST_REDUCTION)?).copied()
    }

    /// The vector constant with these lanes. Its list is interned, so that an op stays a small value.
    pub fn of_lanes(lanes: &[Self]) -> Self {
        match lanes {
            [first, others @ ..] if others.iter().all(|other| other == first) => *first,
            _ => Self::Vector(Intern::<[Self]>::from(lanes).as_ref()),
        }
    }

    pub fn shuffle(mask: &[Option<u32>]) -> Self {
        Self::Shuffle(Intern::<[Option<u32>]>::from(mask).as_ref())
    }

    /// One lane of a vector of numbers. A splat or a scalar is its own.
    pub fn lane(self, index: usize) -> Self {
        if let Self::Vector(lanes) = self { lanes[index] } else { self }
    }

    /// The lanes of a constant, or the one that stands for all of them.
    pub fn lanes(&self) -> &[Self] {
        if let Self::Vector(lanes) = self { lanes } else { std::slice::from_ref(self) }
    }

    /// The integer or the float of this type with these bits.
    pub fn number(bits: u128, ty: Type) -> Self {
        if ty.is_float() { Self::Float(bits as u64) } else { Self::int(bits) }
    }

    /// Those of an integer or a float.
    pub fn bits(self) -> Option<u128> {
        if let Self::Float(bits) = self { Some(bits.into()) } else { self.as_int() }
    }

    /// Whether it is a number, or a vector of nothing else.
    pub fn is_numbers(self) -> bool {
        self.lanes().iter().all(|lane| lane.bits().is_some())
    }

    /// Whether it is a constant that leaves its value open.
    pub fn is_open(self) -> bool {
        matches!(self, Self::Poison | Self::Undef)
    }

    /// The constant with `filler` in each lane that is poison or undef.
    pub fn filled(self, filler: Self) -> Self {
        let fill = |&lane: &Self| if lane.is_open() { filler } else { lane };
        Self::of_lanes(&self.lanes().iter().map(fill).collect::<Vec<_>>())
    }

    /// A load that is neither volatile nor atomic.
    pub const fn load(align: u32) -> Self {
        Self::Effect(EffectOp::Load(Access { align, volatile: false, atomic: None }))
    }

    pub fn int(value: u128) -> Self {
        Self::Int(Wide([(value >> 64) as u64, value as u64]))
    }

    pub fn as_int(self) -> Option<u128> {
        match self {
            Self::Int(value) => Some(value.get()),
            _ => None,
        }
    }

    pub fn all_named() -> impl Iterator<Item = (&'static str, Self)> {
        NAMED.into_iter()
    }

    pub fn as_access(self) -> Option<Access> {
        match self {
            Self::Effect(EffectOp::Load(access) | EffectOp::Store(access)) => Some(access),
            _ => None,
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        NAMED.iter().find(|entry| entry.0 == name).map(|entry| entry.1)
    }

    /// LLVM's name for the instruction or intrinsic.
    pub fn name(self) -> &'static str {
        match self {
            Self::Param(_) => "argument",
            Self::ICmp(_) => "icmp",
            Self::FCmp(_) => "fcmp",
            Self::Gep(_) => "getelementptr",
            Self::ExtractValue(_) => "extractvalue",
            Self::InsertValue(_) => "insertvalue",
            Self::Shuffle(_) => "shufflevector",
            Self::Pure(id) => PureId::KNOWN.get(id.index()).unwrap_or(&"intrinsic"),
            Self::Effect(_) => "effect",
            Self::Jump | Self::Branch => "br",
            Self::Unreachable => "unreachable",
            _ => NAMED.iter().find(|entry| entry.1 == self).map_or("constant", |entry| entry.0),
        }
    }

    pub fn is_constant(self) -> bool {
        use Op::*;
        matches!(self, Int(_) | Float(_) | Vector(_) | Null | Poison | Undef | Constant(_))
    }

    /// Whether LLVM spells it as a call to `llvm.` and its name.
    pub fn is_intrinsic(self) -> bool {
        (Self::UMin..=Self::WithOverflow(Checked::SMul)).contains(&self)
            || matches!(self, Self::Copy | Self::PtrMask)
    }

    pub fn is_commutative(self) -> bool {
        use Checked::{SAdd, SMul, UAdd, UMul};
        use Op::*;
        matches!(
            self,
            Add | Mul
                | And
                | Or
                | Xor
                | UMin
                | UMax
                | SMin
                | SMax
                | UAddSat
                | SAddSat
                | FAdd
                | FMul
                | ICmp(Pred::Eq | Pred::Ne)
                | WithOverflow(UAdd | SAdd | UMul | SMul)
        ) || matches!(self, Pure(id) if id.extremum().is_some_and(|it| !it.ignores_nan))
    }

    /// The `fcmp` predicate that gives the same answer with the operands exchanged.
    pub fn swapped_fcmp(code: u8) -> u8 {
        code & 9 | (code & 2) << 1 | (code & 4) >> 1
    }

    /// An effect may end its block too, so for an instruction ask `Function::is_terminator`.
    pub fn is_terminator(self) -> bool {
        matches!(self, Self::Jump | Self::Branch | Self::Switch | Self::Return | Self::Unreachable)
    }

    pub fn is_division(self) -> bool {
        matches!(self, Self::UDiv | Self::SDiv | Self::URem | Self::SRem)
    }

    pub fn is_signed_division(self) -> bool {
        matches!(self, Self::SDiv | Self::SRem)
    }

    pub fn is_shift(self) -> bool {
        matches!(self, Self::Shl | Self::LShr | Self::AShr)
    }

    /// How many choices between two values it stands for.
    pub fn selects(self) -> i32 {
        use Op::*;
        match self {
            UCmp | SCmp => 2,
            Select | Abs | UAddSat | USubSat | SAddSat | SSubSat => 1,
            op => op.is_min_max().into(),
        }
    }

    pub fn is_min_max(self) -> bool {
        matches!(self, Self::UMin | Self::UMax | Self::SMin | Self::SMax)
    }

    /// Whether each lane of the result depends on that lane of the operands alone.
    pub fn is_lanewise(self) -> bool {
        use Op::*;
        (Add..=SiToFp).contains(&self)
            || matches!(self, PtrToInt | IntToPtr | PtrMask | Select)
            || matches!(self, Pure(id) if id.index() < PureId::FIRST_REDUCTION)
    }

    /// Whether a poison operand always makes its lane of the result poison.
    pub fn propagates_poison(self) -> bool {
        (self.is_lanewise() && self != Self::Select) || matches!(self, Self::Gep(_))
    }

    /// Whether the result may depend on the function's denormal mode.
    pub fn heeds_denormal_mode(self) -> bool {
        self.may_vary(Flags::NONE) || matches!(self, Self::FCmp(_))
    }

    /// Whether two evaluations on the same operands may differ, in a NaN's payload at least.
    pub fn may_vary(self, flags: Flags) -> bool {
        use Op::*;
        let arithmetic = matches!(self, FAdd | FSub | FMul | FDiv | FRem | FpTrunc | FpExt)
            || matches!(self, Pure(id) if id.is_arithmetic() || id.index() >= PureId::KNOWN.len());
        arithmetic || (flags.contains(Flags::NSZ) && !matches!(self, FCmp(_)))
    }

    /// Whether it takes or makes floats, and does more than pass them on.
    pub fn is_on_floats(self) -> bool {
        self != Self::Copy
            && ((Self::FNeg..=Self::SiToFp).contains(&self)
                || matches!(self, Self::Pure(_)) && self.is_lanewise())
    }
}
