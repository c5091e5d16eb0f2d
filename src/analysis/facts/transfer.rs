//! Transfer functions: the facts of a result, from those of the operands.

use itertools::Itertools;

use super::{Facts, Range, float};
use crate::ir::eval::{self, mask, sign_bit, signed};
use crate::ir::{Checked, Flags, Op, Pred, PureId, Type};

/// `ty` is the result's type.
pub fn transfer(op: Op, flags: Flags, ty: Type, args: &[Facts]) -> Facts {
    let width = Facts::width_of(ty);
    let well_defined = args.iter().all(Facts::is_well_defined);
    if op == Op::Freeze {
        // Bits and ranges say nothing of a poison or an undef, which a freeze turns into any value.
        return if well_defined { args[0] } else { Facts::unknown(width) }.well_defined();
    }
    let bits = if op.is_on_floats() {
        float::values(op, flags, ty, args).unwrap_or(Facts::unknown(width))
    } else if ty.is_int() || ty.is_ptr() {
        values(op, flags, width, args)
    } else if ty.is_float() && width > 1 {
        float::chosen(values(op, flags, width, args), flags)
    } else {
        Facts::unknown(width)
    };
    Facts {
        not_poison: args.iter().all(|arg| arg.not_poison)
            && !may_create_poison(op, flags, width, args),
        not_undef: args.iter().all(|arg| arg.not_undef),
        ..bits
    }
}

/// What holds on every trip of a value that starts at `start` and gains `step` with these flags.
pub fn of_recurrence(flags: Flags, start: &Facts, step: &Facts) -> Facts {
    let (width, kept) = (start.width, mask(step.zeros.trailing_ones()));
    let mut facts = Facts::with_bits(start.zeros & kept, start.ones & kept, width);
    if flags.contains(Flags::NUW) {
        facts = facts.narrowed(Facts::in_range(start.umin(), mask(width), width));
    }
    if flags.contains(Flags::NSW) && step.is_non_negative() {
        facts = facts.narrowed(Facts::in_range(start.smin() as u128, mask(width) >> 1, width));
    }
    Facts {
        not_poison: flags.is_empty() && start.not_poison && step.not_poison,
        not_undef: start.not_undef && step.not_undef,
        ..facts
    }
}

/// Whether the result can be poison although no operand is. A division that would trap counts as poison.
pub fn may_create_poison(op: Op, flags: Flags, width: u32, args: &[Facts]) -> bool {
    let by_itself = match op {
        Op::Shl | Op::LShr | Op::AShr => args[1].umax() >= width.into(),
        Op::UDiv | Op::URem => args[1].admits(0),
        Op::SDiv | Op::SRem => {
            args[1].admits(0) || (args[1].admits(mask(width)) && args[0].admits(sign_bit(width)))
        }
        // The number of lanes is not known here, but there is always a first.
        Op::ExtractElement | Op::InsertElement => args[args.len() - 1].umax() > 0,
        Op::FpToUi | Op::FpToSi => true,
        Op::Shuffle(mask) => mask.contains(&None),
        Op::Pure(id) => id.index() >= PureId::KNOWN.len(),
        _ => false,
    };
    by_itself || (flags.make_poison() && !kept_promises(op, width, args).contains(flags))
}

/// The flags that `op` could carry without making more poison.
pub fn kept_promises(op: Op, width: u32, args: &[Facts]) -> Flags {
    let when = |holds: bool, flag: Flags| if holds { flag } else { Flags::NONE };
    let no_overflow = |unsigned, signed| {
        let safe = |kind| overflows(kind, &args[0], &args[1]) == Some(false);
        when(safe(unsigned), Flags::NUW) | when(safe(signed), Flags::NSW)
    };
    let fits = |a: &Facts, bits: u32| {
        let fits_signed = |value: i128| signed(value as u128, bits) == value;
        when(a.umax() <= mask(bits), Flags::NUW)
            | when(fits_signed(a.smin()) && fits_signed(a.smax()), Flags::NSW)
    };
    match (op, args) {
        (Op::Add, _) => no_overflow(Checked::UAdd, Checked::SAdd),
        (Op::Sub, _) => no_overflow(Checked::USub, Checked::SSub),
        (Op::Mul, _) => no_overflow(Checked::UMul, Checked::SMul),
        (Op::Shl, [a, by]) => fits(a, width - largest_shift(by)),
        (Op::LShr | Op::AShr, [a, by]) => {
            when(a.zeros.trailing_ones() >= largest_shift(by), Flags::EXACT)
        }
        (Op::Or, [a, b]) => when(a.possible_ones() & b.possible_ones() == 0, Flags::DISJOINT),
        (Op::Trunc, [a]) => fits(a, width),
        (Op::ZExt | Op::UiToFp, [a]) => when(a.is_non_negative(), Flags::NNEG),
        (Op::ICmp(_), [a, b]) => when(
            (a.is_non_negative() && b.is_non_negative()) || (a.is_negative() && b.is_negative()),
            Flags::SAMESIGN,
        ),
        (Op::Ctlz | Op::Cttz, [a]) => when(!a.admits(0), Flags::EDGE_POISON),
        (Op::Abs, [a]) => when(!a.admits(sign_bit(width)), Flags::EDGE_POISON),
        _ => Flags::NONE,
    }
}

