//! What one e-graph holds. A huge function is cut into parts, which threads saturate side by side.
//!
//! Each graph states facts about the function as the round found it, so each stays true while the
//! others are extracted.

use std::mem::replace;

use index_vec::{IndexVec, index_vec};
use itertools::{Either, Itertools};

use super::leaves::{has_floats, is_leaf_phi};
use super::{Fuel, region};
use crate::ir::{Block, Editor, Limit, Value};

/// Each part takes a few steps for every instruction of the function, so there are no more than this.
const MOST_PARTS: usize = 32;
/// A part sees the conditions of so many blocks above each of its own.
const DOMINATORS: Limit = Limit::new("dominators-of-a-part", 32);

pub struct Part {
    /// Each instruction comes after those that it reads. Any other operand is a leaf.
    pub(super) schedule: Vec<Value>,
    /// With a list, rules are tried only near its values. The rest is cold, or has been saturated
    /// before, or belongs to another part.
    pub(super) focus: Option<Vec<Value>>,
    /// The instructions that it is to improve, unless it is the only part.
    own: Option<IndexVec<Value, bool>>,
}

impl Part {
    /// All that a round needs.
    pub fn whole(editor: &Editor, fuel: Fuel, focus: Option<&[Value]>) -> Self {
        let mut schedule = editor.schedule();
        if let Some(focus) = focus.filter(|_| fuel.is_regional) {
            let is_inside = region::around(editor, focus);
            schedule.retain(|&value| is_inside[value]);
        }
        Self { schedule, focus: focus.map(<[_]>::to_vec), own: None }
    }

    /// Into how many parts it is to be cut.
    pub fn count(&self, Fuel { cuts, .. }: Fuel) -> usize {
        match self.schedule.len() > cuts.above {
            true => (self.schedule.len() / cuts.size).clamp(1, MOST_PARTS),
            false => 1,
        }
    }

    /// The one of those parts that has this index.
    pub fn cut(&self, editor: &Editor, fuel: Fuel, index: usize) -> Self {
        let [start, end] = [index, index + 1].map(|it| it * self.schedule.len() / self.count(fuel));
        let (earlier, own) = (&self.schedule[..start], &self.schedule[start..end]);
        let mut is_own = index_vec![false; editor.values.len()];
        own.iter().for_each(|&value| is_own[value] = true);
        let mut is_held = is_own.clone();
        let mut layer = own.to_vec();
        for block in own.iter().map(|&value| editor.position(value).block).dedup() {
            let idom = |&block: &Block| editor.cfg().idom(block);
            let above = DOMINATORS.take(std::iter::successors(idom(&block), idom));
            let tests = above.map(|block| editor.terminator(block));
            layer.extend(tests.filter(|&it| !replace(&mut is_held[it], true)));
        }
        for _ in 0..fuel.cuts.overlap {
            layer.retain(|&value| !is_leaf_phi(editor, value));
            let operands = layer.iter().flat_map(|&value| &editor[value].args).copied();
            // Only its own part looks into a float op. Another could compute it again after a tree
            // has changed the NaN that it gives.
            let opened = operands.filter(|&it| !has_floats(editor, it));
            layer = opened.filter(|&it| !replace(&mut is_held[it], true)).collect();
        }
        let held =
            |values: &[Value]| Vec::from_iter(values.iter().copied().filter(|&it| is_held[it]));
        let schedule = [&held(earlier), own].concat();
        let focus = held(self.focus.as_deref().unwrap_or(&schedule));
        Self { schedule, focus: Some(focus), own: Some(is_own) }
    }

    pub(super) fn owns(&self, value: Value) -> bool {
        self.own.as_ref().is_none_or(|own| own[value])
    }

    /// Its own instructions in their order, unless it is the only part.
    pub(super) fn own(&self) -> Option<impl Iterator<Item = Value>> {
        self.own.as_ref().map(|own| self.schedule.iter().copied().filter(|&it| own[it]))
    }

    /// The instructions that may get offers.
    pub(super) fn insts(&self, editor: &Editor) -> impl Iterator<Item = Value> {
        self.own().map_or_else(|| Either::Left(editor.insts()), Either::Right)
    }
}
