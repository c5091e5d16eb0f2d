//! Remembers which of a user's rules have been proved, as one empty file each in the user's cache.

use std::path::PathBuf;
use std::{env, fs, io};

use sha2::{Digest, Sha256};

use crate::rules::{Rule, RuleSet};

/// The rules that do not ship with eggopt, and that `eggopt rules check` has not proved.
pub fn unproved(rules: &RuleSet) -> Vec<&Rule> {
    let is_recorded = |rule| folder().is_some_and(|folder| folder.join(digest(rule)).exists());
    rules.added().iter().filter(|rule| !is_recorded(rule)).collect()
}

pub fn record_proof(rule: &Rule) -> io::Result<()> {
    let folder =
        folder().ok_or_else(|| io::Error::other("neither XDG_CACHE_HOME nor HOME is set"))?;
    fs::create_dir_all(&folder)?;
    fs::write(folder.join(digest(rule)), "")
}

fn folder() -> Option<PathBuf> {
    let named = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    Some(named.or_else(|| Some(env::home_dir()?.join(".cache")))?.join("eggopt/proofs"))
}

/// Covers what a rule claims, but not its name or place.
fn digest(rule: &Rule) -> String {
    let Rule { direction, left, right, conditions, vars, types, type_rules, .. } = rule;
    let claim =
        (env!("CARGO_PKG_VERSION"), direction, left, right, conditions, vars, types, type_rules);
    Sha256::digest(format!("{claim:?}")).iter().map(|byte| format!("{byte:02x}")).collect()
}
