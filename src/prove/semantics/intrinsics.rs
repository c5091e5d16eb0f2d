//! The intrinsics without effects that are no op of their own.

use super::integer::{self, Computed};
use super::{Evaluation, Lane, Lanes, Semantics};
use crate::ir::{Flags, Inst, Op};
use crate::prove::smt::{Kind, Term};

#[derive(Clone, Copy)]
pub enum Intrinsic {
    /// `expect` and the like, which give their first operand.
    Identity,
    PointerMask,
    FloatClass,
    SaturatingShift {
        signed: bool,
    },
    Reduce(Op),
    /// A lane that is masked off, or past the explicit length, is poison.
    Predicated(Op),
    Steps,
    Reverse,
    Interleave,
    Deinterleave,
    Extract,
    Insert,
}

impl Semantics<'_> {
    /// What an instruction is, if it calls one of these on types that are understood.
    pub fn intrinsic(self, inst: &Inst) -> Option<Intrinsic> {
        use Intrinsic::*;
        let function = self.function();
        let name = match inst.op {
            Op::Pure(id) => &function.tables.pure_ops[id].name,
            Op::Effect(op) => function.tables.effect(op).intrinsic.as_ref()?,
            _ => return None,
        };
        let types = inst.args.iter().map(|&arg| function[arg].ty).chain([inst.ty]);
        if types.flat_map(|ty| self.lane_types(ty)).any(|ty| ty.is_opaque()) {
            return None;
        }
        let binary = |name| Op::named(name).filter(|op| (Op::Add..=Op::SMax).contains(op));
        Some(match name.strip_prefix("llvm.")? {
            "expect" | "expect.with.probability" | "ssa.copy" => Identity,
            "ptrmask" => PointerMask,
            "is.fpclass" => FloatClass,
            "sshl.sat" => SaturatingShift { signed: true },
            "ushl.sat" => SaturatingShift { signed: false },
            "stepvector" => Steps,
            "vector.reverse" => Reverse,
            "vector.extract" => Extract,
            "vector.insert" => Insert,
            name if name.starts_with("vector.interleave") => Interleave,
            name if name.starts_with("vector.deinterleave") => Deinterleave,
            name => match name.strip_prefix("vp.") {
                Some(op) => Predicated(binary(op)?),
                None => Reduce(binary(name.strip_prefix("vector.reduce.")?)?),
            },
        })
    }
}

impl Evaluation<'_> {
    /// `args` may end with the callee.
    pub(super) fn intrinsic(&mut self, inst: &Inst, args: &[Lanes]) -> Option<Lanes> {
        let (sem, t, first) = (self.sem, self.sem.t, &args[0]);
        let kind = sem.intrinsic(inst)?;
        let types = sem.lane_types(inst.ty);
        let (count, poison) = (types.len(), |at: usize| Lane::poison(t, types[at]));
        let immediate = |slot: usize| t.value(args[slot][0].bits).unwrap_or_default();
        let combine = |op, a: Lane, b: Lane| {
            let own = integer::compute(t, op, Flags::NONE, &[a.bits, b.bits], t.width(a.bits))?;
            Some(Lane::derive(t, &[a, b], own.bits).poisoned_if(t, own.poison))
        };
        let mut lane = |at: usize| {
            Some(match kind {
                Intrinsic::Identity => first[at],
                Intrinsic::PointerMask => {
                    Lane { object: first[at].object, ..combine(Op::And, first[at], args[1][at])? }
                }
                Intrinsic::FloatClass => {
                    let ty = sem.function()[inst.args[0]].ty.lane();
                    Lane::derive(t, &[first[at]], sem.is_in_classes(first[at], ty, immediate(1)))
                }
                Intrinsic::SaturatingShift { signed } => {
                    let (a, amount) = (first[at].bits, args[1][at].bits);
                    let shifted = combine(Op::Shl, first[at], args[1][at])?;
                    let back = t.binary(
                        if signed { Kind::AShr } else { Kind::LShr },
                        shifted.bits,
                        amount,
                    );
                    let least = t.like(a, 1 << (t.width(a) - 1));
                    let limit = if signed {
                        t.ite(t.sign(a), least, t.not(least))
                    } else {
                        t.like(a, u128::MAX)
                    };
                    Lane { bits: t.ite(t.eq(back, a), shifted.bits, limit), ..shifted }
                }
                Intrinsic::Reduce(op) => {
                    first[1..].iter().try_fold(first[0], |a, &b| combine(op, a, b))?
                }
                Intrinsic::Predicated(op) => {
                    let (a, b, mask, length) = (first[at], args[1][at], args[2][at], args[3][0]);
                    let is_before = t.less(false, t.like(length.bits, at as u128), length.bits);
                    let is_unsure = t.or(mask.poison, length.poison);
                    let is_off = t.not(t.and(mask.bits, is_before));
                    let too_long = t.less(false, t.like(length.bits, count as u128), length.bits);
                    let mut undefined = t.or(too_long, length.poison);
                    if op.is_division() {
                        let [a, b] = [a, b].map(|it| Computed { bits: it.bits, poison: it.poison });
                        let traps = integer::division_traps(t, op, a, b);
                        undefined = t.or(undefined, t.and(t.or(is_unsure, t.not(is_off)), traps));
                    }
                    self.undefined = t.or(self.undefined, undefined);
                    self.inexact |= t.or(is_unsure, too_long) != Term::FALSE && op.is_division();
                    combine(op, a, b)?.poisoned_if(t, t.or(is_off, is_unsure))
                }
                Intrinsic::Steps => Lane::of(t.constant(at as u128, inst.ty.lane_bits())),
                Intrinsic::Reverse => first[count - 1 - at],
                Intrinsic::Interleave => {
                    let ways = count / first.len();
                    args[at % ways][at / ways]
                }
                Intrinsic::Deinterleave => {
                    let ways = sem.function().tables.field_count(inst.ty) as usize;
                    first[at % (count / ways) * ways + at / (count / ways)]
                }
                Intrinsic::Extract => {
                    first.get(at + immediate(1) as usize).copied().unwrap_or_else(|| poison(at))
                }
                Intrinsic::Insert => {
                    *args[1].get(at.wrapping_sub(immediate(2) as usize)).unwrap_or(&first[at])
                }
            })
        };
        (0..count).map(&mut lane).collect()
    }
}
