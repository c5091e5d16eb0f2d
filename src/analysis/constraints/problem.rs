//! One attempt at a proof: constraints, and a search through the cases that are not linear.
//!
//! A case is split only if the model of the constraints so far satisfies none of its alternatives,
//! and the other alternatives are skipped if the refutation of one does not rest on it.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::conditions::{Condition, Conditions, Leaves};
use super::fourier_motzkin::{Bounds, Reasons, Row, solve};
use super::linear::{Constraint, Linear, at_most};
use super::relation::{Invariant, Sign};
use crate::analysis::facts::FactTable;
use crate::ir::{Block, Editor, Limit, Value};

/// How many cases may lie within each other. Each takes one of the low 64 bits of the reasons.
const LEVELS: Limit = Limit::new("nested-cases", 40);
/// No further condition is taken in once a proof has so many variables.
pub(super) const VARIABLES: Limit = Limit::new("proof-variables", 48);

/// The reason that stands for an invariant. Several may share one.
pub fn reason_of(invariant: usize) -> Reasons {
    1 << (64 + invariant % 64)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Key {
    /// These give the index of a form.
    Number(Value, Sign),
    Quotient(Value, Sign, u64),
    Trips(Block),
    /// The outcome of a test, the operand that a select takes, and the predecessor of a join.
    Outcome(Value),
    Arm(Value),
    Entry(Block),
    NotPoison(Value),
    /// What has been done: a join or a header has been noted, a condition taken in, a case split.
    Noted(Block),
    Assumed(usize),
    Split(usize),
}

pub(super) type Alternative = SmallVec<[Constraint; 2]>;

/// One of several things is so.
#[derive(Clone)]
pub(super) enum Case {
    Linear(Vec<Alternative>),
    /// The test holds or fails.
    Test(Value),
    /// One of two tests has this outcome.
    Either([Value; 2], bool),
    Select(Value),
    Join(Block),
}

/// `result` is the product of two unsigned numbers, if `is_exact`, and else that product wrapped.
#[derive(Clone)]
pub(super) struct Product {
    pub factors: [Linear; 2],
    pub result: Linear,
    pub width: u32,
    pub is_exact: bool,
}

pub(super) struct Problem<'a> {
    pub editor: &'a Editor,
    pub facts: &'a FactTable,
    pub conditions: &'a Conditions,
    pub invariants: &'a [Invariant],
    /// What everything that is added now rests on. Whatever is looked up adds its own reasons.
    pub reasons: Reasons,
    pub leaves: Leaves,
    /// How deep the op that is being translated lies.
    pub depth: usize,
    pub bounds: Vec<Bounds>,
    pub products: Vec<(Product, Reasons)>,
    /// The loops whose phis have come up.
    pub headers: SmallVec<[Block; 4]>,
    /// The invariants that have been taken in.
    pub assumed: SmallVec<[usize; 16]>,
    pub work: usize,
    rows: Vec<Row>,
    forms: Vec<Linear>,
    cases: Vec<(Case, Reasons)>,
    pending: Vec<(Condition, Leaves, Reasons)>,
    known: FxHashMap<Key, (usize, Reasons)>,
    trail: Vec<Key>,
}

impl<'a> Problem<'a> {
    pub fn new(
        editor: &'a Editor,
        facts: &'a FactTable,
        conditions: &'a Conditions,
        invariants: &'a [Invariant],
    ) -> Self {
        let (reasons, leaves, depth, work, headers, assumed, products) = Default::default();
        let (bounds, rows, forms, cases, pending, known, trail) = Default::default();
        Self {
            editor,
            facts,
            conditions,
            invariants,
            reasons,
            leaves,
            depth,
            bounds,
            products,
            headers,
            assumed,
            work,
            rows,
            forms,
            cases,
            pending,
            known,
            trail,
        }
    }

    pub fn get(&mut self, key: Key) -> Option<usize> {
        let &(number, reasons) = self.known.get(&key)?;
        self.reasons |= reasons;
        Some(number)
    }

    pub fn has(&self, key: Key) -> bool {
        self.known.contains_key(&key)
    }

    /// Returns whether the key is new. If not, nothing changes.
    pub fn set(&mut self, key: Key, number: usize) -> bool {
        let is_new = !self.has(key);
        if is_new {
            self.known.insert(key, (number, self.reasons));
            self.trail.push(key);
        }
        is_new
    }

    pub fn form(&mut self, key: Key) -> Option<Linear> {
        self.get(key).map(|index| self.forms[index].clone())
    }

    pub fn set_form(&mut self, key: Key, form: Linear) -> Linear {
        self.set(key, self.forms.len());
        self.forms.push(form.clone());
        form
    }

    pub fn fresh(&mut self, range: [i128; 2]) -> Linear {
        self.bounds.push(range.map(|bound| (bound, self.reasons)));
        Linear::variable(self.bounds.len() - 1)
    }

