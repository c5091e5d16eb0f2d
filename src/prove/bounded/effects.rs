//! Loads, stores and calls in a bounded run.

use super::memory::{self, Change};
use super::run::{Held, Observation, Run, Store};
use crate::ir::{EffectKind, Op, Promises, Type, Value};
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
        let result = match (kind, size) {
            (Some(EffectKind::Assume), _) if inst.args.len() == 2 => {
                let condition = self.read_defined(inst.args[0])[0].bits;
                return self.undefined_if(t.not(condition));
            }
            (Some(EffectKind::Store), Some(size)) => {
                self.store(value, size);
                if about.volatile { self.external(value) } else { Held::default() }
            }
            (Some(EffectKind::Load), Some(_)) if about.volatile => self.external(value),
            (Some(EffectKind::Load), Some(size)) => self.load(value, size),
            _ => {
                let says_more = |promises: &Promises| {
                    !promises.other.is_empty() || promises.dereferenceable > 0
                };
                if !about.calls_external
                    || about.conduct.limits_memory
                    || about.operands.iter().chain([&about.result]).any(says_more)
                {
                    self.mark_inexact();
                }
                let (position, result) = (self.count, self.external(value));
                self.memory.0.push((self.here, Change::Clobber(position)));
                self.undefined_if(
                    if about.conduct.never_returns && kind == Some(EffectKind::Call) {
                        Term::TRUE
                    } else {
                        Term::FALSE
                    },
                );
                result
            }
        };
        let limits_params =
            function.params.iter().any(|&param| !subject.about(param).result.other.is_empty());
        if subject.conduct.limits_memory || limits_params {
            self.mark_inexact();
        }
        self.values.insert(value, result.clone());
        self.read_promised(value, &about.result);
        let Held { mut lanes, undefs } = result;
        self.meaning.keep_promises(&about.result, &mut lanes);
        self.values.insert(value, Held { lanes, undefs });
    }

    /// An effect that the world sees, and whose result it chooses.
    fn external(&mut self, value: Value) -> Held {
        let Meaning { t, subject } = self.meaning;
        let position = self.count;
        self.observe(value, self.meaning.effect_signature(value), &subject.about(value).operands);
        let lane = |(place, ty)| {
            let mut names = ["bits", "object", "poison"].into_iter();
            let mut part = |width| {
                t.unknown(&format!("result {place} {:?}", names.next()), &[position], width)
            };
            let lane = Lane::build(t, ty, &mut part);
            Lane { poison: part(1), ..lane }
        };
        let types = self.meaning.lane_types(subject.function[value].ty);
        Held { lanes: types.into_iter().enumerate().map(lane).collect(), undefs: Vec::new() }
    }

    pub(super) fn observe(&mut self, value: Value, signature: String, promises: &[Promises]) {
        let (t, function) = (self.meaning.t, self.meaning.function());
        let mut operands = Vec::new();
        for (index, &arg) in function[value].args.iter().enumerate() {
            let [first, second] =
                self.read_promised(arg, promises.get(index).unwrap_or(&Promises::default()));
            operands.extend(first.into_iter().zip(second).map(<[Lane; 2]>::from));
        }
        self.observations.push(Observation {
            value,
            signature,
            happens: self.here,
            position: self.count,
            operands,
            memory: self.memory.clone(),
            undefined: self.undefined,
        });
        self.count = t.ite(self.here, t.add(self.count, t.like(self.count, 1)), self.count);
    }

    /// The pointer of a load or a store, which must be fit for it.
    fn access(&mut self, value: Value, size: usize) -> Lane {
        let Meaning { t, subject } = self.meaning;
        let about = subject.about(value);
        let operand = *subject.function[value].args.last().expect("an access has a pointer");
        let pointer = self.read_defined(operand)[0];
        let alive = self.memory.is_alive(t, pointer.object);
        let inside = self.meaning.covers(pointer, subject.function[operand].ty, size as u64);
        self.undefined_if(t.not(t.all([
            alive,
            inside,
            self.meaning.is_aligned(pointer.bits, about.align),
        ])));
        self.realistic.push(alive);
        if !about.result.other.is_empty() {
            self.mark_inexact();
            self.unchecked = t.or(self.unchecked, self.here);
        }
        pointer
    }

    fn load(&mut self, value: Value, size: usize) -> Held {
        let t = self.meaning.t;
        let pointer = self.access(value, size);
        let mut undefs = Vec::new();
        let mut bytes = Vec::new();
        for offset in 0..size {
            let [first, second] = self.memory.read(t, memory::address(t, pointer, offset));
            let pick = if first == second { Term::TRUE } else { self.choose(Type::BOOL).bits };
            undefs.extend((first != second).then_some(pick));
            bytes.push(Lane::choose(t, pick, first, second));
        }
        Held {
            lanes: memory::from_bytes(self.meaning, &bytes, self.meaning.function()[value].ty),
            undefs,
        }
    }

    fn store(&mut self, value: Value, size: usize) {
        let t = self.meaning.t;
        let pointer = self.access(value, size);
        self.undefined_if(t.unknown("read-only", &[pointer.object], 1));
        let stored = self.meaning.function()[value].args[0];
        let readings: [Lanes; 2] = [self.read(stored), self.read(stored)];
        let [first, second] =
            readings.each_ref().map(|lanes| memory::to_bytes(self.meaning, lanes));
        for (offset, byte) in first.into_iter().zip(second).enumerate() {
            let address = memory::address(t, pointer, offset);
            self.memory.0.push((self.here, Change::Write { address, byte: byte.into() }));
        }
        let [first, second] = readings;
        self.stores.push(Store {
            value,
            happens: t.and(self.here, t.not(self.undefined)),
            pointer,
            lanes: first.into_iter().zip(second).map(<[Lane; 2]>::from).collect(),
            observations_before: self.observations.len(),
        });
    }

    /// Gives a global a place of its own in any counterexample. Other unknown constants allow none.
    pub(super) fn place_global(&mut self, constant: Op, lane: Lane) {
        let Meaning { t, subject } = self.meaning;
        let about = match constant {
            Op::Constant(id) => &subject.constants[id.index()],
            _ => return,
        };
        let size = about.size.or(about.is_function.then_some(0));
        let Some(size) =
            size.filter(|size| size >> GLOBAL_SPACING == 0 && t.width(lane.bits) >= 32)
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
