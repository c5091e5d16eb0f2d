//! The price of each instruction, kept up to date as the function is edited.
//!
//! A price depends only on what is near its instruction. Most edits are undone, so prices follow
//! an edit one use far to compare it with others, two to decide on it, and further once it is kept.
//! Pressure, frequencies and divergence do not follow at all: they need a new set of prices.

use index_vec::IndexVec;
use rustc_hash::FxHashMap;

use crate::cost::{Cost, Price, Pricer};
use crate::ir::{Block, Change, Editor, Limit, Op, Position, Value};

/// Prices are not followed through a value with more neighbours than this.
const MAX_FAN: usize = 24;
/// Pricing a value may read all its operands or users. One with more than this keeps its price
/// while they change, until the whole function is priced again.
const MAX_REPRICED_FAN: Limit = Limit::new("repriced-fan", 256);
/// Prices follow a kept edit no further once this many more values have been reached.
const KEPT_VALUES: usize = 96;
/// This many uses may always be moved from one value to another.
pub const FEW_USES: usize = 32;
/// More may be moved this often for each use that the value had when the function was last priced.
const MOVES_PER_USE: Limit = Limit::new("moved-uses", 8);
/// Uses that have gathered since then draw on a reserve of this many moves for each value.
const SPARE_MOVES: usize = 2;

/// For each further step from an edit, the most neighbours that a value may have to be stepped from.
#[derive(Clone, Copy)]
pub struct Radius(&'static [usize]);

impl Radius {
    pub const COMPARING: Self = Self(&[MAX_FAN]);
    pub const DECIDING: Self = Self(&[MAX_FAN, MAX_FAN / 4]);
    pub const KEPT: Self = Self(&[MAX_FAN; 5]);
}

/// All were computed when the editor's journal had `start` entries, and have followed it to `settled`.
pub struct Prices<'m> {
    pub pricer: Pricer<'m>,
    /// Of the function as it was when the journal had `start` entries.
    pub cost: Cost,
    pub start: usize,
    /// `cost.price`, and what has changed since.
    pub total: Price,
    /// How much of the journal the prices reflect.
    pub settled: usize,
    prices: IndexVec<Value, Price>,
    /// The prices that have been overwritten, to undo with.
    pub overwritten: Vec<(Value, Price)>,
    /// Room for the values to price again, and the visit that last found each.
    around: Vec<Value>,
    seen: IndexVec<Value, u32>,
    visit: u32,
    /// How many more of each value's uses may be moved. An undo gives none back.
    moves_left: IndexVec<Value, usize>,
    spare_moves: usize,
}

impl<'m> Prices<'m> {
    pub fn new(pricer: Pricer<'m>, editor: &Editor) -> Self {
        let ((cost, prices), start) = (pricer.itemized(editor), editor.journal().len());
        let moves = |value| MOVES_PER_USE.most * editor.users(value).len();
        Self {
            pricer,
            total: cost.price,
            cost,
            start,
            settled: start,
            prices,
            overwritten: Vec::new(),
            around: Vec::new(),
            seen: IndexVec::new(),
            visit: 0,
            moves_left: editor.values.indices().map(moves).collect(),
            spare_moves: SPARE_MOVES * editor.values.len(),
        }
    }

    pub fn of(&self, value: Value) -> Price {
        self.prices.get(value).copied().unwrap_or(0)
    }

    /// How many more instructions each block runs, since the journal had `length` entries and so many
    /// prices had been overwritten.
    pub fn growth(
        &self,
        editor: &Editor,
        length: usize,
        overwritten: usize,
    ) -> FxHashMap<Block, f32> {
        let (mut prices, mut homes) = (FxHashMap::default(), FxHashMap::default());
        for change in editor.journal()[length..].iter().rev() {
            if let Change::Removed { value, block }
            | Change::Moved { value, from: Position { block, .. }, .. } = *change
            {
                homes.insert(value, block);
                prices.insert(value, self.of(value));
            }
        }
        prices.extend(self.overwritten[overwritten..].iter().rev().copied());
        let mut growth = FxHashMap::<Block, f32>::default();
        for (value, old) in prices {
            let now = editor.position(value).block;
            let was = homes.get(&value).copied().unwrap_or(now);
            *growth.entry(was).or_default() -= self.pricer.length(editor, value, was, old);
            if self.of(value) > 0 {
                *growth.entry(now).or_default() +=
                    self.pricer.length(editor, value, now, self.of(value));
            }
        }
        growth
    }

