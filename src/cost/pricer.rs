//! Prices the instructions of one function under one model.

use std::sync::Arc;

use serde::Serialize;

use super::calls::Calls;
use super::cpu::Selector;
use super::frequency::block_frequencies;
use super::gpu::{Divergence, GpuPricer, Peak};
use super::model::Model;
use crate::ir::{Block, Editor, EffectKind, Op, Type, Value};

/// A weighted cost, as an integer so that sums are exact and do not depend on their order.
pub type Price = i64;

/// What a machine instruction costs in a block of weight one. An IR instruction costs one, and so
/// only decides between programs of equal machine cost.
const MACHINE_UNIT: f32 = 10_000.0;

/// No one charge counts for more, so that sums cannot overflow whatever the weights are.
const MAX_CHARGE: f32 = 1e8;

/// The predicted cost of a function.
#[derive(Clone, Debug, Default, PartialEq, Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct Cost {
    /// What the optimizer minimizes: machine cost, weighted by how often each block runs.
    pub weighted: f64,
    /// Machine instructions, each with the weight that the model gives its kind.
    pub instructions: f64,
    /// Conditional selects among them.
    pub selects: u32,
    /// Instructions of the IR.
    pub ir_instructions: u32,
    /// On a GPU, the vector registers at the point of highest pressure.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vgprs: Option<u32>,
    /// On a GPU, the waves that fit on a SIMD with that many registers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub occupancy: Option<u32>,
    #[serde(skip)]
    pub(crate) price: Price,
}

/// What the back end makes of one instruction.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Charge {
    /// Runs as often as the instruction's block.
    pub here: f32,
    /// Runs once however hot the block is: constants, and saving registers.
    pub once: f32,
    pub selects: u32,
}

/// What pricing has found out about a function that holds for any weights, so that it can be kept.
#[derive(Clone)]
pub struct Survey {
    /// Values that only `llvm.assume` needs, if there are any. The back end drops them.
    ephemeral: Arc<[bool]>,
    calls: Arc<Calls>,
    pub divergence: Option<Arc<Divergence>>,
    pub peak: Option<Arc<Peak>>,
}

impl Survey {
    fn new(model: &Model, editor: &Editor) -> Self {
        Self {
            ephemeral: ephemeral_values(editor).into(),
            calls: Arc::new(Calls::new(editor)),
            divergence: model.gpu.as_ref().map(|spec| Arc::new(Divergence::new(editor, spec))),
            peak: None,
        }
    }
}

pub struct Pricer<'m> {
    pub model: &'m Model,
    pub gpu: Option<GpuPricer<'m>>,
    weights: Vec<f32>,
    pub survey: Survey,
}

impl<'m> Pricer<'m> {
    pub fn new(model: &'m Model, editor: &Editor) -> Self {
        Self::knowing(model, editor, Survey::new(model, editor))
    }

    /// The survey is of this very function, under a model that differs at most in its weights.
    pub fn knowing(model: &'m Model, editor: &Editor, survey: Survey) -> Self {
        let frequency = &model.frequency;
        let frequencies = block_frequencies(editor, editor.cfg(), model);
        let weight = |(index, runs): (usize, f32)| {
            frequency.size * copies(editor, Block::new(index)) + frequency.speed * runs
        };
        let weights = frequencies.into_iter().enumerate().map(weight).collect();
        let gpu = model.gpu.as_ref().zip(survey.divergence.clone());
        let gpu = gpu.map(|(spec, divergence)| GpuPricer::knowing(spec, editor, divergence));
        Self { model, gpu, weights, survey }
    }

    pub fn has_ephemerals(&self) -> bool {
        !self.survey.ephemeral.is_empty()
    }

    pub fn weight(&self, block: Block) -> f32 {
        self.weights[block.index()]
    }

    pub fn is_ephemeral(&self, value: Value) -> bool {
        self.survey.ephemeral.get(value.index()) == Some(&true)
    }

    /// The price of machine instructions in a block.
    pub fn in_block(&self, instructions: f32, block: Block) -> Price {
        Self::once(instructions * self.weight(block))
    }

    pub fn once(instructions: f32) -> Price {
        // No price is negative, and `round` would be a call into the C library.
        (instructions.min(MAX_CHARGE) * MACHINE_UNIT + 0.5) as Price
    }