/// Larger amounts give poison, of which anything holds.
fn largest_shift(amount: &Facts) -> u32 {
    amount.umax().min(u128::from(amount.width) - 1) as u32
}

/// The comparison's outcome, if it is the same for all values.
pub fn compare(pred: Pred, a: &Facts, b: &Facts) -> Option<bool> {
    let decided = |always: bool, never: bool| (always || never).then_some(always);
    match pred {
        Pred::Eq => {
            decided(a.constant().is_some() && a.constant() == b.constant(), a.meet(*b).is_none())
        }
        Pred::Ult => decided(a.umax() < b.umin(), a.umin() >= b.umax()),
        Pred::Slt => decided(a.smax() < b.smin(), a.smin() >= b.smax()),
        Pred::Ugt | Pred::Sgt => compare(pred.swapped(), b, a),
        _ => compare(pred.inverse(), a, b).map(|holds| !holds),
    }
}

/// Whether the arithmetic overflows, if that is the same for all values.
pub fn overflows(kind: Checked, a: &Facts, b: &Facts) -> Option<bool> {
    let width = a.width;
    let at = |x: u128, y: u128| eval::overflows(kind, x & mask(width), y & mask(width), width);
    if let Some((x, y)) = a.constant().zip(b.constant()) {
        return Some(at(x, y));
    }
    let (worst, best) = match kind {
        Checked::UAdd | Checked::UMul => (at(a.umax(), b.umax()), at(a.umin(), b.umin())),
        Checked::USub => (at(a.umin(), b.umax()), at(a.umax(), b.umin())),
        _ => {
            let corners = [a.smin(), a.smax()]
                .map(|x| [b.smin(), b.smax()].map(|y| at(x as u128, y as u128)));
            (corners.as_flattened().contains(&true), false)
        }
    };
    (!worst || best).then_some(best)
}

