//! What attributes and metadata say, for the optimizer and the validator alike.

use super::{AliasTags, Untouched};

/// How well the validator understands an attribute that both sides have, from best to worst.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Support {
    /// It is modelled, or has no bearing on behaviour.
    #[default]
    Exact,
    /// It may make a run undefined, but no run that refines a defined one.
    Partial,
    /// The same, unless the run accesses other memory.
    Footprint,
    Unknown,
}

/// The attributes and metadata of one parameter, argument or result.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ValueAttributes {
    pub noundef: bool,
    pub nonnull: bool,
    /// In bytes; zero says nothing.
    pub align: u64,
    pub dereferenceable: u64,
    /// The value is poison unless it lies in some half-open range, which may wrap, of each list.
    pub ranges: Vec<Vec<(u128, u128)>>,
    /// Those that say how the value is passed, such as `zeroext`, as LLVM prints them.
    pub abi: String,
    /// The attributes that are not modelled, as LLVM prints them.
    pub other: String,
    /// The worst among `other`.
    pub support: Support,
}

impl ValueAttributes {
    /// Whether undef or poison is undefined behaviour here.
    pub fn implies_noundef(&self) -> bool {
        self.noundef || self.dereferenceable > 0
    }

    pub fn make_poison(&self) -> bool {
        !self.ranges.is_empty() || self.nonnull || self.align > 0 || self.has("nofpclass")
    }

    /// A half-open range around all those of the first list, which come in order.
    pub fn range(&self) -> Option<(u128, u128)> {
        let list = self.ranges.first()?;
        Some((list.first()?.0, list.last()?.1))
    }

    /// Whether the register's upper bits are set already.
    pub fn is_extended(&self) -> bool {
        self.has("zeroext") || self.has("signext")
    }

    /// Whether `abi` or `other` has an attribute of this name.
    pub fn has(&self, name: &str) -> bool {
        [&self.abi, &self.other].iter().any(|all| all.split([' ', '(']).any(|word| word == name))
    }
}

/// The attributes and metadata of an instruction, or of a parameter as its `result`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct InstAttributes {
    pub result: ValueAttributes,
    /// For a call, one for each argument.
    pub operands: Vec<ValueAttributes>,
    /// It has metadata that holds only where the input ran it, such as `!tbaa`. A new load or store
    /// gets that metadata from its origin only if it is given the origin's attributes too.
    pub has_ub_implying_metadata: bool,
    /// Of a load or a store. They are among that metadata.
    pub tags: AliasTags,
    /// A load or a store with metadata that is not known to be harmless. It stays as it is.
    pub has_unknown_metadata: bool,
}

impl InstAttributes {
    /// Those of the operands, then those of the result.
    pub fn all(&self) -> impl Iterator<Item = &ValueAttributes> + Clone {
        self.operands.iter().chain([&self.result])
    }

    pub fn make_poison(&self) -> bool {
        self.all().any(ValueAttributes::make_poison)
    }

    /// Whether the instruction must lose them to run where it did not before.
    pub fn imply_ub(&self) -> bool {
        self.has_ub_implying_metadata || self.all().any(ValueAttributes::implies_noundef)
    }
}

/// What the attributes of a function or a call say of its behaviour.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FunctionAttributes {
    pub willreturn: bool,
    pub nounwind: bool,
    pub noreturn: bool,
    pub mustprogress: bool,
    pub convergent: bool,
    pub noduplicate: bool,
    pub nomerge: bool,
    pub returns_twice: bool,
    pub cold: bool,
    pub null_pointer_is_valid: bool,
    pub nofree: bool,
    pub nosync: bool,
    /// A sanitizer checks its accesses, so it may get none of other bytes.
    pub is_sanitized: bool,
    pub untouched: Untouched,
    /// The worst among all of them.
    pub support: Support,
}
