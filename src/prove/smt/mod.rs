//! Bit-vector terms, and the solver that decides them.

mod bdd;
mod blast;
mod cases;
mod clock;
mod fold;
mod inverse;
mod linear;
mod print;
mod process;
mod simplify;
mod solver;
mod term;
mod witness;

pub use cases::Cases;
pub use clock::Stopwatch;
pub use fold::fold;
pub use print::{Precision, Query};
pub use solver::{Answer, Solver, SolverError};
pub use term::{FloatOp, Kind, Node, Term, Terms, ones, signed};
pub use witness::Witnesses;
