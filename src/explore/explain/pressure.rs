//! The registers that divergent values hold along a function.

use rustc_hash::FxHashSet;

use super::notation::Notation;
use crate::cost::Model;
use crate::cost::gpu::GpuPricer;
use crate::ir::{Editor, Op, Value};

/// For each instruction in reverse postorder, the registers that are live after it, and its place.
/// `None` unless the model is a GPU's.
pub fn along(notation: Notation, model: &Model) -> Option<Vec<(u32, String)>> {
    let editor = &Editor::new(notation.function.clone());
    let divergence = GpuPricer::new(model.gpu.as_ref()?, editor).divergence;
    let words = |value: Value| {
        let ty = editor[value].ty;
        let takes_registers = !ty.is_bool()
            && !editor[value].op.is_constant()
            && divergence.is_divergent(editor, value);
        if takes_registers {
            ty.total_bits().div_ceil(32).max(editor.tables.field_count(ty) as u32)
        } else {
            0
        }
    };
    let mut live_out = vec![FxHashSet::default(); editor.blocks.len()];
    for value in
        editor.params.iter().copied().chain(editor.insts()).filter(|&value| words(value) > 0)
    {
        let home = editor.position(value).block;
        let mut ends = Vec::new();
        for (user, slot) in editor.uses(value) {
            let block = editor.use_position(user, slot).block;
            if editor[user].op == Op::Phi {
                ends.push(block);
            } else if block != home {
                ends.extend(&editor[block].preds);
            }
        }
        while let Some(block) = ends.pop() {
            if live_out[block.index()].insert(value) && block != home {
                ends.extend(&editor[block].preds);
            }
        }
    }
    let mut points = Vec::new();
    for &block in editor.cfg.order.iter().rev() {
        let live = &mut live_out[block.index()];
        for &value in
            editor[block].insts.iter().rev().take_while(|&&value| editor[value].op != Op::Phi)
        {
            let registers = live.iter().map(|&value| words(value)).sum();
            points.push((
                registers,
                format!("{} in {}", notation.value(value), notation.block(block)),
            ));
            live.remove(&value);
            live.extend(editor[value].args.iter().filter(|&&arg| words(arg) > 0));
        }
    }
    points.reverse();
    Some(points)
}
