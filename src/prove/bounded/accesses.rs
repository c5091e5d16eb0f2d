//! Loads and stores in a bounded run.

use super::bytes::{self, Byte, Shape};
use super::inputs::{InputUse, StateValue};
use super::memory::Change;
use super::objects::{ADDRESS_BITS, Location, Object};
use super::records::Access;
use super::run::Run;
use crate::ir::{self, Op, Value};
use crate::prove::semantics::{Lane, OBJECT_BITS, Semantics};
use crate::prove::smt::Term;

impl Run<'_> {
    /// Requires `length` bytes to be valid. For a volatile access, it is only a counterexample that does.
    pub(super) fn touch(
        &mut self,
        value: Value,
        operand: Value,
        pointer: Lane,
        length: Term,
        writes: bool,
    ) -> Location {
        let (Semantics { t, subject }, world) = (self.sem, self.world.clone());
        let (ty, about, own) =
            (subject.function[operand].ty, &subject.values[value], Object(t, pointer.object));
        let (start, is_volatile) = (
            Location::of(pointer, ty),
            subject.function[value].op.as_access().is_some_and(|it| it.volatile),
        );
        let size = t.resize(false, length, ty.lane_bits());
        let is_cut = t.ne(t.resize(false, size, ADDRESS_BITS), length);
        // What is read of an alloca outside its lifetime is poison.
        let is_excused = if writes { Term::FALSE } else { own.is_on_stack() };
        let is_alive = t.or(is_excused, self.memory.is_alive(pointer.object));
        let is_locked = if writes { world.is_read_only(pointer.object) } else { Term::FALSE };
        let is_valid =
            t.all([is_alive, self.sem.spans(pointer, ty, size), t.not(t.or(is_cut, is_locked))]);
        let mut is_unsettled = Term::FALSE;
        if is_volatile {
            // It may be meant for a device, at any address; but not every address has one.
            self.inexact_if(t.not(is_valid));
        } else {
            self.undefined_if(t.not(is_valid));
            is_unsettled = self.check_permission(pointer.object, writes, Term::TRUE);
        }
        self.inexact_if(t.not(world.is_accessible(pointer.object)));
        if about.has_unmodelled_metadata || self.has_fixed_footprint {
            self.mark_inexact();
            self.unsupported_unless(is_volatile || !about.has_unknown_metadata);
        }
        // Some address spaces are constant.
        if start.space != 0 && !self.observations.is_empty() && !writes {
            self.mark_inexact();
        }
        // Another thread may see a store even of the value that was there.
        let is_seen = if writes { self.is_shared(pointer.object) } else { Term::FALSE };
        let is_limited = self.has_fixed_footprint || about.has_unmodelled_metadata;
        let may_clash = self.locals.iter().any(|it| it.size.is_none());
        self.accesses.push(Access {
            value,
            happens: self.here,
            epoch: self.epoch,
            position: self.count,
            start,
            length,
            writes,
            needs_match: [
                t.any([is_seen, is_unsettled, t.constant(is_limited.into(), 1)]),
                t.and(t.constant(may_clash.into(), 1), t.not(own.is_fresh())),
            ],
            stored: None,
            is_defined: t.and(self.here, t.not(self.undefined)),
            observations_before: self.observations.len(),
        });
        start
    }

    /// That of a load or a store.
    pub(super) fn access(
        &mut self,
        value: Value,
        access: ir::Access,
        size: usize,
        writes: bool,
    ) -> Location {
        let t = self.sem.t;
        let operand = *self.sem.function()[value].args.last().expect("an access has a pointer");
        let pointer = self.read_defined(operand)[0];
        self.undefined_if(t.not(self.sem.is_aligned(pointer.bits, access.align.into())));
        self.touch(value, operand, pointer, t.constant(size as u128, ADDRESS_BITS), writes)
    }

    pub(super) fn load(&mut self, start: Location, shape: &Shape) -> StateValue {
        let t = self.sem.t;
        let mut state = StateValue::default();
        for &(offset, size, ty) in &shape.fields {
            let mut usage = InputUse::new(t);
            let places = (offset..offset + size).map(|at| start.plus(t, at));
            let read: Vec<Byte> =
                places.map(|at| self.memory.read(&mut usage, self.here, at)).collect();
            let (mut undefs, mut bytes): (Vec<Term>, _) = (usage.all().collect(), Vec::new());
            for lane in read.chunks(ty.lane_bits().div_ceil(8) as usize) {
                let mut wanted = bytes::mark_of(t, ty);
                if ty.is_ptr() && lane.iter().any(|byte| byte.is_blank != Term::FALSE) {
                    undefs.push(t.fresh(OBJECT_BITS));
                    wanted = Object(t, undefs[undefs.len() - 1]).untagged();
                }
                // No counterexample rests on a callee that leaves a local as blank as it was.
                let is_blank = t.any(lane.iter().map(|byte| byte.is_blank));
                self.inexact_if(t.and(is_blank, t.not(t.is(self.count, 0))));
                let lane = bytes::filled(t, lane, wanted, &mut undefs);
                // What comes of reading part of a pointer, a pointer as a number or the reverse, is not settled.
                let object = if ty.is_ptr() { lane[0].object } else { wanted };
                let mut is_plain = t.all(lane.iter().map(|byte| t.eq(byte.object, object)));
                if ty.is_ptr() {
                    let is_null = t.all(lane.iter().map(|byte| t.is(byte.bits, 0)));
                    let is_number = t.or(t.is(object, 0), t.sign(object));
                    is_plain = t.and(is_plain, t.ite(is_null, t.is(object, 0), t.not(is_number)));
                } else if !self.holdings.is_empty() {
                    lane.iter().for_each(|byte| self.escape(byte.object, Term::TRUE));
                }
                self.inexact_if(t.not(is_plain));
                bytes.extend(lane);
            }
            self.choices.extend(&undefs);
            state.undefs.extend(undefs.into_iter().chain(self.memory.undefs_in(&read)));
            state.lanes.extend(bytes::from_bytes(self.sem, &bytes, ty));
        }
        state.undefs.sort_unstable();
        state.undefs.dedup();
        state
    }

    pub(super) fn store(&mut self, value: Value, start: Location, shape: &Shape) {
        let (t, function) = (self.sem.t, self.sem.function());
        let stored = function[value].args[0];
        if !self.escapes.risky_operands(value).is_empty() {
            self.unsupported_if(self.is_shared(start.object));
        }
        let StateValue { lanes, mut undefs } = self.read_state(stored);
        let (mut bytes, mut rest, known) =
            (vec![Byte::blank(t); shape.size], &lanes[..], undefs.len());
        for &(offset, size, ty) in shape.fields.iter().filter(|_| function[stored].op != Op::Undef)
        {
            let own;
            (own, rest) = rest.split_at(ty.lane_count() as usize);
            bytes[offset..offset + size].copy_from_slice(&bytes::to_bytes(
                self.sem,
                own,
                ty,
                &mut undefs,
            ));
        }
        self.choices.extend(&undefs[known..]);
        self.memory.undefs.extend(undefs);
        for &pointer in lanes.iter().filter(|lane| lane.object != Term::FALSE) {
            self.may_capture(pointer);
            self.hold(start.object, pointer.object, Term::TRUE);
        }
        self.write(start, bytes);
        let uses = lanes.into_iter().zip(self.read(stored)).map(<[Lane; 2]>::from).collect();
        self.accesses.last_mut().expect("it has just been added").stored = Some(uses);
    }

    pub(super) fn write(&mut self, start: Location, bytes: impl IntoIterator<Item = Byte>) {
        let (t, length) = (self.sem.t, self.sem.t.constant(1, ADDRESS_BITS));
        for (at, byte) in bytes.into_iter().enumerate() {
            self.memory
                .changes
                .push((self.here, Change::Fill { start: start.plus(t, at), length, byte }));
        }
    }

    /// LLVM takes a pointer that equals null for null, so no counterexample may tell them apart.
    pub(super) fn keep_null_plain(&mut self, lanes: &[Lane]) {
        let t = self.sem.t;
        let pointers = lanes.iter().filter(|lane| lane.object != Term::FALSE);
        self.realistic.extend(pointers.map(|it| {
            let own = Object(t, it.object);
            t.implies(t.is(it.bits, 0), t.or(own.is_local(), t.is(own.identity(), 0)))
        }));
    }
}
