//! How much work each effort allows.

use super::Effort;
use crate::egraph::Fuel;
use crate::extract::Breadth;

/// The instructions of a small and of a middling function, which can afford a longer search.
const SIZES: [u32; 2] = [24, 40];
/// A longer kernel is changed for its registers or not at all, and few of those come from a deep search.
const LONG_KERNEL: u32 = 200;
/// The ways that are priced for each value of such a kernel.
const THRIFTY_WAYS: usize = 2;

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    effort: Effort,
    is_gpu: bool,
    is_greedy: bool,
    max_rounds: u32,
    breadth: Breadth,
    /// How many candidates measured mode makes beside the first.
    pub variants: usize,
}

/// What one function gets.
#[derive(Clone, Copy)]
pub struct Allowance {
    pub rounds: u32,
    pub fuel: Fuel,
    pub breadth: Breadth,
    /// Whether freezes are also pushed only as far as that takes no more instructions.
    pub pushes_freezes_twice: bool,
    /// Where rules are tried again as if no input were undef, if anywhere.
    pub adds_freezes: Option<Reach>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    /// Near selects and tests that read an input twice.
    Choices,
    Everywhere,
}

impl Limits {
    pub fn new(effort: Effort, is_gpu: bool, is_greedy: bool) -> Self {
        let (passes, ways, variants) = match effort {
            Effort::Low => (1, 2, 0),
            Effort::Medium => (1, 4, 2),
            Effort::High => (2, 10, 4),
        };
        let breadth = Breadth { passes, ways, pushes_freezes: false };
        Self { effort, is_gpu, is_greedy, max_rounds: u32::MAX, breadth, variants }
    }

    /// The other candidates differ in what they choose, so they need no longer search.
    pub fn for_variants(self, max_rounds: u32) -> Self {
        Self {
            max_rounds,
            variants: self.variants,
            ..Self::new(Effort::Medium, self.is_gpu, false)
        }
    }

    pub fn allowance(self, ir_instructions: u32) -> Allowance {
        let size = SIZES.iter().filter(|&&most| ir_instructions > most).count();
        let is_large = size == SIZES.len();
        let is_thrifty =
            self.is_gpu && ir_instructions > LONG_KERNEL && self.effort != Effort::High;
        let (rounds, iterations, detours, base_nodes, growth, depth) = match (self.effort, size) {
            (Effort::Low, _) if is_large && self.is_gpu => (1, 3, 0, 300, 1, 2),
            (Effort::Low, 0) => (1, 2, 2, 300, 2, 2),
            (Effort::Low, _) => (1, 2, 1, 300, 2, 2),
            (Effort::Medium, _) if is_thrifty => (2, 3, 1, 500, 2, 3),
            (Effort::Medium, 0) => (3, 4, 3, 1000, 3, 3),
            (Effort::Medium, 1) => (3, 4, 2, 500, 3, 3),
            (Effort::Medium, _) => (3, 3, 1, 1000, 3, 3),
            (Effort::High, 0) => (6, 7, 6, 5000, 8, 4),
            (Effort::High, 1) => (6, 5, 3, 1500, 4, 4),
            (Effort::High, _) => (4, 4, 2, 1500, 3, 4),
        };
        // Greedily, no rule sees another's result before extraction has kept it.
        let (rounds, iterations) =
            if self.is_greedy { (4 * rounds, 1) } else { (rounds, iterations) };
        Allowance {
            rounds: self.max_rounds.min(rounds),
            fuel: Fuel {
                iterations,
                detours,
                base_nodes,
                growth,
                depth,
                revisits_selects: !is_thrifty,
            },
            breadth: Breadth {
                ways: if is_thrifty { THRIFTY_WAYS } else { self.breadth.ways },
                ..self.breadth
            },
            pushes_freezes_twice: !is_large,
            adds_freezes: match self.effort {
                _ if !is_large => Some(Reach::Everywhere),
                Effort::High => Some(Reach::Everywhere),
                Effort::Medium if !self.is_gpu => Some(Reach::Choices),
                _ => None,
            },
        }
    }
}
