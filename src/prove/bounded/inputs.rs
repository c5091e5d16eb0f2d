//! What a run is given: arguments, memory and the results of calls, which may be undef.

use super::run::Held;
use crate::ir::Type;
use crate::prove::meaning::{Lane, Meaning};
use crate::prove::smt::{Term, Terms};

/// Wide enough to give each reading of a run a member of its own.
pub const PICK_BITS: u32 = 12;

/// How undef an input may be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Undef {
    Never,
    /// It is one value, or else `undef` itself. That makes a plain counterexample.
    Wholly,
    /// It is any set of values. Only this makes a proof.
    Partly,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct World {
    /// Arguments, memory at the start, and the results of calls.
    pub inputs: Undef,
    /// Memory after an effect, which may have made or copied undef.
    pub clobbered: Undef,
}

impl World {
    pub const fn all(undef: Undef) -> Self {
        Self { inputs: undef, clobbered: undef }
    }
}

/// One use of some inputs, and the variables by which it picks their members.
pub struct Reading<'a> {
    pub t: &'a Terms,
    pub picks: Vec<Term>,
}

impl<'a> Reading<'a> {
    pub fn new(t: &'a Terms) -> Self {
        Self { t, picks: Vec::new() }
    }

    /// The input that `name` and `key` tell from all others, with the widths of `like`.
    pub fn input(&mut self, undef: Undef, name: &str, key: &[Term], like: Lane) -> Lane {
        let t = self.t;
        let part =
            |part: &str, key: &[Term], width| t.unknown(&format!("{part} of {name}"), key, width);
        let mut member = key.to_vec();
        if undef == Undef::Partly {
            if self.picks.is_empty() {
                self.picks.push(t.fresh(PICK_BITS));
            }
            member.push(self.picks[0]);
        }
        let mut lane = Lane::of(part("bits", &member, t.width(like.bits)));
        if like.object != Term::FALSE {
            lane.object = part("object", &member, t.width(like.object));
        }
        if undef == Undef::Wholly {
            let free = Lane { bits: t.fresh(t.width(like.bits)), ..lane };
            self.picks.push(free.bits);
            lane = Lane::choose(t, part("undef", key, 1), free, lane);
        }
        Lane { poison: part("poison", key, 1), ..lane }
    }
}

/// An argument or a result. Its lanes are independent of each other.
pub fn input(meaning: Meaning, undef: Undef, name: &str, key: &[Term], ty: Type) -> Held {
    let mut held = Held::default();
    for (place, ty) in meaning.lane_types(ty).into_iter().enumerate() {
        let mut reading = Reading::new(meaning.t);
        let like = Lane::zero(meaning.t, ty);
        held.lanes.push(reading.input(undef, &format!("lane {place} of {name}"), key, like));
        held.undefs.extend(reading.picks);
    }
    held
}
