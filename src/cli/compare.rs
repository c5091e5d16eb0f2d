//! `eggopt compare`: two versions of some modules, by their machine code.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use rayon::prelude::*;

use super::comparison::{self, Comparison, Difference, Findings};
use super::target::TargetArgs;
use super::{Common, Failure, Outcome, Status, load, print_data, print_error};
use crate::batch::{self, module_name};
use crate::driver::{Driver, DriverError, FunctionReport, Options, Versions};
use crate::symbol::{Pattern, unmarked};
use crate::tune::listings::Listings;

#[derive(clap::Args)]
pub struct Args {
    /// A module, or a folder of them
    before: PathBuf,
    /// Its other version; in folders, modules are paired by name, whether `.ll` or `.bc`
    after: PathBuf,
    /// Print JSON, with every function that differs
    #[arg(long)]
    json: bool,
    /// Write a row for every function, which joins with those of --report FILE.csv
    #[arg(long, value_name = "FILE")]
    csv: Option<PathBuf>,
    /// Show the assembly of the function of this name, mangled or not, or else of the one that matches it.
    /// MODULE: may come first
    #[arg(long, value_name = "NAME|REGEX", conflicts_with = "json")]
    function: Option<Pattern>,
    /// The JSON report of the run that made AFTER, for each function's rules [default: what a batch has
    /// recorded beside its outputs]
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// Write a page with plots and each function's diffs, which needs no network
    #[arg(long, value_name = "OUT")]
    html: Option<PathBuf>,
    /// How many of the worse and of the better functions the table lists
    #[arg(long, value_name = "N", default_value_t = 10)]
    top: usize,
    #[command(flatten)]
    target: TargetArgs,
}

#[derive(clap::Args)]
pub struct Target {
    /// Replace each module's target triple
    #[arg(long, value_name = "TRIPLE")]
    mtriple: Option<String>,
    /// The CPU for functions without a target-cpu
    #[arg(long, value_name = "CPU")]
    mcpu: Option<String>,
}

/// The child process of `--measure` and `compare`.
pub fn compile(target: Target, common: &Common) -> Outcome {
    crate::measure::serve(common.llvm()?, target.mtriple.as_deref(), target.mcpu.as_deref())?;
    Ok(Status::Done)
}

pub fn run(args: Args, common: &Common) -> Outcome {
    let inputs = [args.before.clone(), args.after.clone()];
    load::llvm_for(common, &inputs)?;
    let options = args.target.added_to(Options { llvm: common.llvm.clone(), ..Options::default() });
    let driver = Driver::new(options, std::env::current_exe()?)?;
    let mut files = common.files();
    files.read_all(load::modules(&inputs)?);
    files.read_all(args.target.cost_files());
    files.read_all(&args.report);
    let prints_rows = args.csv.as_deref().is_some_and(crate::files::is_standard);
    let prints_table = !prints_rows || args.json || args.function.is_some();
    prints_table.then(|| files.print(args.json)).transpose()?;
    let page = super::side_output(&mut files, args.html.as_deref())?;
    let rows = args.csv.as_ref().map(|path| files.document(path)).transpose()?;
    let mut reported = BTreeMap::new();
    let mut note = |file: batch::FileReport| {
        reported.insert(file.module(), file.functions);
        Ok(())
    };
    args.report.as_ref().map(|path| batch::read_report(path, &mut note)).transpose()?;
    let compare = |(module, paths): (String, Result<[PathBuf; 2], Failure>)| {
        let reported = reported.get(&module);
        let found =
            paths.and_then(|paths| compare_module(&driver, &module, &paths, reported, &args));
        found.map_err(|error| (module, error))
    };
    let modules = pairs(&args.before, &args.after)?.into_par_iter().with_max_len(1).map(compare);
    let (found, mut failures): (Vec<_>, Vec<_>) =
        modules.collect::<Vec<_>>().into_iter().partition_result();
    let is_of_helper =
        |it: &(String, Failure)| it.1.downcast_ref().is_some_and(DriverError::is_of_helper);
    if let Some(at) = failures.iter().position(|it| found.is_empty() || is_of_helper(it)) {
        return Err(failures.swap_remove(at).1);
    }
    failures.iter().for_each(|(_, error)| print_error(error));
    let findings = found.into_iter().fold(Findings::default(), Findings::joined);
    let comparison = Comparison::of(&findings, failures.into_iter().map(|it| it.0).collect());
    if let Some(page) = page {
        let title = format!("{} and {}", args.before.display(), args.after.display());
        page.write(comparison::page(&comparison, &title))?;
    }
    rows.map(|rows| rows.write(comparison::rows(&findings))).transpose()?;
    match &args.function {
        Some(pattern) => print_data(&comparison::side_by_side(&findings.counted, pattern)?),
        None if args.json => super::print_json(serde_json::to_value(&comparison)?),
        None if prints_table => print_data(&comparison::table(&comparison, args.top)),
        None => Ok(Status::Done),
    }?;
    Ok(if comparison.failed.is_empty() { Status::Done } else { Status::Failed })
}

