//! In an unrolled loop, each copy's counters and addresses are those of the first copy and a constant.
//! The back end would find that too, but the price of the loop must show it.

use super::small_loop::SmallLoop;
use crate::analysis::recurrences::{Recurrence, Recurrences};
use crate::analysis::{Address, Base};
use crate::ir::eval::{mask, signed};
use crate::ir::{BlockCopy, Editor, Flags, GepId, Inst, Op, Type, Value};

struct Counter {
    phi: Value,
    next: Value,
    step: u128,
    /// Those of its step, if that is one op on the phi. Several such steps in one keep them.
    flags: Flags,
}

pub struct Strides {
    counters: Vec<Counter>,
    /// The accesses that run on every trip, with the steps of their addresses.
    accesses: Vec<(Value, u128)>,
}

impl Strides {
    pub fn of(editor: &Editor, recurrences: &Recurrences, found: &SmallLoop) -> Self {
        // A pointer must keep its object, and not only its address.
        let steps_itself = |phi: Value, next: Value| {
            editor[phi].ty.is_int() || Address::of(editor, next).base == Base::Value(phi)
        };
        let counters = recurrences
            .all
            .iter()
            .filter(|it| steps_itself(it.phi, it.next) && editor[it.next].op != Op::Phi);
        let counter = |&Recurrence { phi, next, ref step, .. }: &Recurrence| {
            let inst = &editor[next];
            let is_plain = matches!(inst.op, Op::Add | Op::Gep(_))
                && inst.args.len() == 2
                && inst.args[0] == phi;
            let flags = if is_plain { inst.flags } else { Flags::NONE };
            Some(Counter { phi, next, step: step.as_constant().filter(|&it| it != 0)?, flags })
        };
        let counters: Vec<Counter> = counters.filter_map(counter).collect();
        let step = |access: Value| {
            editor.plain_access(access)?;
            let pointer = *editor[access].args.last()?;
            let keeps_object = match Address::of(editor, pointer).base {
                Base::Value(base) => {
                    !recurrences.varies(editor, base) || counters.iter().any(|it| it.phi == base)
                }
                Base::Variable(_) => true,
            };
            let step =
                recurrences.evolution(editor, pointer).filter(|_| keeps_object)?.step.as_constant();
            Some((access, step.filter(|&it| it != 0)?))
        };
        let always =
            found.blocks.iter().filter(|&&block| editor.cfg().dominates(block, found.latch));
        let accesses = always.flat_map(|&block| editor.members(block)).filter_map(step).collect();
        Self { counters, accesses }
    }

    /// The ops that step the counters.
    pub fn steps(&self) -> impl Iterator<Item = Value> + '_ {
        self.counters.iter().map(|counter| counter.next)
    }

    /// For the copies of one round, in the order in which they run.
    pub fn step_from_first(&self, editor: &mut Editor, copies: &[&BlockCopy]) -> Option<()> {
        for (trips, copy) in (1..).zip(&copies[1..]) {
            for &(access, step) in &self.accesses {
                let [first, later] = [copies[0], copy].map(|it| it.value(access));
                if editor.is_live(first) && editor.is_live(later) {
                    let slot = editor[later].args.len() - 1;
                    let pointer = offset(
                        editor,
                        editor[first].args[slot],
                        step.wrapping_mul(trips),
                        Flags::NONE,
                        later,
                    )?;
                    editor.set_operand(later, slot, pointer);
                }
            }
            for &Counter { phi, next, step, flags } in &self.counters {
                let (first, later) = (copies[0].value(phi), copy.value(next));
                if editor.is_live(first) && editor.is_live(later) {
                    let (total, width) = (step.wrapping_mul(trips + 1), editor[phi].ty.lane_bits());
                    let is_exact = signed(step, width).checked_mul(trips as i128 + 1)
                        == Some(signed(total, width));
                    let flags = if is_exact { flags } else { Flags::NONE };
                    let sum = offset(editor, first, total, flags, later)?;
                    editor.replace(later, sum);
                }
            }
        }
        Some(())
    }
}

fn offset(
    editor: &mut Editor,
    value: Value,
    by: u128,
    flags: Flags,
    before: Value,
) -> Option<Value> {
    let (ty, width) = (editor[value].ty, editor[value].ty.lane_bits());
    let by = editor.constant(Op::int(by & mask(width)), Type::int(width));
    let op = if ty.is_ptr() { Op::Gep(GepId::BYTES) } else { Op::Add };
    editor.insert(Inst::new(op, ty, flags, &[value, by]), before, editor.position(before))
}
