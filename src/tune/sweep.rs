//! One or two values of a model over a range, and what each choice does to the machine code.

use std::str::FromStr;

use serde::Serialize;
use serde_json::Value as Json;

use super::statistics::is_on_front;
use super::{Error, Lab, Score};
use crate::cost::{Metric, Setting, parse_value};

/// Each point is a run over the corpus.
const MAX_POINTS: usize = 10_000;

/// `KEY=FROM:TO:STEP`, or `KEY=A,B,C`.
#[derive(Clone, Debug)]
pub struct Range {
    pub key: String,
    values: Vec<Json>,
}

impl FromStr for Range {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const SHAPE: &str = "expected KEY=FROM:TO:STEP or KEY=A,B,C";
        let (key, values) = text.split_once('=').ok_or(SHAPE)?;
        let key = key.trim().to_owned();
        if key.starts_with("machine") {
            return Err("`machine` says how code is counted, so rows that differ in it could not be compared".into());
        }
        if !values.contains(':') {
            return Ok(Self { key, values: values.split(',').map(parse_value).collect() });
        }
        let numbers: Result<Vec<f64>, _> = values.split(':').map(|it| it.trim().parse()).collect();
        let Ok(&[from, to, step]) = numbers.as_deref() else { return Err(SHAPE.into()) };
        let steps = (to - from) / step + 1e-9;
        if !(0.0..MAX_POINTS as f64).contains(&steps) {
            return Err(format!("STEP must lead from FROM to TO in fewer than {MAX_POINTS} steps"));
        }
        let value = |at: u32| {
            parse_value(&(((from + f64::from(at) * step) * 1e9).round() / 1e9).to_string())
        };
        Ok(Self { key, values: (0..=steps as u32).map(value).collect() })
    }
}

/// Every choice of one value from each range; the last range runs fastest.
pub fn grid(ranges: &[Range]) -> Result<Vec<Vec<Setting>>, Error> {
    let count =
        ranges.iter().fold(1_usize, |count, range| count.saturating_mul(range.values.len()));
    match ranges {
        _ if count > MAX_POINTS => {
            Err(Error::Request(format!("a sweep may have {MAX_POINTS} points, not {count}")))
        }
        [a, b] if a.key == b.key => Err(Error::Request(format!("--vary names {} twice", a.key))),
        [_] | [_, _] => Ok(ranges.iter().fold(vec![Vec::new()], |grid, range| {
            let longer = |start: &Vec<Setting>, value: &Json| {
                [&start[..], &[(range.key.clone(), value.clone())]].concat()
            };
            grid.iter()
                .flat_map(|start| range.values.iter().map(|value| longer(start, value)))
                .collect()
        })),
        _ => Err(Error::Request("give --vary once or twice".into())),
    }
}

#[derive(Serialize)]
pub struct Point {
    pub values: Vec<Json>,
    #[serde(flatten)]
    pub score: Score,
    /// No other point is as good in instructions and in the traded metric, and better in one.
    pub on_front: bool,
}

#[derive(Serialize)]
pub struct Sweep {
    pub keys: Vec<String>,
    /// What is traded against instructions.
    pub traded: Metric,
    pub points: Vec<Point>,
}

pub fn traded_metric(score: &Score) -> Metric {
    match score.before {
        counts if counts.vgprs > 0 => Metric::Vgprs,
        counts if counts.selects > 0 => Metric::Selects,
        _ => Metric::Branches,
    }
}

/// For each score, whether it is on the front of the trade-off.
pub fn front(scores: &[Score]) -> Vec<bool> {
    let place = |score: &Score| [score.after.instructions, score.after.get(traded_metric(score))];
    let places: Vec<_> = scores.iter().map(place).collect();
    places.iter().map(|&place| is_on_front(place, &places)).collect()
}

pub fn sweep(lab: &Lab, grid: Vec<Vec<Setting>>, advance: &dyn Fn()) -> Result<Sweep, Error> {
    let subjects: Vec<_> = lab.subjects.iter().collect();
    let score = |settings: &Vec<Setting>| lab.score(&subjects, settings).inspect(|_| advance());
    let scores: Vec<Score> = grid.iter().map(score).collect::<Result<_, _>>()?;
    let keys = grid[0].iter().map(|setting| setting.0.clone()).collect();
    let point = |((settings, &score), on_front): ((Vec<Setting>, &Score), bool)| Point {
        values: settings.into_iter().map(|setting| setting.1).collect(),
        score,
        on_front,
    };
    let points = grid.into_iter().zip(&scores).zip(front(&scores)).map(point).collect();
    Ok(Sweep { keys, traded: traded_metric(&scores[0]), points })
}

impl Sweep {
    /// A row for each point, with its changes in percent.
    pub fn table(&self) -> Vec<Vec<String>> {
        let label = |point: &Point| point.values.iter().map(Json::to_string).collect();
        let rows: Vec<_> = self.points.iter().map(|point| (label(point), point.score)).collect();
        let mut table = super::changes::score_table(self.keys.clone(), &rows);
        let marks = self.points.iter().map(|point| if point.on_front { "*" } else { "" });
        table
            .iter_mut()
            .zip(["front"].into_iter().chain(marks))
            .for_each(|(row, mark)| row.push(mark.into()));
        table
    }
}
