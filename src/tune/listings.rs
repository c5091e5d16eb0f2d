//! The IR and the assembly of a function before and after a change, and their diffs.

use crate::measure::mnemonic;
use crate::page::{changed_lines, hunks};

/// Each before and after.
#[derive(Clone, Default)]
pub struct Listings {
    pub ir: [String; 2],
    pub assembly: [String; 2],
}

/// A line less the numbers of its values, labels and metadata, which any change shifts.
fn without_numbering(line: &str) -> String {
    let code = line.split("  ; preds").next().unwrap_or(line).trim_end();
    let (mut key, mut is_name) = (String::new(), true);
    for c in code.chars() {
        if !(is_name && c.is_ascii_digit()) {
            key.push(c);
            is_name = matches!(c, '%' | '!' | '#');
        }
    }
    key
}

impl Listings {
    pub(super) fn html(&self) -> String {
        let ir = hunks(self.ir.each_ref().map(String::as_str), without_numbering);
        let assembly = hunks(self.assembly.each_ref().map(String::as_str), mnemonic);
        format!(
            "<div class=\"pair\"><div class=\"ir\"><h3>IR</h3>{ir}</div>\
             <div class=\"assembly\"><h3>Assembly</h3>{assembly}</div></div>"
        )
    }

    /// The lines of IR that differ, and those around them.
    pub fn ir_diff(&self) -> Vec<String> {
        let lines = changed_lines(self.ir.each_ref().map(String::as_str), without_numbering);
        let show = |(sign, line): (char, &str)| format!("{sign}{line}");
        lines.into_iter().map(|line| line.map_or(" ...".into(), show)).collect()
    }
}
