//! An editor that knows what each edit saves.

use super::{Cause, Fate, Judge, Tally, Trial};
use crate::cost::{Model, Price, Pricer};
use crate::ir::{Change, Editor, Function, Value};
use crate::rules::{Builtin, Disabled};

/// Prices are not followed through a value with more neighbours than this.
const MAX_FAN: usize = 24;
/// Pricing a value may read all its operands or users. One with more than this keeps its price
/// while they change, until the whole function is priced again.
const MAX_REPRICED_FAN: usize = 256;
/// This many uses may always be moved from one value to another.
pub const FEW_USES: usize = 32;
/// More may be moved this often for each use that the value had when the ledger was opened.
const MOVES_PER_USE: usize = 8;
/// Uses that have gathered since then draw on a reserve of this many moves for each value.
const SPARE_MOVES: usize = 2;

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
    /// Room for the values to price again, and the visit that last found each.
    around: Vec<Value>,
    seen: Vec<u32>,
    visit: u32,
    /// After the first round, which values it has changed, or this one.
    is_fresh: Option<Vec<bool>>,
    /// By value, how many more of its uses may be moved. An undo gives none back.
    moves_left: Vec<usize>,
    spare_moves: usize,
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
        Self::priced(editor, pricer, prices, judge, disabled)
    }

    /// With the price of each value, by its index.
    pub fn priced(
        editor: Editor,
        pricer: Pricer<'m>,
        prices: Vec<Price>,
        judge: Judge,
        disabled: Disabled,
    ) -> Self {
        let model = pricer.model;
        let total = prices.iter().sum();
        let is_small = model.thresholds.is_small(editor.insts().count() as u32);
        let moves = |index| MOVES_PER_USE * editor.users(Value::new(index)).len();
        Self {
            moves_left: (0..editor.values.len()).map(moves).collect(),
            spare_moves: SPARE_MOVES * editor.values.len(),
            editor,
            pricer,
            tally: Tally::default(),
            trials: None,
            prices,
            total,
            settled: 0,
            is_small,
            old_prices: Vec::new(),
            around: Vec::new(),
            seen: Vec::new(),
            is_fresh: None,
            visit: 0,
            judge,
            disabled,
        }
    }

    /// From now on only these values, and those that have been edited, count as fresh.
    pub fn focus_on(&mut self, values: &[Value]) {
        let mut is_fresh = vec![false; self.editor.values.len()];
        let edited = self.editor.journal().iter().flat_map(Change::touched);
        let mut is_seen = is_fresh.clone();
        let is_first = |value: &Value| !std::mem::replace(&mut is_seen[value.index()], true);
        for value in edited.chain(values.iter().copied()).filter(is_first) {
            let around = self.editor[value].args.iter().chain(self.editor.users(value));
            around.chain([&value]).for_each(|near| is_fresh[near.index()] = true);
        }
        self.is_fresh = Some(is_fresh);
    }

    /// False if an earlier round has tried to move the value, and nothing near it has changed since.
    pub fn is_fresh(&self, value: Value) -> bool {
        self.is_fresh
            .as_ref()
            .and_then(|all| all.get(value.index()))
            .is_none_or(|&is_fresh| is_fresh)
    }

    /// Whether the fuel allows a trial that replaces the value. Without it, the uses that gather on
    /// one value could be handed on at every step of a pass, or be moved and put back by every trial.
    pub fn may_replace(&mut self, value: Value) -> bool {
        let uses = self.editor.users(value).len();
        let pay = |left: &mut usize| left.checked_sub(uses).map(|rest| *left = rest).is_some();
        uses <= FEW_USES
            || self.moves_left.get_mut(value.index()).is_some_and(pay)
            || pay(&mut self.spare_moves)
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

    /// Whether the edits since the mark are legal for the target; see [`Editor::legalize`].
    pub fn legalize(&mut self, mark: Mark) -> bool {
        self.editor.legalize(mark.edits)
    }

    pub fn undo(&mut self, mark: Mark) {
        self.editor.undo_to(mark.edits);
        for (value, price) in self.old_prices.drain(mark.repriced..).rev() {
            self.prices[value.index()] = price;
        }
        self.prices.truncate(self.editor.values.len());
        (self.settled, self.total) = (mark.edits, mark.total);
    }

    /// Whether a change is too dear to turn into a saving when all is priced.
    pub fn is_hopeless(&self, change: Price) -> bool {
        self.judge.is_exact() && change > Pricer::once(self.pricer.model.thresholds.nearby)
    }

    /// Whether the edits since the mark are worth keeping.
    pub fn pays(&mut self, mark: Mark) -> bool {
        let nearby = self.change_since(mark);
        if self.is_hopeless(nearby) {
            return false;
        }
        self.reprice(mark.edits, 2);
        let change = self.total - mark.total;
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

    /// Runs `edit`, and keeps what it did if it finishes, is legal and pays.
    pub fn attempt(&mut self, rule: Builtin, edit: impl FnOnce(&mut Editor) -> Option<()>) -> bool {
        let mark = self.mark();
        let is_made =
            self.disabled.allows(rule) && edit(&mut self.editor).is_some() && self.legalize(mark);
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

    /// Most edits are undone, so prices follow them only nearby until one may be kept.
    fn settle(&mut self) {
        if self.settled != self.editor.journal().len() {
            self.reprice(self.settled, 1);
        }
    }

    /// Prices again what is at most `reach` uses from the edits after the first `skipped`.
    fn reprice(&mut self, skipped: usize, reach: usize) {
        let editor = &self.editor;
        self.prices.resize(editor.values.len(), 0);
        self.seen.resize(editor.values.len(), 0);
        self.visit += 1;
        let mut around = std::mem::take(&mut self.around);
        let mut add = |around: &mut Vec<Value>, value: Value| {
            if !editor[value].op.is_constant()
                && std::mem::replace(&mut self.seen[value.index()], self.visit) != self.visit
            {
                around.push(value);
            }
        };
        let is_narrow = |value: Value| editor[value].args.len() <= MAX_REPRICED_FAN;
        let follows =
            |value: Value| is_narrow(value) && editor.users(value).len() <= MAX_REPRICED_FAN;
        for change in &editor.journal()[skipped..] {
            if let Change::Operand { user, old, .. } = *change {
                is_narrow(user).then(|| add(&mut around, user));
                follows(old).then(|| add(&mut around, old));
            } else {
                change.touched().for_each(|value| add(&mut around, value));
            }
        }
        let mut ring = 0..around.len();
        for distance in 0..reach {
            for index in ring.clone() {
                let value = around[index];
                let (args, users) = (&editor[value].args[..], editor.users(value));
                for neighbours in [args, users]
                    .into_iter()
                    .filter(|neighbours| neighbours.len() <= MAX_FAN >> (2 * distance))
                {
                    for &neighbour in neighbours.iter().filter(|&&it| follows(it)) {
                        add(&mut around, neighbour);
                    }
                }
            }
            ring = ring.end..around.len();
        }
        for value in around.drain(..) {
            let price = self.pricer.price(editor, value);
            let old = std::mem::replace(&mut self.prices[value.index()], price);
            if old != price {
                self.old_prices.push((value, old));
                self.total += price - old;
            }
        }
        (self.settled, self.around) = (editor.journal().len(), around);
    }
}
