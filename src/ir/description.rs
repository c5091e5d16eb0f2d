//! What the validator must know of a function beyond what the optimizer knows.
//!
//! The texts here are only compared. They mean the same in any module that has the same named types.

use std::collections::BTreeMap;
use std::sync::Arc;

use index_vec::IndexVec;

use super::{ConstantId, Function, Support, Value};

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
    /// Some of that is about more than aliasing.
    pub has_unknown_metadata: bool,
    /// The text of the metadata in the signature.
    pub metadata: String,
    pub call: Option<CallDescription>,
    /// For a load or a store of an aggregate.
    pub layout: Option<Layout>,
    /// For a `byval` parameter, the bytes of its copy. For an `alloca`, those of one element.
    pub size: Option<u64>,
    /// For an `alloca` that is for nothing special.
    pub align: Option<u64>,
    /// For a branch, the properties of its loop that do more than advise.
    pub loop_properties: Vec<Metadata>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Callee {
    /// It is only declared, and may do all that its attributes allow.
    Unknown,
    Indirect,
    /// LLVM knows it by this name.
    Library(String),
    /// An intrinsic, assembly, a function with a body, or one that is not called as it is declared.
    #[default]
    Other,
}

#[derive(Clone, Debug, Default)]
pub struct CallDescription {
    /// Its signature, less `tail`, the promises that are modelled, and the attributes of values.
    pub shape: String,
    /// The worst among the attributes in the shape.
    pub support: Support,
    pub callee: Callee,
    pub is_tail: bool,
    pub is_speculatable: bool,
    /// For each argument that is `byval`, the bytes of its copy.
    pub copied_bytes: Vec<Option<u64>>,
    /// The tag of each operand bundle, and the number of its operands.
    pub bundles: Vec<(String, usize)>,
}

/// Where the scalars and vectors of an aggregate lie in memory.
#[derive(Clone, Debug)]
pub struct Layout {
    pub size: u64,
    pub offsets: Vec<u64>,
}

/// Some bytes from the start of a global.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    pub global: String,
    pub offset: i64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum InitialByte {
    Bits(u8),
    Undef,
    Poison,
    /// One byte of a pointer, counted from the least significant.
    Address(Address, u8),
}

/// A variable or a function that is sure to exist.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Global {
    /// Unless it is final, the linker may find a larger one.
    pub size: u64,
    pub has_final_size: bool,
    pub align: u64,
    /// The best alignment that LLVM may count on.
    pub most_align: u64,
    pub space: u8,
    pub pointer_bits: u32,
    pub is_constant: bool,
    /// It may share its address with another of the same contents.
    pub may_be_merged: bool,
    /// No analysis of the module could tell more of it than is told here.
    pub is_exact: bool,
    pub contents: Option<Vec<InitialByte>>,
}

#[derive(Clone, Debug, Default)]
pub struct ConstantDescription {
    pub text: String,
    /// It is the address of a function or a variable, and so never poison.
    pub is_global: bool,
    /// The address that it is, as a pointer or as an integer.
    pub address: Option<Address>,
    /// `undef` is spelled somewhere in it.
    pub holds_undef: bool,
}

/// A function with its description.
#[derive(Clone, Debug)]
pub struct Described {
    pub function: Function,
    /// Its type, calling convention, attributes and metadata, and the module's target and data layout.
    pub signature: String,
    /// The same without the promises that are modelled, and the worst among its other attributes.
    pub interface: (String, Support),
    /// A hash of all its text but its name, and of what it knows of its callees.
    pub fingerprint: [u8; 32],
    /// Something in it that is not understood, and might make any change wrong.
    pub unsupported: Option<String>,
    /// The body of each of the module's named types.
    pub named_types: Arc<BTreeMap<String, String>>,
    pub values: IndexVec<Value, ValueDescription>,
    pub constants: IndexVec<ConstantId, ConstantDescription>,
    /// Those that its constants lead to, by name.
    pub globals: BTreeMap<String, Arc<Global>>,
}

impl Described {
    /// Whether control is sure to go on after a call, unless the behaviour is undefined.
    pub fn call_returns(&self, call: Value) -> bool {
        let (own, caller) = (self.function.call_attributes(call), self.function.traits.attributes);
        (own.willreturn || caller.willreturn) && (own.nounwind || caller.nounwind)
    }
}
