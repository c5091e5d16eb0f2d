//! `eggopt triage`: sorts pairs of @src and @tgt.

use std::collections::BTreeMap;
use std::path::PathBuf;

use indicatif::ProgressBar;
use rayon::prelude::*;

use super::load;
use super::options::DriverArgs;
use super::solver::TimeoutArg;
use super::{Common, Failure, Outcome, Status, print_data, print_error};

use crate::explore::triage::{self, Case, Outcome as Verdict};
use crate::measure::difference;
use crate::prove::Validator;

#[derive(clap::Args)]
pub struct Args {
    /// Modules that define @src and @tgt, or folders of them
    #[arg(required = true, value_name = "FILE|FOLDER")]
    inputs: Vec<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    driver: DriverArgs,
    #[command(flatten)]
    timeout: TimeoutArg,
}

const VERDICTS: [(Verdict, &str); 6] = [
    (Verdict::Wrong, "wrong"),
    (Verdict::NoGain, "no gain"),
    (Verdict::LlvmDoesIt, "LLVM does it"),
    (Verdict::EggoptDoesIt, "eggopt does it"),
    (Verdict::Unproved, "unproved"),
    (Verdict::Missed, "missed"),
];

pub fn run(args: Args, common: &Common) -> Outcome {
    args.driver.reading(&args.inputs, common)?.print(true)?;
    let (driver, paths) = (args.driver.open(common, &args.inputs)?, load::modules(&args.inputs)?);
    let validator = Validator {
        solver: crate::prove::Solver::find(driver.options.z3.as_deref())?,
        timeout: args.timeout.get(),
        strict_undef: driver.options.strict_undef,
    };
    let progress = ProgressBar::new(paths.len() as u64);
    let examine = |path: &PathBuf| -> Result<Case, Failure> {
        Ok(triage::triage(&driver, &validator, &load::unit(&driver, path.clone())?)?)
    };
    let results: Vec<_> =
        paths.par_iter().with_max_len(1).map(examine).inspect(|_| progress.inc(1)).collect();
    progress.finish_and_clear();
    let mut cases = Vec::new();
    for result in results {
        match result {
            Ok(case) => cases.push(case),
            Err(error) if paths.len() == 1 => return Err(error),
            Err(error) => print_error(&error),
        }
    }
    if args.json {
        super::print_json(serde_json::json!({ "cases": cases }))?;
    } else {
        print_data(&(cases.iter().map(describe).collect::<String>() + &summary(&cases)))?;
    }
    let wrong = cases.iter().filter(|case| case.verdict == Verdict::Wrong).count();
    Ok(Status::of_proofs(wrong + paths.len() - cases.len(), count_unproved(&cases)))
}

fn indented(text: &str) -> String {
    text.lines().map(|line| format!("    {line}\n")).collect()
}

fn describe(case: &Case) -> String {
    let mut text = format!("{}: {}", case.file, VERDICTS[case.verdict as usize].1);
    if let Some((src, tgt)) = case.src.as_ref().zip(case.tgt.as_ref()) {
        text += &format!(" ({}", difference(&src.machine, &tgt.machine));
        if case.verdict == Verdict::NoGain {
            text += &format!("; {} -> {} in the IR", src.ir_instructions, tgt.ir_instructions);
        }
        text.push(')');
    }
    text.push('\n');
    let rules = (!case.rules.is_empty()).then(|| format!("by {}", case.rules.join(", ")));
    let needs = case.needs.as_ref().map(|rule| format!("needs {rule}"));
    let details = [&case.counterexample, &case.unproved, &rules, &needs];
    text.extend(details.into_iter().flatten().map(|detail| indented(detail)));
    text
}

/// The cases that need the same rule, and the count of each verdict.
fn summary(cases: &[Case]) -> String {
    let mut groups = BTreeMap::<String, Vec<&str>>::new();
    for case in cases {
        let missing =
            case.kind.iter().map(|rule| format!("A new rule, {}", rule.replace("\n ", "")));
        for rule in missing.chain(case.rules.iter().cloned()) {
            groups.entry(rule).or_default().push(&case.file);
        }
    }
    let mut groups: Vec<_> = groups.into_iter().filter(|group| group.1.len() > 1).collect();
    groups.sort_by_key(|group| (!group.0.contains(' '), std::cmp::Reverse(group.1.len())));
    let head = if groups.is_empty() { "" } else { "\nCases that need the same rule\n" };
    let group =
        |(rule, files): &(String, Vec<&str>)| format!("  {rule}\n{}", indented(&files.join("\n")));
    let text = head.to_owned() + &groups.iter().map(group).collect::<String>();
    if cases.len() <= 1 {
        return text;
    }
    let count = |(verdict, name): &(Verdict, &str)| {
        format!("{name}: {}", cases.iter().filter(|case| case.verdict == *verdict).count())
    };
    let verdicts = VERDICTS.iter().filter(|entry| entry.0 != Verdict::Unproved);
    let counts: Vec<String> = verdicts.map(count).collect();
    format!("{text}\n{}; unproved: {}\n", counts.join(", "), count_unproved(cases))
}

/// Whatever their verdicts.
fn count_unproved(cases: &[Case]) -> usize {
    cases.iter().filter(|case| case.unproved.is_some()).count()
}
