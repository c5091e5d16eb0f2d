//! A rule as checked data.

use index_vec::IndexVec;

use super::Widths;
use crate::ir::{Flags, FloatKind, Op, eval, index_type};

index_type!(
    /// An index into `Rule::vars`.
    Var
);
index_type!(
    /// An index into `Rule::types`.
    TypeVar
);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// `=>`: the right side may replace the left.
    Refines,
    /// `==`: each side may replace the other. Only the left is searched for.
    Equal,
    /// `<=>`: the same, and both sides are searched for.
    BothWays,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Literal {
    Int(i128),
    /// The bits of a double, which stands for the same number in any format that holds it.
    Float(u64),
    SignedMin,
    SignedMax,
    /// The number of bits of a type.
    Width(TypeVar),
    Poison,
    Null,
}

impl Literal {
    /// Its bits in a type of `width` bits. `None` for poison, and for a number that fits neither as
    /// signed nor as unsigned: the rule then does not apply at that width.
    pub fn value(self, width: u32, width_of: impl FnOnce(TypeVar) -> Option<u32>) -> Option<u128> {
        let number = match self {
            Self::Int(number) => number,
            Self::Width(ty) => width_of(ty)?.into(),
            Self::SignedMin => return Some(eval::sign_bit(width)),
            Self::SignedMax => return Some(eval::mask(width) >> 1),
            Self::Null => 0,
            Self::Float(bits) => return format_of(width)?.bits_of(f64::from_bits(bits)),
            Self::Poison => return None,
        };
        let bits = number as u128 & eval::mask(width);
        (bits == number as u128 || eval::signed(bits, width) == number).then_some(bits)
    }
}

/// The lengths of the vectors at which a rule that moves lanes is proved and used.
pub const LANE_COUNTS: [u16; 4] = [2, 3, 4, 8];

/// The formats of the floats that rules speak of.
pub const FORMATS: [FloatKind; 3] = [FloatKind::Half, FloatKind::Single, FloatKind::Double];

pub fn format_of(width: u32) -> Option<FloatKind> {
    FORMATS.into_iter().find(|format| format.bits() == width)
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TermKind {
    Var(Var),
    Literal(Literal),
    /// An op on integers, floats or pointers, `select`, `freeze`, `load` or `rec`. `Op::ExtractValue` is only ever applied to an
    /// `Op::WithOverflow`, whose term has the type of its operands.
    Apply {
        op: Op,
        flags: Flags,
        args: Vec<Term>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Term {
    pub kind: TermKind,
    pub ty: TypeVar,
    /// In a rule that moves lanes, whether it is one lane and not a vector.
    pub is_scalar: bool,
}

impl Term {
    pub fn new(kind: TermKind, ty: TypeVar) -> Self {
        Self { kind, ty, is_scalar: false }
    }

    pub fn args(&self) -> &[Term] {
        match &self.kind {
            TermKind::Apply { args, .. } => args,
            _ => &[],
        }
    }

    pub fn op(&self) -> Option<Op> {
        match self.kind {
            TermKind::Apply { op, .. } => Some(op),
            _ => None,
        }
    }

    /// This term and all within it, outermost first.
    pub fn subterms(&self) -> Vec<&Term> {
        let (mut subterms, mut stack) =
            (Vec::with_capacity(16), smallvec::SmallVec::<[_; 8]>::from_elem(self, 1));
        while let Some(term) = stack.pop() {
            subterms.push(term);
            stack.extend(term.args().iter().rev());
        }
        subterms
    }

    pub fn var(&self) -> Option<Var> {
        if let TermKind::Var(var) = self.kind { Some(var) } else { None }
    }

    /// Each variable, as often as it occurs.
    pub fn vars(&self) -> Vec<Var> {
        self.subterms().into_iter().filter_map(Self::var).collect()
    }

    /// How many of its ops are this one.
    pub fn count(&self, op: Op) -> usize {
        self.subterms().iter().filter(|term| term.op() == Some(op)).count()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Condition {
    /// A term of type `i1` is true, and neither poison nor undefined, unless one of its variables
    /// is poison.
    Holds(Term),
    /// The program has tested this term of type `i1`, and found it true. It is matched like a left
    /// side, and may bind more variables.
    Given(Term),
    /// The variable is neither poison nor undef.
    WellDefined(Var),
    /// If the first variable is poison, so is the second.
    PoisonImplies(Var, Var),
    /// No object lies at the null pointer of this variable's type.
    NullIsInvalid(Var),
    /// The target has this order of bytes.
    ByteOrder { is_big_endian: bool },
}

impl Condition {
    pub fn term(&self) -> Option<&Term> {
        if let Self::Holds(term) | Self::Given(term) = self { Some(term) } else { None }
    }

    pub fn given(&self) -> Option<&Term> {
        if let Self::Given(test) = self { Some(test) } else { None }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VarInfo {
    /// With its `?` or `#`.
    pub name: String,
    pub ty: TypeVar,
    /// `#name` matches only an integer constant, which is never poison.
    pub constant: bool,
}

/// The types that a type variable may stand for, or be the lanes of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Domain {
    /// Only selected or frozen.
    Any,
    /// Only compared.
    IntOrPointer,
    Int,
    Width(u32),
    /// A float of this width, or of each of the [`FORMATS`].
    Float(Option<u32>),
    /// A pointer, whose addresses and offsets have that integer type.
    Pointer(TypeVar),
}

/// What the casts, intrinsics and loads of a rule demand of its widths.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TypeRule {
    Narrower(TypeVar, TypeVar),
    SameWidth(TypeVar, TypeVar),
    AtLeastTwoBits(TypeVar),
    /// Its width is a multiple of this.
    MultipleOf(TypeVar, u32),
}

impl TypeRule {
    pub fn holds(self, width_of: impl Fn(TypeVar) -> u32) -> bool {
        match self {
            Self::Narrower(narrow, wide) => width_of(narrow) < width_of(wide),
            Self::SameWidth(one, other) => width_of(one) == width_of(other),
            Self::AtLeastTwoBits(ty) => width_of(ty) >= 2,
            Self::MultipleOf(ty, bits) => width_of(ty).is_multiple_of(bits),
        }
    }
}

/// All of a rule's values have the same number of lanes, so what holds for scalars holds for it.
/// Only one that moves lanes has both vectors and scalars.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rule {
    pub name: String,
    /// The name of its file, without the extension.
    pub family: String,
    pub file: String,
    pub line: usize,
    /// Whether it is one of the embedded rules.
    pub shipped: bool,
    /// The widths at which it is proved, and so may be used: each type of [`Domain::Int`] must have
    /// one of them. A rule that has only been read has none.
    pub widths: Widths,
    pub direction: Direction,
    pub left: Term,
    pub right: Term,
    pub conditions: Vec<Condition>,
    pub moves_lanes: bool,
    pub vars: IndexVec<Var, VarInfo>,
    pub types: IndexVec<TypeVar, Domain>,
    pub type_rules: Vec<TypeRule>,
}

impl Rule {
    /// Whether it is for big-endian targets alone.
    pub fn is_big_endian(&self) -> bool {
        self.conditions.contains(&Condition::ByteOrder { is_big_endian: true })
    }

    pub fn has_floats(&self) -> bool {
        self.types.iter().any(|domain| matches!(domain, Domain::Float(_)))
    }

    /// Whether it computes with pointers, and does not only select or compare them.
    pub fn has_pointers(&self) -> bool {
        self.types.iter().any(|domain| matches!(domain, Domain::Pointer(_)))
    }
}
