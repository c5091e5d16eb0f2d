//! Plots as inline SVG.

use super::Text;
use super::axis::{Axis, Scale};

const LEFT: f64 = 60.0;
const TOP: f64 = 12.0;
const LEVEL_LABELS: f64 = 120.0;
const WIDE: [f64; 2] = [860.0, 200.0];
/// Two of these fit side by side.
const HALF: [f64; 2] = [440.0, 300.0];
/// The style has this many colours.
const COLOURS: usize = 6;
/// Up to this many points of a line are drawn as dots.
const MAX_DOTS: usize = 40;

/// Across, up, and what the pointer shows there.
pub type Point = (f64, f64, String);

pub struct Series {
    pub name: String,
    pub points: Vec<Point>,
    pub is_line: bool,
}

impl Series {
    pub fn cloud(name: &str, points: impl IntoIterator<Item = Point>) -> Self {
        Self { name: name.into(), points: points.into_iter().collect(), is_line: false }
    }

    pub fn line(name: &str, points: impl IntoIterator<Item = Point>) -> Self {
        Self { is_line: true, ..Self::cloud(name, points) }
    }

    /// A line with one point for each step across.
    pub fn steps(name: &str, heights: impl IntoIterator<Item = (f64, String)>) -> Self {
        Self::line(name, (0..).zip(heights).map(|(at, (up, tip))| (f64::from(at), up, tip)))
    }
}

