//! What pricing and the passes know of one version of a function.

use std::rc::Rc;

use crate::analysis::Divergence;
use crate::cost::{Cpu, Gpu, Model};

#[derive(Clone)]
pub struct Kernel<'m> {
    pub model: &'m Model,
    /// The section of `model`.
    pub spec: &'m Gpu,
    pub cpu: &'m Cpu,
    pub divergence: Rc<Divergence>,
}
