//! What LLVM's values and ops without effects mean, as terms.

pub mod float;
pub mod integer;
mod intrinsics;
mod lane;
mod ops;
mod pointer;
mod values;

pub use lane::{Lane, Lanes, OBJECT_BITS, UNDEF, blend};
pub use ops::Evaluation;
pub use values::Semantics;
