//! What the source's loads read.
//!
//! A search goes back from each load. It ends at an access that shows the bytes, or at an *anchor*: the
//! point after which nothing may have written them. The bytes at an anchor are a *cell*, with variables
//! of its own. Where the paths to a join differ, the result is the choice that a phi would make, and a
//! cell at a loop's header may be carried as a phi is. So the source is read as if every redundant load
//! had been removed, and it does not matter which of them the optimizer has removed.

use std::cell::RefCell;

use index_vec::IndexVec;
use itertools::{Itertools, izip};
use rustc_hash::{FxHashMap, FxHashSet};

use super::super::cut::{Cut, Event, Gap, is_plain_load};
use super::super::undef_sets::Shape;
use super::super::unknowns::Unknowns;
use super::super::walk::Walk;
use super::address::{Address, Base};
use super::alias::{Footprint, Location, size_of};
use super::objects::Objects;
use super::variance::Variance;
use crate::ir::{Block, EffectKind, Type, Value};
use crate::prove::semantics::{Lane, Lanes};
use crate::prove::smt::{Term, Terms};

/// How many instructions and blocks one search passes, and how many joins deep it goes.
const FUEL: u32 = 3000;
const MAX_DEPTH: u32 = 100;

/// Before one of a block's steps, or after the last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Point {
    pub block: Block,
    pub step: usize,
}

/// An effect or the return.
pub struct Step {
    pub value: Value,
    /// Its own event, or else the next.
    pub event: usize,
    pub footprint: Footprint,
    /// What it shows of some bytes, if it is a plain load or store.
    shows: Option<(Location, Type, Lanes)>,
    /// It stores what is there already, and has no partner. One that stays counts as a write, since it
    /// spreads the poison of one byte to the others, and may strip a pointer of its object.
    pub is_idle: bool,
}

/// A plain load or store, or one case of a load whose address is a choice.
pub struct Access {
    pub value: Value,
    pub point: Point,
    pub condition: Term,
    pub pointer: Lane,
    pub location: Location,
    pub ty: Type,
    /// What a load reads, before its attributes apply.
    pub content: Option<Lanes>,
    pub is_case: bool,
    /// It is a load in this loop as the first trip runs it. It only vouches, and only for loads before the loop.
    pub first_trip_of: Option<Block>,
}

#[derive(Clone)]
pub struct Cell {
    pub anchor: Point,
    pub lanes: Lanes,
    pub ty: Type,
    /// The searches that have ended here, by where they began. The variables stand for nothing else.
    pub readers: Vec<(Point, Location)>,
    pub is_carried: bool,
    /// No load reads it. It tells what the lone stores of a loop have left.
    pub is_for_stores: bool,
    pub(super) load: Value,
}

/// A search must know whether a loop writes some bytes before the walk has seen all of the loop. It
/// assumes not. That is checked afterwards, and the walk is repeated without what was wrong. The
/// first write of the bytes in a run would have the address that the check has seen, so there is none.
#[derive(Clone, Default)]
pub struct Assumptions {
    /// Each load with the header of a loop.
    pub(super) wrong: FxHashSet<(Value, Block)>,
    pub(super) failed_walks: u32,
}

impl Assumptions {
    /// After so many failures nothing is assumed.
    const MAX_WALKS: u32 = 6;
}

#[derive(Clone, PartialEq)]
pub(super) enum Found {
    Anchor(Point),
    Shown(Lanes),
}

pub(super) struct Search<'s> {
    walk: &'s Walk<'s>,
    load: Value,
    ty: Type,
    fuel: u32,
    depth: u32,
    /// It makes no cells, and finds only what all paths agree on.
    is_glance: bool,
    /// What has been found above each join, with the scopes of the location and without.
    joins: FxHashMap<(Block, bool), Found>,
}

