//! Moves ops into and out of selects and phis, which both choose one of several values.

use egg::Id;
use smallvec::SmallVec;

use super::Procedures;
use crate::egraph::index::OpSet;
use crate::egraph::node::Ids;
use crate::egraph::{Graph, Kind, Node, Reason};
use crate::ir::{Block, Flags, Op, Type};
use crate::rules::Builtin;

/// An op is copied into at most this many of a phi's predecessors.
const MAX_COPIES: usize = 8;
/// How many of an operand's selects and phis, or of an arm's forms, are tried.
const MAX_FORMS: usize = 3;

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

    fn build(self, graph: &mut Graph, ty: Type, arms: &[Id], reason: Reason) -> Option<Id> {
        match self {
            Self::Condition(condition) => {
                graph.add_op(Op::Select, ty, &[condition, arms[0], arms[1]], reason)
            }
            Self::Join(block) => graph.add(Node::of_kind(Kind::Phi(block), ty, arms, reason)),
        }
    }

    /// Whether the choice commutes with the op: a choice of lanes needs an op that keeps to its lanes.
    fn suits(self, graph: &Graph, op: Op) -> bool {
        !matches!(self, Self::Condition(condition) if graph.ty(condition).is_vector())
            || (op.is_lanewise() && op != Op::Select)
    }

    /// The values that this chooser picks `class` from.
    fn arms_of(self, graph: &Graph, class: Id) -> Option<Ids> {
        choices(graph, class).find(|choice| choice.0 == self).map(|choice| choice.1.into())
    }
}

fn choices(graph: &Graph, class: Id) -> impl Iterator<Item = (Chooser, &[Id])> {
    let ops = graph.data(class).ops;
    let present = ops.includes(OpSet::PHI) || ops.includes(OpSet::of(Kind::Op(Op::Select)));
    present
        .then(|| graph.forms(class))
        .into_iter()
        .flatten()
        .filter_map(|node| Chooser::of(graph, node))
}

/// The arm that may replace a select outright.
pub fn decided_arm(graph: &Graph, select: &Node) -> Option<Id> {
    match graph.int(select.args[0]) {
        Some(holds) => Some(select.args[2 - holds as usize]),
        None => sole_value(graph, &select.args[1..]),
    }
}

/// A class that may replace each of the arms.
pub fn sole_value(graph: &Graph, arms: &[Id]) -> Option<Id> {
    let is_open = |arm: &Id| matches!(graph.literal(*arm), Some(Op::Poison | Op::Undef));
    let mut given = arms.iter().copied().filter(|arm| !is_open(arm));
    let first = given.next()?;
    let sole = given.try_fold(first, |sole, arm| graph.common(sole, arm))?;
    // Undef may become any value, but not poison.
    (graph.facts(sole).not_poison || arms.iter().all(|&arm| graph.literal(arm) != Some(Op::Undef)))
        .then_some(sole)
}

