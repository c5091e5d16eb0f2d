//! Guesses relations that may hold on every trip of a loop. A wrong guess only costs its refutation.

use super::conditions::is_number;
use super::relation::{Atom, Invariant, Relation, Sign};
use crate::analysis::facts::FactTable;
use crate::analysis::recurrences::{Recurrences, Sum};
use crate::ir::eval::signed;
use crate::ir::{Block, Editor, Flags, Limit, Op, Pred, Value};

/// So many instructions of a loop are searched for compares, and so many compares give guesses.
const INSTRUCTIONS: Limit = Limit::new("instructions-for-invariants", 400);
const COMPARES: Limit = Limit::new("compares-for-invariants", 8);
const PHIS: Limit = Limit::new("phis-for-invariants", 8);
/// With more phis that step unevenly, none is guessed to follow another.
const UNEVEN: Limit = Limit::new("paired-phis", 3);
const GUESSES: Limit = Limit::new("guessed-invariants", 48);
/// How many ops deep a phi's step is followed, through how many operands of each join.
const STEP_DEPTH: u32 = 5;
const STEP_OPERANDS: usize = 4;
/// Each term of a sum may be a join of further sums, so the depth alone is no bound.
const STEP_SUMS: Limit = Limit::new("sums-of-a-step", 1000);
/// Larger steps and factors are no likely part of an invariant.
const LARGEST_FACTOR: i128 = 1 << 16;

struct Counter {
    phi: Value,
    start: Option<Value>,
    /// The least and the most that it seems to gain on a trip.
    steps: Option<[i128; 2]>,
    signs: Vec<Sign>,
}

impl Counter {
    fn even_step(&self) -> Option<i128> {
        self.steps.filter(|steps| steps[0] == steps[1]).map(|steps| steps[0])
    }

    /// Adds `factor` times what it has gained since the loop was entered.
    fn gain(&self, relation: Relation, sign: Sign, factor: i128) -> Option<Relation> {
        Some(relation.with(self.phi, sign, factor).with(self.start?, sign, -factor))
    }
}

struct Guesser<'a> {
    editor: &'a Editor,
    facts: &'a FactTable,
    recurrences: Recurrences,
    counters: Vec<Counter>,
    guesses: Vec<Invariant>,
}

pub fn guess(editor: &Editor, facts: &FactTable, header: Block) -> Vec<Invariant> {
    let recurrences = Recurrences { header, all: Vec::new() };
    let mut guesser =
        Guesser { editor, facts, recurrences, counters: Vec::new(), guesses: Vec::new() };
    let insts = editor.cfg().loop_blocks(header).iter().flat_map(|&block| &editor[block].insts);
    let compare = |&value: &Value| match (editor[value].op, &editor[value].args[..]) {
        (Op::ICmp(pred), &[a, b]) if is_number(editor[a].ty) => Some((pred, [a, b])),
        // A remainder is below its divisor.
        (Op::URem, &[a, b]) if is_number(editor[a].ty) => Some((Pred::Ult, [value, b])),
        (Op::SRem, &[a, b]) if is_number(editor[a].ty) => Some((Pred::Slt, [value, b])),
        _ => None,
    };
    let compares: Vec<(Pred, [Value; 2])> = INSTRUCTIONS.take(insts).filter_map(compare).collect();
    let phis = PHIS.take(editor.phis(header).filter(|&phi| is_number(editor[phi].ty)));
    guesser.counters = phis.map(|phi| guesser.counter(phi)).collect();
    guesser.of_steps();
    let differences: Vec<_> =
        compares.iter().flat_map(|&(pred, sides)| guesser.differences(pred, sides)).collect();
    COMPARES.take(differences).for_each(|(pred, difference)| guesser.of_compare(pred, difference));
    guesser.of_pairs();
    guesser.of_bounds(&compares);
    guesser.guesses
}

