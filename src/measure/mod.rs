//! Machine code as LLVM's own back end makes it.

pub mod acceptance;
mod assembly;
mod back_end;
mod cells;
mod counts;
mod dialect;
mod encoding;

mod syntax;

pub use assembly::{Listing, mnemonic};
pub use back_end::{BackEnd, BackEndError, COMPILE_COMMAND, Compiler, serve};
pub use cells::{KEY_TITLES, count_titles, key_cells, measured_cells};
pub use counts::{Counts, Delta, difference, gain, headline_metrics, rounded};
