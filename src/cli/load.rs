//! Finds and loads the modules that a command is given.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use indicatif::ProgressBar;
use itertools::Itertools;
use rayon::prelude::*;

use super::{Common, Failure, Status};
use crate::batch::{self, Job, module_name};
use crate::driver::{CompileUnit, Driver};
use crate::files::is_standard;
use crate::llvm::{DEFAULT_VERSION, Llvm, LoadError, may_be_newer, version_for};
use crate::rules::RuleSet;

/// Loads the oldest LLVM that can read all of these modules and folders.
pub fn llvm_for(common: &Common, inputs: &[PathBuf]) -> Result<&'static Llvm, LoadError> {
    // A pipe can be read only once. Whatever is wrong with an input is said when it is loaded.
    let files = modules(inputs).unwrap_or_default().into_iter().filter(|path| path.is_file());
    let versions = files.filter_map(|path| std::fs::read(path).ok()).map(|module| {
        let version = version_for(&module);
        if may_be_newer(&module, version) { DEFAULT_VERSION } else { version }
    });
    Llvm::load_for(common.llvm.as_deref(), versions.max().unwrap_or(DEFAULT_VERSION))
}

/// A folder that cannot be read is reported when the rules are loaded.
pub fn rule_files(paths: &[PathBuf]) -> Vec<PathBuf> {
    paths.iter().flat_map(|path| RuleSet::files(path).unwrap_or_default()).collect()
}

pub fn unit(driver: &Driver, path: PathBuf) -> Result<CompileUnit, Failure> {
    let job = Job::reading(path);
    Ok(driver.load(job.name(), job.read()?)?)
}

/// The files themselves, and the modules in the folders.
pub fn modules(inputs: &[PathBuf]) -> Result<Vec<PathBuf>, Failure> {
    let expand = |input: &PathBuf| {
        if input.is_dir() { batch::modules_in(input, None) } else { Ok(vec![input.clone()]) }
    };
    Ok(inputs.iter().map(expand).flatten_ok().try_collect()?)
}

/// The [`module_name`] that a batch would give each file, by the name of its unit.
pub fn module_names(inputs: &[PathBuf]) -> Result<HashMap<String, String>, Failure> {
    let mut names = HashMap::new();
    for input in inputs.iter().filter(|input| !is_standard(input)) {
        let root = if input.is_dir() { input } else { input.parent().unwrap_or(Path::new("")) };
        for path in modules(std::slice::from_ref(input))? {
            let module = module_name(path.strip_prefix(root)?);
            names.insert(Job::reading(path).name(), module);
        }
    }
    Ok(names)
}

/// A module that cannot be read is named and left out, and the status says so.
pub fn units(driver: &Driver, inputs: &[PathBuf]) -> Result<(Vec<CompileUnit>, Status), Failure> {
    each(inputs, |path| unit(driver, path))
}

/// What `read` makes of each module, with its failures treated as by [`units`].
pub fn each<T: Send>(
    inputs: &[PathBuf],
    read: impl Fn(PathBuf) -> Result<T, Failure> + Send + Sync,
) -> Result<(Vec<T>, Status), Failure> {
    let results: Vec<_> = modules(inputs)?.into_par_iter().map(read).collect();
    if results.iter().all(Result::is_err) {
        return results.into_iter().collect::<Result<_, _>>().map(|none| (none, Status::Done));
    }
    let status = if results.iter().all(Result::is_ok) { Status::Done } else { Status::Failed };
    let report = |result: Result<T, Failure>| result.inspect_err(|error| eprintln!("{error}")).ok();
    Ok((results.into_iter().filter_map(report).collect(), status))
}

/// A bar with a step for each function.
pub fn progress_over(units: &[CompileUnit]) -> ProgressBar {
    ProgressBar::new(units.iter().map(|unit| unit.functions.len() as u64).sum())
}
