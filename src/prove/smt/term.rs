//! Hash-consed terms. Each is a bit-vector of up to 128 bits; one bit is a truth value.

use std::cell::RefCell;

use index_vec::IndexVec;
use indexmap::IndexSet;
use itertools::Itertools;
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

use crate::ir::{FloatKind, Rounding, index_type};
use crate::prove::graph::reachable;

index_type!(
    /// A term comes after its operands, so the order of indices is a topological one.
    Term
);

impl Term {
    pub const FALSE: Self = Self(0);
    pub const TRUE: Self = Self(1);
}

pub fn ones(width: u32) -> u128 {
    u128::MAX >> (128 - width)
}

pub fn signed(value: u128, width: u32) -> i128 {
    (value << (128 - width)) as i128 >> (128 - width)
}

/// IEEE arithmetic on bit patterns, rounded to the nearest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FloatOp {
    Add,
    Sub,
    Mul,
    Div,
    Sqrt,
    /// To a whole number.
    Round(Rounding),
    From(FloatKind),
    FromInt {
        signed: bool,
    },
    /// Rounds toward zero. Unspecified where the result does not fit.
    ToInt {
        signed: bool,
    },
    /// Whether the float, rounded toward zero, is an integer of that many bits.
    Fits {
        signed: bool,
        bits: u8,
    },
}

/// Where SMT-LIB has the op, its meaning is SMT-LIB's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Constant(u128),
    Variable(u32),
    /// An uninterpreted function, by the number of its name.
    Unknown(u32),
    /// A variable that is told from others by its name and operands, which the solver never sees.
    Label(u32),
    Not,
    And,
    Or,
    Xor,
    Add,
    Sub,
    Mul,
    UDiv,
    SDiv,
    URem,
    SRem,
    Shl,
    LShr,
    AShr,
    Eq,
    Ult,
    Slt,
    Ite,
    /// The bits from this one up.
    Extract(u32),
    /// The high part, then the low.
    Concat,
    SignExtend,
    UMulOverflows,
    SMulOverflows,
    CountOnes,
    TrailingZeros,
    /// Reverses the order of the chunks of this many bits.
    Reverse(u32),
    Float(FloatOp, FloatKind),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Node {
    pub kind: Kind,
    pub width: u32,
    pub args: SmallVec<[Term; 4]>,
}

#[derive(Default)]
struct Store {
    nodes: IndexVec<Term, Node>,
    numbers: FxHashMap<Node, Term>,
    names: IndexSet<String, FxBuildHasher>,
}

/// The terms of one proof. It is shared, not borrowed mutably, so that calls can nest as formulas do.
pub struct Terms(RefCell<Store>);

impl Terms {
    pub fn new() -> Self {
        let terms = Self(RefCell::default());
        terms.constant(0, 1);
        terms.constant(1, 1);
        terms
    }

    pub fn count(&self) -> usize {
        self.0.borrow().nodes.len()
    }

    pub fn node(&self, term: Term) -> Node {
        self.0.borrow().nodes[term].clone()
    }

    pub fn args(&self, term: Term) -> SmallVec<[Term; 4]> {
        self.0.borrow().nodes[term].args.clone()
    }

    pub fn kind(&self, term: Term) -> Kind {
        self.0.borrow().nodes[term].kind
    }

    pub fn width(&self, term: Term) -> u32 {
        self.0.borrow().nodes[term].width
    }

    pub fn value(&self, term: Term) -> Option<u128> {
        match self.kind(term) {
            Kind::Constant(value) => Some(value),
            _ => None,
        }
    }

    /// The term exactly as given; [`Self::make`] simplifies.
    pub(super) fn intern(&self, kind: Kind, width: u32, args: &[Term]) -> Term {
        let Store { nodes, numbers, .. } = &mut *self.0.borrow_mut();
        *numbers
            .entry(Node { kind, width, args: args.into() })
            .or_insert_with_key(|node| nodes.push(node.clone()))
    }

    pub fn constant(&self, value: u128, width: u32) -> Term {
        self.intern(Kind::Constant(value & ones(width)), width, &[])
    }

    /// A constant as wide as `like`.
    pub fn like(&self, like: Term, value: u128) -> Term {
        self.constant(value, self.width(like))
    }

    pub fn fresh(&self, width: u32) -> Term {
        self.intern(Kind::Variable(self.count() as u32), width, &[])
    }

    /// A fresh variable for each of `old`, in pairs of the old and the new.
    pub fn renew(&self, old: &[Term]) -> Vec<(Term, Term)> {
        old.iter().map(|&old| (old, self.fresh(self.width(old)))).collect()
    }

    /// A number that stands for `name`, which thus never reaches the solver as text.
    pub fn number_of(&self, name: &str) -> u32 {
        let names = &mut self.0.borrow_mut().names;
        names.get_index_of(name).unwrap_or_else(|| names.insert_full(name.into()).0) as u32
    }

    pub fn unknown(&self, name: &str, args: &[Term], width: u32) -> Term {
        self.intern(Kind::Unknown(self.number_of(name)), width, args)
    }

