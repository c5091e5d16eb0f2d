//! The obligations of a proof, and the lemmas that keep them small.
//!
//! Once a value of the target is shown to refine one of the source, the source's term stands for it.
//! Every op is monotonic under refinement, so that is sound; and unchanged code below a change then
//! has the very terms of the source, and costs no query.

use rustc_hash::{FxHashMap, FxHashSet};

use super::align::Time;
use super::compare::{are_same_by_cases, differences, topmost_choice};
use super::cut::Cut;
use super::guess::fit;
use super::invariants::Invariants;
use super::readings::{DEEP, Reader, sets_below};
use super::simulate::Simulation;
use super::slice::{Claim, Effort, Prover};
use super::source::Source;
use crate::ir::{Block, Op, Value};
use crate::prove::Stop;
use crate::prove::meaning::{Lane, Lanes};
use crate::prove::smt::{Term, Terms};

/// How many of the source's values are tried as stand-ins for one of the target's.
const MAX_CANDIDATES: usize = 2;
/// One failed lemma often dooms the next, so after this many in a row they get little effort.
const PATIENCE: u32 = 3;
/// How many conditions a claim is split on.
const MAX_SPLITS: u32 = 2;
/// How many of the source's uses that rule out undef are drawn on for one claim, and how deep.
const MAX_DEMANDS: usize = 8;
const DEMAND_DEPTH: u32 = 4;

/// A point in one of the two functions.
#[derive(Clone, Copy)]
pub struct Site<'a> {
    pub cut: &'a Cut,
    pub block: Block,
    pub value: Option<Value>,
    pub reach: Term,
    /// The time of the first event that can come at or after it.
    pub time: Time,
}

impl Site<'_> {
    fn claim(self, assumption: Term, goal: Term) -> Claim {
        Claim { assumptions: vec![self.reach, assumption], goal, time: self.time }
    }

    fn describe(self) -> String {
        let subject = &self.cut.subject;
        let Some(value) = self.value else { return "a loop".into() };
        let kind = subject.function.effect_kind(value);
        let op = kind.map_or_else(
            || subject.function[value].op.name().into(),
            |kind| format!("{kind:?}").to_lowercase(),
        );
        let name = Some(&subject.values[value].name).filter(|name| !name.is_empty());
        let place = subject.function[self.block].insts.iter().position(|&other| other == value);
        match (name, place) {
            (Some(name), _) => format!("the {op} %{name}"),
            (None, Some(place))
                if subject.function[value]
                    .block
                    .is_some_and(|block| self.cut.is_original(block)) =>
            {
                format!("the {op} that is instruction {} of block {}", place + 1, self.block.0 + 1)
            }
            _ => format!("the {op}"),
        }
    }
}

pub struct Checker<'a> {
    t: &'a Terms,
    source: &'a Source<'a>,
    prover: Prover<'a>,
    simulation: Simulation<'a>,
    credulous: Simulation<'a>,
    with_undef: Simulation<'a>,
    failures_in_a_row: u32,
    invariants: Invariants<'a>,
    /// Whether the source's terms may stand for the target's values. That forgets that a value is
    /// poison less often than before, which a proof may need.
    pub adopts: bool,
    pub has_adopted: bool,
    /// What the target's freezes have made of each lane, which is a member of its set.
    pub frozen: Vec<(Lane, Lane)>,
    source_lanes: FxHashSet<Lane>,
    source_terms: FxHashSet<Term>,
    /// The source's lanes by their behaviour in the simulation, each with its time. Made on demand.
    alike: Option<FxHashMap<u64, Vec<(Time, Lane)>>>,
    /// The source's branch conditions, by the condition under which their blocks are reached.
    conditions: FxHashMap<Term, Vec<Term>>,
}

impl<'a> Checker<'a> {
    pub fn new(source: &'a Source<'a>, prover: Prover<'a>, simulation: Simulation<'a>) -> Self {
        let walk = &source.walk;
        let source_lanes: FxHashSet<Lane> = walk
            .defined()
            .map(|entry| entry.1)
            .chain(walk.frozen.values())
            .flatten()
            .copied()
            .collect();
        let mut conditions: FxHashMap<Term, Vec<Term>> = FxHashMap::default();
        for &block in &walk.cut.cfg.order {
            conditions.entry(walk.reach[block.index()]).or_default().extend(walk.condition(block));
        }
        Self {
            t: walk.meaning.t,
            source,
            prover,
            credulous: simulation.credulous(),
            with_undef: simulation.with_undef(),
            failures_in_a_row: 0,
            simulation,
            invariants: Invariants::new(source),
            adopts: true,
            has_adopted: false,
            frozen: Vec::new(),
            source_terms: source_lanes.iter().flat_map(|lane| lane.parts()).collect(),
            source_lanes,
            alike: None,
            conditions,
        }
    }

