//! Lowers a function into a new e-graph.

use egg::Id;
use index_vec::index_vec;

use super::analysis::ClassAnalysis;
use super::context::{Tree, ValueClasses};
use super::leaves::{PHI_OPERANDS, has_floats, is_leaf_phi};
use super::node::Ids;
use super::procedural::add_fields;
use super::{Graph, Kind, Node, Reason, loads};
use crate::analysis::facts::{self, FactTable};
use crate::analysis::recurrences::Recurrences;
use crate::ir::{Block, Editor, EffectKind, Inst, Limit, Op, Value};
use crate::rules::Builtin;

/// How many float ops one tree may have below its root.
const TREE: Limit = Limit::new("ops-of-a-float-tree", 8);

/// `schedule` has each instruction that is to be lowered after all that it reads.
pub fn lower(
    editor: &Editor,
    schedule: &[Value],
    facts: &FactTable,
    has_recurrences: bool,
) -> (Graph, ValueClasses) {
    let analysis = ClassAnalysis::new(editor, schedule.len());
    let mut graph = Graph::new(analysis, editor.traits.clone());
    graph.has_recurrences = has_recurrences && !editor.cfg().irreducible;
    let mut lowering = Lowering { editor, facts, graph, classes: index_vec![None; facts.len()] };
    for &value in schedule {
        lowering.lower(value);
        lowering.open(value);
    }
    lowering.graph.input_size = lowering.graph.size();
    (lowering.graph, lowering.classes)
}

struct Lowering<'a> {
    editor: &'a Editor,
    facts: &'a FactTable,
    graph: Graph,
    classes: ValueClasses,
}

impl Lowering<'_> {
    /// A value that has no class yet becomes a constant or a leaf.
    fn class(&mut self, value: Value) -> Id {
        let inst = &self.editor[value];
        *self.classes[value].get_or_insert_with(|| {
            let kind = if inst.op.is_constant() { Kind::Op(inst.op) } else { Kind::Leaf(value) };
            self.graph.egraph.analysis.leaf = (self.facts[value], self.editor.home(value));
            self.graph.egraph.add(Node::of_kind(kind, inst.ty, &[]))
        })
    }

    /// Adds the node of a phi of a loop's header, if it is an integer that steps evenly.
    fn recurrence(&mut self, phi: Value, header: Block) -> Option<()> {
        let (editor, ty) = (self.editor, self.editor[phi].ty);
        let recurrences = Recurrences { header, all: Vec::new() };
        (ty.is_int() && editor.cfg().loop_of(header) == Some(header)).then_some(())?;
        let [start, next] = recurrences.inputs(editor, phi)?;
        let Inst { op, flags, ref args, .. } = editor[next];
        let step = match (op, &args[..]) {
            (Op::Add, &[own, step] | &[step, own]) if own == phi => step,
            (Op::Sub, &[own, step]) if own == phi && flags.is_empty() => step,
            _ => return None,
        };
        (!recurrences.varies(editor, step)).then_some(())?;
        let [leaf, start, mut step] = [phi, start, step].map(|it| self.class(it));
        if op == Op::Sub {
            let zero = self.graph.integer(0, ty);
            step = self.graph.add_op(Op::Sub, ty, &[zero, step])?;
        }
        let node = Node { flags, ..Node::of_kind(Kind::Recurrence(header), ty, &[start, step]) };
        let class = self.graph.add(node)?;
        self.graph.merge(leaf, class, Reason::Input);
        Some(())
    }

    fn varies(&self, value: Value) -> bool {
        let (inst, may_flush) =
            (&self.editor[value], self.editor.traits.target.may_flush_denormals);
        facts::varies(inst.op, inst.flags, &self.facts[value], may_flush)
    }

    /// Adds a second term for an instruction, which looks into float arithmetic that only it reads.
    fn open(&mut self, value: Value) -> Option<()> {
        let (editor, inst) = (self.editor, &self.editor[value]);
        let (cfg, block) = (editor.cfg(), editor.position(value).block);
        (has_floats(editor, value) && editor.is_speculatable(value) && inst.op != Op::Freeze)
            .then_some(())?;
        let kind = match inst.op {
            _ if is_leaf_phi(editor, value) => return None,
            Op::Phi => Kind::Phi(block),
            op => Kind::Op(op),
        };
        let (mut args, mut inner) = (Ids::new(), Vec::new());
        for (slot, &arg) in inst.args.iter().enumerate() {
            let tree = self.graph.trees.get(&arg).filter(|tree| {
                let (from, to) =
                    (editor.position(arg).block, editor.use_position(value, slot).block);
                editor[arg].ty.is_float()
                    && editor.users(arg).len() == 1
                    && (from == to || (cfg.loop_of(from) == cfg.loop_of(to) && !cfg.irreducible))
                    && self.graph.literal(tree.class).is_none()
                    && !editor[arg].has_attributes(|it| it.make_poison())
                    && inner.len() + tree.inner.len() < TREE.most
            });
            inner.extend(tree.iter().flat_map(|tree| tree.inner.iter().copied().chain([arg])));
            let class = tree.map(|tree| tree.class);
            args.push(class.unwrap_or_else(|| self.class(arg)));
        }
        (!inner.is_empty() || self.varies(value)).then_some(())?;
        let class =
            self.graph.add(Node { flags: inst.flags, ..Node::of_kind(kind, inst.ty, &args) })?;
        self.graph.trees.insert(value, Tree { class, inner });
        Some(())
    }

    fn lower(&mut self, value: Value) {
        let (editor, inst) = (self.editor, &self.editor[value]);
        let block = editor.position(value).block;
        let kind = match inst.op {
            op if op.is_division() => Some(Kind::Op(op)),
            op if !editor.is_speculatable(value) || op == Op::Freeze || self.varies(value) => None,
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
            if inst.op == Op::Phi && self.graph.has_recurrences {
                self.recurrence(value, block);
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
        if inst.op.is_division() {
            self.graph.divisions.note(editor, value, |operand| self.classes[operand]);
        }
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
