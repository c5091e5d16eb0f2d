//! Takes an address apart into a base, scaled indices and a constant offset.

use smallvec::SmallVec;

use crate::ir::eval::signed;
use crate::ir::{ConstantId, Flags, Function, Limit, Op, Value};

/// So many ops are followed from an address to its base, and from an index to its variable.
const MAX_STEPS: Limit = Limit::new("address-steps", 8);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Base {
    Value(Value),
    Variable(ConstantId),
}

/// An integer, extended to the width of an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Index {
    pub value: Value,
    pub is_signed: bool,
}

/// The sum wraps at the pointer's width, to which its numbers are sign-extended.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address {
    pub base: Base,
    /// In order, each with its stride.
    pub indices: SmallVec<[(Index, i64); 2]>,
    pub offset: i64,
    pub bits: u32,
}

impl Address {
    pub fn of(function: &Function, pointer: Value) -> Self {
        let bits = function[pointer].ty.lane_bits().max(1);
        let mut address =
            Self { base: Base::Value(pointer), indices: SmallVec::new(), offset: 0, bits };
        address.rebase(function, pointer);
        address
    }

    /// The same address if each value that it is made of were another. `None` if one cannot be.
    pub fn translated(
        &self,
        function: &Function,
        image: impl Fn(Value) -> Option<Value>,
    ) -> Option<Self> {
        let mut address = Self { indices: SmallVec::new(), ..*self };
        for &(index, stride) in &self.indices {
            address.add_index(function, Index { value: image(index.value)?, ..index }, stride);
        }
        match self.base {
            Base::Value(base) => address.rebase(function, image(base)?),
            Base::Variable(_) => address.normalize(),
        }
        Some(address)
    }

    /// The values that it is made of.
    pub fn parts(&self) -> impl Iterator<Item = Value> + '_ {
        let base = if let Base::Value(base) = self.base { Some(base) } else { None };
        base.into_iter().chain(self.indices.iter().map(|entry| entry.0.value))
    }

    /// How many bytes above `other` it lies, if that is a constant.
    pub fn distance_from(&self, other: &Self) -> Option<i64> {
        (self.base == other.base && self.indices == other.indices)
            .then(|| self.wrapped(self.offset.wrapping_sub(other.offset)))
    }

    fn wrapped(&self, number: i64) -> i64 {
        signed(number as u128, self.bits) as i64
    }

    fn rebase(&mut self, function: &Function, mut pointer: Value) {
        for _ in MAX_STEPS.take(0..) {
            let (Op::Gep(id), args) = (function[pointer].op, &function[pointer].args) else {
                break;
            };
            let shape = &function.tables.geps[id];
            if args[1..].iter().any(|&index| function[index].ty.lane_bits() > self.bits) {
                break;
            }
            self.offset = self.offset.wrapping_add(shape.field_offset() as i64);
            for (stride, &value) in shape.strides().zip(&args[1..]) {
                self.add_index(function, Index { value, is_signed: true }, stride as i64);
            }
            pointer = args[0];
        }
        self.base = Base::Value(pointer);
        if let Op::Constant(id) = function[pointer].op
            && let Some(global) = function.tables.variables.get(&id)
        {
            (self.base, self.offset) =
                (Base::Variable(global.variable), self.offset.wrapping_add(global.offset));
        }
        self.normalize();
    }

    fn normalize(&mut self) {
        self.offset = self.wrapped(self.offset);
        let bits = self.bits;
        self.indices.retain(|entry| {
            entry.1 = signed(entry.1 as u128, bits) as i64;
            entry.1 != 0
        });
        self.indices.sort_unstable();
    }

    fn add_index(&mut self, function: &Function, mut index: Index, mut stride: i64) {
        for _ in MAX_STEPS.take(0..) {
            let inst = &function[index.value];
            let width = inst.ty.lane_bits();
            let extended =
                |bits: u128| if index.is_signed { signed(bits, width) as i64 } else { bits as i64 };
            if let Some(bits) = inst.op.as_int() {
                self.offset = self.offset.wrapping_add(extended(bits).wrapping_mul(stride));
                return;
            }
            let no_wrap = if index.is_signed { Flags::NSW } else { Flags::NUW };
            let commutes = width == self.bits || inst.flags.contains(no_wrap);
            let is_sum = inst.op == Op::Add && commutes || inst.flags.contains(Flags::DISJOINT);
            match (inst.op, inst.args.get(1).and_then(|&it| function.int(it))) {
                (_, Some(bits)) if is_sum => {
                    self.offset = self.offset.wrapping_add(extended(bits).wrapping_mul(stride))
                }
                (Op::Mul, Some(bits)) if commutes => stride = stride.wrapping_mul(extended(bits)),
                (Op::Shl, Some(bits)) if commutes && bits < width.into() => stride <<= bits,
                (Op::SExt, _) if index.is_signed || width == self.bits => index.is_signed = true,
                (Op::ZExt, _) => {
                    index.is_signed = inst.flags.contains(Flags::NNEG)
                        && function[inst.args[0]].flags.contains(Flags::NSW)
                }
                _ => break,
            }
            index.value = inst.args[0];
        }
        index.is_signed |= function[index.value].ty.lane_bits() == self.bits;
        match self.indices.iter_mut().find(|entry| entry.0 == index) {
            Some(entry) => entry.1 = entry.1.wrapping_add(stride),
            None => self.indices.push((index, stride)),
        }
    }
}
