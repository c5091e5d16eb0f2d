//! Simplifies phis by the conditions on their incoming edges.
//!
//! After `br (x == 0)`, `phi [0, if true], [x, if false]` is offered `x`, which is right on both edges.

use egg::Id;
use rustc_hash::FxHashMap;

use super::context::Context;
use super::node::Ids;
use super::specialize::Specializer;
use super::{Graph, Kind, Node, Offer, Reason};
use crate::ir::{Block, Editor, Op, Value};

/// This many instructions after a block's phis are looked at too, since they may have become phis.
const FOLLOWERS: usize = 8;

/// A phi that a value is, or that it may become.
struct Candidate {
    value: Value,
    phi: Node,
    /// Its operands, each specialized under the condition of its edge.
    simpler: Ids,
    /// An operand that has equalled the incoming value on each edge so far, and on how many.
    sole: Option<(Id, usize)>,
}

#[derive(Default)]
pub struct Joins(FxHashMap<Block, Vec<Candidate>>);

/// The operand of the branch or switch that ends a block.
pub fn tested_value(editor: &Editor, block: Block) -> Option<Value> {
    let terminator = &editor[editor.terminator(block)];
    matches!(terminator.op, Op::Branch | Op::Switch).then(|| terminator.args[0])
}

impl Joins {
    /// The specializer must be assuming the condition of the edge from predecessor `slot`.
    pub fn visit_edge(
        &mut self,
        specializer: &mut Specializer,
        cx: Context,
        join: Block,
        slot: usize,
    ) {
        let (editor, depth) = (cx.editor, cx.fuel.depth);
        let all = self.0.entry(join).or_insert_with(|| candidates(specializer.graph, cx, join));
        // The branch above the join has run, so what it tests is not poison.
        let tested =
            editor.cfg().idom(join).and_then(|head| cx.classes[tested_value(editor, head)?]);
        for candidate in all {
            let incoming = candidate.phi.args[slot];
            // A phi of the input has had an offer for each operand.
            if editor[candidate.value].op != Op::Phi {
                candidate.simpler[slot] = specializer.specialize(incoming, depth);
            }
            candidate.sole = candidate.sole.and_then(|(sole, edges)| {
                let covers = |other| specializer.query().poison_implies(sole, other);
                let is_no_more_poisonous = tested.into_iter().chain([incoming]).any(covers);
                (is_no_more_poisonous && specializer.are_equal(incoming, sole, depth))
                    .then_some((sole, edges + 1))
            });
        }
    }

    pub fn offers(self, graph: &mut Graph, reason: Reason) -> Vec<Offer> {
        let mut all: Vec<Candidate> = self.0.into_values().flatten().collect();
        all.sort_by_key(|candidate| candidate.value);
        let mut offers = Vec::new();
        for Candidate { value, phi, simpler, sole } in all {
            let sole = sole.filter(|sole| sole.1 == phi.args.len()).map(|sole| sole.0);
            let has_changed = !graph.are_same(&simpler, &phi.args);
            let simpler = has_changed.then(|| graph.add(phi.with_args(simpler))).flatten();
            let classes = sole.into_iter().chain(simpler);
            offers.extend(classes.map(|class| Offer { value, operand: None, class, reason }));
        }
        offers
    }
}

fn candidates(
    graph: &Graph,
    Context { editor, classes, .. }: Context,
    join: Block,
) -> Vec<Candidate> {
    let candidate = |&value: &Value| {
        let class = classes[value].filter(|_| editor.is_speculatable(value))?;
        let phi = graph.forms(class).find(|node| node.kind == Kind::Phi(join))?.clone();
        let may_serve_all = |&&arg: &&Id| {
            graph.ty(arg).is_int()
                && graph.literal(arg).is_none()
                && graph.facts(arg).not_undef
                && graph.is_available_above(arg, join)
        };
        let sole = phi.args.iter().find(may_serve_all).map(|&arg| (arg, 0));
        Some(Candidate { value, simpler: phi.args.clone(), phi, sole })
    };
    let count = editor.phis(join).count() + FOLLOWERS;
    editor[join].insts.iter().take(count).filter_map(candidate).collect()
}
