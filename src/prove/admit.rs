//! Lets a user's rules be used only where they are proved. Every command and the library come here.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::OnceLock;
use std::time::Duration;

use rayon::prelude::*;

use super::record::{Record, digest, recorded};
use super::{DEFAULT_TIMEOUT, RuleVerdict, Solver, check_rule};
use crate::rules::{Rule, RuleSet, Widths};

/// Some rule may not be used. The message names it, and says why.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(String);

/// Verdicts by the digests of their rules, for processes that should not prove them again.
pub type Verdicts = BTreeMap<String, RuleVerdict>;

/// What is known of a rule without a solver.
pub fn verdict_in(known: &Verdicts, rule: &Rule) -> Option<RuleVerdict> {
    known.get(&digest(rule)).cloned().or_else(|| recorded(rule))
}

/// Proves rules in parallel, and records the proofs.
pub struct RuleProver<'a> {
    z3: Option<&'a Path>,
    limit: Duration,
    /// It is started only if some rule needs it.
    solver: OnceLock<Result<Solver, String>>,
    /// Whether to prove a rule even if it has a record.
    pub is_afresh: bool,
    /// Why the proofs could not be recorded, if so.
    pub unrecorded: OnceLock<std::io::Error>,
}

impl<'a> RuleProver<'a> {
    pub fn new(z3: Option<&'a Path>, limit: Duration) -> Self {
        Self { z3, limit, solver: OnceLock::new(), is_afresh: false, unrecorded: OnceLock::new() }
    }

    /// `on_each` is called as each rule is done.
    pub fn prove(
        &self,
        rules: &[&Rule],
        on_each: &(dyn Fn() + Sync),
    ) -> Result<Vec<RuleVerdict>, Refusal> {
        let rules = rules.par_iter().with_max_len(1);
        rules.map(|rule| self.verdict(rule).inspect(|_| on_each())).collect()
    }

    fn verdict(&self, rule: &Rule) -> Result<RuleVerdict, Refusal> {
        let may_recall = !self.is_afresh && self.limit <= DEFAULT_TIMEOUT;
        let recall = || may_recall.then(|| recorded(rule)).flatten();
        if let Some(verdict) = recall() {
            return Ok(verdict);
        }
        let solver = self.solver.get_or_init(|| Solver::find(self.z3).map_err(|it| it.to_string()));
        let solver = solver.as_ref().map_err(|cause| Refusal(cause.clone()))?;
        let check = || check_rule(solver, rule, self.limit).map_err(|it| Refusal(it.to_string()));
        if rule.shipped {
            return check();
        }
        let record = Record::lock(rule);
        if let Some(verdict) = recall() {
            return Ok(verdict);
        }
        let verdict = check()?;
        let count = |verdict: &RuleVerdict| verdict.widths().iter().count();
        let is_worth_keeping = match verdict {
            _ if verdict == RuleVerdict::late() => false,
            RuleVerdict::Unknown(..) if self.limit < DEFAULT_TIMEOUT => false,
            RuleVerdict::Refuted(_) | RuleVerdict::NeverApplies => true,
            _ => recorded(rule).is_none_or(|earlier| count(&earlier) < count(&verdict)),
        };
        if is_worth_keeping && let Err(error) = record.and_then(|record| record.write(&verdict)) {
            let _ = self.unrecorded.set(error);
        }
        Ok(verdict)
    }
}

/// Gives each of the set's added rules the widths at which it is proved, and returns warnings.
/// It proves those that `known` lacks, and adds them there.
pub fn admit(
    set: &mut RuleSet,
    z3: Option<&Path>,
    known: &mut Verdicts,
) -> Result<String, Refusal> {
    let digests: Vec<String> = set.added().iter().map(digest).collect();
    let all = || set.added().iter().zip(&digests);
    let (new, keys): (Vec<&Rule>, Vec<&String>) =
        all().filter(|pair| !known.contains_key(pair.1)).unzip();
    if !new.is_empty() {
        let verdicts = RuleProver::new(z3, DEFAULT_TIMEOUT).prove(&new, &|| {}).map_err(|cause| {
            let unproved = new.iter().find(|rule| recorded(rule).is_none()).unwrap_or(&new[0]);
            let Rule { file, line, name, .. } = unproved;
            Refusal(format!(
                "{file}:{line}: error: `{name}` must be proved before it is used, unless --trust-rules is given: {cause}"
            ))
        })?;
        known.extend(keys.into_iter().cloned().zip(verdicts));
    }
    let (mut errors, mut warnings) = (String::new(), String::new());
    for (Rule { file, line, name, .. }, digest) in all() {
        let hint = format!("`eggopt rules check --timeout SECONDS {file}` can try for longer");
        let (messages, message) = match &known[digest] {
            RuleVerdict::Proved(_) => continue,
            RuleVerdict::Refuted(lines) => {
                (&mut errors, format!("error: `{name}` is wrong\n{lines}"))
            }
            RuleVerdict::Unknown(Widths::NONE, why) => {
                (&mut errors, format!("error: `{name}` is not proved, since {why}\n  {hint}"))
            }
            RuleVerdict::Unknown(widths, why) => (
                &mut warnings,
                format!("warning: `{name}` is used only at {widths}, since {why}\n  {hint}"),
            ),
            RuleVerdict::NeverApplies => {
                (&mut warnings, format!("warning: the conditions of `{name}` can never hold"))
            }
        };
        *messages += &format!("{file}:{line}: {message}\n");
    }
    if !errors.is_empty() {
        return Err(Refusal(errors.trim_end().into()));
    }
    set.allow(digests.iter().map(|digest| known[digest].widths()));
    Ok(warnings)
}
