//! What the validator must know of a function, and the optimizer need not.
//!
//! The texts here are only compared. They mean the same in any module that has the same named types.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Function, Value};

/// How far the validator understands an attribute that both sides have, from best to worst.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Grasp {
    /// It is modelled, or has no bearing on behaviour.
    #[default]
    Exact,
    /// It may make a run undefined, but no run that refines a defined one.
    Partial,
    /// The same, unless the run accesses other memory.
    Footprint,
    Unknown,
}

/// What attributes and metadata promise of one parameter, operand or result.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Promises {
    pub noundef: bool,
    pub nonnull: bool,
    /// In bytes; zero promises nothing.
    pub align: u64,
    pub dereferenceable: u64,
    /// The value lies in some half-open range, which may wrap, of each list.
    pub ranges: Vec<Vec<(u128, u128)>>,
    /// How the value is passed: `zeroext` and the like.
    pub passing: String,
    /// Every other attribute, and all other metadata that does more than advise.
    pub other: String,
    /// The worst among `other`.
    pub grasp: Grasp,
}

impl Promises {
    /// Whether undef or poison is undefined behaviour here.
    pub fn demands_value(&self) -> bool {
        self.noundef || self.dereferenceable > 0
    }

    /// Whether it has an attribute that is not modelled, by its name.
    pub fn has(&self, name: &str) -> bool {
        self.other.split([' ', '(']).any(|word| word == name)
    }
}

/// What the attributes of a function or a call say of its behaviour.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Conduct {
    pub will_return: bool,
    pub never_unwinds: bool,
    pub never_returns: bool,
    pub must_progress: bool,
    /// The worst among them. For a call it is exact only if the callee may do anything at all.
    pub grasp: Grasp,
}

/// Metadata as text, and the distinct nodes in it, which are told apart by more than their text.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Metadata {
    pub text: String,
    /// Numbered in the order in which the function first mentions them.
    pub identities: Vec<u32>,
}

impl Metadata {
    /// Whether it is the promise that a loop ends or has effects.
    pub fn is_must_progress(&self) -> bool {
        self.text.contains("\"llvm.loop.mustprogress\"") && self.text.matches('"').count() == 2
    }
}

#[derive(Clone, Debug, Default)]
pub struct ValueDescription {
    /// Empty if it has none.
    pub name: String,
    /// For an effect, all that tells it from another but its operands and the promises that are modelled.
    pub signature: String,
    /// Those of all the metadata in the signature.
    pub identities: Vec<u32>,
    pub result: Promises,
    /// For a call, one for each argument.
    pub operands: Vec<Promises>,
    /// The alignment of a load or a store.
    pub align: u64,
    pub volatile: bool,
    pub conduct: Conduct,
    /// For a branch, the properties of its loop that do more than advise.
    pub loop_promises: Vec<Metadata>,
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
    /// Something in it on which the meaning of any change might rest, and that is not understood.
    pub obscurity: Option<String>,
    /// The body of each of the module's named types.
    pub named_types: Arc<BTreeMap<String, String>>,
    pub conduct: Conduct,
    pub big_endian: bool,
    /// Address space 0 has no object at address 0.
    pub null_is_invalid: bool,
    /// Float ops may take a denormal for zero.
    pub may_flush_denormals: bool,
    pub result: Promises,
    /// One for each of `Function::values`.
    pub values: Vec<ValueDescription>,
    /// One for each of `Tables::constants`.
    pub constants: Vec<ConstantDescription>,
}

impl Described {
    pub fn about(&self, value: Value) -> &ValueDescription {
        &self.values[value.index()]
    }

    /// Whether control is sure to go on after a call, unless the behaviour is undefined.
    pub fn comes_back(&self, call: Value) -> bool {
        let (own, whole) = (self.about(call).conduct, self.conduct);
        (own.will_return || whole.will_return) && (own.never_unwinds || whole.never_unwinds)
    }
}
