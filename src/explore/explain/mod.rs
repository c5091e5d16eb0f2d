//! What became of one function and why, from a trace of its run.

mod drawing;
mod formats;
mod html;
mod notation;
mod pressure;
mod story;
mod text;
mod view;

pub use formats::{dot, json};
pub use html::html;
pub use text::text;

use self::notation::Notation;
use self::story::Story;
use super::usage::usage;
use super::{CompileUnit, Driver, Error};
use crate::cost::Metric;
use crate::driver::FunctionReport;
use crate::egraph::Work;
use crate::measure::Counts;
use crate::optimize::{Settings, optimize};
use crate::text::counted;

/// LLVM numbers unnamed values anew after any change, so that every line would differ. They are
/// therefore named, with their numbers between these marks.
const NUMBER_START: &str = "eggopt.number.";
const NUMBER_END: &str = ".eggopt.end";

/// LLVM adds digits to a name that is taken, and those are set off by a dot.
fn unmarked(text: &str) -> String {
    // LLVM prints no label for an entry block without a name.
    let entry = text
        .split_once(&format!(" {{\n{NUMBER_START}"))
        .and_then(|(head, rest)| Some((head, rest.split_once('\n')?.1)));
    let text = entry
        .map_or(text.into(), |(head, body)| format!("{head} {{\n{body}"))
        .replace(NUMBER_START, "");
    let dot = |piece: &str| if piece.starts_with(|c: char| c.is_ascii_digit()) { "." } else { "" };
    text.split(NUMBER_END).map(|piece| format!("{}{piece}", dot(piece))).collect()
}

pub struct Explanation {
    file: String,
    costs: String,
    report: FunctionReport,
    /// Before and after, as LLVM prints it, but with the input's numbers.
    ir: [String; 2],
    /// `None` if the back end cannot compile the module, or its assembly cannot be counted.
    machine: Option<[Counts; 2]>,
    story: Story,
    /// The rules that added most to the e-graphs come first.
    work: Vec<(String, Work)>,
    /// On a GPU, before and after: the registers at each instruction.
    pressure: Option<[Vec<(u32, String)>; 2]>,
}

pub fn explain(driver: &Driver, unit: &CompileUnit, index: usize) -> Result<Explanation, Error> {
    let input = &unit.functions[index];
    let trace =
        optimize(input, Settings { is_traced: true, ..driver.settings(unit, &driver.rules) });
    driver.check_solver()?;
    let body = &trace.body;
    let bodies = unit.only(index, body.as_ref());
    let module = driver.source(&unit.name, &unit.bytes).read()?;
    let examine = |name: &dyn Fn(usize) -> String| {
        let (function, binding) = module.lift().swap_remove(index);
        binding.name_the_unnamed(name);
        let mut names = binding.names();
        names.values.iter_mut().chain(&mut names.blocks).for_each(|name| *name = unmarked(name));
        let pressure =
            pressure::along(Notation { names: &names, function: &function }, &unit.model);
        (unmarked(&binding.text()), names, pressure)
    };
    let (before, names, pressure_before) =
        examine(&|number| format!("{NUMBER_START}{number}{NUMBER_END}"));
    if let Some(body) = &body {
        let (function, binding) = module.lift().swap_remove(index);
        binding.write_back(&function, body);
    }
    let (after, _, pressure_after) = examine(&|number| format!("t.{number}"));
    let counts = |bodies| match driver.compile(unit, bodies) {
        Err(cause) if cause.is_of_helper() => Err(cause),
        listing => Ok(listing.ok().and_then(|listing| listing.counts(&input.name))),
    };
    let old = counts(&[])?;
    let new = if old.is_some() && body.is_some() { counts(&bodies)? } else { old };
    let machine = old.zip(new).map(Into::into);
    let mut work: Vec<_> = usage(&trace, &driver.rules.set)
        .into_iter()
        .map(|(name, usage)| (name, usage.work))
        .collect();
    work.retain(|entry| entry.1.matches > 0);
    work.sort_by_key(|entry| std::cmp::Reverse((entry.1.nodes, entry.1.matches)));
    Ok(Explanation {
        file: unit.name.clone(),
        costs: unit.model.name.clone(),
        story: Story::new(&trace, &names, &driver.rules.set, &unit.model),
        report: FunctionReport::split(input, &unit.model, trace).1,
        ir: [before, after],
        machine,
        work,
        pressure: pressure_before.zip(pressure_after).map(<[_; 2]>::from),
    })
}

impl Explanation {
    pub fn rounds(&self) -> usize {
        self.story.rounds.len()
    }

    /// A table of the costs before and after, with its head.
    fn figures(&self) -> Vec<Vec<String>> {
        let costs = [&self.report.before, &self.report.after];
        let mut figures = vec![
            ("predicted cost".to_owned(), costs.map(|cost| format!("{:.2}", cost.weighted))),
            ("IR instructions".into(), costs.map(|cost| cost.ir_instructions.to_string())),
        ];
        if let [Some(before), Some(after)] = costs.map(|cost| cost.vgprs) {
            figures
                .push(("predicted VGPRs".into(), [before, after].map(|count| count.to_string())));
        }
        for metric in Metric::ALL.into_iter().filter(|&metric| metric != Metric::Weighted) {
            let counts = self.machine.map(|counts| counts.map(|counts| counts.get(metric)));
            if let Some(counts) = counts.filter(|counts| *counts != [0.0; 2]) {
                figures.push((
                    format!("machine code: {metric}"),
                    counts.map(|count| count.to_string()),
                ));
            }
        }
        let objective = self.report.objective.unwrap_or_default();
        let head = (format!("for {objective}"), ["before", "after"].map(String::from));
        [head]
            .into_iter()
            .chain(figures)
            .map(|(name, [before, after])| vec![name, before, after])
            .collect()
    }

    /// Why the function is as it was, if it is.
    fn why_unchanged(&self) -> Option<&'static str> {
        match () {
            _ if self.report.changed => None,
            _ if self.report.rounds == 0 => Some(
                "It is left alone: it is optnone, naked, or a coroutine that is not yet split.",
            ),
            _ if self.story.is_dropped => Some(
                "It stays as it was: together, the changes save less than the cost file's `thresholds.function`.",
            ),
            _ => Some("It stays as it was: no rewrite made it cheaper."),
        }
    }

    fn limits(&self) -> Vec<String> {
        let advice = |(limit, count): (&String, &u32)| {
            let what = match limit.as_str() {
                "rounds" => "The last round still changed the function".into(),
                "ways" => {
                    format!("{} had more forms than were priced", counted(*count as usize, "value"))
                }
                "nodes" | "iterations" => {
                    format!("Saturation ran out of {limit} in {count} of {} rounds", self.rounds())
                }
                _ => {
                    return format!(
                        "The fixed limit `{limit}` was reached {}.",
                        counted(*count as usize, "time")
                    );
                }
            };
            format!("{what}; a higher --effort allows more.")
        };
        let limits: Vec<String> = self.report.limits.iter().map(advice).collect();
        if limits.is_empty() { vec!["No limit was hit.".into()] } else { limits }
    }
}
