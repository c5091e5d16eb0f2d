//! Calls of functions of which only the attributes are known.
//!
//! Whether a callee reads, writes, captures, unwinds and so on is an input of the run, and the same
//! on both sides. An attribute that rules out what it does makes the behaviour undefined.

use std::rc::Rc;

use super::inputs::{StateValue, Undef};
use super::memory::{Change, Clobber, Reach};
use super::objects::{ADDRESS_BITS, Location, Object};
use super::promises::{arguments, forbids_capture, forbids_reads, forbids_writes, unmodelled};
use super::records::Event;
use super::run::Run;
use crate::ir::{CallDescription, Callee, EffectKind, Support, Untouched, Value, ValueAttributes};
use crate::prove::semantics::{Lane, Semantics};
use crate::prove::smt::Term;

/// A call with a larger `byval` argument is opaque: the copy is made whatever its attributes say.
const MAX_COPIED: u64 = 64;
const HIDDEN: Untouched = Untouched::HIDDEN_READS.union(Untouched::HIDDEN_WRITES);

/// A call with its operands read.
struct Call<'a> {
    value: Value,
    about: &'a CallDescription,
    signature: String,
    operands: Vec<Vec<[Lane; 2]>>,
    copied: Vec<Location>,
    /// Each pointer that it is given, with the number and the attributes of its argument.
    pointers: Vec<(Lane, usize, ValueAttributes)>,
}

/// What a callee does.
struct Deeds {
    reads: Reach,
    clobber: Clobber,
    unwinds: Term,
    hangs: Term,
    /// It writes something, so that the call cannot simply go.
    writes: Term,
}

impl<'a> Run<'a> {
    /// An effect that is not modelled, and is taken for a call that may do anything.
    pub(super) fn opaque_effect(&mut self, value: Value) -> StateValue {
        let (function, position) = (self.sem.function(), self.count);
        let attributes = function.call_attributes(value);
        let name = function.effect(value).and_then(|it| it.intrinsic.as_deref());
        if name != Some("llvm.trap") {
            self.mark_inexact();
        }
        self.unsupported_unless(attributes.support != Support::Unknown);
        let event = self.opaque_event(value);
        let writes = Reach { lasting: Term::FALSE, ..event.sees.clone() };
        self.observe(value, event);
        let clobber = Clobber { position, writes, frees: Term::TRUE, syncs: Term::TRUE };
        self.memory.changes.push((self.here, Change::Clobber(Rc::new(clobber))));
        if attributes.noreturn && function.effect_kind(value) == Some(EffectKind::Call) {
            self.undefined_if(Term::TRUE);
        }
        let model = self.world.setting.model;
        let undef = match function.effect_kind(value) {
            Some(EffectKind::Alloca) => Undef::Never,
            _ if function.is_call(value) => model.inputs,
            _ => model.clobbered,
        };
        self.result_of(value, undef, "result", &[position])
    }

    /// Whether no other thread can learn from a call that the function has come this far.
    pub(super) fn is_unsynchronized(&self, value: Value) -> bool {
        let function = self.sem.function();
        let own = function.call_attributes(value);
        function.is_call(value)
            && (own.nosync
                || own.untouched.contains(Untouched::OTHER_READS | Untouched::OTHER_WRITES))
    }

