//! The formulas that compare two runs.

use itertools::Itertools;

use super::bytes::Byte;
use super::memory::Change;
use super::objects::{ADDRESS_BITS, Location, Object};
use super::records::Access;
use super::records::Observation;
use super::run::Run;
use crate::ir::{Op, Untouched};
use crate::prove::Stop;
use crate::prove::semantics::Lane;
use crate::prove::smt::{Term, Terms};

/// Comparing two memories takes the square of their changes, at each call that may see them.
const MAX_MEMORY_WORK: usize = 100_000;
/// The bytes of a longer access are not listed, but probed.
const MAX_LISTED: u128 = 32;

pub struct Comparison<'a, 'r> {
    t: &'a Terms,
    pub source: &'r Run<'a>,
    pub target: &'r Run<'a>,
    /// The source's free choices, with those of reading its memory.
    pub choices: Vec<Term>,
    refutes: bool,
    /// An offset that stands for all: the solver picks one at which two ranges of bytes differ.
    probe: Term,
}

impl<'a, 'r> Comparison<'a, 'r> {
    pub fn new(source: &'r Run<'a>, target: &'r Run<'a>) -> Result<Self, Stop> {
        let (t, refutes) = (source.sem.t, source.world.refutes());
        let is_open = |(_, change): &&(Term, Change)| match change {
            Change::Fill { start, .. } => {
                source.is_shared(start.object) != Term::FALSE
                    || target.is_shared(start.object) != Term::FALSE
            }
            _ => true,
        };
        let work = |seen: &Observation| {
            let alike = target.observations.iter().filter(|other| other.outline == seen.outline);
            let size = |other: &Observation| {
                seen.memory.changes.iter().chain(&other.memory.changes).filter(is_open).count()
            };
            alike.map(|other| (1 + size(other)).pow(2)).sum::<usize>()
        };
        let work = source.observations.iter().map(work).sum::<usize>();
        if work.max(source.accesses.len() * target.accesses.len()) > MAX_MEMORY_WORK {
            return Err(Stop::too_large());
        }
        // In a proof it must be free to follow what the source chooses.
        let probe = t.unknown("probe", if refutes { &[] } else { &source.choices }, ADDRESS_BITS);
        Ok(Self { t, source, target, choices: source.choices.clone(), refutes, probe })
    }

    /// What is known of the objects.
    pub fn assumptions(&self) -> Term {
        let Self { t, source, target, .. } = *self;
        let is_dropped =
            |it: &&(Term, Term, Term)| target.allocations.iter().all(|other| other.0 != it.0);
        let succeed = source
            .allocations
            .iter()
            .filter(is_dropped)
            .filter(|_| !self.refutes)
            .map(|it| t.not(it.2));
        let own = source.assumptions.iter().chain(&target.assumptions).copied();
        t.all(own.chain(succeed).chain([source.world.assumptions()]))
    }

    /// Whether both runs end within the bound.
    pub fn finished(&self) -> Term {
        self.t.not(self.t.or(self.source.unfinished, self.target.unfinished))
    }

    /// Whether the target may be wrong, or else whether it surely is.
    pub fn fails(&mut self) -> Term {
        let t = self.t;
        let differs = t.not(self.refines());
        let fails = match self.refutes {
            false => t.or(differs, self.is_unsupported()),
            true => t.and(differs, self.is_real()),
        };
        t.all([self.assumptions(), self.finished(), fails])
    }

    /// Whether the target does what the source does, until the source's behaviour is undefined.
    fn refines(&mut self) -> Term {
        let Self { t, source, target, refutes, .. } = *self;
        let mut all = Vec::new();
        for seen in &source.observations {
            let excused = if seen.event.comes_back { source.undefined } else { seen.undefined };
            let is_alike = |other: &&Observation| {
                let is_same = || {
                    other.event.signature == seen.event.signature
                        && target.escapes.is_within(other.value, &source.escapes, seen.value)
                };
                other.outline == seen.outline && (refutes || is_same())
            };
            let mut matches = Vec::new();
            for other in target.observations.iter().filter(is_alike) {
                let is_same_step = t.all([
                    other.happens,
                    t.not(other.undefined),
                    t.eq(seen.position, other.position),
                ]);
                if is_same_step != Term::FALSE {
                    matches.push(t.all([
                        is_same_step,
                        self.has_operands(seen, other),
                        self.has_memory(seen, other),
                    ]));
                }
            }
            all.push(t.implies(seen.happens, t.or(excused, t.any(matches))));
        }
        let ends_well = t.and(t.not(target.undefined), t.eq(source.count, target.count));
        t.and(t.or(source.undefined, ends_well), t.all(all))
    }

