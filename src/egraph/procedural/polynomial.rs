//! `like-terms`: sums and products as polynomials, so that no search has to reassociate them.
//!
//! ```text
//! (a + 3) + (b - (a + 1))  =>  b + 2
//! a * (b + c) - b * a      =>  a * c
//! (a + b) + c == c + a     =>  b == 0
//! a + (b + c)              =>  (a + b) + c, if the function has that
//! ```

use egg::Id;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::egraph::{Graph, Node};
use crate::ir::eval::{mask, signed};
use crate::ir::{Flags, Limit, Op, Type};

/// How many ops of one expression are taken apart. The others are factors.
const OPS: Limit = Limit::new("ops-of-a-polynomial", 12);
/// A product that would have more terms, or terms of more factors, is not multiplied out.
const TERMS: usize = 6;
const DEGREE: usize = 3;

/// The factors of a term, in order, each by the first node of its class. A constant has none.
type Monomial = SmallVec<[Id; DEGREE]>;

/// Its terms are in order, and none has a coefficient of zero.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Polynomial(SmallVec<[(Monomial, u128); 4]>);

/// Takes one expression apart.
struct Expansion<'g> {
    graph: &'g Graph,
    width: u32,
    ops: usize,
    has_like_terms: bool,
    /// Whether the expression is poison only where a factor is.
    is_plain: bool,
}

impl Expansion<'_> {
    fn add(&mut self, sum: &mut Polynomial, monomial: Monomial, coefficient: u128) {
        let found = sum.0.binary_search_by(|term| term.0.cmp(&monomial));
        let earlier = found.map_or(0, |at| sum.0.remove(at).1);
        let (Ok(at) | Err(at), total) =
            (found, earlier.wrapping_add(coefficient) & mask(self.width));
        self.has_like_terms |= found.is_ok();
        self.is_plain &= total != 0 || monomial.is_empty();
        if total != 0 {
            sum.0.insert(at, (monomial, total));
        }
    }

    fn add_class(&mut self, sum: &mut Polynomial, class: Id, times: u128) {
        let graph = self.graph;
        if let Some(value) = graph.literal(class).and_then(Op::as_int) {
            self.add(sum, Monomial::new(), value.wrapping_mul(times));
        } else if self.add_node(sum, graph.oldest(class), times).is_none() {
            self.add(sum, smallvec::smallvec![graph.data(class).oldest], times);
        }
    }

    /// `None`, with nothing added, if the node is no sum or product.
    fn add_node(&mut self, sum: &mut Polynomial, node: &Node, times: u128) -> Option<()> {
        let (graph, op, &[a, b]) = (self.graph, node.op()?, &node.args[..]) else { return None };
        let (constant, negated) = (graph.literal(b).and_then(Op::as_int), times.wrapping_neg());
        (is_arithmetic(op) && self.ops < OPS.most).then_some(())?;
        self.ops += 1;
        let parts: SmallVec<[(Id, u128); 2]> = match (op, constant) {
            (Op::Add, _) => [(a, times), (b, times)].into(),
            (Op::Or, _) if node.flags.contains(Flags::DISJOINT) => [(a, times), (b, times)].into(),
            (Op::Sub, _) => [(a, times), (b, negated)].into(),
            // Flipping bits among which all that are set lie takes them away.
            (Op::Xor, Some(bits)) if graph.facts(a).possible_ones() & !bits == 0 => {
                [(b, times), (a, negated)].into()
            }
            (Op::Shl, Some(by)) if by < self.width.into() => smallvec::smallvec![(a, times << by)],
            (Op::Mul, Some(by)) => smallvec::smallvec![(a, times.wrapping_mul(by))],
            (Op::Mul, None) => {
                self.multiply(sum, [a, b], times)?;
                SmallVec::new()
            }
            _ => return None,
        };
        self.is_plain &= node.flags.is_empty();
        parts.into_iter().for_each(|(class, times)| self.add_class(sum, class, times));
        Some(())
    }

    fn multiply(&mut self, sum: &mut Polynomial, operands: [Id; 2], times: u128) -> Option<()> {
        let [left, right] = operands.map(|class| {
            let mut part = Polynomial::default();
            self.add_class(&mut part, class, 1);
            part
        });
        let degree = |it: &Polynomial| it.0.iter().map(|term| term.0.len()).max().unwrap_or(0);
        (left.0.len() * right.0.len() <= TERMS && degree(&left) + degree(&right) <= DEGREE)
            .then_some(())?;
        self.is_plain &= !left.0.is_empty() && !right.0.is_empty();
        for (one, other) in itertools::iproduct!(&left.0, &right.0) {
            let mut factors: Monomial = one.0.iter().chain(&other.0).copied().collect();
            factors.sort_unstable();
            self.add(sum, factors, one.1.wrapping_mul(other.1).wrapping_mul(times));
        }
        Some(())
    }
}