impl<'s> Search<'s> {
    pub(super) fn new(walk: &'s Walk<'s>, load: Value, ty: Type) -> Self {
        Self { walk, load, ty, fuel: FUEL, depth: 0, is_glance: false, joins: FxHashMap::default() }
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Stage {
    Walking,
    /// All steps are known.
    Walked,
    /// Only what the target's lone stores must write is still sought.
    Storing,
    /// The cells have all their readers.
    Sealed,
}

pub struct Contents<'a> {
    pub(super) t: &'a Terms,
    pub(super) cut: &'a Cut,
    strict_undef: bool,
    pub(super) paired: FxHashSet<Value>,
    pub objects: Objects<'a>,
    pub variance: Variance<'a>,
    pub steps: IndexVec<Block, Vec<Step>>,
    pub points: FxHashMap<Value, Point>,
    pub accesses: Vec<Access>,
    pub by_base: FxHashMap<Base, Vec<usize>>,
    pub cells: RefCell<indexmap::IndexMap<String, Cell>>,
    /// The loops in which a scope is declared.
    pub scoped_loops: FxHashSet<Block>,
    pub assumptions: Assumptions,
    pub(super) assumed: RefCell<Vec<(Value, Block, Location)>>,
    pub(super) stage: Stage,
}

/// The bytes from `offset` on of a value of type `from`, as a value of type `to`. A pointer stays whole,
/// and no two lanes are made of one, since that would tie their sets.
pub fn part_of(walk: &Walk, lanes: &Lanes, from: Type, offset: u64, to: Type) -> Option<Lanes> {
    if from == to {
        return Some(lanes.clone());
    }
    let is_aligned =
        from.lane_bits() == to.lane_bits() && offset.is_multiple_of(size_of(to.lane()));
    (!from.is_ptr() && !to.is_ptr() && (is_aligned || !to.is_vector())).then_some(())?;
    let shape = if size_of(from) == size_of(to) { Shape::INJECTIVE } else { Shape::OTHER };
    Some(walk.on_sets(std::slice::from_ref(lanes), shape, |whole| {
        let bytes = walk.sem.regroup(&whole[0], 8);
        walk.sem.regroup(&bytes[offset as usize..][..size_of(to) as usize], to.lane_bits())
    }))
}

/// Whether a part of what was loaded may be poison only since other bytes are.
pub fn spread_poison(t: &Terms, lanes: &Lanes, from: Type, offset: u64, to: Type) -> Term {
    let is_whole = [offset, size_of(to)].iter().all(|it| it.is_multiple_of(size_of(from.lane())));
    if is_whole && to.lane_bits() >= from.lane_bits() {
        return Term::FALSE;
    }
    t.any(lanes.iter().map(|lane| lane.poison))
}

impl<'a> Contents<'a> {
    pub fn new(t: &'a Terms, cut: &'a Cut, unknowns: &Unknowns, assumptions: Assumptions) -> Self {
        let function = &cut.subject.function;
        let declares = |&value: &Value| {
            let name = function.effect(value).and_then(|it| it.intrinsic.as_deref());
            name == Some("llvm.experimental.noalias.scope.decl")
        };
        let declaring = function.insts().filter(declares).filter_map(|it| function[it].block);
        Self {
            t,
            cut,
            strict_undef: unknowns.strict_undef,
            paired: unknowns.paired.clone(),
            objects: Objects::new(t, cut, unknowns),
            variance: Variance::new(t, cut, unknowns),
            steps: function.blocks.iter().map(|_| Vec::new()).collect(),
            points: FxHashMap::default(),
            accesses: Vec::new(),
            by_base: FxHashMap::default(),
            cells: RefCell::default(),
            scoped_loops: declaring.flat_map(|block| cut.loops.loops_around(block)).collect(),
            assumptions,
            assumed: RefCell::default(),
            stage: Stage::Walking,
        }
    }

    pub fn end_of(&self, block: Block) -> Point {
        Point { block, step: self.steps[block].len() }
    }

    pub fn step(&self, value: Value) -> &Step {
        let point = self.points[&value];
        &self.steps[point.block][point.step]
    }

    pub fn gap(&self, Point { block, step }: Point) -> Gap {
        let event =
            self.steps[block].get(step).map_or(self.cut.events_of[block].end, |it| it.event);
        Gap { block, event }
    }

