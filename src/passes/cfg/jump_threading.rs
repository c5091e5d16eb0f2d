//! Jump threading: an edge that decides the next branch leads to a copy of that block without it.
//!
//! ```text
//! a:    br %join                       ->  a:    br %copy
//! join: %s = phi [1, %a], [%x, %b]         copy: call @f()
//!       call @f()                                br %one
//!       switch %s, %other [1: %one]        join: call @f()
//!                                                switch %x, %other [1: %one]
//! ```

use super::paths::Knowledge;
use crate::analysis::{Evidence, Frequencies};
use crate::edit::Transaction;
use crate::ir::{Block, Branchless, Editor, Limit, Op, Value};
use crate::passes::{Context, Pass};
use crate::rules::RuleId;

const THREAD_JUMP: RuleId = RuleId { name: "thread-jump", family: "control" };

/// Each trial prices the whole function, so a round makes few.
const MAX_TRIALS: Limit = Limit::new("threading-trials", 8);
/// A join of more edges is passed over.
const MAX_PREDS: Limit = Limit::new("threaded-edges", 64);
/// How many instructions beside phis are copied: without a profile, and with one.
const MAX_COPIED: [usize; 2] = [8, 24];
/// The least that a thread must save for each instruction that it copies, in instructions a call.
const LEAST_SAVED: f64 = 0.1;

/// Ways into `blocks[0]` that go on through the others, and leave the last by the same edge.
struct Thread {
    preds: Vec<Block>,
    blocks: Vec<Block>,
    side: usize,
}

pub struct JumpThreading;

impl Pass for JumpThreading {
    fn name_and_rules(&self) -> (&'static str, &'static [RuleId]) {
        ("jump-threading", &[THREAD_JUMP])
    }

    fn run(&self, transaction: &mut Transaction, context: &Context) {
        let traits = &transaction.editor.traits;
        if traits.fixed_cfg || !traits.target.takes_any_cfg || !transaction.allows(THREAD_JUMP) {
            return;
        }
        transaction.mark();
        let (editor, is_dirty) = (&transaction.editor, context.dirty_set(&transaction.editor));
        let is_changed = |&block: &Block| {
            let last = editor.terminator(block);
            matches!(editor[last].op, Op::Branch | Op::Switch)
                && (is_dirty(last) || editor.phis_now(block).any(&is_dirty))
        };
        let threads =
            editor.live_blocks().filter(is_changed).flat_map(|block| threads(editor, block));
        let mut worthy: Vec<(f64, Thread)> =
            threads.filter_map(|it| Some((worth(transaction, &it)?, it))).collect();
        worthy.sort_by(|a, b| b.0.total_cmp(&a.0));
        for (_, thread) in MAX_TRIALS.take(worthy) {
            transaction.attempt_whole(THREAD_JUMP, |editor| {
                // An earlier one may have changed the ways here.
                let &last = thread.blocks.last().filter(|&&it| editor.size(it) > 0)?;
                let is_same = |it: &Thread| it.blocks == thread.blocks && it.side == thread.side;
                let thread = self::threads(editor, last).into_iter().find(is_same)?;
                apply(editor, &thread)
            });
        }
    }
}

fn copied(editor: &Editor, blocks: &[Block]) -> usize {
    blocks.iter().map(|&block| editor.size(block) - editor.phis_now(block).count() - 1).sum()
}

fn threads(editor: &Editor, block: Block) -> Vec<Thread> {
    let (last, mut found) = (&editor[editor.terminator(block)], Vec::<Thread>::new());
    let is_choice = matches!(last.op, Op::Branch | Op::Switch) && last.branchless == Branchless::No;
    if !is_choice || editor[last.args[0]].op.is_constant() {
        return found;
    }
    let mut work = vec![vec![block]];
    while let Some(blocks) = work.pop() {
        let preds = &editor[blocks[0]].preds;
        if preds.len() < 2
            || !MAX_PREDS.allows(preds.len())
            || copied(editor, &blocks) > MAX_COPIED[1]
        {
            continue;
        }
        for &pred in preds.iter().filter(|pred| !blocks.contains(pred)) {
            let path = [&[pred], &blocks[..]].concat();
            match outcome(editor, last.args[0], &path) {
                Some(side) => match found
                    .iter_mut()
                    .find(|it| it.blocks == blocks && it.side == side)
                {
                    Some(thread) => thread.preds.push(pred),
                    None => found.push(Thread { preds: vec![pred], blocks: blocks.clone(), side }),
                },
                // A state machine's arms meet in a latch before they come to its switch.
                None if blocks.len() == 1
                    && editor.has_phis(pred)
                    && editor.jump_target(pred).is_some() =>
                {
                    work.push(path)
                }
                None => {}
            }
        }
    }
    found
}

