//! What floating-point ops compute. Comparisons and signs are spelled out on the bits.

use std::num::FpCategory::{Normal, Zero};

use super::{Evaluation, Lane, Semantics};
use crate::ir::{Extremum, Flags, FloatKind, Inst, Op, PureId, Scalar, Type};
use crate::prove::smt::{FloatOp, Kind, Term, Terms, ones};

#[derive(Clone, Copy)]
pub struct Float<'a> {
    pub t: &'a Terms,
    pub bits: Term,
    pub format: FloatKind,
}

impl<'a> Float<'a> {
    fn new(t: &'a Terms, bits: Term, ty: Type) -> Option<Self> {
        match ty.scalar {
            Scalar::Float(format) => Some(Self { t, bits, format }),
            _ => None,
        }
    }

    fn magnitude(self) -> Term {
        self.t.extract(self.bits, 0, self.format.bits() - 1)
    }

    pub fn infinity(self) -> Term {
        self.t.constant(!ones(self.format.fraction_bits()), self.format.bits() - 1)
    }

    pub fn is_nan(self) -> Term {
        self.t.less(false, self.infinity(), self.magnitude())
    }

    pub fn is_zero(self) -> Term {
        self.t.is(self.magnitude(), 0)
    }

    pub fn with_sign(self, sign: Term) -> Term {
        self.t.concat(sign, self.magnitude())
    }

    /// The NaN that an op gives in place of this one: the preferred NaN, or the payload of an operand
    /// that is a NaN, as it is or made quiet, and with either sign. The bits of `choice` say which.
    fn nan_from(self, operands: &[Self], choice: Term) -> Term {
        let (t, fraction) = (self.t, self.format.fraction_bits());
        let chosen = |bit| t.extract(choice, bit, 1);
        let (flips, quiets) = (chosen(0), chosen(1));
        let quiet = t.like(self.infinity(), 1 << (fraction - 1));
        let preferred = t.concat(flips, t.or(self.infinity(), quiet));
        (2..).zip(operands).fold(preferred, |other, (bit, operand)| {
            let own = operand.format.fraction_bits();
            let kept = t.extract(operand.bits, own.saturating_sub(fraction), own.min(fraction));
            let shift = t.like(quiet, fraction.saturating_sub(own).into());
            let kept = t.binary(Kind::Shl, t.resize(false, kept, t.width(quiet)), shift);
            let payload = t.ite(t.or(quiets, t.is(kept, 0)), t.or(kept, quiet), kept);
            let sign = t.xor(flips, t.sign(operand.bits));
            let passed_on = t.concat(sign, t.or(self.infinity(), payload));
            t.ite(t.and(chosen(bit), operand.is_nan()), passed_on, other)
        })
    }

    pub fn breaks(self, flags: Flags) -> Term {
        let nan = flags.contains(Flags::NNAN).then(|| self.is_nan());
        let infinite =
            flags.contains(Flags::NINF).then(|| self.t.eq(self.magnitude(), self.infinity()));
        self.t.any(nan.into_iter().chain(infinite))
    }

    /// `classes` has the bits of `llvm.is.fpclass`.
    fn is_in(self, classes: u128) -> Term {
        let (t, fraction) = (self.t, self.format.fraction_bits());
        let (negative, is_quiet) = (t.sign(self.bits), t.extract(self.bits, fraction - 1, 1));
        let is_tiny = t.less(false, self.magnitude(), t.like(self.infinity(), 1 << fraction));
        let by_size = [
            self.is_zero(),
            t.and(is_tiny, t.not(self.is_zero())),
            t.and(t.not(is_tiny), t.less(false, self.magnitude(), self.infinity())),
            t.eq(self.magnitude(), self.infinity()),
        ];
        let nans = [t.not(is_quiet), is_quiet].map(|kind| t.and(self.is_nan(), kind));
        let below = by_size.iter().rev().map(|&size| t.and(negative, size));
        let above = by_size.iter().map(|&size| t.and(t.not(negative), size));
        let all = nans.into_iter().chain(below).chain(above).enumerate();
        t.any(all.filter(|class| classes >> class.0 & 1 == 1).map(|class| class.1))
    }