fn values(op: Op, flags: Flags, width: u32, args: &[Facts]) -> Facts {
    let unknown = Facts::unknown(width);
    let Some(a) = args.first() else { return unknown };
    let b = args.get(1).unwrap_or(a);
    if args.len() <= 3 && args.iter().all(|arg| arg.constant().is_some()) {
        let constants: smallvec::SmallVec<[u128; 3]> =
            args.iter().map(|arg| arg.range.low).collect();
        if let Some(value) = eval::compute(op, flags, &constants, a.width, width) {
            return Facts::exactly(value, width);
        }
    }
    let unsigned = |low: u128, high: u128| Facts::in_range(low, high, width);
    let between = |low: i128, high: i128| Facts::in_range(low as u128, high as u128, width);
    let bits = |zeros: u128, ones: u128| Facts::with_bits(zeros, ones, width);
    let (top, least, most) =
        (mask(width), signed(sign_bit(width), width), (mask(width) >> 1) as i128);
    let clamp = |value: i128| value.clamp(least, most);
    match op {
        Op::Add | Op::Sub => {
            // Where it does not wrap, it equals the saturating op.
            let saturating =
                if op == Op::Add { [Op::UAddSat, Op::SAddSat] } else { [Op::USubSat, Op::SSubSat] };
            let promised = [Flags::NUW, Flags::NSW].into_iter().zip(saturating);
            let bounds = promised
                .filter(|it| flags.contains(it.0))
                .map(|it| values(it.1, Flags::NONE, width, args));
            bounds.fold(sum(a, b, op == Op::Sub), Facts::narrowed)
        }
        Op::UAddSat => unsigned(
            a.umin().saturating_add(b.umin()).min(top),
            a.umax().saturating_add(b.umax()).min(top),
        ),
        Op::USubSat => {
            unsigned(a.umin().saturating_sub(b.umax()), a.umax().saturating_sub(b.umin()))
        }
        Op::SAddSat => between(
            clamp(a.smin().saturating_add(b.smin())),
            clamp(a.smax().saturating_add(b.smax())),
        ),
        Op::SSubSat => between(
            clamp(a.smin().saturating_sub(b.smax())),
            clamp(a.smax().saturating_sub(b.smin())),
        ),
        Op::Mul => product(flags, a, b),
        Op::UDiv => unsigned(a.umin() / b.umax().max(1), a.umax() / b.umin().max(1)),
        Op::URem => unsigned(0, a.umax().min(b.umax().saturating_sub(1))),
        Op::SDiv if b.smin() > 0 => {
            between((a.smin() / b.smin()).min(0), (a.smax() / b.smin()).max(0))
        }
        Op::SRem if b.smin() > 0 => {
            between(a.smin().clamp(1 - b.smax(), 0), a.smax().clamp(0, b.smax() - 1))
        }
        Op::Shl | Op::LShr | Op::AShr => shifted(op, flags, a, b),
        Op::And => {
            bits(a.zeros | b.zeros, a.ones & b.ones).narrowed(unsigned(0, a.umax().min(b.umax())))
        }
        Op::Or => {
            let either = bits(a.zeros & b.zeros, a.ones | b.ones)
                .narrowed(unsigned(a.umin().max(b.umin()), top));
            if flags.contains(Flags::DISJOINT) { either.narrowed(sum(a, b, false)) } else { either }
        }
        Op::Xor if b.constant() == Some(top) => sum(b, a, true),
        Op::Xor => bits(a.zeros & b.zeros | a.ones & b.ones, a.zeros & b.ones | a.ones & b.zeros),
        Op::UMin => a.join(*b).narrowed(unsigned(a.umin().min(b.umin()), a.umax().min(b.umax()))),
        Op::UMax => a.join(*b).narrowed(unsigned(a.umin().max(b.umin()), a.umax().max(b.umax()))),
        Op::SMin => a.join(*b).narrowed(between(a.smin().min(b.smin()), a.smax().min(b.smax()))),
        Op::SMax => a.join(*b).narrowed(between(a.smin().max(b.smin()), a.smax().max(b.smax()))),
        Op::Abs => {
            let limit = if flags.contains(Flags::EDGE_POISON) { most as u128 } else { top };
            unsigned(0, a.smin().unsigned_abs().max(a.smax().unsigned_abs()).min(limit))
        }
        Op::Ctlz | Op::Cttz => {
            let leading = |value: u128| value.leading_zeros() - (128 - width);
            let (fewest, most) = match op {
                Op::Ctlz => (leading(a.umax()), leading(a.umin())),
                _ => (a.zeros.trailing_ones(), a.ones.trailing_zeros().min(width)),
            };
            let never_zero = flags.contains(Flags::EDGE_POISON) || !a.admits(0);
            unsigned(fewest.into(), most.min(width - u32::from(never_zero)).max(fewest).into())
        }
        Op::Ctpop => {
            let most = a.possible_ones().count_ones();
            unsigned(a.ones.count_ones().max((!a.admits(0)).into()).min(most).into(), most.into())
        }
        Op::Bswap | Op::BitReverse => {
            let permute = |value| eval::compute(op, flags, &[value], width, width).unwrap_or(0);
            bits(permute(a.zeros), permute(a.ones))
        }
        Op::UCmp | Op::SCmp => {
            let less = if op == Op::UCmp { Pred::Ult } else { Pred::Slt };
            let bound = |x, y| match (compare(less, x, y), compare(less, y, x)) {
                (_, Some(true)) => -1,
                (Some(false), _) => 0,
                _ => 1,
            };
            between(-bound(a, b), bound(b, a))
        }
        Op::ICmp(pred) => Facts::of_test(compare(pred, a, b)),
        Op::Trunc => {
            let mut low_bits = bits(a.zeros, a.ones);
            if a.range.span(a.width) < top {
                low_bits = low_bits.narrowed(unsigned(a.range.low, a.range.high));
            }
            if flags.contains(Flags::NUW) && a.umin() <= top {
                low_bits = low_bits.narrowed(unsigned(a.umin(), a.umax().min(top)));
            }
            low_bits
        }
        Op::ZExt => {
            let sign = if flags.contains(Flags::NNEG) { sign_bit(a.width) } else { 0 };
            bits(a.zeros | !mask(a.width) | sign, a.ones & !sign)
                .narrowed(unsigned(a.umin(), a.umax()))
        }
        Op::SExt => {
            let extend = |value| signed(value, a.width) as u128;
            bits(extend(a.zeros), extend(a.ones)).narrowed(between(a.smin(), a.smax()))
        }
        Op::PtrToInt if a.width == width => *a,
        Op::PtrMask => values(Op::And, flags, width, args),
        Op::Gep(_) if op == Op::BYTE_GEP && b.width == width => {
            values(Op::Add, flags & Flags::NUW, width, args)
        }
        // Whatever its strides, it does not wrap, and so does not step down.
        Op::Gep(_) if flags.contains(Flags::NUW) => unsigned(a.umin(), top),
        Op::Select => match a.constant() {
            Some(holds) => args[2 - holds as usize],
            None => args[1].join(args[2]),
        },
        Op::Phi => args.iter().copied().reduce(Facts::join).unwrap_or(unknown),
        Op::ExtractElement => *a,
        Op::InsertElement | Op::Shuffle(_) => a.join(*b),
        _ if op.reduced().is_some_and(Op::is_min_max) => *a,
        _ if matches!(op.reduced(), Some(Op::And | Op::Or)) => bits(a.zeros, a.ones),
        _ => unknown,
    }
}

