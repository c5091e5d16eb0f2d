//! Edits a function's pure instructions, with use lists and undo. The CFG does not change meanwhile.

use std::ops::Deref;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::uses::UseLists;
use super::{
    Block, Branchless, Cfg, EffectKind, Flags, Function, Hints, Inst, MAX_LOOPS_CROSSED, Op, Type,
    Value,
};

/// The instructions that were there at the start are this far apart, to leave room between them.
const SPACING: u64 = 1 << 40;
/// A block with more predecessors gets an index of them.
const MANY_PREDS: usize = 32;

/// A place in a block: just before the instructions with this order. Phis have order zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Position {
    pub block: Block,
    pub order: u64,
}

/// One step of the journal, with what it takes to undo it.
#[derive(Clone, Debug)]
pub enum Change {
    Added(Value),
    Operand { user: Value, index: usize, old: Value },
    Removed { value: Value, block: Block },
    Moved { value: Value, from: Position, moved: bool, hints: Option<Arc<Hints>> },
    Flags { value: Value, old: Flags },
    Replaced,
}

impl Change {
    /// The values that it changes, or takes a use from.
    pub fn touched(&self) -> impl Iterator<Item = Value> + use<> {
        let touched = match *self {
            Self::Operand { user, old, .. } => [Some(user), Some(old)],
            Self::Added(value)
            | Self::Removed { value, .. }
            | Self::Moved { value, .. }
            | Self::Flags { value, .. } => [Some(value), None],
            Self::Replaced => [None; 2],
        };
        touched.into_iter().flatten()
    }
}

/// While it is open, `BlockData::insts` is as it was at the start: use [`Editor::members`].
pub struct Editor {
    function: Function,
    cfg: Cfg,
    uses: UseLists,
    order: Vec<u64>,
    /// What has been added to or moved into each block.
    arrivals: Vec<Vec<Value>>,
    constants: FxHashMap<(Op, Type), Value>,
    /// For a join of many edges and a predecessor, the slot of its phis.
    slots: FxHashMap<(Block, Block), usize>,
    journal: Vec<Change>,
}

impl Deref for Editor {
    type Target = Function;

    fn deref(&self) -> &Function {
        &self.function
    }
}

impl Editor {
    pub fn new(function: Function) -> Self {
        let uses = UseLists::new(&function);
        let mut order = vec![0; function.values.len()];
        for block in &function.blocks {
            for (index, &value) in (1..).zip(&block.insts) {
                order[value.index()] =
                    if function[value].op == Op::Phi { 0 } else { index * SPACING };
            }
        }
        let arrivals = vec![Vec::new(); function.blocks.len()];
        let (cfg, constants) = (Cfg::new(&function), FxHashMap::default());
        let mut slots = FxHashMap::default();
        for &join in cfg.order.iter().filter(|&&join| function[join].preds.len() > MANY_PREDS) {
            slots.extend(function[join].preds.iter().map(|&pred| (join, pred)).zip(0..));
        }
        Self { function, cfg, uses, order, arrivals, constants, slots, journal: Vec::new() }
    }

    pub fn cfg(&self) -> &Cfg {
        &self.cfg
    }

    pub fn finish(mut self) -> Function {
        if !self.journal.is_empty() {
            for block in self.cfg.order.clone() {
                self.function[block].insts = self.members(block);
            }
        }
        self.function
    }

    /// The function as it is now, unless it has not been edited. The edits are then undone.
    pub fn take_edits(&mut self) -> Option<Function> {
        let mut function = (!self.journal.is_empty()).then(|| self.function.clone())?;
        self.cfg.order.iter().for_each(|&block| function[block].insts = self.members(block));
        self.undo_to(0);
        Some(function)
    }

    /// The block's instructions now, in order.
    pub fn members(&self, block: Block) -> Vec<Value> {
        let mut members = [&self.function[block].insts[..], &self.arrivals[block.index()]].concat();
        members.retain(|&value| self[value].block == Some(block));
        if !self.arrivals[block.index()].is_empty() {
            members.sort_by_key(|&value| (self.order[value.index()], value));
            members.dedup();
        }
        members
    }