fn is_arithmetic(op: Op) -> bool {
    matches!(op, Op::Add | Op::Sub | Op::Mul | Op::Shl | Op::Or | Op::Xor)
}

/// Whether the node is a sum, a product or an equality of which an operand is a sum or a product too.
pub fn is_candidate(graph: &Graph, op: Op, node: &Node) -> bool {
    let is_root = matches!(op, Op::Add | Op::Sub | Op::Mul)
        || matches!(op, Op::ICmp(pred) if pred.is_equality());
    let is_nested = |&arg: &Id| graph.oldest(arg).op().is_some_and(is_arithmetic);
    // What a detour has made is mostly another order of terms that have been added up already.
    let is_new = || {
        node.detours == 0 || graph.data(node.args[0]).leaves & graph.data(node.args[1]).leaves != 0
    };
    is_root && graph.ty(node.args[0]).is_int() && node.args.iter().any(is_nested) && is_new()
}

/// `a - b` as the negation of `b - a`, if the graph has that.
pub fn negated_twin(graph: &mut Graph, node: &Node) -> Option<Id> {
    node.args.iter().all(|&arg| graph.literal(arg).is_none()).then_some(())?;
    let twin = Node::new(Op::Sub, node.ty, Flags::NONE, &[node.args[1], node.args[0]]);
    let (twin, zero) = (graph.egraph.lookup(twin)?, graph.integer(0, node.ty));
    graph.add_op(Op::Sub, node.ty, &[zero, twin])
}

impl Polynomial {
    /// Whether it gives no more values than an expression of its factors does, if some are undef.
    fn reads_undef_once(&self, graph: &Graph) -> bool {
        let factors = || self.0.iter().flat_map(|term| &term.0);
        factors().all(|&it| {
            graph.facts(it).not_undef || factors().filter(|&&own| own == it).count() == 1
        })
    }

    fn build(&self, graph: &mut Graph, ty: Type) -> Option<Id> {
        let width = ty.lane_bits();
        let (constant, terms) = match &self.0[..] {
            [(factors, constant), terms @ ..] if factors.is_empty() => (*constant, terms),
            terms => (0, terms),
        };
        let shared = |factor: &&Id| terms.iter().all(|term| term.0.contains(factor));
        let shared = terms.get(1).and_then(|term| term.0.iter().find(shared));
        let mut total = match shared {
            Some(&factor) => {
                let mut rest = Self(terms.into());
                for (factors, _) in &mut rest.0 {
                    factors.remove(factors.iter().position(|&it| it == factor)?);
                }
                rest.0.sort_unstable();
                let rest = rest.build(graph, ty)?;
                Some((graph.add_op(Op::Mul, ty, &[factor, rest])?, false))
            }
            None => None,
        };
        // Terms of one size are added up first, and scaled once.
        let size = |coefficient: u128| signed(coefficient, width).unsigned_abs() & mask(width);
        let mut terms: SmallVec<[_; 4]> = terms.iter().filter(|_| shared.is_none()).collect();
        terms.sort_by_key(|term| size(term.1));
        for group in terms.chunk_by(|a, b| size(a.1) == size(b.1)) {
            let mut part = None;
            for (factors, coefficient) in group.iter().copied() {
                let multiply = |product, &factor| graph.add_op(Op::Mul, ty, &[product, factor]);
                let product = factors[1..].iter().try_fold(factors[0], multiply)?;
                part = Some(plus(graph, part, (product, signed(*coefficient, width) < 0))?);
            }
            let ((mut class, is_negated), size) = (part?, size(group[0].1));
            if size > 1 {
                let shift = (Op::Shl, size.trailing_zeros().into());
                let (op, by) = if size.is_power_of_two() { shift } else { (Op::Mul, size) };
                let by = graph.integer(by, ty);
                class = graph.add_op(op, ty, &[class, by])?;
            }
            total = Some(plus(graph, total, (class, is_negated))?);
        }
        match total {
            Some((class, false)) if constant == 0 => Some(class),
            _ => {
                let constant = graph.integer(constant, ty);
                Some(plus(graph, total, (constant, false))?.0)
            }
        }
    }
}

