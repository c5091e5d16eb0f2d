//! What a traced run records for `explain` and the tools for rules.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::edit::{Mark, Transaction};
use crate::egraph::Saturated;
use crate::extract::{Cause, Trial};
use crate::ir::Function;

/// A round, one part of a round on a huge function, or a pass outside the rounds.
pub struct Stage {
    pub saturated: Option<Arc<Saturated>>,
    pub trials: Vec<Trial>,
    /// As the whole round found it, and as it left it.
    pub before: Arc<Function>,
    pub after: Arc<Function>,
    /// Those of the edits that it kept.
    pub rules: BTreeMap<String, u32>,
    /// Whether those edits are in the best version.
    pub is_kept: bool,
    pub(super) last_edit: Option<usize>,
}

/// A graph, and what extraction has tried from it.
pub type Extracted = (Arc<Saturated>, Vec<Trial>);

pub struct Recorder {
    start: Mark,
    before: Arc<Function>,
    stages: Vec<Stage>,
}

impl Recorder {
    /// `None` unless the transaction records its trials.
    pub fn new(transaction: &mut Transaction) -> Option<Self> {
        let start = transaction.mark();
        let before = transaction.trials.is_some().then(|| transaction.editor.snapshot())?;
        Some(Self { start, before: Arc::new(before), stages: Vec::new() })
    }

    /// Makes a stage of what has been done since the start, or since the last call.
    pub fn stage(&mut self, transaction: &mut Transaction, extracted: Option<Extracted>) {
        let start = std::mem::replace(&mut self.start, transaction.mark());
        let (saturated, trials) = extracted.unzip();
        let of_passes = transaction.trials.replace(Vec::new()).into_iter().flatten();
        let trials = trials.into_iter().flatten().chain(of_passes.map(|it| it.map(Cause::Builtin)));
        self.stages.push(Stage {
            saturated,
            trials: trials.collect(),
            before: self.before.clone(),
            after: self.before.clone(),
            rules: transaction.rules_since(start),
            is_kept: false,
            last_edit: transaction.edits().skip(start.kept).last(),
        });
    }

    /// Makes the last stage, and tells each how the function has ended up.
    pub fn finish(mut self, transaction: &mut Transaction, last: Option<Extracted>) -> Vec<Stage> {
        self.stage(transaction, last);
        let after = Arc::new(transaction.editor.snapshot());
        self.stages.into_iter().map(|stage| Stage { after: after.clone(), ..stage }).collect()
    }
}
