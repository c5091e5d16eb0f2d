//! How much work one saturation may do.

/// The limits of one saturation. None is a clock, so results do not depend on the machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fuel {
    pub iterations: u32,
    /// The graph may grow to `base_nodes + growth * (its size at the start)`.
    pub base_nodes: usize,
    pub growth: usize,
    /// How many detours, which are rewrites that do not simplify, may follow each other.
    pub detours: u8,
    /// How many ops deep specializing rebuilds.
    pub depth: u32,
    /// Whether a select is specialized again as its operands change, and after a detour.
    pub revisits_selects: bool,
    /// Whether the facts take inputs not to be undef although they may be. Extraction then ties the
    /// reads of each input together, which it cannot do for a phi and what that is computed from.
    pub ignores_undef: bool,
    /// Whether a graph with a focus holds only the region around that.
    pub is_regional: bool,
    pub cuts: Cuts,
}

/// How a function is cut, whatever the number of threads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cuts {
    /// So many instructions stay whole.
    pub above: usize,
    /// The least size of a part.
    pub size: usize,
    /// How many ops deep a part looks into the values that it reads from earlier ones.
    pub overlap: usize,
}

impl Cuts {
    /// What stays whole takes a fraction of a second.
    pub const USUAL: Self = Self { above: 8192, size: 1024, overlap: 8 };
    /// For chaos mode, so that small functions test the cuts.
    pub const TINY: Self = Self { above: 0, size: 5, overlap: 2 };
}
