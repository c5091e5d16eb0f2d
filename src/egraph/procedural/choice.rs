//! `into-select`, `out-of-select` and their twins for phis: moves an op through a *choice*, which
//! is a select or a phi.
//!
//! ```text
//! (select c, x, 2) + 1         =>  select c, (x + 1), 3
//! phi [x + a, A], [y + a, B]   =>  (phi [x, A], [y, B]) + a
//! ```

use egg::Id;
use smallvec::SmallVec;

use super::rewriter::Rewriter;
use crate::egraph::assumptions::Assumptions;
use crate::egraph::index::OpSet;
use crate::egraph::node::Ids;
use crate::egraph::value_tracking::Query;
use crate::egraph::{Graph, Kind, Node, Reason};
use crate::ir::eval::mask;
use crate::ir::{Block, Flags, Limit, Op, Type, fold};
use crate::rules::Builtin;

/// Into how many of a phi's predecessors an op may be copied. More copies cannot pay.
const COPIES: Limit = Limit::new("copies-into-a-phi", 8);
/// How many of an operand's choices, or of an arm's forms, are tried. Each adds a copy of the op.
const FORMS: Limit = Limit::new("forms-of-a-choice", 3);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Chooser {
    Condition(Id),
    Join(Block),
}

impl Chooser {
    /// What chooses, and the values that it chooses from.
    fn of<'n>(graph: &Graph, node: &'n Node) -> Option<(Self, &'n [Id])> {
        match node.kind {
            Kind::Op(Op::Select) => {
                Some((Self::Condition(graph.find(node.args[0])), &node.args[1..]))
            }
            Kind::Phi(block) => Some((Self::Join(block), &node.args)),
            _ => None,
        }
    }

    fn build(self, graph: &mut Graph, ty: Type, arms: &[Id]) -> Option<Id> {
        match self {
            Self::Condition(condition) => graph.add_select(condition, arms[0], arms[1]),
            Self::Join(block) => graph.add(Node::of_kind(Kind::Phi(block), ty, arms)),
        }
    }

    /// Whether the choice commutes with the op: a choice of lanes needs an op that keeps to its lanes.
    fn suits(self, graph: &Graph, node: &Node) -> bool {
        !matches!(self, Self::Condition(condition) if graph.ty(condition).is_vector())
            || (graph.keeps_lanes(node) && !node.is(Op::Select))
    }

    /// The values that this chooser picks `class` from.
    fn arms_of(self, graph: &Graph, class: Id) -> Option<Ids> {
        choices(graph, class).find(|choice| choice.0 == self).map(|choice| choice.1.into())
    }
}

fn choices(graph: &Graph, class: Id) -> impl Iterator<Item = (Chooser, &[Id])> {
    let present = graph.data(class).ops.intersects(OpSet::PHI | OpSet::of(Kind::Op(Op::Select)));
    let forms = present.then(|| graph.forms(class)).into_iter().flatten();
    forms.filter_map(|node| Chooser::of(graph, node))
}

/// The arm that may replace a select outright, or the shuffle if each lane's arm is known.
pub fn decided_arm(graph: &mut Graph, select: &Node) -> Option<Id> {
    let &[condition, yes, no] = &select.args[..] else { return None };
    if let Some(holds) = graph.int(condition) {
        return Some(select.args[2 - holds as usize]);
    }
    if let Some(Op::Vector(lanes)) = graph.literal(condition) {
        let place = |(at, lane): (u32, &Op)| {
            Some(at + (1 - lane.as_int()? as u32) * select.ty.lane_count())
        };
        let places: Vec<_> =
            (0..).zip(lanes).map(|lane| place(lane).map(Some)).collect::<Option<_>>()?;
        return graph.add_op(Op::shuffle(&places), select.ty, &[yes, no]);
    }
    // An undef arm may be the other one, if that is poison only where the condition is.
    let query = Query { graph, assumed: &Assumptions::default() };
    let covers = |&(open, other): &(Id, Id)| {
        graph.literal(open) == Some(Op::Undef) && query.poison_implies(other, condition)
    };
    sole_value(graph, &[yes, no])
        .or_else(|| [(yes, no), (no, yes)].into_iter().find(covers).map(|it| it.1))
}

/// A class that may replace each of the arms.
pub fn sole_value(graph: &Graph, arms: &[Id]) -> Option<Id> {
    let is_open = |arm: &Id| matches!(graph.literal(*arm), Some(Op::Poison | Op::Undef));
    let mut given = arms.iter().copied().filter(|arm| !is_open(arm));
    let Some(first) = given.next() else {
        return arms.iter().copied().max_by_key(|&arm| graph.literal(arm) == Some(Op::Undef));
    };
    let sole = given.try_fold(first, |sole, arm| graph.common(sole, arm))?;
    // Undef may become any value, but not poison.
    (graph.facts(sole).not_poison || arms.iter().all(|&arm| graph.literal(arm) != Some(Op::Undef)))
        .then_some(sole)
}

