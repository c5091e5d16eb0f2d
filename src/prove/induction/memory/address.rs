//! An address as a sum of multiples of terms, and a constant.

use std::cell::LazyCell;
use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::super::facts::conjuncts;
use crate::ir::{Checked, Scalar, Type};
use crate::prove::semantics::Lane;
use crate::prove::semantics::integer::overflows;
use crate::prove::smt::{Kind, Node, Term, Terms, ones, signed};

/// How many arms of a phi or a select of addresses are told apart.
const MAX_CASES: usize = 16;

/// All of an address but its constant.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Base {
    pub object: Term,
    space: u8,
    width: u32,
    /// Each term with its factor, the newest first.
    parts: Vec<(Term, u128)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    pub base: Base,
    offset: u128,
}

impl Address {
    /// It is the pointer's address wherever the pointer is not poison.
    pub fn of(t: &Terms, pointer: Lane, ty: Type) -> Self {
        let space = if let Scalar::Ptr { space, .. } = ty.scalar { space } else { 0 };
        Self::new(t, pointer, space)
    }

    fn new(t: &Terms, pointer: Lane, space: u8) -> Self {
        let (width, mut offset, mut parts) = (t.width(pointer.bits), 0_u128, Vec::new());
        let given = LazyCell::new(|| FxHashSet::from_iter(conjuncts(t, t.not(pointer.poison))));
        let mut work = BTreeMap::from([(pointer.bits, 1_u128)]);
        while let Some((term, factor)) = work.pop_last() {
            let Node { kind, args, .. } = t.node(term);
            let mut add = |term, times: u128| {
                let sum = work.entry(term).or_default();
                *sum = sum.wrapping_add(factor.wrapping_mul(times)) & ones(width);
            };
            match (kind, args.last().and_then(|&last| t.value(last))) {
                _ if factor == 0 => {}
                (Kind::Constant(value), _) => {
                    offset = offset.wrapping_add(value.wrapping_mul(factor)) & ones(width)
                }
                (Kind::Add, _) => args.iter().for_each(|&arg| add(arg, 1)),
                (Kind::Sub, _) => {
                    add(args[0], 1);
                    add(args[1], u128::MAX);
                }
                (Kind::Mul, Some(times)) => add(args[0], times),
                (Kind::Shl, Some(bits)) if bits < width.into() => add(args[0], 1 << bits),
                _ => match summands(t, term, |claim| given.contains(&claim)) {
                    Some(pair) => pair.into_iter().for_each(|part| add(part, 1)),
                    None => parts.push((term, factor)),
                },
            }
        }
        // An extension that has been made here is newer than the term that it is a part of.
        parts.sort_unstable_by(|a, b| b.cmp(a));
        Self { base: Base { object: pointer.object, space, width, parts }, offset }
    }

    pub fn bits(&self, t: &Terms) -> Term {
        let times =
            |&(term, factor): &(Term, u128)| t.binary(Kind::Mul, term, t.like(term, factor));
        let constant = t.constant(self.offset, self.base.width);
        self.base
            .parts
            .iter()
            .map(times)
            .chain([constant])
            .reduce(|a, b| t.add(a, b))
            .unwrap_or(constant)
    }

    /// The terms that it is made of.
    pub fn terms(&self) -> Vec<Term> {
        self.base.parts.iter().map(|part| part.0).chain([self.base.object]).collect()
    }

    pub fn substitute(&self, t: &Terms, map: &FxHashMap<Term, Term>) -> Self {
        let pointer = Lane { object: self.base.object, ..Lane::of(self.bits(t)) };
        Self::new(t, pointer.substitute(t, map), self.base.space)
    }

    pub fn moved_by(&self, bytes: i128) -> Self {
        let offset = self.offset.wrapping_add_signed(bytes) & ones(self.base.width);
        Self { offset, base: self.base.clone() }
    }

    pub fn is_in_space_of(&self, other: &Self) -> bool {
        self.base.space == other.base.space
    }

    /// How many bytes above `other` it lies, if that is a constant.
    pub fn distance_from(&self, other: &Self) -> Option<i128> {
        let distance = signed(self.offset.wrapping_sub(other.offset), self.base.width);
        (self.base == other.base).then_some(distance)
    }

