//! Memory as a list of changes to unknown bytes.

use crate::ir::Type;
use crate::prove::meaning::{Lane, Lanes, Meaning, OBJECT_BITS};
use crate::prove::smt::{Term, Terms};

/// All address spaces are taken to be views of one memory.
const ADDRESS_BITS: u32 = 64;

/// Two readings of one byte, which differ only if it is undef.
pub type Byte = [Lane; 2];

#[derive(Clone, Copy)]
pub enum Change {
    Write {
        address: Term,
        byte: Byte,
    },
    /// The effect with this number may have changed everything.
    Clobber(Term),
}

/// Each change with the condition under which it is made, in order.
#[derive(Clone, Default)]
pub struct Memory(pub Vec<(Term, Change)>);

impl Memory {
    pub fn read(&self, t: &Terms, address: Term) -> Byte {
        let unknown = |key: &[Term]| {
            let lane = Lane {
                poison: t.unknown("poison in memory", key, 1),
                object: t.unknown("object in memory", key, OBJECT_BITS),
                ..Lane::of(t, t.unknown("memory", key, 8))
            };
            [lane; 2]
        };
        self.0.iter().fold(unknown(&[address]), |old, &(condition, change)| {
            let (hit, new) = match change {
                Change::Write { address: written, byte } => (t.eq(address, written), byte),
                Change::Clobber(effect) => (Term::TRUE, unknown(&[address, effect])),
            };
            [0, 1].map(|reading| Lane::choose(t, t.and(condition, hit), new[reading], old[reading]))
        })
    }

    /// Whether an object has not been freed.
    pub fn is_alive(&self, t: &Terms, object: Term) -> Term {
        t.all(self.0.iter().filter_map(|&(condition, change)| match change {
            Change::Clobber(effect) => {
                Some(t.not(t.and(condition, t.unknown("frees", &[object, effect], 1))))
            }
            Change::Write { .. } => None,
        }))
    }

    /// Whether `other` may replace this memory, if both have had the same effects.
    pub fn is_refined_by(&self, t: &Terms, other: &Self) -> Term {
        let mut addresses: Vec<Term> = self.addresses().chain(other.addresses()).collect();
        addresses.sort_unstable();
        addresses.dedup();
        t.all(addresses.into_iter().flat_map(|address| {
            let (ours, theirs) = (self.read(t, address), other.read(t, address));
            [0, 1].map(|reading| ours[reading].is_refined_by(t, theirs[reading]))
        }))
    }

    fn addresses(&self) -> impl Iterator<Item = Term> {
        self.0.iter().filter_map(|change| match change.1 {
            Change::Write { address, .. } => Some(address),
            Change::Clobber(_) => None,
        })
    }
}

/// The place of one byte of an access.
pub fn address(t: &Terms, pointer: Lane, offset: usize) -> Term {
    let bits = t.add(pointer.bits, t.like(pointer.bits, offset as u128));
    t.resize(false, bits, ADDRESS_BITS)
}

/// The bytes of a scalar or a vector; `None` for the types whose layout is not known here.
pub fn size_of(ty: Type) -> Option<usize> {
    let packed = ty.lane_bits() > 0 && (!ty.is_vector() || ty.lane_bits().is_multiple_of(8));
    packed.then(|| ty.total_bits().div_ceil(8) as usize)
}

pub fn to_bytes(meaning: Meaning, lanes: &[Lane]) -> Vec<Lane> {
    let t = meaning.t;
    let bytes = |lane: &Lane| {
        let bits = t.resize(false, lane.bits, t.width(lane.bits).next_multiple_of(8));
        let object = t.resize(false, lane.object, OBJECT_BITS);
        meaning
            .regroup(&[Lane { bits, ..*lane }], 8)
            .into_iter()
            .map(move |byte| Lane { object, ..byte })
    };
    lanes.iter().flat_map(bytes).collect()
}

pub fn from_bytes(meaning: Meaning, bytes: &[Lane], ty: Type) -> Lanes {
    let (t, width) = (meaning.t, ty.lane_bits());
    let lane = |bytes: &[Lane]| {
        let whole = meaning.regroup(bytes, width.next_multiple_of(8))[0];
        let object = if ty.is_ptr() { bytes[0].object } else { Term::FALSE };
        Lane { bits: t.resize(false, whole.bits, width), object, ..whole }
    };
    bytes.chunks(width.div_ceil(8) as usize).map(lane).collect()
}
