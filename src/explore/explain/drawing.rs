//! Draws part of an e-graph as SVG: a box for each class, with its operands to its right.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::view::{Class, Entry, View};
use crate::egraph::Id;
use crate::page::Text;

const ROW: f64 = 20.0;
/// The width of a character of the drawing's monospace font.
const CHARACTER: f64 = 7.3;
const COLUMN_GAP: f64 = 56.0;
const BOX_GAP: f64 = 16.0;
const MARGIN: f64 = 10.0;
const MAX_CHARACTERS: usize = 30;
/// A box has at most this many entries; a click lists them all.
const MAX_ROWS: usize = 5;

struct Placed<'a> {
    class: &'a Class,
    title: String,
    rows: Vec<&'a Entry>,
    column: usize,
    x: f64,
    y: f64,
    width: f64,
}

impl Placed<'_> {
    fn hidden(&self) -> usize {
        self.class.entries.len() - self.rows.len()
    }

    fn height(&self) -> f64 {
        ROW * (1 + self.rows.len() + usize::from(self.hidden() > 0)) as f64 + 3.0
    }

    fn children(&self) -> impl Iterator<Item = Id> {
        self.rows.iter().flat_map(|entry| entry.children.iter().copied())
    }
}

fn clipped(text: &str) -> String {
    match text.char_indices().nth(MAX_CHARACTERS) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.into(),
    }
}

fn boxed<'a>(class: &'a Class, part: &[Id]) -> Placed<'a> {
    let mut rows: Vec<&Entry> = class.entries.iter().collect();
    let is_inside = |entry: &Entry| entry.children.iter().any(|child| part.contains(child));
    rows.retain(|entry| !entry.is_edge || entry.is_chosen || is_inside(entry));
    rows.sort_by_key(|entry| (!entry.is_in_program(), !is_inside(entry)));
    rows.truncate(MAX_ROWS);
    let title = format!("{}: {}", clipped(&class.name), class.ty);
    let lengths = rows.iter().map(|entry| clipped(&entry.label).chars().count());
    let width = CHARACTER * lengths.fold(title.chars().count().max(8), usize::max) as f64 + 16.0;
    Placed { class, title, rows, column: 0, x: 0.0, y: 0.0, width }
}

/// Users before operands, as far as cycles allow.
fn users_first(boxes: &BTreeMap<Id, Placed>, part: &[Id]) -> Vec<Id> {
    fn visit(id: Id, boxes: &BTreeMap<Id, Placed>, seen: &mut Vec<Id>, order: &mut Vec<Id>) {
        if let Some(placed) = boxes.get(&id).filter(|_| !seen.contains(&id)) {
            seen.push(id);
            placed.children().for_each(|child| visit(child, boxes, seen, order));
            order.push(id);
        }
    }
    let (mut seen, mut order) = (Vec::new(), Vec::new());
    part.iter().for_each(|&id| visit(id, boxes, &mut seen, &mut order));
    order.reverse();
    order
}

/// Returns the drawing's width and height.
fn lay_out(boxes: &mut BTreeMap<Id, Placed>, part: &[Id]) -> [f64; 2] {
    let order = users_first(boxes, part);
    for (index, id) in order.iter().enumerate() {
        let (column, children) = (boxes[id].column + 1, boxes[id].children().collect::<Vec<_>>());
        for child in children.into_iter().filter(|child| order[index + 1..].contains(child)) {
            boxes.entry(child).and_modify(|child| child.column = child.column.max(column));
        }
    }
    let (mut x, mut height) = (MARGIN, 0f64);
    for column in 0..=boxes.values().map(|placed| placed.column).max().unwrap_or(0) {
        // Each box goes as near as it can to the middle of its users.
        let wanted = |id: Id| {
            let is_user = |it: &&Placed| it.column < column && it.children().contains(&id);
            let heights = boxes.values().filter(is_user).map(|user| user.y).collect_vec();
            (heights.iter().sum::<f64>() / heights.len().max(1) as f64, id)
        };
        let mut members: Vec<(f64, Id)> =
            order.iter().filter(|id| boxes[id].column == column).map(|&id| wanted(id)).collect();
        members.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (mut y, mut widest) = (MARGIN, 0f64);
        for (wanted, id) in members {
            boxes.entry(id).and_modify(|placed| {
                (placed.x, placed.y) = (x, y.max(wanted - ROW));
                (y, widest) = (placed.y + placed.height() + BOX_GAP, widest.max(placed.width));
            });
        }
        (x, height) = (x + widest + COLUMN_GAP, height.max(y));
    }
    [x - COLUMN_GAP + 3.0 * MARGIN, height]
}