    /// The number of bytes from `other` up to it.
    pub fn minus(&self, t: &Terms, other: &Self) -> Term {
        Self::new(t, Lane::of(t.sub(self.bits(t), other.bits(t))), 0).bits(t)
    }

    /// Whether `size` bytes from here miss `other_size` bytes from `other`, whatever the terms are.
    /// The two addresses differ by a constant, modulo the power of two that divides all other differences.
    pub fn is_apart(&self, size: u64, other: &Self, other_size: u64) -> bool {
        let (these, those) = (&self.base.parts, &other.base.parts);
        let unshared =
            these.iter().chain(those).filter(|it| !these.contains(it) || !those.contains(it));
        let bits =
            unshared.map(|part| part.1.trailing_zeros()).fold(self.base.width.min(64), u32::min);
        let distance = self.offset.wrapping_sub(other.offset) % (1 << bits);
        self.is_in_space_of(other)
            && distance >= other_size.into()
            && distance + u128::from(size) <= 1 << bits
    }

    /// The address in each case of its newest choice. Exactly one of the conditions holds.
    pub fn cases(&self, t: &Terms) -> Vec<(Term, Self)> {
        let is_choice = |term: &Term| t.kind(*term) == Kind::Ite;
        let unextended = |&(term, _): &(Term, u128)| extension(t, term).map_or(term, |it| it.1);
        let mut choice = self.base.parts.iter().map(unextended).find(is_choice);
        let (mut cases, mut rest, mut map) = (Vec::new(), Term::TRUE, FxHashMap::default());
        while let Some(args) = choice.filter(|_| cases.len() + 1 < MAX_CASES).map(|it| t.args(it)) {
            map.insert(args[0], Term::TRUE);
            cases.push((t.and(rest, args[0]), self.chosen(t, &map)));
            map.insert(args[0], Term::FALSE);
            (rest, choice) = (t.and(rest, t.not(args[0])), Some(args[2]).filter(is_choice));
        }
        cases.push((rest, if map.is_empty() { self.clone() } else { self.chosen(t, &map) }));
        cases
    }

    /// Takes the arms of the choices at its top whose conditions have values.
    fn chosen(&self, t: &Terms, values: &FxHashMap<Term, Term>) -> Self {
        let arm = |mut term: Term| {
            while let Node { kind: Kind::Ite, args, .. } = t.node(term)
                && let Some(&value) = values.get(&args[0])
            {
                term = args[if value == Term::TRUE { 1 } else { 2 }];
            }
            term
        };
        let tops = self.terms().into_iter().map(|it| extension(t, it).map_or(it, |inner| inner.1));
        self.substitute(t, &tops.map(|top| (top, arm(top))).collect())
    }
}

/// Whether a term extends by the sign, and what it extends.
fn extension(t: &Terms, term: Term) -> Option<(bool, Term)> {
    match t.node(term) {
        Node { kind: Kind::SignExtend, args, .. } => Some((true, args[0])),
        Node { kind: Kind::Concat, args, .. } if t.value(args[0]) == Some(0) => {
            Some((false, args[1]))
        }
        _ => None,
    }
}

/// A term and a constant whose sum is `term`, since an `or` is given not to carry, or a narrow sum not to wrap.
fn summands(t: &Terms, term: Term, is_given: impl Fn(Term) -> bool) -> Option<[Term; 2]> {
    let (is_signed, inner) = extension(t, term).unwrap_or((false, term));
    let Node { kind: kind @ (Kind::Add | Kind::Or), args, .. } = t.node(inner) else { return None };
    let (a, b) = (args[0], t.value(args[1]).map(|_| args[1])?);
    let fits = |checked| is_given(t.not(overflows(t, checked, a, b)));
    let is_signed = match kind {
        Kind::Or => is_given(t.is(t.and(a, b), 0)).then_some(is_signed)?,
        _ if !is_signed && fits(Checked::UAdd) => false,
        _ => (fits(Checked::SAdd) && (is_signed || is_given(t.not(t.sign(inner)))))
            .then_some(true)?,
    };
    Some([a, b].map(|part| t.resize(is_signed, part, t.width(term))))
}
