//! Moves ops between blocks: up, to compute once what several blocks need; down, to where it is used.

use rustc_hash::FxHashMap;

use super::Ledger;
use super::reuse::{Signature, absorb};
use crate::ir::{Block, Editor, Inst, Op, Position, Value};
use crate::rules::Builtin;

/// An op with users in more blocks stays where it is.
const MAX_COPIES: usize = 4;
const MAX_USERS: usize = 16;

fn is_movable(ledger: &Ledger, value: Value) -> bool {
    let editor = &ledger.editor;
    editor.is_live(value)
        && !editor.is_pinned(value)
        && editor[value].op != Op::Phi
        && !ledger.pricer.is_ephemeral(value)
}

/// Computes like ops of sibling blocks once, in the block above them.
pub fn hoist(ledger: &mut Ledger) {
    let schedule = ledger.editor.schedule();
    let mut latest: FxHashMap<u64, Value> =
        FxHashMap::with_capacity_and_hasher(schedule.len(), Default::default());
    for value in schedule {
        let Some(signature) =
            Signature::of(&ledger.editor, value).filter(|_| is_movable(ledger, value))
        else {
            continue;
        };
        let kept = latest.entry(signature.digest()).or_insert(value);
        let twin = *kept;
        let merged = twin != value
            && (ledger.is_fresh(twin) || ledger.is_fresh(value))
            && Signature::of(&ledger.editor, twin).as_ref() == Some(&signature)
            && ledger.attempt(Builtin::Hoist, |editor| {
                let above =
                    editor.cfg().common_dominator(editor[twin].block?, editor[value].block?);
                if Some(above) != editor[twin].block {
                    editor.move_to(twin, editor.end_of(above))?;
                }
                editor
                    .is_available(twin, editor.position(value))
                    .then(|| absorb(editor, twin, value))
            });
        if !merged {
            *kept = value;
        }
    }
}

/// Moves each op to the one block that uses it, or computes it again in each that does.
pub fn sink(ledger: &mut Ledger) {
    for value in ledger.editor.schedule().into_iter().rev() {
        let editor = &ledger.editor;
        // A freeze that ran again could choose again.
        if !ledger.is_fresh(value)
            || !is_movable(ledger, value)
            || editor[value].op == Op::Freeze
            || editor.users(value).len() > MAX_USERS
            || editor.users(value).iter().all(|&user| {
                editor[user].block == editor[value].block && editor[user].op != Op::Phi
            })
        {
            continue;
        }
        let block_of = |&(user, slot): &(Value, usize)| editor.use_position(user, slot).block;
        let mut blocks: Vec<Block> = editor.uses(value).iter().map(block_of).collect();
        blocks.sort_unstable();
        blocks.dedup();
        let home = editor.position(value).block;
        let inst = &editor[value];
        // What may vary must keep one value, also over the trips of a loop.
        let is_repeatable = !inst.op.may_vary(inst.flags);
        let runs_no_more_often = |block: Block| {
            !editor.cfg().irreducible
                && editor
                    .cfg()
                    .loop_of(block)
                    .is_none_or(|header| editor.cfg().loop_contains(header, home))
        };
        let Some(common) =
            blocks.iter().copied().reduce(|a, b| editor.cfg().common_dominator(a, b))
        else {
            continue;
        };
        if blocks == [home] || !(is_repeatable || runs_no_more_often(common)) {
            continue;
        }
        let moved = common != home
            && ledger.attempt(Builtin::Sink, |editor| {
                editor.move_to(value, editor.before_uses(value, common))
            });
        if !moved && is_repeatable && (2..=MAX_COPIES).contains(&blocks.len()) {
            ledger.attempt(Builtin::Sink, |editor| {
                blocks
                    .iter()
                    .filter(|&&block| block != home)
                    .try_for_each(|&block| copy_into(editor, value, block))
            });
        }
    }
}

fn copy_into(editor: &mut Editor, value: Value, block: Block) -> Option<()> {
    let at: Position = editor.before_uses(value, block);
    let Inst { op, ty, flags, ref args, .. } = editor[value];
    let copy = editor.insert(
        Inst { origin: Some(editor.origin_of(value)), ..Inst::new(op, ty, flags, args) },
        at,
    )?;
    for (user, slot) in editor.uses(value) {
        if editor.use_position(user, slot).block == block {
            editor.set_operand(user, slot, copy);
        }
    }
    Some(())
}
