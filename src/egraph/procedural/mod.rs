//! The rules on classes that are code: each stands for patterns over every op or every arity.

mod aggregate;
mod bits;
mod choice;
mod logic;
mod phi;

use egg::Id;
use rustc_hash::FxHashSet;

use super::assumptions::Assumptions;
use super::knowledge::Knowledge;
use super::news::News;
use super::specialize::Specializer;
use super::{Fuel, Graph, Kind, Node, Reason, RuleIndex};
use crate::ir::{Editor, Flags, Op};
use crate::rules::Builtin;

pub use aggregate::add_fields;
pub use phi::selects_as_phis;

pub struct Procedures<'a> {
    editor: &'a Editor,
    classes: &'a [Option<Id>],
    index: &'a RuleIndex,
    depth: u32,
    revisits_selects: bool,
    /// Nodes with a smaller id are the input's.
    input_size: usize,
    /// What has been tried and would give the same again.
    tried: FxHashSet<(u8, Node)>,
}

impl<'a> Procedures<'a> {
    pub fn new(
        editor: &'a Editor,
        classes: &'a [Option<Id>],
        index: &'a RuleIndex,
        Fuel { depth, revisits_selects, .. }: Fuel,
        input_size: usize,
    ) -> Self {
        Self {
            editor,
            classes,
            index,
            depth,
            revisits_selects,
            input_size,
            tried: FxHashSet::default(),
        }
    }

    pub fn apply(&mut self, graph: &mut Graph, class: Id, news: &News, may_grow: bool) {
        graph.log_subject(None);
        if let Some(value) = graph.int(class) {
            return self.offer(graph, class, Builtin::KnownValue, |graph, _| {
                Some(graph.constant(Op::int(value), graph.ty(class)))
            });
        }
        let nodes: smallvec::SmallVec<[Node; 2]> =
            graph.nodes(class).filter(|node| news.concern(graph, node)).cloned().collect();
        for node in &nodes {
            graph.log_subject(Some(node));
            graph.now.detours = node.age.detours;
            match node.kind {
                Kind::Op(op) if !op.is_constant() => self.simplify(graph, class, op, node),
                Kind::Phi(block) => self.simplify_phi(graph, class, block, node),
                _ => continue,
            }
            if may_grow && node.age.detours < graph.max_detours {
                graph.now.detours = node.age.detours + 1;
                self.move_into_choice(graph, class, node);
                self.move_out_of_choice(graph, class, node);
            }
        }
    }

    /// Adds an edge to what `build` makes, unless the rule is switched off.
    fn offer<R: IntoIterator<Item = Id>>(
        &self,
        graph: &mut Graph,
        class: Id,
        rule: Builtin,
        build: impl FnOnce(&mut Graph, Reason) -> R,
    ) {
        if self.index.allows(rule) {
            let (reason, outset, mut matches) = (Reason::Builtin(rule), graph.outset(), 0);
            for replacement in build(graph, reason) {
                graph.refine(class, replacement, reason);
                if outset.is_some() && graph.find(class) != graph.find(replacement) {
                    graph.log_step(outset, reason, [class, replacement], &[], false);
                    matches += 1;
                }
            }
            graph.log_work(outset, reason, matches);
        }
    }

    fn is_input(&self, graph: &Graph, class: Id) -> bool {
        usize::from(graph.data(class).oldest) < self.input_size
    }

    fn is_first_try(&mut self, rule: Builtin, node: &Node) -> bool {
        self.tried.insert((rule as u8, node.clone()))
    }

    fn simplify(&mut self, graph: &mut Graph, class: Id, op: Op, node: &Node) {
        if !node.flags.is_empty() {
            self.offer(graph, class, Builtin::DropFlags, |graph, _| {
                graph.egraph.lookup(Node { flags: Flags::NONE, ..node.clone() })
            });
        }
        match op {
            Op::ICmp(pred) => self.offer(graph, class, Builtin::DecidedCompare, |graph, _| {
                let holds = Knowledge { graph, assumed: &Assumptions::default() }.decide(
                    pred,
                    node.args[0],
                    node.args[1],
                )?;
                Some(graph.constant(Op::int(holds.into()), node.ty))
            }),
            Op::Gep(_) => self.offer(graph, class, Builtin::Address, |graph, reason| {
                aggregate::address(graph, node, reason)
            }),
            Op::ExtractValue(_) | Op::InsertValue(_) | Op::ExtractElement | Op::InsertElement => {
                self.offer(graph, class, Builtin::Aggregate, |graph, reason| {
                    aggregate::simplify(graph, node, reason)
                });
            }
            Op::Select => self.simplify_select(graph, class, node),
            Op::And | Op::Or if node.ty.is_bool() => self.simplify_logic(graph, class, op, node),
            _ => {}
        }
        if matches!(op, Op::And | Op::Or | Op::Trunc | Op::Shl | Op::LShr)
            && !node.ty.is_bool()
            && self.is_first_try(Builtin::DemandedBits, node)
        {
            self.offer(graph, class, Builtin::DemandedBits, |graph, reason| {
                bits::simplify(graph, node, self.depth, reason)
            });
        }
    }

