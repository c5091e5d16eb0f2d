//! Shows that a load or a lone store of the target is defined.
//!
//! An access of the source *vouches* for the same bytes if it has run, or is sure to, and nothing in
//! between can free or allocate them, or let another thread at them. A load may also lie within an
//! object of known size, or between such an access and the pointer that it is an `inbounds` step from.

use itertools::Itertools;

use super::super::check::Checker;
use super::super::cut::{Event, may_not_go_on};
use super::super::slice::Effort;
use super::accesses::{Accesses, Between, Link, MAX_LINKS, Request, covered};
use super::address::Address;
use super::alias::{Location, size_of};
use super::contents::Step;
use super::objects::Object;
use crate::ir::{Block, Extent, Flags, Function, Op, Support, Type, Untouched, Value};
use crate::prove::Stop;
use crate::prove::semantics::Lane;
use crate::prove::smt::Term;

/// How many accesses of higher fields are drawn on for one load.
const MAX_FIELDS: usize = 4;

fn alignment_of(function: &Function, access: Value) -> u64 {
    function[access].op.as_access().map_or(0, |it| it.align).into()
}

fn pointer_type(function: &Function, access: Value) -> Type {
    function[access].args.last().map_or(Type::VOID, |&pointer| function[pointer].ty)
}

impl<'a> Accesses<'a> {
    /// Whether the source runs an access wherever its condition holds, if the target has got to its own.
    pub(super) fn is_sure(&self, link: Link, between: &Between) -> bool {
        let cut = self.source_line.cut;
        between.ahead.iter().all(|&event| match cut.events[event].1 {
            Event::Effect(value) => !may_not_go_on(&cut.subject, value),
            Event::Enter(header) => cut.is_within(header, self.access(link).point.block),
            Event::Repeat(_) => false,
        })
    }

    /// Whether a step may make some bytes exist or cease to, or hand them to another thread.
    fn affects_validity(&self, step: &Step, location: &Location) -> bool {
        !step.footprint.is_plain
            && step.footprint.writes.may_hold(&location.without_tags(), &self.contents.objects)
            && !location.is_constant(self.source.walk.function)
    }

    fn may_free(&self, step: &Step, location: &Location) -> bool {
        let function = self.source.walk.function;
        let attributes = function.call_attributes(step.value);
        let spares = attributes.nofree && attributes.nosync && function.is_call(step.value);
        !spares && self.affects_validity(step, location)
    }

    /// For a load, whether the bytes of the source's access exist when the target's runs.
    fn stays_valid(&self, location: &Location, between: &Between) -> bool {
        // An access that is sure to run in a loop ahead runs on the first trip.
        let is_effect = |&event: &usize| self.source_line.cut.events[event].1.value().is_some();
        let (ahead, behind) =
            (between.ahead.iter().copied().filter(is_effect), between.behind.iter().copied());
        !self.any_step(ahead, location, |step, it| self.affects_validity(step, it))
            && !self.any_step(behind, location, |step, it| self.may_free(step, it))
    }

    fn vouches(&mut self, request: &Request, link: Link) -> bool {
        let (access, target) = (self.access(link), &request.site.cut.subject);
        let (between, location) = (self.between(access.point, request.gap), &access.location);
        let is_valid = if target.function[request.value].ty == Type::VOID {
            access.content.is_none()
                && !self
                    .any_step(between.all(), location, |step, it| self.affects_validity(step, it))
        } else {
            // Under `initializes`, the first access of the bytes must be a store.
            let is_like_load = access.content.is_some()
                && self.sees_same_writes(access.point, location, request.gap);
            self.stays_valid(location, &between)
                && (is_like_load || location.objects.iter().all(|&it| self.allows_reading(it)))
        };
        let is_in_time =
            access.first_trip_of.is_none_or(|it| self.loops_entered(&between.ahead).contains(&it));
        let promises = &target.values[request.value].attachments;
        let is_true_here = |kind: &str| match kind {
            "alias.scope" | "noalias" => {
                let loops = self.loops_entered(&between.all().collect::<Vec<_>>());
                !loops.iter().any(|header| self.contents.scoped_loops.contains(header))
            }
            "tbaa" | "tbaa.struct" | "llvm.access.group" => true,
            // The others speak of what is loaded, or of what that points to.
            "invariant.load" => access.content.is_some(),
            _ => between.all().next().is_none() && !self.alignment.has_lone_stores(),
        };
        let earlier = &self.source.walk.cut.subject.values[access.value].attachments;
        is_valid
            && is_in_time
            && self.is_sure(link, &between)
            && (promises.is_empty()
                || link.offset == 0 && size_of(access.ty) == size_of(request.ty))
            && promises.iter().all(|promise| is_true_here(&promise.0))
            && self.renaming.allows(earlier, promises)
    }

