//! `eggopt profile`: from a program's modules and a training run to exact counts in them.

use std::path::PathBuf;

use rayon::prelude::*;

use super::{Common, Failure, Outcome, Status, load};
use crate::batch::{Job, Plan};
use crate::hosts::merge_profiles;
use crate::llvm::{Format, Llvm, Module, choose_profile};
use crate::text::counted;

pub const EXAMPLES: &str = "\
Example:
  eggopt profile instrument modules -o counting
  clang-22 -fprofile-instr-generate counting/*.bc -o training
  ./training typical-input
  eggopt profile use modules --counts default.profraw -o profiled
  eggopt profiled -o better --measure";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Add counters to modules, to be linked into a program for training runs
    Instrument(Modules),
    /// Give the modules that were instrumented the counts of training runs
    Use {
        #[command(flatten)]
        modules: Modules,
        /// The .profraw or .profdata files of the runs, whose counts are added up
        #[arg(long, required = true, num_args = 1.., value_name = "FILE")]
        counts: Vec<PathBuf>,
    },
}

#[derive(clap::Args)]
pub struct Modules {
    /// Optimized `.ll` or `.bc` files, folders of them, or `-` for standard input
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// The output file, or folder for several inputs
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// Write text [default: as the output's name says, else as the input is]
    #[arg(short = 'S')]
    text: bool,
}

impl Modules {
    fn jobs(&self, counts: &[PathBuf], common: &Common) -> Result<Vec<Job>, Failure> {
        let mut files = common.files();
        files.read_all(counts);
        Ok(match Plan::new(&self.inputs, Some(&self.output), self.text, None, false, &mut files)? {
            Plan::Single(job) => vec![job],
            Plan::Batch(batch) => (0..batch.len()).map(|index| batch.job(index)).collect(),
        })
    }
}

pub fn run(command: Command, common: &Common) -> Outcome {
    match command {
        Command::Instrument(modules) => instrument(&modules, common),
        Command::Use { modules, counts } => annotate(&modules, &counts, common),
    }
}

/// Each job's module after `pass`, with what else the pass returns. Nothing is written yet.
fn transform<T: Send>(
    llvm: &'static Llvm,
    jobs: &[Job],
    pass: impl Fn(Module) -> Result<(Module, T), String> + Sync,
) -> Result<Vec<(Vec<u8>, T)>, Failure> {
    let transform = |job: &Job| -> Result<_, Failure> {
        let (name, input) = (job.name(), job.read()?);
        let module = Module::read(llvm, &name, &input, None)?;
        let (module, more) = pass(module).map_err(|cause| format!("{name}: error: {cause}"))?;
        Ok((module.write(job.format.unwrap_or(Format::of(&input))), more))
    };
    jobs.par_iter().with_max_len(1).map(transform).collect::<Vec<_>>().into_iter().collect()
}

fn instrument(modules: &Modules, common: &Common) -> Outcome {
    let (jobs, llvm) = (modules.jobs(&[], common)?, load::llvm_for(common, &modules.inputs)?);
    let is_in_place = |job: &&Job| {
        let [input, output] =
            [job.input.as_deref(), job.output.file()].map(|it| it?.canonicalize().ok());
        input.is_some() && input == output
    };
    if let Some(job) = jobs.iter().find(is_in_place) {
        return Err(format!(
            "{}: error: `profile use` needs this module as it is, so give another output",
            job.name()
        )
        .into());
    }
    let results = transform(llvm, &jobs, |module| Ok((module.with_counters()?, ())))?;
    jobs.iter().zip(results).try_for_each(|(job, (bytes, ()))| job.output.write(bytes))?;
    Ok(Status::Done)
}

/// What a profile has given one module.
struct Coverage {
    functions: usize,
    ran: usize,
    /// LLVM's line on each function that the profile lacks, or has in another shape.
    misses: Vec<String>,
}

fn annotate(modules: &Modules, counts: &[PathBuf], common: &Common) -> Outcome {
    let (jobs, llvm) = (modules.jobs(counts, common)?, load::llvm_for(common, &modules.inputs)?);
    let merged = tempfile::NamedTempFile::new()?;
    merge_profiles(llvm, counts, merged.path())?;
    choose_profile(merged.path());
    let results = transform(llvm, &jobs, |module| {
        let (module, misses) = module.with_counts()?;
        let entries: Vec<_> = module.lift().iter().map(|it| it.0.traits.entry_count).collect();
        let ran = entries.iter().filter(|&&count| count > Some(0)).count();
        Ok((module, Coverage { functions: entries.len(), ran, misses }))
    })?;
    for (job, (_, Coverage { misses, .. })) in jobs.iter().zip(&results) {
        if let [first, ..] = &misses[..] {
            eprintln!(
                "{}: warning: the counts do not fit {}, such as {first}",
                job.name(),
                counted(misses.len(), "function")
            );
        }
    }
    let total =
        |count: fn(&Coverage) -> usize| results.iter().map(|it| count(&it.1)).sum::<usize>();
    let (functions, ran, missed) =
        (total(|it| it.functions), total(|it| it.ran), total(|it| it.misses.len()));
    if missed > 0 && (ran == 0 || missed >= functions) {
        let why =
            "the counts are not of these modules; give those that `profile instrument` was given";
        return Err(format!("{}: error: {why}", counts[0].display()).into());
    }
    jobs.iter().zip(&results).try_for_each(|(job, (bytes, _))| job.output.write(bytes))?;
    eprintln!("eggopt: {ran} of {} ran", counted(functions, "function"));
    Ok(Status::Done)
}