    pub fn label(&self, name: &str, args: &[Term], width: u32) -> Term {
        self.intern(Kind::Label(self.number_of(name)), width, args)
    }

    pub fn is_label(&self, term: Term) -> bool {
        matches!(self.kind(term), Kind::Label(_))
    }

    /// The operands of some terms, as the solver sees them: a label has none.
    pub fn args_of_all(&self, terms: &[Term]) -> Vec<Term> {
        terms.iter().filter(|&&it| !self.is_label(it)).flat_map(|&it| self.args(it)).collect()
    }

    /// An op whose result is as wide as its operands.
    pub fn binary(&self, kind: Kind, a: Term, b: Term) -> Term {
        self.make(kind, self.width(a), &[a, b])
    }

    pub fn not(&self, a: Term) -> Term {
        self.make(Kind::Not, self.width(a), &[a])
    }

    pub fn and(&self, a: Term, b: Term) -> Term {
        self.binary(Kind::And, a, b)
    }

    pub fn or(&self, a: Term, b: Term) -> Term {
        self.binary(Kind::Or, a, b)
    }

    pub fn xor(&self, a: Term, b: Term) -> Term {
        self.binary(Kind::Xor, a, b)
    }

    pub fn add(&self, a: Term, b: Term) -> Term {
        self.binary(Kind::Add, a, b)
    }

    pub fn sub(&self, a: Term, b: Term) -> Term {
        self.binary(Kind::Sub, a, b)
    }

    pub fn implies(&self, a: Term, b: Term) -> Term {
        self.or(self.not(a), b)
    }

    pub fn all(&self, terms: impl IntoIterator<Item = Term>) -> Term {
        terms.into_iter().fold(Term::TRUE, |a, b| self.and(a, b))
    }

    /// The same term for the same operands in any order.
    pub fn any(&self, terms: impl IntoIterator<Item = Term>) -> Term {
        terms.into_iter().sorted_unstable().dedup().fold(Term::FALSE, |a, b| self.or(a, b))
    }

    pub fn eq(&self, a: Term, b: Term) -> Term {
        self.make(Kind::Eq, 1, &[a, b])
    }

    pub fn ne(&self, a: Term, b: Term) -> Term {
        self.not(self.eq(a, b))
    }

    pub fn is(&self, a: Term, value: u128) -> Term {
        self.eq(a, self.like(a, value))
    }

    pub fn less(&self, signed: bool, a: Term, b: Term) -> Term {
        self.make(if signed { Kind::Slt } else { Kind::Ult }, 1, &[a, b])
    }

    pub fn at_most(&self, signed: bool, a: Term, b: Term) -> Term {
        self.not(self.less(signed, b, a))
    }

    pub fn ite(&self, condition: Term, then: Term, otherwise: Term) -> Term {
        self.make(Kind::Ite, self.width(then), &[condition, then, otherwise])
    }

    pub fn extract(&self, a: Term, low: u32, width: u32) -> Term {
        self.make(Kind::Extract(low), width, &[a])
    }

    pub fn sign(&self, a: Term) -> Term {
        self.extract(a, self.width(a) - 1, 1)
    }

    pub fn concat(&self, high: Term, low: Term) -> Term {
        self.make(Kind::Concat, self.width(high) + self.width(low), &[high, low])
    }

    /// Truncates or extends.
    pub fn resize(&self, signed: bool, a: Term, width: u32) -> Term {
        match width.saturating_sub(self.width(a)) {
            0 => self.extract(a, 0, width),
            _ if signed => self.make(Kind::SignExtend, width, &[a]),
            more => self.concat(self.constant(0, more), a),
        }
    }

    /// The terms that `roots` are made of, operands first. It does not look inside a `leaf`.
    pub fn cone(&self, roots: &[Term], leaf: impl Fn(Term) -> bool) -> Vec<Term> {
        let below = |term| if leaf(term) { SmallVec::new() } else { self.args(term) };
        reachable(roots.iter().copied(), below).into_iter().sorted_unstable().collect()
    }

    /// What a term is if `variables` have these values. `None` if only the solver can tell.
    pub fn evaluate(&self, term: Term, variables: &[Term], values: &[u128]) -> Option<u128> {
        let known = variables.iter().zip(values).map(|(&it, &value)| (it, self.like(it, value)));
        self.value(self.substitute(term, &known.collect()))
    }

    /// `term` with each key of `map` replaced by its value, all at once.
    pub fn substitute(&self, term: Term, map: &FxHashMap<Term, Term>) -> Term {
        let Some(&oldest) = map.keys().min() else { return term };
        let mut images = FxHashMap::default();
        for part in self.cone(&[term], |part| part < oldest || map.contains_key(&part)) {
            let image = match map.get(&part) {
                Some(&image) => image,
                None if part < oldest => part,
                None => {
                    let Node { kind, width, mut args } = self.node(part);
                    args.iter_mut().for_each(|arg| *arg = images[arg]);
                    self.make(kind, width, &args)
                }
            };
            images.insert(part, image);
        }
        images[&term]
    }
}
