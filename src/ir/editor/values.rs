//! Edits of instructions.

use index_vec::index_vec;
use smallvec::SmallVec;

use super::change::{Change, Position};
use super::state::{Editor, SPACING};
use crate::ir::{Block, Branchless, EffectKind, Flags, Inst, Limit, Op, Type, Value};

/// So many users of a condition are asked for its weights.
const ASKED_USERS: Limit = Limit::new("users-asked-for-weights", 32);

impl Editor {
    pub fn constant(&mut self, op: Op, ty: Type) -> Value {
        if let Some(&value) = self.constants.get(&(op, ty)) {
            return value;
        }
        let value = self.push(Inst::new(op, ty, Flags::NONE, &[]), None);
        self.constants.insert((op, ty), value);
        value
    }

    pub(super) fn push(&mut self, inst: Inst, at: Option<Position>) -> Value {
        let value = self.function.push(Inst { block: None, ..inst });
        self.uses.resize(self.function.values.len());
        self.order.push(at.map_or(0, |at| at.order));
        self.journal.push(Change::Added(value));
        if let Some(at) = at {
            self.arrivals[at.block].push(value);
            self.set_block(value, Some(at.block));
        }
        value
    }

    /// An instruction has uses exactly while it is in a block.
    pub(super) fn set_block(&mut self, value: Value, new: Option<Block>) {
        let old = std::mem::replace(&mut self.function[value].block, new);
        let kind = usize::from(self[value].op != Op::Phi);
        old.inspect(|&block| self.sizes[block][kind] -= 1);
        new.inspect(|&block| self.sizes[block][kind] += 1);
        for slot in 0..self[value].args.len() {
            match (old, new) {
                (None, Some(_)) => self.uses.link(&self.function, value, slot),
                (Some(_), None) => self.uses.unlink(&self.function, value, slot),
                _ => return,
            }
        }
    }

    /// A place before `at` and after the operands; `None` if no instruction may go there.
    fn place_before(&self, at: Position, args: &[Value]) -> Option<Position> {
        let anchor = *self[at.block].insts.get((at.order.checked_sub(1)? / SPACING) as usize)?;
        let blocked = self[at.block].phis_only || self.effect_kind(anchor) == Some(EffectKind::Pad);
        if blocked || !args.iter().all(|&arg| self.is_available(arg, at)) {
            return None;
        }
        let here = args.iter().filter(|&&arg| self[arg].block == Some(at.block));
        let floor =
            here.map(|&arg| self.order[arg]).fold((at.order - 1) / SPACING * SPACING, u64::max);
        let order = floor + (at.order - floor) / 4;
        (order > floor).then_some(Position { order, ..at })
    }

    /// The same, but after everything else that is before `at`, as an effect needs it.
    fn place_directly_before(&self, at: Position, args: &[Value]) -> Option<Position> {
        let earliest = self.place_before(at, args)?;
        let here = self.arrivals[at.block].iter().filter(|&&it| self[it].block == Some(at.block));
        let orders = here.map(|&it| self.order[it]).filter(|&order| order < at.order);
        let floor = orders.fold((at.order - 1) / SPACING * SPACING, u64::max);
        let order = earliest.order.max(floor + (at.order - floor) / 32);
        (order > floor).then_some(Position { order, ..at })
    }

    /// Adds an instruction that does some of the work of `origin`, and so takes its source location
    /// and weights where they are true of it. It fails if the operands are not available or there
    /// is no place for it. A phi goes to the start of `at.block`, and its operands are not checked.
    pub fn insert(&mut self, mut inst: Inst, origin: Value, at: Position) -> Option<Value> {
        let at = match inst.op {
            Op::Phi => Position { order: 0, ..at },
            Op::Effect(_) => self.place_directly_before(at, &inst.args)?,
            _ => self.place_before(at, &inst.args)?,
        };
        inst.origin = Some(self.origin_of(origin));
        inst.located = match inst.op {
            Op::Phi => self[origin].located && self[origin].block == Some(at.block),
            _ => self[origin].located && self.runs_after(origin, at.block),
        };
        if inst.op == Op::Select && self.has_weights {
            inst.weights = self.weights_of_select(&inst.args, origin, at.block);
        }
        Some(self.push(inst, Some(at)))
    }

    /// The same, for an op without flags.
    pub fn add(
        &mut self,
        op: Op,
        ty: Type,
        args: &[Value],
        origin: Value,
        at: Position,
    ) -> Option<Value> {
        self.insert(Inst::new(op, ty, Flags::NONE, args), origin, at)
    }

