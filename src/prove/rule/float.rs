//! Float ops in rules. Arithmetic leaves the sign and the payload of a NaN open, and `nsz` the sign of
//! a zero. The right side may make any such choice, and the left side must be able to follow it.

use smallvec::SmallVec;

use crate::ir::{Flags, FloatKind, Op, PureId};
use crate::prove::semantics::float::Float;
use crate::prove::semantics::integer::Computed;
use crate::prove::smt::{FloatOp, Kind, Term, Terms};
use crate::rules::format_of;

/// A NaN whose payload a result may have.
#[derive(Clone, Copy)]
struct Source {
    bits: Term,
    /// The fewest bits of fraction that it has had on the way.
    kept: u32,
    /// Whether it is a NaN and gets this far.
    arrives: Term,
}

/// What is open in a float.
#[derive(Clone)]
pub struct Freedom {
    /// It is a NaN of either sign, with the preferred payload or that of a source.
    any_nan: Term,
    any_zero: Term,
    sources: SmallVec<[Source; 2]>,
}

impl Freedom {
    pub fn none(float: Float) -> Self {
        let source = Source {
            bits: float.bits,
            kept: float.format.fraction_bits(),
            arrives: float.is_nan(),
        };
        Self { any_nan: Term::FALSE, any_zero: Term::FALSE, sources: smallvec::smallvec![source] }
    }

    pub fn choose(t: &Terms, condition: Term, yes: &Self, no: &Self) -> Self {
        let under = |it: &Source, holds| Source { arrives: t.and(holds, it.arrives), ..*it };
        let sources = yes.sources.iter().map(|it| under(it, condition));
        Self {
            any_nan: t.ite(condition, yes.any_nan, no.any_nan),
            any_zero: t.ite(condition, yes.any_zero, no.any_zero),
            sources: sources
                .chain(no.sources.iter().map(|it| under(it, t.not(condition))))
                .collect(),
        }
    }

    /// Whether the left side, which this is of, can give whatever the right side does.
    pub fn admits(&self, left: Float, (right, theirs): (Float, &Self)) -> Term {
        let t = left.t;
        let is_shared = |its: &Source| {
            let own = self.sources.iter().filter(|it| (it.bits, it.kept) == (its.bits, its.kept));
            t.implies(its.arrives, t.any(own.map(|it| it.arrives)))
        };
        let as_nan = t.and(right.is_nan(), t.all(theirs.sources.iter().map(is_shared)));
        let as_zero = t.and(self.any_zero, right.is_zero());
        t.any([t.eq(left.bits, right.bits), t.and(self.any_nan, as_nan), as_zero])
    }
}

/// One op. Where a choice shows in its bits, the left side makes a legal one and the right side any.
pub struct FloatTerm<'a> {
    pub t: &'a Terms,
    pub op: Op,
    pub flags: Flags,
    pub is_left: bool,
}

