//! The way of one function through the pipeline, in one transaction.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use rustc_hash::FxHashSet;

use super::ahead;
use super::effort::{Allowance, Reach};
use super::focus::Focus;
use super::outcome::{Dump, GraphSize, Outcome, Phases};
use super::pipeline::{AFTER_ROUNDS, GAMBLES, LAST, REASONING, ROUND, SATURATE, SYNTHESIS};
use super::settings::{Attempt, Settings};
use super::stage::{Extracted, Recorder};
use crate::analysis::facts::{self, FactTable, UndefPolicy};
use crate::cost::Cost;
use crate::edit::{Bar, Judge, Mark, Transaction};
use crate::egraph::{self, Fuel, Part, Saturated};
use crate::extract::{Breadth, Extraction};
use crate::ir::{self, Editor, Function, Limit, Op, Value};
use crate::passes::cfg::gambles;
use crate::passes::synthesize::{SYNTHESIZE, Synthesis};
use crate::passes::{Context, Freezes, Pass};
use crate::rules::Builtin;
use crate::synth::Depth;
use crate::target::{Step, Use};

/// How often thorough reasoning and rounds take turns, as long as the reasoning finds something.
const REASONINGS: usize = 3;
/// The same for synthesis.
const SYNTHESES: Limit = Limit::new("syntheses", 4);

pub fn optimize(input: &Function, settings: Settings) -> Outcome {
    let (_span, started) =
        (tracing::info_span!("function", name = input.name).entered(), Instant::now());
    let (outcome, limits) = Limit::count_during(|| Run::new(input, settings).finish());
    tracing::info!(
        edits = outcome.edits,
        before = outcome.before.weighted,
        after = outcome.after.weighted,
        ?limits,
        "done"
    );
    Outcome { limits, seconds: started.elapsed().as_secs_f64(), ..outcome }
}

/// The attempts in turn, as if they were one run. The limit on edits is for all of them together.
pub fn replay(input: &Function, attempts: &[Attempt], settings: Settings) -> Outcome {
    let run = |attempt: &Attempt, from: &Function, edits: usize| {
        let edit_limit = settings.edit_limit.map(|limit| limit - edits);
        optimize(&attempt.start(from), Settings { edit_limit, ..attempt.settings(settings) })
    };
    let Some((first, later)) = attempts.split_first() else { return Outcome::default() };
    let mut whole = run(first, input, 0);
    for attempt in later {
        whole.append(run(attempt, whole.body.as_ref().unwrap_or(input), whole.edits));
    }
    whole
}

/// For a function that another program has changed: the body that the back end's safeguards make of
/// it, if they change it, and its cost before them.
pub fn safeguard(input: &Function, settings: Settings) -> (Option<Function>, Cost) {
    let mut run = Run::new(input, settings);
    let context = Context { is_input_trusted: false, ..run.context() };
    settings.back_end.safeguards().iter().for_each(|&pass| run.pass(pass, &context));
    let editor = run.transaction.editor;
    ((!editor.journal().is_empty()).then(|| editor.finish()), run.outcome.before)
}

struct Run<'a> {
    input: &'a Function,
    settings: Settings<'a>,
    allowance: Allowance,
    transaction: Transaction<'a>,
    focus: Rc<Focus>,
    outcome: Outcome,
    is_in_round: bool,
    lap_start: Instant,
}

impl<'a> Run<'a> {
    fn new(input: &'a Function, settings: Settings<'a>) -> Self {
        let (Settings { target, model, rules, .. }, lap_start) = (settings, Instant::now());
        let judge = Judge::new(settings.style);
        let mut transaction = Transaction::new(input.clone(), target, model, &rules.set, judge);
        transaction.only_if_small = settings.recipe.only_if_small;
        transaction.trials = settings.is_traced.then(Vec::new);
        let before = transaction.refresh().clone();
        let allowance = settings
            .allowance(before.ir_instructions, transaction.pricer().is_hot(&transaction.editor));
        let outcome = Outcome { after: before.clone(), before, ..Outcome::default() };
        let focus = Rc::default();
        Self {
            input,
            settings,
            allowance,
            transaction,
            focus,
            outcome,
            is_in_round: false,
            lap_start,
        }
    }

