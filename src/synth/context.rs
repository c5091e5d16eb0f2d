//! Keeps the ops near the root, and replaces one below them. That need be right only in the lanes and
//! the bits that reach the root, as an arm need be only under its condition.

use super::bank::OPAQUE;
use super::decompose::Solver;
use super::fit::{Fit, Goal};
use super::form::Form;
use super::lanes::{self, LANES, Lanes, MAX_WIDTH, ones};
use super::operations::{BOUNDING, hull};
use super::problem::{Nodes, Problem, each, has};
use crate::ir::Op;

/// The ops that lead from a node to the root.
struct Context<'a> {
    problem: &'a Problem,
    hole: usize,
    ops: Nodes,
}

impl Context<'_> {
    /// `None` if some op on the way cannot be made again.
    fn around(&self, solver: &Solver, index: usize, filling: &Form) -> Option<Form> {
        let node = &self.problem.slice.nodes[index];
        (node.width <= MAX_WIDTH).then_some(())?;
        let divisor = || self.problem.slice.nodes[node.args[1]].op.as_int();
        match node.op {
            _ if index == self.hole => Some(filling.clone()),
            _ if !has(self.ops, index) => solver.part(self.problem, index),
            Op::Freeze => None,
            op if op.is_division() && divisor().is_none() => None,
            op => {
                let args = node.args.iter().map(|&arg| self.around(solver, arg, filling));
                Some(Form::new(op, node.width, args.collect::<Option<Vec<_>>>()?))
            }
        }
    }

    /// The root's values if the hole has these.
    fn outcome(&self, solver: &Solver, filling: Lanes) -> Lanes {
        let (nodes, mut changed) = (&self.problem.slice.nodes, vec![(self.hole, filling)]);
        for index in each(self.ops) {
            let of = |&arg: &usize| {
                changed.iter().find(|it| it.0 == arg).map_or(&solver.bank.nodes[arg].0, |it| &it.1)
            };
            let (node, args): (_, Vec<&Lanes>) =
                (&nodes[index], nodes[index].args.iter().map(of).collect());
            changed
                .push((index, lanes::apply(node.op, nodes[node.args[0]].width, node.width, &args)));
        }
        changed[changed.len() - 1].1
    }

    /// Whether the root has its value in one lane if the hole has this one.
    fn allows(&self, solver: &Solver, lane: usize, filling: u64, row: &mut [u64]) -> bool {
        let (nodes, mut last) = (&self.problem.slice.nodes, filling);
        row[self.hole] = filling;
        let mut rest = self.ops;
        while rest != 0 {
            let (index, mut args) = (rest.trailing_zeros() as usize, [0; 3]);
            let node = &nodes[index];
            for (slot, &arg) in node.args.iter().enumerate() {
                let is_changed = arg == self.hole || has(self.ops, arg);
                args[slot] = if is_changed { row[arg] } else { solver.bank.nodes[arg].0[lane] };
            }
            last = lanes::scalar(
                &node.op,
                nodes[node.args[0]].width,
                node.width,
                args[0],
                args[1],
                args[2],
            );
            (row[index], rest) = (last, rest & (rest - 1));
        }
        last == solver.bank.nodes[self.problem.slice.root].0[lane]
    }
}

impl<'a> Solver<'a> {
    /// A node as it is, if a guess may read it.
    fn part(&self, problem: &Problem, index: usize) -> Option<Form> {
        let node = &problem.slice.nodes[index];
        let op = if node.op.is_constant() { node.op } else { Op::Param(index as u32) };
        let form = Form { op, width: node.width, args: Vec::new(), cost: self.bank.nodes[index].1 };
        has(problem.usable, index).then_some(form)
    }

