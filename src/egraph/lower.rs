//! Lowers a function into a new e-graph.

use egg::Id;
use index_vec::index_vec;

use super::analysis::ClassAnalysis;
use super::context::ValueClasses;
use super::node::Ids;
use super::procedural::add_fields;
use super::{Graph, Kind, Node, Reason, loads};
use crate::analysis::facts::FactTable;
use crate::ir::{Editor, EffectKind, Limit, Op, Value};
use crate::rules::Builtin;

/// A phi with more operands is a leaf: every rule on it would make as many nodes.
const PHI_OPERANDS: Limit = Limit::new("phi-operands", 32);

pub fn lower(editor: &Editor, facts: &FactTable) -> (Graph, ValueClasses) {
    let leaves = facts.iter_enumerated().map(|(it, &facts)| (facts, editor.home(it))).collect();
    let analysis = ClassAnalysis::new(editor.tables.clone(), editor.cfg().clone(), leaves);
    let graph = Graph::new(analysis, editor.traits.clone());
    let mut lowering = Lowering { editor, graph, classes: index_vec![None; facts.len()] };
    for value in editor.schedule() {
        lowering.lower(value);
    }
    lowering.graph.input_size = lowering.graph.size();
    (lowering.graph, lowering.classes)
}

struct Lowering<'a> {
    editor: &'a Editor,
    graph: Graph,
    classes: ValueClasses,
}

impl Lowering<'_> {
    /// A value that has no class yet becomes a constant or a leaf.
    fn class(&mut self, value: Value) -> Id {
        let inst = &self.editor[value];
        *self.classes[value].get_or_insert_with(|| {
            let kind = if inst.op.is_constant() { Kind::Op(inst.op) } else { Kind::Leaf(value) };
            self.graph.egraph.add(Node::of_kind(kind, inst.ty, &[]))
        })
    }

    fn lower(&mut self, value: Value) {
        let (editor, inst) = (self.editor, &self.editor[value]);
        let block = editor.position(value).block;
        let kind = match inst.op {
            op if !editor.is_speculatable(value) || op.may_vary(inst.flags) || op == Op::Freeze => {
                None
            }
            Op::Phi if editor.cfg().is_cycle_entry(block) => None,
            Op::Phi => PHI_OPERANDS.allows(inst.args.len()).then_some(Kind::Phi(block)),
            op => Some(Kind::Op(op)),
        };
        let Some(kind) = kind else {
            // Specializing needs a class for each condition, and the rules on freezes one for the operand.
            if matches!(inst.op, Op::Branch | Op::Switch | Op::Freeze)
                || editor.effect_kind(value) == Some(EffectKind::Assume)
            {
                self.class(inst.args[0]);
            }
            // The facts may show an opaque integer to be a constant.
            if inst.ty.is_int() || inst.op == Op::Freeze {
                self.class(value);
            }
            if editor.is_plain_load(value) {
                let [address, class] = [inst.args[0], value].map(|it| self.class(it));
                loads::add_read(&mut self.graph, value, class, address);
            }
            return;
        };
        let args: Ids = inst.args.iter().map(|&arg| self.class(arg)).collect();
        let node = Node { flags: inst.flags, ..Node::of_kind(kind, inst.ty, &args) };
        let Some(plain) = self.graph.add(node) else { return };
        if let Op::WithOverflow(_) = inst.op {
            // With its fields in the graph, the intrinsic can replace a plain op on the same operands.
            self.graph
                .on_behalf_of(Reason::Builtin(Builtin::Aggregate), |it| add_fields(it, plain));
        }
        // A call with `range` or `nonnull` is poison more often than its op, so it only has an edge to that.
        if inst.has_attributes(|it| it.make_poison()) {
            let annotated = self.class(value);
            self.graph.refine(annotated, plain, Reason::Builtin(Builtin::DropAttributes));
        } else {
            self.classes[value] = Some(plain);
        }
    }
}
