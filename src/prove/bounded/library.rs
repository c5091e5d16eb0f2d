//! The intrinsics and library functions whose work on memory is known.

use super::bytes::{self, Byte};
use super::inputs::StateValue;
use super::memory::{Change, Reach};
use super::objects::{ADDRESS_BITS, HEAP, Location, Object};
use super::promises::{forbids_reads, forbids_writes, listed};
use super::records::Event;
use super::run::Run;
use crate::ir::{Callee, EffectKind, Type, Untouched, Value};
use crate::prove::semantics::{Lane, Semantics};
use crate::prove::smt::Term;

/// A copy or a fill of up to so many bytes is made byte by byte.
const MAX_SPELLED_OUT: u128 = 32;
/// Each copy of more, or of an unknown length, may double the work of a read.
const MAX_COPIES: usize = 5;
/// A comparison or a string is followed for so many bytes, unless its length is a constant.
const MAX_SCANNED: u128 = 8;
/// What a proof may count on in an address from `malloc`, and what a counterexample must allow.
const HEAP_ALIGNS: [u64; 2] = [1, 16];

/// What a function does through each argument: `r`eads, `w`rites, or takes as a `n`umber.
fn roles(name: &str) -> Option<&'static str> {
    Some(match name {
        "memcpy" | "memmove" => "wrn",
        "memset" => "wnn",
        "memcmp" | "bcmp" => "rrn",
        "strlen" => "r",
        "malloc" => "n",
        "calloc" => "nn",
        "free" => "w",
        _ => return None,
    })
}

