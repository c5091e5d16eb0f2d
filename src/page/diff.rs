//! Two texts, line by line.

use similar::{ChangeTag, TextDiff};

use super::Text;

/// Unchanged lines that stay in view on each side of a change.
const CONTEXT: usize = 3;
/// A shorter run of unchanged lines is not worth folding.
const LEAST_FOLD: usize = 12;

/// Long runs of unchanged lines are folded, and open on a click.
pub fn line_diff(before: &str, after: &str) -> String {
    let diff = TextDiff::from_lines(before, after);
    let changes: Vec<_> = diff.iter_all_changes().collect();
    let lines = |changes: &[similar::Change<&str>]| -> String {
        let line = |change: &similar::Change<&str>| {
            let (class, sign) = match change.tag() {
                ChangeTag::Delete => ("line removed", '-'),
                ChangeTag::Insert => ("line added", '+'),
                ChangeTag::Equal => ("line", ' '),
            };
            format!("<div class=\"{class}\">{sign} {}</div>\n", Text(change.value().trim_end()))
        };
        changes.iter().map(line).collect()
    };
    let mut html = String::from("<div class=\"diff\">\n");
    for run in changes.chunk_by(|a, b| a.tag() == b.tag()) {
        if run[0].tag() == ChangeTag::Equal && run.len() >= LEAST_FOLD + 2 * CONTEXT {
            let folded = &run[CONTEXT..run.len() - CONTEXT];
            html += &format!(
                "{}<details><summary>{} unchanged lines</summary>{}</details>{}",
                lines(&run[..CONTEXT]),
                folded.len(),
                lines(folded),
                lines(&run[run.len() - CONTEXT..])
            );
        } else {
            html += &lines(run);
        }
    }
    html + "</div>\n"
}