impl Guesser<'_> {
    fn counter(&self, phi: Value) -> Counter {
        let (editor, header) = (self.editor, self.recurrences.header);
        let is_latch = |input: &(&Block, &Value)| editor.cfg().loop_contains(header, *input.0);
        let inputs = || PHIS.take(editor[header].preds.iter().zip(&editor[phi].args));
        let mut starts = inputs().filter(|it| !is_latch(it)).map(|input| *input.1);
        let is_sole =
            |&start: &Value| starts.all(|it| editor.same(it, start)) && self.is_invariant(start);
        let start = inputs().find(|it| !is_latch(it)).map(|input| *input.1).filter(is_sole);
        let nexts: Vec<Value> = inputs().filter(is_latch).map(|input| *input.1).collect();
        let takes_sign = |&user: &Value| match editor[user].op {
            Op::ICmp(pred) => pred.is_signed(),
            Op::SMin | Op::SMax | Op::SExt | Op::AShr | Op::SDiv | Op::SRem => true,
            _ => editor[user].flags == Flags::NSW,
        };
        let mut users =
            nexts.iter().chain([&phi]).flat_map(|&it| INSTRUCTIONS.take(editor.users(it)));
        let is_signed = nexts.iter().any(takes_sign) || users.any(takes_sign);
        let may_be_negative = editor[phi].ty.is_int() && !self.facts[phi].is_non_negative();
        let mut signs = vec![Sign::Unsigned];
        signs.extend((may_be_negative && is_signed).then_some(Sign::Signed));
        Counter { phi, start, steps: self.steps(phi, &nexts, STEP_DEPTH, &mut 0), signs }
    }

    /// Whether a relation may speak of the value wherever the header's phis exist.
    fn is_invariant(&self, value: Value) -> bool {
        let header = self.recurrences.header;
        is_number(self.editor[value].ty)
            && self.editor[value]
                .block
                .is_none_or(|block| self.editor.cfg().strictly_dominates(block, header))
    }

    /// The least and the most by which any of the values exceeds the phi.
    fn steps(
        &self,
        phi: Value,
        values: &[Value],
        depth: u32,
        work: &mut usize,
    ) -> Option<[i128; 2]> {
        let editor = self.editor;
        let of_value = |&value: &Value| {
            *work += 1;
            STEP_SUMS.allows(*work).then_some(())?;
            let sum = self.recurrences.sum(editor, value)?;
            let (mut steps, mut bases) = ([signed(sum.constant, sum.width); 2], 0);
            for &(term, factor) in &sum.terms {
                let (inst, factor) = (&editor[term], signed(factor, sum.width));
                let arms = match inst.op {
                    Op::Select => &inst.args[1..],
                    Op::Phi if !editor.cfg().is_cycle_entry(inst.block?) => &inst.args,
                    _ => &[],
                };
                let has_base =
                    factor == 1 && depth > 0 && (1..=STEP_OPERANDS).contains(&arms.len());
                let based = if term == phi && factor == 1 {
                    Some([0; 2])
                } else {
                    has_base.then(|| self.steps(phi, arms, depth - 1, work)).flatten()
                };
                bases += i32::from(based.is_some());
                let [a, b] = based.unwrap_or(
                    [self.facts[term].smin(), self.facts[term].smax()]
                        .map(|it| it.saturating_mul(factor)),
                );
                steps = [steps[0].saturating_add(a.min(b)), steps[1].saturating_add(a.max(b))];
            }
            (bases == 1 && steps.iter().all(|it| (-LARGEST_FACTOR..=LARGEST_FACTOR).contains(it)))
                .then_some(steps)
        };
        values.iter().map(of_value).reduce(|a, b| Some([a?[0].min(b?[0]), a?[1].max(b?[1])]))?
    }

    fn add(&mut self, mut relation: Relation, fallback: Option<Value>) {
        relation.cancel();
        let header = self.recurrences.header;
        let fallback = fallback.filter(|&phi| !self.facts[phi].not_poison);
        if self.guesses.iter().all(|it| it.relation != relation)
            && GUESSES.allows(self.guesses.len() + 1)
        {
            self.guesses.push(Invariant {
                header,
                relation,
                unless_poison: None,
                fallback,
                is_refuted: false,
            });
        }
    }

    /// A phi moves away from its start without wrapping, by so much on each trip, or at least one way.
    fn of_steps(&mut self) {
        let mut all = Vec::new();
        for counter in &self.counters {
            let [least, most] = counter.steps.unwrap_or([0; 2]);
            for gain in
                counter.signs.iter().filter_map(|&sign| counter.gain(Relation::default(), sign, 1))
            {
                let less_than = |step: i128| {
                    let mut relation = gain.clone();
                    relation.terms.push((Atom::Trips(self.recurrences.header), -step));
                    relation
                };
                let relations = match counter.even_step() {
                    Some(step) => vec![Relation { is_equation: true, ..less_than(step) }],
                    None => vec![less_than(most), less_than(least).mirrored()],
                };
                all.extend(relations.into_iter().map(|relation| (relation, counter.phi)));
            }
        }
        all.into_iter().for_each(|(relation, phi)| self.add(relation, Some(phi)));
    }

    /// The counter whose value on this or the next trip a value is.
    fn counter_of(&self, value: Value) -> Option<&Counter> {
        let is_next = |it: &&Counter| {
            self.editor[it.phi].args.contains(&value) && self.recurrences.varies(self.editor, value)
        };
        self.counters
            .iter()
            .find(|it| it.phi == value)
            .or_else(|| self.counters.iter().find(is_next))
    }

    /// The first side of a compare less the second, if that is linear in the counters.
    fn differences(&self, pred: Pred, sides: [Value; 2]) -> Vec<(Pred, Relation)> {
        let editor = self.editor;
        let opens =
            |it: Value| self.recurrences.varies(editor, it) && self.counter_of(it).is_none();
        let difference = |sign: Sign| {
            let (mut relation, mut has_counter) = (Relation::default(), false);
            for (side, factor) in sides.into_iter().zip([1, -1]) {
                if self.is_invariant(side) {
                    relation = relation.with(side, sign, factor);
                    continue;
                }
                let sum = Sum::of(editor, side, opens);
                relation.constant += factor * signed(sum.constant, sum.width);
                for &(term, times) in &sum.terms {
                    let (term, sign) = match editor[term].op {
                        op @ (Op::ZExt | Op::SExt) if opens(term) => {
                            (editor[term].args[0], Sign::of(op == Op::SExt))
                        }
                        _ => (term, sign),
                    };
                    let counter = self
                        .counter_of(term)
                        .filter(|it| !pred.is_equality() || it.signs.contains(&sign));
                    has_counter |= counter.is_some();
                    let value =
                        counter.map(|it| it.phi).or(self.is_invariant(term).then_some(term))?;
                    let times =
                        Some(signed(times, sum.width)).filter(|it| it.abs() <= LARGEST_FACTOR)?;
                    relation = relation.with(value, sign, factor * times);
                }
            }
            has_counter.then_some((pred, relation))
        };
        let signs = [Sign::Unsigned, Sign::Signed].into_iter();
        signs
            .filter(|&it| pred.is_equality() || it == Sign::of(pred.is_signed()))
            .filter_map(difference)
            .collect()
    }

    /// Each outcome of a compare holds on this trip, or held on the last.
    fn of_compare(&mut self, pred: Pred, difference: Relation) {
        let step = |term: &(Atom, i128)| match term.0 {
            Atom::Value(value, _) if let Some(counter) = self.counter_of(value) => {
                Some(counter.even_step()? * term.1)
            }
            _ => Some(0),
        };
        let drift: Option<i128> = difference.terms.iter().map(step).sum();
        let is_strictly_less = pred.is_greater() == pred.holds_when_equal();
        let sides = [
            (difference.clone(), is_strictly_less, drift),
            (difference.mirrored(), !is_strictly_less, drift.map(|it| -it)),
        ];
        // What moves away from its bound needs no guess.
        for (side, is_strict, drift) in
            sides.into_iter().filter(|side| side.2.is_none_or(|it| it > 0))
        {
            let (is_equality, drift) = (pred.is_equality(), drift.unwrap_or(1));
            // A counter that is to hit its bound stays a whole step below it.
            let gap = if is_equality { drift } else { is_strict.into() };
            for slack in [0, drift] {
                self.add(Relation { constant: side.constant + gap - slack, ..side.clone() }, None);
            }
        }
    }

    /// A phi that steps unevenly gains no more than another gains or loses, or the two take turns.
    fn of_pairs(&mut self) {
        if !UNEVEN.allows(self.counters.iter().filter(|it| it.even_step().is_none()).count()) {
            return;
        }
        let (editor, mut all) = (self.editor, Vec::new());
        let width = |it: &Counter| editor[it.phi].ty.lane_bits();
        for first in self.counters.iter().filter(|it| it.even_step().is_none() && width(it) > 1) {
            for second in self.counters.iter().filter(|it| width(it) == width(first)) {
                let [a, b] = [first, second].map(|it| it.signs[it.signs.len() - 1]);
                let sum =
                    |x: i128, y: i128| second.gain(first.gain(Relation::default(), a, x)?, b, y);
                if let (Some(step), None) = (second.even_step(), first.steps) {
                    let [low, high] = if step > 0 { [first, second] } else { [second, first] };
                    all.push(Relation::ordered(low.phi, 0, high.phi, a));
                } else if second.even_step().is_none() && second.phi < first.phi {
                    all.extend(
                        [(1, 1), (1, -1), (-1, 1), (-1, -1)]
                            .into_iter()
                            .filter_map(|(x, y)| sum(x, y)),
                    );
                    let direction = |it: &Counter| {
                        it.steps.map(|steps| steps[0] + steps[1]).filter(|it| it.abs() == 1)
                    };
                    if let Some(mut turns) =
                        direction(first).zip(direction(second)).and_then(|(x, y)| sum(x, y))
                    {
                        turns.terms.push((Atom::Trips(self.recurrences.header), -1));
                        all.push(Relation { is_equation: true, ..turns });
                    }
                }
            }
        }
        all.into_iter().for_each(|relation| self.add(relation, None));
    }

    /// A phi that steps unevenly stays below what the loop compares other values with.
    fn of_bounds(&mut self, compares: &[(Pred, [Value; 2])]) {
        let (editor, mut all) = (self.editor, Vec::new());
        let bounds = compares
            .iter()
            .flat_map(|&(pred, sides)| sides.map(|side| (side, Sign::of(pred.is_signed()))));
        for (bound, sign) in COMPARES
            .take(bounds.filter(|it| self.is_invariant(it.0) && editor.int(it.0) != Some(0)))
        {
            for counter in self
                .counters
                .iter()
                .filter(|it| it.even_step().is_none() && editor[it.phi].ty == editor[bound].ty)
            {
                all.extend([1, 0].map(|gap| Relation::ordered(counter.phi, gap, bound, sign)));
            }
        }
        all.into_iter().for_each(|relation| self.add(relation, None));
    }
}
