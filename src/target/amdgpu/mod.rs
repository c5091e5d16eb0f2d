//! AMD's GPUs, on which vector registers count first and instructions second.

mod costs;
mod kernel;
mod lines;
mod live_ranges;
mod merging;
mod motion;
mod passes {
    pub mod anchor;
    pub mod flow_edge;
    pub mod high_half;
    pub mod low_half;
    mod min_cut;
    pub mod narrow;
    pub mod pack_lanes;
    pub mod reassociate;
    pub mod rematerialize;
    pub mod scalarize;
    pub mod schedule;
    pub mod shelter;
    pub mod sink_loads;
    pub mod step_addresses;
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
use crate::ir::{Editor, SCHEDULER_ATTRIBUTE, Steering, Traits, WAVES_ATTRIBUTE};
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

    fn moves(&self) -> &'static [Recipe] {
        &recipes::MOVES
    }

    fn most_waves(&self, model: &Model, traits: &Traits) -> u64 {
        let gpu = model.gpu.as_ref().filter(|gpu| traits.kernel && !gpu.foreign);
        gpu.map_or(0, |gpu| gpu.cpu(traits.cpu.as_deref()).1.most_waves(traits).into())
    }

    /// A budget of registers keeps the usual scheduler, which hides latency best.
    fn steerings(&self, traits: &Traits, waves: u64) -> Vec<Steering> {
        let schedulers = ["iterative-maxocc", "iterative-minreg"];
        let schedulers = schedulers.map(|name| (SCHEDULER_ATTRIBUTE, name.into()));
        let all = [(WAVES_ATTRIBUTE, (waves + 1).to_string())].into_iter().chain(schedulers);
        all.filter(|it| traits.launch.steered_by(it.0).is_none()).collect()
    }

    fn highest_register(&self, line: &str) -> Option<u32> {
        resources::highest_vgpr(line)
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
            steps: kernel.cpu.steps(&editor.traits),
            ceiling: kernel.cpu.ceiling(&editor.traits),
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