    pub fn phis_now(&self, block: Block) -> impl Iterator<Item = Value> + '_ {
        let added =
            self.arrivals[block.index()].iter().copied().filter(|&value| self[value].op == Op::Phi);
        self.phis(block).chain(added).filter(|&phi| self.is_live(phi))
    }

    /// Every instruction now, each after the operands that do not come over a back edge.
    pub fn schedule(&self) -> Vec<Value> {
        let mut schedule = Vec::with_capacity(self.values.len());
        self.cfg.order.iter().for_each(|&block| schedule.extend(self.members(block)));
        schedule
    }

    pub fn users(&self, value: Value) -> &[Value] {
        self.uses.users(value)
    }

    pub fn is_live(&self, value: Value) -> bool {
        self[value].block.is_some()
    }

    /// A parameter's is the start of the entry block.
    pub fn position(&self, value: Value) -> Position {
        Position {
            block: self[value].block.unwrap_or(Block::ENTRY),
            order: self.order[value.index()],
        }
    }

    /// The first block in which the value exists. An invoke's result does only beyond its first edge.
    pub fn home(&self, value: Value) -> Block {
        match self[value].block {
            Some(block) if value == self.terminator(block) => {
                self[block].succs.first().copied().unwrap_or(block)
            }
            block => block.unwrap_or(Block::ENTRY),
        }
    }

    /// Before the terminator.
    pub fn end_of(&self, block: Block) -> Position {
        self.position(self.terminator(block))
    }

    /// Where an operand is read: for a phi, at the end of the predecessor.
    pub fn use_position(&self, user: Value, index: usize) -> Position {
        let position = self.position(user);
        if self[user].op == Op::Phi {
            self.end_of(self[position.block].preds[index])
        } else {
            position
        }
    }

    /// Each use, as the user and the operand's index.
    pub fn uses(&self, value: Value) -> Vec<(Value, usize)> {
        let mut users = SmallVec::<[Value; 8]>::from_slice(self.users(value));
        users.sort_unstable();
        let mut uses = Vec::with_capacity(users.len());
        users.dedup();
        for user in users {
            self.uses.slots(self, user, value).for_each(|slot| uses.push((user, slot)));
        }
        uses
    }

    /// The first operand of `user` that is `value`, which is no constant.
    pub fn slot_of(&self, user: Value, value: Value) -> Option<usize> {
        self.uses.slots(self, user, value).next()
    }

    pub fn pred_index(&self, block: Block, pred: Block) -> Option<usize> {
        match self[block].preds.len() > MANY_PREDS {
            true => self.slots.get(&(block, pred)).copied(),
            false => self.function.pred_index(block, pred),
        }
    }

    /// The last place in `block` that comes before every use of `value` there.
    pub fn before_uses(&self, value: Value, block: Block) -> Position {
        let here = self
            .users(value)
            .iter()
            .filter(|&&user| self[user].block == Some(block) && self[user].op != Op::Phi);
        here.map(|&user| self.position(user))
            .min_by_key(|position| position.order)
            .unwrap_or(self.end_of(block))
    }

    /// Where to build what replaces `value`: in its place, or for a phi, before its first use.
    pub fn place_of(&self, value: Value) -> Position {
        let position = self.position(value);
        if self[value].op == Op::Phi { self.before_uses(value, position.block) } else { position }
    }

    /// The place above each loop around `at` in which the operands do not change.
    pub fn outside_loops(&self, args: &[Value], mut at: Position) -> Position {
        for _ in 0..MAX_LOOPS_CROSSED {
            let header = self.cfg.loop_of(at.block);
            let Some(above) = header.and_then(|header| self.cfg.idom(header)) else { break };
            let place = self.end_of(above);
            let is_colder = self.cfg.loop_depth(above) < self.cfg.loop_depth(at.block);
            if !is_colder
                || self[above].phis_only
                || !args.iter().all(|&arg| self.is_available(arg, place))
            {
                break;
            }
            at = place;
        }
        at
    }

    pub fn dominates(&self, above: Position, below: Position) -> bool {
        if above.block == below.block {
            above.order < below.order
        } else {
            self.cfg.dominates(above.block, below.block)
        }
    }

    pub fn is_available(&self, value: Value, at: Position) -> bool {
        let inst = &self[value];
        let Some(block) = inst.block else {
            return inst.op.is_constant() || matches!(inst.op, Op::Param(_));
        };
        if matches!(inst.op, Op::Effect(_)) && value == self.terminator(block) {
            // An invoke's result exists only beyond its first edge.
            let normal = self[block].succs[0];
            let only_way_in =
                self[normal].preds.len() == 1 && !self[block].succs[1..].contains(&normal);
            return only_way_in && self.cfg.dominates(normal, at.block);
        }
        self.dominates(self.position(value), at)
    }

    pub fn constant(&mut self, op: Op, ty: Type) -> Value {
        if let Some(&value) = self.constants.get(&(op, ty)) {
            return value;
        }
        let value = self.push(Inst::new(op, ty, Flags::NONE, &[]), 0);
        self.constants.insert((op, ty), value);
        value
    }

    fn push(&mut self, inst: Inst, order: u64) -> Value {
        let value = self.function.push(inst);
        self.uses.resize(self.function.values.len());
        self.order.push(order);
        self.journal.push(Change::Added(value));
        value
    }

    /// An order before `at` and after the operands; `None` if no instruction may go there.
    fn order_before(&self, at: Position, args: &[Value]) -> Option<u64> {
        let anchor = *self[at.block].insts.get((at.order.checked_sub(1)? / SPACING) as usize)?;
        let blocked = self[at.block].phis_only || self.effect_kind(anchor) == Some(EffectKind::Pad);
        if blocked || !args.iter().all(|&arg| self.is_available(arg, at)) {
            return None;
        }
        let here = args.iter().filter(|&&arg| self[arg].block == Some(at.block));
        let floor = here
            .map(|arg| self.order[arg.index()])
            .fold((at.order - 1) / SPACING * SPACING, u64::max);
        Some(floor + (at.order - floor) / 4).filter(|&order| order > floor)
    }

    /// Adds an instruction, unless its operands are not available or there is no place for it.
    /// A phi goes to the start of `at.block`, and its operands are not checked.
    pub fn insert(&mut self, inst: Inst, at: Position) -> Option<Value> {
        let order = if inst.op == Op::Phi { 0 } else { self.order_before(at, &inst.args)? };
        let value = self.push(Inst { block: Some(at.block), ..inst }, order);
        self.arrivals[at.block.index()].push(value);
        self.link_operands(value, true);
        Some(value)
    }

    /// Adds a freeze of `value`, which gives all its readers the same bits.
    pub fn freeze(&mut self, value: Value, at: Position) -> Option<Value> {
        let ty = Some(self[value].ty).filter(|&ty| self.can_select(Op::Freeze, ty, ty))?;
        let origin = self[value].block.map(|_| self.origin_of(value));
        self.insert(Inst { origin, ..Inst::new(Op::Freeze, ty, Flags::NONE, &[value]) }, at)
    }

    /// Moves a pure instruction if its operands allow it. The caller answers for its uses.
    pub fn move_to(&mut self, value: Value, at: Position) -> Option<()> {
        let order = self.order_before(at, &self[value].args)?;
        let (from, inst) = (self.position(value), &mut self.function[value]);
        self.journal.push(Change::Moved {
            value,
            from,
            moved: inst.moved,
            hints: inst.hints.clone(),
        });
        // Where it did not run before, `noundef` could make the behaviour undefined.
        inst.hints.take_if(|hints| hints.imply_ub());
        (inst.block, inst.moved) = (Some(at.block), true);
        self.order[value.index()] = order;
        self.arrivals[at.block.index()].push(value);
        Some(())
    }

    pub fn set_flags(&mut self, value: Value, flags: Flags) {
        let old = std::mem::replace(&mut self.function[value].flags, flags);
        if old != flags {
            self.journal.push(Change::Flags { value, old });
        }
    }

    /// Only for a value that the present edit has added, since an undo does not take it back.
    pub(super) fn set_branchless(&mut self, value: Value, branchless: Branchless) {
        self.function[value].branchless = branchless;
    }

    /// Changes one operand, and deletes what that leaves unused.
    pub fn set_operand(&mut self, user: Value, index: usize, new: Value) {
        let old = self.swap_operand(user, index, new);
        self.journal.push(Change::Operand { user, index, old });
        self.remove_if_unused(old);
    }

    /// Gives all of `old`'s uses to `new`, and deletes what that leaves unused.
    pub fn replace(&mut self, old: Value, new: Value) {
        for (user, index) in self
            .uses(old)
            .into_iter()
            .rev()
            .filter(|&(user, _)| user != new || self[new].op == Op::Phi)
            .collect::<Vec<_>>()
        {
            self.swap_operand(user, index, new);
            self.journal.push(Change::Operand { user, index, old });
        }
        self.function.replacements.push((old, new));
        self.journal.push(Change::Replaced);
        self.remove_if_unused(old);
    }

    pub fn remove_if_unused(&mut self, value: Value) {
        let mut work: SmallVec<[Value; 8]> = smallvec::smallvec![value];
        while let Some(value) = work.pop() {
            let Some(block) = self[value].block else { continue };
            if self.users(value).iter().all(|&user| user == value) && self.is_removable(value) {
                self.link_operands(value, false);
                self.function[value].block = None;
                self.journal.push(Change::Removed { value, block });
                work.extend_from_slice(&self[value].args);
            }
        }
    }

    fn swap_operand(&mut self, user: Value, index: usize, new: Value) -> Value {
        self.uses.unlink(&self.function, user, index);
        let old = std::mem::replace(&mut self.function[user].args[index], new);
        self.uses.link(&self.function, user, index);
        old
    }

    fn link_operands(&mut self, user: Value, linked: bool) {
        for index in 0..self[user].args.len() {
            match linked {
                true => self.uses.link(&self.function, user, index),
                false => self.uses.unlink(&self.function, user, index),
            }
        }
    }

    pub fn journal(&self) -> &[Change] {
        &self.journal
    }

    /// How many more instructions there are than when the journal had `length` entries.
    pub fn growth_since(&self, length: usize) -> i32 {
        let growth = |change: &Change| match *change {
            Change::Added(value) => i32::from(!self[value].op.is_constant()),
            Change::Removed { .. } => -1,
            _ => 0,
        };
        self.journal[length..].iter().map(growth).sum()
    }

    /// Goes back to when the journal had `length` entries.
    pub fn undo_to(&mut self, length: usize) {
        for change in self.journal.split_off(length).into_iter().rev() {
            match change {
                Change::Added(value) => {
                    self.link_operands(value, false);
                    match self[value].block {
                        Some(block) => drop(self.arrivals[block.index()].pop()),
                        None => drop(
                            self.constants
                                .remove(&(self.function[value].op, self.function[value].ty)),
                        ),
                    }
                    self.function.values.pop();
                    self.uses.resize(self.function.values.len());
                    self.order.pop();
                }
                Change::Operand { user, index, old } => drop(self.swap_operand(user, index, old)),
                Change::Removed { value, block } => {
                    self.function[value].block = Some(block);
                    self.link_operands(value, true);
                }
                Change::Moved { value, from, moved, hints } => {
                    let block = self.position(value).block;
                    self.arrivals[block.index()].pop();
                    let inst = &mut self.function[value];
                    (inst.block, inst.moved, inst.hints) = (Some(from.block), moved, hints);
                    self.order[value.index()] = from.order;
                }
                Change::Flags { value, old } => self.function[value].flags = old,
                Change::Replaced => drop(self.function.replacements.pop()),
            }
        }
    }
}
