//! Memory as a list of changes to unknown bytes.

use itertools::Itertools;

use super::inputs::{InputUse, UndefModel};
use crate::ir::Type;
use crate::prove::semantics::{Lane, Lanes, OBJECT_BITS, Semantics};
use crate::prove::smt::{Term, Terms};

const ADDRESS_BITS: u32 = 64;

/// A proof must overapproximate what is not modelled, and a counterexample must keep clear of it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Aim {
    Prove,
    Refute,
}

#[derive(Clone, Copy)]
pub enum Change {
    Write {
        address: Term,
        byte: Lane,
    },
    /// The effect with this number may have changed everything.
    Clobber(Term),
}

#[derive(Clone)]
pub struct Memory {
    pub model: UndefModel,
    /// Each change with the condition under which it is made, in order.
    pub changes: Vec<(Term, Change)>,
    /// The variables in what has been written that stand for undef, and that each load chooses anew.
    pub undefs: Vec<Term>,
}

impl Memory {
    pub fn read(&self, usage: &mut InputUse, address: Term) -> Lane {
        let t = usage.t;
        let like = Lane { object: t.constant(0, OBJECT_BITS), ..Lane::of(t.constant(0, 8)) };
        let first = usage.input(self.model.inputs, "memory", &[address], like);
        self.changes.iter().fold(first, |old, &(condition, change)| {
            let (hit, new) = match change {
                Change::Write { address: written, byte } => (t.eq(address, written), byte),
                Change::Clobber(effect) => {
                    let key = [address, effect];
                    (Term::TRUE, usage.input(self.model.clobbered, "memory", &key, like))
                }
            };
            Lane::choose(t, t.and(condition, hit), new, old)
        })
    }

    /// Whether an object has not been freed.
    pub fn is_alive(&self, t: &Terms, object: Term) -> Term {
        let survives = self.changes.iter().filter_map(|&(condition, change)| match change {
            Change::Clobber(effect) => {
                Some(t.not(t.and(condition, t.unknown("frees", &[object, effect], 1))))
            }
            Change::Write { .. } => None,
        });
        t.all(survives.chain([t.unknown("alive", &[object], 1)]))
    }

    /// Whether `other` may replace this memory, if both have had the same effects. Adds the
    /// variables by which this memory is read to `choices`.
    pub fn is_refined_by(
        &self,
        t: &Terms,
        other: &Self,
        aim: Aim,
        choices: &mut Vec<Term>,
    ) -> Term {
        let written = self.changes.iter().chain(&other.changes).filter_map(|it| match it.1 {
            Change::Write { address, .. } => Some(address),
            Change::Clobber(_) => None,
        });
        let addresses: Vec<Term> = written.sorted_unstable().dedup().collect();
        let bytes = |memory: &Self| {
            let mut usage = InputUse::new(t);
            let anew = t.renew(&memory.undefs);
            let map = anew.iter().copied().collect();
            let byte = |&at: &Term| memory.read(&mut usage, at).substitute(t, &map);
            let bytes: Vec<Lane> = addresses.iter().map(byte).collect();
            (bytes, usage.undefs.into_iter().chain(anew.into_iter().map(|pair| pair.1)))
        };
        // Only a second use shows whether a byte is undef.
        let mut conditions = Vec::new();
        for _ in 0..2 {
            let ((src, undefs), (tgt, _)) = (bytes(self), bytes(other));
            choices.extend(undefs);
            conditions.extend(src.into_iter().zip(tgt).map(|(src, mut tgt)| {
                // It is not settled what a pointer may access that was written as a number.
                if aim == Aim::Refute {
                    let is_number = t.or(t.is(src.object, 0), t.sign(src.object));
                    tgt.object = t.ite(is_number, src.object, tgt.object);
                }
                src.is_refined_by(t, tgt)
            }));
        }
        t.all(conditions)
    }
}

/// The place of one byte of an access. Two address spaces may overlap in any way, or not at all.
pub fn address(t: &Terms, pointer: Lane, space: u8, offset: usize) -> Term {
    let bits = t.add(pointer.bits, t.like(pointer.bits, offset as u128));
    let address = t.resize(false, bits, ADDRESS_BITS);
    if space == 0 {
        return address;
    }
    t.add(address, t.unknown(&format!("start of space {space}"), &[], ADDRESS_BITS))
}

/// The bytes of a scalar or a vector; `None` for the types whose layout is not known here.
pub fn size_of(ty: Type) -> Option<usize> {
    let packed = ty.lane_bits() > 0 && (!ty.is_vector() || ty.lane_bits().is_multiple_of(8));
    packed.then(|| ty.total_bits().div_ceil(8) as usize)
}

/// The provenance that the bytes of a number get. An integer that does not fill its bytes may be
/// loaded only as it was stored, so its bytes tell its width.
pub fn mark_of(t: &Terms, ty: Type) -> Term {
    let width = ty.lane_bits();
    let mark = if width.is_multiple_of(8) { 0 } else { 1 << (OBJECT_BITS - 1) | width };
    t.constant(mark.into(), OBJECT_BITS)
}

/// `padding` fills the last byte of an integer, where that takes any.
pub fn to_bytes(sem: Semantics, lanes: &[Lane], ty: Type, padding: Option<Term>) -> Vec<Lane> {
    let t = sem.t;
    let bytes = |lane: &Lane| {
        let bits = padding.map_or(lane.bits, |padding| t.concat(padding, lane.bits));
        let object = if ty.is_ptr() { lane.object } else { mark_of(t, ty) };
        let bytes = sem.regroup(&[Lane { bits, ..*lane }], 8);
        bytes.into_iter().map(move |byte| Lane { object, ..byte })
    };
    lanes.iter().flat_map(bytes).collect()
}

pub fn from_bytes(sem: Semantics, bytes: &[Lane], ty: Type) -> Lanes {
    let (t, width) = (sem.t, ty.lane_bits());
    let lane = |bytes: &[Lane]| {
        let objects: Vec<Term> = bytes.iter().map(|byte| byte.object).collect();
        let all_are = |wanted| t.all(objects.iter().map(|&object| t.eq(object, wanted)));
        let whole = sem.regroup(bytes, width.next_multiple_of(8))[0];
        let lane = Lane { bits: t.resize(false, whole.bits, width), object: Term::FALSE, ..whole };
        if ty.is_ptr() {
            let mixture = t.unknown("mixture", &objects, OBJECT_BITS);
            Lane { object: t.ite(all_are(objects[0]), objects[0], mixture), ..lane }
        } else if width.is_multiple_of(8) {
            lane
        } else {
            let key = [&objects[..], &[whole.bits, whole.poison]].concat();
            let poison = t.unknown(&format!("poison of a stray i{width}"), &key, 1);
            let stray = Lane { poison, ..Lane::of(t.unknown("stray", &key, width)) };
            Lane::choose(t, all_are(mark_of(t, ty)), lane, stray)
        }
    };
    bytes.chunks(width.div_ceil(8) as usize).map(lane).collect()
}
