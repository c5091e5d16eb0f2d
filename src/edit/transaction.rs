//! An editor that knows what each edit saves, and decides whether it stays.

use std::collections::BTreeMap;
use std::rc::Rc;

use index_vec::IndexVec;
use smallvec::SmallVec;

use super::judge::{Bar, Judge};
use super::paths::greatest_growth;
use super::prices::{Prices, Radius};
use super::trial::{Fate, Trial};
use crate::analysis::Analyses;
use crate::analysis::facts::{Facts, UndefPolicy};
use crate::cost::{Cost, Model, Price, Pricer, TargetCosts, in_instructions, price_of};
use crate::ir::{Change, Editor, Function, Position, Value};
use crate::rules::{RuleId, RuleSet};

/// A state to go back to. It holds until an undo goes back further.
#[derive(Clone, Copy)]
pub struct Mark {
    /// The length of the editor's journal.
    pub length: usize,
    /// How many edits had been kept.
    pub kept: usize,
    refreshes: usize,
    overwritten: usize,
    total: Price,
}

/// An edit that has been kept. The function is right both before and after it.
struct Kept<'m> {
    start: Mark,
    /// Tells it from every other, also from those that were undone later.
    serial: usize,
    rules: SmallVec<[&'m str; 2]>,
}

/// What a refresh has replaced. Only the latest few keep their prices, or memory would grow with each.
struct Earlier<'m> {
    cost: Cost,
    /// The length of the journal when the cost was computed.
    start: usize,
    prices: Option<Box<Prices<'m>>>,
}

const EARLIER_PRICES: usize = 2;
/// Edits that are each too small for their risk are worth it once they save this share together.
const WORTH_THE_RISK: f64 = 0.1;

/// All the edits of one function, from its input to its output.
pub struct Transaction<'m> {
    pub editor: Editor,
    pub judge: Judge,
    /// Rules that only a small function may use.
    pub only_if_small: &'m [RuleId],
    /// Edits that are priced on the whole function are kept whatever they cost.
    pub is_forced: bool,
    /// Every edit that a pass has tried, if that is asked for.
    pub trials: Option<Vec<Trial<RuleId>>>,
    target: &'m dyn TargetCosts,
    rules: &'m RuleSet,
    prices: Prices<'m>,

    earlier: Vec<Earlier<'m>>,
    /// Where the last kept edit starts in the journal, until prices have followed it all the way.
    unsettled: Option<usize>,
    kept: Vec<Kept<'m>>,
    serials: usize,
    /// What the edits would have saved that only their risk held back. `None` once that is accepted.
    forgone: Option<Price>,
}

impl<'m> Transaction<'m> {
    pub fn new(
        function: Function,
        target: &'m dyn TargetCosts,
        model: &'m Model,
        rules: &'m RuleSet,
        judge: Judge,
    ) -> Self {
        let editor = Editor::new(function);
        let prices = Prices::new(Pricer::new(target, model, &editor, Analyses::default()), &editor);
        let (only_if_small, is_forced, trials, earlier, unsettled, kept, serials) =
            Default::default();
        Self {
            editor,
            judge,
            only_if_small,
            is_forced,
            trials,
            target,
            rules,
            prices,
            earlier,
            unsettled,
            kept,
            serials,
            forgone: Some(0),
        }
    }

