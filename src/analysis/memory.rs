//! Versions of memory. For given bytes at a given place, the version is the last instruction that may
//! have written them, or else the nearest join of paths on which those differ, as in MemorySSA.

use std::cell::OnceCell;

use index_vec::{IndexVec, index_vec};
use rustc_hash::FxHashSet;

use super::address::Base;
use super::alias::{Aliases, Location, Touch, may_synchronize, orders_memory};
use super::objects::extent_of;
use crate::ir::{Block, Editor, EffectKind, Extent, Flags, Limit, Op, Position, Untouched, Value};

/// One question looks at so many writes and blocks. Whatever comes next is taken to write.
const MAX_STEPS: Limit = Limit::new("memory-steps", 96);

/// An access vouches for no bytes further below it, since a large object may have guard pages.
const MAX_GAP: i64 = 2048;

/// Bytes hold the same at two places that have the same version of them, if one dominates the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Version {
    /// As they are just after this instruction.
    After(Value),
    /// As they are at the start of this block.
    Start(Block),
}

impl Version {
    pub fn write(self) -> Option<Value> {
        if let Self::After(write) = self { Some(write) } else { None }
    }

    /// The first place that has it.
    pub fn position(self, editor: &Editor) -> Position {
        match self {
            Self::After(write) => editor.position(write),
            Self::Start(block) => Position { block, order: 0 },
        }
    }
}

/// An effect, with its bytes if it is a plain load or store.
pub type Located = (Value, Option<Location>);

/// It holds until an edit changes the CFG, or adds or moves something that writes.
pub struct Memory {
    pub aliases: Aliases,
    /// What may write or order memory, or ends a scope, in each block in order. This and the
    /// fields below are from when they were first asked for.
    writes: IndexVec<Block, OnceCell<Vec<Value>>>,
    effects: IndexVec<Block, OnceCell<Vec<Located>>>,
    /// Some call may free an argument's memory.
    may_free: OnceCell<bool>,
}

pub fn declares_scope(editor: &Editor, value: Value) -> bool {
    editor
        .effect(value)
        .is_some_and(|it| it.intrinsic.as_deref() == Some("llvm.experimental.noalias.scope.decl"))
}

fn may_write(editor: &Editor, value: Value) -> bool {
    use EffectKind::*;
    match editor.effect_kind(value) {
        None | Some(Assume | Alloca | Computation) => false,
        Some(Load) => orders_memory(editor, value),
        Some(Call | Invoke) => {
            !editor.call_attributes(value).untouched.contains(Untouched::WRITES)
                || orders_memory(editor, value)
        }
        Some(_) => true,
    }
}

/// Whether memory that could be read before the instruction may be gone after it.
fn may_free(editor: &Editor, value: Value) -> bool {
    let attributes = editor.call_attributes(value);
    let is_call = matches!(editor.effect_kind(value), Some(EffectKind::Call | EffectKind::Invoke));
    // It is `nofree`, and yet ends the `alloca`s that have run since the save.
    let pops =
        editor.effect(value).is_some_and(|it| it.intrinsic.as_deref() == Some("llvm.stackrestore"));
    orders_memory(editor, value)
        || pops
        || is_call && (!attributes.nofree || may_synchronize(editor, value))
}

/// Whether an access is at one constant offset, in bounds, from the base of its address.
fn is_field(editor: &Editor, access: Value, location: &Location) -> bool {
    let pointer = editor[access].args.last().map(|&pointer| &editor[pointer]);
    location.address.indices.is_empty()
        && pointer.is_some_and(|it| {
            it.flags.contains(Flags::INBOUNDS) && Base::Value(it.args[0]) == location.address.base
        })
}

impl Memory {
    pub fn new(editor: &Editor) -> Self {
        let (aliases, may_free, blocks) =
            (Aliases::default(), OnceCell::new(), editor.blocks.len());
        let (writes, effects) =
            (index_vec![OnceCell::new(); blocks], index_vec![OnceCell::new(); blocks]);
        Self { aliases, writes, effects, may_free }
    }

    /// Follows a store that has moved between these blocks.
    pub fn forget(&mut self, blocks: [Block; 2]) {
        for block in blocks {
            (self.writes[block], self.effects[block]) = Default::default();
        }
    }

    fn writes(&self, editor: &Editor, block: Block) -> &[Value] {
        self.writes[block].get_or_init(|| {
            let mut members = editor.members(block);
            members.retain(|&value| may_write(editor, value));
            members
        })
    }

