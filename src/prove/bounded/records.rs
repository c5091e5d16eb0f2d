//! What a run notes of its accesses, its observable events and its locals.

use super::memory::{Memory, Reach};
use super::objects::Location;
use crate::ir::Value;
use crate::prove::semantics::Lane;
use crate::prove::smt::Term;

/// Some bytes that are read or written.
pub struct Access {
    pub value: Value,
    pub happens: Term,
    /// The count of observations just after the last one that a store may not be moved past.
    pub epoch: Term,
    /// How many observations come before it.
    pub position: Term,
    pub start: Location,
    pub length: Term,
    pub writes: bool,
    /// When the target may make it only if the source makes it too: in the same epoch, and at any time.
    pub needs_match: [Term; 2],
    /// For a store, two uses of each lane that it writes.
    pub stored: Option<Vec<[Lane; 2]>>,
    /// Whether it happens with defined behaviour.
    pub is_defined: Term,
    pub observations_before: usize,
}

/// An observable event: a call, a volatile access or another opaque effect, or the return.
pub struct Observation<'a> {
    pub value: Value,
    /// Its kind and types, without its attributes.
    pub outline: String,
    pub happens: Term,
    /// How many observations come before it.
    pub position: Term,
    pub event: Event,
    pub memory: Memory<'a>,
    /// Whether the behaviour is undefined before it happens.
    pub undefined: Term,
}

pub struct Event {
    pub signature: String,
    /// Two uses of each lane, which differ only if it is undef.
    pub operands: Vec<[Lane; 2]>,
    /// The memory that it depends on.
    pub sees: Reach,
    /// The bytes that it gets a copy of.
    pub copied: Vec<Location>,
    /// Control is sure to go on after it.
    pub comes_back: bool,
    /// Nothing lets LLVM drop it, repeat it or move it past another.
    pub is_fixed: bool,
}

#[derive(Clone)]
pub struct Local {
    pub start: Location,
    /// Unknown for a `noalias` argument or result.
    pub size: Option<Term>,
    pub align: u64,
    pub escaped: Term,
    pub name: String,
}

/// A local holds a pointer to another, which escapes when the first does.
#[derive(Clone, Copy)]
pub struct Holding {
    pub condition: Term,
    pub holder: Term,
    pub held: Term,
}
