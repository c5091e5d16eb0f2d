//! The trip of the one loop that all the recurrences of a rule belong to. It may have any number.

use crate::ir::{Checked, Flags};
use crate::prove::semantics::integer::{self, Computed};
use crate::prove::smt::{Term, Terms};

pub struct Trip {
    /// The low bits of its number, which is zero for the first. No type of the rule is wider.
    number: Term,
    /// Whether the number has higher bits too.
    is_late: Term,
}

impl Trip {
    pub fn any(t: &Terms, width: u32) -> Self {
        Self { number: t.fresh(width), is_late: t.fresh(1) }
    }

    /// What a recurrence is on this trip. With a flag it is poison from the step that wraps.
    pub fn value(&self, t: &Terms, flags: Flags, start: Computed, step: Computed) -> Computed {
        let width = t.width(start.bits);
        let steps = t.resize(false, self.number, width);
        let is_cut = t.ne(t.resize(false, steps, t.width(self.number)), self.number);
        let is_late = t.or(self.is_late, is_cut);
        let passes = |size: Term, room: Term| {
            let distance = integer::wrapping(t, Checked::UMul, steps, size);
            let is_far = t.or(is_late, integer::overflows(t, Checked::UMul, steps, size));
            t.and(t.not(t.is(size, 0)), t.or(is_far, t.less(false, room, distance)))
        };
        let unsigned = flags.contains(Flags::NUW).then(|| passes(step.bits, t.not(start.bits)));
        let signed = flags.contains(Flags::NSW).then(|| {
            let least = t.like(start.bits, 1 << (width - 1));
            let falls = passes(t.sub(t.like(least, 0), step.bits), t.sub(start.bits, least));
            t.ite(t.sign(step.bits), falls, passes(step.bits, t.sub(t.not(least), start.bits)))
        });
        let has_stepped = t.or(is_late, t.not(t.is(steps, 0)));
        let faults = [start.poison, t.and(has_stepped, step.poison)];
        Computed {
            bits: t.add(start.bits, integer::wrapping(t, Checked::UMul, steps, step.bits)),
            poison: t.any(faults.into_iter().chain(unsigned).chain(signed)),
        }
    }

    /// The line of a counterexample, in which each term has that `value`.
    pub fn show(&self, value: impl Fn(Term) -> u128) -> String {
        let more =
            if value(self.is_late) == 1 { ", and so many more that their count wraps" } else { "" };
        format!("  the loop has taken {} steps{more}", value(self.number))
    }
}
