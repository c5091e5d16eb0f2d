//! What the number of an object tells, and the places of bytes.
//!
//! From the top, a number has a bit that marks an integer's bytes, the tag of the argument that the
//! pointer is based on, a bit for objects that are local to the function, and the rest of the number.

use itertools::Itertools;

use crate::ir::{Scalar, Type};
use crate::prove::graph::reachable;
use crate::prove::semantics::{Lane, OBJECT_BITS};
use crate::prove::smt::{Kind, Term, Terms};

const NUMBER_BITS: u32 = 24;
const TAG_BITS: u32 = 6;
pub const MAX_TAG: usize = (1 << TAG_BITS) - 1;
/// Among the numbers of locals, those of the heap have this bit.
pub const HEAP: u128 = 1 << (NUMBER_BITS - 1);
pub const ADDRESS_BITS: u32 = 64;

/// The object of a pointer, or of a byte in memory.
#[derive(Clone, Copy)]
pub struct Object<'a>(pub &'a Terms, pub Term);

impl Object<'_> {
    pub fn local(t: &Terms, number: u128, tag: usize) -> Term {
        t.constant(((tag as u128) << 1 | 1) << NUMBER_BITS | number, OBJECT_BITS)
    }

    /// Without the tag, so that two arguments may have the same.
    pub fn identity(self) -> Term {
        self.0.extract(self.1, 0, NUMBER_BITS + 1)
    }

    /// 0 if it is based on no argument.
    pub fn tag(self) -> Term {
        self.0.extract(self.1, NUMBER_BITS + 1, TAG_BITS)
    }

    /// Only pointers that are derived from its own reach a local. So what a `noalias` argument points at is one.
    pub fn is_local(self) -> Term {
        let Self(t, object) = self;
        let bit = |object| t.extract(object, NUMBER_BITS, 1);
        if t.kind(object) == Kind::Ite {
            // Told without the solver, this keeps most stores out of most loads.
            let arms =
                |it| if t.kind(it) == Kind::Ite { t.args(it)[1..].into() } else { Vec::new() };
            let leaves =
                reachable([object], arms).into_iter().filter(|&it| t.kind(it) != Kind::Ite);
            if let Ok(known @ (Term::TRUE | Term::FALSE)) =
                leaves.sorted_unstable().map(bit).all_equal_value()
            {
                return known;
            }
        }
        bit(object)
    }

    /// Whether the function has made it.
    pub fn is_fresh(self) -> Term {
        self.0.and(self.is_local(), self.0.is(self.tag(), 0))
    }

    pub fn is_on_stack(self) -> Term {
        self.0.and(self.is_fresh(), self.0.not(self.0.extract(self.1, NUMBER_BITS - 1, 1)))
    }

    pub fn mark(self) -> Term {
        self.0.sign(self.1)
    }

    /// What undef may be: it is based on no argument, and so breaks none of their attributes.
    pub fn untagged(self) -> Term {
        self.0.resize(false, self.identity(), OBJECT_BITS)
    }

    /// The same number, with another mark and tag, and not local.
    pub fn outside(self, mark: Term, tag: Term) -> Term {
        let Self(t, object) = self;
        let high = t.concat(mark, t.resize(false, tag, TAG_BITS));
        t.concat(high, t.concat(Term::FALSE, t.extract(object, 0, NUMBER_BITS)))
    }

    /// Whether two pointers are to one object, whatever they are based on.
    pub fn is_same(self, other: Term) -> Term {
        let (t, theirs) = (self.0, Self(self.0, other));
        t.and(t.eq(self.is_local(), theirs.is_local()), t.eq(self.identity(), theirs.identity()))
    }

    /// Whether the two may have a byte in common. Unless both are known, those from outside may overlap in any way.
    pub fn may_overlap(self, other: Term) -> Term {
        let (Self(t, own), theirs) = (self, Self(self.0, other));
        if [own, other].iter().all(|&it| t.value(it).is_some_and(|number| number != 0)) {
            return t.eq(own, other);
        }
        let (a, b) = (self.is_local(), theirs.is_local());
        t.ite(t.or(a, b), t.all([a, b, t.eq(own, other)]), Term::TRUE)
    }

    /// Whether this object is one of the values among which the term chooses.
    pub fn names(self, wanted: Term) -> bool {
        let Self(t, object) = self;
        t.cone(&[object], |it| t.kind(it) != Kind::Ite).contains(&wanted)
    }
}

/// An object's number as a counterexample prints it.
pub fn describe(object: u128) -> String {
    let (number, is_local) = (object % (1 << NUMBER_BITS), object >> NUMBER_BITS & 1 == 1);
    if is_local { format!("local object {}", number & !HEAP) } else { format!("object {number}") }
}

/// The place of a byte.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Location {
    pub bits: Term,
    pub object: Term,
    pub space: u8,
}

impl Location {
    pub fn of(pointer: Lane, ty: Type) -> Self {
        let space = if let Scalar::Ptr { space, .. } = ty.scalar { space } else { 0 };
        Self { bits: pointer.bits, object: pointer.object, space }
    }

    pub fn pointer(self) -> Lane {
        Lane { object: self.object, ..Lane::of(self.bits) }
    }

    pub fn moved(self, t: &Terms, bytes: Term) -> Self {
        Self { bits: t.add(self.bits, t.resize(false, bytes, t.width(self.bits))), ..self }
    }

    pub fn plus(self, t: &Terms, bytes: usize) -> Self {
        self.moved(t, t.like(self.bits, bytes as u128))
    }

    /// Two address spaces may overlap in any way, or not at all.
    pub fn address(self, t: &Terms) -> Term {
        let address = t.resize(false, self.bits, ADDRESS_BITS);
        match self.space {
            0 => address,
            space => {
                t.add(address, t.unknown(&format!("start of space {space}"), &[], ADDRESS_BITS))
            }
        }
    }

    /// The bytes from `start` to here: a constant, if both are constant steps from one address.
    pub fn distance(self, t: &Terms, start: Self) -> Term {
        if self.space != start.space {
            return t.sub(self.address(t), start.address(t));
        }
        let split = |bits| match (t.kind(bits), &t.args(bits)[..]) {
            (Kind::Add, &[base, step]) if t.value(step).is_some() => (base, step),
            _ => (bits, t.like(bits, 0)),
        };
        let ((a, a_step), (b, b_step)) = (split(self.bits), split(start.bits));
        t.resize(false, t.add(t.sub(a, b), t.sub(a_step, b_step)), ADDRESS_BITS)
    }

    /// Whether it is among the `length` bytes at `start`.
    pub fn is_within(self, t: &Terms, start: Self, length: Term) -> Term {
        let distance = self.distance(t, start);
        let is_near = match t.value(length) {
            Some(1) if t.value(distance).is_none() => t.eq(self.address(t), start.address(t)),
            _ => t.less(false, distance, length),
        };
        t.and(Object(t, self.object).may_overlap(start.object), is_near)
    }

    /// With its address, this tells a byte from all others.
    pub fn key(self, t: &Terms) -> [Term; 2] {
        let zone = t.ite(Object(t, self.object).is_local(), self.object, t.like(self.object, 0));
        [zone, self.address(t)]
    }
}
