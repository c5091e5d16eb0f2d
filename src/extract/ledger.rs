//! An editor that knows what each edit saves.

use super::{Cause, Fate, Judge, Tally, Trial};
use crate::cost::{Model, Price, Pricer};
use crate::ir::{Change, Editor, Function, Value};
use crate::rules::{Builtin, Disabled};

/// Prices are not followed through a value with more neighbours than this.
const MAX_FAN: usize = 24;

/// A state to go back to.
#[derive(Clone, Copy)]
pub struct Mark {
    edits: usize,
    repriced: usize,
    total: Price,
}

pub struct Ledger<'m> {
    pub editor: Editor,
    pub pricer: Pricer<'m>,
    /// The rules behind the edits that were kept.
    pub tally: Tally,
    /// Every edit that was tried, if that is asked for.
    pub trials: Option<Vec<Trial>>,
    prices: Vec<Price>,
    total: Price,
    /// How much of the editor's journal the prices reflect.
    settled: usize,
    is_small: bool,
    old_prices: Vec<(Value, Price)>,
    seen: Vec<u32>,
    visit: u32,
    pub judge: Judge,
    pub disabled: Disabled,
}

impl<'m> Ledger<'m> {
    pub fn new(function: Function, model: &'m Model, judge: Judge, disabled: Disabled) -> Self {
        let editor = Editor::new(function);
        let pricer = Pricer::new(model, &editor);
        let prices: Vec<Price> = (0..editor.values.len())
            .map(|index| pricer.price(&editor, Value::new(index)))
            .collect();
        let total = prices.iter().sum();
        let is_small = model.thresholds.is_small(editor.insts().count() as u32);
        Self {
            editor,
            pricer,
            tally: Tally::default(),
            trials: None,
            prices,
            total,
            settled: 0,
            is_small,
            old_prices: Vec::new(),
            seen: Vec::new(),
            visit: 0,
            judge,
            disabled,
        }
    }

    /// As of the last [`Self::mark`] or [`Self::change_since`].
    pub fn price(&self, value: Value) -> Price {
        self.prices.get(value.index()).copied().unwrap_or(0)
    }

    pub fn mark(&mut self) -> Mark {
        self.settle();
        Mark { edits: self.settled, repriced: self.old_prices.len(), total: self.total }
    }

    /// Negative if the edits since the mark save something.
    pub fn change_since(&mut self, mark: Mark) -> Price {
        self.settle();
        self.total - mark.total
    }

    pub fn edits_since(&self, mark: Mark) -> &[Change] {
        &self.editor.journal()[mark.edits..]
    }

    pub fn undo(&mut self, mark: Mark) {
        self.editor.undo_to(mark.edits);
        for (value, price) in self.old_prices.drain(mark.repriced..).rev() {
            self.prices[value.index()] = price;
        }
        self.prices.truncate(self.editor.values.len());
        (self.settled, self.total) = (mark.edits, mark.total);
    }

    /// Whether the edits since the mark are worth keeping.
    pub fn pays(&mut self, mark: Mark) -> bool {
        let change = self.change_since(mark);
        let thresholds = &self.pricer.model.thresholds;
        let is_placed = |edit: &Change| match *edit {
            Change::Added(value) => !self.editor[value].op.is_constant(),
            _ => matches!(edit, Change::Moved { .. }),
        };
        // Any change disturbs the register allocator, which only a small function is safe from.
        let is_harmless = self.is_small || !self.edits_since(mark).iter().any(is_placed);
        let is_tidier = is_harmless && self.editor.growth_since(mark.edits) < 0;
        self.judge.accepts(change + thresholds.least_saving(is_tidier))
    }

    /// Runs `edit`, and keeps what it did if it finishes and pays.
    pub fn attempt(&mut self, rule: Builtin, edit: impl FnOnce(&mut Editor) -> Option<()>) -> bool {
        let mark = self.mark();
        let is_made = self.disabled.allows(rule) && edit(&mut self.editor).is_some();
        let kept = is_made && self.pays(mark);
        if is_made {
            self.log_trial(mark, if kept { Fate::Kept } else { Fate::NoGain }, || {
                Cause::Builtin(rule)
            });
        }
        if kept {
            self.tally.count(rule.name())
        } else {
            self.undo(mark)
        }
        kept
    }

    /// The same, for an edit that the back end cannot tell from what it replaces.
    pub fn attempt_tidying(&mut self, rule: Builtin, edit: impl FnOnce(&mut Editor) -> Option<()>) {
        let is_small = std::mem::replace(&mut self.is_small, true);
        self.attempt(rule, edit);
        self.is_small = is_small;
    }

    fn settle(&mut self) {
        let editor = &self.editor;
        if self.settled == editor.journal().len() {
            return;
        }
        self.prices.resize(editor.values.len(), 0);
        self.seen.resize(editor.values.len(), 0);
        self.visit += 1;
        let mut around: Vec<Value> = Vec::new();
        let mut add = |around: &mut Vec<Value>, value: Value| {
            if !editor[value].op.is_constant()
                && std::mem::replace(&mut self.seen[value.index()], self.visit) != self.visit
            {
                around.push(value);
            }
        };
        for change in &editor.journal()[self.settled..] {
            match *change {
                Change::Added(value)
                | Change::Removed { value, .. }
                | Change::Moved { value, .. }
                | Change::Flags { value, .. } => {
                    add(&mut around, value);
                }
                Change::Operand { user, old, .. } => {
                    [user, old].into_iter().for_each(|value| add(&mut around, value))
                }
                Change::Replaced => {}
            }
        }
        let mut ring = 0..around.len();
        for distance in 0..3 {
            for index in ring.clone() {
                let value = around[index];
                let (args, users) = (&editor[value].args[..], editor.users(value));
                for neighbours in [args, users]
                    .into_iter()
                    .filter(|neighbours| neighbours.len() <= MAX_FAN >> (2 * distance).min(3))
                {
                    neighbours.iter().for_each(|&neighbour| add(&mut around, neighbour));
                }
            }
            ring = ring.end..around.len();
        }
        for value in around {
            let price = self.pricer.price(editor, value);
            let old = std::mem::replace(&mut self.prices[value.index()], price);
            if old != price {
                self.old_prices.push((value, old));
                self.total += price - old;
            }
        }
        self.settled = editor.journal().len();
    }
}
