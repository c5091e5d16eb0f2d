//! What the proof of a rule has found.

use serde::{Deserialize, Serialize};

use crate::rules::Widths;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum RuleVerdict {
    /// At these widths, among which are the common ones.
    Proved(Widths),
    /// It is proved at these widths, if any, and undecided at a common one for this reason.
    Unknown(Widths, String),
    /// With a counterexample, as lines of text.
    Refuted(String),
    /// Its conditions hold at no width.
    NeverApplies,
}

impl RuleVerdict {
    /// The solver reached its time limit before its limit on steps. That depends on the machine, so
    /// this verdict is never cached.
    pub(in crate::prove) fn late() -> Self {
        Self::Unknown(Widths::NONE, "the solver ran out of time".into())
    }

    /// Those at which the rule may be used.
    pub fn widths(&self) -> Widths {
        match *self {
            Self::Proved(widths) | Self::Unknown(widths, _) => widths,
            _ => Widths::NONE,
        }
    }
}
