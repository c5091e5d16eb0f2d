//! Machine code as LLVM's own back end makes it.

mod assembly;
mod back_end;
mod counts;
mod dialect;
mod resources;

pub use assembly::Listing;
pub use back_end::{BackEnd, BackEndError, COMPILE_COMMAND, Compiler, serve};
pub use counts::{Counts, Delta, difference, headline_metrics};
