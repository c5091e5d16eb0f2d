//! Checks every transfer function against every value that its inputs admit, at small widths.

use super::*;
use crate::ir::eval::{self, Outcome};
use crate::ir::{Checked, Flags, Pred};

/// Every pattern of known bits and every range; with `combined`, every pair of them too.
fn all_facts(width: u32, combined: bool) -> Vec<Facts> {
    let pairs = || (0..=mask(width)).flat_map(move |a| (0..=mask(width)).map(move |b| (a, b)));
    let bits: Vec<_> = pairs()
        .filter(|(zeros, ones)| zeros & ones == 0)
        .map(|(z, o)| Facts::with_bits(z, o, width))
        .collect();
    let ranges: Vec<_> = pairs().map(|(low, high)| Facts::in_range(low, high, width)).collect();
    let mut all = [&bits[..], &ranges[..]].concat();
    if combined {
        all.extend(
            bits.iter().flat_map(|bits| ranges.iter().filter_map(|range| bits.meet(*range))),
        );
    }
    all.sort_by_key(|facts| (facts.zeros, facts.ones, facts.range.low, facts.range.high));
    all.dedup();
    all.into_iter().map(|facts| Facts { not_poison: true, not_undef: true, ..facts }).collect()
}

fn admitted(facts: &Facts) -> Vec<u128> {
    (0..=mask(facts.width)).filter(|&value| facts.admits(value)).collect()
}

fn with_flags(ops: &[Op], flags: Flags) -> Vec<(Op, Flags)> {
    let subsets =
        (0..=flags.bits()).filter_map(Flags::from_bits).filter(|subset| flags.contains(*subset));
    subsets.flat_map(|subset| ops.iter().map(move |&op| (op, subset))).collect()
}

fn check(op: Op, flags: Flags, args: &[Facts], width: u32) {
    let result = transfer(op, flags, Type::int(width), args);
    let kept = kept_promises(op, width, args);
    let seconds = args.get(1).map_or(vec![0], admitted);
    for a in admitted(&args[0]) {
        for &b in &seconds {
            let values = &[a, b][..args.len()];
            let outcome = eval::evaluate(op, flags, values, args[0].width, width);
            let case = || format!("{op:?} {flags:?} of {values:?} from {args:?}: {result:?}");
            assert_eq!(
                eval::evaluate(op, flags | kept, values, args[0].width, width),
                outcome,
                "{}",
                case()
            );
            match outcome {
                Some(Outcome::Value(value)) => assert!(result.admits(value), "{}", case()),
                Some(Outcome::Poison) => assert!(!result.not_poison, "{}", case()),
                None => assert!(op.is_division()),
            }
        }
    }
}

fn check_backward(op: Op, flags: Flags, args: &[Facts], result: &Facts) {
    for index in 0..args.len() {
        let Some(narrowed) = narrow_operand(op, flags, result, args, index) else { continue };
        for a in admitted(&args[0]) {
            for b in args.get(1).map_or(vec![0], admitted) {
                let values = &[a, b][..args.len()];
                if let Some(Outcome::Value(value)) =
                    eval::evaluate(op, flags, values, args[0].width, result.width)
                {
                    let sound = !result.admits(value) || narrowed.admits(values[index]);
                    assert!(
                        sound,
                        "{op:?} {flags:?} of {values:?}, operand {index}, from {result:?}: {narrowed:?}"
                    );
                }
            }
        }
    }
}

fn binary_ops(width: u32) -> Vec<(Op, Flags, u32)> {
    use Op::*;
    let same_width = [
        with_flags(&[Add, Sub, Mul, Shl], Flags::NUW | Flags::NSW),
        with_flags(&[UDiv, SDiv, LShr, AShr], Flags::EXACT),
        with_flags(&[Or], Flags::DISJOINT),
        with_flags(
            &[URem, SRem, And, Xor, UMin, UMax, SMin, SMax, UAddSat, USubSat, SAddSat, SSubSat],
            Flags::NONE,
        ),
    ];
    let compares = with_flags(&Pred::ALL.map(ICmp), Flags::SAMESIGN)
        .into_iter()
        .map(|(op, flags)| (op, flags, 1));
    let three_way = [UCmp, SCmp].map(|op| (op, Flags::NONE, 2));
    same_width
        .concat()
        .into_iter()
        .map(|(op, flags)| (op, flags, width))
        .chain(compares)
        .chain(three_way)
        .collect()
}

