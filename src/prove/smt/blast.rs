//! Decides a formula by making a decision diagram of each bit of each term.
//!
//! With the bits of like weight next to each other in the order, sums, comparisons and logic have
//! diagrams that grow only linearly with the width. A SAT solver may need minutes for the same.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::bdd::{Bdds, Bit, FALSE, TRUE};
use super::{Answer, Kind, Node, Term, Terms};

/// An operation on diagrams recurses once for each bit of a variable.
const MAX_VARIABLE_BITS: u32 = 4096;

/// The values of `variables`, which are all that `formula` has, if some make it true.
pub fn decide(t: &Terms, formula: Term, variables: &[Term], fuel: &mut u64) -> Answer {
    let is_leaf = |term| matches!(t.kind(term), Kind::Variable(_)) || is_opaque(t, term);
    let cone = t.cone(&[formula], is_leaf);
    let leaves: Vec<Term> = cone.iter().copied().filter(|&term| is_leaf(term)).collect();
    if leaves.iter().map(|&leaf| t.width(leaf)).sum::<u32>() > MAX_VARIABLE_BITS {
        return Answer::Unknown;
    }
    let mut blaster = Blaster { t, d: Bdds::new(*fuel), bits: FxHashMap::default() };
    let offsets = offsets(t, &cone, is_leaf);
    let lowest = offsets.values().min().map_or(0, |&lowest| lowest.min(0));
    let top = offsets.values().max().unwrap_or(&0) - lowest + 128;
    for (number, &leaf) in leaves.iter().enumerate() {
        // Truth values, such as whether a variable is poison, are tested first.
        let start = if t.width(leaf) == 1 { top } else { offsets[&leaf] - lowest } as u32;
        let level = |bit: u32| (start + bit + 1) * leaves.len() as u32 - number as u32;
        let bits = (0..t.width(leaf)).map(|bit| blaster.d.variable(level(bit))).collect();
        blaster.bits.insert(leaf, bits);
    }
    let result = blaster.within(TRUE, formula, true);
    *fuel = blaster.d.fuel;
    match result {
        _ if *fuel == 0 => Answer::Unknown,
        FALSE => Answer::Impossible,
        _ => {
            let set = blaster.d.witness(result);
            let value = |variable: &Term| {
                let bits = blaster.bits.get(variable).map_or(&[][..], |bits| bits);
                bits.iter().rev().fold(0, |value, bit| value << 1 | u128::from(set.contains(bit)))
            };
            let values: Vec<u128> = variables.iter().map(value).collect();
            // An opaque term may have been given a value that it cannot have.
            let is_real = t.evaluate(formula, variables, &values) == Some(1);
            if is_real { Answer::Possible(values) } else { Answer::Unknown }
        }
    }
}

/// Whether a term has no small diagram, and so counts as a variable.
pub fn is_opaque(t: &Terms, term: Term) -> bool {
    use Kind::*;
    let operand = || t.value(t.args(term)[1]);
    match t.kind(term) {
        Shl | LShr | AShr => operand().is_none(),
        UDiv | URem => !operand().is_some_and(u128::is_power_of_two),
        Mul | SDiv | SRem | UMulOverflows | SMulOverflows | Unknown(_) | Float(..) => true,
        _ => false,
    }
}

/// How many places higher the bits of an operand are in the result.
fn displacement(t: &Terms, node: &Node, operand: usize) -> i32 {
    let constant = || t.value(node.args[1]).unwrap_or(0);
    let amount = || constant().min(node.width.into()) as i32;
    match node.kind {
        Kind::Shl => amount(),
        Kind::LShr | Kind::AShr => -amount(),
        Kind::UDiv => -(constant().trailing_zeros() as i32),
        Kind::Extract(low) => -(low as i32),
        Kind::Concat if operand == 0 => t.width(node.args[1]) as i32,
        _ => 0,
    }
}

/// The place of each term's lowest bit in the order, such that bits that meet in an op are neighbours,
/// and terms whose bits never meet lie apart.
fn offsets(t: &Terms, cone: &[Term], is_leaf: impl Fn(Term) -> bool) -> FxHashMap<Term, i32> {
    let mut neighbours: FxHashMap<Term, Vec<(Term, i32)>> = FxHashMap::default();
    for &term in cone.iter().filter(|&&term| !is_leaf(term)) {
        let node = t.node(term);
        for (index, &arg) in node.args.iter().enumerate() {
            if t.width(arg) > 1 && t.value(arg).is_none() {
                // One place apart costs little, and heeding it would set like values off from each other.
                let distance =
                    Some(displacement(t, &node, index)).filter(|it| it.abs() > 1).unwrap_or(0);
                neighbours.entry(term).or_default().push((arg, distance));
                neighbours.entry(arg).or_default().push((term, -distance));
            }
        }
    }
    let (mut offsets, mut start) = (FxHashMap::default(), 0);
    for &first in cone.iter().rev() {
        let mut work = vec![(first, start)];
        if neighbours.contains_key(&first) && !offsets.contains_key(&first) {
            start += 256;
        }
        while let Some((term, offset)) = work.pop() {
            offsets.entry(term).or_insert_with(|| {
                let next = neighbours.get(&term).into_iter().flatten();
                work.extend(next.map(|&(other, distance)| (other, offset + distance)));
                offset
            });
        }
    }
    offsets
}

