//! What a cost model predicts of a module as it is, and what the back end makes of it.

use std::cell::LazyCell;
use std::collections::HashMap;

use index_vec::IndexVec;
use serde::Serialize;

use super::instance::BoundUnit;
use super::{Driver, DriverError};
use crate::cost::{Cost, Model, Objective, OccupancyStep};
use crate::ir::{Editor, Function, Value};
use crate::llvm::{Binding, Names, SourceLine};
use crate::measure::{Counts, Listing};
use crate::target::{self, RegisterUse};

#[derive(Serialize)]
pub struct Prediction {
    pub name: String,
    pub objective: Objective,
    #[serde(flatten)]
    pub cost: Cost,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gpu: Option<GpuPrediction>,
    /// `None` too if the back end emits nothing for it that can be counted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub measured: Option<Measured>,
}

#[derive(Serialize)]
pub struct GpuPrediction {
    pub cpu: String,
    pub sgprs: u32,
    /// `None` if no vector register is needed.
    pub peak: Option<PeakPlace>,
    /// The values that may differ between lanes.
    pub divergent: Vec<String>,
}

#[derive(Serialize)]
pub struct Measured {
    #[serde(flatten)]
    pub counts: Counts,
    /// The GPU that it was compiled for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu: Option<String>,
    /// Only a kernel has an occupancy.
    #[serde(flatten)]
    pub room: Option<Room>,
    /// The highest point of the block in which the back end uses its highest register.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peak: Option<PeakPlace>,
}

/// What stands between a kernel and more waves.
#[derive(Serialize)]
pub struct Room {
    pub limited_by: &'static str,
    /// If fewer VGPRs would help.
    pub next_step: Option<OccupancyStep>,
}

#[derive(Serialize)]
pub struct PeakPlace {
    pub block: String,
    /// Its name, or its kind if it has no result.
    pub instruction: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    pub live: Vec<LiveValue>,
}

#[derive(Serialize)]
pub struct LiveValue {
    pub name: String,
    pub vgprs: u32,
    pub divergent: bool,
    /// From debug information: the variable that it is, and the `FILE:LINE` that computes it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub variable: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
}

impl PeakPlace {
    pub fn vgprs(&self) -> u32 {
        self.live.iter().map(|value| value.vgprs).sum()
    }
}

/// What people call the parts of one function.
struct Glossary<'a> {
    function: &'a Function,
    names: Names,
    lines: IndexVec<Value, Option<SourceLine>>,
    variables: Option<&'a HashMap<String, String>>,
}

impl Glossary<'_> {
    fn name(&self, value: Value) -> String {
        match (&self.names.values[value], self.function.effect(value)) {
            (name, _) if !name.is_empty() => name.clone(),
            (_, Some(effect)) => format!("{:?}", effect.kind).to_lowercase(),
            _ => self.function[value].op.name().into(),
        }
    }

    fn peak(&self, registers: &RegisterUse) -> Option<PeakPlace> {
        let source = |value: Value| self.lines[value].as_ref().map(SourceLine::to_string);
        let live = |&(value, vgprs): &(Value, u32)| LiveValue {
            name: self.name(value),
            vgprs,
            divergent: registers.is_divergent[value],
            variable: self.variables.and_then(|it| it.get(&self.names.values[value]).cloned()),
            source: source(value),
        };
        registers.peak.map(|(value, block)| PeakPlace {
            block: self.names.blocks[block].clone(),
            instruction: self.name(value),
            source: source(value),
            live: registers.live.iter().map(live).collect(),
        })
    }

    fn predicted(&self, registers: &RegisterUse) -> GpuPrediction {
        let values = self.function.params.iter().copied().chain(self.function.insts());
        let is_listed =
            |&it: &Value| registers.is_divergent[it] && !self.names.values[it].is_empty();
        GpuPrediction {
            cpu: registers.cpu.clone(),
            sgprs: registers.sgprs,
            peak: self.peak(registers),
            divergent: values.filter(is_listed).map(|value| self.name(value)).collect(),
        }
    }

    /// `numbered` is a listing whose labels tell the blocks of the IR.
    fn measured_peak(&self, model: &Model, numbered: &Listing) -> Option<PeakPlace> {
        let within = |block| {
            let mut function = self.function.clone();
            function.traits.measured_peak = Some(block);
            self.peak(&target::of(model).registers(model, &Editor::new(function))?)
        };
        let blocks = numbered.peak_blocks(&self.function.name, target::of(model));
        blocks.into_iter().rev().filter_map(within).max_by_key(PeakPlace::vgprs)
    }
}

