//! `eggopt cc -- COMPILER ARGS...`: a compiler launcher for make and CMake.

use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::time::Instant;

use tempfile::TempDir;

use super::interrupt::on_interrupt;
use super::progress::say;
use super::settings::Settings;
use super::summary::refutations;
use super::{Common, Failure, Outcome, Status, print_error};
use crate::batch::{Crew, Job, JobError, ReportFile, Totals, Worker};
use crate::files::{Files, Output};
use crate::launcher::{self, Launch, Step};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  eggopt cc -- clang-22 -O2 -c code.c
  make CC='eggopt cc --effort high -- clang-22'
  cmake -B build -DCMAKE_C_COMPILER=clang-22 '-DCMAKE_C_COMPILER_LAUNCHER=eggopt;cc;--'")]
pub struct Args {
    /// clang 22 and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMPILER")]
    command: Vec<OsString>,
    /// Write a report for each source into this folder, for `eggopt merge-reports`
    #[arg(long, value_name = "FOLDER")]
    reports: Option<PathBuf>,
    /// Do not warn when a command has to run without eggopt
    #[arg(short, long)]
    quiet: bool,
    #[command(flatten)]
    settings: Settings,
}

pub fn run(args: Args, common: &Common) -> Outcome {
    let scratch = TempDir::with_prefix("eggopt-")
        .map_err(|cause| format!("cannot make a temporary folder: {cause}"))?;
    let folder = scratch.path().to_owned();
    on_interrupt(|| drop(std::fs::remove_dir_all(folder)))?;
    let compiler = &args.command[0];
    let status =
        match launcher::plan(&args.command, scratch.path()).map_err(cannot_run(compiler))? {
            Launch::AsItIs(reason) => {
                if let Some(reason) = reason.filter(|_| !args.quiet) {
                    eprintln!("eggopt: warning: this is compiled without eggopt, since {reason}");
                }
                drop(scratch);
                let error = std::process::Command::new(compiler).args(&args.command[1..]).exec();
                return Err(cannot_run(compiler)(error));
            }
            Launch::InSteps { remarks, steps } => {
                let _ = std::io::stderr().write_all(&remarks);
                run_steps(&steps, &args, common, scratch.path())?
            }
        };
    drop(scratch);
    // The compiler's own status, which need not be one of eggopt's.
    std::process::exit(status)
}

fn cannot_run(program: &OsStr) -> impl FnOnce(std::io::Error) -> Failure {
    move |cause| format!("cannot run `{}`: {cause}", program.display()).into()
}

/// As in clang, a source that fails keeps no other from being compiled, but nothing is linked.
fn run_steps(steps: &[Step], args: &Args, common: &Common, scratch: &Path) -> Result<i32, Failure> {
    let crew = Crew::new(args.settings.options(common)?, args.settings.limits(), say)?;
    // It loads LLVM while the compiler works.
    let mut worker = Worker::start(&crew)?;
    // The build tool keeps the cores busy.
    let threads = common.jobs.map_or(1, usize::from);
    let (before, after) = (scratch.join("before.bc"), scratch.join("after.bc"));
    let job = Job { output: Output::private(after.clone()), ..Job::reading(before.clone()) };
    let mut failure = None;
    for step in steps {
        let files = step.input_and_output();
        if failure.is_some() && !files.is_some_and(|(input, _)| Path::new(input).exists()) {
            continue;
        }
        let status = match step.split(&before, &after).zip(files) {
            None => execute(step)?,
            Some(([first, second], (source, output))) => match execute(&first)? {
                0 if optimize(&mut worker, &job, threads, source, output, args)? => {
                    execute(&second)?
                }
                status => {
                    // An old object must not pass for the new one.
                    if Path::new(output).is_file() {
                        let _ = std::fs::remove_file(output);
                    }
                    status.max(Status::Failed as i32)
                }
            },
        };
        failure = failure.or((status != 0).then_some(status));
    }
    Ok(failure.unwrap_or(0))
}

fn execute(step: &Step) -> Result<i32, Failure> {
    let mut command = step.command();
    let status = command.status().map_err(cannot_run(command.get_program()))?;
    if status.code().is_none() && status.signal() != Some(libc::SIGINT) {
        print_error(&format!("`{}` ended with {status}", command.get_program().display()));
    }
    Ok(status.code().unwrap_or(128 + status.signal().unwrap_or(0)))
}

/// Returns whether it went well. Messages and the report name the source, not the temporary module.
fn optimize(
    worker: &mut Worker,
    job: &Job,
    threads: usize,
    source: &OsStr,
    output: &OsStr,
    args: &Args,
) -> Result<bool, Failure> {
    let (started, source) = (Instant::now(), source.to_string_lossy());
    let mut file = match worker.run(job, &job.read()?, threads) {
        Ok(file) => file,
        Err(error @ JobError::Setup(_)) => return Err(error.into()),
        Err(error) => {
            print_error(&error.to_string().replace(&job.name(), &source));
            return Ok(false);
        }
    };
    // A build names files from many folders. An object that is linked at once has no lasting name.
    let absolute =
        |path: &Path| std::path::absolute(path).map(|it| it.to_string_lossy().into_owned());
    let is_lasting = Path::new(output).parent() != job.output.path().and_then(Path::parent);
    file.input = absolute(Path::new(&*source))?;
    file.output = is_lasting.then(|| absolute(Path::new(output))).transpose()?;
    say(&refutations(&file));
    let mut totals = Totals { seconds: started.elapsed().as_secs_f64(), ..Totals::default() };
    totals.add(&file);
    if let Some(folder) = &args.reports {
        let digest = crate::text::digest(format!("{:?}", (&file.input, &file.output)));
        let stem = Path::new(&*source).file_stem().unwrap_or_default().to_string_lossy();
        let mut files = Files::default();
        files.read_all([args.settings.files(), vec![PathBuf::from(&*source)]].concat());
        let report = files.document(&folder.join(format!("{stem}-{}.json", &digest[..12])))?;
        let mut report = ReportFile::create(report, None)?;
        report.add((), &file)?;
        report.finish(&totals)?;
    }
    Ok(totals.is_success())
}