#[test]
fn binary_ops_are_sound() {
    for width in 1..=3 {
        let all = all_facts(width, true);
        for (op, flags, result_width) in binary_ops(width) {
            all.iter()
                .for_each(|a| all.iter().for_each(|b| check(op, flags, &[*a, *b], result_width)));
        }
    }
}

#[test]
fn unary_ops_and_casts_are_sound() {
    for width in 1..=4 {
        for a in all_facts(width, true) {
            let counts = with_flags(&[Op::Abs, Op::Ctlz, Op::Cttz], Flags::EDGE_POISON);
            for (op, flags) in
                counts.into_iter().chain(with_flags(&[Op::Ctpop, Op::BitReverse], Flags::NONE))
            {
                check(op, flags, &[a], width);
            }
            for other in (1..=6).filter(|&other| other != width) {
                let casts = match other < width {
                    true => with_flags(&[Op::Trunc], Flags::NUW | Flags::NSW),
                    false => vec![
                        (Op::ZExt, Flags::NONE),
                        (Op::ZExt, Flags::NNEG),
                        (Op::SExt, Flags::NONE),
                    ],
                };
                for (op, flags) in casts {
                    check(op, flags, &[a], other);
                    if width.max(other) <= 3 {
                        all_facts(other, false)
                            .iter()
                            .for_each(|result| check_backward(op, flags, &[a], result));
                    }
                }
            }
        }
    }
}

#[test]
fn operands_are_narrowed_soundly() {
    for width in 1..=3 {
        let (all, unknown) = (all_facts(width, false), Facts::unknown(width));
        for (op, flags, result_width) in binary_ops(width) {
            for result in all_facts(result_width, false) {
                for &known in &all {
                    check_backward(op, flags, &[unknown, known], &result);
                    check_backward(op, flags, &[known, unknown], &result);
                }
            }
        }
    }
}

#[test]
fn overflow_meet_and_join_are_sound() {
    use Checked::*;
    let all = all_facts(3, true);
    for (a, b) in all.iter().flat_map(|a| all.iter().map(move |b| (a, b))) {
        for value in 0..8 {
            assert!(
                !(a.admits(value) || b.admits(value)) || a.join(*b).admits(value),
                "{a:?} {b:?}"
            );
            assert!(
                !(a.admits(value) && b.admits(value))
                    || a.meet(*b).is_some_and(|both| both.admits(value))
            );
        }
        for kind in [UAdd, SAdd, USub, SSub, UMul, SMul] {
            let Some(always) = overflows(kind, a, b) else { continue };
            for x in admitted(a) {
                assert!(
                    admitted(b).iter().all(|&y| eval::overflows(kind, x, y, 3) == always),
                    "{kind:?} {a:?} {b:?}"
                );
            }
        }
    }
}

#[test]
fn the_widest_integers_do_not_overflow_the_analysis() {
    let corners = [0, 1, 2, 127, 128, sign_bit(128) - 1, sign_bit(128), u128::MAX - 1, u128::MAX];
    let ranges: Vec<_> = corners
        .iter()
        .flat_map(|&low| corners.map(|high| Facts::in_range(low, high, 128)))
        .collect();
    for (op, flags, width) in binary_ops(128) {
        for (a, b) in ranges.iter().flat_map(|a| ranges.iter().map(move |b| (a, b))) {
            let result = transfer(op, flags, Type::int(width), &[*a, *b]);
            for values in [[a.range.low, b.range.high], [a.range.high, b.range.low]] {
                if let Some(Outcome::Value(value)) = eval::evaluate(op, flags, &values, 128, width)
                {
                    assert!(result.admits(value), "{op:?} {flags:?} {values:?}");
                }
            }
        }
    }
}
