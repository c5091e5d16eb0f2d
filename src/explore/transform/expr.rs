//! Expressions whose every part has a width.

use smallvec::SmallVec;

use crate::ir::eval::{self, compute, mask};
use crate::ir::{Checked, Flags, Op, Pred, Scalar, Type, fold};
use crate::rules::format_of;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Head {
    /// An index into the transform's variables.
    Var(usize),
    /// Cut to the expression's width.
    Number(i128),
    SignedMin,
    SignedMax,
    /// The number of bits of the type that has this many.
    Width(u32),
    Poison,
    Load {
        is_big_endian: bool,
    },
    Op(Op, Flags),
    /// The value (0) or the overflow bit (1) of an overflow intrinsic.
    Field(Checked, usize),
    /// A condition whose operand the program has tested, and found true.
    Given,
}

/// What a type has beside its width. Only the rules of a file have other than plain integers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Sort {
    /// It stands for its address.
    pub is_pointer: bool,
    pub is_float: bool,
    /// Zero for a scalar.
    pub lanes: u16,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Expr {
    pub head: Head,
    pub width: u32,
    pub sort: Sort,
    pub args: Vec<Expr>,
}

/// A value for each variable. `None` is poison.
pub type Input = Vec<Option<u128>>;

impl Expr {
    pub fn leaf(head: Head, width: u32) -> Self {
        Self { head, width, sort: Sort::default(), args: Vec::new() }
    }

    pub fn number(bits: u128, width: u32) -> Self {
        Self::leaf(Head::Number(eval::signed(bits, width)), width)
    }

    /// Any head but a cast's, whose width does not follow from its operands.
    pub fn new(head: Head, args: impl Into<Vec<Self>>) -> Self {
        let args = args.into();
        let is_test = matches!(head, Head::Op(Op::ICmp(_), _) | Head::Field(_, 1));
        let width = if is_test { 1 } else { args[args.len() - 1].width };
        Self { args, ..Self::leaf(head, width) }
    }

    pub fn op(op: Op, args: impl Into<Vec<Self>>) -> Self {
        Self::new(Head::Op(op, Flags::NONE), args)
    }

    pub fn cast(op: Op, arg: Self, width: u32) -> Self {
        Self { width, ..Self::op(op, [arg]) }
    }

    pub fn compare(pred: Pred, a: Self, b: Self) -> Self {
        Self::op(Op::ICmp(pred), [a, b])
    }

    /// `op` of this and a number.
    pub fn with(self, op: Op, bits: u128) -> Self {
        let number = Self::number(bits, self.width);
        Self::op(op, [self, number])
    }

    pub fn plain_op(&self) -> Option<Op> {
        match self.head {
            Head::Op(op, _) => Some(op),
            _ => None,
        }
    }

    /// The test, if this is a `given`.
    pub fn given(&self) -> Option<&Self> {
        self.args.first().filter(|_| self.head == Head::Given)
    }

    /// A constant of its type.
    pub fn with_value(&self, bits: Option<u128>) -> Self {
        let head = bits.map_or(Head::Poison, |bits| Self::number(bits, self.width).head);
        Self { head, args: Vec::new(), ..*self }
    }

    pub fn is_op(&self) -> bool {
        !self.args.is_empty()
    }

    /// Whether its width is free of its operands'.
    pub fn is_cast(&self) -> bool {
        matches!(self.plain_op(), Some(Op::Trunc | Op::ZExt | Op::SExt | Op::UCmp | Op::SCmp))
    }

    /// Whether its values differ between lanes or trips, which [`Self::eval`] cannot follow.
    pub fn varies(&self) -> bool {
        self.plain_op().is_some_and(|op| op == Op::RECURRENCE || op.moves_lanes())
    }

    fn lane_type(&self) -> Type {
        let float = format_of(self.width).filter(|_| self.sort.is_float);
        float.map_or(Type::int(self.width), |kind| Type { scalar: Scalar::Float(kind), lanes: 0 })
    }

    /// All NaNs count as one.
    fn eval_float(&self, op: Op, flags: Flags, args: &[u128]) -> Option<u128> {
        let (from, to) = (self.args[0].lane_type(), self.lane_type());
        let numbers: Vec<Op> = args
            .iter()
            .zip(&self.args)
            .map(|(&bits, arg)| Op::number(bits, arg.lane_type()))
            .collect();
        let bits = fold::fold(op, flags, &numbers, from, to)?.bits()?;
        match to.scalar {
            Scalar::Float(kind) if kind.value(bits).is_nan() => kind.bits_of(f64::NAN),
            _ => Some(bits),
        }
    }

    pub fn as_number(&self) -> Option<u128> {
        if matches!(self.head, Head::Number(_)) { self.eval(&[]) } else { None }
    }

