//! Machine code as LLVM's own back end makes it.

mod assembly;
mod back_end;
mod dialect;
mod resources;

pub use assembly::{Compiled, Counts, Listing};
pub use back_end::{BackEnd, BackEndError, COMPILE_COMMAND, Compiler, serve};