    /// Whether the access is defined, given these links. It fails if they vouch for it, but its pointer
    /// may be poison or undef.
    pub(super) fn is_defined(
        &mut self,
        checker: &mut Checker<'a>,
        request: &Request<'a>,
        links: &[Link],
    ) -> Result<bool, Stop> {
        let (t, site, size) = (self.t, request.site, size_of(request.ty));
        let (source, target) = (&self.source.walk, &site.cut.subject.function);
        let align = alignment_of(target, request.value);
        let (mut ranges, mut aligned, mut given) = (Vec::new(), Vec::new(), Vec::new());
        for &link in links {
            if !self.vouches(request, link) {
                continue;
            }
            let (access, Link { offset, condition, .. }) = (self.access(link), link);
            let known = alignment_of(source.function, access.value);
            let is_aligned = known >= align && offset.unsigned_abs().is_multiple_of(align.into());
            let range = (offset, size_of(access.ty), condition);
            if offset == 0
                && is_aligned
                && checker.holds(site, covered(t, size, &[range]), Effort::NONE)?
            {
                let here = site.assuming(t, t.not(access.pointer.is_ill_defined(t)));
                if access.pointer == request.pointer
                    || checker.may_adopt(here, access.pointer, request.pointer)?
                {
                    return Ok(true);
                }
            }
            ranges.push(range);
            aligned.extend(is_aligned.then_some(condition));
            let facts = [
                t.not(access.pointer.is_ill_defined(t)),
                source.sem.covers(
                    access.pointer,
                    pointer_type(source.function, access.value),
                    range.1,
                ),
                source.sem.is_aligned(access.pointer.bits, known),
            ];
            given.push(t.implies(condition, t.all(facts)));
        }
        for (condition, fact) in self.fields_above(checker, request)? {
            ranges.push((0, size, condition));
            aligned.push(condition);
            given.push(t.implies(condition, fact));
        }
        let is_aligned = source.sem.is_aligned(request.pointer.bits, align);
        let is_aligned = if aligned.len() == ranges.len() {
            Term::TRUE
        } else {
            t.or(t.any(aligned), is_aligned)
        };
        let mut goal = t.and(covered(t, size, &ranges), is_aligned);
        for (case, address) in request.address.cases(t) {
            if let Some((is_within, fact)) = self.is_within_object(request, &address) {
                goal = t.or(goal, t.and(case, is_within));
                given.push(fact);
            }
        }
        let here = site.assuming(t, t.all(given));
        let is_defined = goal != Term::FALSE
            && (checker.holds(site, goal, Effort::LEAST)?
                || checker.holds(here, goal, Effort::FAIR)?);
        if is_defined {
            checker.well_defined(here, request.pointer)?;
        }
        Ok(is_defined)
    }

    /// The accesses that show a load without promises to be aligned and within their object: the
    /// condition of each, and what it tells of the object's bounds.
    fn fields_above(
        &mut self,
        checker: &mut Checker<'a>,
        request: &Request<'a>,
    ) -> Result<Vec<(Term, Term)>, Stop> {
        let (t, target, source) = (self.t, &request.site.cut.subject, &self.source.walk);
        let location = Location::new(&self.contents.objects, request.address.clone(), None);
        let may_read =
            |&object: &Object| self.may_speculate(object) && !self.is_claimed(object, &location);
        if !target.values[request.value].attachments.is_empty()
            || target.function[request.value].ty == Type::VOID
            || !location.objects.iter().all(may_read)
        {
            return Ok(Vec::new());
        }
        let (align, size) = (alignment_of(&target.function, request.value), size_of(request.ty));
        let above = |&index: &usize| {
            let (access, function) = (&self.contents.accesses[index], source.function);
            let offset = access.location.address.distance_from(&request.address)?;
            let end = u64::try_from(offset).ok()?.checked_add(size_of(access.ty))?;
            let is_aligned = alignment_of(function, access.value) >= align
                && offset.unsigned_abs().is_multiple_of(align.into());
            (offset > 0 && end >= size && is_aligned).then_some(())?;
            (!access.is_case && access.first_trip_of.is_none()).then_some(())?;
            let base_of = |&pointer: &Value| {
                let inst = &function[pointer];
                (matches!(inst.op, Op::Gep(_)) && inst.flags.contains(Flags::INBOUNDS))
                    .then(|| inst.args[0])
            };
            let (pointer, ty) =
                (function[access.value].args.last(), pointer_type(function, access.value));
            let (base, below) =
                std::iter::successors(pointer.copied(), base_of).find_map(|it| {
                    let base = source.operand(it)[0];
                    let below = request.address.distance_from(&Address::of(t, base, ty))?;
                    Some((base, u64::try_from(below).ok()?))
                })?;
            // So the distances are real ones, and have not wrapped.
            let span =
                below.checked_add(end).filter(|&it| it >> (ty.lane_bits() - 1).min(63) == 0)?;
            let facts = [access.pointer, base].map(|it| t.not(it.is_ill_defined(t)));
            let link = Link { access: index, offset, condition: access.condition };
            Some((link, t.and(t.all(facts), source.sem.covers(base, ty, span))))
        };
        let all = self.contents.by_base.get(&request.address.base).into_iter().flatten();
        let all =
            all.filter_map(above).sorted_by_cached_key(|it| self.remoteness(request, it.0.access));
        let mut found = Vec::new();
        for (link, fact) in all.take(MAX_LINKS) {
            if self.vouches(request, link) {
                if checker.holds(request.site, link.condition, Effort::NONE)? {
                    return Ok(vec![(link.condition, fact)]);
                }
                found.extend((found.len() < MAX_FIELDS).then_some((link.condition, fact)));
            }
        }
        Ok(found)
    }

