//! The predicates of `icmp`.

/// An integer comparison.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Pred {
    Eq,
    Ne,
    Ult,
    Ule,
    Ugt,
    Uge,
    Slt,
    Sle,
    Sgt,
    Sge,
}

impl Pred {
    pub const ALL: [Self; 10] = {
        use Pred::*;
        [Eq, Ne, Ult, Ule, Ugt, Uge, Slt, Sle, Sgt, Sge]
    };
    /// The predicate that holds exactly when this one does not.
    pub fn inverse(self) -> Self {
        use Pred::*;
        [Ne, Eq, Uge, Ugt, Ule, Ult, Sge, Sgt, Sle, Slt][self as usize]
    }

    /// The predicate that gives the same answer with the operands exchanged.
    pub fn swapped(self) -> Self {
        use Pred::*;
        [Eq, Ne, Ugt, Uge, Ult, Ule, Sgt, Sge, Slt, Sle][self as usize]
    }

    pub fn is_equality(self) -> bool {
        matches!(self, Self::Eq | Self::Ne)
    }

    pub fn is_signed(self) -> bool {
        self >= Self::Slt
    }

    pub fn is_greater(self) -> bool {
        matches!(self, Self::Ugt | Self::Uge | Self::Sgt | Self::Sge)
    }

    pub fn holds_when_equal(self) -> bool {
        matches!(self, Self::Eq | Self::Ule | Self::Uge | Self::Sle | Self::Sge)
    }
}
