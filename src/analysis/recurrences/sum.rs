//! Sums of multiples of values, in the wrapping arithmetic of one width.

use smallvec::SmallVec;

use super::builder::Builder;
use crate::ir::eval::{mask, signed};
use crate::ir::{Flags, Function, Limit, Op, Type, Value};

/// How many ops of one expression are taken apart. The others are terms.
const OPS: Limit = Limit::new("ops-of-a-sum", 24);

/// `constant + factor * value + ...`. A pointer counts as its address, and a value of another width
/// is truncated or sign-extended. A sum has no flags, so it may replace what it was made from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sum {
    /// Sorted by value. No factor is zero.
    pub terms: SmallVec<[(Value, u128); 2]>,
    pub constant: u128,
    pub width: u32,
}

impl Sum {
    pub fn constant(constant: u128, width: u32) -> Self {
        Self { terms: SmallVec::new(), constant: constant & mask(width), width }
    }

    /// A scalar integer or pointer, in which the ops that pass `opens` are taken apart.
    pub fn of(function: &Function, value: Value, opens: impl Fn(Value) -> bool) -> Self {
        let width = function[value].ty.lane_bits();
        let (mut sum, mut opened) = (Self::constant(0, width), 0);
        let mut work: SmallVec<[(Value, u128); 8]> = smallvec::smallvec![(value, 1)];
        while let Some((value, factor)) = work.pop() {
            let inst = &function[value];
            let (mut constant, own_width) = (0, inst.ty.lane_bits());
            let right = inst.args.get(1).and_then(|&arg| function.int(arg));
            let mut add = |slot: usize, times: u128| {
                work.push((inst.args[slot], factor.wrapping_mul(times)));
            };
            match (inst.op, right) {
                (Op::Int(bits), _) => constant = signed(bits.get(), own_width) as u128,
                // Extending does not commute with arithmetic that wraps.
                _ if own_width < width || !opens(value) || !OPS.allows(opened + 1) => {
                    sum.add_term(value, factor)
                }
                (Op::Add, _) => (0..2).for_each(|slot| add(slot, 1)),
                (Op::Or, _) if inst.flags.contains(Flags::DISJOINT) => {
                    (0..2).for_each(|slot| add(slot, 1))
                }
                (Op::Sub, _) => [(0, 1), (1, u128::MAX)].into_iter().for_each(|it| add(it.0, it.1)),
                (Op::Mul, Some(times)) => add(0, times),
                (Op::Shl, Some(by)) if by < own_width.into() => add(0, 1 << by),
                (Op::Xor, Some(bits)) if bits == mask(own_width) => {
                    add(0, u128::MAX);
                    constant = u128::MAX;
                }
                (Op::Trunc, _) => add(0, 1),
                (Op::PtrToInt, _)
                    if function[inst.args[0]].ty.is_ptr()
                        && function[inst.args[0]].ty.lane_bits() >= width =>
                {
                    add(0, 1)
                }
                (Op::Gep(id), _) if inst.args[1..].iter().all(|&it| function[it].ty.is_int()) => {
                    let shape = &function.tables.geps[id];
                    add(0, 1);
                    (1..).zip(shape.strides()).for_each(|(slot, stride)| add(slot, stride.into()));
                    constant = shape.field_offset().into();
                }
                _ => sum.add_term(value, factor),
            }
            opened += usize::from(!inst.args.is_empty());
            sum = sum.offset(constant.wrapping_mul(factor));
        }
        sum
    }

    fn add_term(&mut self, value: Value, factor: u128) {
        let at = self.terms.binary_search_by_key(&value, |term| term.0).unwrap_or_else(|at| {
            self.terms.insert(at, (value, 0));
            at
        });
        self.terms[at].1 = self.terms[at].1.wrapping_add(factor) & mask(self.width);
        if self.terms[at].1 == 0 {
            self.terms.remove(at);
        }
    }

    pub fn as_constant(&self) -> Option<u128> {
        self.terms.is_empty().then_some(self.constant)
    }

    pub fn offset(self, by: u128) -> Self {
        Self { constant: self.constant.wrapping_add(by) & mask(self.width), ..self }
    }

    /// Adds `factor` times the other, which is no narrower.
    pub fn plus(mut self, other: &Self, factor: u128) -> Self {
        other.terms.iter().for_each(|term| self.add_term(term.0, term.1.wrapping_mul(factor)));
        self.offset(other.constant.wrapping_mul(factor))
    }

    pub fn minus(self, other: &Self) -> Self {
        self.plus(other, u128::MAX)
    }

    pub fn times(&self, factor: u128) -> Self {
        Self::constant(0, self.width).plus(self, factor)
    }

    /// With its terms taken apart too, if some then cancel, as `p` does in `(p + n) - p`.
    pub fn cancelled(self, function: &Function) -> Self {
        let mut opened = Self::constant(self.constant, self.width);
        for &(value, factor) in &self.terms {
            let is_whole = function[value].ty.lane_bits() >= self.width;
            match is_whole {
                true => opened = opened.plus(&Sum::of(function, value, |_| true), factor),
                false => opened.add_term(value, factor),
            }
        }
        let size = |sum: &Self| (sum.terms.len(), sum.constant != 0);
        if size(&opened) < size(&self) { opened } else { self }
    }

    /// How many low bits are sure to be zero.
    pub fn trailing_zeros(&self) -> u32 {
        let factors = self.terms.iter().map(|term| term.1);
        factors.fold(self.constant, |all, factor| all | factor).trailing_zeros().min(self.width)
    }

    /// Computes it as an integer. Each term is read once.
    pub fn build(&self, builder: &mut Builder) -> Option<Value> {
        let (ty, mut total) = (Type::int(self.width), None);
        let is_negative = |term: &&(Value, u128)| signed(term.1, self.width) < 0;
        let added = self.terms.iter().filter(|term| !is_negative(term));
        let mut constant = self.constant;
        for term in added.chain(self.terms.iter().filter(is_negative)) {
            let (op, factor) = match is_negative(&term) {
                true => (Op::Sub, term.1.wrapping_neg()),
                false => (Op::Add, term.1),
            };
            let value = builder.resize(term.0, ty, Op::SExt)?;
            let value = builder.with_constant(Op::Mul, value, factor)?;
            total = Some(match (total, op) {
                (Some(total), _) => builder.op(op, total, value)?,
                (None, Op::Add) => value,
                (None, _) => {
                    let first = builder.int(std::mem::take(&mut constant), ty);
                    builder.op(op, first, value)?
                }
            });
        }
        match total {
            Some(total) => builder.with_constant(Op::Add, total, constant),
            None => Some(builder.int(constant, ty)),
        }
    }
}
