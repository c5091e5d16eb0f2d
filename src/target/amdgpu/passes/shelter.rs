//! Keeps free phi inputs out of the way of LLVM's structurizer.
//!
//! LLVM 22 hoists an op that costs nothing, feeds a phi and has its operands above its block, and may
//! then put it on a wrong edge. `llc` runs that pass on every GPU function.

use rustc_hash::FxHashSet;

use crate::edit::Transaction;
use crate::ir::{Block, Editor, FloatKind, Function, Op, Scalar, Type, Value};
use crate::passes::{Context, Pass};
use crate::rules::RuleId;
use crate::target::amdgpu::motion::Motion;
use crate::target::amdgpu::registers::is_float_modifier;

/// Whether an op only regroups or relabels registers.
pub(super) fn is_free(function: &Function, value: Value) -> bool {
    use Op::*;
    let inst = &function[value];
    let constant_from =
        |slot: usize| inst.args[slot..].iter().all(|&arg| function[arg].op.is_constant());
    match inst.op {
        ExtractValue(_) | InsertValue(_) | Shuffle(_) | Bitcast | Trunc | PtrToInt | IntToPtr
        | Freeze | Copy => true,
        ExtractElement | Gep(_) => constant_from(1),
        InsertElement => constant_from(2),
        _ => is_float_modifier(function, value),
    }
}

/// Another type with the same lanes and bits.
pub(super) fn twin_type(ty: Type) -> Option<Type> {
    let scalar = match ty.scalar {
        Scalar::Float(kind) => Scalar::Int(kind.bits() as u8),
        Scalar::Int(16) => Scalar::Float(FloatKind::Half),
        Scalar::Int(32) => Scalar::Float(FloatKind::Single),
        Scalar::Int(64) => Scalar::Float(FloatKind::Double),
        _ => return None,
    };
    Some(Type { scalar, ..ty })
}

/// The value again at the end of a block, through ops that leave no code. The back end does not see
/// through the freeze among them, and cannot hoist the last, whose operand is in the same block.
pub(super) fn disguise(editor: &mut Editor, value: Value, block: Block) -> Option<Value> {
    let (ty, origin) = (editor[value].ty, value);
    let steps = match twin_type(ty) {
        Some(twin) => vec![(Op::Bitcast, twin), (Op::Freeze, twin), (Op::Bitcast, ty)],
        None => vec![(Op::Freeze, ty)],
    };
    steps.into_iter().try_fold(value, |value, (op, ty)| {
        editor.add(op, ty, &[value], origin, editor.end_of(block))
    })
}

/// The phis, each with its slot, whose input from `block` the structurizer may hoist if each value is
/// in the block that `home` gives.
fn exposed(editor: &Editor, block: Block, home: impl Fn(Value) -> Block) -> Vec<(Value, usize)> {
    let &[join] = &editor[block].succs[..] else { return Vec::new() };
    let Some(slot) = editor.pred_index(join, block).filter(|_| block != Block::ENTRY) else {
        return Vec::new();
    };
    let is_here = |value: Value| editor.is_live(value) && home(value) == block;
    let is_exposed = |&phi: &Value| {
        let input = editor[phi].args[slot];
        // LLVM's costs call some extensions and addresses free that ours do not.
        let may_be_free =
            is_free(editor, input) || matches!(editor[input].op, Op::ZExt | Op::Gep(_));
        is_here(input) && may_be_free && !editor[input].args.iter().any(|&arg| is_here(arg))
    };
    editor.phis_now(join).filter(is_exposed).map(|phi| (phi, slot)).collect()
}

/// Whether a block is one arm of a triangle or a diamond and nothing else, where no edge is a wrong one.
fn is_plain_arm(function: &Function, block: Block) -> bool {
    let &[head] = &function[block].preds[..] else { return false };
    let is_arm = |&succ: &Block| {
        let data = &function[succ];
        function[block].succs == [succ]
            || (data.preds == [head] && data.succs == function[block].succs)
    };
    function[function.terminator(head)].op == Op::Branch && function[head].succs.iter().all(is_arm)
}

pub struct ShelterPhiInputs;

impl Pass for ShelterPhiInputs {
    fn name_and_rules(&self) -> (&'static str, &'static [RuleId]) {
        ("shelter-phi-inputs", &[])
    }

    fn run(&self, transaction: &mut Transaction, context: &Context) {
        transaction.editor.sync();
        shelter(&mut transaction.editor, context.is_input_trusted.then_some(context.input));
    }
}

/// Leaves the structurizer no phi input to hoist but those that it had in `input`, if that is given.
fn shelter(editor: &mut Editor, input: Option<&Function>) {
    let input = input.map(|input| Editor::new(input.clone()));
    let blocks: Vec<Block> = editor.cfg().order.iter().rev().copied().collect();
    let newly_exposed = |editor: &Editor, block: Block, motions: Option<&[Option<Motion>; 2]>| {
        let within = |editor: &Editor, side: usize| {
            let motion = motions.and_then(|motions| motions[side].as_ref());
            exposed(editor, block, |value| match motion {
                Some(motion) => motion.home(value),
                None => editor.position(value).block,
            })
        };
        let input = input.as_ref().filter(|input| block.index() < input.blocks.len());
        let inputs =
            |input| within(input, 1).into_iter().map(move |(phi, at)| (phi, input[phi].args[at]));
        let old: FxHashSet<(Value, Value)> = input.into_iter().flat_map(inputs).collect();
        let mut new = within(editor, 0);
        new.retain(|&(phi, slot)| !old.contains(&(phi, editor[phi].args[slot])));
        new
    };
    // An input that leaves its block may expose those that read it.
    let hoist = |editor: &mut Editor, block: Block| {
        let (above, length) = (editor.end_of(editor.cfg().idom(block)?), editor.journal().len());
        for (phi, slot) in newly_exposed(editor, block, None) {
            let value = editor[phi].args[slot];
            if editor[value].block == Some(block) {
                editor.move_to(value, above)?;
            }
        }
        (editor.journal().len() > length).then_some(())
    };
    for &block in &blocks {
        while hoist(editor, block).is_some() {}
    }
    // The back end sinks ops before it structurizes, which may expose them again.
    let motions = [Some(Motion::new(editor)), input.as_ref().map(Motion::new)];
    let risky = blocks.iter().filter(|&&block| !is_plain_arm(editor, block));
    let sunk: Vec<_> =
        risky.flat_map(|&block| newly_exposed(editor, block, Some(&motions))).collect();
    for (phi, slot) in sunk {
        let (value, block) = (editor[phi].args[slot], editor.use_position(phi, slot).block);
        let length = editor.journal().len();
        disguise(editor, value, block).inspect(|&same| editor.set_operand(phi, slot, same));
        if !editor.legalize(length) {
            editor.undo_to(length);
        }
    }
}