    /// That a load without promises lies in an object of known size, and what is known of that object's bounds.
    fn is_within_object(&self, request: &Request, address: &Address) -> Option<(Term, Term)> {
        let (t, target, source) = (self.t, &request.site.cut.subject, &self.source.walk);
        let is_bare = target.values[request.value].attachments.is_empty();
        (is_bare && target.function[request.value].ty != Type::VOID).then_some(())?;
        let ty = pointer_type(&target.function, request.value);
        let (start, Extent { size, align }) = self.readable_object(request, address, ty)?;
        (start.object == address.base.object).then_some(())?;
        let (last, wanted) =
            (size.checked_sub(size_of(request.ty))?, alignment_of(&target.function, request.value));
        let offset = address.minus(t, &Address::of(t, start, ty));
        let is_within = t.and(
            t.at_most(false, offset, t.like(offset, last.into())),
            source.sem.is_aligned(offset, wanted),
        );
        let fact = t.and(source.sem.covers(start, ty, size), t.not(start.is_ill_defined(t)));
        (align.max(1) >= wanted).then_some((is_within, fact))
    }

    /// Whether the attributes of the function and its parameters let it read an object.
    fn allows_reading(&self, object: Object) -> bool {
        let function = self.source.walk.function;
        let allows = |place: Untouched| !function.traits.attributes.untouched.intersects(place);
        let is_readable = |&param: &Value| {
            let about = function[param].result();
            about.support != Support::Unknown && !about.has("writeonly") && !about.has("readnone")
        };
        match object {
            Object::Slot(_) => true,
            Object::Variable(id) => {
                function.tables.variables[&id].is_constant || allows(Untouched::OTHER_READS)
            }
            Object::Argument(it) | Object::Unaliased(it) if function[it].block.is_none() => {
                is_readable(&it) && allows(Untouched::ARGUMENT_READS)
            }
            _ => allows(Untouched::OTHER_READS),
        }
    }

    fn may_speculate(&self, object: Object) -> bool {
        let attributes = self.source.walk.function.traits.attributes;
        !attributes.is_sanitized
            && attributes.support != Support::Unknown
            && self.allows_reading(object)
    }

    /// Whether a load beside `noalias` could be of bytes that are written through another pointer.
    fn is_claimed(&self, object: Object, location: &Location) -> bool {
        let (function, objects) = (self.source.walk.function, &self.contents.objects);
        let may_write = |param: Value| !function[param].result().has("readonly");
        let is_other = |&it: &Value| {
            function[it].result().has("noalias") && object != Object::Unaliased(it) && may_write(it)
        };
        let mut steps = self.contents.steps.iter().flatten();
        function.params.iter().any(is_other)
            || matches!(object, Object::Unaliased(it) if may_write(it))
                && !objects.is_private(object)
                && steps.any(|it| it.footprint.writes.may_hold(location, objects))
    }

    /// The start and the extent of an address's object, if the function may read all of it.
    fn readable_object(
        &self,
        request: &Request,
        address: &Address,
        ty: Type,
    ) -> Option<(Lane, Extent)> {
        let (source, function) = (&self.source.walk, self.source.walk.function);
        let location = Location::new(&self.contents.objects, address.clone(), None);
        let (&[object], attributes) = (&location.objects[..], function.traits.attributes) else {
            return None;
        };
        let is_claimed = || self.is_claimed(object, &location);
        self.may_speculate(object).then_some(())?;
        let (start, extent) = match object {
            Object::Variable(id) => {
                (location.is_constant(function) || !is_claimed()).then_some(())?;
                (
                    source.sem.constant(Op::Constant(id), ty)[0],
                    function.tables.variables[&id].extent,
                )
            }
            Object::Slot(slot) => {
                (function[slot].block == Some(Block::ENTRY)).then_some(())?;
                (source.get(slot)[0], function.effect(slot)?.extent?)
            }
            Object::Argument(param) | Object::Unaliased(param) => {
                let about =
                    Some(function[param].result()).filter(|_| function[param].block.is_none())?;

                let cut = source.cut;
                let is_earlier = |&event: &usize| self.source_line.times[event] < request.site.time;
                let is_freed = (0..cut.events.len()).filter(is_earlier).any(|event| {
                    match cut.events[event].1 {
                        Event::Effect(value) => self.may_free(self.contents.step(value), &location),
                        Event::Enter(header) | Event::Repeat(header) => self
                            .contents
                            .steps_of_loop(header)
                            .any(|it| self.may_free(it, &location)),
                    }
                });
                let stays = attributes.nofree && attributes.nosync || !is_freed;
                (stays && !is_claimed()).then_some(())?;
                (source.get(param)[0], Extent { size: about.dereferenceable, align: about.align })
            }
            Object::Other => return None,
        };
        Some((start, extent))
    }
}
