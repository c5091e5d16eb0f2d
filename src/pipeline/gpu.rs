//! What only a GPU needs, around the rounds: fewer registers, and a CFG that suits the back end.

use super::function::{Settings, Version};
use super::levers::Use;
use super::trace::Action;
use super::{FunctionReport, Restructure};
use crate::cost::Pricer;
use crate::cost::gpu::{Gpu, GpuPricer};
use crate::extract::{self, Judge, Ledger};
use crate::facts::{self, Facts};
use crate::ir::{Cfg, Editor, Function};
use crate::llvm::Module;
use crate::reshape::{self, Fork};
use crate::rules::Builtin;

/// Each trial prices the whole function. This many instructions are priced for one lever at most.
const TRIAL_FUEL: usize = 200_000;
/// Anchoring starts again from the new peak this often.
const MAX_PEAKS: usize = 4;

/// The levers whose results the rounds can improve; `None` if none is pulled.
pub(super) fn before_rounds(
    from: &Version,
    settings: Settings,
    judge: &mut Judge,
) -> Option<Version> {
    let mut levers = Levers::new(from, settings, judge)?;
    levers.lanes();
    levers.edit(Builtin::Narrow, reshape::narrow_wide_ops);
    levers.edit(Builtin::HighHalf, reshape::use_high_halves);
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
    levers.order();
    levers.changed.then_some(levers.best)
}

struct Levers<'a> {
    settings: Settings<'a>,
    gpu: &'a Gpu,
    judge: &'a mut Judge,
    best: Version,
    changed: bool,
}

impl<'a> Levers<'a> {
    fn new(from: &Version, settings: Settings<'a>, judge: &'a mut Judge) -> Option<Self> {
        let gpu = settings.model.gpu.as_ref()?;
        Some(Self { settings, gpu, judge, best: from.clone(), changed: false })
    }

    fn use_of(&self, rule: Builtin) -> Use {
        match self.settings.levers.use_of(rule) {
            _ if !self.settings.rules.set.disabled().allows(rule) => Use::Never,
            _ if self.judge.is_chaotic() => Use::Forced,
            planned => planned,
        }
    }

    /// The best function so far, ready for a lever, unless that is switched off.
    fn open(&self, rule: Builtin) -> Option<(Editor, GpuPricer<'a>)> {
        let editor =
            (self.use_of(rule) != Use::Never).then(|| Editor::new(self.best.function.clone()))?;
        let pricer = GpuPricer::new(self.gpu, &editor);
        Some((editor, pricer))
    }

    fn facts(&self) -> Vec<Facts> {
        let function = &self.best.function;
        facts::analyze(function, &Cfg::new(function), self.settings.undef)
    }

    fn ledger(&self, function: Function) -> Ledger<'a> {
        let Settings { model, rules, .. } = self.settings;
        Ledger::new(function, model, self.judge.clone(), rules.set.disabled())
    }

    /// Keeps the function if it is cheaper, or the lever is forced.
    fn offer(&mut self, rule: Builtin, function: Function) -> bool {
        if function.has_same_body(&self.best.function) {
            return false;
        }
        let model = self.settings.model;
        let mut version = Version::priced(model, function, self.best.rules.clone());
        let change = version.cost.price - self.best.cost.price;
        let is_kept = self.use_of(rule) == Use::Forced
            || self.judge.accepts(change + Pricer::once(model.thresholds.rewrite));
        version.rules.count(rule.name());
        if let Some(recorder) = self.settings.recorder {
            recorder.stage(Action::Whole(rule), &self.best, Some(&version));
        }
        if is_kept {
            (self.best, self.changed) = (version, true);
        }
        is_kept
    }

    fn edit(&mut self, rule: Builtin, edit: fn(&mut Ledger, &[Facts])) {
        let function = &self.best.function;
        if function.values.iter().any(|inst| inst.ty.int_width() == Some(64)) {
            let mut ledger = self.ledger(function.clone());
            edit(&mut ledger, &self.facts());
            self.offer(rule, ledger.editor.finish());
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
        if let Some((mut editor, pricer)) = self.open(Builtin::Regroup) {
            reshape::regroup_uniform(&mut editor, &pricer.divergence);
            self.offer(Builtin::Regroup, editor.finish());
        }
    }

    fn anchors(&mut self) {
        for _ in 0..MAX_PEAKS {
            let Some((mut editor, pricer)) = self.open(Builtin::Anchor) else { return };
            let Some((_, peak)) = pricer.peak(&editor).at else { return };
            reshape::anchor_above(
                &mut editor,
                &pricer.divergence,
                peak,
                self.settings.levers.anchor_gain,
            );
            if !self.offer(Builtin::Anchor, editor.finish()) {
                return;
            }
        }
    }

    fn order(&mut self) {
        if let Some((editor, pricer)) = self.open(Builtin::Reorder) {
            let is_eager = self.settings.levers.is_eager;
            self.offer(Builtin::Reorder, reshape::reorder(&editor, &pricer.divergence, is_eager));
        }
    }

    /// Inner branches come first, so that what they hoist can go on up through the outer ones.
    fn flow_edges(&mut self) {
        let Some((editor, GpuPricer { divergence, .. })) = self.open(Builtin::FlowEdge) else {
            return;
        };
        let heads =
            editor.cfg.order.iter().rev().filter(|&&head| divergence.parts_at(&editor, head));
        let (mut cfg, mut trials) = (editor.cfg.clone(), (TRIAL_FUEL / editor.values.len()).max(1));
        for (&head, side) in heads.flat_map(|head| [(head, 0), (head, 1)]) {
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

/// Structurizes each wanted function that can be, and brings the reports up to date.
pub(super) fn structurize(
    module: &Module,
    settings: Settings,
    reports: &mut [FunctionReport],
    is_wanted: impl Fn(&FunctionReport) -> bool,
) -> Result<(), String> {
    let mut before = Vec::new();
    for ((function, binding), report) in module.lift().into_iter().zip(&*reports) {
        if is_wanted(report) {
            binding.structurize(&function)?;
        }
        before.push(function);
    }
    module.verify()?;
    for ((before, (after, binding)), report) in before.iter().zip(module.lift()).zip(reports) {
        if before.blocks != after.blocks || before.values != after.values {
            report.changed = true;
            if settings.is_structurized_later {
                binding.write_back(&after, &reshape::shelter_phi_inputs(after.clone(), None));
            }
            report.after = Version::priced(settings.model, after, Default::default()).cost;
        }
    }
    module.verify()
}
