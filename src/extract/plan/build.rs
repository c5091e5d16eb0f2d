//! Adds the instructions of a way that has been planned, and collects the reasons for them.

use smallvec::SmallVec;

use super::instances::Instances;
use super::planner::{Planner, Supply, Way, load_place, op_to_build, operand_place};
use crate::egraph::{Graph, Id, Kind, Node, Reason};
use crate::ir::{Args, Block, Editor, Inst, Op, Position, Value};

/// What building a way has made so far.
pub struct Builder<'e, 'i> {
    pub editor: &'e mut Editor,
    pub instances: &'i Instances,
    pub origin: Value,
    pub built: SmallVec<[(Id, Value); 8]>,
    pub reasons: Vec<Reason>,
}

impl<'g> Planner<'g> {
    /// Adds the instructions of a way that [`Self::ways`] gave.
    pub fn build(&self, way: Way<'g>, at: Position, builder: &mut Builder) -> Option<Value> {
        let node = match way.supply {
            Supply::Existing(value) => return Some(value),
            Supply::Computed(node) => node,
        };
        let mut op = op_to_build(node);
        if op.is_constant() {
            return Some(builder.editor.constant(op, node.ty));
        }
        let is_usable =
            |entry: &&(Id, Value)| entry.0 == way.class && builder.editor.is_available(entry.1, at);
        if let Some(&(_, value)) = builder.built.iter().find(is_usable) {
            return Some(value);
        }
        let mut args = Args::new();
        for (slot, &arg) in node.args.iter().enumerate() {
            let (wanted, place) =
                (self.graph.find(arg), operand_place(builder.editor, node, slot, at));
            let inner = self.operand(builder.editor, node, slot, at)?;
            builder.reasons.extend(reasons_between(self.graph, wanted, inner.class));
            args.push(self.build(inner, place, builder)?);
        }
        if let Kind::Recurrence(header) = node.kind {
            let phi = build_recurrence(builder, node, header, [args[0], args[1]])?;
            builder.reasons.push(node.reason);
            builder.built.push((way.class, phi));
            return Some(phi);
        }
        // LLVM's habit is to have constants on the right.
        if args.len() == 2
            && builder.editor[args[0]].op.is_constant()
            && (op.is_commutative() || matches!(op, Op::ICmp(_)))
        {
            args.swap(0, 1);
            op = if let Op::ICmp(pred) = op { Op::ICmp(pred.swapped()) } else { op };
        }
        let editor = &*builder.editor;
        let is_same = |&other: &Value| {
            let inst = &editor[other];
            let same_operands = inst.args.len() == args.len()
                && inst.args.iter().zip(&args).all(|(&a, &b)| editor.same(a, b));
            (inst.op, inst.ty, inst.flags) == (op, node.ty, node.flags)
                && same_operands
                && inst.attributes.is_none()
        };
        let is_usable =
            |other: &Value| !self.banned.contains(other) && editor.is_available(*other, at);
        // A value may later become anything that its own class allows. So it can stand only for a
        // class that its own may replace, however alike the two look now.
        let stays_right = |other: &Value| {
            let own = builder.instances.class(*other);
            own.is_some_and(|own| self.graph.reach(way.class).contains(&own))
        };
        // What would be deleted only to be built again is kept, with its name and its place.
        if let Some(kept) = self
            .freed
            .iter()
            .map(|entry| entry.0)
            .filter(|_| !matches!(op, Op::Phi | Op::Freeze | Op::Effect(_)))
            .find(|other| is_same(other) && is_usable(other) && stays_right(other))
        {
            return Some(kept);
        }
        let place = match node.kind {
            Kind::Phi(block) => Position { block, order: 0 },
            Kind::Load { .. } => load_place(builder.editor, node, at)?,
            _ if self.graph.may_trap(node) => at,
            _ => builder.editor.outside_loops(&args, at),
        };
        let value = builder.editor.insert(
            Inst::new(op, node.ty, node.flags, &args),
            builder.origin,
            place,
        )?;
        builder.reasons.push(node.reason);
        builder.built.push((way.class, value));
        Some(value)
    }
}

/// Adds a phi and its step, which is taken where all the loop's back edges have passed.
fn build_recurrence(
    Builder { editor, origin, .. }: &mut Builder,
    node: &Node,
    header: Block,
    [start, step]: [Value; 2],
) -> Option<Value> {
    let (cfg, preds) = (editor.cfg(), editor[header].preds.clone());
    let slots: Vec<usize> =
        (0..preds.len()).filter(|&slot| cfg.loop_contains(header, preds[slot])).collect();
    let last = slots.iter().map(|&it| preds[it]).reduce(|a, b| cfg.common_dominator(a, b))?;
    let starts = vec![start; preds.len()];
    let phi =
        editor.add(Op::Phi, node.ty, &starts, *origin, Position { block: header, order: 0 })?;
    let next = Inst::new(Op::Add, node.ty, node.flags, &[phi, step]);
    let next = editor.insert(next, *origin, editor.end_of(last))?;
    slots.into_iter().for_each(|slot| editor.set_operand(phi, slot, next));
    Some(phi)
}

/// The reasons of the edges that lead from one class to another.
pub fn reasons_between(graph: &Graph, from: Id, mut to: Id) -> SmallVec<[Reason; 4]> {
    let mut reasons = SmallVec::new();
    if from != to {
        // Each class was reached from an earlier one.
        let reached = graph.far_reach(from);
        while to != reached[0] {
            let step = reached.iter().find_map(|&source| {
                Some((source, graph.edges(source).find(|edge| edge.0 == to)?.1))
            });
            let Some((source, reason)) = step else { break };
            reasons.push(reason);
            to = source;
        }
    }
    reasons
}
