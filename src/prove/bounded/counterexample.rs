//! Prints a counterexample: the arguments, and what each side then does.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::inputs::StateValue;
use super::objects::describe;
use super::run::Run;
use crate::ir::{EffectKind, FloatKind, Op, Scalar, Type, Value};
use crate::prove::example::{Counterexample, Datum};
use crate::prove::semantics::{Lane, Semantics, integer};
use crate::prove::smt::{Term, Terms};

const MAX_STEPS: usize = 12;

/// A value to show: its type, and two uses of each lane.
struct Shown {
    ty: Type,
    lanes: Vec<[Lane; 2]>,
}

/// A line of the counterexample, printed if `happens` is true. A value follows each piece of its text.
struct Line<'a> {
    sem: Semantics<'a>,
    happens: Term,
    text: Vec<String>,
    values: Vec<Shown>,
}

/// What is to be told of both runs, once the solver has found values.
pub struct Transcript<'a> {
    t: &'a Terms,
    /// The arguments, the source's steps and the target's, each under a heading.
    sections: [(&'static str, Vec<Line<'a>>); 3],
    /// The solver gives no value to what the source may choose, so zero is shown.
    source_choices: FxHashMap<Term, Term>,
}

impl<'a> Transcript<'a> {
    pub fn new(inputs: &[StateValue], source: &Run<'a>, target: &Run<'a>) -> Self {
        let Semantics { t, subject } = source.sem;
        let argument = |(index, (&param, input)): (usize, (&Value, &StateValue))| {
            let usage = |lane: Lane, bits: u128| {
                let chosen =
                    input.undefs.iter().map(|&undef| (undef, t.like(undef, bits))).collect();
                lane.substitute(t, &chosen)
            };
            let lanes = input.lanes.iter().map(|&lane| [usage(lane, 0), usage(lane, 1)]).collect();
            let name = Some(subject.values[param].name.clone()).filter(|name| !name.is_empty());
            let text = vec![format!("%{} = ", name.unwrap_or_else(|| index.to_string()))];
            let values = vec![Shown { ty: subject.function[param].ty, lanes }];
            Line { sem: source.sem, happens: Term::TRUE, text, values }
        };
        let arguments =
            subject.function.params.iter().zip(inputs).enumerate().map(argument).collect();
        let heading =
            if source.choices.is_empty() { "the source" } else { "the source, for instance," };
        let sections =
            [("with", arguments), (heading, steps(source)), ("but the target", steps(target))];
        let source_choices = source.choices.iter().map(|&it| (it, t.like(it, 0))).collect();
        Self { t, sections, source_choices }
    }

    fn asked(&self) -> Vec<Term> {
        let lines = self.sections.iter().flat_map(|section| &section.1);
        let shown = lines.clone().flat_map(|line| &line.values);
        let lanes = shown.flat_map(|shown| shown.lanes.as_flattened());
        let parts = lanes.flat_map(|lane| [lane.bits, lane.poison, lane.object]);
        parts.chain(lines.map(|line| line.happens)).sorted_unstable().dedup().collect()
    }

    /// The terms whose values [`Self::explain`] needs.
    pub fn terms(&self) -> Vec<Term> {
        self.asked().into_iter().map(|term| self.t.substitute(term, &self.source_choices)).collect()
    }

    pub fn explain(&self, values: &[u128]) -> Counterexample {
        let model: Model = self.asked().into_iter().zip(values.iter().copied()).collect();
        let mut text = String::from("the target does what the source cannot");
        let [source, target] = [1, 2].map(|side| {
            let happened = self.sections[side].1.iter().filter(|line| model[&line.happens] == 1);
            happened.map(|line| line.show(&model)).collect()
        });
        let input = |line: &Line| {
            let (name, shown) = (line.text[0].trim_end_matches(" = "), &line.values[0]);
            Datum::new(name, &line.value(shown, &model), &shown.ty.to_string())
        };
        let inputs = self.sections[0].1.iter().map(input).collect();
        for (index, (heading, lines)) in self.sections.iter().enumerate() {
            let happened = lines.iter().filter(|line| model[&line.happens] == 1);
            let mut told: Vec<String> = happened.map(|line| line.show(&model)).collect();
            if index > 0 && told.len() > MAX_STEPS {
                told.splice(MAX_STEPS / 2..told.len() - MAX_STEPS / 2, ["...".into()]);
            }
            if !told.is_empty() {
                text += &format!("\n  {heading}\n    {}", told.join("\n    "));
            }
        }
        Counterexample { inputs, source, target, needs_undef: false, text }
    }
}

