//! `eggopt verify`: validates a translation.

use std::path::{Path, PathBuf};

use indicatif::ProgressBar;
use itertools::Itertools;
use serde_json::{Value, json};

use super::options::UndefArgs;
use super::solver::{TimeoutArg, Z3Arg};
use super::{Common, Failure, Outcome, Status, print_data, print_json};
use crate::batch::Job;
use crate::driver::validate_modules;
use crate::llvm::Module;
use crate::prove::{Solver, Validator, Verdict};
use crate::symbol::{Pattern, shown};

#[derive(clap::Args)]
pub struct Args {
    /// A module that holds @src and @tgt, or else the module before the translation
    #[arg(value_name = "FILE")]
    before: PathBuf,
    /// The module after the translation; its functions are paired with FILE's by name
    after: Option<PathBuf>,
    /// With two modules, only the function of this name, mangled or not, or else those that match it;
    /// may be repeated
    #[arg(long, value_name = "NAME|REGEX", requires = "after")]
    function: Vec<Pattern>,
    /// Print JSON, with each counterexample as data
    #[arg(long)]
    json: bool,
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
    let names = sources.iter().map(|it| it.function.name.as_str()).collect_vec();
    let lacks = |what: String| format!("{}: error: it defines {what}", args.before.display());
    let verdicts = if let Some(after) = &after {
        let picked = args.function.iter().map(|pattern| pattern.pick(&names).map_err(lacks));
        let picked: Vec<usize> = picked.flatten_ok().try_collect()?;
        let wanted = match picked.is_empty() {
            true => sources.iter().collect_vec(),
            false => picked.iter().unique().map(|&index| &sources[index]).collect(),
        };
        let (progress, wanted) =
            (ProgressBar::new(wanted.len() as u64), (&wanted[..], picked.is_empty()));
        validate_modules(&validator, [&before, after], wanted, &|| progress.inc(1))?
    } else {
        let find = |name: &str| {
            let source = sources.iter().find(|source| source.function.name == name);
            source.ok_or_else(|| lacks(format!("no function @{name}")))
        };
        vec![("@src".into(), validator.validate(find("src")?, find("tgt")?)?)]
    };
    let proved = verdicts.iter().filter(|it| it.1 == Verdict::Proved).count();
    let refuted = verdicts.iter().filter(|it| matches!(it.1, Verdict::Refuted(_))).count();
    let unknown = verdicts.len() - proved - refuted;
    if args.json {
        let functions = verdicts.iter().map(as_json).collect_vec();
        print_json(
            json!({ "functions": functions, "proved": proved, "refuted": refuted, "unknown": unknown }),
        )?;
    } else if after.is_none() {
        print_data(&format!("{}\n", verdicts[0].1))?;
    } else {
        let line = |(name, verdict): &(String, Verdict)| {
            format!("{}: {verdict}\n", name.strip_prefix('@').map_or(name.clone(), shown))
        };
        let report: String =
            verdicts.iter().filter(|it| it.1 != Verdict::Proved).map(line).collect();
        print_data(&format!("{report}{proved} proved, {refuted} refuted, {unknown} unknown\n"))?;
    }
    Ok(Status::of_proofs(refuted, unknown))
}

fn as_json((name, verdict): &(String, Verdict)) -> Value {
    let mut entry = match verdict {
        Verdict::Proved => json!({ "verdict": "proved" }),
        Verdict::Refuted(example) => json!({ "verdict": "refuted", "counterexample": example }),
        Verdict::Unknown(why) => json!({ "verdict": "unknown", "reason": why }),
        Verdict::ProvedUpTo(bound) => json!({ "verdict": "unknown", "reason": bound.to_string() }),
    };
    entry["name"] = name.strip_prefix('@').unwrap_or(name).into();
    entry
}
