//! Writes the arithmetic of sums and trip counts into a function.

use smallvec::SmallVec;

use crate::ir::eval::{compute, mask};
use crate::ir::{Editor, Flags, Op, Position, Type, Value};

/// Adds integer ops without flags at one place, and folds those on constants.
pub struct Builder<'a> {
    pub editor: &'a mut Editor,
    /// The value whose work the ops do.
    pub origin: Value,
    pub at: Position,
}

impl Builder<'_> {
    pub fn int(&mut self, bits: u128, ty: Type) -> Value {
        self.editor.constant(Op::int(bits & mask(ty.lane_bits())), ty)
    }

    pub fn add(&mut self, op: Op, ty: Type, args: &[Value]) -> Option<Value> {
        let editor = &mut *self.editor;
        let constants: Option<SmallVec<[u128; 3]>> =
            args.iter().map(|&it| editor.int(it)).collect();
        let widths = (editor[args[0]].ty.lane_bits(), ty.lane_bits());
        let fold = |args: &[u128]| compute(op, Flags::NONE, args, widths.0, widths.1);
        match (op, editor.int(args[0]), constants.and_then(|it| fold(&it))) {
            (_, _, Some(bits)) => Some(self.int(bits, ty)),
            (Op::Select, Some(holds), _) => Some(args[2 - holds as usize]),
            _ => editor.add(op, ty, args, self.origin, self.at),
        }
    }

    /// An op whose result has the type of its two operands.
    pub fn op(&mut self, op: Op, a: Value, b: Value) -> Option<Value> {
        let ty = self.editor[a].ty;
        match (op, self.editor.int(a), self.editor.int(b)) {
            (_, Some(_), None) if op.is_commutative() => self.op(op, b, a),
            (Op::Add | Op::Sub | Op::Shl | Op::LShr | Op::Xor, _, Some(0)) => Some(a),
            (Op::Mul, _, Some(0)) => Some(b),
            (Op::And, _, Some(bits)) if bits == mask(ty.lane_bits()) => Some(a),
            (Op::Mul | Op::UDiv, _, Some(by)) if by.is_power_of_two() => {
                let shift = if op == Op::Mul { Op::Shl } else { Op::LShr };
                self.with_constant(shift, a, by.trailing_zeros().into())
            }
            _ => self.add(op, ty, &[a, b]),
        }
    }

    pub fn with_constant(&mut self, op: Op, value: Value, bits: u128) -> Option<Value> {
        let constant = self.int(bits, self.editor[value].ty);
        self.op(op, value, constant)
    }

    /// An integer or an address as an integer of this type, by `extension` if that is wider.
    pub fn resize(&mut self, mut value: Value, ty: Type, extension: Op) -> Option<Value> {
        let width = self.editor[value].ty.lane_bits();
        if self.editor[value].ty.is_ptr() {
            value = self.add(Op::PtrToInt, Type::int(width), &[value])?;
        }
        match width.cmp(&ty.lane_bits()) {
            std::cmp::Ordering::Equal => Some(value),
            std::cmp::Ordering::Less => self.add(extension, ty, &[value]),
            std::cmp::Ordering::Greater => self.add(Op::Trunc, ty, &[value]),
        }
    }
}
