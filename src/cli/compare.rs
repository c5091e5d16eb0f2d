//! `eggopt compare`: two versions of some modules, by their machine code.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use serde::Serialize;
use similar::{Algorithm, capture_diff_slices};

use super::{Common, Outcome, Status, print_data};
use crate::batch;
use crate::cost::{Metric, Model};
use crate::llvm::{Llvm, Module};
use crate::measure::{BackEnd, Compiled, Counts, Listing};
use crate::text::suggestion;

const FORMAT_VERSION: u32 = 1;

type Failure = Box<dyn std::error::Error + Send + Sync>;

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
    /// How many of the worse and of the better functions the table lists
    #[arg(long, value_name = "N", default_value_t = 10)]
    top: usize,
    /// The cost model whose ranking counts [default: by the triple]
    #[arg(long, value_name = "NAME|FILE")]
    costs: Option<PathBuf>,
    #[command(flatten)]
    target: Target,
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
    let mut input = Vec::new();
    std::io::stdin().read_to_end(&mut input)?;
    let module = Module::read(common.llvm()?, "<stdin>", &input, target.mtriple.as_deref())?;
    std::io::stdout().write_all(&module.compile(target.mcpu.as_deref().unwrap_or_default())?)?;
    Ok(Status::Done)
}

#[derive(Serialize)]
struct Difference {
    module: String,
    name: String,
    before: Counts,
    after: Counts,
    /// The change of each element of the rank; the first that is not zero is positive if it is worse.
    change: Vec<i64>,
    #[serde(skip)]
    assembly: [Vec<String>; 2],
}

impl Difference {
    fn verdict(&self) -> i64 {
        self.change.iter().find(|&&change| change != 0).map_or(0, |change| change.signum())
    }
}

#[derive(Serialize)]
struct Comparison<'a> {
    version: u32,
    functions: usize,
    better: usize,
    worse: usize,
    before: Counts,
    after: Counts,
    differences: Vec<&'a Difference>,
}

pub fn run(args: Args, common: &Common) -> Outcome {
    let llvm = common.llvm()?;
    let model = args.costs.as_deref().map(Model::load).transpose()?;
    let Target { mtriple, mcpu } = &args.target;
    let back_end = BackEnd {
        program: std::env::current_exe()?,
        llvm: llvm.path().into(),
        triple: mtriple.clone(),
        cpu: mcpu.clone(),
    };
    let compare = |(module, paths): (String, [PathBuf; 2])| {
        compare_module(llvm, &back_end, model.as_ref(), &module, &paths, args.function.is_some())
    };
    let modules: Vec<Vec<Difference>> = pairs(&args.before, &args.after)?
        .into_par_iter()
        .with_max_len(1)
        .map(compare)
        .collect::<Result<_, _>>()?;
    let mut all: Vec<Difference> = modules.into_iter().flatten().collect();
    all.sort_by(|a, b| b.change.cmp(&a.change));
    let mut comparison = Comparison {
        version: FORMAT_VERSION,
        functions: all.len(),
        better: all.iter().filter(|function| function.verdict() < 0).count(),
        worse: all.iter().filter(|function| function.verdict() > 0).count(),
        before: Counts::default(),
        after: Counts::default(),
        differences: all.iter().filter(|function| function.before != function.after).collect(),
    };
    for function in &all {
        comparison.before += function.before;
        comparison.after += function.after;
    }
    print_data(&match &args.function {
        Some(name) => side_by_side(&all, name)?,
        None if args.json => serde_json::to_string_pretty(&comparison)? + "\n",
        None => table(&comparison, args.top),
    })
}

/// The two files of each module, by its name.
fn pairs(before: &Path, after: &Path) -> Result<Vec<(String, [PathBuf; 2])>, Failure> {
    let name = |path: &Path| path.with_extension("").to_string_lossy().into_owned();
    if !before.is_dir() && !after.is_dir() {
        return Ok(vec![(
            name(before.file_name().map_or(before, Path::new)),
            [before.into(), after.into()],
        )]);
    }
    let by_name = |folder: &Path| -> Result<BTreeMap<String, PathBuf>, Failure> {
        if !folder.is_dir() {
            return Err(format!(
                "{}: error: compare two folders or two files; this is no folder",
                folder.display()
            )
            .into());
        }
        let mut found = BTreeMap::new();
        for path in batch::modules_in(folder, None)? {
            if let Some(other) = found.insert(name(path.strip_prefix(folder)?), path.clone()) {
                return Err(format!(
                    "{}: error: {} has the same name",
                    path.display(),
                    other.display()
                )
                .into());
            }
        }
        Ok(found)
    };
    let (old, mut new) = (by_name(before)?, by_name(after)?);
    let unpaired = |path: &Path, folder: &Path| {
        format!("{}: error: {} has no module of this name", path.display(), folder.display())
    };
    let pair = |(name, path): (String, PathBuf)| {
        new.remove(&name).ok_or_else(|| unpaired(&path, after)).map(|other| (name, [path, other]))
    };
    let paired = old.into_iter().map(pair).collect::<Result<_, _>>()?;
    new.values().next().map_or(Ok(paired), |extra| Err(unpaired(extra, before).into()))
}

