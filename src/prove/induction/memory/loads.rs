//! What the target's loads read.
//!
//! A load reads what a *twin* does: a load of the source that is sure to run, and sees the same writes.
//! One that runs where the source has none may instead *own* a cell. The cell's variables then stand for
//! what it reads, which is right if every reader of the cell sees the same writes whenever both run.

use itertools::Itertools;

use super::super::cut::Event;
use super::super::slice::Effort;
use super::super::undef_sets::Shape;
use super::super::walk::Walk;
use super::accesses::{Accesses, Link, Proof, Reliance, Request, holds};
use super::address::Address;
use super::alias::size_of;
use super::contents::{Cell, Point, part_of, spread_poison};
use crate::ir::{Block, Type};
use crate::prove::Stop;
use crate::prove::semantics::Lanes;
use crate::prove::smt::Term;

pub enum Loaded {
    /// Before the load's attributes apply.
    Content(Lanes),
    /// That of twins with the same attributes.
    Result(Lanes),
}

/// Ways to find accesses of the same bytes, in the order in which they are tried.
#[derive(Clone, Copy, PartialEq)]
enum Search {
    SameSpelling,
    ByCases,
    Lookalikes,
    Neighbours,
    /// The lookalikes again, with the invariants of loops.
    Invariants,
    /// The nearest access again, with all that may show that it runs.
    Thorough,
}

/// Twins of one place and type, of which one is sure to run.
type Twins = Vec<Link>;

impl<'a> Accesses<'a> {
    /// Checks a load. Returns `None` if nothing is known of what it reads.
    pub fn load(
        &mut self,
        mut proof: Proof<'_, 'a>,
        walk: &Walk,
        request: &Request<'a>,
    ) -> Result<Option<Loaded>, Stop> {
        use Search::*;
        let (proof, mut links) = (&mut proof, Vec::<Link>::new());
        let (mut loaded, mut is_defined) = (None, proof.is_none());
        for search in [SameSpelling, ByCases, Lookalikes, Neighbours, Invariants, Thorough] {
            let guesses = match search {
                SameSpelling | ByCases => vec![(0, 0)],
                Lookalikes | Invariants => self.lookalikes(request),
                Thorough => Vec::from_iter(links.first().filter(|_| !is_defined).map(|_| (0, 0))),
                Neighbours => self.neighbours(request),
            };
            for guess in guesses {
                let count = links.len();
                let cases = request.address.cases(self.t);
                match search {
                    SameSpelling => links = self.links(request, Term::TRUE, &request.address),
                    ByCases if cases.len() == 1 => continue,
                    ByCases => {
                        links.extend(cases.iter().flat_map(|it| self.links(request, it.0, &it.1)))
                    }
                    Thorough if holds(proof, request.site, links[0].condition, Effort::FULL)? => {}
                    Thorough => continue,
                    _ if links.iter().any(|link| link.access == guess.0) => continue,
                    Invariants => {
                        links.extend(self.proved_link(proof, request, guess, Effort::FAIR)?)
                    }
                    _ => links.extend(self.proved_link(proof, request, guess, Effort::LOW)?),
                }
                if !matches!(search, SameSpelling | ByCases | Thorough) && links.len() == count {
                    continue;
                }
                if loaded.is_none() {
                    loaded = match search {
                        ByCases => self.read_by_cases(proof, walk, request, &cases)?,
                        _ => self.read(proof, walk, request, &links)?,
                    };
                }
                if let Some(checker) = proof.as_deref_mut().filter(|_| !is_defined) {
                    is_defined = self.is_defined(checker, request, &links)?;
                }
                if is_defined && loaded.is_some() {
                    return Ok(loaded);
                }
            }
        }
        if !is_defined {
            return Err(request.site.failure("in the target has defined behaviour"));
        }
        self.own_lookalike(proof, request).map(|lanes| lanes.map(Loaded::Content))
    }

    fn read_by_cases(
        &mut self,
        proof: &mut Proof<'_, 'a>,
        walk: &Walk,
        request: &Request<'a>,
        cases: &[(Term, Address)],
    ) -> Result<Option<Loaded>, Stop> {
        let (mut arms, mut results) = (Vec::new(), Vec::new());
        for (case, address) in cases {
            let site = request.site.assuming(self.t, *case);
            let request = Request { site, address: address.clone(), ..request.clone() };
            let links = self.links(&request, Term::TRUE, address);
            match self.read(proof, walk, &request, &links)? {
                Some(Loaded::Content(lanes)) => arms.push((*case, lanes)),
                Some(Loaded::Result(lanes)) => results.push((*case, lanes)),
                None => return Ok(None),
            }
        }
        // To apply the attributes to a result again changes nothing.
        let is_result = arms.is_empty();
        let lanes = walk.choose(arms.into_iter().chain(results).collect());
        Ok(Some(if is_result { Loaded::Result(lanes) } else { Loaded::Content(lanes) }))
    }

