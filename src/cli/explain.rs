//! `eggopt explain`: what became of one function, and why.

use std::path::PathBuf;

use itertools::Itertools;

use super::load;
use super::options::DriverArgs;
use super::{Common, Outcome, Status, print_data};
use crate::driver::Driver;
use crate::explore::explain::{self, Question};
use crate::explore::usage::switched_on;
use crate::symbol::{Pattern, demangled, shown};
use crate::text::suggestion;

/// An error names at most this many of a module's functions.
const LISTED_FUNCTIONS: usize = 8;

#[derive(clap::Args)]
pub struct Args {
    /// A `.ll` or `.bc` file, or `-` for standard input
    file: PathBuf,
    /// The function of this name, mangled or not, or else the one that matches it [default: the only one, or @src]
    #[arg(long, value_name = "NAME|REGEX")]
    function: Option<Pattern>,
    /// Explain what --measure makes of the function
    #[arg(long)]
    measure: bool,
    /// Compile each edit, and say what it does. This is done anyway for a function that gets worse
    #[arg(long)]
    blame: bool,
    /// Say what became of each match of this rule. Without --function, in a function that has one
    #[arg(long, value_name = "NAME")]
    rule: Option<String>,
    /// Print the e-graph in the egraph-serialize format, with the explanation under the key `eggopt`
    #[arg(long)]
    json: bool,
    /// Write the e-graph for Graphviz
    #[arg(long, value_name = "OUT")]
    dot: Option<PathBuf>,
    /// Write a page with the diff, the changes and drawings of the e-graph
    #[arg(long, value_name = "OUT")]
    html: Option<PathBuf>,
    /// The round whose e-graph --json and --dot give
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..))]
    round: u16,
    /// How many rejected alternatives to list [default: 5, or 30 on a page]
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    #[command(flatten)]
    driver: DriverArgs,
}

fn check_rule(driver: &Driver, rule: &str) -> Result<(), String> {
    let names: Vec<&str> = switched_on(&driver.rules.set).map(|(_, name)| name).collect();
    match names.contains(&rule) {
        true => Ok(()),
        false => Err(format!("no rule `{rule}` is switched on{}", suggestion(rule, names))),
    }
}

pub fn run(args: Args, common: &Common) -> Outcome {
    let mut files = args.driver.reading(std::slice::from_ref(&args.file), common)?;
    if args.json || (args.dot.is_none() && args.html.is_none()) {
        files.print(true)?;
    }
    let mut output =
        |path: &Option<PathBuf>| path.as_ref().map(|path| files.document(path)).transpose();
    let (dot, html) = (output(&args.dot)?, output(&args.html)?);
    let mut driver = args.driver.open(common, std::slice::from_ref(&args.file))?;
    driver.options.measure = args.measure.then(std::env::current_exe).transpose()?;
    let question = Question { blames: args.blame, rule: args.rule.as_deref() };
    question.rule.map(|rule| check_rule(&driver, rule)).transpose()?;
    let unit = load::unit(&driver, args.file)?;
    let index = match (&args.function, unit.functions.len(), question.rule) {
        (Some(pattern), ..) => unit.pick(pattern)?,
        (None, 0, _) => return Err(unit.unfit("it defines no function").into()),
        (None, 1, _) => 0,
        (None, _, Some(rule)) => explain::find_rule(&driver, &unit, rule).ok_or_else(|| {
            unit.unfit(format!("none of its functions has the left side of `{rule}`"))
        })?,
        (None, count, None) => unit.find("src").map_err(|_| {
            let plain = |name: &str| demangled(name).unwrap_or_else(|| name.into());
            let names = unit.names().into_iter().take(LISTED_FUNCTIONS).map(plain).join(", ");
            unit.unfit(format!(
                "choose one of its {count} functions with --function, such as {names}"
            ))
        })?,
    };
    let explanation = explain::explain(&driver, &unit, index, &question)?;
    let (round, rounds) = (usize::from(args.round) - 1, explanation.rounds());
    if round >= rounds && (args.json || args.dot.is_some()) {
        let name = shown(&unit.functions[index].name);
        let why = format!("{name} has no round {}: it went through {rounds}", args.round);
        return Err(unit.unfit(why).into());
    }
    if let Some(dot) = dot {
        dot.write(explain::dot(&explanation, round))?;
    }
    if let Some(html) = html {
        html.write(explain::html(&explanation, args.top.unwrap_or(30)))?;
    }
    match (args.json, args.dot.or(args.html)) {
        (true, _) => print_data(&format!("{:#}\n", explain::json(&explanation, round))),
        (_, None) => print_data(&explain::text(&explanation, args.top.unwrap_or(5))),
        _ => Ok(Status::Done),
    }
}
