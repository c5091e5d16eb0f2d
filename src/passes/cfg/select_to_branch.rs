//! The reverse of if-conversion: selects on one condition that only feed phis become a branch.
//!
//! ```text
//! body: %a = select i1 %c, %x, %y  ->  body: br i1 %c, %arm, %join
//!       %b = select i1 %c, %y, %z      arm:  br %join
//! join: %p = phi [%a, %body], ...      join: %p = phi [%x, %arm], [%y, %body], ...
//!       %q = phi [%b, %body], ...            %q = phi [%y, %arm], [%z, %body], ...
//! ```

use rustc_hash::FxHashSet;

use crate::edit::Transaction;
use crate::ir::{Block, Branchless, Decision, Editor, Limit, Op, Type, Value};
use crate::passes::{Context, Pass};
use crate::rules::RuleId;

const SELECT_TO_BRANCH: RuleId = RuleId { name: "select-to-branch", family: "control" };
/// Each trial prices the whole function, so a round makes few.
const MAX_TRIALS: Limit = Limit::new("branch-trials", 12);

pub struct SelectToBranch;

impl Pass for SelectToBranch {
    fn name_and_rules(&self) -> (&'static str, &'static [RuleId]) {
        ("select-to-branch", &[SELECT_TO_BRANCH])
    }

    fn run(&self, transaction: &mut Transaction, context: &Context) {
        if !transaction.allows(SELECT_TO_BRANCH) {
            return;
        }
        let least = transaction.pricer().model.limits.branched_selects as usize;
        let editor = &transaction.editor;
        let marked =
            editor.values.iter().filter(|it| it.branchless != Branchless::No && it.block.is_some());
        let unpredictable: FxHashSet<Value> = marked.map(|inst| inst.args[0]).collect();
        let group = |block| {
            Some((block, group(editor, block, &unpredictable).filter(|it| it.len() >= least)?))
        };
        let groups: Vec<(Block, Vec<Value>)> =
            MAX_TRIALS.take(editor.live_blocks().filter_map(group)).collect();
        for (block, phis) in groups {
            let facts = transaction.facts(context.undef);
            transaction.attempt_whole(SELECT_TO_BRANCH, |editor| {
                let select = editor.incoming(phis[0], block)?;
                let mut condition = editor[select].args[0];
                if !facts[condition].is_well_defined() {
                    // A select on poison is poison; a branch on it is undefined.
                    condition = editor.freeze(condition, editor.end_of(block))?;
                }
                branch_instead(editor, block, condition, &phis)
            });
        }
    }
}

/// The phis that the block jumps to with selects on one condition, which nothing else uses.
fn group(editor: &Editor, block: Block, unpredictable: &FxHashSet<Value>) -> Option<Vec<Value>> {
    let join = editor
        .jump_target(block)
        .filter(|&join| editor.has_phis(join) && editor.may_add_blocks(block))?;
    let slot = editor.pred_index(join, block)?;
    let condition_of = |phi: Value| {
        let (select, inst) = (editor[phi].args[slot], &editor[editor[phi].args[slot]]);
        let is_alone = inst.op == Op::Select
            && inst.block == Some(block)
            && editor.users(select).len() == 1
            && inst.flags.is_empty();
        let may_branch = |it: &Value| editor[*it].ty == Type::BOOL && !unpredictable.contains(it);
        is_alone.then(|| inst.args[0]).filter(may_branch)
    };
    let condition = editor.phis_now(join).find_map(condition_of)?;
    let phis: Vec<Value> =
        editor.phis_now(join).filter(|&phi| condition_of(phi) == Some(condition)).collect();
    // Masks are how a program avoids a branch.
    phis.iter().any(|&phi| !editor.is_masking_select(editor[phi].args[slot])).then_some(phis)
}

fn branch_instead(
    editor: &mut Editor,
    block: Block,
    condition: Value,
    phis: &[Value],
) -> Option<()> {
    let join = editor[block].succs[0];
    editor.branch_by(block, &Decision::Test(condition, Box::new([0, 0].map(Decision::Edge))))?;
    let arm = editor.split_edge(block, 0)?;
    let slots = [editor.pred_index(join, arm)?, editor.pred_index(join, block)?];
    for &phi in phis {
        let arms = editor[editor[phi].args[slots[0]]].args.clone();
        editor.set_operand(phi, slots[0], arms[1]);
        editor.set_operand(phi, slots[1], arms[2]);
    }
    Some(())
}