    fn has_operands(&self, seen: &Observation, other: &Observation) -> Term {
        let t = self.t;
        if self.refutes && seen.event.copied.len() != other.event.copied.len() {
            return Term::TRUE;
        }
        let function = self.source.sem.function();
        let is_return = function[seen.value].op == Op::Return;
        // A callee that says what it does with a pointer may be given a copy, or the original for a copy.
        let may_swap = !seen.event.is_fixed
            || function[seen.value].attributes().operands.iter().any(|it| !it.other.is_empty());
        let pairs =
            seen.event.operands.as_flattened().iter().zip(other.event.operands.as_flattened());
        t.all(pairs.map(|(&src, &tgt)| {
            if src.object == Term::FALSE {
                return src.is_refined_by(t, tgt);
            } else if !self.refutes {
                let is_powerless = t.and(
                    t.is(src.object, 0),
                    t.constant(self.source.world.null_has_no_object.into(), 1),
                );
                return src.is_refined_by(
                    t,
                    Lane { object: t.ite(is_powerless, src.object, tgt.object), ..tgt },
                );
            }
            // The locals of the two sides are not paired, so only their kinds can differ.
            let (old, new) = (Object(t, src.object), Object(t, tgt.object));
            let is_same_kind = match is_return {
                true => t.or(old.is_on_stack(), t.and(new.is_fresh(), t.not(new.is_on_stack()))),
                false => t.or(new.is_fresh(), t.constant(may_swap.into(), 1)),
            };
            let is_copy = t.and(new.is_fresh(), t.constant((may_swap && !is_return).into(), 1));
            let is_same = t.and(
                t.eq(src.bits, tgt.bits),
                t.any([
                    t.eq(old.identity(), new.identity()),
                    t.is(src.bits, 0),
                    t.is(old.identity(), 0),
                ]),
            );
            t.or(
                src.poison,
                t.and(
                    t.not(tgt.poison),
                    t.ite(old.is_fresh(), is_same_kind, t.or(is_same, is_copy)),
                ),
            )
        }))
    }

    /// The places that may differ where two events meet, on each side, with the condition that they matter.
    fn places(&self, seen: &Observation, other: &Observation) -> Vec<(Term, [Location; 2])> {
        let Self { t, probe, .. } = *self;
        let (world, sees) = (&*self.source.world, &other.event.sees);
        let probed =
            |start: Location, length| (t.less(false, probe, length), start.moved(t, probe));
        let changed = seen.memory.changes.iter().chain(&other.memory.changes).filter_map(
            |(condition, change)| {
                let (Change::Fill { start, length, .. } | Change::Copy { start, length, .. }) =
                    *change
                else {
                    return None;
                };
                let (is_inside, at) = if t.value(length) == Some(1) {
                    (Term::TRUE, start)
                } else {
                    probed(start, length)
                };
                Some((at, t.and(*condition, is_inside)))
            },
        );
        let locals = self.target.locals.iter().filter(|_| !self.refutes).map(|it| match it.size {
            Some(size) => {
                let (is_inside, at) = probed(it.start, size);
                (at, is_inside)
            }
            // Unless a callee can reach it, it differs only where it is written.
            None => (
                it.start.moved(t, probe),
                t.any(
                    [self.source, self.target]
                        .map(|run| run.no_reach().has_escaped(t, it.start.object)),
                ),
            ),
        });
        let mut places = Vec::new();
        for (at, conditions) in &changed.chain(locals).sorted_unstable().chunk_by(|it| it.0) {
            let is_unpaired =
                if self.refutes { Object(t, at.object).is_fresh() } else { Term::FALSE };
            let is_seen = t.and(sees.includes(world, at.object), t.not(is_unpaired));
            places.push((t.and(is_seen, t.any(conditions.map(|it| it.1))), [at; 2]));
        }
        if self.refutes {
            let pairs =
                seen.event.operands.iter().zip(&other.event.operands).map(|(a, b)| [a[0], b[0]]);
            for pair in
                pairs.filter(|pair| pair[0].object != Term::FALSE && !self.source.locals.is_empty())
            {
                let [src, tgt] = pair.map(|it| {
                    Location { bits: it.bits, object: it.object, space: 0 }.moved(t, probe)
                });
                let [first, end] = self.source.sem.bounds(pair[0]);
                let is_inside = t.all([
                    t.at_most(false, first, src.bits),
                    t.less(false, src.bits, end),
                    t.not(pair[0].poison),
                ]);
                let are_fresh = t.all(pair.map(|it| Object(t, it.object).is_fresh()));
                let [low, high] = self.target.sem.bounds(pair[1]);
                let fits = t.and(t.at_most(false, low, tgt.bits), t.less(false, tgt.bits, high));
                places.push((
                    t.all([are_fresh, is_inside, fits, sees.includes(world, tgt.object)]),
                    [src, tgt],
                ));
            }
        }
        let copied = seen.event.copied.iter().zip(&other.event.copied);
        places.extend(copied.map(|(&src, &tgt)| (Term::TRUE, [src, tgt])));
        places.retain(|it| it.0 != Term::FALSE);
        places
    }

