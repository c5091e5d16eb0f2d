//! Simplifies phis by what is known on each of their edges.

use egg::Id;
use rustc_hash::FxHashMap;

use super::knowledge::Knowledge;
use super::node::Ids;
use super::specialize::Specializer;
use super::{Graph, Kind, Node, Offer, Reason};
use crate::ir::{Block, Editor, Op, Value};

/// Only this many instructions after a block's phis are looked at.
const MAX_FOLLOWERS: usize = 8;

/// A phi that a value is, or that it may become.
struct Form {
    value: Value,
    phi: Node,
    /// Its operands, each as it is on its own edge.
    simpler: Ids,
    /// An operand that has been right on each edge so far, and on how many.
    sole: Option<(Id, usize)>,
}

pub struct Joins<'a> {
    editor: &'a Editor,
    classes: &'a [Option<Id>],
    forms: FxHashMap<Block, Vec<Form>>,
}

impl<'a> Joins<'a> {
    pub fn new(editor: &'a Editor, classes: &'a [Option<Id>]) -> Self {
        Self { editor, classes, forms: FxHashMap::default() }
    }

    /// The specializer assumes what holds on the edge of this slot.
    pub fn visit_edge(
        &mut self,
        specializer: &mut Specializer,
        join: Block,
        slot: usize,
        depth: u32,
    ) {
        let (editor, classes) = (self.editor, self.classes);
        let forms = self
            .forms
            .entry(join)
            .or_insert_with(|| forms_at(editor, classes, specializer.graph, join));
        // The branch above the join has run, so what it tests is not poison.
        let head = editor.cfg().idom(join).map(|head| &editor[editor.terminator(head)]);
        let tested = head.filter(|head| matches!(head.op, Op::Branch | Op::Switch));
        let tested = tested.and_then(|head| classes[head.args[0].index()]);
        for form in forms {
            let given = form.phi.args[slot];
            // A phi of the input has had an offer for each operand.
            if editor[form.value].op != Op::Phi {
                form.simpler[slot] = specializer.specialize(given, depth);
            }
            form.sole = form.sole.and_then(|(sole, edges)| {
                let known = Knowledge { graph: specializer.graph, assumed: &specializer.assumed };
                let is_no_more_poisonous =
                    tested.into_iter().chain([given]).any(|it| known.poison_implies(sole, it));
                (is_no_more_poisonous && specializer.are_equal(given, sole, depth))
                    .then_some((sole, edges + 1))
            });
        }
    }

    pub fn offers(self, graph: &mut Graph, reason: Reason) -> Vec<Offer> {
        let mut forms: Vec<Form> = self.forms.into_values().flatten().collect();
        forms.sort_by_key(|form| form.value);
        let mut offers = Vec::new();
        for Form { value, phi, simpler, sole } in forms {
            let sole = sole.filter(|sole| sole.1 == phi.args.len()).map(|sole| sole.0);
            let is_news = simpler
                .iter()
                .zip(&phi.args)
                .any(|(&new, &old)| graph.find(new) != graph.find(old));
            let simpler = is_news.then(|| graph.add(phi.with_args(simpler, reason))).flatten();
            let classes = sole.into_iter().chain(simpler);
            offers.extend(classes.map(|class| Offer { value, operand: None, class, reason }));
        }
        offers
    }
}

fn forms_at(editor: &Editor, classes: &[Option<Id>], graph: &Graph, join: Block) -> Vec<Form> {
    let form = |&value: &Value| {
        let class = classes[value.index()].filter(|_| editor.is_speculatable(value))?;
        let phi = graph.forms(class).find(|node| node.kind == Kind::Phi(join))?.clone();
        let may_serve_all = |&&arg: &&Id| {
            graph.ty(arg).is_int()
                && graph.literal(arg).is_none()
                && graph.facts(arg).not_undef
                && graph.cfg().strictly_dominates(graph.data(arg).home, join)
        };
        let sole = phi.args.iter().find(may_serve_all).map(|&arg| (arg, 0));
        Some(Form { value, simpler: phi.args.clone(), phi, sole })
    };
    let count = editor.phis(join).count() + MAX_FOLLOWERS;
    editor[join].insts.iter().take(count).filter_map(form).collect()
}
