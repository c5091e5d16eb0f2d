//! The plugin's child process: optimizes one module, and writes it to standard output.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Instant;

use clap::Parser;

use super::optimize::run_job;
use super::plugin::{OPTIONS_VARIABLE, PluginArgs};
use super::progress::say;
use super::summary::remarks;
use super::{Common, Failure, Outcome, Status};
use crate::address_space::thread_pool;
use crate::batch::{FileReport, Job, ReportFile, Totals};
use crate::driver::Options;
use crate::hosts::OUTPUT_VARIABLE;
use crate::llvm::{Codegen, Llvm};

/// Names a second folder for the report, from which `eggopt cargo` makes its summary.
pub const SUMMARY_VARIABLE: &str = "EGGOPT_SUMMARY";

/// The most threads beside other compiles. They shorten a serial build, and cost a parallel one little.
const SHARED_THREADS: usize = 4;

#[derive(clap::Args)]
pub struct Args {
    /// A word of the options that the plugin was made with
    #[arg(long)]
    option: Vec<OsString>,
    /// The folder in which it was made
    #[arg(long)]
    folder: Option<PathBuf>,
    #[arg(long)]
    module: PathBuf,
    /// Holds the module once standard input has closed
    #[arg(long)]
    bitcode: PathBuf,
    /// What stands between the angle brackets of `eggopt<effort=high;measure>`
    #[arg(long)]
    parameters: String,
    /// No other module is being compiled beside this one
    #[arg(long)]
    whole_program: bool,
    /// The host's target machine, as the fields of `Codegen`
    #[arg(long, num_args = 6, allow_hyphen_values = true)]
    machine: Vec<String>,
}

#[derive(Parser)]
#[command(
    name = "eggopt",
    no_binary_name = true,
    args_override_self = true,
    disable_help_flag = true
)]
struct PassOptions {
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    pass: PluginArgs,
}

impl Args {
    /// The plugin's own, then those of the environment, then those of the pipeline.
    fn options(&self) -> Result<PassOptions, Failure> {
        let more = std::env::var_os(OPTIONS_VARIABLE).unwrap_or_default();
        let more = shlex::split(&more.to_string_lossy())
            .ok_or(format!("{OPTIONS_VARIABLE} has a quote without an end"))?;
        let parameters = self.parameters.split_terminator(';').map(|it| format!("--{it}"));
        let words = more.into_iter().chain(parameters).map(OsString::from);
        PassOptions::try_parse_from(self.option.iter().cloned().chain(words)).map_err(|error| {
            let message = error.to_string();
            message.lines().next().unwrap_or_default().trim_start_matches("error: ").into()
        })
    }
}

/// The host puts `error: eggopt:` in front of whatever this prints when it fails.
pub fn run(args: Args, common: &Common) -> Outcome {
    let status = optimize(&args, common).unwrap_or_else(|error| {
        eprintln!("{}", error.to_string().replacen(": error: ", ": ", 1));
        Status::Failed
    });
    // The host is waiting, and LLVM's static destructors take milliseconds.
    signal_hook::low_level::exit(status as i32)
}

fn optimize(args: &Args, outer: &Common) -> Outcome {
    let PassOptions { common, pass } = args.options()?;
    let codegen = Codegen::from_fields(&args.machine);
    // A build names files from many folders.
    let source =
        if args.module.exists() { std::path::absolute(&args.module)? } else { args.module.clone() };
    let output = std::env::var_os(OUTPUT_VARIABLE).and_then(|it| std::path::absolute(it).ok());
    let object = Path::new(source.file_name().unwrap_or_default()).with_extension("o");
    let output = output.map(|output| if output.is_dir() { output.join(object) } else { output });
    let bitcode = std::path::absolute(&args.bitcode)?;
    args.folder.as_ref().map(std::env::set_current_dir).transpose()?;
    let job = Job { input: Some(args.module.clone()), ..Job::reading("-".into()) };
    let options = pass.settings.options(&common)?;
    let options =
        Options { llvm: options.llvm.or(outer.llvm.clone()), codegen: codegen.clone(), ..options };
    if options.llvm.is_some() && !pass.settings.need_worker() {
        Llvm::load(options.llvm.as_deref())?;
    }
    std::io::copy(&mut std::io::stdin(), &mut std::io::sink())?;
    let (started, input) = (Instant::now(), Job::reading(bitcode).read()?);
    // The host has given up on the pass, or has been killed.
    if input.is_empty() {
        return Err("the plugin has handed over no module".into());
    }
    let is_alone = common.jobs.is_some() || args.whole_program;
    let threads = common.threads().min(if is_alone { usize::MAX } else { SHARED_THREADS });
    let work = || run_job(&job, &input, options, &pass.settings, threads);
    let mut file = thread_pool(threads)?.install(work)??;
    say(&remarks(&file));

    file.input = source.to_string_lossy().into_owned();
    // An offloading compile makes one file of several modules.
    let gpu =
        codegen.map(|it| it.cpu).filter(|cpu| cpu.starts_with("gfx") || cpu.starts_with("sm_"));
    let gpu = gpu.map(|cpu| format!(" ({cpu})")).unwrap_or_default();
    file.output = output.map(|output| format!("{}{gpu}", output.display()));
    let mut totals = Totals { seconds: started.elapsed().as_secs_f64(), ..Totals::default() };
    totals.add(&file);
    let summary = std::env::var_os(SUMMARY_VARIABLE).map(PathBuf::from).filter(|it| it.is_dir());
    for folder in pass.reports.iter().chain(&summary) {
        let mut files = common.files();
        files.read_all(pass.settings.files().iter().chain([&source]));
        let mut report = ReportFile::create(files.document(&report_path(folder, &file))?, None)?;
        report.add((), &file)?;
        report.finish(&totals)?;
    }
    Ok(match totals.changed {
        _ if !totals.is_success() => Status::Failed,
        0 => Status::Unchanged,
        _ => Status::Done,
    })
}

/// A module that is compiled again replaces its report.
fn report_path(folder: &Path, file: &FileReport) -> PathBuf {
    let digest = crate::text::digest(format!("{:?}", (&file.input, &file.output)));
    let stem = Path::new(&file.input).file_stem().unwrap_or_default().to_string_lossy();
    folder.join(format!("{}-{}.json", &stem[..stem.floor_char_boundary(100)], &digest[..12]))
}
