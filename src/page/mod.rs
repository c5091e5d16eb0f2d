//! Self-contained HTML pages: escaping, the frame and its style, tables, line diffs and plots.

mod axis;
mod diff;
mod plot;
mod rows;

use std::fmt;

pub use axis::Scale;
pub use diff::{changed_lines, hunks, line_diff, side_by_side, signed_line};
pub use plot::{Plot, Point, Series};
pub use rows::{ROWS_SCRIPT, Row, sortable_table};

const STYLE: &str = include_str!("style.css");
/// The page may load nothing, whatever it holds.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'";

/// Shows as text, in an element or in a quoted attribute.
pub struct Text<'a>(pub &'a str);

impl fmt::Display for Text<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.0.chars().try_for_each(|c| match c {
            '&' | '<' | '>' | '"' | '\'' => write!(out, "&#{};", u32::from(c)),
            _ => fmt::Write::write_char(out, c),
        })
    }
}

pub struct Page {
    title: String,
    contents: String,
    body: String,
}

impl Page {
    pub fn new(title: &str, subtitle: &str) -> Self {
        let body = format!("<p class=\"note\">{}</p>\n", Text(subtitle));
        Self { title: title.into(), contents: String::new(), body }
    }

    pub fn section(&mut self, heading: &str, html: &str) {
        let id = heading.to_lowercase().replace(' ', "-");
        let (id, heading) = (Text(&id), Text(heading));
        self.contents += &format!("<a href=\"#{id}\">{heading}</a>");
        self.body += &format!("<section id=\"{id}\"><h2>{heading}</h2>\n{html}</section>\n");
    }

    /// `style` and `script` are the page's own, and hold nothing from the input.
    pub fn finish(self, style: &'static str, script: &'static str) -> String {
        let (title, Self { contents, body, .. }) = (Text(&self.title), &self);
        format!(
            "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n\
             <meta http-equiv=\"Content-Security-Policy\" content=\"{POLICY}\">\n\
             <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
             <title>{title}</title>\n<style>\n{STYLE}{style}</style></head>\n\
             <body><nav>{contents}</nav><main><h1>{title}</h1>\n{body}</main>\n\
             <script>\n{script}</script></body></html>\n"
        )
    }
}

pub fn paragraph(text: &str) -> String {
    format!("<p>{}</p>\n", Text(text))
}

/// The first row is the head. All columns but the first hold numbers.
pub fn table(rows: &[Vec<String>]) -> String {
    let row = |(index, cells): (usize, &Vec<String>)| {
        let tag = if index == 0 { "th" } else { "td" };
        let cells = cells.iter().map(|cell| format!("<{tag}>{}</{tag}>", Text(cell)));
        format!("<tr>{}</tr>\n", cells.collect::<String>())
    };
    format!(
        "<table class=\"figures\">{}</table>\n",
        rows.iter().enumerate().map(row).collect::<String>()
    )
}