pub fn move_into(rewriter: &mut Rewriter, node: &Node) {
    let (Some(op), graph) = (node.op(), &*rewriter.graph) else { return };
    // A poison condition must make the op poison, as it does the select that replaces it.
    let slots = match op {
        Op::Select | Op::ExtractValue(_) | Op::ExtractElement => 1,
        _ if op.propagates_poison() || op == Op::Bitcast => node.args.len(),
        _ => 0,
    };
    let mut choosers: SmallVec<[Chooser; 4]> = SmallVec::new();
    let candidates = node.args[..slots].iter().flat_map(|&arg| FORMS.take(choices(graph, arg)));
    for (chooser, arms) in candidates {
        let is_logic = matches!(chooser, Chooser::Condition(_))
            && graph.ty(arms[0]).is_bool()
            && arms.iter().any(|&arm| graph.int(arm).is_some());
        if !choosers.contains(&chooser)
            && chooser.suits(graph, node)
            && !is_logic
            && COPIES.allows(arms.len())
        {
            choosers.push(chooser);
        }
    }
    for chooser in choosers {
        let graph = &*rewriter.graph;
        let split: SmallVec<[Option<Ids>; 3]> =
            node.args.iter().map(|&arg| chooser.arms_of(graph, arg)).collect();
        // Under a vector condition both copies give lanes to the result, so an operand is read twice.
        let repeats_undef = matches!(chooser, Chooser::Condition(it) if graph.ty(it).is_vector())
            && node.args.iter().any(|&arg| !graph.facts(arg).not_undef);
        if repeats_undef || !is_promising(graph, rewriter.class, node, chooser, &split) {
            continue;
        }
        let rule =
            if let Chooser::Join(_) = chooser { Builtin::IntoPhi } else { Builtin::IntoSelect };
        rewriter.apply(rule, |graph| {
            let copy = |arm: usize| {
                let operand =
                    |(&arg, arms): (_, &Option<Ids>)| arms.as_ref().map_or(arg, |it| it[arm]);
                graph.add(node.with_args(node.args.iter().zip(&split).map(operand).collect()))
            };
            let copies =
                (0..split.iter().flatten().next()?.len()).map(copy).collect::<Option<Ids>>()?;
            chooser.build(graph, node.ty, &copies)
        });
    }
}

/// Copying an op pays only if copies fold, so most are not made at all.
fn is_promising(
    graph: &Graph,
    class: Id,
    node: &Node,
    chooser: Chooser,
    split: &[Option<Ids>],
) -> bool {
    let mut whole =
        node.args.iter().zip(split).filter(|entry| entry.1.is_none()).map(|entry| *entry.0);
    let arms = || split.iter().flatten().flatten().copied();
    let has_constant = arms().any(|arm| graph.literal(arm).is_some());
    let Chooser::Join(block) = chooser else {
        return graph.is_input(class) || has_constant;
    };
    if !whole.all(|arg| graph.is_available_above(arg, block)) {
        return false;
    }
    let computed = arms().filter(|&arm| graph.oldest(arm).op().is_some()).count();
    let is_address = matches!(node.op(), Some(Op::Gep(_)));
    (has_constant && !is_address) || (graph.is_input(class) && 2 * computed >= arms().count())
}

pub fn move_out(rewriter: &mut Rewriter, node: &Node) {
    let graph = &*rewriter.graph;
    let Some((chooser, arms)) = Chooser::of(graph, node) else { return };
    let rule =
        if let Chooser::Join(_) = chooser { Builtin::OutOfPhi } else { Builtin::OutOfSelect };
    if node.reason == Reason::Builtin(Builtin::IntoPhi) {
        return;
    }
    let Some(&leader) = arms.iter().find(|&&arm| graph.literal(arm).is_none()) else { return };
    let is_movable =
        |form: &&Node| form.op().is_some_and(|op| !op.is_constant() && chooser.suits(graph, form));
    let models: SmallVec<[Node; FORMS.most]> =
        FORMS.take(graph.forms(leader).filter(is_movable)).cloned().collect();
    for model in &models {
        rewriter.apply(rule, |graph| factor(graph, chooser, arms, model));
    }
}

