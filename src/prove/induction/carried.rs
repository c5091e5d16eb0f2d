//! What loops carry from one trip to the next.

use itertools::izip;
use rustc_hash::FxHashMap;

use super::walk::{Place, Walk};
use crate::ir::{Block, Type, Value};
use crate::prove::semantics::Lane;
use crate::prove::smt::{Kind, Node, Term, Terms};

/// One lane of a loop-header phi, or of some bytes that a loop keeps in memory.
#[derive(Clone, Copy)]
pub struct Carried {
    /// For memory it is a load of the bytes, and the place lies beyond that load's own lanes.
    pub phi: Value,
    pub place: usize,
    pub ty: Type,
    /// Its value on some trip, on the first, and on the next.
    pub now: Lane,
    pub first: Lane,
    pub next: Lane,
}

impl Carried {
    pub fn at(&self) -> Place {
        (self.phi, self.place)
    }

    /// The constant that each trip adds to it.
    pub fn step(&self, t: &Terms) -> Option<u128> {
        let Node { kind: Kind::Add, args, .. } = t.node(self.next.bits) else { return None };
        t.value(args[1]).filter(|_| args[0] == self.now.bits)
    }

    /// Its value on the first trip, or else on the next.
    pub fn given(&self, is_first: bool) -> Lane {
        if is_first { self.first } else { self.next }
    }
}

/// The lanes that each loop carries, by its header.
#[derive(Default)]
pub struct Loops(pub FxHashMap<Block, Vec<Carried>>);

impl Loops {
    /// Notes the first value of a header's phi.
    pub fn enter(&mut self, walk: &Walk, header: Block, phi: Value, now: &[Lane]) {
        let lanes = izip!(0.., walk.sem.lane_types(walk.function[phi].ty), now, walk.incoming(phi));
        let carried = lanes.map(|(place, ty, &now, first)| Carried {
            phi,
            place,
            ty,
            now,
            first,
            next: first,
        });
        self.0.entry(header).or_default().extend(carried);
    }

    /// Notes the next values of all its phis.
    pub fn repeat(&mut self, walk: &Walk, header: Block) {
        let next = walk.function.phis(walk.cut.latches[&header]).flat_map(|phi| walk.get(phi));
        let all = self.0.entry(header).or_default();
        all.iter_mut().zip(next).for_each(|(carried, next)| carried.next = next);
    }

    pub fn of(&self, header: Block) -> &[Carried] {
        self.0.get(&header).map_or(&[], Vec::as_slice)
    }
}

/// The substitution that takes a term about some trip to the first trip, or else to the next.
pub fn advance<'a>(
    t: &Terms,
    lanes: impl IntoIterator<Item = &'a Carried>,
    to_first: bool,
) -> FxHashMap<Term, Term> {
    let pairs = |lane: &Carried| lane.now.zip(lane.given(to_first));
    lanes.into_iter().flat_map(pairs).filter(|pair| t.value(pair.0).is_none()).collect()
}
