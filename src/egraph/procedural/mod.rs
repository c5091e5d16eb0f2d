//! The rules on classes that are code, because each stands for patterns over every op or every arity.
//! This file decides which of them a node meets.

mod address;
mod aggregate;
mod arms;
mod bits;
mod chain;
mod choice;
mod floats;
mod joined_loads;
mod lanes;
mod load;
mod loaded_bytes;
mod logic;
mod masks;
mod phi;
mod polynomial;
mod reductions;
mod rewriter;
mod threshold;
mod truth_table;

use egg::Id;
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use self::polynomial::NormalForms;
use self::rewriter::Rewriter;
use super::assumptions::Assumptions;
use super::context::Context;
use super::dirty_set::DirtySet;
use super::value_tracking::Query;
use super::{Graph, Kind, Node, undefined};
use crate::ir::{Flags, Op};
use crate::rules::Builtin;

pub use aggregate::add_fields;
pub use phi::selects_as_phis;

pub struct Procedures<'a> {
    cx: Context<'a>,
    /// The costly rules that have run on a node, and would give the same result again.
    tried: FxHashSet<(u8, Node)>,
    normal_forms: NormalForms,
}

impl<'a> Procedures<'a> {
    pub fn new(cx: Context<'a>) -> Self {
        Self { cx, tried: FxHashSet::default(), normal_forms: NormalForms::default() }
    }

    pub fn apply(&mut self, graph: &mut Graph, class: Id, dirty: &DirtySet, may_grow: bool) {
        graph.log_subject(None);
        let rewriter = &mut Rewriter { graph, index: self.cx.index, class };
        if let Some(value) = rewriter.graph.number(class) {
            let constant = |graph: &mut Graph| Some(graph.constant(value, graph.ty(class)));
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
                Kind::Recurrence(_) => {
                    drop_flags(rewriter, node);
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
        drop_flags(rewriter, node);
        if op.is_lanewise() {
            rewriter.apply(Builtin::UndefOperand, |graph| undefined::fill_operands(graph, node));
        }
        if polynomial::is_candidate(rewriter.graph, op, node)
            && self.is_first_try(Builtin::Polynomial, node)
        {
            let (forms, class) = (&mut self.normal_forms, rewriter.class);
            rewriter.apply(Builtin::Polynomial, |graph| forms.simplify(graph, class, node));
        }
        if matches!(op, Op::And | Op::Or | Op::Xor) || op.is_min_max() {
            rewriter.apply(Builtin::Chain, |graph| chain::simplify(graph, op, node));
        }
        if node.ty.is_bool() && node.iteration == 0 && self.is_first_try(Builtin::TruthTable, node)
        {
            rewriter.apply(Builtin::TruthTable, |graph| truth_table::simplify(graph, node));
        }
        if op == Op::Sub && node.iteration == 0 {
            rewriter.apply(Builtin::Polynomial, |graph| polynomial::negated_twin(graph, node));
        }
        if op == Op::Select && node.ty.is_vector() {
            rewriter.apply(Builtin::MaskSelect, |graph| masks::blend(graph, node));
        }
        if matches!(op, Op::Or | Op::Xor | Op::Add) {
            rewriter.apply(Builtin::MaskSelect, |graph| masks::select(graph, node));
        }
        if node.ty.is_vector() || node.args.iter().any(|&arg| rewriter.graph.ty(arg).is_vector()) {
            lanes::simplify(rewriter, op, node, cx.fuel.depth);
        }
        if node
            .args
            .iter()
            .any(|&arg| rewriter.graph.data(arg).ops.intersects(reductions::operands()))
            || op == Op::ExtractElement
            || op.reduced().is_some()
        {
            rewriter.apply(Builtin::Reduce, |graph| reductions::simplify(graph, op, node));
        }
        if matches!(op, Op::FCmp(_) | Op::ICmp(_)) && node.detours == 0 {
            rewriter.apply(Builtin::Threshold, |graph| threshold::simplify(graph, op, node));
        }
        address::simplify(rewriter, op, node);
        joined_loads::simplify(rewriter, cx, op, node);
        match op {
            Op::ICmp(pred) => rewriter.apply(Builtin::DecidedCompare, |graph| {
                let query = Query { graph, assumed: &Assumptions::default() };
                let holds = query.decide(pred, node.args[0], node.args[1]);
                let holds = holds.or_else(|| address::compare_slots(graph, cx, pred, node))?;
                Some(graph.integer(holds.into(), node.ty))
            }),
            Op::ExtractValue(_) | Op::InsertValue(_) | Op::ExtractElement | Op::InsertElement => {
                rewriter.apply(Builtin::Aggregate, |graph| aggregate::simplify(graph, node));
            }
            Op::Shuffle(_) => {
                rewriter.apply(Builtin::LoadLanes, |graph| load::lanes(graph, cx, node))
            }
            Op::Bitcast => rewriter
                .apply(Builtin::Bitcast, |graph| masks::bitcast(graph, node.args[0], node.ty)),
            Op::FAdd | Op::FSub | Op::FMul | Op::FDiv => {
                rewriter
                    .apply(Builtin::FloatSigns, |graph| floats::without_negations(graph, op, node));
                if op == Op::FDiv {
                    rewriter.apply(Builtin::Reciprocal, |graph| floats::reciprocal(graph, node));
                }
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

fn drop_flags(rewriter: &mut Rewriter, node: &Node) {
    if !node.flags.is_empty() {
        let bare = Node { flags: Flags::NONE, ..node.clone() };
        rewriter.apply(Builtin::DropFlags, |graph| graph.egraph.lookup(bare));
    }
}
