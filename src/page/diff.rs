//! Two texts, line by line.

use super::Text;
use crate::diff::{CONTEXT, LineDiff};

/// A shorter run of unchanged lines is not worth folding.
const LEAST_FOLD: usize = 12;
/// [`hunks`] shows this many lines, and says how many it leaves out.
const MAX_HUNK_LINES: usize = 240;

/// A line that starts with `-`, `+` or a space, in the colour of that sign.
pub fn signed_line(text: &str) -> String {
    let class = match text.chars().next() {
        Some('-') => "line removed",
        Some('+') => "line added",
        _ => "line",
    };
    format!("<div class=\"{class}\">{}</div>\n", Text(text))
}

fn line(&(sign, text): &(char, &str)) -> String {
    signed_line(&format!("{sign} {}", text.trim_end()))
}

/// Long runs of unchanged lines are folded, and open on a click.
pub fn line_diff(before: &str, after: &str) -> String {
    let diff = LineDiff::new([before, after], str::to_owned);
    let lines = |signed: &[(char, &str)]| -> String { signed.iter().map(line).collect() };
    let mut html = String::from("<div class=\"diff\">\n");
    for run in &diff.runs {
        let signed: Vec<_> = diff.signed(run).collect();
        if run.is_equal && signed.len() >= LEAST_FOLD + 2 * CONTEXT {
            let (before, rest) = signed.split_at(CONTEXT);
            let (folded, after) = rest.split_at(rest.len() - CONTEXT);
            let summary = format!("<summary>{} unchanged lines</summary>", folded.len());
            html += &format!(
                "{}<details>{summary}{}</details>{}",
                lines(before),
                lines(folded),
                lines(after)
            );
        } else {
            html += &lines(&signed);
        }
    }
    html + "</div>\n"
}

/// Only the lines near a change, each with its sign; `None` between two such runs. Lines count as
/// unchanged if `key` makes the same of them.
pub fn changed_lines(texts: [&str; 2], key: fn(&str) -> String) -> Vec<Option<(char, &str)>> {
    let (diff, mut lines) = (LineDiff::new(texts, key), Vec::new());
    for hunk in diff.hunks(CONTEXT) {
        lines.extend((!lines.is_empty()).then_some(None));
        lines.extend(hunk.iter().flat_map(|run| diff.signed(run)).map(Some));
    }
    lines
}

/// [`changed_lines`] as HTML.
pub fn hunks(texts: [&str; 2], key: fn(&str) -> String) -> String {
    let lines = changed_lines(texts, key);
    let gap = |text: &str| format!("<div class=\"gap\">{text}</div>\n");
    let show = |entry: &Option<_>| entry.as_ref().map_or(gap("&hellip;"), line);
    let mut html: String = lines.iter().take(MAX_HUNK_LINES).map(show).collect();
    if lines.is_empty() {
        html += &gap("no difference");
    } else if lines.len() > MAX_HUNK_LINES {
        html += &gap(&format!("{} more lines", lines.len() - MAX_HUNK_LINES));
    }
    format!("<div class=\"diff\">\n{html}</div>\n")
}

/// Both texts whole, with like lines level. Lines count as unchanged if `key` makes the same of them.
pub fn side_by_side(texts: [&str; 2], key: fn(&str) -> String) -> String {
    let LineDiff { old, new, runs } = LineDiff::new(texts, key);
    let mut html = String::from(
        "<div class=\"diff\"><table class=\"sides\"><tr><th>before</th><th>after</th></tr>\n",
    );
    for run in runs {
        let sides = [(&old[run.old], "removed"), (&new[run.new], "added")];
        for index in 0..sides[0].0.len().max(sides[1].0.len()) {
            let [left, right] = sides.map(|(lines, class)| match lines.get(index) {
                Some(line) if run.is_equal => format!("<td>{}</td>", Text(line)),
                Some(line) => format!("<td class=\"{class}\">{}</td>", Text(line)),
                None => "<td></td>".into(),
            });
            html += &format!("<tr>{left}{right}</tr>\n");
        }
    }
    html + "</table></div>\n"
}
