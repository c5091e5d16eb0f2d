//! The variables of one side.

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::cut::Cut;
use crate::ir::{Block, Op, Value};
use crate::prove::Session;
use crate::prove::semantics::{Lanes, Semantics};
use crate::prove::smt::Term;

/// The variables of a proof: what one side is given, and what it cannot work out.
pub struct Unknowns {
    /// For each parameter, effect, loop-header phi and freeze.
    pub lanes: FxHashMap<Value, Lanes>,
    /// The way out of each block that ends in an effect.
    pub ways_out: FxHashMap<Block, Term>,
    /// Whether the memory that callers and callees leave may be undef.
    pub strict_undef: bool,
    /// The effects that have partners.
    pub paired: FxHashSet<Value>,
}

impl Unknowns {
    pub fn new(session: Session, cut: &Cut) -> Self {
        let (t, function) = (session.t, &cut.subject.function);
        let sem = Semantics { t, subject: &cut.subject };
        let is_unknown = |&value: &Value| match function[value].op {
            Op::Phi => function[value].block.is_some_and(|block| cut.latches.contains_key(&block)),
            op => matches!(op, Op::Param(_) | Op::Effect(_) | Op::Freeze),
        };
        let declare = |value: Value| {
            let mut lanes = sem.fresh(function[value].ty);
            for lane in &mut lanes {
                match function[value].op {
                    Op::Freeze => lane.poison = Term::FALSE,
                    _ if cut.maybe_undef.contains(&value) => *lane = lane.within(t, t.fresh(1)),
                    _ => {}
                }
            }
            (value, lanes)
        };
        let values = function.params.iter().copied().chain(function.insts());
        let lanes = values.filter(is_unknown).map(declare).collect();
        let blocks =
            function.live_blocks().filter(|&it| function.effect(function.terminator(it)).is_some());
        let ways_out = blocks.map(|block| (block, t.fresh(32))).collect();
        Self { lanes, ways_out, strict_undef: session.strict_undef, paired: FxHashSet::default() }
    }

    /// Gives one set of variables to some events, of which no run has two.
    pub fn share(&mut self, cut: &Cut, events: &[usize]) {
        self.paired.extend(events.iter().filter_map(|&event| cut.events[event].1.value()));
        let all = events.iter().map(|&event| cut.events[event]);
        let effects = all.filter_map(|(block, event)| Some((block, event.value()?)));
        for ((block, value), (next_block, next)) in effects.tuple_windows() {
            let lanes = self.lanes.get(&value).cloned();
            self.lanes.extend(lanes.map(|lanes| (next, lanes)));
            if cut.subject.function.is_terminator(value) {
                let way = self.ways_out.get(&block).copied();
                self.ways_out.extend(way.map(|way| (next_block, way)));
            }
        }
    }
}
