//! An interpreter that knows poison and undefined behaviour, which a processor does not.
//! It reads the text of generated functions, before and after, and shares no code with eggopt.

mod lanes;
mod machine;
mod possible;
mod syntax;
mod types;

pub use machine::{
    BUFFER_BYTES, Counts, Input, Outcome, allowed_outcomes, count, has_one_path, sample_outcome,
};
pub use possible::Possible;
pub use syntax::Function;
pub use types::{Lane, Lanes, Type, mask};
