//! The ops of rules that move lanes.

use crate::ir::{Flags, Op};
use crate::prove::semantics::integer::{self, Computed};
use crate::prove::smt::{Term, Terms};

/// One `lane` of the result, for vectors of `count` lanes. `operand` gives a lane of the operand in a slot.
pub fn moved(
    t: &Terms,
    op: Op,
    (lane, count): (usize, usize),
    operand: impl Fn(usize, usize) -> Option<Computed>,
) -> Option<Computed> {
    let choose = |test: Term, yes: Computed, no: Computed| Computed {
        bits: t.ite(test, yes.bits, no.bits),
        poison: t.ite(test, yes.poison, no.poison),
    };
    let indexed = |value: Computed, index: Computed| {
        let is_outside = t.at_most(false, t.like(index.bits, count as u128), index.bits);
        Computed { poison: t.any([value.poison, index.poison, is_outside]), ..value }
    };
    match op {
        Op::ExtractElement => {
            let index = operand(1, 0)?;
            let pick =
                |other, at| Some(choose(t.is(index.bits, at as u128), operand(0, at)?, other));
            Some(indexed((1..count).try_fold(operand(0, 0)?, pick)?, index))
        }
        Op::InsertElement => {
            let index = operand(2, 0)?;
            Some(indexed(
                choose(t.is(index.bits, lane as u128), operand(1, 0)?, operand(0, lane)?),
                index,
            ))
        }
        Op::Shuffle(_) => operand(0, 0),
        _ => (1..count).try_fold(operand(0, 0)?, |total, at| {
            let (next, width) = (operand(0, at)?, t.width(total.bits));
            let bits =
                integer::compute(t, op.reduced()?, Flags::NONE, &[total.bits, next.bits], width)?
                    .bits;
            Some(Computed { bits, poison: t.or(total.poison, next.poison) })
        }),
    }
}