fn compare_module(
    llvm: &'static Llvm,
    back_end: &BackEnd,
    model: Option<&Model>,
    module: &str,
    paths: &[PathBuf; 2],
    keeps_assembly: bool,
) -> Result<Vec<Difference>, Failure> {
    let compile = |path: &PathBuf| -> Result<(Listing, &Model), Failure> {
        let name = path.to_string_lossy();
        let bytes = std::fs::read(path)
            .map_err(|cause| format!("{name}: error: cannot read it: {cause}"))?;
        let triple = Module::read(llvm, &name, &bytes, back_end.triple.as_deref())?.triple();
        let model = model.unwrap_or_else(|| Model::for_triple(&triple));
        Ok((back_end.compile(&name, &bytes, &model.machine)?, model))
    };
    let (old, new) = rayon::join(|| compile(&paths[0]), || compile(&paths[1]));
    let ((Listing(old), model), (Listing(new), _)) = (old?, new?);
    if let Some(name) =
        old.keys().chain(new.keys()).find(|name| old.contains_key(*name) != new.contains_key(*name))
    {
        return Err(format!(
            "{}: error: only one of it and {} defines @{name}",
            paths[1].display(),
            paths[0].display()
        )
        .into());
    }
    let difference = |((name, old), new): ((String, Compiled), Compiled)| Difference {
        module: module.into(),
        name,
        before: old.counts,
        after: new.counts,
        change: new
            .counts
            .rank(&model.machine)
            .into_iter()
            .zip(old.counts.rank(&model.machine))
            .map(|(new, old)| new - old)
            .collect(),
        assembly: if keeps_assembly { [old.lines, new.lines] } else { Default::default() },
    };
    Ok(old.into_iter().zip(new.into_values()).map(difference).collect())
}

fn table(comparison: &Comparison, top: usize) -> String {
    let used = |&(_, metric): &(&str, Metric)| {
        comparison.before.get(metric) + comparison.after.get(metric) > 0
    };
    let metrics: Vec<_> = Metric::NAMED.into_iter().filter(used).collect();
    let mut text = format!("{:14}{:>10}{:>10}{:>9}\n", "", "before", "after", "change");
    for &(name, metric) in &metrics {
        let (before, after) = (comparison.before.get(metric), comparison.after.get(metric));
        let change = if before == 0 {
            "new".into()
        } else {
            format!("{:+.2}%", 100.0 * (after as f64 / before as f64 - 1.0))
        };
        text += &format!("{name:14}{before:>10}{after:>10}{change:>9}\n");
    }
    text += &format!(
        "{} functions: {} better, {} worse\n",
        comparison.functions, comparison.better, comparison.worse
    );
    let worse = comparison.differences.iter().filter(|function| function.verdict() > 0).take(top);
    let better =
        comparison.differences.iter().rev().filter(|function| function.verdict() < 0).take(top);
    for (index, function) in worse.chain(better).enumerate() {
        if index == 0 {
            text += &format!(
                "\n{:6}{}  function\n",
                "",
                metrics.iter().map(|(name, _)| format!("{name:>13}")).collect::<String>()
            );
        }
        let change = |&(_, metric): &(&str, Metric)| {
            format!(
                "{:>+13}",
                function.after.get(metric) as i64 - function.before.get(metric) as i64
            )
        };
        let verdict = if function.verdict() > 0 { "worse" } else { "better" };
        text += &format!(
            "{verdict:6}{}  {}:{}\n",
            metrics.iter().map(change).collect::<String>(),
            function.module,
            function.name
        );
    }
    text
}

fn side_by_side(all: &[Difference], wanted: &str) -> Result<String, String> {
    let wanted = wanted.strip_prefix('@').unwrap_or(wanted);
    let found: Vec<_> = all
        .iter()
        .filter(|function| {
            function.name == wanted || format!("{}:{}", function.module, function.name) == wanted
        })
        .collect();
    let [old, new] = match found[..] {
        [function] => &function.assembly,
        [] => {
            return Err(format!(
                "there is no function `{wanted}`{}",
                suggestion(wanted, all.iter().map(|function| &*function.name))
            ));
        }
        [first, ..] => {
            return Err(format!(
                "{} modules define it; name one, as in `{}:{wanted}`",
                found.len(),
                first.module
            ));
        }
    };
    // Registers and labels are numbered afresh, so lines are aligned by their mnemonics.
    let mnemonics = |lines: &'_ [String]| {
        lines
            .iter()
            .map(|line| line.split(' ').nth(2).unwrap_or(":").to_owned())
            .collect::<Vec<_>>()
    };
    let width = old.iter().map(String::len).max().unwrap_or(0).min(60);
    let mut text = String::new();
    for step in capture_diff_slices(Algorithm::Myers, &mnemonics(old), &mnemonics(new)) {
        let (left, right) = (&old[step.old_range()], &new[step.new_range()]);
        for row in 0..left.len().max(right.len()) {
            let mark = match (left.get(row), right.get(row)) {
                _ if step.tag() == similar::DiffTag::Equal => ' ',
                (Some(_), Some(_)) => '|',
                (Some(_), None) => '<',
                (None, _) => '>',
            };
            let [left, right] =
                [left, right].map(|lines| lines.get(row).map_or("", String::as_str));
            text += format!("{left:width$} {mark} {right}").trim_end();
            text.push('\n');
        }
    }
    Ok(text)
}
