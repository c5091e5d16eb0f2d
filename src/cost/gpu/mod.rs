//! Costs on a GPU: vector registers at the point of highest pressure, then instructions.

mod divergence;
mod joins;
mod live_ranges;
mod merging;
mod motion;
mod pressure;
mod registers;
mod selection;
mod spec;

pub use divergence::{Divergence, Spread};
pub use motion::Motion;
pub use pressure::Peak;
pub use registers::is_float_modifier;
pub use spec::{Cpu, Gpu};

use std::sync::Arc;

use super::model::Model;
use super::pricer::Charge;
use crate::ir::{Block, Editor, Op, Type, Value};

/// What pricing knows of one function on a GPU.
pub struct GpuPricer<'m> {
    pub spec: &'m Gpu,
    pub cpu: &'m Cpu,
    pub divergence: Arc<Divergence>,
}

impl<'m> GpuPricer<'m> {
    pub fn new(spec: &'m Gpu, editor: &Editor) -> Self {
        Self::knowing(spec, editor, Arc::new(Divergence::new(editor, spec)))
    }

    pub fn knowing(spec: &'m Gpu, editor: &Editor, divergence: Arc<Divergence>) -> Self {
        Self { spec, cpu: spec.cpu(editor.traits.cpu.as_deref()).1, divergence }
    }

    pub(super) fn charge(&self, model: &Model, editor: &Editor, value: Value) -> Charge {
        selection::Selector { gpu: self, model, spec: self.spec, editor }.charge(value)
    }

    pub fn profile(&self, editor: &Editor) -> Vec<(Value, Block, u32)> {
        pressure::profile(editor, self)
    }

    /// The editor may have been edited since the pricer was made.
    pub fn peak(&self, editor: &Editor) -> Peak {
        pressure::peak(editor, self)
    }
}

/// The least that an instruction of this kind is likely to cost.
pub(super) fn estimate(model: &Model, spec: &Gpu, op: Op, ty: Type) -> f32 {
    let often_free = matches!(op, Op::ZExt | Op::Shl | Op::LShr | Op::Gep(_));
    let each = selection::plain(model, spec, op, ty.lane_bits());
    each * ty.lane_count() as f32 * if often_free { model.factors.often_folded } else { 1.0 }
}