fn room(RegisterUse { steps, ceiling, .. }: &RegisterUse, counts: &Counts) -> Option<Room> {
    (counts.occupancy > 0).then_some(())?;
    let by_vgprs = steps.iter().find(|step| u64::from(step.vgprs) >= counts.vgprs);
    let next_step =
        steps.iter().rev().find(|step| u64::from(step.waves) > counts.occupancy).copied();
    Some(match next_step {
        None => Room { limited_by: ceiling, next_step },
        Some(_) if by_vgprs.is_some_and(|step| u64::from(step.waves) > counts.occupancy) => {
            Room { limited_by: "SGPRs, AGPRs or memory that the back end adds", next_step: None }
        }
        Some(_) => Room { limited_by: "VGPRs", next_step },
    })
}

/// One for each function that `is_wanted` by its name, in the module's order.
pub fn predict(
    driver: &Driver,
    BoundUnit { unit, module, bindings }: &BoundUnit,
    is_wanted: &dyn Fn(&str) -> bool,
    measures: bool,
) -> Result<Vec<Prediction>, DriverError> {
    let model = &unit.model;
    let wanted: Vec<_> =
        unit.functions.iter().map(|it| is_wanted(&it.name).then_some(it)).collect();
    let measures = measures && wanted.iter().any(Option::is_some);
    let listing = measures.then(|| driver.compile(unit, &[])).transpose()?;
    let numbered = (measures && model.gpu.is_some())
        .then(|| driver.compile_some(unit, &wanted))
        .transpose()?;
    let as_named = driver.costs.for_module(&unit.triple, None)?;
    let variables = LazyCell::new(|| module.source_variables());
    let predict = |(index, binding): (usize, &Binding)| {
        let function = wanted[index]?;
        let editor = Editor::new(function.clone());
        let registers = target::of(model).registers(model, &editor);
        let glossary = registers.as_ref().map(|_| {
            let lines = binding.source_lines(function);
            let variables =
                lines.iter().any(Option::is_some).then(|| variables.get(index)).flatten();
            Glossary { function, names: binding.names(), lines, variables }
        });
        let measured = listing.as_ref().and_then(|it| it.counts(&function.name)).map(|counts| {
            // The back end takes `--mcpu` only for a function that names no CPU.
            let model = if function.traits.cpu.is_some() { &as_named } else { model };
            let registers = target::of(model).registers(model, &editor);
            let peak = glossary.as_ref().zip(numbered.as_ref());
            Measured {
                counts,
                room: registers.as_ref().and_then(|registers| room(registers, &counts)),
                peak: peak.and_then(|(glossary, numbered)| glossary.measured_peak(model, numbered)),
                cpu: registers.map(|registers| registers.cpu),
            }
        });
        let pricer = target::pricer(model, &editor);
        Some(Prediction {
            name: function.name.clone(),
            objective: model.goal(&function.traits).objective,
            cost: Cost { bytes: Some(pricer.total_bytes(&editor)), ..pricer.total(&editor) },
            gpu: glossary
                .zip(registers)
                .map(|(glossary, registers)| glossary.predicted(&registers)),
            measured,
        })
    };
    Ok(bindings.iter().enumerate().filter_map(predict).collect())
}
