//! Finds, on each path to a load, the access that has its bytes already. The address is translated
//! through the phis on the way, so that `a[i - 1]` finds the last trip's `a[i]`.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::address::Address;
use super::alias::{Location, Touch};
use super::memory::{Memory, declares_scope};
use crate::ir::{Block, Editor, Limit, Op, Type, Value};

/// One search looks at so many effects, and enters so many blocks.
const MAX_EFFECTS: Limit = Limit::new("effects-before-a-load", 160);
const MAX_BLOCKS: Limit = Limit::new("blocks-before-a-load", 40);

/// A load or a store whose bytes, from `offset` on, are those that are wanted.
#[derive(Clone, Copy)]
pub struct Source {
    pub access: Value,
    pub offset: u64,
}

/// What a stretch of a block does to the bytes.
#[derive(Clone, Copy)]
pub enum Outcome {
    Has(Source),
    Loses,
    Passes,
}

/// The paths to one load.
pub struct Availability<'a> {
    editor: &'a Editor,
    memory: &'a Memory,
    load: Value,
    effects: usize,
    /// The blocks whose start has been reached, in that order, with the bytes as they are named there.
    starts: Vec<(Block, Location)>,
    /// Those among them whose predecessors could not be looked at.
    blocked: Vec<Block>,
    ends: FxHashMap<Block, (Address, Outcome)>,
}

/// Whether a load may be given these bytes of an access, with no more poison than it would read.
fn can_supply(editor: &Editor, Source { access, offset }: Source, load: Value) -> bool {
    let (Some(from), to) = (editor.plain_access(access), editor[load].ty) else { return false };
    let (is_store, result) = (editor.is_plain_store(access), editor[access].result());
    let is_whole = |ty: Type| ty.lane_bits().is_multiple_of(8) && !ty.is_ptr() && !ty.is_vector();
    let is_narrower = to.total_bits() < from.total_bits();
    let adds_poison = match from == to {
        true => result.make_poison() && result != editor[load].result(),
        false => result.make_poison() || is_narrower,
    };
    (is_store || result.noundef || !adds_poison)
        && (from == to && offset == 0
            || is_whole(from) && is_whole(to) && (from.is_int() || !is_narrower))
}

impl<'a> Availability<'a> {
    /// Either what the load's own block has for it, or else the paths into that block.
    pub fn of(editor: &'a Editor, memory: &'a Memory, load: Value) -> Result<Self, Option<Source>> {
        let (starts, blocked, ends) = Default::default();
        let mut this = Self { editor, memory, load, effects: 0, starts, blocked, ends };
        let (at, location) = (editor.position(load), Location::of(editor, load));
        match this.scan(at.block, at.order, location.clone()) {
            Outcome::Has(source) => return Err(Some(source)),
            Outcome::Loses => return Err(None),
            Outcome::Passes => this.starts.push((at.block, location.without_scopes())),
        }
        this.ends.reserve(MAX_BLOCKS.most / 3);
        let mut next = 0;
        while let Some((block, location)) = this.starts.get(next).cloned() {
            if !MAX_BLOCKS.allows(this.ends.len() + editor[block].preds.len())
                || this.enter(block, &location).is_none()
            {
                this.blocked.push(block);
            }
            next += 1;
        }
        Ok(this)
    }

    /// Goes back from an order in the block to its start.
    fn scan(&mut self, block: Block, order: u64, mut location: Location) -> Outcome {
        let (editor, memory) = (self.editor, self.memory);
        let effects = memory.effects_before(editor, block, order);
        for (effect, own) in effects.iter().rev().filter(|it| editor.is_live(it.0)) {
            self.effects += 1;
            let offset = own.as_ref().and_then(|own| own.offset_of(&location));
            match offset.map(|offset| Source { access: *effect, offset }) {
                _ if !MAX_EFFECTS.allows(self.effects) => return Outcome::Loses,
                Some(_) if *effect == self.load => return Outcome::Passes,
                Some(source) if can_supply(editor, source, self.load) => {
                    return Outcome::Has(source);
                }
                _ if declares_scope(editor, *effect) => location = location.without_scopes(),
                _ if memory.may_touch(editor, (*effect, own), Touch::Write, &location) => {
                    return Outcome::Loses;
                }
                _ => {}
            }
        }
        Outcome::Passes
    }

