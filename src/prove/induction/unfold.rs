//! Copies a loop of the source, as peeling, unrolling and unswitching do, but keeps every test.
//!
//! Each edge of a copy leads to some copy of its old successor, so every run does just what it did. That
//! holds whichever copy is entered, and an *oracle* may choose that: a condition that the proof sets as it likes.

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::cut::{Oracle, append};
use crate::ir::{
    Args, Block, BlockData, Cfg, Described, EffectKind, Flags, Function, Inst, Op, Type, Value,
};

/// Which copy a loop is entered by.
pub enum Entry {
    Copy(usize),
    /// The one that goes with the edge that the target takes at this block.
    Fork(Block, Box<[Entry; 2]>),
}

pub struct Unfolding {
    pub header: Block,
    /// For each copy, the one that runs the next trip. The first is the original.
    pub next: Vec<usize>,
    pub entry: Entry,
}

#[derive(Default)]
struct Copy {
    blocks: FxHashMap<Block, Block>,
    values: FxHashMap<Value, Value>,
}

impl Copy {
    fn block(&self, block: Block) -> Block {
        self.blocks.get(&block).copied().unwrap_or(block)
    }

    fn value(&self, value: Value) -> Value {
        self.values.get(&value).copied().unwrap_or(value)
    }
}

/// Whether it may matter which copy of an instruction runs.
pub fn may_be_copied(function: &Function, value: Value) -> bool {
    !function[value].ty.is_opaque()
        && function.effect(value).is_none_or(|it| {
            !it.attributes.convergent
                && !matches!(it.kind, EffectKind::Alloca | EffectKind::Other)
                && it.intrinsic.as_deref() != Some("llvm.experimental.noalias.scope.decl")
        })
}

impl Unfolding {
    /// Returns the header of each copy.
    pub fn apply(&self, subject: &mut Described, oracles: &mut Vec<Oracle>) -> Vec<Block> {
        let cfg = Cfg::new(&subject.function);
        let (header, blocks) = (self.header, cfg.loop_blocks(self.header));
        let others = (1..self.next.len()).map(|_| copy_blocks(subject, blocks));
        let copies: Vec<Copy> = std::iter::once(Copy::default()).chain(others).collect();
        let function = &mut subject.function;
        let inside: FxHashSet<Block> = blocks.iter().copied().collect();
        let is_inside = |block: &Block| inside.contains(block);
        let edges = |function: &Function, block: Block| -> Vec<(Block, Args)> {
            let inputs =
                |at: usize| function.phis(block).map(|phi| function[phi].args[at]).collect();
            function[block].preds.iter().enumerate().map(|(at, &pred)| (pred, inputs(at))).collect()
        };
        let (back, forward): (Vec<_>, Vec<_>) =
            edges(function, header).into_iter().partition(|it| is_inside(&it.0));
        let exits =
            blocks.iter().flat_map(|&it| function[it].succs.clone()).filter(|it| !is_inside(it));
        for exit in exits.unique().collect::<Vec<_>>() {
            for (pred, inputs) in edges(function, exit).into_iter().filter(|it| is_inside(&it.0)) {
                for copy in &copies[1..] {
                    add_edge(
                        function,
                        copy.block(pred),
                        exit,
                        inputs.iter().map(|&it| copy.value(it)),
                    );
                }
            }
        }
        let headers: Vec<Block> = copies.iter().map(|copy| copy.block(header)).collect();
        for &header in &headers {
            function[header].preds.clear();
            function
                .phis(header)
                .collect::<Vec<_>>()
                .into_iter()
                .for_each(|phi| function[phi].args.clear());
        }
        for ((copy, &next), (pred, inputs)) in
            copies.iter().zip(&self.next).cartesian_product(&back)
        {
            redirect(function, copy.block(*pred), copy.block(header), headers[next]);
            add_edge(
                function,
                copy.block(*pred),
                headers[next],
                inputs.iter().map(|&it| copy.value(it)),
            );
        }
        let preheader = function.blocks.push(BlockData::default());
        let types: Vec<Type> = function.phis(header).map(|phi| function[phi].ty).collect();
        let firsts: Vec<Value> =
            types.into_iter().map(|ty| append(function, preheader, Op::Phi, ty, &[])).collect();
        for (pred, inputs) in forward {
            redirect(function, pred, header, preheader);
            add_edge(function, pred, preheader, inputs);
        }
        enter(function, preheader, &self.entry, &headers, &firsts, oracles);
        repair_uses(function, blocks, &copies);
        subject.values.resize(subject.function.values.len(), Default::default());
        headers
    }
}

