//! An explanation as one page that needs nothing else.

use super::Explanation;
use super::blame::{Blame, Culprit, Effect};
use super::drawing::draw;
use super::pressure::{Pressure, levels};
use super::source::Quote;
use super::story::{Rewrite, Story};
use crate::egraph::{Growth, Id};
use crate::explore::fates::Sighting;
use crate::measure::mnemonic;
use crate::page::{
    Page, Plot, Series, Text, hunks, line_diff, paragraph, side_by_side, signed_line, table,
};
use crate::text::{counted, row};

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
    let Explanation { file, costs, ir: [before, after], story, .. } = explanation;
    let mut page = Page::new(&explanation.title(), &format!("{file}, with the {costs} costs"));
    let warning =
        explanation.regression().map(|it| format!("<p class=\"warning\">{}</p>\n", Text(&it)));
    let notes =
        explanation.measurement().into_iter().chain(explanation.why_unchanged().map(String::from));
    let notes: String = notes.map(|note| paragraph(&note)).collect();
    page.section("Costs", &(warning.unwrap_or_default() + &table(&explanation.figures()) + &notes));
    if let Some(found) = &explanation.blame {
        page.section("Blame", &blame(found));
    }
    if let Some((rule, sightings)) = &explanation.rule {
        let item = |it: &Sighting| {
            format!("<li><b>{}</b> <code>{}</code></li>", it.fate, Text(&it.to_string()))
        };
        let found = paragraph(&format!("{rule} matched at {}.", counted(sightings.len(), "place")));
        page.section(
            "Rule",
            &format!("{found}<ul>{}</ul>", sightings.iter().map(item).collect::<String>()),
        );
    }
    if let Some(sides) = &explanation.pressure {
        page.section(
            "Pressure",
            &pressure_plot(
                sides,
                explanation.machine.as_ref().map_or(0, |it| it.delta.after.vgprs as u32),
            ),
        );
    }
    page.section("Diff", &line_diff(before, after));
    if let Some(machine) = &explanation.machine {
        page.section(
            "Assembly",
            &side_by_side(machine.assembly.each_ref().map(String::as_str), mnemonic),
        );
    }
    if !explanation.source.is_empty() {
        page.section("Source", &source(&explanation.source));
    }
    if !story.changes.is_empty() {
        page.section("Changes", &(LEGEND.to_owned() + &cards(story, &story.changes, OPEN_CHANGES)));
    }
    let shown = &story.rejected[..top.min(story.rejected.len())];
    let count = match story.rejected.len() {
        0 => "No alternative was turned down.".into(),
        all => format!("Rejected alternatives: the {} cheapest of {all}.", shown.len()),
    };
    let limits: String = explanation.limits().iter().map(|limit| paragraph(limit)).collect();
    let (saving, idle): (Vec<_>, Vec<_>) =
        shown.iter().cloned().partition(|it| it.cost.is_some_and(|cost| cost < 0.0));
    let folded = (!idle.is_empty()).then(|| {
        let summary = format!("{} with no gain", counted(idle.len(), "alternative"));
        format!(
            "<details class=\"idle\"><summary>{summary}</summary>\n{}</details>\n",
            cards(story, &idle, 0)
        )
    });
    page.section(
        "Why not",
        &(limits + &paragraph(&count) + &cards(story, &saving, 0) + &folded.unwrap_or_default()),
    );
    if !story.rounds.is_empty() {
        page.section("E-graph", &graphs(story));
        page.section("Growth", &growth(explanation));
    }
    page.finish(include_str!("page.css"), include_str!("page.js"))
}

fn blame(blame: &Blame) -> String {
    let mut html: String = blame.sentences().iter().map(|sentence| paragraph(sentence)).collect();
    if let Some(Culprit { ir, .. }) = &blame.culprit {
        html += &hunks(ir.each_ref().map(String::as_str), str::to_owned);
    }
    let row = |it: &Effect| row![it.label(), it.delta.verdict(), it.counts(), it.rules.join(", ")];
    let rows =
        crate::text::table(row!["", "", "machine code", "rules"], blame.effects.iter().map(row));
    html + &format!("<div class=\"scroll wordy\">{}</div>", table(&rows))
}

fn pressure_plot(sides: &[Pressure; 2], measured: u32) -> String {
    let series = |(name, side): (&str, &Pressure)| {
        let height =
            |(count, place): &(u32, String)| (f64::from(*count), format!("{count} after {place}"));
        Series::steps(name, side.points.iter().map(height))
    };
    let series: Vec<Series> = ["before", "after"].into_iter().zip(sides).map(series).collect();
    let plot = Plot {
        levels: &levels(sides, measured),
        ..Plot::of_counts("instruction", "Predicted VGPRs")
    };
    let note = "Each op counts where the back end is expected to put it. A dashed line is a step of occupancy.";
    let real =
        (measured > 0).then(|| format!(" The back end really uses {measured} VGPRs afterwards."));
    plot.draw(&series) + &paragraph(&(note.to_owned() + &real.unwrap_or_default()))
}

fn source(quotes: &[Quote]) -> String {
    let line = |Quote { place, text, is_changed }: &Quote| {
        let (class, text) =
            (if *is_changed { "touched" } else { "" }, text.as_deref().unwrap_or_default());
        format!("<tr class=\"{class}\"><th>{}</th><td>{}</td></tr>\n", Text(place), Text(text))
    };
    let lines: String = quotes.iter().map(line).collect();
    paragraph("The marked lines have instructions that were replaced, moved or removed.")
        + &format!("<div class=\"diff\"><table class=\"source\">{lines}</table></div>\n")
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
