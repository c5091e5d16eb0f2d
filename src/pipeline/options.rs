//! What users can ask for, and the limits that follow from it.

use std::path::PathBuf;

use crate::egraph::Fuel;
use crate::extract::Breadth;

/// How much work is spent on each function.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    clap::ValueEnum,
    serde::Serialize,
    serde::Deserialize,
)]
#[non_exhaustive]
pub enum Effort {
    /// One short round.
    Low,
    /// Most of the gain, for little time.
    #[default]
    Medium,
    /// Larger e-graphs, more rounds and a wider search.
    High,
}

/// When the CFG is restructured after extraction.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    clap::ValueEnum,
    serde::Serialize,
    serde::Deserialize,
)]
#[non_exhaustive]
pub enum Restructure {
    /// Where a GPU cost model says that it saves registers.
    #[default]
    Auto,
    /// Into a fully structured CFG.
    Always,
    /// Not at all.
    Never,
}

/// The settings of an [`Optimizer`](crate::Optimizer). Start from the default and set fields.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct Options {
    /// How much work is spent on each function.
    pub effort: Effort,
    /// A regular expression. Functions in whose names it does not match are left alone.
    pub function: Option<String>,
    /// Rule files, or folders of them, to use beside the embedded rules.
    pub rules: Vec<PathBuf>,
    /// Rules and families of rules to switch off.
    pub disable: Vec<String>,
    /// A built-in cost model's name or a cost file's path. By default each module's triple decides.
    pub costs: Option<PathBuf>,
    /// Replaces each module's triple.
    pub triple: Option<String>,
    /// The CPU whose limits count. By default each function's `target-cpu`.
    pub cpu: Option<String>,
    /// When the CFG is restructured.
    pub restructure: Restructure,
    /// Treats every value without `noundef` as one that may be undef.
    pub strict_undef: bool,
    /// Validates each changed function with Z3, and keeps the input's body unless that proves it.
    pub verify: Option<super::Verify>,
    /// Turns on measured mode, with the path of an `eggopt` executable to compile in.
    pub measure: Option<PathBuf>,
    /// The libLLVM to load. Only the first that a process loads counts.
    pub llvm: Option<PathBuf>,
    /// For comparison: applies one rule at a time, and keeps its result only if that pays at once.
    pub greedy: bool,
    /// For testing rules: extracts random legal choices, with this seed, in place of the cheapest.
    pub chaos: Option<u64>,
}

/// A function of up to this many instructions can afford a longer search.
const FEW_INSTRUCTIONS: u32 = 40;

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub rounds: u32,
    /// For a function of few instructions, and for any other.
    fuels: [Fuel; 2],
    pub breadth: Breadth,
    /// How many candidates measured mode makes beside the first.
    pub variants: usize,
}

impl Limits {
    pub fn fuel(self, ir_instructions: u32) -> Fuel {
        self.fuels[usize::from(ir_instructions > FEW_INSTRUCTIONS)]
    }

    /// No rule sees another's result before extraction has kept it.
    pub fn greedy(self) -> Self {
        let fuels = self.fuels.map(|fuel| Fuel { iterations: 1, ..fuel });
        Self { rounds: 4 * self.rounds, fuels, ..self }
    }

    /// The other candidates differ in what they choose, so they need no longer search.
    pub fn for_variants(self, rounds: u32) -> Self {
        Self { rounds: self.rounds.min(rounds), variants: self.variants, ..Effort::Medium.limits() }
    }
}

impl Effort {
    pub(crate) fn limits(self) -> Limits {
        let fuel = |iterations, detours, base_nodes, growth, depth| Fuel {
            iterations,
            detours,
            base_nodes,
            growth,
            depth,
        };
        let (rounds, fuels, passes, ways, variants) = match self {
            Self::Low => (1, [fuel(2, 2, 300, 2, 2), fuel(2, 1, 300, 2, 2)], 1, 2, 0),
            Self::Medium => (3, [fuel(4, 3, 1000, 3, 3), fuel(4, 1, 1000, 3, 3)], 1, 4, 2),
            Self::High => (6, [fuel(7, 6, 5000, 8, 4), fuel(5, 2, 1500, 4, 4)], 2, 10, 5),
        };
        Limits { rounds, fuels, breadth: Breadth { passes, ways, pushes_freezes: false }, variants }
    }
}
