//! Walks the target, and has each of its steps checked against the source.

use rustc_hash::FxHashMap;

use super::align::{Alignment, TARGET, Time};
use super::carried::{Carried, Loops, advance};
use super::check::{Checker, Site};
use super::compatible::Renaming;
use super::counters::closed_form;
use super::cut::{Cut, Event, Gap, is_event, is_plain_load};
use super::edges::adopt_edges;
use super::memory::{Accesses, Loaded, Request};
use super::relation::Relation;
use super::slice::Effort;
use super::source::SourceWalk;
use super::unknowns::Unknowns;
use super::walk::{Demands, Place, Walk};
use crate::ir::{Block, Op, Value};
use crate::prove::Stop;
use crate::prove::flow::Escapes;
use crate::prove::semantics::{Lane, Lanes};
use crate::prove::smt::Term;

pub struct TargetWalk<'a, 'c> {
    pub walk: Walk<'a>,
    pub unknowns: &'a Unknowns,
    pub loops: Loops,
    /// The source's header for each of the target's.
    pub headers: FxHashMap<Block, Block>,
    /// For each header, its values that are guessed to be the source's phis, with both lanes.
    results: FxHashMap<Block, Vec<(Value, Lane, Lane)>>,
    pub accesses: Accesses<'a>,
    /// The source's oracles so far, each with the condition that it takes.
    pub oracles: Vec<(Term, Term)>,
    /// The numbers of trips that the closed forms of phis have so far, by the target's header.
    trips: FxHashMap<Block, Term>,
    source: &'a SourceWalk<'a>,
    alignment: &'a Alignment,
    /// Without it, the walk is a draft: it proves nothing, and its phis are variables of its own.
    proof: Option<(&'a Relation, &'c mut Checker<'a>)>,
}

impl<'a, 'c> TargetWalk<'a, 'c> {
    pub fn new(
        cut: &'a Cut,
        unknowns: &'a Unknowns,
        source: &'a SourceWalk<'a>,
        alignment: &'a Alignment,
        renaming: Renaming,
        proof: Option<(&'a Relation, &'c mut Checker<'a>)>,
    ) -> Result<Self, Stop> {
        let mut walk = Walk::new(source.walk.t, cut);
        walk.sealed = source.walk.sealed.clone();
        let (loops, headers, results, oracles, trips) = Default::default();
        let accesses = Accesses::new(source, cut, alignment, renaming);
        let mut target = Self {
            walk,
            unknowns,
            loops,
            headers,
            results,
            accesses,
            oracles,
            trips,
            source,
            alignment,
            proof,
        };
        target.receive_params()?;
        for &block in &cut.cfg.order {
            target.block(block)?;
        }
        Ok(target)
    }

    fn checker(&mut self) -> Option<&mut Checker<'a>> {
        self.proof.as_mut().map(|proof| &mut *proof.1)
    }

    fn site(&self, block: Block, time: Time, value: Option<Value>) -> Site<'a> {
        Site { cut: self.walk.cut, block, value, reach: self.walk.reach[block], time }
    }

