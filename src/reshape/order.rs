//! Orders the pure ops of each block so that few values are live at once.
//!
//! An op waits until something needs it, unless it frees as many registers as it takes.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::cost::gpu::Divergence;
use crate::ir::{Block, Editor, EffectKind, Function, Op, Value};

/// With `is_eager`, ops that end live ranges go as early as they can; without, all go as late.
pub fn reorder(editor: &Editor, divergence: &Divergence, is_eager: bool) -> Function {
    let mut function = Function::clone(editor);
    for &block in &editor.cfg().order {
        let insts = &editor[block].insts;
        if insts.iter().any(|&value| editor.effect_kind(value) == Some(EffectKind::Pad)) {
            continue;
        }
        let mut order = Order {
            editor,
            divergence,
            block,
            is_eager,
            placed: editor.phis(block).collect(),
            done: editor.phis(block).collect(),
            reads: FxHashMap::default(),
        };
        let (&terminator, body) = insts.split_last().expect("a live block has a terminator");
        // After the effects, what is left is for other blocks.
        let is_result =
            |&&value: &&Value| !editor.users(value).iter().any(|&user| order.is_here(user));
        let effects = body.iter().filter(|&&value| editor.is_pinned(value));
        let roots: Vec<Value> =
            effects.chain(body.iter().filter(is_result)).chain(body).copied().collect();
        roots.into_iter().for_each(|root| order.demand(root));
        order.placed.push(terminator);
        if order.placed != *insts {
            let moves = |value: &&Value| order.is_here(**value) && !editor.is_pinned(**value);
            insts.iter().filter(moves).for_each(|&value| function[value].moved = true);
            function[block].insts = order.placed;
        }
    }
    function
}

struct Order<'a> {
    editor: &'a Editor,
    divergence: &'a Divergence,
    block: Block,
    is_eager: bool,
    placed: Vec<Value>,
    done: FxHashSet<Value>,
    /// How many of each value's uses have been placed.
    reads: FxHashMap<Value, usize>,
}

impl Order<'_> {
    fn is_here(&self, value: Value) -> bool {
        self.editor[value].block == Some(self.block) && self.editor[value].op != Op::Phi
    }

    fn is_waiting(&self, value: Value) -> bool {
        self.is_here(value) && !self.done.contains(&value)
    }

    /// Places a value after the operands that it still waits for, the earliest of them first.
    fn demand(&mut self, root: Value) {
        let mut stack = vec![root];
        while let Some(&value) = stack.last() {
            let missing =
                self.editor[value].args.iter().copied().filter(|&arg| self.is_waiting(arg));
            match missing.min_by_key(|&arg| self.editor.position(arg).order) {
                Some(arg) if self.is_waiting(value) => stack.push(arg),
                _ => {
                    stack.pop();
                    self.place(value);
                }
            }
        }
    }

    fn place(&mut self, first: Value) {
        let mut work = vec![first];
        while let Some(value) = work.pop() {
            if !self.is_waiting(value) || (value != first && !self.frees_registers(value)) {
                continue;
            }
            self.done.insert(value);
            self.placed.push(value);
            for &arg in &self.editor[value].args {
                let (reads, users) = (self.reads.entry(arg).or_default(), self.editor.users(arg));
                *reads += 1;
                if self.is_eager && *reads + 1 == users.len() {
                    work.extend(users);
                }
            }
            work.extend(self.editor.users(value).iter().filter(|_| self.is_eager));
        }
    }

    fn frees_registers(&self, value: Value) -> bool {
        let args = &self.editor[value].args;
        let is_last_read =
            |&&arg: &&Value| self.reads.get(&arg).unwrap_or(&0) + 1 == self.editor.users(arg).len();
        let freed: u32 = args
            .iter()
            .filter(is_last_read)
            .map(|&arg| self.divergence.vgprs(self.editor, arg))
            .sum();
        !self.editor.is_pinned(value)
            && !args.iter().any(|&arg| self.is_waiting(arg))
            && freed >= self.divergence.vgprs(self.editor, value).max(1)
    }
}
