//! What users can ask for.

use std::path::PathBuf;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use super::prover::CachedSolver;
use super::{CostModel, DriverError, Rules};
use crate::analysis::facts::UndefPolicy;
use crate::cost::Model;
use crate::edit::Style;
use crate::egraph::RuleIndex;
use crate::optimize::{Effort, Settings, pipeline};
use crate::prove::{self, Refusal, Verdicts};
use crate::rules::{RuleSet, Widths};

/// When the CFG is restructured after extraction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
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
///
/// ```
/// use eggopt::{Effort, Format, Optimizer, Options, Restructure, Validation, Verify};
///
/// let mut options = Options::default();
/// options.effort = Effort::High;
/// options.restructure = Restructure::Never;
/// options.verify = Some(Verify::default());
///
/// let input = b"define i8 @f(i8 %x, i8 %y) { %s = add i8 %x, %y  %r = sub i8 %s, %y  ret i8 %r }";
/// let optimizer = Optimizer::new(options)?;
/// assert_eq!(optimizer.warnings(), "");
/// let report = &optimizer.optimize("in.ll", input, Format::Bitcode)?.functions[0];
/// assert!(report.validation == Some(Validation::Proved) && report.fallback.is_none());
/// # Ok::<(), eggopt::Error>(())
/// ```
#[derive(Clone, Debug, SmartDefault, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Options {
    /// How much work is spent on each function.
    pub effort: Effort,
    /// A name or a regular expression, as for `--function`. Other functions are left alone.
    pub function: Option<String>,
    /// Rule files, or folders of them, to use beside the embedded rules. A rule replaces an embedded
    /// one of its name. Each is proved first, unless the user's cache has its proof.
    pub rules: Vec<PathBuf>,
    /// More rules, which count as those of `rules` do.
    #[serde(skip)]
    pub rule_sets: Vec<Rules>,
    /// Uses `rules` at every width without proving them. A wrong one then miscompiles.
    pub trust_rules: bool,
    /// Looks for cheaper equals that no rule states, and keeps those that Z3 proves. What it finds and
    /// proves is kept in the user's cache.
    #[serde(default)]
    pub synthesize: bool,
    /// The Z3 for `rules` and `synthesize`. By default that of `verify`, then `$EGGOPT_Z3`, then `z3` on the path.
    pub z3: Option<PathBuf>,
    /// What has been proved of `rules` already, perhaps by another process.
    pub(crate) verdicts: Verdicts,
    /// Rules and families of rules to switch off.
    pub disable: Vec<String>,
    /// A built-in cost model's name or a cost file's path. By default each module's triple decides.
    pub costs: Option<PathBuf>,
    /// A cost model to use in place of `costs`.
    #[serde(skip)]
    pub cost_model: Option<CostModel>,
    /// Changes to the cost model, each as `KEY=VALUE`.
    pub set: Vec<String>,
    /// What is made as small as possible. By default the cost model's `objective`.
    #[serde(default)]
    pub objective: Option<crate::cost::Objective>,
    /// Replaces each module's triple.
    pub triple: Option<String>,
    /// The CPU whose limits count. By default each function's `target-cpu`.
    pub cpu: Option<String>,
    /// When the CFG is restructured.
    pub restructure: Restructure,
    /// Whether arguments, loads and call results may be undef, as LLVM allows. True by default.
    #[default(true)]
    pub strict_undef: bool,
    /// Validates each changed function with Z3, and keeps the input's body unless that proves it.
    pub verify: Option<super::Verify>,
    /// Turns on measured mode, with the path of an `eggopt` executable to compile in.
    pub measure: Option<PathBuf>,
    /// Without `measure`, the executable in which [`Optimizer::compare`](crate::Optimizer::compare) compiles.
    /// By default `eggopt` on the path.
    #[serde(default)]
    pub executable: Option<PathBuf>,
    /// The back end's level in measured mode, from 1 to 3. By default 3.
    #[serde(default)]
    pub codegen_level: Option<u8>,
    /// Whether measured mode compiles position-independent code.
    #[serde(default)]
    pub pic: bool,
    /// How the host of the pass plugin generates code, for measured mode to do the same.
    pub(crate) codegen: Option<crate::llvm::Codegen>,
    /// The libLLVM to load. Only the first that a process loads counts.
    pub llvm: Option<PathBuf>,
    /// Without `llvm`, the major version to load if it is installed. By default 22.
    pub llvm_version: Option<u32>,
    /// For comparison: applies one rule at a time, and keeps its result only if that pays at once.
    pub greedy: bool,
    /// For testing rules: extracts random legal choices, with this seed, in place of the cheapest.
    pub chaos: Option<u64>,
    /// Passes after which each function is shown on standard error, or `all`.
    #[serde(default)]
    pub print_after: Vec<String>,
    /// Keeps only so many of each function's edits, the first ones.
    #[serde(default)]
    pub edit_limit: Option<usize>,
}

impl Options {
    /// For the functions of a module with this triple.
    pub(crate) fn settings<'a>(
        &'a self,
        rules: &'a RuleIndex,
        model: &'a Model,
        triple: &str,
        prover: Option<&'a CachedSolver>,
    ) -> Settings<'a> {
        Settings {
            style: self.chaos.map_or(Style::Best, |seed| Style::Chaos { seed }),
            effort: self.effort,
            is_greedy: self.greedy,
            is_measured: self.measure.is_some(),
            undef: if self.strict_undef { UndefPolicy::Strict } else { UndefPolicy::Literal },
            may_restructure: self.restructure != Restructure::Never,
            prover: prover.map(|it| it as _),
            edit_limit: self.edit_limit,
            print_after: &self.print_after,
            ..Settings::new(rules, model, triple)
        }
    }

    /// The rules to use, with the user's proved, and warnings on those that were proved only in part.
    pub(crate) fn prove_rules(&mut self) -> Result<(RuleSet, String), DriverError> {
        let mut set = RuleSet::embedded();
        self.rules.iter().try_for_each(|path| set.add_path(path))?;
        self.rule_sets.iter().try_for_each(|rules| rules.add_to(&mut set))?;
        self.disable.iter().try_for_each(|name| set.disable(name, &pipeline::rules()))?;
        let warnings = self.admit(&mut set)?;
        Ok((set, warnings))
    }

    /// Lets the added rules of `set` be used where they are proved or trusted, and returns warnings.
    pub(crate) fn admit(&mut self, set: &mut RuleSet) -> Result<String, Refusal> {
        if self.trust_rules {
            set.allow(std::iter::repeat_n(Widths::ALL, set.added().len()));
            return Ok(String::new());
        }
        prove::admit(set, self.solver().as_deref(), &mut self.verdicts)
    }

    pub(crate) fn solver(&self) -> Option<PathBuf> {
        self.z3.clone().or_else(|| self.verify.as_ref()?.z3.clone())
    }
}
