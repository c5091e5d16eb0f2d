//! The formulas that compare two runs.

use super::memory::Aim;
use super::run::{Access, Observation, Run};
use crate::ir::{Op, Support};
use crate::prove::Stop;
use crate::prove::semantics::{Lane, Semantics};
use crate::prove::smt::Term;

/// Comparing two memories takes the square of their changes, at each call that may see them.
const MAX_MEMORY_WORK: usize = 100_000;

pub struct Comparison<'a, 'r> {
    pub source: &'r Run<'a>,
    pub target: &'r Run<'a>,
    /// The source's free choices, with those of reading its memory.
    pub choices: Vec<Term>,
}

impl<'a, 'r> Comparison<'a, 'r> {
    pub fn new(source: &'r Run<'a>, target: &'r Run<'a>) -> Result<Self, Stop> {
        let work = |seen: &Observation| {
            let alike = target.observations.iter().filter(|other| other.outline == seen.outline);
            let size = |other: &Observation| seen.memory.changes.len() + other.memory.changes.len();
            alike.map(|other| (1 + size(other)).pow(2)).sum::<usize>()
        };
        let bytes = |run: &Run| run.accesses.iter().map(|it| it.bytes.len()).sum::<usize>();
        let work = source.observations.iter().map(work).sum::<usize>();
        if work.max(bytes(source) * bytes(target) / 4) > MAX_MEMORY_WORK {
            return Err(Stop::too_large());
        }
        Ok(Self { source, target, choices: source.choices.clone() })
    }

    /// Whether both runs end within the bound.
    pub fn finished(&self) -> Term {
        let t = self.source.sem.t;
        t.not(t.or(self.source.unfinished, self.target.unfinished))
    }

    /// Whether the target may be wrong, or else whether it surely is.
    pub fn fails(&mut self, aim: Aim) -> Term {
        let t = self.source.sem.t;
        let differs = t.not(self.refines(aim));
        let fails = match aim {
            Aim::Prove => t.or(differs, self.is_unsupported()),
            Aim::Refute => t.and(differs, self.is_real()),
        };
        t.and(self.finished(), fails)
    }

    /// Whether the target does what the source does, until the source's behaviour is undefined.
    fn refines(&mut self, aim: Aim) -> Term {
        let Self { source, target, .. } = *self;
        let (Semantics { t, subject }, function) = (source.sem, source.sem.function());
        let mut is_matched = |seen: &Observation| {
            // LLVM moves other accesses across a volatile one, and takes it to come back.
            let access = function[seen.value].op.as_access().filter(|it| it.atomic.is_none());
            let is_lenient = aim == Aim::Refute && access.is_some_and(|it| it.volatile);
            let willreturn = function.traits.attributes.willreturn
                || function.call_attributes(seen.value).willreturn;
            let comes_back = is_lenient
                || aim == Aim::Refute && willreturn
                || subject.call_returns(seen.value)
                || function[seen.value].op == Op::Return;
            let excused = if comes_back { source.undefined } else { seen.undefined };
            let is_alike = |other: &&Observation| {
                other.outline == seen.outline
                    && (aim == Aim::Refute || other.signature == seen.signature)
            };
            let matched = t.any(target.observations.iter().filter(is_alike).map(|other| {
                let pairs = seen.operands.as_flattened().iter().zip(other.operands.as_flattened());
                let operands = t.all(pairs.map(|(src, tgt)| src.is_refined_by(t, *tgt)));
                let memory = match is_lenient {
                    true => Term::TRUE,
                    false => seen.memory.is_refined_by(t, &other.memory, aim, &mut self.choices),
                };
                let is_same_step = t.eq(seen.position, other.position);
                t.all([other.happens, t.not(other.undefined), is_same_step, operands, memory])
            }));
            t.implies(seen.happens, t.or(excused, matched))
        };
        let ends_well = t
            .or(source.undefined, t.and(t.not(target.undefined), t.eq(source.count, target.count)));
        t.and(ends_well, t.all(source.observations.iter().map(&mut is_matched)))
    }

    /// Whether the target relies on something that is not understood, or makes an access that may be forbidden.
    fn is_unsupported(&self) -> Term {
        let (Self { source, target, .. }, t) = (self, self.source.sem.t);
        // Another thread may see a store even of the value that was there.
        let is_limited =
            |it: &&Access| it.stored.is_some() || target.footprint == Support::Footprint;
        let new_access = |tgt: &Access| {
            let alike =
                source.accesses.iter().filter(|it| it.stored.is_some() == tgt.stored.is_some());
            let covers = |src: &Access, byte| {
                t.all([
                    src.happens,
                    t.eq(src.position, tgt.position),
                    t.eq(src.pointer.object, tgt.pointer.object),
                    t.any(src.bytes.iter().map(|&other| t.eq(other, byte))),
                ])
            };
            let has_byte = |&byte: &Term| t.any(alike.clone().map(|src| covers(src, byte)));
            (t.and(tgt.happens, t.not(t.all(tgt.bytes.iter().map(has_byte)))), tgt.position)
        };
        let accesses = target.accesses.iter().filter(is_limited).map(new_access);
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
        let (Self { source, target, .. }, t) = (self, self.source.sem.t);
        let mut conditions = vec![t.not(source.inexact), t.not(target.inexact)];
        conditions.extend(source.realistic.iter().chain(&target.realistic));
        let accesses: Vec<&Access> = source.accesses.iter().chain(&target.accesses).collect();
        if accesses.iter().any(|access| access.space != accesses[0].space) {
            return Term::FALSE;
        }
        let mut objects: Vec<Lane> = accesses.iter().map(|access| access.pointer).collect();
        objects.extend(&source.readable);
        objects.sort_by_key(|pointer| pointer.object);
        objects.dedup_by_key(|pointer| pointer.object);
        for (index, &one) in objects.iter().enumerate() {
            for &other in objects[..index].iter().filter(|it| t.width(it.bits) == t.width(one.bits))
            {
                let ([start, end], [other_start, other_end]) =
                    (source.sem.bounds(one), source.sem.bounds(other));
                let apart =
                    [t.at_most(false, end, other_start), t.at_most(false, other_end, start)];
                conditions.push(t.or(t.eq(one.object, other.object), t.any(apart)));
            }
        }
        t.all(conditions)
    }
}