/// Adds two classes, each of which comes with whether it stands for its negation. So does the sum.
fn plus(graph: &mut Graph, first: Option<(Id, bool)>, second: (Id, bool)) -> Option<(Id, bool)> {
    let Some(first) = first else { return Some(second) };
    let (op, args) = match (first.1, second.1) {
        (false, true) => (Op::Sub, [first.0, second.0]),
        (true, false) => (Op::Sub, [second.0, first.0]),
        _ => (Op::Add, [first.0, second.0]),
    };
    Some((graph.add_op(op, graph.ty(first.0), &args)?, first.1 && second.1))
}

/// The input's classes by their polynomials, where each may replace whatever has the same.
#[derive(Default)]
pub struct NormalForms(FxHashMap<Polynomial, Id>);

impl NormalForms {
    pub fn simplify(&mut self, graph: &mut Graph, class: Id, node: &Node) -> Option<Id> {
        let (op, ty, mut sum) = (node.op()?, graph.ty(node.args[0]), Polynomial::default());
        let mut expansion = Expansion {
            graph,
            width: ty.lane_bits(),
            ops: 0,
            has_like_terms: false,
            is_plain: true,
        };
        match op {
            Op::ICmp(_) => {
                expansion.add_class(&mut sum, node.args[0], 1);
                expansion.add_class(&mut sum, node.args[1], u128::MAX);
            }
            _ => expansion.add_node(&mut sum, node, 1)?,
        }
        let Expansion { has_like_terms, is_plain, width, .. } = expansion;
        sum.reads_undef_once(graph).then_some(())?;
        if let Op::ICmp(_) = op {
            has_like_terms.then_some(())?;
            let has_left = sum.0.iter().any(|term| !term.0.is_empty() && signed(term.1, width) > 0);
            let is_left = |term: &(Monomial, u128)| match term.0.is_empty() {
                true => !has_left,
                false => signed(term.1, width) > 0,
            };
            let (left, mut right): (SmallVec<[(Monomial, u128); 4]>, SmallVec<_>) =
                sum.0.into_iter().partition(is_left);
            right.iter_mut().for_each(|term| term.1 = term.1.wrapping_neg() & mask(width));
            let [left, right] = [left, right].map(|side| Polynomial(side).build(graph, ty));
            return graph.add_op(op, node.ty, &[left?, right?]);
        }
        if has_like_terms {
            return sum.build(graph, ty);
        }
        // A constant alone would not tell its type.
        sum.0.iter().any(|term| !term.0.is_empty()).then_some(())?;
        let is_model = is_plain && graph.is_input(class) && graph.facts(class).not_undef;
        match self.0.get(&sum) {
            None if is_model => self.0.insert(sum, class),
            earlier => earlier.copied().filter(|&it| graph.data(it).home == graph.data(class).home),
        }
    }
}