    /// Adds a freeze of `value`, which gives all its readers the same bits.
    pub fn freeze(&mut self, value: Value, at: Position) -> Option<Value> {
        let ty = Some(self[value].ty).filter(|&ty| self.can_select(Op::Freeze, ty, ty))?;
        self.add(Op::Freeze, ty, &[value], value, at)
    }

    /// Whether a block is that of `value`, or runs only after it and no more often. Only there are its
    /// weights true, and its location, which a debugger or a sample profile takes to mean that its line runs.
    fn runs_after(&self, value: Value, block: Block) -> bool {
        let follows = |from: Block| {
            let cfg = self.cfg();
            cfg.dominates(from, block) && cfg.loop_left(block, from).is_none() && !cfg.irreducible
        };
        self[value].block.is_some_and(|from| from == block || follows(from))
    }

    fn weights_of_select(&self, args: &[Value], origin: Value, block: Block) -> Option<[u32; 2]> {
        let old = &self[origin];
        let same = |old_slot: usize, slot: usize| self.same(old.args[old_slot], args[slot]);
        let swapped = old.weights.map(|[yes, no]| [no, yes]);
        let inherited = match old.op {
            Op::Select if !self.runs_after(origin, block) => None,
            Op::Select if self.are_opposites(old.args[0], args[0]) => swapped,
            Op::Select if same(0, 0) || (same(1, 1) && same(2, 2)) => old.weights,
            Op::Select if same(1, 2) && same(2, 1) => swapped,
            Op::Phi => self.cfg().idom(block).and_then(|above| self.weights_on(args[0], above)),
            _ => None,
        };
        inherited.or_else(|| self.weights_on(args[0], block))
    }

    /// Whether one condition is plainly the negation of the other.
    pub fn are_opposites(&self, a: Value, b: Value) -> bool {
        let negates = |not: Value, flag: Value| {
            self[not].op == Op::Xor
                && self[not].args[0] == flag
                && self.int(self[not].args[1]) == Some(1)
        };
        let are_inverse =
            matches!((self[a].op, self[b].op), (Op::ICmp(a), Op::ICmp(b)) if a.inverse() == b);
        negates(a, b)
            || negates(b, a)
            || (are_inverse && (0..2).all(|at| self.same(self[a].args[at], self[b].args[at])))
    }

    /// How often a condition holds and fails in a block, if the branch there or a select says so.
    pub(super) fn weights_on(&self, condition: Value, block: Block) -> Option<[u32; 2]> {
        let thawed = (self[condition].op == Op::Freeze).then(|| self[condition].args[0]);
        let last = &self[self.terminator(block)];
        let weights = |tested: Value| {
            let users = ASKED_USERS.take(self.users(tested)).map(|&user| &self[user]);
            let here = users.filter(|user| user.block == Some(block) && user.args[0] == tested);
            let is_branched_on = last.op == Op::Branch && last.args[0] == tested;
            let of_branch = self[block].weights[..].try_into().ok().filter(|_| is_branched_on);
            of_branch.or_else(|| here.filter_map(|user| user.weights).min())
        };
        weights(condition).or_else(|| weights(thawed?))
    }

    /// Moves an instruction without effects if its operands allow it. The caller answers for its uses.
    pub fn move_to(&mut self, value: Value, at: Position) -> Option<()> {
        let at = self.place_before(at, &self[value].args)?;
        let is_later = self.runs_after(value, at.block);
        self.relocate(value, at);
        let inst = &mut self.function[value];
        // Where it did not run before, `noundef` could make the behaviour undefined.
        inst.attributes.take_if(|it| it.imply_ub());
        (inst.located, inst.weights) =
            (inst.located && is_later, inst.weights.filter(|_| is_later));
        Some(())
    }

    /// Moves a load, a store, a call or a division to directly before `at`, with its attributes. The
    /// caller answers for its uses, and for its doing the same there on the same paths.
    pub fn move_effect(&mut self, value: Value, at: Position) -> Option<()> {
        (!self.is_terminator(value)).then_some(())?;
        let at = self.place_directly_before(at, &self[value].args)?;
        let is_later = self.runs_after(value, at.block);
        self.relocate(value, at);
        self.function[value].located &= is_later;
        Some(())
    }

    /// Deletes a store, a call or another effect whose result is unused, and what only it needed.
    pub fn delete_effect(&mut self, value: Value) -> Option<()> {
        (self.users(value).is_empty() && !self.is_terminator(value)).then_some(())?;
        self.remove(value);
        self[value].args.clone().into_iter().for_each(|arg| self.remove_if_unused(arg));
        Some(())
    }

