//! Remembers the verdicts on a user's rules, as one small file each in the user's cache.
//!
//! The cache only saves time, so nothing that goes wrong with it is an error.

use std::io::Write;
use std::path::PathBuf;
use std::{fs, io};

use super::RuleVerdict;
use crate::rules::Rule;

/// Covers what a rule claims, and the build that proves it, but not the rule's name or place.
pub fn digest(rule: &Rule) -> String {
    let Rule { direction, left, right, conditions, vars, types, type_rules, .. } = rule;
    let claim = (env!("EGGOPT_BUILD"), direction, left, right, conditions, vars, types, type_rules);
    crate::text::digest(format!("{claim:?}"))
}

fn folder() -> Option<PathBuf> {
    Some(crate::files::cache_folder()?.join("proofs"))
}

/// A file that is empty or half written is no JSON, and so no record.
pub fn recorded(rule: &Rule) -> Option<RuleVerdict> {
    serde_json::from_slice(&fs::read(folder()?.join(digest(rule))).ok()?).ok()
}

/// The sole right to write one rule's record. Parallel builds wait for it, and then find the proof.
pub struct Record(fs::File);

impl Record {
    pub fn lock(rule: &Rule) -> io::Result<Self> {
        let folder =
            folder().ok_or_else(|| io::Error::other("neither XDG_CACHE_HOME nor HOME is set"))?;
        fs::create_dir_all(&folder)?;
        let path = folder.join(digest(rule));
        let file = fs::File::options().write(true).create(true).truncate(false).open(path)?;
        // Without locks, as on some network file systems, each build proves the rule itself.
        let _ = file.lock();
        Ok(Self(file))
    }

    pub fn write(mut self, verdict: &RuleVerdict) -> io::Result<()> {
        self.0.set_len(0)?;
        self.0.write_all(&serde_json::to_vec(verdict)?)
    }
}