    /// Adds the next effect of a block. Returns what it reads, if it is a plain load.
    pub fn add(&mut self, walk: &Walk, value: Value, Gap { block, event }: Gap) -> Option<Lanes> {
        let (t, function, point) = (self.t, walk.function, self.end_of(block));
        let (inst, mut loaded) = (&function[value], None);
        let footprint = Footprint::of(walk, &self.objects, value);
        let mut step = Step { value, event, footprint, shows: None, is_idle: false };
        if let Some(ty) = self.cut.plain_type(value) {
            let operand = inst.args[inst.args.len() - 1];
            let (pointer, condition) = (walk.operand(operand)[0], walk.reach[block]);
            let address = Address::of(t, pointer, function[operand].ty);
            let location = Location::new(&self.objects, address, Some(size_of(ty)));
            let location = Location { tags: inst.attributes().tags.clone(), ..location };
            let mut access = Access {
                value,
                point,
                condition,
                pointer,
                location,
                ty,
                content: None,
                is_case: false,
                first_trip_of: None,
            };
            let shown = if function.effect_kind(value) == Some(EffectKind::Load) {
                let lanes = self.load(walk, &access);
                (access.content, loaded) = (Some(lanes.clone()), Some(lanes.clone()));
                let is_defined = inst.result().implies_noundef();
                lanes
                    .into_iter()
                    .map(|it| if is_defined { it.well_defined() } else { it })
                    .collect()
            } else {
                let stored = walk.operand(inst.args[0]);
                step.is_idle =
                    !self.paired.contains(&value) && self.is_idle(walk, &access, &stored);
                stored
            };
            step.shows = Some((access.location.clone(), ty, shown));
            self.add_access(access);
        }
        self.points.insert(value, point);
        self.steps[block].push(step);
        loaded
    }

    /// Whether a store writes what is there, or what was there before a store that nothing has seen.
    /// That one then counts as deleted.
    fn is_idle(&mut self, walk: &Walk, access: &Access, stored: &Lanes) -> bool {
        let &Access { value, point, ty, ref location, .. } = access;
        let is_there = |point: Point| {
            let mut search = Search { is_glance: true, ..Search::new(walk, value, ty) };
            self.find(&mut search, point, location) == Found::Shown(stored.clone())
        };
        if is_there(point) {
            return true;
        }
        let is_blind = |step: &Step| {
            is_plain_load(walk.function, step.value)
                && step.footprint.is_plain
                && !step.footprint.reads.may_hold(location, &self.objects)
        };
        let is_undone = |&index: &usize| {
            let step = &self.steps[point.block][index];
            let is_covered = |it: &(Location, _, _)| location.offset_of(&it.0).is_some();
            step.footprint.kills.is_some()
                && step.shows.as_ref().is_some_and(is_covered)
                && !self.paired.contains(&step.value)
                && is_there(Point { step: index, ..point })
        };
        let last = self.steps[point.block].iter().rposition(|step| !is_blind(step));
        let Some(index) = last.filter(is_undone) else { return false };
        let step = &mut self.steps[point.block][index];
        (step.is_idle, step.shows) = (true, None);
        true
    }

    pub(super) fn add_access(&mut self, access: Access) {
        let base = access.location.address.base.clone();
        self.by_base.entry(base).or_default().push(self.accesses.len());
        self.accesses.push(access);
    }

    fn load(&mut self, walk: &Walk, access: &Access) -> Lanes {
        let (t, &Access { value, point, ty, ref location, .. }) = (self.t, access);
        let cases = location.address.cases(t);
        let mut search = Search::new(walk, value, ty);
        let found = self.find(&mut search, point, location);
        let is_split = matches!(found, Found::Anchor(anchor) if !self.is_header(anchor));
        let whole =
            (cases.len() == 1 || !is_split).then(|| self.read(&search, found, point, location));
        if cases.len() == 1 {
            return whole.unwrap_or_default();
        }
        let mut arms = Vec::new();
        for (case, address) in cases {
            let location = location.at(&self.objects, address);
            let lanes = whole.clone().unwrap_or_else(|| {
                let mut search = Search::new(walk, value, ty);
                let found = self.find(&mut search, point, &location);
                self.read(&search, found, point, &location)
            });
            arms.push((case, lanes.clone()));
            let (condition, content) = (t.and(access.condition, case), Some(lanes));
            self.add_access(Access { condition, location, content, is_case: true, ..*access });
        }
        walk.choose(arms)
    }

    pub(super) fn is_header(&self, point: Point) -> bool {
        point.step == 0 && self.cut.latches.contains_key(&point.block)
    }

