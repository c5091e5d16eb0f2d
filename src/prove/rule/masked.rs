//! Integer ops at a width that is itself unknown, so that one formula covers every width.
//!
//! A value lies in the low bits of a wider term, under a mask, and has zeros above. Only the ops
//! whose decision diagrams stay small are here.

use crate::ir::{Checked, Flags, Op};
use crate::prove::semantics::integer::{self, Computed};
use crate::prove::smt::{Kind, Term, Terms};

/// A shift by more pulls the bits of a value too far from those of its mask.
const MAX_SHIFT: u128 = 4;

/// An integer type, as the mask of its bits.
#[derive(Clone, Copy)]
pub struct Masked<'a> {
    pub t: &'a Terms,
    pub mask: Term,
}

impl Masked<'_> {
    /// Whether the mask is that of some width: a one, then any more ones, then zeros.
    pub fn is_valid(self) -> Term {
        let t = self.t;
        t.and(t.extract(self.mask, 0, 1), self.covers(self.signed_max()))
    }

    /// Whether a term of any width has no bit outside the mask.
    pub fn covers(self, bits: Term) -> Term {
        let t = self.t;
        t.is(t.and(t.resize(false, bits, 128), t.not(t.resize(false, self.mask, 128))), 0)
    }

    pub fn cut(self, bits: Term) -> Term {
        self.t.and(self.t.resize(false, bits, self.t.width(self.mask)), self.mask)
    }

    /// The number of bits, as a term of 128.
    pub fn width(self) -> Term {
        let t = self.t;
        t.make(Kind::TrailingZeros, 128, &[t.not(t.resize(false, self.mask, 128))])
    }

    pub fn signed_max(self) -> Term {
        self.t.binary(Kind::LShr, self.mask, self.t.like(self.mask, 1))
    }

    pub fn signed_min(self) -> Term {
        self.t.and(self.mask, self.t.not(self.signed_max()))
    }

    pub fn sign(self, a: Term) -> Term {
        self.t.not(self.t.is(self.t.and(a, self.signed_min()), 0))
    }

    fn less(self, signed: bool, a: Term, b: Term) -> Term {
        let t = self.t;
        let signs_differ = if signed { t.xor(self.sign(a), self.sign(b)) } else { Term::FALSE };
        t.xor(t.less(false, a, b), signs_differ)
    }

    /// Truncates or extends a value of this type.
    fn resize(self, signed: bool, a: Term, to: Self) -> Term {
        let (t, plain) = (self.t, to.cut(a));
        let above = t.and(to.mask, t.not(to.cut(self.mask)));
        if signed { t.ite(self.sign(a), t.or(plain, above), plain) } else { plain }
    }

    fn shift_right(self, signed: bool, a: Term, amount: Term) -> Term {
        let (t, plain) = (self.t, self.t.binary(Kind::LShr, a, amount));
        let above = t.and(self.mask, t.not(t.binary(Kind::LShr, self.mask, amount)));
        if signed { t.ite(self.sign(a), t.or(plain, above), plain) } else { plain }
    }

    /// The two fields of a `*.with.overflow` intrinsic.
    pub fn checked(self, checked: Checked, a: Term, b: Term) -> Option<[Term; 2]> {
        let t = self.t;
        let value = self.cut(integer::wrapping(t, checked, a, b));
        let differ = |one, other| t.xor(self.sign(one), self.sign(other));
        let overflows = match checked {
            Checked::UAdd => t.less(false, value, a),
            Checked::USub => t.less(false, a, b),
            Checked::SAdd => t.and(differ(a, value), differ(b, value)),
            Checked::SSub => t.and(differ(a, value), differ(a, b)),
            Checked::UMul | Checked::SMul => return None,
        };
        Some([value, overflows])
    }

    /// As [`integer::compute`], for operands of this type and a result of the type `to`.
    pub fn compute(self, op: Op, flags: Flags, args: &[Term], to: Self) -> Option<Computed> {
        let (t, &a, &b) = (self.t, args.first()?, args.last()?);
        let plain = |op| Some(integer::compute(t, op, Flags::NONE, args, t.width(a))?.bits);
        let arithmetic = |signed: bool| match (op, signed) {
            (Op::Add | Op::UAddSat, false) => self.checked(Checked::UAdd, a, b),
            (Op::Add | Op::SAddSat, true) => self.checked(Checked::SAdd, a, b),
            (_, false) => self.checked(Checked::USub, a, b),
            (_, true) => self.checked(Checked::SSub, a, b),
        };
        let is_shift = matches!(op, Op::Shl | Op::LShr | Op::AShr);
        if is_shift && t.value(b).is_none_or(|amount| amount > MAX_SHIFT) {
            return None;
        }
        let bits = match op {
            Op::And | Op::Or | Op::Xor | Op::UMin | Op::UMax | Op::Ctpop => plain(op)?,
            Op::Add | Op::Sub | Op::Shl => self.cut(plain(op)?),
            Op::LShr | Op::AShr => self.shift_right(op == Op::AShr, a, b),
            Op::SMin => t.ite(self.less(true, a, b), a, b),
            Op::SMax => t.ite(self.less(true, a, b), b, a),
            Op::UAddSat | Op::USubSat | Op::SAddSat | Op::SSubSat => {
                let [value, overflows] = arithmetic(matches!(op, Op::SAddSat | Op::SSubSat))?;
                let limit = match op {
                    Op::UAddSat => self.mask,
                    Op::USubSat => t.like(a, 0),
                    _ => t.ite(self.sign(a), self.signed_min(), self.signed_max()),
                };
                t.ite(overflows, limit, value)
            }
            Op::Abs => t.ite(self.sign(a), self.cut(t.sub(t.like(a, 0), a)), a),
            Op::UCmp | Op::SCmp => {
                let greater = to.cut(self.less(op == Op::SCmp, b, a));
                t.ite(self.less(op == Op::SCmp, a, b), to.mask, greater)
            }
            // Signed and unsigned order agree unless the signs differ.
            Op::ICmp(pred) if pred.is_signed() => {
                let wide = plain(op)?;
                let wide_signs_differ = t.xor(t.sign(a), t.sign(b));
                t.xor(t.xor(wide, wide_signs_differ), t.xor(self.sign(a), self.sign(b)))
            }
            Op::ICmp(_) => plain(op)?,
            Op::Trunc | Op::ZExt | Op::SExt => self.resize(op == Op::SExt, a, to),
            _ => return None,
        };
        let mut poison = Term::FALSE;
        if is_shift {
            poison = t.is(t.binary(Kind::LShr, self.mask, b), 0);
        }
        for flag in flags.iter() {
            let signed = flag == Flags::NSW;
            let broken = match op {
                Op::Add | Op::Sub => arithmetic(signed)?[1],
                Op::Shl => t.ne(self.shift_right(signed, bits, b), a),
                Op::LShr | Op::AShr => t.ne(self.cut(t.binary(Kind::Shl, bits, b)), a),
                Op::Trunc => t.ne(to.resize(signed, bits, self), a),
                Op::Or => t.not(t.is(t.and(a, b), 0)),
                Op::ZExt => self.sign(a),
                Op::ICmp(_) => t.xor(self.sign(a), self.sign(b)),
                Op::Abs => t.eq(a, self.signed_min()),
                _ => return None,
            };
            poison = t.or(poison, broken);
        }
        Some(Computed { bits, poison })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::Pred::*;
    use crate::prove::smt::ones;

    #[test]
    fn each_op_is_the_one_at_the_width_of_its_mask() {
        use Op::*;
        let compares = [Eq, Ne, Ult, Ule, Ugt, Uge, Slt, Sle, Sgt, Sge].map(ICmp);
        let flagged = [Add, Sub, Shl, Trunc].into_iter();
        let flagged = flagged.flat_map(|op| [(op, Flags::NUW), (op, Flags::NSW)]);
        let ops = flagged
            .chain([(LShr, Flags::EXACT), (AShr, Flags::EXACT), (Or, Flags::DISJOINT)])
            .chain([(ZExt, Flags::NNEG), (Abs, Flags::EDGE_POISON)])
            .chain(compares.map(|op| (op, Flags::SAMESIGN)))
            .chain([And, Xor, UMin, UMax, SMin, SMax, Ctpop, SExt].map(|op| (op, Flags::NONE)))
            .chain([UAddSat, USubSat, SAddSat, SSubSat, UCmp, SCmp].map(|op| (op, Flags::NONE)));
        let t = &Terms::new();
        let masked = |width| Masked { t, mask: t.constant(ones(width), 128) };
        for (op, flags) in ops.flat_map(|(op, flags)| [(op, flags), (op, Flags::NONE)]) {
            for (width, other) in [(1, 2), (3, 1), (3, 5), (24, 33), (127, 128), (128, 65)] {
                let to = match op {
                    Trunc if other < width => other,
                    ZExt | SExt if other > width => other,
                    UCmp | SCmp if other > 1 => other,
                    Trunc | ZExt | SExt | UCmp | SCmp => continue,
                    ICmp(_) => 1,
                    _ => width,
                };
                let near =
                    |edge: u128| [0, 1, 2, 4].map(|it| edge.wrapping_add(it).wrapping_sub(2));
                let numbers = [near(0), near(1 << (width - 1))].concat();
                let numbers = || numbers.iter().map(|number| number & ones(width));
                for (a, b) in numbers().flat_map(|a| numbers().map(move |b| (a, b))) {
                    let args = |width| [a, b].map(|number| t.constant(number, width));
                    let wanted = integer::compute(t, op, flags, &args(width), to).unwrap();
                    let Some(got) = masked(width).compute(op, flags, &args(128), masked(to)) else {
                        assert!(matches!(op, Shl | LShr | AShr) && b > MAX_SHIFT);
                        continue;
                    };
                    let seen = |it: Computed| t.value(it.bits).filter(|_| it.poison == Term::FALSE);
                    assert_eq!(seen(got), seen(wanted), "{op:?} {flags:?} i{width} {a}, {b}");
                }
            }
        }
    }
}
