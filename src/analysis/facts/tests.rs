//! Checks every transfer function against every value that its inputs admit, at small widths.

use itertools::{Itertools, iproduct};

use super::*;
use crate::ir::eval::{self, Outcome};
use crate::ir::{Checked, Flags, Pred};
use crate::rules::spelling::allowed_flags;

/// Every pattern of known bits and every range; with `combined`, every pair of them too.
fn all_facts(width: u32, combined: bool) -> Vec<Facts> {
    let pairs = || iproduct!(0..=mask(width), 0..=mask(width));
    let disjoint = pairs().filter(|(zeros, ones)| zeros & ones == 0);
    let bits = disjoint.map(|(zeros, ones)| Facts::with_bits(zeros, ones, width)).collect_vec();
    let ranges: Vec<_> = pairs().map(|(low, high)| Facts::in_range(low, high, width)).collect();
    let mut all = [&bits[..], &ranges[..]].concat();
    if combined {
        all.extend(iproduct!(&bits, &ranges).filter_map(|(bits, range)| bits.meet(*range)));
    }
    all.sort_by_key(|facts| (facts.zeros, facts.ones, facts.range.low, facts.range.high));
    all.dedup();
    all.into_iter().map(Facts::well_defined).collect()
}

fn admitted(facts: &Facts) -> Vec<u128> {
    (0..=mask(facts.width)).filter(|&value| facts.admits(value)).collect()
}

/// Each choice of operands that the facts admit. An op of one operand ignores the second.
fn operands(args: &[Facts]) -> impl Iterator<Item = [u128; 2]> {
    iproduct!(admitted(&args[0]), args.get(1).map_or(vec![0], admitted)).map(Into::into)
}

/// Each op, with each set of the flags that it may have, and with the width of its result.
fn with_flags(ops: &[Op], width: u32) -> Vec<(Op, Flags, u32)> {
    let subsets = |op| allowed_flags(op).iter().powerset().map(Flags::from_iter);
    ops.iter().flat_map(|&op| subsets(op).map(move |flags| (op, flags, width))).collect()
}

fn check((op, flags, width): (Op, Flags, u32), args: &[Facts]) {
    let result = transfer(op, flags, Type::int(width), args);
    let kept = kept_promises(op, width, args);
    for values in operands(args) {
        let evaluate = |flags| eval::evaluate(op, flags, &values, args[0].width, width);
        let (outcome, case) = (evaluate(flags), (op, flags, values, args, &result));
        assert_eq!(evaluate(flags | kept), outcome, "{case:?}");
        match outcome {
            Some(Outcome::Value(value)) => assert!(result.admits(value), "{case:?}"),
            Some(Outcome::Poison) => assert!(!result.not_poison, "{case:?}"),
            None => assert!(op.is_division()),
        }
    }
}

fn check_backward((op, flags, width): (Op, Flags, u32), args: &[Facts], result: &Facts) {
    for index in 0..args.len() {
        let Some(narrowed) = narrow_operand(op, flags, result, args, index) else { continue };
        for values in operands(args) {
            let outcome = eval::evaluate(op, flags, &values, args[0].width, width);
            if matches!(outcome, Some(Outcome::Value(value)) if result.admits(value)) {
                let case = (op, flags, values, index, result, &narrowed);
                assert!(narrowed.admits(values[index]), "{case:?}");
            }
        }
    }
}

fn binary_ops(width: u32) -> Vec<(Op, Flags, u32)> {
    let ops =
        Op::all_named().map(|entry| entry.1).filter(|op| (Op::Add..=Op::SSubSat).contains(op));
    let (same_width, compares) = (ops.collect_vec(), Pred::ALL.map(Op::ICmp));
    assert_eq!(same_width.len(), 21);
    [with_flags(&same_width, width), with_flags(&compares, 1), with_flags(&[Op::UCmp, Op::SCmp], 2)]
        .concat()
}

#[test]
fn binary_ops_are_sound() {
    for width in 1..=3 {
        let all = all_facts(width, true);
        iproduct!(binary_ops(width), &all, &all).for_each(|(op, a, b)| check(op, &[*a, *b]));
    }
}

#[test]
fn unary_ops_and_casts_are_sound() {
    for a in (1..=4).flat_map(|width| all_facts(width, true)) {
        let unary = [Op::Abs, Op::Ctlz, Op::Cttz, Op::Ctpop, Op::BitReverse];
        with_flags(&unary, a.width).into_iter().for_each(|op| check(op, &[a]));
        for to in (1..=6).filter(|&to| to != a.width) {
            for cast in
                with_flags(if to < a.width { &[Op::Trunc] } else { &[Op::ZExt, Op::SExt] }, to)
            {
                check(cast, &[a]);
                if a.width.max(to) <= 3 {
                    all_facts(to, false).iter().for_each(|it| check_backward(cast, &[a], it));
                }
            }
        }
    }
}

