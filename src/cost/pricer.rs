//! Prices the instructions of one function under one model.

use std::rc::Rc;

use index_vec::{IndexVec, index_vec};

use super::machine::{Factors, Metric};
use super::model::Model;
use super::objective::{BYTES_PER_INSTRUCTION, Goal};
use super::price::{Charge, Cost, Pressure, Price, in_instructions, price_of};
use super::weights::{BlockWeight, RUNS_IF_HOT, Weights};
use crate::analysis::{Analyses, Frequencies};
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

    /// The time that an instruction takes beyond its own, in simple instructions, each time that it runs.
    fn stall(&self, _pricer: &Pricer, _editor: &Editor, _value: Value) -> f32 {
        0.0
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
    goal: Rc<Goal>,
    weights: Rc<Weights>,
    cfg_version: usize,
}

impl<'m> Pricer<'m> {
    /// The analyses are of this very function, under a model that differs at most in its weights.
    pub fn new(
        target: &dyn TargetCosts,
        model: &'m Model,
        editor: &Editor,
        analyses: Analyses,
    ) -> Self {
        let goal = model.goal(&editor.traits);
        let weights = Weights::new(model, &goal, editor, None);
        Self::with_weights(target, model, editor, analyses, (goal.into(), weights.into()))
    }

    /// For the function as it is after some edits.
    pub fn renewed(&self, target: &dyn TargetCosts, editor: &Editor) -> Self {
        let weights = match self.knows_cfg(editor) {
            true => self.weights.clone(),
            false => Weights::new(self.model, &self.goal, editor, Some(&self.weights)).into(),
        };
        Self::with_weights(
            target,
            self.model,
            editor,
            Analyses::default(),
            (self.goal.clone(), weights),
        )
    }

    fn with_weights(
        target: &dyn TargetCosts,
        model: &'m Model,
        editor: &Editor,
        analyses: Analyses,
        (goal, weights): (Rc<Goal>, Rc<Weights>),
    ) -> Self {
        let counted = if goal.is_as_fitted() { model } else { model.in_instructions() };
        let selection = target.selection(counted, editor, &analyses);
        let ephemeral = analyses.get(|| ephemeral_values(editor));
        Self {
            model,
            analyses,
            selection,
            ephemeral,
            goal,
            weights,
            cfg_version: editor.cfg_version(),
        }
    }

    /// `None` unless the objective counts speed.
    pub fn frequencies(&self) -> Option<&Frequencies> {
        self.weights.frequencies.as_ref()
    }

    pub fn is_hot(&self, editor: &Editor) -> Option<bool> {
        self.weights.is_hot(editor)
    }

    /// Whether a profile finds the block hot.
    pub fn is_hot_block(&self, block: Block) -> bool {
        self.weights.guesses().is_none()
            && f64::from(self.weights.blocks[block].runs)
                >= RUNS_IF_HOT * self.factor(Metric::Speed) as f64
            && self.frequencies().is_some()
    }

    /// What an instruction costs beyond its price if it is added by copying a loop that is entered
    /// so often for one call. With a profile it must save as many runs as make a block hot. A guess is no
    /// reason to spend bytes, so without one each entry must pay for it.
    pub fn cost_of_copy(&self, entries: f64) -> f32 {
        match self.guessed_frequencies() {
            Some(_) => self.model.speed.copy * entries.max(1.0) as f32,
            None => RUNS_IF_HOT as f32,
        }
    }