    pub(super) fn call(&mut self, value: Value) -> StateValue {
        let (Semantics { t, subject }, world) = (self.sem, self.world.clone());
        let (function, described) = (&subject.function, &subject.values[value]);
        let (inst, attributes) = (&function[value], function.call_attributes(value));
        let types = || inst.args.iter().flat_map(|&arg| self.sem.lane_types(function[arg].ty));
        let is_plain = function.effect_kind(value) == Some(EffectKind::Call)
            && !attributes.convergent
            && !types().any(|ty| ty.is_opaque());
        let is_modelled = |it: &&CallDescription| {
            it.bundles.is_empty()
                && it.copied_bytes.iter().flatten().all(|&size| size <= MAX_COPIED)
        };
        let Some(about) = described.call.as_ref().filter(|it| is_plain && is_modelled(it)) else {
            return self.opaque_effect(value);
        };
        if !matches!(about.callee, Callee::Unknown | Callee::Indirect)
            || described.has_unmodelled_metadata
            || about.support != Support::Exact
            || self.has_fixed_footprint
        {
            self.mark_inexact();
        }
        self.unsupported_unless(about.support != Support::Unknown);
        let call = self.read_call(value, about);
        let [by_all, by_any] = world.untouched_by(subject, value);
        let is_query = world.setting.looks_into_reads
            && by_all.contains(Untouched::WRITES)
            && call.copied.is_empty();
        let (name, key) = match is_query {
            true => (call.signature.clone(), self.question(&call, by_all)),
            false => ("a call".into(), vec![self.count]),
        };
        let deeds = self.deeds(&call, &name, &key, is_query);
        let returned = inst.attributes().operands.iter().position(|it| it.has("returned"));
        let returned = returned.filter(|&at| function[inst.args[at]].ty == inst.ty);
        let Call { signature, operands, copied, .. } = call;
        let argument = returned.map(|at| operands[at].clone());
        let sees = Reach { lasting: deeds.unwinds, ..deeds.reads };
        let comes_back = subject.call_returns(value)
            || world.refutes() && (attributes.willreturn || function.traits.attributes.willreturn);
        let is_fixed = !by_any.intersects(HIDDEN);
        let event =
            Event { signature, operands: operands.concat(), sees, copied, comes_back, is_fixed };
        if is_query {
            if !about.is_speculatable {
                self.undefined_if(t.unknown(&format!("{name} is undefined"), &key, 1));
            }
            // All that shows of it is that it does not come back.
            let (here, stops) = (self.here, t.or(deeds.unwinds, deeds.hangs));
            if !subject.call_returns(value) {
                self.here = t.and(here, stops);
                let sees = Reach { lasting: deeds.unwinds, ..self.no_reach() };
                let operands = event
                    .operands
                    .iter()
                    .map(|it| {
                        it.map(|lane| lane.poisoned_if(t, t.constant(world.refutes().into(), 1)))
                    })
                    .collect();
                self.observe(
                    value,
                    Event { sees, operands, is_fixed: true, comes_back: false, ..event },
                );
                self.here = t.and(here, t.not(stops));
            }
        } else {
            if !is_fixed && self.is_source {
                self.inexact_if(t.not(deeds.writes));
            }
            self.observe(value, event);
            self.memory.changes.push((self.here, Change::Clobber(Rc::new(deeds.clobber))));
        }
        self.undefined_if(t.constant(attributes.noreturn.into(), 1));
        let mut result = self.result_of(
            value,
            world.setting.model.inputs,
            &format!("the result of {name}"),
            &key,
        );
        if inst.result().has("noalias") && !is_query {
            self.adopt_result(value, key[0], &mut result);
        }
        let (Some(at), Some(argument)) = (returned, argument) else { return result };
        let agrees = t
            .all(argument.iter().zip(&result.lanes).map(|(own, result)| own[0].admits(t, *result)));
        self.inexact_if(t.not(agrees));
        let state = self.read_state(inst.args[at]);
        self.constrained(&inst.attributes().operands[at], inst.ty, state)
    }

