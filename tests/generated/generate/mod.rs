//! Random well-typed functions, as the text of one `define @f`.

mod addresses;
mod builder;
mod control;
mod effectful;
mod effects;
mod expression;
mod floats;
mod graph;
mod guarded;
mod jumps;
mod lanes;
mod loops;
mod machine_like;
mod patterns;
mod places;
mod relations;
mod structure;

pub use control::function;
pub use effectful::function_with_effects;
pub use graph::control_flow_graph;
pub use guarded::guarded_function;
pub use machine_like::{costly_choice, idiom, straight_function};
pub use relations::relational_function;
