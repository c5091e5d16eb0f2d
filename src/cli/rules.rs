//! `eggopt rules`: lists, proves and exports rules.

use std::collections::HashSet;
use std::path::PathBuf;

use serde_json::json;

use super::options::DriverArgs;
use super::solver::{ProvingArgs, TimeoutArg, Z3Arg, proofs_as_json, prove_all};
use super::{Common, Outcome, Status, print_data, print_json, rules_discover, rules_try};
use crate::explore::export;
use crate::explore::usage::RuleStats;
use crate::optimize::pipeline;
use crate::prove::{self, RuleCounterexample, RuleProver, RuleVerdict};
use crate::rules::{Direction, Domain, Rule, RuleError, RuleSet, Widths};
use crate::text::{columns, suggestion};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List rules, and the widths at which each is proved or what it does on a corpus
    List(List),
    /// Prove rules with Z3
    Check {
        #[command(flatten)]
        selection: Selection,
        #[command(flatten)]
        solver: Z3Arg,
        #[command(flatten)]
        timeout: TimeoutArg,
        /// Print JSON, with each counterexample as data
        #[arg(long)]
        json: bool,
    },
    /// Prove rules, then measure a corpus with and without them
    Try(rules_try::Args),
    /// Find new rules in code, or make one of a pair of @src and @tgt
    Discover(rules_discover::Args),
    /// Print a rule as LLVM IR, for Alive2 or as a lit test
    Export(Export),
}

#[derive(clap::Args)]
pub struct List {
    #[command(flatten)]
    selection: Selection,
    /// Optimize these modules or folders, and count each rule's matches, nodes, uses and time
    #[arg(long, value_name = "CORPUS", num_args = 1..)]
    stats: Vec<PathBuf>,
    /// Print the counts as JSON
    #[arg(long, requires = "stats")]
    json: bool,
    #[command(flatten, next_help_heading = "Optimizing")]
    driver: DriverArgs,
}

#[derive(clap::Args)]
pub struct Export {
    /// The rule's name, or a file with one rule
    #[arg(value_name = "NAME|FILE")]
    rule: PathBuf,
    /// A rule file, or a folder of them, in which to look for NAME before the embedded rules
    #[arg(long, value_name = "PATH")]
    rules: Vec<PathBuf>,
    #[command(flatten)]
    proving: ProvingArgs,
    #[arg(long, value_enum, default_value_t = ExportFormat::Alive2)]
    format: ExportFormat,
    /// The width of the rule's types, where it leaves the choice
    #[arg(long, value_name = "BITS", default_value_t = 32, value_parser = clap::value_parser!(u32).range(1..=128))]
    width: u32,
    /// The file to write
    #[arg(short, long, value_name = "OUT", default_value = "-")]
    output: PathBuf,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum ExportFormat {
    /// A pair of @src and @tgt, which `eggopt verify` reads too
    Alive2,
    /// An InstCombine test with FileCheck lines
    Lit,
}

#[derive(clap::Args)]
pub struct Selection {
    /// Rule files, or folders of them [default: the embedded rules]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Only the rules whose name or family contains this text; may be repeated
    #[arg(long, value_name = "TEXT")]
    only: Vec<String>,
}

impl Selection {
    fn load(&self) -> Result<RuleSet, RuleError> {
        let mut set = if self.paths.is_empty() { RuleSet::embedded() } else { RuleSet::default() };
        self.paths.iter().try_for_each(|path| set.add_path(path))?;
        Ok(set)
    }

    fn wants(&self, name: &str, family: &str) -> bool {
        self.only.is_empty()
            || self.only.iter().any(|text| name.contains(text) || family.contains(text))
    }

    fn pick<'a>(&self, set: &'a RuleSet) -> Result<Vec<&'a Rule>, String> {
        let matches = |rule: &Rule, text| rule.name.contains(text) || rule.family.contains(text);
        if let Some(text) =
            self.only.iter().find(|&text| !set.rules().any(|rule| matches(rule, text)))
        {
            return Err(format!("no rule's name or family contains `{text}`"));
        }
        Ok(set.rules().filter(|rule| self.wants(&rule.name, &rule.family)).collect())
    }
}

