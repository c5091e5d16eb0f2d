//! The machines. Only this room knows which one a function is for.

mod amdgpu;
mod cpu;
mod interface;

pub use interface::{Recipe, RegisterUse, STEER, Search, Step, Target, Use};

use crate::analysis::Analyses;
use crate::cost::{Model, Pricer};
use crate::ir::Editor;

/// A model's target is the first that serves it.
pub const ALL: &[&dyn Target] = &[&amdgpu::Amdgpu, &cpu::Cpu];

pub fn of(model: &Model) -> &'static dyn Target {
    ALL.iter().copied().find(|target| target.serves(model)).unwrap_or(&cpu::Cpu)
}

/// The target whose back end must be reckoned with. A model can be tried on a module for another
/// machine, and then the more demanding of the two counts.
pub fn back_end(model: &Model, triple: &str) -> &'static dyn Target {
    let models = [model, Model::for_triple(triple)];
    ALL.iter().copied().find(|it| models.iter().any(|model| it.serves(model))).unwrap_or(&cpu::Cpu)
}

pub fn pricer<'m>(model: &'m Model, editor: &Editor) -> Pricer<'m> {
    Pricer::new(of(model), model, editor, Analyses::default())
}
