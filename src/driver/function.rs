//! The rounds that one function goes through.

use std::cell::LazyCell;
use std::iter::repeat;
use std::sync::Arc;
use std::time::Instant;

use super::limits::{Allowance, Limits, Reach};
use super::trace::{Action, Recorder};
use super::{FunctionReport, GraphSize, Graphs, Options, Phases, Restructure, gpu, levers};
use crate::analysis::facts::{self, Facts, UndefPolicy};
use crate::cost::{Cost, Model, Price, Pricer, Survey};
use crate::egraph::{self, RuleIndex};
use crate::extract::{self, Breadth, Judge, Ledger, Style, Tally};
use crate::ir::{Cfg, Editor, Function, Op, Value};
use crate::reshape;
use crate::rules::{Builtin, Disabled};

/// Each of these changes is priced on a copy of the whole function, so few are tried in a round.
const MAX_WHOLE_TRIALS: usize = 8;

/// Everything that decides what becomes of a function.
#[derive(Clone, Copy)]
pub struct Settings<'a> {
    pub rules: &'a RuleIndex,
    pub model: &'a Model,
    pub limits: Limits,
    pub undef: UndefPolicy,
    pub style: Style,
    pub restructure: Restructure,
    pub levers: levers::Plan,
    /// The back end runs LLVM's structurizer.
    pub is_structurized_later: bool,
    pub recorder: Option<&'a Recorder>,
    /// The function's own, if it is extracted more than once.
    pub graphs: Option<&'a Graphs>,
}

impl<'a> Settings<'a> {
    pub fn new(options: &Options, rules: &'a RuleIndex, model: &'a Model, triple: &str) -> Self {
        Self {
            rules,
            model,
            limits: Limits::new(options.effort, model.gpu.is_some(), options.greedy),
            undef: if options.strict_undef { UndefPolicy::Strict } else { UndefPolicy::Literal },
            style: options.chaos.map_or(Style::Best, |seed| Style::Chaos { seed }),
            levers: levers::Plan::DEFAULT,
            restructure: options.restructure,
            is_structurized_later: model.involves_gpu(triple),
            recorder: None,
            graphs: None,
        }
    }
}

/// What a round does with freezes.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Freezes {
    Stay,
    /// They go where that takes no more instructions.
    Push,
    PushFreely,
    /// Rules apply as if no input were undef, and an input is frozen where the result needs that.
    Add,
}

/// A function on its way, and how it got there.
#[derive(Clone)]
pub struct Version {
    pub function: Function,
    pub cost: Cost,
    pub rules: Tally,
    /// What pricing found, for the next step to start from.
    pub survey: Survey,
    prices: Arc<Vec<Price>>,
}

impl Version {
    pub fn facts(&self, undef: UndefPolicy) -> index_vec::IndexVec<crate::ir::Value, Facts> {
        facts::analyze(&self.function, &Cfg::new(&self.function), undef)
    }

    pub fn priced(model: &Model, function: Function, rules: Tally) -> Self {
        let editor = Editor::new(function);
        let (mut pricer, mut prices) = (Pricer::new(model, &editor), vec![0; editor.values.len()]);
        let cost = pricer.itemized(&editor, |value, price| prices[value.index()] = price);
        let (function, prices) = (editor.finish(), Arc::new(prices));
        Self { function, cost, rules, survey: pricer.survey, prices }
    }

    /// A copy to edit. The model is the one that priced it.
    pub fn ledger<'m>(&self, model: &'m Model, judge: Judge, disabled: Disabled) -> Ledger<'m> {
        let editor = Editor::new(self.function.clone());
        let pricer = Pricer::knowing(model, &editor, self.survey.clone());
        Ledger::priced(editor, pricer, self.prices.to_vec(), judge, disabled)
    }
}

