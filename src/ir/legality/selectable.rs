//! What may be added to one function: what its selector takes, and what it has already.

use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::selection::{Selector, Shape};
use crate::ir::{Aggregate, Function, Op, Scalar, Tables, Type, Value};

/// The types that an aggregate is made of in the end, or the type itself.
fn leaves(tables: &Tables, ty: Type) -> Vec<Type> {
    let (mut work, mut leaves, mut seen) = (vec![ty], Vec::new(), FxHashSet::default());
    while let Some(ty) = work.pop() {
        match ty.scalar {
            _ if !seen.insert(ty) => {}
            Scalar::Checked(bits) => work.extend([Type::int(bits.into()), Type::BOOL]),
            Scalar::Aggregate(index) => match &tables.aggregates[index as usize] {
                Aggregate::Struct(fields) => work.extend(fields),
                Aggregate::Array(element, _) => work.push(*element),
            },
            _ => leaves.push(ty),
        }
    }
    leaves
}

impl Shape {
    pub fn of(function: &Function, value: Value) -> Self {
        let inst = &function[value];
        Self::new(inst.op, inst.ty, inst.args.first().map_or(inst.ty, |&arg| function[arg].ty))
    }
}

impl Function {
    /// Takes note of the ops that the input has, once it is lifted.
    pub fn witness_ops(&mut self) {
        let target = &self.traits.target;
        let selector = match target.selector {
            Selector::Nascent if self.blocks.len() > 1 || self.has_calls() => Selector::Dag,
            selector => selector,
        };
        // An op on constants is folded before any selector sees it.
        let is_computed = |&value: &Value| {
            self.effect(value).is_none()
                && self[value].args.iter().any(|&arg| !self[arg].op.is_constant())
        };
        let shapes = self.insts().filter(is_computed).map(|value| Shape::of(self, value));
        // A wide division is a call, and whether its operands can be passed depends on their source.
        let is_proof = |shape: &Shape| !shape.op.is_division() || shape.ty.lane_bits() <= 32;
        let witnessed = shapes.filter(is_proof).filter(|&shape| !selector.lists(shape)).collect();
        let target = &mut self.traits.target;
        (target.selector, target.witnessed) = (selector, Arc::new(witnessed));
    }

    /// Whether a new instruction of this op and type, whose first operand has the type `operand`,
    /// can be selected wherever the input could.
    pub fn can_select(&self, op: Op, ty: Type, operand: Type) -> bool {
        let (shape, target) = (Shape::new(op, ty, operand), &self.traits.target);
        if op == Op::Copy && self.traits.has_helper_lanes {
            return false;
        }
        if !shape.is_transfer() || !(ty.is_aggregate() || ty.is_opaque()) {
            return target.selector.lists(shape) || target.witnessed.contains(&shape);
        }
        // Selectors take an aggregate apart, unless their machine has aggregates of its own.
        let parts = leaves(&self.tables, ty);
        let is_listed = |&part: &Type| {
            !matches!(target.selector, Selector::Spirv | Selector::Unknown)
                && target.selector.lists(Shape::new(op, part, part))
        };
        !parts.iter().any(|part| part.is_opaque())
            && (parts.iter().all(is_listed) || target.witnessed.contains(&shape))
    }

    pub(super) fn can_select_value(&self, value: Value) -> bool {
        let Shape { op, ty, operand } = Shape::of(self, value);
        self.can_select(op, ty, operand)
    }

    /// The smallest selectors have no instruction for a value that is left open.
    pub(super) fn can_select_operand(&self, value: Value) -> bool {
        !matches!(self[value].op, Op::Poison | Op::Undef)
            || !matches!(self.traits.target.selector, Selector::Nascent | Selector::Narrow)
    }
}
