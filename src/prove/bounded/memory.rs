//! Memory as a list of changes to unknown bytes.

use rustc_hash::FxHashMap;

use super::compare::Aim;
use super::inputs::{Reading, World};
use crate::ir::Type;
use crate::prove::meaning::{Lane, Lanes, Meaning, OBJECT_BITS};
use crate::prove::smt::{Term, Terms};

const ADDRESS_BITS: u32 = 64;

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
    pub world: World,
    /// Each change with the condition under which it is made, in order.
    pub changes: Vec<(Term, Change)>,
    /// The variables in what has been written that stand for undef, and that each load chooses anew.
    pub undefs: Vec<Term>,
}

impl Memory {
    pub fn read(&self, reading: &mut Reading, address: Term) -> Lane {
        let t = reading.t;
        let like = Lane { object: t.constant(0, OBJECT_BITS), ..Lane::of(t.constant(0, 8)) };
        let first = reading.input(self.world.inputs, "memory", &[address], like);
        self.changes.iter().fold(first, |old, &(condition, change)| {
            let (hit, new) = match change {
                Change::Write { address: written, byte } => (t.eq(address, written), byte),
                Change::Clobber(effect) => {
                    let key = [address, effect];
                    (Term::TRUE, reading.input(self.world.clobbered, "memory", &key, like))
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
        let mut addresses: Vec<Term> = self.addresses().chain(other.addresses()).collect();
        addresses.sort_unstable();
        addresses.dedup();
        let bytes = |memory: &Self| {
            let mut reading = Reading::new(t);
            let anew: Vec<(Term, Term)> =
                memory.undefs.iter().map(|&old| (old, t.fresh(t.width(old)))).collect();
            let map: FxHashMap<Term, Term> = anew.iter().copied().collect();
            let mut byte =
                |&at: &Term| memory.read(&mut reading, at).map(|it| t.substitute(it, &map));
            let bytes: Vec<Lane> = addresses.iter().map(&mut byte).collect();
            (
                bytes,
                reading
                    .picks
                    .into_iter()
                    .chain(anew.into_iter().map(|pair| pair.1))
                    .collect::<Vec<_>>(),
            )
        };
        // Only a second reading shows whether a byte is undef.
        let mut conditions = Vec::new();
        for _ in 0..2 {
            let ((ours, picks), (theirs, _)) = (bytes(self), bytes(other));
            choices.extend(picks);
            conditions.extend(ours.into_iter().zip(theirs).map(|(ours, mut theirs)| {
                // It is not settled what a pointer may access that was written as a number.
                if aim == Aim::Refute {
                    let is_number = t.or(t.is(ours.object, 0), t.sign(ours.object));
                    theirs.object = t.ite(is_number, ours.object, theirs.object);
                }
                ours.is_refined_by(t, theirs)
            }));
        }
        t.all(conditions)
    }

    fn addresses(&self) -> impl Iterator<Item = Term> {
        self.changes.iter().filter_map(|change| match change.1 {
            Change::Write { address, .. } => Some(address),
            Change::Clobber(_) => None,
        })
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

/// What the bytes of a number have for an object. An integer that does not fill its bytes may be
/// loaded only as it was stored, so its bytes tell its width.
pub fn mark_of(t: &Terms, ty: Type) -> Term {
    let width = ty.lane_bits();
    let mark = if width.is_multiple_of(8) { 0 } else { 1 << (OBJECT_BITS - 1) | width };
    t.constant(mark.into(), OBJECT_BITS)
}

/// `padding` fills the last byte of an integer, where that takes any.
pub fn to_bytes(meaning: Meaning, lanes: &[Lane], ty: Type, padding: Option<Term>) -> Vec<Lane> {
    let t = meaning.t;
    let bytes = |lane: &Lane| {
        let bits = padding.map_or(lane.bits, |padding| t.concat(padding, lane.bits));
        let object = if ty.is_ptr() { lane.object } else { mark_of(t, ty) };
        let bytes = meaning.regroup(&[Lane { bits, ..*lane }], 8);
        bytes.into_iter().map(move |byte| Lane { object, ..byte })
    };
    lanes.iter().flat_map(bytes).collect()
}

pub fn from_bytes(meaning: Meaning, bytes: &[Lane], ty: Type) -> Lanes {
    let (t, width) = (meaning.t, ty.lane_bits());
    let lane = |bytes: &[Lane]| {
        let objects: Vec<Term> = bytes.iter().map(|byte| byte.object).collect();
        let all_are = |wanted| t.all(objects.iter().map(|&object| t.eq(object, wanted)));
        let whole = meaning.regroup(bytes, width.next_multiple_of(8))[0];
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