    fn is_below(self, other: Self) -> Term {
        let t = self.t;
        let (negative, other_negative) = (t.sign(self.bits), t.sign(other.bits));
        let smaller = t.less(false, self.magnitude(), other.magnitude());
        let larger = t.less(false, other.magnitude(), self.magnitude());
        let nonzero = t.not(t.and(self.is_zero(), other.is_zero()));
        t.ite(
            negative,
            t.ite(other_negative, larger, nonzero),
            t.and(t.not(other_negative), smaller),
        )
    }

    /// The operand that a minimum or a maximum gives, which may be a NaN. What `minnum` and `maxnum` leave
    /// open is an unknown function of the operands, since LLVM's versions differ in what they promise.
    pub fn extremum(self, other: Self, Extremum { is_maximum, ignores_nan }: Extremum) -> Self {
        let (t, operands) = (self.t, [self.bits.min(other.bits), self.bits.max(other.bits)]);
        let open = t.unknown(if is_maximum { "maxnum" } else { "minnum" }, &operands, 1);
        let [a, b] = operands.map(|bits| Self { bits, ..self });
        let is_lower = if is_maximum { b.is_below(a) } else { a.is_below(b) };
        let by_sign = t.xor(t.sign(a.bits), t.constant(is_maximum.into(), 1));
        let zeros = t.and(a.is_zero(), b.is_zero());
        let in_order = t.ite(zeros, if ignores_nan { open } else { by_sign }, is_lower);
        let wins = |it: Self| match ignores_nan {
            true => t.and(open, it.is_in(1)),
            false => Term::TRUE,
        };
        let takes_first = t.ite(a.is_nan(), wins(a), t.ite(b.is_nan(), t.not(wins(b)), in_order));
        Self { bits: t.ite(takes_first, a.bits, b.bits), ..self }
    }

    /// Rounded toward zero, and whether that fits.
    pub fn to_int(self, signed: bool, width: u32) -> (Term, Term) {
        let make = |op, width| self.t.make(Kind::Float(op, self.format), width, &[self.bits]);
        (
            make(FloatOp::ToInt { signed }, width),
            make(FloatOp::Fits { signed, bits: width as u8 }, 1),
        )
    }

    pub fn to_saturated(self, signed: bool, width: u32) -> Term {
        let (t, (whole, fits)) = (self.t, self.to_int(signed, width));
        let least = t.constant(u128::from(signed) << (width - 1), width);
        let bound = t.ite(t.sign(self.bits), least, t.not(least));
        t.ite(fits, whole, t.ite(self.is_nan(), t.like(least, 0), bound))
    }

    /// `predicate` has bits for equal, greater, less and unordered.
    pub fn compare(self, predicate: u8, other: Self) -> Term {
        let t = self.t;
        let unordered = t.or(self.is_nan(), other.is_nan());
        let equal = t.or(t.eq(self.bits, other.bits), t.and(self.is_zero(), other.is_zero()));
        let relations = [equal, other.is_below(self), self.is_below(other)];
        // An unordered predicate is the negation of an ordered one.
        let wanted = if predicate & 8 == 0 { predicate } else { !predicate };
        let related = t.any((0..3).filter(|bit| wanted >> bit & 1 == 1).map(|bit| relations[bit]));
        let ordered = t.and(t.not(unordered), related);
        if predicate & 8 == 0 { ordered } else { t.not(ordered) }
    }
}