fn refusal(path: &Path, cause: impl std::fmt::Display) -> Failure {
    format!("{}: error: {cause}", path.display()).into()
}

type Pair = (String, Result<[PathBuf; 2], Failure>);

/// The two files of each module, by its name.
fn pairs(before: &Path, after: &Path) -> Result<Vec<Pair>, Failure> {
    if !before.is_dir() && !after.is_dir() {
        let file = before.file_name().map_or(before, Path::new);
        return Ok(vec![(module_name(file), Ok([before.into(), after.into()]))]);
    }
    let mut modules = BTreeMap::<String, [Vec<PathBuf>; 2]>::new();
    for (side, folder) in [before, after].into_iter().enumerate() {
        if !folder.is_dir() {
            return Err(refusal(folder, "compare two folders or two files; this is no folder"));
        }
        for path in batch::modules_in(folder, None)? {
            modules.entry(module_name(path.strip_prefix(folder)?)).or_default()[side].push(path);
        }
    }
    let lacks = |folder: &Path| format!("{} has no module of this name", folder.display());
    let pair = |[old, new]: [Vec<PathBuf>; 2]| match (&old[..], &new[..]) {
        ([old], [new]) => Ok([old.clone(), new.clone()]),
        ([one, other, ..], _) | (_, [one, other, ..]) => {
            Err(refusal(other, format!("{} has the same name", one.display())))
        }
        ([only], _) => Err(refusal(only, lacks(after))),
        _ => Err(refusal(&new[0], lacks(before))),
    };
    Ok(modules.into_iter().map(|(name, paths)| (name, pair(paths))).collect())
}

/// What a batch has recorded of an output, which is `after` or lies below it.
fn recorded(after: &Path, output: &Path, bytes: &[u8]) -> Option<Vec<FunctionReport>> {
    let folder = if after == output { after.parent()? } else { after };
    batch::recorded_functions(folder, output.strip_prefix(folder).ok()?, bytes)
}

fn compare_module(
    driver: &Driver,
    module: &str,
    paths: &[PathBuf; 2],
    reported: Option<&Vec<FunctionReport>>,
    args: &Args,
) -> Result<Findings, Failure> {
    let read = |path: &Path| {
        std::fs::read(path).map_err(|it| refusal(path, format!("cannot read it: {it}")))
    };
    let (bytes, names) =
        ([read(&paths[0])?, read(&paths[1])?], paths.each_ref().map(|it| it.to_string_lossy()));
    let modules = [0, 1].map(|side| (&*names[side], &bytes[side][..]));
    let versions = Versions::compile(driver, modules, args.html.is_some())?;
    let reports = reported.cloned().or_else(|| recorded(&args.after, &paths[1], &bytes[1]));
    let rules_of = |it: FunctionReport| (unmarked(&it.name).to_owned(), it.rules);
    let mut rules: BTreeMap<_, _> = reports.into_iter().flatten().map(rules_of).collect();
    let key = |name: &String| (module.to_owned(), name.clone());
    let mut findings = Findings {
        without_code: versions.without_code().map(key).collect(),
        ..Findings::default()
    };
    for (name, objective, delta) in versions.functions() {
        let Some(delta) = delta else {
            findings.uncounted.push(key(name));
            continue;
        };
        let listings = match args.function.is_some()
            || (args.html.is_some() && delta.before != delta.after)
        {
            true => Listings {
                ir: versions.0.each_ref().map(|it| it.ir.get(name).cloned().unwrap_or_default()),
                assembly: versions.0.each_ref().map(|it| it.listing.text(name)),
            },
            false => Listings::default(),
        };
        let (rules, totalled) = (rules.remove(name), versions.0[0].model.totalled());
        let (module, name) = key(name);
        findings.counted.push(Difference {
            module,
            name,
            objective,
            delta,
            rules,
            totalled,
            listings,
        });
    }
    Ok(findings)
}
