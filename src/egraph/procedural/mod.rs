//! The rules on classes that are code, because each stands for patterns over every op or every arity.
//! This file decides which of them a node meets.

mod address;
mod aggregate;
mod arms;
mod bits;
mod choice;
mod joined_loads;
mod load;
mod loaded_bytes;
mod logic;
mod phi;
mod rewriter;

use egg::Id;
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use self::rewriter::Rewriter;
use super::assumptions::Assumptions;
use super::context::Context;
use super::dirty_set::DirtySet;
use super::value_tracking::Query;
use super::{Graph, Kind, Node};
use crate::ir::{Flags, Op};
use crate::rules::Builtin;

pub use aggregate::add_fields;
pub use phi::selects_as_phis;

pub struct Procedures<'a> {
    cx: Context<'a>,
    /// The costly rules that have run on a node, and would give the same result again.
    tried: FxHashSet<(u8, Node)>,
}

impl<'a> Procedures<'a> {
    pub fn new(cx: Context<'a>) -> Self {
        Self { cx, tried: FxHashSet::default() }
    }

    pub fn apply(&mut self, graph: &mut Graph, class: Id, dirty: &DirtySet, may_grow: bool) {
        graph.log_subject(None);
        let rewriter = &mut Rewriter { graph, index: self.cx.index, class };
        if let Some(value) = rewriter.graph.int(class) {
            let constant = |graph: &mut Graph| Some(graph.integer(value, graph.ty(class)));
            return rewriter.apply(Builtin::KnownValue, constant);
        }
        let nodes: SmallVec<[Node; 2]> = dirty.nodes(rewriter.graph, class).cloned().collect();
        for node in &nodes {
            rewriter.graph.log_subject(Some(node));
            rewriter.graph.detours = node.detours;
            match node.kind {
                Kind::Op(op) if !op.is_constant() => self.simplify(rewriter, op, node),
                Kind::Phi(block) => phi::simplify(rewriter, self.cx, block, node),
                Kind::Leaf(_) => {
                    load::simplify(rewriter, self.cx, node);
                    continue;
                }
                _ => continue,
            }
            if may_grow && node.detours < rewriter.graph.max_detours {
                rewriter.graph.detours = node.detours + 1;
                choice::move_into(rewriter, node);
                choice::move_out(rewriter, node);
            }
        }
    }

    fn is_first_try(&mut self, rule: Builtin, node: &Node) -> bool {
        self.tried.insert((rule as u8, node.clone()))
    }

    fn simplify(&mut self, rewriter: &mut Rewriter, op: Op, node: &Node) {
        let cx = self.cx;
        if !node.flags.is_empty() {
            let bare = Node { flags: Flags::NONE, ..node.clone() };
            rewriter.apply(Builtin::DropFlags, |graph| graph.egraph.lookup(bare));
        }
        address::simplify(rewriter, op, node);
        joined_loads::simplify(rewriter, cx, op, node);
        match op {
            Op::ICmp(pred) => rewriter.apply(Builtin::DecidedCompare, |graph| {
                let query = Query { graph, assumed: &Assumptions::default() };
                let holds = query.decide(pred, node.args[0], node.args[1])?;
                Some(graph.integer(holds.into(), node.ty))
            }),
            Op::ExtractValue(_) | Op::InsertValue(_) | Op::ExtractElement | Op::InsertElement => {
                rewriter.apply(Builtin::Aggregate, |graph| aggregate::simplify(graph, node));
            }
            Op::Shuffle(_) => {
                rewriter.apply(Builtin::LoadLanes, |graph| load::lanes(graph, cx, node))
            }
            Op::Select => self.simplify_select(rewriter, node),
            Op::And | Op::Or if node.ty.is_bool() => {
                rewriter.apply(Builtin::RangeLogic, |graph| logic::combine_ranges(graph, node));
                rewriter.apply(Builtin::Specialize, |graph| arms::of_logic(graph, cx, node));
            }
            Op::And | Op::Or | Op::Trunc | Op::Shl | Op::LShr
                if !node.ty.is_bool() && self.is_first_try(Builtin::DemandedBits, node) =>
            {
                rewriter.apply(Builtin::DemandedBits, |graph| {
                    bits::simplify(graph, node, cx.fuel.depth)
                });
            }
            _ => {}
        }
    }

    fn simplify_select(&mut self, rewriter: &mut Rewriter, node: &Node) {
        let (cx, class) = (self.cx, rewriter.class);
        rewriter.apply(Builtin::KnownValue, |graph| choice::decided_arm(graph, node));
        if node.ty.is_bool() {
            rewriter.apply(Builtin::RangeLogic, |graph| logic::combine_ranges(graph, node));
        }
        // The rules below read the condition again, or assume it.
        if !rewriter.graph.facts(node.args[0]).not_undef {
            return;
        }
        if node.ty.is_aggregate() {
            rewriter.apply(Builtin::Aggregate, |graph| aggregate::select_by_field(graph, node));
        }
        if cx.fuel.revisits_selects
            || (node.detours == 0 && self.is_first_try(Builtin::Specialize, node))
        {
            rewriter.apply(Builtin::Specialize, |graph| arms::of_select(graph, cx, node));
            if rewriter.graph.is_input(class) && self.is_first_try(Builtin::SelectTree, node) {
                rewriter.apply(Builtin::SelectTree, |graph| logic::select_trees(graph, cx, class));
            }
        }
    }
}
