//! What each float op computes on constants, by IEEE 754 and rounded to nearest.

use std::cmp::Ordering;

use rustc_apfloat::ieee::{BFloat, Double, Half, Quad, Single};
use rustc_apfloat::{Float, FloatConvert, Round, Status};

use super::eval::{Outcome, mask, sign_bit, signed};
use super::{FloatKind, Op, PureId, Rounding, Scalar, Type};

/// Runs `$body` with `$format` as the type that computes in a format.
macro_rules! in_format {
    ($kind:expr, $format:ident => $body:expr) => {
        match $kind {
            FloatKind::Half => {
                type $format = Half;
                $body
            }
            FloatKind::BFloat => {
                type $format = BFloat;
                $body
            }
            FloatKind::Single => {
                type $format = Single;
                $body
            }
            FloatKind::Double => {
                type $format = Double;
                $body
            }
        }
    };
}

impl FloatKind {
    /// A double holds each narrower number exactly.
    pub fn value(self, bits: u128) -> f64 {
        f64::from_bits(self.convert(bits, Self::Double) as u64)
    }

    /// The bits of a number, if this format holds it exactly.
    pub fn bits_of(self, number: f64) -> Option<u128> {
        let bits = Self::Double.convert(number.to_bits().into(), self);
        (self.value(bits).to_bits() == number.to_bits()).then_some(bits)
    }

    /// To a whole number.
    pub fn round(self, bits: u128, rounding: Rounding) -> u128 {
        let mode = match rounding {
            Rounding::Down => Round::TowardNegative,
            Rounding::Up => Round::TowardPositive,
            Rounding::TowardZero => Round::TowardZero,
            Rounding::TiesAway => Round::NearestTiesToAway,
            Rounding::TiesToEven => Round::NearestTiesToEven,
        };
        in_format!(self, F => F::from_bits(bits).round_to_integral(mode).value.to_bits())
    }

    pub fn convert(self, bits: u128, to: Self) -> u128 {
        let exact: Quad = in_format!(self, F => F::from_bits(bits).convert(&mut false).value);
        in_format!(to, F => FloatConvert::<F>::convert(exact, &mut false).value.to_bits())
    }
}

/// The bit that stands for an outcome in the predicate of an `fcmp`. `None` is unordered.
pub fn fcmp_bit(outcome: Option<Ordering>) -> u8 {
    outcome.map_or(8, |order| [4, 1, 2][(order as i8 + 1) as usize])
}

/// Evaluates an op that takes or makes floats, without flags, on the bits of scalars. A NaN from
/// arithmetic has any payload. `None` if the op is not known.
pub fn evaluate(op: Op, args: &[u128], from: Type, to: Type) -> Option<Outcome> {
    let (a, b) = (*args.first()?, *args.last()?);
    let (sign, width) = (sign_bit(from.lane_bits().max(1)), to.lane_bits());
    let bits = match (op, from.scalar, to.scalar) {
        (Op::UiToFp, _, Scalar::Float(kind)) => {
            in_format!(kind, F => F::from_u128(a).value.to_bits())
        }
        (Op::SiToFp, _, Scalar::Float(kind)) => {
            in_format!(kind, F => F::from_i128(signed(a, from.lane_bits())).value.to_bits())
        }
        (Op::FNeg, ..) => a ^ sign,
        (Op::Pure(PureId::FABS), ..) => a & !sign,
        (Op::Pure(PureId::COPYSIGN), ..) => a & !sign | b & sign,
        (Op::FpExt | Op::FpTrunc, Scalar::Float(from), Scalar::Float(to)) => from.convert(a, to),
        (Op::FCmp(outcomes), Scalar::Float(kind), _) => {
            let outcome = kind.value(a).partial_cmp(&kind.value(b));
            (outcomes & fcmp_bit(outcome) != 0).into()
        }
        (
            Op::FpToUi | Op::FpToSi | Op::Pure(PureId::FPTOUI_SAT | PureId::FPTOSI_SAT),
            Scalar::Float(kind),
            _,
        ) => {
            let number = Double::from_bits(kind.value(a).to_bits().into());
            let whole = number.round_to_integral(Round::TowardZero).value;
            let result = match op {
                // The library cannot convert to one signed bit.
                Op::FpToSi | Op::Pure(PureId::FPTOSI_SAT) if width == 1 => {
                    let wide = whole.to_i128(2);
                    let value = wide.value.clamp(-1, 0);
                    let status = if value == wide.value { wide.status } else { Status::INVALID_OP };
                    status.and(value as u128)
                }
                Op::FpToSi | Op::Pure(PureId::FPTOSI_SAT) => {
                    whole.to_i128(width as usize).map(|it| it as u128)
                }
                _ => whole.to_u128(width as usize),
            };
            if result.status.contains(Status::INVALID_OP) && !matches!(op, Op::Pure(_)) {
                return Some(Outcome::Poison);
            }
            result.value & mask(width)
        }
        (Op::Pure(id), Scalar::Float(kind), _) if let Some(rounding) = id.rounding() => {
            kind.round(a, rounding)
        }
        // A double has so many more digits than the others that rounding twice does no harm.
        (Op::Pure(PureId::SQRT), Scalar::Float(kind), _) => {
            FloatKind::Double.convert(kind.value(a).sqrt().to_bits().into(), kind)
        }
        (Op::Pure(id), Scalar::Float(kind), _) => {
            let (extremum, [x, y]) = (id.extremum()?, [a, b].map(|bits| kind.value(bits)));
            let takes_first = match x.is_nan() || y.is_nan() {
                true => x.is_nan() != extremum.ignores_nan,
                false => x.total_cmp(&y).is_gt() == extremum.is_maximum,
            };
            if takes_first { a } else { b }
        }
        (_, Scalar::Float(kind), _) => in_format!(kind, F => {
            let (a, b) = (F::from_bits(a), F::from_bits(b));
            match op {
                Op::FAdd => a + b,
                Op::FSub => a - b,
                Op::FMul => a * b,
                Op::FDiv => a / b,
                Op::FRem => a.c_fmod(b),
                _ => return None,
            }
            .value
            .to_bits()
        }),
        _ => return None,
    };
    Some(Outcome::Value(bits))
}
