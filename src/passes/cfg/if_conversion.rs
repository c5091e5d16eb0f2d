//! If-conversion: both arms of a cheap diamond run, and selects take the place of its phis.
//!
//! ```text
//! entry: br i1 %c, %then, %join              ->  entry: %a = add i32 %x, 1
//! then:  %a = add i32 %x, 1                             %p = select i1 %c, i32 %a, i32 %x
//! join:  %p = phi [%a, %then], [%x, %entry]
//! ```

use itertools::Itertools;

use super::simplify_cfg::FOLD_BRANCH;
use crate::cost::Price;
use crate::edit::{Bar, Transaction};
use crate::ir::{Block, Editor, Flags, Inst, Limit, Op, Type, Value};
use crate::passes::{Context, Pass};
use crate::rules::RuleId;

pub const FLATTEN: RuleId = RuleId { name: "flatten", family: "control" };

/// Longer chains of blocks are not followed.
const MAX_ARM_BLOCKS: Limit = Limit::new("flattened-blocks", 12);

/// One side of a branch: the blocks that only it leads through, and where they end up.
struct Arm {
    blocks: Vec<Block>,
    /// The last of the blocks, or the branch's own.
    exit: Block,
    join: Block,
}

impl Arm {
    fn follow(editor: &Editor, head: Block, first: Block) -> Self {
        let mut arm = Self { blocks: Vec::new(), exit: head, join: first };
        while editor[arm.join].preds.len() == 1
            && let Some(next) = editor.jump_target(arm.join)
            && MAX_ARM_BLOCKS.allows(arm.blocks.len() + 1)
        {
            arm.blocks.push(arm.join);
            (arm.exit, arm.join) = (arm.join, next);
        }
        arm
    }
}

pub struct IfConversion;

impl Pass for IfConversion {
    fn name_and_rules(&self) -> (&'static str, &'static [RuleId]) {
        ("if-conversion", &[FLATTEN])
    }

    fn run(&self, transaction: &mut Transaction, _: &Context) {
        if !transaction.allows(FLATTEN) || !transaction.allows(FOLD_BRANCH) {
            return;
        }
        let max_arm = transaction.pricer().model.limits.flattened_arm as usize;
        for head in transaction.editor.cfg().order.clone().into_iter().rev() {
            let editor = &transaction.editor;
            let branch = &editor[editor.terminator(head)];
            if branch.op != Op::Branch || editor[branch.args[0]].op.is_constant() {
                continue;
            }
            let [yes, no] = [0, 1].map(|side| Arm::follow(editor, head, editor[head].succs[side]));
            let ops = |arm: &Arm| arm.blocks.iter().map(|&it| editor.size(it) - 1).sum::<usize>();
            if yes.join == no.join && yes.exit != no.exit && ops(&yes).max(ops(&no)) <= max_arm {
                let bar = Bar::Doubted(edge_price(transaction, [&yes, &no]));
                transaction.attempt_with(FLATTEN, bar, |editor| {
                    editor.preserving_cfg(|editor| flatten(editor, head, &yes, &no))
                });
            }
        }
    }
}

/// The jumps at the ends of the arms, and the copies on the edge that goes. Block placement and
/// coalescing remove most of those anyway, whereas a select is sure to cost.
fn edge_price(transaction: &Transaction, [yes, no]: [&Arm; 2]) -> Price {
    let (editor, pricer) = (&transaction.editor, transaction.pricer());
    let ends = [yes, no].into_iter().filter_map(|arm| arm.blocks.last());
    let jumps: Price = ends.map(|&end| transaction.price(editor.terminator(end))).sum();
    let stays = |&phi: &Value| {
        editor[phi].args.len() > 2
            && editor.incoming(phi, yes.exit) != editor.incoming(phi, no.exit)
    };
    let phis = editor.phis_now(yes.join).filter(stays).count() as Price;
    jumps + phis * pricer.estimate(Op::Phi, Type::BOOL, no.exit)
}

/// If-converts a branch whose one arm overwrites a store, whatever that costs.
pub fn flatten_overwriting(editor: &mut Editor, head: Block) -> Option<()> {
    let [yes, no] = [0, 1].map(|side| Arm::follow(editor, head, editor[head].succs[side]));
    (yes.join == no.join && yes.exit != no.exit).then_some(())?;
    overwriting_stores(editor, head, [&yes, &no])?;
    flatten(editor, head, &yes, &no)
}

/// The last effect before a branch, and the one effect of its arms, if both store to one place.
fn overwriting_stores(editor: &Editor, head: Block, arms: [&Arm; 2]) -> Option<[Value; 2]> {
    let effects = |block: Block| {
        let members = editor.members(block).into_iter().rev().skip(1);
        members.filter(|&value| !editor.is_speculatable(value))
    };
    let later = arms.iter().flat_map(|arm| &arm.blocks).flat_map(|&it| effects(it)).exactly_one();
    let later = later.ok().filter(|&it| editor.is_plain_store(it))?;
    let earlier = effects(head).next().filter(|&it| editor.are_alike(it, later))?;
    editor.same(editor[earlier].args[1], editor[later].args[1]).then_some([earlier, later])
}

fn flatten(editor: &mut Editor, head: Block, yes: &Arm, no: &Arm) -> Option<()> {
    let stores = overwriting_stores(editor, head, [yes, no]);
    let (branch, end) = (editor.terminator(head), editor.end_of(head));
    // A branch on undef has undefined behaviour, so its condition may be read any number of times.
    let (condition, branchless) = (editor[branch].args[0], editor[branch].branchless);
    for &block in yes.blocks.iter().chain(&no.blocks) {
        let members = editor.members(block);
        for &value in &members[..members.len() - 1] {
            if stores.is_some_and(|stores| stores[1] == value) {
                continue;
            }
            (editor.is_speculatable(value) && editor[value].op != Op::Phi).then_some(())?;
            editor.move_to(value, end)?;
        }
    }
    if let Some(stores @ [earlier, later]) = stores {
        let mut values = stores.map(|store| editor[store].args[0]);
        if yes.blocks.contains(&editor[later].block?) {
            values.reverse();
        }
        let select = Inst::new(
            Op::Select,
            editor[values[0]].ty,
            Flags::NONE,
            &[condition, values[0], values[1]],
        );
        let mut store = editor.common_inst(&stores);
        store.args[0] = editor.insert(Inst { branchless, ..select }, branch, end)?;
        editor.insert(store, earlier, end)?;
        stores.into_iter().try_for_each(|store| editor.delete_effect(store))?;
    }
    let slots = [editor.pred_index(yes.join, yes.exit)?, editor.pred_index(no.join, no.exit)?];
    for phi in editor.phis_now(yes.join).collect::<Vec<_>>() {
        let [first, second] = slots.map(|slot| editor[phi].args[slot]);
        if !editor.same(first, second) {
            let inst =
                Inst::new(Op::Select, editor[phi].ty, Flags::NONE, &[condition, first, second]);
            let select = editor.insert(Inst { branchless, ..inst }, branch, end)?;
            editor.set_operand(phi, slots[0], select);
        }
        if editor[phi].args.len() == 2 {
            editor.replace(phi, editor[phi].args[slots[0]]);
        }
    }
    editor.fold_branch(head, 0)?;
    yes.blocks.iter().try_for_each(|&block| editor.bypass(block))
}
