//! `eggopt rules`: lists and proves rules.

use std::io::Write;
use std::path::PathBuf;

use indicatif::ProgressBar;
use rayon::prelude::*;

use super::solver::SolverArgs;
use super::{Outcome, Status};
use crate::prove::{self, NARROW_WIDTH, RuleVerdict};
use crate::rules::{Direction, Rule, RuleError, RuleSet};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List rules, and how far each is proved
    List(Selection),
    /// Prove rules with Z3
    Check {
        #[command(flatten)]
        selection: Selection,
        #[command(flatten)]
        solver: SolverArgs,
    },
}

#[derive(clap::Args)]
pub struct Selection {
    /// Rule files, or folders of them [default: the embedded rules]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Only the rules whose name or family contains this text; may be repeated
    #[arg(long, value_name = "TEXT")]
    only: Vec<String>,
}

impl Selection {
    fn load(&self) -> Result<RuleSet, RuleError> {
        let mut set = if self.paths.is_empty() { RuleSet::embedded() } else { RuleSet::default() };
        self.paths.iter().try_for_each(|path| set.add_path(path))?;
        Ok(set)
    }

    fn pick<'a>(&self, set: &'a RuleSet) -> Result<Vec<&'a Rule>, String> {
        let matches = |rule: &Rule, text| rule.name.contains(text) || rule.family.contains(text);
        if let Some(text) =
            self.only.iter().find(|&text| !set.rules().iter().any(|rule| matches(rule, text)))
        {
            return Err(format!("no rule's name or family contains `{text}`"));
        }
        let wanted =
            |rule: &&Rule| self.only.is_empty() || self.only.iter().any(|text| matches(rule, text));
        Ok(set.rules().iter().filter(wanted).collect())
    }
}

pub fn run(command: Command) -> Outcome {
    match command {
        Command::List(selection) => list(&selection),
        Command::Check { selection, solver } => check(&selection, &solver),
    }
}

fn list(selection: &Selection) -> Outcome {
    let set = selection.load()?;
    let (rules, unproved) = (selection.pick(&set)?, prove::unproved(&set));
    let family_width = rules.iter().map(|rule| rule.family.len()).max().unwrap_or(0);
    let name_width = rules.iter().map(|rule| rule.name.len()).max().unwrap_or(0);
    let line = |rule: &Rule| {
        let arrow = match rule.direction {
            Direction::Refines => "=>",
            Direction::Equal => "==",
            Direction::BothWays => "<=>",
        };
        let proof = if prove::has_narrow_proof(rule) {
            format!("proved up to i{NARROW_WIDTH}")
        } else if unproved.iter().any(|other| other.name == rule.name) {
            "not proved".into()
        } else {
            "proved".into()
        };
        format!("{:family_width$}  {:name_width$}  {arrow:3}  {proof}\n", rule.family, rule.name)
    };
    print(&rules.into_iter().map(line).collect::<String>())?;
    Ok(Status::Done)
}

fn check(selection: &Selection, options: &SolverArgs) -> Outcome {
    let set = selection.load()?;
    let (rules, solver) = (selection.pick(&set)?, options.start()?);
    let progress = ProgressBar::new(rules.len() as u64);
    let verdicts: Result<Vec<RuleVerdict>, _> = rules
        .par_iter()
        .with_max_len(1)
        .map(|rule| {
            prove::check_rule(&solver, rule, options.timeout()).inspect(|_| progress.inc(1))
        })
        .collect();
    progress.finish_and_clear();
    let (mut proved, mut narrow, mut wrong, mut unknown) = (0, 0, 0, 0);
    let (mut report, mut unrecorded) = (String::new(), None);
    for (rule, verdict) in rules.into_iter().zip(verdicts?) {
        let Rule { name, file, line, .. } = rule;
        let (count, message) = match verdict {
            RuleVerdict::Proved => {
                if !rule.shipped {
                    unrecorded = unrecorded.or(prove::record_proof(rule).err());
                }
                (&mut proved, None)
            }
            RuleVerdict::ProvedNarrow => (&mut narrow, None),
            RuleVerdict::Refuted(values) => {
                (&mut wrong, Some(format!("error: `{name}` is wrong\n{values}")))
            }
            RuleVerdict::NeverApplies => {
                (&mut wrong, Some(format!("error: the conditions of `{name}` can never hold")))
            }
            RuleVerdict::Unknown(why) => (&mut unknown, Some(format!("unknown: `{name}`: {why}"))),
        };
        *count += 1;
        report.extend(message.map(|message| format!("{file}:{line}: {message}\n")));
    }
    if let Some(error) = unrecorded {
        eprintln!("eggopt: warning: cannot record the proofs: {error}");
    }
    print(&format!(
        "{report}{proved} proved, {narrow} proved up to i{NARROW_WIDTH}, {wrong} wrong, {unknown} unknown\n"
    ))?;
    Ok(Status::of_proofs(wrong, unknown))
}

/// A reader that has seen enough, such as `head`, is no error.
pub(super) fn print(text: &str) -> std::io::Result<()> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}
