//! What the validator must know of a function beyond what the optimizer knows.
//!
//! The texts here are only compared. They mean the same in any module that has the same named types.

use std::collections::BTreeMap;
use std::sync::Arc;

use index_vec::IndexVec;

use super::{ConstantId, Function, Value};

/// Metadata as text, and the distinct nodes in it, which are told apart by more than their text.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Metadata {
    pub text: String,
    /// Numbered in the order in which the function first mentions them.
    pub identities: Vec<u32>,
}

impl Metadata {
    /// Whether it is `llvm.loop.mustprogress` alone: the loop ends or has effects.
    pub fn is_must_progress(&self) -> bool {
        self.text.contains("\"llvm.loop.mustprogress\"") && self.text.matches('"').count() == 2
    }
}

#[derive(Clone, Debug, Default)]
pub struct ValueDescription {
    /// Empty if it has none.
    pub name: String,
    /// For an effect, all that tells it from another but its operands and the attributes that are modelled.
    pub signature: String,
    /// Those of all the metadata in the signature.
    pub identities: Vec<u32>,
    /// What is attached of that metadata, by its kind.
    pub attachments: Vec<(String, Metadata)>,
    /// Some of that metadata is attached to the effect.
    pub has_unmodelled_metadata: bool,
    /// A plain call of a declared function that may do anything at all.
    pub calls_unknown_function: bool,
    /// For a branch, the properties of its loop that do more than advise.
    pub loop_properties: Vec<Metadata>,
}

#[derive(Clone, Debug, Default)]
pub struct ConstantDescription {
    pub text: String,
    /// It is the address of a function or a variable, and so never poison.
    pub is_global: bool,
    /// For a global that is sure to have an address of its own, the bytes there, which may hold anything.
    pub size: Option<u64>,
    /// `undef` is spelled somewhere in it.
    pub holds_undef: bool,
}

/// A function with its description.
#[derive(Clone, Debug)]
pub struct Described {
    pub function: Function,
    /// Its type, calling convention, attributes and metadata, and the module's target and data layout.
    pub signature: String,
    /// A hash of all its text but its name, and of what it knows of its callees.
    pub fingerprint: [u8; 32],
    /// Something in it that is not understood, and might make any change wrong.
    pub unsupported: Option<String>,
    /// The body of each of the module's named types.
    pub named_types: Arc<BTreeMap<String, String>>,
    pub values: IndexVec<Value, ValueDescription>,
    pub constants: IndexVec<ConstantId, ConstantDescription>,
}

impl Described {
    /// Whether control is sure to go on after a call, unless the behaviour is undefined.
    pub fn call_returns(&self, call: Value) -> bool {
        let (own, caller) = (self.function.call_attributes(call), self.function.traits.attributes);
        (own.willreturn || caller.willreturn) && (own.nounwind || caller.nounwind)
    }
}