/// The new body, if it is better, and the report.
pub fn optimize(input: &Function, settings: Settings) -> (Option<Function>, FunctionReport) {
    let started = Instant::now();
    let mut run = Run {
        input,
        settings,
        allowance: settings.limits.allowance(input.insts().count() as u32),
        judge: Judge::new(settings.style),
        report: FunctionReport::default(),
        limits: Tally::default(),
        lap_start: started,
    };
    let start = run.priced(input.clone(), Tally::default());
    run.report.before = start.cost.clone();
    let mut best = None;
    if !input.traits.untouchable {
        run.lap(|phases| &mut phases.price);
        best = gpu::before_rounds(&start, settings, &mut run.judge);
        run.lap(|phases| &mut phases.reshape);
        best = run.rounds(best.as_ref().unwrap_or(&start), Freezes::Stay).or(best);
        // Moving a freeze gains nothing until a later round, so it is tried on a copy.
        for freezes in [Freezes::Push, Freezes::PushFreely] {
            let from = best.as_ref().unwrap_or(&start);
            let is_tried = freezes == Freezes::PushFreely || run.allowance.pushes_freezes_twice;
            if is_tried && from.function.insts().any(|value| from.function[value].op == Op::Freeze)
            {
                best = run.rounds(from, freezes).filter(|moved| run.pays(from, moved)).or(best);
            }
        }
        best = run.rounds(best.as_ref().unwrap_or(&start), Freezes::Add).or(best);
        best =
            gpu::after_rounds(best.as_ref().unwrap_or(&start), settings, &mut run.judge).or(best);
    }
    let least_saving = f64::from(settings.model.thresholds.function) * start.cost.weighted;
    let is_small = settings.model.thresholds.is_small(start.cost.ir_instructions);
    let mut best = best.filter(|best| {
        let is_worth_it = settings.style != Style::Best
            || is_small
            || levers::saves_registers(settings.model, &start.cost, &best.cost)
            || start.cost.weighted - best.cost.weighted >= least_saving;
        settings.recorder.inspect(|recorder| recorder.conclude(best, !is_worth_it));
        is_worth_it && best.function.is_selectable_since(input)
    });
    if let Some(best) = &mut best {
        reshape::merge_blocks(&mut best.function, input);
        if settings.is_structurized_later {
            best.function = reshape::shelter_phi_inputs(best.function.clone(), Some(input));
        }
    }
    run.lap(|phases| &mut phases.reshape);
    let end = best.as_ref().unwrap_or(&start);
    let report = FunctionReport {
        name: input.name.clone(),
        changed: best.is_some(),
        after: end.cost.clone(),
        rules: end.rules.0.clone(),
        limits: run.limits.0,
        seconds: started.elapsed().as_secs_f64(),
        ..run.report
    };
    (best.map(|best| best.function), report)
}

struct Run<'a> {
    input: &'a Function,
    settings: Settings<'a>,
    allowance: Allowance,
    judge: Judge,
    report: FunctionReport,
    limits: Tally,
    lap_start: Instant,
}

