//! What only a GPU needs, after the rounds: fewer registers, and a CFG that suits the back end.

use super::function::{Settings, Version};
use super::{FunctionReport, Restructure};
use crate::cost::gpu::Divergence;
use crate::cost::{Model, Pricer};
use crate::extract::{self, Judge, Ledger};
use crate::facts::{self, Facts};
use crate::ir::{Cfg, Editor, Function};
use crate::llvm::Module;
use crate::reshape::{self, Fork};
use crate::rules::Builtin;

/// Each trial prices the whole function. This many instructions are priced for one lever at most.
const TRIAL_FUEL: usize = 400_000;

/// `from` with each lever that pays; `None` if none does.
pub(super) fn lower_pressure(
    from: &Version,
    settings: Settings,
    judge: &mut Judge,
) -> Option<Version> {
    let foreign = settings.model.gpu.as_ref()?.foreign;
    let mut levers = Levers { settings, judge, foreign, best: from.clone(), changed: false };
    levers.high_halves();
    levers.lanes();
    if settings.restructure != Restructure::Never {
        levers.flow_edges();
    }
    levers.changed.then_some(levers.best)
}

struct Levers<'a> {
    settings: Settings<'a>,
    judge: &'a mut Judge,
    foreign: bool,
    best: Version,
    changed: bool,
}

impl<'a> Levers<'a> {
    fn allows(&self, rule: Builtin) -> bool {
        self.settings.rules.set.disabled().allows(rule)
    }

    fn trials(&self) -> usize {
        (TRIAL_FUEL / self.best.function.values.len()).max(1)
    }

    fn facts(&self) -> Vec<Facts> {
        let function = &self.best.function;
        facts::analyze(function, &Cfg::new(function), self.settings.undef)
    }

    fn ledger(&self, function: Function) -> Ledger<'a> {
        let Settings { model, rules, .. } = self.settings;
        Ledger::new(function, model, self.judge.clone(), rules.set.disabled())
    }

    /// Keeps the function if it is cheaper.
    fn offer(&mut self, rule: Builtin, function: Function) -> bool {
        let model = self.settings.model;
        let mut version = Version::priced(model, function, self.best.rules.clone());
        let change = version.cost.price - self.best.cost.price;
        let pays = self.judge.accepts(change + Pricer::once(model.thresholds.rewrite));
        if pays {
            version.rules.count(rule.name());
            (self.best, self.changed) = (version, true);
        }
        pays
    }

    fn high_halves(&mut self) {
        let mut ledger = self.ledger(self.best.function.clone());
        reshape::use_high_halves(&mut ledger, &self.facts());
        if !ledger.editor.journal().is_empty() {
            self.offer(Builtin::HighHalf, ledger.editor.finish());
        }
    }

    fn lanes(&mut self) {
        let webs = reshape::lane_webs(&self.best.function, &self.facts());
        if webs.is_empty() || !self.allows(Builtin::SplitLanes) {
            return;
        }
        let split = reshape::split_lanes(&self.best.function, webs.into_iter().flatten());
        let mut ledger = self.ledger(split);
        reshape::simplify_cycles(&mut ledger);
        extract::reuse(&mut ledger);
        self.offer(Builtin::SplitLanes, ledger.editor.finish());
    }

    /// Inner branches come first, so that what they hoist can go on up through the outer ones.
    fn flow_edges(&mut self) {
        if !self.allows(Builtin::FlowEdge) {
            return;
        }
        let editor = Editor::new(self.best.function.clone());
        let divergence = Divergence::new(&editor, self.foreign);
        let heads =
            editor.cfg.order.iter().rev().filter(|&&head| divergence.parts_at(&editor, head));
        let (mut cfg, mut trials) = (editor.cfg.clone(), self.trials());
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
    model: &Model,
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
    for ((before, (after, _)), report) in before.iter().zip(module.lift()).zip(reports) {
        if before.blocks != after.blocks || before.values != after.values {
            report.changed = true;
            report.after = Version::priced(model, after, Default::default()).cost;
        }
    }
    Ok(())
}
