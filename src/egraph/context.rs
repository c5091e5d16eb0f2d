//! What each step of a saturation is given, and the offers that it hands back.

use std::cell::OnceCell;

use egg::Id;
use index_vec::IndexVec;

use super::{Fuel, Part, Reason, RuleIndex};
use crate::analysis::Memory;
use crate::ir::{Editor, Value};

/// The class of each value. One has none outside the part, or if it is no e-node and none reads it.
pub type ValueClasses = IndexVec<Value, Option<Id>>;

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub editor: &'a Editor,
    pub part: &'a Part,
    pub classes: &'a ValueClasses,
    pub index: &'a RuleIndex,
    pub fuel: Fuel,
    /// Most saturations never ask.
    pub memory: &'a OnceCell<Memory>,
}

/// `class` may replace `value`, or only its `operand`. It may not replace their class elsewhere.
#[derive(Clone, Copy, Debug)]
pub struct Offer {
    pub value: Value,
    pub operand: Option<usize>,
    pub class: Id,
    pub reason: Reason,
}

/// Float arithmetic may give another NaN each time, so its users see it as a leaf. A *tree* is a second
/// term for an instruction, in which such ops are nodes as long as nothing else reads them.
/// Its forms may replace that instruction for all its users at once.
#[derive(Clone, Debug)]
pub struct Tree {
    pub class: Id,
    /// The instructions that it looks into, besides its root.
    pub inner: Vec<Value>,
}
