//! The part of a function that an e-graph needs if rules are tried only near some values.

use index_vec::{IndexVec, index_vec};

use crate::ir::{Block, Editor, Limit, Op, Value};

/// So many users of a value in focus bring their blocks into the region.
const USERS: Limit = Limit::new("users-in-a-region", 8);

/// Whether each value is in the region. That has the blocks of the focus and of its users, their
/// predecessors and dominators, whose conditions and values they can use, and all that those read.
pub fn around(editor: &Editor, focus: &[Value]) -> IndexVec<Value, bool> {
    let mut has_block: IndexVec<Block, bool> = index_vec![false; editor.blocks.len()];
    let mut is_near = has_block.clone();
    let mut work: Vec<Value> = editor.insts().filter(|&it| editor[it].op == Op::Freeze).collect();
    let may_fold =
        |&&user: &&Value| editor.is_computation(user) && !matches!(editor[user].op, Op::Gep(_));
    let users = |&value: &Value| USERS.take(editor.users(value)).filter(may_fold);
    for value in focus.iter().chain(focus.iter().flat_map(users)) {
        let home = editor.position(*value).block;
        if std::mem::replace(&mut is_near[home], true) {
            continue;
        }
        let preds = if editor.has_phis(home) { &editor[home].preds[..] } else { &[] };
        for &start in preds.iter().chain([&home]) {
            let above = std::iter::successors(Some(start), |&block| editor.cfg().idom(block));
            for block in above.take_while(|&it| !std::mem::replace(&mut has_block[it], true)) {
                work.extend(editor.members(block));
            }
        }
    }
    let mut has_value = index_vec![false; editor.values.len()];
    while let Some(value) = work.pop() {
        if !std::mem::replace(&mut has_value[value], true) {
            work.extend(editor[value].args.iter().filter(|&&arg| !has_value[arg]));
        }
    }
    has_value
}
