//! Judges an edit by what it adds, beside what it takes away.
//!
//! What may become a call only takes the place of its like. What may become a branch only tests what
//! the function could already branch on, since arithmetic is how a program keeps a secret out of
//! its timing.

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::lowering::Lowering;
use super::selection::Shape;
use super::target::Selects;
use crate::ir::{Block, Branchless, Change, Editor, Flags, Limit, Op, Type, Value};

/// How many ops deep conditions and constant expressions are looked into.
const MAX_DEPTH: u32 = 4;
/// Only so many users of a value, and operands behind a condition, are looked at.
const MAX_LOOKED_AT: Limit = Limit::new("legality-neighbours", 32);

type Values = SmallVec<[Value; 8]>;

impl Editor {
    /// Whether the edits since the journal had `length` entries are legal for the target. If so, the
    /// selects among them that must not become branches are marked.
    pub fn legalize(&mut self, length: usize) -> bool {
        let Some(marks) = Edit::since(self, length).marks() else { return false };
        marks.into_iter().for_each(|(select, mark)| self.set_branchless(select, mark));
        true
    }
}

/// Whether a count of zeros is now defined for zero, which may take a branch.
fn needs_zero_test(old: Flags, new: Flags) -> bool {
    (old - new).contains(Flags::EDGE_POISON)
}

struct Edit<'a> {
    editor: &'a Editor,
    changes: &'a [Change],
    /// The values from this index on are the edit's own.
    first_new: usize,
    /// What it has deleted, and from where, less what a new instruction has taken the place of.
    removed: SmallVec<[(Value, Block); 8]>,
    removed_vectors: FxHashSet<Value>,
}

impl<'a> Edit<'a> {
    fn since(editor: &'a Editor, length: usize) -> Self {
        let changes = &editor.journal()[length..];
        let added = changes.iter().find_map(|change| match change {
            Change::Added(value) => Some(value.index()),
            _ => None,
        });
        let first_new = added.unwrap_or(usize::MAX);
        let removed = changes.iter().filter_map(|change| match *change {
            Change::Removed { value, block } if value.index() < first_new => Some((value, block)),
            _ => None,
        });
        let vectors = removed.clone().map(|entry| entry.0).filter(|&it| editor[it].ty.is_vector());
        Self {
            editor,
            changes,
            first_new,
            removed_vectors: vectors.collect(),
            removed: removed.collect(),
        }
    }

    /// `None` if the edit is illegal.
    fn marks(mut self) -> Option<SmallVec<[(Value, Branchless); 4]>> {
        let editor = self.editor;
        let mut marks = SmallVec::new();
        let copied = self.changes.iter().filter_map(|change| match change {
            Change::Copied(indices) => Some(indices.clone().map(Value::new)),
            _ => None,
        });
        let copies: FxHashSet<Value> = copied.flatten().collect();
        for change in self.changes {
            let is_legal = match *change {
                Change::Added(value) if copies.contains(&value) => true,
                Change::Added(value) if editor[value].ty == Type::VOID => true,
                Change::Added(value) if let Some(vector) = self.scalarized(value) => {
                    marks.push((value, editor[vector].branchless));
                    true
                }
                Change::Added(value) if editor.is_live(value) => {
                    if editor[value].op == Op::Select && !editor.is_logical_select(value) {
                        marks.push((value, self.mark_of(value)));
                    }
                    self.may_add(value)
                }
                Change::Operand { user, old, new, .. } if editor.is_live(user) => {
                    self.may_set_operand(user, old, new)
                }
                Change::Moved { value, from, .. } => self.may_move(value, from.block),
                Change::Flags { value, old } => {
                    !needs_zero_test(old, editor[value].flags)
                        || editor.lowering(value) == Lowering::Inline
                }
                _ => true,
            };
            is_legal.then_some(())?;
        }
        Some(marks)
    }

    fn is_new(&self, value: Value) -> bool {
        value.index() >= self.first_new
    }

    /// The deleted vector op of which a new scalar is one lane, if it may be taken apart.
    fn scalarized(&self, value: Value) -> Option<Value> {
        let (editor, inst) = (self.editor, &self.editor[value]);
        inst.origin.filter(|&origin| {
            self.removed_vectors.contains(&origin)
                && (editor[origin].op, editor[origin].ty.lane()) == (inst.op, inst.ty)
                && editor.can_scalarize(origin)
        })
    }

