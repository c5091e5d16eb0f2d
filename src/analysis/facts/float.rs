//! The facts of singles and doubles: an interval of numbers, and whether a NaN is possible.
//!
//! They are kept as the bits and the range of a *key*, an integer whose signed order is
//! `-NaN < -inf < -0 < +0 < inf < NaN`. A range wraps from one kind of NaN to the other, so it can say
//! both "between 1 and 2" and "below 16, or a NaN". Selects, phis and lanes then need no rules of their own.

use super::{Facts, Range, float_key};
use crate::ir::eval::{Outcome, mask, signed};
use crate::ir::{Extremum, Flags, FloatKind, Op, PureId, Scalar, Type, float};

fn format(width: u32) -> Option<FloatKind> {
    [FloatKind::Single, FloatKind::Double].into_iter().find(|kind| kind.bits() == width)
}

fn to_bits(number: f64, width: u32) -> u128 {
    if width == 32 { (number as f32).to_bits().into() } else { number.to_bits().into() }
}

fn from_key(key_of_number: i128, width: u32) -> f64 {
    let bits = float_key(key_of_number as u128 & mask(width), width);
    if width == 32 { f32::from_bits(bits as u32).into() } else { f64::from_bits(bits as u64) }
}

fn to_key(number: f64, width: u32) -> i128 {
    signed(float_key(to_bits(number, width), width), width)
}

#[derive(Clone, Copy)]
struct Interval {
    /// The least and the greatest number, where -0 is less than +0. `None` if there are only NaNs.
    numbers: Option<[f64; 2]>,
    may_be_nan: bool,
}

fn hull(numbers: impl IntoIterator<Item = f64> + Clone) -> Option<[f64; 2]> {
    Some([
        numbers.clone().into_iter().min_by(f64::total_cmp)?,
        numbers.into_iter().max_by(f64::total_cmp)?,
    ])
}

impl Interval {
    const ANY: Self = Self { numbers: Some([f64::NEG_INFINITY, f64::INFINITY]), may_be_nan: true };

    fn of(facts: &Facts) -> Self {
        let (width, Range { low, high }) = (facts.width, facts.range);
        if format(width).is_none() || facts.range.is_full(width) {
            return Self::ANY;
        }
        let (low, high, most) =
            (signed(low, width), signed(high, width), to_key(f64::INFINITY, width));
        let pieces =
            if low <= high { [(low, high); 2] } else { [(i128::MIN, high), (low, i128::MAX)] };
        let pieces = pieces.map(|(low, high)| [low.max(!most), high.min(most)]);
        let ends = pieces.into_iter().filter(|ends| ends[0] <= ends[1]).flatten();
        let may_be_nan = low > high || low < !most || high > most;
        Self { numbers: hull(ends.map(|end| from_key(end, width))), may_be_nan }
    }

    fn facts(self, width: u32) -> Facts {
        let most = to_key(f64::INFINITY, width);
        let (low, high) = match self.numbers.map(|ends| ends.map(|end| to_key(end, width))) {
            None => (most + 1, !most - 1),
            Some([low, high]) if !self.may_be_nan => (low, high),
            // The NaNs lie beyond both ends, so one bound is lost: the one that says less.
            Some([low, high]) if low - !most >= most - high => (low, !most - 1),
            Some([_, high]) => (most + 1, high),
        };
        Facts::in_range(low as u128, high as u128, width)
    }

    fn contains(self, number: f64) -> bool {
        self.numbers.is_some_and(|[low, high]| low <= number && number <= high)
    }

    fn map(self, ends: impl FnOnce([f64; 2]) -> [f64; 2]) -> Self {
        Self { numbers: self.numbers.map(ends), ..self }
    }

    /// With zeros beside its denormals, since the function may flush those.
    fn flushed(self, width: u32) -> Self {
        let least = if width == 32 { f32::MIN_POSITIVE.into() } else { f64::MIN_POSITIVE };
        self.map(|[low, high]| match low < least && -least < high && (low != 0.0 || high != 0.0) {
            true => [
                if low.is_sign_negative() { low } else { 0.0 },
                if high > 0.0 { high } else { 0.0 },
            ],
            false => [low, high],
        })
    }

    /// Without what the flags make poison, and with either zero if they ignore its sign.
    fn flagged(self, flags: Flags, width: u32) -> Self {
        let most =
            from_key(to_key(f64::INFINITY, width) - i128::from(flags.contains(Flags::NINF)), width);
        let is_any_zero = |end: f64| end == 0.0 && flags.contains(Flags::NSZ);
        let ends = |[low, high]: [f64; 2]| {
            let [low, high] = [low, high].map(|end| end.clamp(-most, most));
            [if is_any_zero(low) { -0.0 } else { low }, if is_any_zero(high) { 0.0 } else { high }]
        };
        Self { may_be_nan: self.may_be_nan && !flags.contains(Flags::NNAN), ..self.map(ends) }
    }

