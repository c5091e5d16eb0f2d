//! How much work each effort allows.

use super::focus::Neglect;
use crate::egraph::{Cuts, Fuel};
use crate::extract::Breadth;
use crate::ir::Limit;
use crate::passes::Freezes;
use crate::synth::Depth;
use crate::target::Search;

/// The instructions of a small and of a middling function, which can afford a longer search.
const SIZES: [u32; 2] = [24, 40];
/// A longer kernel is changed for its registers or not at all, and few of those come from a deep search.
const LONG_KERNEL: u32 = 200;
/// A longer kernel gets fewer steps of measured mode, in proportion.
const STEPPED_KERNEL: usize = 200;
const LEAST_SEARCHED_HEAT: f64 = 16.0;
/// The share of a large function's time that low and medium effort need not search. The second is too
/// small for the edits there to add up to what is worth their risk.
const NEGLECTED: [f64; 2] = [0.33, 0.09];
/// The ways that are priced for each value of a long kernel.
const THRIFTY_WAYS: usize = 2;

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

/// What one function gets.
#[derive(Clone, Copy)]
pub struct Allowance {
    pub rounds: u32,
    pub neglect: Option<Neglect>,
    pub fuel: Fuel,
    pub breadth: Breadth,
    /// The series of rounds that move freezes.
    pub pushes: &'static [Freezes],
    /// Whether the checks that trap are put to the prover.
    pub proves_checks: bool,
    /// Whether every test is put to the prover and not only the checks that trap.
    pub is_thorough: bool,
    /// The instructions of the function, added up over the gambles on its branches.
    pub gambles: Limit,
    /// Where rules are tried again as if no input were undef, if anywhere.
    pub adds_freezes: Option<Reach>,
    /// Whether synthesis takes on the values with few inputs even if it has no prover.
    pub synthesizes: bool,
    /// How far it searches if it has one.
    pub synthesis: Depth,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    /// Near selects and tests that read an input twice.
    Choices,
    Everywhere,
}

impl Effort {
    /// What a function gets if a profile says whether it is hot.
    pub(super) fn by_heat(self, is_hot: Option<bool>) -> Self {
        match (self, is_hot) {
            (Self::Medium, Some(true)) => Self::High,
            (Self::Medium, Some(false)) => Self::Low,
            (Self::High, Some(false)) => Self::Medium,
            _ => self,
        }
    }

    /// How many steps measured mode takes from a function's best body. With a `heat`, the function runs
    /// that many times as many instructions as a block must to be hot. Without, each is worth the same.
    pub fn search_steps(self, heat: Option<f64>) -> usize {
        let doublings = heat.map(|heat| (heat / LEAST_SEARCHED_HEAT).log2().clamp(0.0, 12.0));
        doublings
            .map_or([0, 0, 18][self as usize], |it| ([0.0, 0.5, 2.5][self as usize] * it) as usize)
    }

    /// The same for a function of this size whose registers count. It gets more if fewer of them would
    /// gain a wave or end a spill.
    pub fn register_steps(self, ir_instructions: usize, is_limited: bool) -> usize {
        let (least, most) = match (self, is_limited) {
            (Self::Low, _) | (Self::Medium, false) => (0, 0),
            (Self::Medium, true) => (2, 8),
            (Self::High, false) => (0, 24),
            (Self::High, true) => (4, 40),
        };
        (most * STEPPED_KERNEL / ir_instructions.max(1)).clamp(least, most)
    }

    /// How many candidates measured mode makes beside the first.
    pub(super) fn candidates(self, search: Search) -> usize {
        search.candidates * [0, 2, 4][self as usize]
    }

    pub(super) fn allowance(
        self,
        ir_instructions: u32,
        search: Search,
        is_greedy: bool,
    ) -> Allowance {
        let (sweeps, ways) = [(1, 2), (1, 4), (2, 10)][self as usize];
        let size = SIZES.iter().filter(|&&most| ir_instructions > most).count();
        let is_large = size == SIZES.len();
        let is_thrifty =
            search.is_for_registers && ir_instructions > LONG_KERNEL && self != Self::High;
        let (rounds, iterations, detours, base_nodes, growth, depth) = match (self, size) {
            (Self::Low, _) if is_large && search.is_for_registers => (1, 3, 0, 300, 1, 2),
            (Self::Low, 0) => (1, 2, 2, 300, 2, 2),
            (Self::Low, _) => (1, 2, 1, 300, 2, 2),
            (Self::Medium, _) if is_thrifty => (1, 3, 1, 500, 2, 2),
            (Self::Medium, 0) => (3, 4, 3, 1000, 3, 3),
            (Self::Medium, 1) => (3, 4, 2, 500, 3, 3),
            (Self::Medium, _) => (3, 3, 1, 1000, 3, 3),
            (Self::High, 0) => (6, 7, 6, 5000, 8, 4),
            (Self::High, 1) => (6, 5, 3, 1500, 4, 4),
            (Self::High, _) => (4, 4, 2, 1500, 3, 4),
        };
        // Greedily, no rule sees another's result before extraction has kept it.
        let (rounds, iterations) = if is_greedy { (4 * rounds, 1) } else { (rounds, iterations) };
        Allowance {
            rounds,
            neglect: match self {
                Self::Low if is_large => Some(Neglect { share: NEGLECTED[0], forgoes_gains: true }),
                Self::Medium if is_large => {
                    Some(Neglect { share: NEGLECTED[1], forgoes_gains: false })
                }
                _ => None,
            },
            fuel: Fuel {
                iterations,
                detours,
                base_nodes,
                growth,
                depth,
                revisits_selects: !is_thrifty,
                ignores_undef: false,
                is_regional: is_large && self != Self::High,
                cuts: Cuts::USUAL,
            },
            breadth: Breadth {
                sweeps,
                ways: if is_thrifty { THRIFTY_WAYS } else { ways },
                pushes_freezes: false,
            },
            pushes: match is_large {
                true if self == Self::Low => &[],
                true => &[Freezes::PushFreely],
                false => &[Freezes::Push, Freezes::PushFreely],
            },
            proves_checks: !is_large || self != Self::Low,
            is_thorough: self == Self::High || (self == Self::Medium && !is_large),
            gambles: Limit::new("gambles", [0, 40, 600][self as usize]),
            synthesizes: self == Self::High,
            synthesis: if is_large || self == Self::Low { Depth::Quick } else { Depth::Deep },
            adds_freezes: match self {
                _ if !is_large => Some(Reach::Everywhere),
                Self::High => Some(Reach::Everywhere),
                Self::Medium if !search.is_for_registers => Some(Reach::Choices),
                _ => None,
            },
        }
    }
}
