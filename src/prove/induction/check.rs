//! The obligations of a proof, and how each is put to the prover.

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::align::Time;
use super::compare::{are_same_by_cases, differences, topmost_choice};
use super::cut::Cut;
use super::instances::{DEEP, Instantiator, member_with, sets_below};
use super::invariants::Invariants;
use super::simulate::{Mode, Simulation};
use super::slice::{Claim, Effort, Prover};
use super::source::SourceWalk;
use super::undef_sets::other_member;
use crate::ir::{Block, Value};
use crate::prove::Stop;
use crate::prove::semantics::Lane;
use crate::prove::smt::{Term, Terms};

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
    pub fn assuming(self, t: &Terms, condition: Term) -> Self {
        Self { reach: t.and(self.reach, condition), ..self }
    }

    pub fn failure(self, what: &str) -> Stop {
        Stop::Unknown(format!("cannot show that {} {what}", self.describe()))
    }

    pub(super) fn claim(self, goal: Term) -> Claim {
        self.claim_if(Term::TRUE, goal)
    }

    pub(super) fn claim_if(self, assumption: Term, goal: Term) -> Claim {
        Claim { assumptions: vec![self.reach, assumption], goal, time: self.time }
    }

    fn describe(self) -> String {
        let subject = &self.cut.subject;
        let Some(value) = self.value else { return "a loop".into() };
        let (inst, name) = (&subject.function[value], &subject.values[value].name);
        let kind =
            subject.function.effect_kind(value).map(|kind| format!("{kind:?}").to_lowercase());
        let op = kind.unwrap_or_else(|| inst.op.name().into());
        let place = subject.function[self.block].insts.iter().position(|&other| other == value);
        match place.filter(|_| inst.block.is_some_and(|block| self.cut.is_original(block))) {
            _ if !name.is_empty() => format!("the {op} %{name}"),
            Some(place) => {
                format!("the {op} that is instruction {} of block {}", place + 1, self.block.0 + 1)
            }
            None => format!("the {op}"),
        }
    }
}

/// What a refinement query compares, once undef is instantiated.
struct Instances {
    /// The values that the source may choose, the likeliest first.
    source: Vec<Lane>,
    /// One value that stands for any that the target may see.
    target: Lane,
    /// What the source's uses that rule out undef add.
    premise: Term,
}

pub struct Checker<'a> {
    pub(super) t: &'a Terms,
    pub(super) source: &'a SourceWalk<'a>,
    pub(super) prover: Prover<'a>,
    pub(super) simulation: Simulation<'a>,
    pub(super) rare_paths: Simulation<'a>,
    with_undef: Simulation<'a>,
    pub(super) failures_in_a_row: u32,
    invariants: Invariants<'a>,
    /// Whether the source's terms may stand for the target's values. That forgets that a value is
    /// poison less often than before, which a proof may need.
    pub adopts: bool,
    pub has_adopted: bool,
    /// What the target's freezes have made of each lane, which is a member of its set.
    pub frozen: Vec<(Lane, Lane)>,
    pub(super) source_lanes: FxHashSet<Lane>,
    pub(super) source_terms: FxHashSet<Term>,
    /// The source's lanes by their behaviour in the simulation, each with its time. Made on demand.
    pub(super) alike: Option<FxHashMap<u64, Vec<(Time, Lane)>>>,
    /// The source's branch conditions, by the condition under which their blocks are reached.
    pub(super) conditions: FxHashMap<Term, Vec<Term>>,
}

