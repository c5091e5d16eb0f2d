//! An interpreter that knows poison and undefined behaviour, which a processor does not.
//! It reads the text of generated functions, before and after, and shares no code with eggopt.

mod access;
mod claims;
mod lanes;
mod machine;
mod memory;
mod outcome;
mod possible;
mod syntax;
mod types;
mod world;

pub use machine::{Counts, allowed_outcomes, count, has_one_path, sample_outcome};
pub use memory::{Byte, NULL_INPUT, SHARED_BYTES};
pub use outcome::{Ending, Input, Outcome};
pub use possible::Possible;
pub use syntax::{Function, Marks};
pub use types::{Lane, Type, mask};
pub use world::{GLOBALS, WORLD, declarations};
