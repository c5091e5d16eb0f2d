//! A function as plain data: types, ops, blocks, dominators, loops, and what each op computes.

mod aliasing;
mod attributes;
mod cfg;
mod content;
mod description;
mod dominators;
mod editor;
pub mod eval;
mod flags;
pub mod float;
pub mod fold;
mod function;
mod intrinsics;
mod launch;
mod legality;
mod likeness;
mod limit;
mod op;
mod predicate;
pub mod slice;
mod tables;
mod tree;
mod types;
mod verify;

pub use aliasing::{AliasScope, AliasTags, Extent, TypeTag, Untouched, VariableAddress};
pub use attributes::{FunctionAttributes, InstAttributes, Support, ValueAttributes};
pub use cfg::{Cfg, MAX_LOOPS_CROSSED};
pub use description::{
    Address, CallDescription, Callee, ConstantDescription, Described, Global, InitialByte, Layout,
    Metadata, ValueDescription,
};
pub use dominators::immediate_dominators;
#[cfg(test)]
pub use editor::tests::{Rng, random_edit, random_function};
pub use editor::{
    BlockCopy, Change, Decision, Dispatch, Edge, Editor, Members, Merger, Point, Position,
    SsaUpdater, Step, Term, TermKind,
};
pub use flags::Flags;
pub use function::{
    Args, Block, BlockData, Branchless, CountThresholds, Function, Inst, Traits, Value,
};
pub use intrinsics::{Extremum, PureId, Rounding};
pub use launch::{Launch, SCHEDULER_ATTRIBUTE, STEERING_ATTRIBUTES, Steering, WAVES_ATTRIBUTE};
pub use legality::{Attributes, Legality};
pub use limit::Limit;
pub use op::{Access, Checked, ConstantId, EffectId, EffectOp, GepId, Op, Ordering, Path};
pub use predicate::Pred;
pub use tables::{Aggregate, Constant, Effect, EffectKind, GepShape, GepStep, PureOp, Tables};
pub use types::{FloatKind, Scalar, Type};
pub use verify::verify;

/// Declares a typed index into an `IndexVec`.
macro_rules! index_type {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub u32);

        impl $name {
            pub fn new(index: usize) -> Self {
                Self(index as u32)
            }

            #[allow(dead_code, reason = "some types only ever index their own vectors")]
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }

        impl index_vec::Idx for $name {
            fn from_usize(index: usize) -> Self {
                Self::new(index)
            }

            fn index(self) -> usize {
                $name::index(self)
            }
        }
    };
}
pub(crate) use index_type;
