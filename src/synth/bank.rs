//! The values in scope and each op of them, one term for each behaviour on the lanes.

use std::collections::BTreeMap;
use std::hash::BuildHasher;

use itertools::{Itertools, iproduct};
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

use super::evaluate::Row;
use super::form::{Cost, Form, HALF};
use super::lanes::{self, LANES, Lanes, MAX_WIDTH, Mask, mask_of, ones, signed};
use super::problem::{Depth, Problem, each, has};
use crate::ir::{Checked, Op, Pred};

/// The sort of a term is its width, or this if it is no integer.
pub const OPAQUE: u32 = 0;

/// How many parts are combined, at each depth, and how many of the slice's constants.
const PARTS: [usize; 2] = [10, 24];
const OWN_CONSTANTS: usize = 8;
const DERIVED_CONSTANTS: usize = 24;

const COMMON: [Op; 18] = {
    use Op::*;
    use Pred::*;
    [
        Add,
        And,
        Or,
        Xor,
        Mul,
        UMin,
        UMax,
        SMin,
        SMax,
        Shl,
        LShr,
        AShr,
        ICmp(Eq),
        ICmp(Ne),
        ICmp(Ult),
        ICmp(Ugt),
        ICmp(Slt),
        ICmp(Sgt),
    ]
};
const UNCOMMON: [Op; 9] = {
    use Checked::*;
    use Op::*;
    [
        UAddSat,
        USubSat,
        SAddSat,
        SSubSat,
        WithOverflow(UAdd),
        WithOverflow(SAdd),
        WithOverflow(SSub),
        WithOverflow(UMul),
        WithOverflow(SMul),
    ]
};
const DIVISIONS: [Op; 4] = [Op::UDiv, Op::URem, Op::SDiv, Op::SRem];

pub struct Term {
    /// `Param` for the slice's node with that index.
    op: Op,
    args: SmallVec<[usize; 3]>,
    pub width: u32,
    pub sort: u32,
    pub cost: Cost,
    /// A node of the slice, or a cast of one. These are tried in more places than the other terms.
    pub is_part: bool,
    /// For a truth value, the lanes in which it holds.
    pub truth: Mask,
    pub values: Lanes,
}

#[derive(Default)]
pub struct Bank {
    terms: Vec<Term>,
    /// All but the constants, the parts first.
    by_sort: BTreeMap<u32, Vec<usize>>,
    by_values: FxHashMap<u64, usize>,
    /// The values of each node of the slice, and what it costs to read it.
    pub nodes: Vec<(Lanes, Cost)>,
    /// The slice's own, extended by their signs.
    pub constants: Vec<u64>,
    pub shifts: Vec<u64>,
    pub widths: Vec<u32>,
    /// Divisions are tried only in the place of one.
    pub divides: bool,
    /// The halves of the widest values are parts too.
    pub has_halves: bool,
    limit: u32,
}

/// What it costs to read each node. The root's is what a guess must beat.
pub fn costs(problem: &Problem) -> Vec<Cost> {
    let (nodes, mut costs, mut used) = (&problem.slice.nodes, Vec::<Cost>::new(), 0);
    for (index, node) in nodes.iter().enumerate() {
        let nothing = Cost { has_halves: problem.has_halves, ..Cost::default() };
        let [first, last] =
            [node.args.first(), node.args.last()].map(|it| it.map_or(node, |&it| &nodes[it]));
        let own = nothing.of_op(node.op, [node.width, first.width], last.op);
        let below = node.args.iter().fold(nothing, |sum, &arg| sum.and(costs[arg]));
        costs.push(match () {
            _ if has(problem.free, index) => nothing,
            _ if own == 0 || used + own > u64::BITS => {
                Cost { new: (below.new + own).min(u64::BITS), ..below }
            }
            _ => {
                used += own;
                Cost { kept: below.kept | ones(own) << (used - own), ..below }
            }
        });
    }
    costs
}

/// What the root's going would save.
pub fn saving(problem: &Problem) -> u32 {
    let costs = costs(problem);
    let own = |index: usize| {
        let below =
            problem.slice.nodes[index].args.iter().fold(0, |all, &arg| all | costs[arg].kept);
        (costs[index].kept & !below).count_ones()
    };
    each(problem.dying).map(own).sum()
}

