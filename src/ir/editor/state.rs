//! The editor's state, and what can be asked of it.

use std::ops::Deref;
use std::sync::Arc;

use index_vec::{IndexVec, index_vec};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::change::{CachedCfg, Change, OldSchedule, Position};
use super::uses::UseLists;
use crate::ir::{Block, Cfg, Function, MAX_LOOPS_CROSSED, Op, Type, Value};

/// The instructions in a block's list are this far apart in order, to leave room between them.
pub(super) const SPACING: u64 = 1 << 40;
/// This many predecessors of a block are searched; the others are indexed.
pub(super) const SEARCHED_PREDS: usize = 32;
/// The journal lasts as long as the function, so an undo beyond so many CFGs computes its own again.
const SAVED_CFGS: usize = 3;

/// An edit would take time in proportion to its block if it kept `BlockData::insts` in order. So
/// that list has the right terminator, but is otherwise as of the last [`Editor::sync`]: use
/// [`Editor::members`].
pub struct Editor {
    pub(super) function: Function,
    pub(super) cfg: CachedCfg,
    /// That of the function as it was opened, whose loops the loop metadata speaks of.
    pub(super) first_cfg: Arc<Cfg>,
    /// The entries of the journal that still hold the dominators and loops from before them.
    saved_cfgs: SmallVec<[usize; 4]>,
    pub(super) uses: UseLists,
    pub(super) order: IndexVec<Value, u64>,
    /// What has been added to or moved into each block since the last sync.
    pub(super) arrivals: IndexVec<Block, Vec<Value>>,
    /// How many phis each block has, and how many other instructions.
    pub(super) sizes: IndexVec<Block, [u32; 2]>,
    pub(super) constants: FxHashMap<(Op, Type), Value>,
    /// Where a block's later predecessors are in its list. An entry may be out of date.
    pub(super) slots: FxHashMap<(Block, Block), usize>,
    pub(super) journal: Vec<Change>,
    /// The length of the journal at the last sync.
    pub(super) synced: usize,
    pub(super) has_weights: bool,
    pub(super) preserves_cfg: bool,
    /// Whether the loops may be others than those of `first_cfg`.
    pub(super) is_reshaped: bool,
    /// While SSA is broken, a value without users may yet get some.
    pub(super) spares_unused: bool,
}

impl Deref for Editor {
    type Target = Function;

    fn deref(&self) -> &Function {
        &self.function
    }
}

impl Editor {
    pub fn new(function: Function) -> Self {
        let first_cfg = Arc::new(Cfg::new(&function));
        let mut editor = Self {
            cfg: CachedCfg { cfg: first_cfg.clone().into(), ..CachedCfg::default() },
            first_cfg,
            saved_cfgs: SmallVec::new(),
            uses: UseLists::new(&function),
            order: index_vec![0; function.values.len()],
            arrivals: index_vec![Vec::new(); function.blocks.len()],
            sizes: IndexVec::new(),
            constants: FxHashMap::default(),
            slots: FxHashMap::default(),
            journal: Vec::new(),
            synced: 0,
            has_weights: function.blocks.iter().any(|data| !data.weights.is_empty())
                || function.values.iter().any(|inst| inst.weights.is_some()),
            preserves_cfg: false,
            is_reshaped: false,
            spares_unused: false,
            function,
        };
        for block in editor.blocks.indices() {
            editor.number(block);
            let (data, phis) = (&editor.function[block], editor.phis(block).count());
            editor.sizes.push([phis, data.insts.len() - phis].map(|count| count as u32));
            let later = data.preds.iter().enumerate().skip(SEARCHED_PREDS);
            editor.slots.extend(later.map(|(slot, &pred)| ((block, pred), slot)));
        }
        editor
    }

    fn number(&mut self, block: Block) {
        for (index, &value) in (1..).zip(&self.function[block].insts) {
            self.order[value] =
                if self.function[value].op == Op::Phi { 0 } else { index * SPACING };
        }
    }

    /// Brings each block's list up to date, so that the function can be read as plain data.
    /// Positions that were taken before no longer hold.
    pub fn sync(&mut self) {
        if self.synced == self.journal.len() {
            return;
        }
        let left = self.journal[self.synced..].iter().filter_map(|change| match *change {
            Change::Removed { block, .. } => Some(block),
            Change::Moved { from, .. } => Some(from.block),
            _ => None,
        });
        let mut is_stale: IndexVec<Block, bool> =
            self.arrivals.iter().map(|arrivals| !arrivals.is_empty()).collect();
        left.for_each(|block| is_stale[block] = true);
        if self.cfg.lists_deleted {
            self.spoil_cfg();
        }
        let reschedule = |block: Block| {
            let members = self.members(block);
            let orders = members.iter().map(|&value| self.order[value]).collect();
            let insts = std::mem::replace(&mut self.function[block].insts, members);
            self.number(block);
            OldSchedule {
                block,
                insts,
                arrivals: std::mem::take(&mut self.arrivals[block]),
                orders,
            }
        };
        let blocks = is_stale.indices().filter(|&block| is_stale[block]).map(reschedule).collect();
        self.journal.push(Change::Synced { previous: self.synced, blocks });
        self.synced = self.journal.len();
    }

    pub fn finish(mut self) -> Function {
        self.sync();
        self.function
    }

    /// A copy for other threads to read while this one is edited. It has the same positions, and no journal.
    pub fn fork(&self) -> Self {
        Self {
            function: self.function.clone(),
            cfg: self.cfg.clone(),
            first_cfg: self.first_cfg.clone(),
            saved_cfgs: SmallVec::new(),
            uses: self.uses.clone(),
            order: self.order.clone(),
            arrivals: self.arrivals.clone(),
            sizes: self.sizes.clone(),
            constants: self.constants.clone(),
            slots: self.slots.clone(),
            journal: Vec::new(),
            synced: 0,
            ..*self
        }
    }

