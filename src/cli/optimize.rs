//! The main job: `eggopt INPUT... -o OUT`.

use std::io::IsTerminal;
use std::path::PathBuf;
use std::time::Instant;

use indicatif::{ProgressBar, ProgressStyle};
use rayon::prelude::*;

use super::cost::MachineArgs;
use super::solver::SolverArgs;
use super::{Common, Outcome, Status, print_data, print_error};
use crate::batch::{self, FileReport, Job, Report, Totals};
use crate::cost::Metric;
use crate::llvm::Format;
use crate::pipeline::{Effort, Optimizer, Options, Restructure, Validation, Verify};

#[derive(clap::Args)]
pub struct Args {
    /// `.ll` or `.bc` files, folders of them, or `-` for standard input
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// The output file, or folder for several inputs [default: standard output]
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
    /// Write text [default: as the output's name says, else as the input is]
    #[arg(short = 'S')]
    text: bool,
    /// How much work to spend on each function
    #[arg(long, value_enum, default_value_t)]
    effort: Effort,
    /// Validate each changed function with Z3, and keep the original unless it is proved
    #[arg(long)]
    verify: bool,
    #[command(flatten)]
    solver: SolverArgs,
    /// Compile several candidates with the real back end, and keep the best of each function
    #[arg(long)]
    measure: bool,
    /// Write what happened to each function as JSON
    #[arg(long, value_name = "FILE.json")]
    report: Option<PathBuf>,
    /// Add a rule file, or a folder of them
    #[arg(long, value_name = "PATH")]
    rules: Vec<PathBuf>,
    /// Switch off rules or families of rules
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    disable: Vec<String>,
    #[command(flatten)]
    machine: MachineArgs,
    /// When to restructure the CFG after extraction
    #[arg(long, value_enum, default_value_t)]
    restructure: Restructure,
    /// Treat every value without `noundef` as one that may be undef
    #[arg(long)]
    strict_undef: bool,
    /// For testing rules: extract random legal choices in place of the cheapest
    #[arg(long, value_name = "SEED")]
    chaos: Option<u64>,
    /// Print what changed in each module, as a diff of its text
    #[arg(long, requires = "output")]
    diff: bool,
    /// Print no summary and no progress
    #[arg(short, long)]
    quiet: bool,
}

pub fn run(args: Args, common: &Common) -> Outcome {
    let started = Instant::now();
    let mut plan = batch::plan(&args.inputs, args.output.as_deref(), args.text)?;
    for job in
        plan.jobs.iter_mut().filter(|job| job.output.is_none() && std::io::stdout().is_terminal())
    {
        job.format = Some(Format::Text);
    }
    let optimizer = Optimizer::new(Options {
        effort: args.effort,
        measure: args.measure.then(std::env::current_exe).transpose()?,
        rules: args.rules,
        disable: args.disable,
        costs: args.machine.costs,
        triple: args.machine.mtriple,
        cpu: args.machine.mcpu,
        restructure: args.restructure,
        strict_undef: args.strict_undef,
        verify: args.verify.then(|| Verify { timeout: args.solver.timeout(), z3: args.solver.z3 }),
        llvm: common.llvm.clone(),
        chaos: args.chaos,
    })?;
    warn_of_unproved_rules(&optimizer);
    plan.jobs.iter_mut().for_each(|job| job.diff = args.diff);
    let files = if plan.is_batch {
        run_batch(&plan.jobs, &optimizer, args.quiet)
    } else {
        vec![plan.jobs[0].run(&optimizer)?]
    };
    let report = Report::new(files, started.elapsed().as_secs_f64());
    if let Some(path) = &args.report {
        let json = serde_json::to_string_pretty(&report)? + "\n";
        batch::write_atomically(path, json.as_bytes())
            .map_err(|cause| format!("{}: error: cannot write it: {cause}", path.display()))?;
    }
    print_data(&report.files.iter().map(|file| file.diff.as_str()).collect::<String>())?;
    let refuted = print_refutations(&report);
    if !args.quiet {
        eprintln!("{}", summary(&report.totals));
    }
    Ok(if report.totals.failed_files == 0 && !refuted { Status::Done } else { Status::Failed })
}

fn run_batch(jobs: &[Job], optimizer: &Optimizer, quiet: bool) -> Vec<FileReport> {
    let progress = if quiet { ProgressBar::hidden() } else { ProgressBar::new(jobs.len() as u64) };
    if let Ok(style) =
        ProgressStyle::with_template("{wide_bar} {pos}/{len} files, {per_sec}, {eta} left")
    {
        progress.set_style(style);
    }
    let run = |job: &Job| {
        let report = job.run(optimizer).unwrap_or_else(|error| {
            progress.suspend(|| print_error(&error));
            FileReport {
                input: job.name(),
                error: Some(error.to_string()),
                ..FileReport::default()
            }
        });
        progress.inc(1);
        report
    };
    let reports = jobs.par_iter().with_max_len(1).map(run).collect();
    progress.finish_and_clear();
    reports
}

fn warn_of_unproved_rules(optimizer: &Optimizer) {
    let unproved = crate::prove::unproved(optimizer.rules());
    for rules in unproved.chunk_by(|a, b| a.file == b.file) {
        let (file, count) = (&rules[0].file, rules.len());
        eprintln!(
            "{file}: warning: {count} of its rules have not been proved; run `eggopt rules check` on it"
        );
    }
}

/// Returns whether there were any.
fn print_refutations(report: &Report) -> bool {
    for file in &report.files {
        for function in &file.functions {
            if let Some(Validation::Refuted(counterexample)) = &function.validation {
                let (file, name) = (&file.input, &function.name);
                eprintln!(
                    "{file}: error: @{name} is kept as it was, since eggopt or a rule is wrong: {counterexample}"
                );
            }
        }
    }
    report.totals.validations.as_ref().is_some_and(|counts| counts.refuted > 0)
}

fn summary(totals: &Totals) -> String {
    let counted =
        |count: usize, noun: &str| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
    let Totals { changed, seconds, .. } = totals;
    let mut text = format!(
        "eggopt: changed {changed} of {} in {}, in {seconds:.2} s",
        counted(totals.functions, "function"),
        counted(totals.files, "file")
    );
    if totals.failed_files > 0 {
        text += &format!("; {} failed", counted(totals.failed_files, "file"));
    }
    if let Some(counts) = &totals.validations {
        text += &format!(
            "\n  validated: {} proved, {} refuted, {} unknown",
            counts.proved, counts.refuted, counts.unknown
        );
    }
    let predicted = [
        ("predicted cost", totals.instructions),
        ("predicted selects", totals.selects),
        ("predicted VGPRs", totals.vgprs),
    ];
    let measured = |metric| totals.measured.map(|counts| counts.get(metric) as f64);
    let measured = [
        ("machine instructions", measured(Metric::Instructions)),
        ("machine selects", measured(Metric::Selects)),
        ("VGPRs", measured(Metric::Vgprs)),
    ];
    for (name, [before, after]) in predicted.into_iter().chain(measured) {
        if before > 0.0 {
            text += &format!(
                "\n  {name}: {before:.0} -> {after:.0} ({:+.2}%)",
                100.0 * (after / before - 1.0)
            );
        }
    }
    text
}