    fn finish(mut self) -> Outcome {
        self.lap(|phases| &mut phases.price);
        if self.input.traits.untouchable {
            return self.outcome;
        }
        let start = self.transaction.mark();
        self.improve();
        let (transaction, outcome) = (&mut self.transaction, &mut self.outcome);
        for stage in &mut outcome.stages {
            stage.is_kept = transaction.edits().any(|edit| Some(edit) == stage.last_edit);
        }
        transaction.refresh();
        outcome.is_dropped =
            transaction.edits().len() > 0 && !transaction.pays(start, Bar::Function);
        transaction.keep_first(self.settings.edit_limit.unwrap_or(usize::MAX));
        if outcome.is_dropped || transaction.edits().len() == 0 {
            return self.outcome;
        }
        (outcome.edits, outcome.rules) =
            (transaction.edits().len(), transaction.rules_since(start));
        outcome.after = transaction.refresh().clone();
        let context = self.context();
        LAST.iter()
            .chain(self.settings.back_end.safeguards())
            .for_each(|&it| self.pass(it, &context));
        self.lap(|phases| &mut phases.reshape);
        Outcome { body: Some(self.transaction.editor.finish()), ..self.outcome }
    }

    fn improve(&mut self) {
        self.steps(&self.settings.recipe.before);
        // Reasoning needs the facts of the whole function, which a first round and a last one have too.
        if !self.allowance.is_thorough {
            self.reason(None);
        }
        self.rounds(Freezes::Stay);
        if self.transaction.accept_risk() {
            self.rounds(Freezes::Stay);
        }
        let mut changed = None;
        for _ in 0..if self.allowance.is_thorough { REASONINGS } else { 0 } {
            changed = self.reason(changed.as_deref());
            if changed.is_none() {
                break;
            }
            self.rounds(Freezes::Stay);
        }
        let length = self.transaction.editor.journal().len();
        self.gambles();
        self.after(GAMBLES, length);
        // Moving a freeze gains nothing until a later round, so those rounds stay or go together.
        for &freezes in self.allowance.pushes {
            let start = self.transaction.mark_whole();
            if self.has_freezes() {
                self.rounds(freezes);
                if !self.transaction.pays(start, Bar::Rewrite) {
                    self.undo(start);
                }
            }
        }
        self.rounds(Freezes::Add);
        self.synthesize();
        self.copy_loops();
        self.stage(|run| {
            AFTER_ROUNDS.iter().for_each(|&pass| run.pass(pass, &run.context()));
        });
        self.steps(&self.settings.recipe.after);
    }

    fn synthesize(&mut self) {
        let (prover, allowance) = (self.settings.prover, self.allowance);
        if !(prover.is_some() || allowance.synthesizes) || !self.transaction.allows(SYNTHESIZE) {
            return;
        }
        let depth = if prover.is_some() { allowance.synthesis } else { Depth::Quick };
        let mut synthesis =
            Synthesis::new(prover, depth, self.settings.target.splits_wide_integers());
        for _ in SYNTHESES.take(0..) {
            let start = self.transaction.mark();
            self.stage(|run| {
                let (_span, context) = (tracing::debug_span!("synthesis").entered(), run.context());
                synthesis.run(&mut run.transaction, &context);
                run.after(SYNTHESIS, start.length);
            });
            self.lap(|phases| &mut phases.reshape);
            if self.transaction.edits().len() == start.kept {
                break;
            }
            let changed = self.transaction.editor.changed_since(start.length);
            self.rounds_near(Freezes::Stay, Some(changed), allowance.rounds);
        }
        self.outcome.synthesized = synthesis.used;
    }

    fn copy_loops(&mut self) {
        if self.settings.is_measured && self.input.traits.entry_count.is_none() {
            return;
        }
        let (start, context) = (self.transaction.mark(), self.context());
        for &pass in self.settings.target.loop_passes() {
            if pass.name_and_rules().1.iter().all(|&rule| self.transaction.allows(rule)) {
                self.stage(|run| run.pass(pass, &context));
            }
        }
        self.lap(|phases| &mut phases.reshape);
        if self.transaction.edits().len() > start.kept {
            let changed = self.transaction.editor.changed_since(start.length);
            self.rounds_near(Freezes::Stay, Some(changed), self.allowance.rounds);
        }
    }

