//! The priced transaction: every edit is made in one editor, priced, and kept or undone.

mod judge;
mod paths;
mod prices;
#[cfg(test)]
mod tests;
mod transaction;
mod trial;

pub use judge::{Bar, Judge, Style};
pub use prices::FEW_USES;
pub use transaction::{Mark, Transaction};
pub use trial::{Fate, Trial};