    /// Made at the last refresh.
    pub fn pricer(&self) -> &Pricer<'m> {
        &self.prices.pricer
    }

    /// As of the last [`Self::mark`] or [`Self::change_since`].
    pub fn price(&self, value: Value) -> Price {
        self.prices.of(value)
    }

    /// Brings everything up to date if there have been edits: the blocks' lists, the analyses and
    /// the cost of the whole function. That takes time in proportion to the function.
    pub fn refresh(&mut self) -> &Cost {
        if self.prices.start != self.editor.journal().len() {
            let prices = self.price_anew();
            let (cost, start) = (prices.cost.clone(), prices.start);
            self.earlier.push(Earlier { cost, start, prices: Some(prices.into()) });
            self.earlier.iter_mut().nth_back(EARLIER_PRICES).map(|it| it.prices.take());
        }
        &self.prices.cost
    }

    /// Returns the prices that this replaces.
    fn price_anew(&mut self) -> Prices<'m> {
        self.editor.sync();
        self.unsettled = None;
        let prices = Prices::new(self.pricer().renewed(self.target, &self.editor), &self.editor);
        std::mem::replace(&mut self.prices, prices)
    }

    /// Of the function as it is now.
    pub fn facts(&mut self, policy: UndefPolicy) -> Rc<IndexVec<Value, Facts>> {
        self.refresh();
        self.pricer().analyses.facts(&self.editor, policy)
    }

    fn is_small(&self, cost: &Cost) -> bool {
        self.pricer().model.thresholds.is_small(cost.ir_instructions)
    }

    /// As of the last refresh.
    pub fn is_small_now(&self) -> bool {
        self.is_small(&self.prices.cost)
    }

    pub fn prices_pressure(&self) -> bool {
        self.prices.cost.vgprs.is_some()
    }

    pub fn allows(&self, rule: RuleId) -> bool {
        self.rules.allows(rule) && (self.is_small_now() || !self.only_if_small.contains(&rule))
    }

    /// Whether the fuel allows a trial that replaces the value. Without it, the uses that gather on
    /// one value could be handed on at every step of a pass, or be moved and put back by every trial.
    pub fn may_replace(&mut self, value: Value) -> bool {
        self.prices.pay_for_moves(value, self.editor.users(value).len())
    }

    fn settle(&mut self) {
        if !self.pricer().knows_cfg(&self.editor) {
            self.refresh();
        } else if let Some(start) = self.unsettled.take() {
            self.prices.follow(&self.editor, start, Radius::KEPT);
        } else if self.prices.settled != self.editor.journal().len() {
            self.prices.follow(&self.editor, self.prices.settled, Radius::COMPARING);
        }
    }

    pub fn mark(&mut self) -> Mark {
        self.settle();
        let Prices { settled: length, total, ref overwritten, .. } = self.prices;
        let (kept, refreshes) = (self.kept.len(), self.earlier.len());
        Mark { length, kept, refreshes, overwritten: overwritten.len(), total }
    }

    /// A mark against which the whole function can be priced.
    pub fn mark_whole(&mut self) -> Mark {
        self.refresh();
        self.mark()
    }

    /// Negative if the edits since the mark save something.
    pub fn change_since(&mut self, mark: Mark) -> Price {
        self.settle();
        self.prices.total - mark.total
    }

    pub fn edits_since(&self, mark: Mark) -> &[Change] {
        &self.editor.journal()[mark.length..]
    }

    pub fn undo(&mut self, mark: Mark) {
        if mark.kept < self.kept.len() {
            tracing::debug!(edits = mark.kept, "undone to");
        }
        self.editor.undo_to(mark.length);
        self.kept.truncate(mark.kept);
        self.unsettled = None;
        let earlier = self.earlier.drain(mark.refreshes..).next();
        match earlier {
            Some(Earlier { prices: Some(prices), .. }) => self.prices = *prices,
            Some(earlier) => {
                // Earlier marks count from the cost as it was then.
                self.earlier.extend((earlier.start < mark.length).then_some(earlier));
                return drop(self.price_anew());
            }
            None => {}
        }
        self.prices.undo(&self.editor, mark.overwritten);
    }

    /// Whether a change is too dear to turn into a saving when more is priced.
    pub fn is_hopeless(&self, change: Price) -> bool {
        self.judge.is_exact() && change > price_of(self.pricer().model.thresholds.nearby)
    }

    /// Whether the edits since the mark are worth keeping. Nothing else decides that.
    pub fn pays(&mut self, mark: Mark, bar: Bar) -> bool {
        if bar == Bar::Forced {
            return true;
        }
        let nearby = self.change_since(mark);
        if mark.refreshes == self.earlier.len() {
            if self.is_hopeless(nearby) {
                return false;
            }
            self.prices.follow(&self.editor, mark.length, Radius::DECIDING);
        }
        let (model, change) = (self.pricer().model, self.prices.total - mark.total);
        let (before, after) = (self.cost_at(mark), &self.prices.cost);
        let places = |edit: &Change| match *edit {
            Change::Added(value) => !self.editor[value].op.is_constant(),
            _ => matches!(edit, Change::Moved { .. }),
        };
        let is_harmless = || {
            bar == Bar::Tidying
                || self.is_small(before)
                || !self.edits_since(mark).iter().any(places)
        };
        let (counts_speed, thresholds) = (self.pricer().frequencies().is_some(), &model.thresholds);
        let least = match bar {
            Bar::Round | Bar::Function if !self.judge.is_exact() => return true,
            Bar::Round => return change < 0,
            Bar::Function => {
                let share = if counts_speed { 0.0 } else { thresholds.function };
                return self.is_small(before)
                    || self.target.gains_otherwise(model, before, after)
                    || before.weighted - after.weighted >= f64::from(share) * before.weighted;
            }
            _ if is_harmless() && self.editor.growth_since(mark.length) < 0 => 0.0,
            // A select is worth less than the usual margin, which a small function does not need.
            _ if counts_speed && self.is_small(before) && self.selects_saved(mark) > 0 => {
                model.speed.rewrite / 2.0
            }
            _ if counts_speed => model.speed.rewrite,
            _ => thresholds.rewrite,
        };
        let doubt = if let Bar::Doubted(doubt) = bar { doubt } else { 0 };
        let (unit, whole) = (self.unit_since(mark), before.weighted);
        let risk = if counts_speed { self.risk(mark, before) } else { 0.0 };
        let is_worth_it = self.judge.looks_at(f64::from(unit) / whole)
            && self.judge.perceive(change + doubt + price_of(least * unit), unit) < 0
            && !self.lengthens_a_likely_path(mark);
        let is_too_risky = is_worth_it && risk > 0.0 && change + doubt + price_of(risk) >= 0;
        if is_too_risky && self.editor.growth_since(mark.length) < 0 {
            self.forgone = self.forgone.map(|sum| sum.saturating_sub(change));
        }
        is_worth_it && !is_too_risky
    }

    /// Stops charging edits for their risk, if those that it has held back add up to enough.
    pub fn accept_risk(&mut self) -> bool {
        let enough = WORTH_THE_RISK * self.refresh().weighted;
        self.forgone.take_if(|sum| in_instructions(*sum) > enough).is_some()
    }

    /// What an edit may lose by upsetting register allocation in code that it does not touch.
    fn risk(&self, mark: Mark, before: &Cost) -> f32 {
        let risk = self.risk_in(before);
        if risk > 0.0 && self.selects_saved(mark) > 0 { 0.0 } else { risk }
    }

    /// That of an edit that saves no select, as of the last refresh.
    pub fn usual_risk(&self) -> f32 {
        self.risk_in(&self.prices.cost)
    }

    fn risk_in(&self, cost: &Cost) -> f32 {
        if !self.judge.is_exact() || self.forgone.is_none() || self.is_small(cost) {
            return 0.0;
        }
        let thousands = (cost.ir_instructions as f32 / 1000.0).min(1.0);
        self.pricer().model.speed.share * thousands * cost.weighted as f32
    }

    fn selects_saved(&self, mark: Mark) -> i32 {
        let selects = |value: Value| self.editor.selects(value);
        let saved = |change: &Change| match *change {
            Change::Added(value) => -selects(value),
            Change::Removed { value, .. } => selects(value),
            _ => 0,
        };
        self.edits_since(mark).iter().map(saved).sum()
    }

    /// What savings are measured in. For speed that is an instruction of the hottest block that the
    /// edits touch, since they disturb the code there.
    pub fn unit_since(&self, mark: Mark) -> f32 {
        let touched = self.edits_since(mark).iter().filter_map(|change| match *change {
            Change::Removed { block, .. } | Change::Moved { from: Position { block, .. }, .. } => {
                Some(block)
            }
            _ => None,
        });
        let edited =
            self.edits_since(mark).iter().filter_map(|it| self.editor[it.touched().next()?].block);
        match self.pricer().frequencies() {
            Some(_) => {
                touched.chain(edited).map(|block| self.pricer().unit(block)).fold(0.0, f32::max)
            }
            None => 1.0,
        }
    }

    /// Measured mode's other candidates may, since the back end judges them. An edit that is priced on
    /// the whole function puts a branch in place of more than one instruction on every path.
    fn lengthens_a_likely_path(&self, mark: Mark) -> bool {
        let is_checked = self.judge.is_exact() && mark.refreshes == self.earlier.len();
        self.pricer().guessed_frequencies().filter(|_| is_checked).is_some_and(|frequencies| {
            let speed = &self.pricer().model.speed;
            let growth = self.prices.growth(&self.editor, mark.length, mark.overwritten);
            // Where selects are merged, the next round mostly folds the one that is left into its user.
            let merged = speed.merged_select * self.selects_saved(mark).max(0) as f32;
            growth.values().any(|&it| it > 0.0)
                && greatest_growth(&self.editor, frequencies, &growth, speed.likely)
                    > speed.path_growth + merged
        })
    }

    /// As of the last refresh before the mark.
    pub(super) fn cost_at(&self, mark: Mark) -> &Cost {
        self.earlier.get(mark.refreshes).map_or(&self.prices.cost, |it| &it.cost)
    }

    /// Counts the edits since the mark as one, which these rules and those kept meanwhile have made.
    pub fn keep(&mut self, start: Mark, rules: impl IntoIterator<Item = &'m str>) {
        let inner = self.kept.drain(start.kept..).flat_map(|edit| edit.rules);
        let rules: SmallVec<_> = inner.chain(rules).collect();
        tracing::debug!(edit = start.kept + 1, ?rules, "kept");
        self.serials += 1;
        self.kept.push(Kept { start, serial: self.serials, rules });
        self.unsettled = Some(start.length.max(self.prices.start));
    }

    /// Runs `edit`, and keeps what it did if it finishes, is legal for the target and pays.
    pub fn attempt(&mut self, rule: RuleId, edit: impl FnOnce(&mut Editor) -> Option<()>) -> bool {
        self.attempt_with(rule, Bar::Rewrite, edit)
    }

    pub fn attempt_with(
        &mut self,
        rule: RuleId,
        bar: Bar,
        edit: impl FnOnce(&mut Editor) -> Option<()>,
    ) -> bool {
        let mark = self.mark();
        let is_made = self.allows(rule)
            && edit(&mut self.editor).is_some()
            && !self.edits_since(mark).is_empty()
            && self.editor.legalize(mark.length);
        let is_kept = is_made && self.pays(mark, bar);
        if is_made && bar != Bar::Forced {
            self.log(rule, mark, is_kept);
        }
        if is_kept {
            self.keep(mark, [rule.name])
        } else {
            self.undo(mark)
        }
        is_kept
    }

    /// The same, for an edit that bears on frequencies or on pressure. It is priced on the whole function.
    pub fn attempt_whole(
        &mut self,
        rule: RuleId,
        edit: impl FnOnce(&mut Editor) -> Option<()>,
    ) -> bool {
        self.attempt_together(rule, Bar::Rewrite, |it| _ = it.attempt_with(rule, Bar::Forced, edit))
    }

    /// Runs several attempts, and undoes them all unless the whole function gains by them.
    pub fn attempt_together(
        &mut self,
        rule: RuleId,
        bar: Bar,
        attempts: impl FnOnce(&mut Self),
    ) -> bool {
        if !self.allows(rule) {
            return false;
        }
        let (mark, trials) = (self.mark_whole(), self.trials.take());
        attempts(self);
        self.trials = trials;
        let is_kept = self.kept.len() > mark.kept && {
            self.refresh();
            let is_kept = self.is_forced || self.pays(mark, bar);
            self.log(rule, mark, is_kept);
            is_kept
        };
        if !is_kept {
            self.undo(mark);
        }
        is_kept
    }

    /// Of edits that have been decided on, and are still in place.
    pub fn fate(&self, mark: Mark, is_kept: bool) -> Fate {
        match is_kept {
            true => Fate::Kept,
            false if self.prices.total < mark.total && self.lengthens_a_likely_path(mark) => {
                Fate::LongerPath
            }
            false => Fate::NoGain,
        }
    }

    fn log(&mut self, rule: RuleId, mark: Mark, is_kept: bool) {
        let change = self.prices.total - mark.total;
        tracing::trace!(rule = rule.name, change = in_instructions(change), is_kept, "tried");
        if self.trials.is_some() {
            let fate = self.fate(mark, is_kept);
            let whole = (mark.refreshes < self.earlier.len())
                .then(|| [self.cost_at(mark).vgprs, self.prices.cost.vgprs]);
            let edits = if whole.is_some() { &[] } else { self.edits_since(mark) };
            let trial = Trial { whole, ..Trial::new(rule, fate, change, &self.editor, edits) };
            self.trials.get_or_insert_default().push(trial);
        }
    }

    /// A number for each edit that is in place, in their order. No other edit has had the same.
    pub fn edits(&self) -> impl ExactSizeIterator<Item = usize> + DoubleEndedIterator + '_ {
        self.kept.iter().map(|edit| edit.serial)
    }

    /// Undoes all edits but the first few.
    pub fn keep_first(&mut self, count: usize) {
        if let Some(edit) = self.kept.get(count) {
            self.undo(edit.start);
        }
    }

    /// How many of the edits since the mark each rule has taken part in.
    pub fn rules_since(&self, mark: Mark) -> BTreeMap<String, u32> {
        let mut counts = BTreeMap::<&str, u32>::new();
        let rules = self.kept[mark.kept..].iter().flat_map(|edit| &edit.rules);
        rules.for_each(|rule| *counts.entry(rule).or_default() += 1);
        counts.into_iter().map(|(rule, count)| (rule.into(), count)).collect()
    }
}