impl Run<'_> {
    /// Charges a phase with the time since the last call.
    fn lap(&mut self, phase: fn(&mut Phases) -> &mut f64) {
        let start = std::mem::replace(&mut self.lap_start, Instant::now());
        *phase(&mut self.report.phases) += (self.lap_start - start).as_secs_f64();
    }

    fn priced(&self, function: Function, rules: Tally) -> Version {
        Version::priced(self.settings.model, function, rules)
    }

    /// The cheapest version that the rounds pass through, unless that is the one they start from.
    fn rounds(&mut self, start: &Version, freezes: Freezes) -> Option<Version> {
        let mut best: Option<Version> = None;
        let mut current = None;
        let (mut focus, rounds) = match freezes {
            Freezes::Stay => (None, self.allowance.rounds),
            Freezes::Push | Freezes::PushFreely => (Some(Vec::new()), self.allowance.rounds + 1),
            Freezes::Add => (Some(self.held_back_by_undef(start)?), self.allowance.rounds),
        };
        for _ in 0..rounds {
            self.report.rounds += 1;
            let from = current.as_ref().unwrap_or(start);
            let Some(next) = self.round(from, freezes, focus.as_deref()) else { return best };
            if self.settings.style != Style::Best
                || next.cost.price < best.as_ref().unwrap_or(start).cost.price
            {
                best = Some(next.clone());
            }
            focus = Some(next.function.changed_since(&from.function));
            current = Some(next);
        }
        if current.is_some() {
            self.limits.count("rounds");
        }
        best
    }

    /// The values near which rules may apply once inputs are frozen, if there are any.
    fn held_back_by_undef(&self, version: &Version) -> Option<Vec<Value>> {
        let (function, rules) = (&version.function, self.settings.rules);
        let is_allowed = self.settings.undef == UndefPolicy::Strict
            && rules.set.disabled().allows(Builtin::AddFreeze);
        let reach = self.allowance.adds_freezes.filter(|_| is_allowed)?;
        let cfg = Cfg::new(function);
        let known = facts::analyze(function, &cfg, UndefPolicy::Strict);
        let is_wanted = |value: &Value| {
            !known[value.index()].not_undef
                && (reach == Reach::Everywhere
                    || rules.has_added_rule_that_repeats(function[*value].op))
        };
        let mut values: Vec<Value> = function.insts().filter(is_wanted).collect();
        if reach == Reach::Choices {
            values.extend(facts::reconvergent_choices(function, &cfg, &known));
        }
        (!values.is_empty()).then_some(values)
    }

    /// Whether a change to the whole function is worth keeping.
    fn pays(&mut self, from: &Version, to: &Version) -> bool {
        let thresholds = &self.settings.model.thresholds;
        let (before, after) = (from.cost.ir_instructions, to.cost.ir_instructions);
        let least = thresholds.least_saving(thresholds.is_small(before) && after < before);
        self.judge.accepts(to.cost.price - from.cost.price + least)
    }

    /// `None` if nothing changes.
    fn round(
        &mut self,
        from: &Version,
        freezes: Freezes,
        focus: Option<&[Value]>,
    ) -> Option<Version> {
        let Settings { rules, model, undef, recorder, graphs, .. } = self.settings;
        let disabled = levers::disabled(self.settings, &from.cost);
        let mut ledger = from.ledger(model, self.judge.clone(), disabled);
        ledger.trials = recorder.map(|_| Vec::new());
        self.lap(|phases| &mut phases.price);
        let fuel = self.allowance.fuel;
        let editor = &ledger.editor;
        let assumed = if freezes == Freezes::Add { UndefPolicy::Literal } else { undef };
        let analyze = || facts::analyze(editor, editor.cfg(), assumed);
        let saturate = |known: &facts::FactTable| {
            Arc::new(egraph::saturate(editor, known, rules, fuel, focus, recorder.is_some()))
        };
        // Only a first round is the same under other costs, and only the others push freezes.
        let (saturated, known) = match graphs.filter(|_| focus.is_none()) {
            Some(graphs) => {
                (graphs.get_or(editor, fuel, || saturate(&analyze())), Default::default())
            }
            None => {
                let known = analyze();
                (saturate(&known), known)
            }
        };
        self.lap(|phases| &mut phases.saturate);
        let size = GraphSize {
            nodes: saturated.graph.size(),
            classes: saturated.graph.class_count(),
            iterations: saturated.iterations,
        };
        self.report.egraph = self.report.egraph.max(size);
        saturated.limit.into_iter().for_each(|limit| self.limits.count(limit));
        let breadth =
            Breadth { pushes_freezes: freezes == Freezes::PushFreely, ..self.allowance.breadth };
        let at_start = LazyCell::new(|| from.facts(undef));
        let undef_facts = (assumed != undef).then(|| at_start.as_slice());
        extract::extract(&mut ledger, &saturated, &rules.set, breadth, undef_facts);
        let recording = recorder.zip(Some(saturated));
        self.lap(|phases| &mut phases.extract);
        // The passes below take undef into account, and have had their turn.
        if freezes == Freezes::Add && ledger.editor.journal().is_empty() {
            if let Some((recorder, saturated)) = recording {
                recorder.stage(
                    Action::Round(saturated, ledger.trials.unwrap_or_default()),
                    from,
                    None,
                );
            }
            return None;
        }

        // From here on values lose flags and move, so they are no longer instances of their classes.
        reshape::thaw_conditions(&mut ledger, |value| {
            at_start.get(value.index()).is_some_and(|facts| facts.not_undef)
        });
        if matches!(freezes, Freezes::Push | Freezes::PushFreely) {
            reshape::push_freezes(&mut ledger, &known, breadth.pushes_freezes);
        }
        if breadth.pushes_freezes {
            reshape::share_freezes(&mut ledger);
        }
        reshape::resolve_arms(&mut ledger);
        reshape::factor_floats(&mut ledger);
        reshape::rewrite_webs(&mut ledger);
        reshape::simplify_cycles(&mut ledger);
        extract::reuse(&mut ledger);
        focus.inspect(|focus| ledger.focus_on(focus));
        extract::hoist(&mut ledger);
        extract::sink(&mut ledger);
        reshape::flatten(&mut ledger);

        let Ledger { editor, mut tally, judge, trials, .. } = ledger;
        self.judge = judge;
        let mut changed = !editor.journal().is_empty();
        let mut function = editor.finish();
        reshape::tidy(&mut function, self.input, disabled, &mut tally);
        changed |= !tally.0.is_empty();
        tally.absorb(from.rules.clone());
        self.lap(|phases| &mut phases.reshape);
        let mut next = changed.then(|| self.priced(function, tally));
        if let Some((recorder, saturated)) = recording {
            let round = Action::Round(saturated, trials.unwrap_or_default());
            recorder.stage(round, from, next.as_ref());
        }
        for _ in 0..MAX_WHOLE_TRIALS {
            let Some(branched) = self.with_branches(next.as_ref().unwrap_or(from)) else { break };
            next = Some(branched);
        }
        next
    }

    fn with_branches(&mut self, from: &Version) -> Option<Version> {
        let function = &from.function;
        let undef = self.settings.undef;
        let known = LazyCell::new(|| from.facts(undef));
        let is_defined = |value: Value| known[value.index()].is_well_defined();
        let disabled = self.settings.rules.set.disabled();
        let allowed = |rule| disabled.allows(rule).then_some(rule).into_iter();
        let switches = allowed(Builtin::SwitchToBranch)
            .flat_map(|rule| repeat(rule).zip(reshape::switches_to_branches(function)));
        let selects = allowed(Builtin::SelectToBranch).flat_map(|rule| {
            repeat(rule).zip(reshape::selects_to_branches(
                function,
                self.settings.model.limits.branched_selects,
                is_defined,
            ))
        });
        let trials = switches.chain(selects).take(MAX_WHOLE_TRIALS);
        trials.filter(|(_, trial)| trial.is_selectable_since(function)).find_map(|(rule, trial)| {
            let mut version = self.priced(trial, from.rules.clone());
            version.rules.count(rule.name());
            if let Some(recorder) = self.settings.recorder {
                recorder.stage(Action::Whole(rule), from, Some(&version));
            }
            self.pays(from, &version).then_some(version)
        })
    }
}