    /// Each takes a series of rounds on the whole function, so a large one affords none.
    fn gambles(&mut self) {
        let (transaction, undef) = (&mut self.transaction, self.settings.undef);
        let size = transaction.refresh().ir_instructions as usize;
        let is_tried = transaction.judge.is_exact() || transaction.judge.is_chaotic();
        if size > self.allowance.gambles.most
            || !is_tried
            || !self.input.traits.target.takes_any_cfg
        {
            return;
        }
        let (trials, mut tried) = (self.allowance.gambles.shared_by(size), 0);
        for head in transaction.editor.cfg().order.clone() {
            for (rule, edit) in gambles::RULES.into_iter().zip(gambles::EDITS) {
                if !gambles::is_plain_branch(&self.transaction.editor, head) {
                    break;
                }
                let (start, before) =
                    (self.transaction.mark_whole(), gambles::size(&self.transaction.editor));
                let facts = self.transaction.facts(undef);
                if !self.transaction.attempt_with(rule, Bar::Forced, |it| edit(it, head, &facts)) {
                    continue;
                }
                self.after(GAMBLES, start.length);
                self.rounds(Freezes::Stay);
                self.transaction.refresh();
                let is_smaller = gambles::size(&self.transaction.editor) < before;
                if !((is_smaller || self.transaction.judge.is_chaotic())
                    && self.transaction.pays(start, Bar::Rewrite))
                {
                    self.undo(start);
                }
                tried += 1;
                if !trials.allows(tried + 1) {
                    return;
                }
            }
        }
    }

    fn has_freezes(&self) -> bool {
        let editor = &self.transaction.editor;
        editor.insts().any(|value| editor[value].op == Op::Freeze)
    }

