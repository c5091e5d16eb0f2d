//! Arbitrary control-flow graphs, irreducible ones too, whose phis take values that cost nothing.

use std::collections::BTreeSet;

use quickcheck::Gen;

use super::builder::{Builder, Value};
use crate::generated::model::Type;
use crate::generated::rng::Rng;

const WORD: Type = Type::Int(32);
/// A run takes at most this many edges that lead backward.
const FUEL: u128 = 3;

pub fn control_flow_graph(rng: &mut Gen) -> String {
    let successors = edges(rng);
    let dominators = dominators(&successors);
    let mut at = Builder::new(rng);
    at.palette = vec![WORD];
    let pair = Type::vector(2, WORD);
    let nested = Type::Struct(vec![pair.clone(), Type::Float, Type::Struct(vec![WORD, WORD])]);
    for ty in [WORD, WORD, WORD, pair.clone(), Type::Struct(vec![WORD, WORD]), nested, Type::Float]
    {
        at.param(ty, "noundef ");
    }
    let carried: Vec<Type> = (0..1 + at.rng.below(3))
        .map(|_| at.rng.pick(&[WORD, WORD, Type::Float, pair.clone()]))
        .collect();
    let params = std::mem::take(&mut at.scope);
    let mut blocks: Vec<Block> = Vec::new();
    for (index, targets) in successors.iter().enumerate() {
        let above = dominators[index].iter().filter(|&&above| above < index);
        at.scope = above.flat_map(|&above| blocks[above].values.clone()).collect();
        at.scope.splice(..0, params.clone());
        blocks.push(at.graph_block(index, targets, &carried));
    }
    for (index, block) in blocks.iter().enumerate() {
        if index > 0 {
            at.enter(&label(index));
        }
        for (slot, phi) in block.phis.iter().enumerate() {
            let sources = (0..blocks.len()).flat_map(|from| {
                successors[from].iter().filter(|&&to| to == index).map(move |_| from)
            });
            let incoming: Vec<_> =
                sources.map(|from| (blocks[from].outgoing[slot].clone(), label(from))).collect();
            at.line(format!("{} = {}", phi.name, Builder::phi(&incoming)));
        }
        at.text += &block.text;
    }
    at.text.insert_str(0, "entry:\n");
    at.finish(&WORD)
}

struct Block {
    /// The fuel, then the carried values; and the same for its successors.
    phis: Vec<Value>,
    outgoing: Vec<Value>,
    values: Vec<Value>,
    text: String,
}

fn label(index: usize) -> String {
    if index == 0 { "entry".into() } else { format!("n{index}") }
}

/// Every block is reached from an earlier one. Only the first of two edges may lead backward.
fn edges(rng: &mut Gen) -> Vec<Vec<usize>> {
    let (count, loop_rate) = (3 + rng.below(7), rng.pick(&[0, 0, 15, 30]));
    let mut successors: Vec<Vec<usize>> = vec![Vec::new(); count];
    for block in 1..count {
        successors[block - 1 - rng.below(block.min(3))].push(block);
    }
    for (block, targets) in successors.iter_mut().enumerate().take(count - 1) {
        while targets.len() < 2 && rng.percent(if targets.is_empty() { 92 } else { 45 }) {
            targets.push(block + 1 + rng.below(count - block - 1));
        }
        let turn = rng.below(targets.len().max(1));
        targets.rotate_left(turn);
        if block > 0 && targets.len() == 1 && rng.percent(2 * loop_rate) {
            targets.insert(0, 1 + rng.below(block));
        }
    }
    successors
}

fn dominators(successors: &[Vec<usize>]) -> Vec<BTreeSet<usize>> {
    let count = successors.len();
    let mut sets = vec![BTreeSet::from_iter(0..count); count];
    sets[0] = BTreeSet::from([0]);
    for from in (0..count).cycle().take(count * count) {
        for &to in &successors[from] {
            let above = sets[from].clone();
            sets[to].retain(|block| *block == to || above.contains(block));
        }
    }
    sets
}

