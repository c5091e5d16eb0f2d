//! Tells whether two optimizers give the same results.

use std::path::PathBuf;

use super::Options;
use crate::cost::Model;
use crate::llvm::Llvm;
use crate::rules::{Rule, RuleSet};

/// Files count by their content, so that the digest is the same on every machine.
pub(super) fn of(options: &Options, rules: &RuleSet, model: Option<&Model>, llvm: &Llvm) -> String {
    let mut options = Options { rules: Vec::new(), costs: None, llvm: None, ..options.clone() };
    options.measure.iter_mut().for_each(PathBuf::clear);
    // The build covers the embedded rules, and the options say which are off.
    let added = rules.rules().iter().filter(|rule| !rule.shipped);
    let added: Vec<Rule> =
        added.map(|rule| Rule { file: String::new(), line: 0, ..rule.clone() }).collect();
    let llvm = (llvm.version(), llvm.file().metadata().ok().map(|library| library.len()));
    crate::text::digest(format!("{:?}", (env!("EGGOPT_BUILD"), llvm, options, added, model)))
}