    pub(super) fn relocate(&mut self, value: Value, to: Position) {
        let (from, &Inst { moved, located, weights, .. }) = (self.position(value), &self[value]);
        let attributes = self[value].attributes.clone();
        self.journal.push(Change::Moved { value, from, moved, located, weights, attributes });
        self.set_block(value, Some(to.block));
        (self.function[value].moved, self.order[value]) = (true, to.order);
        self.arrivals[to.block].push(value);
    }

    /// Gives a block's instructions this order, which must leave those that are not speculatable
    /// in theirs, and every operand before its user.
    pub fn reorder(&mut self, block: Block, sequence: &[Value]) {
        let mut order = self.phis(block).count() as u64 * SPACING;
        for &value in &sequence[self.sizes[block][0] as usize..] {
            if self.is_speculatable(value) {
                order += 1;
                self.relocate(value, Position { block, order });
                self.function[value].attributes.take_if(|it| it.imply_ub());
            } else {
                order = self.order[value];
            }
        }
    }

    pub fn set_flags(&mut self, value: Value, flags: Flags) {
        let old = std::mem::replace(&mut self.function[value].flags, flags);
        if old != flags {
            self.journal.push(Change::Flags { value, old });
        }
    }

    /// Only for a value that the present edit has added, since an undo does not take it back.
    pub(in crate::ir) fn set_branchless(&mut self, value: Value, branchless: Branchless) {
        self.function[value].branchless = branchless;
    }

    /// Changes one operand, and deletes what that leaves unused.
    pub fn set_operand(&mut self, user: Value, index: usize, new: Value) {
        let old = self.swap_operand(user, index, new);
        self.journal.push(Change::Operand { user, index, old, new });
        self.remove_if_unused(old);
    }

    /// Gives all of `old`'s uses to `new`, and deletes what that leaves unused.
    pub fn replace(&mut self, old: Value, new: Value) {
        self.replace_uses(old, new);
        self.remove_if_unused(old);
    }

    /// The same, but deletes nothing.
    pub fn replace_uses(&mut self, old: Value, new: Value) {
        for (user, index) in self.uses(old).into_iter().rev() {
            if user != new || self[new].op == Op::Phi {
                self.swap_operand(user, index, new);
                self.journal.push(Change::Operand { user, index, old, new });
            }
        }
        self.function.replacements.push((old, new));
        self.journal.push(Change::Replaced);
    }

    /// Runs edits that delete nothing for being unused.
    pub(super) fn sparing_unused<T>(&mut self, edit: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.spares_unused, true);
        let result = edit(self);
        self.spares_unused = outer;
        result
    }

    pub fn remove_if_unused(&mut self, value: Value) {
        if self.spares_unused {
            return;
        }
        let mut work: SmallVec<[Value; 8]> = smallvec::smallvec![value];
        while let Some(value) = work.pop() {
            let is_unused = self.is_live(value) && self.users(value).iter().all(|&it| it == value);
            if is_unused && !self.has_side_effects(value) {
                self.remove(value);
                work.extend_from_slice(&self[value].args);
            }
        }
    }

    /// Deletes a phi and the op that gives its next value, if the value is one of them and nothing else reads either.
    pub fn remove_if_only_stepped(&mut self, value: Value) {
        let Some(&other) = self.users(value).first() else { return };
        let is_only_read_by = |value: Value, user: Value| {
            self.is_live(value)
                && self.is_speculatable(value)
                && self.users(value).iter().all(|&it| it == user)
        };
        if is_only_read_by(value, other) && is_only_read_by(other, value) {
            let operands = [value, other].map(|it| self[it].args.clone()).concat();
            [value, other].into_iter().for_each(|it| self.remove(it));
            operands.into_iter().for_each(|it| self.remove_if_unused(it));
        }
    }

    /// Deletes all that no effect needs, dead cycles of phis included.
    pub fn remove_dead_code(&mut self) {
        let mut is_needed = index_vec![false; self.values.len()];
        let has_effect = |&value: &Value| self.is_live(value) && self.has_side_effects(value);
        let mut work: Vec<Value> = self.values.indices().filter(has_effect).collect();
        while let Some(value) = work.pop() {
            if !std::mem::replace(&mut is_needed[value], true) {
                work.extend_from_slice(&self[value].args);
            }
        }
        is_needed.indices().filter(|&value| !is_needed[value]).for_each(|value| self.remove(value));
    }

    pub(super) fn remove(&mut self, value: Value) {
        if let Some(block) = self[value].block {
            self.set_block(value, None);
            self.journal.push(Change::Removed { value, block });
        }
    }

    pub(super) fn swap_operand(&mut self, user: Value, index: usize, new: Value) -> Value {
        self.uses.unlink(&self.function, user, index);
        let old = std::mem::replace(&mut self.function[user].args[index], new);
        self.uses.link(&self.function, user, index);
        old
    }
}
