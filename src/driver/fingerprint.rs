//! Tells whether two optimizers give the same results.

use std::path::PathBuf;

use super::{Driver, Options};
use crate::rules::Rule;

impl Driver {
    /// Files count by their content, so that the digest is the same on every machine.
    pub fn fingerprint(&self) -> String {
        let mut options = Options {
            rules: Vec::new(),
            costs: None,
            llvm: None,
            llvm_version: None,
            print_after: Vec::new(),
            ..self.options.clone()
        };
        // Each rule has the widths at which it is proved, however that came about.
        (options.z3, options.verdicts, options.trust_rules) = Default::default();
        options.measure.iter_mut().for_each(PathBuf::clear);
        // The build covers the embedded rules, and the options say which are off.
        let added = self.rules.set.added().iter();
        let added: Vec<Rule> =
            added.map(|rule| Rule { file: String::new(), line: 0, ..rule.clone() }).collect();
        let all = (env!("EGGOPT_BUILD"), self.llvm.identity(), options, added, &self.costs);
        crate::text::digest(format!("{all:?}"))
    }
}