    /// The frequencies, unless a profile stands behind them.
    pub fn guessed_frequencies(&self) -> Option<&Frequencies> {
        self.weights.guesses()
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

    /// What a simple instruction counts for in the block.
    pub fn weight(&self, block: Block) -> f32 {
        self.weights.blocks[block].here
    }

    /// The same, with its bytes.
    pub fn unit(&self, block: Block) -> f32 {
        self.weight(block) + self.factor(Metric::Bytes) * BYTES_PER_INSTRUCTION as f32
    }

    /// The same, in a block that runs this often for one call.
    pub fn unit_at(&self, frequency: f64) -> f32 {
        let entry = self.weights.blocks[Block::ENTRY].runs;
        self.unit(Block::ENTRY) - entry + entry * frequency as f32
    }

    fn factor(&self, metric: Metric) -> f32 {
        self.weights.factors.map_or(0.0, |factors| factors[metric] as f32)
    }

    /// The price of machine instructions in a block.
    pub fn in_block(&self, instructions: f32, block: Block) -> Price {
        price_of(instructions * self.unit(block))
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
        let charge =
            if self.goal.is_bytes_alone() { Charge::default() } else { self.charge(editor, value) };
        self.machine_price(editor, value, charge) + Price::from(editor.is_live(value))
    }

    fn machine_price(&self, editor: &Editor, value: Value, charge: Charge) -> Price {
        let weight = self.weights.blocks[editor.position(value).block];
        // A phi's charge has the weights of its edges in it.
        let once =
            if editor[value].op == Op::Phi { charge.once } else { charge.once * weight.once };
        let price = price_of(charge.here * weight.here) + price_of(once);
        match &self.weights.factors {
            Some(factors) if self.leaves_code(editor, value) => {
                price + price_of(self.surcharge(factors, editor, value, charge.selects, weight))
            }
            _ => price,
        }
    }

    /// What the objective counts beside instructions.
    fn surcharge(
        &self,
        factors: &Factors,
        editor: &Editor,
        value: Value,
        selects: u32,
        BlockWeight { copies, runs, .. }: BlockWeight,
    ) -> f32 {
        let branches = match editor[value].op {
            Op::Branch | Op::Switch if !editor[editor[value].args[0]].op.is_constant() => {
                let cases = editor[editor.position(value).block].cases.len();
                cases.min(self.model.limits.compared_cases as usize).max(1)
            }
            _ => 0,
        };
        let mut sum = factors[Metric::Selects] as f32 * selects as f32
            + factors[Metric::Branches] as f32 * branches as f32;
        if factors[Metric::Bytes] > 0.0 {
            sum += factors[Metric::Bytes] as f32 * self.bytes(editor, value);
        }
        sum *= copies;
        if runs > 0.0 && (selects > 0 || branches > 0) {
            sum += runs * self.selection.stall(self, editor, value);
        }
        sum
    }

    /// The price of the instructions that run for a value, without any stall, in those of its block.
    pub fn length(&self, editor: &Editor, value: Value, block: Block, price: Price) -> f32 {
        let length = in_instructions(price) as f32 / self.unit(block).max(f32::MIN_POSITIVE);
        match editor[value].op {
            Op::Branch => length.min(1.0),
            // Most copies are coalesced, and the others lie on one path or another.
            Op::Phi => 0.0,
            _ => length,
        }
    }

    /// A guess at the price of an instruction that does not exist yet, to rank what is worth trying.
    pub fn estimate(&self, op: Op, ty: Type, block: Block) -> Price {
        let mut estimate = self.selection.estimate(op, ty) * self.weight(block);
        if self.factor(Metric::Bytes) > 0.0 {
            estimate +=
                self.factor(Metric::Bytes) * self.selection.estimate_bytes(self.model, op, ty);
        }
        if op == Op::Select && !ty.is_bool() || op.is_min_max() {
            estimate += self.factor(Metric::Selects);
        }
        price_of(estimate) + 1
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
            let mut price = self.machine_price(editor, value, charge);
            prices[value] = price + Price::from(editor.is_live(value));
            let has_words = editor[value].ty.is_vector() || editor[value].ty.lane_bits() > 32;
            if let Some(pressure) = pressure.as_ref().filter(|_| has_words) {
                charge.here *= pressure.live_shares.get(&value).unwrap_or(&1.0);
                price = self.machine_price(editor, value, charge);
            }
            if editor[value].op == Op::Phi && self.weights.factors.is_some() {
                charge.once /= self.weight(editor.position(value).block).max(1.0);
            }
            cost.price += price;
            cost.instructions += f64::from(charge.here + charge.once);
            cost.selects += charge.selects;
            cost.ir_instructions += u32::from(editor.is_live(value));
        }
        cost.weighted = in_instructions(cost.price);
        cost.bytes = (self.factor(Metric::Bytes) > 0.0).then(|| self.total_bytes(editor));
        if let Some(Pressure { vgprs, occupancy, price, .. }) = pressure {
            (cost.vgprs, cost.occupancy) = (Some(vgprs), Some(occupancy));
            let counted =
                |metric, count: u32| price_of(self.factor(metric).abs()) * Price::from(count);
            cost.price += match self.weights.factors {
                Some(_) => counted(Metric::Vgprs, vgprs) - counted(Metric::Occupancy, occupancy),
                None => price,
            };
        }
        cost.instructions = (cost.instructions * 100.0).round() / 100.0;
        cost.price += Price::from(cost.ir_instructions);
        (cost, prices)
    }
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