impl Procedures<'_> {
    pub(super) fn move_into_choice(&mut self, graph: &mut Graph, class: Id, node: &Node) {
        let Some(op) = node.op() else { return };
        // A poison condition must make the op poison, as it does the select that replaces it.
        let slots = match op {
            Op::Select | Op::ExtractValue(_) | Op::ExtractElement => 1,
            _ if op.propagates_poison() => node.args.len(),
            _ => 0,
        };
        let mut choosers: SmallVec<[Chooser; 4]> = SmallVec::new();
        for (chooser, arms) in
            node.args[..slots].iter().flat_map(|&arg| choices(graph, arg).take(MAX_FORMS))
        {
            let is_logic = matches!(chooser, Chooser::Condition(_))
                && graph.ty(arms[0]).is_bool()
                && arms.iter().any(|&arm| graph.int(arm).is_some());
            if !choosers.contains(&chooser)
                && chooser.suits(graph, op)
                && arms.len() <= MAX_COPIES
                && !is_logic
            {
                choosers.push(chooser);
            }
        }
        for chooser in choosers {
            let split: SmallVec<[Option<Ids>; 3]> =
                node.args.iter().map(|&arg| chooser.arms_of(graph, arg)).collect();
            // Both copies would give lanes to the result, each from its own read.
            let repeats_undef = matches!(chooser, Chooser::Condition(it) if graph.ty(it).is_vector())
                && node.args.iter().any(|&arg| !graph.facts(arg).not_undef);
            if repeats_undef || !self.is_promising(graph, class, node, chooser, &split) {
                continue;
            }
            let rule =
                if let Chooser::Join(_) = chooser { Builtin::IntoPhi } else { Builtin::IntoSelect };
            self.offer(graph, class, rule, |graph, reason| {
                let copy = |arm: usize| {
                    let args = node
                        .args
                        .iter()
                        .zip(&split)
                        .map(|(&arg, arms)| arms.as_ref().map_or(arg, |arms| arms[arm]));
                    graph.add(node.with_args(args.collect(), reason))
                };
                let copies =
                    (0..split.iter().flatten().next()?.len()).map(copy).collect::<Option<Ids>>()?;
                chooser.build(graph, node.ty, &copies, reason)
            });
        }
    }

    /// Copying an op pays only if copies fold, so most are not made at all.
    fn is_promising(
        &self,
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
            return self.is_input(graph, class) || has_constant;
        };
        if !whole.all(|arg| graph.cfg().strictly_dominates(graph.data(arg).home, block)) {
            return false;
        }
        let computed = arms().filter(|&arm| graph.oldest(arm).op().is_some()).count();
        let is_address = matches!(node.op(), Some(Op::Gep(_)));
        (has_constant && !is_address)
            || (self.is_input(graph, class) && 2 * computed >= arms().count())
    }

    pub(super) fn move_out_of_choice(&mut self, graph: &mut Graph, class: Id, node: &Node) {
        let Some((chooser, arms)) = Chooser::of(graph, node) else { return };
        let rule =
            if let Chooser::Join(_) = chooser { Builtin::OutOfPhi } else { Builtin::OutOfSelect };
        if node.reason == Reason::Builtin(Builtin::IntoPhi) {
            return;
        }
        let Some(&leader) = arms.iter().find(|&&arm| graph.literal(arm).is_none()) else { return };
        let is_movable = |form: &&Node| {
            form.op().is_some_and(|op| !op.is_constant() && chooser.suits(graph, op))
        };
        let models: SmallVec<[Node; MAX_FORMS]> =
            graph.forms(leader).filter(is_movable).take(MAX_FORMS).cloned().collect();
        for model in &models {
            self.offer(graph, class, rule, |graph, reason| {
                factor(graph, chooser, arms, model, reason)
            });
        }
    }
}

/// `model`'s op, on a choice of the operands that it has in each arm.
fn factor(
    graph: &mut Graph,
    chooser: Chooser,
    arms: &[Id],
    model: &Node,
    reason: Reason,
) -> Option<Id> {
    let mut flags = model.flags;
    let mut rows: SmallVec<[Ids; 4]> = SmallVec::new();
    for &arm in arms {
        let (row, row_flags) =
            like_form(graph, arm, model).or_else(|| padded(graph, arm, model))?;
        flags &= row_flags;
        rows.push(row);
    }
    let columns: SmallVec<[Ids; 3]> =
        (0..model.args.len()).map(|slot| rows.iter().map(|row| row[slot]).collect()).collect();
    let shared = |column: &Ids| {
        let same = column.iter().all(|&class| graph.find(class) == graph.find(column[0]));
        same && !matches!(chooser, Chooser::Join(block) if !graph.cfg().strictly_dominates(graph.data(column[0]).home, block))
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
        args[slot] = chooser.build(graph, graph.ty(args[slot]), &columns[slot], reason)?;
    }
    graph.add(Node { flags, ..model.with_args(args, reason) })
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

/// An arm that lacks the op, written as if it had it: a constant as an extension of a constant.
fn padded(graph: &mut Graph, arm: Id, model: &Node) -> Option<(Ids, Flags)> {
    use crate::ir::eval::{mask, signed};
    let value = graph.literal(arm)?.as_int()?;
    let narrow = graph.ty(*model.args.first()?);
    let (bits, width) = (narrow.int_width()?, model.ty.lane_bits());
    let fits = match model.op()? {
        Op::ZExt => value <= mask(bits),
        Op::SExt => signed(value, bits) == signed(value, width),
        _ => false,
    };
    fits.then(|| {
        (Ids::from_slice(&[graph.constant(Op::int(value & mask(bits)), narrow)]), Flags::NONE)
    })
}
