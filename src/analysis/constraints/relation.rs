//! Linear relations among the values of a function, as claims and as invariants of loops.

use smallvec::SmallVec;

use crate::ir::{Block, Value};

/// The number that a value's bits stand for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Sign {
    Unsigned,
    Signed,
}

impl Sign {
    pub fn of(is_signed: bool) -> Self {
        if is_signed { Self::Signed } else { Self::Unsigned }
    }

    pub fn other(self) -> Self {
        Self::of(self == Self::Unsigned)
    }

    /// The least and the greatest number of a width.
    pub fn range(self, width: u32) -> [i128; 2] {
        let least = if self == Self::Signed { -1 << (width - 1) } else { 0 };
        [least, least + (1 << width) - 1]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Atom {
    Value(Value, Sign),
    /// How many back edges the loop of this header has taken since it was entered.
    Trips(Block),
}

/// Says that `constant + factor * atom + ...` is at most zero, or is zero.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Relation {
    pub terms: SmallVec<[(Atom, i128); 3]>,
    pub constant: i128,
    pub is_equation: bool,
}

impl Relation {
    /// `a + gap <= b`.
    pub fn ordered(a: Value, gap: i128, b: Value, sign: Sign) -> Self {
        Self { constant: gap, ..Self::default() }.with(a, sign, 1).with(b, sign, -1)
    }

    pub fn equal(a: Value, b: Value) -> Self {
        Self { is_equation: true, ..Self::ordered(a, 0, b, Sign::Unsigned) }
    }

    pub fn with(mut self, value: Value, sign: Sign, factor: i128) -> Self {
        self.terms.push((Atom::Value(value, sign), factor));
        self
    }

    /// With each side in the place of the other.
    pub fn mirrored(mut self) -> Self {
        self.terms.iter_mut().for_each(|term| term.1 = -term.1);
        Self { constant: -self.constant, ..self }
    }

    /// Sorts the terms and adds up those of one atom.
    pub fn cancel(&mut self) {
        self.terms.sort_unstable();
        self.terms.dedup_by(|later, first| {
            first.1 += if later.0 == first.0 { later.1 } else { 0 };
            later.0 == first.0
        });
        self.terms.retain(|term| term.1 != 0);
    }

    pub fn values(&self) -> impl Iterator<Item = Value> + '_ {
        self.terms.iter().filter_map(|term| match term.0 {
            Atom::Value(value, _) => Some(value),
            Atom::Trips(_) => None,
        })
    }
}

/// A relation among the phis of a header and values from before the loop.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Invariant {
    pub header: Block,
    pub relation: Relation,
    /// It holds only while this phi is not poison, so its proof may rest on the flags of the phi's steps.
    pub unless_poison: Option<Value>,
    /// The phi to excuse in that way if the proof fails otherwise.
    pub fallback: Option<Value>,
    pub is_refuted: bool,
}
