//! An explanation as one page that needs nothing else.

use super::Explanation;
use super::drawing::draw;
use super::story::{Rewrite, Story};
use crate::egraph::{Growth, Id};
use crate::page::{Page, Plot, Series, Text, line_diff, paragraph, signed_line, table};

/// A graph with up to this many classes is drawn whole.
const WHOLE_CLASSES: usize = 32;
/// The part around one rewrite has up to this many.
const PART_CLASSES: usize = 16;
/// This many rewrites of each list get a drawing.
const MAX_DRAWINGS: usize = 200;
/// The changes that save most are shown open.
const OPEN_CHANGES: usize = 3;
const BUSIEST_RULES: usize = 10;

const LEGEND: &str = "<p class=\"legend\">Each box is a class of equal forms, with its operands to its right. \
    <span class=\"chosen\">chosen</span> is in the function after the round. \
    <span class=\"one-way\">may become</span> is a one-way edge.</p>\n";

/// Lists at most `top` rejected alternatives.
pub fn html(explanation: &Explanation, top: usize) -> String {
    let Explanation { file, costs, report, ir: [before, after], story, .. } = explanation;
    let mut page =
        Page::new(&format!("@{}", report.name), &format!("{file}, with the {costs} costs"));
    let why = explanation.why_unchanged().map(paragraph).unwrap_or_default();
    page.section("Costs", &(table(&explanation.figures()) + &why));
    if let Some(pressure) = &explanation.pressure {
        let series = |(name, points): (&str, &Vec<(u32, String)>)| {
            let height = |(count, place): &(u32, String)| {
                (f64::from(*count), format!("{count} after {place}"))
            };
            Series::steps(name, points.iter().map(height))
        };
        let series: Vec<Series> =
            ["before", "after"].into_iter().zip(pressure).map(series).collect();
        let note = "Each op counts where the back end is expected to put it.";
        let plot = Plot::of_counts("instruction", "predicted VGPRs").draw(&series);
        page.section("Pressure", &(plot + &paragraph(note)));
    }
    page.section("Diff", &line_diff(before, after));
    if !story.changes.is_empty() {
        page.section("Changes", &(LEGEND.to_owned() + &cards(story, &story.changes, OPEN_CHANGES)));
    }
    let shown = &story.rejected[..top.min(story.rejected.len())];
    let count = match story.rejected.len() {
        0 => "No alternative was turned down.".into(),
        all => format!("Rejected alternatives: the {} cheapest of {all}.", shown.len()),
    };
    let limits: String = explanation.limits().iter().map(|limit| paragraph(limit)).collect();
    page.section("Why not", &(limits + &paragraph(&count) + &cards(story, shown, 0)));
    if !story.rounds.is_empty() {
        page.section("E-graph", &graphs(story));
        page.section("Growth", &growth(explanation));
    }
    page.finish(include_str!("page.css"), include_str!("page.js"))
}

/// `round` counts from 1.
fn drawing(story: &Story, round: usize, part: &[Id]) -> String {
    let notes = |class: Id| {
        let is_about = |rewrite: &&Rewrite| {
            rewrite.round == Some(round) && rewrite.classes.first() == Some(&class)
        };
        let rewrites = story.changes.iter().chain(&story.rejected).filter(is_about);
        let lines: String =
            rewrites.map(|it| format!("\n  {}  ({})", it.title(), it.effect())).collect();
        if lines.is_empty() { lines } else { format!("\n\nPriced in place:{lines}") }
    };
    if part.is_empty() { String::new() } else { draw(&story.rounds[round - 1].view, part, &notes) }
}

fn card(summary: &str, body: &str, is_open: bool) -> String {
    let open = if is_open { " open" } else { "" };
    format!("<details class=\"rewrite\"{open}><summary>{summary}</summary>\n{body}</details>\n")
}

fn cards(story: &Story, rewrites: &[Rewrite], open: usize) -> String {
    let mut best: Vec<usize> = (0..rewrites.len()).collect();
    best.sort_by_key(|&index| (rewrites[index].cost.unwrap_or(0.0) * 100.0) as i64);
    best.truncate(open);
    let of_rewrite = |(index, rewrite): (usize, &Rewrite)| {
        let mut body: String = rewrite.edits.iter().map(|edit| signed_line(edit)).collect();
        if !body.is_empty() {
            body = format!("<div class=\"diff\">{body}</div>");
        }
        body += "<ol>";
        for link in &rewrite.chain {
            let terms = link.terms.as_ref().map(|[from, to]| {
                format!(" <code>{}</code> &#8658; <code>{}</code>", Text(from), Text(to))
            });
            body += &format!("<li><b>{}</b>{}</li>", Text(&link.rule), terms.unwrap_or_default());
        }
        body += "</ol>";
        if let Some(round) = rewrite.round.filter(|_| index < MAX_DRAWINGS || best.contains(&index))
        {
            let part = story.rounds[round - 1].view.around(&rewrite.classes, 1, PART_CLASSES);
            body += &drawing(story, round, &part);
        }
        let (title, effect) = (rewrite.title(), rewrite.effect());
        let summary =
            format!("<code>{}</code> <span class=\"note\">{}</span>", Text(&title), Text(&effect));
        card(&summary, &body, best.contains(&index))
    };
    rewrites.iter().enumerate().map(of_rewrite).collect()
}

fn graphs(story: &Story) -> String {
    let mut html = LEGEND.to_owned();
    for (number, round) in (1..).zip(&story.rounds) {
        let view = &round.view;
        let all: Vec<Id> = view.variable_classes().map(|class| *class.0).collect();
        let of_round = |rewrites: &[Rewrite]| -> Vec<Id> {
            let here = rewrites.iter().filter(|rewrite| rewrite.round == Some(number));
            here.flat_map(|rewrite| rewrite.classes.iter().take(4).copied()).collect()
        };
        let (changed, rejected) = (of_round(&story.changes), of_round(&story.rejected));
        let (part, what) = match () {
            _ if all.len() <= WHOLE_CLASSES => {
                (view.around(&[&view.roots[..], &all].concat(), 0, WHOLE_CLASSES), "all")
            }
            _ if changed.is_empty() => (
                view.around(&rejected, 1, PART_CLASSES),
                "around the cheapest rejected alternatives,",
            ),
            _ => (view.around(&changed, 2, WHOLE_CLASSES), "around the changes,"),
        };
        let summary = format!("Round {number}: {what} {} of {} classes", part.len(), all.len());
        html += &card(&summary, &drawing(story, number, &part), number == 1);
    }
    html
}

fn growth(explanation: &Explanation) -> String {
    let series = (1..).zip(&explanation.story.rounds).map(|(number, round)| {
        let height = |at: &Growth| {
            (at.nodes as f64, format!("{} nodes in {} classes", at.nodes, at.classes))
        };
        Series::steps(&format!("round {number}"), round.growth.iter().map(height))
    });
    let mut rows = vec![["busiest rules", "matches", "nodes added"].map(String::from).to_vec()];
    for (rule, work) in explanation.work.iter().take(BUSIEST_RULES) {
        rows.push(vec![rule.clone(), work.matches.to_string(), work.nodes.to_string()]);
    }
    Plot::of_counts("iteration", "Nodes and edges").draw(&series.collect::<Vec<_>>())
        + &table(&rows)
}
