//! Experiments on cost models: how well one predicts the back end, and which weights serve best.

pub mod accuracy;
mod cache;
pub mod changes;
mod error;
mod evaluator;
mod fit;
pub mod listings;

pub mod pages;
mod parameters;
mod regression;
mod search;
mod statistics;
pub mod sweep;
mod tuned;

pub use cache::Cache;
pub use error::Error;
pub use evaluator::{Evaluator, Score};
pub use fit::{TuneOptions, tune};

pub use tuned::{Step, Tuned};
