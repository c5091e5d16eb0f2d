//! An explanation for the terminal.

use itertools::Itertools;

use super::Explanation;
use super::blame::{Blame, Culprit, Effect};
use super::story::Rewrite;
use crate::diff::{CONTEXT, unified};
use crate::text::{columns, counted, row};

/// A function with up to this many lines is shown whole.
const WHOLE_LINES: usize = 60;

/// Lists at most `top` rejected alternatives.
pub fn text(explanation: &Explanation, top: usize) -> String {
    let Explanation { file, costs, ir: [before, after], story, .. } = explanation;
    let mut text = format!("{} in {file} ({costs} costs)\n\n", explanation.title());
    text += &columns(&explanation.figures(), 1);
    text.extend(
        explanation
            .regression()
            .into_iter()
            .chain(explanation.measurement())
            .map(|it| format!("\n{it}\n")),
    );
    text.extend(explanation.blame.as_ref().map(blame));
    if let Some((rule, sightings)) = &explanation.rule {
        text += &format!("\nRule {rule}: it matched at {}\n", counted(sightings.len(), "place"));
        for (fate, group) in &sightings.iter().chunk_by(|it| it.fate) {
            text += &format!("  {fate}\n");
            text.extend(group.take(top.max(1)).map(|sighting| format!("    {sighting}\n")));
        }
    }
    let is_short = before.lines().count() <= WHOLE_LINES;
    if let Some(why) = explanation.why_unchanged() {
        text +=
            &format!("\n{}{why}\n", if is_short { format!("{before}\n") } else { String::new() });
    } else {
        let context = if is_short { WHOLE_LINES } else { CONTEXT };
        text += &format!("\n{}", unified([before, after], context));
    }
    if !story.changes.is_empty() {
        text += "\nChanges\n";
        text.extend(story.changes.iter().map(in_full));
    }
    if !story.rejected.is_empty() && top > 0 {
        let count = story.rejected.len();
        text += &format!("\nRejected alternatives: the {} cheapest of {count}\n", top.min(count));
        for rewrite in story.rejected.iter().take(top) {
            if explanation.rule.is_some() {
                text += &in_full(rewrite);
                continue;
            }
            let rules = rewrite.chain.iter().map(|link| &link.rule).dedup().join(", ");
            text += &format!("  {}\n      {}; by {rules}\n", rewrite.title(), rewrite.effect());
        }
    }
    text += "\nSaturation\n";
    for (number, round) in (1..).zip(&story.rounds) {
        let sizes = round.growth.iter().map(|growth| growth.nodes).join(" -> ");
        text += &format!("  round {number}: {sizes} nodes\n");
    }
    text.extend(explanation.limits().iter().map(|limit| format!("  {limit}\n")));
    text
}

fn blame(blame: &Blame) -> String {
    let row = |it: &Effect| {
        row![format!("  {}", it.label()), it.delta.verdict(), it.counts(), it.rules.join(", ")]
    };
    let mut text = format!("\nBlame\n{}", columns(&blame.effects.iter().map(row).collect_vec(), 4));
    text.extend(blame.sentences().iter().map(|sentence| format!("  {sentence}\n")));
    if let Some(Culprit { ir: [before, after], .. }) = &blame.culprit {
        let diff = unified([before, after], 1);
        text.extend(diff.lines().map(|line| format!("    {line}\n")));
    }
    text
}

fn in_full(rewrite: &Rewrite) -> String {
    let mut text = format!("  {}  ({})\n", rewrite.title(), rewrite.effect());
    text.extend(rewrite.edits.iter().map(|edit| format!("      {edit}\n")));
    for link in rewrite.chain.iter().filter(|_| rewrite.form.is_some()) {
        let terms =
            link.terms.as_ref().map_or(String::new(), |[from, to]| format!(": {from} => {to}"));
        text += &format!("      by {}{terms}\n", link.rule);
    }
    text
}
