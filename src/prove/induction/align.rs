//! Guesses which event of the source each event of the target is, and puts all in one order.
//!
//! A wrong guess only fails the proof. What the proof relies on is that matched events have one
//! signature, that a loop's two events go together, and that both sides respect the order.

use std::cmp::Reverse;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::cut::{Cut, Event};
use crate::ir::{Block, EffectKind, InstAttributes, Op, Value};
use crate::prove::Stop;
use crate::prove::graph::reachable;
use crate::prove::smt::Terms;

/// How many events ahead are compared to tell alike events apart.
const LOOKAHEAD: usize = 8;

/// A place in the common order of events. The first event is at 1.
pub type Time = u32;

/// How to choose between alike events.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tiebreak {
    /// The blocks have kept their order in the text.
    Layout,
    /// The events have kept the shape of their operands.
    Operands,
}

#[derive(PartialEq, Eq)]
pub struct Alignment {
    /// For each event of the target, the source's.
    pub matched: Vec<Option<usize>>,
    pub source_times: Vec<Time>,
    pub target_times: Vec<Time>,
}

/// The events of one side, as numbers that can be compared with the other side's.
struct Keys<'a> {
    cut: &'a Cut,
    signatures: Vec<u32>,
    operands: Vec<u32>,
}

impl<'a> Keys<'a> {
    fn new(t: &Terms, cut: &'a Cut) -> Self {
        let function = &cut.subject.function;
        let key = |&(_, event): &(Block, Event)| match event {
            Event::Enter(header) => ("enter".into(), function.phis(header).count().to_string()),
            Event::Repeat(_) => ("repeat".into(), String::new()),
            Event::Effect(value) if function[value].op == Op::Return => {
                ("return".into(), String::new())
            }
            Event::Effect(value) => {
                use EffectKind::{Call, Invoke};
                let is_call = matches!(function.effect_kind(value), Some(Call | Invoke));
                let is_direct = |&&it: &&Value| is_call && function[it].op.is_constant();
                let callee = function[value].args.last().filter(is_direct);
                let callee = callee.map(|&callee| sketch(cut, callee, 0)).unwrap_or_default();
                let signature = &cut.subject.values[value].signature;
                let InstAttributes { result, operands, .. } = function[value].attributes();
                (format!("{signature} {result:?} {operands:?} {callee}"), sketch(cut, value, 3))
            }
        };
        let numbers = |(signature, operands): (String, String)| {
            (t.number_of(&signature), t.number_of(&operands))
        };
        let (signatures, operands) = cut.events.iter().map(key).map(numbers).unzip();
        Self { cut, signatures, operands }
    }

    /// The events that can come first after `event`, or first of all.
    fn following(&self, event: Option<usize>) -> Vec<usize> {
        let Cut { subject, events, events_of, .. } = self.cut;
        let starts = match event {
            Some(event) if events_of[events[event].0].contains(&(event + 1)) => {
                return vec![event + 1];
            }
            Some(event) => subject.function[events[event].0].succs.clone(),
            None => vec![Block::ENTRY],
        };
        let first = |block: Block| events_of[block].clone().next();
        let onward = |block: Block| {
            subject.function[block].succs.iter().copied().filter(move |_| first(block).is_none())
        };
        reachable(starts, onward).into_iter().filter_map(first).sorted_unstable().collect()
    }

    /// The event and those that are sure to follow it, as far as [`LOOKAHEAD`].
    fn run_from(&self, event: usize) -> impl Iterator<Item = usize> {
        let next = |&event: &usize| self.following(Some(event)).into_iter().exactly_one().ok();
        std::iter::successors(Some(event), next).take(LOOKAHEAD)
    }
}

/// The shape of the top of an expression.
pub fn sketch(cut: &Cut, value: Value, depth: u32) -> String {
    let inst = &cut.subject.function[value];
    let head = match inst.op {
        Op::Constant(id) => cut.subject.constants[id].text.clone(),
        Op::Int(_) | Op::Float(_) | Op::Param(_) | Op::ICmp(_) => format!("{:?}", inst.op),
        op => op.name().into(),
    };
    let args = inst.args.iter().take(if depth == 0 { 0 } else { 4 });
    format!("{head}({})", args.map(|&arg| sketch(cut, arg, depth - 1)).sorted().join(","))
}

impl Alignment {
    pub fn new(t: &Terms, source: &Cut, target: &Cut, tiebreak: Tiebreak) -> Result<Self, Stop> {
        let matched = pair_events(&Keys::new(t, source), &Keys::new(t, target), tiebreak);
        let why = "the two sides have their effects in different orders";
        let (source_times, target_times) =
            order_events(source, target, &matched).ok_or(Stop::Unknown(why.into()))?;
        Ok(Self { matched, source_times, target_times })
    }
}

