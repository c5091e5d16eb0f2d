//! Cuts integer expressions out of functions.

use std::collections::{BTreeSet, VecDeque};

use rustc_hash::FxHashMap;

use super::control;
use super::pattern::Pattern;
use crate::analysis::facts::{self, Facts, UndefPolicy};
use crate::cost::Model;
use crate::explore::transform::{Expr, Head, Sink, Transform};
use crate::ir::{Editor, Flags, Function, Op, Pred, Type, Value};

const MAX_OPS: usize = 12;
const MAX_VARS: usize = 6;
/// Ops that other code reads too. They save nothing, but tell something of their values.
const MAX_KEPT: usize = 2;
/// The smallest cuts at each value are taken, and the largest.
const MAX_CUTS: usize = 24;
/// Written out as a tree, so that both sides fit in a rule.
const MAX_TERMS: usize = 100;
/// The search computes in words of this many bits.
const MAX_WIDTH: u32 = 64;
/// A function of this many instructions is quickly optimized and compiled again.
const SMALL_FUNCTION: usize = 40;
const MAX_GIVEN: usize = 3;
const MAX_SIBLINGS: usize = 2;
/// The ops after a join with more edges are not looked at edge by edge.
const MAX_EDGES: usize = 4;
/// How many ops may lie between a test and the expression that it tells of.
const GIVEN_DEPTH: u32 = 4;

pub fn is_small(function: &Function) -> bool {
    function.insts().count() <= SMALL_FUNCTION
}

pub struct Harvested {
    pub pattern: Pattern,
    /// It is not a piece of a larger one.
    pub is_whole: bool,
}

struct Cutter {
    editor: Editor,
    facts: index_vec::IndexVec<Value, Facts>,
    max_width: u32,
    /// The operands of the select that each of some phis is.
    choices: FxHashMap<Value, [Value; 3]>,
    /// Those that only an assume reads.
    ephemeral: BTreeSet<Value>,
}

/// An expression on its way out of a function.
#[derive(Clone)]
struct Cutting {
    transform: Transform,
    leaves: Vec<Value>,
    fuel: usize,
}

impl Cutting {
    fn new() -> Self {
        let nothing = Expr::leaf(Head::Poison, 1);
        let (vars, conditions) = Default::default();
        let transform = Transform { vars, left: nothing.clone(), right: nothing, conditions };
        Self { transform, leaves: Vec::new(), fuel: MAX_TERMS }
    }
}

impl Cutter {
    fn new(function: &Function, undef: UndefPolicy, max_width: u32) -> Self {
        let editor = Editor::new(function.clone());
        let facts = facts::analyze(&editor, editor.cfg(), undef);
        let choice = |value| Some((value, control::as_select(&editor, value)?));
        let choices = editor.insts().filter_map(choice).collect();
        Self { facts, editor, max_width, choices, ephemeral: BTreeSet::new() }
    }

    /// The value as a rule would have it, and its operands.
    fn head(&self, value: Value) -> Option<(Head, &[Value])> {
        let (editor, inst) = (&self.editor, &self.editor[value]);
        let (head, args) = match inst.op {
            Op::ExtractValue(path) => {
                let pair = &editor[inst.args[0]];
                let Op::WithOverflow(kind) = pair.op else { return None };
                (Head::Field(kind, path.indices()[0].into()), &pair.args[..])
            }
            Op::Phi => (Head::Op(Op::Select, Flags::NONE), &self.choices.get(&value)?[..]),
            op if op == Op::Select || (Op::Add..=Op::SExt).contains(&op) => {
                (Head::Op(op, inst.flags), &inst.args[..])
            }
            _ => return None,
        };
        let fits = |ty: Type| {
            ty.lanes == inst.ty.lanes && ty.int_width().is_some_and(|width| width <= self.max_width)
        };
        let is_plain = fits(inst.ty)
            && args.iter().all(|&arg| fits(editor[arg].ty) && editor[arg].op != Op::Undef);
        (is_plain && editor.is_speculatable(value)).then_some((head, args))
    }