/// If each arm has the op of `model`, builds that op once, on choices of the operands that differ.
fn factor(graph: &mut Graph, chooser: Chooser, arms: &[Id], model: &Node) -> Option<Id> {
    let mut flags = model.flags;
    let mut rows: SmallVec<[Ids; 4]> = SmallVec::new();
    for &arm in arms {
        let (row, row_flags) =
            like_form(graph, arm, model).or_else(|| padded(graph, chooser, arm, model))?;
        flags &= row_flags;
        rows.push(row);
    }
    let columns: SmallVec<[Ids; 3]> =
        (0..model.args.len()).map(|slot| rows.iter().map(|row| row[slot]).collect()).collect();
    let shared = |column: &Ids| {
        let same = column.iter().all(|&class| graph.find(class) == graph.find(column[0]));
        same && !matches!(chooser, Chooser::Join(block) if !graph.is_available_above(column[0], block))
    };
    let differing: SmallVec<[usize; 3]> =
        (0..columns.len()).filter(|&slot| !shared(&columns[slot])).collect();
    let repeats_undef = matches!(chooser, Chooser::Condition(condition) if !graph.facts(condition).not_undef)
        && differing.len() > 1;
    // A lane's number must stay a constant to be cheap.
    let moves_lane = matches!(model.op(), Some(Op::ExtractElement | Op::InsertElement))
        && differing.contains(&(columns.len() - 1));
    if differing.len() > 2 || repeats_undef || moves_lane {
        return None;
    }
    let mut args: Ids = columns.iter().map(|column| column[0]).collect();
    for slot in differing {
        args[slot] = chooser.build(graph, graph.ty(args[slot]), &columns[slot])?;
    }
    graph.add(Node { flags, ..model.with_args(args) })
}

/// The operands and flags of the arm's form that has the model's op and the most of its operands.
fn like_form(graph: &Graph, arm: Id, model: &Node) -> Option<(Ids, Flags)> {
    let op = model.op()?;
    let orders = |form: &Node| {
        let swapped = op
            .is_commutative()
            .then(|| (Ids::from_slice(&[form.args[1], form.args[0]]), form.flags));
        swapped.into_iter().chain([(form.args.clone(), form.flags)])
    };
    let same_types = |row: &(Ids, Flags)| {
        row.0.iter().zip(&model.args).all(|(&a, &b)| graph.ty(a) == graph.ty(b))
    };
    let in_common = |row: &(Ids, Flags)| {
        row.0.iter().zip(&model.args).filter(|&(&a, &b)| graph.find(a) == graph.find(b)).count()
    };
    graph.forms_of(arm, op).flat_map(orders).filter(same_types).max_by_key(in_common)
}

/// Writes a constant arm as the model's op on a constant: one that a cast takes to it, or one next to
/// the bound that the condition compares the model's operand with, which makes a minimum or a maximum.
fn padded(graph: &mut Graph, chooser: Chooser, arm: Id, model: &Node) -> Option<(Ids, Flags)> {
    let (value, op, &first) = (graph.literal(arm)?, model.op()?, model.args.first()?);
    let (inner, is_big_endian) = (graph.ty(first), graph.traits.big_endian);
    let slot = usize::from(op == Op::Sub && graph.literal(first).is_some());
    let bound = |test: &Node| {
        let side = test.args.iter().position(|&it| graph.find(it) == graph.find(model.args[slot]));
        graph
            .literal(test.args[1 - side.filter(|_| matches!(test.op(), Some(Op::ICmp(_))))?])?
            .as_int()
    };
    let guesses: SmallVec<[Op; 3]> = match (op, chooser) {
        (Op::ZExt | Op::SExt, _) => {
            fold::fold(Op::Trunc, Flags::NONE, &[value], model.ty, inner).into_iter().collect()
        }
        (Op::Bitcast, _) if inner.lanes == model.ty.lanes => {
            let constant = fold::bitcast(value, model.ty, inner, is_big_endian)?;
            return Some((Ids::from_slice(&[graph.constant(constant, inner)]), Flags::NONE));
        }
        (_, Chooser::Condition(condition)) => {
            let bound = bound(graph.oldest(condition))?;
            let near = |by: u128| Op::int(bound.wrapping_add(by) & mask(inner.lane_bits()));
            [0, 1, u128::MAX].map(near).into()
        }
        _ => return None,
    };
    let gives_value = |&guess: &Op| {
        let operand =
            |(at, &arg): (usize, &Id)| if at == slot { Some(guess) } else { graph.literal(arg) };
        let args =
            model.args.iter().enumerate().map(operand).collect::<Option<SmallVec<[Op; 3]>>>();
        args.and_then(|args| fold::fold(op, Flags::NONE, &args, inner, model.ty)) == Some(value)
    };
    let (guess, mut row) = (guesses.into_iter().find(gives_value)?, model.args.clone());
    row[slot] = graph.constant(guess, inner);
    Some((row, Flags::NONE))
}