impl<'a> FloatTerm<'a> {
    fn with_any_zero(&self, float: Float<'a>) -> Float<'a> {
        if self.is_left || !self.flags.contains(Flags::NSZ) {
            return float;
        }
        Float {
            bits: self.t.ite(float.is_zero(), float.with_sign(self.t.fresh(1)), float.bits),
            ..float
        }
    }

    /// The result of `width` bits, without the poison of the operands, and what is open in it if it is a float.
    pub fn compute(
        &self,
        args: &[(Term, Option<&Freedom>)],
        width: u32,
    ) -> Option<(Computed, Option<Freedom>)> {
        let Self { t, op, flags, .. } = *self;
        (!flags.intersects(Flags::LOOSE)).then_some(())?;
        let float = |bits: Term| Some(Float { t, bits, format: format_of(t.width(bits))? });
        let operands = args
            .iter()
            .filter(|arg| arg.1.is_some())
            .map(|arg| Some(self.with_any_zero(float(arg.0)?)));
        let operands: SmallVec<[Float; 2]> = operands.collect::<Option<_>>()?;
        let broken = t.any(operands.iter().map(|it| it.breaks(flags)));
        let integer = |bits, poison| Some((Computed { bits, poison }, None));
        let rounded =
            |op, format: FloatKind, args: &[Term]| t.make(Kind::Float(op, format), width, args);
        let bits = match (op, &operands[..]) {
            (Op::FCmp(code), &[a, b]) => return integer(a.compare(code, b), broken),
            (Op::FpToUi | Op::FpToSi, &[a]) => {
                let (whole, fits) = a.to_int(op == Op::FpToSi, width);
                return integer(whole, t.not(fits));
            }
            (Op::Pure(id @ (PureId::FPTOUI_SAT | PureId::FPTOSI_SAT)), &[a]) => {
                return integer(a.to_saturated(id == PureId::FPTOSI_SAT, width), Term::FALSE);
            }
            (Op::UiToFp | Op::SiToFp, _) => {
                let bits = rounded(
                    FloatOp::FromInt { signed: op == Op::SiToFp },
                    format_of(width)?,
                    &[args[0].0],
                );
                let poison =
                    if flags.contains(Flags::NNEG) { t.sign(args[0].0) } else { Term::FALSE };
                return Some((Computed { bits, poison }, Some(Freedom::none(float(bits)?))));
            }
            (Op::FNeg, &[a]) => a.with_sign(t.not(t.sign(a.bits))),
            (Op::Pure(PureId::FABS), &[a]) => a.with_sign(Term::FALSE),
            (Op::Pure(PureId::COPYSIGN), &[a, b]) => a.with_sign(t.sign(b.bits)),
            (Op::Pure(PureId::SQRT), &[a]) => rounded(FloatOp::Sqrt, a.format, &[a.bits]),
            (Op::Pure(id), &[a]) => rounded(FloatOp::Round(id.rounding()?), a.format, &[a.bits]),
            (Op::Pure(id), &[a, b]) => a.extremum(b, id.extremum()?).bits,
            (Op::FpExt | Op::FpTrunc, &[a]) => {
                rounded(FloatOp::From(a.format), format_of(width)?, &[a.bits])
            }
            (Op::FAdd, &[a, b]) => {
                rounded(FloatOp::Add, a.format, &[a.bits.min(b.bits), a.bits.max(b.bits)])
            }
            (Op::FMul, &[a, b]) => {
                rounded(FloatOp::Mul, a.format, &[a.bits.min(b.bits), a.bits.max(b.bits)])
            }
            (Op::FSub, &[a, b]) => rounded(FloatOp::Sub, a.format, &[a.bits, b.bits]),
            (Op::FDiv, &[a, b]) => rounded(FloatOp::Div, a.format, &[a.bits, b.bits]),
            _ => return None,
        };
        let (mut result, first) = (self.with_any_zero(float(bits)?), args[0].1?);
        let any_zero = if flags.contains(Flags::NSZ) { result.is_zero() } else { Term::FALSE };
        let (poison, fraction) =
            (t.or(broken, result.breaks(flags)), result.format.fraction_bits());
        let mut freedom =
            Freedom { any_nan: Term::FALSE, any_zero, sources: first.sources.clone() };
        if op.may_vary(Flags::NONE) {
            let sources = args.iter().filter_map(|arg| arg.1).flat_map(|it| &it.sources);
            freedom.sources =
                sources.map(|it| Source { kept: it.kept.min(fraction), ..*it }).collect();
            freedom.any_nan = result.is_nan();
            let payload = match self.is_left {
                true => t.constant(1 << (fraction - 1), fraction),
                false => {
                    Some(t.fresh(fraction)).map(|any| t.ite(t.is(any, 0), t.like(any, 1), any))?
                }
            };
            let sign = if self.is_left { Term::FALSE } else { t.fresh(1) };
            let nan = t.concat(sign, t.or(result.infinity(), t.resize(false, payload, width - 1)));
            result.bits = t.ite(freedom.any_nan, nan, result.bits);
        } else if op == Op::FNeg {
            (freedom.any_nan, freedom.any_zero) = (first.any_nan, t.or(any_zero, first.any_zero));
        }
        Some((Computed { bits: result.bits, poison }, Some(freedom)))
    }
}