    /// Tries a claim, with as many invariants as can be found for it.
    fn insist(&mut self, claim: &Claim) -> Result<bool, Stop> {
        let mut is_proved = self.prover.prove(claim, Effort::FAIR)?;
        while !is_proved && self.invariants.strengthen(&mut self.prover, &mut self.simulation)? {
            is_proved = self.prover.prove(claim, Effort::FAIR)?;
        }
        Ok(is_proved)
    }

    fn demand(&mut self, site: Site, claim: Claim, what: &str) -> Result<(), Stop> {
        if self.insist(&claim)? || self.prover.prove(&claim, Effort::FULL)? {
            Ok(())
        } else {
            Err(Stop::Unknown(format!("cannot show that {} {what}", site.describe())))
        }
    }

    pub fn forbid(&mut self, site: Site, undefined: Term) -> Result<(), Stop> {
        self.demand(
            site,
            site.claim(Term::TRUE, self.t.not(undefined)),
            "in the target has defined behaviour",
        )
    }

    /// Checks that a lane is neither poison nor undef.
    pub fn well_defined(&mut self, site: Site, lane: Lane) -> Result<(), Stop> {
        let (t, ill) = (self.t, lane.is_ill_defined(self.t));
        if lane.undef == Term::FALSE {
            return self.forbid(site, ill);
        }
        if self.prover.prove(&site.claim(Term::TRUE, t.not(ill)), Effort::PEEK)? {
            return Ok(());
        }
        // It may have one member though its operands have more, as the source's conditions do.
        let demands = self.demands_near(site, lane);
        let lanes: Vec<Lane> = demands.iter().map(|demand| demand.0).collect();
        for frontier in [sets_below(t, &lanes, DEMAND_DEPTH), FxHashSet::default()] {
            let mut known = self.prover.known(site.reach, site.time);
            let mut reader = Reader::new(t, &mut known, frontier).apart();
            let reading = reader.read(lane, DEEP);
            let is_fixed = t.and(t.not(lane.poison), lane.admits(t, reading));
            let goal = t.implies(self.kept(&demands, &mut reader), is_fixed);
            if self.insist(&site.claim(Term::TRUE, goal))? {
                return Ok(());
            }
        }
        self.forbid(site, ill)
    }

    /// The lanes that the source needs to be well defined, and that share a set with `lane`. Each
    /// comes with its guard.
    fn demands_near(&self, site: Site, lane: Lane) -> Vec<(Lane, Term)> {
        let (t, ours) = (self.t, sets_below(self.t, &[lane], DEEP));
        let mut known = self.prover.known(site.reach, site.time);
        let mut near: Vec<(Lane, Term, Time)> = (self.source.demands.iter().copied())
            .filter(|&(other, guard, time)| {
                time < site.time
                    && known.value(guard) != Some(false)
                    && !sets_below(t, &[other], DEMAND_DEPTH).is_disjoint(&ours)
            })
            .collect();
        near.sort_by_cached_key(|it| (known.value(it.1).is_none(), std::cmp::Reverse(it.2)));
        near.into_iter().take(MAX_DEMANDS).map(|(other, guard, _)| (other, guard)).collect()
    }

    /// That the demands are met whichever of the target's readings the source takes.
    fn kept(&self, demands: &[(Lane, Term)], reader: &mut Reader) -> Term {
        let t = self.t;
        t.all(demands.iter().map(|&(lane, guard)| {
            let members = reader.members_of_single(lane);
            t.implies(guard, t.all(members.into_iter().map(|member| lane.admits(t, member))))
        }))
    }

    /// A member that stands for any of `ours`, and the members of `theirs`, the likeliest first. If it
    /// is `thorough`, shared lanes are looked into, and the term is what the source's demands add.
    fn read(
        &mut self,
        site: Site,
        theirs: Lane,
        ours: Lane,
        thorough: bool,
    ) -> (Vec<Lane>, Lane, Term) {
        let t = self.t;
        if theirs.undef == Term::FALSE && ours.undef == Term::FALSE {
            return (vec![theirs], ours, Term::TRUE);
        }
        let mut known = self.prover.known(site.reach, site.time);
        let frontier = if thorough { FxHashSet::default() } else { sets_below(t, &[theirs], DEEP) };
        let mut reader = Reader::new(t, &mut known, frontier);
        let reading = reader.read(ours, DEEP);
        let used = t.cone(&[ours.bits], |part| self.source_terms.contains(&part));
        for &(lane, frozen) in self.frozen.iter().filter(|it| used.contains(&it.1.bits)) {
            reader.offer(lane, frozen);
        }
        let demands = if thorough { self.demands_near(site, ours) } else { Vec::new() };
        let mut members = reader.members(theirs, reading, DEEP);
        let kept = self.kept(&demands, &mut reader);
        if members.len() > 1 {
            members.sort_by_cached_key(|it| {
                let differences = self.with_undef.differences(it.bits, reading.bits);
                (
                    differences,
                    differences > 0 || !are_same_by_cases(t, it.bits, reading.bits, MAX_SPLITS),
                )
            });
        }
        (members, reading, kept)
    }

