//! Looks for other expressions that pass for a pattern on many test inputs.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::bank::Bank;
use super::lanes::{self, LANES, Mask, mask_of, ones};
use super::pattern::Pattern;
use super::solve::Goal;
use crate::explore::transform::{Expr, Head, Input, Rng};
use crate::ir::{Flags, Op, Pred};

/// The terms that a bank may have at each depth of the search.
pub const BANK_SIZES: [usize; 3] = [0, 24_000, 240_000];
const DRAWS: usize = 320;
/// How many pairs of inputs are narrowed down to a boundary.
const BISECTIONS: usize = 16;
/// The search starts again this often with the inputs that exposed its suggestions.
const RESTARTS: usize = 2;
/// At the first depth, and three times as many beyond.
const MAX_RESULTS: usize = 16;

pub struct Search<'a> {
    pattern: &'a Pattern,
    /// Those on which the pattern is not poison. The search sees the first [`LANES`].
    inputs: Vec<Input>,
}

impl<'a> Search<'a> {
    pub fn new(pattern: &'a Pattern) -> Self {
        let (transform, mut rng) = (&pattern.transform, Rng::default());
        let numbers = transform.numbers();
        let mut drawn: Vec<Input> = Vec::new();
        // Flags and conditions may leave few inputs.
        for draw in 0..32 * DRAWS {
            if drawn.len() >= if draw < 4 * DRAWS { DRAWS } else { 2 * LANES } {
                break;
            }
            let input = transform.draw(&mut rng, &numbers);
            drawn.extend(transform.demand(&input).map(|_| input));
        }
        let choices = choices(&transform.left);
        let path = |input: &Input| {
            let outcomes = choices.iter().map(|choice| choice.eval(input) == Some(1));
            outcomes.fold(0u64, |path, holds| path << 1 | u64::from(holds))
        };
        let mut by_path = BTreeMap::<u64, Vec<&Input>>::new();
        drawn.iter().for_each(|input| by_path.entry(path(input)).or_default().push(input));
        let groups: Vec<&Vec<&Input>> = by_path.values().collect();
        let mut edges = Vec::new();
        for _ in (0..BISECTIONS).filter(|_| groups.len() > 1) {
            let first = rng.below(groups.len());
            let second = (first + 1 + rng.below(groups.len() - 1)) % groups.len();
            let [a, b] =
                [groups[first], groups[second]].map(|group| group[rng.below(group.len())].clone());
            for edge in boundary(a, b, &path) {
                if transform.demand(&edge).is_some() && !edges.contains(&edge) {
                    edges.push(edge);
                }
            }
        }
        // The lanes get inputs of every path through the selects, and some at the boundaries.
        let mut inputs: Vec<Input> = (0..DRAWS)
            .flat_map(|at| groups.iter().filter_map(move |group| Some((*group.get(at)?).clone())))
            .collect();
        let at = inputs.len().min(LANES - edges.len().min(LANES / 3));
        inputs.splice(at..at, edges);
        Self { pattern, inputs }
    }

    /// Makes the search see this input.
    pub fn learn(&mut self, input: Input) {
        if !input.contains(&None) && self.pattern.transform.demand(&input).is_some() {
            self.inputs.insert(0, input);
        }
    }

    /// Expressions that pass every test, the cheapest first.
    pub fn run(&mut self, depth: usize) -> Vec<Expr> {
        let (pattern, mut passed) = (self.pattern, Vec::new());
        let own_cost = pattern.cost(&pattern.transform.left);
        for _ in 0..=RESTARTS {
            if self.inputs.len() < LANES {
                break;
            }
            let mut suggested = self.suggestions(depth, own_cost);
            suggested.sort_by_cached_key(|expr| (pattern.cost(expr), expr.size(), expr.clone()));
            suggested.dedup();
            let mut exposing = Vec::new();
            for expr in suggested {
                if passed.len() >= MAX_RESULTS * if depth == 0 { 1 } else { 3 } {
                    break;
                }
                let is_cheaper = pattern.cost(&expr) < own_cost;
                match self.repaired(expr) {
                    Ok(expr) if expr != pattern.transform.left && !passed.contains(&expr) => {
                        passed.push(expr)
                    }
                    Err(Some(index))
                        if is_cheaper && index >= LANES && !exposing.contains(&index) =>
                    {
                        exposing.push(index)
                    }
                    _ => {}
                }
            }
            if exposing.is_empty() || passed.iter().any(|expr| pattern.cost(expr) < own_cost) {
                break;
            }
            let exposing: Vec<Input> =
                exposing.iter().take(LANES / 8).map(|&index| self.inputs[index].clone()).collect();
            exposing.into_iter().for_each(|input| self.learn(input));
        }
        passed
    }