type Model = FxHashMap<Term, u128>;

/// The stores and observations of a run, in order.
fn steps<'a>(run: &Run<'a>) -> Vec<Line<'a>> {
    let Semantics { t, subject } = run.sem;
    let function = &subject.function;
    let line = |happens, text: Vec<String>, values| Line { sem: run.sem, happens, text, values };
    let mut lines = Vec::new();
    for write in run.accesses.iter().filter(|it| it.writes) {
        let args = &function[write.value].args;
        let place = |slot: usize| Shown {
            ty: function[args[slot]].ty,
            lanes: vec![[write.start.pointer(); 2]],
        };
        let (text, values) = match write.stored.clone() {
            Some(lanes) => {
                (["stores ", " at "], [Shown { ty: function[args[0]].ty, lanes }, place(1)])
            }
            None => (
                ["writes ", " bytes at "],
                [Shown { ty: Type::int(64), lanes: vec![[Lane::of(write.length); 2]] }, place(0)],
            ),
        };
        lines.push((
            2 * write.observations_before,
            line(write.is_defined, text.map(Into::into).into(), values.into()),
        ));
    }
    for (index, seen) in run.observations.iter().enumerate() {
        let inst = &function[seen.value];
        let mut operands = seen.event.operands.iter().copied();
        let shown = |&arg: &Value| {
            let ty = function[arg].ty;
            Shown { ty, lanes: operands.by_ref().take(run.sem.lane_types(ty).len()).collect() }
        };
        let mut values: Vec<Shown> = inst.args.iter().map(shown).collect();
        let callee = inst.args.last().map(|&callee| function[callee].op);
        let verb = match (function.effect_kind(seen.value), callee) {
            (None, _) => "returns".into(),
            (Some(EffectKind::Call | EffectKind::Invoke), Some(Op::Constant(callee))) => {
                values.pop();
                let with = if values.is_empty() { "" } else { " with" };
                format!("calls {}{with}", subject.constants[callee].text)
            }
            (Some(EffectKind::Call), _) => "makes an indirect call with".into(),
            _ => "makes a volatile access with".into(),
        };
        let mut text = vec![format!("{verb} ")];
        text.resize(values.len().max(1), ", ".into());
        lines.push((2 * index + 1, line(t.and(seen.happens, t.not(seen.undefined)), text, values)));
    }
    lines.sort_by_key(|line| line.0);
    let last = line(run.undefined, vec!["has undefined behaviour".into()], Vec::new());
    lines.into_iter().map(|line| line.1).chain([last]).collect()
}

impl Line<'_> {
    fn value(&self, shown: &Shown, model: &Model) -> String {
        let lanes = shown.lanes.iter().zip(self.sem.lane_types(shown.ty));
        match lanes.map(|(&lane, ty)| show_lane(model, lane, ty)).join(", ") {
            lanes if shown.ty.is_vector() => format!("<{lanes}>"),
            lanes if shown.ty.is_aggregate() => format!("{{ {lanes} }}"),
            lane => lane,
        }
    }

    fn show(&self, model: &Model) -> String {
        let mut values = self.values.iter().map(|shown| self.value(shown, model));
        let pieces = self.text.iter().map(|text| text.clone() + &values.next().unwrap_or_default());
        pieces.collect::<String>().trim_end().into()
    }
}

fn show_lane(model: &Model, [lane, again]: [Lane; 2], ty: Type) -> String {
    let bits = model[&lane.bits];
    match ty.scalar {
        _ if model[&lane.poison] == 1 || model[&again.poison] == 1 => "poison".into(),
        _ if bits != model[&again.bits] => "undef".into(),
        Scalar::Int(width) => format!("i{width} {}", integer::show(bits, width.into())),
        Scalar::Float(FloatKind::Single) => {
            format!("float {:?} ({bits:#x})", f32::from_bits(bits as u32))
        }
        Scalar::Float(FloatKind::Double) => {
            format!("double {:?} ({bits:#x})", f64::from_bits(bits as u64))
        }
        Scalar::Ptr { .. } => format!("ptr {bits:#x} of {}", describe(model[&lane.object])),
        _ => format!("{bits:#x}"),
    }
}