    fn refines_some(
        &mut self,
        site: Site,
        read: &(Vec<Lane>, Lane, Term),
        effort: Effort,
    ) -> Result<bool, Stop> {
        let (t, (members, reading, kept)) = (self.t, read);
        let goal = t.any(members.iter().map(|member| member.is_refined_by(t, *reading)));
        self.prover.prove(&site.claim(Term::TRUE, t.implies(*kept, goal)), effort)
    }

    /// `theirs` is when the source reaches the same event.
    pub fn same_path(&mut self, site: Site, theirs: Term) -> Result<(), Stop> {
        if site.reach == theirs {
            return Ok(());
        }
        let what = if theirs == Term::FALSE {
            "in the target matches anything in the source"
        } else {
            "in the target is reached as in the source"
        };
        self.demand(site, site.claim(Term::TRUE, theirs), what)?;
        self.demand(site, Site { reach: theirs, ..site }.claim(Term::TRUE, site.reach), what)
    }

    /// For an event of the source that has no partner.
    pub fn never_reached(&mut self, site: Site) -> Result<(), Stop> {
        self.demand(
            site,
            site.claim(Term::TRUE, Term::FALSE),
            "in the source matches anything in the target",
        )
    }

    pub fn refines(&mut self, site: Site, theirs: Lane, ours: Lane) -> Result<(), Stop> {
        self.failures_in_a_row = 0;
        if theirs == ours {
            return Ok(());
        }
        let read = self.read(site, theirs, ours, false);
        if (&read.0[..], read.1) != (&[theirs.member()], ours.member()) {
            if self.may_adopt_member(site, read.0[0], read.1)?
                || read.0.len() > 1 && self.refines_some(site, &read, Effort::FAIR)?
            {
                return Ok(());
            }
            let thorough = self.read(site, theirs, ours, true);
            if self.refines_some(site, &thorough, Effort::FAIR)? {
                return Ok(());
            }
        }
        self.member_refines(site, read.0[0], read.1)
    }

    fn member_refines(&mut self, site: Site, theirs: Lane, ours: Lane) -> Result<(), Stop> {
        if theirs == ours
            || self.prover.prove(&self.refinement(site, theirs, ours), Effort::PEEK)?
        {
            return Ok(());
        }
        if self.refines_by_cases(site, theirs, ours, MAX_SPLITS)? {
            return Ok(());
        }
        // Arithmetic above a difference can hide from the solver how small the difference is.
        let (t, mut claim) = (self.t, self.refinement(site, theirs, ours));
        let mut same = FxHashMap::default();
        for (their_part, our_part) in differences(t, theirs.bits, ours.bits, &mut self.simulation) {
            let lemma = site.claim(t.not(theirs.poison), t.eq(their_part, our_part));
            if self.prover.prove(&lemma, Effort::GLANCE)? {
                same.insert(our_part, their_part);
            }
        }
        claim.goal = t.substitute(claim.goal, &same);
        self.demand(site, claim, "in the target has the operands of the source's")
    }

