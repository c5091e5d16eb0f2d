//! Gives each value of a function a class.

use egg::{EGraph, Id};

use super::analysis::Classes;
use super::node::{Age, Ids};
use super::{Graph, Kind, Node, Reason};
use crate::analysis::facts::FactTable;
use crate::ir::{Editor, EffectKind, Op, Value};
use crate::rules::Builtin;

/// A phi with more operands is a leaf: every rule on it would make as many nodes.
const MAX_PHI_OPERANDS: usize = 32;

/// The graph, and the class of each value by its index. Only what some node reads has a class.
pub fn lower(editor: &Editor, facts: &FactTable) -> (Graph, Vec<Option<Id>>) {
    let leaves = facts
        .iter()
        .enumerate()
        .map(|(index, &facts)| (facts, editor.home(Value::new(index))))
        .collect();
    let classes = Classes::new(editor.tables.clone(), editor.cfg().clone(), leaves);
    let mut lowering = Lowering {
        editor,
        graph: Graph {
            egraph: EGraph::new(classes),
            log: None,
            max_detours: 0,
            now: Age::default(),
        },
        classes: vec![None; facts.len()],
    };
    for value in editor.schedule() {
        lowering.lower(value);
    }
    (lowering.graph, lowering.classes)
}

struct Lowering<'a> {
    editor: &'a Editor,
    graph: Graph,
    classes: Vec<Option<Id>>,
}

impl Lowering<'_> {
    fn class(&mut self, value: Value) -> Id {
        let inst = &self.editor[value];
        *self.classes[value.index()].get_or_insert_with(|| {
            let kind = if inst.op.is_constant() { Kind::Op(inst.op) } else { Kind::Leaf(value) };
            self.graph.egraph.add(Node::of_kind(kind, inst.ty, &[], Reason::Input))
        })
    }

    fn lower(&mut self, value: Value) {
        let (editor, inst) = (self.editor, &self.editor[value]);
        let block = editor.position(value).block;
        let kind = match inst.op {
            op if !editor.is_speculatable(value) || op.may_vary(inst.flags) || op == Op::Freeze => {
                None
            }
            Op::Phi if editor.cfg().is_cycle_entry(block) || inst.args.len() > MAX_PHI_OPERANDS => {
                None
            }
            Op::Phi => Some(Kind::Phi(block)),
            op => Some(Kind::Op(op)),
        };
        let Some(kind) = kind else {
            // Conditions and freezes are looked into, and an integer may turn out to be a constant.
            let conditional = matches!(inst.op, Op::Branch | Op::Switch | Op::Freeze)
                || editor.effect_kind(value) == Some(EffectKind::Assume);
            if conditional {
                self.class(inst.args[0]);
            }
            if inst.ty.is_int() || inst.op == Op::Freeze {
                self.class(value);
            }
            return;
        };
        let args: Ids = inst.args.iter().map(|&arg| self.class(arg)).collect();
        let Some(plain) = self
            .graph
            .add(Node { flags: inst.flags, ..Node::of_kind(kind, inst.ty, &args, Reason::Input) })
        else {
            return;
        };
        if let Op::WithOverflow(_) = inst.op {
            // The plain op may be computed elsewhere, where this can stand in for it.
            super::procedural::add_fields(
                &mut self.graph,
                plain,
                Reason::Builtin(Builtin::Aggregate),
            );
        }
        if inst.has_hint(|hints| hints.make_poison()) {
            let annotated = self.class(value);
            self.graph.refine(annotated, plain, Reason::Builtin(Builtin::DropAttributes));
        } else {
            self.classes[value.index()] = Some(plain);
        }
    }
}
