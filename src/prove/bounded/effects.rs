//! Loads, stores and calls in a bounded run.

use super::inputs::{InputUse, StateValue, Undef, input};
use super::memory::{self, Change};
use super::run::{Access, Observation, Run};
use crate::ir::{self, EffectKind, Op, Scalar, Support, Type, Value, ValueAttributes};
use crate::prove::semantics::{Lane, OBJECT_BITS, Semantics};
use crate::prove::smt::Term;

/// In a counterexample, globals lie this many bits apart.
const GLOBAL_SPACING: u32 = 20;

impl Run<'_> {
    pub(super) fn effect(&mut self, value: Value) {
        let (t, function) = (self.sem.t, self.sem.function());
        let (inst, about) = (&function[value], function[value].attributes());
        let accessed = || if inst.ty == Type::VOID { function[inst.args[0]].ty } else { inst.ty };
        let is_addressed = inst.args.last().is_some_and(|&arg| function[arg].ty.is_ptr());
        let access = inst.op.as_access().filter(|access| access.atomic.is_none() && is_addressed);
        let access = access.and_then(|access| Some((access, memory::size_of(accessed())?)));
        if self.footprint == Support::Footprint {
            self.mark_inexact();
        }
        let result = match access {
            _ if function.is_plain_assume(value) => {
                let condition = self.read_with(inst.args[0], &about.operands[0])[0][0].bits;
                return self.undefined_if(t.not(condition));
            }
            Some((access, size)) if inst.ty == Type::VOID => {
                self.store(value, access, size);
                if access.volatile { self.external(value) } else { StateValue::default() }
            }
            Some((access, size)) if access.volatile => {
                self.access(value, access, size);
                self.external(value)
            }
            Some((access, size)) => self.load(value, access, size),
            _ => self.call(value),
        };
        self.values.insert(value, result.clone());
        self.read_with(value, &about.result);
        let result = self.constrained(&about.result, result);
        self.keep_null_plain(&result.lanes);
        self.values.insert(value, result);
    }

    /// A call, or an effect that is not modelled and is taken for one.
    fn call(&mut self, value: Value) -> StateValue {
        let Semantics { subject, .. } = self.sem;
        let (function, about) = (&subject.function, &subject.values[value]);
        let attributes = function.call_attributes(value);
        let is_call = function.effect_kind(value) == Some(EffectKind::Call);
        let says_more = |it: &ValueAttributes| !it.other.is_empty() || it.dereferenceable > 0;
        if !about.calls_unknown_function
            || about.has_unmodelled_metadata
            || attributes.support != Support::Exact
            || function[value].attributes().all().any(says_more)
        {
            self.mark_inexact();
        }
        self.unsupported_unless(attributes.support != Support::Unknown);
        let (position, result) = (self.count, self.external(value));
        self.memory.changes.push((self.here, Change::Clobber(position)));
        if attributes.noreturn && is_call {
            self.undefined_if(Term::TRUE);
        }
        result
    }

    /// An observable effect, whose result is an input of the run.
    fn external(&mut self, value: Value) -> StateValue {
        let Semantics { subject, .. } = self.sem;
        let (position, about) = (self.count, &subject.values[value]);
        self.observe(value, format!("{} {:?}", about.signature, about.identities));
        let undef = match subject.function.effect_kind(value) {
            Some(EffectKind::Alloca) => Undef::Never,
            _ if subject.function.is_call(value) => self.memory.model.inputs,
            _ => self.memory.model.clobbered,
        };
        let state = input(self.sem, undef, "result", &[position], subject.function[value].ty);
        self.choices.extend(&state.undefs);
        state
    }

    pub(super) fn observe(&mut self, value: Value, signature: String) {
        let Semantics { t, subject } = self.sem;
        let (function, inst) = (&subject.function, &subject.function[value]);
        self.unsupported_unless(self.escapes.risky_operands(value).is_empty());
        let (attrs, mut operands) = (function.operand_attributes(value), Vec::new());
        for (index, &arg) in inst.args.iter().enumerate() {
            let [first, second] =
                self.read_with(arg, attrs.get(index).unwrap_or(&ValueAttributes::default()));
            operands.extend(first.into_iter().zip(second).map(<[Lane; 2]>::from));
        }
        let types = inst.args.iter().map(|&arg| function[arg].ty).chain([inst.ty]);
        let types: Vec<String> = types.map(|ty| self.sem.type_name(ty)).collect();
        let kind = function.effect_kind(value).filter(|_| !function.is_call(value));
        self.observations.push(Observation {
            value,
            signature,
            outline: format!("{kind:?} {} {types:?}", inst.op == Op::Return),
            happens: self.here,
            position: self.count,
            operands,
            memory: self.memory.clone(),
            undefined: self.undefined,
        });
        self.count = t.ite(self.here, t.add(self.count, t.like(self.count, 1)), self.count);
    }

    /// Requires the pointer of a load or a store to be valid, and returns it with the address of each byte.
    fn access(&mut self, value: Value, access: ir::Access, size: usize) -> (Lane, Vec<Term>) {
        let Semantics { t, subject } = self.sem;
        let operand = *subject.function[value].args.last().expect("an access has a pointer");
        let (pointer, ty) = (self.read_defined(operand)[0], subject.function[operand].ty);
        let alive = self.memory.is_alive(t, pointer.object);
        let is_valid = t.and(alive, self.sem.covers(pointer, ty, size as u64));
        self.undefined_if(t.not(self.sem.is_aligned(pointer.bits, access.align.into())));
        self.realistic.push(alive);
        if access.volatile {
            // It may be meant for a device, at any address; but not every address has one.
            self.realistic.push(t.implies(self.here, is_valid));
        } else {
            self.undefined_if(t.not(is_valid));
        }
        if subject.values[value].has_unmodelled_metadata {
            self.mark_inexact();
            self.unsupported_unless(access.volatile);
        }
        let space = if let Scalar::Ptr { space, .. } = ty.scalar { space } else { 0 };
        // Some address spaces are constant.
        if space != 0 && !self.observations.is_empty() && subject.function[value].ty != Type::VOID {
            self.mark_inexact();
        }
        let bytes: Vec<Term> = (0..size).map(|at| memory::address(t, pointer, space, at)).collect();
        self.accesses.push(Access {
            value,
            happens: self.here,
            position: self.count,
            pointer,
            space,
            bytes: bytes.clone(),
            stored: None,
            observations_before: self.observations.len(),
        });
        (pointer, bytes)
    }

    fn load(&mut self, value: Value, access: ir::Access, size: usize) -> StateValue {
        let (t, ty) = (self.sem.t, self.sem.function()[value].ty);
        let mut usage = InputUse::new(t);
        let addresses = self.access(value, access, size).1.into_iter();
        let bytes: Vec<Lane> = addresses.map(|at| self.memory.read(&mut usage, at)).collect();
        // What comes of reading part of a pointer, or a pointer as a number, is not settled.
        for lane in bytes.chunks(ty.lane_bits().div_ceil(8) as usize) {
            let object = if ty.is_ptr() { lane[0].object } else { memory::mark_of(t, ty) };
            let is_plain = t.all(lane.iter().map(|byte| t.eq(byte.object, object)));
            self.realistic.push(t.implies(self.here, is_plain));
        }
        self.choices.extend(&usage.undefs);
        let lanes = memory::from_bytes(self.sem, &bytes, ty);
        let parts: Vec<Term> = lanes.iter().flat_map(|lane| lane.parts()).collect();
        let mut undefs = usage.undefs;
        if !self.memory.undefs.is_empty() {
            let cone = t.cone(&parts, |_| false);
            undefs.extend(self.memory.undefs.iter().filter(|it| cone.binary_search(it).is_ok()));
        }
        StateValue { lanes, undefs }
    }

    fn store(&mut self, value: Value, access: ir::Access, size: usize) {
        let Semantics { t, subject } = self.sem;
        let (pointer, addresses) = self.access(value, access, size);
        if !access.volatile {
            self.undefined_if(t.unknown("read-only", &[pointer.object], 1));
        }
        self.unsupported_unless(self.escapes.risky_operands(value).is_empty());
        let stored = subject.function[value].args[0];
        let StateValue { lanes, undefs } = self.read_state(stored);
        let ty = subject.function[stored].ty;
        let spare_bits = size as u32 * 8 - ty.total_bits();
        let padding = (spare_bits > 0).then(|| t.fresh(spare_bits));
        self.choices.extend(padding);
        self.memory.undefs.extend(undefs.into_iter().chain(padding));
        let bytes = memory::to_bytes(self.sem, &lanes, ty, padding);
        for (address, byte) in addresses.into_iter().zip(bytes) {
            self.memory.changes.push((self.here, Change::Write { address, byte }));
        }
        let uses = lanes.into_iter().zip(self.read(stored)).map(<[Lane; 2]>::from).collect();
        let access = self.accesses.last_mut().expect("it has just been added");
        access.stored = Some((uses, t.and(self.here, t.not(self.undefined))));
    }

    /// LLVM takes a pointer that equals null for null, so no counterexample may tell them apart.
    pub(super) fn keep_null_plain(&mut self, lanes: &[Lane]) {
        let t = self.sem.t;
        let pointers = lanes.iter().filter(|lane| lane.object != Term::FALSE);
        self.realistic.extend(pointers.map(|it| t.implies(t.is(it.bits, 0), t.is(it.object, 0))));
    }

    /// Gives a global a place of its own in any counterexample. Other unknown constants allow none.
    pub(super) fn place_global(&mut self, constant: Op, lane: Lane) {
        let Semantics { t, subject } = self.sem;
        let Op::Constant(id) = constant else { return };
        let about = &subject.constants[id];
        let fits = |size: &u64| size >> GLOBAL_SPACING == 0 && t.width(lane.bits) >= 32;
        let Some(size) = about.size.filter(fits) else { return self.mark_inexact() };
        let number = u128::from(t.number_of(&about.text)) + 1;
        let (start, [first, end]) = (number << GLOBAL_SPACING, self.sem.bounds(lane));
        self.realistic.extend([
            t.eq(lane.object, t.constant(number, OBJECT_BITS)),
            t.is(lane.bits, start),
            t.is(first, start),
            t.is(end, start + u128::from(size)),
            t.not(t.unknown("read-only", &[lane.object], 1)),
        ]);
    }
}
