//! Edits of branches that gain nothing by themselves. Each is made for the e-graph to simplify what
//! it leaves, and is taken back unless the rounds after it make the function smaller and cheaper.
//!
//! ```text
//! entry: br i1 %a, %yes, %no  ->  entry: %c = select i1 %a, i1 %b, i1 %not.b
//! yes:   br i1 %b, %p, %q                br i1 %c, %p, %q
//! no:    br i1 %b, %q, %p
//! ```

use index_vec::IndexSlice;
use itertools::Itertools;

use super::if_conversion;
use crate::analysis::facts::Facts;
use crate::ir::{Args, Block, Branchless, Editor, Op, Type, Value};
use crate::rules::RuleId;

/// The blocks and the ops below a branch that may be run in any case.
const FLATTENED_BLOCKS: usize = 5;
const FLATTENED_OPS: usize = 10;
/// How many `and`s deep a condition is taken apart.
const DEPTH: u32 = 3;

type Edit = fn(&mut Editor, Block, &IndexSlice<Value, [Facts]>) -> Option<()>;

pub const RULES: [RuleId; 3] = [
    RuleId { name: "tighten-guard", family: "control" },
    RuleId { name: "combine-branches", family: "control" },
    if_conversion::FLATTEN,
];
/// One for each of the rules. Each takes a block that ends in a branch.
pub const EDITS: [Edit; 3] = [
    tighten_guard,
    |editor, head, _| combine_branches(editor, head),
    |editor, head, _| if_conversion::flatten_overwriting(editor, head),
];

/// The instructions, less the jumps that joining blocks may yet remove. An effect counts twice, so
/// that an op in place of a store is a gain. The editor must be in sync.
pub fn size(editor: &Editor) -> usize {
    let insts = editor.insts().filter(|&value| editor[value].op != Op::Jump);
    insts.map(|value| 1 + usize::from(editor.effect(value).is_some())).sum()
}

pub fn is_plain_branch(editor: &Editor, block: Block) -> bool {
    let is_plain =
        |last: &Value| editor[*last].op == Op::Branch && editor[*last].branchless == Branchless::No;
    editor[block].insts.last().is_some_and(is_plain)
        && editor.may_add_blocks(block)
        && editor[block].succs[0] != editor[block].succs[1]
}

/// Blocks below a branch that need not be skipped. Each comes after its predecessors.
struct Tree {
    head: Block,
    blocks: Vec<Block>,
}

impl Tree {
    fn exits(&self, editor: &Editor) -> Vec<Block> {
        let succs = [&self.head].into_iter().chain(&self.blocks).flat_map(|&it| &editor[it].succs);
        succs.copied().filter(|succ| !self.blocks.contains(succ)).unique().collect()
    }

    /// The largest with a branch of its own, and at most two ways out.
    fn below(editor: &Editor, head: Block) -> Option<Self> {
        let (mut tree, mut best, mut ops) = (Self { head, blocks: Vec::new() }, 0, 0);
        while tree.blocks.len() < FLATTENED_BLOCKS {
            let may_join = |&block: &Block| {
                let is_jump = editor.jump_target(block).is_some() && !editor[block].has_loop_hints;
                block != head
                    && (is_jump || is_plain_branch(editor, block))
                    && editor.size(block) + ops <= FLATTENED_OPS + 1
                    && editor[block]
                        .preds
                        .iter()
                        .all(|pred| *pred == head || tree.blocks.contains(pred))
                    && editor
                        .members(block)
                        .iter()
                        .rev()
                        .skip(1)
                        .all(|&it| editor.is_speculatable(it))
            };
            let Some(block) = tree.exits(editor).into_iter().find(may_join) else { break };
            ops += editor.size(block) - 1;
            tree.blocks.push(block);
            if tree.exits(editor).len() <= 2
                && tree.blocks.iter().any(|&it| editor[it].succs.len() > 1)
            {
                best = tree.blocks.len();
            }
        }
        tree.blocks.truncate(best);
        (best > 0).then_some(tree)
    }

