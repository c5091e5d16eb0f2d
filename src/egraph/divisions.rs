//! The divisions of the input. Below each, its divisor is known to be harmless.
//!
//! ```text
//! %q = udiv i32 %x, %n        any unsigned division by %n may stand here or below
//! %r = srem i32 %y, %m        and here also a signed one of %y by %m
//! ```

use egg::Id;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::ir::{Editor, Limit, Op, Position, Value};

/// A division is known to be reached from the start of its block only past so many instructions.
const PASSED: Limit = Limit::new("instructions-before-a-division", 32);

/// A division that has run at this place, or is sure to.
#[derive(Clone, Copy)]
pub struct Witness {
    pub from: Position,
    pub divisor: Id,
    /// Of a signed one, which also shows that this does not overflow.
    pub dividend: Option<Id>,
}

#[derive(Default)]
pub struct Divisions {
    pub all: Vec<Witness>,
    pub by_divisor: FxHashMap<Id, SmallVec<[Witness; 1]>>,
}

impl Divisions {
    pub fn note(&mut self, editor: &Editor, division: Value, class: impl Fn(Value) -> Option<Id>) {
        let (inst, at) = (&editor[division], editor.position(division));
        let mut note = |from: Position, operand: &dyn Fn(Value) -> Value| {
            let dividend = class(operand(inst.args[0])).filter(|_| inst.op.is_signed_division());
            let divisor = class(operand(inst.args[1]));
            self.all.extend(divisor.map(|divisor| Witness { from, divisor, dividend }));
        };
        note(at, &|operand| operand);
        // A division of phis is as sure to run at the end of a block that leads only here.
        let is_phi = |it: Value| editor[it].op == Op::Phi && editor[it].block == Some(at.block);
        let insts = &editor[at.block].insts;
        let is_sure = is_phi(inst.args[1])
            && !editor.cfg().is_cycle_entry(at.block)
            && PASSED
                .take(insts)
                .find(|&&it| it == division || !editor.transfers_execution(it))
                .is_some_and(|&it| it == division);
        for (slot, &pred) in editor[at.block].preds.iter().enumerate().filter(|_| is_sure) {
            if editor[editor.terminator(pred)].op == Op::Jump {
                note(editor.end_of(pred), &|it| {
                    if is_phi(it) { editor[it].args[slot] } else { it }
                });
            }
        }
    }
}