    /// Whether what the target's event sees of memory may replace what the source's does.
    fn has_memory(&mut self, seen: &Observation, other: &Observation) -> Term {
        let (t, places) = (self.t, self.places(seen, other));
        let side = |at: usize| places.iter().map(|it| it.1[at]).collect::<Vec<_>>();
        let mut conditions = Vec::new();
        // Only a second use shows whether a byte is undef.
        for _ in 0..2 {
            let (old, undefs) = seen.memory.read_anew(seen.happens, &side(0));
            let (new, _) = other.memory.read_anew(other.happens, &side(1));
            self.choices.extend(undefs);
            for ((&(matters, [src, tgt]), old), new) in places.iter().zip(old).zip(new) {
                let is_local = Object(t, tgt.object).is_fresh();
                let survives = t.implies(is_local, other.memory.is_alive(tgt.object));
                let matters = t.and(matters, seen.memory.is_alive(src.object));
                conditions.push(t.implies(matters, t.and(survives, self.byte_refines(old, new))));
            }
        }
        conditions.push(self.keeps_locals_alive(seen, other));
        t.all(conditions)
    }

    /// A callee that only writes sees no bytes, but still needs them to exist.
    fn keeps_locals_alive(&self, seen: &Observation, other: &Observation) -> Term {
        let (t, function) = (self.t, self.source.sem.function());
        if self.refutes
            || !function.is_call(seen.value)
            || function.call_attributes(seen.value).untouched.contains(Untouched::WRITES)
        {
            return Term::TRUE;
        }
        t.all(self.target.locals.iter().map(|local| {
            let object = local.start.object;
            let given = other.event.operands.iter().map(|it| it[0].object);
            let is_given = t.any(given.filter(|&it| it != Term::FALSE).map(|it| t.eq(it, object)));
            let is_reached = t.or(is_given, other.event.sees.has_escaped(t, object));
            t.implies(
                t.and(is_reached, seen.memory.is_alive(object)),
                other.memory.is_alive(object),
            )
        }))
    }

    fn byte_refines(&self, old: Byte, new: Byte) -> Term {
        let t = self.t;
        let (src, mut tgt) = (old.lane, new.filled(t, t.fresh(8), old.lane.object));
        let (own, theirs) = (Object(t, src.object), Object(t, tgt.object));
        if !self.refutes {
            // Provenance only lets a pointer do more.
            if self.source.world.null_has_no_object {
                tgt.object = t.ite(t.is(src.object, 0), src.object, tgt.object);
            }
            return t.or(src.is_refined_by(t, tgt), t.and(old.is_blank, t.not(tgt.poison)));
        }
        // It is not settled what a pointer may access that was written as a number, nor whether blank is poison.
        let is_alike =
            t.any([t.is(src.object, 0), own.mark(), t.eq(own.identity(), theirs.identity())]);
        tgt.object = t.ite(is_alike, src.object, tgt.object);
        t.any([src.is_refined_by(t, tgt), old.is_blank, t.and(own.is_fresh(), t.not(tgt.poison))])
    }