    fn simplify_select(&mut self, graph: &mut Graph, class: Id, node: &Node) {
        let [condition, yes, no] = [node.args[0], node.args[1], node.args[2]];
        self.offer(graph, class, Builtin::KnownValue, |graph, _| choice::decided_arm(graph, node));
        if node.ty.is_bool() {
            self.offer(graph, class, Builtin::RangeLogic, |graph, reason| {
                logic::combine_ranges(graph, node, reason)
            });
        }
        if !graph.facts(condition).not_undef {
            return;
        }
        if node.ty.is_aggregate() {
            self.offer(graph, class, Builtin::Aggregate, |graph, reason| {
                aggregate::select_by_field(graph, node, reason)
            });
        }
        let is_due = self.revisits_selects
            || (node.age.detours == 0 && self.is_first_try(Builtin::Specialize, node));
        if !is_due {
            return;
        }
        self.offer(graph, class, Builtin::Specialize, |graph, reason| {
            let mut specializer = Specializer::new(graph, self.index, Builtin::Specialize);
            let (mut results, mut arms) = (Vec::new(), [yes, no]);
            for (side, chosen, other) in [(0, yes, no), (1, no, yes)] {
                let known = Knowledge { graph: specializer.graph, assumed: &specializer.assumed };
                let informs = |arm| specializer.may_inform(condition, arm);
                // If an arm is right where the other is chosen, and is no more poisonous there, it is enough.
                let may_suffice = (informs(other)
                    || informs(chosen) && known.graph.int(other).is_some())
                    && known.facts(other).not_undef
                    && (known.poison_implies(other, condition)
                        || known.poison_implies(other, chosen));
                if !informs(chosen) && !may_suffice {
                    continue;
                }
                specializer.assuming(condition, side == 0, |specializer| {
                    arms[side] = specializer.specialize(chosen, self.depth);
                    if may_suffice && specializer.are_equal(chosen, other, self.depth) {
                        results.push(other);
                    }
                });
            }
            for [first, second] in [arms, [arms[0], no], [yes, arms[1]]] {
                if [first, second].map(|arm| graph.find(arm))
                    != [yes, no].map(|arm| graph.find(arm))
                {
                    results.extend(
                        graph.add(node.with_args([condition, first, second][..].into(), reason)),
                    );
                }
            }
            results
        });
        if self.is_input(graph, class) && self.is_first_try(Builtin::SelectTree, node) {
            self.offer(graph, class, Builtin::SelectTree, |graph, reason| {
                logic::select_trees(graph, class, self.index, self.depth, reason)
            });
        }
    }

    /// One side of a boolean `and` matters only where the other is true; of an `or`, false.
    fn simplify_logic(&mut self, graph: &mut Graph, class: Id, op: Op, node: &Node) {
        self.offer(graph, class, Builtin::RangeLogic, |graph, reason| {
            logic::combine_ranges(graph, node, reason)
        });
        self.offer(graph, class, Builtin::Specialize, |graph, reason| {
            let mut specializer = Specializer::new(graph, self.index, Builtin::Specialize);
            let mut results = Vec::new();
            for (kept, other) in [(node.args[0], node.args[1]), (node.args[1], node.args[0])] {
                let simpler = specializer.given(kept, op == Op::And, other, self.depth);
                let graph = &mut *specializer.graph;
                if simpler != graph.find(other) {
                    // A select, since the new side may be poison where it does not matter.
                    let settled = graph.constant(Op::int((op == Op::Or).into()), node.ty);
                    let args = if op == Op::And {
                        [kept, simpler, settled]
                    } else {
                        [kept, settled, simpler]
                    };
                    results.extend(graph.add_op(Op::Select, node.ty, &args, reason));
                }
            }
            results
        });
    }
}
