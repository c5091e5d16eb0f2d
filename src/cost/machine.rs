//! How a target's real machine code is read and ranked.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

/// Something that is counted in a function's assembly.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Metric {
    Instructions,
    Weighted,
    Selects,
    Branches,
    Vgprs,
    Occupancy,
    Scratch,
}

impl Metric {
    pub const ALL: [Self; 7] = {
        use Metric::*;
        [Instructions, Weighted, Selects, Branches, Vgprs, Occupancy, Scratch]
    };
}

impl fmt::Display for Metric {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.pad(&format!("{self:?}").to_lowercase())
    }
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Machine {
    /// Mnemonics; a final `*` stands for any ending.
    pub selects: Vec<String>,
    pub branches: Vec<String>,
    /// Sums of metrics, each with its factor. The first sum that differs decides, and less is better.
    pub rank: Vec<BTreeMap<Metric, i32>>,
}
