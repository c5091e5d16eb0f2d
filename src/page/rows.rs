//! A table that sorts by any column, and whose rows open on a click.

use super::Text;

/// Makes such tables work; a page that has one passes this as its script.
pub const ROWS_SCRIPT: &str = include_str!("rows.js");

pub struct Row {
    pub name: String,
    /// Each as it sorts, and as it shows.
    pub numbers: Vec<(f64, String)>,
    /// The text of a last column.
    pub words: Option<String>,
    /// HTML, which becomes part of the page only when the row is opened.
    pub details: String,
}

pub fn sortable_table(head: &[String], rows: &[Row]) -> String {
    let mut html = String::from("<div class=\"scroll\"><table class=\"figures rows\"><thead><tr>");
    html.extend(head.iter().map(|title| format!("<th><button>{}</button></th>", Text(title))));
    html += "</tr></thead>\n";
    for Row { name, numbers, words, details } in rows {
        html +=
            &format!("<tbody><tr><td><button aria-expanded=\"false\">{}</button></td>", Text(name));
        html.extend(
            numbers
                .iter()
                .map(|(key, shown)| format!("<td data-key=\"{key}\">{}</td>", Text(shown))),
        );
        html.extend(words.iter().map(|words| format!("<td class=\"words\">{}</td>", Text(words))));
        html += &format!(
            "</tr><template><tr class=\"details\"><td colspan=\"{}\">{details}</td></tr></template></tbody>\n",
            head.len()
        );
    }
    html + "</table></div>\n"
}
