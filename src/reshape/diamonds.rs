//! Trades a branch and its phis for selects, and the other way round.

use rustc_hash::FxHashSet;

use crate::extract::Ledger;
use crate::ir::{Block, Branchless, Editor, Flags, Function, Inst, Op, Type, Value};
use crate::rules::Builtin;

/// Longer chains of blocks are not followed.
const MAX_ARM_BLOCKS: usize = 12;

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
        while arm.blocks.len() < MAX_ARM_BLOCKS
            && editor[arm.join].preds.len() == 1
            && editor[editor.terminator(arm.join)].op == Op::Jump
        {
            arm.blocks.push(arm.join);
            (arm.exit, arm.join) = (arm.join, editor[arm.join].succs[0]);
        }
        arm
    }
}

/// Runs both arms of a cheap diamond, and selects. The branch is left to be folded.
pub fn flatten(ledger: &mut Ledger) {
    if ledger.editor.traits.fixed_cfg || !ledger.disabled.allows(Builtin::FoldBranch) {
        return;
    }
    let max_arm = ledger.pricer.model.limits.flattened_arm as usize;
    for head in ledger.editor.cfg().order.clone().into_iter().rev() {
        let editor = &ledger.editor;
        let branch = editor.terminator(head);
        if editor[branch].op != Op::Branch || editor[editor[branch].args[0]].op.is_constant() {
            continue;
        }
        let [yes, no] = [0, 1].map(|side| Arm::follow(editor, head, editor[head].succs[side]));
        let ops =
            |arm: &Arm| arm.blocks.iter().map(|&it| editor.members(it).len() - 1).sum::<usize>();
        if yes.join == no.join
            && ops(&yes).max(ops(&no)) <= max_arm
            && yes.exit != no.exit
            && !yes
                .blocks
                .iter()
                .chain(&no.blocks)
                .chain([&head])
                .any(|&block| editor[block].has_loop_hints)
        {
            ledger.attempt(Builtin::Flatten, |editor| flatten_diamond(editor, head, &yes, &no));
        }
    }
}

fn flatten_diamond(editor: &mut Editor, head: Block, yes: &Arm, no: &Arm) -> Option<()> {
    let (branch, end) = (editor.terminator(head), editor.end_of(head));
    // A branch on undef has undefined behaviour, so its condition may be read any number of times.
    let condition = editor[branch].args[0];
    for &block in yes.blocks.iter().chain(&no.blocks) {
        let members = editor.members(block);
        for &value in &members[..members.len() - 1] {
            (!editor.is_pinned(value) && editor[value].op != Op::Phi).then_some(())?;
            editor.move_to(value, end)?;
        }
    }
    let slots = [editor.pred_index(yes.join, yes.exit)?, editor.pred_index(no.join, no.exit)?];
    for phi in editor.phis_now(yes.join).collect::<Vec<_>>() {
        let [first, second] = slots.map(|slot| editor[phi].args[slot]);
        if !editor.same(first, second) {
            let inst = Inst {
                origin: Some(editor.origin_of(phi)),
                branchless: editor[branch].branchless,
                ..Inst::new(Op::Select, editor[phi].ty, Flags::NONE, &[condition, first, second])
            };
            let select = editor.insert(inst, end)?;
            slots.into_iter().for_each(|slot| editor.set_operand(phi, slot, select));
        }
        if editor[phi].args.len() == 2 {
            editor.replace(phi, editor[phi].args[0]);
        }
    }
    let always = editor.constant(Op::int(1), Type::BOOL);
    editor.set_operand(branch, 0, always);
    Some(())
}

/// For each block whose successor's phis take several selects on one condition from it: the function
/// with a branch in their place. The caller prices it.
pub fn selects_to_branches<'f>(
    function: &'f Function,
    least_selects: u32,
    is_defined: impl Fn(Value) -> bool + 'f,
) -> impl Iterator<Item = Function> + 'f {
    let mut use_counts = vec![0_u32; function.values.len()];
    let mut must_not_branch = vec![false; function.values.len()];
    for inst in function.insts().map(|value| &function[value]) {
        inst.args.iter().for_each(|arg| use_counts[arg.index()] += 1);
        if inst.branchless != Branchless::No {
            must_not_branch[inst.args[0].index()] = true;
        }
    }
    function.live_blocks().filter(|_| !function.traits.fixed_cfg).filter_map(move |block| {
        let &[join] = &function[block].succs[..] else { return None };
        let slot = function.pred_index(join, block).filter(|_| {
            function[function.terminator(block)].op == Op::Jump && !function[block].has_loop_hints
        })?;
        let condition_of = |phi: Value| {
            let select = function[phi].args[slot];
            let inst = &function[select];
            let is_alone = inst.op == Op::Select
                && inst.block == Some(block)
                && use_counts[select.index()] == 1
                && inst.flags.is_empty();
            is_alone.then(|| inst.args[0]).filter(|&condition| {
                function[condition].ty == Type::BOOL && !must_not_branch[condition.index()]
            })
        };
        let condition = function.phis(join).find_map(condition_of)?;
        let phis: FxHashSet<Value> =
            function.phis(join).filter(|&phi| condition_of(phi) == Some(condition)).collect();
        // Masks are how a program avoids a branch.
        let are_masks =
            phis.iter().all(|&phi| function.is_masking_select(function[phi].args[slot]));
        (phis.len() >= least_selects as usize && !are_masks)
            .then(|| branch_instead(function, block, slot, condition, &phis, is_defined(condition)))
    })
}

fn branch_instead(
    function: &Function,
    block: Block,
    slot: usize,
    mut condition: Value,
    phis: &FxHashSet<Value>,
    is_defined: bool,
) -> Function {
    let (mut function, join) = (function.clone(), function[block].succs[0]);
    if !is_defined {
        // A select on poison is poison; a branch on it is undefined.
        let end = function[block].insts.len() - 1;
        condition = function.insert(
            block,
            end,
            Inst::new(Op::Freeze, Type::BOOL, Flags::NONE, &[condition]),
        );
    }
    let arm = function.add_block();
    function[arm].preds.push(block);
    function.set_terminator(arm, Op::Jump, &[], &[join]);
    function.set_terminator(block, Op::Branch, &[condition], &[arm, join]);
    function.add_pred(join, arm, |function, phi| {
        let incoming = function[phi].args[slot];
        if !phis.contains(&phi) {
            return incoming;
        }
        function[phi].args[slot] = function[incoming].args[2];
        function[incoming].args[1]
    });
    function.delete_dead_code();
    function
}
