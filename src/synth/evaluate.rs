//! What a slice computes on given inputs.

use crate::ir::Op;
use crate::ir::eval::{self, Outcome, mask};
use crate::ir::slice::{Datum, Domain, Node, Slice};

/// The value of each node.
pub type Row = Vec<Datum>;

pub fn admits(domain: &Domain, bits: u128) -> bool {
    bits & (domain.zeros | domain.ones) == domain.ones
        && bits.wrapping_sub(domain.low) & mask(domain.width) <= domain.span
}

/// `operand` gives an earlier node's value, and `width` is that of the first operand.
#[inline]
pub fn apply(node: &Node, width: u32, operand: impl Fn(usize) -> Datum) -> Datum {
    let (mut args, mut inherits) = ([0; 3], false);
    for (slot, &arg) in node.args.iter().enumerate() {
        let Datum { bits, is_poison } = operand(arg);
        (args[slot], inherits) = (bits, inherits | is_poison);
    }
    let (bits, is_poison) = match node.op {
        Op::Int(value) => (value.get(), false),
        Op::Poison => (0, true),
        Op::Freeze => (args[0], false),
        Op::Select => {
            let chosen = operand(node.args[2 - args[0] as usize]);
            (chosen.bits, chosen.is_poison || operand(node.args[0]).is_poison)
        }
        Op::WithOverflow(kind) => (eval::overflows(kind, args[0], args[1], width).into(), inherits),
        op => match eval::evaluate(op, node.flags, &args, width, node.width) {
            Some(Outcome::Value(bits)) => (bits, inherits),
            _ => {
                (eval::compute(op, Default::default(), &args, width, node.width).unwrap_or(0), true)
            }
        },
    };
    Datum { bits, is_poison }
}

pub fn evaluate(slice: &Slice, inputs: &[Datum], row: &mut Row) {
    row.clear();
    for node in &slice.nodes {
        row.push(match node.op {
            Op::Param(index) => inputs[index as usize],
            _ => {
                let width = node.args.first().map_or(0, |&arg| slice.nodes[arg].width);
                apply(node, width, |arg| row[arg])
            }
        });
    }
}

pub fn is_true(datum: Datum) -> bool {
    datum.bits == 1 && !datum.is_poison
}

/// Whether the row says what a replacement of the root must be.
pub fn is_binding(slice: &Slice, row: &[Datum]) -> bool {
    !row[slice.root].is_poison && slice.assumed.iter().all(|&test| is_true(row[test]))
}