    fn express(
        &self,
        value: Value,
        is_inside: &impl Fn(Value) -> bool,
        cutting: &mut Cutting,
    ) -> Option<Expr> {
        cutting.fuel = cutting.fuel.checked_sub(1)?;
        let width = self.editor[value].ty.int_width()?;
        if let Some(bits) = self.editor.int(value) {
            return Some(Expr::number(bits, width));
        }
        if let Some((head, args)) = self.head(value).filter(|_| is_inside(value)) {
            let args = args.iter().map(|&arg| self.express(arg, is_inside, cutting));
            return Some(Expr { args: args.collect::<Option<_>>()?, ..Expr::leaf(head, width) });
        }
        Some(match cutting.leaves.iter().position(|&leaf| leaf == value) {
            Some(index) => cutting.transform.var(index),
            None => {
                cutting.leaves.push(value);
                cutting.transform.fresh(width, false)
            }
        })
    }

    /// Adds what is known of the leaves.
    fn finish(&self, Cutting { mut transform, leaves, .. }: Cutting, expr: Expr) -> Pattern {
        let mut ranges = Vec::new();
        for (index, leaf) in leaves.into_iter().enumerate() {
            let (facts, var) = (&self.facts[leaf], transform.var(index));
            let all = Facts::unknown(facts.width);
            let bounds = if facts.range.low <= facts.range.high {
                [(Pred::Uge, facts.umin(), all.umin()), (Pred::Ule, facts.umax(), all.umax())]
            } else {
                [(Pred::Sge, facts.smin(), all.smin()), (Pred::Sle, facts.smax(), all.smax())]
                    .map(|(pred, bound, edge)| (pred, bound as u128, edge as u128))
            };
            let tight: Vec<_> =
                bounds.iter().filter(|bound| bound.1 != bound.2 && facts.width > 1).collect();
            transform
                .conditions
                .extend(tight.iter().map(|bound| var.clone().with(Op::ICmp(bound.0), bound.1)));
            ranges.push((!tight.is_empty()).then_some((bounds[0].1, bounds[1].1)));
            transform.vars[index].is_defined = facts.is_well_defined();
            transform.vars[index].is_compare =
                matches!(self.editor[leaf].op, Op::ICmp(_) | Op::FCmp(_));
        }
        (transform.left, transform.right) = (expr.clone(), expr);
        Pattern { transform, ranges, kept: Vec::new(), sink: Sink::Stores, has_halves: false }
    }

    /// The members of the cut, but for the root, that something outside reads.
    fn shared(&self, root: Value, cut: &BTreeSet<Value>) -> Vec<Value> {
        let editor = &self.editor;
        let is_inside = |user: &Value| {
            cut.contains(user)
                || self.ephemeral.contains(user)
                || matches!(editor[*user].op, Op::WithOverflow(_))
                    && editor.users(*user).iter().all(|field| cut.contains(field))
        };
        cut.iter()
            .copied()
            .filter(|&value| value != root && !editor.users(value).iter().all(is_inside))
            .collect()
    }

    /// The cuts that have one more op than this one.
    fn larger(&self, cut: &BTreeSet<Value>) -> Vec<BTreeSet<Value>> {
        let operands = cut.iter().filter_map(|&value| self.head(value)).flat_map(|head| head.1);
        let new = operands
            .filter(|&&arg| cut.len() < MAX_OPS && !cut.contains(&arg) && self.head(arg).is_some());
        new.map(|&arg| cut.iter().copied().chain([arg]).collect()).collect()
    }

    fn cuts(&self, root: Value) -> BTreeSet<BTreeSet<Value>> {
        let (mut cuts, mut queue) = (BTreeSet::new(), VecDeque::from([BTreeSet::from([root])]));
        while let Some(cut) = queue.pop_front().filter(|_| cuts.len() < MAX_CUTS) {
            if self.shared(root, &cut).len() <= MAX_KEPT + 1 && cuts.insert(cut.clone()) {
                queue.extend(self.larger(&cut));
            }
        }
        // Among the ever larger ones, those that stop at shared values alone are the likeliest to pay.
        let mut cut = BTreeSet::from([root]);
        while let Some(next) =
            self.larger(&cut).into_iter().min_by_key(|next| self.shared(root, next).len())
        {
            cuts.insert(next.clone());
            cut = next;
        }
        cuts
    }

    /// Whether a value is one of these, or is computed from one in a few ops.
    fn reads(&self, value: Value, leaves: &[Value], depth: u32) -> bool {
        let operands = self.head(value).filter(|_| depth > 0).map_or(&[][..], |head| head.1);
        leaves.contains(&value) || operands.iter().any(|&arg| self.reads(arg, leaves, depth - 1))
    }

