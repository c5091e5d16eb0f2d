//! What the input says of memory: which accesses are apart, what calls touch, and how large objects are.

use std::sync::Arc;

use super::ConstantId;

/// The `!tbaa` of an access. Types are numbered within their function.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TypeTag {
    /// Each type around the bytes with their offset in it, from the outermost struct to the root.
    pub path: Vec<(u32, u64)>,
    /// The type that is accessed.
    pub accessed: u32,
}

/// One of the scopes of `!alias.scope` and `!noalias`, numbered within its function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AliasScope {
    pub domain: u32,
    pub number: u32,
}

/// The metadata of a load or a store that sets it apart from others.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AliasTags {
    pub tbaa: Option<Arc<TypeTag>>,
    pub scopes: Option<Arc<[AliasScope]>>,
    pub noalias: Option<Arc<[AliasScope]>>,
    /// `!invariant.load`: the bytes are the same wherever they can be read.
    pub is_invariant: bool,
}

bitflags::bitflags! {
    /// What `memory(...)` rules out for a function or a call.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Untouched: u8 {
        const ARGUMENT_READS = 1;
        const ARGUMENT_WRITES = 1 << 1;
        /// Of all else that the caller can reach, `errno` included.
        const OTHER_READS = 1 << 2;
        const OTHER_WRITES = 1 << 3;
        /// Of memory that the caller cannot reach.
        const HIDDEN_READS = 1 << 4;
        const HIDDEN_WRITES = 1 << 5;
    }
}

impl Untouched {
    pub const READS: Self = Self::from_bits_retain(0b01_0101);
    pub const WRITES: Self = Self::from_bits_retain(0b10_1010);
}

/// The bytes of an `alloca` or a variable that are sure to exist.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Extent {
    pub size: u64,
    /// Zero says nothing.
    pub align: u64,
}

/// A constant that points into a global variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct VariableAddress {
    /// The address of the variable itself.
    pub variable: ConstantId,
    pub offset: i64,
    pub extent: Extent,
    /// Nothing writes to the variable.
    pub is_constant: bool,
}
