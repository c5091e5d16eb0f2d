//! The options that optimizing files and optimizing inside a build have in common.

use std::path::PathBuf;
use std::time::Duration;

use super::Common;
use super::options::DriverArgs;
use super::solver::seconds;
use crate::batch::ResourceLimits;
use crate::driver::{Options, Restructure, Verify};
use crate::optimize::pipeline;
use crate::prove::DEFAULT_TIMEOUT;
use crate::symbol::Pattern;

#[derive(clap::Args)]
#[command(next_help_heading = "Optimizing")]
pub struct RunArgs {
    #[command(flatten)]
    driver: DriverArgs,
    /// Optimize only the function of this name, mangled or not, or else those that match it
    #[arg(long, value_name = "NAME|REGEX")]
    pub function: Option<Pattern>,
    /// Compile several candidates with the real back end, and keep the best of each function
    #[arg(long)]
    measure: bool,
    /// Validate each changed function with Z3, and keep the original unless it is proved
    #[arg(long)]
    verify: bool,
    /// When to restructure the CFG after extraction
    #[arg(long, value_enum, default_value_t)]
    restructure: Restructure,
    /// For comparison: apply one rule at a time, and keep only what pays at once
    #[arg(long)]
    greedy: bool,
    /// For testing rules: extract random legal choices in place of the cheapest. A seed that is a multiple
    /// of 5 also cuts each function into small parts
    #[arg(long, value_name = "SEED")]
    chaos: Option<u64>,
    /// Show each function on standard error after this pass, or after `all`
    #[arg(long, value_name = "PASS", value_delimiter = ',', value_parser = pass, help_heading = "Debugging")]
    print_after: Vec<String>,
    /// Keep only the first N edits of each function, to find the one that does harm
    #[arg(long, value_name = "N", help_heading = "Debugging")]
    edit_limit: Option<usize>,
    /// Fail a file that takes longer. With --verify, the solver's time for each function instead
    /// (30 by default)
    #[arg(long, value_name = "SECONDS", value_parser = seconds, help_heading = "Limits")]
    timeout: Option<Duration>,
    /// Fail a file that takes longer, with or without --verify
    #[arg(long, value_name = "SECONDS", value_parser = seconds, help_heading = "Limits")]
    file_timeout: Option<Duration>,
    /// Fail a file that needs more memory, such as 500M or 4G; a bare number is in MiB
    #[arg(long, value_name = "SIZE", value_parser = bytes, help_heading = "Limits")]
    memory: Option<u64>,
}

impl RunArgs {
    pub fn options(&self, common: &Common) -> std::io::Result<Options> {
        let timeout = self.timeout.unwrap_or(DEFAULT_TIMEOUT);
        Ok(Options {
            function: self.function.as_ref().map(Pattern::to_string),
            measure: self.measure.then(std::env::current_exe).transpose()?,
            restructure: self.restructure,
            verify: self
                .verify
                .then(|| Verify { timeout, z3: self.driver.proving.solver.z3.clone() }),
            greedy: self.greedy,
            chaos: self.chaos,
            print_after: self.print_after.clone(),
            edit_limit: self.edit_limit,
            ..self.driver.options(common)
        })
    }

    /// The rules, the costs and the solver that are read.
    pub fn files(&self) -> Vec<PathBuf> {
        self.driver.files()
    }

    pub fn limits(&self) -> ResourceLimits {
        ResourceLimits {
            time: self.file_timeout.or(self.timeout.filter(|_| !self.verify)),
            memory: self.memory,
        }
    }

    /// A worker enforces the limits, and takes the back end with it when it ends.
    pub fn need_worker(&self) -> bool {
        self.verify || self.measure || self.limits().are_set()
    }
}

fn pass(name: &str) -> Result<String, String> {
    let known: Vec<&str> = pipeline::list().iter().map(|pass| pass.name).chain(["all"]).collect();
    match known.contains(&name) {
        true => Ok(name.into()),
        false => Err(format!(
            "it is none of those that --print-passes lists{}",
            crate::text::suggestion(name, known)
        )),
    }
}

fn bytes(text: &str) -> Result<u64, &'static str> {
    let sizes = parse_size::Config::new().with_binary().with_default_factor(1 << 20);
    sizes
        .parse_size(text)
        .ok()
        .filter(|&bytes| bytes >= 1 << 20)
        .ok_or("expected at least 1M, such as 500M or 4G")
}
