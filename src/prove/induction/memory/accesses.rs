//! Relates a load or a lone store of the target to the accesses of the source, in place and in time.

use std::collections::BTreeMap;

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::super::align::{Alignment, Time};
use super::super::check::{Checker, Site};
use super::super::compatible::Renaming;
use super::super::cut::{Cut, Event, Gap};
use super::super::simulate::{Row, Simulation};
use super::super::slice::Effort;
use super::super::source::SourceWalk;
use super::super::timeline::Timeline;
use super::address::Address;
use super::alias::{Location, size_of};
use super::contents::{Access, Contents, Point, Step};
use crate::ir::{Block, Type, Value};
use crate::prove::Stop;
use crate::prove::semantics::{Lane, Lanes};
use crate::prove::smt::{Term, Terms, ones, signed};

/// How many of the source's accesses are considered for one of the target, and how many of them the
/// solver is asked about.
pub(super) const MAX_LINKS: usize = 24;
const MAX_GUESSES: usize = 4;

/// A plain load or a lone store of the target.
#[derive(Clone)]
pub struct Request<'a> {
    pub(super) site: Site<'a>,
    pub(super) gap: Gap,
    pub(super) value: Value,
    pub(super) pointer: Lane,
    pub(super) address: Address,
    pub(super) ty: Type,
}

impl<'a> Request<'a> {
    pub fn new(t: &Terms, site: Site<'a>, gap: Gap, value: Value, pointer: Lane) -> Option<Self> {
        let (function, ty) = (&site.cut.subject.function, site.cut.plain_type(value)?);
        let address = Address::of(t, pointer, function[*function[value].args.last()?].ty);
        Some(Self { site, gap, value, pointer, address, ty })
    }
}

/// Where `condition` holds, the source makes an access that starts `offset` bytes above the target's.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Link {
    pub access: usize,
    pub offset: i128,
    pub condition: Term,
}

/// The source's events that one side may run between its access and the other side's.
#[derive(Clone, Default)]
pub struct Between {
    /// After the target's access, and before the source's.
    pub ahead: Vec<usize>,
    pub behind: Vec<usize>,
}

impl Between {
    pub fn all(&self) -> impl Iterator<Item = usize> {
        self.ahead.iter().chain(&self.behind).copied()
    }
}

/// A load of the target that has taken what the source reads at a point, as if no store were lone.
pub struct Reliance<'a> {
    pub site: Site<'a>,
    pub gap: Gap,
    pub point: Point,
    pub location: Location,
}

/// A store of the target without a partner. Its address is spelled as the source spells it.
pub struct LoneStore<'a> {
    pub request: Request<'a>,
    pub stored: Lanes,
    /// The source's stores of its bytes.
    pub links: Vec<Link>,
}

pub struct Accesses<'a> {
    pub(super) t: &'a Terms,
    pub(super) source: &'a SourceWalk<'a>,
    pub(super) contents: &'a Contents<'a>,
    pub(super) alignment: &'a Alignment,
    pub(super) source_line: Timeline<'a>,
    pub target_line: Timeline<'a>,
    pub(super) renaming: Renaming,
    /// Only first trips count here, since the walk does not know the next one yet.
    pub simulation: Simulation<'a>,
    /// The accesses by how their addresses vary in the simulation. Made on demand.
    alike: Option<FxHashMap<Row, Vec<usize>>>,
    pub(super) taken: FxHashSet<usize>,
    /// The loads of the target that have given each cell its value.
    pub(super) owners: FxHashMap<usize, Vec<Gap>>,
    pub(super) reliances: Vec<Reliance<'a>>,
    /// The target's, by their events.
    pub(super) lone_stores: BTreeMap<usize, LoneStore<'a>>,
}

/// Without it the walk is a draft, in which every guess counts as proved.
pub type Proof<'c, 'a> = Option<&'c mut Checker<'a>>;

pub fn holds<'a>(
    proof: &mut Proof<'_, 'a>,
    site: Site,
    goal: Term,
    effort: Effort,
) -> Result<bool, Stop> {
    proof.as_mut().map_or(Ok(goal != Term::FALSE), |checker| checker.holds(site, goal, effort))
}

/// That each of `size` bytes lies in a range whose condition holds. A range is an offset and a size.
pub fn covered(t: &Terms, size: u64, ranges: &[(i128, u64, Term)]) -> Term {
    let byte = |byte: i128| {
        t.any(
            ranges
                .iter()
                .filter(|it| (it.0..it.0 + i128::from(it.1)).contains(&byte))
                .map(|it| it.2),
        )
    };
    t.all((0..size.into()).map(byte).dedup())
}

