//! Finds the terms of the source that may stand for the target's, as in SAT sweeping.
//!
//! Once a value of the target is shown to refine one of the source, it *adopts* the source's term.
//! Every op is monotonic under refinement, so that is sound; and unchanged code below a change then
//! has the very terms of the source, and costs no query.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::align::Time;
use super::check::{Checker, Site};
use super::slice::Effort;
use crate::ir::Op;
use crate::prove::Stop;
use crate::prove::semantics::{Lane, Lanes};
use crate::prove::smt::Term;

/// How many of the source's values are tried as stand-ins for one of the target's.
const MAX_CANDIDATES: usize = 2;

impl Checker<'_> {
    /// The address of an access of the source that a pointer with a closed form refines, or else that pointer.
    /// Simulation cannot find it, since the two differ where the source's index wraps.
    pub fn adopt_stepped(&mut self, site: Site, pointer: Lane) -> Result<Lane, Stop> {
        let (t, source) = (self.t, self.source);
        let addresses = source.contents.accesses.iter().map(|it| it.pointer).unique();
        for address in
            addresses.filter(|it| it.object == pointer.object && it.has_sort_of(t, pointer))
        {
            let same = site.claim_if(t.not(address.poison), t.eq(address.bits, pointer.bits));
            if pointer.undef == Term::FALSE
                && address.undef == Term::FALSE
                && self.prover.prove(&same, Effort::NONE)?
                && self.prover.prove(&self.refinement(site, address, pointer), Effort::FAIR)?
            {
                return Ok(address);
            }
        }
        Ok(pointer)
    }

    /// Whether a freeze of the target may be passed over, which counts as adopting.
    pub fn may_skip_freeze(&mut self) -> bool {
        self.has_adopted |= self.adopts;
        self.adopts
    }

    /// Notes that the target computes a lane.
    pub fn share(&mut self, lane: Lane) {
        let parts = lane.parts().into_iter();
        self.prover.shared.extend(parts.filter(|part| self.source_terms.contains(part)));
    }

    /// Replaces each lane of a value of the target by one of the source that it provably refines, if any.
    pub fn adopt_value(&mut self, site: Site, mut lanes: Lanes) -> Result<Lanes, Stop> {
        let is_freeze = site.value.is_some_and(|it| site.cut.subject.function[it].op == Op::Freeze);
        for lane in &mut lanes {
            if self.adopts && !self.source_lanes.contains(lane) && self.t.value(lane.bits).is_none()
            {
                for candidate in self.candidates(site.time, *lane) {
                    // A term that may be undef would lose the fact that the freeze is not.
                    if is_freeze && candidate.undef != Term::FALSE {
                        continue;
                    }
                    if self.may_adopt(site, candidate, *lane)? {
                        (*lane, self.has_adopted, self.failures_in_a_row) = (candidate, true, 0);
                        break;
                    }
                }
            }
            self.share(*lane);
        }
        Ok(lanes)
    }

    fn candidates(&mut self, time: Time, lane: Lane) -> Vec<Lane> {
        let Self { t, source, simulation, rare_paths, alike, .. } = self;
        let alike = alike.get_or_insert_with(|| {
            let mut alike: FxHashMap<u64, Vec<(Time, Lane)>> = FxHashMap::default();
            for (value, lanes) in source.walk.defined() {
                for &lane in lanes {
                    let since = source.since.get(&value).copied().unwrap_or(0);
                    alike.entry(simulation.digest(lane.bits)).or_default().push((since, lane));
                }
            }
            alike
        });
        let samples = simulation.samples(lane.bits);
        let is_telling = samples.as_flattened().iter().any(|&sample| sample != samples[0][0]);
        let mut found = alike.get(&simulation.digest(lane.bits)).cloned().unwrap_or_default();
        found.retain(|&(_, other)| {
            lane.has_sort_of(t, other) && (is_telling || other.bits == lane.bits)
        });
        // A lane that the target computes already is the less likely to have been replaced.
        let is_kept =
            |other: Lane| other.bits != lane.bits && self.prover.shared.contains(&other.bits);
        found.sort_by_cached_key(|&(since, other)| {
            (
                other.bits != lane.bits,
                rare_paths.differences(other.bits, lane.bits) > 0,
                is_kept(other),
                since >= time,
                since.abs_diff(time),
            )
        });
        found.dedup_by_key(|candidate| candidate.1);
        found.into_iter().take(MAX_CANDIDATES).map(|candidate| candidate.1).collect()
    }

    /// The source's term for a branch condition of the target, if one is provably equal; else its own.
    pub fn adopt_condition(&mut self, site: Site, condition: Term) -> Result<Term, Stop> {
        let t = self.t;
        let src = self.conditions.get(&site.reach).cloned().unwrap_or_default();
        let positive = |term| t.negated(term).unwrap_or(term);
        if src.iter().any(|&other| positive(other) == positive(condition)) {
            return Ok(condition);
        }
        let mut candidates: Vec<Term> =
            src.into_iter().filter(|&other| t.width(other) == t.width(condition)).collect();
        if t.width(condition) == 1 {
            candidates.extend(candidates.clone().into_iter().map(|other| t.not(other)));
        }
        candidates.sort_by_cached_key(|&other| {
            (self.simulation.differences(other, condition), self.prover.shared.contains(&other))
        });
        for other in candidates.into_iter().take(MAX_CANDIDATES) {
            if self.prover.prove(&site.claim(t.eq(other, condition)), Effort::LOW)? {
                self.prover.shared.insert(other);
                return Ok(other);
            }
        }
        Ok(condition)
    }
}
