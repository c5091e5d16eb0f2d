//! An address, or an integer as wide as one, as a constant plus multiples of classes.
//!
//! The sum equals the class that it was taken from unless that is poison, since it relies on flags
//! to move an extension into a sum. It reads no class more often than that one does.

use egg::Id;
use smallvec::SmallVec;

use super::reads::Term;
use super::{Graph, Node};
use crate::ir::eval::{mask, signed};
use crate::ir::{Flags, Limit, Op, Type};

/// How many ops one sum is taken apart into. Shared operands could make them exponentially many.
const OPS: Limit = Limit::new("ops-of-an-address", 24);

/// Its numbers are signed, and wrap at its width.
pub struct Sum {
    pub ty: Type,
    /// In order, and none with a factor of zero.
    pub terms: SmallVec<[Term; 3]>,
    pub constant: i64,
    /// Whether some class was met more than once.
    pub has_like_terms: bool,
    pub ops: usize,
    /// The first condition that chose one of its parts.
    pub condition: Option<Id>,
    /// The value that is assumed for that.
    pub outcome: Option<bool>,
}

impl Sum {
    /// As wide as `ty`, which has at most 64 bits.
    pub fn zero(ty: Type) -> Self {
        let (terms, constant, has_like_terms, ops, condition, outcome) = Default::default();
        let ty = Type::int(ty.lane_bits());
        Self { ty, terms, constant, has_like_terms, ops, condition, outcome }
    }

    pub fn is_zero(&self) -> bool {
        self.terms.is_empty() && self.constant == 0
    }

    fn wrapped(&self, number: i64) -> i64 {
        signed(number as u128, self.ty.lane_bits()) as i64
    }

    fn add_constant(&mut self, number: i64, factor: i64) {
        self.constant = self.wrapped(self.constant.wrapping_add(number.wrapping_mul(factor)));
    }

    fn add_term(&mut self, graph: &Graph, class: Id, extension: Option<Op>, factor: i64) {
        let agree = extension.is_some() && graph.facts(class).is_non_negative();
        let key = (graph.data(class).oldest, if agree { Some(Op::SExt) } else { extension });
        let found = self.terms.binary_search_by_key(&key, |term| (term.class, term.extension));
        self.has_like_terms |= found.is_ok();
        let earlier = found.map_or(0, |at| self.terms.remove(at).factor);
        let (Ok(at) | Err(at), factor) = (found, self.wrapped(earlier.wrapping_add(factor)));
        if factor != 0 {
            self.terms.insert(at, Term { class: key.0, extension: key.1, factor });
        }
    }

    fn may_go_on(&mut self) -> bool {
        self.ops += 1;
        OPS.allows(self.ops)
    }

    fn outcome_of(&mut self, graph: &Graph, test: Id) -> Option<bool> {
        let first = *self.condition.get_or_insert(test);
        self.outcome.filter(|_| graph.find(first) == graph.find(test))
    }

    /// The arm that a select is assumed to choose.
    fn chosen(&mut self, graph: &Graph, node: &Node) -> Option<Id> {
        let holds = node.is(Op::Select).then(|| self.outcome_of(graph, node.args[0]))??;
        self.may_go_on().then(|| node.args[2 - usize::from(holds)])
    }

    /// Adds how far a pointer is from its base, and returns that base.
    pub fn add_offset(&mut self, graph: &Graph, pointer: Id, factor: i64) -> Id {
        let node = graph.oldest(pointer);
        match self.chosen(graph, node) {
            Some(arm) => self.add_offset(graph, arm, factor),
            None => self.add_steps(graph, node, factor).unwrap_or(graph.data(pointer).oldest),
        }
    }

    /// The same for a node. `None`, with nothing added, unless it is a GEP that can be taken apart.
    pub fn add_steps(&mut self, graph: &Graph, node: &Node, factor: i64) -> Option<Id> {
        let (Op::Gep(id), width) = (node.op()?, self.ty.lane_bits()) else { return None };
        let (shape, bits) = (&graph.tables().geps[id], |&index: &Id| graph.ty(index).lane_bits());
        (node.args.iter().all(|index| bits(index) <= width) && self.may_go_on()).then_some(())?;
        self.add_constant(shape.field_offset() as i64, factor);
        for (index, stride) in node.args[1..].iter().zip(shape.strides()) {
            let extension = (bits(index) < width).then_some(Op::SExt);
            self.add_extended(graph, *index, extension, factor.wrapping_mul(stride as i64));
        }
        Some(self.add_offset(graph, node.args[0], factor))
    }

    /// Adds a multiple of an integer or of a pointer's address.
    pub fn add(&mut self, graph: &Graph, class: Id, factor: i64) {
        if !graph.ty(class).is_ptr() {
            return self.add_extended(graph, class, None, factor);
        }
        let base = self.add_offset(graph, class, factor);
        match graph.oldest(base) {
            node if node.is(Op::Null) => {}
            node if node.is(Op::IntToPtr) && graph.ty(node.args[0]) == self.ty => {
                self.add_extended(graph, node.args[0], None, factor)
            }
            _ => self.add_term(graph, base, None, factor),
        }
    }

