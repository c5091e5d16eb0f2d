//! What only a GPU needs, around the rounds: fewer registers, and a CFG that suits the back end.

use std::sync::Arc;

use super::function::{Settings, Version};
use super::levers::{self, Use};
use super::trace::Action;
use super::{FunctionReport, Restructure};
use crate::analysis::facts::FactTable;
use crate::analysis::facts::Facts;
use crate::cost::Pricer;
use crate::cost::gpu::{Divergence, Gpu, Peak};
use crate::extract::{self, Judge, Ledger};
use crate::ir::{Block, Cfg, Editor, Function};
use crate::llvm::{Module, Obstacle};
use crate::reshape::{self, Fork};
use crate::rules::Builtin;

/// Each trial prices the whole function. This many instructions are priced for one lever at most.
const TRIAL_FUEL: usize = 200_000;
/// A lever that aims at the peak starts again from the new peak this often.
const MAX_PEAKS: usize = 4;

/// The levers whose results the rounds can improve; `None` if none is pulled.
pub(super) fn before_rounds(
    from: &Version,
    settings: Settings,
    judge: &mut Judge,
) -> Option<Version> {
    let mut levers = Levers::new(from, settings, judge)?;
    levers.lanes();
    levers.wide_ops();
    levers.changed.then_some(levers.best)
}

/// The levers whose results the rounds would undo.
pub(super) fn after_rounds(
    from: &Version,
    settings: Settings,
    judge: &mut Judge,
) -> Option<Version> {
    let mut levers = Levers::new(from, settings, judge)?;
    levers.regroup();
    if settings.restructure != Restructure::Never {
        levers.flow_edges();
    }
    levers.anchors();
    levers.recompute();
    levers.order();
    levers.changed.then_some(levers.best)
}

struct Levers<'a> {
    settings: Settings<'a>,
    gpu: &'a Gpu,
    judge: &'a mut Judge,
    best: Version,
    changed: bool,
    /// Of `best`, for the next lever.
    analysis: Option<Analysis>,
}

struct Analysis {
    editor: Editor,
    divergence: Arc<Divergence>,
    peak: Arc<Peak>,
}

impl<'a> Levers<'a> {
    fn new(from: &Version, settings: Settings<'a>, judge: &'a mut Judge) -> Option<Self> {
        let gpu = settings.model.gpu.as_ref()?;
        Some(Self { settings, gpu, judge, best: from.clone(), changed: false, analysis: None })
    }

    fn use_of(&self, rule: Builtin) -> Use {
        match self.settings.levers.use_of(rule) {
            _ if !self.settings.rules.set.disabled().allows(rule) => Use::Never,
            _ if self.judge.is_chaotic() => Use::Forced,
            planned => planned,
        }
    }

    /// The best function so far, ready for a lever, unless that is switched off.
    fn open(&mut self, rule: Builtin) -> Option<&mut Analysis> {
        let survey = Some(&self.best.survey).filter(|_| self.use_of(rule) != Use::Never)?;
        let (divergence, peak) = survey.divergence.clone().zip(survey.peak.clone())?;
        let editor = || Editor::new(self.best.function.clone());
        Some(self.analysis.get_or_insert_with(|| Analysis { editor: editor(), divergence, peak }))
    }

    /// Offers what `edit` makes of the best function, up to `times` times in a row.
    fn pull(&mut self, rule: Builtin, times: usize, edit: impl Fn(&mut Analysis)) {
        for _ in 0..times {
            let edited = self.open(rule).and_then(|analysis| {
                edit(analysis);
                analysis.editor.undo_if_illegal(0);
                analysis.editor.take_edits()
            });
            if !edited.is_some_and(|function| self.offer(rule, function)) {
                return;
            }
        }
    }

    fn facts(&self) -> index_vec::IndexVec<crate::ir::Value, Facts> {
        self.best.facts(self.settings.undef)
    }

