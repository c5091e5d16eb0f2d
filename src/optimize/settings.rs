//! Everything that decides what becomes of a function.

use std::sync::LazyLock;

use super::effort::{Allowance, Effort};
use super::graphs::Graphs;
use crate::analysis::facts::UndefPolicy;
use crate::cost::Model;
use crate::edit::Style;
use crate::egraph::{Cuts, Fuel, RuleIndex};
use crate::ir::{Block, Function};
use crate::synth::Prover;
use crate::target::{self, Recipe, Target};

#[derive(Clone, Copy)]
pub struct Settings<'a> {
    pub rules: &'a RuleIndex,
    pub model: &'a Model,
    pub target: &'a dyn Target,
    /// See [`target::back_end`].
    pub back_end: &'a dyn Target,
    pub recipe: &'a Recipe,
    pub style: Style,
    pub effort: Effort,
    pub is_greedy: bool,
    pub undef: UndefPolicy,
    pub may_restructure: bool,
    /// The back end will judge the result, and believes in a larger loop only if a profile vouches for it.
    pub is_measured: bool,
    /// With one, synthesis takes on every value, at any effort.
    pub prover: Option<&'a dyn Prover>,
    pub edit_limit: Option<usize>,
    /// The function's own, if it is extracted more than once.
    pub graphs: Option<&'a Graphs>,
    /// Neither of these has any effect on the result.
    pub is_traced: bool,
    pub print_after: &'a [String],
}

impl<'a> Settings<'a> {
    /// The defaults, for a module with this triple.
    pub fn new(rules: &'a RuleIndex, model: &'a Model, triple: &str) -> Self {
        let target = target::of(model);
        Self {
            rules,
            model,
            target,
            back_end: target::back_end(model, triple),
            recipe: &target.recipes()[0],
            style: Style::Best,
            effort: Effort::Medium,
            is_greedy: false,
            undef: UndefPolicy::Strict,
            may_restructure: true,
            is_measured: false,
            prover: None,
            edit_limit: None,
            graphs: None,
            is_traced: false,
            print_after: &[],
        }
    }

    /// Those of measured mode's other candidates. They differ in what they choose, so they need no
    /// longer search.
    pub fn variants(self) -> Vec<Self> {
        let plain = Self { effort: Effort::Medium, is_greedy: false, print_after: &[], ..self };
        let recipes = self.target.recipes()[1..].iter();
        let recipes = recipes.take(self.effort.candidates(self.target.search()));
        recipes.map(|recipe| Self { recipe, style: recipe.style, ..plain }).collect()
    }

    /// For one step of measured mode's search, from the best body so far. The target's moves and a
    /// round take turns.
    fn step(self, seed: u64, turn: usize) -> Self {
        static ONE_ROUND: LazyLock<Recipe> =
            LazyLock::new(|| Recipe { rounds: Some(1), ..Recipe::default() });
        let plain = Self {
            effort: Effort::Medium,
            is_greedy: false,
            print_after: &[],
            prover: None,
            edit_limit: None,
            ..self
        };
        let moves = self.target.moves();
        let recipe = moves.get(turn % (moves.len() + 1)).unwrap_or(&ONE_ROUND);
        Self { recipe, style: Style::Sparse { seed }, ..plain }
    }

    pub(super) fn allowance(&self, ir_instructions: u32, is_hot: Option<bool>) -> Allowance {
        let effort = self.effort.by_heat(is_hot.filter(|_| self.style == Style::Best));
        let allowance = effort.allowance(ir_instructions, self.target.search(), self.is_greedy);
        let cuts = match self.style {
            Style::Chaos { seed } if seed.is_multiple_of(5) => Cuts::TINY,
            _ => allowance.fuel.cuts,
        };
        Allowance {
            rounds: allowance.rounds.min(self.recipe.rounds.unwrap_or(u32::MAX)),
            fuel: Fuel { cuts, ..allowance.fuel },
            ..allowance
        }
    }
}

/// One run of the optimizer in measured mode, so described that it can be made again.
#[derive(Clone, Copy, Debug)]
pub enum Attempt {
    /// With the settings as they are.
    First,
    /// With the one of [`Settings::variants`] that has this index.
    Variant(usize),
    /// A step of the search, from a body that needs most registers in `peak`.
    Step { seed: u64, turn: usize, peak: Option<Block> },
}

impl Attempt {
    pub fn settings(self, base: Settings<'_>) -> Settings<'_> {
        match self {
            Self::First => base,
            Self::Variant(index) => base.variants()[index],
            Self::Step { seed, turn, .. } => base.step(seed, turn),
        }
    }

    /// What it is to be run on, if this is the best body so far.
    pub fn start(self, body: &Function) -> Function {
        let mut start = body.clone();
        if let Self::Step { peak, .. } = self {
            start.traits.measured_peak = peak;
        }
        start
    }
}