    fn may_add(&mut self, value: Value) -> bool {
        let editor = self.editor;
        editor.can_select_value(value)
            && editor[value].args.iter().all(|&arg| editor.can_select_operand(arg))
            && !self.may_fold_denormal(value)
            && !(editor[value].op == Op::Select && editor.may_merge_into_call(value))
            && match (editor.lowering(value), editor[value].op) {
                (Lowering::Inline, _) => true,
                (Lowering::Branch, Op::Select) => {
                    self.is_exposed(editor[value].args[0]) || self.has_like_select(value)
                }
                // One compare may fit an idiom that needs no branch, and its like may not.
                (Lowering::Branch, Op::ICmp(_)) => self.is_exposed(value),
                (Lowering::Branch, _) => self.is_exposed(value) || self.takes_place_of_like(value),
                (Lowering::Call, _) => self.takes_place_of_like(value),
            }
    }

    fn may_set_operand(&self, user: Value, old: Value, new: Value) -> bool {
        let editor = self.editor;
        let loses_constant = editor[old].op.is_constant()
            && !editor[new].op.is_constant()
            && (editor.effect(user).is_some() || editor.lowering(user) == Lowering::Call);
        // A select that must stay one gives way neither to a phi nor to a twin without the mark.
        let loses_mark = editor[old].branchless == Branchless::Marked
            && match editor[new].op {
                Op::Phi => self.is_new(new),
                Op::Select => {
                    !self.is_new(new)
                        && editor[new].args[0] == editor[old].args[0]
                        && editor[new].branchless != Branchless::Marked
                }
                _ => false,
            };
        editor.can_select_operand(new)
            && !loses_constant
            && !loses_mark
            && !self.may_fold_denormal(user)
    }

    /// A call may sink, but never runs where or when it did not.
    fn may_move(&self, value: Value, from: Block) -> bool {
        let editor = self.editor;
        editor[value].block.is_none_or(|to| {
            editor.lowering(value) != Lowering::Call || self.runs_no_more_often(to, from)
        })
    }

    fn runs_no_more_often(&self, block: Block, other: Block) -> bool {
        let cfg = self.editor.cfg();
        !self.editor.traits.target.has_library
            || self.editor[block].succs == [other]
            || (cfg.dominates(other, block) && cfg.loop_of(block) == cfg.loop_of(other))
    }

    /// Whether the edit deletes the same op with the same constants, for this one alone: from where it
    /// ran at least as often, or from each block that leads to this one's.
    fn takes_place_of_like(&mut self, value: Value) -> bool {
        let editor = self.editor;
        let block = editor.position(value).block;
        let preds = &editor[block].preds;
        self.claim_like(value, |edit, from| edit.runs_no_more_often(block, from))
            || (!preds.is_empty()
                && preds.iter().all(|&pred| self.claim_like(value, |_, from| from == pred)))
    }

    fn claim_like(&mut self, value: Value, suits: impl Fn(&Self, Block) -> bool) -> bool {
        let editor = self.editor;
        let keeps_constant =
            |(&was, &is): (&Value, &Value)| !editor[was].op.is_constant() || editor.same(was, is);
        let is_like = |&(old, from): &(Value, Block)| {
            editor[old].op == editor[value].op
                && Shape::of(editor, old) == Shape::of(editor, value)
                && editor[old].args.iter().zip(&editor[value].args).all(keeps_constant)
                && !needs_zero_test(editor[old].flags, editor[value].flags)
                && suits(self, from)
        };
        self.removed.iter().position(is_like).map(|at| self.removed.swap_remove(at)).is_some()
    }

    /// LLVM folds an op on constants as if denormals counted, whatever the function's mode.
    fn may_fold_denormal(&self, value: Value) -> bool {
        let (editor, inst) = (self.editor, &self.editor[value]);
        let is_ordinary = |&arg: &Value| match editor[arg].op {
            Op::Float(bits) => !editor[arg].ty.is_denormal(bits),
            _ => !editor[arg].ty.is_float(),
        };
        editor.traits.target.may_flush_denormals
            && inst.op.heeds_denormal_mode()
            && self.is_constant_expression(value, MAX_DEPTH)
            && !inst.args.iter().all(is_ordinary)
    }

    fn is_constant_expression(&self, value: Value, depth: u32) -> bool {
        let editor = self.editor;
        editor[value].op.is_constant()
            || (depth > 0
                && self.is_computed(value)
                && editor[value]
                    .args
                    .iter()
                    .all(|&arg| self.is_constant_expression(arg, depth - 1)))
    }

    /// Whether its operands alone decide a value.
    fn is_computed(&self, value: Value) -> bool {
        let inst = &self.editor[value];
        !inst.args.is_empty() && !matches!(inst.op, Op::Phi | Op::Effect(_))
    }

