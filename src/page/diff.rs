//! Two texts, line by line.

use similar::{Algorithm, ChangeTag, DiffTag, TextDiff, capture_diff_slices, group_diff_ops};

use super::Text;

/// Unchanged lines that stay in view on each side of a change.
const CONTEXT: usize = 3;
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

fn line(tag: ChangeTag, text: &str) -> String {
    signed_line(&format!("{tag} {}", text.trim_end()))
}

/// Long runs of unchanged lines are folded, and open on a click.
pub fn line_diff(before: &str, after: &str) -> String {
    let diff = TextDiff::from_lines(before, after);
    let changes: Vec<_> = diff.iter_all_changes().collect();
    let lines = |changes: &[similar::Change<&str>]| -> String {
        changes.iter().map(|change| line(change.tag(), change.value())).collect()
    };
    let mut html = String::from("<div class=\"diff\">\n");
    for run in changes.chunk_by(|a, b| a.tag() == b.tag()) {
        if run[0].tag() == ChangeTag::Equal && run.len() >= LEAST_FOLD + 2 * CONTEXT {
            let (before, rest) = run.split_at(CONTEXT);
            let (folded, after) = rest.split_at(rest.len() - CONTEXT);
            let summary = format!("<summary>{} unchanged lines</summary>", folded.len());
            html += &format!(
                "{}<details>{summary}{}</details>{}",
                lines(before),
                lines(folded),
                lines(after)
            );
        } else {
            html += &lines(run);
        }
    }
    html + "</div>\n"
}

/// Only the lines near a change, each with its sign; `None` between two such runs. Lines count as
/// unchanged if `key` makes the same of them.
pub fn changed_lines(
    [before, after]: [&str; 2],
    key: fn(&str) -> String,
) -> Vec<Option<(ChangeTag, &str)>> {
    let [old, new] = [before, after].map(|text| text.lines().collect::<Vec<_>>());
    let [old_keys, new_keys] =
        [&old, &new].map(|lines| lines.iter().map(|it| key(it)).collect::<Vec<_>>());
    let mut lines = Vec::new();
    for hunk in group_diff_ops(capture_diff_slices(Algorithm::Myers, &old_keys, &new_keys), CONTEXT)
    {
        lines.extend((!lines.is_empty()).then_some(None));
        for step in hunk {
            let (gone, come) = (&old[step.old_range()], &new[step.new_range()]);
            let is_equal = step.tag() == DiffTag::Equal;
            lines
                .extend(gone.iter().filter(|_| !is_equal).map(|&it| Some((ChangeTag::Delete, it))));
            let tag = if is_equal { ChangeTag::Equal } else { ChangeTag::Insert };
            lines.extend(come.iter().map(|&it| Some((tag, it))));
        }
    }
    lines
}

/// [`changed_lines`] as HTML.
pub fn hunks(texts: [&str; 2], key: fn(&str) -> String) -> String {
    let lines = changed_lines(texts, key);
    let gap = |text: &str| format!("<div class=\"gap\">{text}</div>\n");
    let show =
        |entry: &Option<(ChangeTag, &str)>| entry.map_or(gap("&hellip;"), |it| line(it.0, it.1));
    let mut html: String = lines.iter().take(MAX_HUNK_LINES).map(show).collect();
    if lines.is_empty() {
        html += &gap("no difference");
    } else if lines.len() > MAX_HUNK_LINES {
        html += &gap(&format!("{} more lines", lines.len() - MAX_HUNK_LINES));
    }
    format!("<div class=\"diff\">\n{html}</div>\n")
}

/// Both texts whole, with like lines level. Lines count as unchanged if `key` makes the same of them.
pub fn side_by_side([before, after]: [&str; 2], key: fn(&str) -> String) -> String {
    let [old, new] = [before, after].map(|text| text.lines().collect::<Vec<_>>());
    let [old_keys, new_keys] =
        [&old, &new].map(|lines| lines.iter().map(|it| key(it)).collect::<Vec<_>>());
    let mut html = String::from(
        "<div class=\"diff\"><table class=\"sides\"><tr><th>before</th><th>after</th></tr>\n",
    );
    for step in capture_diff_slices(Algorithm::Myers, &old_keys, &new_keys) {
        let sides = [(&old[step.old_range()], "removed"), (&new[step.new_range()], "added")];
        for index in 0..sides[0].0.len().max(sides[1].0.len()) {
            let [left, right] = sides.map(|(lines, class)| match lines.get(index) {
                Some(line) if step.tag() == DiffTag::Equal => format!("<td>{}</td>", Text(line)),
                Some(line) => format!("<td class=\"{class}\">{}</td>", Text(line)),
                None => "<td></td>".into(),
            });
            html += &format!("<tr>{left}{right}</tr>\n");
        }
    }
    html + "</table></div>\n"
}
