//! Prices the instructions of one function under one model.

use std::rc::Rc;

use index_vec::{IndexVec, index_vec};

use super::model::Model;
use super::price::{Charge, Cost, Pressure, Price, in_instructions, price_of};
use crate::analysis::{Analyses, FrequencyGuesses, block_frequencies};
use crate::ir::{Block, Editor, EffectKind, Op, Type, Value};

/// The part of a target that pricing needs.
pub trait TargetCosts: Sync {
    /// Prepares to price this version of a function, and local edits of it.
    fn selection<'m>(
        &self,
        model: &'m Model,
        editor: &Editor,
        analyses: &Analyses,
    ) -> Box<dyn Selection + 'm>;

    /// Whether a function gains something that its weighted cost does not show.
    fn gains_otherwise(&self, _model: &Model, _before: &Cost, _after: &Cost) -> bool {
        false
    }
}

/// Predicts instruction selection in one function.
pub trait Selection {
    /// What the back end makes of an instruction. It may depend on what is a few uses away, and on
    /// the sizes, phis and predecessors of its block and of that block's successors.
    fn charge(&self, pricer: &Pricer, editor: &Editor, value: Value) -> Charge;

    /// The least that an instruction of this kind is likely to cost.
    fn estimate(&self, op: Op, ty: Type) -> f32;

    /// The size of an instruction, with the constants and tables that it needs.
    fn bytes(&self, pricer: &Pricer, editor: &Editor, value: Value) -> f32 {
        let charge = self.charge(pricer, editor, value);
        (charge.here + charge.once) * pricer.model.bytes.unit()
    }

    fn estimate_bytes(&self, model: &Model, op: Op, ty: Type) -> f32 {
        self.estimate(op, ty) * model.bytes.unit()
    }

    fn pressure(&self, _editor: &Editor, _analyses: &Analyses) -> Option<Pressure> {
        None
    }
}

/// Values that only `llvm.assume` needs, or nothing if there are none. The back end drops them.
struct Ephemeral(IndexVec<Value, bool>);

pub struct Pricer<'m> {
    pub model: &'m Model,
    pub analyses: Analyses,
    selection: Box<dyn Selection + 'm>,
    ephemeral: Rc<Ephemeral>,
    /// What an instruction counts for in each block.
    weights: Rc<IndexVec<Block, f32>>,
    cfg_version: usize,
    /// Prices are sizes, in units of a simple instruction, and how often a block runs does not count.
    in_bytes: bool,
}

impl<'m> Pricer<'m> {
    /// The analyses are of this very function, under a model that differs at most in its weights.
    pub fn new(
        target: &dyn TargetCosts,
        model: &'m Model,
        editor: &Editor,
        analyses: Analyses,
    ) -> Self {
        Self::with_weights(target, model, editor, analyses, block_weights(model, editor).into())
    }

    /// For the function as it is after some edits.
    pub fn renewed(&self, target: &dyn TargetCosts, editor: &Editor) -> Self {
        let weights = match self.knows_cfg(editor) {
            true => self.weights.clone(),
            false => block_weights(self.model, editor).into(),
        };
        Self::with_weights(target, self.model, editor, Analyses::default(), weights)
    }

    fn with_weights(
        target: &dyn TargetCosts,
        model: &'m Model,
        editor: &Editor,
        analyses: Analyses,
        weights: Rc<IndexVec<Block, f32>>,
    ) -> Self {
        let selection = target.selection(model, editor, &analyses);
        let ephemeral = analyses.get(|| ephemeral_values(editor));
        Self {
            model,
            analyses,
            selection,
            ephemeral,
            weights,
            cfg_version: editor.cfg_version(),
            in_bytes: is_in_bytes(model, editor),
        }
    }

    /// If not, it cannot price the editor's instructions.
    pub fn knows_cfg(&self, editor: &Editor) -> bool {
        self.cfg_version == editor.cfg_version()
    }