    fn mark_of(&self, select: Value) -> Branchless {
        let (editor, inst) = (self.editor, &self.editor[select]);
        let is_marked = |other: Value| editor[other].branchless == Branchless::Marked;
        if is_marked(select) || self.neighbours(inst.args[0]).any(is_marked) {
            Branchless::Marked
        } else if self.is_exposed(inst.args[0]) {
            Branchless::No
        } else {
            Branchless::Implied
        }
    }

    /// The users that a value had before the edit, and whatever else the edit deletes.
    fn neighbours(&self, value: Value) -> impl Iterator<Item = Value> + '_ {
        let users = MAX_LOOKED_AT.take(self.editor.users(value)).copied();
        let removed = self.removed.iter().map(|entry| entry.0);
        users.filter(|&user| !self.is_new(user)).chain(MAX_LOOKED_AT.take(removed))
    }

    /// Whether there was a select on the same condition that was no less likely to be a branch.
    fn has_like_select(&self, select: Value) -> bool {
        let (editor, inst) = (self.editor, &self.editor[select]);
        let constant_arms = |value: Value| -> SmallVec<[Option<Op>; 2]> {
            let ops = editor[value].args[1..].iter().map(|&arm| editor[arm].op);
            ops.map(|op| op.is_constant().then_some(op)).collect()
        };
        self.neighbours(inst.args[0]).any(|other| {
            editor[other].op == Op::Select
                && (editor[other].ty, editor[other].args[0]) == (inst.ty, inst.args[0])
                && match editor.is_masking_select(other) {
                    true => editor.is_masking_select(select),
                    false => constant_arms(other) == constant_arms(select),
                }
        })
    }

    /// The operands on which an instruction is free to branch.
    fn tested_by(&self, value: Value) -> &[Value] {
        let (editor, inst) = (self.editor, &self.editor[value]);
        let is_variable = |&arg: &Value| !editor[arg].op.is_constant();
        let makes_masks = editor.traits.target.selects == Selects::MayBranch;
        match inst.op {
            _ if inst.branchless != Branchless::No => &[],
            Op::Branch | Op::Switch => &inst.args,
            Op::Select if editor.is_logical_select(value) => &[],
            Op::Select if makes_masks && editor.is_masking_select(value) => &[],
            Op::Select if makes_masks && !inst.args[1..].iter().any(is_variable) => &[],
            Op::Select => &inst.args[..1],
            op if op.is_min_max()
                && editor.lowering(value) == Lowering::Branch
                && inst.args.iter().all(is_variable) =>
            {
                &inst.args
            }
            _ => &[],
        }
    }

    /// Whether a value follows from what the function could branch on before the edit.
    fn is_exposed(&self, value: Value) -> bool {
        let is_tested =
            |value: Value| self.neighbours(value).any(|user| self.tested_by(user).contains(&value));
        is_tested(value) || self.follows_from(value, &self.behind_removed(), &is_tested, MAX_DEPTH)
    }

    /// The conditions that the edit deletes a use of, and what they are computed from.
    fn behind_removed(&self) -> Values {
        let removed = MAX_LOOKED_AT.take(&self.removed);
        let mut known: Values =
            removed.flat_map(|entry| self.tested_by(entry.0)).copied().collect();
        let replaced = self.changes.iter().filter_map(|change| match *change {
            Change::Operand { user, index: 0, old, .. } if !self.is_new(user) => {
                (self.tested_by(user).len() == 1).then_some(old)
            }
            _ => None,
        });
        known.extend(MAX_LOOKED_AT.take(replaced));
        let mut level = 0..known.len();
        for _ in 1..MAX_DEPTH {
            for at in level.clone() {
                if MAX_LOOKED_AT.allows(known.len() + 1) && self.is_computed(known[at]) {
                    known.extend_from_slice(&self.editor[known[at]].args);
                }
            }
            level = level.end..known.len();
        }
        known
    }

    fn follows_from(
        &self,
        value: Value,
        known: &[Value],
        is_tested: &dyn Fn(Value) -> bool,
        depth: u32,
    ) -> bool {
        let (editor, inst) = (self.editor, &self.editor[value]);
        let compares_the_same = |other: Value| {
            let has = |&arg: &Value| inst.args.iter().any(|&own| editor.same(own, arg));
            matches!(editor[other].op, Op::ICmp(_))
                && editor[other].args.iter().all(has)
                && is_tested(other)
        };
        let is_comparison = matches!(inst.op, Op::ICmp(_)) || inst.op.is_min_max();
        inst.op.is_constant()
            || known.contains(&value)
            || (inst.ty.is_bool() && is_tested(value))
            || (is_comparison && self.neighbours(inst.args[0]).any(compares_the_same))
            || (depth > 0
                && self.is_computed(value)
                && inst.args.iter().all(|&arg| self.follows_from(arg, known, is_tested, depth - 1)))
    }
}
