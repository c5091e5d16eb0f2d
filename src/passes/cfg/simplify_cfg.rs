//! Deletes dead code, folds decided branches, and clears away the blocks that rewriting has emptied.
//!
//! ```text
//! entry: br i1 true, %then, %join            ->  entry: br %join
//! then:  br %join                                join:  ret %x
//! join:  %p = phi [%x, %then], [%y, %entry]
//!        ret %p
//! ```

use crate::edit::Transaction;
use crate::ir::{Block, Editor, Function, Limit, Op, Value};
use crate::passes::{Context, Pass};
use crate::rules::RuleId;

pub const FOLD_BRANCH: RuleId = RuleId { name: "fold-branch", family: "control" };
const DEAD_CODE: RuleId = RuleId { name: "dead-code", family: "control" };

/// A sweep over the function clears one level of nested branches. There may be this many sweeps,
/// or as many as look at `FUEL` values in all.
const LEAST_SWEEPS: Limit = Limit::new("cfg-sweeps", 16);
const FUEL: usize = 300_000;

pub struct SimplifyCfg;

impl Pass for SimplifyCfg {
    fn name_and_rules(&self) -> (&'static str, &'static [RuleId]) {
        ("simplify-cfg", &[FOLD_BRANCH, DEAD_CODE])
    }

    fn run(&self, transaction: &mut Transaction, context: &Context) {
        let mark = transaction.mark();
        let may_fold = transaction.allows(FOLD_BRANCH);
        let (may_delete, editor) = (transaction.allows(DEAD_CODE), &mut transaction.editor);
        editor.remove_dead_code();
        // An unreachable block, which is not lifted, may use a slot where only a slot may stand.
        let is_unused_slot = |&value: &Value| {
            !editor.traits.fixed_cfg
                && editor.effect(value).is_some_and(|it| it.extent.is_some())
                && editor.users(value).is_empty()
        };
        let slots: Vec<Value> =
            editor.members(Block::ENTRY).into_iter().filter(is_unused_slot).collect();
        slots.into_iter().filter(|_| may_delete).for_each(|slot| _ = editor.delete_effect(slot));
        // What earlier edits have left dead goes with them.
        let was_dead = may_delete && mark.kept == 0 && editor.journal().len() > mark.length;
        let folds = if may_fold { sweep(editor, context.input) } else { 0 };
        if folds > 0 || was_dead {
            let folds = std::iter::repeat_n(FOLD_BRANCH.name, folds);
            transaction.keep(mark, folds.chain(was_dead.then_some(DEAD_CODE.name)));
        }
    }
}

/// Returns how many branches it has folded.
fn sweep(editor: &mut Editor, input: &Function) -> usize {
    let mut folds = 0;
    for _ in 0..LEAST_SWEEPS.most.max(FUEL / editor.values.len()) {
        let (length, earlier) = (editor.journal().len(), folds);
        for block in editor.blocks.indices() {
            let side = only_outcome(editor, block);
            folds += usize::from(side.and_then(|side| editor.fold_branch(block, side)).is_some());
        }
        if folds > earlier {
            editor.remove_unreachable_blocks();
            remove_lone_phis(editor, input);
            editor.remove_dead_code();
        }
        // The input's own empty blocks are there for a reason.
        let was_empty = |block: Block| {
            input.blocks.get(block).is_some_and(|old| old.insts.len() == 1 && old.succs.len() == 1)
        };
        for block in editor.blocks.indices().filter(|&block| !was_empty(block)) {
            editor.bypass(block);
        }
        if editor.journal().len() == length {
            return folds;
        }
    }
    LEAST_SWEEPS.reach();
    folds
}

/// The edge that a branch or a switch always takes, or may as well.
fn only_outcome(editor: &Editor, block: Block) -> Option<usize> {
    let data = &editor[block];
    let terminator = &editor[*data.insts.last()?];
    matches!(terminator.op, Op::Branch | Op::Switch).then_some(())?;
    // Where an edge leads once an empty block is skipped, and the predecessor that it comes from.
    let destination = |succ: Block| match editor.jump_target(succ) {
        Some(join) if editor.size(succ) == 1 && !editor[succ].has_loop_hints => (join, succ),
        _ => (succ, block),
    };
    let (join, first) = destination(data.succs[0]);
    let does_the_same = |&succ: &Block| {
        let (other_join, second) = destination(succ);
        join == other_join && (first == second || editor.has_same_incoming(join, first, second))
    };
    match (terminator.op, editor.int(terminator.args[0])) {
        (Op::Branch, Some(holds)) => Some(1 - holds as usize),
        (_, Some(value)) => Some(data.edge_for(value)),
        _ => data.succs[1..].iter().all(does_the_same).then_some(0),
    }
}

/// Replaces the phis of blocks that have lost all predecessors but one.
fn remove_lone_phis(editor: &mut Editor, input: &Function) {
    let had_several = |block: Block| input.blocks.get(block).is_none_or(|old| old.preds.len() > 1);
    let is_lone = |&&block: &&Block| editor[block].preds.len() == 1 && had_several(block);
    let blocks = editor.cfg().order.iter().filter(is_lone);
    let phis: Vec<Value> = blocks.flat_map(|&block| editor.phis_now(block)).collect();
    phis.into_iter().for_each(|phi| editor.replace_uses(phi, editor[phi].args[0]));
}
