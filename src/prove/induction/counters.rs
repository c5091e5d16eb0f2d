//! Closed forms of what loops step evenly, in terms of the number of trips so far.
//!
//! They tie a pointer that the target steps to the index that the source computes from a counter.

use rustc_hash::FxHashMap;

use super::carried::Carried;
use super::cut::Cut;
use super::facts::{Facts, Known};
use super::source::SourceWalk;
use crate::ir::{Block, Checked, GepId, Op, Value};
use crate::prove::semantics::Lane;
use crate::prove::semantics::integer::overflows;
use crate::prove::smt::{Kind, Node, Term, Terms};

/// Trips are counted modulo two to this power, so no wider value has a closed form.
pub const TRIP_BITS: u32 = 64;

/// A phi of the source whose bits are `first + trips * step`.
#[derive(Clone, Copy)]
pub struct Counter {
    pub first: Term,
    pub step: Term,
    pub trips: Term,
    pub poison: Term,
    /// Whether it is poison once it has wrapped, as an unsigned and as a signed number.
    pub never_wraps: [bool; 2],
}

#[derive(Default)]
pub struct Counters {
    /// By the variable of the phi.
    pub all: FxHashMap<Term, Counter>,
    /// How often each of the source's loops has repeated, by its header.
    pub trips: FxHashMap<Block, Term>,
}

impl Counters {
    /// Also notes in `facts` that a counter is poison if its first value was.
    pub fn of(source: &SourceWalk, facts: &mut Facts) -> Self {
        let (t, cut, mut counters) = (source.walk.t, source.walk.cut, Self::default());
        for &header in cut.cfg.order.iter().filter(|it| cut.latches.contains_key(it)) {
            let trips = t.fresh(TRIP_BITS);
            counters.trips.insert(header, trips);
            for &Carried { phi, now, first, next, .. } in source.loops.of(header) {
                let Node { kind: Kind::Add, args, .. } = t.node(next.bits) else { continue };
                let Some(side) = args.iter().position(|&arg| arg == now.bits) else { continue };
                let step = args[1 - side];
                if source.walk.function[phi].op != Op::Phi
                    || [now, first, next].iter().any(|lane| lane.undef != Term::FALSE)
                    || source.contents.variance.varies(&[step], header)
                {
                    continue;
                }
                let mut known = Known::new(t, &Facts::default(), &[t.not(next.poison)], 0);
                let mut spreads = |poison: Term| known.value(poison) == Some(false);
                let stays_poison = spreads(now.poison);
                let never_wraps = [Checked::UAdd, Checked::SAdd]
                    .map(|sum| stays_poison && spreads(overflows(t, sum, now.bits, step)));
                if stays_poison {
                    let (time, block) = source.loop_event(header, true);
                    let claim = t.implies(first.poison, now.poison);
                    facts.add(t, source.walk.reach[block], claim, time);
                }
                let (first, poison) = (first.bits, now.poison);
                counters.all.insert(now.bits, Counter { first, step, trips, poison, never_wraps });
            }
        }
        counters
    }
}

/// What every trip adds to a header's phi, by an op that makes no poison.
pub fn stride_of(cut: &Cut, phi: Value) -> Option<Value> {
    let (function, header) = (&cut.subject.function, cut.subject.function[phi].block?);
    let &[next] = &function[*cut.next_values.get(&phi)?].args[..] else { return None };
    let (Op::Add | Op::Gep(GepId::BYTES), &[base, step]) =
        (function[next].op, &function[next].args[..])
    else {
        return None;
    };
    let is_fixed = function[step].block.is_none_or(|it| cut.cfg.strictly_dominates(it, header));
    let ty = function[phi].ty;
    let fits = ty.lane_bits() <= TRIP_BITS && ty.lane_bits() == function[step].ty.lane_bits();
    (base == phi && is_fixed && fits && !ty.is_vector() && function[next].flags.is_empty())
        .then_some(step)
}

/// A guess at a lane that starts at `first` and gains `step` on each trip.
pub fn closed_form(t: &Terms, first: Lane, step: Lane, trips: Term) -> Option<Lane> {
    let is_single = first.undef == Term::FALSE && step.undef == Term::FALSE;
    (is_single && t.value(step.bits) != Some(0)).then(|| {
        let moved = t.binary(Kind::Mul, t.extract(trips, 0, t.width(step.bits)), step.bits);
        Lane { bits: t.add(first.bits, moved), ..first }.poisoned_if(t, step.poison)
    })
}
