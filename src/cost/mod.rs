//! What a function will cost once the back end has compiled it.

mod calls;
mod cpu;
mod frequency;
mod immediates;
mod model;
mod pricer;

pub use model::{CostError, Model};
pub use pricer::{Cost, Price, Pricer};
