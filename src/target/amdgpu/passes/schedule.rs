//! Scheduling: orders the pure ops of each block so that few values are live at once.
//!
//! An op waits until something needs it, unless it frees as many registers as it takes.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::analysis::Divergence;
use crate::edit::Transaction;
use crate::ir::{Block, Editor, EffectKind, Op, Value};
use crate::passes::{Context, Pass};
use crate::rules::RuleId;
use crate::target::amdgpu::kernel::Kernel;

const REORDER: RuleId = RuleId { name: "reorder", family: "gpu" };

pub struct Schedule {
    /// Whether ops that end live ranges go as early as they can. If not, all go as late.
    pub is_eager: bool,
}

impl Pass for Schedule {
    fn name_and_rules(&self) -> (&'static str, &'static [RuleId]) {
        ("schedule", &[REORDER])
    }

    fn run(&self, transaction: &mut Transaction, _: &Context) {
        let (Kernel { divergence, .. }, _) = Kernel::of(transaction);
        transaction.attempt_whole(REORDER, |editor| {
            for block in editor.cfg().order.clone() {
                if let Some(sequence) = schedule(editor, &divergence, block, self.is_eager) {
                    editor.reorder(block, &sequence);
                }
            }
            Some(())
        });
    }
}

/// `None` if the block is to stay as it is.
fn schedule(
    editor: &Editor,
    divergence: &Divergence,
    block: Block,
    is_eager: bool,
) -> Option<Vec<Value>> {
    let insts = &editor[block].insts;
    if insts.iter().any(|&value| editor.effect_kind(value) == Some(EffectKind::Pad)) {
        return None;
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
    let is_result = |&&value: &&Value| !editor.users(value).iter().any(|&user| order.is_here(user));
    let effects = body.iter().filter(|&&value| !editor.is_speculatable(value));
    let roots: Vec<Value> =
        effects.chain(body.iter().filter(is_result)).chain(body).copied().collect();
    roots.into_iter().for_each(|root| order.demand(root));
    order.placed.push(terminator);
    (order.placed != *insts).then_some(order.placed)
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
        self.editor.is_speculatable(value)
            && !args.iter().any(|&arg| self.is_waiting(arg))
            && freed >= self.divergence.vgprs(self.editor, value).max(1)
    }
}