/// The edge by which the path leaves its last block, if it decides that.
fn outcome(editor: &Editor, operand: Value, path: &[Block]) -> Option<usize> {
    let block = path[path.len() - 1];
    let value =
        Knowledge::on_edge(editor, path[0], path[1]).facts_after(operand, path).constant()?;
    Some(match editor[editor.terminator(block)].op {
        Op::Branch => 1 - value as usize,
        _ => editor[block].edge_for(value),
    })
}

fn flow(editor: &Editor, frequencies: &Frequencies, thread: &Thread) -> f64 {
    let of_pred = |&pred: &Block| {
        let edges = editor[pred].succs.iter().zip(frequencies.probabilities(pred));
        frequencies.of(pred)
            * edges.filter(|edge| *edge.0 == thread.blocks[0]).map(|edge| edge.1).sum::<f64>()
    };
    thread.preds.iter().map(of_pred).sum()
}

/// How promising a thread is, if it is worth a trial.
fn worth(transaction: &Transaction, thread: &Thread) -> Option<f64> {
    let (editor, size) = (&transaction.editor, copied(&transaction.editor, &thread.blocks));
    let last = thread.blocks[thread.blocks.len() - 1];
    if transaction.judge.is_chaotic() {
        return Some(1.0);
    }
    // A copy of a header enters its loop from the side, which hides the loop from the back end.
    let (cfg, target) = (editor.cfg(), editor[last].succs[thread.side]);
    let enters_loop =
        |&it: &Block| cfg.is_cycle_entry(it) && (cfg.irreducible || cfg.loop_contains(it, target));
    let is_in_loop = thread.blocks.iter().any(enters_loop);
    let Some(frequencies) = transaction.pricer().frequencies() else {
        return (size <= 2 && !is_in_loop).then_some(1.0);
    };
    let is_measured = frequencies.evidence() == Evidence::Measured;
    let is_machine = is_measured && editor[editor.terminator(last)].op == Op::Switch;
    let runs = flow(editor, frequencies, thread) / frequencies.of(last).max(f64::MIN_POSITIVE);
    let saved = runs * f64::from(transaction.pricer().weight(last));
    let is_cheap =
        size <= MAX_COPIED[usize::from(is_measured)] && saved >= LEAST_SAVED * size as f64;
    (is_cheap && (is_machine || !is_in_loop)).then_some(saved)
}

fn apply(editor: &mut Editor, thread: &Thread) -> Option<()> {
    let (first, last) = (thread.blocks[0], thread.blocks[thread.blocks.len() - 1]);
    // The original keeps what the thread does not take away.
    let shares = (!editor[last].weights.is_empty()).then(|| {
        let frequencies = Frequencies::new(editor, editor.cfg());
        let total: f64 = editor[last].weights.iter().copied().map(f64::from).sum();
        let mut shares = frequencies.probabilities(last).to_vec();
        let taken =
            flow(editor, &frequencies, thread) / frequencies.of(last).max(f64::MIN_POSITIVE);
        shares[thread.side] = (shares[thread.side] - taken).max(0.0);
        shares.iter().map(|share| share * total.max(1e6)).collect::<Vec<f64>>()
    });
    // A loop whose way back is copied is another loop, of which its metadata does not speak.
    let is_latch = |&it: &Block| editor[it].has_loop_hints;
    let latches: Vec<Block> = thread.preds.iter().copied().filter(is_latch).collect();
    let is_header = thread.blocks.iter().any(|&it| editor.cfg().is_cycle_entry(it));
    (is_header || !thread.blocks.iter().any(is_latch)).then_some(())?;
    editor.copy_blocks(&thread.blocks, 1, |editor, copies| {
        let copy = |block| copies[0].block(block);
        for &block in latches.iter().filter(|_| is_header) {
            editor.drop_loop_hints(block)?;
        }
        thread.blocks.iter().try_for_each(|&block| editor.drop_loop_hints(copy(block)))?;
        thread
            .preds
            .iter()
            .try_for_each(|&pred| editor.redirect_to_copy(pred, first, copy(first)))?;
        // Only the way in has been decided, so the way out leads to the original.
        let target = editor[last].succs[thread.side];
        if copy(target) != target {
            editor.redirect_to_copy(copy(last), copy(target), target)?;
        }
        editor.fold_branch(copy(last), thread.side)?;
        shares
            .filter(|_| editor.size(last) > 0)
            .map_or(Some(()), |shares| editor.set_weights(last, &shares))
    })?;
    Some(())
}
