//! The options that decide what the optimizer does.

use std::path::PathBuf;

use super::load::{llvm_for, modules, rule_files};
use super::solver::ProvingArgs;
use super::target::TargetArgs;
use super::{Common, Failure};
use crate::driver::{Driver, Options};
use crate::files::Files;
use crate::optimize::Effort;

#[derive(clap::Args)]
pub struct DriverArgs {
    /// How much work to spend on each function
    #[arg(long, value_enum, default_value_t)]
    effort: Effort,
    /// Look for cheaper equals that no rule states, and keep those that Z3 proves
    #[arg(long)]
    pub synthesize: bool,
    /// Add a rule file, or a folder of them. Each rule is proved before its first use
    #[arg(long, value_name = "PATH")]
    pub rules: Vec<PathBuf>,
    #[command(flatten)]
    pub proving: ProvingArgs,
    /// Switch off rules or families of rules
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    pub disable: Vec<String>,
    #[command(flatten)]
    target: TargetArgs,
    #[command(flatten)]
    undef: UndefArgs,
}

impl DriverArgs {
    pub fn options(&self, common: &Common) -> Options {
        Options {
            effort: self.effort,
            synthesize: self.synthesize,
            rules: self.rules.clone(),
            disable: self.disable.clone(),
            strict_undef: !self.undef.no_undef_inputs,
            llvm: common.llvm.clone(),
            ..self.target.added_to(self.proving.options())
        }
    }

    /// The rules, the costs and the solver that are read.
    pub fn files(&self) -> Vec<PathBuf> {
        let z3 = self.proving.solver.z3.iter().cloned().collect();
        [rule_files(&self.rules), self.cost_files(), z3].concat()
    }

    /// The cost file, then those that it extends.
    pub fn cost_files(&self) -> Vec<PathBuf> {
        self.target.cost_files()
    }

    /// All that a command reads, if its modules are those of `inputs`.
    pub fn reading(&self, inputs: &[PathBuf], common: &Common) -> Result<Files, Failure> {
        let mut files = common.files();
        files.read_all([self.files(), modules(inputs)?].concat());
        Ok(files)
    }

    pub fn open(&self, common: &Common, inputs: &[PathBuf]) -> Result<Driver, Failure> {
        llvm_for(common, inputs)?;
        let driver = Driver::new(self.options(common), std::env::current_exe()?)?;
        eprint!("{}", driver.warnings);
        Ok(driver)
    }
}

// Which values may be undef. The later flag wins.
#[derive(clap::Args)]
pub struct UndefArgs {
    /// Promise that no argument, load or call result is undef, which plain C does not keep
    #[arg(long, overrides_with_all = ["strict_undef", "no_undef_inputs"])]
    pub no_undef_inputs: bool,
    /// Take back an earlier --no-undef-inputs; this is the default
    #[arg(long, overrides_with_all = ["strict_undef", "no_undef_inputs"])]
    strict_undef: bool,
}
