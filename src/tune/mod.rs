//! Experiments on cost models: how well one predicts the back end, and which weights serve best.

pub mod accuracy;
pub mod changes;
mod fit;
mod knobs;
mod lab;
mod objective;
pub mod pages;
mod regression;
mod statistics;
mod store;
pub mod sweep;
mod tuned;

pub use fit::{Plan, tune};
pub use knobs::flat_settings;
pub use lab::{Lab, Score};
pub use objective::Objective;
pub use store::Store;
pub use tuned::{Step, Tuned};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Output(#[from] crate::files::FileError),
    #[error(transparent)]
    Pipeline(#[from] crate::driver::ErrorKind),
    #[error("{file}: error: {cause}")]
    Store { file: String, cause: String },
    /// What was asked for cannot be done with this corpus or this model.
    #[error("{0}")]
    Request(String),
}