impl Bank {
    /// No term costs more than `limit`.
    pub fn new(problem: &Problem, rows: &[&Row; LANES], limit: u32, depth: Depth) -> Self {
        let (slice, is_deep) = (&problem.slice, depth == Depth::Deep);
        let column = |(index, cost): (usize, Cost)| (rows.map(|row| row[index].bits as u64), cost);
        let nodes = costs(problem).into_iter().enumerate().map(column).collect();
        let divides = problem.has_op(Op::is_division);
        let mut bank = Self { nodes, divides, limit, ..Self::default() };
        let is_narrow = |&index: &usize| slice.nodes[index].width <= MAX_WIDTH;
        let integers =
            (0..slice.nodes.len()).filter(|&it| is_narrow(&it) && !has(problem.opaque, it));
        bank.widths = integers.map(|it| slice.nodes[it].width).chain([1]).collect();
        bank.has_halves = problem.has_halves && bank.widths.contains(&(2 * HALF));
        bank.widths.extend(bank.has_halves.then_some(HALF));
        bank.widths = bank.widths.iter().copied().sorted().dedup().collect();
        let number = |index: usize| {
            let (node, width) = (&slice.nodes[index], slice.nodes[index].width.min(MAX_WIDTH));
            Some(signed(node.op.as_int().filter(|_| width > 1)? as u64, width) as u64)
        };
        // The root's own come before those of the guards.
        let order = (0..=slice.root).rev().chain(slice.root + 1..slice.nodes.len());
        bank.constants = order.clone().filter_map(number).unique().take(OWN_CONSTANTS).collect();
        let shifts = slice.nodes.iter().filter(|node| node.op.is_shift());
        bank.shifts = shifts.filter_map(|node| number(node.args[1])).unique().collect();
        let is_part = |&index: &usize| {
            has(problem.usable, index)
                && index != slice.root
                && !slice.nodes[index].op.is_constant()
        };
        let by_cost =
            order.filter(is_narrow).filter(is_part).sorted_by_key(|&it| bank.nodes[it].1.total());
        for index in by_cost {
            let (width, (values, cost)) = (slice.nodes[index].width, bank.nodes[index]);
            let sort = if has(problem.opaque, index) { OPAQUE } else { width };
            bank.add(Op::Param(index as u32), &[], [width, sort], cost, values);
        }
        let own = bank.terms.len().min(PARTS[depth as usize]);
        for part in 0..own {
            if bank.has_halves && bank.terms[part].sort == 2 * HALF {
                let amount = bank.constant(HALF.into(), 2 * HALF);
                bank.apply(Op::LShr, 2 * HALF, &[part, amount])
                    .and_then(|high| bank.apply(Op::Trunc, HALF, &[high]));
            }
        }
        for (part, to) in iproduct!(0..own, bank.widths.clone()) {
            let Term { sort: from, cost, .. } = bank.terms[part];
            let casts: &[Op] = if to < from { &[Op::Trunc] } else { &[Op::ZExt, Op::SExt] };
            if from != to && from != OPAQUE && cost.total() < limit {
                casts.iter().for_each(|&op| _ = bank.apply(op, to, &[part]));
            }
        }
        let is_cast = |&it: &usize| {
            is_deep && bank.terms[it].args.iter().any(|&arg| bank.terms[arg].width > 1)
        };
        let casts = (own..bank.terms.len())
            .filter(is_cast)
            .sorted_by_key(|&it| bank.terms[it].cost.total());
        let parts: Vec<usize> = (0..own).chain(casts).take(PARTS[depth as usize]).collect();
        bank.terms.iter_mut().for_each(|term| term.is_part = true);
        bank.combine(&parts, is_deep);
        if is_deep {
            bank.add_shortened(problem);
        }
        bank
    }

    pub fn size(&self) -> usize {
        self.terms.len()
    }

    pub fn of_sort(&self, sort: u32) -> impl Iterator<Item = &Term> + Clone {
        self.by_sort.get(&sort).into_iter().flatten().map(|&index| &self.terms[index])
    }

    pub fn form(&self, term: &Term) -> Form {
        if term.args.is_empty() {
            return Form { op: term.op, width: term.width, args: Vec::new(), cost: term.cost };
        }
        Form::new(
            term.op,
            term.width,
            term.args.iter().map(|&arg| self.form(&self.terms[arg])).collect_vec(),
        )
    }

    pub fn evaluate(&self, form: &Form) -> Lanes {
        match form.op {
            Op::Param(node) => self.nodes[node as usize].0,
            Op::Int(bits) => [bits.get() as u64; LANES],
            op => {
                let args = form.args.iter().map(|arg| self.evaluate(arg)).collect_vec();
                lanes::apply(op, form.args[0].width, form.width, &args.iter().collect_vec())
            }
        }
    }