pub fn run(command: Command, common: &Common) -> Outcome {
    match command {
        Command::List(args) if args.stats.is_empty() => list(&args),
        Command::List(args) => stats(args, common),
        Command::Try(args) => rules_try::run(args, common),
        Command::Discover(args) => rules_discover::run(args, common),
        Command::Export(args) => export(args, common),
        Command::Check { selection, solver, timeout, json } => {
            let mut prover = RuleProver::new(solver.z3.as_deref(), timeout.get());
            prover.is_afresh = true;
            let set = selection.load()?;
            let rules = selection.pick(&set)?;
            let (status, report, verdicts) = prove_all(&rules, &prover)?;
            let example = |lines: &str| json!(RuleCounterexample::new(lines));
            match json {
                true => print_json(json!({ "proofs": proofs_as_json(&rules, &verdicts, example) })),
                false => print_data(&report),
            }?;
            Ok(status)
        }
    }
}

fn stats(List { selection, stats: corpus, json, mut driver }: List, common: &Common) -> Outcome {
    driver.rules.extend(selection.paths.iter().cloned());
    let (driver, listed) = (driver.open(common, &[])?, selection.load()?);
    let is_wanted = |stats: &RuleStats| {
        let is_listed =
            selection.paths.is_empty() || listed.rules().any(|rule| rule.name == stats.name);
        is_listed && selection.wants(&stats.name, &stats.family)
    };
    rules_try::stats(&driver, &corpus, is_wanted, json)
}

fn export(args: Export, common: &Common) -> Outcome {
    let (mut own, embedded, name) =
        (RuleSet::default(), RuleSet::embedded(), args.rule.to_string_lossy());
    let is_file = args.rule.is_file() && args.rules.is_empty();
    let paths = if is_file { std::slice::from_ref(&args.rule) } else { &args.rules };
    let mut files = common.files();
    files.read_all(super::load::rule_files(paths));
    let output = files.module(&args.output, None)?;
    paths.iter().try_for_each(|path| own.add_path(path))?;
    let all = || own.rules().chain(embedded.rules());
    let rule = match own.added() {
        [only] if is_file => only,
        rules if is_file => {
            let count = rules.len();
            return Err(format!("{name}: error: it holds {count} rules; choose one with `rules export NAME --rules {name}`").into());
        }
        _ if pipeline::rules().iter().any(|rule| rule.name == name) => {
            return Err(format!("`{name}` is built in, and has no pattern to export").into());
        }
        _ => all().find(|rule| rule.name == name).ok_or_else(|| {
            let hint = suggestion(&name, all().map(|rule| &*rule.name));
            format!("there is no rule or file `{name}`{hint}")
        })?,
    };
    if !is_file {
        let mut alone = own.clone();
        alone.retain_added(|other| other.name == rule.name);
        eprint!("{}", args.proving.options().admit(&mut alone)?);
    }
    let write = match args.format {
        ExportFormat::Alive2 => export::alive2,
        ExportFormat::Lit => export::lit,
    };
    output.write(write(common.llvm()?, rule, args.width)?)?;
    Ok(Status::Done)
}

fn list(List { selection, driver, .. }: &List) -> Outcome {
    let mut set = selection.load()?;
    let only_listed: HashSet<String> = set.added().iter().map(|it| it.name.clone()).collect();
    driver.rules.iter().try_for_each(|path| set.add_path(path))?;
    driver.disable.iter().try_for_each(|name| set.disable(name, &pipeline::rules()))?;
    let (mut added, mut options) = (set.clone(), driver.proving.options());
    added.retain_added(|rule| !only_listed.contains(&rule.name));
    eprint!("{}", options.admit(&mut added)?);
    let rules = selection.pick(&set)?;
    let row = |rule: &Rule| {
        let arrow = match rule.direction {
            Direction::Refines => "=>",
            Direction::Equal => "==",
            Direction::BothWays => "<=>",
        };
        let verdict = match rule.shipped {
            true => Some(RuleVerdict::Proved(rule.widths)),
            false => prove::verdict_in(&options.verdicts, rule),
        };
        let proof = match verdict.as_ref().map_or(Widths::NONE, RuleVerdict::widths) {
            _ if matches!(verdict, Some(RuleVerdict::Refuted(_))) => "wrong".into(),
            Widths::NONE => "not proved".into(),
            _ if !rule.types.contains(&Domain::Int) => "proved".into(),
            Widths::ALL => "proved at every width".into(),
            widths => format!("proved at {widths}"),
        };
        vec![rule.family.clone(), rule.name.clone(), format!("{arrow:3}"), proof]
    };
    print_data(&columns(&Vec::from_iter(rules.into_iter().map(row)), 4))
}
