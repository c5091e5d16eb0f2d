//! Where a division cannot trap. Below one of the input, its divisor is known to be harmless.
//!
//! ```text
//! %q = udiv i32 %x, %n        any unsigned division by %n may stand here or below
//! %r = srem i32 %y, %m        and here also a signed one of %y by %m
//! ```

use egg::Id;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{Graph, Node};
use crate::ir::eval::{mask, sign_bit};
use crate::ir::{Editor, Limit, Op, Position, Value};

/// So many divisions by one divisor are asked whether they lie above a place.
const WITNESSES: Limit = Limit::new("divisions-by-one-divisor", 16);
/// A division is known to be reached from the start of its block only past so many instructions.
const PASSED: Limit = Limit::new("instructions-before-a-division", 32);

/// A division that has run at this place, or is sure to.
#[derive(Clone, Copy)]
struct Witness {
    from: Position,
    divisor: Id,
    /// Of a signed one, which also shows that this does not overflow.
    dividend: Option<Id>,
}

#[derive(Default)]
pub struct Divisions {
    all: Vec<Witness>,
    by_divisor: FxHashMap<Id, SmallVec<[Witness; 1]>>,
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

    /// To be called once no more classes merge.
    pub fn index(graph: &mut Graph) {
        for witness in std::mem::take(&mut graph.divisions.all) {
            for class in graph.reach(witness.divisor) {
                graph.divisions.by_divisor.entry(class).or_default().push(witness);
            }
        }
    }
}

impl Graph {
    /// Whether a node is a division by anything but a constant.
    pub fn may_trap(&self, node: &Node) -> bool {
        node.op().is_some_and(Op::is_division) && self.literal(node.args[1]).is_none()
    }

    /// Whether such a division is harmless at a place.
    pub fn divides_safely(&self, editor: &Editor, node: &Node, at: Position) -> bool {
        let [dividend, divisor] = [0, 1].map(|slot| self.find(node.args[slot]));
        let (of_dividend, of_divisor) = (self.facts(dividend), self.facts(divisor));
        let width = of_divisor.width;
        let may_overflow = node.op().is_some_and(Op::is_signed_division)
            && of_divisor.admits(mask(width))
            && (of_dividend.admits(sign_bit(width)) || !of_dividend.not_poison);
        let shows = |witness: &Witness| {
            (witness.from == at || editor.dominates(witness.from, at))
                && (!may_overflow
                    || witness.dividend.is_some_and(|it| self.reach(it).contains(&dividend)))
        };
        let witnesses = self.divisions.by_divisor.get(&divisor).into_iter().flatten();
        (of_divisor.is_well_defined() && !of_divisor.admits(0) && !may_overflow)
            || WITNESSES.take(witnesses).any(shows)
    }
}