    fn read_call(&mut self, value: Value, about: &'a CallDescription) -> Call<'a> {
        let Semantics { t, subject } = self.sem;
        let (function, described) = (&subject.function, &subject.values[value]);
        let (inst, none) = (&function[value], ValueAttributes::default());
        let (mut operands, mut copied, mut pointers) =
            (self.operands(value), Vec::new(), Vec::new());
        let is_tail = about.is_tail && !self.world.has_locals;
        let mut signature =
            format!("{} {} {:?} {is_tail}", about.shape, described.metadata, described.identities);
        let callee = operands.len() - 1;
        for (slot, &arg) in inst.args[..callee].iter().chain([&value]).enumerate() {
            let attrs = if slot == callee {
                inst.result()
            } else {
                inst.attributes().operands.get(slot).unwrap_or(&none)
            };
            let size = about.copied_bytes.get(slot).copied().flatten();
            let others = unmodelled(attrs, function[arg].ty, &[]);
            let limits: Vec<&str> =
                arguments(attrs, "captures").filter(|it| *it != "none").collect();
            signature += &format!(" {:?}", (&attrs.abi, &others, &limits));
            let is_known =
                |it: &&str| *it == "returned" || size.is_some() && it.starts_with("byval(");
            if !others.iter().all(is_known) || !limits.is_empty() {
                self.mark_inexact();
            }
            if slot == callee {
                break;
            } else if let Some(size) = size {
                let pointer = self.read_defined(arg)[0];
                let start =
                    self.touch(value, arg, pointer, t.constant(size.into(), ADDRESS_BITS), false);
                self.pass_on_contents(pointer.object, None, Term::TRUE);
                copied.extend((0..size as usize).map(|at| start.plus(t, at)));
                operands[slot] = vec![[Lane::zero(t, function[arg].ty); 2]];
            } else {
                let lanes = operands[slot].iter().filter(|it| it[0].object != Term::FALSE);
                pointers.extend(lanes.map(|it| (it[0], slot, attrs.clone())));
            }
        }
        // A function is called by its address alone.
        let address = self.read_defined(inst.args[callee])[0].bits;
        operands[callee] = vec![
            [Lane { object: t.like(operands[callee][0][0].object, 0), ..Lane::of(address) }; 2],
        ];
        if about.callee == Callee::Indirect {
            self.undefined_if(t.and(
                t.is(address, 0),
                t.constant(self.sem.excludes_null(function[inst.args[callee]].ty).into(), 1),
            ));
            // No function that has a name, and so attributes, lies there.
            self.inexact_if(t.not(t.or(t.sign(address), t.is(address, 0))));
        }
        Call { value, about, signature, operands, copied, pointers }
    }

    /// All that the outcome of a call depends on, if it writes nothing.
    fn question(&mut self, call: &Call, untouched: Untouched) -> Vec<Term> {
        let (t, world) = (self.sem.t, self.world.clone());
        let may = |deed| t.constant((!untouched.contains(deed)).into(), 1);
        let uses = call.operands.iter().flatten();
        if !world.refutes() {
            let arguments =
                call.pointers.iter().map(|it| (it.0.object, may(Untouched::ARGUMENT_READS)));
            // It may follow the pointers that it reads.
            for &(pointer, ..) in
                call.pointers.iter().filter(|_| !untouched.contains(Untouched::OTHER_READS))
            {
                self.pass_on_contents(pointer.object, None, Term::TRUE);
            }
            let reach = Reach {
                arguments: arguments.collect(),
                other: may(Untouched::OTHER_READS),
                ..self.no_reach()
            };
            let mut key: Vec<Term> =
                uses.flatten().flat_map(|it| [it.bits, it.poison, it.object]).collect();
            if !untouched.contains(Untouched::READS) {
                let sees_calls = !untouched.contains(Untouched::HIDDEN_READS);
                key.extend(self.memory.digest(&reach, sees_calls, &mut self.choices));
            }
            return key;
        }
        // A callee that a counterexample can have: it reads plain values, and a byte or two.
        let mut lanes: Vec<[Lane; 2]> = uses.copied().collect();
        let function = self.sem.function();
        let first = call
            .pointers
            .first()
            .filter(|it| !untouched.contains(Untouched::ARGUMENT_READS) && it.2.other.is_empty());
        let first = first.map(|it| (it.0, function[function[call.value].args[it.1]].ty.lane()));
        let argument =
            first.map(|(pointer, ty)| (Location::of(pointer, ty), self.sem.covers(pointer, ty, 1)));
        let variable = world.globals.values().find(|it| it.0.size > 0 && !it.0.is_constant);
        let variable = variable
            .filter(|_| !untouched.contains(Untouched::OTHER_READS))
            .map(|it| (it.1, Term::TRUE));
        let may_read =
            function.traits.attributes.untouched & Untouched::READS == Untouched::empty();
        for (at, is_valid) in argument.into_iter().chain(variable).filter(|_| may_read) {
            let (bytes, undefs) = self.memory.read_anew(self.here, &[at]);
            let is_plain = t.all([
                t.not(bytes[0].is_blank),
                t.is(bytes[0].lane.object, 0),
                world.is_accessible(at.object),
            ]);
            let is_limited = self.is_forbidden(at.object, false);
            self.inexact_if(t.or(
                is_limited,
                t.not(t.all([is_valid, is_plain, self.memory.is_alive(at.object)])),
            ));
            if !undefs.is_empty() {
                self.mark_inexact();
            }
            lanes.push([bytes[0].lane; 2]);
        }
        for &[lane, again] in &lanes {
            let is_fresh = if lane.object == Term::FALSE {
                Term::FALSE
            } else {
                Object(t, lane.object).is_fresh()
            };
            self.inexact_if(t.any([lane.poison, t.not(lane.admits(t, again)), is_fresh]));
        }
        lanes.iter().map(|it| it[0].bits).collect()
    }

    fn deeds(&mut self, call: &Call, name: &str, key: &[Term], is_query: bool) -> Deeds {
        let (t, function) = (self.sem.t, self.sem.function());
        let (own, mut caller) = (function.call_attributes(call.value), function.traits.attributes);
        if !is_query && !self.world.refutes() {
            // These promises leave a callee free to use the function's locals, and the pointers in them.
            // A call does what its partner does, so it need keep only those that the target has gained.
            let old = self.world.sem.function().traits.attributes;
            caller.untouched.remove(old.untouched);
            caller.nofree &= !old.nofree;
        }
        let deed = |run: &mut Self, what: &str, is_ruled_out: bool| {
            let does = t.unknown(&format!("{name} {what}"), key, 1);
            run.undefined_if(if is_ruled_out { does } else { Term::FALSE });
            if is_ruled_out { Term::FALSE } else { does }
        };
        let either = own.untouched | caller.untouched;
        let touches = |run: &mut Self, place: &str, [reads, writes]: [Untouched; 2]| {
            let read = deed(run, &format!("reads {place}"), either.contains(reads));
            [read, deed(run, &format!("writes {place}"), either.contains(writes))]
        };
        let other =
            touches(self, "other memory", [Untouched::OTHER_READS, Untouched::OTHER_WRITES]);
        let hidden =
            touches(self, "its own memory", [Untouched::HIDDEN_READS, Untouched::HIDDEN_WRITES]);
        let (mut read, mut written, mut any) = (Vec::new(), Vec::new(), vec![other[1], hidden[1]]);
        let mut touches_stack = Vec::new();
        for (at, (pointer, _, attrs)) in call.pointers.iter().enumerate() {
            let no_reads =
                own.untouched.contains(Untouched::ARGUMENT_READS) || forbids_reads(attrs);
            let no_writes =
                own.untouched.contains(Untouched::ARGUMENT_WRITES) || forbids_writes(attrs);
            let reads = deed(self, &format!("reads through pointer {at}"), no_reads);
            let writes = deed(self, &format!("writes through pointer {at}"), no_writes);
            let captures = deed(self, &format!("captures pointer {at}"), forbids_capture(attrs));
            let (object, accesses) = (pointer.object, t.or(reads, writes));
            self.undefined_if(t.and(accesses, pointer.poison));
            self.check_permission(object, false, reads);
            self.check_permission(object, true, writes);
            let is_captured = t.and(captures, t.not(pointer.poison));
            self.undefined_if(t.and(is_captured, self.is_based_on(object, forbids_capture)));
            let ty = function[function[call.value].args[call.pointers[at].1]].ty.lane();
            let is_usable = t.all([
                self.sem.covers(*pointer, ty, 1),
                self.memory.is_alive(object),
                self.world.is_accessible(object),
            ]);
            self.inexact_if(t.and(accesses, t.not(is_usable)));
            self.inexact_if(t.and(writes, self.world.is_read_only(object)));
            self.inexact_if(t.and(
                captures,
                self.is_based_on(object, |it| it.has("captures") && !forbids_capture(it)),
            ));
            self.escape(object, captures);
            self.pass_on_contents(object, None, reads);
            touches_stack.push(t.and(accesses, Object(t, object).is_on_stack()));
            read.push((object, reads));
            written.push((object, writes));
            any.push(writes);
        }
        if call.about.is_tail {
            let escaped = self
                .locals
                .iter()
                .map(|it| t.and(it.escaped, Object(t, it.start.object).is_on_stack()));
            let may_reach = t.and(t.any(escaped), deed(self, "reaches the stack", false));
            self.inexact_if(may_reach);
            self.undefined_if(t.any(touches_stack.into_iter().chain([may_reach])));
        }
        let only_reads = own.untouched.contains(Untouched::WRITES);
        let frees = deed(self, "frees", own.nofree || caller.nofree || only_reads);
        let syncs = deed(self, "synchronizes", own.nosync || caller.nosync || only_reads);
        let unwinds = deed(self, "unwinds", own.nounwind || caller.nounwind);
        let hangs = deed(self, "does not return", own.willreturn || caller.willreturn);
        if own.mustprogress || caller.mustprogress {
            self.inexact_if(t.unknown(&format!("{name} does not return"), key, 1));
        }
        let reach = |arguments, other| Reach { arguments, other, ..self.no_reach() };
        let clobber =
            Clobber { position: self.count, writes: reach(written, other[1]), frees, syncs };
        Deeds { reads: reach(read, other[0]), clobber, unwinds, hangs, writes: t.any(any) }
    }
}