    /// Selects among what `leaf` gives for the edges that can be taken from a block. The inner `None`
    /// says that nothing matters there.
    fn choose(
        &self,
        editor: &mut Editor,
        block: Block,
        leaf: &dyn Fn(&Editor, Block, Block) -> Option<Value>,
    ) -> Option<Option<Value>> {
        let mut arms = Args::new();
        for succ in editor[block].succs.clone() {
            arms.extend(match leaf(editor, block, succ) {
                None if self.blocks.contains(&succ) => self.choose(editor, succ, leaf)?,
                value => value,
            });
        }
        let (last, end) = (editor.terminator(self.head), editor.end_of(self.head));
        Some(match arms[..] {
            [yes, no] if !editor.same(yes, no) => {
                let condition = editor[editor.terminator(block)].args[0];
                Some(editor.add(Op::Select, editor[yes].ty, &[condition, yes, no], last, end)?)
            }
            _ => arms.first().copied(),
        })
    }

    fn choose_input(&self, editor: &mut Editor, phi: Value) -> Option<Value> {
        let input = |editor: &Editor, from, to| {
            (editor[phi].block == Some(to)).then(|| editor.incoming(phi, from))?
        };
        self.choose(editor, self.head, &input)?
    }

    /// How likely the exit is from a block, by the weights.
    fn chance(&self, editor: &Editor, block: Block, exit: Block) -> f64 {
        let data = &editor[block];
        let weight = |side: usize| data.weights.get(side).map_or(1.0, |&it| f64::from(it) + 1e-9);
        let through = |(side, &succ): (usize, &Block)| match self.blocks.contains(&succ) {
            true => weight(side) * self.chance(editor, succ, exit),
            false => weight(side) * f64::from(u8::from(succ == exit)),
        };
        data.succs.iter().enumerate().map(through).sum::<f64>()
            / (0..data.succs.len()).map(weight).sum::<f64>()
    }
}

/// Branches that lead to no more than two blocks become one, or none.
fn combine_branches(editor: &mut Editor, head: Block) -> Option<()> {
    let tree = Tree::below(editor, head)?;
    let (exits, end) = (tree.exits(editor), editor.end_of(head));
    let has_weights = tree.blocks.iter().chain([&head]).any(|&it| !editor[it].weights.is_empty());
    let chance = tree.chance(editor, head, exits[0]);
    for &block in &tree.blocks {
        for value in editor.members(block).into_iter().dropping_back(1) {
            match editor[value].op {
                _ if !editor.is_live(value) => {}
                Op::Phi => {
                    tree.choose_input(editor, value).map(|chosen| editor.replace(value, chosen))?
                }
                _ => editor.move_to(value, end)?,
            }
        }
    }
    let [no, yes] = [0, 1].map(|bit| editor.constant(Op::int(bit), Type::BOOL));
    let is_first = |_: &Editor, _, to: Block| {
        exits.contains(&to).then_some(if to == exits[0] { yes } else { no })
    };
    let condition = tree.choose(editor, head, &is_first)??;
    let mut ways = Vec::new();
    for &exit in &exits {
        let phis: Args = editor.phis_now(exit).collect();
        ways.push((
            exit,
            phis.iter().map(|&phi| tree.choose_input(editor, phi)).collect::<Option<Args>>()?,
        ));
    }
    let shares = [chance, 1.0 - chance].map(|it| it * 1e9);
    editor.replace_branch(head, condition, &ways, if has_weights { &shares } else { &[] })?;
    exits.into_iter().for_each(|exit| editor.remove_lone_phis(exit));
    Some(())
}

