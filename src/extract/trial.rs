//! A record of the edits that were tried, kept only if it is asked for.

use std::collections::BTreeMap;

use super::Ledger;
use super::ledger::Mark;
use crate::cost::Price;
use crate::egraph::Premise;
use crate::ir::{Change, Inst, Value};
use crate::rules::Builtin;

#[derive(Clone, Debug)]
pub enum Cause {
    /// A rule that edits the function itself.
    Builtin(Builtin),
    /// A form from the e-graph, for this value. The first premises lead to the form's root.
    Form(Value, Vec<Premise>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Kept,
    /// It was priced, and did not save enough.
    NoGain,
    /// It was priced, among other ways for the same value. The cheapest is tried again.
    Compared,
    /// Its estimate was too high for it to be priced.
    Unpriced,
}

#[derive(Clone, Debug)]
pub struct Trial {
    pub cause: Cause,
    pub fate: Fate,
    /// Negative if it saves.
    pub change: Price,
    pub edits: Vec<Change>,
    /// What the edits touch and its operands, as they were just afterwards.
    pub insts: BTreeMap<Value, Inst>,
}

impl Ledger<'_> {
    /// Records the edits since the mark, which have been priced and not yet undone.
    pub(super) fn log_trial(&mut self, mark: Mark, fate: Fate, cause: impl FnOnce() -> Cause) {
        if self.trials.is_none() {
            return;
        }
        let (change, edits) = (self.change_since(mark), self.edits_since(mark).to_vec());
        let touched = edits.iter().flat_map(Change::touched);
        let editor = &self.editor;
        let insts = touched
            .flat_map(|value| editor[value].args.iter().copied().chain([value]))
            .map(|value| (value, editor[value].clone()))
            .collect();
        let trial = Trial { cause: cause(), fate, change, edits, insts };
        self.trials.get_or_insert_default().push(trial);
    }

    pub(super) fn log_unpriced(&mut self, cause: Cause, change: Price) {
        let (edits, insts) = Default::default();
        let trial = Trial { cause, fate: Fate::Unpriced, change, edits, insts };
        self.trials.get_or_insert_default().push(trial);
    }
}