    pub fn in_instructions(price: Price) -> f64 {
        price as f64 / f64::from(MACHINE_UNIT)
    }

    fn charge(&self, editor: &Editor, value: Value) -> Charge {
        if self.is_ephemeral(value)
            || !(editor.is_live(value) || matches!(editor[value].op, Op::Param(_)))
        {
            return Charge::default();
        }
        if let Some(gpu) = &self.gpu {
            return gpu.charge(self.model, editor, value);
        }
        Selector { pricer: self, model: self.model, editor, calls: &self.survey.calls }
            .charge(value)
    }

    /// It depends on the instruction, and on others at most two uses away.
    pub fn price(&self, editor: &Editor, value: Value) -> Price {
        if self.model.is_additive {
            let inst = &editor[value];
            let block = inst.block.filter(|_| !self.is_ephemeral(value));
            return block.map_or(0, |block| self.estimate(inst.op, inst.ty, block));
        }
        self.price_of(editor, value, self.charge(editor, value))
    }

    fn price_of(&self, editor: &Editor, value: Value, charge: Charge) -> Price {
        self.in_block(charge.here, editor.position(value).block)
            + Self::once(charge.once)
            + Price::from(editor.is_live(value))
    }

    /// A guess at the price of an instruction that does not exist yet, to rank what is worth trying.
    pub fn estimate(&self, op: Op, ty: Type, block: Block) -> Price {
        let estimate = match &self.gpu {
            Some(gpu) => super::gpu::estimate(self.model, gpu.spec, op, ty),
            None => super::cpu::estimate(self.model, op, ty),
        };
        self.in_block(estimate, block) + 1
    }

    /// The editor must be as it was opened.
    pub fn total(&mut self, editor: &Editor) -> Cost {
        self.itemized(editor, |_, _| {})
    }

    /// The same, and tells each value's own price on the way.
    pub fn itemized(&mut self, editor: &Editor, mut item: impl FnMut(Value, Price)) -> Cost {
        let mut cost = Cost::default();
        if self.survey.peak.is_none() {
            self.survey.peak = self.gpu.as_ref().map(|gpu| Arc::new(gpu.peak(editor)));
        }
        let peak = self.survey.peak.as_deref();
        for value in editor.params.iter().copied().chain(editor.insts()) {
            let mut charge = self.charge(editor, value);
            item(value, self.price_of(editor, value, charge));
            if let Some(peak) = peak.filter(|_| editor[value].ty.is_vector()) {
                charge.here *= peak.live_share(value);
            }
            cost.price +=
                self.in_block(charge.here, editor.position(value).block) + Self::once(charge.once);
            cost.instructions += f64::from(charge.here + charge.once);
            cost.selects += charge.selects;
            cost.ir_instructions += u32::from(editor.is_live(value));
        }
        cost.weighted = Self::in_instructions(cost.price);
        if let Some((gpu, vgprs)) = self.gpu.as_ref().zip(peak.map(|peak| peak.vgprs)) {
            (cost.vgprs, cost.occupancy) = (Some(vgprs), Some(gpu.cpu.occupancy(vgprs)));
            cost.price += Self::once(gpu.spec.weights.vgpr) * Price::from(vgprs);
        }
        cost.instructions = (cost.instructions * 100.0).round() / 100.0;
        cost.price += Price::from(cost.ir_instructions);
        cost
    }
}

fn ephemeral_values(editor: &Editor) -> Vec<bool> {
    let mut ephemeral = vec![false; editor.values.len()];
    for &value in
        editor.cfg().order.iter().rev().flat_map(|&block| editor[block].insts.iter().rev())
    {
        ephemeral[value.index()] = match editor.effect_kind(value) {
            Some(kind) => matches!(kind, EffectKind::Assume | EffectKind::Marker),
            None => {
                editor.users(value).iter().all(|user| ephemeral[user.index()])
                    && editor.is_removable(value)
            }
        };
    }
    if ephemeral.contains(&true) { ephemeral } else { Vec::new() }
}

/// The back end copies a computed goto's block to the end of each of its targets.
fn copies(editor: &Editor, block: Block) -> f32 {
    let data = &editor[block];
    let is_computed =
        data.insts.last().is_some_and(|&last| editor.effect_kind(last) == Some(EffectKind::Other));
    if is_computed && !data.phis_only { data.succs.len().max(1) as f32 } else { 1.0 }
}
