//! The widths at which a rule is proved, and so may be used.

use std::fmt;
use std::str::FromStr;

use crate::ir::Type;

/// A set of integer widths. A rule is proved for it if it is for each way to give its free types
/// widths from the set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Widths(u128);

impl Widths {
    pub const NONE: Self = Self(0);
    pub const ALL: Self = Self(u128::MAX);

    pub fn contains(self, width: u32) -> bool {
        self.0.unbounded_shr(width.wrapping_sub(1)) & 1 == 1
    }

    pub fn iter(self) -> impl Iterator<Item = u32> {
        (1..=Type::MAX_INT_BITS).filter(move |&width| self.contains(width))
    }
}

impl FromIterator<u32> for Widths {
    fn from_iter<I: IntoIterator<Item = u32>>(widths: I) -> Self {
        Self(widths.into_iter().fold(0, |set, width| set | 1 << (width - 1)))
    }
}

/// As in `i1-i8 i16 i32`.
impl fmt::Display for Widths {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let widths: Vec<u32> = self.iter().collect();
        let runs = widths.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
            [first, .., last] => format!("i{first}-i{last}"),
            _ => format!("i{}", run[0]),
        });
        f.write_str(&runs.collect::<Vec<_>>().join(" "))
    }
}

impl FromStr for Widths {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let width = |word: &str| {
            let width = word.strip_prefix('i')?.parse().ok();
            width.filter(|&width| Self::ALL.contains(width))
        };
        let runs = text.split_whitespace().map(|run| {
            let (first, last) = run.split_once('-').unwrap_or((run, run));
            Some(width(first)?..=width(last)?)
        });
        let runs: Vec<_> = runs.collect::<Option<_>>().ok_or("expected widths, as in i1-i8 i16")?;
        Ok(runs.into_iter().flatten().collect())
    }
}

impl From<Widths> for String {
    fn from(widths: Widths) -> Self {
        widths.to_string()
    }
}

impl TryFrom<String> for Widths {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}