    fn may_free(&self, editor: &Editor) -> bool {
        let mut writes = self.writes.indices().flat_map(|block| self.writes(editor, block));
        *self.may_free.get_or_init(|| writes.any(|&write| may_free(editor, write)))
    }

    /// In order. Some may have been deleted since, and loads may have been added.
    pub fn effects(&self, editor: &Editor, block: Block) -> &[Located] {
        self.effects[block].get_or_init(|| {
            let located =
                |value| (value, editor.plain_access(value).map(|_| Location::of(editor, value)));
            editor
                .members(block)
                .into_iter()
                .filter(|&it| editor.effect(it).is_some())
                .map(located)
                .collect()
        })
    }

    pub fn effects_before(&self, editor: &Editor, block: Block, order: u64) -> &[Located] {
        let effects = self.effects(editor, block);
        &effects[..effects.partition_point(|it| editor.position(it.0).order < order)]
    }

    /// As [`Aliases::may_touch`], and quicker.
    pub fn may_touch(
        &self,
        editor: &Editor,
        (effect, own): (Value, &Option<Location>),
        touch: Touch,
        location: &Location,
    ) -> bool {
        match own {
            Some(own) => {
                editor.is_plain_store(effect) == (touch == Touch::Write)
                    && self.aliases.may_alias(editor, own, location)
            }
            None => self.aliases.may_touch(editor, effect, touch, location),
        }
    }

    /// A plain access that shows the bytes to be readable at a place, how far above its address they
    /// lie, and the alignment that is sure. An object has no holes, so an access at a constant offset that
    /// is in bounds vouches for all the bytes between its base and itself.
    pub fn witness(
        &self,
        editor: &Editor,
        location: &Location,
        at: Position,
    ) -> Option<(Value, i64, u64)> {
        let blocks = std::iter::successors(Some(at.block), |&block| editor.cfg().idom(block));
        let before = |block| {
            self.effects_before(editor, block, if block == at.block { at.order } else { u64::MAX })
                .iter()
                .rev()
        };
        let vouches = |(access, own): &Located| {
            let own = own.as_ref().filter(|_| editor.is_live(*access))?;
            let distance = location.address.distance_from(&own.address)?;
            let is_below = || {
                (-MAX_GAP..0).contains(&distance)
                    && location.address.offset >= 0
                    && own.size.is_some_and(|size| {
                        location.size.is_some_and(|it| distance + it as i64 <= size as i64)
                    })
                    && is_field(editor, *access, own)
            };
            let align = u64::from(editor[*access].op.as_access()?.align.max(1)) | distance as u64;
            (own.offset_of(location).is_some() || is_below())
                .then(|| (*access, distance, 1 << align.trailing_zeros()))
        };
        let mut all = MAX_STEPS.take(MAX_STEPS.take(blocks).flat_map(before)).filter_map(vouches);
        let nearest = all.next()?;
        let is_aligned = |found: &(Value, i64, u64)| Some(found.2) >= location.size;
        let aligned = (!is_aligned(&nearest)).then(|| all.find(is_aligned)).flatten();
        aligned
            .into_iter()
            .chain([nearest])
            .find(|it| self.stays_readable(editor, location, editor.position(it.0), at))
    }

    /// The version of some bytes at a place. It is never above the place where the last of the address's values is defined.
    pub fn version_at(&self, editor: &Editor, location: &Location, at: Position) -> Version {
        let defined = location.address.parts().map(|part| editor.position(part));
        let floor = defined.max_by_key(|it| (editor.cfg().rank(it.block), it.order));
        let floor = floor.map_or(Block::ENTRY, |floor| floor.block);
        Walk::new(self, editor, location).up_to(at, floor)
    }

    /// Whether the bytes hold at `to` what they held when `from` was last passed. The values of the
    /// address must be available at `from`, which must dominate `to`.
    pub fn is_unchanged(
        &self,
        editor: &Editor,
        location: &Location,
        from: Position,
        to: Position,
    ) -> bool {
        Walk::new(self, editor, location).is_clear(from, to)
    }

