//! Values as bytes in memory.

use rustc_hash::FxHashMap;

use super::objects::Object;
use crate::ir::{Layout, Type};
use crate::prove::semantics::{Lane, Lanes, OBJECT_BITS, Semantics};
use crate::prove::smt::{Term, Terms};

#[derive(Clone, Copy)]
pub struct Byte {
    pub lane: Lane,
    /// It is wholly undef, as what was never written is. That needs no variable until it is loaded.
    pub is_blank: Term,
}

impl Byte {
    pub fn of(lane: Lane) -> Self {
        Self { lane, is_blank: Term::FALSE }
    }

    pub fn number(t: &Terms, bits: Term) -> Self {
        Self::of(Lane { object: t.constant(0, OBJECT_BITS), ..Lane::of(bits) })
    }

    pub fn zero(t: &Terms) -> Self {
        Self::number(t, t.constant(0, 8))
    }

    pub fn blank(t: &Terms) -> Self {
        Self { is_blank: Term::TRUE, ..Self::zero(t) }
    }

    pub fn poison(t: &Terms) -> Self {
        Self::of(Self::zero(t).lane.poisoned_if(t, Term::TRUE))
    }

    pub fn choose(t: &Terms, condition: Term, then: Self, otherwise: Self) -> Self {
        Self {
            lane: Lane::choose(t, condition, then.lane, otherwise.lane),
            is_blank: t.ite(condition, then.is_blank, otherwise.is_blank),
        }
    }

    pub fn substitute(self, t: &Terms, map: &FxHashMap<Term, Term>) -> Self {
        Self { lane: self.lane.substitute(t, map), is_blank: t.substitute(self.is_blank, map) }
    }

    pub fn parts(self) -> [Term; 4] {
        [self.lane.bits, self.lane.poison, self.lane.object, self.is_blank]
    }

    /// Where it is blank, it takes these bits and this object.
    pub fn filled(self, t: &Terms, bits: Term, object: Term) -> Lane {
        Lane::choose(t, self.is_blank, Lane { object, ..Lane::of(bits) }, self.lane)
    }
}

/// The bytes of one lane. Those that are blank take their bits from a new variable, which is added to `undefs`.
pub fn filled(t: &Terms, bytes: &[Byte], object: Term, undefs: &mut Vec<Term>) -> Vec<Lane> {
    if bytes.iter().all(|byte| byte.is_blank == Term::FALSE) {
        return bytes.iter().map(|byte| byte.lane).collect();
    }
    let bits = t.fresh(8 * bytes.len() as u32);
    undefs.push(bits);
    (0..).zip(bytes).map(|(at, byte)| byte.filled(t, t.extract(bits, 8 * at, 8), object)).collect()
}

/// The bytes of a scalar or a vector; `None` for the types whose layout is not known here.
fn size_of(ty: Type) -> Option<usize> {
    let packed = ty.lane_bits() > 0 && (!ty.is_vector() || ty.lane_bits().is_multiple_of(8));
    packed.then(|| ty.total_bits().div_ceil(8) as usize)
}

/// How a value lies in memory.
pub struct Shape {
    pub size: usize,
    /// The offset, the size and the type of each scalar and vector in it.
    pub fields: Vec<(usize, usize, Type)>,
}

impl Shape {
    pub fn of(sem: Semantics, ty: Type, layout: Option<&Layout>) -> Option<Self> {
        if !ty.is_aggregate() {
            return size_of(ty).map(|size| Self { size, fields: vec![(0, size, ty)] });
        }
        let (Layout { size, offsets }, tables) = (layout?, &sem.function().tables);
        let (mut fields, mut work) = (Vec::new(), vec![ty]);
        while let Some(ty) = work.pop() {
            if ty.is_aggregate() {
                work.extend(
                    (0..tables.field_count(ty) as usize).rev().map(|at| tables.field(ty, at)),
                );
            } else {
                fields.push((*offsets.get(fields.len())? as usize, size_of(ty)?, ty));
            }
        }
        Some(Self { size: *size as usize, fields })
    }
}

/// The provenance that the bytes of a number get. An integer that does not fill its bytes may be
/// loaded only as it was stored, so its bytes tell its width.
pub fn mark_of(t: &Terms, ty: Type) -> Term {
    let width = ty.lane_bits();
    let mark = if width.is_multiple_of(8) { 0 } else { 1 << (OBJECT_BITS - 1) | width };
    t.constant(mark.into(), OBJECT_BITS)
}

/// The bits that an integer leaves over in its last byte are undef; their variable is added to `undefs`.
pub fn to_bytes(sem: Semantics, lanes: &[Lane], ty: Type, undefs: &mut Vec<Term>) -> Vec<Byte> {
    let (t, width) = (sem.t, ty.lane_bits());
    let padding = (!width.is_multiple_of(8)).then(|| t.fresh(8 - width % 8));
    undefs.extend(padding);
    let bytes = |lane: &Lane| {
        let bits = padding.map_or(lane.bits, |padding| t.concat(padding, lane.bits));
        let object = if ty.is_ptr() { lane.object } else { mark_of(t, ty) };
        let bytes = sem.regroup(&[Lane { bits, ..*lane }], 8);
        bytes.into_iter().map(move |byte| Byte::of(Lane { object, ..byte }))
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
            let has_local = t.any(objects.iter().map(|&it| Object(t, it).is_local()));
            let own = Object(t, mixture);
            let mixture = t.ite(has_local, mixture, own.outside(own.mark(), own.tag()));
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