    pub fn has_ephemerals(&self) -> bool {
        !self.ephemeral.0.is_empty()
    }

    pub fn is_ephemeral(&self, value: Value) -> bool {
        self.ephemeral.0.get(value) == Some(&true)
    }

    pub fn weight(&self, block: Block) -> f32 {
        self.weights[block]
    }

    /// The price of machine instructions in a block.
    pub fn in_block(&self, instructions: f32, block: Block) -> Price {
        price_of(instructions * self.weight(block))
    }

    fn leaves_code(&self, editor: &Editor, value: Value) -> bool {
        let exists = editor.is_live(value) || matches!(editor[value].op, Op::Param(_));
        exists && !self.is_ephemeral(value)
    }

    fn charge(&self, editor: &Editor, value: Value) -> Charge {
        match self.leaves_code(editor, value) {
            true => self.selection.charge(self, editor, value),
            false => Charge::default(),
        }
    }

    /// This takes as long again as a charge, so it is not part of one.
    fn bytes(&self, editor: &Editor, value: Value) -> f32 {
        if self.leaves_code(editor, value) {
            self.selection.bytes(self, editor, value)
        } else {
            0.0
        }
    }

    /// The editor must be as it was when the pricer was made.
    pub fn total_bytes(&self, editor: &Editor) -> f64 {
        let values = editor.params.iter().copied().chain(editor.insts());
        let bytes: f64 = values.map(|value| f64::from(self.bytes(editor, value))).sum();
        (bytes * 10.0).round() / 10.0
    }

    pub fn price(&self, editor: &Editor, value: Value) -> Price {
        let charge = if self.in_bytes { Charge::default() } else { self.charge(editor, value) };
        self.machine_price(editor, value, charge) + Price::from(editor.is_live(value))
    }

    fn machine_price(&self, editor: &Editor, value: Value, charge: Charge) -> Price {
        if self.in_bytes {
            return price_of(self.bytes(editor, value) / self.model.bytes.unit());
        }
        self.in_block(charge.here, editor.position(value).block) + price_of(charge.once)
    }

    /// A guess at the price of an instruction that does not exist yet, to rank what is worth trying.
    pub fn estimate(&self, op: Op, ty: Type, block: Block) -> Price {
        let estimate = match self.in_bytes {
            true => self.selection.estimate_bytes(self.model, op, ty) / self.model.bytes.unit(),
            false => self.selection.estimate(op, ty),
        };
        self.in_block(estimate, block) + 1
    }

    /// The editor must be as it was when the pricer was made.
    pub fn total(&self, editor: &Editor) -> Cost {
        self.itemized(editor).0
    }

    /// The same, and each value's own price.
    pub fn itemized(&self, editor: &Editor) -> (Cost, IndexVec<Value, Price>) {
        let (mut cost, mut prices) = (Cost::default(), index_vec![0; editor.values.len()]);
        let pressure = self.selection.pressure(editor, &self.analyses);
        for value in editor.params.iter().copied().chain(editor.insts()) {
            let mut charge = self.charge(editor, value);
            prices[value] =
                self.machine_price(editor, value, charge) + Price::from(editor.is_live(value));
            if let Some(pressure) = pressure.as_ref().filter(|_| editor[value].ty.is_vector()) {
                charge.here *= pressure.live_shares.get(&value).unwrap_or(&1.0);
            }
            cost.price += self.machine_price(editor, value, charge);
            cost.instructions += f64::from(charge.here + charge.once);
            cost.selects += charge.selects;
            cost.ir_instructions += u32::from(editor.is_live(value));
        }
        cost.weighted = in_instructions(cost.price);
        cost.bytes = self.in_bytes.then(|| self.total_bytes(editor));
        if let Some(Pressure { vgprs, occupancy, price, .. }) = pressure {
            (cost.vgprs, cost.occupancy) = (Some(vgprs), Some(occupancy));
            cost.price += price;
        }
        cost.instructions = (cost.instructions * 100.0).round() / 100.0;
        cost.price += Price::from(cost.ir_instructions);
        (cost, prices)
    }
}

