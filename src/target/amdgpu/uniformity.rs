//! Which of AMDGPU's instructions give each lane its own result.

use super::registers::word_count;
use crate::analysis::{DivergenceSources, Spread};
use crate::cost::Gpu;
use crate::ir::{Editor, EffectKind, Op, Scalar, Value};

const FLAT_SPACE: u8 = 0;
const GLOBAL_SPACE: u8 = 1;
const CONSTANT_SPACES: [u8; 2] = [4, 6];
const PRIVATE_SPACE: u8 = 5;

/// How the names of target intrinsics begin whose result is the same in every lane.
const ALWAYS_UNIFORM: [&str; 7] =
    ["readfirstlane", "readlane", "ballot", "icmp", "fcmp", "wave.reduce", "s."];
/// Despite its name, it becomes a vector load if its offset differs by lane.
const BUFFER_LOAD: &str = "s.buffer.load";
/// The same, for those that are uniform if their operands are.
const LIKE_OPERANDS: [&str; 36] = [
    "workgroup.id",
    "cluster.",
    "implicitarg.ptr",
    "dispatch.",
    "kernarg.segment.ptr",
    "queue.ptr",
    "wavefrontsize",
    "groupstaticsize",
    "is.",
    "make.buffer.rsrc",
    "image.sample",
    "image.load",
    "image.get",
    "image.gather",
    "fmed3",
    "fmul",
    "fma",
    "fract",
    "frexp",
    "rcp",
    "rsq",
    "sqrt",
    "sin",
    "cos",
    "exp2",
    "log",
    "class",
    "div.",
    "trig.",
    "cube",
    "cvt.",
    "alignbyte",
    "ubfe",
    "sbfe",
    "mul",
    "sad.",
];

pub fn sources(spec: &Gpu) -> DivergenceSources {
    let (most_words, is_foreign) = (spec.limits.value_registers, spec.foreign);
    DivergenceSources { own_spread, is_always_uniform, word_count, most_words, is_foreign }
}

fn of_intrinsic(name: &str) -> Spread {
    match name.strip_prefix("llvm.amdgcn.") {
        Some(BUFFER_LOAD) => Spread::Scalar,
        Some(own) if !LIKE_OPERANDS.iter().any(|start| own.starts_with(start)) => Spread::Divergent,
        Some(own) if own.ends_with("ptr") || own.contains(".id") => Spread::Scalar,
        _ => Spread::Broadcast,
    }
}

fn is_always_uniform(editor: &Editor, value: Value) -> bool {
    let name = editor.effect(value).and_then(|effect| effect.intrinsic.as_deref());
    name.and_then(|name| name.strip_prefix("llvm.amdgcn."))
        .filter(|&own| own != BUFFER_LOAD)
        .is_some_and(|own| ALWAYS_UNIFORM.iter().any(|start| own.starts_with(start)))
}

fn own_spread(editor: &Editor, value: Value) -> Spread {
    use Op::*;
    let inst = &editor[value];
    match (inst.op, editor.effect(value)) {
        (Param(_), _)
            if editor.traits.kernel || inst.has_attributes(|it| it.result.has("inreg")) =>
        {
            Spread::Scalar
        }
        (Param(_), _) => Spread::Divergent,
        (Pure(id), _) => match editor.tables.pure_ops[id.index()].name.as_str() {
            "llvm.fabs" => Spread::Scalar,
            name => of_intrinsic(name),
        },
        // The scalar unit has no floating point.
        (op, None) if (FAdd..=SiToFp).contains(&op) => Spread::Broadcast,
        (_, None) => Spread::Scalar,
        _ if is_always_uniform(editor, value) => Spread::Scalar,
        (_, Some(effect)) => match (effect.kind, &effect.intrinsic) {
            (EffectKind::Load, _) => match editor[inst.args[0]].ty.scalar {
                Scalar::Ptr { space: FLAT_SPACE | PRIVATE_SPACE, .. } => Spread::Divergent,
                Scalar::Ptr { space, .. } if CONSTANT_SPACES.contains(&space) => Spread::Scalar,
                Scalar::Ptr { space: GLOBAL_SPACE, .. }
                    if editor.traits.kernel
                        && editor.transfers_execution(value)
                        && inst.ty.total_bits() >= 32 =>
                {
                    Spread::Scalar
                }
                _ => Spread::Broadcast,
            },
            (EffectKind::Call, Some(name)) => of_intrinsic(name),
            (EffectKind::Call | EffectKind::Invoke | EffectKind::Atomic, _) => Spread::Divergent,
            _ => Spread::Scalar,
        },
    }
}