impl Run<'_> {
    /// Runs a call, if it is of one of those and its attributes say nothing unusual.
    pub(super) fn library_call(&mut self, value: Value) -> Option<StateValue> {
        let (Semantics { t, subject }, world) = (self.sem, self.world.clone());
        let (function, about) = (&subject.function, &subject.values[value]);
        let (inst, call, effect) =
            (&function[value], about.call.as_ref()?, function.effect(value)?);
        let name = match (effect.intrinsic.as_deref(), &call.callee) {
            (Some("llvm.donothing"), _) => return Some(StateValue::default()),
            (Some(name @ ("llvm.lifetime.start" | "llvm.lifetime.end")), _) => {
                return self.lifetime(value, name.ends_with("start"));
            }
            (Some(name), _) => {
                let is_volatile =
                    inst.args.get(3).is_some_and(|&it| function[it].op.as_int() != Some(0));
                name.strip_prefix("llvm.").filter(|_| !is_volatile)?.trim_end_matches(".inline")
            }
            (None, Callee::Library(name)) => name,
            _ => return None,
        };
        let roles =
            roles(name).filter(|roles| roles.len() < inst.args.len() && !effect.must_return)?;
        let (attrs, untouched) = (inst.attributes(), effect.attributes.untouched);
        for (slot, role) in roles.chars().enumerate() {
            let (ty, own) = (
                function[inst.args[slot]].ty,
                attrs.operands.get(slot).cloned().unwrap_or_default(),
            );
            let is_usual = |it: (&str, &str)| {
                [
                    "captures",
                    "readonly",
                    "writeonly",
                    "dereferenceable_or_null",
                    "allocptr",
                    "returned",
                ]
                .contains(&it.0)
                    && (it.0 != "returned" || slot == 0)
                    || it.0 == "noalias" && name == "memcpy"
            };
            let is_allowed = match role {
                'r' => {
                    ty.is_ptr()
                        && !forbids_reads(&own)
                        && !untouched.contains(Untouched::ARGUMENT_READS)
                }
                'w' => {
                    ty.is_ptr()
                        && !forbids_writes(&own)
                        && !untouched.contains(Untouched::ARGUMENT_WRITES)
                }
                _ => ty.int_width().is_some_and(|width| width <= ADDRESS_BITS),
            };
            (is_allowed && !ty.is_vector() && listed(&own).all(is_usual)).then_some(())?;
        }
        let uses_heap = ["malloc", "calloc", "free"].contains(&name);
        let is_usual =
            |it: (&str, &str)| it.0 == "dereferenceable_or_null" || it.0 == "noalias" && uses_heap;
        let is_modelled = match name {
            _ if uses_heap => world.has_locals && !untouched.contains(Untouched::HIDDEN_WRITES),
            "memcmp" | "bcmp" | "strlen" => world.setting.looks_into_reads && inst.ty.is_int(),
            _ => true,
        };
        let copies = self.memory.changes.iter().filter(|it| matches!(it.1, Change::Copy { .. }));
        self.is_too_large |= copies.count() > MAX_COPIES;
        (is_modelled && listed(inst.result()).all(is_usual) && (!call.is_tail || world.has_locals))
            .then_some(())?;
        (!["malloc", "calloc"].contains(&name) || inst.ty.is_ptr()).then_some(())?;
        (name != "free" || !effect.attributes.nofree).then_some(())?;

        let operands: Vec<Lane> = self.operands(value).iter().map(|it| it[0][0]).collect();
        if about.has_unmodelled_metadata {
            self.mark_inexact();
            self.unsupported_unless(!about.has_unknown_metadata && !uses_heap);
        }
        if uses_heap {
            self.unsupported_unless(!world.setting.has_new_promises);
            if !function.traits.attributes.untouched.is_empty() {
                self.mark_inexact();
            }
        }
        let number = |run: &mut Self, slot: usize| {
            run.undefined_if(operands[slot].poison);
            t.resize(false, run.read_defined(inst.args[slot])[0].bits, ADDRESS_BITS)
        };
        Some(match name {
            "malloc" => {
                let size = number(self, 0);
                self.take_from_heap(value, size, Term::FALSE, Byte::blank(t))
            }
            "calloc" => {
                let [count, each] = [0, 1].map(|slot| number(self, slot));
                let (size, overflows) = self.product(count, each);
                self.take_from_heap(value, size, overflows, Byte::zero(t))
            }
            "free" => self.free(value, operands[0]),
            "strlen" => self.measure(value, operands[0]),
            _ => {
                let length = number(self, 2);
                let here = self.here;
                // Without a length, it does not matter what the pointers are.
                self.here = t.and(here, t.not(t.is(length, 0)));
                let first = self.region(value, 0, operands[0], length, roles.starts_with('w'));
                let second =
                    (name != "memset").then(|| self.region(value, 1, operands[1], length, false));
                let result = match (name, second) {
                    ("memcmp" | "bcmp", Some(second)) => {
                        Some(self.compare_bytes(inst.ty, [first, second], length, name == "memcmp"))
                    }
                    (_, Some(from)) => {
                        self.copy(first, from, length, name == "memmove");
                        None
                    }
                    (_, None) => {
                        self.fill(first, inst.args[1], length);
                        None
                    }
                };
                self.here = here;
                match result {
                    Some(result) => result,
                    None if inst.ty == Type::VOID => StateValue::default(),
                    None => {
                        let state = self.read_state(inst.args[0]);
                        self.constrained(
                            &attrs.operands.first().cloned().unwrap_or_default(),
                            inst.ty,
                            state,
                        )
                    }
                }
            }
        })
    }

    fn lifetime(&mut self, value: Value, starts: bool) -> Option<StateValue> {
        let function = self.sem.function();
        let operand = *function[value].args.iter().rev().nth(1)?;
        (function.effect_kind(operand) == Some(EffectKind::Alloca)).then_some(())?;
        let object = self.read(operand)[0].object;
        self.sem.t.value(object)?;
        self.operands(value);
        self.reset(self.here, object, starts);
        Some(StateValue::default())
    }

    /// The bytes that a call accesses through one of its arguments.
    fn region(
        &mut self,
        value: Value,
        slot: usize,
        pointer: Lane,
        length: Term,
        writes: bool,
    ) -> Location {
        let (t, operand) = (self.sem.t, self.sem.function()[value].args[slot]);
        self.undefined_if(pointer.poison);
        let pointer = self.read_defined(operand)[0];
        if self.sem.subject.values[value].call.as_ref().is_some_and(|it| it.is_tail) {
            self.undefined_if(Object(t, pointer.object).is_on_stack());
        }
        self.touch(value, operand, pointer, length, writes)
    }

    fn fill(&mut self, start: Location, operand: Value, length: Term) {
        let t = self.sem.t;
        let StateValue { lanes, undefs } = self.read_state(operand);
        self.memory.undefs.extend(undefs);
        let mut byte = Byte::number(t, t.resize(false, lanes[0].bits, 8));
        byte.lane.poison = lanes[0].poison;
        match t.value(length).filter(|&it| it <= MAX_SPELLED_OUT) {
            Some(count) => self.write(start, vec![byte; count as usize]),
            None => self.memory.changes.push((self.here, Change::Fill { start, length, byte })),
        }
    }

    fn copy(&mut self, start: Location, from: Location, length: Term, may_overlap: bool) {
        let t = self.sem.t;
        if !may_overlap {
            let meet = t.or(start.is_within(t, from, length), from.is_within(t, start, length));
            self.undefined_if(t.and(meet, t.not(t.is(start.distance(t, from), 0))));
        }
        self.pass_on_contents(from.object, Some(start.object), Term::TRUE);
        let Some(count) = t.value(length).filter(|&it| it <= MAX_SPELLED_OUT) else {
            let stamp = t.fresh(ADDRESS_BITS);
            return self
                .memory
                .changes
                .push((self.here, Change::Copy { start, length, from, stamp }));
        };
        let places: Vec<Location> = (0..count as usize).map(|at| from.plus(t, at)).collect();
        let (bytes, undefs) = self.memory.read_anew(self.here, &places);
        self.choices.extend(&undefs);
        self.memory.undefs.extend(undefs);
        self.write(start, bytes);
    }

    /// One use of the first bytes at a place, as numbers.
    fn scan(&mut self, start: Location, count: u128, undefs: &mut Vec<Term>) -> Vec<Lane> {
        let t = self.sem.t;
        let places: Vec<Location> = (0..count as usize).map(|at| start.plus(t, at)).collect();
        let (bytes, mut new) = self.memory.read_anew(self.here, &places);
        let filled = |byte: &Byte| bytes::filled(t, &[*byte], t.like(start.object, 0), &mut new)[0];
        let lanes: Vec<Lane> = bytes.iter().map(filled).collect();
        self.pass_on_contents(start.object, None, Term::TRUE);
        self.inexact_if(t.not(t.all(lanes.iter().map(|it| t.is(it.object, 0)))));
        self.choices.extend(&new);
        undefs.extend(new);
        lanes
    }

    /// All that the bytes after the scanned ones depend on.
    fn remainder(&mut self, starts: &[Location]) -> Vec<Term> {
        let arguments = starts.iter().map(|it| (it.object, Term::TRUE)).collect();
        let digest =
            self.memory.digest(&Reach { arguments, ..self.no_reach() }, false, &mut self.choices);
        starts.iter().flat_map(|it| it.key(self.sem.t)).chain(digest).collect()
    }

    /// Only the sign of the result is fixed, and without `is_ordered` only whether it is zero.
    fn compare_bytes(
        &mut self,
        ty: Type,
        starts: [Location; 2],
        length: Term,
        is_ordered: bool,
    ) -> StateValue {
        let (t, mut undefs) = (self.sem.t, Vec::new());
        let count = t.value(length).filter(|&it| it <= MAX_SPELLED_OUT).unwrap_or(MAX_SCANNED);
        let [left, right] = starts.map(|start| self.scan(start, count, &mut undefs));
        let (zero, choice) = (Lane::zero(t, ty), t.fresh(ty.lane_bits()));
        self.choices.push(choice);
        let (sign, one) = (t.like(choice, 1 << (ty.lane_bits() - 1)), t.like(choice, 1));
        let nonzero = |bits| t.ite(t.is(bits, 0), one, bits);
        let is_longer = t.less(false, t.like(length, count), length);
        // The first pair that differs among the remaining bytes stands for them all.
        let key = [self.remainder(&starts), vec![length]].concat();
        let [a, b] = ["left", "right"].map(|side| {
            let poison = t.unknown("a later byte is poison", &key, 1);
            Lane { poison, ..Lane::of(t.unknown(&format!("a later byte on the {side}"), &key, 8)) }
        });
        let is_same =
            t.and(t.eq(starts[0].object, starts[1].object), t.eq(starts[0].bits, starts[1].bits));
        let b = if self.is_source { Lane::choose(t, is_same, a, b) } else { b };
        let pairs: Vec<(Lane, Lane)> = left.into_iter().zip(right).chain([(a, b)]).collect();
        let mut result = zero;
        for (at, (a, b)) in pairs.into_iter().enumerate().rev() {
            let signed = t.ite(
                t.less(false, a.bits, b.bits),
                t.or(choice, sign),
                nonzero(t.and(choice, t.not(sign))),
            );
            let differs = Lane::of(if is_ordered { signed } else { nonzero(choice) });
            let here = Lane::choose(t, t.eq(a.bits, b.bits), result, differs)
                .poisoned_if(t, t.or(a.poison, b.poison));
            result = Lane::choose(t, t.less(false, t.like(length, at as u128), length), here, zero);
        }
        self.inexact_if(is_longer);
        StateValue { lanes: [result].into(), undefs }
    }

    fn measure(&mut self, value: Value, pointer: Lane) -> StateValue {
        let (t, function) = (self.sem.t, self.sem.function());
        let (operand, ty, mut undefs) = (function[value].args[0], function[value].ty, Vec::new());
        let start = Location::of(self.read_defined(operand)[0], function[operand].ty);
        let is_constant =
            self.world.is_global(start.object, |it| it.contents.is_some()) == Term::TRUE;
        let count = if is_constant { 4 * MAX_SPELLED_OUT } else { MAX_SCANNED };
        let [bytes, again] = [0, 1].map(|_| self.scan(start, count, &mut undefs));
        let (mut goes_on, mut length) = (Term::TRUE, t.constant(0, ADDRESS_BITS));
        for (byte, again) in bytes.into_iter().zip(again) {
            let (ends, ends_again) = (t.is(byte.bits, 0), t.is(again.bits, 0));
            self.undefined_if(t.and(goes_on, t.or(byte.poison, t.xor(ends, ends_again))));
            goes_on = t.and(goes_on, t.not(ends));
            length = t.add(length, t.resize(false, goes_on, ADDRESS_BITS));
        }
        let key = self.remainder(&[start]);
        let rest = t.resize(
            false,
            t.unknown("the rest of a string", &key, ADDRESS_BITS - 1),
            ADDRESS_BITS,
        );
        length = t.ite(goes_on, t.add(length, rest), length);
        self.undefined_if(t.and(goes_on, t.unknown("a later character is poison", &key, 1)));
        self.inexact_if(goes_on);
        self.region(value, 0, pointer, t.add(length, t.like(length, 1)), false);
        let any = undefs.into_iter().map(|undef| (undef, t.like(undef, 0))).collect();
        StateValue::of(Lane::of(t.resize(false, t.substitute(length, &any), ty.lane_bits())))
    }

    /// Whether an allocation fails is an input. One that the target does without is taken to succeed.
    fn take_from_heap(
        &mut self,
        value: Value,
        size: Term,
        overflows: Term,
        byte: Byte,
    ) -> StateValue {
        let (t, ty) = (self.sem.t, self.sem.function()[value].ty);
        let own = t.resize(false, size, ty.lane_bits());
        let is_too_large =
            t.any([overflows, t.sign(own), t.ne(t.resize(false, own, ADDRESS_BITS), size)]);
        let align = HEAP_ALIGNS[usize::from(self.world.refutes())];
        let start = self.allocate(value, t.ite(is_too_large, t.like(own, 0), own), align, HEAP);
        self.memory
            .changes
            .push((Term::TRUE, Change::Reset { object: start.object, byte, is_alive: true }));
        let key = if self.world.refutes() { t.like(start.object, 0) } else { start.object };
        let fails = t.unknown("there is no room for", &[key], 1);
        self.allocations.push((start.object, t.or(fails, is_too_large), fails));
        StateValue::of(Lane::choose(t, t.or(fails, is_too_large), Lane::zero(t, ty), start))
    }

    fn free(&mut self, value: Value, pointer: Lane) -> StateValue {
        let (t, function, here) = (self.sem.t, self.sem.function(), self.here);
        self.undefined_if(pointer.poison);
        let operand = function[value].args[0];
        let pointer = self.read_defined(operand)[0];
        let (object, own) = (pointer.object, Object(t, pointer.object));
        self.here = t.and(here, t.not(t.is(pointer.bits, 0)));
        let from_outside = t.all([
            t.unknown("is on the heap", &[own.identity()], 1),
            t.not(self.world.is_global(object, |_| true)),
            self.sem.covers(pointer, function[operand].ty, 0),
            t.constant((!function.traits.attributes.nofree).into(), 1),
        ]);
        let is_on_heap = t.ite(own.is_fresh(), t.not(own.is_on_stack()), from_outside);
        let is_start = t.eq(pointer.bits, self.sem.bounds(pointer)[0]);
        self.undefined_if(t.not(t.all([is_on_heap, is_start, self.memory.is_alive(object)])));
        self.check_permission(object, true, Term::TRUE);
        self.readable.push(pointer);
        self.reset(self.here, object, false);
        self.here = t.and(self.here, self.is_shared(object));
        if self.here != Term::FALSE {
            let callee = Lane::zero(t, function[function[value].args[1]].ty);
            let (signature, operands) = ("free".into(), vec![[pointer; 2], [callee; 2]]);
            let (sees, copied) = (self.no_reach(), Vec::new());
            self.change_hidden_memory(self.count);
            self.observe(
                value,
                Event { signature, operands, sees, copied, comes_back: true, is_fixed: false },
            );
        }
        self.here = here;
        StateValue::default()
    }
}
