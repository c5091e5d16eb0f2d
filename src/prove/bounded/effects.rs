//! Loads, stores and calls in a bounded run.

use super::inputs::{Reading, Undef, input};
use super::memory::{self, Change};
use super::run::{Access, Held, Observation, Run, Store};
use crate::ir::{EffectKind, Grasp, Op, Promises, Scalar, Type, Value};
use crate::prove::meaning::{Lane, Lanes, Meaning, OBJECT_BITS};
use crate::prove::smt::Term;

/// In a counterexample, globals lie this many bits apart.
const GLOBAL_SPACING: u32 = 20;

impl Run<'_> {
    pub(super) fn effect(&mut self, value: Value) {
        let Meaning { t, subject } = self.meaning;
        let (function, about) = (&subject.function, subject.about(value));
        let (inst, kind) = (&function[value], function.effect_kind(value));
        let is_plain =
            about.volatile || function.effect(value).is_some_and(|effect| !effect.ordered);
        let accessed = inst
            .args
            .first()
            .filter(|_| inst.ty == Type::VOID)
            .map_or(inst.ty, |&arg| function[arg].ty);
        let is_addressed = inst.args.last().is_some_and(|&arg| function[arg].ty.is_ptr());
        let size = memory::size_of(accessed).filter(|_| is_plain && is_addressed);
        if self.footprint == Grasp::Footprint {
            self.mark_inexact();
        }
        let result = match (kind, size) {
            (Some(EffectKind::Assume), _) if inst.args.len() == 2 => {
                let condition = self.read_promised(inst.args[0], &about.operands[0])[0][0].bits;
                return self.undefined_if(t.not(condition));
            }
            (Some(EffectKind::Store), Some(size)) => {
                self.store(value, size);
                if about.volatile { self.external(value) } else { Held::default() }
            }
            (Some(EffectKind::Load), Some(size)) if about.volatile => {
                self.access(value, size);
                self.external(value)
            }
            (Some(EffectKind::Load), Some(size)) => self.load(value, size),
            _ => self.call(value),
        };
        self.values.insert(value, result.clone());
        self.read_promised(value, &about.result);
        let result = self.settled(&about.result, result);
        self.keep_null_plain(&result.lanes);
        self.values.insert(value, result);
    }

    /// A call, or an effect that is not modelled and is taken for one.
    fn call(&mut self, value: Value) -> Held {
        let Meaning { subject, .. } = self.meaning;
        let (function, about) = (&subject.function, subject.about(value));
        let is_call = function.effect_kind(value) == Some(EffectKind::Call);
        let says_more = |it: &Promises| !it.other.is_empty() || it.dereferenceable > 0;
        if !function.is_call(value)
            || about.conduct.grasp != Grasp::Exact
            || about.operands.iter().chain([&about.result]).any(says_more)
        {
            self.mark_inexact();
        }
        self.doubt_unless(about.conduct.grasp != Grasp::Unknown);
        let (position, result) = (self.count, self.external(value));
        self.memory.changes.push((self.here, Change::Clobber(position)));
        if about.conduct.never_returns && is_call {
            self.undefined_if(Term::TRUE);
        }
        result
    }

    /// An effect that the world sees, and whose result it chooses.
    fn external(&mut self, value: Value) -> Held {
        let Meaning { subject, .. } = self.meaning;
        let (position, about) = (self.count, subject.about(value));
        self.observe(value, format!("{} {:?}", about.signature, about.identities), &about.operands);
        let undef = match subject.function.effect_kind(value) {
            Some(EffectKind::Alloca) => Undef::Never,
            _ if subject.function.is_call(value) => self.memory.world.inputs,
            _ => self.memory.world.clobbered,
        };
        let held = input(self.meaning, undef, "result", &[position], subject.function[value].ty);
        self.choices.extend(&held.undefs);
        held
    }

    pub(super) fn observe(&mut self, value: Value, signature: String, promises: &[Promises]) {
        let Meaning { t, subject } = self.meaning;
        let (function, inst) = (&subject.function, &subject.function[value]);
        self.doubt_unless(self.escapes.risky_operands(value).is_empty());
        let mut operands = Vec::new();
        for (index, &arg) in inst.args.iter().enumerate() {
            let [first, second] =
                self.read_promised(arg, promises.get(index).unwrap_or(&Promises::default()));
            operands.extend(first.into_iter().zip(second).map(<[Lane; 2]>::from));
        }
        let types = inst.args.iter().map(|&arg| function[arg].ty).chain([inst.ty]);
        let types: Vec<String> = types.map(|ty| self.meaning.type_name(ty)).collect();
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

    /// The pointer of a load or a store, which must be fit for it, and the place of each byte.
    fn access(&mut self, value: Value, size: usize) -> (Lane, Vec<Term>) {
        let Meaning { t, subject } = self.meaning;
        let about = subject.about(value);
        let operand = *subject.function[value].args.last().expect("an access has a pointer");
        let (pointer, ty) = (self.read_defined(operand)[0], subject.function[operand].ty);
        let alive = self.memory.is_alive(t, pointer.object);
        let is_valid = t.and(alive, self.meaning.covers(pointer, ty, size as u64));
        self.undefined_if(t.not(self.meaning.is_aligned(pointer.bits, about.align)));
        self.realistic.push(alive);
        if about.volatile {
            // It may be meant for a device, at any address; but not every address has one.
            self.realistic.push(t.implies(self.here, is_valid));
        } else {
            self.undefined_if(t.not(is_valid));
        }
        if !about.result.other.is_empty() {
            self.mark_inexact();
            self.doubt_unless(about.volatile);
        }
        let space = if let Scalar::Ptr { space, .. } = ty.scalar { space } else { 0 };
        // Some address spaces are constant.
        if space != 0 && !self.observations.is_empty() && subject.function[value].ty != Type::VOID {
            self.mark_inexact();
        }
        let bytes: Vec<Term> = (0..size).map(|at| memory::address(t, pointer, space, at)).collect();
        self.accesses.push(Access {
            is_store: subject.function.effect_kind(value) == Some(EffectKind::Store),
            happens: self.here,
            position: self.count,
            pointer,
            space,
            bytes: bytes.clone(),
        });
        (pointer, bytes)
    }

    fn load(&mut self, value: Value, size: usize) -> Held {
        let (t, ty) = (self.meaning.t, self.meaning.function()[value].ty);
        let mut reading = Reading::new(t);
        let addresses = self.access(value, size).1.into_iter();
        let bytes: Vec<Lane> = addresses.map(|at| self.memory.read(&mut reading, at)).collect();
        // What comes of reading part of a pointer, or a pointer as a number, is not settled.
        for lane in bytes.chunks(ty.lane_bits().div_ceil(8) as usize) {
            let object = if ty.is_ptr() { lane[0].object } else { memory::mark_of(t, ty) };
            let is_plain = t.all(lane.iter().map(|byte| t.eq(byte.object, object)));
            self.realistic.push(t.implies(self.here, is_plain));
        }
        self.choices.extend(&reading.picks);
        let lanes = memory::from_bytes(self.meaning, &bytes, ty);
        let parts: Vec<Term> = lanes.iter().flat_map(|lane| lane.parts()).collect();
        let mut undefs = reading.picks;
        if !self.memory.undefs.is_empty() {
            let cone = t.cone(&parts, |_| false);
            undefs.extend(self.memory.undefs.iter().filter(|it| cone.binary_search(it).is_ok()));
        }
        Held { lanes, undefs }
    }

    fn store(&mut self, value: Value, size: usize) {
        let Meaning { t, subject } = self.meaning;
        let (pointer, addresses) = self.access(value, size);
        if !subject.about(value).volatile {
            self.undefined_if(t.unknown("read-only", &[pointer.object], 1));
        }
        self.doubt_unless(self.escapes.risky_operands(value).is_empty());
        let stored = subject.function[value].args[0];
        let Held { lanes, undefs } = self.read_held(stored);
        let ty = subject.function[stored].ty;
        let spare_bits = size as u32 * 8 - ty.total_bits();
        let padding = (spare_bits > 0).then(|| t.fresh(spare_bits));
        self.choices.extend(padding);
        self.memory.undefs.extend(undefs.into_iter().chain(padding));
        let bytes = memory::to_bytes(self.meaning, &lanes, ty, padding);
        for (address, byte) in addresses.into_iter().zip(bytes) {
            self.memory.changes.push((self.here, Change::Write { address, byte }));
        }
        let again: Lanes = self.read(stored);
        self.stores.push(Store {
            value,
            happens: t.and(self.here, t.not(self.undefined)),
            pointer,
            lanes: lanes.into_iter().zip(again).map(<[Lane; 2]>::from).collect(),
            observations_before: self.observations.len(),
        });
    }

    /// LLVM takes a pointer that equals null for null, so no counterexample may tell them apart.
    pub(super) fn keep_null_plain(&mut self, lanes: &[Lane]) {
        let t = self.meaning.t;
        let pointers = lanes.iter().filter(|lane| lane.object != Term::FALSE);
        self.realistic.extend(pointers.map(|it| t.implies(t.is(it.bits, 0), t.is(it.object, 0))));
    }

    /// Gives a global a place of its own in any counterexample. Other unknown constants allow none.
    pub(super) fn place_global(&mut self, constant: Op, lane: Lane) {
        let Meaning { t, subject } = self.meaning;
        let about = match constant {
            Op::Constant(id) => &subject.constants[id.index()],
            _ => return,
        };
        let Some(size) =
            about.size.filter(|size| size >> GLOBAL_SPACING == 0 && t.width(lane.bits) >= 32)
        else {
            return self.mark_inexact();
        };
        let number = u128::from(t.number_of(&about.text)) + 1;
        let (start, [first, end]) = (number << GLOBAL_SPACING, self.meaning.bounds(lane));
        self.realistic.extend([
            t.eq(lane.object, t.constant(number, OBJECT_BITS)),
            t.is(lane.bits, start),
            t.is(first, start),
            t.is(end, start + u128::from(size)),
            t.not(t.unknown("read-only", &[lane.object], 1)),
        ]);
    }
}
