//! The plain loads of the input, by where they read.

use egg::Id;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{Kind, Node};
use crate::ir::{Limit, Op, Value};

/// So many earlier loads from one origin are looked at, the latest first.
const NEIGHBOURS: Limit = Limit::new("neighbouring-loads", 32);

/// A multiple of a class, within an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Term {
    /// An integer, or a pointer that stands for its address, by the id of its first node.
    pub class: Id,
    /// What makes it as wide as the address, if anything.
    pub extension: Option<Op>,
    pub factor: i64,
}

/// A base pointer and the terms that are added to it: all of an address but its constant.
pub type Origin = (Id, SmallVec<[Term; 3]>);

/// An address, as a constant offset from a numbered origin.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Spot {
    pub origin: u32,
    pub offset: i64,
}

impl Spot {
    pub fn plus(self, bytes: i64) -> Self {
        Self { offset: self.offset.wrapping_add(bytes), ..self }
    }

    /// How many bytes it lies after `start`, if that is known.
    pub fn after(self, start: Self) -> Option<i64> {
        (self.origin == start.origin).then(|| self.offset.wrapping_sub(start.offset))
    }
}

#[derive(Clone, Copy)]
pub struct Read {
    pub value: Value,
    /// That of its leaf.
    pub class: Id,
    pub address: Id,
    pub spot: Spot,
    /// The first condition that chooses a part of its address.
    pub condition: Option<Id>,
}

#[derive(Default)]
pub struct Reads {
    /// Each comes after those that dominate it.
    all: Vec<Read>,
    indices: FxHashMap<Value, u32>,
    origins: FxHashMap<Origin, u32>,
    by_origin: Vec<SmallVec<[u32; 4]>>,
}

impl Reads {
    pub fn all(&self) -> &[Read] {
        &self.all
    }

    /// Of a plain load of the input.
    pub fn index(&self, load: Value) -> u32 {
        self.indices[&load]
    }

    pub fn get(&self, load: Value) -> &Read {
        &self.all[self.index(load) as usize]
    }

    pub fn of_node(&self, node: &Node) -> Option<&Read> {
        let Kind::Leaf(value) = node.kind else { return None };
        self.indices.get(&value).map(|&index| &self.all[index as usize])
    }

    /// `None` if nothing is loaded from it.
    pub fn number_of(&self, origin: &Origin) -> Option<u32> {
        self.origins.get(origin).copied()
    }

    pub fn intern(&mut self, origin: Origin) -> u32 {
        *self.origins.entry(origin).or_insert_with(|| {
            self.by_origin.push(SmallVec::new());
            self.by_origin.len() as u32 - 1
        })
    }

    pub fn push(&mut self, read: Read) {
        self.indices.insert(read.value, self.all.len() as u32);
        self.by_origin[read.spot.origin as usize].push(self.all.len() as u32);
        self.all.push(read);
    }

    /// The loads from an origin that may dominate `last`, or are that one.
    pub fn up_to(&self, last: Value, origin: u32) -> impl Iterator<Item = &Read> {
        let (all, last) = (&self.by_origin[origin as usize], self.index(last));
        let earlier = &all[..all.partition_point(|&index| index <= last)];
        NEIGHBOURS.take(earlier.iter().rev()).map(|&index| &self.all[index as usize])
    }
}
