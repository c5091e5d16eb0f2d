//! What a cost model predicts of a module as it is.

use serde::Serialize;

use crate::cost::{Cost, Model, Objective};
use crate::ir::{Editor, Value};
use crate::llvm::Module;
use crate::target::{self, RegisterUse};

#[derive(Serialize)]
pub struct Prediction {
    pub name: String,
    pub objective: Objective,
    #[serde(flatten)]
    pub cost: Cost,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gpu: Option<GpuPrediction>,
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
pub struct PeakPlace {
    pub block: String,
    /// Its name, or its kind if it has no result.
    pub instruction: String,
    pub live: Vec<LiveValue>,
}

#[derive(Serialize)]
pub struct LiveValue {
    pub name: String,
    pub vgprs: u32,
    pub divergent: bool,
}

/// One for each function with a body, in the module's order.
pub fn predict(module: &Module, model: &Model) -> Vec<Prediction> {
    let predict = |(function, binding): (_, crate::llvm::Binding)| {
        let editor = Editor::new(function);

        let gpu = target::of(model).registers(model, &editor).map(|registers| {
            let RegisterUse { cpu, sgprs, peak, live: held, is_divergent, .. } = registers;
            let names = binding.names();
            let name = |value: Value| match (&names.values[value.index()], editor.effect(value)) {
                (name, _) if !name.is_empty() => name.clone(),
                (_, Some(effect)) => format!("{:?}", effect.kind).to_lowercase(),
                _ => editor[value].op.name().into(),
            };

            let live = |&(value, vgprs): &(Value, u32)| LiveValue {
                name: name(value),
                vgprs,
                divergent: is_divergent[value],
            };
            let values = editor.params.iter().copied().chain(editor.insts());
            GpuPrediction {
                cpu,
                sgprs,
                peak: peak.map(|(value, block)| PeakPlace {
                    block: names.blocks[block.index()].clone(),
                    instruction: name(value),
                    live: held.iter().map(live).collect(),
                }),
                divergent: values
                    .filter(|&value| is_divergent[value] && !names.values[value.index()].is_empty())
                    .map(name)
                    .collect(),
            }
        });
        let pricer = target::pricer(model, &editor);
        let cost = Cost { bytes: Some(pricer.total_bytes(&editor)), ..pricer.total(&editor) };
        let objective = model.goal(&editor.traits).objective;
        Prediction { objective, name: editor.name.clone(), cost, gpu }
    };
    module.lift().into_iter().map(predict).collect()
}
