//! What a function will cost once the back end has compiled it.

mod calls;
mod cpu;
mod frequency;
pub mod gpu;
mod immediates;
mod machine;
mod model;
mod pricer;

pub use machine::{Machine, Metric};
pub use model::{CostError, Model};
pub use pricer::{Cost, Price, Pricer};
