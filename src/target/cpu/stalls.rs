//! Where a processor waits: after a mispredicted branch, and for a select on a loop's critical path.

use super::selector::Selector;
use crate::analysis::Evidence;
use crate::ir::{Block, Branchless, Op, Value};

/// A recurrence is looked for this many uses from a select, each way.
const DEPTH: u32 = 3;
/// A value with more neighbours is not looked through.
const MAX_FAN: usize = 6;
/// A branch that is marked as unpredictable goes wrong half of the time.
const RANDOM_MISSES: f32 = 0.5;

impl Selector<'_> {
    pub fn stall(self, value: Value) -> f32 {
        let (speed, block) = (&self.model.speed, self.editor.position(value).block);
        match self.op(value) {
            Op::Branch | Op::Switch => speed.misprediction * self.miss_rate(value, block),
            _ if self.is_carried(value, block) => speed.carried_select,
            _ => 0.0,
        }
    }

    fn miss_rate(self, branch: Value, block: Block) -> f32 {
        let (speed, Some(frequencies)) = (&self.model.speed, self.pricer.frequencies()) else {
            return 0.0;
        };
        let likeliest = frequencies.probabilities(block).iter().copied().fold(0.0, f64::max);
        let rare = speed.rare_misses * (1.0 - likeliest as f32);
        match frequencies.evidence_at(block) {
            _ if self.editor[branch].branchless == Branchless::Marked => RANDOM_MISSES,
            Evidence::Guess => rare.min(speed.guessed_misses),
            _ => rare,
        }
    }

    /// Whether the value both derives from a phi of its loop's header and feeds that phi. A branch
    /// in its place would be predicted, and the next trip would not wait for the condition.
    fn is_carried(self, value: Value, block: Block) -> bool {
        let header = self.editor.cfg().loop_of(block);
        let is_header_phi =
            |phi: Value| self.op(phi) == Op::Phi && self.editor[phi].block == header;
        let is_source =
            |phi| self.reaches(value, DEPTH, |it| &self.editor[it].args, &|it| it == phi);
        header.is_some()
            && self.reaches(value, DEPTH, |it| self.editor.users(it), &|it| {
                is_header_phi(it) && is_source(it)
            })
    }

    fn reaches<'a>(
        self,
        from: Value,
        depth: u32,
        next: impl Fn(Value) -> &'a [Value] + Copy,
        is_goal: &dyn Fn(Value) -> bool,
    ) -> bool {
        let leads_there = |&it: &Value| is_goal(it) || self.reaches(it, depth - 1, next, is_goal);
        depth > 0 && next(from).len() <= MAX_FAN && next(from).iter().any(leads_there)
    }
}