    /// Whether a step may change what a load of the location reads.
    pub fn may_write(&self, step: &Step, location: &Location) -> bool {
        let function = &self.cut.subject.function;
        let may_allocate = function[step.value].ty.is_ptr() && step.shows.is_none();
        !step.is_idle
            && step.footprint.writes.may_hold(location, &self.objects)
            && !location.is_constant(function)
            && (may_allocate || !location.is_invariant(function))
    }

    pub fn steps_of_loop(&self, header: Block) -> impl Iterator<Item = &Step> {
        self.cut.loops.loop_blocks(header).iter().flat_map(|&block| &self.steps[block])
    }

    /// The location as it may be compared with the accesses of a loop's other trips.
    pub fn across_trips(&self, location: &Location, header: Block) -> Location {
        let mut location = if self.scoped_loops.contains(&header) {
            location.without_scopes()
        } else {
            location.clone()
        };
        if self.variance.varies(&location.address.terms(), header) {
            location.size = None;
        }
        location
    }

    pub fn is_written_in(&self, header: Block, location: &Location) -> bool {
        let location = self.across_trips(location, header);
        location.size.is_none()
            || self.steps_of_loop(header).any(|step| self.may_write(step, &location))
    }

    fn is_kept_in(&self, header: Block, location: &Location, load: Value) -> bool {
        if self.stage > Stage::Walking {
            return !self.is_written_in(header, location);
        }
        let Assumptions { wrong, failed_walks } = &self.assumptions;
        let may_assume = *failed_walks < Assumptions::MAX_WALKS
            && !wrong.contains(&(load, header))
            && !self.variance.varies(&location.address.terms(), header);
        self.assumed.borrow_mut().extend(may_assume.then(|| (load, header, location.clone())));
        may_assume
    }

    pub(super) fn find(&self, search: &mut Search, mut point: Point, location: &Location) -> Found {
        loop {
            for (index, step) in self.steps[point.block][..point.step].iter().enumerate().rev() {
                let after = Point { step: index + 1, ..point };
                if let Some(lanes) = self.shown(search, after, location) {
                    return Found::Shown(lanes);
                }
                search.fuel = search.fuel.saturating_sub(1);
                if search.fuel == 0 || self.may_write(step, location) {
                    return Found::Anchor(after);
                }
            }
            let (block, start) = (point.block, Point { step: 0, ..point });
            search.fuel = search.fuel.saturating_sub(1);
            if self.is_header(start) {
                if !self.is_kept_in(block, location, search.load) {
                    return Found::Anchor(start);
                }
                if self.scoped_loops.contains(&block) {
                    return self.join(search, block, &location.without_scopes());
                }
            }
            match self.cut.subject.function[block].preds[..] {
                [] => return Found::Anchor(start),
                [pred] => point = self.end_of(pred),
                _ => return self.join(search, block, location),
            }
        }
    }

    /// What the step before a point shows of a location.
    fn shown(&self, search: &Search, point: Point, location: &Location) -> Option<Lanes> {
        let step = &self.steps[point.block][point.step - 1];
        let (whole, ty, lanes) = step.shows.as_ref()?;
        let offset = whole.offset_of(location)?;
        // A lone store of the target may write poison only where each byte is, which no load shows.
        let is_written = step.footprint.kills.is_some() && !step.is_idle;
        let may_spread = size_of(ty.lane()) > 1 && lanes.iter().any(|it| it.poison != Term::FALSE);
        if self.stage >= Stage::Storing && may_spread && !is_written {
            return None;
        }
        let part = part_of(search.walk, lanes, *ty, offset, search.ty)?;
        let spread = spread_poison(self.t, lanes, *ty, offset, search.ty);
        if spread == Term::FALSE || step.footprint.kills.is_some() {
            return Some(part);
        }
        let own = (!search.is_glance)
            .then(|| self.read(search, Found::Anchor(point), point, location))?;
        Some(search.walk.choose(vec![(spread, own), (Term::TRUE, part)]))
    }

    /// Searches on from the start of a block.
    fn join(&self, search: &mut Search, block: Block, location: &Location) -> Found {
        let start = Found::Anchor(Point { block, step: 0 });
        let key = (block, location.tags.scopes.is_some() || location.tags.noalias.is_some());
        if let Some(found) = search.joins.get(&key) {
            return found.clone();
        }
        if search.fuel == 0 || search.depth == MAX_DEPTH {
            return start;
        }
        let arms = self.arms(search, block, location);
        let found = match arms.iter().all_equal_value() {
            Ok(only) => only.clone(),
            _ if search.is_glance || arms.iter().all(|it| matches!(it, Found::Anchor(_))) => start,
            _ => Found::Shown(self.choose(search, block, arms, location)),
        };
        search.joins.insert(key, found.clone());
        found
    }

