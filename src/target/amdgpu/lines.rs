//! The indices that step evenly through a loop even after they are extended to the width of an address.

use crate::analysis::recurrences::Recurrences;
use crate::ir::{Block, Editor, Flags, Inst, Op, Type, Value};

/// How many ops deep an index is followed.
const MAX_DEPTH: u32 = 6;

const WIDE: Type = Type::int(64);

/// An integer of a loop, extended to 64 bits, that gains the same on every trip unless it is poison.
pub enum Line {
    /// A value from outside the loop, and whether it is signed.
    Fixed(Value, bool),
    /// Its first value, and its step.
    Counter(Box<[Line; 2]>),
    /// A sum, a difference, or a product or left shift whose second operand is fixed.
    Op(Op, Box<[Line; 2]>),
}

impl Line {
    pub fn of(editor: &Editor, header: Block, value: Value, is_signed: bool) -> Option<Self> {
        Self::within(editor, &Recurrences { header, all: Vec::new() }, value, is_signed, MAX_DEPTH)
    }

    /// An op commutes with the extension only if its flag says that it does not wrap.
    fn within(
        editor: &Editor,
        recurrences: &Recurrences,
        value: Value,
        is_signed: bool,
        depth: u32,
    ) -> Option<Self> {
        let inst = &editor[value];
        (inst.ty.int_width()? <= 64 && !inst.ty.is_vector()).then_some(())?;
        let varies = |value| recurrences.varies(editor, value);
        if !varies(value) {
            return Some(Self::Fixed(value, is_signed));
        }
        let (depth, no_wrap) =
            (depth.checked_sub(1)?, if is_signed { Flags::NSW } else { Flags::NUW });
        let commutes = |inst: &Inst| inst.ty == WIDE || inst.flags.contains(no_wrap);
        let line = |value, is_signed| Self::within(editor, recurrences, value, is_signed, depth);
        let both = |a, b| Some(Box::new([line(a, is_signed)?, line(b, is_signed)?]));
        match (inst.op, &inst.args[..]) {
            (Op::Phi, _) if inst.block == Some(recurrences.header) => {
                let [first, next] = recurrences.inputs(editor, value)?;
                let (Op::Add, &[a, b]) = (editor[next].op, &editor[next].args[..]) else {
                    return None;
                };
                let step = if a == value { b } else { Some(a).filter(|_| b == value)? };
                (commutes(&editor[next]) && !varies(step)).then_some(())?;
                Some(Self::Counter(both(first, step)?))
            }
            (Op::Or, &[a, b]) if inst.flags.contains(Flags::DISJOINT) => {
                Some(Self::Op(Op::Add, both(a, b)?))
            }
            (Op::Add | Op::Sub, &[a, b]) if commutes(inst) => Some(Self::Op(inst.op, both(a, b)?)),
            (Op::Mul, &[a, b]) if commutes(inst) && varies(a) != varies(b) => {
                Some(Self::Op(Op::Mul, if varies(a) { both(a, b) } else { both(b, a) }?))
            }
            (Op::Shl, &[a, b]) if commutes(inst) && editor.int(b).is_some() => {
                Some(Self::Op(Op::Shl, both(a, b)?))
            }
            (Op::SExt, &[source]) if is_signed || inst.ty == WIDE => line(source, true),
            (Op::ZExt, &[source]) => line(source, false),
            _ => None,
        }
    }
}