    fn magnitude(self) -> Self {
        self.map(|[low, high]| {
            let least = if self.contains(0.0) { 0.0 } else { low.abs().min(high.abs()) };
            [least, low.abs().max(high.abs())]
        })
    }

    /// Each of the four ops is monotone in each operand between zeros, and so is rounding.
    fn combine(self, op: Op, other: Self, width: u32) -> Self {
        let Some((left, right)) = self.numbers.zip(other.numbers) else {
            return Self { numbers: None, may_be_nan: true };
        };
        let is_infinite = |it: Self| it.contains(f64::INFINITY) || it.contains(f64::NEG_INFINITY);
        let is_invalid = match op {
            Op::FMul => {
                (self.contains(0.0) && is_infinite(other))
                    || (other.contains(0.0) && is_infinite(self))
            }
            Op::FDiv => other.contains(0.0),
            _ => false,
        };
        // A double has so many more digits than a single that rounding twice does no harm.
        let apply = |a: f64, b: f64| match op {
            Op::FAdd => a + b,
            Op::FSub => a - b,
            Op::FMul => a * b,
            _ => a / b,
        };
        let corners = left.map(|a| right.map(|b| apply(a, b)));
        let rounded = corners.as_flattened().iter().map(|&it| from_key(to_key(it, width), width));
        if is_invalid || corners.as_flattened().iter().any(|it| it.is_nan()) {
            return Self::ANY;
        }
        Self { numbers: hull(rounded), may_be_nan: self.may_be_nan || other.may_be_nan }
    }

    fn root(self, width: u32) -> Self {
        let numbers = self.numbers.filter(|ends| ends[1] >= 0.0);
        let root =
            |end: f64| if end < 0.0 { -0.0 } else { from_key(to_key(end.sqrt(), width), width) };
        let may_be_nan = self.may_be_nan || self.numbers.is_some_and(|ends| ends[0] < 0.0);
        Self { numbers: numbers.map(|ends| ends.map(root)), may_be_nan }
    }

    fn extremum(self, other: Self, Extremum { is_maximum, ignores_nan }: Extremum) -> Self {
        let pick = |a: f64, b: f64| if a.total_cmp(&b).is_gt() == is_maximum { a } else { b };
        let both =
            self.numbers.zip(other.numbers).map(|(a, b)| [pick(a[0], b[0]), pick(a[1], b[1])]);
        let alone = |a: Self, b: Self| a.numbers.filter(|_| ignores_nan && b.may_be_nan);
        let all = [both, alone(self, other), alone(other, self)];
        let may_be_nan = self.may_be_nan || other.may_be_nan;
        Self { numbers: hull(all.into_iter().flatten().flatten()), may_be_nan }
    }

    /// How the two may compare, in the bits of an `fcmp` predicate.
    fn outcomes(self, other: Self) -> u8 {
        let ordered = self.numbers.zip(other.numbers).map_or(0, |([low, high], [least, most])| {
            u8::from(low <= most && least <= high)
                | u8::from(high > least) << 1
                | u8::from(low < most) << 2
        });
        ordered | u8::from(self.may_be_nan || other.may_be_nan) << 3
    }
}

/// The facts of the result of an op on floats, or of one that makes a float. `None` if nothing is known.
pub fn values(op: Op, flags: Flags, ty: Type, args: &[Facts]) -> Option<Facts> {
    let (width, first) = (Facts::width_of(ty), args.first()?);
    let exact = |slot: usize| Interval::of(&args[slot]);
    let read = |slot: usize| {
        exact(slot).flushed(args[slot].width).flagged(flags, args[slot].width.max(32))
    };
    let result = match op {
        Op::FCmp(wanted) => {
            let possible = read(0).outcomes(read(1));
            return (possible & wanted == possible || possible & wanted == 0)
                .then(|| Facts::exactly((possible & wanted != 0).into(), 1));
        }
        Op::FpToUi | Op::FpToSi | Op::Pure(PureId::FPTOUI_SAT | PureId::FPTOSI_SAT) => {
            return converted(op, exact(0), ty.lane());
        }
        _ if format(width).is_none() || !ty.is_float() => return None,
        Op::UiToFp | Op::SiToFp => {
            let ends = if op == Op::UiToFp {
                [first.umin(), first.umax()]
            } else {
                [first.smin() as u128, first.smax() as u128]
            };
            let convert = |end: u128| match (op, width) {
                (Op::UiToFp, 32) => (end as f32).into(),
                (Op::UiToFp, _) => end as f64,
                (_, 32) => (end as i128 as f32).into(),
                _ => end as i128 as f64,
            };
            Interval { numbers: Some(ends.map(convert)), may_be_nan: false }
        }
        Op::FNeg => exact(0).map(|[low, high]| [-high, -low]),
        Op::Pure(PureId::FABS) => exact(0).magnitude(),
        Op::Pure(PureId::COPYSIGN) => exact(0).magnitude().map(|[_, most]| [-most, most]),
        _ if flags.intersects(Flags::LOOSE) => Interval::ANY,
        Op::FAdd | Op::FSub | Op::FMul | Op::FDiv => {
            read(0).combine(op, read(1), width).flushed(width)
        }
        Op::FpExt | Op::FpTrunc => {
            read(0).map(|ends| ends.map(|end| from_key(to_key(end, width), width))).flushed(width)
        }
        Op::Pure(id) if let Some(rounding) = id.rounding() => {
            let round = |end: f64| FloatKind::Double.round(end.to_bits().into(), rounding);
            read(0).map(|ends| ends.map(|end| f64::from_bits(round(end) as u64)))
        }
        Op::Pure(PureId::SQRT) => read(0).root(width),
        Op::Pure(id) if let Some(extremum) = id.extremum() => {
            let zeros = if extremum.ignores_nan { Flags::NSZ } else { Flags::NONE };
            read(0).extremum(read(1), extremum).flagged(zeros, width)
        }
        _ => Interval::ANY,
    };
    Some(result.flagged(flags, width).facts(width))
}

