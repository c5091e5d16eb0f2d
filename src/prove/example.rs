//! Counterexamples as data.

use std::fmt;

use serde::Serialize;

/// One value of a counterexample.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Datum {
    pub name: String,
    #[serde(rename = "type")]
    pub ty: String,
    /// A number, `true`, `false`, `poison`, `undef`, or the lanes of a vector.
    pub value: String,
    /// In hexadecimal, where the number does not show them well.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bits: Option<String>,
}

impl Datum {
    /// From a value as it is shown, such as `i32 -100 (0xffffff9c)`. `ty` is for one that shows no type.
    pub fn new(name: &str, shown: &str, ty: &str) -> Self {
        let typed = shown.split_once(' ').filter(|_| !shown.starts_with(['<', '{']));
        let (ty, rest) = typed.unwrap_or((ty, shown));
        let split = typed.and(rest.strip_suffix(')')).and_then(|rest| rest.split_once(" ("));
        let (value, bits) = split.map_or((rest, None), |(value, bits)| (value, Some(bits.into())));
        Self { name: name.into(), ty: ty.into(), value: value.into(), bits }
    }
}

/// An input on which the target does what the source cannot.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Counterexample {
    pub inputs: Vec<Datum>,
    /// What each side then does, step by step.
    pub source: Vec<String>,
    pub target: Vec<String>,
    /// Whether `--no-undef-inputs` would rule it out.
    pub needs_undef: bool,
    #[serde(skip)]
    pub(super) text: String,
}

impl fmt::Display for Counterexample {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let hint = "\n  it takes an input that is undef, which --no-undef-inputs rules out";
        write!(out, "{}{}", self.text, if self.needs_undef { hint } else { "" })
    }
}

/// Values of a rule's variables for which its sides differ.
#[derive(Default, Serialize)]
pub struct RuleCounterexample {
    pub inputs: Vec<Datum>,
    pub left: Option<Datum>,
    pub right: Option<Datum>,
    /// On memory, on the trip of a loop, and on what may be meant.
    pub notes: Vec<String>,
}

impl RuleCounterexample {
    /// From the lines of a verdict, which is how the user's cache has it.
    pub fn new(lines: &str) -> Self {
        let mut example = Self::default();
        for line in lines.lines().map(str::trim) {
            match line.split_once(" = ").map(|(name, shown)| Datum::new(name, shown, "")) {
                Some(datum) if line.starts_with(['?', '#']) => example.inputs.push(datum),
                Some(datum) if line.starts_with("left") => example.left = Some(datum),
                Some(datum) if line.starts_with("right") => example.right = Some(datum),
                _ => example.notes.push(line.into()),
            }
        }
        example
    }
}
