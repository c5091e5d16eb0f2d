//! What a run is given: arguments, memory and the results of calls, which may be undef.

use crate::ir::Type;
use crate::prove::semantics::{Lane, Lanes, Semantics};
use crate::prove::smt::{Term, Terms};

/// An input that may be undef is an uninterpreted function of a variable of this width, which is
/// enough for each use in a run to see another value.
pub const UNDEF_BITS: u32 = 12;

/// A value, with the variables in it that stand for undef and are chosen anew at each use.
#[derive(Clone, Default, PartialEq)]
pub struct StateValue {
    pub lanes: Lanes,
    pub undefs: Vec<Term>,
}

impl StateValue {
    pub fn of(lane: Lane) -> Self {
        Self { lanes: [lane].into(), undefs: Vec::new() }
    }
}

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
pub struct UndefModel {
    /// Arguments, memory at the start, and the results of calls.
    pub inputs: Undef,
    /// Memory after an effect, which may have made or copied undef.
    pub clobbered: Undef,
}

impl UndefModel {
    pub const fn all(undef: Undef) -> Self {
        Self { inputs: undef, clobbered: undef }
    }
}

/// One use of some inputs, and the undef variables that choose the values it sees.
pub struct InputUse<'a> {
    pub t: &'a Terms,
    member: Option<Term>,
    pub others: Vec<Term>,
}

impl<'a> InputUse<'a> {
    pub fn new(t: &'a Terms) -> Self {
        Self { t, member: None, others: Vec::new() }
    }

    pub fn all(&self) -> impl Iterator<Item = Term> {
        self.member.into_iter().chain(self.others.iter().copied())
    }

    /// The input that `name` and `key` tell from all others, with the widths of `like`.
    pub fn input(&mut self, undef: Undef, name: &str, key: &[Term], like: Lane) -> Lane {
        let t = self.t;
        let part =
            |part: &str, key: &[Term], width| t.unknown(&format!("{part} of {name}"), key, width);
        let mut member = key.to_vec();
        if undef == Undef::Partly {
            member.push(*self.member.get_or_insert_with(|| t.fresh(UNDEF_BITS)));
        }
        let mut lane = Lane::of(part("bits", &member, t.width(like.bits)));
        if like.object != Term::FALSE {
            lane.object = part("object", &member, t.width(like.object));
        }
        if undef == Undef::Wholly {
            let free = Lane { bits: t.fresh(t.width(like.bits)), ..lane };
            self.others.push(free.bits);
            lane = Lane::choose(t, part("undef", key, 1), free, lane);
        }
        Lane { poison: part("poison", key, 1), ..lane }
    }
}

/// An argument or a result. Its lanes are independent of each other.
pub fn input(sem: Semantics, undef: Undef, name: &str, key: &[Term], ty: Type) -> StateValue {
    let mut state = StateValue::default();
    for (place, ty) in sem.lane_types(ty).into_iter().enumerate() {
        let mut usage = InputUse::new(sem.t);
        let like = Lane::zero(sem.t, ty);
        state.lanes.push(usage.input(undef, &format!("lane {place} of {name}"), key, like));
        state.undefs.extend(usage.all());
    }
    state
}
