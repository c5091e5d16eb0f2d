//! The inputs on which guesses are made and tested: random ones, and those on each side of a boundary.

use indexmap::{IndexMap, IndexSet};
use rustc_hash::FxBuildHasher;

use super::evaluate::{Row, admits, evaluate, is_binding, is_true};
use super::lanes::LANES;
use super::problem::Depth;
use super::rng::Rng;
use super::steer::Steering;
use crate::ir::Op;
use crate::ir::eval::{mask, signed};
use crate::ir::slice::{Datum, Domain, Slice};

/// How often a draw is steered toward what the slice assumes.
const REPAIRS: usize = 6;
/// So many rows are tried again with each input poison.
const POISONED_ROWS: usize = 32;

pub struct Samples<'a> {
    slice: &'a Slice,
    rng: Rng,
    inputs: IndexSet<Vec<Datum>, FxBuildHasher>,
    /// For each of `inputs`. All are binding, and none has a poison input.
    pub rows: Vec<Row>,
    /// Binding rows that have a poison input.
    pub poisoned: Vec<Row>,
    /// The rows that tell most, the best last.
    favoured: Vec<usize>,
    /// The truth values of the slice.
    tests: Vec<usize>,
}

fn plain(bits: u128) -> Datum {
    Datum { bits, is_poison: false }
}

impl<'a> Samples<'a> {
    pub fn new(slice: &'a Slice, counterexamples: &[Vec<Datum>], depth: Depth) -> Self {
        let (draws, bisections) = if depth == Depth::Deep { (320, 40) } else { (96, 8) };
        let is_test = |&it: &usize| slice.nodes[it].width == 1 && !slice.nodes[it].args.is_empty();
        let tests = (0..slice.nodes.len()).filter(is_test).collect();
        let (rng, inputs, rows, poisoned, favoured) = Default::default();
        let mut this = Self { slice, rng, inputs, rows, poisoned, favoured, tests };
        let numbers = slice.nodes.iter().filter_map(|node| {
            node.op.as_int().filter(|_| node.width > 1).map(|it| signed(it, node.width) as u128)
        });
        let numbers: Vec<u128> = numbers.collect();
        (0..draws).for_each(|_| this.draw(&numbers));
        for _ in 0..if this.rows.is_empty() { 0 } else { bisections } {
            let from = this.rng.below(this.rows.len());
            this.bisect(from);
        }
        for inputs in counterexamples {
            let Some(row) = this.add(inputs.clone()) else { continue };
            (0..2 * bisections).for_each(|_| this.bisect(row));
            this.favour(row);
        }
        for row in this.spread(POISONED_ROWS) {
            for input in (0..slice.inputs.len()).filter(|&it| slice.inputs[it].may_be_poison) {
                let mut inputs = this.inputs[row].clone();
                inputs[input].is_poison = true;
                this.add(inputs);
            }
        }
        this
    }

    fn row(&self, inputs: &[Datum]) -> Row {
        let mut row = Row::with_capacity(self.slice.nodes.len());
        evaluate(self.slice, inputs, &mut row);
        row
    }

    /// Returns the index among `rows`, if it belongs there.
    fn add(&mut self, inputs: Vec<Datum>) -> Option<usize> {
        self.add_row(self.row(&inputs), inputs)
    }

    fn add_row(&mut self, row: Row, inputs: Vec<Datum>) -> Option<usize> {
        is_binding(self.slice, &row).then_some(())?;
        if inputs.iter().any(|input| input.is_poison) {
            self.poisoned.push(row);
            return None;
        }
        let (index, is_new) = self.inputs.insert_full(inputs);
        self.rows.extend(is_new.then_some(row));
        Some(index)
    }

    fn within(&mut self, domain: &Domain, hints: &[u128]) -> Option<u128> {
        (0..REPAIRS).find_map(|_| {
            let any = self.rng.number(domain.width, hints);
            let step = match self.rng.below(8) {
                0 => domain.span,
                _ => domain.span.checked_add(1).map_or(any, |count| any % count),
            };
            let inside = domain.low.wrapping_add(step) & mask(domain.width);
            let fitted = [any, inside].map(|it| it & !domain.zeros | domain.ones);
            fitted.into_iter().find(|&it| admits(domain, it))
        })
    }

    fn draw(&mut self, numbers: &[u128]) {
        let (slice, mut hints, mut inputs) = (self.slice, numbers.to_vec(), Vec::new());
        for domain in &slice.inputs {
            let Some(bits) = self.within(domain, &hints) else { return };
            hints.extend((domain.width > 1).then(|| signed(bits, domain.width) as u128));
            inputs.push(plain(bits));
        }
        let mut row = self.row(&inputs);
        // Half of the draws get wishes: that some tests come out otherwise, or that some op gives an edge value.
        for _ in 0..self.rng.below(6).saturating_sub(2) {
            let node = match self.rng.below(4) {
                1.. if !self.tests.is_empty() => self.tests[self.rng.below(self.tests.len())],
                _ => self.rng.below(slice.nodes.len()),
            };
            let wanted = match slice.nodes[node].width {
                1 => !row[node].bits,
                width => self.rng.number(width, &hints),
            };
            Steering::new(slice, &row, &mut inputs, &mut self.rng).steer(node, wanted);
            evaluate(slice, &inputs, &mut row);
        }
        for _ in 0..REPAIRS {
            let mut steering = Steering::new(slice, &row, &mut inputs, &mut self.rng);
            match slice.assumed.iter().find(|&&test| !is_true(row[test])) {
                Some(&test) if row[test].is_poison => steering.cure(test),
                Some(&test) => steering.steer(test, 1),
                None if row[slice.root].is_poison => steering.cure(slice.root),
                None => break,
            }
            evaluate(slice, &inputs, &mut row);
        }
        self.add_row(row, inputs);
    }

