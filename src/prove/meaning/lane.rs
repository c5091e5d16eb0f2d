//! A value is a flat list of lanes: one for each scalar in it.

use smallvec::SmallVec;

use crate::ir::Type;
use crate::prove::smt::{Term, Terms};

pub const OBJECT_BITS: u32 = 32;
pub const UNDEF_BITS: u32 = 64;
/// A value of a type that is not understood is a number that names it.
const OPAQUE_BITS: u32 = 64;

pub type Lanes = SmallVec<[Lane; 1]>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Lane {
    pub bits: Term,
    pub poison: Term,
    /// What a pointer may access, as a number; zero is nothing. [`Term::FALSE`] for other types.
    pub object: Term,
    /// Zero if the lane is one value, and one if it is `undef`. Any other number names, together
    /// with `bits`, the set of values that some computation on `undef` has; `bits` is one of them.
    pub undef: Term,
}

impl Lane {
    pub fn of(t: &Terms, bits: Term) -> Self {
        Self { bits, poison: Term::FALSE, object: Term::FALSE, undef: t.constant(0, UNDEF_BITS) }
    }

    /// A lane of a scalar type that is neither poison nor undef. `part` is given each part's width.
    pub fn build(t: &Terms, ty: Type, mut part: impl FnMut(u32) -> Term) -> Self {
        let bits = part(if ty.is_opaque() { OPAQUE_BITS } else { ty.lane_bits() });
        let object = if ty.is_ptr() { part(OBJECT_BITS) } else { Term::FALSE };
        Self { object, ..Self::of(t, bits) }
    }

    pub fn zero(t: &Terms, ty: Type) -> Self {
        Self::build(t, ty, |width| t.constant(0, width))
    }

    pub fn poison(t: &Terms, ty: Type) -> Self {
        Self { poison: Term::TRUE, ..Self::zero(t, ty) }
    }

    /// Any value, or poison.
    pub fn fresh(t: &Terms, ty: Type) -> Self {
        Self { poison: t.fresh(1), ..Self::build(t, ty, |width| t.fresh(width)) }
    }

    pub fn parts(self) -> [Term; 4] {
        [self.bits, self.poison, self.object, self.undef]
    }

    pub fn map(self, change: impl FnMut(Term) -> Term) -> Self {
        let [bits, poison, object, undef] = self.parts().map(change);
        Self { bits, poison, object, undef }
    }

    pub fn poisoned_if(self, t: &Terms, condition: Term) -> Self {
        Self { poison: t.or(self.poison, condition), ..self }
    }

    /// The result of the op called `name`, which is poison if an operand is.
    pub fn derive(t: &Terms, name: impl FnOnce() -> String, operands: &[Self], bits: Term) -> Self {
        let mut lane = Self::of(t, bits);
        lane.poison = t.any(operands.iter().map(|operand| operand.poison));
        lane.blurred_by(t, name, operands, operands)
    }

    /// Where one of `deciding` is more than one value, the lane is an unknown set of values.
    pub fn blurred_by(
        self,
        t: &Terms,
        name: impl FnOnce() -> String,
        deciding: &[Self],
        operands: &[Self],
    ) -> Self {
        let single = t.all(deciding.iter().map(|operand| t.is(operand.undef, 0)));
        if single == Term::TRUE {
            return self;
        }
        let parts: Vec<Term> = operands.iter().flat_map(|operand| operand.parts()).collect();
        let set =
            t.unknown(&format!("set of {} {}", name(), t.width(self.bits)), &parts, UNDEF_BITS);
        Self { undef: t.ite(single, self.undef, set), ..self }
    }

    pub fn choose(t: &Terms, condition: Term, then: Self, otherwise: Self) -> Self {
        let mut others = otherwise.parts().into_iter();
        then.map(|part| t.ite(condition, part, others.next().unwrap_or(part)))
    }

    pub fn is_ill_defined(self, t: &Terms) -> Term {
        t.or(self.poison, t.not(t.is(self.undef, 0)))
    }

    /// Whether `other` may replace this lane, given that this one is not poison.
    pub fn admits(self, t: &Terms, other: Self) -> Term {
        let single = t.is(other.undef, 0);
        let within = t.or(single, t.eq(self.undef, other.undef));
        let same = t.all([t.eq(self.bits, other.bits), t.eq(self.object, other.object), within]);
        let anything = t.and(t.is(self.undef, 1), t.or(single, t.is(other.undef, 1)));
        t.and(t.not(other.poison), t.or(anything, same))
    }

    /// Whether `other` may replace this lane.
    pub fn is_refined_by(self, t: &Terms, other: Self) -> Term {
        if self == other { Term::TRUE } else { t.or(self.poison, self.admits(t, other)) }
    }
}

/// The value whose condition holds. At most one does; if none does, it is any of them.
pub fn blend(t: &Terms, mut choices: Vec<(Term, Lanes)>) -> Lanes {
    let last = choices.pop().map(|choice| choice.1).unwrap_or_default();
    choices.into_iter().rev().fold(last, |rest, (condition, lanes)| {
        lanes
            .into_iter()
            .zip(rest)
            .map(|(lane, other)| Lane::choose(t, condition, lane, other))
            .collect()
    })
}
