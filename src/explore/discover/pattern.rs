//! An expression with its surroundings.

use crate::explore::transform::{Expr, Sample, Sink, Transform};
use crate::ir::Op;

/// The bits of a GPU's register.
pub const HALF: u32 = 32;

/// An expression as some function has it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Pattern {
    /// Both sides are the expression, and the conditions state the tests above it and the ranges.
    pub transform: Transform,
    pub ranges: Vec<Option<(u128, u128)>>,
    /// Its parts that have other users, and other values of its variables that are computed anyway.
    pub kept: Vec<Expr>,
    pub sink: Sink,
    /// On its target, a value of 64 bits is two registers.
    pub has_halves: bool,
}

impl Pattern {
    pub fn sample<'a>(&'a self, attributes: &'a str) -> Sample<'a> {
        let Self { transform: Transform { vars, conditions, .. }, ranges, kept, .. } = self;
        let assumed = &conditions[..self.transform.matched().count() - 1];
        Sample { vars, ranges, assumed, kept, sink: self.sink, attributes, ..Sample::default() }
    }

    pub fn is_kept(&self, part: &Expr) -> bool {
        self.kept.iter().any(|kept| kept.parts().contains(&part))
    }

    /// Roughly the instructions that an expression takes in the pattern's place.
    pub fn cost(&self, expr: &Expr) -> usize {
        let is_wide = |part: &Expr| {
            self.has_halves && part.args.iter().chain([part]).any(|it| it.width > HALF)
        };
        let weight = |part: &Expr| match part.plain_op() {
            Some(op) if op.is_division() => 3,
            _ if !is_wide(part) => 1,
            Some(Op::Trunc | Op::ZExt) => 0,
            Some(Op::Shl | Op::LShr) if part.args[1].as_number() == Some(HALF.into()) => 0,
            _ => 2,
        };
        expr.ops().filter(|part| !self.is_kept(part)).map(weight).sum()
    }
}