    pub fn pay_for_moves(&mut self, value: Value, uses: usize) -> bool {
        let pay = |left: &mut usize| left.checked_sub(uses).map(|rest| *left = rest).is_some();
        let is_paid = uses <= FEW_USES
            || self.moves_left.get_mut(value).is_some_and(pay)
            || pay(&mut self.spare_moves);
        if !is_paid {
            MOVES_PER_USE.reach();
        }
        is_paid
    }

    /// Follows an undo of the editor, to when `overwritten` prices had been replaced.
    pub fn undo(&mut self, editor: &Editor, overwritten: usize) {
        for (value, price) in self.overwritten.drain(overwritten..).rev() {
            self.total += price - std::mem::replace(&mut self.prices[value], price);
        }
        self.prices.truncate(editor.values.len());
        self.settled = editor.journal().len();
    }

    /// Prices again what is near the entries of the journal after the first `skipped`.
    pub fn follow(&mut self, editor: &Editor, skipped: usize, radius: Radius) {
        self.prices.resize(editor.values.len(), 0);
        self.seen.resize(editor.values.len(), 0);
        self.visit += 1;
        let mut around = std::mem::take(&mut self.around);
        let mut add = |around: &mut Vec<Value>, value: Value| {
            if !editor[value].op.is_constant()
                && std::mem::replace(&mut self.seen[value], self.visit) != self.visit
            {
                around.push(value);
            }
        };
        let is_narrow = |value: Value| MAX_REPRICED_FAN.allows(editor[value].args.len());
        let follows =
            |value| is_narrow(value) && MAX_REPRICED_FAN.allows(editor.users(value).len());
        let changes = &editor.journal()[skipped..];
        for change in changes {
            match *change {
                Change::Operand { user, old, .. }
                | Change::Incoming { phi: user, old: Some(old), .. } => {
                    is_narrow(user).then(|| add(&mut around, user));
                    follows(old).then(|| add(&mut around, old));
                }
                Change::PredRenamed { block, .. } => {
                    editor
                        .phis_now(block)
                        .filter(|&it| is_narrow(it))
                        .for_each(|it| add(&mut around, it));
                }
                _ => change.touched().for_each(|value| add(&mut around, value)),
            }
        }
        let (mut ring, most) = (0..around.len(), around.len() + KEPT_VALUES);
        for (distance, &fan) in radius.0.iter().enumerate() {
            for index in ring.clone() {
                if distance > 1 && around.len() > most {
                    break;
                }
                let (args, users) = (&editor[around[index]].args[..], editor.users(around[index]));
                for neighbours in [args, users].into_iter().filter(|all| all.len() <= fan) {
                    neighbours
                        .iter()
                        .filter(|&&it| follows(it))
                        .for_each(|&it| add(&mut around, it));
                }
            }
            ring = ring.end..around.len();
        }
        changes.iter().for_each(|it| affected_exits(editor, it, |exit| add(&mut around, exit)));
        for value in around.drain(..) {
            let price = self.pricer.price(editor, value);
            let old = std::mem::replace(&mut self.prices[value], price);
            if old != price {
                self.overwritten.push((value, old));
                self.total += price - old;
            }
        }
        (self.settled, self.around) = (editor.journal().len(), around);
    }
}

/// A jump costs nothing if its block is empty, and an edge less if it brings no phi its value. So a
/// terminator's price can change without a change to any value near it.
fn affected_exits(editor: &Editor, change: &Change, mut found: impl FnMut(Value)) {
    let mut exits = |blocks: &[Block]| {
        let live =
            blocks.iter().filter(|&&block| blocks.len() <= MAX_FAN && editor.size(block) > 0);
        live.for_each(|&block| found(editor.terminator(block)));
    };
    match *change {
        Change::Pred { block, .. } => exits(&editor[block].preds),
        Change::Succ { block, .. } => exits(&[block]),
        Change::Removed { value, block } if editor[value].op == Op::Phi => {
            exits(&editor[block].preds);
            exits(&[block]);
        }
        Change::Removed { block, .. } if editor.size(block) == 1 => exits(&[block]),
        Change::Moved { value, from, .. } => exits(&[from.block, editor.position(value).block]),
        Change::Added(value) if let Some(block) = editor[value].block => {
            exits(if editor[value].op == Op::Phi { &editor[block].preds } else { &[] });
            exits(&[block]);
        }
        _ => {}
    }
}