    fn context(&self) -> Context<'a> {
        let Settings { undef, may_restructure, .. } = self.settings;
        let Allowance { is_thorough, proves_checks, .. } = self.allowance;
        Context { may_restructure, is_thorough, proves_checks, ..Context::new(self.input, undef) }
    }

    /// Charges a phase with the time since the last call.
    fn lap(&mut self, phase: fn(&mut Phases) -> &mut f64) {
        let start = std::mem::replace(&mut self.lap_start, Instant::now());
        *phase(&mut self.outcome.phases) += (self.lap_start - start).as_secs_f64();
    }

    fn steps(&mut self, steps: &[Step]) {
        let is_chaotic = self.transaction.judge.is_chaotic();
        for Step { pass, usage } in steps.iter().filter(|it| is_chaotic || it.usage != Use::Never) {
            self.stage(|run| {
                run.transaction.is_forced = is_chaotic || *usage == Use::Forced;
                run.pass(&**pass, &run.context());
                run.transaction.is_forced = false;
            });
        }
        self.lap(|phases| &mut phases.reshape);
    }

    fn rounds(&mut self, freezes: Freezes) {
        let (changed, rounds) = match freezes {
            Freezes::Stay => {
                let (rules, neglect) = (self.settings.rules, self.allowance.neglect);
                let focus = neglect.map(|it| Focus::new(&mut self.transaction, rules, it));
                self.focus = Rc::new(focus.unwrap_or_default());
                (None, self.allowance.rounds)
            }
            Freezes::Push | Freezes::PushFreely => (Some(Vec::new()), self.allowance.rounds + 1),
            Freezes::Add => match self.held_back_by_undef() {
                values if values.is_empty() => return,
                values => (Some(values), self.allowance.rounds),
            },
        };
        self.rounds_near(freezes, changed, rounds);
    }

    /// A round may pass through a program that is no better, so the cheapest of all stays.
    fn rounds_near(&mut self, freezes: Freezes, mut changed: Option<Vec<Value>>, rounds: u32) {
        let mut best = self.transaction.mark_whole();
        for _ in Limit::new("rounds", rounds as usize).take(0..) {
            let start = self.transaction.mark();
            self.is_in_round = true;
            self.round(freezes, changed.as_deref(), start);
            self.is_in_round = false;
            if self.transaction.edits().len() == start.kept {
                break;
            }
            let end = self.transaction.mark_whole();
            self.lap(|phases| &mut phases.price);
            if self.transaction.pays(best, Bar::Round) {
                best = end;
            }
            changed = Some(self.transaction.editor.changed_since(start.length));
        }
        self.undo(best);
    }

    /// Runs the passes of [`REASONING`], and returns what they have changed, if anything.
    fn reason(&mut self, changed: Option<&[Value]>) -> Option<Vec<Value>> {
        let start = self.transaction.mark();
        self.stage(|run| {
            let changed = changed.map(|values| (values, start.length));
            let context = Context { changed, ..run.context() };
            REASONING.iter().for_each(|&pass| run.pass(pass, &context));
        });
        self.lap(|phases| &mut phases.reshape);
        let has_changed = self.transaction.edits().len() > start.kept;
        has_changed.then(|| self.transaction.editor.changed_since(start.length))
    }

    fn undo(&mut self, mark: Mark) {
        let is_shown = self.transaction.edits().len() > mark.kept;
        self.transaction.undo(mark);
        if is_shown {
            self.after("undo", mark.length);
        }
    }

    /// The values near which rules may apply once inputs are frozen.
    fn held_back_by_undef(&mut self) -> Vec<Value> {
        let Settings { rules, undef, .. } = self.settings;
        let is_allowed = undef == UndefPolicy::Strict && rules.set.allows(Builtin::AddFreeze.id());
        let Some(reach) = self.allowance.adds_freezes.filter(|_| is_allowed) else {
            return Vec::new();
        };
        let (known, editor) = (self.transaction.facts(undef), &self.transaction.editor);
        let is_wanted = |&value: &Value| {
            !known[value].not_undef
                && (reach == Reach::Everywhere
                    || rules.has_added_rule_that_repeats(editor[value].op))
        };
        let mut values: Vec<Value> = editor.insts().filter(is_wanted).collect();
        if reach == Reach::Choices {
            values.extend(facts::reconvergent_choices(editor, editor.cfg(), &known));
        }
        if let Some(focus) = &self.focus.values {
            let focus: FxHashSet<Value> = focus.iter().copied().collect();
            let is_new = |value: &Value| value.index() >= self.input.values.len();
            values.retain(|value| focus.contains(value) || is_new(value));
        }
        values
    }

    fn round(&mut self, freezes: Freezes, changed: Option<&[Value]>, start: Mark) {
        let mut recorder = Recorder::new(&mut self.transaction);
        self.outcome.rounds += 1;
        let _span = tracing::debug_span!("round", number = self.outcome.rounds, ?freezes).entered();
        let Settings { rules, undef, .. } = self.settings;
        let ignores_undef = freezes == Freezes::Add;
        let facts = &match ignores_undef || self.has_freezes() {
            true => self.transaction.facts(undef),
            false => Default::default(),
        };
        let (policy, focus) =
            (if ignores_undef { UndefPolicy::Literal } else { undef }, self.focus.clone());
        let breadth =
            Breadth { pushes_freezes: freezes == Freezes::PushFreely, ..self.allowance.breadth };
        let undef_facts = ignores_undef.then(|| facts.as_slice());
        let (mut extraction, mut last) = (Extraction::new(&rules.set, breadth, undef_facts), None);
        self.saturate(policy, changed.or(focus.values.as_deref()), |run, saturated| {
            if let (Some(recorder), Some(previous)) = (&mut recorder, last.take()) {
                recorder.stage(&mut run.transaction, Some(previous));
            }
            run.lap(|phases| &mut phases.saturate);
            let trials = extraction.extract(&mut run.transaction, &saturated);
            run.count(&saturated);
            last = recorder.is_some().then_some((saturated, trials));
            run.lap(|phases| &mut phases.extract);
        });
        self.after(SATURATE, start.length);
        // The passes take undef into account, so they have had their turn on what has not changed.
        if !ignores_undef || self.transaction.edits().len() > start.kept {
            let changed = changed.map(|values| (values, start.length));
            let context =
                Context { freezes, facts, changed, is_cold: &focus.is_cold, ..self.context() };
            ROUND.iter().for_each(|&pass| self.pass(pass, &context));
            self.lap(|phases| &mut phases.reshape);
        }
        self.record(recorder, last);
    }

    /// Hands over the graph of each part of the function, users first. Most functions are one part.
    fn saturate(
        &mut self,
        undef: UndefPolicy,
        changed: Option<&[Value]>,
        mut take: impl FnMut(&mut Self, Arc<Saturated>),
    ) {
        let Settings { rules, graphs, is_traced, .. } = self.settings;
        let fuel = Fuel { ignores_undef: undef != self.settings.undef, ..self.allowance.fuel };
        let (editor, analyses) = (&self.transaction.editor, &self.transaction.pricer().analyses);
        let saturate = |editor: &Editor, facts: &FactTable, part: &Part| {
            Arc::new(egraph::saturate(editor, facts, rules, fuel, part, is_traced))
        };
        let whole = Part::whole(editor, fuel, changed);
        if let count @ 2.. = whole.count(fuel) {
            Limit::new("cut-into-parts", fuel.cuts.above).reach();
            let (editor, facts) = (&editor.fork(), &*analyses.facts(editor, undef));
            let part = |turn| saturate(editor, facts, &whole.cut(editor, fuel, count - 1 - turn));
            return ahead::for_each(count, part, |saturated| take(self, saturated));
        }
        let saturate = || saturate(editor, &analyses.facts(editor, undef), &whole);
        // Only a first round is the same under other costs.
        let saturated = match graphs.filter(|_| changed.is_none()) {
            Some(graphs) => graphs.get_or(editor, fuel, saturate),
            None => saturate(),
        };
        take(self, saturated);
    }

    /// Notes a graph's size, and the limit that it has reached.
    fn count(&mut self, saturated: &Saturated) {
        let (graph, iterations) = (&saturated.graph, saturated.iterations);
        let size = GraphSize { nodes: graph.size(), classes: graph.class_count(), iterations };
        tracing::debug!(?size, limit = saturated.limit, "saturated");
        self.outcome.egraph = self.outcome.egraph.max(size);
        saturated.limit.inspect(|name| Limit::new(name, 0).reach());
    }

    fn pass(&mut self, pass: &dyn Pass, context: &Context) {
        let (name, _) = pass.name_and_rules();
        let _span = tracing::debug_span!("pass", name).entered();
        let length = self.transaction.editor.journal().len();
        pass.run(&mut self.transaction, context);
        self.after(name, length);
    }

    /// Checks the function and shows it, where that is asked for. The journal had this length before the pass.
    fn after(&mut self, pass: &'static str, length: usize) {
        let (editor, dumps) = (&self.transaction.editor, &mut self.outcome.dumps);
        if cfg!(debug_assertions) && editor.journal().len() > length {
            assert_eq!(ir::verify(&editor.snapshot()), Ok(()), "after {pass} on @{}", editor.name);
        }
        if self.settings.print_after.iter().any(|name| name == pass || name == "all") {
            let last = dumps.iter().rev().find_map(|dump| dump.body.as_ref()).unwrap_or(self.input);
            let body = Some(editor.snapshot()).filter(|body| !body.has_same_body(last));
            dumps.push(Dump { pass, round: self.is_in_round.then_some(self.outcome.rounds), body });
        }
    }

    /// Does the work, and records it if the run is traced.
    fn stage(&mut self, work: impl FnOnce(&mut Self)) {
        let recorder = Recorder::new(&mut self.transaction);
        work(self);
        self.record(recorder, None);
    }

    fn record(&mut self, recorder: Option<Recorder>, extracted: Option<Extracted>) {
        let stages = recorder.map(|it| it.finish(&mut self.transaction, extracted));
        self.outcome.stages.extend(stages.into_iter().flatten());
    }
}
