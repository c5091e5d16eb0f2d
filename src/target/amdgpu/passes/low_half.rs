//! Computes in 32 bits the 64-bit ops of which only the low half is ever read.
//!
//! ```text
//! %i = add i64 %row, %column  ->  %i = add i32 (trunc %row), (trunc %column)
//! %h = shl i64 %i, 32             %w = sext i32 %i to i64
//! %w = ashr i64 %h, 32
//! ```
//!
//! An `int` index made of work-item ids has this form. The back end narrows it only within a block.

use index_vec::{IndexVec, index_vec};
use rustc_hash::FxHashMap;

use super::narrow::{has_wide_values, low_half};
use crate::edit::Transaction;
use crate::ir::{Args, Editor, Op, Position, Type, Value};
use crate::passes::{Context, Pass};
use crate::rules::RuleId;

const LOW_HALF: RuleId = RuleId { name: "low-half", family: "gpu" };

const HALF: Type = Type::int(32);
const WHOLE: Type = Type::int(64);

pub struct LowHalf;

impl Pass for LowHalf {
    fn name_and_rules(&self) -> (&'static str, &'static [RuleId]) {
        ("low-half", &[LOW_HALF])
    }

    fn run(&self, transaction: &mut Transaction, _: &Context) {
        let is_useful = transaction.is_forced || transaction.editor.cfg().order.len() > 1;
        if is_useful && has_wide_values(&transaction.editor) {
            transaction.attempt_whole(LOW_HALF, narrow_all);
        }
    }
}

fn constant_operand(editor: &Editor, value: Value) -> Option<u128> {
    editor.int(*editor[value].args.get(1)?)
}

/// Whether an op ignores the high half of its first operand, and has no other that varies.
fn drops_high_half(editor: &Editor, value: Value) -> bool {
    let inst = &editor[value];
    let is_dropped = match (inst.op, constant_operand(editor, value)) {
        (Op::Trunc, _) => inst.ty.lane_bits() <= 32,
        (Op::Shl, Some(amount)) => (32..64).contains(&amount),
        (Op::And, Some(mask)) => mask >> 32 == 0,
        _ => false,
    };
    is_dropped && editor[inst.args[0]].ty == WHOLE
}

/// Whether the low half of an op follows from those of its operands.
fn carries_upward(editor: &Editor, value: Value) -> bool {
    use Op::*;
    editor[value].ty == WHOLE
        && match editor[value].op {
            Add | Sub | Mul | And | Or | Xor | Select => true,
            Shl => constant_operand(editor, value).is_some_and(|amount| amount < 32),
            _ => false,
        }
}

fn narrow_all(editor: &mut Editor) -> Option<()> {
    let schedule = editor.schedule();
    let mut is_narrowed: IndexVec<Value, bool> = index_vec![false; editor.values.len()];
    for &value in schedule.iter().rev() {
        let reads_low = |&user: &Value| is_narrowed[user] || drops_high_half(editor, user);
        is_narrowed[value] =
            carries_upward(editor, value) && editor.users(value).iter().all(reads_low);
    }
    let is_reader = |&value: &Value| {
        !is_narrowed[value] && drops_high_half(editor, value) && is_narrowed[editor[value].args[0]]
    };
    let readers: Vec<Value> = schedule.iter().copied().filter(is_reader).collect();
    (!readers.is_empty()).then_some(())?;
    let mut halves = FxHashMap::<Value, Value>::default();
    for value in schedule.into_iter().filter(|&value| is_narrowed[value]) {
        let (op, args, at) = (editor[value].op, editor[value].args.clone(), editor.position(value));
        let half = |arg| halves.get(&arg).copied().or_else(|| low_half(editor, arg, at));
        let args: Args = args.into_iter().map(half).collect::<Option<_>>()?;
        halves.insert(value, editor.add(op, HALF, &args, value, at)?);
    }
    for reader in readers {
        read_half(editor, reader, halves[&editor[reader].args[0]])?;
    }
    editor.remove_dead_code();
    Some(())
}

/// Makes an op that drops the high half start from the low one. Flags go, since they spoke of both.
fn read_half(editor: &mut Editor, reader: Value, half: Value) -> Option<()> {
    let (ty, at) = (editor[reader].ty, editor.position(reader));
    let new = match (editor[reader].op, constant_operand(editor, reader)) {
        (Op::And, Some(mask)) => {
            let masked = with_constant(editor, Op::And, half, mask, reader, at)?;
            editor.add(Op::ZExt, WHOLE, &[masked], reader, at)?
        }
        (Op::Shl, Some(amount)) => {
            let high = with_constant(editor, Op::Shl, half, amount - 32, reader, at)?;
            for user in editor.users(reader).to_vec() {
                shift_back(editor, user, high)?;
            }
            let wide = editor.add(Op::ZExt, WHOLE, &[high], reader, at)?;
            with_constant(editor, Op::Shl, wide, 32, reader, at)?
        }
        _ if ty == HALF => half,
        _ => editor.add(Op::Trunc, ty, &[half], reader, at)?,
    };
    editor.replace_uses(reader, new);
    Some(())
}

/// A right shift of a value that is `high` above 32 zeros is an extension of `high`.
fn shift_back(editor: &mut Editor, shift: Value, high: Value) -> Option<()> {
    let (extend, amount) = match (editor[shift].op, constant_operand(editor, shift)) {
        (Op::AShr, Some(amount @ ..=32)) => (Op::SExt, amount),
        (Op::LShr, Some(amount @ ..=32)) => (Op::ZExt, amount),
        _ => return Some(()),
    };
    let at = editor.position(shift);
    let wide = editor.add(extend, WHOLE, &[high], shift, at)?;
    let new = with_constant(editor, Op::Shl, wide, 32 - amount, shift, at)?;
    editor.replace_uses(shift, new);
    Some(())
}

/// An `and` or a `shl`, unless it would do nothing.
fn with_constant(
    editor: &mut Editor,
    op: Op,
    value: Value,
    number: u128,
    origin: Value,
    at: Position,
) -> Option<Value> {
    if matches!((op, number), (Op::Shl, 0) | (Op::And, 0xffff_ffff)) {
        return Some(value);
    }
    let ty = editor[value].ty;
    let number = editor.constant(Op::int(number), ty);
    editor.add(op, ty, &[value, number], origin, at)
}