    /// With those of the tests that tell of its leaves. `None` if there is none.
    fn under(
        &self,
        tests: &[(Value, bool)],
        cut: &BTreeSet<Value>,
        own: &Cutting,
    ) -> Option<Cutting> {
        let is_inside = |value| {
            cut.contains(&value)
                || !own.leaves.contains(&value) && self.reads(value, &own.leaves, GIVEN_DEPTH)
        };
        let mut cutting = own.clone();
        for &(test, holds) in tests.iter().filter(|test| is_inside(test.0)) {
            let mut next = cutting.clone();
            let Some(test) = self.express(test, &is_inside, &mut next).filter(Expr::is_op) else {
                continue;
            };
            let test = match test.head {
                _ if holds => test,
                // Against a constant, the e-graph has only the strict compares.
                Head::Op(Op::ICmp(pred), flags)
                    if pred.is_equality() || !pred.holds_when_equal() =>
                {
                    Expr { head: Head::Op(Op::ICmp(pred.inverse()), flags), ..test }
                }
                _ => test.with(Op::Xor, 1),
            };
            next.transform.conditions.push(Expr::new(Head::Given, [test]));
            if next.leaves.len() <= MAX_VARS && next.transform.conditions.len() <= MAX_GIVEN {
                cutting = next;
            }
        }
        (!cutting.transform.conditions.is_empty()).then_some(cutting)
    }

    /// Values beside the cut that are made of its leaves alone, and that a form may read for free.
    fn siblings(
        &self,
        root: Value,
        cut: &BTreeSet<Value>,
        own: &Cutting,
        tests: &[(Value, bool)],
    ) -> Vec<Expr> {
        let editor = &self.editor;
        let is_at_hand = |&value: &Value| {
            !(cut.contains(&value)
                || own.leaves.contains(&value)
                || self.ephemeral.contains(&value))
                && editor.is_live(value)
                && tests.iter().all(|test| test.0 != value)
                && editor.dominates(editor.position(value), editor.position(root))
                && editor[value].ty.lanes == editor[root].ty.lanes
        };
        let express = |value| {
            let mut cutting = own.clone();
            let expr = self.express(value, &|it| !own.leaves.contains(&it), &mut cutting)?;
            (cutting.leaves.len() == own.leaves.len() && expr.is_op()).then_some(expr)
        };
        let mut siblings: Vec<Expr> =
            editor.insts().filter(is_at_hand).filter_map(express).collect();
        let all = siblings.clone();
        siblings.retain(|it| !all.iter().any(|other| other != it && other.parts().contains(&it)));
        siblings.truncate(MAX_SIBLINGS);
        siblings
    }

    /// The cut by itself, and under the tests above it.
    fn patterns(
        &self,
        root: Value,
        cut: &BTreeSet<Value>,
        tests: &[(Value, bool)],
        is_small: bool,
    ) -> Option<Vec<Pattern>> {
        let (editor, shared) = (&self.editor, self.shared(root, cut));
        let (is_inside, mut cutting) = (|value| cut.contains(&value), Cutting::new());
        let expr = self.express(root, &is_inside, &mut cutting)?;
        let count = cutting.leaves.len();
        (shared.len() <= MAX_KEPT && (1..=MAX_VARS).contains(&count)).then_some(())?;
        let mut kept: Vec<Expr> = shared
            .iter()
            .map(|&value| self.express(value, &is_inside, &mut cutting))
            .collect::<Option<_>>()?;
        if is_small {
            kept.extend(self.siblings(root, cut, &cutting, tests));
        }
        kept.sort();
        let decides = |&user: &Value| {
            matches!(editor[user].op, Op::Branch | Op::Select) && editor[user].args[0] == root
        };
        let is_condition = expr.width == 1 && editor.users(root).iter().all(decides);
        let sink = if is_condition { Sink::Select } else { Sink::Stores };
        // A large function has too many, so only those that relate the operands of an op or two are taken.
        let given = (is_small || cut.len() <= 2 && count > 1)
            .then(|| self.under(tests, cut, &cutting))
            .flatten()
            .filter(|given| {
                is_small
                    || given.leaves.len() == count && given.transform.conditions.iter().any(relates)
            });
        let alone = (cut.len() > 1 || is_small).then_some(cutting);
        let finish =
            |cutting| Pattern { kept: kept.clone(), sink, ..self.finish(cutting, expr.clone()) };
        Some(alone.into_iter().chain(given).map(finish).collect())
    }

