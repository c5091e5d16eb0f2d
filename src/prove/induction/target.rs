//! Walks the target, and has each of its steps checked against the source.

use rustc_hash::FxHashMap;

use super::align::{Alignment, Time};
use super::check::{Checker, Site};
use super::cut::{Cut, Event, is_event};
use super::guess::Guesses;
use super::source::{Carried, Loops, Source, Unknowns, advance};
use super::walk::{Demands, Place, Walk};
use crate::ir::{Block, Op, Value};
use crate::prove::Stop;
use crate::prove::meaning::{Lane, Lanes};
use crate::prove::smt::Term;

pub struct Target<'a, 'c> {
    pub walk: Walk<'a>,
    pub unknowns: &'a Unknowns,
    pub loops: Loops,
    /// The source's header for each of the target's.
    pub headers: FxHashMap<Block, Block>,
    /// For each header, its values that are guessed to be the source's phis: theirs, then ours.
    results: FxHashMap<Block, Vec<(Value, Lane, Lane)>>,
    source: &'a Source<'a>,
    alignment: &'a Alignment,
    /// Without it, the walk is a draft: it proves nothing, and its phis are variables of its own.
    proof: Option<(&'a Guesses, &'c mut Checker<'a>)>,
}

impl<'a, 'c> Target<'a, 'c> {
    pub fn new(
        cut: &'a Cut,
        unknowns: &'a Unknowns,
        source: &'a Source<'a>,
        alignment: &'a Alignment,
        proof: Option<(&'a Guesses, &'c mut Checker<'a>)>,
    ) -> Result<Self, Stop> {
        let mut walk = Walk::new(source.walk.meaning.t, cut);
        walk.sealed = source.walk.sealed.clone();
        let mut target = Self {
            walk,
            unknowns,
            loops: Loops::default(),
            headers: FxHashMap::default(),
            results: FxHashMap::default(),
            source,
            alignment,
            proof,
        };
        target.receive_params()?;
        // The time of the first event that can come after the end of each block.
        let mut ends = vec![Time::MAX; cut.events_of.len()];
        for &block in cut.cfg.order.iter().rev() {
            let first = cut.events_of[block.index()].clone().next();
            let start = first.map_or(ends[block.index()], |event| alignment.target_times[event]);
            for pred in &cut.subject.function[block].preds {
                ends[pred.index()] = ends[pred.index()].min(start);
            }
        }
        for &block in &cut.cfg.order {
            target.block(block, ends[block.index()])?;
        }
        Ok(target)
    }

    fn checker(&mut self) -> Option<&mut Checker<'a>> {
        self.proof.as_mut().map(|proof| &mut *proof.1)
    }

    fn site(&self, block: Block, time: Time, value: Option<Value>) -> Site<'a> {
        Site { cut: self.walk.cut, block, value, reach: self.walk.reach[block.index()], time }
    }

    fn receive_params(&mut self) -> Result<(), Stop> {
        let (meaning, source) = (self.walk.meaning, self.source);
        for (&param, &theirs) in
            meaning.function().params.iter().zip(&source.walk.meaning.function().params)
        {
            let (promises, earlier) = (
                &meaning.subject.function[param].attributes().result,
                &source.walk.meaning.subject.function[theirs].attributes().result,
            );
            let (given, mut demands) = (source.unknowns.lanes[&theirs].clone(), Vec::new());
            if promises.dereferenceable > earlier.dereferenceable {
                return Err(Stop::Unknown(
                    "only the target promises that bytes are readable".into(),
                ));
            }
            let lanes = self.walk.promised(promises, given, &mut demands);
            self.walk.set(param, lanes);
            self.require(self.site(Block::ENTRY, 1, Some(param)), demands)?;
        }
        Ok(())
    }

    fn require(&mut self, site: Site, demands: Demands) -> Result<(), Stop> {
        let Some(checker) = self.checker() else { return Ok(()) };
        demands.into_iter().try_for_each(|lane| checker.well_defined(site, lane))
    }

