//! Cuts integer expressions out of functions.

use std::collections::{BTreeSet, VecDeque};

use crate::cost::{Model, Pricer};
use crate::explore::claim::{Claim, Expr, Head, Sample, Sink};
use crate::facts::{self, Facts, UndefPolicy};
use crate::ir::{Editor, Function, Op, Pred, Type, Value};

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

/// An expression as some function has it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Pattern {
    /// Both sides are the expression, and the conditions state the ranges.
    pub claim: Claim,
    pub ranges: Vec<Option<(u128, u128)>>,
    /// Its parts that have other users.
    pub kept: Vec<Expr>,
    pub sink: Sink,
}

impl Pattern {
    pub fn sample<'a>(&'a self, attributes: &'a str) -> Sample<'a> {
        let Self { claim, ranges, kept, sink } = self;
        Sample { vars: &claim.vars, ranges, kept, sink: *sink, attributes, ..Sample::default() }
    }

    pub fn is_kept(&self, part: &Expr) -> bool {
        self.kept.iter().any(|kept| kept.parts().contains(&part))
    }

    /// Roughly the instructions that an expression takes in the pattern's place.
    pub fn cost(&self, expr: &Expr) -> usize {
        let weight = |part: &Expr| if part.plain_op().is_some_and(Op::is_division) { 3 } else { 1 };
        expr.ops().filter(|part| !self.is_kept(part)).map(weight).sum()
    }
}

struct Cutter {
    editor: Editor,
    facts: Vec<Facts>,
    max_width: u32,
}

/// An expression on its way out of a function.
struct Cutting {
    claim: Claim,
    leaves: Vec<Value>,
    fuel: usize,
}

impl Cutting {
    fn new() -> Self {
        let nothing = Expr::leaf(Head::Poison, 1);
        let claim = Claim {
            vars: Vec::new(),
            left: nothing.clone(),
            right: nothing,
            conditions: Vec::new(),
        };
        Self { claim, leaves: Vec::new(), fuel: MAX_TERMS }
    }
}

impl Cutter {
    fn new(function: &Function, undef: UndefPolicy, max_width: u32) -> Self {
        let editor = Editor::new(function.clone());
        Self { facts: facts::analyze(&editor, &editor.cfg, undef), editor, max_width }
    }