    /// A copy of the function as it is now, to show or to check.
    pub fn snapshot(&self) -> Function {
        let mut function = self.function.clone();
        self.live_blocks().for_each(|block| function[block].insts = self.members(block));
        function
    }

    /// Dominators and loops. They are computed again if an edit has spoilt them.
    pub fn cfg(&self) -> &Cfg {
        self.shared_cfg()
    }

    pub fn shared_cfg(&self) -> &Arc<Cfg> {
        self.cfg.cfg.get_or_init(|| Arc::new(Cfg::new(&self.function)))
    }

    /// What was derived from [`Self::cfg`] still holds as long as this stays the same.
    pub fn cfg_version(&self) -> usize {
        self.cfg.version
    }

    pub(super) fn spoil_cfg(&mut self) {
        let new = match self.preserves_cfg {
            true => CachedCfg { lists_deleted: true, ..self.cfg.clone() },
            false => CachedCfg { version: self.journal.len() + 1, ..CachedCfg::default() },
        };
        let old = std::mem::replace(&mut self.cfg, new);
        self.saved_cfgs.retain(|&mut at| at < self.journal.len());
        if !self.preserves_cfg && !old.lists_deleted && old.cfg.get().is_some() {
            self.saved_cfgs.push(self.journal.len());
        }
        self.journal.push(Change::Cfg(old.into()));
        if self.saved_cfgs.len() > SAVED_CFGS
            && let Change::Cfg(oldest) = &mut self.journal[self.saved_cfgs.remove(0)]
        {
            oldest.cfg.take();
        }
    }

    /// The same, for an edit that may make or break a cycle.
    pub(super) fn reshape(&mut self) {
        self.spoil_cfg();
        if !std::mem::replace(&mut self.is_reshaped, true) {
            self.journal.push(Change::Reshaped);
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

    /// The instructions that are new or have changed since the journal had `length` entries.
    pub fn changed_since(&self, length: usize) -> Vec<Value> {
        let changed = self.journal[length..].iter().filter_map(|change| change.touched().next());
        let mut changed: Vec<Value> = changed.filter(|&value| self.is_live(value)).collect();
        changed.sort_unstable();
        changed.dedup();
        changed
    }

    pub fn has_phis(&self, block: Block) -> bool {
        self.sizes[block][0] > 0
    }

    /// How many instructions the block has now.
    pub fn size(&self, block: Block) -> usize {
        self.sizes[block].iter().sum::<u32>() as usize
    }

    /// The block's instructions now, in order.
    pub fn members(&self, block: Block) -> Vec<Value> {
        let mut members = [&self.function[block].insts[..], &self.arrivals[block]].concat();
        members.retain(|&value| self[value].block == Some(block));
        if !self.arrivals[block].is_empty() {
            members.sort_by_key(|&value| (self.order[value], value));
            members.dedup();
        }
        members
    }

    pub fn phis_now(&self, block: Block) -> impl Iterator<Item = Value> + '_ {
        let added = self.arrivals[block].iter().copied().filter(|&value| self[value].op == Op::Phi);
        self.phis(block).chain(added).filter(|&phi| self.is_live(phi))
    }

    /// Every instruction now, each after the operands that do not come over a back edge.
    pub fn schedule(&self) -> Vec<Value> {
        self.schedule_of(|_| true)
    }

    /// The same, for some of the blocks.
    pub fn schedule_of(&self, is_wanted: impl Fn(Block) -> bool) -> Vec<Value> {
        let mut schedule = Vec::with_capacity(self.values.len());
        for &block in self.cfg().order.iter().filter(|&&block| is_wanted(block)) {
            let insts = &self[block].insts;
            match (self.arrivals[block].is_empty(), insts.len() == self.size(block)) {
                (true, true) => schedule.extend(insts),
                (true, false) => {
                    schedule.extend(insts.iter().filter(|&&it| self[it].block == Some(block)))
                }
                (false, _) => schedule.extend(self.members(block)),
            }
        }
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
        Position { block: self[value].block.unwrap_or(Block::ENTRY), order: self.order[value] }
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
        let preds = &self[block].preds;
        let indexed = || self.slots.get(&(block, pred)).copied();
        let searched = preds.iter().take(SEARCHED_PREDS).position(|&other| other == pred);
        searched.or_else(|| indexed().filter(|&slot| preds.get(slot) == Some(&pred)))
    }

    /// What a phi takes from a predecessor of its block.
    pub fn incoming(&self, phi: Value, pred: Block) -> Option<Value> {
        Some(self[phi].args[self.pred_index(self[phi].block?, pred)?])
    }

    /// The first place after a value, and after all phis.
    pub fn after(&self, value: Value) -> Position {
        let Position { block, order } = self.position(value);
        let phis = || self[block].insts.partition_point(|&it| self[it].op == Op::Phi);
        let order = if order == 0 { phis() as u64 * SPACING } else { order };
        Position { block, order: order + (SPACING - order % SPACING) / 8 }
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
        for _ in MAX_LOOPS_CROSSED.take(0..) {
            let header = self.cfg().loop_of(at.block);
            let Some(above) = header.and_then(|header| self.cfg().idom(header)) else { break };
            let place = self.end_of(above);
            let is_colder = self.cfg().loop_depth(above) < self.cfg().loop_depth(at.block);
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
            self.cfg().dominates(above.block, below.block)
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
            return only_way_in && self.cfg().dominates(normal, at.block);
        }
        self.dominates(self.position(value), at)
    }
}
