//! The one state of memory that all the loads of a rule read. Each byte is any value, or poison.
//!
//! Whether a load may run is no part of a rule's claim: the e-graph builds one only of bytes that
//! the program has read.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeSet;

use super::masked::Masked;
use super::pointer::Object;
use crate::prove::semantics::integer::Computed;
use crate::prove::smt::{Term, Terms};
use crate::rules::TypeVar;

/// Each type of pointers has a memory of its own. If two are the same type, that is one case of it.
#[derive(Default)]
pub struct Memory {
    is_big_endian: OnceCell<Term>,
    /// What has been read, by the type of the pointer and its address.
    bytes: RefCell<Vec<(TypeVar, Term, Computed)>>,
    /// The objects of the pointers that have been loaded, also by their own type.
    objects: RefCell<Vec<([TypeVar; 2], Term, Object)>>,
}

impl Memory {
    pub fn is_big_endian(&self, t: &Terms) -> Term {
        *self.is_big_endian.get_or_init(|| t.fresh(1))
    }

    fn byte(&self, t: &Terms, space: TypeVar, address: Term) -> Computed {
        let mut bytes = self.bytes.borrow_mut();
        let earlier = || bytes.iter().filter(|entry| entry.0 == space);
        if let Some(known) = earlier().find(|entry| entry.1 == address) {
            return known.2;
        }
        let any = Computed { bits: t.fresh(8), poison: t.fresh(1) };
        let byte = earlier().fold(any, |rest, &(_, other, byte)| {
            let choose = |yes, no| t.ite(t.eq(address, other), yes, no);
            Computed {
                bits: choose(byte.bits, rest.bits),
                poison: choose(byte.poison, rest.poison),
            }
        });
        bytes.push((space, address, byte));
        byte
    }

    /// `ty` is the type of the address. `None` if the width is no whole number of bytes.
    pub fn load(&self, space: TypeVar, ty: Masked, address: Term, width: u32) -> Option<Computed> {
        let t = ty.t;
        let at = |offset: u32| ty.cut(t.add(address, t.like(address, offset.into())));
        let count = width.is_multiple_of(8).then_some(width / 8)?;
        let bytes: Vec<Computed> = (0..count).map(|it| self.byte(t, space, at(it))).collect();
        let bits = || bytes.iter().map(|byte| byte.bits);
        let big = bits().reduce(|above, below| t.concat(above, below))?;
        let little = bits().reduce(|below, above| t.concat(above, below))?;
        let poison = t.any(bytes.iter().map(|byte| byte.poison));
        Some(Computed { bits: t.ite(self.is_big_endian(t), big, little), poison })
    }

    /// The object of the pointer at an address, which is `any` unless it has been loaded before.
    pub fn object(&self, t: &Terms, types: [TypeVar; 2], address: Term, any: Object) -> Object {
        let mut objects = self.objects.borrow_mut();
        let earlier = objects.iter().filter(|entry| entry.0 == types);
        let object = earlier.fold(any, |rest, &(_, other, object)| {
            Object::choose(t, t.eq(address, other), Some(object), Some(rest)).unwrap_or(rest)
        });
        objects.push((types, address, object));
        object
    }

    /// The lines of a counterexample, in which each term has that `value`.
    pub fn show(&self, value: impl Fn(Term) -> u128) -> Vec<String> {
        let byte = |&(_, address, Computed { bits, poison }): &(_, Term, _)| {
            (value(address), (value(poison) == 0).then(|| value(bits)))
        };
        let line = |(address, bits): (u128, Option<u128>)| {
            let bits = bits.map_or("poison".into(), |bits| format!("{bits:#04x}"));
            format!("  the byte at {address} is {bits}")
        };
        let bytes: BTreeSet<_> = self.bytes.borrow().iter().map(byte).collect();
        let order = self.is_big_endian.get().filter(|&&it| value(it) == 1);
        let order = order.map(|_| "  the target is big-endian".into());
        bytes.into_iter().map(line).chain(order).collect()
    }
}