    fn read(
        &mut self,
        proof: &mut Proof<'_, 'a>,
        walk: &Walk,
        request: &Request<'a>,
        links: &[Link],
    ) -> Result<Option<Loaded>, Stop> {
        let (t, size) = (self.t, i128::from(size_of(request.ty)));
        let range = |link: Link| {
            link.offset.max(0)..size.min(link.offset + i128::from(size_of(self.access(link).ty)))
        };
        let mut candidates: Vec<Twins> = Vec::new();
        let mut whole = None;
        for &link in links.iter().filter(|&&link| self.is_twin(request, link)) {
            if range(link) == (0..size) && holds(proof, request.site, link.condition, Effort::NONE)?
            {
                whole = Some(vec![link]);
                break;
            }
            let is_like = |it: &&mut Twins| {
                (it[0].offset, self.access(it[0]).ty) == (link.offset, self.access(link).ty)
            };
            match candidates.iter_mut().find(is_like) {
                Some(twins) => twins.push(link),
                None => candidates.push(vec![link]),
            }
        }
        let mut pieces: Vec<Twins> = Vec::from_iter(whole);
        candidates.sort_by_key(|twins| std::cmp::Reverse(range(twins[0]).count()));
        for twins in candidates {
            let is_new =
                range(twins[0]).any(|byte| !pieces.iter().any(|it| range(it[0]).contains(&byte)));
            // The source may have a test above its load that only an invariant decides.
            let is_plain = range(twins[0]) == (0..size)
                && self.between(self.access(twins[0]).point, request.gap).all().next().is_none();
            let effort = if is_plain { Effort::FAIR } else { Effort::LOW };
            if is_new
                && holds(proof, request.site, t.any(twins.iter().map(|it| it.condition)), effort)?
            {
                pieces.push(twins);
            }
        }
        let is_complete =
            (0..size).all(|byte| pieces.iter().any(|it| range(it[0]).contains(&byte)));
        if !is_complete && let Some(lanes) = self.own(request, &request.address) {
            return Ok(Some(Loaded::Content(lanes)));
        }
        let Some(loaded) = self.assemble(walk, request, &pieces) else {
            return Ok(self.own(request, &request.address).map(Loaded::Content));
        };
        for &link in pieces.iter().flatten() {
            let (access, site) = (self.access(link), request.site.assuming(t, link.condition));
            self.taken.insert(link.access);
            let (point, location) = (access.point, access.location.clone());
            self.reliances.push(Reliance { site, gap: request.gap, point, location });
        }
        Ok(Some(loaded))
    }

    fn is_twin(&self, request: &Request, link: Link) -> bool {
        let access = self.access(link);
        access.content.is_some()
            && access.first_trip_of.is_none()
            && self.is_sure(link, &self.between(access.point, request.gap))
            && self.sees_same_writes(access.point, &access.location, request.gap)
    }

    /// What one of some twins reads, or else returns. It must be the same on all trips of their loops.
    fn read_by(
        &self,
        walk: &Walk,
        request: &Request,
        twins: &Twins,
        is_result: bool,
    ) -> Option<Lanes> {
        let arm = |&link: &Link| {
            let access = self.access(link);
            let lanes = if is_result {
                Some(self.source.walk.get(access.value))
            } else {
                access.content.clone()
            };
            Some((link.condition, lanes?))
        };
        let lanes = walk.choose(twins.iter().map(arm).collect::<Option<_>>()?);
        let parts: Vec<Term> = lanes.iter().flat_map(|lane| lane.parts()).collect();
        let entered = |&link: &Link| {
            self.loops_entered(&self.between(self.access(link).point, request.gap).ahead)
        };
        let varies = |header: Block| self.contents.variance.varies(&parts, header);
        (!twins.iter().flat_map(entered).any(varies)).then_some(lanes)
    }

