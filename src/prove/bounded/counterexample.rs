//! Tells a counterexample: the arguments, and what each side then does.

use rustc_hash::FxHashMap;

use super::run::{Held, Run};
use crate::ir::{EffectKind, FloatKind, Op, Scalar, Type, Value};
use crate::prove::meaning::{Lane, Meaning, integer};
use crate::prove::smt::{Term, Terms};

const MAX_STEPS: usize = 12;

/// A value to show: its type, and two readings of each lane.
struct Shown {
    ty: Type,
    lanes: Vec<[Lane; 2]>,
}

/// A line of the story, told if `happens` is true. A value follows each piece of its text.
struct Line<'a> {
    meaning: Meaning<'a>,
    happens: Term,
    text: Vec<String>,
    values: Vec<Shown>,
}

pub struct Counterexample<'a> {
    t: &'a Terms,
    /// The arguments, the source's steps and the target's, each under a heading.
    sections: [(&'static str, Vec<Line<'a>>); 3],
    /// The solver gives no value to what the source may choose, so zero is shown.
    source_choices: FxHashMap<Term, Term>,
}

impl<'a> Counterexample<'a> {
    pub fn new(inputs: &[Held], source: &Run<'a>, target: &Run<'a>) -> Self {
        let Meaning { t, subject } = source.meaning;
        let argument = |(index, (&param, input)): (usize, (&Value, &Held))| {
            let reading = |lane: Lane, bits: u128| {
                let chosen =
                    input.undefs.iter().map(|&undef| (undef, t.like(undef, bits))).collect();
                lane.map(|part| t.substitute(part, &chosen))
            };
            let lanes =
                input.lanes.iter().map(|&lane| [reading(lane, 0), reading(lane, 1)]).collect();
            let name = Some(subject.values[param].name.clone()).filter(|name| !name.is_empty());
            let text = vec![format!("%{} = ", name.unwrap_or_else(|| index.to_string()))];
            let values = vec![Shown { ty: subject.function[param].ty, lanes }];
            Line { meaning: source.meaning, happens: Term::TRUE, text, values }
        };
        let arguments =
            subject.function.params.iter().zip(inputs).enumerate().map(argument).collect();
        let heading =
            if source.choices.is_empty() { "the source" } else { "the source, for instance," };
        Self {
            t,
            sections: [
                ("with", arguments),
                (heading, steps(source)),
                ("but the target", steps(target)),
            ],
            source_choices: source
                .choices
                .iter()
                .map(|&choice| (choice, t.like(choice, 0)))
                .collect(),
        }
    }

    fn asked(&self) -> Vec<Term> {
        let lines = self.sections.iter().flat_map(|section| &section.1);
        let mut terms: Vec<Term> = lines
            .flat_map(|line| {
                let lanes = line.values.iter().flat_map(|shown| shown.lanes.as_flattened());
                lanes.flat_map(|lane| [lane.bits, lane.poison, lane.object]).chain([line.happens])
            })
            .collect();
        terms.sort_unstable();
        terms.dedup();
        terms
    }

    /// The terms whose values [`Self::explain`] needs.
    pub fn terms(&self) -> Vec<Term> {
        self.asked().into_iter().map(|term| self.t.substitute(term, &self.source_choices)).collect()
    }

    pub fn explain(&self, values: &[u128]) -> String {
        let model: Model = self.asked().into_iter().zip(values.iter().copied()).collect();
        let mut story = String::from("the target does what the source cannot");
        for (index, (heading, lines)) in self.sections.iter().enumerate() {
            let mut told: Vec<String> = lines
                .iter()
                .filter(|line| model[&line.happens] == 1)
                .map(|line| line.tell(&model))
                .collect();
            if index > 0 && told.len() > MAX_STEPS {
                told.splice(MAX_STEPS / 2..told.len() - MAX_STEPS / 2, ["...".into()]);
            }
            if !told.is_empty() {
                story += &format!("\n  {heading}\n    {}", told.join("\n    "));
            }
        }
        story
    }
}

type Model = FxHashMap<Term, u128>;

/// The stores and observations of a run, in order.
fn steps<'a>(run: &Run<'a>) -> Vec<Line<'a>> {
    let Meaning { t, subject } = run.meaning;
    let function = &subject.function;
    let line =
        |happens, text: Vec<String>, values| Line { meaning: run.meaning, happens, text, values };
    let mut lines = Vec::new();
    for store in &run.stores {
        let shown =
            |slot: usize, lanes| Shown { ty: function[function[store.value].args[slot]].ty, lanes };
        let values = vec![shown(0, store.lanes.clone()), shown(1, vec![[store.pointer; 2]])];
        lines.push((
            2 * store.observations_before,
            line(store.happens, vec!["stores ".into(), " at ".into()], values),
        ));
    }
    for (index, seen) in run.observations.iter().enumerate() {
        let inst = &function[seen.value];
        let mut operands = seen.operands.iter().copied();
        let shown = |&arg: &Value| {
            let ty = function[arg].ty;
            Shown { ty, lanes: operands.by_ref().take(run.meaning.lane_types(ty).len()).collect() }
        };
        let mut values: Vec<Shown> = inst.args.iter().map(shown).collect();
        let verb = match (
            function.effect_kind(seen.value),
            inst.args.last().map(|&callee| function[callee].op),
        ) {
            (None, _) => "returns".into(),
            (Some(EffectKind::Call | EffectKind::Invoke), Some(Op::Constant(callee))) => {
                values.pop();
                format!(
                    "calls {}{}",
                    subject.constants[callee.index()].text,
                    if values.is_empty() { "" } else { " with" }
                )
            }
            _ => "makes a volatile access with".into(),
        };
        let text = std::iter::once(format!("{verb} "))
            .chain(values.iter().skip(1).map(|_| ", ".into()))
            .collect();
        lines.push((2 * index + 1, line(t.and(seen.happens, t.not(seen.undefined)), text, values)));
    }
    lines.sort_by_key(|line| line.0);
    let last = line(run.undefined, vec!["has undefined behaviour".into()], Vec::new());
    lines.into_iter().map(|line| line.1).chain([last]).collect()
}

impl Line<'_> {
    fn tell(&self, model: &Model) -> String {
        let mut values = self.values.iter().map(|shown| {
            let types = self.meaning.lane_types(shown.ty);
            let lanes: Vec<String> = shown
                .lanes
                .iter()
                .zip(types)
                .map(|(&lane, ty)| show_lane(model, lane, ty))
                .collect();
            match lanes.join(", ") {
                lanes if shown.ty.is_vector() => format!("<{lanes}>"),
                lanes if shown.ty.is_aggregate() => format!("{{ {lanes} }}"),
                lane => lane,
            }
        });
        let text: String = self
            .text
            .iter()
            .map(|text| text.clone() + &values.next().unwrap_or_default())
            .collect();
        text.trim_end().into()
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
        Scalar::Ptr { .. } => format!("ptr {bits:#x} of object {}", model[&lane.object]),
        _ => format!("{bits:#x}"),
    }
}
