//! The rule language: reading, type-checking and compiling rule files.

mod builtin;
mod compile;
mod expand;
mod hints;
mod reader;
mod rule;
mod set;
mod shapes;
mod shipped;
pub mod spelling;
mod typing;
mod widths;

pub use builtin::{Builtin, RuleId};
pub use rule::{
    Condition, Direction, Domain, FORMATS, LANE_COUNTS, Literal, Rule, Term, TermKind, TypeRule,
    TypeVar, Var, VarInfo, format_of,
};
pub use set::{RuleError, RuleSet};
pub use widths::Widths;
