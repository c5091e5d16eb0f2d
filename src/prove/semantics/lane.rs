//! A value is a flat list of lanes: one for each scalar in it.

use std::iter::zip;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::ir::Type;
use crate::prove::smt::{Term, Terms};

pub const OBJECT_BITS: u32 = 32;
/// The name of the labels that say whether a set has several members.
pub const UNDEF: &str = "undef";
/// A value of a type that is not understood is a number that names it.
const OPAQUE_BITS: u32 = 64;

pub type Lanes = SmallVec<[Lane; 1]>;

/// What derives from `undef` is a set of values, from which each use picks anew. The first three
/// parts of such a lane are one member of the set. Ops are defined on members alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Lane {
    pub bits: Term,
    pub poison: Term,
    /// A pointer's provenance, as the number of its object; zero is none. [`Term::FALSE`] for other types.
    pub object: Term,
    /// Whether another use may see another member.
    pub undef: Term,
    /// A term whose shape names the set. [`Term::FALSE`] where `undef` is.
    pub set: Term,
}

impl Lane {
    pub fn of(bits: Term) -> Self {
        let none = Term::FALSE;
        Self { bits, poison: none, object: none, undef: none, set: none }
    }

    /// A lane of a scalar type that is neither poison nor undef. `part` is given each part's width.
    pub fn build(ty: Type, mut part: impl FnMut(u32) -> Term) -> Self {
        let bits = part(if ty.is_opaque() { OPAQUE_BITS } else { ty.lane_bits() });
        let object = if ty.is_ptr() { part(OBJECT_BITS) } else { Term::FALSE };
        Self { object, ..Self::of(bits) }
    }

    pub fn zero(t: &Terms, ty: Type) -> Self {
        Self::build(ty, |width| t.constant(0, width))
    }

    pub fn poison(t: &Terms, ty: Type) -> Self {
        Self { poison: Term::TRUE, ..Self::zero(t, ty) }
    }

    /// The constant `undef`.
    pub fn undef(t: &Terms, ty: Type) -> Self {
        Self { undef: Term::TRUE, set: Term::TRUE, ..Self::zero(t, ty) }
    }

    pub fn is_undef_constant(self) -> bool {
        self.set == Term::TRUE
    }

    /// Any value, or poison.
    pub fn fresh(t: &Terms, ty: Type) -> Self {
        Self { poison: t.fresh(1), ..Self::build(ty, |width| t.fresh(width)) }
    }

    /// This member of a set of which nothing else is known.
    pub fn within(self, t: &Terms, set: Term) -> Self {
        Self { undef: t.label(UNDEF, &[set], 1), set, ..self }
    }

    /// The member alone.
    pub fn member(self) -> Self {
        Self { undef: Term::FALSE, set: Term::FALSE, ..self }
    }

    /// The member's bits, where it is known to be neither poison nor undef.
    pub fn well_defined(self) -> Self {
        Self { poison: Term::FALSE, ..self.member() }
    }

    pub fn parts(self) -> [Term; 5] {
        [self.bits, self.poison, self.object, self.undef, self.set]
    }

    pub fn from_parts([bits, poison, object, undef, set]: [Term; 5]) -> Self {
        Self { bits, poison, object, undef, set }
    }

    /// Each part, with the same part of `other`.
    pub fn zip(self, other: Self) -> impl Iterator<Item = (Term, Term)> {
        zip(self.parts(), other.parts())
    }

    pub fn substitute(self, t: &Terms, map: &FxHashMap<Term, Term>) -> Self {
        Self::from_parts(self.parts().map(|part| t.substitute(part, map)))
    }

    pub fn has_sort_of(self, t: &Terms, other: Self) -> bool {
        t.width(self.bits) == t.width(other.bits) && t.width(self.object) == t.width(other.object)
    }

    pub fn poisoned_if(self, t: &Terms, condition: Term) -> Self {
        Self { poison: t.or(self.poison, condition), ..self }
    }

    /// The result of an op that is poison if an operand is.
    pub fn derive(t: &Terms, operands: &[Self], bits: Term) -> Self {
        Self { poison: t.any(operands.iter().map(|operand| operand.poison)), ..Self::of(bits) }
    }

    /// One of two members.
    pub fn choose(t: &Terms, condition: Term, then: Self, otherwise: Self) -> Self {
        let [then, otherwise] = [then, otherwise].map(|lane| lane.member().parts());
        Self::from_parts(std::array::from_fn(|at| t.ite(condition, then[at], otherwise[at])))
    }

    pub fn is_ill_defined(self, t: &Terms) -> Term {
        t.or(self.poison, self.undef)
    }

    /// Whether the member `other` may replace this member, given that this one is not poison.
    pub fn admits(self, t: &Terms, other: Self) -> Term {
        let same = t.and(t.eq(self.bits, other.bits), t.eq(self.object, other.object));
        t.and(t.not(other.poison), same)
    }

    /// Whether the member `other` may replace this member.
    pub fn is_refined_by(self, t: &Terms, other: Self) -> Term {
        if self == other { Term::TRUE } else { t.or(self.poison, self.admits(t, other)) }
    }
}

/// A chain of if-then-else over values whose conditions exclude each other. The last is the default.
pub fn blend(t: &Terms, mut choices: Vec<(Term, Lanes)>) -> Lanes {
    let last = choices.pop().map(|choice| choice.1).unwrap_or_default();
    choices.into_iter().rev().fold(last, |rest, (condition, lanes)| {
        zip(lanes, rest).map(|(lane, other)| Lane::choose(t, condition, lane, other)).collect()
    })
}
