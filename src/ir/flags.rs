//! The flags of instructions.

bitflags::bitflags! {
    /// Promises on an instruction. Dropping any of them refines it.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
    pub struct Flags: u16 {
        const NUW = 1;
        /// On a GEP, `nusw`.
        const NSW = 1 << 1;
        const EXACT = 1 << 2;
        const DISJOINT = 1 << 3;
        const NNEG = 1 << 4;
        const SAMESIGN = 1 << 5;
        const INBOUNDS = 1 << 6;
        /// The immediate argument of `ctlz`, `cttz` (zero is poison) and `abs` (so is the minimum).
        const EDGE_POISON = 1 << 7;
        // The fast-math flags are in the order of LLVM's C API.
        const REASSOC = 1 << 8;
        const NNAN = 1 << 9;
        const NINF = 1 << 10;
        const NSZ = 1 << 11;
        const ARCP = 1 << 12;
        const CONTRACT = 1 << 13;
        const AFN = 1 << 14;
    }
}

impl Flags {
    pub const NONE: Self = Self::empty();
    pub const FAST_MATH: Self = Self::from_bits_retain(0x7f00);

    /// Those that allow another result than IEEE's, in ways that are left open.
    pub const LOOSE: Self = Self::REASSOC.union(Self::ARCP).union(Self::CONTRACT).union(Self::AFN);

    pub fn make_poison(self) -> bool {
        self.intersects(!Self::FAST_MATH | Self::NNAN | Self::NINF)
    }
}
