//! `eggopt rules discover`: finds new rules.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use super::load;
use super::options::DriverArgs;
use super::{Common, Outcome};
use crate::driver::CachedSolver;
use crate::explore::discover::{self, Event, Finding, Findings};
use crate::prove::{Record, RuleVerdict};

#[derive(clap::Args)]
pub struct Args {
    /// `.ll` or `.bc` files, or folders of them. A file with @src and @tgt is generalized into a rule
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// The rule file to write; it is brought up to date with each rule that is found
    #[arg(short, long, value_name = "RULES")]
    output: PathBuf,
    /// The time to spend
    #[arg(long, value_name = "SECONDS", default_value_t = 300, value_parser = clap::value_parser!(u32).range(1..))]
    budget: u32,
    #[command(flatten)]
    driver: DriverArgs,
}

pub fn run(mut args: Args, common: &Common) -> Outcome {
    // A rule is worth having for what it does without synthesis.
    args.driver.synthesize = false;
    let mut files = args.driver.reading(&args.inputs, common)?;
    let output = files.document(&args.output)?;
    let driver = args.driver.open(common, &args.inputs)?;
    let prover = CachedSolver::new(driver.options.z3.as_deref())?;
    let (units, status) = load::units(&driver, &args.inputs)?;
    let (started, progress) = (Instant::now(), ProgressBar::new(args.budget.into()));
    progress.set_style(ProgressStyle::with_template(
        "{bar:24} {elapsed} of {len}s, {prefix} rules, {wide_msg}",
    )?);
    progress.set_prefix("0");
    progress.enable_steady_tick(Duration::from_millis(500));
    let mut failure = None;
    let mut observer = |event: Event| {
        progress.set_position(started.elapsed().as_secs());
        match event {
            Event::Phase(phase) => progress.set_message(phase),
            Event::Notice(notice) => progress.suspend(|| eprintln!("{notice}")),
            Event::Found(findings) => {
                progress.set_prefix(findings.rules.len().to_string());
                // Without its record, a rule is only proved again when it is first used.
                if let Some(rule) = findings.rules.last().map(|finding| &finding.rule.rule) {
                    let verdict = RuleVerdict::Proved(rule.widths);
                    let _ = Record::lock(rule).and_then(|record| record.write(&verdict));
                }
                if output.file().is_some() {
                    failure = output.write(findings.text()).err();
                }
            }
        }
        failure.is_none()
    };
    let budget = Duration::from_secs(args.budget.into());
    let findings = discover::discover(&driver, &prover, &units, budget, &mut observer);
    progress.finish_and_clear();
    let findings = failure.map_or(Ok(findings?), Err)?;
    output.write(findings.text())?;
    eprint!("{}", summary(&findings, started.elapsed()));
    Ok(status)
}

fn summary(findings: &Findings, time: Duration) -> String {
    let Findings { rules, searched: [searched, functions], rewrites, is_exhausted, measured } =
        findings;
    let count = |test: fn(&&Finding) -> bool| rules.iter().filter(test).count();
    let (found, seconds) = (rules.len(), time.as_secs_f64());
    let mut text = format!("eggopt: rules found and proved: {found}, in {seconds:.0} s\n");
    if *functions > 0 {
        let end = if *is_exhausted { "" } else { "; a larger --budget allows more" };
        text += &format!(
            "  functions searched: {searched} of {functions}; rewrites: {rewrites}{end}\n"
        );
    }
    if let Some(measured) = measured {
        let lacking = count(|rule| rule.llvm_lacks_it);
        let saving = count(|rule| rule.llvm_lacks_it && rule.saves_machine_code());
        text += &format!(
            "  LLVM's -O3 lacks {lacking}, of which {saving} save machine code and the rest IR alone\n"
        );
        let (better, worse) =
            (count(|rule| rule.effect().is_lt()), count(|rule| rule.effect().is_gt()));
        text += &format!("  measured on {measured} functions: {better} gain, {worse} lose\n");
    }
    text
}