    fn suggestions(&self, depth: usize, own_cost: usize) -> Vec<Expr> {
        let (expr, lanes) = (&self.pattern.transform.left, &self.inputs[..LANES]);
        // As many ops may still be fewer instructions, and so may one more.
        let max_cost = own_cost + usize::from(depth > 1);
        let bank = &Bank::new(self.pattern, lanes, max_cost, depth as u32, BANK_SIZES[depth]);
        let values = lanes::of(expr, lanes);
        let goal = Goal { bank, values, width: expr.width, care: Mask::MAX, max_cost };
        let mut forms = goal.forms(u32::from(depth > 0)).iter().map(tidied).collect_vec();
        // The pattern itself with something else for one part, which may differ where it does not matter.
        let mut lanes = lanes.iter().map(|input| [&input[..], &[None]].concat()).collect_vec();
        let spare = self.pattern.transform.vars.len();
        for part in expr.ops().filter(|&part| part != expr) {
            let holed = expr.replaced(part, &Expr::leaf(Head::Var(spare), part.width));
            let end = if depth == 0 { bank.parts.end } else { bank.simple.end };
            let terms =
                bank.terms[..end].iter().enumerate().filter(|term| term.1.width == part.width);
            let fitting = terms.filter(|(_, term)| {
                lanes.iter_mut().enumerate().all(|(lane, input)| {
                    input[spare] = Some(term.values[lane].into());
                    holed.eval(input) == Some(values[lane].into())
                })
            });
            let instead = |other: &Expr| tidied(&expr.replaced(part, other));
            forms.extend(fitting.take(MAX_RESULTS).map(|term| instead(&bank.expr(term.0))));
            if depth == 0 {
                continue;
            }
            let own = lanes::of(&part.plain(), &lanes);
            let matters = |lane: usize| {
                let mut input = lanes[lane].clone();
                [own[lane] ^ 1, !own[lane], 0, u64::MAX].into_iter().any(|other| {
                    input[spare] = Some((other & ones(part.width)).into());
                    holed.eval(&input) != Some(values[lane].into())
                })
            };
            // Where every lane matters, a part that is no test is a pattern of its own.
            let (care, max_cost) = (mask_of(matters), self.pattern.cost(part));
            if care != Mask::MAX || part.width == 1 {
                let mut others =
                    Goal { bank, values: own, width: part.width, care, max_cost }.forms(0);
                others.sort_by_cached_key(|other| self.pattern.cost(other));
                forms.extend(others.iter().take(MAX_RESULTS).map(instead));
            }
        }
        forms.extend(forms.iter().filter_map(cut_once).collect::<Vec<_>>());
        forms.retain(|form| form != expr);
        forms.iter_mut().for_each(|form| *form = self.unchecked(form));
        forms
    }

    /// With a plain op for each overflow intrinsic whose flag nothing reads.
    fn unchecked(&self, form: &Expr) -> Expr {
        let parts: Vec<&Expr> =
            [form].into_iter().chain(&self.pattern.kept).flat_map(Expr::parts).collect();
        form.mapped(&mut |part| {
            let Head::Field(kind, 0) = part.head else { return None };
            let is_flag = |it: &&Expr| it.head == Head::Field(kind, 1) && it.args == part.args;
            (!self.pattern.is_kept(part) && !parts.iter().any(is_flag))
                .then(|| Expr::op(kind.plain().0, part.args.clone()))
        })
    }

    /// The expression, or one like it that is no more poisonous than the pattern.
    /// Otherwise the input on which its value is wrong, if that is the fault.
    fn repaired(&self, expr: Expr) -> Result<Expr, Option<usize>> {
        let pattern = self.pattern;
        let plain = expr.rebuilt(&|part| {
            if pattern.is_kept(&part) { part } else { part.without_flags(Flags::all()) }
        });
        let mut transform = pattern.transform.to(plain.clone());
        let is_wrong = |input: &Input| {
            plain.eval(input).is_some_and(|value| transform.left.eval(input) != Some(value))
        };
        if let Some(index) = self.inputs.iter().position(is_wrong) {
            return Err(Some(index));
        }
        for right in [expr, plain.clone(), guarded(&plain, 0), guarded(&plain, 1), masked(&plain)] {
            transform.right = right;
            let poisoned = self.inputs[..LANES].iter().flat_map(|input| transform.poisoned(input));
            if !self.inputs.iter().cloned().chain(poisoned).any(|input| transform.fails_on(&input))
            {
                return Ok(transform.right);
            }
        }
        Err(None)
    }
}

