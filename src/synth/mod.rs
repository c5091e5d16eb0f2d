//! Synthesis: guesses a cheaper equal of a value from how it behaves, and has the guess proved.
//!
//! A value is cut out of its function with the conditions that hold where it is read, and is evaluated
//! on a few hundred inputs. Small expressions of the values in scope are then fitted to those results.
//! Nothing that the search does bears on correctness. That rests on the cut, on the claim that a guess
//! makes, on its proof, and on building it as it was claimed.

mod bank;
mod build;
mod conditions;
mod context;
mod cut;
mod cutter;
mod decompose;
mod evaluate;
mod exhaustive;
mod fit;
mod form;
mod guards;
mod guess;
mod lanes;
mod operations;
mod problem;
mod rng;
mod samples;
mod search;
mod steer;
mod synthesizer;

pub use cut::Cut;
pub use cutter::{Extent, Scope, Site};
pub use guess::Guess;
pub use problem::Depth;
pub use rng::Rng;
pub use synthesizer::{Miss, Prover, Synthesized, Synthesizer};
