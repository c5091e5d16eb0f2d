//! An expression over the nodes of a slice, and roughly what it costs.

use super::guess::{Guess, Step};
use crate::ir::Op;
use crate::ir::slice::Slice;

/// The bits of a GPU's register.
pub const HALF: u32 = 32;

/// A simple instruction weighs two. It only bounds the search and orders what is found, and so is
/// the same for every target. The target's prices decide.
pub fn weight(op: Op, has_constant: bool) -> u32 {
    use Op::*;
    match op {
        _ if op.is_constant() => 0,
        Trunc | ZExt | SExt | Freeze => 1,
        Shl | LShr | AShr if has_constant => 1,
        Mul | Select | WithOverflow(_) | Bswap | BitReverse | Ctlz | Fshl | Fshr => 3,
        UMin | UMax | SMin | SMax | Abs | Cttz | UAddSat | USubSat => 4,
        SAddSat | SSubSat | UCmp | SCmp | Ctpop => 5,
        UDiv | SDiv => 6,
        URem | SRem => 8,
        _ => 2,
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Cost {
    pub new: u32,
    /// The slice's ops that stay only for its sake. Each has as many bits as it weighs.
    pub kept: u64,
    /// It is for a target on which a value of more than [`HALF`] bits is two registers.
    pub has_halves: bool,
}

impl Cost {
    #[inline]
    pub fn total(self) -> u32 {
        self.new + self.kept.count_ones()
    }

    #[inline]
    pub fn and(self, other: Self) -> Self {
        let has_halves = self.has_halves | other.has_halves;
        Self { new: self.new + other.new, kept: self.kept | other.kept, has_halves }
    }

    /// The weight of an op on operands of this cost. It is given the widths of its result and of its
    /// first operand, and the op of its last.
    #[inline]
    pub fn of_op(self, op: Op, [width, from]: [u32; 2], last: Op) -> u32 {
        match op {
            Op::Select if width == 1 => weight(Op::And, false),
            _ if !self.has_halves || width.max(from) <= HALF => weight(op, last.is_constant()),
            Op::Trunc | Op::ZExt => 0,
            Op::Shl | Op::LShr if last == Op::int(HALF.into()) => 0,
            _ => 2 * weight(op, false),
        }
    }

    #[inline]
    pub fn plus(self, weight: u32) -> Self {
        Self { new: self.new + weight, ..self }
    }
}

/// Its op is `Param` for the slice's node with that index.
#[derive(Clone, PartialEq)]
pub struct Form {
    pub op: Op,
    pub width: u32,
    pub args: Vec<Form>,
    pub cost: Cost,
}

impl Form {
    pub fn number(bits: u64, width: u32) -> Self {
        let op = Op::int((bits & super::lanes::ones(width)).into());
        Self { op, width, args: Vec::new(), cost: Cost::default() }
    }

    pub fn new(mut op: Op, width: u32, args: impl Into<Vec<Self>>) -> Self {
        let mut args = args.into();
        // LLVM's habit is to have constants on the right, and any other order spares twins.
        let rank = |it: &Self| (it.op.is_constant(), it.op);
        if (op.is_commutative() || matches!(op, Op::ICmp(_))) && rank(&args[0]) > rank(&args[1]) {
            args.swap(0, 1);
            op = if let Op::ICmp(pred) = op { Op::ICmp(pred.swapped()) } else { op };
        }
        let below = args.iter().fold(Cost::default(), |sum, arg| sum.and(arg.cost));
        let cost = below.plus(below.of_op(op, [width, args[0].width], args[args.len() - 1].op));
        Self { op, width, args, cost }
    }

    /// `op` of this and a number.
    pub fn with(self, op: Op, bits: u64) -> Self {
        let (number, is_test) = (Self::number(bits, self.width), matches!(op, Op::ICmp(_)));
        Self::new(op, if is_test { 1 } else { self.width }, [self, number])
    }

    pub fn guess(&self, slice: &Slice) -> Guess {
        let mut steps = Vec::new();
        let result = self.flatten(slice.nodes.len(), &mut steps);
        Guess { steps, result, cost: self.cost.total(), ..Guess::default() }
    }

    fn flatten(&self, first: usize, steps: &mut Vec<Step>) -> usize {
        if let Op::Param(node) = self.op {
            return node as usize;
        }
        let args = self.args.iter().map(|arg| arg.flatten(first, steps)).collect();
        let step = Step(self.op, self.width, args);
        let known = steps.iter().position(|known| *known == step);
        steps.extend(known.is_none().then_some(step));
        first + known.unwrap_or(steps.len() - 1)
    }

    /// Whether it only spells a node of the slice again.
    pub fn repeats(&self, slice: &Slice, index: usize) -> bool {
        let node = &slice.nodes[index];
        let matches = |op: Op, order: [usize; 3]| {
            (op, self.width, self.args.len()) == (node.op, node.width, node.args.len())
                && order.iter().zip(&node.args).all(|(&at, &arg)| self.args[at].repeats(slice, arg))
        };
        match self.op {
            Op::Param(own) => own as usize == index,
            Op::ICmp(pred) => {
                matches(self.op, [0, 1, 2]) || matches(Op::ICmp(pred.swapped()), [1, 0, 2])
            }
            op => matches(op, [0, 1, 2]) || op.is_commutative() && matches(op, [1, 0, 2]),
        }
    }
}
