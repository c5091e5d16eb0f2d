//! Tells the effects of a bounded run apart, and records those that can be observed.

use std::rc::Rc;

use super::bytes::Shape;
use super::inputs::{StateValue, Undef, input};
use super::memory::{Change, Clobber, Reach};
use super::objects::Object;
use super::promises::forbids_capture;
use super::records::{Event, Observation};
use super::run::Run;
use crate::ir::{EffectKind, Op, Support, Type, Value, ValueAttributes};
use crate::prove::semantics::{Lane, Semantics};
use crate::prove::smt::Term;

impl Run<'_> {
    pub(super) fn effect(&mut self, value: Value) {
        let (function, about) = (self.sem.function(), &self.sem.subject.values[value]);
        let inst = &function[value];
        let is_plain_call = about.call.as_ref().is_some_and(|call| {
            call.bundles.is_empty()
                && call.support != Support::Unknown
                && !function.call_attributes(value).noreturn
        });
        if is_plain_call && !about.has_unknown_metadata && self.sem.intrinsic(inst).is_some() {
            return self.compute(value);
        }
        let modelled = match function.effect_kind(value) {
            Some(EffectKind::Load | EffectKind::Store) => self.load_or_store(value),
            Some(EffectKind::Alloca) => self.alloca(value).map(StateValue::of),
            Some(EffectKind::Assume) => self.assume(value).map(|()| StateValue::default()),
            Some(EffectKind::Call | EffectKind::Marker) if is_plain_call => {
                self.library_call(value)
            }
            _ => None,
        };
        let result = match modelled {
            Some(result) => result,
            None if function.is_call(value) => self.call(value),
            None => self.opaque_effect(value),
        };
        let attrs = &inst.attributes().result;
        self.values.insert(value, result.clone());
        self.read_with(value, attrs);
        let result = self.constrained(attrs, inst.ty, result);
        self.keep_null_plain(&result.lanes);
        self.values.insert(value, result);
    }

    fn load_or_store(&mut self, value: Value) -> Option<StateValue> {
        let (function, about) = (self.sem.function(), &self.sem.subject.values[value]);
        let (inst, writes) = (&function[value], function[value].ty == Type::VOID);
        let is_addressed = inst.args.last().is_some_and(|&arg| function[arg].ty.is_ptr());
        let access =
            inst.op.as_access().filter(|access| access.atomic.is_none() && is_addressed)?;
        let ty = if writes { function[inst.args[0]].ty } else { inst.ty };
        let shape = Shape::of(self.sem, ty, about.layout.as_ref()).filter(|it| it.size > 0)?;
        let start = self.access(value, access, shape.size, writes);
        if writes {
            self.store(value, start, &shape);
        }
        if !access.volatile {
            return Some(if writes { StateValue::default() } else { self.load(start, &shape) });
        }
        self.inexact_if(Object(self.sem.t, start.object).is_fresh());
        if !function.traits.attributes.untouched.is_empty() || function.traits.attributes.nosync {
            self.mark_inexact();
        }
        let mut event = self.opaque_event(value);
        // LLVM moves other accesses across a volatile one, and takes it to come back.
        if self.world.refutes() {
            (event.sees, event.comes_back) = (self.no_reach(), true);
        }
        let position = self.count;
        self.observe(value, event);
        self.change_hidden_memory(position);
        Some(self.result_of(value, self.world.setting.model.clobbered, "result", &[position]))
    }

    /// Notes that an event may change what only callees can read, and so their answers.
    pub(super) fn change_hidden_memory(&mut self, position: Term) {
        if !self.world.refutes() {
            let writes = self.no_reach();
            let clobber = Clobber { position, writes, frees: Term::FALSE, syncs: Term::FALSE };
            self.memory.changes.push((self.here, Change::Clobber(Rc::new(clobber))));
        }
    }

    /// An `llvm.assume`, if its bundles are understood.
    fn assume(&mut self, value: Value) -> Option<()> {
        let (sem, t, function) = (self.sem, self.sem.t, self.sem.function());
        let (inst, call) = (&function[value], sem.subject.values[value].call.as_ref());
        let bundles = call.map_or(&[][..], |it| &it.bundles);
        let is_known = |(tag, count): &(String, usize)| {
            matches!(
                (&tag[..], count),
                ("ignore" | "cold", _)
                    | ("nonnull" | "noundef", 1)
                    | ("dereferenceable", 2)
                    | ("align", 2 | 3)
            )
        };
        let is_plain = call.is_none_or(|it| {
            it.support == Support::Exact && !function.call_attributes(value).noreturn
        });
        let has_bits =
            |&arg: &Value| function[arg].ty.lane_bits() > 0 && !function[arg].ty.is_vector();
        (is_plain && bundles.iter().all(is_known) && inst.args.iter().all(has_bits))
            .then_some(())?;
        let condition = self.read_with(inst.args[0], &inst.attributes().operands[0])[0][0].bits;
        self.undefined_if(t.not(condition));
        let mut rest = &inst.args[1..];
        for (tag, count) in bundles {
            let operands;
            (operands, rest) = rest.split_at(*count);
            if ["ignore", "cold"].contains(&&tag[..]) {
                continue;
            }
            let lanes: Vec<Lane> = operands.iter().map(|&it| self.read_defined(it)[0]).collect();
            let (first, ty) = (lanes[0], function[operands[0]].ty);
            let number = |at: usize, signed| {
                lanes
                    .get(at)
                    .map_or(t.like(first.bits, 0), |it| t.resize(signed, it.bits, ty.lane_bits()))
            };
            let holds = match &tag[..] {
                "nonnull" => t.not(t.is(first.bits, 0)),
                "align" => {
                    let (align, address) = (number(1, false), t.sub(first.bits, number(2, true)));
                    let low = t.sub(align, t.like(align, 1));
                    // What is no power of two asks for null.
                    let is_power = t.and(t.is(t.and(align, low), 0), t.not(t.is(align, 0)));
                    t.is(t.ite(is_power, t.and(address, low), address), 0)
                }
                "dereferenceable" if ty.is_ptr() => {
                    self.readable.push(first);
                    let is_valid = t.and(
                        sem.spans(first, ty, number(1, false)),
                        self.memory.is_alive(first.object),
                    );
                    t.or(is_valid, t.is(number(1, false), 0))
                }
                _ => Term::TRUE,
            };
            self.undefined_if(t.not(holds));
        }
        Some(())
    }

    /// Two uses of each lane of each operand.
    pub(super) fn operands(&mut self, value: Value) -> Vec<Vec<[Lane; 2]>> {
        let (function, none) = (self.sem.function(), ValueAttributes::default());
        let attrs = function.operand_attributes(value);
        let uses = |(index, &arg): (usize, &Value)| {
            let [first, second] = self.read_with(arg, attrs.get(index).unwrap_or(&none));
            first.into_iter().zip(second).map(<[Lane; 2]>::from).collect()
        };
        function[value].args.iter().enumerate().map(uses).collect()
    }

    /// An event that may see everything, and to which its operands escape.
    pub(super) fn opaque_event(&mut self, value: Value) -> Event {
        let about = &self.sem.subject.values[value];
        let operands = self.operands(value).concat();
        for [lane, _] in operands.iter().filter(|it| it[0].object != Term::FALSE) {
            self.escape(lane.object, Term::TRUE);
        }
        self.unsupported_unless(!self.world.setting.has_new_promises);
        Event {
            signature: format!("{} {:?}", about.signature, about.identities),
            operands,
            sees: Reach { other: Term::TRUE, lasting: Term::TRUE, ..self.no_reach() },
            copied: Vec::new(),
            comes_back: self.sem.subject.call_returns(value),
            is_fixed: true,
        }
    }

    /// The result of an effect, as an input of the run.
    pub(super) fn result_of(
        &mut self,
        value: Value,
        undef: Undef,
        name: &str,
        key: &[Term],
    ) -> StateValue {
        let (mut state, reach) =
            (input(self.sem, undef, name, key, self.sem.function()[value].ty), self.no_reach());
        for lane in state.lanes.iter_mut().filter(|lane| lane.object != Term::FALSE) {
            lane.object = reach.incoming(&self.world, lane.object);
        }
        self.choices.extend(&state.undefs);
        state
    }

    pub(super) fn leave(&mut self, value: Value) {
        let (t, function) = (self.sem.t, self.sem.function());
        let operands = self.operands(value).concat();
        self.undefined_if(t.constant(function.traits.attributes.noreturn.into(), 1));
        for &[lane, _] in operands.iter().filter(|it| it[0].object != Term::FALSE) {
            let is_captured = self.is_based_on(lane.object, forbids_capture);
            // Null carries nothing of the argument.
            self.undefined_if(t.all([is_captured, t.not(lane.poison), t.not(t.is(lane.bits, 0))]));
            self.inexact_if(
                t.and(t.not(is_captured), self.is_based_on(lane.object, |it| it.has("captures"))),
            );
            self.escape(lane.object, Object(t, lane.object).is_fresh());
        }
        let sees = Reach { lasting: Term::TRUE, ..self.no_reach() };
        let (signature, copied) = ("return".into(), Vec::new());
        self.observe(
            value,
            Event { signature, operands, sees, copied, comes_back: true, is_fixed: true },
        );
    }

    pub(super) fn observe(&mut self, value: Value, event: Event) {
        let Semantics { t, subject } = self.sem;
        let (function, inst) = (&subject.function, &subject.function[value]);
        let types = inst.args.iter().map(|&arg| function[arg].ty).chain([inst.ty]);
        let types: Vec<String> = types.map(|ty| self.sem.type_name(ty)).collect();
        let kind = function.effect_kind(value).filter(|_| !function.is_call(value));
        let next = t.add(self.count, t.like(self.count, 1));
        let is_passable = event.comes_back && self.is_unsynchronized(value);
        self.epoch = if is_passable { self.epoch } else { t.ite(self.here, next, self.epoch) };
        self.observations.push(Observation {
            value,
            outline: format!("{kind:?} {} {types:?}", inst.op == Op::Return),
            happens: self.here,
            position: self.count,
            event,
            memory: self.memory.clone(),
            undefined: self.undefined,
        });
        self.count = t.ite(self.here, next, self.count);
    }
}