fn sum(a: &Facts, b: &Facts, subtract: bool) -> Facts {
    let width = a.width;
    // a - b is a + !b + 1.
    let (b_zeros, b_ones, b_range) = if subtract {
        (b.ones, b.zeros, b.range.negated(width))
    } else {
        (b.zeros, b.ones, b.range)
    };
    let least = a.ones.wrapping_add(b_ones).wrapping_add(subtract.into());
    let most = (!a.zeros).wrapping_add(!b_zeros).wrapping_add(subtract.into());
    let carry_known = !(most ^ a.zeros ^ b_zeros) | (least ^ a.ones ^ b_ones);
    let known = (a.zeros | a.ones) & (b_zeros | b_ones) & carry_known;
    let Range { low, high } = a.range.plus(b_range, width);
    Facts::with_bits(!least & known, least & known, width)
        .narrowed(Facts::in_range(low, high, width))
}

fn product(flags: Flags, a: &Facts, b: &Facts) -> Facts {
    let (width, top) = (a.width, mask(a.width));
    let low_known =
        mask((a.zeros | a.ones).trailing_ones().min((b.zeros | b.ones).trailing_ones()));
    let low = a.ones.wrapping_mul(b.ones);
    let low_zeros = mask(a.zeros.trailing_ones() + b.zeros.trailing_ones());
    let mut facts = Facts::with_bits(!low & low_known | low_zeros, low & low_known, width);
    if flags.contains(Flags::NUW) || overflows(Checked::UMul, a, b) == Some(false) {
        let bound = |x: u128, y: u128| x.saturating_mul(y).min(top);
        let (low, high) = (bound(a.umin(), b.umin()), bound(a.umax(), b.umax()));
        facts = facts.narrowed(Facts::in_range(low, high, width));
    }
    if flags.contains(Flags::NSW) || overflows(Checked::SMul, a, b) == Some(false) {
        let clamp = |value: i128| value.clamp(signed(sign_bit(width), width), (top >> 1) as i128);
        let corners =
            [a.smin(), a.smax()].map(|x| [b.smin(), b.smax()].map(|y| clamp(x.saturating_mul(y))));
        if let Some((least, most)) = corners.into_iter().flatten().minmax().into_option() {
            facts = facts.narrowed(Facts::in_range(least as u128, most as u128, width));
        }
    }
    facts
}

fn shifted(op: Op, flags: Flags, a: &Facts, amount: &Facts) -> Facts {
    let width = a.width;
    let most = largest_shift(amount);
    let least = amount.umin().min(most.into()) as u32;
    let range =
        match op {
            Op::LShr => Facts::in_range(a.umin() >> most, a.umax() >> least, width),
            Op::AShr => {
                let low = (a.smin() >> least).min(a.smin() >> most);
                let high = (a.smax() >> least).max(a.smax() >> most);
                Facts::in_range(low as u128, high as u128, width)
            }
            _ => {
                // A factor of the sign bit is negative, so the shift's `nsw` is not the product's.
                let flags = if most + 1 == width { flags - Flags::NSW } else { flags };
                let factor = Facts::in_range(1 << least, 1 << most, width)
                    .narrowed(Facts::with_bits(mask(least), 0, width));
                product(flags, a, &factor)
            }
        };
    if least != most {
        return range;
    }
    let (zeros, ones) = match op {
        Op::Shl => (a.zeros << most | mask(most), a.ones << most),
        Op::LShr => (a.zeros >> most | !mask(width - most), a.ones >> most),
        _ => ((signed(a.zeros, width) >> most) as u128, (signed(a.ones, width) >> most) as u128),
    };
    range.narrowed(Facts::with_bits(zeros, ones, width))
}
