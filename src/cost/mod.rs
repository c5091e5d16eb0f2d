//! What a function will cost once the back end has compiled it: cost files, and the interface
//! behind which a target prices its instructions.

mod encoding;
mod file;
mod gpu;
mod keys;
mod machine;
mod model;
mod objective;
mod price;
mod pricer;
mod sections;
mod unique;
mod weights;

pub use file::CostError;
pub use gpu::{Cpu, Gpu, OccupancyStep};
pub use keys::{Costs, Setting, parse_value};
pub use machine::{Factors, Machine, Metric};
pub use model::{Immediates, Model};
pub use objective::{Goal, Objective};
pub use price::{Charge, Cost, Pressure, Price, in_instructions, price_of};
pub use pricer::{Pricer, Selection, TargetCosts};
pub use sections::MAX_WEIGHT;
