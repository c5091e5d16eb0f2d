//! Stores without partners.
//!
//! One of the target must be vouched for, and must write what the source has there at the next event.
//! One of the source is followed along all paths until its bytes are overwritten or die. Wherever
//! something may see them first, the target must have made up for it by lone stores of its own.

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::super::check::{Checker, Site};
use super::super::cut::{Event, Gap, may_not_go_on};
use super::super::slice::Effort;
use super::accesses::{Accesses, Link, LoneStore, Reliance, Request, covered};
use super::alias::{Location, size_of};
use super::contents::{Access, Point, Step, part_of};
use super::objects::Object;
use crate::ir::{EffectKind, Value};
use crate::prove::Stop;
use crate::prove::semantics::Lanes;
use crate::prove::smt::Term;

/// How a path from a lone store of the source stands to it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Age {
    SameTrip,
    /// It has taken a back edge, so the conditions at hand tell nothing of whether the store has run.
    LaterTrip,
    /// And the terms of the store's address have changed.
    Moved,
}

/// Where a lone store of the source may be open.
#[derive(Default)]
struct Openness {
    points: FxHashMap<Point, Age>,
    events: FxHashMap<usize, Age>,
    /// The events that close it on its own trip.
    closers: Vec<usize>,
}

impl<'a> Accesses<'a> {
    pub fn add_lone_store(
        &mut self,
        checker: &mut Checker<'a>,
        event: usize,
        mut request: Request<'a>,
        stored: Lanes,
    ) -> Result<(), Stop> {
        let t = self.t;
        let stores = |this: &Self, request: &Request| -> Vec<Link> {
            let links = this.links(request, Term::TRUE, &request.address).into_iter();
            links.filter(|&link| this.access(link).content.is_none()).collect()
        };
        for (access, offset) in
            if stores(self, &request).is_empty() { self.lookalikes(&request) } else { Vec::new() }
        {
            let address = &self.contents.accesses[access].location.address;
            if self.is_below(
                &mut Some(&mut *checker),
                &request,
                Term::TRUE,
                [address.bits(t), address.base.object],
                offset,
                Effort::FAIR,
            )? {
                request.address = address.moved_by(-offset);
                break;
            }
        }
        let links = stores(self, &request);
        if !self.is_defined(checker, &request, &links)? {
            return Err(request.site.failure("in the target matches anything in the source"));
        }
        self.lone_stores.insert(event, LoneStore { request, stored, links });
        Ok(())
    }

    /// Checks, after the walk, that the target's lone stores write what the source has in memory.
    pub fn check_lone_stores(&self, checker: &mut Checker<'a>) -> Result<(), Stop> {
        let (t, walk, target) = (self.t, &self.source.walk, self.target_line.cut);
        for store in self.lone_stores.values() {
            let gap = store.request.gap;
            for next in
                target.events_from(gap, true, |event| self.alignment.partners(event).is_empty()).1
            {
                for &event in self.alignment.partners(next) {
                    let reaches = t.and(
                        walk.reach[walk.cut.events[event].0],
                        self.goes_straight(gap, target.gap_before(next)),
                    );
                    let site = Site {
                        time: self.source_line.times[event],
                        ..store.request.site.assuming(t, reaches)
                    };
                    self.check_stored(checker, site, store, |like, at| {
                        self.contents.at_event(walk, event, like, at)
                    })?;
                }
            }
        }
        for &Reliance { site, gap, point, ref location } in
            self.reliances.iter().filter(|_| !self.lone_stores.is_empty())
        {
            for (store, condition) in self.lone_stores_before(&[gap]) {
                let may_be_read = |&link: &Link| {
                    self.access(link).location.may_overlap(location, &self.contents.objects)
                };
                if store.links.iter().any(may_be_read) {
                    let site = site.assuming(t, condition);
                    self.check_stored(checker, site, store, |like, at| {
                        self.contents.at_point(walk, point, like, at)
                    })?;
                }
            }
        }
        Ok(())
    }

    /// That the target runs no matched event between two gaps.
    fn goes_straight(&self, from: Gap, to: Gap) -> Term {
        let (t, line, walk) = (self.t, &self.target_line, &self.source.walk);
        let times = line.between(from, line, to);
        let events = line
            .later(from, line.since(to))
            .into_iter()
            .filter(|&it| times.contains(&line.times[it]));
        let partners = events.flat_map(|event| self.alignment.partners(event));
        t.not(t.any(partners.map(|&event| walk.reach[walk.cut.events[event].0])))
    }