    fn block(&mut self, block: Block, end: Time) -> Result<(), Stop> {
        let cut = self.walk.cut;
        let function = &cut.subject.function;
        self.walk.enter(block);
        let mut events = cut.events_of[block.index()].clone().peekable();
        let marker = events.next_if(|&event| !matches!(cut.events[event].1, Event::Effect(_)));
        if let Some(first) = marker.or(events.peek().copied()) {
            self.meet(first)?;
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
                // Any value that a freeze picks refines its operand.
                Op::Freeze if self.only_disguises(value) => {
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
                    way_out = self.effect(event, site)?.or(way_out);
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
        let selector = match (condition, self.checker()) {
            (Some(condition), Some(checker)) => checker.adopt_condition(site, condition)?,
            _ => condition.or(way_out).unwrap_or(Term::FALSE),
        };
        self.walk.leave(block, selector);
        Ok(())
    }

    /// Whether a freeze is of a bit cast, and is one for which the operand is to stand.
    fn only_disguises(&mut self, freeze: Value) -> bool {
        let function = self.walk.meaning.function();
        let is_cast = function[function[freeze].args[0]].op == Op::Bitcast;
        is_cast && self.checker().is_some_and(Checker::thaw)
    }

    /// The source's block and event for one of the target's.
    fn partner(&self, event: usize) -> Option<(Block, Event)> {
        self.alignment.partner[event].map(|other| self.source.walk.cut.events[other])
    }

    /// Checks that an event happens exactly when its partner does, or never if it has none.
    fn meet(&mut self, event: usize) -> Result<(), Stop> {
        let (block, kind) = self.walk.cut.events[event];
        let value = if let Event::Effect(value) = kind { Some(value) } else { None };
        let site = self.site(block, self.alignment.target_times[event], value);
        let theirs = self
            .partner(event)
            .map_or(Term::FALSE, |other| self.source.walk.reach[other.0.index()]);
        if let Some(checker) = self.checker() {
            checker.same_path(site, theirs)?;
            self.walk.reach[block.index()] = theirs;
        }
        Ok(())
    }

    /// Returns the way out that the partner takes, if it ends its block.
    fn effect(&mut self, event: usize, site: Site) -> Result<Option<Term>, Stop> {
        self.meet(event)?;
        let (source, value) = (self.source, site.value.expect("an effect is an instruction"));
        let site = self.site(site.block, site.time, site.value);
        let Some((block, Event::Effect(theirs))) = self.partner(event) else {
            self.walk.set(value, self.unknowns.lanes.get(&value).cloned().unwrap_or_default());
            return Ok(None);
        };
        self.walk.set(value, source.walk.get(theirs));
        let mut demands = Vec::new();
        let ours = self.walk.operands(value, &mut demands);
        self.require(site, demands)?;
        if let Some(checker) = self.checker() {
            for (theirs, ours) in
                source.walk.operands(theirs, &mut Vec::new()).into_iter().zip(ours)
            {
                checker.refines(site, theirs, ours)?;
            }
        }
        Ok(source.unknowns.ways_out.get(&block).copied())
    }

    fn enter_loop(&mut self, event: usize) {
        let (header, source) = (self.walk.cut.events[event].0, self.source);
        self.headers.extend(self.partner(event).map(|other| (header, other.0)));
        for phi in self.walk.meaning.function().phis(header) {
            let guess = |(place, &own)| {
                let image = self.proof.as_ref().and_then(|proof| proof.0.phis.get(&(phi, place)));
                image.map_or(own, |&image| source.walk.lane(image))
            };
            let lanes: Lanes = self.unknowns.lanes[&phi].iter().enumerate().map(guess).collect();
            self.loops.enter(&self.walk, header, phi, &lanes);
            self.walk.set_phi(phi, lanes);
        }
    }

    fn repeat_loop(&mut self, event: usize, header: Block) -> Result<(), Stop> {
        for phi in self.walk.meaning.function().phis(self.walk.cut.latches[&header]) {
            self.walk.set(phi, self.walk.incoming(phi));
        }
        self.loops.repeat(&self.walk, header);
        self.check_trip(event, header, false)
    }

    /// Puts the source's phi in place of each lane that is guessed to be one, and notes the guess.
    fn replace_results(&mut self, header: Block, value: Value) {
        let Some((guesses, _)) = self.proof else { return };
        let mut lanes = self.walk.get(value);
        for (place, lane) in lanes.iter_mut().enumerate() {
            if let Some(&theirs) = guesses.results.get(&(value, place)) {
                let theirs = self.source.walk.lane(theirs);
                self.results.entry(header).or_default().push((
                    value,
                    theirs,
                    std::mem::replace(lane, theirs),
                ));
            }
        }
        self.walk.set(value, lanes);
    }

    /// Checks that the guesses about a header hold on the first trip, or else on the next.
    fn check_trip(&mut self, event: usize, header: Block, is_first: bool) -> Result<(), Stop> {
        let site =
            self.site(self.walk.cut.events[event].0, self.alignment.target_times[event], None);
        let (Some((guesses, checker)), Some(&theirs)) =
            (&mut self.proof, self.headers.get(&header))
        else {
            return Ok(());
        };
        let t = self.walk.meaning.t;
        let (guessed, own): (Vec<&Carried>, Vec<_>) =
            self.loops.of(header).iter().partition(|lane| guesses.phis.contains_key(&lane.at()));
        for lane in own.iter().filter(|lane| t.value(lane.now.undef).is_some()) {
            let given = if is_first { lane.first } else { lane.next };
            checker.forbid(Site { value: Some(lane.phi), ..site }, given.undef)?;
        }
        let advance = advance(t, self.source.loops.of(theirs).iter().chain(own), is_first);
        let advanced = |lane: Lane| lane.map(|part| t.substitute(part, &advance));
        for lane in guessed {
            let given = if is_first { lane.first } else { lane.next };
            checker.refines(Site { value: Some(lane.phi), ..site }, advanced(lane.now), given)?;
            checker.share(lane.now);
        }
        for &(value, theirs, ours) in self.results.get(&header).into_iter().flatten() {
            checker.refines(
                Site { value: Some(value), ..site },
                advanced(theirs),
                advanced(ours),
            )?;
        }
        Ok(())
    }
}
