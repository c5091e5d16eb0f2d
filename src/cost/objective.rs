//! What "better" means: to extraction, to measured mode, and to every command that compares code.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::machine::{Factors, Machine, Metric};
use crate::text::suggestion;

/// The range of a factor in a sum. Ranks are kept in thousandths, so a smaller one would be lost.
const FACTORS: std::ops::RangeInclusive<f64> = 0.001..=1e6;
/// A spilled word is a register that has not been saved.
const SPILLED_BYTE: f64 = 0.25;
pub(super) const BYTES_PER_INSTRUCTION: f64 = 4.0;
/// What code size counts for in a price, beside an objective that says nothing of it.
const TIE_SHARE: f64 = 0.25;

/// What is made as small as possible. It is parsed from a name, or from a sum of counts.
///
/// ```
/// let objective: eggopt::Objective = "instructions + 3*selects".parse()?;
/// assert_eq!(objective.to_string(), "instructions+3*selects");
/// assert_eq!("bytes".parse(), Ok(eggopt::Objective::BYTES));
/// # Ok::<(), String>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Objective {
    terms: Factors,
    /// The factor of the term `size`.
    size: f64,
}

impl Objective {
    /// Each function chooses: bytes if it is marked for size or is cold, else speed. On a GPU, size.
    pub const AUTO: Self = Self { terms: Factors::ZERO, size: 0.0 };
    /// The instructions that run.
    pub const SPEED: Self = Self::of(Metric::Speed);
    /// The bytes of code, constant pools and jump tables.
    pub const BYTES: Self = Self::of(Metric::Bytes);
    /// The cost model's `machine.rank`.
    pub const SIZE: Self = Self { size: 1.0, ..Self::AUTO };
    pub(crate) const VGPRS: Self = Self::of(Metric::Vgprs);

    const fn of(metric: Metric) -> Self {
        Self { terms: Factors::of(metric), size: 0.0 }
    }

    pub(crate) fn counts(self, metric: Metric) -> bool {
        self.terms[metric] > 0.0
    }

    /// For the label of an axis or a column.
    pub(crate) fn label(self) -> String {
        if self == Self::AUTO { "speed or bytes".into() } else { self.to_string() }
    }

    /// As one number, of which less is better.
    pub(super) fn sum(self, machine: &Machine) -> Factors {
        let mut sum = self.terms;
        sum[Metric::Scratch] += SPILLED_BYTE * sum[Metric::Vgprs];
        sum[Metric::Occupancy] *= -1.0;
        sum + machine.code_size() * self.size
    }
}

impl FromStr for Objective {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut objective = Self::AUTO;
        for term in text.split('+').filter(|_| text.trim() != "auto") {
            let (factor, name) = parse_term(term)?;
            match Metric::ALL.into_iter().find(|metric| metric.to_string() == name) {
                Some(metric) => objective.terms[metric] += factor,
                None if name == "size" => objective.size += factor,
                None => return Err(unknown(name)),
            }
        }
        match objective.named_terms().find(|term| !FACTORS.contains(&term.1)) {
            Some((name, _)) => {
                Err(bad_factor(&format!("the factors of `{name}` add up to too much")))
            }
            None => Ok(objective),
        }
    }
}

/// `NAME`, `FACTOR*NAME` or `NAME*FACTOR`.
fn parse_term(term: &str) -> Result<(f64, &str), String> {
    let (factor, name) = match term.split_once('*').map(|(a, b)| (a.trim(), b.trim())) {
        Some((name, factor)) if name.starts_with(char::is_alphabetic) => (factor, name),
        Some(split) => split,
        None => ("1", term.trim()),
    };
    let number = factor.parse().ok().filter(|number| FACTORS.contains(number));
    Ok((number.ok_or_else(|| bad_factor(&format!("`{factor}` is no factor")))?, name))
}

fn bad_factor(fault: &str) -> String {
    format!("{fault}; expected a number from {} to {}", FACTORS.start(), FACTORS.end())
}

fn unknown(name: &str) -> String {
    let names: Vec<_> = Metric::ALL.iter().map(Metric::to_string).chain(["size".into()]).collect();
    let expected =
        format!("expected auto, {}, or a sum such as instructions+3*selects", names.join(", "));
    match (name, suggestion(name, names.iter().map(String::as_str))) {
        ("", _) => format!("a term is missing; {expected}"),
        ("auto", _) => "`auto` cannot be part of a sum".into(),
        _ if name.contains('-') => {
            "terms can only be added; `occupancy` counts as a gain by itself".into()
        }
        (_, hint) if hint.is_empty() => format!("`{name}` is no objective; {expected}"),
        (_, hint) => format!("`{name}` is no objective{hint}"),
    }
}

impl Objective {
    fn named_terms(self) -> impl Iterator<Item = (String, f64)> {
        let terms = Metric::ALL.map(|metric| (metric.to_string(), self.terms[metric]));
        [("size".into(), self.size)].into_iter().chain(terms).filter(|term| term.1 > 0.0)
    }
}

impl fmt::Display for Objective {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let show = |(name, factor)| if factor == 1.0 { name } else { format!("{factor}*{name}") };
        let sum = self.named_terms().map(show).collect::<Vec<_>>().join("+");
        out.pad(if sum.is_empty() { "auto" } else { &sum })
    }
}