    fn assemble(&self, walk: &Walk, request: &Request, pieces: &[Twins]) -> Option<Loaded> {
        let (t, ty, first) = (self.t, request.ty, pieces.first()?);
        let attributes = walk.function[request.value].result();
        let is_same = |&link: &Link| {
            let access = self.access(link);
            let earlier = self.source.walk.function[access.value].result();
            link.offset == 0 && access.ty == ty && !access.is_case && earlier == attributes
        };
        if first.iter().all(is_same) {
            return self.read_by(walk, request, first, true).map(Loaded::Result);
        }
        let anything =
            |ty| walk.sem.fresh(ty).into_iter().map(|lane| lane.within(t, t.fresh(1))).collect();
        let part = |twins: &Twins, start: i128, ty: Type| {
            let (from, offset) = (self.access(twins[0]).ty, (start - twins[0].offset) as u64);
            let whole = self.read_by(walk, request, twins, false)?;
            let part = part_of(walk, &whole, from, offset, ty)?;
            let spread = spread_poison(t, &whole, from, offset, ty);
            Some(if spread == Term::FALSE {
                part
            } else {
                walk.choose(vec![(spread, anything(ty)), (Term::TRUE, part)])
            })
        };
        let holder = |byte: i128| {
            let holds = |it: &Twins| {
                (it[0].offset..it[0].offset + i128::from(size_of(self.access(it[0]).ty)))
                    .contains(&byte)
            };
            pieces.iter().position(holds)
        };
        let runs = (0..i128::from(size_of(ty))).map(holder).dedup_with_count().collect::<Vec<_>>();
        if let [(_, Some(only))] = runs[..] {
            return part(&pieces[only], 0, ty).map(Loaded::Content);
        }
        let (mut parts, mut start): (Vec<Lanes>, _) = (Vec::new(), 0);
        for (bytes, holder) in runs {
            let piece = Type::int(
                Some(8 * bytes as u32).filter(|&it| it <= Type::MAX_INT_BITS && !ty.is_ptr())?,
            );
            parts.push(
                holder
                    .map_or_else(|| Some(anything(piece)), |it| part(&pieces[it], start, piece))?,
            );
            start += bytes as i128;
        }
        Some(Loaded::Content(walk.on_sets(&parts, Shape::INJECTIVE, |parts| {
            let bytes: Lanes = parts.iter().flat_map(|part| walk.sem.regroup(part, 8)).collect();
            walk.sem.regroup(&bytes, ty.lane_bits())
        })))
    }

    /// Owns a cell whose address is spelled otherwise.
    fn own_lookalike(
        &mut self,
        proof: &mut Proof<'_, 'a>,
        request: &Request<'a>,
    ) -> Result<Option<Lanes>, Stop> {
        let cells = self.contents.cells.borrow();
        let behaviour = self.behaviour(&request.address);
        for address in cells.values().map(|cell| &cell.readers[0].1.address).unique() {
            let place = [address.bits(self.t), address.base.object];
            if *address != request.address
                && address.is_in_space_of(&request.address)
                && self.behaviour(address) == behaviour
                && self.is_below(proof, request, Term::TRUE, place, 0, Effort::FAIR)?
            {
                return Ok(self.own(request, address));
            }
        }
        Ok(None)
    }

    fn own(&mut self, request: &Request<'a>, address: &Address) -> Option<Lanes> {
        let (cells, until) = (self.contents.cells.borrow(), self.target_line.until(request.gap));
        let since = |cell: &Cell| self.source_line.since(self.contents.gap(cell.anchor));
        let fits = |(_, cell): &(usize, &Cell)| {
            cell.ty == request.ty
                && !cell.is_carried
                && !cell.is_for_stores
                && cell.readers[0].1.address == *address
        };
        let fitting = cells.values().enumerate().filter(fits);
        let (number, cell) = fitting
            .sorted_by_key(|it| (since(it.1) >= until, since(it.1).abs_diff(until)))
            .find(|&(number, cell)| self.may_own(request, number, cell))?;
        self.owners.entry(number).or_default().push(request.gap);
        for (point, location) in cell.readers.iter().cloned() {
            let site = request.site.assuming(self.t, self.source.walk.reach[point.block]);
            self.reliances.push(Reliance { site, gap: request.gap, point, location });
        }
        Some(cell.lanes.clone())
    }

    fn may_own(&self, request: &Request, number: usize, cell: &Cell) -> bool {
        let (source, target, gap) = (self.source_line.cut, self.target_line.cut, request.gap);
        let is_fixed_in =
            |&header: &Block| !self.contents.variance.varies(&[cell.lanes[0].bits], header);
        let partner = |header: Block| {
            let event = *self.alignment.partners(target.events_of[header].start).first()?;
            matches!(source.events[event].1, Event::Enter(_)).then_some(source.events[event].0)
        };
        // The load may run on trips on which no reader does, so no reader's promise counts.
        let stays = |header: Block| {
            !is_fixed_in(&header)
                || !self.alignment.has_lone_stores()
                    && !self.contents.is_written_in(header, &cell.readers[0].1.without_tags())
        };
        // A reader in a loop may have run on an earlier trip.
        let agrees = |(point, location): &(Point, _)| {
            let headers = source.loops_around(point.block).filter(is_fixed_in);
            let starts = headers.map(|block| Point { block, step: 0 });
            starts.chain([*point]).all(|point| self.sees_same_writes(point, location, gap))
        };
        let mut others = self.owners.get(&number).into_iter().flatten();
        (cell.lanes[0].undef != Term::FALSE || !target.maybe_undef.contains(&request.value))
            && others.all(|other| target.are_exclusive(other.block, gap.block))
            && target.loops_around(gap.block).all(|header| partner(header).is_some_and(stays))
            && cell.readers.iter().all(agrees)
    }
}