    /// The target's lone stores that may have run since its last matched event, if it is at one of some
    /// gaps, and when they have.
    fn lone_stores_before(&self, gaps: &[Gap]) -> Vec<(&LoneStore<'a>, Term)> {
        let (t, is_lone) = (self.t, |event| self.alignment.partners(event).is_empty());
        let lone =
            gaps.iter().flat_map(|&gap| self.target_line.cut.events_from(gap, false, is_lone).0);
        let has_just_run = |it: &Request| {
            t.and(it.site.reach, t.all(gaps.iter().map(|&gap| self.goes_straight(it.gap, gap))))
        };
        let stores = lone.unique().filter_map(|event| self.lone_stores.get(&event));
        stores.map(|store| (store, has_just_run(&store.request))).collect()
    }

    /// Checks that a store writes what `read` finds in the source, piece by piece as the source has stored it.
    fn check_stored(
        &self,
        checker: &mut Checker<'a>,
        site: Site<'a>,
        LoneStore { request, stored, links }: &LoneStore<'a>,
        read: impl Fn(&Access, &Location) -> Lanes,
    ) -> Result<(), Stop> {
        // It is only known that one of the source's stores has run.
        let has_one_tag = links.iter().map(|&link| &self.access(link).location.tags).all_equal();
        let (mut start, size) = (0, size_of(request.ty));
        while start < size {
            let fits = |link: &&Link| {
                link.offset == start.into() && start + size_of(self.access(**link).ty) <= size
            };
            let piece = links.iter().find(fits).map(|&link| self.access(link));
            let part =
                piece.and_then(|it| part_of(&self.source.walk, stored, request.ty, start, it.ty));
            let Some((piece, part)) = piece.zip(part) else {
                return Err(site.failure("in the target writes what the source does"));
            };
            let location =
                if has_one_tag { piece.location.clone() } else { piece.location.without_tags() };
            read(piece, &location)
                .into_iter()
                .zip(part)
                .try_for_each(|it| checker.refines(site, it.0, it.1))?;
            start += size_of(piece.ty);
        }
        Ok(())
    }

    /// Whether the target has just stored to all of a location, wherever the site is reached after `store`.
    fn makes_up(
        &self,
        checker: &mut Checker<'a>,
        site: Site<'a>,
        gaps: &[Gap],
        store: &Step,
        age: Age,
    ) -> Result<bool, Stop> {
        let (t, walk) = (self.t, &self.source.walk);
        let Some(location) = &store.footprint.kills else { return Ok(false) };
        let range = |(lone, condition): (&LoneStore, Term)| {
            let offset = lone
                .request
                .address
                .distance_from(&location.address)
                .filter(|_| age != Age::Moved)?;
            Some((offset, size_of(lone.request.ty), condition))
        };
        let ranges: Vec<_> = self.lone_stores_before(gaps).into_iter().filter_map(range).collect();
        let has_run = if age == Age::SameTrip {
            walk.reach[self.contents.points[&store.value].block]
        } else {
            Term::TRUE
        };
        let goal = covered(t, location.size.unwrap_or(1), &ranges);
        Ok(goal != Term::FALSE && checker.holds(site.assuming(t, has_run), goal, Effort::FAIR)?)
    }

