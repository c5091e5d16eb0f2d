//! The phis and float ops that an e-graph may see only as leaves.

use crate::ir::{Editor, Limit, Op, Value};

/// A phi with more operands is a leaf: every rule on it would make as many nodes.
pub const PHI_OPERANDS: Limit = Limit::new("phi-operands", 32);

/// Whether a value can be the root of a tree, or lie in one.
pub fn has_floats(editor: &Editor, value: Value) -> bool {
    let inst = &editor[value];
    inst.ty.is_float() || inst.args.first().is_some_and(|&it| editor[it].ty.is_float())
}

/// Whether a value is a phi that the graph does not look into.
pub fn is_leaf_phi(editor: &Editor, value: Value) -> bool {
    let inst = &editor[value];
    inst.op == Op::Phi
        && (editor.cfg().is_cycle_entry(editor.position(value).block)
            || inst.args.len() > PHI_OPERANDS.most)
}
