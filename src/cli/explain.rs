//! `eggopt explain`: what became of one function, and why.

use std::path::PathBuf;

use itertools::Itertools;

use super::load;
use super::options::DriverArgs;
use super::{Common, Outcome, Status, print_data};
use crate::explore::explain;

/// An error names at most this many of a module's functions.
const LISTED_FUNCTIONS: usize = 8;

#[derive(clap::Args)]
pub struct Args {
    /// A `.ll` or `.bc` file, or `-` for standard input
    file: PathBuf,
    /// The function to explain [default: the only one, or @src]
    #[arg(long, value_name = "NAME")]
    function: Option<String>,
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

pub fn run(args: Args, common: &Common) -> Outcome {
    let mut files = args.driver.reading(std::slice::from_ref(&args.file), common)?;
    if args.json || (args.dot.is_none() && args.html.is_none()) {
        files.print(true)?;
    }
    let mut output =
        |path: &Option<PathBuf>| path.as_ref().map(|path| files.document(path)).transpose();
    let (dot, html) = (output(&args.dot)?, output(&args.html)?);
    let driver = args.driver.open(common, std::slice::from_ref(&args.file))?;
    let unit = load::unit(&driver, args.file)?;
    let index = match (&args.function, unit.functions.len()) {
        (Some(name), _) => unit.find(name)?,
        (None, 0) => return Err(unit.unfit("it defines no function").into()),
        (None, 1) => 0,
        (None, count) => unit.find("src").map_err(|_| {
            let names = unit.functions.iter().take(LISTED_FUNCTIONS).map(|it| &it.name).join(", ");
            unit.unfit(format!(
                "choose one of its {count} functions with --function, such as {names}"
            ))
        })?,
    };
    let explanation = explain::explain(&driver, &unit, index)?;
    let (round, rounds) = (usize::from(args.round) - 1, explanation.rounds());
    if round >= rounds && (args.json || args.dot.is_some()) {
        let name = &unit.functions[index].name;
        let why = format!("@{name} has no round {}: it went through {rounds}", args.round);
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