    /// When the target makes an access that needs a match in the source, and has none.
    fn is_unmatched(&self, tgt: &Access) -> Term {
        let Self { t, source, target, .. } = *self;
        if t.any(tgt.needs_match) == Term::FALSE {
            return Term::FALSE;
        }
        let tags = |run: &Run<'a>, access: &Access| {
            let about = &run.sem.subject.values[access.value];
            (about.metadata.clone(), about.identities.clone())
        };
        let wanted = tags(target, tgt);
        let is_alike = |src: &&Access| {
            (src.writes == tgt.writes || src.writes && tgt.needs_match[0] == Term::FALSE)
                && (wanted.0.is_empty() || tags(source, src) == wanted)
        };
        let has_byte = |byte: Location| {
            t.any(source.accesses.iter().filter(is_alike).map(|src| {
                let is_in_time = t.implies(tgt.needs_match[0], t.eq(src.epoch, tgt.epoch));
                t.all([
                    src.happens,
                    is_in_time,
                    t.eq(src.start.object, byte.object),
                    byte.is_within(t, src.start, src.length),
                ])
            }))
        };
        let is_matched = match t.value(tgt.length).filter(|&it| it <= MAX_LISTED) {
            Some(length) => t.all((0..length as usize).map(|at| has_byte(tgt.start.plus(t, at)))),
            None => t.implies(
                t.less(false, self.probe, tgt.length),
                has_byte(tgt.start.moved(t, self.probe)),
            ),
        };
        t.all([tgt.happens, t.any(tgt.needs_match), t.not(is_matched)])
    }

    /// Whether the target relies on something that is not understood, or makes an access that may be forbidden.
    fn is_unsupported(&self) -> Term {
        let Self { t, source, target, .. } = *self;
        let accesses = target.accesses.iter().map(|it| (self.is_unmatched(it), it.position));
        t.any(accesses.chain(target.unsupported.iter().copied()).map(|(happens, position)| {
            let is_undefined_before = |seen: &Observation| {
                t.all([seen.happens, t.eq(seen.position, position), seen.undefined])
            };
            let at_end = t.and(source.undefined, t.at_most(false, source.count, position));
            let excused =
                t.any(source.observations.iter().map(is_undefined_before).chain([at_end]));
            t.and(happens, t.not(excused))
        }))
    }

    /// Whether both runs keep to what is modelled exactly, on a memory that a machine could have.
    fn is_real(&self) -> Term {
        let Self { t, source, target, .. } = *self;
        let mut conditions =
            vec![t.not(source.inexact), t.not(target.inexact), source.world.realistic()];
        conditions.extend(source.realistic.iter().chain(&target.realistic));
        // An event that LLVM may drop or move counts only where it is the only one.
        let events = source.observations.iter().chain(&target.observations);
        let is_loose = t.any(events.filter(|it| !it.event.is_fixed).map(|it| it.happens));
        let is_alone =
            t.all([source, target].map(|run| t.at_most(false, run.count, t.like(run.count, 2))));
        conditions.push(t.implies(
            is_loose,
            t.and(is_alone, t.or(target.undefined, t.eq(source.count, target.count))),
        ));
        if source.allocations.len() != target.allocations.len() {
            conditions
                .extend(source.allocations.iter().chain(&target.allocations).map(|it| t.not(it.1)));
        }
        let accesses: Vec<&Access> = source.accesses.iter().chain(&target.accesses).collect();
        if accesses.iter().any(|access| access.start.space != accesses[0].start.space) {
            return Term::FALSE;
        }
        let mut objects: Vec<Lane> = accesses.iter().map(|access| access.start.pointer()).collect();
        objects.extend(source.readable.iter().chain(&target.readable));
        objects.extend(source.world.globals.values().map(|it| it.1.pointer()));
        objects.sort_by_key(|pointer| pointer.object);
        objects.dedup_by_key(|pointer| pointer.object);
        for [&one, &other] in objects.iter().array_combinations() {
            let is_pinned = |lane: Lane| {
                t.value(lane.object).is_some() && t.value(Object(t, lane.object).tag()) == Some(0)
            };
            if t.width(one.bits) == t.width(other.bits) && !(is_pinned(one) && is_pinned(other)) {
                let ([start, end], [other_start, other_end]) =
                    (source.sem.bounds(one), source.sem.bounds(other));
                let coincide = t.and(t.eq(start, other_start), t.eq(end, other_end));
                let is_same =
                    t.eq(Object(t, one.object).identity(), Object(t, other.object).identity());
                conditions.push(t.ite(is_same, coincide, source.sem.are_apart(one, other)));
            }
        }
        t.all(conditions)
    }
}