    /// The value as a rule would have it, and its operands.
    fn head(&self, value: Value) -> Option<(Head, &[Value])> {
        let (editor, inst) = (&self.editor, &self.editor[value]);
        let (head, args) = match inst.op {
            Op::ExtractValue(path) => {
                let pair = &editor[inst.args[0]];
                let Op::WithOverflow(kind) = pair.op else { return None };
                (Head::Field(kind, path.indices()[0].into()), &pair.args)
            }
            op if op == Op::Select || (Op::Add..=Op::SExt).contains(&op) => {
                (Head::Op(op, inst.flags), &inst.args)
            }
            _ => return None,
        };
        let fits = |ty: Type| {
            ty.lanes == inst.ty.lanes && ty.int_width().is_some_and(|width| width <= self.max_width)
        };
        let is_plain = fits(inst.ty)
            && args.iter().all(|&arg| fits(editor[arg].ty) && editor[arg].op != Op::Undef);
        (is_plain && !editor.is_pinned(value)).then_some((head, args))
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
            let args = args
                .iter()
                .map(|&arg| self.express(arg, is_inside, cutting))
                .collect::<Option<_>>()?;
            return Some(Expr { head, width, args });
        }
        Some(match cutting.leaves.iter().position(|&leaf| leaf == value) {
            Some(index) => cutting.claim.var(index),
            None => {
                cutting.leaves.push(value);
                cutting.claim.fresh(width, false)
            }
        })
    }

    /// Adds what is known of the leaves.
    fn finish(&self, Cutting { mut claim, leaves, .. }: Cutting, expr: Expr) -> Pattern {
        let mut ranges = Vec::new();
        for (index, leaf) in leaves.into_iter().enumerate() {
            let (facts, var) = (&self.facts[leaf.index()], claim.var(index));
            let all = Facts::unknown(facts.width);
            let bounds = if facts.range.low <= facts.range.high {
                [(Pred::Uge, facts.umin(), all.umin()), (Pred::Ule, facts.umax(), all.umax())]
            } else {
                [(Pred::Sge, facts.smin(), all.smin()), (Pred::Sle, facts.smax(), all.smax())]
                    .map(|(pred, bound, edge)| (pred, bound as u128, edge as u128))
            };
            let tight: Vec<_> =
                bounds.iter().filter(|bound| bound.1 != bound.2 && facts.width > 1).collect();
            claim
                .conditions
                .extend(tight.iter().map(|bound| var.clone().with(Op::ICmp(bound.0), bound.1)));
            ranges.push((!tight.is_empty()).then_some((bounds[0].1, bounds[1].1)));
            claim.vars[index].is_defined = facts.is_well_defined();
            claim.vars[index].is_compare =
                matches!(self.editor[leaf].op, Op::ICmp(_) | Op::FCmp(_));
        }
        (claim.left, claim.right) = (expr.clone(), expr);
        Pattern { claim, ranges, kept: Vec::new(), sink: Sink::Stores }
    }

    /// The members of the cut, but for the root, that something outside reads.
    fn shared(&self, root: Value, cut: &BTreeSet<Value>) -> Vec<Value> {
        let editor = &self.editor;
        let is_inside = |user: &Value| {
            cut.contains(user)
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

    fn pattern(&self, root: Value, cut: &BTreeSet<Value>) -> Option<Pattern> {
        let (editor, shared) = (&self.editor, self.shared(root, cut));
        let (is_inside, mut cutting) = (|value| cut.contains(&value), Cutting::new());
        let expr = self
            .express(root, &is_inside, &mut cutting)
            .filter(|_| cut.len() > 1 && shared.len() <= MAX_KEPT)?;
        let mut kept: Vec<Expr> = shared
            .iter()
            .map(|&value| self.express(value, &is_inside, &mut cutting))
            .collect::<Option<_>>()?;
        kept.sort();
        let tests = |&user: &Value| {
            matches!(editor[user].op, Op::Branch | Op::Select) && editor[user].args[0] == root
        };
        let sink = if expr.width == 1 && editor.users(root).iter().all(tests) {
            Sink::Select
        } else {
            Sink::Stores
        };
        (1..=MAX_VARS).contains(&cutting.leaves.len()).then(|| Pattern {
            kept,
            sink,
            ..self.finish(cutting, expr)
        })
    }

    /// What a function of one block returns, in terms of its parameters, which are the first leaves.
    fn returned(&self) -> Option<Pattern> {
        let (editor, mut cutting) = (&self.editor, Cutting::new());
        let mut effects = editor.insts().filter(|&value| editor.is_pinned(value));
        let end = effects.next().filter(|&end| editor[end].op == Op::Return)?;
        for &param in &editor.params {
            cutting.leaves.push(param);
            cutting.claim.fresh(editor[param].ty.int_width().unwrap_or(1), false);
        }
        let expr = self.express(*editor[end].args.first()?, &|_| true, &mut cutting)?;
        cutting.leaves.iter().all(|leaf| editor.params.contains(leaf)).then_some(())?;
        let mut pattern = self.finish(cutting, expr);
        let is_read =
            |test: &Expr| test.reads(&|var| pattern.claim.left.reads(&|read| read == var));
        pattern.claim.conditions =
            pattern.claim.conditions.iter().filter(|test| is_read(test)).cloned().collect();
        Some(pattern)
    }
}

/// Each pattern as often as it occurs.
pub fn harvest(function: &Function, model: &Model, undef: UndefPolicy) -> Vec<Pattern> {
    let cutter = Cutter::new(function, undef, MAX_WIDTH);
    let pricer = Pricer::new(model, &cutter.editor);
    let roots = cutter
        .editor
        .insts()
        .filter(|&value| cutter.head(value).is_some() && !pricer.is_ephemeral(value));
    let at = |root| {
        cutter.cuts(root).iter().filter_map(|cut| cutter.pattern(root, cut)).collect::<Vec<_>>()
    };
    roots.flat_map(at).collect()
}

/// What `source` returns, and what `target` has in its place. `None` unless both are integer
/// expressions of the same parameters.
pub fn pair(source: &Function, target: &Function, undef: UndefPolicy) -> Option<(Pattern, Expr)> {
    let [left, right] = [source, target]
        .map(|function| Cutter::new(function, undef, Type::MAX_INT_BITS).returned());
    let (left, right) = (left?, right?.claim);
    let widths = |claim: &Claim| {
        claim.vars.iter().map(|var| var.width).chain([claim.left.width]).collect::<Vec<_>>()
    };
    (widths(&left.claim) == widths(&right) && left.claim.left.is_op()).then_some((left, right.left))
}
