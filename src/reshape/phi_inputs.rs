//! Keeps free phi inputs out of the way of LLVM's structurizer.
//!
//! LLVM 22 hoists an op that costs nothing, feeds a phi and has its operands above its block, and may
//! then put it on a wrong edge. `llc` runs that pass on every GPU function.

use crate::cost::gpu::is_float_modifier;
use crate::ir::{Block, Cfg, Function, Op, Value};

/// Whether an op only regroups or relabels registers.
pub(super) fn is_free(function: &Function, value: Value) -> bool {
    use Op::*;
    let inst = &function[value];
    let constant_from =
        |slot: usize| inst.args[slot..].iter().all(|&arg| function[arg].op.is_constant());
    match inst.op {
        ExtractValue(_) | InsertValue(_) | Shuffle(_) | Bitcast | Trunc | PtrToInt | IntToPtr
        | Freeze => true,
        ExtractElement | Gep(_) => constant_from(1),
        InsertElement => constant_from(2),
        _ => is_float_modifier(function, value),
    }
}

/// The phi inputs that the structurizer may hoist out of a block.
fn exposed(function: &Function, block: Block) -> Vec<Value> {
    let &[join] = &function[block].succs[..] else { return Vec::new() };
    let Some(slot) = function.pred_index(join, block).filter(|_| block != Block::ENTRY) else {
        return Vec::new();
    };
    let is_here = |value: Value| function[value].block == Some(block);
    let is_exposed = |&input: &Value| {
        // LLVM's costs call some extensions and addresses free that ours do not.
        let may_be_free =
            is_free(function, input) || matches!(function[input].op, Op::ZExt | Op::Gep(_));
        is_here(input) && may_be_free && !function[input].args.iter().any(|&arg| is_here(arg))
    };
    function.phis(join).map(|phi| function[phi].args[slot]).filter(is_exposed).collect()
}

/// Hoists each exposed input that was not exposed in the same place in `input`.
pub fn shelter_phi_inputs(function: &mut Function, input: &Function) {
    let cfg = Cfg::new(function);
    for &block in cfg.order.iter().rev() {
        let Some(above) = cfg.idom(block) else { continue };
        if function.effect(function.terminator(above)).is_some() {
            continue;
        }
        let old =
            input.blocks.get(block.index()).map(|_| exposed(input, block)).unwrap_or_default();
        while let Some(value) =
            exposed(function, block).into_iter().find(|value| !old.contains(value))
        {
            function.move_to_end(value, above);
        }
    }
}