    /// Returns the term that stands for it.
    fn add(
        &mut self,
        op: Op,
        args: &[usize],
        [width, sort]: [u32; 2],
        cost: Cost,
        values: Lanes,
    ) -> usize {
        let is_constant = op.is_constant();
        let key = FxBuildHasher.hash_one((sort, is_constant, &values));
        let known = self.by_values.entry(key).or_insert(self.terms.len());
        // Two nodes that agree on every lane may still differ in poison.
        if self.terms.get(*known).is_some_and(|it| it.cost.total() <= cost.total())
            && !matches!(op, Op::Param(_))
        {
            return *known;
        }
        *known = self.terms.len();
        if !is_constant {
            self.by_sort.entry(sort).or_default().push(self.terms.len());
        }
        let truth = if sort == 1 { mask_of(|lane| values[lane] == 1) } else { 0 };
        self.terms.push(Term {
            op,
            args: args.into(),
            width,
            sort,
            cost,
            is_part: false,
            truth,
            values,
        });
        self.terms.len() - 1
    }

    fn constant(&mut self, bits: u64, width: u32) -> usize {
        let bits = bits & ones(width);
        self.add(Op::int(bits.into()), &[], [width; 2], Cost::default(), [bits; LANES])
    }

    fn apply(&mut self, op: Op, width: u32, args: &[usize]) -> Option<usize> {
        let terms = || args.iter().map(|&arg| &self.terms[arg]);
        let (first, last) = (&self.terms[args[0]], &self.terms[args[args.len() - 1]]);
        let cost = terms().fold(Cost::default(), |sum, term| sum.and(term.cost));
        let cost = cost.plus(cost.of_op(op, [width, first.width], last.op));
        let is_sensible = match last.op.as_int().map(|it| it as u64) {
            Some(amount) if op.is_shift() => amount < width.into(),
            Some(divisor) if op.is_division() => signed(divisor, width) > 1,
            _ => !op.is_division(),
        };
        (is_sensible && cost.total() <= self.limit).then_some(())?;
        let operands: SmallVec<[&Lanes; 3]> = terms().map(|term| &term.values).collect();
        let values = lanes::apply(op, first.width, width, &operands);
        drop(operands);
        let sort = if last.sort == OPAQUE { OPAQUE } else { width };
        values
            .iter()
            .any(|&it| it != values[0])
            .then(|| self.add(op, args, [width, sort], cost, values))
    }

    fn apply_each(&mut self, ops: &[Op], [a, b]: [usize; 2]) {
        for &op in ops {
            let is_test = matches!(op, Op::ICmp(_) | Op::WithOverflow(_));
            self.apply(op, if is_test { 1 } else { self.terms[a].width }, &[a, b]);
        }
    }

    /// Adds each op of the parts, and of a part and a constant.
    fn combine(&mut self, parts: &[usize], is_deep: bool) {
        let is_affordable = |&&it: &&usize| {
            self.terms[it].cost.total() < self.limit && self.terms[it].sort != OPAQUE
        };
        let (tests, numbers): (Vec<usize>, Vec<usize>) =
            parts.iter().filter(is_affordable).partition(|&&it| self.terms[it].sort == 1);
        let yes = self.constant(1, 1);
        for (at, &a) in tests.iter().enumerate() {
            self.apply_each(&[Op::Xor], [a, yes]);
            tests[..at].iter().for_each(|&b| self.apply_each(&[Op::And, Op::Or, Op::Xor], [b, a]));
        }
        for (at, &a) in numbers.iter().enumerate() {
            let width = self.terms[a].width;
            let unary = [Op::Abs, Op::Ctlz, Op::Cttz, Op::Ctpop, Op::BitReverse, Op::Bswap];
            for &op in &unary[..if width.is_multiple_of(16) { 6 } else { 5 }] {
                self.apply(op, width, &[a]);
            }
            for &b in &numbers[..at] {
                if self.terms[b].width == width {
                    self.combine_pair(a, b, is_deep);
                }
            }
        }
        let own = [0, 1, u64::MAX].into_iter().chain(self.constants.clone()).unique().collect_vec();
        let derived = derived(&self.constants).filter(|it| is_deep && !own.contains(it));
        let derived = derived.unique().take(DERIVED_CONSTANTS).collect_vec();
        for (constants, is_own) in [(&own, true), (&derived, false)] {
            for (&a, &bits) in iproduct!(&numbers, constants) {
                let Term { width, ref args, .. } = self.terms[a];
                if !is_own && !args.is_empty() {
                    continue;
                }
                let number = self.constant(bits, width);
                self.apply_each(&COMMON, [a, number]);
                self.apply_each(&[Op::Sub, Op::Shl, Op::LShr], [number, a]);
                self.apply_each(if self.divides { &DIVISIONS } else { &[] }, [a, number]);
                self.apply_each(if is_own && is_deep { &UNCOMMON } else { &[] }, [a, number]);
            }
        }
        for &a in numbers.iter().filter(|_| is_deep) {
            let width = self.terms[a].width;
            let sign = self.constant((width - 1).into(), width);
            self.apply_each(&[Op::LShr, Op::AShr], [a, sign]);
            for narrow in [8, 16, 32].into_iter().filter(|&narrow| narrow < width) {
                self.apply(Op::Trunc, narrow, &[a])
                    .and_then(|low| self.apply(Op::SExt, width, &[low]));
            }
            let amounts =
                self.shifts.clone().into_iter().map(|by| self.constant(by, width)).collect_vec();
            let free =
                |it: &&usize| self.terms[**it].width == width && self.terms[**it].cost.total() == 0;
            let others = numbers.iter().filter(free).copied().collect_vec();
            if others.contains(&a) && !self.shifts.is_empty() {
                iproduct!(&others, amounts)
                    .for_each(|(&b, by)| _ = self.apply(Op::Fshl, width, &[a, b, by]));
            }
            for (&by, op) in
                iproduct!(&others, [Op::Fshl, Op::Fshr]).filter(|_| others.contains(&a))
            {
                self.apply(op, width, &[a, a, by]);
            }
        }
    }

