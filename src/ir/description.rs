//! What the validator must know of a function, and the optimizer need not.
//!
//! The texts here are only compared. They mean the same in any module.

use super::{Function, Value};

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
    /// Every other attribute.
    pub other: String,
}

/// What the attributes of a function or a call say of its behaviour.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Conduct {
    /// It has a `memory` attribute.
    pub limits_memory: bool,
    pub always_returns: bool,
    pub never_returns: bool,
}

#[derive(Clone, Debug, Default)]
pub struct ValueDescription {
    /// Empty if it has none.
    pub name: String,
    /// For an effect, all that tells it from another but its operands and its result's type.
    pub signature: String,
    pub result: Promises,
    /// For a call, one for each argument.
    pub operands: Vec<Promises>,
    /// The alignment of a load or a store.
    pub align: u64,
    pub volatile: bool,
    pub conduct: Conduct,
    /// A call of a declared function that LLVM gives no meaning of its own.
    pub calls_external: bool,
    /// A branch whose loop is promised to end.
    pub must_progress: bool,
}

#[derive(Clone, Debug, Default)]
pub struct ConstantDescription {
    pub text: String,
    /// It is the address of a function or a variable, and so never poison.
    pub is_global: bool,
    pub is_function: bool,
    /// For a global variable that may hold anything, its size.
    pub size: Option<u64>,
}

/// A function with its description.
#[derive(Clone, Debug)]
pub struct Described {
    pub function: Function,
    /// Its type, calling convention and attributes, and the module's data layout.
    pub signature: String,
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
}