    /// If the root is a tree of one associative op, keeps each of its operands and replaces the rest.
    pub fn regrouped(&mut self, problem: &Problem, fit: &mut Fit<'a>, nesting: u32) {
        const OPERANDS: std::ops::RangeInclusive<usize> = 3..=6;
        let (nodes, width) = (&problem.slice.nodes, fit.goal.width);
        let (op, mut operands) = (nodes[problem.slice.root].op, vec![problem.slice.root]);
        let is_inner = |&it: &usize| nodes[it].op == op && has(problem.dying, it);
        if !(BOUNDING.contains(&op) || op == Op::Mul) {
            return;
        }
        while let Some(at) =
            operands.iter().position(is_inner).filter(|_| operands.len() < *OPERANDS.end())
        {
            let inner = operands.remove(at);
            operands.extend(&nodes[inner].args);
        }
        for kept in (0..operands.len()).filter(|_| OPERANDS.contains(&operands.len())) {
            let others = (0..operands.len())
                .filter(|&at| at != kept)
                .map(|at| self.bank.nodes[operands[at]].0);
            let rest = others.reduce(|a, b| lanes::apply(op, width, width, &[&a, &b]));
            if let Some((form, values)) = self.part(problem, operands[kept]).zip(rest) {
                self.beside(fit, op, form, Goal { values, ..fit.goal }, nesting);
            }
        }
    }

    /// Offers the root with each op that only it needs replaced. `fit` is for the root.
    pub fn in_context(&mut self, problem: &Problem, fit: &mut Fit<'a>, nesting: u32) {
        const MOST_OPS: u32 = 8;
        let (slice, bank) = (&problem.slice, self.bank);
        let is_op = |&index: &usize| index != slice.root && !slice.nodes[index].args.is_empty();
        for hole in each(problem.dying).rev().filter(is_op) {
            let context = Context { problem, hole, ops: problem.above(hole) & problem.dying };
            let (width, own) = (slice.nodes[hole].width, bank.nodes[hole].0);
            if self.steps == 0 || context.ops.count_ones() > MOST_OPS || width > MAX_WIDTH {
                continue;
            }
            let Some(frame) = context.around(self, slice.root, &Form::number(0, width)) else {
                continue;
            };
            let mut goal = Goal::new(own, width, has(problem.opaque, hole));
            let reached = |filling: Lanes| !fit.goal.agreement(&context.outcome(self, filling));
            let flips = (0..width).map(|bit| (bit, reached(own.map(|it| it ^ 1 << bit))));
            (goal.care, goal.bits) = flips.fold((0, 0), |(care, bits), (bit, lanes)| {
                (care | lanes, bits | u64::from(lanes != 0) << bit)
            });
            for extreme in [0, ones(width), ones(width) >> 1] {
                goal.care |= reached([extreme; LANES]);
            }
            // A lane in which no flip shows may still depend on the bit.
            goal.bits = if goal.sort == OPAQUE { ones(width) } else { hull(goal.bits.max(1)) };
            let mut fillings = self.operand(fit, goal, frame.cost, nesting);
            if nesting == 0 {
                // What is quite unlike the op may serve as well, as a value does for its clamp under a compare.
                let mut row = vec![0; slice.nodes.len()];
                let terms =
                    bank.of_sort(goal.sort).filter(|it| fit.affords(it.cost.and(frame.cost), 0));
                let serves = |values: &Lanes, row: &mut [u64]| {
                    fit.lanes.iter().all(|&lane| context.allows(self, lane, values[lane], row))
                };
                let mut serving: Vec<_> = terms.filter(|it| serves(&it.values, &mut row)).collect();
                serving.sort_by_key(|term| term.cost.total());
                fillings.extend(serving.into_iter().take(2).map(|term| bank.form(term)));
            }
            let work = context.ops.count_ones() as usize * (LANES * width as usize + bank.size());
            self.steps = self.steps.saturating_sub(work);
            for filling in fillings.iter().filter(|it| !it.repeats(slice, hole)) {
                context.around(self, slice.root, filling).into_iter().for_each(|it| fit.check(it));
            }
        }
    }
}
