//! AMD's GPUs, on which vector registers count first and instructions second.

mod costs;
mod kernel;
mod live_ranges;
mod merging;
mod motion;
mod passes {
    pub mod anchor;
    pub mod flow_edge;
    pub mod high_half;
    mod min_cut;
    pub mod narrow;
    pub mod reassociate;
    pub mod rematerialize;
    pub mod scalarize;
    pub mod schedule;
    pub mod shelter;
}
mod pressure;
mod recipes;
mod registers;
mod resources;
mod selection;
mod uniformity;

use self::kernel::Kernel;
use super::interface::{Recipe, RegisterUse, Resources, Search, Target, Weights};
use crate::analysis::Analyses;
use crate::cost::{Cost, Model, Selection, TargetCosts};
use crate::ir::Editor;
use crate::passes::Pass;

pub struct Amdgpu;

impl Target for Amdgpu {
    fn name(&self) -> &'static str {
        "amdgpu"
    }

    fn serves(&self, model: &Model) -> bool {
        model.gpu.is_some()
    }

    fn recipes(&self) -> &'static [Recipe] {
        &recipes::RECIPES
    }

    /// Candidates without rounds take little time, so there are twice as many as for a CPU.
    fn search(&self) -> Search {
        Search { is_for_registers: true, candidates: 2, least_candidates: 4 }
    }

    fn safeguards(&self) -> &'static [&'static dyn Pass] {
        &[&passes::shelter::ShelterPhiInputs]
    }

    fn splits_wide_integers(&self) -> bool {
        true
    }

    fn architecture(&self) -> Option<&'static str> {
        Some("amdgcn")
    }

    fn describes_cpu(&self, model: &Model, cpu: &str) -> bool {
        model.gpu.as_ref().is_some_and(|gpu| gpu.describes(cpu))
    }

    fn counts_callees(&self) -> bool {
        true
    }

    fn register_weight(&self, model: &Model) -> f32 {
        model.gpu.as_ref().map_or(0.0, |gpu| gpu.weights.vgpr)
    }

    fn resources(&self, assembly: &[u8], comments: &[Vec<String>]) -> Vec<Option<Resources>> {
        resources::read(assembly, comments)
    }

    /// Two weights make an edit see the registers that it costs, before the peak is priced.
    fn weights(&self) -> Weights {
        Weights {
            sections: &["ops", "control", "gpu.weights", "gpu.factors"],
            of_pressure: &["control.across_blocks", "gpu.weights.tuple"],
        }
    }

    fn registers(&self, model: &Model, editor: &Editor) -> Option<RegisterUse> {
        let kernel = Kernel::new(model, editor, &Analyses::default());
        let peak = pressure::peak(editor, &kernel);
        let is_divergent = |value| kernel.divergence.is_divergent(editor, value);
        Some(RegisterUse {
            cpu: kernel.spec.cpu(editor.traits.cpu.as_deref()).0.clone(),
            sgprs: peak.sgprs,
            peak: peak.at,
            live: peak.live,
            is_divergent: editor.values.indices().map(is_divergent).collect(),
            profile: pressure::profile(editor, &kernel),
        })
    }
}

impl TargetCosts for Amdgpu {
    fn selection<'m>(
        &self,
        model: &'m Model,
        editor: &Editor,
        analyses: &Analyses,
    ) -> Box<dyn Selection + 'm> {
        Box::new(Kernel::new(model, editor, analyses))
    }

    /// Whether the predicted pressure falls by enough to show in the back end's count.
    fn gains_otherwise(&self, model: &Model, before: &Cost, after: &Cost) -> bool {
        let (Some(gpu), Some(before), Some(after)) = (&model.gpu, before.vgprs, after.vgprs) else {
            return false;
        };
        after < before && (before - after) as f32 >= gpu.weights.least_share * before as f32
    }
}