    /// Whether nothing sees that the target lacks an effect of the source.
    pub fn may_lack(&self, checker: &mut Checker<'a>, value: Value) -> Result<bool, Stop> {
        let (store, objects) = (self.contents.step(value), &self.contents.objects);
        let cut = self.source_line.cut;
        let is_load = cut.subject.function.effect_kind(value) == Some(EffectKind::Load);
        if store.is_idle || is_load && store.footprint.is_plain {
            return Ok(true);
        }
        let Some(location) =
            store.footprint.kills.as_ref().filter(|_| cut.plain_type(value).is_some())
        else {
            return Ok(false);
        };
        let Some(open) = self.follow(checker, store, location)? else { return Ok(false) };
        for reliance in &self.reliances {
            let is_seen = |age: Age| aged(location, age).may_overlap(&reliance.location, objects);
            if !is_seen(Age::Moved) && !is_seen(Age::SameTrip) {
                continue;
            }
            let between = self.between(reliance.point, reliance.gap);
            let ages = || between.all().filter_map(|event| open.events.get(&event).copied());
            if ages().any(is_seen) {
                // The target's load may be on a path that the store is not.
                let has_run = self.source.walk.reach[self.contents.points[&store.value].block];
                if cut.loop_of(value).is_none()
                    && checker.holds(reliance.site, self.t.not(has_run), Effort::LOW)?
                {
                    continue;
                }
                return Ok(false);
            }
            if let Some(&age) = open.points.get(&reliance.point).filter(|&&age| is_seen(age))
                && !self.makes_up(checker, reliance.site, &[reliance.gap], store, age)?
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Follows all paths from a store. Returns `None` if an event may see its bytes while it is open.
    fn follow(
        &self,
        checker: &mut Checker<'a>,
        store: &Step,
        location: &Location,
    ) -> Result<Option<Openness>, Stop> {
        let (cut, contents, mut open) = (self.source_line.cut, self.contents, Openness::default());
        let mut is_settled = |open: &mut Openness, event: usize, age: Age| {
            open.events.entry(event).and_modify(|old| *old = age.max(*old)).or_insert(age);
            let (block, time) = (cut.events[event].0, self.source_line.times[event]);
            let site = Site {
                cut,
                block,
                value: Some(store.value),
                reach: self.source.walk.reach[block],
                time,
            };
            let closers = open
                .closers
                .iter()
                .filter(|&&it| age == Age::SameTrip && self.source_line.times[it] < time);
            let is_closed = self.t.any(closers.map(|&it| self.source.walk.reach[cut.events[it].0]));
            let site = site.assuming(self.t, self.t.not(is_closed));
            let partners = self.alignment.partners_in_target(event).iter();
            let gaps: Vec<Gap> = partners.map(|&it| self.target_line.cut.gap_before(it)).collect();
            Ok::<_, Stop>(
                !self.lone_stores.is_empty() && self.makes_up(checker, site, &gaps, store, age)?,
            )
        };
        let start = contents.points[&store.value];
        let (mut work, mut seen) =
            (vec![(Point { step: start.step + 1, ..start }, Age::SameTrip)], FxHashSet::default());
        // In order, so that each event knows the closers before it.
        let place = |(point, age): &(Point, Age)| (*age, cut.cfg.rank(point.block), point.step);
        while let Some(next) = work.iter().position_min_by_key(&place) {
            let (point, age) = work.swap_remove(next);
            if !seen.insert((point, age)) {
                continue;
            }
            open.points.entry(point).and_modify(|old| *old = age.max(*old)).or_insert(age);
            if let Some(step) = contents.steps[point.block].get(point.step) {
                let is_event =
                    cut.events.get(step.event).is_some_and(|it| it.1 == Event::Effect(step.value));
                let location = aged(location, age);
                let is_made_up = is_event && is_settled(&mut open, step.event, age)?;
                if is_event && !is_made_up && self.may_see(step, &location) {
                    return Ok(None);
                }
                if is_made_up || self.closes(step, &location) {
                    open.closers.extend((age == Age::SameTrip).then_some(step.event));
                } else {
                    work.push((Point { step: point.step + 1, ..point }, age));
                }
                continue;
            }
            for &block in &cut.subject.function[point.block].succs {
                let first =
                    cut.events_of[block].clone().next().map(|event| (event, cut.events[event].1));
                match first {
                    Some((event, Event::Enter(_) | Event::Repeat(_)))
                        if is_settled(&mut open, event, age)? => {}
                    Some((_, Event::Repeat(header))) => {
                        let moves = contents.variance.varies(&location.address.terms(), header);
                        let age = age.max(if moves { Age::Moved } else { Age::LaterTrip });
                        open.points
                            .entry(Point { block, step: 0 })
                            .and_modify(|old| *old = age.max(*old))
                            .or_insert(age);
                        work.push((Point { block: header, step: 0 }, age));
                    }
                    _ => work.push((Point { block, step: 0 }, age)),
                }
            }
        }
        Ok(Some(open))
    }

    fn may_see(&self, step: &Step, location: &Location) -> bool {
        let subject = &self.source_line.cut.subject;
        step.footprint.reads.may_hold(location, &self.contents.objects)
            || may_not_go_on(subject, step.value) && !location.ends_with_the_function()
    }

    /// Whether a step overwrites all of a location, or ends its life.
    fn closes(&self, step: &Step, location: &Location) -> bool {
        let walk = &self.source.walk;
        let name = walk.function.effect(step.value).and_then(|it| it.intrinsic.as_deref());
        if name == Some("llvm.lifetime.end") {
            // Older versions of LLVM give a size first, which may be of a part.
            let [slot, _] = walk.function[step.value].args[..] else { return false };
            // In a loop, each trip makes another object.
            return location.objects[..] == [Object::Slot(slot)]
                && walk.cut.loop_of(slot).is_none();
        }
        !step.is_idle
            && step.footprint.kills.as_ref().is_some_and(|it| it.offset_of(location).is_some())
    }
}

fn aged(location: &Location, age: Age) -> Location {
    match age {
        Age::SameTrip => location.clone(),
        Age::LaterTrip => location.without_scopes(),
        Age::Moved => Location { size: None, ..location.without_scopes() },
    }
}