#[test]
fn operands_are_narrowed_soundly() {
    for width in 1..=3 {
        let (all, unknown) = (all_facts(width, false), Facts::unknown(width));
        for op in binary_ops(width) {
            for (result, &known) in iproduct!(all_facts(op.2, false), &all) {
                check_backward(op, &[unknown, known], &result);
                check_backward(op, &[known, unknown], &result);
            }
        }
    }
}

#[test]
fn overflow_meet_and_join_are_sound() {
    use Checked::*;
    let all = all_facts(3, true);
    for (&a, &b) in iproduct!(&all, &all) {
        for value in admitted(&a) {
            assert!(a.join(b).admits(value) && b.join(a).admits(value), "{a:?} {b:?}");
            assert!(!b.admits(value) || a.meet(b).is_some_and(|both| both.admits(value)));
        }
        for kind in [UAdd, SAdd, USub, SSub, UMul, SMul] {
            let Some(always) = overflows(kind, &a, &b) else { continue };
            let agrees = |[x, y]: [u128; 2]| eval::overflows(kind, x, y, 3) == always;
            assert!(operands(&[a, b]).all(agrees), "{kind:?} {a:?} {b:?}");
        }
    }
}

#[test]
fn the_widest_integers_do_not_overflow_the_analysis() {
    let corners = [0, 1, 2, 127, 128, sign_bit(128) - 1, sign_bit(128), u128::MAX - 1, u128::MAX];
    let ranges = iproduct!(corners, corners).map(|(low, high)| Facts::in_range(low, high, 128));
    for ((op, flags, width), a, b) in iproduct!(binary_ops(128), ranges.clone(), ranges) {
        let result = transfer(op, flags, Type::int(width), &[a, b]);
        for values in [[a.range.low, b.range.high], [a.range.high, b.range.low]] {
            if let Some(Outcome::Value(value)) = eval::evaluate(op, flags, &values, 128, width) {
                assert!(result.admits(value), "{op:?} {flags:?} {values:?}");
            }
        }
    }
}

/// Every range between two of the singles at which something changes, with those that it admits.
fn float_facts() -> Vec<(Facts, Vec<u128>)> {
    let marks = [0.0, 1e-45, 0.75, 3.0, f32::MAX, f32::INFINITY, f32::NAN];
    let marks = marks.iter().flat_map(|&it| [it, -it]).map(|it| u128::from(it.to_bits()));
    let within = |facts: Facts| marks.clone().filter(move |&it| facts.admits(float_key(it, 32)));
    iproduct!(marks.clone(), marks.clone())
        .map(|(low, high)| Facts::in_range(float_key(low, 32), float_key(high, 32), 32))
        .map(|facts| (facts.well_defined(), within(facts).collect()))
        .collect()
}

#[test]
fn float_ops_are_sound_forward_and_backward() {
    use crate::ir::{FloatKind, PureId, Scalar};
    let (all, single) = (float_facts(), Type::of(Scalar::Float(FloatKind::Single)));
    let arithmetic = [Op::FAdd, Op::FSub, Op::FMul, Op::FDiv, Op::Pure(PureId::COPYSIGN)];
    let conversions = [Op::FpToSi, Op::Pure(PureId::FPTOUI_SAT), Op::Pure(PureId::FPTOSI_SAT)];
    let ops = (arithmetic.map(|op| (op, single, 2)).into_iter())
        .chain([1, 4, 6, 8, 11, 14].map(|code| (Op::FCmp(code), Type::int(1), 2)))
        .chain(
            (0..PureId::KNOWN.len())
                .map(PureId::new)
                .filter(|id| id.is_arithmetic())
                .map(|id| (Op::Pure(id), single, 1 + usize::from(id.extremum().is_some()))),
        )
        .chain([Op::FNeg, Op::Pure(PureId::FABS)].map(|op| (op, single, 1)))
        .chain(iproduct!(conversions, [1, 8]).map(|(op, width)| (op, Type::int(width), 1)));
    for ((op, ty, arity), a) in iproduct!(ops, &all) {
        for b in all.iter().step_by(if arity == 1 { all.len() } else { 5 }) {
            let args = &[a.0, b.0][..arity];
            let result = transfer(op, Flags::NONE, ty, args);
            for values in iproduct!(&a.1, &b.1).map(|(&a, &b)| [a, b]) {
                let outcome = crate::ir::float::evaluate(op, &values[..arity], single, ty);
                let Outcome::Value(bits) = outcome.unwrap() else { continue };
                let key = if ty.is_float() { float_key(bits, 32) } else { bits };
                assert!(result.admits(key), "{op:?} {values:x?} {args:?} {result:?}");
                let exact = Facts::exactly(key, ty.lane_bits());
                for index in 0..arity {
                    let narrowed = narrow_operand(op, Flags::NONE, &exact, args, index);
                    let key = float_key(values[index], 32);
                    assert!(
                        narrowed.is_none_or(|it| it.admits(key)),
                        "{op:?} {values:x?} {args:?}"
                    );
                }
            }
        }
    }
}
