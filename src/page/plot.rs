//! Line plots as inline SVG.

use super::Text;

const WIDTH: f64 = 860.0;
const HEIGHT: f64 = 200.0;
const LEFT: f64 = 56.0;
const TOP: f64 = 12.0;
/// The style has this many colours.
const COLOURS: usize = 6;
/// Up to this many points of a series are drawn as dots.
const MAX_DOTS: usize = 40;

pub struct Series {
    pub name: String,
    /// One for each step along the x axis, with what the pointer shows there.
    pub points: Vec<(f64, String)>,
}

/// A round distance between ticks that gives at most five, and never a fraction.
fn tick(most: f64) -> f64 {
    let power = 10f64.powf((most / 5.0).max(1.0).log10().floor());
    [1.0, 2.0, 5.0]
        .into_iter()
        .map(|f| f * power)
        .find(|step| most / step <= 5.0)
        .unwrap_or(10.0 * power)
}

pub fn plot(x_axis: &str, y_axis: &str, series: &[Series]) -> String {
    let last =
        series.iter().map(|series| series.points.len()).max().unwrap_or(0).max(2) as f64 - 1.0;
    let most = series.iter().flat_map(|series| &series.points).fold(1.0, |most, p| p.0.max(most));
    let most = (most / tick(most)).ceil() * tick(most);
    let (x, y) = (|at: f64| LEFT + WIDTH * at / last, |at: f64| TOP + HEIGHT * (1.0 - at / most));
    let ticks =
        |end: f64| (0..).map(move |n| f64::from(n) * tick(end)).take_while(move |at| *at <= end);
    let mut svg = String::new();
    for at in ticks(most) {
        let (y, right) = (y(at), x(last));
        svg += &format!(
            "<path class=\"grid\" d=\"M{LEFT} {y:.1}H{right}\"/>\
             <text x=\"{}\" y=\"{:.1}\" text-anchor=\"end\">{at}</text>",
            LEFT - 6.0,
            y + 4.0
        );
    }
    let label = |x: f64, below: f64, text: &str| {
        let y = TOP + HEIGHT + below;
        format!("<text x=\"{x:.1}\" y=\"{y}\" text-anchor=\"middle\">{}</text>", Text(text))
    };
    svg.extend(ticks(last).map(|at| label(x(at), 16.0, &at.to_string())));
    svg += &label(x(last / 2.0), 34.0, x_axis);
    let mut legend = String::new();
    for (index, Series { name, points }) in series.iter().enumerate() {
        let colour = index % COLOURS;
        let places =
            || (0..).zip(points).map(|(at, point)| (x(f64::from(at)), y(point.0), &point.1));
        let line: String = places().map(|(x, y, _)| format!("{x:.1},{y:.1} ")).collect();
        let class = if points.len() <= MAX_DOTS { "dot" } else { "spot" };
        svg += &format!("\n<g class=\"series colour{colour}\"><polyline points=\"{line}\"/>");
        svg.extend(places().map(|(x, y, tip)| {
            format!("<circle class=\"{class}\" cx=\"{x:.1}\" cy=\"{y:.1}\" r=\"3\"><title>{}</title></circle>", Text(tip))
        }));
        svg += "</g>";
        legend += &format!(" <span class=\"colour{colour}\">&#9632; {}</span>", Text(name));
    }
    format!(
        "<figure class=\"plot\"><figcaption>{}:{legend}</figcaption>\n\
         <svg role=\"img\" viewBox=\"0 0 {} {}\">{svg}</svg></figure>\n",
        Text(y_axis),
        LEFT + WIDTH + 20.0,
        TOP + HEIGHT + 42.0
    )
}