impl Builder<'_> {
    fn graph_block(&mut self, index: usize, targets: &[usize], carried: &[Type]) -> Block {
        self.text.clear();
        let outer = self.scope.len();
        let types = std::iter::once(&WORD).chain(carried).filter(|_| index > 0);
        let phis: Vec<Value> = types.map(|ty| self.fresh(ty)).collect();
        self.scope.extend(phis.iter().skip(1).cloned());
        let mut outgoing = vec![phis.first().cloned().unwrap_or(Self::splat(&WORD, FUEL))];
        for (slot, ty) in carried.iter().enumerate() {
            outgoing.push(match (self.rng.below(10), phis.get(slot + 1)) {
                (0..3, Some(phi)) => phi.clone(),
                (3..5, _) => self.computed(ty),
                _ => self.free(ty, 2),
            });
        }
        if targets.is_empty() {
            outgoing[1..].iter().for_each(|value| self.observe(value.clone()));
        } else if self.rng.percent(25) {
            let value = self.computed(&WORD);
            self.observe(value);
        }
        let key = self.value(&WORD, 0);
        match *targets {
            [] => self.line(format!("ret {key}")),
            [only] => self.line(format!("br label %{}", label(only))),
            [first, second] => {
                let bit = 1 << self.rng.below(4);
                let bit = self.define(&WORD, format!("and {key}, {bit}"));
                let mut taken = self.define(&Type::BOOL, format!("icmp eq {bit}, 0"));
                if first <= index {
                    let fuel = outgoing[0].clone();
                    let has_fuel = self.define(&Type::BOOL, format!("icmp sgt {fuel}, 0"));
                    taken = self.define(&Type::BOOL, format!("and {taken}, {}", has_fuel.name));
                    outgoing[0] = self.define(&WORD, format!("add {fuel}, -1"));
                }
                self.line(format!("br {taken}, label %{}, label %{}", label(first), label(second)));
            }
            [default, ref cases @ ..] => {
                let low = self.define(&WORD, format!("and {key}, 3"));
                let case = |(value, &to)| format!("i32 {value}, label %{} ", label(to));
                let cases: String = cases.iter().enumerate().map(case).collect();
                self.line(format!("switch {low}, label %{} [ {cases}]", label(default)));
            }
        }
        let (values, text) = (self.scope.split_off(outer), std::mem::take(&mut self.text));
        Block { phis, outgoing, values, text }
    }

    /// A chain of extractvalue, extractelement and bitcast.
    fn free(&mut self, ty: &Type, length: u32) -> Value {
        let is_plain = |it: &Type| !matches!(it, Type::Struct(_));
        let casts = |it: &Type| is_plain(it) && is_plain(ty) && it != ty && it.bits() == ty.bits();
        let from = self.recall(|it| it.parts().contains(ty) || casts(it));
        let Some(mut from) = from else { return self.value(ty, 0) };
        if length > 0 && self.rng.percent(35) {
            from = self.free(&from.ty, length - 1);
        }
        let parts = from.ty.parts();
        let fitting: Vec<usize> = (0..parts.len()).filter(|&at| parts[at] == *ty).collect();
        let inst = match from.ty {
            _ if fitting.is_empty() => format!("bitcast {from} to {ty}"),
            Type::Vector(..) => format!("extractelement {from}, i32 {}", self.rng.pick(&fitting)),
            _ => format!("extractvalue {from}, {}", self.rng.pick(&fitting)),
        };
        self.define(ty, inst)
    }

    fn computed(&mut self, ty: &Type) -> Value {
        if !ty.is_int() {
            let word = self.computed(&WORD);
            return self.define(ty, format!("bitcast {word} to {ty}"));
        }
        let (a, b, op) = (self.value(ty, 0), self.value(ty, 0), self.rng.word("add xor mul sub"));
        self.define(ty, format!("{op} {a}, {}", b.name))
    }
}