    fn ledger(&self, function: Function) -> Ledger<'a> {
        let disabled = levers::disabled(self.settings, &self.best.cost);
        Ledger::new(function, self.settings.model, self.judge.clone(), disabled)
    }

    /// The saved registers that do not count. Computing again surely costs instructions, while the
    /// peak is often a register off.
    fn doubted(&self, rule: Builtin) -> u32 {
        let is_doubted = rule == Builtin::Recompute && self.use_of(rule) == Use::Priced;
        if is_doubted { self.gpu.limits.recompute_doubt } else { 0 }
    }

    /// Keeps the function if it is cheaper, or the lever is forced.
    fn offer(&mut self, rule: Builtin, function: Function) -> bool {
        let best = &self.best.function;
        if function.has_same_body(best) || !function.is_selectable_since(best) {
            return false;
        }
        let model = self.settings.model;
        let mut version = Version::priced(model, function, self.best.rules.clone());
        let change = version.cost.price - self.best.cost.price;
        let least = model.thresholds.rewrite + self.doubted(rule) as f32 * self.gpu.weights.vgpr;
        let is_kept =
            self.use_of(rule) == Use::Forced || self.judge.accepts(change + Pricer::once(least));
        version.rules.count(rule.name());
        if let Some(recorder) = self.settings.recorder {
            recorder.stage(Action::Whole(rule), &self.best, Some(&version));
        }
        if is_kept {
            (self.best, self.changed, self.analysis) = (version, true, None);
        }
        is_kept
    }

    fn wide_ops(&mut self) {
        if self.best.function.values.iter().all(|inst| inst.ty.int_width() != Some(64)) {
            return;
        }
        let narrow: fn(&mut Ledger, &FactTable) = reshape::narrow_wide_ops;
        let mut unedited = None;
        for (rule, edit) in
            [(Builtin::Narrow, narrow), (Builtin::HighHalf, reshape::use_high_halves)]
        {
            let disabled = levers::disabled(self.settings, &self.best.cost);
            let open = || self.best.ledger(self.settings.model, self.judge.clone(), disabled);
            let (mut ledger, facts) = unedited.take().unwrap_or_else(|| (open(), self.facts()));
            edit(&mut ledger, &facts);
            if ledger.editor.journal().is_empty() {
                unedited = Some((ledger, facts));
            } else {
                self.offer(rule, ledger.editor.finish());
            }
        }
    }

    fn lanes(&mut self) {
        let has_vectors = self.best.function.values.iter().any(|inst| inst.ty.is_vector());
        if !has_vectors || self.use_of(Builtin::SplitLanes) == Use::Never {
            return;
        }
        let Some(split) = reshape::split_lanes(&self.best.function, &self.facts()) else { return };
        let mut ledger = self.ledger(split);
        reshape::simplify_cycles(&mut ledger);
        extract::reuse(&mut ledger);
        self.offer(Builtin::SplitLanes, ledger.editor.finish());
    }

    fn regroup(&mut self) {
        self.pull(Builtin::Regroup, 1, |it| {
            reshape::regroup_uniform(&mut it.editor, &it.divergence)
        });
    }

    fn anchors(&mut self) {
        let gain = self.settings.levers.anchor_gain.unwrap_or(self.gpu.limits.anchor_gain);
        self.pull(Builtin::Anchor, MAX_PEAKS, |it| {
            if let Some((_, peak)) = it.peak.at {
                reshape::anchor_above(&mut it.editor, &it.divergence, peak, gain);
            }
        });
    }

    fn recompute(&mut self) {
        let doubted = self.doubted(Builtin::Recompute);
        self.pull(Builtin::Recompute, MAX_PEAKS, |it| {
            reshape::recompute_after(&mut it.editor, &it.divergence, &it.peak, doubted);
        });
    }

    fn order(&mut self) {
        let is_eager = self.settings.levers.is_eager;
        if let Some(Analysis { editor, divergence, .. }) = self.open(Builtin::Reorder) {
            let ordered = reshape::reorder(editor, divergence, is_eager);
            self.offer(Builtin::Reorder, ordered);
        }
    }

    /// Inner branches come first, so that what they hoist can go on up through the outer ones.
    fn flow_edges(&mut self) {
        let Some(Analysis { editor, divergence, .. }) = self.open(Builtin::FlowEdge) else {
            return;
        };
        let parts = |&head: &Block| divergence.parts_at(editor, head);
        let heads: Vec<Block> = editor.cfg().order.iter().rev().copied().filter(parts).collect();
        let (mut cfg, mut trials) =
            (editor.cfg().clone(), (TRIAL_FUEL / editor.values.len()).max(1));
        for (head, side) in heads.into_iter().flat_map(|head| [(head, 0), (head, 1)]) {
            let function = &self.best.function;
            let fork = Fork::at(function, &cfg, head, side).filter(|_| trials > 0);
            let Some(trial) = fork.and_then(|fork| fork.restructure(function, &cfg)) else {
                continue;
            };
            trials -= 1;
            let mut ledger = self.ledger(trial);
            extract::reuse(&mut ledger);
            if self.offer(Builtin::FlowEdge, ledger.editor.finish()) {
                cfg = Cfg::new(&self.best.function);
            }
        }
    }
}

/// Structurizes each wanted function that can be, and brings the reports up to date. False if the
/// passes have spoilt one: its report says so, and a fresh copy of the module must be done again.
pub(super) fn structurize(
    module: &Module,
    settings: Settings,
    reports: &mut [FunctionReport],
    is_wanted: impl Fn(&FunctionReport) -> bool,
) -> Result<bool, String> {
    let (mut before, mut is_whole) = (Vec::new(), true);
    for ((function, binding), report) in module.lift().into_iter().zip(&mut *reports) {
        if is_wanted(report)
            && report.unstructured.is_none()
            && let Some(obstacle) = binding.structurize(&function)?
        {
            is_whole &= obstacle != Obstacle::Invalid;
            report.unstructured = Some(obstacle.to_string());
        }
        before.push(function);
    }
    if !is_whole {
        return Ok(false);
    }
    for ((before, (after, binding)), report) in before.iter().zip(module.lift()).zip(reports) {
        if before.blocks != after.blocks || before.values != after.values {
            report.changed = true;
            if settings.is_structurized_later {
                binding.write_back(&after, &reshape::shelter_phi_inputs(after.clone(), None));
            }
            report.after = Version::priced(settings.model, after, Default::default()).cost;
        }
    }
    module.verify().map(|()| true)
}