pub struct Plot<'a> {
    /// Each axis, with its label.
    pub across: (&'a str, Scale),
    pub up: (&'a str, Scale),
    pub is_wide: bool,
    /// Both axes are alike, with a line where they agree.
    pub has_diagonal: bool,
    /// Heights at which a line is drawn across, each with its label.
    pub levels: &'a [(f64, String)],
}

impl<'a> Plot<'a> {
    pub fn new(across: (&'a str, Scale), up: (&'a str, Scale)) -> Self {
        Self { across, up, is_wide: false, has_diagonal: false, levels: &[] }
    }

    pub fn of_counts(across: &'a str, up: &'a str) -> Self {
        Self { is_wide: true, ..Self::new((across, Scale::Count), (up, Scale::Count)) }
    }

    pub fn draw(&self, series: &[Series]) -> String {
        let points = || series.iter().flat_map(|series| &series.points);
        let shared = || points().filter(|_| self.has_diagonal).flat_map(|it| [it.0, it.1]);
        let across = Axis::over(self.across.1, points().map(|it| it.0).chain(shared()));
        let levels = self.levels.iter().map(|level| level.0);
        let up = Axis::over(self.up.1, points().map(|it| it.1).chain(shared()).chain(levels));
        let mut frame = Frame::new(self, &up);
        for &at in &across.marks {
            frame.mark_across(across.place(at), &at.to_string(), !self.is_wide);
        }
        if self.has_diagonal {
            let ([x, y], [to_x, to_y]) = (frame.at(0.0, 0.0), frame.at(1.0, 1.0));
            frame.svg += &format!("<path class=\"diagonal\" d=\"M{x} {y}L{to_x} {to_y}\"/>");
        }
        for (height, label) in self.levels {
            let ([right, y], label) = (frame.at(1.0, up.place(*height)), Text(label));
            frame.svg += &format!(
                "<path class=\"diagonal\" d=\"M{LEFT} {y:.1}H{right}\"/>\
                 <text class=\"level\" x=\"{}\" y=\"{:.1}\">{label}</text>",
                right + 6.0,
                y + 4.0
            );
        }
        for (index, Series { name, points, is_line }) in series.iter().enumerate() {
            let place = |(x, y, tip): &Point| {
                (frame.at(across.place(*x), up.place(*y)), Text(tip).to_string())
            };
            let places: Vec<_> = points.iter().map(place).collect();
            let mut shapes = String::new();
            if *is_line {
                let line: String =
                    places.iter().map(|([x, y], _)| format!("{x:.1},{y:.1} ")).collect();
                shapes += &format!("<polyline points=\"{line}\"/>");
            }
            let class = match is_line {
                false => "speck",
                true if points.len() <= MAX_DOTS => "dot",
                true => "spot",
            };
            shapes.extend(places.iter().map(|([x, y], tip)| {
                format!("<circle class=\"{class}\" cx=\"{x:.1}\" cy=\"{y:.1}\" r=\"3\"><title>{tip}</title></circle>")
            }));
            frame.series(index, name, &shapes);
        }
        frame.finish(self)
    }

    /// One bar for each label, with its height and the index of its colour among `kinds`.
    pub fn bars(&self, kinds: &[&str], bars: &[(String, usize, usize)]) -> String {
        let up = Axis::over(self.up.1, bars.iter().map(|bar| bar.1 as f64));
        let (mut frame, width) = (Frame::new(self, &up), 1.0 / bars.len().max(1) as f64);
        let mut shapes = vec![String::new(); kinds.len()];
        for (index, (label, height, kind)) in bars.iter().enumerate() {
            let start = index as f64 * width;
            frame.mark_across(start + width / 2.0, label, false);
            let [x, y] = frame.at(start + 0.1 * width, up.place(*height as f64));
            let [right, bottom] = frame.at(start + 0.9 * width, 0.0);
            shapes[*kind] += &format!(
                "<rect x=\"{x:.1}\" y=\"{y:.1}\" width=\"{:.1}\" height=\"{:.1}\"><title>{height}</title></rect>",
                right - x,
                bottom - y
            );
        }
        for (index, name) in kinds.iter().enumerate() {
            frame.series(index, name, &shapes[index]);
        }
        frame.finish(self)
    }
}

struct Frame {
    size: [f64; 2],
    svg: String,
    legend: String,
}

impl Frame {
    fn new(plot: &Plot, up: &Axis) -> Self {
        let size = if plot.is_wide { WIDE } else { HALF };
        let mut frame = Self { size, svg: String::new(), legend: String::new() };
        for &at in &up.marks {
            let [right, y] = frame.at(1.0, up.place(at));
            frame.svg += &format!(
                "<path class=\"grid\" d=\"M{LEFT} {y:.1}H{right}\"/>\
                 <text x=\"{}\" y=\"{:.1}\" text-anchor=\"end\">{at}</text>",
                LEFT - 6.0,
                y + 4.0
            );
        }
        frame.label(0.5, 34.0, plot.across.0);
        frame
    }

    fn at(&self, across: f64, up: f64) -> [f64; 2] {
        [LEFT + self.size[0] * across, TOP + self.size[1] * (1.0 - up)]
    }

    fn label(&mut self, across: f64, below: f64, text: &str) {
        let [x, y] = self.at(across, 0.0);
        let (y, text) = (y + below, Text(text));
        self.svg += &format!("<text x=\"{x:.1}\" y=\"{y}\" text-anchor=\"middle\">{text}</text>");
    }

    fn mark_across(&mut self, across: f64, text: &str, has_line: bool) {
        self.label(across, 16.0, text);
        if has_line {
            let [x, y] = self.at(across, 0.0);
            self.svg += &format!("<path class=\"grid\" d=\"M{x:.1} {y}V{TOP}\"/>");
        }
    }

    fn series(&mut self, index: usize, name: &str, shapes: &str) {
        let colour = index % COLOURS;
        self.svg += &format!("\n<g class=\"series colour{colour}\">{shapes}</g>");
        self.legend += &format!(" <span class=\"colour{colour}\">&#9632; {}</span>", Text(name));
    }

    fn finish(self, plot: &Plot) -> String {
        format!(
            "<figure class=\"plot{}\"><figcaption>{}:{}</figcaption>\n\
             <svg role=\"img\" viewBox=\"0 0 {} {}\">{}</svg></figure>\n",
            if plot.is_wide { "" } else { " half" },
            Text(plot.up.0),
            self.legend,
            LEFT + self.size[0] + if plot.levels.is_empty() { 20.0 } else { LEVEL_LABELS },
            TOP + self.size[1] + 42.0,
            self.svg
        )
    }
}
