//! A CPU with general registers and flags. Its cost file says which one.

mod computation;
mod conditions;
mod encoding;
mod expansions;
mod folding;
mod guard_switch;
mod immediates;
mod selector;
mod stalls;
mod switches;

use std::rc::Rc;
use std::sync::LazyLock;

use self::guard_switch::GuardSwitch;
use self::selector::Selector;
use super::interface::{Recipe, Target};
use crate::analysis::{Analyses, Calls};
use crate::cost::{Charge, Model, Pricer, Selection, TargetCosts};
use crate::edit::Style;
use crate::ir::{Editor, Op, Type, Value};
use crate::passes::Pass;
use crate::passes::loops::{
    empty_latch::EmptyLatches, peel::Peel, unroll::Unroll, unswitch::Unswitch,
};
use crate::passes::phi::carry::CarryOps;

pub struct Cpu;

impl Target for Cpu {
    fn name(&self) -> &'static str {
        "cpu"
    }

    fn serves(&self, _: &Model) -> bool {
        true
    }

    fn recipes(&self) -> &'static [Recipe] {
        static RECIPES: LazyLock<Vec<Recipe>> = LazyLock::new(|| {
            let noisy = |(seed, noise)| Recipe {
                style: Style::Noisy { seed, noise },
                rounds: Some(2),
                ..Recipe::default()
            };
            let variants = [(1, 1.0), (2, 2.0), (4, 1.5), (5, 1.0)].map(noisy);
            [Recipe::default()].into_iter().chain(variants).collect()
        });
        &RECIPES
    }

    fn loop_passes(&self) -> &'static [&'static dyn Pass] {
        &[&EmptyLatches, &CarryOps, &Unswitch, &GuardSwitch, &Unroll, &Peel]
    }
}

impl TargetCosts for Cpu {
    fn selection<'m>(
        &self,
        model: &'m Model,
        editor: &Editor,
        analyses: &Analyses,
    ) -> Box<dyn Selection + 'm> {
        Box::new(CpuSelection { model, calls: analyses.get(|| Calls::new(editor)) })
    }
}

struct CpuSelection<'m> {
    model: &'m Model,
    calls: Rc<Calls>,
}

impl Selection for CpuSelection<'_> {
    fn charge(&self, pricer: &Pricer, editor: &Editor, value: Value) -> Charge {
        Selector { pricer, model: self.model, editor, calls: &self.calls }.charge(value)
    }

    fn estimate(&self, op: Op, ty: Type) -> f32 {
        selector::estimate(self.model, op, ty)
    }

    fn bytes(&self, pricer: &Pricer, editor: &Editor, value: Value) -> f32 {
        Selector { pricer, model: self.model.in_bytes(), editor, calls: &self.calls }.bytes(value)
    }

    fn stall(&self, pricer: &Pricer, editor: &Editor, value: Value) -> f32 {
        Selector { pricer, model: self.model, editor, calls: &self.calls }.stall(value)
    }

    fn estimate_bytes(&self, model: &Model, op: Op, ty: Type) -> f32 {
        selector::estimate(model.in_bytes(), op, ty)
    }
}
