//! What branches and assumes tell of a function's values.

use std::iter::successors;

use crate::ir::{Block, Editor, EffectKind, Op, Position, Value};

/// How many dominators above a value are asked for their branches.
const MAX_DOMINATORS: usize = 8;
/// How far an arm of a phi, or a test's `and`s and `or`s, are followed.
const MAX_DEPTH: u32 = 6;

/// The condition of the branch in `from`, and its value on the way to `to`.
fn edge_test(editor: &Editor, from: Block, to: Block) -> Option<(Value, bool)> {
    let (branch, succs) = (&editor[editor.terminator(from)], &editor[from].succs);
    (branch.op == Op::Branch && succs[0] != succs[1]).then(|| (branch.args[0], to == succs[0]))
}

/// The same for the only way into a block.
fn entry_test(editor: &Editor, block: Block) -> Option<(Value, bool)> {
    let &[pred] = &editor[block].preds[..] else { return None };
    edge_test(editor, pred, block)
}

/// The operands of the select that the e-graph offers for the phi of a diamond.
pub fn as_select(editor: &Editor, phi: Value) -> Option<[Value; 3]> {
    let (inst, join) = (&editor[phi], editor[phi].block?);
    (inst.op == Op::Phi && inst.args.len() == 2 && !editor.cfg().is_cycle_entry(join))
        .then_some(())?;
    let head = editor.cfg().idom(join)?;
    let side = |slot: usize| match editor[join].preds[slot] {
        pred if pred == head => edge_test(editor, head, join),
        pred => entry_test(editor, pred).filter(|_| editor[pred].preds[0] == head),
    };
    let (test, first) = side(1).and(side(0))?;
    let [yes, no] = [!first, first].map(|slot| inst.args[usize::from(slot)]);
    let is_above = |arm| may_precede(editor, arm, join, MAX_DEPTH);
    (is_above(yes) && is_above(no)).then_some([test, yes, no])
}

/// Whether a value is computed above a join, or could be.
fn may_precede(editor: &Editor, value: Value, join: Block, depth: u32) -> bool {
    let inst = &editor[value];
    inst.block.is_none_or(|block| editor.cfg().strictly_dominates(block, join))
        || depth > 0
            && editor.is_speculatable(value)
            && !matches!(inst.op, Op::Phi | Op::Freeze)
            && inst.args.iter().all(|&arg| may_precede(editor, arg, join, depth - 1))
}

/// A function's assumes.
pub struct Tests(Vec<Value>);

impl Tests {
    pub fn new(editor: &Editor) -> Self {
        let is_assume = |&value: &Value| editor.effect_kind(value) == Some(EffectKind::Assume);
        Self(editor.insts().filter(is_assume).collect())
    }

    /// The tests whose outcomes are known wherever a value is read, the nearest first.
    pub fn above(&self, editor: &Editor, value: Value) -> Vec<(Value, bool)> {
        let place = match editor.uses(value)[..] {
            [(user, slot)] => editor.use_position(user, slot),
            _ => editor.position(value),
        };
        self.at(editor, place, None)
    }

    pub fn on_edge(&self, editor: &Editor, from: Block, to: Block) -> Vec<(Value, bool)> {
        self.at(editor, editor.end_of(from), edge_test(editor, from, to))
    }

    fn at(
        &self,
        editor: &Editor,
        place: Position,
        last: Option<(Value, bool)>,
    ) -> Vec<(Value, bool)> {
        let assumes =
            self.0.iter().rev().filter(|&&it| editor.dominates(editor.position(it), place));
        let assumed = assumes.map(|&it| (editor[it].args[0], true)).take(MAX_DOMINATORS);
        let blocks = successors(Some(place.block), |&block| editor.cfg().idom(block));
        let branched = blocks.take(MAX_DOMINATORS).filter_map(|block| entry_test(editor, block));
        let tests = last.into_iter().chain(assumed).chain(branched);
        tests.flat_map(|test| split(editor, test, MAX_DEPTH)).collect()
    }
}

/// The simplest tests that together say what this one does.
fn split(editor: &Editor, (test, holds): (Value, bool), depth: u32) -> Vec<(Value, bool)> {
    let args = &editor[test].args;
    let is = |slot: usize, truth: bool| editor.int(args[slot]) == Some(truth.into());
    let parts = match (editor[test].op, holds) {
        _ if depth == 0 => Vec::new(),
        (Op::And, true) | (Op::Or, false) => vec![(args[0], holds), (args[1], holds)],
        (Op::Select, true) if is(2, false) => vec![(args[0], true), (args[1], true)],
        (Op::Select, false) if is(1, true) => vec![(args[0], false), (args[2], false)],
        (Op::Xor, _) if is(1, true) => vec![(args[0], !holds)],
        _ => return vec![(test, holds)],
    };
    parts.into_iter().flat_map(|part| split(editor, part, depth - 1)).collect()
}
