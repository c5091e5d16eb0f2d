//! Why an experiment on cost models cannot go on.

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Output(#[from] crate::files::FileError),
    #[error(transparent)]
    Pipeline(#[from] crate::driver::DriverError),
    #[error("{file}: error: {cause}")]
    Cache { file: String, cause: String },
    /// What was asked for cannot be done with this corpus or this model.
    #[error("{0}")]
    Request(String),
}