impl<'a> Accesses<'a> {
    pub fn new(
        source: &'a SourceWalk<'a>,
        target: &'a Cut,
        alignment: &'a Alignment,
        renaming: Renaming,
    ) -> Self {
        let (t, mut simulation) = (source.walk.t, Simulation::new(source.walk.t));
        simulation.add_loops(&source.loops);
        let (taken, owners, reliances, lone_stores) = Default::default();
        Self {
            t,
            source,
            contents: &source.contents,
            alignment,
            source_line: Timeline::new(source.walk.cut, &alignment.source_times),
            target_line: Timeline::new(target, &alignment.target_times),
            renaming,
            simulation,
            alike: None,
            taken,
            owners,
            reliances,
            lone_stores,
        }
    }

    pub fn simulate_oracles(&mut self, oracles: &[(Term, Term)]) {
        self.simulation.define(oracles.iter().copied());
        self.alike = None;
    }

    pub(super) fn access(&self, link: Link) -> &'a Access {
        &self.contents.accesses[link.access]
    }

    pub(super) fn between(&self, point: Point, gap: Gap) -> Between {
        let (source, target, at) = (&self.source_line, &self.target_line, self.contents.gap(point));
        let among = |times: FxHashSet<Time>, events: &dyn Fn() -> Vec<usize>| {
            let events = if times.is_empty() { Vec::new() } else { events() };
            events.into_iter().filter(|&event| times.contains(&source.times[event])).collect()
        };
        Between {
            ahead: among(target.between(gap, source, at), &|| {
                source.earlier(at, target.until(gap))
            }),
            behind: among(source.between(at, target, gap), &|| source.later(at, target.since(gap))),
        }
    }

    /// Whether a test holds of a step that some events may run. To enter a loop is to run all of it.
    pub(super) fn any_step(
        &self,
        events: impl IntoIterator<Item = usize>,
        location: &Location,
        test: impl Fn(&Step, &Location) -> bool,
    ) -> bool {
        events.into_iter().any(|event| match self.source_line.cut.events[event].1 {
            Event::Effect(value) => test(self.contents.step(value), location),
            Event::Enter(header) | Event::Repeat(header) => {
                let location = self.contents.across_trips(location, header);
                location.size.is_none()
                    || self.contents.steps_of_loop(header).any(|it| test(it, &location))
            }
        })
    }

    /// Whether the target's load at a gap sees the writes that the source's at a point does, if both run.
    pub(super) fn sees_same_writes(&self, point: Point, location: &Location, gap: Gap) -> bool {
        let between = self.between(point, gap);
        !self.any_step(between.all(), location, |step, it| self.contents.may_write(step, it))
    }

    /// The source's headers of the loops that one side enters between the two accesses.
    pub(super) fn loops_entered(&self, events: &[usize]) -> Vec<Block> {
        let header = |&event: &usize| match self.source_line.cut.events[event].1 {
            Event::Enter(header) => Some(header),
            _ => None,
        };
        events.iter().filter_map(header).collect()
    }

    /// How unlike the place of the target's access that of the source's is.
    pub(super) fn remoteness(
        &self,
        request: &Request,
        access: usize,
    ) -> (bool, u64, bool, bool, bool) {
        let (source, target) = (&self.source_line, &self.target_line);
        let Access { point, condition, ty, first_trip_of, .. } = self.contents.accesses[access];
        let (at, gap) = (self.contents.gap(point), request.gap);
        let gaps = [
            source.since(at).abs_diff(target.since(gap)),
            source.until(at).abs_diff(target.until(gap)),
        ];
        let is_elsewhere = condition != request.site.reach;
        (
            first_trip_of.is_some(),
            gaps.map(u64::from).iter().sum(),
            ty != request.ty,
            is_elsewhere,
            self.taken.contains(&access),
        )
    }

    fn overlaps(&self, request: &Request, access: usize, offset: i128) -> bool {
        let size = size_of(self.contents.accesses[access].ty);
        -i128::from(size) < offset && offset < size_of(request.ty).into()
    }

    /// The accesses whose addresses are spelled as `address` is, which is the request's in some case.
    pub(super) fn links(&self, request: &Request, case: Term, address: &Address) -> Vec<Link> {
        let link = |&access: &usize| {
            let Access { location, condition, .. } = &self.contents.accesses[access];
            let offset = location.address.distance_from(address)?;
            let link = Link { access, offset, condition: self.t.and(case, *condition) };
            self.overlaps(request, access, offset).then_some(link)
        };
        let links = self.contents.by_base.get(&address.base).into_iter().flatten().filter_map(link);
        links
            .sorted_by_cached_key(|it| self.remoteness(request, it.access))
            .take(MAX_LINKS)
            .collect()
    }

    /// How an address varies in the simulation, and its value in one run.
    pub(super) fn behaviour(&mut self, address: &Address) -> (Row, u128) {
        let bits = address.bits(self.t);
        let (row, mask) = (self.simulation.row(bits, 0), ones(self.t.width(bits)));
        (row.map(|value| value.wrapping_sub(row[0]) & mask), row[0])
    }

    /// The accesses that are spelled otherwise, but overlap the request's in the simulation, with their offsets.
    pub(super) fn lookalikes(&mut self, request: &Request) -> Vec<(usize, i128)> {
        let (all, width) = (&self.contents.accesses, self.t.width(request.pointer.bits));
        if self.alike.is_none() {
            let rows =
                all.iter().map(|it| self.behaviour(&it.location.address).0).collect::<Vec<_>>();
            let mut alike: FxHashMap<Row, Vec<usize>> = FxHashMap::default();
            rows.into_iter()
                .zip(0..)
                .for_each(|(row, access)| alike.entry(row).or_default().push(access));
            self.alike = Some(alike);
        }
        let (row, start) = self.behaviour(&request.address);
        let mut found = Vec::new();
        for access in self.alike.as_ref().and_then(|it| it.get(&row)).cloned().unwrap_or_default() {
            let address = &all[access].location.address;
            let offset = signed(self.behaviour(address).1.wrapping_sub(start), width);
            let is_new =
                address.base != request.address.base && address.is_in_space_of(&request.address);
            found.extend(
                (is_new && self.overlaps(request, access, offset)).then_some((access, offset)),
            );
        }
        found.sort_by_cached_key(|it| self.remoteness(request, it.0));
        found.truncate(MAX_GUESSES);
        found
    }

    /// The loads of the same type that no event separates from the request, and that have no twin yet.
    pub(super) fn neighbours(&self, request: &Request) -> Vec<(usize, i128)> {
        let (source, target) = (&self.source_line, &self.target_line);
        let is_near = |&access: &usize| {
            let Access { point, ty, ref content, ref location, is_case, first_trip_of, .. } =
                self.contents.accesses[access];
            let at = self.contents.gap(point);
            ty == request.ty
                && content.is_some()
                && !is_case
                && first_trip_of.is_none()
                && location.address.is_in_space_of(&request.address)
                && source.since(at) < target.until(request.gap)
                && target.since(request.gap) < source.until(at)
        };
        let near = (0..self.contents.accesses.len()).filter(is_near);
        let near = near
            .sorted_by_cached_key(|&it| (self.taken.contains(&it), self.remoteness(request, it)));
        near.take(MAX_GUESSES).map(|access| (access, 0)).collect()
    }

    /// Whether the request is `offset` bytes below `address`, where `given` holds and its pointer is not poison.
    pub(super) fn is_below(
        &self,
        proof: &mut Proof<'_, 'a>,
        request: &Request,
        given: Term,
        [bits, object]: [Term; 2],
        offset: i128,
        effort: Effort,
    ) -> Result<bool, Stop> {
        let (t, pointer) = (self.t, request.pointer);
        let moved = t.add(pointer.bits, t.like(bits, offset as u128));
        let given = t.and(given, t.not(pointer.poison));
        let goal = t.and(t.eq(moved, bits), t.eq(pointer.object, object));
        holds(proof, request.site.assuming(t, given), goal, effort)
    }

    /// A link to an access whose address is spelled otherwise, if the solver finds it the same.
    pub(super) fn proved_link(
        &self,
        proof: &mut Proof<'_, 'a>,
        request: &Request,
        (access, offset): (usize, i128),
        effort: Effort,
    ) -> Result<Option<Link>, Stop> {
        let (t, &Access { condition, pointer, .. }) = (self.t, &self.contents.accesses[access]);
        let given = t.and(condition, t.not(pointer.poison));
        let is_same =
            self.is_below(proof, request, given, [pointer.bits, pointer.object], offset, effort)?;
        Ok(is_same.then_some(Link { access, offset, condition }))
    }
}
