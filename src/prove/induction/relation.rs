//! The guessed simulation relation: how the target's loop-header phis and freezes relate to the source.

use rustc_hash::{FxHashMap, FxHashSet};

use super::walk::{Place, Walk};
use crate::ir::{Block, Value};
use crate::prove::semantics::Lane;
use crate::prove::smt::Term;

/// A lane of the source that the target freezes.
pub struct Frozen {
    pub operand: Place,
    pub choice: Lane,
    /// The source's header of the loop that the target's freeze is in.
    pub within: Option<Block>,
    /// The source's freeze of the same operand, if it has one.
    pub source_freeze: Option<Value>,
}

#[derive(Default)]
pub struct Relation {
    /// What each lane of the target's loop-header phis is.
    pub phis: FxHashMap<Place, Place>,
    /// The source's phi for each lane that a header of the target computes from phis of its own.
    pub results: FxHashMap<Place, Place>,
    /// The target's phis that are like nothing in the source, each with what a trip adds to it.
    pub strides: FxHashMap<Value, Value>,
    pub frozen: Vec<Frozen>,
    /// The lanes of the source that may be undef, and that the target freezes for all their users.
    pub frozen_for_all: FxHashMap<Place, (Lane, Option<Block>)>,
    /// The target's freezes in whose place the proof goes on with their operands.
    pub skipped: FxHashSet<Value>,
}

impl Relation {
    /// Freezes a value of the source as the target does. That refines the source, and leaves the code
    /// below it the same on both sides.
    pub fn follow_freeze(&self, source: &mut Walk, value: Value) {
        if self.frozen_for_all.is_empty() || !source.is_defined(value) {
            return;
        }
        let (sem, mut lanes) = (source.sem, source.get(value));
        let inst = &sem.function()[value];
        let is_here =
            |header| source.cut.loops.loop_contains(header, inst.block.unwrap_or(Block::ENTRY));
        for (place, (lane, ty)) in lanes.iter_mut().zip(sem.lane_types(inst.ty)).enumerate() {
            if let Some(&(choice, within)) = self.frozen_for_all.get(&(value, place))
                && within.is_none_or(is_here)
            {
                *lane = sem.freeze(*lane, ty, choice);
            }
        }
        source.frozen.insert(value, lanes);
    }

    /// Resolves one of the source's freezes: the substitution that gives its operand the values that the
    /// target's freezes chose. The source may choose any value that stays the same while its freeze lives.
    pub fn frozen_operands(&self, source: &Walk, freeze: Value) -> FxHashMap<Term, Term> {
        let Walk { cut, function, sem, .. } = *source;
        let block = function[freeze].block.unwrap_or(Block::ENTRY);
        let is_usable = |frozen: &&Frozen| {
            source.is_defined(frozen.operand.0)
                && frozen.within.is_none_or(|header| cut.loops.loop_contains(header, block))
        };
        let mut usable: Vec<&Frozen> = self.frozen.iter().filter(is_usable).collect();
        usable.sort_by_key(|frozen| frozen.source_freeze == Some(freeze));
        let mut map = FxHashMap::default();
        for frozen in usable {
            let (value, place) = frozen.operand;
            let (lane, ty) =
                (source.lane(frozen.operand), sem.lane_types(function[value].ty)[place]);
            let is_same = frozen.source_freeze == Some(freeze);
            let result = if is_same { frozen.choice } else { sem.freeze(lane, ty, frozen.choice) };
            let pairs = [(lane.bits, result.bits), (lane.object, result.object)].into_iter();
            map.extend(
                pairs.filter(|it| it.0 != it.1 && (is_same || source.t.value(it.0).is_none())),
            );
        }
        map
    }
}
