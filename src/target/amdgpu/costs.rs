//! Vector registers at the point of highest pressure, then instructions.

use std::rc::Rc;

use super::kernel::Kernel;
use super::pressure::{self, Peak};
use super::selection::{Selector, plain};
use super::uniformity;
use crate::analysis::{Analyses, Divergence};
use crate::cost::{Charge, Model, Pressure, Price, Pricer, Selection, price_of};
use crate::edit::Transaction;
use crate::ir::{Editor, Op, Type, Value};

impl<'m> Kernel<'m> {
    pub fn new(model: &'m Model, editor: &Editor, analyses: &Analyses) -> Self {
        let spec = model.gpu.as_ref().expect("the target serves only models with this section");
        let divergence = analyses.get(|| Divergence::new(editor, uniformity::sources(spec)));
        Self { model, spec, cpu: spec.cpu(editor.traits.cpu.as_deref()).1, divergence }
    }

    /// For the function as it is now, with its peak.
    pub fn of(transaction: &mut Transaction<'m>) -> (Self, Rc<Peak>) {
        transaction.refresh();
        let (editor, Pricer { model, analyses, .. }) = (&transaction.editor, transaction.pricer());
        let kernel = Self::new(model, editor, analyses);
        let peak = kernel.peak(editor, analyses);
        (kernel, peak)
    }

    pub fn peak(&self, editor: &Editor, analyses: &Analyses) -> Rc<Peak> {
        analyses.get(|| pressure::peak(editor, self))
    }
}

impl Selection for Kernel<'_> {
    fn charge(&self, _: &Pricer, editor: &Editor, value: Value) -> Charge {
        Selector { gpu: self, model: self.model, spec: self.spec, editor }.charge(value)
    }

    fn estimate(&self, op: Op, ty: Type) -> f32 {
        let often_free = matches!(op, Op::ZExt | Op::Shl | Op::LShr | Op::Gep(_));
        let each = plain(self.model, self.spec, op, ty.lane_bits());
        each * ty.lane_count() as f32
            * if often_free { self.model.factors.often_folded } else { 1.0 }
    }

    fn pressure(&self, editor: &Editor, analyses: &Analyses) -> Option<Pressure> {
        let Peak { vgprs, agprs, ref live_shares, .. } = *self.peak(editor, analyses);
        let price = price_of(self.spec.weights.vgpr) * Price::from(vgprs);
        let occupancy = self.cpu.occupancy((vgprs - agprs).max(agprs), &editor.traits);
        Some(Pressure { vgprs, occupancy, price, live_shares: live_shares.clone() })
    }
}
