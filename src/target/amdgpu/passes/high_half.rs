//! Works on the high half of a 64-bit value alone, where the low half cannot matter.
//!
//! ```text
//! %c = icmp ult i64 %x, 0x500000000  ->  %h = extractelement (bitcast %x), 1
//!                                        %c = icmp ult i32 %h, 5
//! ```
//!
//! The half is read through a vector: the back end would fold a shift and a truncation back together.

use super::narrow::{has_wide_values, low_half};
use crate::analysis::facts::FactTable;
use crate::edit::{Bar, Transaction};
use crate::ir::{Editor, Op, Position, Pred, Type, Value};
use crate::passes::{Context, Pass};
use crate::rules::RuleId;

const HIGH_HALF: RuleId = RuleId { name: "high-half", family: "gpu" };

const LOW: u128 = 0xffff_ffff;
const HALF: Type = Type::int(32);
const WHOLE: Type = Type::int(64);

pub struct HighHalf;

impl Pass for HighHalf {
    fn name_and_rules(&self) -> (&'static str, &'static [RuleId]) {
        ("high-half", &[HIGH_HALF])
    }

    fn run(&self, transaction: &mut Transaction, context: &Context) {
        if has_wide_values(&transaction.editor) {
            let known = transaction.facts(context.undef);
            transaction.attempt_together(HIGH_HALF, Bar::Rewrite, |it| use_high_halves(it, &known));
        }
    }
}

fn use_high_halves(transaction: &mut Transaction, known: &FactTable) {
    for value in transaction.editor.schedule() {
        let editor = &transaction.editor;
        let inst = &editor[value];
        let (op, &[first, second]) = (inst.op, &inst.args[..]) else { continue };
        if !editor.is_live(value) || editor[first].ty != WHOLE {
            continue;
        }
        let has_low = |value: Value, bits: u128| {
            let facts = known.get(value);
            facts.is_some_and(|facts| facts.ones & LOW == bits && facts.zeros & LOW == !bits & LOW)
        };
        let at = editor.position(value);
        match op {
            Op::ICmp(pred) => {
                let deciding = if pred.is_greater() == pred.holds_when_equal() { 0 } else { LOW };
                let is_decided = has_low(second, deciding) && !Pred::is_equality(pred);
                if is_decided || (has_low(first, 0) && has_low(second, 0)) {
                    transaction.attempt(HIGH_HALF, |editor| {
                        let mut halves = Halves { editor, at, origin: value };
                        let args = [halves.high(first)?, halves.high(second)?];
                        let compare = halves.add(op, Type::BOOL, &args)?;
                        editor.replace(value, compare);
                        Some(())
                    });
                }
            }
            Op::Add | Op::Sub => {
                let is_swapped = op == Op::Add && has_low(first, 0);
                let (whole, step) = if is_swapped { (second, first) } else { (first, second) };
                let is_defined = known.get(whole).is_some_and(|facts| facts.not_undef);
                if has_low(step, 0) {
                    transaction.attempt(HIGH_HALF, |editor| {
                        // It is read twice.
                        let whole = if is_defined { whole } else { editor.freeze(whole, at)? };
                        let sum =
                            Halves { editor, at, origin: value }.step_high(op, whole, step)?;
                        editor.replace(value, sum);
                        Some(())
                    });
                }
            }
            _ => {}
        }
    }
}

struct Halves<'e> {
    editor: &'e mut Editor,
    at: Position,
    origin: Value,
}

impl Halves<'_> {
    fn add(&mut self, op: Op, ty: Type, args: &[Value]) -> Option<Value> {
        self.editor.add(op, ty, args, self.origin, self.at)
    }

    fn high_index(&mut self) -> Value {
        let index = if self.editor.traits.big_endian { 0 } else { 1 };
        self.editor.constant(Op::int(index), HALF)
    }

    fn high(&mut self, value: Value) -> Option<Value> {
        let editor = &mut *self.editor;
        if let Some(bits) = editor.int(value) {
            return Some(editor.constant(Op::int(bits >> 32), HALF));
        }
        if let (Op::Shl, &[low, amount]) = (editor[value].op, &editor[value].args[..])
            && editor.int(amount) == Some(32)
        {
            return low_half(editor, low, self.at);
        }
        let args = [self.add(Op::Bitcast, HALF.with_lanes(2), &[value])?, self.high_index()];
        self.add(Op::ExtractElement, HALF, &args)
    }

    /// A step whose low half is zero neither changes the low half nor carries out of it.
    fn step_high(&mut self, op: Op, whole: Value, step: Value) -> Option<Value> {
        let args = [self.high(whole)?, self.high(step)?];
        let high = self.add(op, HALF, &args)?;
        let pair = HALF.with_lanes(2);
        let args = [self.add(Op::Bitcast, pair, &[whole])?, high, self.high_index()];
        let halves = self.add(Op::InsertElement, pair, &args)?;
        self.add(Op::Bitcast, WHOLE, &[halves])
    }
}
