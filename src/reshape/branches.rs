//! Folds decided branches, and clears away the blocks that rewriting has emptied.

use std::cell::LazyCell;

use crate::extract::Tally;
use crate::ir::{Block, Cfg, Function, Op, Value};
use crate::rules::{Builtin, Disabled};

/// A sweep over the function clears one level of nested branches. There may be this many sweeps,
/// or as many as look at `FUEL` values in all.
const LEAST_SWEEPS: usize = 16;
const FUEL: usize = 300_000;

/// `input` is the function as it was lifted: its own empty blocks are there for a reason.
pub fn tidy(function: &mut Function, input: &Function, disabled: Disabled, tally: &mut Tally) {
    function.delete_dead_code();
    if function.traits.fixed_cfg || !disabled.allows(Builtin::FoldBranch) {
        return;
    }
    // Blocks with `!llvm.loop` are the input's, and no rewrite makes a cycle.
    let cfg = LazyCell::new(|| Cfg::new(input));
    let may_go_back = |from: Block, to: Block| {
        to.index() < input.blocks.len() && (cfg.irreducible || cfg.dominates(to, from))
    };
    for _ in 0..LEAST_SWEEPS.max(FUEL / function.values.len()) {
        let mut folded = false;
        for block in function.live_blocks().collect::<Vec<_>>() {
            if fold(function, block, may_go_back) {
                tally.count(Builtin::FoldBranch.name());
                folded = true;
            }
        }
        if folded {
            function.delete_unreachable_blocks();
            remove_lone_phis(function, input);
            function.delete_dead_code();
        }
        let mut bypassed = false;
        for block in function.live_blocks().collect::<Vec<_>>() {
            let was_empty = input
                .blocks
                .get(block.index())
                .is_some_and(|old| old.insts.len() == 1 && old.succs.len() == 1);
            bypassed |= !was_empty && bypass(function, block, may_go_back);
        }
        if !folded && !bypassed {
            return;
        }
    }
}

/// The block that an edge leads to once an empty block is skipped, and the predecessor it comes from.
fn destination(function: &Function, from: Block, to: Block) -> (Block, Block) {
    let is_empty = function[to].insts.len() == 1
        && function[function.terminator(to)].op == Op::Jump
        && !function[to].has_loop_hints;
    if is_empty { (function[to].succs[0], to) } else { (to, from) }
}

/// Turns a branch or switch into a jump if it always does the same.
fn fold(function: &mut Function, block: Block, may_go_back: impl Fn(Block, Block) -> bool) -> bool {
    let (terminator, data) = (&function[function.terminator(block)], &function[block]);
    if !matches!(terminator.op, Op::Branch | Op::Switch) {
        return false;
    }
    let does_the_same = |&succ: &Block| {
        let ((join, first), (other_join, second)) =
            (destination(function, block, data.succs[0]), destination(function, block, succ));
        let incoming = |phi: Value, pred: Block| {
            function.pred_index(join, pred).map(|slot| function[phi].args[slot])
        };
        let agrees = |phi: Value| {
            incoming(phi, first)
                .zip(incoming(phi, second))
                .is_some_and(|(a, b)| function.same(a, b))
        };
        join == other_join && (first == second || function.phis(join).all(agrees))
    };
    let taken = match (terminator.op, function.int(terminator.args[0])) {
        (Op::Branch, Some(holds)) => 1 - holds as usize,
        (_, Some(value)) => {
            data.cases.iter().position(|&case| case == value).map_or(0, |case| case + 1)
        }
        // Two ways back to one header are two loops, and the metadata is for one of them.
        _ if data.has_loop_hints && data.succs.iter().any(|&succ| succ != data.succs[0]) => {
            return false;
        }
        _ if data.succs[1..].iter().all(does_the_same) => 0,
        _ => return false,
    };
    let target = data.succs[taken];
    function[block].has_loop_hints = data.has_loop_hints && may_go_back(block, target);
    function.keep_only_edge(block, target);
    true
}

/// Replaces the phis of blocks that have lost all predecessors but one.
fn remove_lone_phis(function: &mut Function, input: &Function) {
    let had_several =
        |block: Block| input.blocks.get(block.index()).is_none_or(|old| old.preds.len() > 1);
    let blocks: Vec<Block> = function
        .live_blocks()
        .filter(|&block| function[block].preds.len() == 1 && had_several(block))
        .collect();
    replace_phis(function, &blocks);
}

fn replace_phis(function: &mut Function, blocks: &[Block]) {
    let phis = blocks.iter().flat_map(|&block| function.phis(block));
    let heirs: Vec<(Value, Value)> = phis.map(|phi| (phi, function[phi].args[0])).collect();
    if !heirs.is_empty() {
        function.replace_all(&heirs);
    }
}

/// Leads the one predecessor of an empty block straight to its successor.
fn bypass(
    function: &mut Function,
    block: Block,
    may_go_back: impl Fn(Block, Block) -> bool,
) -> bool {
    let &[pred] = &function[block].preds[..] else { return false };
    let (join, via) = destination(function, pred, block);
    let is_plain =
        matches!(function[function.terminator(pred)].op, Op::Jump | Op::Branch | Op::Switch);
    // One loop's metadata must not come to lie on the back edge of another.
    let shares_hints = || function[pred].has_loop_hints && may_go_back(pred, join);
    if via != block || join == block || !is_plain || shares_hints() {
        return false;
    }
    match function.pred_index(join, pred).zip(function.pred_index(join, block)) {
        Some((direct, own))
            if function
                .phis(join)
                .any(|phi| !function.same(function[phi].args[direct], function[phi].args[own])) =>
        {
            return false;
        }
        Some(_) => {}
        None => function.rename_pred(join, block, pred),
    }
    function[pred].succs.iter_mut().filter(|succ| **succ == block).for_each(|succ| *succ = join);
    function.delete_block(block);
    true
}

/// Joins the blocks that rewriting has left in a straight line. No machine code depends on it.
pub fn merge_blocks(function: &mut Function, input: &Function) {
    if function.traits.fixed_cfg {
        return;
    }
    for block in Cfg::new(function).order {
        let &[pred] = &function[block].preds[..] else { continue };
        let was_in_line = input
            .blocks
            .get(block.index())
            .is_some_and(|old| old.preds == [pred] && input[pred].succs == [block]);
        let jump = function.terminator(pred);
        if was_in_line
            || function[jump].op != Op::Jump
            || function[block].has_records
            || function.phis(block).next().is_some()
        {
            continue;
        }
        let data = std::mem::take(&mut function[block]);
        function[jump].block = None;
        for &value in &data.insts {
            (function[value].block, function[value].moved) = (Some(pred), true);
        }
        data.succs.iter().for_each(|&succ| function.rename_pred(succ, block, pred));
        let head = &mut function[pred];
        head.insts.pop();
        head.insts.extend(data.insts);
        (head.succs, head.cases, head.weights, head.has_loop_hints) =
            (data.succs, data.cases, data.weights, data.has_loop_hints);
    }
}
