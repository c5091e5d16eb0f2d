//! A record of one function's run, for those who ask why. It has no effect on the result.

use std::sync::{Arc, Mutex, PoisonError};

use super::FunctionReport;
use super::function::{self, Settings, Version};
use crate::egraph::Saturated;
use crate::extract::Trial;
use crate::ir::Function;
use crate::rules::Builtin;

pub enum Action {
    /// A saturation, and the edits that were tried after it.
    Round(Arc<Saturated>, Vec<Trial>),
    /// A change that is priced on a copy of the whole function.
    Whole(Builtin),
}

pub struct Stage {
    pub action: Action,
    pub before: Version,
    /// `None` if nothing changed.
    pub after: Option<Version>,
    /// Whether the best version descends from it.
    pub is_kept: bool,
}

#[derive(Default)]
pub struct Trace {
    /// In the order in which they ran.
    pub stages: Vec<Stage>,
    /// The best version saved too little to be worth a change, so the input stays.
    pub is_dropped: bool,
}

#[derive(Default)]
pub struct Recorder(Mutex<Trace>);

impl Recorder {
    fn with(&self, change: impl FnOnce(&mut Trace)) {
        change(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner));
    }

    pub(super) fn stage(&self, action: Action, before: &Version, after: Option<&Version>) {
        let stage = Stage { action, before: before.clone(), after: after.cloned(), is_kept: false };
        self.with(|trace| trace.stages.push(stage));
    }

    /// Marks the stages that lead to `best`.
    pub(super) fn conclude(&self, best: &Version, is_dropped: bool) {
        self.with(|trace| {
            trace.is_dropped = is_dropped;
            let mut wanted = best;
            for Stage { before, after, is_kept, .. } in trace.stages.iter_mut().rev() {
                *is_kept = after.as_ref().is_some_and(|after| {
                    after.rules == wanted.rules && after.function.has_same_body(&wanted.function)
                });
                if *is_kept {
                    wanted = before;
                }
            }
        });
    }
}

/// What [`function::optimize`] gives, and how it came about.
pub fn trace(input: &Function, settings: Settings) -> (Option<Function>, FunctionReport, Trace) {
    let recorder = Recorder::default();
    let (body, report) =
        function::optimize(input, Settings { recorder: Some(&recorder), ..settings });
    (body, report, recorder.0.into_inner().unwrap_or_else(PoisonError::into_inner))
}
