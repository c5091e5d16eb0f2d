//! Pointers: an address, and an object whose bounds are unknown functions of its number.

use super::integer::overflows;
use super::{Lane, Semantics};
use crate::ir::{Checked, Flags, GepShape, GepStep, Type};
use crate::prove::smt::{Kind, Term};

impl Semantics<'_> {
    pub fn is_aligned(self, address: Term, align: u64) -> Term {
        let t = self.t;
        t.is(t.and(address, t.like(address, align.saturating_sub(1).into())), 0)
    }

    /// The first address of a pointer's object, and the one after its last.
    pub fn bounds(self, pointer: Lane) -> [Term; 2] {
        ["start", "end"]
            .map(|name| self.t.unknown(name, &[pointer.object], self.t.width(pointer.bits)))
    }

    /// Whether the objects of two pointers have no byte in common.
    pub fn are_apart(self, a: Lane, b: Lane) -> Term {
        let (t, [start, end], [other_start, other_end]) = (self.t, self.bounds(a), self.bounds(b));
        if t.width(start) != t.width(other_start) {
            return Term::TRUE;
        }
        t.or(t.at_most(false, end, other_start), t.at_most(false, other_end, start))
    }

    pub fn excludes_null(self, ty: Type) -> bool {
        self.function().traits.is_null_invalid(ty)
    }

    /// Whether `address` is in the object of `pointer`, or at its end.
    fn is_in_bounds(self, pointer: Lane, ty: Type, address: Term) -> Term {
        let t = self.t;
        let [start, end] = self.bounds(pointer);
        let mut demands = vec![
            t.at_most(false, start, address),
            t.at_most(false, address, end),
            t.not(t.sign(t.sub(end, start))),
        ];
        if self.excludes_null(ty) {
            demands.extend([pointer.object, start].map(|number| t.not(t.is(number, 0))));
        }
        t.all(demands)
    }

    /// Whether the `size` bytes at a pointer are all in its object.
    pub fn covers(self, pointer: Lane, ty: Type, size: u64) -> Term {
        self.spans(pointer, ty, self.t.like(pointer.bits, size.into()))
    }

    /// The same for a size that is not a constant.
    pub fn spans(self, pointer: Lane, ty: Type, size: Term) -> Term {
        let t = self.t;
        let end = t.add(pointer.bits, size);
        let within = [pointer.bits, end].map(|address| self.is_in_bounds(pointer, ty, address));
        t.and(t.all(within), t.at_most(false, pointer.bits, end))
    }

    /// `operands` are the base, then the indices.
    pub(super) fn gep(self, shape: &GepShape, flags: Flags, ty: Type, operands: &[Lane]) -> Lane {
        let (t, base, width) = (self.t, operands[0], ty.lane_bits());
        let signed = flags.intersects(Flags::NSW | Flags::INBOUNDS);
        let unsigned = flags.contains(Flags::NUW);
        let mut indices = operands[1..].iter();
        let (mut address, mut total) = (base.bits, t.constant(0, width));
        let mut broken = Vec::new();
        for step in &shape.steps {
            let (index, stride) = match *step {
                GepStep::Field { offset, .. } => (t.constant(1, width), offset),
                GepStep::Index { stride } => {
                    (indices.next().map_or(total, |index| index.bits), stride)
                }
            };
            let (resized, stride) =
                (t.resize(true, index, width), t.constant(stride.into(), width));
            let offset = t.binary(Kind::Mul, resized, stride);
            let next = t.add(address, offset);
            let is_cut = |signed| {
                if t.width(index) > width {
                    t.ne(t.resize(signed, resized, t.width(index)), index)
                } else {
                    Term::FALSE
                }
            };
            if signed {
                broken.extend([
                    is_cut(true),
                    overflows(t, Checked::SMul, resized, stride),
                    overflows(t, Checked::SAdd, total, offset),
                    t.xor(t.sign(offset), t.less(false, next, address)),
                ]);
            }
            if unsigned {
                broken.extend([
                    is_cut(false),
                    overflows(t, Checked::UMul, resized, stride),
                    t.less(false, next, address),
                ]);
            }
            if flags.contains(Flags::INBOUNDS) {
                let inside =
                    t.all([address, next].map(|address| self.is_in_bounds(base, ty, address)));
                broken.push(t.not(t.or(t.is(offset, 0), inside)));
            }
            (address, total) = (next, t.add(total, offset));
        }
        let lane = Lane::derive(t, operands, address);
        Lane { object: base.object, ..lane }.poisoned_if(t, t.any(broken))
    }
}
