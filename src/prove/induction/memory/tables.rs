//! What a load reads from a constant whose contents are known.

use super::super::walk::Walk;
use super::address::Address;
use super::alias::size_of;
use super::contents::Access;
use super::objects::Object;
use crate::ir::{InitialByte, Op};
use crate::prove::smt::{Kind, Term};

/// The entries are packed into words of this many bytes, which keeps the term small.
const WORD: usize = 16;

/// What holds of an integer that has been loaded from such a table, unless the load was undefined.
pub fn entry_of_table(walk: &Walk, access: &Access) -> Option<Term> {
    let (t, subject, Access { location, ty, .. }) = (walk.t, &walk.cut.subject, access);
    let (&[Object::Variable(id)], &[lane]) = (&location.objects[..], &access.content.as_ref()?[..])
    else {
        return None;
    };
    let named = subject.constants[id].address.as_ref().filter(|it| it.offset == 0)?;
    let bits = |byte: &InitialByte| if let InitialByte::Bits(it) = byte { Some(*it) } else { None };
    let contents = subject.globals.get(&named.global)?.contents.as_ref()?;
    let bytes: Vec<u8> = contents.iter().map(bits).collect::<Option<_>>()?;
    let pointer = walk.function[*walk.function[access.value].args.last()?].ty;
    let (start, size) = (walk.sem.constant(Op::Constant(id), pointer)[0], size_of(*ty) as usize);
    let is_simple = ty.is_int() && WORD.is_multiple_of(size) && !walk.function.traits.big_endian;
    (is_simple && start.object == location.address.base.object).then_some(())?;
    let offset = location.address.minus(t, &Address::of(t, start, pointer));
    let last = bytes.len().checked_sub(size).filter(|_| t.width(offset) >= 16)?;
    let word = |bytes: &[u8]| bytes.iter().rev().fold(0, |word, &it| word << 8 | u128::from(it));
    let mut words: Vec<Term> = bytes.chunks(WORD).map(|it| t.constant(word(it), 128)).collect();
    for bit in WORD.ilog2()..t.width(offset) {
        let choose =
            |pair: &[Term]| t.ite(t.extract(offset, bit, 1), pair[pair.len() - 1], pair[0]);
        if words.len() > 1 {
            words = words.chunks(2).map(choose).collect();
        }
    }
    let shift = t.concat(t.extract(offset, 0, WORD.ilog2()), t.constant(0, 3));
    let shifted = t.binary(Kind::LShr, words[0], t.resize(false, shift, 128));
    let is_entry = t.eq(lane.bits, t.extract(shifted, 0, t.width(lane.bits)));
    Some(t.all([
        t.at_most(false, offset, t.like(offset, last as u128)),
        t.not(lane.is_ill_defined(t)),
        t.implies(walk.sem.is_aligned(offset, size as u64), is_entry),
    ]))
}