/// The copies lead to each other, and to the same exits, which do not know them yet.
fn copy_blocks(subject: &mut Described, blocks: &[Block]) -> Copy {
    let (function, mut copy) = (&mut subject.function, Copy::default());
    for &block in blocks {
        copy.blocks.insert(block, function.blocks.push(function[block].clone()));
        for value in function[block].insts.clone() {
            copy.values.insert(value, function.push(function[value].clone()));
            subject.values.push(subject.values[value].clone());
        }
    }
    for &block in copy.blocks.values() {
        let BlockData { insts, preds, succs, .. } = &mut function[block];
        preds.iter_mut().chain(succs).for_each(|it| *it = copy.block(*it));
        insts.iter_mut().for_each(|it| *it = copy.value(*it));
        for value in insts.clone() {
            function[value].block = Some(block);
            function[value].args.iter_mut().for_each(|it| *it = copy.value(*it));
        }
    }
    copy
}

fn redirect(function: &mut Function, from: Block, old: Block, new: Block) {
    function[from].succs.iter_mut().filter(|succ| **succ == old).for_each(|succ| *succ = new);
}

fn add_edge(
    function: &mut Function,
    from: Block,
    to: Block,
    inputs: impl IntoIterator<Item = Value>,
) {
    function[to].preds.push(from);
    let phis: Vec<Value> = function.phis(to).collect();
    phis.into_iter().zip(inputs).for_each(|(phi, input)| function[phi].args.push(input));
}

/// Ends a block with the way to a copy.
fn enter(
    function: &mut Function,
    block: Block,
    entry: &Entry,
    headers: &[Block],
    firsts: &[Value],
    oracles: &mut Vec<Oracle>,
) {
    match entry {
        &Entry::Copy(copy) => {
            append(function, block, Op::Jump, Type::VOID, &[]);
            function[block].succs = vec![headers[copy]];
            add_edge(function, block, headers[copy], firsts.iter().copied());
        }
        Entry::Fork(fork, arms) => {
            let poison = function.push(Inst::new(Op::Poison, Type::BOOL, Flags::NONE, &[]));
            let value = append(function, block, Op::Freeze, Type::BOOL, &[poison]);
            append(function, block, Op::Branch, Type::VOID, &[value]);
            oracles.push(Oracle { value, fork: *fork });
            for arm in arms.iter() {
                let next =
                    function.blocks.push(BlockData { preds: vec![block], ..BlockData::default() });
                function[block].succs.push(next);
                enter(function, next, arm, headers, firsts, oracles);
            }
        }
    }
}

/// Lets each use after the loop read the copy that has run last. A phi goes into every block on the way
/// back from the use to the loop, and those that choose nothing are removed again.
fn repair_uses(function: &mut Function, blocks: &[Block], copies: &[Copy]) {
    let copy_of: FxHashMap<Block, &Copy> = copies
        .iter()
        .cartesian_product(blocks)
        .map(|(copy, &block)| (copy.block(block), copy))
        .collect();
    let defined: FxHashSet<Value> =
        blocks.iter().flat_map(|&it| function[it].insts.clone()).collect();
    let mut work = Vec::new();
    for user in function.insts() {
        let (inst, block) = (&function[user], function[user].block.unwrap_or(Block::ENTRY));
        for slot in (0..inst.args.len()).filter(|&slot| defined.contains(&inst.args[slot])) {
            let place = if inst.op == Op::Phi { function[block].preds[slot] } else { block };
            work.extend((!copy_of.contains_key(&place)).then_some((user, slot, place)));
        }
    }
    let mut phis: indexmap::IndexMap<(Value, Block), Value> = indexmap::IndexMap::new();
    while let Some((user, slot, block)) = work.pop() {
        let value = function[user].args[slot];
        function[user].args[slot] = match copy_of.get(&block) {
            Some(copy) => copy.value(value),
            None => *phis.entry((value, block)).or_insert_with(|| {
                let preds = function[block].preds.clone();
                let inst =
                    Inst::new(Op::Phi, function[value].ty, Flags::NONE, &vec![value; preds.len()]);
                let phi = function.push(Inst { block: Some(block), ..inst });
                work.extend(preds.into_iter().enumerate().map(|(slot, pred)| (phi, slot, pred)));
                phi
            }),
        };
    }
    let mut same: FxHashMap<Value, Value> = FxHashMap::default();
    let resolve = |same: &FxHashMap<Value, Value>, value| {
        std::iter::successors(Some(value), |it| same.get(it).copied()).last().unwrap_or(value)
    };
    loop {
        let count = same.len();
        for &phi in phis.values().rev() {
            let inputs = function[phi].args.iter().map(|&it| resolve(&same, it));
            if let Ok(only) = inputs.filter(|&it| it != phi).all_equal_value() {
                same.entry(phi).or_insert(only);
            }
        }
        if same.len() == count {
            break;
        }
    }
    for (&(_, block), &phi) in phis.iter().filter(|it| !same.contains_key(it.1)) {
        function[block].insts.insert(0, phi);
    }
    let args = function.values.iter_mut().flat_map(|inst| &mut inst.args);
    args.for_each(|arg| *arg = resolve(&same, *arg));
}