/// The compares that must each be `needed` for the condition to be.
fn parts(editor: &Editor, condition: Value, needed: bool, depth: u32, found: &mut Args) {
    let inst = &editor[condition];
    let operands = match (inst.op, &inst.args[..]) {
        (Op::ICmp(_), _) => return found.push(condition),
        (Op::And, &[a, b]) if needed => [a, b],
        (Op::Or, &[a, b]) if !needed => [a, b],
        (Op::Select, &[a, b, no]) if needed && editor.int(no) == Some(0) => [a, b],
        (Op::Select, &[a, yes, b]) if !needed && editor.int(yes) == Some(1) => [a, b],
        _ => return,
    };
    operands
        .into_iter()
        .filter(|_| depth > 0)
        .for_each(|it| parts(editor, it, needed, depth - 1, found));
}

/// The condition on which a guarded block does something else than its guard does in failing, with the
/// value that it has then.
fn deciding_condition(
    editor: &Editor,
    head: Block,
    body: Block,
    failed: Block,
) -> Option<(Value, bool)> {
    let last = &editor[editor.terminator(body)];
    let side = editor[body].succs.iter().position(|&succ| succ == failed)?;
    if last.op == Op::Branch {
        let is_only = editor[body].succs[1 - side] != failed;
        return (is_only && editor.has_same_incoming(failed, head, body))
            .then(|| (last.args[0], side == 1));
    }
    let inputs = editor.phi_inputs(failed, head)?.into_iter().zip(editor.phi_inputs(failed, body)?);
    let (early, late) = inputs.filter(|&(a, b)| !editor.same(a, b)).exactly_one().ok()?;
    (last.op == Op::Jump && editor[late].ty == Type::BOOL)
        .then_some((late, editor.int(early)? == 0))
}

/// A guarded block without effects tests the guard's own operand again, and fails as the guard does.
/// Then the guard may as well make both tests.
fn tighten_guard(
    editor: &mut Editor,
    head: Block,
    facts: &IndexSlice<Value, [Facts]>,
) -> Option<()> {
    let (branch, end) = (editor.terminator(head), editor.end_of(head));
    let guard = editor[branch].args[0];
    let (Op::ICmp(pred), &[x, bound]) = (editor[guard].op, &editor[guard].args[..]) else {
        return None;
    };
    let second_test = |side: usize| {
        let (body, failed) = (editor[head].succs[side], editor[head].succs[1 - side]);
        (editor[body].preds.len() == 1
            && editor.size(body) <= 2 * FLATTENED_OPS
            && !editor[body].has_loop_hints)
            .then_some(())?;
        let (condition, needed) = deciding_condition(editor, head, body, failed)?;
        let is_idle =
            editor.members(body).iter().rev().skip(1).all(|&it| !editor.has_side_effects(it));
        let mut tests = Args::new();
        parts(editor, condition, needed, DEPTH, &mut tests);
        let is_like = |&&test: &&Value| {
            let args = &editor[test].args;
            editor[test].block == Some(body)
                && args[0] == x
                && (args[1] == bound || editor.int(args[1]).is_some())
        };
        tests.iter().find(is_like).filter(|_| is_idle).map(|&test| (side, test, needed))
    };
    let (side, test, needed) = (0..2).find_map(second_test)?;
    let (Op::ICmp(later), limit) = (editor[test].op, editor[test].args[1]) else { return None };
    // The guard has shown that its operands are not poison, but not that each bit is defined.
    (facts[limit].not_undef && !editor[x].op.is_constant()).then_some(())?;
    let x = if facts[x].not_undef { x } else { editor.freeze(x, end)? };
    let later = if needed == (side == 0) { later } else { later.inverse() };
    let first = editor.add(Op::ICmp(pred), Type::BOOL, &[x, bound], guard, end)?;
    let second = editor.add(Op::ICmp(later), Type::BOOL, &[x, limit], branch, end)?;
    let both = editor.add(
        if side == 0 { Op::And } else { Op::Or },
        Type::BOOL,
        &[first, second],
        branch,
        end,
    )?;
    editor.set_operand(branch, 0, both);
    let known = editor.constant(Op::int(needed.into()), Type::BOOL);
    editor.replace(test, known);
    Some(())
}
