//! What the commands that prove have in common.

use std::path::PathBuf;
use std::time::Duration;

use indicatif::ProgressBar;
use serde_json::{Value, json};

use super::{Failure, Status};
use crate::driver::Options;
use crate::prove::{DEFAULT_TIMEOUT, RuleProver, RuleVerdict};
use crate::rules::{Rule, Widths};

#[derive(clap::Args)]
pub struct Z3Arg {
    /// The Z3 to run [default: $EGGOPT_Z3, then `z3` on the path]
    #[arg(long, value_name = "PATH")]
    pub z3: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct TimeoutArg {
    /// The solver's time for each function, or for each rule at each width [default: 30]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    timeout: Option<Duration>,
}

impl TimeoutArg {
    pub fn get(&self) -> Duration {
        self.timeout.unwrap_or(DEFAULT_TIMEOUT)
    }
}

// What goes with `--rules`.
#[derive(clap::Args)]
pub struct ProvingArgs {
    /// Use the added rules at every width without proving them; a wrong one then miscompiles
    #[arg(long)]
    trust_rules: bool,
    #[command(flatten)]
    pub solver: Z3Arg,
}

impl ProvingArgs {
    pub fn options(&self) -> Options {
        Options { trust_rules: self.trust_rules, z3: self.solver.z3.clone(), ..Options::default() }
    }
}

pub(super) fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| (0.001..=1e6).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("expected a number from 0.001 to 1000000")
}

/// Reports what is not proved, and returns each rule's verdict too.
pub fn prove_all(
    rules: &[&Rule],
    prover: &RuleProver,
) -> Result<(Status, String, Vec<RuleVerdict>), Failure> {
    let progress = ProgressBar::new(rules.len() as u64);
    let verdicts = prover.prove(rules, &|| progress.inc(1))?;
    drop(progress);
    let (mut wrong, mut unknown, mut report) = (0, 0, String::new());
    for (Rule { name, file, line, .. }, verdict) in rules.iter().zip(&verdicts) {
        let message = match verdict {
            RuleVerdict::Proved(_) => continue,
            RuleVerdict::Refuted(values) => format!("error: `{name}` is wrong\n{values}"),
            RuleVerdict::NeverApplies => {
                format!("error: the conditions of `{name}` can never hold")
            }
            RuleVerdict::Unknown(Widths::NONE, why) => format!("unknown: `{name}`: {why}"),
            RuleVerdict::Unknown(widths, why) => {
                format!("unknown: `{name}`: {why}; it is proved at {widths}")
            }
        };
        *if let RuleVerdict::Unknown(..) = verdict { &mut unknown } else { &mut wrong } += 1;
        report += &format!("{file}:{line}: {message}\n");
    }
    if let Some(error) = prover.unrecorded.get() {
        eprintln!("eggopt: warning: cannot record the proofs: {error}");
    }
    report +=
        &format!("{} proved, {wrong} wrong, {unknown} unknown\n", rules.len() - wrong - unknown);
    Ok((Status::of_proofs(wrong, unknown), report, verdicts))
}

/// `example` makes the lines of a counterexample into JSON.
pub fn proofs_as_json(
    rules: &[&Rule],
    verdicts: &[RuleVerdict],
    example: fn(&str) -> Value,
) -> Value {
    let proof = |(rule, verdict): (&&Rule, &RuleVerdict)| {
        let mut proof = match verdict {
            RuleVerdict::Proved(_) => json!({ "verdict": "proved" }),
            RuleVerdict::NeverApplies => json!({ "verdict": "never-applies" }),
            RuleVerdict::Refuted(lines) => {
                json!({ "verdict": "wrong", "counterexample": example(lines) })
            }
            RuleVerdict::Unknown(_, reason) => json!({ "verdict": "unknown", "reason": reason }),
        };
        (proof["name"], proof["file"], proof["line"]) =
            (json!(rule.name), json!(rule.file), json!(rule.line));
        proof["widths"] = verdict.widths().iter().collect();
        proof
    };
    rules.iter().zip(verdicts).map(proof).collect()
}

impl Status {
    pub(super) fn of_proofs(wrong: usize, unknown: usize) -> Self {
        match (wrong, unknown) {
            (0, 0) => Self::Done,
            (0, _) => Self::Unknown,
            _ => Self::Failed,
        }
    }
}