    /// Where an op has moved through a select or a phi, each case is the same term on both sides.
    fn refines_by_cases(
        &mut self,
        site: Site,
        theirs: Lane,
        ours: Lane,
        splits: u32,
    ) -> Result<bool, Stop> {
        let t = self.t;
        let Some(condition) = topmost_choice(t, theirs.bits, ours.bits).filter(|_| splits > 0)
        else {
            return Ok(false);
        };
        for (value, holds) in [(Term::TRUE, condition), (Term::FALSE, t.not(condition))] {
            let site = Site { reach: t.all([site.reach, t.not(theirs.poison), holds]), ..site };
            let case = FxHashMap::from_iter([(condition, value)]);
            let [theirs, ours] =
                [theirs, ours].map(|lane| lane.map(|part| t.substitute(part, &case)));
            let effort = if theirs.bits == ours.bits { Effort::GLANCE } else { Effort::PEEK };
            if !self.prover.prove(&self.refinement(site, theirs, ours), effort)?
                && !self.refines_by_cases(site, theirs, ours, splits - 1)?
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Tries a lemma, as hard as it is likely to be true.
    fn may_adopt(&mut self, site: Site, theirs: Lane, ours: Lane) -> Result<bool, Stop> {
        let read = self.read(site, theirs, ours, false);
        let failures = self.failures_in_a_row;
        if self.may_adopt_member(site, read.0[0], read.1)? {
            return Ok(true);
        }
        let is_plain = (&read.0[..], read.1) == (&[theirs.member()], ours.member());
        if is_plain
            || failures >= PATIENCE
            || self.credulous.differences(theirs.bits, ours.bits) > 0
        {
            return Ok(false);
        }
        if read.0.len() > 1 && self.refines_some(site, &read, Effort::GLANCE)? {
            return Ok(true);
        }
        let thorough = self.read(site, theirs, ours, true);
        self.refines_some(site, &thorough, Effort::GLANCE)
    }

    fn may_adopt_member(&mut self, site: Site, theirs: Lane, ours: Lane) -> Result<bool, Stop> {
        let claim = self.refinement(site, theirs, ours);
        if self.prover.prove(&claim, Effort::PEEK)? {
            return Ok(true);
        }
        if self.failures_in_a_row >= PATIENCE
            || self.credulous.differences(theirs.bits, ours.bits) > 0
        {
            return Ok(false);
        }
        let effort = if self.t.width(ours.bits) > 1 && theirs.bits != ours.bits {
            Effort::FAIR
        } else {
            Effort::GLANCE
        };
        let is_proved = self.refines_by_cases(site, theirs, ours, MAX_SPLITS)?
            || self.prover.prove(&claim, effort)?;
        self.failures_in_a_row += 1;
        Ok(is_proved)
    }

    fn refinement(&self, site: Site, theirs: Lane, ours: Lane) -> Claim {
        site.claim(self.t.not(theirs.poison), theirs.admits(self.t, ours))
    }

    /// Whether a freeze of the target may be passed over, which counts as adopting.
    pub fn thaw(&mut self) -> bool {
        self.has_adopted |= self.adopts;
        self.adopts
    }

    /// Notes that the target computes a lane.
    pub fn share(&mut self, lane: Lane) {
        self.prover
            .shared
            .extend(lane.parts().into_iter().filter(|part| self.source_terms.contains(part)));
    }

    /// The lanes to go on with for a value of the target.
    pub fn adopt_value(&mut self, site: Site, mut lanes: Lanes) -> Result<Lanes, Stop> {
        let is_freeze = site.value.is_some_and(|it| site.cut.subject.function[it].op == Op::Freeze);
        for lane in &mut lanes {
            if self.adopts && !self.source_lanes.contains(lane) && self.t.value(lane.bits).is_none()
            {
                for candidate in self.candidates(site.time, *lane) {
                    // That would forget what the freeze is there for.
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
        let Self { t, source, simulation, credulous, alike, .. } = self;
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
        found.retain(|&(_, other)| fit(t, lane, other) && (is_telling || other.bits == lane.bits));
        // A lane that the target computes already is the less likely to have been replaced.
        let is_kept =
            |other: Lane| other.bits != lane.bits && self.prover.shared.contains(&other.bits);
        found.sort_by_cached_key(|&(since, other)| {
            (
                other.bits != lane.bits,
                credulous.differences(other.bits, lane.bits) > 0,
                is_kept(other),
                since >= time,
                since.abs_diff(time),
            )
        });
        found.dedup_by_key(|candidate| candidate.1);
        found.into_iter().take(MAX_CANDIDATES).map(|candidate| candidate.1).collect()
    }

    /// The term to go on with for a condition that the target branches on.
    pub fn adopt_condition(&mut self, site: Site, condition: Term) -> Result<Term, Stop> {
        let t = self.t;
        let theirs = self.conditions.get(&site.reach).cloned().unwrap_or_default();
        if theirs.iter().any(|&other| {
            other == condition
                || t.negated(other) == Some(condition)
                || t.negated(condition) == Some(other)
        }) {
            return Ok(condition);
        }
        let mut candidates: Vec<Term> =
            theirs.into_iter().filter(|&other| t.width(other) == t.width(condition)).collect();
        if t.width(condition) == 1 {
            candidates.extend(candidates.clone().into_iter().map(|other| t.not(other)));
        }
        candidates.sort_by_cached_key(|&other| {
            (self.simulation.differences(other, condition), self.prover.shared.contains(&other))
        });
        for other in candidates.into_iter().take(MAX_CANDIDATES) {
            if self.prover.prove(&site.claim(Term::TRUE, t.eq(other, condition)), Effort::GLANCE)? {
                self.prover.shared.insert(other);
                return Ok(other);
            }
        }
        Ok(condition)
    }
}