    fn site_of(&self, event: usize) -> Site<'a> {
        let (block, kind) = self.walk.cut.events[event];
        self.site(block, self.alignment.target_times[event], kind.value())
    }

    fn receive_params(&mut self) -> Result<(), Stop> {
        let (source, function) = (self.source, self.walk.function);
        for (&param, &src) in function.params.iter().zip(&source.walk.function.params) {
            let attrs = function[param].result();
            if attrs.dereferenceable > source.walk.function[src].result().dereferenceable {
                let why = "only the target promises that bytes are readable";
                return Err(Stop::Unknown(why.into()));
            }
            let (given, mut demands) = (source.unknowns.lanes[&src].clone(), Vec::new());
            let lanes = self.walk.with_attributes(attrs, given, &mut demands);
            self.walk.set(param, lanes);
            self.require(self.site(Block::ENTRY, 1, Some(param)), demands)?;
        }
        Ok(())
    }

    fn require(&mut self, site: Site, demands: Demands) -> Result<(), Stop> {
        let Some(checker) = self.checker() else { return Ok(()) };
        demands.into_iter().try_for_each(|lane| checker.well_defined(site, lane))
    }

    fn block(&mut self, block: Block) -> Result<(), Stop> {
        let cut = self.walk.cut;
        let end = self.accesses.target_line.until(cut.end_of(block));
        let function = &cut.subject.function;
        self.walk.enter(block);
        let mut events = cut.events_of[block].clone().peekable();
        let marker = events.next_if(|&event| cut.events[event].1.value().is_none());
        // The code before the first event has the source's facts at hand if it has the source's condition.
        let checked = marker.or(events.peek().copied()).filter(|&it| !self.is_lone_store(it));
        if let Some(first) = checked {
            self.check_reached(first)?;
        }
        let mut way_out = self.unknowns.ways_out.get(&block).copied();
        match marker.map(|event| (event, cut.events[event].1)) {
            Some((event, Event::Enter(_))) => self.enter_loop(event),
            Some((event, Event::Repeat(header))) => return self.repeat_loop(event, header),
            _ => {}
        }
        let is_here = |place: &Place| function[place.0].block == Some(block);
        let has_results =
            self.proof.as_ref().is_some_and(|proof| proof.0.results.keys().any(is_here));
        for &value in &function[block].insts {
            let time = events.peek().map_or(end, |&event| self.alignment.target_times[event]);
            let site = self.site(block, time, Some(value));
            match function[value].op {
                Op::Phi if marker.is_some() => continue,
                Op::Phi => self.walk.set_phi(value, self.walk.incoming(value)),
                // A freeze refines its operand, so the proof may go on with the operand.
                Op::Freeze if self.is_skipped(value) => {
                    self.walk.set(value, self.walk.get(function[value].args[0]))
                }
                Op::Freeze => {
                    let (choices, is_draft) = (&self.unknowns.lanes[&value], self.proof.is_none());
                    self.walk.set_freeze(value, |place, lane| {
                        if is_draft { lane.well_defined() } else { choices[place] }
                    });
                    let pairs = self.walk.get(function[value].args[0]).into_iter();
                    let pairs = pairs.zip(self.walk.get(value));
                    self.checker().into_iter().for_each(|it| it.frozen.extend(pairs.clone()));
                }
                _ if is_event(function, value) => {
                    let event = events.next().expect("the block lists each of its events");
                    if self.is_lone_store(event) {
                        self.lone_store(event, value)?;
                        continue;
                    }
                    if checked != Some(event) {
                        self.check_reached(event)?;
                    }
                    way_out = self.effect(event, value)?.or(way_out);
                }
                _ if is_plain_load(function, value) => {
                    let event = events.peek().copied().unwrap_or(cut.events_of[block].end);
                    self.load(site, Gap { block, event }, value)?;
                }
                _ => {
                    let demands = self.walk.run(value);
                    self.require(site, demands)?;
                }
            }
            if has_results && self.walk.is_defined(value) {
                // The guesses must be about the phis alone, so nothing else is adopted here.
                self.replace_results(block, value);
            } else if let Some((_, checker)) = &mut self.proof
                && self.walk.is_defined(value)
            {
                let lanes = checker.adopt_value(site, self.walk.get(value))?;
                self.walk.set(value, lanes);
            }
        }
        if let Some(event) = marker {
            self.check_trip(event, block, true)?;
        }
        let (site, condition) = (self.site(block, end, None), self.walk.condition(block));
        let source = self.source;
        let oracle = source.walk.cut.plan.oracles.iter().find(|oracle| oracle.fork == block);
        if let Some((oracle, condition)) = oracle.zip(condition) {
            self.oracles.push((source.walk.get(oracle.value)[0].bits, condition));
            self.accesses.simulate_oracles(&self.oracles);
        }
        let selector = match (condition, self.checker()) {
            (Some(condition), Some(checker)) if let Some(oracle) = oracle => {
                checker.set_oracle(site, oracle.value, condition)?
            }
            (Some(condition), Some(checker)) => checker.adopt_condition(site, condition)?,
            _ => condition.or(way_out).unwrap_or(Term::FALSE),
        };
        self.walk.leave(block, selector);
        if let Some((_, checker)) = &mut self.proof {
            adopt_edges(checker, &source.walk, &mut self.walk, site)?;
        }
        Ok(())
    }

    /// Whether the proof skips a freeze. It does so for that of a bit cast and as it has guessed, while it may adopt terms.
    fn is_skipped(&mut self, freeze: Value) -> bool {
        let function = self.walk.function;
        let is_cast = function[function[freeze].args[0]].op == Op::Bitcast;
        let is_guessed = self.proof.as_ref().is_some_and(|it| it.0.skipped.contains(&freeze));
        (is_cast || is_guessed) && self.checker().is_some_and(Checker::may_skip_freeze)
    }

    fn is_lone_store(&self, event: usize) -> bool {
        self.alignment.partners(event).is_empty() && self.walk.cut.is_plain_store(event)
    }

    /// Checks that a group's events happen on one side exactly when they do on the other, and that an
    /// event without partners never does.
    fn check_reached(&mut self, event: usize) -> Result<(), Stop> {
        let (t, source, site) = (self.walk.t, &self.source.walk, self.site_of(event));
        let partners = self.alignment.partners(event).iter();
        let src = t.any(partners.map(|&it| source.reach[source.cut.events[it].0]));
        let members = self.alignment.groups.of(TARGET, event).map_or(&[][..], |it| &it[TARGET]);
        let tgt = t.any(members.iter().map(|&it| self.walk.reach[self.walk.cut.events[it].0]));
        let Some(checker) = self.checker() else { return Ok(()) };
        checker.leads_to(site, src)?;
        if members.iter().max() == Some(&event) {
            checker.leads_to(Site { reach: src, ..site }, tgt)?;
        }
        self.walk.reach[site.block] = if members.len() > 1 { t.and(src, site.reach) } else { src };
        Ok(())
    }

    /// Returns the way out that the partners take, if it ends its block.
    fn effect(&mut self, event: usize, value: Value) -> Result<Option<Term>, Stop> {
        let (t, source, site) = (self.walk.t, self.source, self.site_of(event));
        let partners = self.alignment.partners(event).iter().map(|&it| source.walk.cut.events[it]);
        let partners: Vec<(Block, Value)> =
            partners.filter_map(|it| Some((it.0, it.1.value()?))).collect();
        let Some(&(first_block, first)) = partners.first() else {
            self.walk.set(value, self.unknowns.lanes.get(&value).cloned().unwrap_or_default());
            return Ok(None);
        };
        self.walk.set(value, source.walk.get(first));
        for &(block, src) in &partners {
            let site =
                if partners.len() > 1 { site.assuming(t, source.walk.reach[block]) } else { site };
            let mut demands = Vec::new();
            let tgt = self.walk.operands(value, &mut demands).concat();
            self.require(site, demands)?;
            if let Some(checker) = self.checker() {
                let src = source.walk.operands(src, &mut Vec::new()).concat();
                src.into_iter().zip(tgt).try_for_each(|it| checker.refines(site, it.0, it.1))?;
            }
        }
        Ok(source.unknowns.ways_out.get(&first_block).copied())
    }

    /// What a plain load or store asks of memory.
    fn request(&mut self, site: Site<'a>, gap: Gap, value: Value) -> Result<Request<'a>, Stop> {
        let (t, args) = (self.walk.t, &self.walk.function[value].args);
        let mut pointer = self.walk.operand(args[args.len() - 1])[0];
        if let Some((_, checker)) = self.proof.as_mut().filter(|_| !self.trips.is_empty()) {
            let parts = t.cone(&[pointer.bits], |_| false);
            if self.trips.values().any(|trips| parts.contains(trips)) {
                pointer = checker.adopt_stepped(site, pointer)?;
            }
        }
        Ok(Request::new(t, site, gap, value, pointer).expect("it is a plain access"))
    }

    fn load(&mut self, site: Site<'a>, gap: Gap, value: Value) -> Result<(), Stop> {
        let request = self.request(site, gap, value)?;
        let checker = self.proof.as_mut().map(|proof| &mut *proof.1);
        let loaded = match self.accesses.load(checker, &self.walk, &request) {
            Err(Stop::Unknown(why)) if !self.is_unreachable(site)? => {
                return Err(Stop::Unknown(why));
            }
            Err(Stop::Unknown(_)) => None,
            outcome => outcome?,
        };
        let (attributes, mut demands) = (self.walk.function[value].result(), Vec::new());
        let lanes = match loaded
            .unwrap_or_else(|| Loaded::Content(self.unknowns.lanes[&value].clone()))
        {
            Loaded::Result(lanes) => lanes,
            Loaded::Content(lanes) => self.walk.with_attributes(attributes, lanes, &mut demands),
        };
        self.walk.set(value, lanes);
        self.require(site, demands)
    }

    fn is_unreachable(&mut self, site: Site) -> Result<bool, Stop> {
        self.checker().map_or(Ok(false), |checker| checker.holds(site, Term::FALSE, Effort::FAIR))
    }

    fn lone_store(&mut self, event: usize, value: Value) -> Result<(), Stop> {
        let (site, cut) = (self.site_of(event), self.walk.cut);
        let request = self.request(site, cut.gap_before(event), value)?;
        let stored = self.walk.operand(self.walk.function[value].args[0]);
        let Some((_, checker)) = &mut self.proof else { return Ok(()) };
        let outcome = match Escapes::new(&cut.subject).risky_operands(value).is_empty() {
            true => self.accesses.add_lone_store(checker, event, request, stored),
            false => Err(site.failure("in the target stores nothing that an attribute forbids")),
        };
        match outcome {
            Err(Stop::Unknown(_)) if self.is_unreachable(site)? => Ok(()),
            outcome => outcome,
        }
    }

    fn enter_loop(&mut self, event: usize) {
        let (header, source) = (self.walk.cut.events[event].0, self.source);
        let partner = self.alignment.partners(event).first();
        self.headers.extend(partner.map(|&other| (header, source.walk.cut.events[other].0)));
        for phi in self.walk.function.phis(header) {
            let guess = |(place, &own): (usize, &Lane)| {
                let image = self.proof.as_ref().and_then(|proof| proof.0.phis.get(&(phi, place)));
                image
                    .and_then(|&image| source.lane(image))
                    .filter(|it| own.has_sort_of(source.walk.t, *it))
                    .unwrap_or(own)
            };
            let guessed = self.unknowns.lanes[&phi].iter().enumerate().map(guess).collect();
            let lanes: Lanes = self.stepped(header, phi).map_or(guessed, |lane| [lane].into());
            self.loops.enter(&self.walk, header, phi, &lanes);
            self.walk.set_phi(phi, lanes);
        }
        self.accesses.simulation.add_lanes(self.loops.of(header));
    }

    /// The closed form of a phi that only the target has.
    fn stepped(&mut self, header: Block, phi: Value) -> Option<Lane> {
        let (relation, checker) = self.proof.as_ref()?;
        let step = self.walk.operand(*relation.strides.get(&phi)?)[0];
        let trips = checker.trips(*self.headers.get(&header)?)?;
        let lane = closed_form(self.walk.t, self.walk.incoming(phi)[0], step, trips)?;
        self.trips.insert(header, trips);
        Some(lane)
    }

    fn repeat_loop(&mut self, event: usize, header: Block) -> Result<(), Stop> {
        for phi in self.walk.function.phis(self.walk.cut.latches[&header]) {
            self.walk.set(phi, self.walk.incoming(phi));
        }
        self.loops.repeat(&self.walk, header);
        self.check_trip(event, header, false)
    }

    /// Puts the source's phi in place of each lane that is guessed to be one, and notes the guess.
    fn replace_results(&mut self, header: Block, value: Value) {
        let Some((relation, _)) = self.proof else { return };
        let mut lanes = self.walk.get(value);
        for (place, lane) in lanes.iter_mut().enumerate() {
            let image = relation.results.get(&(value, place)).and_then(|&it| self.source.lane(it));
            if let Some(src) = image.filter(|it| lane.has_sort_of(self.walk.t, *it)) {
                let tgt = std::mem::replace(lane, src);
                self.results.entry(header).or_default().push((value, src, tgt));
            }
        }
        self.walk.set(value, lanes);
    }

    /// Checks that the guesses about a header hold on the first trip, or else on the next.
    fn check_trip(&mut self, event: usize, header: Block, is_first: bool) -> Result<(), Stop> {
        let site = self.site_of(event);
        let (Some((_, checker)), Some(&src)) = (&mut self.proof, self.headers.get(&header)) else {
            return Ok(());
        };
        let (t, at) = (self.walk.t, |value| Site { value: Some(value), ..site });
        let (guessed, own): (Vec<&Carried>, Vec<_>) = self
            .loops
            .of(header)
            .iter()
            .partition(|lane| lane.now != self.unknowns.lanes[&lane.phi][lane.place]);
        for lane in own.iter().filter(|lane| t.value(lane.now.undef).is_some()) {
            checker.forbid(at(lane.phi), lane.given(is_first).undef)?;
        }
        let mut advance = advance(t, self.source.loops.of(src).iter().chain(own), is_first);
        if let Some(&trips) = self.trips.get(&header) {
            let next = t.add(trips, t.like(trips, 1));
            advance.insert(trips, if is_first { t.like(trips, 0) } else { next });
        }
        let advanced = |lane: Lane| lane.substitute(t, &advance);
        for lane in guessed {
            checker.refines(at(lane.phi), advanced(lane.now), lane.given(is_first))?;
            checker.share(lane.now);
        }
        for &(value, src, tgt) in self.results.get(&header).into_iter().flatten() {
            checker.refines(at(value), advanced(src), advanced(tgt))?;
        }
        Ok(())
    }
}