    /// Which way each test and each choice goes. The lowest bit is the root, if that is a test.
    fn path(&self, row: &[Datum]) -> u128 {
        let mut path: u128 = is_binding(self.slice, row).into();
        let mut note = |outcome: bool| path = path.rotate_left(1) ^ u128::from(outcome);
        for (node, datum) in self.slice.nodes.iter().zip(row) {
            let arg = |slot: usize| row[node.args[slot]].bits;
            match node.op {
                Op::ICmp(pred) if pred.is_equality() => {
                    [datum.bits == 1, arg(0) < arg(1)].into_iter().for_each(&mut note)
                }
                Op::UCmp | Op::SCmp => {
                    [datum.bits == 0, datum.bits == 1].into_iter().for_each(&mut note)
                }
                Op::UAddSat | Op::SAddSat => {
                    note(datum.bits == arg(0).wrapping_add(arg(1)) & mask(node.width))
                }
                Op::USubSat | Op::SSubSat => {
                    note(datum.bits == arg(0).wrapping_sub(arg(1)) & mask(node.width))
                }
                op if op.is_min_max() || op == Op::Abs => note(datum.bits == arg(0)),
                op if node.width == 1 && !op.is_constant() => note(datum.bits == 1),
                _ => {}
            }
        }
        let root = self.slice.root;
        path << 1 | if self.slice.nodes[root].width == 1 { row[root].bits } else { 0 }
    }

    /// Moves one input of a row until some test or choice goes otherwise, and adds the rows on both sides.
    fn bisect(&mut self, from: usize) {
        let input = self.rng.below(self.slice.inputs.len().max(1));
        let Some(domain) = self.slice.inputs.get(input).filter(|it| it.width > 1) else { return };
        let (mut inputs, mut row) = (self.inputs[from].clone(), Row::new());
        let offset = |bits: u128| bits.wrapping_sub(domain.low) & mask(domain.width);
        let mut near = offset(inputs[input].bits);
        let mut far = match self.rng.below(4) {
            0 => 0,
            1 => domain.span,
            _ => offset(self.inputs[self.rng.below(self.rows.len())][input].bits),
        };
        let (start, choice) = (self.path(&self.rows[from]), self.rng.below(1 << 16));
        let bits = |step: u128| {
            plain(domain.low.wrapping_add(step) & mask(domain.width) & !domain.zeros | domain.ones)
        };
        let mut change = |step: u128| {
            inputs[input] = bits(step);
            evaluate(self.slice, &inputs, &mut row);
            self.path(&row) ^ start
        };
        let changed = change(far);
        if changed == 0 {
            return;
        }
        let is_root = changed & 1 == 1;
        let mut outcomes = (0..u128::BITS).filter(|bit| changed >> bit & 1 == 1);
        let watched =
            outcomes.nth(if is_root { 0 } else { choice % changed.count_ones() as usize });
        while near.abs_diff(far) > 1 {
            let middle = near.midpoint(far);
            *if change(middle) >> watched.unwrap_or(0) & 1 == 1 { &mut far } else { &mut near } =
                middle;
        }
        for step in [near, far].into_iter().filter(|&it| admits(domain, bits(it).bits)) {
            inputs[input] = bits(step);
            match self.add(inputs.clone()) {
                Some(row) if is_root => self.favour(row),
                Some(row) if !self.favoured.contains(&row) => self.favoured.insert(0, row),
                _ => {}
            }
        }
    }

    /// Lets the search see this row.
    pub fn favour(&mut self, row: usize) {
        self.favoured.retain(|&other| other != row);
        self.favoured.push(row);
    }

    /// So many rows, taken from each path in turn.
    fn spread(&self, count: usize) -> Vec<usize> {
        let mut by_path: IndexMap<u128, usize, FxBuildHasher> = IndexMap::default();
        let mut turn = |row: usize| {
            let seen = by_path.entry(self.path(&self.rows[row])).or_default();
            *seen += 1;
            *seen
        };
        let mut rows: Vec<(usize, usize)> = (0..self.rows.len()).map(|it| (turn(it), it)).collect();
        rows.sort_unstable();
        rows.into_iter().take(count).map(|entry| entry.1).collect()
    }

    /// The rows that the search sees. There must be some.
    pub fn lanes(&mut self) -> [&Row; LANES] {
        let mut chosen: IndexSet<usize, FxBuildHasher> =
            self.favoured.iter().rev().take(LANES / 2).copied().collect();
        chosen.extend(self.spread(LANES));
        let mut lanes: [usize; LANES] = std::array::from_fn(|lane| chosen[lane % chosen.len()]);
        // A wrong form fails soonest on lanes that are unlike each other.
        (1..LANES).for_each(|lane| lanes.swap(lane, self.rng.below(lane + 1)));
        lanes.map(|row| &self.rows[row])
    }
}