fn is_in_bytes(model: &Model, editor: &Editor) -> bool {
    editor.traits.wants_small_code && model.gpu.is_none()
}

fn block_weights(model: &Model, editor: &Editor) -> IndexVec<Block, f32> {
    if is_in_bytes(model, editor) {
        return index_vec![1.0; editor.blocks.len()];
    }
    let keys = &model.frequency;
    let guesses = FrequencyGuesses {
        loop_trips: keys.loop_trips,
        exit_share: keys.exit_share,
        cold_share: keys.cold_share,
        loop_depth: model.limits.loop_depth,
    };
    let weight =
        |(block, runs): (Block, f32)| keys.size * copies(editor, block) + keys.speed * runs;
    block_frequencies(editor, editor.cfg(), &guesses).into_iter_enumerated().map(weight).collect()
}

fn ephemeral_values(editor: &Editor) -> Ephemeral {
    let mut ephemeral: IndexVec<Value, bool> = index_vec![false; editor.values.len()];
    for &value in
        editor.cfg().order.iter().rev().flat_map(|&block| editor[block].insts.iter().rev())
    {
        ephemeral[value] = match editor.effect_kind(value) {
            Some(kind) => matches!(kind, EffectKind::Assume | EffectKind::Marker),
            None => {
                editor.users(value).iter().all(|&user| ephemeral[user])
                    && !editor.has_side_effects(value)
            }
        };
    }
    Ephemeral(if ephemeral.contains(&true) { ephemeral } else { IndexVec::new() })
}

/// The back end copies a computed goto's block to the end of each of its targets.
fn copies(editor: &Editor, block: Block) -> f32 {
    let data = &editor[block];
    let is_computed =
        data.insts.last().is_some_and(|&last| editor.effect_kind(last) == Some(EffectKind::Other));
    if is_computed && !data.phis_only { data.succs.len().max(1) as f32 } else { 1.0 }
}

#[cfg(test)]
mod tests {
    use crate::cost::{Cost, Model};
    use crate::ir::Editor;
    use crate::llvm::lift_text;

    fn cost(costs: &str, body: &str) -> Cost {
        let text = format!(
            "define i32 @f(i1 %c, i32 %x, i32 %y) {{\n{body}\n}}\ndeclare void @llvm.assume(i1)"
        );
        let editor = Editor::new(lift_text(&text));
        crate::target::pricer(Model::shipped(costs).unwrap(), &editor).total(&editor)
    }

    #[test]
    fn what_folds_into_its_user_or_only_feeds_an_assume_is_free() {
        let sum = "%s = add i32 %x, %y  ret i32 %s";
        let shifted = "%h = shl i32 %x, 5  %s = add i32 %h, %y  ret i32 %s";
        let assumed = format!("%l = icmp ult i32 %x, %y  call void @llvm.assume(i1 %l)  {sum}");
        assert_eq!(cost("aarch64", shifted).instructions, cost("aarch64", sum).instructions);
        assert_eq!(cost("aarch64", &assumed).instructions, cost("aarch64", sum).instructions);
        assert!(cost("riscv64", shifted).instructions > cost("riscv64", sum).instructions);
    }

    #[test]
    fn code_counts_for_more_where_the_weights_say_that_it_runs() {
        let arms = |weights| {
            format!(
                "br i1 %c, label %t, label %f, !prof !{{!\"branch_weights\", {weights}}}
             t: %d = udiv i32 %x, %y  ret i32 %d
             f: ret i32 %x"
            )
        };
        let [hot, cold] = ["i32 99, i32 1", "i32 1, i32 99"].map(|it| cost("aarch64", &arms(it)));
        assert!(hot.weighted > cold.weighted && hot.instructions == cold.instructions);
    }
}
