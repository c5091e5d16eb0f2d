//! `eggopt verify`: validates a translation.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use indicatif::ProgressBar;
use rayon::prelude::*;

use super::options::UndefArgs;
use super::solver::{TimeoutArg, Z3Arg};
use super::{Common, Failure, Outcome, Status, print_data};
use crate::batch::Job;
use crate::ir::Described;
use crate::llvm::Module;
use crate::prove::{Solver, Validator, Verdict};

#[derive(clap::Args)]
pub struct Args {
    /// A module that holds @src and @tgt, or else the module before the translation
    #[arg(value_name = "FILE")]
    before: PathBuf,
    /// The module after the translation; its functions are paired with FILE's by name
    after: Option<PathBuf>,
    /// With two modules, only this function; may be repeated
    #[arg(long, value_name = "NAME", requires = "after")]
    function: Vec<String>,
    #[command(flatten)]
    undef: UndefArgs,
    #[command(flatten)]
    solver: Z3Arg,
    #[command(flatten)]
    timeout: TimeoutArg,
}

pub fn run(args: Args, common: &Common) -> Outcome {
    let inputs = Vec::from_iter([&args.before].into_iter().chain(&args.after).cloned());
    let llvm = super::load::llvm_for(common, &inputs)?;
    let read = |path: &Path| -> Result<Module, Failure> {
        let bytes = Job::reading(path.into()).read()?;
        Ok(Module::read(llvm, &path.to_string_lossy(), &bytes, None)?)
    };
    let (before, after) = (read(&args.before)?, args.after.as_deref().map(read).transpose()?);
    let validator = Validator {
        solver: Solver::find(args.solver.z3.as_deref())?,
        timeout: args.timeout.get(),
        strict_undef: !args.undef.no_undef_inputs,
    };
    let sources = before.lift_described();
    let find = |name: &str| {
        let missing =
            || format!("{}: error: it defines no function @{name}", args.before.display());
        sources.iter().find(|source| source.function.name == name).ok_or_else(missing)
    };
    let Some(after) = after else {
        let verdict = validator.validate(find("src")?, find("tgt")?)?;
        print_data(&format!("{verdict}\n"))?;
        return Ok(tally(&[verdict]).0);
    };
    let mut wanted: Vec<&Described> =
        args.function.iter().map(|name| find(name)).collect::<Result<_, _>>()?;
    if wanted.is_empty() {
        wanted.extend(&sources);
    }
    let (mut names, mut verdicts) =
        (Vec::new(), compare_all(&validator, &wanted, &after.lift_described())?);
    names.extend(wanted.iter().map(|source| format!("@{}", source.function.name)));
    let mut outlines = [before.outline(), after.outline()];
    for outline in outlines.iter_mut().filter(|_| !args.function.is_empty()) {
        outline.retain(|name, text| names.contains(name) || !text.starts_with("define "));
    }
    for (name, why) in differences(&outlines[0], &outlines[1]) {
        if !names.contains(name) || why == DIFFERS {
            names.push(name.clone());
            verdicts.push(Verdict::Unknown(why.into()));
        }
    }
    let troubles = names.iter().zip(&verdicts).filter(|entry| *entry.1 != Verdict::Proved);
    let report: String = troubles.map(|(name, verdict)| format!("{name}: {verdict}\n")).collect();
    let (status, summary) = tally(&verdicts);
    print_data(&format!("{report}{summary}\n"))?;
    Ok(status)
}

type Outline = BTreeMap<String, String>;

const DIFFERS: &str = "it is declared or initialized otherwise in the second module";

/// What differs outside the code, and how. A declaration that only one module has is not used by both.
fn differences<'a>(before: &'a Outline, after: &'a Outline) -> BTreeMap<&'a String, &'static str> {
    let compare = |name| match (before.get(name), after.get(name)) {
        (Some(one), Some(other)) => (one != other).then_some((name, DIFFERS)),
        (Some(one), None) | (None, Some(one)) if one.starts_with("declare ") => None,
        _ => Some((name, "only one of the modules has it")),
    };
    before.keys().chain(after.keys()).filter_map(compare).collect()
}

fn compare_all(
    validator: &Validator,
    sources: &[&Described],
    targets: &[Described],
) -> Result<Vec<Verdict>, Failure> {
    let targets: rustc_hash::FxHashMap<&str, &Described> =
        targets.iter().map(|target| (target.function.name.as_str(), target)).collect();
    let progress = ProgressBar::new(sources.len() as u64);
    let compare = |source: &&Described| match targets.get(source.function.name.as_str()) {
        Some(target) => validator.validate(source, target),
        None => Ok(Verdict::Unknown("the second module does not define it".into())),
    };
    let verdicts = sources.par_iter().with_max_len(1).map(compare).inspect(|_| progress.inc(1));
    Ok(verdicts.collect::<Result<_, _>>()?)
}

fn tally(verdicts: &[Verdict]) -> (Status, String) {
    let proved = verdicts.iter().filter(|verdict| **verdict == Verdict::Proved).count();
    let refuted = verdicts.iter().filter(|verdict| matches!(verdict, Verdict::Refuted(_))).count();
    let unknown = verdicts.len() - proved - refuted;
    let summary = format!("{proved} proved, {refuted} refuted, {unknown} unknown");
    (Status::of_proofs(refuted, unknown), summary)
}
