//! Where undef and pointers may flow in a function, told without the solver.

use rustc_hash::FxHashSet;

use super::graph::reachable;
use crate::ir::{Constant, Described, EffectKind, Function, Op, Value, ValueAttributes};

/// `roots`, and the instructions that use them, at any remove, as far as `passes` lets them.
fn dependents(
    function: &Function,
    roots: impl IntoIterator<Item = Value>,
    passes: impl Fn(Value) -> bool,
) -> FxHashSet<Value> {
    let mut users = index_vec::index_vec![Vec::new(); function.values.len()];
    for value in function.insts().filter(|&value| passes(value)) {
        function[value].args.iter().for_each(|&arg| users[arg].push(value));
    }
    reachable(roots, |value| users[value].iter().copied())
}

/// The constants with `part`, which is poison or undef, somewhere in them.
fn constants_with(subject: &Described, part: Op) -> impl Iterator<Item = Value> {
    fn holds(subject: &Described, op: Op, part: Op) -> bool {
        let Op::Constant(id) = op else { return op.lanes().contains(&part) };
        match &subject.function.tables.constants[id] {
            Constant::Elements(all) => all.iter().any(|&element| holds(subject, element, part)),
            _ => subject.constants[id].holds_undef,
        }
    }
    let all = subject.function.values.indices();
    all.filter(move |&value| holds(subject, subject.function[value].op, part))
}

/// The values that may be undef. `inputs_too` lets arguments, incoming memory and call results be.
pub fn maybe_undef(subject: &Described, inputs_too: bool) -> FxHashSet<Value> {
    let function = &subject.function;
    let is_open = |value: Value| {
        !subject.function[value].result().implies_noundef()
            && function[value].op != Op::Freeze
            && function.effect_kind(value) != Some(EffectKind::Alloca)
    };
    let spread = |origins: &[Value]| {
        let origins = origins.iter().copied().filter(|&value| is_open(value));
        let roots = origins.chain(constants_with(subject, Op::Undef));
        dependents(function, roots, |value| is_open(value) && !function.is_call(value))
    };
    let effects = || function.insts().filter(|&value| function.effect(value).is_some());
    if inputs_too {
        return spread(&effects().chain(function.params.iter().copied()).collect::<Vec<_>>());
    }
    let reads = || effects().filter(|&value| !function.is_call(value));
    let locals = local_pointers(function);
    let is_local = |value: &Value| function[*value].args.iter().any(|arg| locals.contains(arg));
    let undef = spread(&reads().filter(is_local).collect::<Vec<_>>());
    let spills = |value: Value| {
        let args = &function[value].args;
        match function.effect_kind(value) {
            Some(EffectKind::Load | EffectKind::Marker | EffectKind::Computation) => false,
            // The padding of what is stored is undef too.
            Some(EffectKind::Store) => {
                let bits = function[args[0]].ty.total_bits();
                undef.contains(&args[0]) || bits == 0 || !bits.is_multiple_of(8)
            }
            _ => is_local(&value) || args.iter().any(|arg| undef.contains(arg)),
        }
    };
    if reads().any(spills) { spread(&reads().collect::<Vec<_>>()) } else { undef }
}

/// The values that may point into an `alloca`.
fn local_pointers(function: &Function) -> FxHashSet<Value> {
    let of_kind = |kind| function.insts().filter(move |&it| function.effect_kind(it) == kind);
    let is_pure =
        |value| function.effect_kind(value).is_none_or(|it| it == EffectKind::Computation);
    let direct = dependents(function, of_kind(Some(EffectKind::Alloca)), is_pure);
    let lets_escape = |value: Value| match function.effect_kind(value) {
        Some(EffectKind::Load | EffectKind::Marker) => false,
        Some(EffectKind::Store) => direct.contains(&function[value].args[0]),
        _ => !is_pure(value) && function[value].args.iter().any(|arg| direct.contains(arg)),
    };
    if !function.insts().any(lets_escape) {
        return direct;
    }
    dependents(function, function.insts().filter(|&value| !is_pure(value)), is_pure)
}

/// The pointers that escape from a function, where `captures`, `noalias` or `returned` limits that.
///
/// Poison may become any value, but a function with these attributes may not let just any value escape.
pub struct Escapes<'a> {
    subject: &'a Described,
    /// For each parameter with such an attribute, the values that are made from it.
    derived: Vec<FxHashSet<Value>>,
    /// The values that are made from the constants `poison` and `undef`.
    open: FxHashSet<Value>,
}

impl<'a> Escapes<'a> {
    pub fn new(subject: &'a Described) -> Self {
        let function = &subject.function;
        let is_pure = |value: Value| !matches!(function[value].op, Op::Effect(_));
        let carries = |value: Value| is_pure(value) && !matches!(function[value].op, Op::ICmp(_));
        let limited =
            function.params.iter().filter(|&&it| subject.function[it].result().has("captures"));
        let constants =
            constants_with(subject, Op::Poison).chain(constants_with(subject, Op::Undef));
        Self {
            subject,
            derived: limited.map(|&param| dependents(function, [param], carries)).collect(),
            open: dependents(function, constants, is_pure),
        }
    }

    /// The places of the operands of an effect or a return that an attribute may forbid.
    pub fn risky_operands(&self, event: Value) -> Vec<usize> {
        let (subject, function) = (self.subject, &self.subject.function);
        let (args, is_return) = (&function[event].args, function[event].op == Op::Return);
        if function.effect_kind(event) == Some(EffectKind::Load) {
            return Vec::new();
        }
        let attrs = function.operand_attributes(event);
        let is_fixed = is_return
            && (subject.function.traits.result.has("noalias")
                || function.params.iter().any(|&it| subject.function[it].result().has("returned")));
        let is_risky = |&place: &usize| {
            let is_address = function.effect_kind(event) == Some(EffectKind::Store) && place == 1;
            !is_address
                && !attrs.get(place).is_some_and(ValueAttributes::implies_noundef)
                && (is_fixed || self.derived.iter().any(|values| values.contains(&args[place])))
        };
        (0..args.len()).filter(is_risky).collect()
    }

    /// Whether an event of the target hands on nothing that its match in the source did not.
    pub fn is_within(&self, event: Value, source: &Escapes, matched: Value) -> bool {
        self.risky_operands(event).into_iter().all(|place| {
            let tgt = self.subject.function[event].args[place];
            let src = source.subject.function[matched].args[place];
            let mut origins = self.derived.iter().zip(&source.derived);
            origins.all(|(here, there)| !here.contains(&tgt) || there.contains(&src))
                && (!source.open.contains(&src) || self.open.contains(&tgt))
        })
    }
}
