//! What the source's loops carry in memory from one trip to the next, which is known only after the walk.

use std::ops::Range;

use itertools::izip;
use rustc_hash::FxHashMap;

use super::super::carried::{Carried, Loops, advance};
use super::super::walk::Walk;
use super::alias::Location;
use super::contents::{Access, Cell, Contents, Found, Point, Search, Stage};
use crate::ir::{Block, Value};
use crate::prove::semantics::Lanes;
use crate::prove::smt::Term;

impl Contents<'_> {
    /// Ends the walk. Returns whether its assumptions were right; if not, its terms mean nothing.
    pub fn finish(&mut self, walk: &Walk, loops: &mut Loops) -> bool {
        let assumed = self.assumed.take().into_iter();
        let wrong: Vec<(Value, Block)> =
            assumed.filter(|it| self.is_written_in(it.1, &it.2)).map(|it| (it.0, it.1)).collect();
        if !wrong.is_empty() {
            self.assumptions.wrong.extend(wrong);
            self.assumptions.failed_walks += 1;
            return false;
        }
        self.stage = Stage::Walked;
        // Each cell that is carried may need others, without end if its address moves.
        let limit = 4 * self.cells.get_mut().len();
        self.carry_cells(walk, loops, 0..limit);
        let first = self.cells.get_mut().len();
        self.add_cells_for_stores(walk);
        self.stage = Stage::Storing;
        self.carry_cells(walk, loops, first..usize::MAX);
        self.add_first_trips(loops);
        self.stage = Stage::Sealed;
        true
    }

    /// Adds a cell at the header of each loop in which a lone store has a fixed address.
    fn add_cells_for_stores(&self, walk: &Walk) {
        // A walk that only serves the pairing knows no partners yet.
        let is_lone = |it: &&Access| {
            it.content.is_none() && !self.paired.is_empty() && !self.paired.contains(&it.value)
        };
        for Access { value, point, ty, location, .. } in self.accesses.iter().filter(is_lone) {
            let is_fixed =
                |&header: &Block| !self.variance.varies(&location.address.terms(), header);
            for block in self.cut.loops_around(point.block).take_while(is_fixed) {
                let (start, count) = (Point { block, step: 0 }, self.cells.borrow().len());
                self.read(&Search::new(walk, *value, *ty), Found::Anchor(start), start, location);
                if let Some((_, cell)) = self.cells.borrow_mut().get_index_mut(count) {
                    cell.is_for_stores = true;
                }
            }
        }
    }

    fn carry_cells(&mut self, walk: &Walk, loops: &mut Loops, numbers: Range<usize>) {
        for index in numbers {
            let Some(cell) = self.cells.get_mut().get_index(index).map(|it| it.1.clone()) else {
                break;
            };
            if let Some(carried) = self.carry(walk, loops, &cell, index) {
                self.cells.get_mut()[index].is_carried = true;
                loops.0.entry(cell.anchor.block).or_default().extend(carried);
            }
        }
    }

    fn add_first_trips(&mut self, loops: &Loops) {
        let (t, cut) = (self.t, self.cut);
        let firsts: FxHashMap<Block, _> =
            cut.latches.keys().map(|&it| (it, advance(t, loops.of(it), true))).collect();
        let first_trip = |access: &Access| {
            let header =
                cut.loops_around(access.point.block).next().filter(|_| access.content.is_some())?;
            let first = &firsts[&header];
            (!access.is_case && self.variance.varies(&[access.pointer.bits], header))
                .then_some(())?;
            let (pointer, condition) =
                (access.pointer.substitute(t, first), t.substitute(access.condition, first));
            (!self.variance.varies(&[&pointer.parts()[..], &[condition]].concat(), header))
                .then_some(())?;
            let location =
                access.location.at(&self.objects, access.location.address.substitute(t, first));
            let content = access.content.clone();
            Some(Access {
                pointer,
                condition,
                location,
                content,
                first_trip_of: Some(header),
                ..*access
            })
        };
        let new: Vec<Access> = self.accesses.iter().filter_map(first_trip).collect();
        new.into_iter().for_each(|access| self.add_access(access));
    }

    /// Defines a cell at a header as a phi, if some access shows what it will be on the next trip.
    fn carry(
        &self,
        walk: &Walk,
        loops: &Loops,
        cell: &Cell,
        number: usize,
    ) -> Option<Vec<Carried>> {
        let (t, header) = (self.t, self.is_header(cell.anchor).then_some(cell.anchor.block)?);
        let location = &cell.readers[0].1;
        let location = Location { size: location.size, ..self.across_trips(location, header) };
        let [first, next] = [true, false].map(|is_first| advance(t, loops.of(header), is_first));
        let parts = t.cone(&location.address.terms(), |it| {
            first.contains_key(&it) || !self.variance.varies(&[it], header)
        });
        let leaves =
            parts.into_iter().filter(|&it| t.args(it).is_empty() && !first.contains_key(&it));
        (!self.variance.varies(&leaves.collect::<Vec<_>>(), header)).then_some(())?;
        let [first, next] = [first, next]
            .map(|map| location.at(&self.objects, location.address.substitute(t, &map)));
        let (mut search, latch) =
            (Search::new(walk, cell.load, cell.ty), self.cut.latches[&header]);
        let Found::Shown(next) = self.find(&mut search, self.end_of(latch), &next) else {
            return None;
        };
        let first = self.on_entry(walk, cell.load, cell.ty, header, &first);
        let has_sets = |lanes: &Lanes| lanes.iter().any(|lane| lane.undef != Term::FALSE);
        (has_sets(&cell.lanes) || !has_sets(&first) && !has_sets(&next)).then_some(())?;
        let places = (number + 1) * cell.lanes.len()..;
        let lanes = izip!(places, walk.sem.lane_types(cell.ty), &cell.lanes, first, next);
        Some(
            lanes
                .map(|(place, ty, &now, first, next)| Carried {
                    phi: cell.load,
                    place,
                    ty,
                    now,
                    first,
                    next,
                })
                .collect(),
        )
    }
}
