//! What the optimizer asks of a target.

use index_vec::IndexVec;

use crate::cost::{Metric, Model, OccupancyStep, TargetCosts};
use crate::edit::Style;
use crate::ir::{Block, Editor, Steering, Traits, Value};
use crate::passes::Pass;
use crate::rules::RuleId;

/// Measured mode gives a kernel an attribute of [`Target::steerings`].
pub const STEER: RuleId = RuleId { name: "steer-scheduler", family: "gpu" };

/// Beside its prices, a target has passes, and habits of its back end.
pub trait Target: TargetCosts {
    fn name(&self) -> &'static str;

    /// Whether a cost file describes a machine of this kind.
    fn serves(&self, model: &Model) -> bool;

    /// The default way to optimize a function, then those of measured mode's other candidates, the
    /// most promising first.
    fn recipes(&self) -> &'static [Recipe];

    fn search(&self) -> Search {
        Search { is_for_registers: false, candidates: 1, least_candidates: 2 }
    }

    /// The kinds of step that measured mode takes in turn from its best body, beside a round.
    fn moves(&self) -> &'static [Recipe] {
        &[]
    }

    /// The occupancy that no saving of registers can raise. Zero if the back end tells none.
    fn most_waves(&self, _model: &Model, _traits: &Traits) -> u64 {
        0
    }

    /// Attributes that the function lacks, and with which the back end may make room for more than
    /// so many waves. The least intrusive comes first.
    fn steerings(&self, _traits: &Traits, _waves: u64) -> Vec<Steering> {
        Vec::new()
    }

    /// The highest of the priced registers that a line of assembly names.
    fn highest_register(&self, _line: &str) -> Option<u32> {
        None
    }

    /// Passes that copy loops for speed. They run once the rounds have made each loop as short as they
    /// can, and further rounds follow them.
    fn loop_passes(&self) -> &'static [&'static dyn Pass] {
        &[]
    }

    /// Passes that keep the back end from going wrong. They run last, on every changed function.
    fn safeguards(&self) -> &'static [&'static dyn Pass] {
        &[]
    }

    /// Whether the registers of a function's callees count as its own.
    fn counts_callees(&self) -> bool {
        false
    }

    /// What each register at the peak adds to a function's price.
    fn register_weight(&self, _model: &Model) -> f32 {
        0.0
    }

    /// The counts that the assembly gives beside the instructions, for each function from the comments
    /// that follow its code. `None` for a function of which one is unknown.
    fn resources(&self, _assembly: &[u8], comments: &[Vec<String>]) -> Vec<Option<Resources>> {
        vec![Some(Vec::new()); comments.len()]
    }

    /// The parts of a cost file that its prices follow.
    fn weights(&self) -> Weights {
        Weights { sections: &["ops", "control", "factors"], of_pressure: &[] }
    }

    /// Whether a 64-bit integer is two registers, so that each half can be read for free.
    fn splits_wide_integers(&self) -> bool {
        false
    }

    /// LLVM's name for it, if `--mcpu` may name its chips whatever the module's triple is.
    fn architecture(&self) -> Option<&'static str> {
        None
    }

    /// Whether a cost file describes this chip, which LLVM then need not know.
    fn describes_cpu(&self, _model: &Model, _cpu: &str) -> bool {
        false
    }

    /// Where a function's registers go, if they have a price.
    fn registers(&self, _model: &Model, _editor: &Editor) -> Option<RegisterUse> {
        None
    }
}

pub type Resources = Vec<(Metric, u64)>;

/// Keys of a cost file, for tuning.
pub struct Weights {
    pub sections: &'static [&'static str],
    /// Those in the sections that are charged like instructions, but stand for registers.
    pub of_pressure: &'static [&'static str],
}

/// One way to optimize a function.
#[derive(Default)]
pub struct Recipe {
    pub style: Style,
    /// At most this many rounds of a medium effort, in place of what the options allow.
    pub rounds: Option<u32>,
    /// Passes whose results the rounds can improve.
    pub before: Vec<Step>,
    /// Passes whose results the rounds would undo.
    pub after: Vec<Step>,
    /// Rules that only a small function may use.
    pub only_if_small: &'static [RuleId],
}

pub struct Step {
    pub pass: Box<dyn Pass>,
    pub usage: Use,
}

/// When a step's edits are kept. The chaos mode of the tests forces every step.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Use {
    Never,
    /// Where the model says that they pay.
    Priced,
    /// Wherever they can be made, for the back end to judge.
    Forced,
}

/// Where effort pays on a target.
#[derive(Clone, Copy, Debug)]
pub struct Search {
    /// A long function gains by its registers or not at all, and few of those come from a deep search.
    pub is_for_registers: bool,
    /// Measured mode makes this many times the candidates that the effort allows.
    pub candidates: usize,
    /// It compiles this many bodies of a function however large that is.
    pub least_candidates: usize,
}

pub struct RegisterUse {
    pub cpu: String,
    pub sgprs: u32,
    /// From the highest occupancy down, and what rules out a higher one.
    pub steps: Vec<OccupancyStep>,
    pub ceiling: &'static str,
    /// The instruction at the peak, and its block. `None` if no vector register is needed.
    pub peak: Option<(Value, Block)>,
    /// The values in vector registers there, and how many each takes.
    pub live: Vec<(Value, u32)>,
    pub is_divergent: IndexVec<Value, bool>,
    /// The vector registers in use at each instruction, in the order in which the back end has them.
    pub profile: Vec<(Value, Block, u32)>,
}
