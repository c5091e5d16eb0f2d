//! Proves linear relations among integers and pointers, from the conditions that dominate a place,
//! from how the values are computed, and by induction over loops.
//!
//! Proofs speak of one imagined run in which every value has bits: an op that would give poison
//! wraps, and each undef is some fixed number. Every value of the real run is poison or may be its
//! imagined one, and the two runs take the same branches. So:
//!
//! - flags and facts count only for a value that a branch, or the claim itself, shows not to be poison;
//! - a test that is proved may become a constant even if it reads undef, but a value may become
//!   another only if neither is undef.

mod arithmetic;
mod conditions;
mod fourier_motzkin;
mod guess;
mod linear;
mod logic;
mod problem;
mod prover;
mod relation;

pub use conditions::is_number;
pub use prover::{Claim, Prover};
pub use relation::{Relation, Sign};