impl From<Objective> for String {
    fn from(objective: Objective) -> Self {
        objective.to_string()
    }
}

impl TryFrom<String> for Objective {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

/// The objective in force for one function, as factors of what is counted in machine code.
#[derive(Clone, Debug)]
pub struct Goal {
    /// Never [`Objective::AUTO`].
    pub objective: Objective,
    /// What a pricer minimizes. A plain instruction of four bytes that runs once a call costs 1, so
    /// `factors[Selects]` is what a conditional select is worth beyond its instruction.
    pub factors: Factors,
    /// How machine code is ordered. The first sum that differs decides, and less is better.
    pub rank: Vec<Factors>,
    /// The one number in which gains are added up over functions.
    pub total: Factors,
    /// The calls that `speed` is counted for, if a profile has counted them.
    pub entry_count: Option<u64>,
}

impl Goal {
    pub(super) fn new(objective: Objective, machine: &Machine, entry_count: Option<u64>) -> Self {
        let total = objective.sum(machine);
        let own = (objective != Objective::SIZE).then_some(total);
        let bytes = objective.counts(Metric::Speed).then_some(Factors::of(Metric::Bytes));
        let rank = own.into_iter().chain(bytes).chain(machine.sums()).collect();
        Self { objective, factors: priced(total, machine), rank, total, entry_count }
    }

    /// Whether it is what a model's weights were fitted to, so that they stand for it as they are.
    /// On a GPU that is registers first, and then size.
    pub fn is_as_fitted(&self) -> bool {
        [Objective::SIZE, Objective::VGPRS, Objective::of(Metric::Occupancy)]
            .contains(&self.objective)
    }

    pub fn is_bytes_alone(&self) -> bool {
        self.objective == Objective::BYTES
    }

    /// Whether the objective would take any growth of the code for a little speed.
    pub fn is_speed_alone(&self) -> bool {
        self.total[Metric::Speed] > 0.0 && per_instruction(self.total) == self.total[Metric::Speed]
    }
}

fn per_instruction(sum: Factors) -> f64 {
    use Metric::*;
    sum[Instructions] + sum[Weighted] + sum[Speed] + BYTES_PER_INSTRUCTION * sum[Bytes]
}

/// Prices are single numbers, so the size that breaks ties in a rank gets a small share of them.
fn priced(mut sum: Factors, machine: &Machine) -> Factors {
    let unit = |sum: Factors| Some(per_instruction(sum)).filter(|&unit| unit > 0.0);
    if per_instruction(sum) == sum[Metric::Speed] {
        let largest = Metric::ALL.into_iter().map(|metric| sum[metric].abs()).fold(0.0, f64::max);
        sum = sum + machine.code_size() * (TIE_SHARE * unit(sum).unwrap_or(largest));
    }
    sum * unit(sum).map_or(1.0, f64::recip)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cost::Model;
    use crate::ir::Traits;

    fn goal(objective: &str, triple: &str, wants_small_code: bool) -> Goal {
        let model = Model::for_triple(triple).with(&[("objective".into(), objective.into())]);
        model.unwrap().goal(&Traits { wants_small_code, ..Traits::default() })
    }

    #[test]
    fn a_sum_is_printed_in_one_way_that_parses_to_itself() {
        for (text, printed) in [
            (" selects * 3 + instructions ", "instructions+3*selects"),
            ("0.5*bytes+speed+speed", "0.5*bytes+2*speed"),
            ("1*size", "size"),
            ("auto", "auto"),
        ] {
            let objective: Objective = text.parse().unwrap();
            assert_eq!((&*objective.to_string(), printed.parse()), (printed, Ok(objective)));
        }
    }

    #[test]
    fn a_mistake_is_named() {
        for (text, message) in [
            ("sped", "did you mean `speed`?"),
            ("", "a term is missing"),
            ("speed+", "a term is missing"),
            ("speed+auto", "cannot be part of a sum"),
            ("speed-bytes", "can only be added"),
            ("0*speed", "`0` is no factor"),
            ("-1*speed", "`-1` is no factor"),
            ("speed*NaN", "`NaN` is no factor"),
            ("speed*bytes", "`bytes` is no factor"),
            ("1e6*speed+speed", "add up to too much"),
            ("latency", "or a sum such as"),
        ] {
            let said = text.parse::<Objective>().unwrap_err();
            assert!(said.contains(message), "{text}: {said}");
        }
    }

    #[test]
    fn a_function_chooses_only_where_nothing_else_does() {
        assert_eq!(goal("auto", "aarch64", false).objective, Objective::SPEED);
        assert_eq!(goal("auto", "aarch64", true).objective, Objective::BYTES);
        assert_eq!(goal("speed", "aarch64", true).objective, Objective::SPEED);
        assert_eq!(goal("auto", "amdgcn", true).objective, Objective::SIZE);
    }

    #[test]
    fn prices_are_in_plain_instructions_whatever_the_scale_of_the_sum() {
        let select = |objective| goal(objective, "aarch64", false).factors[Metric::Selects];
        let objectives = ["instructions", "size", "8*instructions+24*selects", "selects", "bytes"];
        assert_eq!(objectives.map(select), [0.0, 1.0, 3.0, 5.0, 0.0]);
        assert_eq!(
            goal("speed", "aarch64", false).factors,
            goal("8*speed", "aarch64", false).factors
        );
    }
}