/// Tests that tell which way each part of the expression goes.
fn choices(expr: &Expr) -> Vec<Expr> {
    let choice = |part: &Expr| match part.plain_op() {
        _ if part.width == 1 && part.as_number().is_none() => Some(part.clone()),
        Some(op) if op.is_min_max() || op == Op::Abs => {
            Some(Expr::compare(Pred::Eq, part.clone(), part.args[0].clone()))
        }
        Some(Op::USubSat) => Some(part.clone().with(Op::ICmp(Pred::Eq), 0)),
        Some(Op::UAddSat) => Some(part.clone().with(Op::ICmp(Pred::Eq), u128::MAX)),
        _ => None,
    };
    expr.plain().parts().into_iter().filter_map(choice).collect()
}

/// Two inputs that take different paths, and differ by one in one variable.
fn boundary(mut near: Input, far: Input, path: &impl Fn(&Input) -> u64) -> [Input; 2] {
    let own = path(&near);
    for index in 0..near.len() {
        let mut probe = near.clone();
        let mut is_own = |value| {
            probe[index] = Some(value);
            path(&probe) == own
        };
        let (mut inside, mut outside) = (near[index].unwrap_or(0), far[index].unwrap_or(0));
        if is_own(outside) {
            near[index] = far[index];
            continue;
        }
        while inside.abs_diff(outside) > 1 {
            let middle = inside.midpoint(outside);
            *if is_own(middle) { &mut inside } else { &mut outside } = middle;
        }
        (near[index], probe[index]) = (Some(inside), Some(outside));
        return [near, probe];
    }
    [near, far]
}

/// With selects for its boolean `and`s and `or`s, so that operand `first` shields the other's poison.
fn guarded(expr: &Expr, first: usize) -> Expr {
    expr.rebuilt(&|part| {
        let Some(op @ (Op::And | Op::Or)) = part.plain_op().filter(|_| part.width == 1) else {
            return part;
        };
        let [test, other] = [first, 1 - first].map(|slot| part.args[slot].clone());
        let settled = Expr::number((op == Op::Or).into(), 1);
        let [yes, no] = if op == Op::And { [other, settled] } else { [settled, other] };
        Expr::op(Op::Select, [test, yes, no])
    })
}

/// With the amounts of its shifts cut to size, which a machine does for free.
fn masked(expr: &Expr) -> Expr {
    expr.rebuilt(&|mut part| {
        if part.plain_op().is_some_and(Op::is_shift) && part.args[1].as_number().is_none() {
            part.args[1] = part.args[1].clone().with(Op::And, (part.width - 1).into());
        }
        part
    })
}

/// Without the ops that a constant operand makes needless.
fn tidied(expr: &Expr) -> Expr {
    expr.rebuilt(&|part| {
        let number = |slot: usize| part.args.get(slot).and_then(Expr::as_number);
        let neutral = match part.plain_op() {
            Some(Op::And) => Some(crate::ir::eval::mask(part.width)),
            Some(Op::Add | Op::Or | Op::Xor) => Some(0),
            _ => None,
        };
        let idle = (0..2).find(|&slot| neutral.is_some() && number(slot) == neutral);
        match (part.eval(&[]), idle, number(0)) {
            (Some(bits), ..) => Expr::number(bits, part.width),
            (_, Some(slot), _) => part.args[1 - slot].clone(),
            (.., Some(test)) if part.plain_op() == Some(Op::Select) => {
                part.args[2 - test as usize].clone()
            }
            _ => part,
        }
    })
}

/// A sum of two `trunc`s as the `trunc` of a sum.
fn cut_once(expr: &Expr) -> Option<Expr> {
    let op = expr.plain_op().filter(|op| matches!(op, Op::Add | Op::Sub | Op::Xor))?;
    let uncut = |slot: usize| {
        let cut = &expr.args[slot];
        cut.args.first().filter(|_| cut.plain_op() == Some(Op::Trunc)).cloned()
    };
    let (a, b) = uncut(0).zip(uncut(1)).filter(|(a, b)| a.width == b.width)?;
    Some(Expr::cast(Op::Trunc, Expr::op(op, [a, b]), expr.width))
}