struct Blaster<'a> {
    t: &'a Terms,
    d: Bdds,
    /// From the lowest up.
    bits: FxHashMap<Term, Rc<[Bit]>>,
}

impl Blaster<'_> {
    /// Where `care` is true and `test` is `wanted`. Each part of a formula is taken only where those
    /// before it leave a doubt, which keeps the diagram of the whole small.
    fn within(&mut self, care: Bit, test: Term, wanted: bool) -> Bit {
        if care == FALSE || self.d.fuel == 0 {
            return FALSE;
        }
        self.d.fuel -= 1;
        let Node { kind, args, .. } = self.t.node(test);
        match (kind, wanted) {
            (Kind::Not, _) => self.within(care, args[0], !wanted),
            (Kind::And, true) | (Kind::Or, false) => {
                args.iter().fold(care, |care, &arg| self.within(care, arg, wanted))
            }
            (Kind::And, false) | (Kind::Or, true) => {
                let [a, b] = [0, 1].map(|index| self.within(care, args[index], wanted));
                self.d.or(a, b)
            }
            _ => {
                let bit = self.blast(test)[0];
                if wanted { self.d.and(bit, care) } else { self.d.ite(bit, FALSE, care) }
            }
        }
    }

    fn blast(&mut self, term: Term) -> Rc<[Bit]> {
        if !self.bits.contains_key(&term) {
            let bits = self.compute(&self.t.node(term));
            self.bits.insert(term, bits.into());
        }
        self.bits[&term].clone()
    }

    fn compute(&mut self, node: &Node) -> Vec<Bit> {
        use Kind::*;
        let (t, width, args) = (self.t, node.width as usize, &node.args);
        match node.kind {
            Constant(value) => return constant(value, width),
            // The test for a power of two is common, and far smaller than a whole count.
            Eq if t.kind(args[0]) == CountOnes && t.value(args[1]) == Some(1) => {
                let bits = self.blast(t.node(args[0]).args[0]);
                let (mut none, mut one) = (TRUE, FALSE);
                for &bit in bits.iter() {
                    (none, one) = (self.d.ite(bit, FALSE, none), self.d.ite(bit, none, one));
                }
                return vec![one];
            }
            _ => {}
        }
        let operands: Vec<Rc<[Bit]>> = args.iter().map(|&arg| self.blast(arg)).collect();
        let (a, b, d) = (&*operands[0], &*operands[operands.len() - 1], &mut self.d);
        let pairs = a.iter().copied().zip(b.iter().copied());
        match node.kind {
            Not => a.iter().map(|&bit| d.not(bit)).collect(),
            And => pairs.map(|(a, b)| d.and(a, b)).collect(),
            Or => pairs.map(|(a, b)| d.or(a, b)).collect(),
            Xor => pairs.map(|(a, b)| d.xor(a, b)).collect(),
            Ite => operands[1].iter().zip(b).map(|(&then, &b)| d.ite(a[0], then, b)).collect(),
            Add | Sub => {
                let mut carry = FALSE;
                let column = |(a, b)| {
                    let differ = d.xor(a, b);
                    let sum = d.xor(differ, carry);
                    carry = match node.kind {
                        Add => d.ite(differ, carry, a),
                        _ => d.ite(differ, b, carry),
                    };
                    sum
                };
                pairs.map(column).collect()
            }
            Eq | Ult | Slt => {
                let mut holds = if node.kind == Eq { TRUE } else { FALSE };
                for (index, pair) in pairs.enumerate() {
                    let if_they_differ = match node.kind {
                        Eq => FALSE,
                        Slt if index + 1 == a.len() => pair.0,
                        _ => pair.1,
                    };
                    let differ = d.xor(pair.0, pair.1);
                    holds = d.ite(differ, if_they_differ, holds);
                }
                vec![holds]
            }
            Shl | LShr | AShr | UDiv | Extract(_) | SignExtend => {
                let is_signed = matches!(node.kind, AShr | SignExtend);
                let fill = if is_signed { a[a.len() - 1] } else { FALSE };
                let distance = displacement(t, node, 0);
                let source = |index: i32| a.get(usize::try_from(index - distance).ok()?).copied();
                (0..width as i32).map(|index| source(index).unwrap_or(fill)).collect()
            }
            URem => {
                let kept = b.iter().take_while(|&&bit| bit == FALSE).count();
                [&a[..kept], &constant(0, width - kept)].concat()
            }
            Concat => [b, a].concat(),
            Reverse(chunk) => a.rchunks(chunk as usize).flatten().copied().collect(),
            CountOnes => {
                let mut count = constant(0, width);
                for &bit in a {
                    let mut carry = bit;
                    for digit in &mut count[..=width.ilog2() as usize] {
                        (*digit, carry) = (d.xor(*digit, carry), d.and(*digit, carry));
                    }
                }
                count
            }
            TrailingZeros => {
                let (mut count, mut found) = (constant(0, width), FALSE);
                for (index, &bit) in a.iter().enumerate() {
                    found = d.or(found, bit);
                    for (digit, next) in count.iter_mut().zip(constant(index as u128 + 1, 8)) {
                        *digit = d.ite(found, *digit, next);
                    }
                }
                count
            }
            _ => unreachable!("variables and opaque terms have their bits from the start"),
        }
    }
}

fn constant(value: u128, width: usize) -> Vec<Bit> {
    (0..width).map(|index| if value >> index & 1 == 1 { TRUE } else { FALSE }).collect()
}
