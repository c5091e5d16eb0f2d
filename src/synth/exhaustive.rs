//! Proves a claim by trying every input.

use std::iter::successors;

use super::evaluate::{admits, evaluate, is_binding};
use crate::ir::Op;
use crate::ir::eval::mask;
use crate::ir::slice::{Claim, Datum, Domain, Verdict};

/// Two bytes and a flag, each of which may be poison.
pub const FEW_INPUTS: u128 = 257 * 257 * 3;

fn open_bits(domain: &Domain) -> u128 {
    !(domain.zeros | domain.ones) & mask(domain.width)
}

/// At least as many as the domain has values, poison included.
pub fn size(domain: &Domain) -> u128 {
    let last = domain.span.min(mask(open_bits(domain).count_ones()));
    last.saturating_add(1 + u128::from(domain.may_be_poison))
}

/// With `is_frozen`, the bits of poison matter.
fn values(domain: &Domain, is_frozen: bool) -> Vec<Datum> {
    let open = open_bits(domain);
    let all: Vec<u128> = if domain.span < mask(open.count_ones()) {
        (0..=domain.span).map(|step| domain.low.wrapping_add(step) & mask(domain.width)).collect()
    } else {
        let subsets = successors(Some(open), |&bits| Some(bits.checked_sub(1)? & open));
        subsets.map(|bits| bits | domain.ones).collect()
    };
    let plain = all.into_iter().filter(|&bits| admits(domain, bits)).map(|bits| (bits, false));
    let hidden = 0..=if is_frozen { mask(domain.width) } else { 0 };
    let poison = hidden.filter(|_| domain.may_be_poison).map(|bits| (bits, true));
    plain.chain(poison).map(|(bits, is_poison)| Datum { bits, is_poison }).collect()
}

/// `None` if there are too many inputs.
pub fn try_every_input(Claim { slice, replacement }: &Claim) -> Option<Verdict> {
    let has_freeze = slice.nodes.iter().any(|node| node.op == Op::Freeze);
    let is_frozen = |domain: &Domain| has_freeze && domain.may_be_poison;
    let count =
        |it: &Domain| size(it).saturating_add(if is_frozen(it) { mask(it.width) } else { 0 });
    (slice.inputs.iter().map(count).fold(1, u128::saturating_mul) <= FEW_INPUTS).then_some(())?;
    let domains: Vec<Vec<Datum>> =
        slice.inputs.iter().map(|it| values(it, is_frozen(it))).collect();
    let (mut inputs, mut row) = (vec![Datum::default(); domains.len()], Vec::new());
    for mut number in 0..domains.iter().map(Vec::len).product::<usize>() {
        for (input, values) in inputs.iter_mut().zip(&domains) {
            (*input, number) = (values[number % values.len()], number / values.len());
        }
        evaluate(slice, &inputs, &mut row);
        if is_binding(slice, &row) && row[*replacement] != row[slice.root] {
            return Some(Verdict::Refuted(inputs));
        }
    }
    Some(Verdict::Proved)
}
