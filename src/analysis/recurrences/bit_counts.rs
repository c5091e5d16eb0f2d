//! The trips of loops that shift or clear bits until a test of them fails.

use super::builder::Builder;
use super::evolution::Recurrences;
use crate::ir::eval::mask;
use crate::ir::{Editor, Op, Pred, Value};

/// What a trip does to a phi.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BitStep {
    /// By a constant within the width.
    Shift(Op, u128),
    ClearLowest,
}

/// As a [`TripCount`](super::TripCount) that is exact, for a test of a phi that takes a [`BitStep`].
#[derive(Clone, Debug)]
pub struct BitCount {
    start: Value,
    step: BitStep,
    /// The bits below this one are not tested.
    ignored: u32,
    /// It waits for a one to arrive at an end, and so stays for ever on zero.
    pub waits: bool,
    /// The test is of what the phi takes next.
    is_ahead: bool,
    /// The test would have stayed on the start too, which only its user can know.
    pub is_guarded: bool,
}

impl BitStep {
    pub fn of(editor: &Editor, phi: Value, next: Value) -> Option<Self> {
        let (inst, width) = (&editor[next], editor[phi].ty.lane_bits());
        let is_decrement = |it: Value| {
            editor[it].op == Op::Add
                && editor[it].args[0] == phi
                && editor.int(editor[it].args[1]) == Some(mask(width))
        };
        match (inst.op, &inst.args[..]) {
            _ if inst.ty.is_vector() || width < 8 => None,
            (Op::And, &[a, b])
                if (a == phi && is_decrement(b)) || (b == phi && is_decrement(a)) =>
            {
                Some(Self::ClearLowest)
            }
            (op, &[a, by]) if op.is_shift() && a == phi => editor
                .int(by)
                .filter(|by| (1..width.into()).contains(by))
                .map(|by| Self::Shift(op, by)),
            _ => None,
        }
    }
}

impl Recurrences {
    /// For how many trips in a row a compare has this outcome.
    pub fn count_bits_while(
        &self,
        editor: &Editor,
        test: Value,
        outcome: bool,
    ) -> Option<BitCount> {
        let (Op::ICmp(pred), &[tested, limit]) = (editor[test].op, &editor[test].args[..]) else {
            return None;
        };
        let (pred, limit) = (if outcome { pred } else { pred.inverse() }, editor.int(limit)?);
        let bit = (editor[tested].op == Op::And)
            .then(|| editor.int(editor[tested].args[1]))
            .flatten()
            .filter(|it| it.is_power_of_two());
        let tested = if bit.is_some() { editor[tested].args[0] } else { tested };
        let inputs = |phi: Value| Some((phi, self.inputs(editor, phi)?));
        let mut phis = self.phis(editor).filter_map(inputs);
        let (phi, [start, next]) = phis.find(|&(phi, [_, next])| [phi, next].contains(&tested))?;
        let (step, top) = (BitStep::of(editor, phi, next)?, mask(editor[phi].ty.lane_bits()));
        let (ignored, waits) = match (step, pred, limit) {
            (BitStep::Shift(Op::LShr | Op::AShr, 1), Pred::Eq, 0) if let Some(bit) = bit => {
                (bit.trailing_zeros(), true)
            }
            _ if bit.is_some() => return None,
            (BitStep::Shift(Op::Shl, 1), Pred::Sgt, _) if limit == top => (0, true),
            (BitStep::Shift(Op::Shl, 1), Pred::Sge, 0) => (0, true),
            (BitStep::Shift(Op::AShr, _), ..) => return None,
            (_, Pred::Ne, 0) => (0, false),
            (BitStep::Shift(Op::LShr, _), Pred::Ugt, _)
                if limit < top && (limit + 1).is_power_of_two() =>
            {
                (limit.count_ones(), false)
            }
            (BitStep::Shift(Op::LShr, _), Pred::Uge, _) if limit.is_power_of_two() => {
                (limit.trailing_zeros(), false)
            }
            _ => return None,
        };
        Some(BitCount { start, step, ignored, waits, is_ahead: tested == next, is_guarded: false })
    }
}

impl BitCount {
    pub fn build(&self, builder: &mut Builder) -> Option<Value> {
        let ty = builder.editor[self.start].ty;
        let first = match self.step {
            _ if !self.is_ahead || self.is_guarded => self.start,
            BitStep::Shift(op, by) => builder.with_constant(op, self.start, by)?,
            BitStep::ClearLowest => {
                let less = builder.with_constant(Op::Sub, self.start, 1)?;
                builder.op(Op::And, self.start, less)?
            }
        };
        let first = builder.with_constant(Op::LShr, first, self.ignored.into())?;
        let count = match self.step {
            BitStep::ClearLowest => builder.add(Op::Ctpop, ty, &[first])?,
            BitStep::Shift(op, by) => {
                let counts_leading = (op == Op::Shl) == self.waits;
                let zeros =
                    builder.add(if counts_leading { Op::Ctlz } else { Op::Cttz }, ty, &[first])?;
                let rounded_up = builder.int(u128::from(ty.lane_bits()) + by - 1, ty);
                let bits =
                    if self.waits { zeros } else { builder.op(Op::Sub, rounded_up, zeros)? };
                builder.with_constant(Op::UDiv, bits, by)?
            }
        };
        builder.with_constant(Op::Sub, count, (self.is_ahead && self.is_guarded).into())
    }
}
