//! One or two values of a model over a range, and what each choice does to the machine code.

use std::str::FromStr;

use serde::Serialize;
use serde_json::Value as Json;

use super::changes::score_table;

use super::{Error, Evaluator, Score};
use crate::cost::{Metric, Setting, parse_value};
use crate::text::{Table, row};

/// Each point is a run over the corpus.
const MAX_POINTS: usize = 10_000;

/// `KEY=FROM:TO:STEP`, or `KEY=A,B,C`.
#[derive(Clone, Debug)]
pub struct Axis {
    pub key: String,
    values: Vec<Json>,
}

impl FromStr for Axis {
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

impl Axis {
    fn settings(&self) -> impl Iterator<Item = Setting> {
        self.values.iter().map(|value| (self.key.clone(), value.clone()))
    }
}

/// Every choice of one value from each axis; the last axis runs fastest.
pub fn grid(axes: &[Axis]) -> Result<Vec<Vec<Setting>>, Error> {
    let count = axes.iter().map(|axis| axis.values.len()).fold(1, usize::saturating_mul);
    match axes {
        _ if count > MAX_POINTS => {
            Err(Error::Request(format!("a sweep may have {MAX_POINTS} points, not {count}")))
        }
        [a, b] if a.key == b.key => Err(Error::Request(format!("--vary names {} twice", a.key))),
        [only] => Ok(only.settings().map(|it| vec![it]).collect()),
        [a, b] => {
            Ok(a.settings().flat_map(|a| b.settings().map(move |b| vec![a.clone(), b])).collect())
        }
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

/// For each score, whether no other is as good in both traded metrics, and better in one.
pub fn front(scores: &[Score]) -> Vec<bool> {
    let place =
        |score: &Score| [score.after.instructions as f64, score.after.get(traded_metric(score))];
    let places: Vec<_> = scores.iter().map(place).collect();
    let beats = |a: &[f64; 2], b: &[f64; 2]| a != b && a[0] <= b[0] && a[1] <= b[1];
    places.iter().map(|place| !places.iter().any(|other| beats(other, place))).collect()
}

pub fn sweep(
    evaluator: &Evaluator,
    grid: Vec<Vec<Setting>>,
    advance: &dyn Fn(),
) -> Result<Sweep, Error> {
    let modules: Vec<_> = evaluator.benchmarks.iter().collect();
    let score =
        |settings: &Vec<Setting>| evaluator.score(&modules, settings).inspect(|_| advance());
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
    pub fn table(&self) -> Table {
        let rows: Vec<_> = self.points.iter().map(|it| (row![..&it.values], it.score)).collect();
        let mut table = score_table(&self.keys, &rows);
        let marks = self.points.iter().map(|point| if point.on_front { "*" } else { "" });
        table.iter_mut().zip(row!["front", ..marks]).for_each(|(row, mark)| row.push(mark));
        table
    }
}