    /// What the bounds of its variables alone allow.
    pub fn range_of(&self, form: &Linear) -> Option<[i128; 2]> {
        let end = |is_high: bool| {
            form.evaluate(|it, factor| self.bounds[it][usize::from((factor > 0) == is_high)].0)
        };
        Some([end(false)?, end(true)?])
    }

    pub fn require(&mut self, constraint: Constraint) {
        self.rows.push(Row { constraint, reasons: self.reasons });
    }

    pub fn contradict(&mut self) {
        self.require(at_most(&1.into(), &0.into()));
    }

    pub fn confine(&mut self, form: &Linear, [low, high]: [i128; 2]) {
        let known = self.range_of(form);
        if known.is_none_or(|known| known[0] < low) {
            self.require(at_most(&low.into(), form));
        }
        if known.is_none_or(|known| known[1] > high) {
            self.require(at_most(form, &high.into()));
        }
    }

    pub fn add_case(&mut self, case: Case) {
        self.cases.push((case, self.reasons));
    }

    pub fn one_of<const N: usize>(&mut self, alternatives: [&[Constraint]; N]) {
        self.add_case(Case::Linear(alternatives.map(Alternative::from).into()));
    }

    /// The condition holds. It is translated once the proof comes to one of these leaves.
    pub fn offer(&mut self, condition: Condition, leaves: Leaves) {
        self.pending.push((condition, leaves, self.reasons));
    }

    fn take_in_conditions(&mut self) {
        loop {
            let before = self.trail.len();
            for at in 0..self.pending.len() {
                let (condition, leaves, reasons) = self.pending[at];
                if leaves & self.leaves != 0
                    && !self.has(Key::Assumed(at))
                    && VARIABLES.allows(self.bounds.len())
                {
                    self.reasons = reasons;
                    if self.assume(condition) {
                        self.set(Key::Assumed(at), 0);
                    }
                }
            }
            if self.trail.len() == before {
                return;
            }
        }
    }

    /// Why the constraints have no solution, if that is found before the work exceeds the budget.
    /// The cases that are `open` are split before it looks for a new model.
    pub fn refute(&mut self, level: usize, open: &[usize], budget: Limit) -> Option<Reasons> {
        if let [at, rest @ ..] = open {
            return self.split(*at, level, rest, budget);
        }
        budget.allows(self.work).then_some(())?;
        self.take_in_conditions();
        let model = match solve(&self.bounds, &self.rows, &mut self.work) {
            Ok(model) => model,
            Err(reasons) => return Some(reasons),
        };
        let is_open = |&at: &usize| {
            !self.has(Key::Split(at))
                && match &self.cases[at].0 {
                    Case::Linear(all) => {
                        !all.iter().any(|it| it.iter().all(|it| it.holds_in(&model)))
                    }
                    &Case::Test(test) => !self.has(Key::Outcome(test)),
                    &Case::Select(select) => !self.has(Key::Arm(select)),
                    Case::Either(..) | Case::Join(_) => true,
                }
        };
        let open: SmallVec<[usize; 16]> = (0..self.cases.len()).filter(is_open).collect();
        self.split(*open.first()?, level, &open[1..], budget)
    }

    fn split(&mut self, at: usize, level: usize, rest: &[usize], budget: Limit) -> Option<Reasons> {
        LEVELS.allows(level).then_some(())?;
        let ((case, reasons), own) = (self.cases[at].clone(), 1 << level);
        let count = match &case {
            Case::Linear(all) => all.len(),
            &Case::Join(block) => self.editor[block].preds.len(),
            _ => 2,
        };
        let mut all = reasons;
        for alternative in 0..count {
            let refutation = self.tentatively(|this| {
                this.reasons = reasons | own;
                this.set(Key::Split(at), 0);
                this.take(&case, alternative);
                this.refute(level + 1, if alternative == 0 { rest } else { &[] }, budget)
            })?;
            if refutation & own == 0 {
                return Some(refutation);
            }
            all |= refutation & !own;
        }
        Some(all)
    }

    fn take(&mut self, case: &Case, alternative: usize) {
        match *case {
            Case::Linear(ref all) => {
                all[alternative].iter().for_each(|it| self.require(it.clone()))
            }
            Case::Test(test) => self.set_outcome(test, alternative == 0),
            Case::Either(tests, outcome) => self.set_outcome(tests[alternative], outcome),
            Case::Select(select) => self.take_arm(select, 1 + alternative),
            Case::Join(block) => self.enter(block, alternative),
        }
    }

    fn tentatively<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let (leaves, keys, products) = (self.leaves, self.trail.len(), self.products.len());
        let (bounds, rows, forms) = (self.bounds.len(), self.rows.len(), self.forms.len());
        let (cases, pending) = (self.cases.len(), self.pending.len());
        let result = work(self);
        self.leaves = leaves;
        self.trail.drain(keys..).for_each(|key| _ = self.known.remove(&key));
        self.products.truncate(products);
        self.bounds.truncate(bounds);
        self.rows.truncate(rows);
        self.forms.truncate(forms);
        self.cases.truncate(cases);
        self.pending.truncate(pending);
        result
    }
}
