//! Value numbering: an op that a like one dominates is not computed again.

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

use super::Ledger;
use crate::ir::{Block, Editor, Op, Type, Value};
use crate::rules::Builtin;

/// Only the latest like ops are looked at.
const MAX_CANDIDATES: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Operand {
    Value(Value),
    Constant(Op, Type),
}

/// What an instruction computes, flags aside.
#[derive(PartialEq, Eq, Hash)]
pub struct Signature {
    op: Op,
    ty: Type,
    operands: SmallVec<[Operand; 3]>,
    /// Phis of different blocks choose by different edges.
    join: Option<Block>,
}

impl Signature {
    /// A small key for tables. Two signatures may share one.
    pub fn digest(&self) -> u64 {
        FxBuildHasher.hash_one(self)
    }

    /// `None` for what cannot stand for another instruction.
    pub fn of(editor: &Editor, value: Value) -> Option<Self> {
        let inst = &editor[value];
        if !editor.is_live(value)
            || !editor.is_removable(value)
            || inst.has_hint(|hints| hints.make_poison())
        {
            return None;
        }
        let operand = |&arg: &Value| {
            if editor[arg].op.is_constant() {
                Operand::Constant(editor[arg].op, editor[arg].ty)
            } else {
                Operand::Value(arg)
            }
        };
        let (mut op, mut operands): (_, SmallVec<[Operand; 3]>) =
            (inst.op, inst.args.iter().map(operand).collect());
        if (op.is_commutative() || matches!(op, Op::ICmp(_))) && operands[0] > operands[1] {
            operands.swap(0, 1);
            op = if let Op::ICmp(pred) = op { Op::ICmp(pred.swapped()) } else { op };
        }
        Some(Self { op, ty: inst.ty, operands, join: inst.block.filter(|_| op == Op::Phi) })
    }
}

/// `kept` takes over from `twin`, with only the promises that both make.
pub fn absorb(editor: &mut Editor, kept: Value, twin: Value) {
    editor.set_flags(kept, editor[kept].flags & editor[twin].flags);
    editor.replace(twin, kept);
}

pub fn reuse(ledger: &mut Ledger) {
    let schedule = ledger.editor.schedule();
    let mut earlier: FxHashMap<u64, SmallVec<[Value; 2]>> =
        FxHashMap::with_capacity_and_hasher(schedule.len(), FxBuildHasher);
    for value in schedule {
        let editor = &ledger.editor;
        let Some(signature) =
            Signature::of(editor, value).filter(|_| !ledger.pricer.is_ephemeral(value))
        else {
            continue;
        };
        let twins = earlier.entry(signature.digest()).or_default();
        let is_phi = editor[value].op == Op::Phi;
        let covers = |twin: &Value| {
            Signature::of(editor, *twin).as_ref() == Some(&signature)
                && (is_phi || editor.is_available(*twin, editor.position(value)))
        };
        let rule = if is_phi { Builtin::TwinPhi } else { Builtin::Reuse };
        let above = twins.iter().rev().take(MAX_CANDIDATES).copied().find(covers);
        let absorbed = above.is_some_and(|twin| {
            ledger.attempt(rule, |editor| {
                absorb(editor, twin, value);
                Some(())
            })
        });
        if !absorbed {
            twins.push(value);
        }
    }
}