    fn combine_pair(&mut self, a: usize, b: usize, is_deep: bool) {
        use Pred::*;
        self.apply_each(&COMMON, [b, a]);
        self.apply_each(
            &[Op::Sub, Op::ICmp(Ule), Op::ICmp(Uge), Op::ICmp(Sle), Op::ICmp(Sge)],
            [b, a],
        );
        self.apply_each(&[Op::Sub, Op::Shl, Op::LShr, Op::AShr, Op::USubSat], [a, b]);
        self.apply_each(&UNCOMMON[..if is_deep { UNCOMMON.len() } else { 2 }], [b, a]);
        if is_deep {
            self.apply_each(&[Op::SSubSat, Op::WithOverflow(Checked::SSub)], [a, b]);
            let widths = self.widths.clone().into_iter().filter(|&to| to > 1);
            for (to, op, args) in iproduct!(widths, [Op::UCmp, Op::SCmp], [[a, b], [b, a]]) {
                self.apply(op, to, &args);
            }
        }
    }

    /// Adds what the slice's ops would be if one below them were left out.
    fn add_shortened(&mut self, problem: &Problem) {
        let nodes = &problem.slice.nodes;
        let mut own: Vec<Option<usize>> = vec![None; nodes.len()];
        for (index, node) in nodes.iter().enumerate().filter(|it| it.1.width <= MAX_WIDTH) {
            own[index] = match node.op.as_int() {
                Some(bits) => Some(self.constant(bits as u64, node.width)),
                None => self.terms.iter().position(|term| term.op == Op::Param(index as u32)),
            };
        }
        for left_out in each(problem.dying) {
            let is_like = |&&arg: &&usize| {
                nodes[arg].width == nodes[left_out].width && !nodes[arg].op.is_constant()
            };
            for &stand_in in nodes[left_out].args.iter().filter(is_like) {
                let mut image = own.clone();
                image[left_out] = own[stand_in];
                for index in each(problem.above(left_out) & problem.dying) {
                    let node = &nodes[index];
                    let args: Option<Vec<usize>> =
                        node.args.iter().map(|&arg| image[arg]).collect();
                    let args = args.filter(|_| node.op != Op::Freeze && node.width <= MAX_WIDTH);
                    image[index] = args.and_then(|args| self.apply(node.op, node.width, &args));
                }
            }
        }
    }
}

/// Constants that a rewrite of an expression with these is likely to need, the likeliest first.
fn derived(own: &[u64]) -> impl Iterator<Item = u64> {
    let near =
        own.iter().flat_map(|&a| [a.wrapping_neg(), a.wrapping_sub(1), a.wrapping_add(1), !a]);
    let pairs = || iproduct!(own, own).filter(|(a, b)| a != b);
    let sums = pairs().flat_map(|(&a, &b)| [a.wrapping_add(b), a.wrapping_sub(b)]);
    let shifts = pairs().filter(|pair| *pair.1 < 64).flat_map(|(&a, &by)| [a << by, a >> by]);
    let powers = own.iter().filter(|&&by| by < 64).flat_map(|&by| [1 << by, (1 << by) - 1]);
    let logarithms = own.iter().filter(|it| it.is_power_of_two()).map(|it| it.ilog2().into());
    let others =
        pairs().flat_map(|(&a, &b)| [a.wrapping_mul(b), a / b.max(1), a & b, a | b, a ^ b]);
    near.interleave(sums.chain(shifts)).interleave(powers.chain(logarithms).chain(others))
}
