//! Finds a cheap way to have a class at some place, and builds it.

mod build;
mod instances;
mod planner;

pub use build::{Builder, reasons_between};
pub use instances::Instances;
pub use planner::{Planner, Supply, Way};
