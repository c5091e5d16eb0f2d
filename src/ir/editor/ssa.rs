//! Gives a variable that several blocks define its value at any place, with phis where they meet.

use rustc_hash::FxHashMap;

use super::change::Position;
use super::state::Editor;
use crate::ir::{Args, Block, Limit, Op, Type, Value};

/// One variable is followed through this many blocks, counting each visit.
const SSA_STEPS: Limit = Limit::new("ssa-steps", 20_000);

/// What reaches the start of a block, before any phi is made.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Reaching {
    Value(Value),
    PhiOf(Block),
}

/// Define the variable everywhere first, and then ask. The CFG must not change meanwhile.
pub struct SsaUpdater {
    ty: Type,
    origin: Value,
    at_end: FxHashMap<Block, Value>,
    at_start: FxHashMap<Block, Reaching>,
    steps: usize,
    /// The phis that it has made.
    phis: Vec<Value>,
}

impl SsaUpdater {
    /// New phis are put down to `origin`.
    pub fn new(ty: Type, origin: Value) -> Self {
        let (at_end, at_start, steps, phis) = Default::default();
        Self { ty, origin, at_end, at_start, steps, phis }
    }

    /// The variable has this value at the end of the block.
    pub fn define(&mut self, block: Block, value: Value) {
        self.at_end.insert(block, value);
    }

    pub fn value_at_end(&mut self, editor: &mut Editor, block: Block) -> Option<Value> {
        self.at_end.get(&block).copied().or_else(|| self.value_at_start(editor, block))
    }

    /// The value before any definition in the block itself. It is poison on a path from the entry
    /// that passes no definition. `None` if that takes too long to find.
    pub fn value_at_start(&mut self, editor: &mut Editor, block: Block) -> Option<Value> {
        let region = self.assume_phis(editor, block)?;
        self.drop_needless_phis(editor, &region)?;
        let needs_phi = |block: &Block| self.at_start[block] == Reaching::PhiOf(*block);
        let joins: Vec<Block> = region.into_iter().filter(needs_phi).collect();
        let first = self.phis.len();
        for &block in &joins {
            // Any operand will do until all the phis exist.
            let blank = editor.constant(Op::Poison, self.ty);
            let args = Args::from_elem(blank, editor[block].preds.len());
            let phi = editor.add(Op::Phi, self.ty, &args, self.origin, Position::start(block))?;
            self.at_start.insert(block, Reaching::Value(phi));
            self.phis.push(phi);
        }
        for (index, &block) in (first..).zip(&joins) {
            for slot in 0..editor[block].preds.len() {
                let Reaching::Value(input) = self.leaving(editor[block].preds[slot]) else {
                    return None;
                };
                editor.set_operand(self.phis[index], slot, input);
            }
        }
        let Reaching::Value(value) = self.entering(block) else { return None };
        Some(value)
    }

    /// Lets each use of these values read the variable in their place. A definition that is no
    /// instruction of its block holds from the block's start.
    pub fn rewrite_uses(&mut self, editor: &mut Editor, values: &[Value]) -> Option<()> {
        let uses: Vec<_> = values.iter().flat_map(|&value| editor.uses(value)).collect();
        editor.sparing_unused(|editor| {
            for (user, slot) in uses {
                let at = editor.use_position(user, slot);
                let is_later = |value: Value| {
                    editor[value].block == Some(at.block) && editor.position(value).order > at.order
                };
                let value = match self.at_end.get(&at.block) {
                    Some(&value) if !is_later(value) => value,
                    _ => self.value_at_start(editor, at.block)?,
                };
                if editor[user].args[slot] != value {
                    editor.set_operand(user, slot, value);
                }
            }
            Some(())
        })
    }

    /// Supposes a phi in each new block through which the value reaches `start`. Returns those
    /// blocks, each after its predecessors as far as cycles allow.
    fn assume_phis(&mut self, editor: &mut Editor, start: Block) -> Option<Vec<Block>> {
        let (mut region, mut work) = (Vec::new(), vec![(start, false)]);
        while let Some((block, is_done)) = work.pop() {
            if is_done {
                region.push(block);
            } else if editor[block].preds.is_empty() {
                self.at_start.insert(block, Reaching::Value(editor.constant(Op::Poison, self.ty)));
            } else if !self.at_start.contains_key(&block) {
                self.steps += 1;
                SSA_STEPS.allows(self.steps).then_some(())?;
                self.at_start.insert(block, Reaching::PhiOf(block));
                work.push((block, true));
                let open = editor[block].preds.iter().filter(|it| !self.at_end.contains_key(it));
                work.extend(open.map(|&pred| (pred, false)));
            }
        }
        Some(region)
    }

    /// A phi that has one input beside itself is that input.
    fn drop_needless_phis(&mut self, editor: &Editor, region: &[Block]) -> Option<()> {
        let mut joins = region.to_vec();
        loop {
            let count = joins.len();
            self.steps += count;
            SSA_STEPS.allows(self.steps).then_some(())?;
            joins.retain(|&block| {
                let inputs = editor[block].preds.iter().map(|&pred| self.leaving(pred));
                let mut others = inputs.filter(|&input| input != Reaching::PhiOf(block));
                let only = others.next().filter(|&first| others.all(|other| other == first));
                only.map(|only| self.at_start.insert(block, only)).is_none()
            });
            if joins.len() == count {
                return Some(());
            }
        }
    }

    fn leaving(&mut self, block: Block) -> Reaching {
        match self.at_end.get(&block) {
            Some(&value) => Reaching::Value(value),
            None => self.entering(block),
        }
    }

    fn entering(&mut self, block: Block) -> Reaching {
        let mut reaching = self.at_start[&block];
        while let Reaching::PhiOf(join) = reaching
            && self.at_start[&join] != reaching
        {
            reaching = self.at_start[&join];
        }
        self.at_start.insert(block, reaching);
        reaching
    }
}

impl Editor {
    /// Takes the instructions, of which no two share a block, as assignments to one variable. Each
    /// use of any of them then reads the one that ran last. Deleted ones may still have uses.
    pub fn repair_ssa(&mut self, definitions: &[Value]) -> Option<()> {
        let &first = definitions.first()?;
        let mut updater = SsaUpdater::new(self[first].ty, first);
        for &value in definitions {
            self[value].block.inspect(|&block| updater.define(block, value));
        }
        updater.rewrite_uses(self, definitions)?;
        definitions.iter().for_each(|&value| self.remove_if_unused(value));
        Some(())
    }
}
