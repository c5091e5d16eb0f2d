//! What the attributes of a function, its parameters and its values mean in a bounded run.

use super::inputs::StateValue;
use super::objects::{MAX_TAG, Object};
use super::promises::{
    arguments, excluded_classes, forbids_reads, forbids_writes, implies_noundef, unmodelled,
};
use super::run::Run;
use crate::ir::{Op, Support, Type, Untouched, Value, ValueAttributes};
use crate::prove::semantics::{Lane, Lanes};
use crate::prove::smt::Term;

impl Run<'_> {
    /// Makes poison of the lanes that break an attribute, and returns when that is undefined behaviour.
    pub(super) fn apply(&self, attrs: &ValueAttributes, ty: Type, lanes: &mut Lanes) -> Term {
        let (sem, t) = (self.sem, self.sem.t);
        let classes = excluded_classes(attrs);
        if classes != 0 {
            for (lane, ty) in lanes.iter_mut().zip(sem.lane_types(ty)) {
                *lane = lane.poisoned_if(t, sem.is_in_classes(*lane, ty, classes));
            }
        }
        let broken = sem.apply_attributes(attrs, lanes);
        let demanded = lanes.iter_mut().filter(|_| implies_noundef(attrs));
        t.or(broken, t.any(demanded.map(|lane| std::mem::replace(&mut lane.poison, Term::FALSE))))
    }

    /// Requires the bytes that attributes promise.
    pub(super) fn require_bytes(&mut self, attrs: &ValueAttributes, ty: Type, lanes: &[Lane]) {
        let t = self.sem.t;
        let &[pointer] = lanes else { return };
        let or_null =
            arguments(attrs, "dereferenceable_or_null").filter_map(|it| it.parse().ok()).max();
        for (bytes, may_be_null) in [(attrs.dereferenceable, false), (or_null.unwrap_or(0), true)] {
            if bytes > 0 && ty.is_ptr() {
                let exists = t.or(
                    Object(t, pointer.object).is_on_stack(),
                    self.memory.is_alive(pointer.object),
                );
                let is_valid = t.and(self.sem.covers(pointer, ty, bytes), exists);
                let is_excused = if may_be_null { t.is(pointer.bits, 0) } else { Term::FALSE };
                self.undefined_if(t.not(t.or(is_valid, is_excused)));
                self.readable.push(pointer);
            }
        }
    }

    pub(super) fn accept(&mut self, support: Support) {
        self.unsupported_unless(support != Support::Unknown);
        self.has_fixed_footprint |= support == Support::Footprint;
        if matches!(support, Support::Partial | Support::Unknown) {
            self.mark_inexact();
        }
    }

    /// Notes the attributes of one of the function's own values that are not modelled.
    pub(super) fn accept_others(&mut self, attrs: &ValueAttributes, ty: Type, handled: &[&str]) {
        if !unmodelled(attrs, ty, handled).is_empty() {
            self.accept(attrs.support);
            self.mark_inexact();
        }
    }

    /// Gives a pointer parameter its provenance.
    pub(super) fn bind_param(&mut self, index: usize, param: Value, mut state: StateValue) {
        let (t, world, inst) = (self.sem.t, self.world.clone(), &self.sem.function()[param]);
        let tag = if world.has_tags { index + 1 } else { 0 };
        for lane in state.lanes.iter_mut().filter(|lane| lane.object != Term::FALSE) {
            lane.object = Object(t, lane.object).outside(Term::FALSE, t.constant(tag as u128, 8));
        }
        if world.restricted[index] {
            state.lanes[0].object = Object::local(t, tag as u128, tag);
            self.add_restricted(&state, inst.ty);
        }
        if inst.ty.is_ptr() && !inst.ty.is_vector() && state.undefs.is_empty() {
            self.arguments.push(state.lanes[0]);
        }
        self.values.insert(param, state);
    }

    pub(super) fn accept_param(&mut self, index: usize, param: Value) {
        let (t, inst, about) =
            (self.sem.t, &self.sem.function()[param], &self.sem.subject.values[param]);
        let (attrs, ty, mut handled) = (inst.result(), inst.ty, Vec::new());
        let fits = |size: &u64| self.world.has_locals && size >> (ty.lane_bits() - 1) == 0;
        if let Some(size) = about.size.filter(fits) {
            let align =
                attrs.abi.split_once("align ").and_then(|it| it.1.split(' ').next()?.parse().ok());
            let (number, size) = (index as u128 + 1, t.constant(size.into(), ty.lane_bits()));
            let start = self.add_local(
                Object::local(t, number, 0),
                ty,
                size,
                align.unwrap_or(1),
                (1 << 9) + number,
                "",
            );
            self.values.insert(param, StateValue { lanes: [start].into(), undefs: Vec::new() });
            handled.extend(["byval", "noalias"]);
            // The target decides how the copy is aligned, and the copy carries no tag.
            if align.is_none() {
                self.realistic.pop();
                self.realistic.push(self.world.is_pinned(start, (1 << 9) + number, size, 16));
            }
            if forbids_reads(attrs) || forbids_writes(attrs) || attrs.has("captures") {
                self.unsupported_unless(!self.world.setting.has_new_promises);
                self.has_fixed_footprint = true;
                self.mark_inexact();
            }
        }
        handled.extend(self.world.restricted[index].then_some("noalias"));
        self.accept_others(attrs, ty, &handled);
        let [lanes, _] = self.read_with(param, attrs);
        self.keep_null_plain(&lanes);
        let state = self.state_of(param);
        self.values.insert(param, self.constrained(attrs, ty, state));
    }

    /// Whether a pointer is based on a parameter whose attributes pass a test.
    pub(super) fn is_based_on(
        &self,
        object: Term,
        test: impl Fn(&ValueAttributes) -> bool,
    ) -> Term {
        let (t, function) = (self.sem.t, self.sem.function());
        let chosen = (1..).zip(&function.params).filter(|it| test(function[*it.1].result()));
        t.any(chosen.map(|it| t.is(Object(t, object).tag(), it.0)))
    }

    /// Whether the function's own attributes rule out a read of an object, or else a write.
    pub(super) fn is_forbidden(&self, object: Term, writes: bool) -> Term {
        let (t, own) = (self.sem.t, Object(self.sem.t, object));
        let untouched = self.sem.function().traits.attributes.untouched;
        let untouched = untouched & if writes { Untouched::WRITES } else { Untouched::READS };
        let flag = |place: Untouched| t.constant(untouched.intersects(place).into(), 1);
        let arguments = flag(Untouched::ARGUMENT_READS | Untouched::ARGUMENT_WRITES);
        let by_memory = t.ite(
            t.is(own.tag(), 0),
            flag(Untouched::OTHER_READS | Untouched::OTHER_WRITES),
            arguments,
        );
        // LLVM counts neither locals nor constants.
        let is_constant = t.and(t.is(own.tag(), 0), self.world.is_read_only(object));
        // Nor what a callee has allocated. No argument has this tag, and any result may.
        let is_new = t.is(own.tag(), MAX_TAG as u128);
        let is_exempt = t.any([own.is_fresh(), is_constant, is_new]);
        let by_param =
            self.is_based_on(object, if writes { forbids_writes } else { forbids_reads });
        t.or(t.and(by_memory, t.not(is_exempt)), by_param)
    }

    /// Holds an access against the function's own attributes. Returns when it is not settled whether
    /// it breaks them: what a function may only write, it may also read back.
    pub(super) fn check_permission(&mut self, object: Term, writes: bool, condition: Term) -> Term {
        let t = self.sem.t;
        let unwritable = t.and(condition, self.is_forbidden(object, true));
        if writes {
            self.undefined_if(unwritable);
            return Term::FALSE;
        }
        let unreadable = t.and(condition, self.is_forbidden(object, false));
        self.undefined_if(t.and(unreadable, unwritable));
        self.inexact_if(t.and(unreadable, t.not(unwritable)));
        if self.world.setting.has_new_promises {
            self.unsupported_if(unreadable);
        }
        unreadable
    }

    /// A pointer is stored, compared or read as a number, which may or may not count as a capture.
    pub(super) fn may_capture(&mut self, pointer: Lane) {
        self.inexact_if(self.is_based_on(pointer.object, |it| it.has("captures")));
    }

    /// Notes what an op learns of the addresses of its operands.
    pub(super) fn expose(&mut self, op: Op, ty: Type, operands: &[Lanes]) {
        let (sem, t) = (self.sem, self.sem.t);
        for (at, &a) in operands[0].iter().enumerate().filter(|_| ty.is_ptr()) {
            let is_fresh = |lane: Lane| Object(t, lane.object).is_fresh();
            // The source may choose where its locals lie, which a counterexample does not let it.
            let depends_on_layout = match op {
                Op::PtrToInt => {
                    self.escape(a.object, Term::TRUE);
                    self.may_capture(a);
                    is_fresh(a)
                }
                Op::ICmp(test) => {
                    let b = operands[1][at];
                    [a, b].into_iter().for_each(|lane| self.may_capture(lane));
                    // No counterexample may lay another object over a local.
                    if t.or(is_fresh(a), is_fresh(b)) != Term::FALSE {
                        self.readable.extend([a, b]);
                    }
                    let is_null = |lane: Lane| t.is(lane.bits, 0);
                    let is_plain = |lane| t.or(sem.covers(lane, ty.lane(), 1), is_null(lane));
                    let may_share = self.world.has_lifetimes || !test.is_equality();
                    let differ =
                        t.all([is_plain(a), is_plain(b), t.constant((!may_share).into(), 1)]);
                    let inside = t.all([a, b].map(|lane| sem.covers(lane, ty.lane(), 0)));
                    let is_ordered = t.and(inside, t.constant((!test.is_signed()).into(), 1));
                    let is_same = t.eq(a.object, b.object);
                    let is_known = t.or(
                        differ,
                        t.and(is_same, t.or(is_ordered, t.constant(test.is_equality().into(), 1))),
                    );
                    t.and(t.or(is_fresh(a), is_fresh(b)), t.not(is_known))
                }
                _ => Term::FALSE,
            };
            if self.is_source {
                self.inexact_if(depends_on_layout);
            }
        }
    }
}