impl<'a> Checker<'a> {
    pub fn new(source: &'a SourceWalk<'a>, prover: Prover<'a>, simulation: Simulation<'a>) -> Self {
        let walk = &source.walk;
        let values = walk.defined().map(|entry| entry.1).chain(walk.frozen.values());
        let carried = source.loops.0.values().flatten().map(|lane| lane.now);
        let source_lanes: FxHashSet<Lane> = values.flatten().copied().chain(carried).collect();
        let mut conditions: FxHashMap<Term, Vec<Term>> = FxHashMap::default();
        for &block in &walk.cut.cfg.order {
            conditions.entry(walk.reach[block]).or_default().extend(walk.condition(block));
        }
        Self {
            t: walk.t,
            source,
            prover,
            rare_paths: simulation.with_mode(Mode::RarePaths),
            with_undef: simulation.with_mode(Mode::Undef),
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
    fn prove_with_invariants(&mut self, claim: &Claim, is_needed: bool) -> Result<bool, Stop> {
        let mut is_proved = self.prover.prove(claim, Effort::FAIR)?;
        while !is_proved
            && self.invariants.strengthen(&mut self.prover, &mut self.simulation, is_needed)?
        {
            is_proved = self.prover.prove(claim, Effort::FAIR)?;
        }
        Ok(is_proved)
    }

    /// Tries a claim that the proof may do without. It becomes a fact, since the next load often needs it too.
    pub fn holds(&mut self, site: Site, goal: Term, effort: Effort) -> Result<bool, Stop> {
        let claim = site.claim(goal);
        let is_plain = self.prover.prove(&claim, Effort::NONE)?;
        if is_plain || effort == Effort::NONE {
            return Ok(is_plain);
        }
        tracing::trace!("to try: a claim about {}", site.describe());
        let is_proved = match effort {
            Effort::FAIR => self.prove_with_invariants(&claim, false)?,
            _ => self.prover.prove(&claim, effort)?,
        };
        if is_proved {
            self.assume(site.reach, goal, site.time - 1);
        }
        Ok(is_proved)
    }

    fn demand(&mut self, site: Site, claim: Claim, what: &str) -> Result<(), Stop> {
        if self.prover.prove(&claim, Effort::NONE)? {
            return Ok(());
        }
        tracing::trace!("to show: {} {what}", site.describe());
        if self.prove_with_invariants(&claim, true)? || self.prover.prove(&claim, Effort::FULL)? {
            Ok(())
        } else {
            Err(site.failure(what))
        }
    }

    pub fn forbid(&mut self, site: Site, undefined: Term) -> Result<(), Stop> {
        self.demand(site, site.claim(self.t.not(undefined)), "in the target has defined behaviour")
    }

    /// Checks that a lane is neither poison nor undef.
    pub fn well_defined(&mut self, site: Site, lane: Lane) -> Result<(), Stop> {
        let (t, ill) = (self.t, lane.is_ill_defined(self.t));
        if lane.undef == Term::FALSE {
            return self.forbid(site, ill);
        }
        if self.prover.prove(&site.claim(t.not(ill)), Effort::LEAST)? {
            return Ok(());
        }
        // It may have one member though its operands have more, as the source's conditions do.
        let demands = self.demands_near(site, lane);
        let lanes: Vec<Lane> = demands.iter().map(|demand| demand.0).collect();
        for frontier in [sets_below(t, &lanes, DEMAND_DEPTH), FxHashSet::default()] {
            let mut known = self.prover.known(site.reach, site.time);
            let mut undef = Instantiator::new(t, &mut known, frontier).apart();
            let instance = undef.read(lane, DEEP);
            let is_fixed = t.and(t.not(lane.poison), lane.admits(t, instance));
            let goal = t.implies(self.premise_of(&demands, &mut undef), is_fixed);
            if self.prove_with_invariants(&site.claim(goal), false)? {
                return Ok(());
            }
        }
        self.forbid(site, ill)
    }

    /// The lanes that the source needs to be well defined, and that share a set with `lane`. Each
    /// comes with its guard.
    fn demands_near(&self, site: Site, lane: Lane) -> Vec<(Lane, Term)> {
        let (t, tgt) = (self.t, sets_below(self.t, &[lane], DEEP));
        let mut known = self.prover.known(site.reach, site.time);
        let mut near: Vec<(Lane, Term, Time)> = (self.source.demands.iter().copied())
            .filter(|&(other, guard, time)| {
                time < site.time
                    && known.value(guard) != Some(false)
                    && !sets_below(t, &[other], DEMAND_DEPTH).is_disjoint(&tgt)
            })
            .collect();
        near.sort_by_cached_key(|it| (known.value(it.1).is_none(), std::cmp::Reverse(it.2)));
        near.into_iter().take(MAX_DEMANDS).map(|(other, guard, _)| (other, guard)).collect()
    }

    /// That the demands are met whichever of the target's instances the source takes.
    fn premise_of(&self, demands: &[(Lane, Term)], undef: &mut Instantiator) -> Term {
        let t = self.t;
        t.all(demands.iter().map(|&(lane, guard)| {
            let members = undef.members_of_single(lane);
            t.implies(guard, t.all(members.into_iter().map(|member| lane.admits(t, member))))
        }))
    }

    /// If it is `thorough`, lanes that both sides share are expanded too, and there is a premise.
    fn instantiate(&mut self, site: Site, src: Lane, tgt: Lane, thorough: bool) -> Instances {
        let t = self.t;
        if src.undef == Term::FALSE && tgt.undef == Term::FALSE {
            return Instances { source: vec![src], target: tgt, premise: Term::TRUE };
        }
        let mut known = self.prover.known(site.reach, site.time);
        let frontier = if thorough { FxHashSet::default() } else { sets_below(t, &[src], DEEP) };
        let mut undef = Instantiator::new(t, &mut known, frontier);
        let instance = undef.read(tgt, DEEP);
        let used = t.cone(&[tgt.bits], |part| self.source_terms.contains(&part));
        for &(lane, frozen) in self.frozen.iter().filter(|it| used.contains(&it.1.bits)) {
            undef.offer(lane, frozen);
        }
        let demands = if thorough { self.demands_near(site, tgt) } else { Vec::new() };
        let mut members = undef.members(src, instance, DEEP);
        let premise = self.premise_of(&demands, &mut undef);
        if members.len() > 1 {
            members.sort_by_cached_key(|it| {
                let differences = self.with_undef.differences(it.bits, instance.bits);
                let is_same = || are_same_by_cases(t, it.bits, instance.bits, MAX_SPLITS);
                (differences, differences > 0 || !is_same())
            });
        }
        Instances { source: members, target: instance, premise }
    }

    fn refines_some(&mut self, site: Site, all: &Instances, effort: Effort) -> Result<bool, Stop> {
        let t = self.t;
        let goal = t.any(all.source.iter().map(|member| member.is_refined_by(t, all.target)));
        self.prover.prove(&site.claim(t.implies(all.premise, goal)), effort)
    }

    /// Checks that one side reaches an event only if the other reaches a partner, which is when `src` holds.
    pub fn leads_to(&mut self, site: Site, src: Term) -> Result<(), Stop> {
        let what = if src == Term::FALSE {
            "in the target matches anything in the source"
        } else {
            "in the target is reached as in the source"
        };
        self.demand(site, site.claim(src), what)
    }

    /// For an event of the source that has no match.
    pub fn never_reached(&mut self, site: Site) -> Result<(), Stop> {
        self.demand(site, site.claim(Term::FALSE), "in the source matches anything in the target")
    }

    pub fn refines(&mut self, site: Site, src: Lane, tgt: Lane) -> Result<(), Stop> {
        self.failures_in_a_row = 0;
        if src == tgt {
            return Ok(());
        }
        let all = self.instantiate(site, src, tgt, false);
        if (&all.source[..], all.target) != (&[src.member()], tgt.member()) {
            if self.may_adopt_member(site, all.source[0], all.target)?
                || all.source.len() > 1 && self.refines_some(site, &all, Effort::FAIR)?
            {
                return Ok(());
            }
            let thorough = self.instantiate(site, src, tgt, true);
            if self.refines_some(site, &thorough, Effort::FAIR)? {
                return Ok(());
            }
        }
        self.member_refines(site, all.source[0], all.target)
    }

    fn member_refines(&mut self, site: Site, src: Lane, tgt: Lane) -> Result<(), Stop> {
        if src == tgt
            || self.prover.prove(&self.refinement(site, src, tgt), Effort::LEAST)?
            || self.refines_by_cases(site, [src, tgt], MAX_SPLITS)?
        {
            return Ok(());
        }
        // Arithmetic above a difference can hide from the solver how small the difference is.
        let (t, mut claim) = (self.t, self.refinement(site, src, tgt));
        let mut same = FxHashMap::default();
        for (src_part, tgt_part) in differences(t, src.bits, tgt.bits, &mut self.simulation) {
            let lemma = site.claim_if(t.not(src.poison), t.eq(src_part, tgt_part));
            if self.prover.prove(&lemma, Effort::LOW)? {
                same.insert(tgt_part, src_part);
            }
        }
        claim.goal = t.substitute(claim.goal, &same);
        self.demand(site, claim, "in the target has the operands of the source's")
    }

    /// Where an op has moved through a select or a phi, each case is the same term on both sides.
    fn refines_by_cases(&mut self, site: Site, pair: [Lane; 2], splits: u32) -> Result<bool, Stop> {
        let (t, [src, tgt]) = (self.t, pair);
        let Some(condition) = topmost_choice(t, src.bits, tgt.bits).filter(|_| splits > 0) else {
            return Ok(false);
        };
        for (value, holds) in [(Term::TRUE, condition), (Term::FALSE, t.not(condition))] {
            let site = Site { reach: t.all([site.reach, t.not(src.poison), holds]), ..site };
            let case = FxHashMap::from_iter([(condition, value)]);
            let [src, tgt] = pair.map(|lane| lane.substitute(t, &case));
            let effort = if src.bits == tgt.bits { Effort::LOW } else { Effort::LEAST };
            if !self.prover.prove(&self.refinement(site, src, tgt), effort)?
                && !self.refines_by_cases(site, [src, tgt], splits - 1)?
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Tries to prove that `tgt` refines `src`, with more effort the likelier that is.
    pub fn may_adopt(&mut self, site: Site, src: Lane, tgt: Lane) -> Result<bool, Stop> {
        let all = self.instantiate(site, src, tgt, false);
        let failures = self.failures_in_a_row;
        if self.may_adopt_member(site, all.source[0], all.target)? {
            return Ok(true);
        }
        let is_plain = (&all.source[..], all.target) == (&[src.member()], tgt.member());
        if is_plain || failures >= PATIENCE || self.rare_paths.differences(src.bits, tgt.bits) > 0 {
            return Ok(false);
        }
        if all.source.len() > 1 && self.refines_some(site, &all, Effort::LOW)? {
            return Ok(true);
        }
        let thorough = self.instantiate(site, src, tgt, true);
        self.refines_some(site, &thorough, Effort::LOW)
    }

    fn may_adopt_member(&mut self, site: Site, src: Lane, tgt: Lane) -> Result<bool, Stop> {
        let claim = self.refinement(site, src, tgt);
        if self.prover.prove(&claim, Effort::LEAST)? {
            return Ok(true);
        }
        if self.failures_in_a_row >= PATIENCE || self.rare_paths.differences(src.bits, tgt.bits) > 0
        {
            return Ok(false);
        }
        let is_new_number = self.t.width(tgt.bits) > 1 && src.bits != tgt.bits;
        let effort = if is_new_number { Effort::FAIR } else { Effort::LOW };
        let is_proved = self.refines_by_cases(site, [src, tgt], MAX_SPLITS)?
            || self.prover.prove(&claim, effort)?;
        self.failures_in_a_row += 1;
        Ok(is_proved)
    }

    pub(super) fn refinement(&self, site: Site, src: Lane, tgt: Lane) -> Claim {
        site.claim_if(self.t.not(src.poison), src.admits(self.t, tgt))
    }

    /// How often a loop of the source has repeated.
    pub fn trips(&self, header: Block) -> Option<Term> {
        self.prover.counters.trips.get(&header).copied()
    }

    /// Adds a fact for the events after a time.
    pub fn assume(&mut self, guard: Term, claim: Term, time: Time) {
        self.prover.facts.add(self.t, guard, claim, time);
    }

    /// Sets an oracle of the source to the condition of a branch, which is well defined.
    pub fn set_oracle(&mut self, site: Site, oracle: Value, condition: Term) -> Result<Term, Stop> {
        let (t, walk) = (self.t, &self.source.walk);
        let (bits, parts) = (walk.get(oracle)[0].bits, t.cone(&[condition], |_| false));
        if parts.contains(&bits) {
            return Err(site.failure("is entered as in the source"));
        }
        self.assume(site.reach, t.eq(bits, condition), site.time - 1);
        let freezes =
            self.frozen.iter().filter(|it| it.0.undef != Term::FALSE && parts.contains(&it.1.bits));
        for (lane, frozen) in freezes.copied().unique().collect::<Vec<_>>() {
            self.trace_freeze(
                site,
                lane,
                frozen,
                walk.function[oracle].block.unwrap_or(Block::ENTRY),
            );
        }
        Ok(bits)
    }

    /// Names the members of the inputs that a freeze has seen, if it reads each once. The source's branches
    /// go the same way for those members as for any other.
    fn trace_freeze(&mut self, site: Site, lane: Lane, frozen: Lane, fork: Block) {
        let (t, mut seen) = (self.t, FxHashMap::default());
        let mut known = self.prover.known(site.reach, site.time);
        let whole = FxHashSet::from_iter([lane]);
        let reads_once = Instantiator::new(t, &mut known, whole).read(lane, DEEP) == lane.member();
        let key = |input: Lane| t.label("frozen input", &[frozen.bits, input.set, input.bits], 1);
        let member = member_with(t, lane, &mut |it| {
            *seen.entry(it).or_insert_with(|| other_member(t, it, key(it)))
        });
        let Some(member) = member.filter(|_| reads_once) else { return };
        self.assume(site.reach, member.is_refined_by(t, frozen), site.time - 1);
        for &(demand, guard, time) in &self.source.demands {
            let other =
                member_with(t, demand, &mut |it| seen.get(&it).copied().unwrap_or(it.member()));
            if let Some(other) = other.filter(|&other| other != demand.member()) {
                self.assume(guard, demand.admits(t, other), time);
            }
        }
        self.invariants.frozen_inputs.push((fork, seen));
    }
}