fn pair_events(source: &Keys, target: &Keys, tiebreak: Tiebreak) -> Vec<Option<usize>> {
    let mut matched = vec![None; target.signatures.len()];
    let mut taken = vec![false; source.signatures.len()];
    let mut headers: FxHashMap<Block, Block> = FxHashMap::default();
    // An event is paired among those that follow an event that has been.
    for before in std::iter::once(None).chain((0..matched.len()).map(Some)) {
        let Some(image) = before.map_or(Some(None), |before| matched[before].map(Some)) else {
            continue;
        };
        let (mut src, mut tgt) = (source.following(image), target.following(before));
        if tiebreak == Tiebreak::Layout {
            src.sort_by_key(|&event| source.cut.events[event].0);
            tgt.sort_by_key(|&event| target.cut.events[event].0);
        }
        let mut pairs = Vec::new();
        for &event in tgt.iter().filter(|&&event| matched[event].is_none()) {
            let fits =
                |&&other: &&usize| match (source.cut.events[other].1, target.cut.events[event].1) {
                    (Event::Repeat(header), Event::Repeat(tgt)) => {
                        headers.get(&tgt) == Some(&header)
                    }
                    _ => !taken[other] && source.signatures[other] == target.signatures[event],
                };
            pairs.extend(src.iter().filter(fits).map(|&other| (other, event)));
        }
        let likeness = |&(other, event): &(usize, usize)| {
            let steps = source.run_from(other).zip(target.run_from(event));
            let alike = steps.take_while(|&(a, b)| source.signatures[a] == target.signatures[b]);
            let counts = tiebreak == Tiebreak::Operands;
            let score = |(a, b): (usize, usize)| {
                1 + usize::from(counts && source.operands[a] == target.operands[b])
            };
            Reverse(alike.map(score).sum::<usize>())
        };
        // Code is only ever deleted, so where none is missing the layout alone decides.
        if pairs.len() > 1 && (tiebreak == Tiebreak::Operands || src.len() != tgt.len()) {
            pairs.sort_by_cached_key(likeness);
        }
        for (other, event) in pairs {
            if matched[event].is_none() && !std::mem::replace(&mut taken[other], true) {
                matched[event] = Some(other);
                if let (Event::Enter(header), Event::Enter(tgt)) =
                    (source.cut.events[other].1, target.cut.events[event].1)
                {
                    headers.insert(tgt, header);
                }
            }
        }
    }
    matched
}

/// Sorts the union of the two control-flow graphs, in which matched events are one node.
fn order_events(
    source: &Cut,
    target: &Cut,
    matched: &[Option<usize>],
) -> Option<(Vec<Time>, Vec<Time>)> {
    let source_nodes: Vec<usize> = (0..source.events.len()).collect();
    let own = |event| source.events.len() + event;
    let target_nodes: Vec<usize> =
        matched.iter().enumerate().map(|(event, other)| other.unwrap_or(own(event))).collect();
    let mut successors: Vec<Vec<usize>> = vec![Vec::new(); own(target.events.len())];
    for (cut, nodes) in [(source, &source_nodes), (target, &target_nodes)] {
        let first_block = successors.len();
        successors.resize(first_block + cut.events_of.len(), Vec::new());
        for &block in &cut.cfg.order {
            let mut last = first_block + block.index();
            for &node in &nodes[cut.events_of[block].clone()] {
                successors[std::mem::replace(&mut last, node)].push(node);
            }
            let succs = cut.subject.function[block].succs.iter();
            successors[last].extend(succs.map(|succ| first_block + succ.index()));
        }
    }
    let mut waiting = vec![0; successors.len()];
    successors.iter().flatten().for_each(|&node| waiting[node] += 1);
    let mut ready: Vec<usize> = (0..waiting.len()).filter(|&node| waiting[node] == 0).collect();
    let (mut times, mut now) = (vec![0; waiting.len()], 0);
    while let Some(node) = ready.pop() {
        now += 1;
        times[node] = now;
        for &next in &successors[node] {
            waiting[next] -= 1;
            ready.extend((waiting[next] == 0).then_some(next));
        }
    }
    let times_of = |nodes: &[usize]| nodes.iter().map(|&node| times[node]).collect();
    (now as usize == times.len()).then(|| (times_of(&source_nodes), times_of(&target_nodes)))
}
