//! `eggopt compare`: two versions of some modules, by their machine code.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::comparison::{self, Comparison, Difference};
use super::target::TargetArgs;
use super::{Common, Failure, Outcome, Status, load, print_data};
use crate::batch;
use crate::cost::Model;
use crate::driver::{Driver, Options, check_cpu};
use crate::ir::Traits;
use crate::measure::{Delta, Listing};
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
    /// Show this function's assembly side by side; NAME or MODULE:NAME
    #[arg(long, value_name = "NAME", conflicts_with = "json")]
    function: Option<String>,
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
    files.print(args.json)?;
    let page = super::side_output(&mut files, args.html.as_deref())?;
    let modules = pairs(&args.before, &args.after)?.into_par_iter().with_max_len(1);
    let modules = modules.map(|(module, paths)| compare_module(&driver, &module, &paths, &args));
    let (mut all, mut uncounted) = (Vec::new(), Vec::new());
    for function in modules.collect::<Result<Vec<_>, _>>()?.into_iter().flatten() {
        match function {
            Ok(difference) => all.push(difference),
            Err(name) => uncounted.push(name),
        }
    }
    all.sort_by(|a, b| b.delta.severity().cmp(&a.delta.severity()));
    let comparison = Comparison::of(&all, uncounted);
    if let Some(page) = page {
        let title = format!("{} and {}", args.before.display(), args.after.display());
        page.write(comparison::page(&comparison, &title))?;
    }
    match &args.function {
        Some(name) => print_data(&comparison::side_by_side(&all, name)?),
        None if args.json => super::print_json(serde_json::to_value(&comparison)?),
        None => print_data(&comparison::table(&comparison, args.top)),
    }
}

fn refusal(path: &Path, cause: impl std::fmt::Display) -> Failure {
    format!("{}: error: {cause}", path.display()).into()
}

/// The two files of each module, by its name.
fn pairs(before: &Path, after: &Path) -> Result<Vec<(String, [PathBuf; 2])>, Failure> {
    let name = |path: &Path| path.with_extension("").to_string_lossy().into_owned();
    if !before.is_dir() && !after.is_dir() {
        let file = before.file_name().map_or(before, Path::new);
        return Ok(vec![(name(file), [before.into(), after.into()])]);
    }
    let by_name = |folder: &Path| -> Result<BTreeMap<String, PathBuf>, Failure> {
        if !folder.is_dir() {
            return Err(refusal(folder, "compare two folders or two files; this is no folder"));
        }
        let mut found = BTreeMap::new();
        for path in batch::modules_in(folder, None)? {
            if let Some(other) = found.insert(name(path.strip_prefix(folder)?), path.clone()) {
                return Err(refusal(&path, format!("{} has the same name", other.display())));
            }
        }
        Ok(found)
    };
    let (old, mut new) = (by_name(before)?, by_name(after)?);
    let unpaired = |path: &Path, folder: &Path| {
        refusal(path, format!("{} has no module of this name", folder.display()))
    };
    let pair = |(name, path): (String, PathBuf)| {
        new.remove(&name).ok_or_else(|| unpaired(&path, after)).map(|other| (name, [path, other]))
    };
    let paired = old.into_iter().map(pair).collect::<Result<_, _>>()?;
    new.values().next().map_or(Ok(paired), |extra| Err(unpaired(extra, before)))
}

/// One side of a module.
struct Version {
    listing: Listing,
    ir: BTreeMap<String, String>,
    traits: BTreeMap<String, Traits>,
    model: Model,
}

fn by_symbol<T>(named: impl IntoIterator<Item = (String, T)>) -> BTreeMap<String, T> {
    named.into_iter().map(|(name, value)| (Listing::symbol(&name).into(), value)).collect()
}

/// Each function, or only its name if one of its counts is unknown.
fn compare_module(
    driver: &Driver,
    module: &str,
    paths: &[PathBuf; 2],
    args: &Args,
) -> Result<Vec<Result<Difference, String>>, Failure> {
    let compile = |path: &PathBuf| -> Result<Version, Failure> {
        let name = path.to_string_lossy();
        let bytes =
            std::fs::read(path).map_err(|it| refusal(path, format!("cannot read it: {it}")))?;
        let read = driver.source(&name, &bytes).read()?;
        let model = driver.costs.for_module(&read.triple(), None)?;
        check_cpu(driver.llvm, driver.options.cpu.as_deref(), Some(&read.triple()), None)?;
        let bodies = if args.html.is_some() { read.bodies() } else { Vec::new() };
        let traits = read.lift().into_iter().map(|(function, _)| (function.name, function.traits));
        let listing = driver.back_end.compile(&name, &bytes, &model.machine)?;
        Ok(Version { listing, ir: by_symbol(bodies), traits: by_symbol(traits), model })
    };
    let (old, new) = rayon::join(|| compile(&paths[0]), || compile(&paths[1]));
    let Version { listing: old, ir: old_ir, traits, model } = old?;
    let Version { listing: new, ir: new_ir, .. } = new?;
    let is_unpaired = |name: &&String| old.0.contains_key(*name) != new.0.contains_key(*name);
    if let Some(name) = old.0.keys().chain(new.0.keys()).find(is_unpaired) {
        let other = paths[0].display();
        return Err(refusal(&paths[1], format!("only one of it and {other} defines @{name}")));
    }
    let difference = |name: &String| {
        let counts = old.counts(name).zip(new.counts(name));
        let (before, after) = counts.ok_or_else(|| format!("{module}:{name}"))?;
        let listings = match args.function.is_some() || (args.html.is_some() && before != after) {
            true => Listings {
                ir: [&old_ir, &new_ir].map(|bodies| bodies.get(name).cloned().unwrap_or_default()),
                assembly: [old.text(name), new.text(name)],
            },
            false => Listings::default(),
        };
        // The back end makes some functions itself, such as outlined ones.
        let goal = model.goal(traits.get(name).unwrap_or(&Traits::default()));
        let (delta, objective) = (Delta::new(before, after, &goal), goal.objective);
        let (module, name, totalled) = (module.into(), name.clone(), model.totalled());
        Ok(Difference { module, name, objective, delta, totalled, listings })
    };
    Ok(old.0.keys().map(difference).collect())
}
