//! What branches, switches and assumes say of the values at some place.

use std::iter::successors;

use smallvec::{SmallVec, smallvec};

use crate::ir::{Block, Editor, Limit, Op, Position, Value};

const DOMINATORS: Limit = Limit::new("synthesis-dominators", 12);
const ASSUMES: Limit = Limit::new("synthesis-assumes", 12);
const CASES: Limit = Limit::new("synthesis-cases", 16);
/// The blocks between a phi and the branch above it.
const REGION: Limit = Limit::new("synthesis-region", 20);
/// A value with more uses is taken to be read where it is computed.
const FEW_USES: usize = 8;
/// How deep a test's `and`s and `or`s are taken apart.
const SPLIT_DEPTH: u32 = 4;

/// Says that a value is one of some numbers, or that it is none of them. It is not poison.
#[derive(Clone)]
pub struct Guard {
    pub value: Value,
    pub numbers: SmallVec<[u128; 2]>,
    pub is_among: bool,
}

impl Guard {
    pub fn of_test(value: Value, holds: bool) -> Self {
        Self { value, numbers: smallvec![1], is_among: holds }
    }

    /// What holds if control goes from one block to the other. `None` if that says nothing, or too much.
    pub fn of_edge(editor: &Editor, from: Block, to: Block) -> Option<Self> {
        let (last, data) = (&editor[editor.terminator(from)], &editor[from]);
        match last.op {
            Op::Branch if data.succs[0] != data.succs[1] => {
                Some(Self::of_test(last.args[0], to == data.succs[0]))
            }
            Op::Switch if CASES.allows(data.cases.len()) => {
                let is_among = to != data.succs[0];
                let cases = data.cases.iter().zip(&data.succs[1..]);
                let listed = cases.filter(|case| (*case.1 == to) == is_among);
                let numbers: SmallVec<_> = listed.map(|case| *case.0).collect();
                (!numbers.is_empty()).then_some(Self { value: last.args[0], numbers, is_among })
            }
            _ => None,
        }
    }

    /// Whether a truth value holds, if the guard is on one.
    pub fn outcome(&self, editor: &Editor) -> Option<bool> {
        (editor[self.value].ty.is_bool() && self.numbers[..] == [1]).then_some(self.is_among)
    }

    /// Adds the simplest guards that together say what this one does.
    fn split(self, editor: &Editor, depth: u32, all: &mut Vec<Self>) {
        let args = &editor[self.value].args;
        let is = |slot: usize, truth: bool| editor.int(args[slot]) == Some(truth.into());
        let parts: SmallVec<[(usize, bool); 2]> =
            match (editor[self.value].op, self.outcome(editor)) {
                _ if depth == 0 => return all.push(self),
                (Op::And, Some(true)) => smallvec![(0, true), (1, true)],
                (Op::Or, Some(false)) => smallvec![(0, false), (1, false)],
                (Op::Select, Some(true)) if is(2, false) => smallvec![(0, true), (1, true)],
                (Op::Select, Some(false)) if is(1, true) => smallvec![(0, false), (2, false)],
                (Op::Xor, Some(holds)) if is(1, true) => smallvec![(0, !holds)],
                _ => return all.push(self),
            };
        for (slot, holds) in parts {
            Self::of_test(args[slot], holds).split(editor, depth - 1, all);
        }
    }
}

/// A place that every read of the value comes after, and the block to which control then goes, if
/// only a phi reads it.
pub fn place_of_reads(editor: &Editor, value: Value) -> (Position, Option<Block>) {
    if editor.users(value).len() > FEW_USES {
        return (editor.position(value), None);
    }
    let uses = editor.uses(value);
    let places = || uses.iter().map(|&(user, slot)| editor.use_position(user, slot));
    let blocks = places().map(|place| place.block);
    let Some(block) = blocks.reduce(|a, b| editor.cfg().common_dominator(a, b)) else {
        return (editor.position(value), None);
    };
    let first = places().filter(|place| place.block == block).min_by_key(|place| place.order);
    let next = match uses[..] {
        [(user, _)] if editor[user].op == Op::Phi => editor[user].block,
        _ => None,
    };
    (first.unwrap_or(editor.end_of(block)), next)
}

/// Those that hold at a place, and on the way from there to `next`. The nearest come first.
pub fn guards(
    editor: &Editor,
    assumes: &[Value],
    (place, next): (Position, Option<Block>),
) -> Vec<Guard> {
    let last = next.and_then(|next| Guard::of_edge(editor, place.block, next));
    let is_passed =
        |it: &&Value| editor.is_live(**it) && editor.dominates(editor.position(**it), place);
    let assumed = ASSUMES.take(assumes.iter().rev().filter(is_passed));
    let assumed = assumed.map(|&it| Guard::of_test(editor[it].args[0], true));
    let blocks = successors(Some(place.block), |&block| editor.cfg().idom(block));
    let branched = DOMINATORS.take(blocks).filter_map(|block| match editor[block].preds[..] {
        [pred] => Guard::of_edge(editor, pred, block),
        _ => None,
    });
    let mut all = Vec::new();
    for guard in last.into_iter().chain(assumed).chain(branched) {
        guard.split(editor, SPLIT_DEPTH, &mut all);
    }
    all
}

/// The blocks that decide by which edge a join is entered, its immediate dominator first. `None` unless
/// they form no cycle, and [`Guard::of_edge`] says all about each of their edges.
pub fn region(editor: &Editor, join: Block) -> Option<Vec<Block>> {
    let cfg = editor.cfg();
    (!cfg.irreducible && editor[join].preds.len() > 1).then_some(())?;
    let (mut blocks, mut work) = (vec![cfg.idom(join)?], vec![join]);
    while let Some(block) = work.pop() {
        (!cfg.is_cycle_entry(block)).then_some(())?;
        for &pred in &editor[block].preds {
            if !blocks.contains(&pred) {
                blocks.push(pred);
                work.push(pred);
                REGION.allows(blocks.len()).then_some(())?;
            }
        }
    }
    let is_plain = |&block: &Block| {
        matches!(editor[editor.terminator(block)].op, Op::Jump | Op::Branch | Op::Switch)
            && CASES.allows(editor[block].cases.len())
    };
    blocks.iter().all(is_plain).then_some(blocks)
}