    /// Whether the bytes can be loaded wherever their address is available, and the alignment that is sure.
    pub fn always_readable(&self, editor: &Editor, location: &Location) -> Option<u64> {
        let address = &location.address;
        let Extent { size, align } = match address.base {
            Base::Value(base)
                if matches!(editor[base].op, Op::Param(_)) && !self.may_free(editor) =>
            {
                let about = editor[base].result();
                Extent { size: about.dereferenceable, align: about.align }
            }
            base => extent_of(editor, base)?,
        };
        let start = u64::try_from(address.offset).ok()?;
        let is_inside = address.indices.is_empty() && start.checked_add(location.size?)? <= size;
        (is_inside && !editor.traits.attributes.is_sanitized)
            .then(|| 1 << (align.max(1) | start).trailing_zeros())
    }

    /// Whether bytes that could be read at `from` still can at `to`, which it dominates.
    pub fn stays_readable(
        &self,
        editor: &Editor,
        location: &Location,
        from: Position,
        to: Position,
    ) -> bool {
        let ends = |write: Value| {
            may_free(editor, write)
                || editor.effect_kind(write) == Some(EffectKind::Marker)
                    && self.aliases.may_touch(editor, write, Touch::Write, location)
        };
        let mut walk = Walk { only: Some(&ends), ..Walk::new(self, editor, location) };
        walk.is_clear(from, to) && !editor.traits.attributes.is_sanitized
    }
}

/// A search backwards for a write of some bytes.
struct Walk<'a> {
    memory: &'a Memory,
    editor: &'a Editor,
    location: Location,
    /// Which instructions it stops at, if not at those that may write the bytes.
    only: Option<&'a dyn Fn(Value) -> bool>,
    steps: usize,
}

impl<'a> Walk<'a> {
    fn new(memory: &'a Memory, editor: &'a Editor, location: &Location) -> Self {
        Self { memory, editor, location: location.clone(), only: None, steps: 0 }
    }

    fn step(&mut self) -> bool {
        self.steps += 1;
        MAX_STEPS.allows(self.steps)
    }

    fn stops_at(&mut self, write: Value) -> bool {
        let editor = self.editor;

        if declares_scope(editor, write) {
            self.location = self.location.clone().without_scopes();
        }
        !self.step()
            || editor.is_live(write)
                && match self.only {
                    Some(test) => test(write),
                    None => {
                        self.memory.aliases.may_touch(editor, write, Touch::Write, &self.location)
                    }
                }
    }

    /// For blocks that may run in any order.
    fn any_writes(&mut self, blocks: &[Block]) -> bool {
        let (memory, editor) = (self.memory, self.editor);
        let writes = || blocks.iter().flat_map(|&block| memory.writes(editor, block)).copied();
        if !MAX_STEPS.allows(blocks.len()) {
            return true;
        }
        if writes().take(MAX_STEPS.most).any(|write| declares_scope(editor, write)) {
            self.location = self.location.clone().without_scopes();
        }
        writes().any(|write| self.stops_at(write))
    }

    /// The blocks on the paths from `above` to `join`, which is among them if it is on a cycle.
    fn between(&mut self, above: Block, join: Block) -> Option<Vec<Block>> {
        let (mut seen, mut blocks, mut next) = (FxHashSet::from_iter([above]), vec![join], 0);
        while let Some(&block) = blocks.get(next) {
            for &pred in &self.editor[block].preds {
                self.step().then_some(())?;
                blocks.extend(seen.insert(pred).then_some(pred));
            }
            next += 1;
        }
        blocks.swap_remove(0);
        Some(blocks)
    }

    fn is_clear(&mut self, from: Position, to: Position) -> bool {
        let version = self.up_to(to, from.block).position(self.editor);
        version.block == from.block && version.order <= from.order
    }

    /// Goes up the dominators from `at`, no further than the start of `floor`.
    fn up_to(&mut self, mut at: Position, floor: Block) -> Version {
        let (memory, editor) = (self.memory, self.editor);
        loop {
            let writes = memory.writes(editor, at.block);
            let earlier =
                &writes[..writes.partition_point(|&it| editor.position(it).order < at.order)];
            if let Some(&write) = earlier.iter().rev().find(|&&write| self.stops_at(write)) {
                return Version::After(write);
            }
            let above = editor.cfg().idom(at.block).filter(|_| at.block != floor);
            let is_clear = |&above: &Block| {
                self.between(above, at.block).is_some_and(|blocks| !self.any_writes(&blocks))
            };
            let Some(above) = above.filter(is_clear) else { return Version::Start(at.block) };
            at = Position { block: above, order: u64::MAX };
        }
    }
}