/// What the flags of a select or a phi make of the facts of the value that it chooses.
pub fn chosen(facts: Facts, flags: Flags) -> Facts {
    match format(facts.width) {
        Some(_) if !flags.is_empty() => {
            Interval::of(&facts).flagged(flags, facts.width).facts(facts.width)
        }
        _ => facts,
    }
}

/// A conversion that does not saturate gives the same, or poison.
fn converted(op: Op, source: Interval, ty: Type) -> Option<Facts> {
    let is_signed = matches!(op, Op::FpToSi | Op::Pure(PureId::FPTOSI_SAT));
    let saturating = Op::Pure(if is_signed { PureId::FPTOSI_SAT } else { PureId::FPTOUI_SAT });
    let double = Type::of(Scalar::Float(FloatKind::Double));
    let zero = (source.may_be_nan && op == saturating).then_some(0.0);
    let ends = hull(source.numbers.into_iter().flatten().chain(zero))?;
    (ends != [f64::NEG_INFINITY, f64::INFINITY]).then_some(())?;
    match ends.map(|end| float::evaluate(saturating, &[end.to_bits().into()], double, ty)) {
        [Some(Outcome::Value(low)), Some(Outcome::Value(high))] => {
            Some(Facts::in_range(low, high, ty.lane_bits()))
        }
        _ => None,
    }
}

/// Whether two evaluations of an op with these facts may differ on the same operands.
pub fn varies(op: Op, flags: Flags, result: &Facts, may_flush: bool) -> bool {
    let is_open =
        |id: PureId| !id.is_arithmetic() || id.extremum().is_some_and(|it| it.ignores_nan);
    let is_exact =
        !matches!(op, Op::Pure(id) if is_open(id)) && !flags.intersects(Flags::LOOSE | Flags::NSZ);
    op.may_vary(flags) && (!is_exact || may_flush || Interval::of(result).may_be_nan)
}

/// What the result of a compare or of a change of sign tells of operand `index`.
pub fn narrow_operand(
    op: Op,
    flags: Flags,
    result: &Facts,
    args: &[Facts],
    index: usize,
) -> Option<Facts> {
    let width = format(args[index].width)?.bits();
    let narrowed = match op {
        Op::FNeg => Interval::of(result).map(|[low, high]| [-high, -low]),
        Op::Pure(PureId::FABS) => Interval::of(result).magnitude().map(|[_, most]| [-most, most]),
        Op::FCmp(wanted) => {
            let outcomes = if result.constant()? == 1 { wanted } else { wanted ^ 15 };
            let outcomes = if index == 0 { outcomes } else { Op::swapped_fcmp(outcomes) };
            let (other, is_unordered) =
                (Interval::of(&args[1 - index]).flushed(width), outcomes & 8 != 0);
            (!(is_unordered && other.may_be_nan)).then_some(())?;
            let [least, most] = other.numbers?;
            let tiny = if width == 32 { f32::MIN_POSITIVE.into() } else { f64::MIN_POSITIVE };
            let next = |end: f64, by: i128| match end.is_infinite() && end.signum() == by as f64 {
                true => end,
                false => from_key(
                    to_key(if end == 0.0 { 0f64.copysign(by as f64) } else { end }, width) + by,
                    width,
                ),
            };
            let pieces = [
                [least, most],
                [next(least, 1), f64::INFINITY],
                [f64::NEG_INFINITY, next(most, -1)],
            ];
            let allowed = (0..3).filter(|bit| outcomes >> bit & 1 == 1).flat_map(|bit| pieces[bit]);
            let found = Interval { numbers: hull(allowed), may_be_nan: is_unordered };
            // A denormal that is flushed compares as a zero does.
            found.map(|[low, high]| {
                if found.contains(0.0) { [low.min(-tiny), high.max(tiny)] } else { [low, high] }
            })
        }
        _ => return None,
    };
    Some(narrowed.flagged(flags & Flags::NSZ, width).facts(width))
}
