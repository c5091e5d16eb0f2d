//! Changes inputs so that a node is likely to get a wanted value. Chance alone seldom makes two sums
//! equal, or a division exact.

use super::evaluate::admits;
use super::lanes::inverse;
use super::rng::Rng;
use crate::ir::eval::{self, mask, sign_bit};
use crate::ir::slice::{Datum, Node, Slice};
use crate::ir::{Flags, Op};

/// The nodes that one wish may visit. It forks at each select and each logical op.
const VISITS: u32 = 24;

pub struct Steering<'a> {
    slice: &'a Slice,
    /// The nodes' values before the change.
    row: &'a [Datum],
    inputs: &'a mut [Datum],
    rng: &'a mut Rng,
    visits: u32,
}

impl<'a> Steering<'a> {
    pub fn new(
        slice: &'a Slice,
        row: &'a [Datum],
        inputs: &'a mut [Datum],
        rng: &'a mut Rng,
    ) -> Self {
        Self { slice, row, inputs, rng, visits: 0 }
    }

    /// One of the first two operands that is no constant.
    fn open_slot(&mut self, node: &Node) -> usize {
        let is_fixed = |slot| {
            node.args.get(slot).is_none_or(|&it: &usize| self.slice.nodes[it].op.is_constant())
        };
        if is_fixed(0) || is_fixed(1) {
            usize::from(is_fixed(0) && node.args.len() > 1)
        } else {
            self.rng.below(2)
        }
    }

    pub fn steer(&mut self, index: usize, wanted: u128) {
        let node = &self.slice.nodes[index];
        let wanted = wanted & mask(node.width);
        self.visits += 1;
        if let Op::Param(input) = node.op
            && admits(&self.slice.inputs[input as usize], wanted)
        {
            self.inputs[input as usize].bits = wanted;
        }
        if node.args.is_empty() || self.row[index].bits == wanted || self.visits > VISITS {
            return;
        }
        let slot = self.open_slot(node);
        let (arg, beside) = (node.args[slot], node.args[(1 - slot).min(node.args.len() - 1)]);
        let (own, other, width) =
            (self.row[arg].bits, self.row[beside].bits, self.slice.nodes[arg].width);
        let (any, by) = (self.rng.number(width, &[other]), (other % u128::from(width)) as u32);
        let value = match (node.op, slot) {
            (Op::Select, _) => {
                let can_give = |&arm: &usize| {
                    self.slice.nodes[node.args[arm]].op.as_int().is_none_or(|it| it == wanted)
                };
                let arms = [[1, 2], [2, 1]][self.rng.below(2)];
                let arm = arms.into_iter().find(can_give).unwrap_or(arms[0]);
                self.steer(node.args[0], (arm == 1).into());
                return self.steer(node.args[arm], wanted);
            }
            (Op::And, _) => {
                self.steer(beside, other | wanted);
                own & !other | wanted
            }
            (Op::Or, _) => {
                self.steer(beside, other & wanted);
                (own | !other) & wanted
            }
            (Op::Add, _) => wanted.wrapping_sub(other),
            (Op::Sub, 0) => wanted.wrapping_add(other),
            (Op::Sub, _) => other.wrapping_sub(wanted),
            (Op::Xor, _) => wanted ^ other,
            (Op::Shl, 0) => wanted >> by | own & !mask(width - by),
            (Op::LShr | Op::AShr, 0) => wanted << by | own & mask(by),
            (Op::Shl, _) => wanted.trailing_zeros().abs_diff(other.trailing_zeros()).into(),
            (Op::LShr | Op::AShr, _) => {
                wanted.leading_zeros().abs_diff(other.leading_zeros()).into()
            }
            (Op::Mul, _) if other % 2 == 1 && any % 2 == 1 => {
                wanted.wrapping_mul(inverse(other as u64).into())
            }
            (Op::Mul, _) => wanted / other.max(1),
            (Op::UDiv | Op::SDiv, 0) => wanted.wrapping_mul(other).wrapping_add(any % other.max(1)),
            (Op::URem | Op::SRem, 0) => (own - own % other.max(1)).wrapping_add(wanted),
            (Op::Trunc, _) => own & !mask(node.width) | wanted,
            (Op::Ctpop, _) => mask(wanted.min(128) as u32) << self.rng.below(4),
            (Op::Cttz, _) => (own | 1).unbounded_shl(wanted as u32),
            (Op::Ctlz, _) => (own | sign_bit(width)).unbounded_shr(wanted as u32),
            (Op::Bswap | Op::BitReverse, _) => {
                eval::compute(node.op, Flags::NONE, &[wanted], width, width).unwrap_or(any)
            }
            (Op::ICmp(pred), _) => {
                let pred = if slot == 0 { pred } else { pred.swapped() };
                let near = [0, 1, u128::MAX].map(|step| other.wrapping_add(step) & mask(width));
                let fits = |&it: &u128| eval::compare(pred, it, other, width) == (wanted == 1);
                [any].into_iter().chain(near).find(fits).unwrap_or(any)
            }
            (Op::WithOverflow(_) | Op::UCmp | Op::SCmp, _) => any,
            _ => wanted,
        };
        self.steer(arg, value);
    }

    /// Goes to where the poison of a node comes from, and changes an operand there.
    pub fn cure(&mut self, index: usize) {
        let node = &self.slice.nodes[index];
        let is_read = |slot: usize| {
            node.op != Op::Select || slot == 0 || slot as u128 == 2 - self.row[node.args[0]].bits
        };
        let mut sources =
            (0..node.args.len()).filter(|&slot| is_read(slot)).map(|it| node.args[it]);
        match sources.find(|&arg| self.row[arg].is_poison) {
            Some(source) if self.slice.nodes[source].op == Op::Poison => {
                return self.steer(node.args[0], !self.row[node.args[0]].bits);
            }
            Some(source) => return self.cure(source),
            None if node.args.is_empty() => return,
            None => {}
        }
        let last = node.args[node.args.len() - 1];
        let (a, b, width) =
            (self.row[node.args[0]].bits, self.row[last].bits, self.slice.nodes[last].width);
        let slot = self.open_slot(node);
        let (any, by) = (self.rng.number(width, &[a]), 1 + self.rng.below(width as usize) as u32);
        let (arg, value) = match node.op {
            op if op.is_shift() && b >= width.into() => (last, (by - 1).into()),
            op if op.is_division() && b == 0 => (last, any),
            Op::UDiv | Op::SDiv => (node.args[0], (a / b).wrapping_mul(b)),
            Op::LShr | Op::AShr => (node.args[0], a & !mask(b as u32)),
            Op::Or => (node.args[slot], [a & !b, b & !a][slot]),
            Op::Sub if node.flags.contains(Flags::NUW) && slot == 0 => (node.args[0], b | any),
            Op::Abs | Op::Ctlz | Op::Cttz => (last, any),
            _ => (node.args[slot], [a, b][slot].unbounded_shr(by)),
        };
        self.steer(arg, value);
    }
}