    fn arms(&self, search: &mut Search, block: Block, location: &Location) -> Vec<Found> {
        search.depth += 1;
        let preds = self.cut.subject.function[block].preds.iter();
        let arms = preds.map(|&pred| self.find(search, self.end_of(pred), location)).collect();
        search.depth -= 1;
        arms
    }

    fn choose(
        &self,
        search: &Search,
        block: Block,
        arms: Vec<Found>,
        location: &Location,
    ) -> Lanes {
        let arms = izip!(&search.walk.gates[block], &self.cut.subject.function[block].preds, arms);
        let read =
            |(&gate, &pred, found)| (gate, self.read(search, found, self.end_of(pred), location));
        search.walk.choose(arms.map(read).collect())
    }

    /// The lanes for what a search from `reader` has found.
    pub(super) fn read(
        &self,
        search: &Search,
        found: Found,
        reader: Point,
        location: &Location,
    ) -> Lanes {
        let anchor = match found {
            Found::Shown(lanes) => return lanes,
            Found::Anchor(anchor) => anchor,
        };
        let (t, &Search { ty, load, .. }) = (self.t, search);
        let is_set = self.strict_undef || self.cut.maybe_undef.contains(&load);
        // What a loop carries depends on which of its writes count.
        let tags = self.is_header(anchor).then(|| self.across_trips(location, anchor.block).tags);
        let mut name = format!("{anchor:?} {:?} {ty:?} {is_set} {tags:?}", location.address);
        let mut cells = self.cells.borrow_mut();
        let is_kept = |cell: &Cell| cell.is_carried || cell.is_for_stores;
        if self.stage >= Stage::Storing && !cells.get(&name).is_some_and(is_kept) {
            name += " late";
        }
        let variables = || {
            let lane = |(place, ty)| {
                let part =
                    |part: &str, width| t.unknown(&format!("{part} {place} at {name}"), &[], width);
                let mut names = ["bits", "object"].into_iter();
                let lane = Lane::build(ty, |width| part(names.next().unwrap_or_default(), width));
                let lane = Lane { poison: part("poison", 1), ..lane };
                if is_set { lane.within(t, part("set", 1)) } else { lane }
            };
            let lanes: Lanes =
                search.walk.sem.lane_types(ty).into_iter().enumerate().map(lane).collect();
            self.variance.declare(&lanes, anchor.block, &location.address.terms());
            lanes
        };
        if self.stage >= Stage::Storing {
            return variables();
        }
        let new = || Cell {
            anchor,
            lanes: variables(),
            ty,
            readers: Vec::new(),
            is_carried: false,
            is_for_stores: false,
            load,
        };
        let cell = cells.entry(name.clone()).or_insert_with(new);
        cell.readers.push((reader, location.clone()));
        cell.lanes.clone()
    }

    pub(super) fn on_entry(
        &self,
        walk: &Walk,
        load: Value,
        ty: Type,
        header: Block,
        location: &Location,
    ) -> Lanes {
        let mut search = Search::new(walk, load, ty);
        let arms = self.arms(&mut search, header, location);
        self.choose(&search, header, arms, location)
    }

    /// What a load like the access `like` would read at a point.
    pub fn at_point(&self, walk: &Walk, point: Point, like: &Access, location: &Location) -> Lanes {
        let mut search = Search::new(walk, like.value, like.ty);
        let found = self.find(&mut search, point, location);
        self.read(&search, found, point, location)
    }

    /// The same just before an event.
    pub fn at_event(&self, walk: &Walk, event: usize, like: &Access, location: &Location) -> Lanes {
        match self.cut.events[event] {
            (header, Event::Enter(_)) => self.on_entry(walk, like.value, like.ty, header, location),
            (block, Event::Repeat(_)) => {
                self.at_point(walk, Point { block, step: 0 }, like, location)
            }
            (_, Event::Effect(value)) => self.at_point(walk, self.points[&value], like, location),
        }
    }
}
