//! Versions of memory. For given bytes at a given place, the version is the last instruction that may
//! have written them, or else the nearest join of paths on which those differ, as in MemorySSA.

use index_vec::IndexVec;
use rustc_hash::FxHashSet;

use super::address::Base;
use super::alias::{Aliases, Location, Touch, may_synchronize, orders_memory};
use super::objects::extent_of;
use crate::ir::{Block, Editor, EffectKind, Extent, Limit, Op, Position, Untouched, Value};

/// One question looks at so many writes and blocks. Whatever comes next is taken to write.
const MAX_STEPS: Limit = Limit::new("memory-steps", 96);

/// Bytes hold the same at two places that have the same version of them, if one dominates the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Version {
    /// As they are just after this instruction.
    After(Value),
    /// As they are at the start of this block.
    Start(Block),
}

impl Version {
    /// The first place that has it.
    pub fn position(self, editor: &Editor) -> Position {
        match self {
            Self::After(write) => editor.position(write),
            Self::Start(block) => Position { block, order: 0 },
        }
    }
}

/// It holds until an edit changes the CFG, or adds or moves something that writes.
pub struct Memory {
    pub aliases: Aliases,
    /// What may write or order memory, or ends a scope, in each block in order.
    writes: IndexVec<Block, Vec<Value>>,
    /// Some call may free an argument's memory.
    may_free: bool,
}

fn declares_scope(editor: &Editor, value: Value) -> bool {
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
    orders_memory(editor, value)
        || is_call && (!attributes.nofree || may_synchronize(editor, value))
}

impl Memory {
    pub fn new(editor: &Editor) -> Self {
        let in_block = |block| {
            let mut members = editor.members(block);
            members.retain(|&value| may_write(editor, value));
            members
        };
        let writes: IndexVec<Block, Vec<Value>> = editor.blocks.indices().map(in_block).collect();
        let may_free = writes.iter().flatten().any(|&write| may_free(editor, write));
        Self { aliases: Aliases::default(), writes, may_free }
    }

    /// The version that a plain load reads.
    pub fn version_of(&self, editor: &Editor, load: Value) -> Version {
        self.version_at(editor, &Location::of(editor, load), editor.position(load))
    }

    /// It is never above the place where the last of the address's values is defined.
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
        let version = Walk::new(self, editor, location).up_to(to, from.block).position(editor);
        version.block == from.block && version.order <= from.order
    }

    /// Whether something in a loop may write the bytes, whose address is the same on each trip.
    pub fn is_written_in_loop(&self, editor: &Editor, location: &Location, header: Block) -> bool {
        let mut walk = Walk::new(self, editor, location);
        walk.any_writes(editor.cfg().loop_blocks(header))
    }

    /// Whether the bytes can be loaded wherever their address is available, and the alignment that is sure.
    pub fn always_readable(&self, editor: &Editor, location: &Location) -> Option<u64> {
        let address = &location.address;
        let Extent { size, align } = match address.base {
            Base::Value(base) if matches!(editor[base].op, Op::Param(_)) && !self.may_free => {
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
        let version = walk.up_to(to, from.block).position(editor);
        version.block == from.block
            && version.order <= from.order
            && !editor.traits.attributes.is_sanitized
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
        let writes = || blocks.iter().flat_map(|&block| &memory.writes[block]).copied();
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

    /// Goes up the dominators from `at`, no further than the start of `floor`.
    fn up_to(&mut self, mut at: Position, floor: Block) -> Version {
        let (memory, editor) = (self.memory, self.editor);
        loop {
            let writes = &memory.writes[at.block];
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
