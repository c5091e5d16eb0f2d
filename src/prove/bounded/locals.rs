//! The objects that only a function knows of until their addresses escape: allocas, what it takes
//! from the heap, and what its `byval` and `noalias` arguments point at.

use std::rc::Rc;

use super::bytes::Byte;
use super::inputs::StateValue;
use super::memory::{Change, Clobber, Reach};
use super::objects::{ADDRESS_BITS, HEAP, Location, MAX_TAG, Object};
use super::records::{Holding, Local};
use super::run::Run;
use crate::ir::{Checked, EffectKind, Type, Value};
use crate::prove::semantics::{Lane, integer};
use crate::prove::smt::Term;

/// The numbers of the source's locals follow those of the arguments, and the target's follow them.
const FIRST_NUMBERS: [u128; 2] = [1 << 10, 1 << 12];
const MAX_HOLDINGS: usize = 40;

impl Run<'_> {
    /// Runs an `alloca`, if it is modelled.
    pub(super) fn alloca(&mut self, value: Value) -> Option<Lane> {
        let (t, function, about) =
            (self.sem.t, self.sem.function(), &self.sem.subject.values[value]);
        let (inst, width) = (&function[value], function[value].ty.lane_bits());
        let (each, align) = about.size.zip(about.align).filter(|_| self.world.has_locals)?;
        (function[inst.args[0]].ty.int_width()? <= width && each >> (width - 1) == 0)
            .then_some(())?;
        let count = t.resize(false, self.read_defined(inst.args[0])[0].bits, width);
        let (size, overflows) = self.product(count, t.like(count, each.into()));
        self.undefined_if(t.or(overflows, t.sign(size)));
        let starts_dead = function.insts().any(|user| {
            let name = function.effect(user).and_then(|it| it.intrinsic.as_deref());
            name == Some("llvm.lifetime.start") && function[user].args.contains(&value)
        });
        let start = self.allocate(value, size, align, 0);
        self.reset(Term::TRUE, start.object, !starts_dead);
        Some(start)
    }

    pub(super) fn product(&self, a: Term, b: Term) -> (Term, Term) {
        let t = self.sem.t;
        (integer::wrapping(t, Checked::UMul, a, b), integer::overflows(t, Checked::UMul, a, b))
    }

    /// What is alive is blank at first, and what is dead is poison.
    pub(super) fn reset(&mut self, condition: Term, object: Term, is_alive: bool) {
        let byte = if is_alive { Byte::blank(self.sem.t) } else { Byte::poison(self.sem.t) };
        self.memory.changes.push((condition, Change::Reset { object, byte, is_alive }));
    }

    /// A new object. In a proof, the source may choose the address that the target has for one like it.
    pub(super) fn allocate(&mut self, value: Value, size: Term, align: u64, kind: u128) -> Lane {
        let (t, ty) = (self.sem.t, self.sem.function()[value].ty);
        let name = &self.sem.subject.values[value].name;
        let fits = |it: &Local| {
            let is_other_size = it
                .size
                .is_none_or(|own| t.value(own).zip(t.value(size)).is_some_and(|(a, b)| a != b));
            t.value(it.start.object).is_some_and(|number| number & HEAP == kind)
                && !is_other_size
                && it.align <= align
        };
        let is_passed_on = self.is_passed_on(value);
        let likeness = |it: &Local| {
            (
                name.is_empty() || it.name != *name,
                (it.escaped != Term::FALSE) != is_passed_on,
                it.size != Some(size),
            )
        };
        let candidates = self.partners.iter().enumerate().filter(|it| fits(it.1));
        let partner = candidates.min_by_key(|it| likeness(it.1)).map(|it| it.0);
        let partner = partner.map(|at| self.partners.remove(at));
        let number = FIRST_NUMBERS[usize::from(!self.is_source)] + self.locals.len() as u128;
        let object =
            partner.as_ref().map_or(Object::local(t, number | kind, 0), |it| it.start.object);
        let known = partner.and_then(|it| it.size).map(|it| t.resize(false, it, t.width(size)));
        if let Some(known) = known {
            self.unsupported_if(t.ne(known, size));
        }
        // What is assumed must hold whatever the source chooses.
        let cone = t.cone(&[size], |_| false);
        let is_chosen =
            self.is_source && self.choices.iter().any(|it| cone.binary_search(it).is_ok());
        self.is_too_large |= is_chosen || self.locals.len() as u128 >= FIRST_NUMBERS[0];
        self.add_local(object, ty, known.unwrap_or(size), align, number, name)
    }

    /// Whether a pointer has another use than as the address of a load or a store.
    fn is_passed_on(&self, pointer: Value) -> bool {
        let function = self.sem.function();
        function.insts().any(|user| match function.effect_kind(user) {
            Some(EffectKind::Load | EffectKind::Marker) => false,
            Some(EffectKind::Store) => function[user].args[0] == pointer,
            _ => function[user].args.contains(&pointer),
        })
    }

    pub(super) fn add_local(
        &mut self,
        object: Term,
        ty: Type,
        size: Term,
        align: u64,
        rank: u128,
        name: &str,
    ) -> Lane {
        let (sem, t, world) = (self.sem, self.sem.t, self.world.clone());
        let like = Lane { object, ..Lane::of(size) };
        let start = Lane { bits: sem.bounds(like)[0], ..like };
        // Objects too large to lie apart must not rule out a run, since it may never make them.
        let is_modest = |size: Term| match t.value(size) {
            Some(_) => Term::TRUE,
            None => t.less(false, size, t.like(size, 1 << (ty.lane_bits() / 2))),
        };
        let mut known = Vec::new();
        if world.reads_addresses {
            let is_on_stack = Object(t, object).is_on_stack();
            let neighbours =
                self.locals.iter().filter(|it| it.size.is_some() && !world.has_lifetimes);
            known.extend(neighbours.map(|it| {
                let either = t.or(is_on_stack, Object(t, it.start.object).is_on_stack());
                let has_room = it.size.map_or(Term::TRUE, is_modest);
                t.implies(t.and(either, has_room), sem.are_apart(start, it.start.pointer()))
            }));
            known.extend(world.globals.values().map(|it| sem.are_apart(start, it.1.pointer())));
            let arguments = self.arguments.iter().filter(|it| it.object != object);
            known.extend(arguments.map(|&it| t.implies(is_on_stack, sem.are_apart(start, it))));
        }
        let is_apart = t.implies(is_modest(size), t.all(known));
        let is_placed = t.and(world.is_laid_out(start, ty, size, align, true), is_apart);
        self.assumptions.push(t.implies(t.not(t.sign(size)), is_placed));
        self.realistic.push(world.is_pinned(start, rank, size, align));
        let (size, name) = (Some(t.resize(false, size, ADDRESS_BITS)), name.into());
        self.locals.push(Local {
            start: Location::of(start, ty),
            size,
            align,
            escaped: Term::FALSE,
            name,
        });
        start
    }

    /// Makes a local of what the `noalias` result of a call points at.
    pub(super) fn adopt_result(&mut self, call: Value, position: Term, result: &mut StateValue) {
        let (t, ty) = (self.sem.t, self.sem.function()[call].ty);
        // It takes a tag to tell it from the objects that the function has made.
        if self.world.has_locals && !self.world.has_tags && !ty.is_vector() {
            let number = self.locals.iter().filter(|it| it.size.is_none()).count() as u128;
            result.lanes[0].object = Object::local(t, number, MAX_TAG);
            self.add_restricted(result, ty);
            if !self.world.refutes() {
                // The callee may have left in it pointers to the locals that have escaped.
                let arguments = vec![(result.lanes[0].object, Term::TRUE)];
                let writes = Reach { arguments, ..self.no_reach() };
                let clobber = Clobber { position, writes, frees: Term::FALSE, syncs: Term::FALSE };
                self.memory.changes.push((self.here, Change::Clobber(Rc::new(clobber))));
            }
        }
    }

    pub(super) fn add_restricted(&mut self, pointer: &StateValue, ty: Type) {
        let (t, name) = (self.sem.t, String::new());
        let any = pointer.undefs.iter().map(|&undef| (undef, t.like(undef, 0))).collect();
        let start = Location::of(pointer.lanes[0].substitute(t, &any), ty);
        self.locals.push(Local { start, size: None, align: 1, escaped: Term::FALSE, name });
    }

    /// No object, but with what has escaped so far.
    pub(super) fn no_reach(&self) -> Reach {
        let escaped = self.locals.iter().filter(|it| it.escaped != Term::FALSE);
        let escaped = escaped.map(|it| (it.start.object, it.escaped)).collect();
        Reach { arguments: Vec::new(), other: Term::FALSE, lasting: Term::FALSE, escaped }
    }

    /// Lets an object escape if `condition` holds here, with all that it holds.
    pub(super) fn escape(&mut self, object: Term, condition: Term) {
        let t = self.sem.t;
        if self.world.setting.has_new_promises {
            // Whoever gets the pointer could do through it what the function now promises not to.
            self.unsupported_if(t.and(condition, t.not(t.is(Object(t, object).tag(), 0))));
        }
        let condition = t.all([self.here, condition, Object(t, object).is_local()]);
        if condition == Term::FALSE {
            return;
        }
        for local in &mut self.locals {
            local.escaped = t.or(local.escaped, t.and(condition, t.eq(local.start.object, object)));
        }
        for _ in 0..self.holdings.len().min(self.locals.len()) {
            let reach = self.no_reach();
            for &Holding { condition, holder, held } in &self.holdings {
                let follows = t.and(condition, reach.has_escaped(t, holder));
                for local in &mut self.locals {
                    local.escaped =
                        t.or(local.escaped, t.and(follows, t.eq(local.start.object, held)));
                }
            }
        }
        if self.world.setting.has_new_promises {
            // An argument escapes with the local that holds it.
            let reach = self.no_reach();
            let leaks = t.any(self.holdings.iter().map(|it| {
                let is_argument = t.not(t.is(Object(t, it.held).tag(), 0));
                t.all([it.condition, is_argument, reach.has_escaped(t, it.holder)])
            }));
            self.unsupported_if(leaks);
        }
    }

    /// Whether another function or thread could get at an object.
    pub(super) fn is_shared(&self, object: Term) -> Term {
        let t = self.sem.t;
        t.or(t.not(Object(t, object).is_fresh()), self.no_reach().has_escaped(t, object))
    }

    /// Notes that a pointer to `held` is stored in `holder`.
    pub(super) fn hold(&mut self, holder: Term, held: Term, condition: Term) {
        let (t, own) = (self.sem.t, Object(self.sem.t, held));
        let is_shared = self.is_shared(holder);
        self.escape(held, t.and(condition, is_shared));
        let matters = t.or(own.is_local(), t.not(t.is(own.tag(), 0)));
        let condition = t.all([self.here, condition, matters, t.not(is_shared)]);
        self.holdings.extend((condition != Term::FALSE).then_some(Holding {
            condition,
            holder,
            held,
        }));
        self.is_too_large |= self.holdings.len() > MAX_HOLDINGS;
    }

    /// The pointers that an object holds are copied to `to`, or else escape.
    pub(super) fn pass_on_contents(&mut self, from: Term, to: Option<Term>, when: Term) {
        let t = self.sem.t;
        for Holding { condition, holder, held } in self.holdings.clone() {
            let condition = t.all([when, condition, t.eq(holder, from)]);
            match to {
                Some(to) => self.hold(to, held, condition),
                None => self.escape(held, condition),
            }
        }
    }
}
