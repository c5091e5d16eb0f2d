//! The pointers of a rule. Each is an address and an object, and two are the same only if both are.

use super::masked::Masked;
use crate::ir::Flags;
use crate::prove::semantics::integer::Computed;
use crate::prove::smt::{Term, Terms};

/// A claim asks only whether two objects are one, which two numbers suffice to refute.
const NUMBER_BITS: u32 = 1;

/// What a pointer was derived from. Objects with one number may differ in their bounds, which only
/// leaves more cases to prove.
#[derive(Clone, Copy)]
pub struct Object {
    number: Term,
    /// Its first address, and the one after its last. If they are out of order, none is in bounds.
    bounds: [Term; 2],
}

impl Object {
    pub fn any(ty: Masked) -> Self {
        let bound = |_| ty.cut(ty.t.fresh(ty.t.width(ty.mask)));
        Self { number: ty.t.fresh(NUMBER_BITS), bounds: std::array::from_fn(bound) }
    }

    pub fn is(self, t: &Terms, other: Self) -> Term {
        t.eq(self.number, other.number)
    }

    /// `None` unless the values are pointers.
    pub fn choose(t: &Terms, test: Term, yes: Option<Self>, no: Option<Self>) -> Option<Self> {
        let (yes, no) = yes.zip(no)?;
        let bounds = [0, 1].map(|end| t.ite(test, yes.bounds[end], no.bounds[end]));
        Some(Self { number: t.ite(test, yes.number, no.number), bounds })
    }
}

#[derive(Clone, Copy)]
pub struct PointerType {
    pub null_is_invalid: Term,
    /// The object of the literal `null`.
    pub null: Object,
}

impl PointerType {
    pub fn new(ty: Masked) -> Self {
        Self { null_is_invalid: ty.t.fresh(1), null: Object::any(ty) }
    }

    /// No object wraps around, or takes half of all addresses.
    fn is_in_bounds(self, ty: Masked, object: Object, address: Term) -> Term {
        let (t, [start, end]) = (ty.t, object.bounds);
        t.all([
            t.at_most(false, start, address),
            t.at_most(false, address, end),
            t.not(ty.sign(t.sub(end, start))),
            t.not(t.and(self.null_is_invalid, t.is(start, 0))),
        ])
    }

    /// The address that a `gep` gives, and whether it breaks one of its flags.
    pub fn step(self, ty: Masked, flags: Flags, object: Object, from: Term, by: Term) -> Computed {
        let (t, to) = (ty.t, ty.cut(ty.t.add(from, by)));
        let carries = t.less(false, to, from);
        let is_broken = |flag: Flags| match flag {
            Flags::NUW => carries,
            Flags::NSW => t.xor(ty.sign(by), carries),
            _ => {
                let inside = t.all([from, to].map(|it| self.is_in_bounds(ty, object, it)));
                t.not(t.or(t.is(by, 0), inside))
            }
        };
        Computed { bits: to, poison: t.any(flags.iter().map(is_broken)) }
    }
}