/// The result of arithmetic, where no NaN, denormal or error bound leaves it open.
fn on_constants(op: Op, ty: Type, a: u128, b: u128) -> Option<u128> {
    let is_single = ty.scalar == Scalar::Float(FloatKind::Single);
    (is_single || ty.scalar == Scalar::Float(FloatKind::Double)).then_some(())?;
    let read = |bits: u128| match is_single {
        true => (f32::from_bits(bits as u32).into(), f32::from_bits(bits as u32).classify()),
        false => (f64::from_bits(bits as u64), f64::from_bits(bits as u64).classify()),
    };
    let plain = |bits| Some(read(bits)).filter(|it| matches!(it.1, Normal | Zero)).map(|it| it.0);
    let (a, b): (f64, f64) = (plain(a)?, plain(b)?);
    // A double has so many more digits that rounding twice gives the same single.
    let result = match op {
        Op::FAdd => a + b,
        Op::FSub => a - b,
        Op::FMul => a * b,
        Op::FDiv => a / b,
        _ => return None,
    };
    let bits = if is_single { (result as f32).to_bits().into() } else { result.to_bits().into() };
    plain(bits).map(|_| bits)
}

impl Semantics<'_> {
    /// Whether a lane is a float of one of the classes, which have the bits of `llvm.is.fpclass`.
    pub fn is_in_classes(self, lane: Lane, ty: Type, classes: u128) -> Term {
        Float::new(self.t, lane.bits, ty).map_or(Term::FALSE, |float| float.is_in(classes))
    }
}

