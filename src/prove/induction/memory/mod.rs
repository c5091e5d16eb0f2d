//! Memory in the induction. A plain load is no event, and a plain store need not have a partner.
//!
//! The proof keeps this invariant: **at each matched event, a byte of the target's memory refines the
//! source's, unless the source wrote it last by a lone store that is still open.** A store is *lone*
//! if it has no partner, and *open* until it is overwritten, dies, or is made up for by the target.
//!
//! - `contents` gives each load of the source a term: what an earlier access has shown of the bytes, or
//!   else a variable for them. This depends on the source alone. `trips` follows those bytes round loops.
//! - `loads` gives each load of the target the term of a load of the source that sees the same bytes.
//! - `vouch` shows that an access of the target is defined, mostly since the source is sure to make one like it.
//! - `stores` shows that lone stores keep the invariant, and that nothing reads what an open one wrote.
//!
//! Only accesses of the source are ever told apart by their metadata, and only where both run. A false
//! claim of that metadata is then undefined behaviour of the source.

mod accesses;
mod address;
mod alias;
mod contents;
mod loads;
mod objects;
mod stores;
mod tables;
mod trips;
mod variance;
mod vouch;

pub use accesses::{Accesses, Request};
pub use contents::{Assumptions, Contents};
pub use loads::Loaded;
pub use tables::entry_of_table;