    /// Each distinct part once, operands before their users.
    pub fn parts(&self) -> Vec<&Self> {
        fn visit<'a>(expr: &'a Expr, parts: &mut Vec<&'a Expr>) {
            if !parts.contains(&expr) {
                expr.args.iter().for_each(|arg| visit(arg, parts));
                parts.push(expr);
            }
        }
        let mut parts = Vec::new();
        visit(self, &mut parts);
        parts
    }

    pub fn ops(&self) -> impl DoubleEndedIterator<Item = &Self> {
        self.parts().into_iter().filter(|part| part.is_op())
    }

    pub fn size(&self) -> usize {
        1 + self.args.iter().map(Self::size).sum::<usize>()
    }

    pub fn reads(&self, test: &impl Fn(usize) -> bool) -> bool {
        matches!(self.head, Head::Var(var) if test(var))
            || self.args.iter().any(|arg| arg.reads(test))
    }

    /// Puts what `change` gives in the place of each outermost part for which it gives something.
    pub fn mapped(&self, change: &mut impl FnMut(&Self) -> Option<Self>) -> Self {
        change(self).unwrap_or_else(|| Self {
            args: self.args.iter().map(|arg| arg.mapped(change)).collect(),
            ..*self
        })
    }

    pub fn replaced(&self, old: &Self, new: &Self) -> Self {
        self.mapped(&mut |part| (part == old).then(|| new.clone()))
    }

    pub fn without_flags(&self, dropped: Flags) -> Self {
        let Head::Op(op, flags) = self.head else { return self.clone() };
        Self { head: Head::Op(op, flags - dropped), ..self.clone() }
    }

    /// Changes each part, operands first.
    pub fn rebuilt(&self, change: &impl Fn(Self) -> Self) -> Self {
        change(Self { args: self.args.iter().map(|arg| arg.rebuilt(change)).collect(), ..*self })
    }

    pub fn rescaled(&self, scale: &impl Fn(u32) -> u32) -> Self {
        self.rebuilt(&|part| {
            let head = match part.head {
                Head::Width(width) => Head::Width(scale(width)),
                head => head,
            };
            Self { head, width: scale(part.width), ..part }
        })
    }

    /// `None` is poison, or undefined behaviour. A freeze makes 0 of poison. Each byte of memory is
    /// a hash of its address, and a step is in bounds unless it wraps or starts or ends at null.
    /// Of a vector it gives some lane, and of a recurrence the first trip.
    pub fn eval(&self, input: &[Option<u128>]) -> Option<u128> {
        let (op, flags) = match self.head {
            Head::Var(var) => return *input.get(var)?,
            Head::Number(number) => return Some(number as u128 & mask(self.width)),
            Head::SignedMin => return Some(eval::sign_bit(self.width)),
            Head::SignedMax => return Some(mask(self.width) >> 1),
            Head::Width(width) => {
                return Some(width.into()).filter(|&width| width <= mask(self.width));
            }
            Head::Poison => return None,
            Head::Given => return self.args[0].eval(input),
            Head::Op(Op::Select, _) => {
                return self.args[2 - self.args[0].eval(input)? as usize].eval(input);
            }
            Head::Op(Op::Freeze, _) => return self.args[0].eval(input).or(Some(0)),
            Head::Load { is_big_endian } => {
                let (address, count) = (self.args[0].eval(input)?, self.width / 8);
                let byte = |at: u32| {
                    let place = if is_big_endian { count - 1 - at } else { at };
                    (address.wrapping_add(at.into()).wrapping_mul(157) & 0xff) << (8 * place)
                };
                return Some((0..count).map(byte).sum());
            }
            Head::Op(Op::ExtractElement | Op::InsertElement, _) => {
                let (vector, index) = (&self.args[0], self.args.last()?.eval(input)?);
                return self.args[self.args.len() - 2]
                    .eval(input)
                    .filter(|_| index < vector.sort.lanes.into());
            }
            Head::Op(..) if self.varies() => return self.args[0].eval(input),
            Head::Op(Op::PtrToInt | Op::Bitcast, _) => return self.args[0].eval(input),
            Head::Op(Op::PtrMask, flags) => (Op::And, flags),
            Head::Op(Op::Gep(_), flags) => {
                let (from, by) = (self.args[0].eval(input)?, self.args[1].eval(input)?);
                let to = compute(Op::Add, flags & Flags::NUW, &[from, by], self.width, self.width)?;
                let wraps =
                    flags.contains(Flags::NSW) && (to < from) != (eval::signed(by, self.width) < 0);
                let leaves = flags.contains(Flags::INBOUNDS) && by != 0 && from.min(to) == 0;
                return (!wraps && !leaves).then_some(to);
            }
            Head::Op(op, flags) => (op, flags),
            Head::Field(kind, _) => (kind.plain().0, Flags::NONE),
        };
        let args: SmallVec<[u128; 3]> =
            self.args.iter().map(|arg| arg.eval(input)).collect::<Option<_>>()?;
        match self.head {
            Head::Field(kind, 1) => {
                Some(eval::overflows(kind, args[0], args[1], self.args[0].width).into())
            }
            _ if self.sort.is_float || self.args[0].sort.is_float => {
                self.eval_float(op, flags, &args)
            }
            _ => compute(op, flags, &args, self.args[0].width, self.width),
        }
    }
}

/// The casts between two different widths.
pub fn casts(from: u32, to: u32) -> &'static [Op] {
    if to < from { &[Op::Trunc] } else { &[Op::ZExt, Op::SExt] }
}
