//! What a function will cost once the back end has compiled it.

mod calls;
mod cpu;
mod file;
mod frequency;
pub mod gpu;
mod immediates;
mod keys;
mod machine;
mod model;
mod pricer;
mod unique;

pub use file::CostError;
pub use keys::{Costs, Setting, parse_value};
pub use machine::{Machine, Metric};
pub use model::{MAX_WEIGHT, Model};
pub use pricer::{Cost, Price, Pricer, Survey};