    /// Looks at the predecessors of a block. `None` if some has no name for the bytes, or another one.
    fn enter(&mut self, block: Block, location: &Location) -> Option<()> {
        let editor = self.editor;
        let is_here = |part: Value| editor[part].block == Some(block);
        let is_translated = location.address.parts().any(is_here);
        (block != Block::ENTRY).then_some(())?;
        for (slot, &pred) in editor[block].preds.iter().enumerate() {
            let image = |part: Value| match is_here(part) {
                true => (editor[part].op == Op::Phi).then(|| editor[part].args[slot]),
                false => Some(part),
            };
            let location = match is_translated {
                true => location.at(editor, location.address.translated(editor, image)?),
                false => location.clone(),
            };
            if let Some((known, _)) = self.ends.get(&pred) {
                (*known == location.address).then_some(())?;
                continue;
            }
            let (address, mut outcome) =
                (location.address.clone(), self.scan(pred, u64::MAX, location.clone()));
            match (outcome, self.address_at(pred)) {
                (Outcome::Passes, None) => self.starts.push((pred, location)),
                (Outcome::Passes, Some(known)) if *known != address => outcome = Outcome::Loses,
                _ => {}
            }
            self.ends.insert(pred, (address, outcome));
        }
        Some(())
    }

    /// The name of the bytes at the start of a block from which they reach the load unchanged.
    pub fn address_at(&self, block: Block) -> Option<&Address> {
        self.starts.iter().find(|start| start.0 == block).map(|start| &start.1.address)
    }

    pub fn is_blocked(&self, block: Block) -> bool {
        self.blocked.contains(&block)
    }

    /// The name of the bytes at the end of a predecessor of such a block, and what it does to them.
    pub fn end_of(&self, block: Block) -> &(Address, Outcome) {
        &self.ends[&block]
    }

    /// The predecessors of `join` that do not have the bytes, if loads on their edges would let every
    /// path to the load have them. For the load's own block that may be none.
    pub fn lacking(&self, join: Block) -> Option<Vec<Block>> {
        let mut missing = SmallVec::<[Block; 16]>::from_slice(&self.blocked);
        let lacks = |missing: &[Block], pred: &Block| match self.ends[pred].1 {
            Outcome::Has(_) => false,
            Outcome::Loses => true,
            Outcome::Passes => missing.contains(pred),
        };
        let preds = |block: Block| self.editor[block].preds.iter();
        loop {
            let count = missing.len();
            for &(block, _) in self.starts.iter().rev().filter(|start| start.0 != join) {
                if !missing.contains(&block) && preds(block).any(|pred| lacks(&missing, pred)) {
                    missing.push(block);
                }
            }
            if missing.contains(&join) || missing.contains(&self.starts[0].0) {
                return None;
            }
            if missing.len() == count {
                return Some(preds(join).filter(|pred| lacks(&missing, pred)).copied().collect());
            }
        }
    }

    /// The sources on the paths that take none of these edges into `join`, each with its block.
    pub fn sources(&self, join: Block, lacking: &[Block]) -> Vec<(Block, Source)> {
        let (mut sources, mut blocks, mut next) = (Vec::new(), vec![self.starts[0].0], 0);
        while let Some(&block) = blocks.get(next) {
            for &pred in
                self.editor[block].preds.iter().filter(|it| block != join || !lacking.contains(it))
            {
                match self.ends[&pred].1 {
                    Outcome::Has(source) if sources.iter().all(|it: &(Block, _)| it.0 != pred) => {
                        sources.push((pred, source))
                    }
                    Outcome::Passes if !blocks.contains(&pred) => blocks.push(pred),
                    _ => {}
                }
            }
            next += 1;
        }
        sources
    }
}