    /// What a function of one block returns, in terms of its parameters, which are the first leaves.
    fn returned(&self) -> Option<Pattern> {
        let (editor, mut cutting) = (&self.editor, Cutting::new());
        let mut effects = editor.insts().filter(|&value| !editor.is_speculatable(value));
        let end = effects.next().filter(|&end| editor[end].op == Op::Return)?;
        for &param in &editor.params {
            cutting.leaves.push(param);
            cutting.transform.fresh(editor[param].ty.int_width().unwrap_or(1), false);
        }
        let expr = self.express(*editor[end].args.first()?, &|_| true, &mut cutting)?;
        cutting.leaves.iter().all(|leaf| editor.params.contains(leaf)).then_some(())?;
        let mut pattern = self.finish(cutting, expr);
        pattern.transform = pattern.transform.pruned();
        Some(pattern)
    }
}

/// Whether a test reads several variables.
fn relates(test: &Expr) -> bool {
    test.parts().iter().filter(|part| matches!(part.head, Head::Var(_))).count() > 1
}

/// Each pattern as often as it occurs.
pub fn harvest(function: &Function, model: &Model, undef: UndefPolicy) -> Vec<Harvested> {
    let mut cutter = Cutter::new(function, undef, MAX_WIDTH);
    let pricer = crate::target::pricer(model, &cutter.editor);
    cutter.ephemeral = cutter.editor.insts().filter(|&value| pricer.is_ephemeral(value)).collect();
    let (is_small, tests) = (is_small(function), control::Tests::new(&cutter.editor));
    let has_halves = crate::target::of(model).splits_wide_integers();
    let at = |cutter: &Cutter, root: Value, tests: &[(Value, bool)]| {
        let is_outermost = cutter.editor.users(root).iter().any(|&it| cutter.head(it).is_none());
        let mut found = Vec::new();
        for cut in cutter.cuts(root) {
            let is_whole = is_outermost && cutter.larger(&cut).is_empty();
            for pattern in cutter.patterns(root, &cut, tests, is_small).into_iter().flatten() {
                found.push(Harvested { pattern: Pattern { has_halves, ..pattern }, is_whole });
            }
        }
        found
    };
    let is_root = |&value: &Value| cutter.head(value).is_some() && !pricer.is_ephemeral(value);
    let roots: Vec<Value> = cutter.editor.insts().filter(is_root).collect();
    let mut found: Vec<Harvested> = roots
        .iter()
        .flat_map(|&root| at(&cutter, root, &tests.above(&cutter.editor, root)))
        .collect();
    // The optimizer copies an op of a phi onto each edge, where it meets what the edge brings.
    for join in function.live_blocks().filter(|_| is_small) {
        let edges = function[join].preds.len();
        if edges > MAX_EDGES || cutter.editor.cfg().is_cycle_entry(join) {
            continue;
        }
        for edge in 0..edges {
            let tests = tests.on_edge(&cutter.editor, function[join].preds[edge], join);
            let incoming: Vec<Value> =
                function.phis(join).map(|phi| function[phi].args[edge]).collect();
            function
                .phis(join)
                .zip(&incoming)
                .for_each(|(phi, &it)| cutter.editor.replace(phi, it));
            let is_after = |root: &&Value| {
                cutter.editor[**root].block == Some(join)
                    && cutter.reads(**root, &incoming, GIVEN_DEPTH)
            };
            for new in roots.iter().filter(is_after).flat_map(|&root| at(&cutter, root, &tests)) {
                if found.iter().all(|old| old.pattern != new.pattern) {
                    found.push(new);
                }
            }
            cutter.editor.undo_to(0);
        }
    }
    found
}

/// What `source` returns, and what `target` has in its place. `None` unless both are integer
/// expressions of the same parameters.
pub fn pair(source: &Function, target: &Function, undef: UndefPolicy) -> Option<(Pattern, Expr)> {
    let [left, right] = [source, target]
        .map(|function| Cutter::new(function, undef, Type::MAX_INT_BITS).returned());
    let (left, right) = (left?, right?.transform);
    let widths = |transform: &Transform| {
        transform.vars.iter().map(|var| var.width).chain([transform.left.width]).collect::<Vec<_>>()
    };
    (widths(&left.transform) == widths(&right) && left.transform.left.is_op())
        .then_some((left, right.left))
}