impl Evaluation<'_> {
    /// One lane of an op that takes or makes floats, or of a lane-wise intrinsic on them.
    pub(super) fn float(&mut self, name: &str, inst: &Inst, from: Type, operands: &[Lane]) -> Lane {
        let (op, flags, to) = (inst.op, inst.flags, inst.ty.lane());
        let t = self.sem.t;
        let read = |&Lane { bits, .. }: &Lane| {
            Float::new(t, bits, from).map_or(bits, |it| self.as_read(it, op, flags))
        };
        let bits: Vec<Term> = operands.iter().map(read).collect();
        let floats: Vec<Float> =
            bits.iter().filter_map(|&bits| Float::new(t, bits, from)).collect();
        let mut broken: Vec<Term> = floats.iter().map(|float| float.breaks(flags)).collect();
        let signed = matches!(op, Op::FpToSi | Op::SiToFp);
        let result = match (op, name, &floats[..]) {
            (Op::FNeg, _, [a]) => a.with_sign(t.not(t.sign(a.bits))),
            (_, "llvm.fabs", [a]) => a.with_sign(Term::FALSE),
            (_, "llvm.copysign", [a, b]) => a.with_sign(t.sign(b.bits)),
            (Op::Pure(id), _, &[a, b])
                if let Some(extremum) = id.extremum()
                    && self.choices.is_some()
                    && !self.may_flush()
                    && !flags.contains(Flags::NSZ) =>
            {
                self.inexact |= extremum.ignores_nan;
                let result = a.extremum(b, extremum);
                let nan = a.nan_from(&floats, self.choice(t.constant(0, 4)));
                t.ite(result.is_nan(), nan, result.bits)
            }
            (Op::FCmp(predicate), _, [a, b]) => a.compare(predicate, *b),
            (Op::FpToUi | Op::FpToSi, _, [a]) => {
                let (whole, fits) = a.to_int(signed, to.lane_bits());
                broken.push(t.not(fits));
                whole
            }
            (Op::Pure(PureId::FPTOUI_SAT | PureId::FPTOSI_SAT), _, [a]) => {
                a.to_saturated(op == Op::Pure(PureId::FPTOSI_SAT), to.lane_bits())
            }
            _ => {
                broken.extend(flags.contains(Flags::NNEG).then(|| t.sign(bits[0])));
                self.rounded(name, inst, from, bits)
            }
        };
        let lane = Lane::derive(t, operands, result);
        self.with_fast_math(lane.poisoned_if(t, t.any(broken)), flags, to)
    }

    fn may_flush(&self) -> bool {
        self.sem.function().traits.target.may_flush_denormals
    }

    /// An operand as the op may see it: with a denormal flushed, or under `nsz` a zero of either sign.
    fn as_read(&mut self, operand: Float, op: Op, flags: Flags) -> Term {
        let t = self.sem.t;
        match op {
            Op::FCmp(_) if self.may_flush() => {
                self.inexact = true;
                let fraction =
                    t.constant(ones(operand.format.fraction_bits()), operand.format.bits() - 1);
                let is_tiny = t.not(t.less(false, fraction, operand.magnitude()));
                let flushes = t.unknown("flushes", &[t.like(operand.bits, 0)], 1);
                t.ite(t.and(flushes, is_tiny), t.like(operand.bits, 0), operand.bits)
            }
            // In the other ops, the sign of a zero operand shows only in a zero result.
            Op::FDiv | Op::Pure(_) if flags.contains(Flags::NSZ) => self.with_any_zero(operand),
            _ => operand.bits,
        }
    }

    fn with_any_zero(&mut self, float: Float) -> Term {
        let t = self.sem.t;
        let any_zero = float.with_sign(t.sign(self.choice(float.bits)));
        t.ite(float.is_zero(), any_zero, float.bits)
    }

    fn rounded(&mut self, name: &str, inst: &Inst, from: Type, mut bits: Vec<Term>) -> Term {
        let (op, flags, to) = (inst.op, inst.flags, inst.ty.lane());
        let t = self.sem.t;
        if matches!(op, Op::FAdd | Op::FMul) {
            bits.sort_unstable();
        }
        if let &[a, b] = &bits[..]
            && let Some((a, b)) =
                t.value(a).zip(t.value(b)).filter(|_| !flags.intersects(Flags::LOOSE))
            && let Some(result) = on_constants(op, to, a, b)
        {
            return t.constant(result, to.lane_bits());
        }
        let exact = match (op, from.scalar) {
            (Op::UiToFp | Op::SiToFp, _) => Some(FloatOp::FromInt { signed: op == Op::SiToFp }),
            _ if flags.intersects(Flags::LOOSE) || self.choices.is_none() || self.may_flush() => {
                None
            }
            (Op::FAdd, _) => Some(FloatOp::Add),
            (Op::FSub, _) => Some(FloatOp::Sub),
            (Op::FMul, _) => Some(FloatOp::Mul),
            (Op::FDiv, _) => Some(FloatOp::Div),
            (Op::Pure(PureId::SQRT), _) => Some(FloatOp::Sqrt),
            (Op::Pure(id), _) => id.rounding().map(FloatOp::Round),
            (Op::FpTrunc | Op::FpExt, Scalar::Float(source)) => Some(FloatOp::From(source)),
            _ => None,
        };
        let (Some(exact), Scalar::Float(format)) = (exact, to.scalar) else {
            self.inexact = true;
            let name = format!("{name} {:?} {from:?} {to:?}", flags & Flags::LOOSE);
            let result = t.unknown(&name, &bits, to.lane_bits());
            self.may_vary.push(result);
            return result;
        };
        let result =
            Float { t, bits: t.make(Kind::Float(exact, format), format.bits(), &bits), format };
        if let FloatOp::FromInt { .. } = exact {
            return result.bits;
        }
        let operands: Vec<Float> = bits.iter().filter_map(|&it| Float::new(t, it, from)).collect();
        let choice = self.choice(t.constant(0, 2 + operands.len() as u32));
        t.ite(result.is_nan(), result.nan_from(&operands, choice), result.bits)
    }

    /// What the flags make of a result of type `ty`.
    pub fn with_fast_math(&mut self, mut lane: Lane, flags: Flags, ty: Type) -> Lane {
        let t = self.sem.t;
        let Some(result) = Float::new(t, lane.bits, ty) else { return lane };
        if flags.contains(Flags::NSZ) {
            lane.bits = self.with_any_zero(result);
        }
        lane.poisoned_if(t, result.breaks(flags))
    }
}