    fn add_extended(&mut self, graph: &Graph, class: Id, extension: Option<Op>, factor: i64) {
        let (node, bits) = (graph.oldest(class), graph.ty(class).lane_bits());
        let number = |class: Id| {
            let value = graph.literal(class)?.as_int()?;
            Some(if extension == Some(Op::ZExt) {
                value as i64
            } else {
                signed(value, bits) as i64
            })
        };
        if let Some(number) = number(class) {
            return self.add_constant(number, factor);
        }
        if bits == 1
            && let Some(holds) = self.outcome_of(graph, class)
        {
            let set = if extension == Some(Op::ZExt) { 1 } else { -1 };
            return self.add_constant(set * i64::from(holds), factor);
        }
        if let Some(arm) = self.chosen(graph, node) {
            return self.add_extended(graph, arm, extension, factor);
        }
        let (Some(op), Some(&first)) = (node.op(), node.args.first()) else {
            return self.add_term(graph, class, extension, factor);
        };
        let (last, has) = (node.args[node.args.len() - 1], |flag| node.flags.contains(flag));
        let promise = if extension == Some(Op::ZExt) { Flags::NUW } else { Flags::NSW };
        let is_linear = extension.is_none() || has(promise);
        let power =
            number(last).filter(|by| (0..i64::from(bits) - 1).contains(by)).map(|by| 1 << by);
        // An exact quotient, times a multiple of its divisor, is a multiple of its dividend.
        let undone = |divisor: Option<i64>| {
            let divisor =
                divisor.filter(|&it| it > 0 && extension.is_none() && has(Flags::EXACT))?;
            (factor % divisor == 0).then(|| factor / divisor)
        };
        let (extension, factor) = match op {
            _ if !self.may_go_on() => return self.add_term(graph, class, extension, factor),
            Op::Add | Op::Sub | Op::Or if has(Flags::DISJOINT) || op != Op::Or && is_linear => {
                let other = if op == Op::Sub { factor.wrapping_neg() } else { factor };
                self.add_extended(graph, last, extension, other);
                (extension, factor)
            }
            Op::Xor if extension != Some(Op::ZExt) && number(last) == Some(-1) => {
                self.add_constant(-1, factor);
                (extension, factor.wrapping_neg())
            }
            Op::Mul if is_linear && let Some(by) = number(last) => {
                (extension, factor.wrapping_mul(by))
            }
            Op::Shl if is_linear && let Some(by) = power => (extension, factor.wrapping_mul(by)),
            Op::LShr | Op::AShr if let Some(factor) = undone(power) => (None, factor),
            Op::UDiv | Op::SDiv if let Some(factor) = undone(number(last)) => (None, factor),
            Op::ZExt => (Some(if has(Flags::NNEG) { Op::SExt } else { op }), factor),
            Op::SExt if extension != Some(Op::ZExt) => (Some(op), factor),
            Op::PtrToInt if extension.is_none() && graph.ty(first).lane_bits() == bits => {
                return self.add(graph, first, factor);
            }
            _ => return self.add_term(graph, class, extension, factor),
        };
        self.add_extended(graph, first, extension, factor);
    }

    /// Two sums with positive factors, which are equal exactly if this one is zero.
    pub fn sides(&self) -> [Self; 2] {
        let has_left = self.terms.iter().any(|term| term.factor > 0);
        [1, -1].map(|sign: i64| {
            let terms = self.terms.iter().filter(|term| term.factor.signum() == sign);
            let terms = terms.map(|term| Term { factor: term.factor.wrapping_mul(sign), ..*term });
            let constant =
                if has_left == (sign < 0) { self.constant.wrapping_mul(sign) } else { 0 };
            Self { terms: terms.collect(), constant, ..*self }
        })
    }

    pub fn build(&self, graph: &mut Graph) -> Option<Id> {
        let ty = self.ty;
        let number =
            |graph: &mut Graph, it: i64| graph.integer(it as u128 & mask(ty.lane_bits()), ty);
        let (mut terms, mut total) = (self.terms.clone(), None);
        terms.sort_by_key(|term| term.factor < 0);
        for Term { mut class, extension, factor } in terms {
            if let Some(cast) = extension.or(graph.ty(class).is_ptr().then_some(Op::PtrToInt)) {
                class = graph.add_op(cast, ty, &[class])?;
            }
            let size = factor.unsigned_abs();
            if size > 1 {
                let (op, by) = match size.is_power_of_two() {
                    true => (Op::Shl, size.trailing_zeros().into()),
                    false => (Op::Mul, size as i64),
                };
                let by = number(graph, by);
                class = graph.add_op(op, ty, &[class, by])?;
            }
            total = Some(match total.or_else(|| (factor < 0).then(|| number(graph, 0))) {
                Some(total) => {
                    graph.add_op(if factor < 0 { Op::Sub } else { Op::Add }, ty, &[total, class])?
                }
                None => class,
            });
        }
        let constant = number(graph, self.constant);
        match total {
            Some(total) if self.constant != 0 => graph.add_op(Op::Add, ty, &[total, constant]),
            _ => total.or(Some(constant)),
        }
    }
}
