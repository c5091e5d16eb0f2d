//! Joins the reports of shards, or of any runs on different files, one file's entry at a time.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};

use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::error::{JobError, cannot};
use super::report_file::FORMAT_VERSION;
use super::{FileReport, ReportFile, Shard, Totals};
use crate::files::Output;

pub struct Merged {
    pub totals: Totals,
    /// The first few shards that the others speak of, but that were not given.
    pub missing: Vec<Shard>,
}

/// The files come in the order of their names, and `seconds` is the sum of the runs'.
pub fn merge(reports: &[PathBuf], output: Output) -> Result<Merged, JobError> {
    const MAX_NAMED: usize = 20;
    let mut merged = ReportFile::create(output, None)?;
    let mut totals = Totals::default();
    let mut shards: BTreeMap<usize, BTreeSet<usize>> = BTreeMap::new();
    let mut seen: BTreeMap<(String, Option<String>), &Path> = BTreeMap::new();
    for path in reports {
        let add = |file: FileReport| {
            if let Some(other) = seen.insert((file.input.clone(), file.output.clone()), path) {
                let message = format!("{} is also in {}", file.input, other.display());
                return Err(JobError::Report(path.clone(), message));
            }
            totals.add(&file);
            Ok(merged.add(PathBuf::from(&file.input), &file)?)
        };
        let (shard, seconds) = read_report(path, add)?;
        totals.seconds += seconds;
        if let Some(Shard { index, count }) = shard {
            shards.entry(count).or_default().insert(index);
        }
    }
    merged.finish(&totals)?;
    let missing = shards.iter().flat_map(|(&count, given)| {
        (1..=count).filter(|index| !given.contains(index)).map(move |index| Shard { index, count })
    });
    Ok(Merged { totals, missing: missing.take(MAX_NAMED).collect() })
}

/// Hands over each file of a report in either form. Returns its shard and its seconds.
pub fn read_report(
    path: &Path,
    mut add: impl FnMut(FileReport) -> Result<(), JobError>,
) -> Result<(Option<Shard>, f64), JobError> {
    let refused = |why: String| JobError::Report(path.into(), why);
    let damaged = |error: serde_json::Error| refused(format!("this is no whole report: {error}"));
    if path.extension().is_some_and(|it| it.eq_ignore_ascii_case("csv")) {
        return Err(refused("CSV holds only part of a report; this needs one in JSON".into()));
    }
    let file = File::open(path).map_err(cannot("read", path))?;
    let mut json = serde_json::Deserializer::from_reader(BufReader::new(file));
    let mut failure = None;
    let mut add_or_keep = |file| add(file).map_err(|error| failure = Some(error)).is_ok();
    let head = json.deserialize_map(HeadReader(&mut add_or_keep));
    let Head { shard, mut totals } = failure.map_or(head.map_err(damaged), Err)?;
    for line in json.into_iter::<serde_json::Value>() {
        let mut line = line.map_err(damaged)?;
        match line.get_mut("totals").map(serde_json::Value::take) {
            _ if totals.is_some() => {
                return Err(refused("more follows the end of the report".into()));
            }
            Some(last) => totals = Some(serde_json::from_value(last).map_err(damaged)?),
            None => add(serde_json::from_value(line).map_err(damaged)?)?,
        }
    }
    let totals =
        totals.ok_or_else(|| refused("it has no totals, so its run did not end".into()))?;
    Ok((shard, totals.seconds))
}

/// A whole document less its files, or the first of the lines.
#[derive(Default)]
struct Head {
    shard: Option<Shard>,
    totals: Option<Totals>,
}

/// The function takes each file, and says whether to go on.
struct HeadReader<'a>(&'a mut dyn FnMut(FileReport) -> bool);
struct FilesReader<'a>(&'a mut dyn FnMut(FileReport) -> bool);

impl<'de> Visitor<'de> for HeadReader<'_> {
    type Value = Head;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Head, A::Error> {
        let (mut head, mut has_version) = (Head::default(), false);
        while let Some(key) = map.next_key::<String>()? {
            match key.as_str() {
                "version" => match map.next_value::<u32>()? {
                    FORMAT_VERSION => has_version = true,
                    other => {
                        return Err(A::Error::custom(format!(
                            "it has version {other}, and this eggopt reads version {FORMAT_VERSION}"
                        )));
                    }
                },
                "shard" => head.shard = map.next_value()?,
                "totals" => head.totals = map.next_value()?,
                "files" => map.next_value_seed(FilesReader(self.0))?,
                _ => drop(map.next_value::<IgnoredAny>()?),
            }
        }
        if has_version { Ok(head) } else { Err(A::Error::missing_field("version")) }
    }
}

impl<'de> DeserializeSeed<'de> for FilesReader<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_seq(self)
    }
}

impl<'de> Visitor<'de> for FilesReader<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a list of files")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        while let Some(file) = list.next_element()? {
            if !self.0(file) {
                return Err(A::Error::custom("stopped"));
            }
        }
        Ok(())
    }
}
