//! What a run starts from, and what can be seen of it.

use super::memory::{Byte, Footprint, SHARED_BYTES};
use super::possible::Possible;
use super::types::Lanes;

#[derive(Clone, Debug)]
pub struct Input {
    pub args: Vec<Lanes>,
    /// The undef bits of the arguments, each as the argument, the lane and a mask.
    pub undef_lanes: Vec<(usize, usize, u128)>,
    pub memory: [Byte; SHARED_BYTES],
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Ending {
    #[default]
    Return,
    Unwind,
    /// Nobody sees the memory then.
    Hang,
}

/// What the interpreter sees of a run, and the host does not.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Trace {
    /// The volatile and atomic operations, each with what it stores.
    pub events: Vec<(String, Option<Possible>)>,
    pub footprint: Footprint,
    /// The run has met another thread, or has read an address as a number.
    pub differs_on_host: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Outcome {
    /// The arguments of the calls to `@observe` and `@note`, then the result.
    pub values: Vec<Possible>,
    pub memory: Vec<Byte>,
    pub ending: Ending,
    pub trace: Option<Trace>,
}

impl Outcome {
    pub fn runs_on_host(&self) -> bool {
        self.ending == Ending::Return && self.trace.as_ref().is_none_or(|it| !it.differs_on_host)
    }

    /// Why `other` may not stand for it, if it may not.
    pub fn objection(&self, other: &Self) -> Option<&'static str> {
        let allows_values = self.values.len() == other.values.len()
            && self.values.iter().zip(&other.values).all(|(own, new)| own.allows(new));
        // The host has addresses of its own.
        let allows_byte = |(own, new): (&Byte, &Byte)| {
            own.allows(*new) || own.origin != 0 && other.trace.is_none()
        };
        if self.ending != other.ending {
            return Some("it ends in another way");
        } else if !allows_values {
            return Some("the values differ");
        } else if self.ending != Ending::Hang
            && self.memory != other.memory
            && !self.memory.iter().zip(&other.memory).all(allows_byte)
        {
            return Some("the memory differs");
        }
        let (own, new) = (self.trace.as_ref()?, other.trace.as_ref()?);
        let allows_events = own.events.len() == new.events.len()
            && own.events.iter().zip(&new.events).all(|(own, new)| {
                own.0 == new.0 && own.1.iter().zip(&new.1).all(|(own, new)| own.allows(new))
            });
        match allows_events {
            true => own.footprint.excess(&new.footprint),
            false => Some("the volatile and atomic operations differ"),
        }
    }

    pub fn allows(&self, other: &Self) -> bool {
        self.objection(other).is_none()
    }
}
