//! The main job: `eggopt INPUT... -o OUT`.

use std::io::IsTerminal;
use std::path::PathBuf;
use std::time::Instant;

use super::interrupt::on_interrupt;
use super::progress::{self, Progress, say};
use super::settings::RunArgs;
use super::summary::{remarks, summary};
use super::{Common, Failure, Outcome, Status, print_data, print_error};
use crate::address_space::affordable_workers;
use crate::batch::{
    Batch, FileReport, Finished, Job, JobError, Plan, ReportFile, Runner, Shard, Spool, Totals,
    Worker, WorkerConfig, module_name,
};
use crate::driver::{Optimizer, Options};
use crate::llvm::{Format, Llvm, may_be_newer, version_for};
use crate::symbol::Pattern;

#[derive(clap::Args)]
pub struct Args {
    /// `.ll` or `.bc` files, folders of them, or `-` for standard input
    #[arg(required_unless_present_any = ["version", "print_passes"], value_name = "INPUT")]
    pub inputs: Vec<PathBuf>,
    /// The output file, or folder for several inputs [default: standard output]
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
    /// Write text [default: as the output's name says, else as the input is]
    #[arg(short = 'S')]
    text: bool,
    /// Write what happened to each function as JSON. FILE.csv gets a row for each, and FILE.jsonl
    /// a line as each file ends
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// Print what changed in each module, as a diff of its text
    #[arg(long, requires = "output")]
    diff: bool,
    /// Skip the files that an earlier run has done from the same input in the same way
    #[arg(long, requires = "output")]
    resume: bool,
    /// Do only part K of N, from 1; the parts are the same on every machine
    #[arg(long, value_name = "K/N", requires = "output")]
    shard: Option<Shard>,
    /// Print no summary and no progress
    #[arg(short, long)]
    quiet: bool,
    #[command(flatten)]
    settings: RunArgs,
}

pub fn run(args: Args, common: &Common) -> Outcome {
    let started = Instant::now();
    let mut files = common.files();
    files.read_all(args.settings.files());
    let output = args.output.as_deref();
    let plan = Plan::new(&args.inputs, output, args.text, args.shard, args.resume, &mut files)?;
    let report = args.report.as_ref().map(|path| files.document(path)).transpose()?;
    args.diff.then(|| files.print(false)).transpose()?;
    drop(files);
    let mut results = Results {
        report: report.map(|output| ReportFile::create(output, args.shard)).transpose()?,
        diffs: args.diff.then(tempfile::tempfile).transpose()?.map(Spool::new),
        unmatched: args.settings.function.as_ref(),
        totals: Totals::default(),
        recalled: 0,
    };
    let status = match plan {
        Plan::Single(job) => run_single(job, &args, common, &mut results)?,
        Plan::Batch(batch) => run_batch(&batch, &args, common, &mut results)?,
    };
    if status != Status::Done {
        return Ok(status);
    }
    results.totals.seconds = started.elapsed().as_secs_f64();
    results.finish(args.quiet)
}

fn run_single(mut job: Job, args: &Args, common: &Common, results: &mut Results) -> Outcome {
    job.diff = args.diff;
    if job.output.path().is_none() && std::io::stdout().is_terminal() {
        job.format = Some(Format::Text);
    }
    let (input, options) = (job.read()?, args.settings.options(common)?);
    match run_job(&job, &input, options, &args.settings, common.threads())? {
        Err(error @ JobError::Fault { .. }) => {
            print_error(&error);
            Ok(Status::Failed)
        }
        report => results.add(0, &report?).map(|()| Status::Done),
    }
}

/// Does one job, in this process if that is safe. The outer error is one of the options.
pub fn run_job(
    job: &Job,
    input: &[u8],
    options: Options,
    settings: &RunArgs,
    threads: usize,
) -> Result<Result<FileReport, JobError>, Failure> {
    let version = version_for(input);
    let options = Options { llvm_version: Some(version), ..options };
    if settings.need_worker() || may_be_newer(input, version) {
        let config = WorkerConfig::new(options, settings.limits(), say)?;
        return Ok(Worker::start(&config)?.run(job, input, threads));
    }
    // The process is about to end, and freeing the rules would show on a small file.
    let mut optimizer = std::mem::ManuallyDrop::new(Optimizer::new(options)?);
    optimizer.leaks = true;
    say(optimizer.warnings());
    Llvm::load(None)?.blame_crashes_on(&job.name(), Status::Failed as u8);
    Ok(job.run(&optimizer, input))
}

fn run_batch(batch: &Batch, args: &Args, common: &Common, results: &mut Results) -> Outcome {
    let config = WorkerConfig::new(args.settings.options(common)?, args.settings.limits(), say)?;
    let mut runner = Runner::new(batch, &config, affordable_workers(common.threads()));
    (runner.resume, runner.diff) = (args.resume, args.diff);
    on_interrupt(|| {
        progress::clear();
        say("eggopt: interrupted; the same command with --resume does the rest\n");
    })?;
    let workers = runner.start()?;
    results.report.as_mut().map(ReportFile::go_live).transpose()?;
    let mut progress = Progress::start(batch.len(), runner.weight(), args.quiet);
    let is_whole = runner.run(workers, |Finished { index, weight, mut report, was_done }| {
        report.module = Some(module_name(&batch.output_name(index)));
        progress.advance(weight, was_done);
        results.recalled += usize::from(was_done);
        results.add(index, &report)
    });
    drop(progress);
    match is_whole {
        Ok(true) => return Ok(Status::Done),
        Ok(false) => print_error(&"the disk is full"),
        Err(error) if results.totals.files == 0 => return Err(error),
        Err(error) => print_error(&error),
    }
    let (done, all) = (results.totals.files - results.totals.failed_files, batch.len());
    eprintln!(
        "eggopt: stopped after {done} of {all} files; the same command with --resume does the rest"
    );
    Ok(Status::Failed)
}

/// Takes each file's report as it comes, and keeps only the totals in memory.
struct Results<'a> {
    report: Option<ReportFile<usize>>,
    diffs: Option<Spool<usize>>,
    /// `--function`, until some name has matched it.
    unmatched: Option<&'a Pattern>,
    totals: Totals,
    recalled: usize,
}

impl Results<'_> {
    fn add(&mut self, index: usize, file: &FileReport) -> Result<(), Failure> {
        if let Some(error) = &file.error {
            say(&format!("{error}\n"));
        }
        say(&remarks(file));
        self.totals.add(file);
        self.unmatched.take_if(|pattern| file.functions.iter().any(|it| pattern.matches(&it.name)));
        if let Some(diffs) = self.diffs.as_mut().filter(|_| !file.diff.is_empty()) {
            diffs.add(index, file.diff.as_bytes())?;
        }
        Ok(self.report.as_mut().map_or(Ok(()), |report| report.add(index, file))?)
    }

    fn finish(mut self, quiet: bool) -> Outcome {
        if let Some(report) = self.report {
            report.finish(&self.totals)?;
        }
        for diff in self.diffs.iter_mut().flat_map(Spool::in_order) {
            print_data(&String::from_utf8_lossy(&diff?))?;
        }
        if let Some(pattern) = self.unmatched.filter(|_| self.totals.functions > 0) {
            say(&format!("eggopt: warning: no function's name matches `{pattern}`\n"));
        }
        if !quiet {
            say(&(summary(&self.totals, self.recalled) + "\n"));
        }
        Ok(if self.totals.is_success() { Status::Done } else { Status::Failed })
    }
}
