//! Translates conditions, tests, selects and phis into constraints and cases.

use super::conditions::{Condition, Leaves, is_join, is_number};
use super::linear::{Constraint, Linear, at_most, equal, less};
use super::problem::{Case, Key, Problem, reason_of};
use super::relation::{Atom, Relation, Sign};
use crate::ir::{Block, Checked, Flags, Limit, Op, Pred, Value};

/// How many ops deep a value is followed.
const DEPTH: Limit = Limit::new("proof-depth", 12);
/// The count of trips stops here. That is more than any value can follow, so a relation between the
/// two is the same for all greater counts.
const MOST_TRIPS: i128 = 1 << 66;

impl Problem<'_> {
    pub fn deeper<T>(&mut self, work: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        DEPTH.allows(self.depth + 1).then_some(())?;
        self.depth += 1;
        self.work += 1;
        let result = work(self);
        self.depth -= 1;
        result
    }

    pub fn offer_all(&mut self, all: impl Iterator<Item = Condition>, splits_joins: bool) {
        let (editor, conditions) = (self.editor, self.conditions);
        for condition in all {
            let leaves = match condition {
                // A join can only tell of what each way into it has tested.
                Condition::Joined(join) if splits_joins => {
                    let tested = |&pred: &Block| {
                        let way = conditions.on_way_in(editor, pred, join);
                        way.fold(0, |all, it| all | conditions.leaves_of(it))
                    };
                    editor[join].preds.iter().map(tested).fold(Leaves::MAX, |all, it| all & it)
                }
                _ => conditions.leaves_of(condition),
            };
            if leaves != 0 {
                self.offer(condition, leaves);
            }
        }
    }

    /// Returns false for an invariant that says nothing yet.
    pub fn assume(&mut self, condition: Condition) -> bool {
        match condition {
            Condition::Test(test, outcome) => {
                self.define(test);
                self.set_outcome(test, outcome);
            }
            Condition::Within(value, range) => {
                self.define(value);
                let number = self.number(value, Sign::Unsigned);
                self.confine(&number, range.map(i128::from));
            }
            Condition::Differs(value, case) => {
                self.define(value);
                let number = self.number(value, Sign::Unsigned);
                self.differ(&number, &i128::from(case).into());
            }
            Condition::Joined(block) => self.note_block(block),
            Condition::Invariant(index) => {
                let invariant = &self.invariants[index];
                if invariant.unless_poison.is_some_and(|phi| !self.is_defined(phi)) {
                    return false;
                }
                let constraint = self.translate(&invariant.relation);
                self.reasons |= reason_of(index);
                self.assumed.extend((!self.assumed.contains(&index)).then_some(index));
                self.require(constraint);
            }
        }
        true
    }

    pub fn translate(&mut self, relation: &Relation) -> Constraint {
        let mut form = Linear::from(relation.constant);
        for &(atom, factor) in &relation.terms {
            let number = match atom {
                Atom::Value(value, sign) => self.number(value, sign),
                Atom::Trips(header) => self.trips(header),
            };
            form = form.plus(&number, factor);
        }
        Constraint { form, is_equation: relation.is_equation }
    }

    fn trips(&mut self, header: Block) -> Linear {
        self.form(Key::Trips(header)).unwrap_or_else(|| {
            // Through the count, each counter of the loop tells of the others.
            for invariant in
                self.invariants.iter().filter(|it| it.header == header && it.relation.is_equation)
            {
                self.leaves |= self.phis_of(&invariant.relation, header);
            }
            let count = self.fresh([0, MOST_TRIPS]);
            self.set_form(Key::Trips(header), count)
        })
    }

    fn phis_of(&self, relation: &Relation, header: Block) -> Leaves {
        let phis = relation.values().filter(|&it| self.editor[it].block == Some(header));
        phis.fold(0, |all, phi| all | self.conditions.leaves[phi])
    }

    pub fn deny(&mut self, Constraint { form, is_equation }: Constraint) {
        match is_equation {
            true => self.differ(&form, &0.into()),
            false => self.require(less(&0.into(), &form)),
        }
    }

    fn differ(&mut self, a: &Linear, b: &Linear) {
        self.one_of([&[less(a, b)], &[less(b, a)]]);
    }

    pub fn is_defined(&mut self, value: Value) -> bool {
        self.facts[value].not_poison || self.get(Key::NotPoison(value)).is_some()
    }

    /// The value is not poison. So its flags and facts hold, and those of what it is computed from.
    pub fn define(&mut self, value: Value) {
        let (editor, inst) = (self.editor, &self.editor[value]);
        if inst.op.is_constant() || inst.ty.is_vector() || !self.set(Key::NotPoison(value), 0) {
            return;
        }
        let carriers = match inst.op {
            Op::Select => &inst.args[..1],
            Op::ExtractValue(_) if matches!(editor[inst.args[0]].op, Op::WithOverflow(_)) => {
                &editor[inst.args[0]].args
            }
            op if op.propagates_poison() => &inst.args,
            _ => &[],
        };
        let chosen = self.chosen(value);
        self.deeper(|this| {
            carriers.iter().chain(&chosen).for_each(|&arg| this.define(arg));
            Some(())
        });
        if !self.facts[value].not_poison {
            self.keep_promises(value);
        }
    }

    /// The operand that a select or a phi is known to take.
    pub fn chosen(&mut self, value: Value) -> Option<Value> {
        let inst = &self.editor[value];
        let slot = match inst.op {
            Op::Select => self.get(Key::Arm(value))?,
            Op::Phi if inst.args.len() == 1 => 0,
            Op::Phi => self.get(Key::Entry(inst.block?))?,
            Op::Freeze if self.facts[inst.args[0]].is_well_defined() => 0,
            _ => return None,
        };
        Some(inst.args[slot])
    }

    /// Makes a case of a select or of a phi's block, or offers what is known of the phi's loop.
    pub fn note_choice(&mut self, value: Value) {
        match (self.editor[value].op, self.editor[value].block) {
            (Op::Select, _) => self.add_case(Case::Select(value)),
            (Op::Phi, Some(block)) => self.note_block(block),
            _ => {}
        }
    }

    fn note_block(&mut self, block: Block) {
        if !self.set(Key::Noted(block), 0) {
            return;
        }
        if is_join(self.editor, block) {
            self.add_case(Case::Join(block));
        } else if self.editor.cfg().loop_of(block) == Some(block) {
            self.headers.extend((!self.headers.contains(&block)).then_some(block));
            // The invariants of one loop lie together.
            let first = self
                .invariants
                .iter()
                .rposition(|it| it.header == block)
                .map_or(0, |last| last + 1);
            for index in (0..first).rev().take_while(|&it| self.invariants[it].header == block) {
                let invariant = &self.invariants[index];
                if !invariant.is_refuted {
                    self.offer(
                        Condition::Invariant(index),
                        self.phis_of(&invariant.relation, block),
                    );
                }
            }
        }
    }

    pub fn take_arm(&mut self, select: Value, slot: usize) {
        self.set_outcome(self.editor[select].args[0], slot == 1);
        if self.set(Key::Arm(select), slot) {
            self.identify(select, self.editor[select].args[slot]);
        }
    }

    pub fn enter(&mut self, join: Block, slot: usize) {
        let (editor, conditions) = (self.editor, self.conditions);
        self.set(Key::Entry(join), slot);
        self.offer_all(conditions.on_way_in(editor, editor[join].preds[slot], join), false);
        editor.phis(join).for_each(|phi| self.identify(phi, editor[phi].args[slot]));
    }

    /// Hands on what is known of a select or a phi to the operand that it takes.
    fn identify(&mut self, value: Value, operand: Value) {
        if self.has(Key::NotPoison(value)) && self.is_defined(value) {
            self.define(operand);
        }
        for sign in [Sign::Unsigned, Sign::Signed] {
            if let Some(number) = self.form(Key::Number(value, sign)) {
                let other = self.number(operand, sign);
                self.require(equal(&number, &other));
            }
        }
        if let Some(outcome) = self.get(Key::Outcome(value)) {
            self.set_outcome(operand, outcome == 1);
        }
    }

    pub fn set_outcome(&mut self, test: Value, outcome: bool) {
        let known =
            self.editor.int(test).map(|it| it as usize).or_else(|| self.get(Key::Outcome(test)));
        if let Some(known) = known {
            return if known != usize::from(outcome) {
                self.contradict()
            };
        }
        self.set(Key::Outcome(test), outcome.into());
        self.leaves |= self.conditions.leaves[test];
        for (sign, number) in [(Sign::Unsigned, 1), (Sign::Signed, -1)] {
            if let Some(form) = self.form(Key::Number(test, sign)) {
                self.require(equal(&form, &(number * i128::from(outcome)).into()));
            }
        }
        self.deeper(|this| this.explain(test, outcome));
    }

    /// Adds what an outcome says of a test's operands.
    fn explain(&mut self, test: Value, outcome: bool) -> Option<()> {
        let (editor, inst) = (self.editor, &self.editor[test]);
        if let Some(operand) = self.chosen(test) {
            self.set_outcome(operand, outcome);
            return Some(());
        }
        let is_excluded = |arm: Value| editor.int(arm) == Some((!outcome).into());
        match (inst.op, &inst.args[..]) {
            (Op::ICmp(pred), &[a, b]) if is_number(editor[a].ty) => {
                self.compare(if outcome { pred } else { pred.inverse() }, a, b);
                if inst.flags.contains(Flags::SAMESIGN) && self.is_defined(test) {
                    let sign = Sign::of(pred.is_signed());
                    let [low, high] = sign.range(editor[a].ty.lane_bits());
                    let middle = ((low + high + 1) / 2).into();
                    let [a, b] = [a, b].map(|it| self.number(it, sign));
                    self.one_of([
                        &[less(&a, &middle), less(&b, &middle)],
                        &[at_most(&middle, &a), at_most(&middle, &b)],
                    ]);
                }
            }
            (Op::And | Op::Or, &[a, b]) if outcome == (inst.op == Op::And) => {
                [a, b].into_iter().for_each(|it| self.set_outcome(it, outcome))
            }
            (Op::And | Op::Or, &[a, b]) => self.add_case(Case::Either([a, b], outcome)),
            (Op::Xor, &[a, b]) if editor.int(b) == Some(1) => self.set_outcome(a, !outcome),
            (Op::Select, &[_, yes, no]) if is_excluded(yes) || is_excluded(no) => {
                self.take_arm(test, if is_excluded(no) { 1 } else { 2 })
            }
            (Op::Trunc, &[wide]) if is_number(editor[wide].ty) => {
                let bit = self.low_bits(wide, 1);
                self.require(equal(&bit, &i128::from(outcome).into()));
            }
            (Op::ExtractValue(path), &[pair]) if path.indices() == [1] => {
                let Op::WithOverflow(kind) = editor[pair].op else { return None };
                let ty = Some(editor[editor[pair].args[0]].ty).filter(|&ty| is_number(ty))?;
                let sign = Sign::of(matches!(kind, Checked::SAdd | Checked::SSub | Checked::SMul));
                let exact = self.exactly(kind.plain().0, &editor[pair].args, sign)?;
                let [low, high] = sign.range(ty.lane_bits());
                match outcome {
                    true => {
                        self.one_of([&[less(&high.into(), &exact)], &[less(&exact, &low.into())]])
                    }
                    false => self.confine(&exact, [low, high]),
                }
            }
            (Op::Phi, _) if editor.cfg().is_cycle_entry(inst.block?) => {
                let number = self.number(test, Sign::Unsigned);
                self.require(equal(&number, &i128::from(outcome).into()));
                self.note_choice(test);
            }
            _ => self.note_choice(test),
        }
        Some(())
    }

    fn compare(&mut self, pred: Pred, a: Value, b: Value) {
        // Equality holds in either reading, and the one that is in use needs no further case.
        let is_read = |sign| [a, b].into_iter().any(|it| self.has(Key::Number(it, sign)));
        let is_signed = pred.is_signed()
            || (pred.is_equality() && is_read(Sign::Signed) && !is_read(Sign::Unsigned));
        let sides = if pred.is_greater() { [b, a] } else { [a, b] };
        let [a, b] = sides.map(|it| self.number(it, Sign::of(is_signed)));
        match pred {
            Pred::Eq => self.require(equal(&a, &b)),
            Pred::Ne => self.differ(&a, &b),
            _ if pred.holds_when_equal() => self.require(at_most(&a, &b)),
            _ => self.require(less(&a, &b)),
        }
    }
}