/// What a click on the class shows.
fn details(class: &Class) -> String {
    let mut text = format!("{}: {}\n{}\n", class.name, class.ty, class.facts.join("; "));
    for Entry { label, rule, cost, is_chosen, is_edge, .. } in &class.entries {
        let cost = if *is_edge { "one way".into() } else { format!("cost {cost:.2}") };
        text += &format!("\n{} {label}  ({cost}; from {rule})", if *is_chosen { '✓' } else { ' ' });
    }
    text
}

fn style_of(entry: &Entry) -> String {
    let marks = [(entry.is_edge, " one-way"), (entry.is_chosen, " chosen")];
    marks.into_iter().filter_map(|(applies, mark)| applies.then_some(mark)).collect()
}

/// `notes` gives more lines for a class's details.
pub fn draw(view: &View, part: &[Id], notes: &dyn Fn(Id) -> String) -> String {
    let mut boxes: BTreeMap<Id, Placed> =
        part.iter().map(|&id| (id, boxed(&view.classes[&id], part))).collect();
    let [width, height] = lay_out(&mut boxes, part);
    let (mut arrows, mut shapes) = (String::new(), String::new());
    for (&id, placed @ &Placed { x, y, width, .. }) in &boxes {
        let line = |row: usize, class: &str, text: &str| {
            let y = y + ROW * row as f64 + 14.5;
            format!("<text class=\"{class}\" x=\"{:.0}\" y=\"{y}\">{}</text>", x + 8.0, Text(text))
        };
        shapes += &format!(
            "<g class=\"eclass\" data-id=\"{id}\" tabindex=\"0\" role=\"button\"><desc>{}{}</desc>\
             <rect class=\"frame\" x=\"{x:.0}\" y=\"{y:.0}\" width=\"{width:.0}\" height=\"{}\" rx=\"5\"/>{}",
            Text(&details(placed.class)),
            Text(&notes(id)),
            placed.height(),
            line(0, "title", &placed.title)
        );
        for (row, entry) in (1..).zip(&placed.rows) {
            let (top, style) = (y + ROW * row as f64, style_of(entry));
            shapes += &format!(
                "<rect class=\"entry{style}\" x=\"{:.0}\" y=\"{top:.0}\" width=\"{:.0}\" height=\"{}\" rx=\"3\"/>{}",
                x + 3.0,
                width - 6.0,
                ROW - 1.0,
                line(row, style.trim_start(), &clipped(&entry.label))
            );
            let others = entry.children.iter().filter(|&&child| child != id);
            for (child, to) in others.filter_map(|child| boxes.get_key_value(child)) {
                let ([x1, y1], [x2, y2]) = ([x + width, top + ROW / 2.0], [to.x, to.y + ROW / 2.0]);
                arrows += &format!(
                    "<path class=\"arrow{style}\" data-from=\"{id}\" data-to=\"{child}\" \
                     d=\"M{x1:.0} {y1:.0}C{:.0} {y1:.0} {:.0} {y2:.0} {x2:.0} {y2:.0}m-6 -4l6 4l-6 4\"/>",
                    x1 + COLUMN_GAP * 0.7,
                    x2 - COLUMN_GAP * 0.7
                );
            }
        }
        if placed.hidden() > 0 {
            shapes += &line(1 + placed.rows.len(), "more", &format!("{} more", placed.hidden()));
        }
        shapes += "</g>\n";
    }
    format!(
        "<figure class=\"egraph\"><div><svg width=\"{width:.0}\" height=\"{height:.0}\">{arrows}\n{shapes}</svg></div>\
         <pre aria-live=\"polite\">Click a class for its facts and costs.</pre></figure>\n"
    )
}
