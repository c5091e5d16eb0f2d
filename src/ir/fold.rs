//! Constant folding: what an op gives on constants, lane by lane.

use smallvec::SmallVec;

use super::eval::{self, Outcome, mask};
use super::{Flags, FloatKind, Op, Scalar, Type, float};

type Lanes = SmallVec<[Op; 16]>;

/// The constant that an op equals, whose first operand has the type `from`. `None` if that cannot be
/// told: an undef is read, the behaviour is undefined, or an operand is no number.
pub fn fold(op: Op, flags: Flags, args: &[Op], from: Type, to: Type) -> Option<Op> {
    let is_number = |lane: &Op| lane.is_open() || lane.bits().is_some();
    args.iter().flat_map(Op::lanes).all(is_number).then_some(())?;
    let place = |index: Op| Some(index.as_int()?).filter(|&it| it < from.lanes.into());
    let lanes = |count: u32, lane: &dyn Fn(usize) -> Option<Op>| {
        Some(Op::of_lanes(&(0..count as usize).map(lane).collect::<Option<Lanes>>()?))
    };
    match op {
        Op::ExtractElement if from.is_vector() => Some(args[0].lane(place(args[1])? as usize)),
        Op::InsertElement if !to.is_ptr() => {
            let place = place(args[2])? as usize;
            lanes(to.lane_count(), &|at| Some(if at == place { args[1] } else { args[0].lane(at) }))
        }
        Op::Shuffle([]) => Some(args[0]),
        Op::Shuffle(places) if !to.is_ptr() => {
            let count = from.lane_count();
            let pick = |it: u32| args[(it / count) as usize].lane((it % count) as usize);
            lanes(to.lane_count(), &|at| Some(places[at].map_or(Op::Poison, pick)))
        }
        _ if !op.is_lanewise() => None,
        _ if args.iter().any(|arg| matches!(arg, Op::Vector(_))) => lanes(to.lane_count(), &|at| {
            let operands: Lanes = args.iter().map(|arg| arg.lane(at)).collect();
            fold_lane(op, flags, &operands, from.lane(), to.lane())
        }),
        _ => fold_lane(op, flags, args, from.lane(), to.lane()),
    }
}

fn fold_lane(op: Op, flags: Flags, args: &[Op], from: Type, to: Type) -> Option<Op> {
    if args[0] == Op::Poison || (op.propagates_poison() && args.contains(&Op::Poison)) {
        return Some(Op::Poison);
    }
    if op == Op::Select {
        return Some(args[2 - args[0].as_int()? as usize]).filter(|_| flags.is_empty());
    }
    if op.is_on_floats() {
        return fold_floats(op, flags, args, from, to);
    }
    let values = args.iter().map(|arg| arg.as_int()).collect::<Option<SmallVec<[u128; 3]>>>()?;
    Some(match eval::evaluate(op, flags, &values, from.lane_bits(), to.int_width()?)? {
        Outcome::Value(value) => Op::int(value),
        Outcome::Poison => Op::Poison,
    })
}

/// Denormals are left alone, since the function may flush them.
fn fold_floats(op: Op, flags: Flags, args: &[Op], from: Type, to: Type) -> Option<Op> {
    let args = args.iter().map(|arg| arg.bits()).collect::<Option<SmallVec<[u128; 2]>>>()?;
    let Outcome::Value(result) = float::evaluate(op, &args, from, to)? else {
        return Some(Op::Poison);
    };
    let mut all = args.iter().map(|&bits| (from, bits)).chain([(to, result)]);
    let is_excluded = |(ty, bits): (Type, u128)| {
        let Scalar::Float(kind) = ty.scalar else {
            return flags.contains(Flags::NNEG) && bits & eval::sign_bit(ty.lane_bits()) != 0;
        };
        (flags.contains(Flags::NNAN) && kind.value(bits).is_nan())
            || (flags.contains(Flags::NINF) && kind.value(bits).is_infinite())
    };
    if all.clone().any(is_excluded) {
        return Some(Op::Poison);
    }
    (!all.any(|(ty, bits)| ty.is_denormal(bits as u64))).then_some(())?;
    // The preferred NaN is right whatever the operands are.
    let is_nan = |kind: FloatKind| op.may_vary(Flags::NONE) && kind.value(result).is_nan();
    Some(match to.scalar {
        Scalar::Float(kind) if is_nan(kind) => {
            Op::number(mask(kind.bits() - 1) & !mask(kind.fraction_bits() - 1), to)
        }
        _ => Op::number(result, to),
    })
}

/// The same bits as another type, whose lanes lie as they would in memory.
pub fn bitcast(constant: Op, from: Type, to: Type, is_big_endian: bool) -> Option<Op> {
    let (old, new) = (from.lane_bits() as usize, to.lane_bits() as usize);
    let in_order = |at: usize, ty: Type| match is_big_endian {
        true => ty.lane_count() as usize - 1 - at,
        false => at,
    };
    let lane = |at: usize| {
        let (low, mut bits) = (in_order(at, to) * new, 0);
        for place in low / old..=(low + new - 1) / old {
            let part = constant.lane(in_order(place, from));
            let Some(part) = part.bits() else { return (part == Op::Poison).then_some(part) };
            let start = place * old;
            bits |= if start < low { part >> (low - start) } else { part << (start - low) };
        }
        Some(Op::number(bits & mask(new as u32), to))
    };
    (to.is_int() || to.is_float()).then_some(())?;
    Some(Op::of_lanes(&(0..to.lane_count() as usize).map(lane).collect::<Option<Lanes>>()?))
}
